//! Which nodes there are, and which of them owns each channel.
//!
//! A node holds one lease, which covers all of its channels. Time is judged on the database's clock alone.
//! A call that fails may have taken effect; the next [`View`] tells.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;

use super::link::{Connector, Link, Parameters};
use super::random_id;
use crate::model::{ChannelId, Node};
use crate::store::Result;
use crate::store::format::VERSION;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub run: Run,
    pub node: Arc<Node>,
    /// It hands over its channels and takes no new ones.
    pub draining: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Placement {
    pub name: Option<String>,
    pub owner: Option<Run>,
    /// Rises whenever the channel gets an owner.
    pub epoch: u64,
}

/// The whole directory at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct View {
    pub revision: i64,
    /// By name.
    pub members: Vec<Member>,
    /// Those of an older release, which cannot read what this one stores.
    pub outdated: Vec<Run>,
    pub channels: BTreeMap<ChannelId, Placement>,
}

impl View {
    /// The ids and names of a node's channels, or of those that have no owner.
    pub fn owned_by(&self, owner: Option<Run>) -> impl Iterator<Item = (ChannelId, Option<&str>)> {
        let owned = self.channels.iter().filter(move |(_, placed)| placed.owner == owner);
        owned.map(|(&id, placed)| (id, placed.name.as_deref()))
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
    pub(super) fn new(connector: &Connector) -> Self {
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
        let Member { run: Run(run), node, draining } = member;
        let addresses: Vec<_> =
            node.addresses.iter().map(|(service, at)| format!("{service}={at}")).collect();
        loop {
            let evict =
                "DELETE FROM cosnotify_nodes WHERE name = $1 AND (run = $2 OR expires < clock_timestamp())";
            self.link.query(evict, &[&node.name, run]).await?;
            let insert = "INSERT INTO cosnotify_nodes
                VALUES ($1, $2, $3, $4, clock_timestamp(), clock_timestamp() + make_interval(secs => $5), $6)
                ON CONFLICT DO NOTHING RETURNING true";
            if self
                .affects(
                    insert,
                    &[run, &node.name, &addresses, draining, &lease.as_secs_f64(), &i32::from(VERSION)],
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

    /// Gives a channel to `owner` under the next epoch, unless it has changed hands since `epoch`.
    pub async fn assign(&self, channel: ChannelId, epoch: u64, owner: Run) -> Result<bool> {
        let sql = "UPDATE cosnotify_channels SET owner = $3, epoch = epoch + 1
            WHERE id = $1 AND epoch = $2 RETURNING true";
        self.affects(sql, &[&i64::from(channel), &epoch.cast_signed(), &owner.0]).await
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
        let (ids, names): (Vec<i64>, Vec<_>) =
            channels.into_iter().map(|(id, name)| (i64::from(id), name)).unzip();
        self.link.query("DELETE FROM cosnotify_channels", &[]).await?;
        let insert = "INSERT INTO cosnotify_channels (id, name, format)
            SELECT *, $3::integer FROM unnest($1::bigint[], $2::text[])";
        self.link.query(insert, &[&ids, &names, &i32::from(VERSION)]).await?;
        self.affects("UPDATE cosnotify_state SET next_channel = $1", &[&i64::from(next)]).await.map(drop)
    }

    pub async fn view(&self) -> Result<View> {
        // One statement, so that nodes and channels agree. A row is a node, a channel or the revision.
        let sql = "SELECT 'node', run, name, NULL::bigint, addresses, draining, format FROM cosnotify_nodes
            UNION ALL SELECT 'channel', id, name, owner, NULL, NULL, epoch FROM cosnotify_channels
            UNION ALL SELECT 'revision', directory_revision, NULL, NULL, NULL, NULL, 0 FROM cosnotify_state";
        let mut view = View::default();
        for row in self.link.query(sql, &[]).await? {
            let number: i64 = row.try_get(1)?;
            match row.try_get(0)? {
                "node" => {
                    let listed =
                        row.try_get::<_, Vec<&str>>(4)?.into_iter().filter_map(|one| one.split_once('='));
                    let addresses = listed.map(|(service, at)| (service.into(), at.into())).collect();
                    let node = Arc::new(Node { name: row.try_get(2)?, addresses });
                    view.outdated.extend((row.try_get::<_, i64>(6)? < VERSION.into()).then_some(Run(number)));
                    view.members.push(Member { run: Run(number), node, draining: row.try_get(5)? });
                }
                "channel" => {
                    let owner = row.try_get::<_, Option<i64>>(3)?.map(Run);
                    let epoch = row.try_get::<_, i64>(6)?.cast_unsigned();
                    view.channels
                        .insert(number as ChannelId, Placement { name: row.try_get(2)?, owner, epoch });
                }
                _ => view.revision = number,
            }
        }
        view.members.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        Ok(view)
    }

    async fn affects(&self, sql: &'static str, parameters: Parameters<'_>) -> Result<bool> {
        Ok(!self.link.query(sql, parameters).await?.is_empty())
    }
}
