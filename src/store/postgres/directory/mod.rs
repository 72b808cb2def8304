//! Which nodes there are, and which of them owns each channel.
//!
//! A node holds one lease, which covers all of its channels. Time is judged on the database's clock alone.
//! A call that fails may have taken effect; the next [`View`] tells.

mod commands;
mod passes;
mod placement;
mod view;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;

pub(crate) use self::commands::{CommandError, NodeCommand};
pub(crate) use self::passes::SharedPass;
pub(crate) use self::view::{Member, NodeState, Placement, View};
use super::connector::Connector;
use super::link::{Link, Parameters};
use super::random_id;
use crate::model::ChannelId;
use crate::store::format::VERSION;
use crate::store::{Result, StoreError};

/// How long a statement on the directory may take.
const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(5);

/// One membership of a node, from joining until it leaves or its lease is taken away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Run(pub i64);

impl Run {
    pub fn random() -> Self {
        Self(random_id())
    }
}

/// What a node learns each time that it renews its lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Revisions {
    pub directory: i64,
    /// Rises with each change to groups, document types and entries.
    pub catalog: i64,
    /// Some node's lease has run out.
    pub overdue: bool,
    /// The other nodes that have let a third of their lease pass without renewing it.
    pub late: Vec<Run>,
}

pub(crate) struct Directory {
    link: Link,
    /// Renewals have a connection to themselves, so that nothing delays them.
    lease_link: Link,
    changes: Arc<Notify>,
}

impl Directory {
    pub(super) fn new(connector: &Arc<Connector>) -> Self {
        let changes = Arc::new(Notify::new());
        Self {
            link: Link::new(connector, DIRECTORY_TIMEOUT, None),
            lease_link: Link::new(connector, DIRECTORY_TIMEOUT, Some(changes.clone())),
            changes,
        }
    }

    /// Resolves when a revision may have risen. It works once the lease has been renewed.
    pub async fn changed(&self) {
        self.changes.notified().await;
    }

    /// While another run holds the node's name under a lease, this fails with the time at which that ends.
    pub async fn join(&self, member: &Member, lease: Duration) -> Result<Option<SystemTime>> {
        let Member { run: Run(run), node, draining, certificate } = member;
        let addresses: Vec<_> =
            node.addresses.iter().map(|(service, at)| format!("{service}={at}")).collect();
        loop {
            let evict =
                "DELETE FROM cosnotify_nodes WHERE name = $1 AND (run = $2 OR expires < clock_timestamp())";
            self.link.query(evict, &[&node.name, run]).await?;
            let insert = "INSERT INTO cosnotify_nodes
                VALUES ($1, $2, $3, $4, clock_timestamp(), clock_timestamp() + make_interval(secs => $5), $6, $7)
                ON CONFLICT DO NOTHING RETURNING true";
            if self
                .affects(
                    insert,
                    &[
                        run,
                        &node.name,
                        &addresses,
                        draining,
                        &lease.as_secs_f64(),
                        &i32::from(VERSION),
                        certificate,
                    ],
                )
                .await?
            {
                return Ok(None);
            }
            let holder =
                self.link.query("SELECT expires FROM cosnotify_nodes WHERE name = $1", &[&node.name]).await?;
            if let Some(row) = holder.first() {
                return Ok(Some(row.try_get(0)?));
            }
        }
    }

    /// `None` if the lease was taken away. One that has run out but was not taken is still good.
    pub async fn renew(&self, run: Run, lease: Duration) -> Result<Option<Revisions>> {
        let sql = "UPDATE cosnotify_nodes
            SET renewed = clock_timestamp(), expires = clock_timestamp() + make_interval(secs => $2)
            FROM cosnotify_state WHERE run = $1
            RETURNING directory_revision, catalog_revision,
                EXISTS (SELECT FROM cosnotify_nodes WHERE run <> $1 AND expires < clock_timestamp()),
                ARRAY (SELECT run FROM cosnotify_nodes
                       WHERE run <> $1 AND renewed + (expires - renewed) / 3 < clock_timestamp())";
        let rows = self.lease_link.query(sql, &[&run.0, &lease.as_secs_f64()]).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        let late = row.try_get::<_, Vec<i64>>(3)?.into_iter().map(Run).collect();
        Ok(Some(Revisions {
            directory: row.try_get(0)?,
            catalog: row.try_get(1)?,
            overdue: row.try_get(2)?,
            late,
        }))
    }

