//! The whole directory at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_postgres::Row;

use super::{Directory, Run, SharedPass};
use crate::model::{ChannelId, Node};
use crate::store::Result;
use crate::store::format::VERSION;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub run: Run,
    pub node: Arc<Node>,
    /// It hands over its channels and takes no new ones.
    pub draining: bool,
    /// What it proves itself to the other nodes with. A node of an older release has none.
    pub certificate: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Placement {
    pub name: Option<String>,
    pub owner: Option<Run>,
    /// Rises whenever the channel gets an owner.
    pub epoch: u64,
    /// Events received and delivered in a second, as its owner last reported.
    pub load: u64,
    /// The node that an operator moved it to. While it is there, it is not moved to even out the load.
    pub pinned_to: Option<String>,
    /// The channels whose filters it holds.
    pub affinity: Vec<ChannelId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct View {
    pub revision: i64,
    /// By name.
    pub members: Vec<Member>,
    /// Those of an older release, which cannot read what this one stores.
    pub outdated: Vec<Run>,
    /// The nodes that lost their lease, and have neither come back nor been forgotten.
    pub dead: Vec<Arc<Node>>,
    pub channels: BTreeMap<ChannelId, Placement>,
    pub passes: Vec<SharedPass>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeState {
    Serving,
    Draining,
    /// It has missed renewals of its lease.
    Silent,
    Dead,
}

impl NodeState {
    pub const ALL: [Self; 4] = [Self::Serving, Self::Draining, Self::Silent, Self::Dead];

    pub fn name(self) -> &'static str {
        match self {
            Self::Serving => "serving",
            Self::Draining => "draining",
            Self::Silent => "silent",
            Self::Dead => "dead",
        }
    }
}

impl View {
    /// The ids and names of a node's channels, or of those that have no owner.
    pub fn owned_by(&self, owner: Option<Run>) -> impl Iterator<Item = (ChannelId, Option<&str>)> {
        let owned = self.channels.iter().filter(move |(_, placed)| placed.owner == owner);
        owned.map(|(&id, placed)| (id, placed.name.as_deref()))
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.node.name == name)
    }

    pub fn owner_of(&self, channel: ChannelId) -> Option<&Member> {
        let run = self.channels.get(&channel)?.owner?;
        self.members.iter().find(|member| member.run == run)
    }

    pub fn is_pinned(&self, channel: ChannelId) -> bool {
        let pinned_to = self.channels.get(&channel).and_then(|placed| placed.pinned_to.as_ref());
        pinned_to.is_some_and(|name| self.owner_of(channel).is_some_and(|owner| owner.node.name == *name))
    }

    /// The sum of the loads of a node's channels.
    pub fn load_of(&self, run: Run) -> u64 {
        self.channels.values().filter(|placed| placed.owner == Some(run)).map(|placed| placed.load).sum()
    }

    /// Every node by name, with its membership unless it is dead.
    pub fn nodes(&self, is_silent: impl Fn(&Member) -> bool) -> Vec<(&Node, NodeState, Option<&Member>)> {
        let state = |member: &Member| match member.draining {
            _ if is_silent(member) => NodeState::Silent,
            true => NodeState::Draining,
            false => NodeState::Serving,
        };
        let living = self.members.iter().map(|member| (&*member.node, state(member), Some(member)));
        let mut nodes: Vec<_> =
            living.chain(self.dead.iter().map(|node| (&**node, NodeState::Dead, None))).collect();
        nodes.sort_by_key(|(node, ..)| &node.name);
        nodes
    }
}

impl Directory {
    pub async fn view(&self) -> Result<View> {
        // One statement, so that nodes and channels agree.
        let sql = "SELECT 'node' AS kind, run AS number, name, addresses, draining, format, certificate,
                NULL::bigint AS owner, NULL::bigint AS epoch, NULL::bigint AS load, NULL::text AS pinned_to,
                NULL::bigint[] AS affinity FROM cosnotify_nodes
            UNION ALL SELECT 'dead', 0, name, addresses, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
                FROM cosnotify_dead
            UNION ALL SELECT 'channel', id, name, NULL, NULL, NULL, NULL, owner, epoch, coalesce(load, 0),
                pinned_to, coalesce(affinity, '{}') FROM cosnotify_channels LEFT JOIN cosnotify_placement USING (id)
            UNION ALL SELECT 'revision', directory_revision, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                NULL, NULL FROM cosnotify_state";
        let mut view = View::default();
        for row in self.link.query(sql, &[]).await? {
            let number: i64 = row.try_get("number")?;
            match row.try_get("kind")? {
                "node" => {
                    let (run, draining) = (Run(number), row.try_get("draining")?);
                    view.outdated.extend((row.try_get::<_, i32>("format")? < VERSION.into()).then_some(run));
                    let certificate = row.try_get("certificate")?;
                    view.members.push(Member { run, node: node(&row)?, draining, certificate });
                }
                "dead" => view.dead.push(node(&row)?),
                "channel" => drop(view.channels.insert(number as ChannelId, placement(&row)?)),
                _ => view.revision = number,
            }
        }
        view.members.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        view.passes = self.passes().await?;
        Ok(view)
    }
}

fn node(row: &Row) -> Result<Arc<Node>> {
    let listed = row.try_get::<_, Vec<&str>>("addresses")?.into_iter().filter_map(|one| one.split_once('='));
    let addresses = listed.map(|(service, at)| (service.into(), at.into())).collect();
    Ok(Arc::new(Node { name: row.try_get("name")?, addresses }))
}

fn placement(row: &Row) -> Result<Placement> {
    Ok(Placement {
        name: row.try_get("name")?,
        owner: row.try_get::<_, Option<i64>>("owner")?.map(Run),
        epoch: row.try_get::<_, i64>("epoch")?.cast_unsigned(),
        load: row.try_get::<_, i64>("load")?.cast_unsigned(),
        pinned_to: row.try_get("pinned_to")?,
        affinity: row.try_get::<_, Vec<i64>>("affinity")?.into_iter().map(|id| id as ChannelId).collect(),
    })
}