    /// Takes away the leases that have run out, which leaves their channels without an owner.
    /// Returns the nodes' names.
    pub async fn depose_overdue(&self) -> Result<Vec<String>> {
        let sql = "DELETE FROM cosnotify_nodes WHERE expires < clock_timestamp() RETURNING name";
        self.link.query(sql, &[]).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    /// The names of the nodes whose lease has not run out.
    pub async fn running(&self) -> Result<Vec<String>> {
        let sql = "SELECT name FROM cosnotify_nodes WHERE expires > clock_timestamp() ORDER BY name";
        self.link.query(sql, &[]).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    /// Leaves after a failure, and so stays listed as dead.
    pub async fn leave_as_dead(&self, run: Run) -> Result<()> {
        self.affects("UPDATE cosnotify_nodes SET expires = renewed WHERE run = $1", &[&run.0]).await?;
        self.leave(run).await
    }

    pub async fn leave(&self, run: Run) -> Result<()> {
        self.affects("DELETE FROM cosnotify_nodes WHERE run = $1", &[&run.0]).await.map(drop)
    }

    /// False if there is no such node.
    pub async fn set_draining(&self, name: &str, draining: bool) -> Result<bool> {
        let sql = "UPDATE cosnotify_nodes SET draining = $2 WHERE name = $1 RETURNING true";
        self.affects(sql, &[&name, &draining]).await
    }

    /// Enters a new channel, at epoch 1. `None` if the name is taken or the owner has lost its lease.
    pub async fn register(&self, name: Option<&str>, owner: Run) -> Result<Option<ChannelId>> {
        let rows = self.link.query("SELECT cosnotify_register($1, $2)", &[&name, &owner.0]).await?;
        let id: Option<i64> = rows.first().map(|row| row.try_get(0)).transpose()?.flatten();
        Ok(id.map(|id| id as ChannelId))
    }

    /// Names a channel that has no other name. False if the name is taken, or the channel has changed hands.
    pub async fn name(&self, channel: ChannelId, epoch: u64, name: &str) -> Result<bool> {
        let sql = "UPDATE cosnotify_channels SET name = $3
            WHERE id = $1 AND epoch = $2 AND (name IS NULL OR name = $3)
                AND NOT EXISTS (SELECT FROM cosnotify_channels WHERE name = $3 AND id <> $1) RETURNING true";
        self.affects(sql, &[&i64::from(channel), &epoch.cast_signed(), &name]).await
    }

    /// Gives channels to `owner`, each under its next epoch. Returns them, without those that have changed
    /// hands since the given epoch.
    pub async fn assign(&self, channels: &[(ChannelId, u64)], owner: Run) -> Result<Vec<ChannelId>> {
        let (ids, epochs) = columns(channels);
        let sql = "UPDATE cosnotify_channels SET owner = $3, epoch = epoch + 1
            FROM unnest($1::bigint[], $2::bigint[]) AS claim (channel, since)
            WHERE id = channel AND epoch = since RETURNING id";
        let rows = self.link.query(sql, &[&ids, &epochs, &owner.0]).await?;
        rows.iter().map(|row| Ok(row.try_get::<_, i64>(0)? as ChannelId)).collect()
    }

    /// Removes a channel, unless it has changed hands since `epoch`.
    pub async fn unregister(&self, channel: ChannelId, epoch: u64) -> Result<bool> {
        let sql = "DELETE FROM cosnotify_channels WHERE id = $1 AND epoch = $2 RETURNING true";
        self.affects(sql, &[&i64::from(channel), &epoch.cast_signed()]).await
    }

    /// Replaces the channels with those that were copied into the store, none of which has an owner.
    pub(in crate::store) async fn import(
        &self,
        channels: Vec<(ChannelId, Option<String>)>,
        next: ChannelId,
    ) -> Result<()> {
        if let Some((id, _)) = channels.iter().find(|(_, name)| name.iter().any(|name| name.contains('\0'))) {
            let cause =
                format!("the name of the channel {id} has a NUL, which PostgreSQL cannot hold; destroy it");
            return Err(StoreError::Unusable(cause));
        }
        let (ids, names): (Vec<i64>, Vec<_>) =
            channels.into_iter().map(|(id, name)| (i64::from(id), name)).unzip();
        self.link.query("DELETE FROM cosnotify_channels", &[]).await?;
        let insert = "INSERT INTO cosnotify_channels (id, name, format)
            SELECT *, $3::integer FROM unnest($1::bigint[], $2::text[])";
        self.link.query(insert, &[&ids, &names, &i32::from(VERSION)]).await?;
        self.affects("UPDATE cosnotify_state SET next_channel = $1", &[&i64::from(next)]).await.map(drop)
    }

    async fn affects(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<bool> {
        Ok(!self.link.query(sql, parameters).await?.is_empty())
    }
}

fn columns(rows: &[(ChannelId, u64)]) -> (Vec<i64>, Vec<i64>) {
    rows.iter().map(|&(id, number)| (i64::from(id), number.cast_signed())).unzip()
}
