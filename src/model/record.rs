//! What the engine asks the store to keep, and gets back after a restart.
//!
//! These are not the stored format: the store spells out each field, under a version of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use roaring::RoaringTreemap;

use super::{
    AdminId, ChannelId, DropReason, Event, EventType, LifeCycle, PastCursor, PastRecord, Position, ProxyId,
    ProxyKind, Qos, Sharing, Side, StateChange, TimeT, TypeSet, Uid, Utc,
};

/// Events are read back and reclaimed by the page: the positions that agree in all but their low 8 bits.
pub(crate) type PageNumber = u64;
/// The number of positions in a page.
pub(crate) const PAGE_POSITIONS: u64 = 256;

/// One change to a channel's stored state. A commit applies its records in order, all or none.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a record lives for one commit")]
pub(crate) enum Record {
    /// Adds or replaces the channel itself; the next three do so for the object with that uid.
    Channel(ChannelRecord),
    Admin(AdminRecord),
    Proxy(ProxyRecord),
    Filter(FilterRecord),
    /// Removes an admin, a proxy or a filter, with its progress or marks.
    Forget(Uid),
    Progress(Uid, Progress),
    Marks(Uid, Marks),
    DeadLetter(DeadLetter),
    ForgetDeadLetter(u64),
    Past(PastRecord),
    /// The encapsulated attributes that a log's record was given after it was written, or their end.
    Attributes(Position, Option<Bytes>),
    /// New events of one page, in rising positions beyond those that the page has.
    Events(Vec<StoredEvent>),
    /// Rewrites a page as one piece with only the given positions, which rise. With none, removes it.
    Compact(PageNumber, Vec<Position>),
    /// Removes everything of the channel.
    ForgetChannel,
}

/// A stored channel, apart from its events.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ChannelImage {
    pub channel: ChannelRecord,
    pub admins: Vec<AdminRecord>,
    pub proxies: Vec<ProxyRecord>,
    pub filters: Vec<FilterRecord>,
    pub progress: Vec<(Uid, Progress)>,
    pub marks: Vec<(Uid, Marks)>,
    /// By rising id.
    pub dead_letters: Vec<DeadLetter>,
    pub past: Option<PastRecord>,
    pub attributes: Vec<(Position, Bytes)>,
}

/// A channel's own settings.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ChannelRecord {
    pub id: ChannelId,
    pub uid: Uid,
    pub name: Option<String>,
    /// The user who made it.
    pub owner: Option<String>,
    pub created: Utc,
    /// Its QoS and its admin properties.
    pub qos: Qos,
    /// The highest admin id given so far, by [`Side`].
    pub last_admin: [AdminId; 2],
    /// Only transient consumers have used it, and it goes with the last of them.
    pub is_provisional: bool,
}

/// How an admin's filters combine with those of its proxies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Operator {
    #[default]
    And,
    Or,
}

/// An admin's settings.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AdminRecord {
    pub uid: Uid,
    pub side: Side,
    pub id: AdminId,
    pub name: Option<String>,
    /// The user who made it.
    pub owner: Option<String>,
    pub operator: Operator,
    /// The highest proxy id given so far.
    pub last_proxy: ProxyId,
    pub rules: Rules,
}

/// A proxy's settings.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProxyRecord {
    pub uid: Uid,
    pub kind: ProxyKind,
    pub admin: AdminId,
    pub id: ProxyId,
    /// A native client's id, or the name that a TAO client gave.
    pub name: Option<String>,
    /// The user who made it.
    pub owner: Option<String>,
    pub created: Utc,
    pub rules: Rules,
    pub connected: bool,
    /// The object that it was connected to, unless that was nil.
    pub peer: Option<Peer>,
    pub suspended: bool,
    /// Whether the peer is told of changes to offers or subscriptions.
    pub updates: bool,
    /// Present on a native client.
    pub client: Option<ClientRecord>,
    /// Present on a CORBA proxy, unless it was stored in format 1.
    pub login: Option<Login>,
    /// What its front end keeps with it.
    pub attachment: Bytes,
    pub webhook: Option<Arc<super::Webhook>>,
    /// Present on a typed proxy: the IDL interface whose operations its events are.
    pub interface: Option<String>,
}

/// What the CORBA client that made a proxy showed of itself. The access rules of the day are applied to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Login {
    pub over_tls: bool,
    pub address: IpAddr,
    /// The name in its verified certificate.
    pub certificate: Option<String>,
}

/// What a native client state has beyond a proxy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClientRecord {
    pub application: Option<String>,
    pub group: String,
    pub life_cycle: LifeCycle,
    pub sharing: Sharing,
    /// How long a destroy-on-disconnect state waits for a lost connection to come back.
    pub linger: TimeT,
    pub subscriptions: Vec<Subscription>,
}

impl ClientRecord {
    pub const TEST_APPLICATION: &str = "test client";

    /// Whether it is the admin API's test client, whose events nobody needs again.
    pub fn is_for_testing(&self) -> bool {
        self.life_cycle == LifeCycle::DestroyOnDisconnect
            && self.application.as_deref() == Some(Self::TEST_APPLICATION)
    }
}

/// The events of one type pattern for which an expression holds; an empty expression always does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subscription {
    pub event_type: EventType,
    pub expression: String,
}

/// The settings that admins and proxies have alike.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rules {
    pub qos: Qos,
    /// By the id that `add_filter` returned.
    pub filters: BTreeMap<u32, FilterRef>,
    pub last_filter: u32,
    pub priority_filter: Option<FilterRef>,
    pub lifetime_filter: Option<FilterRef>,
    /// Subscriptions on the consumers' side, offers on the suppliers'.
    pub types: TypeSet,
}

impl Rules {
    /// Rules without filters.
    pub fn new(qos: Qos, types: TypeSet) -> Self {
        Self {
            qos,
            filters: BTreeMap::new(),
            last_filter: 0,
            priority_filter: None,
            lifetime_filter: None,
            types,
        }
    }

    /// The service's own filters that these rules use, for whatever purpose.
    pub fn local_filters(&self) -> impl Iterator<Item = Uid> {
        let all = self.filters.values().chain(&self.priority_filter).chain(&self.lifetime_filter);
        all.filter_map(|reference| if let FilterRef::Local(uid) = reference { Some(*uid) } else { None })
    }
}

/// A filter that an admin or a proxy holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FilterRef {
    Local(Uid),
    /// An object in a client's process, with the event types that it has reported.
    Remote(Peer, BTreeSet<EventType>),
}

/// A CORBA object that the service calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Peer {
    /// The encapsulation of its IOR.
    pub reference: Bytes,
    /// `HOST:PORT`, for people to read.
    pub address: Arc<str>,
}

/// A filter or a mapping filter. Each stored channel that holds it has a copy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FilterRecord {
    pub header: FilterHeader,
    /// By rising id.
    pub constraints: Vec<ConstraintRecord>,
}

/// A filter apart from its constraints.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FilterHeader {
    pub uid: Uid,
    /// Rises with each edit, so that the newest copy wins.
    pub revision: u64,
    /// The channel whose factory made it.
    pub home: ChannelId,
    /// Its id within that factory.
    pub number: u32,
    /// The user who made it.
    pub owner: Option<String>,
    pub grammar: String,
    /// Present on a mapping filter.
    pub default_value: Option<MappedValue>,
    pub last_constraint: u32,
    pub callbacks: BTreeMap<u32, Peer>,
    pub last_callback: u32,
}

/// A constraint as its client wrote it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ConstraintRecord {
    pub id: u32,
    pub types: Vec<EventType>,
    pub expression: String,
    /// Present in a mapping filter.
    pub result: Option<MappedValue>,
}

/// A value that a mapping filter gives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MappedValue {
    /// The encapsulation of the any that the client gave.
    pub any: Bytes,
    /// Its value, if it is an integer of any type.
    pub integer: Option<i128>,
}

/// How far a consumer has come. It still has to get what was routed to it from `horizon` on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Progress {
    pub horizon: Position,
    /// What it still has to get from before `horizon`.
    pub outstanding: RoaringTreemap,
    /// The part of that which it has been sent already.
    pub sent: RoaringTreemap,
    /// Its remote filters have passed what it has to get from before this position.
    pub evaluated_before: Option<Position>,
    /// The priorities and deadlines that its remote mapping filters have given.
    pub remapped: BTreeMap<Position, (i16, Option<Utc>)>,
    /// The notices that it has yet to read.
    pub losses: Vec<Loss>,
    /// How many events it has lost in all, by reason.
    pub lost: Vec<(DropReason, u64)>,
    /// How many volatile events it lost when the service last stopped.
    pub lost_at_stop: u64,
    pub exposure: Exposure,
    /// What it has yet to get of the past.
    pub catch_up: Option<PastCursor>,
}

/// What a crash would do to a consumer. It is stored in advance, so that the consumer can be told afterwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Exposure {
    /// It has a session, so it may have been sent more than its stored progress says.
    pub repeats: bool,
    /// It has been given volatile events since the service started.
    pub losses: bool,
}

/// Events of one source that a consumer will not get.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loss {
    pub source: Arc<Source>,
    /// Both are 0 where the events' numbers are not known.
    pub first: u64,
    pub last: u64,
    /// Less than the range spans, if other events lay between the lost ones. 0 if it is not known.
    pub count: u64,
    pub reason: DropReason,
}

/// A source's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    /// No event of the source has a higher sequence number.
    pub sequence: u64,
    /// The highest number that the publisher itself has given, by [`super::Storage`].
    pub published: [u64; 2],
}

/// A supplier, as consumers know it. It outlives its proxy for as long as its events do.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub uid: Uid,
    pub name: String,
}

impl Source {
    /// Stands in a notice of loss for sources that are not known.
    pub const UNKNOWN: Uid = Uid(0);
}

/// A persistent event, and who is to get it.
#[derive(Clone, Debug)]
pub(crate) struct StoredEvent {
    pub position: Position,
    pub source: Arc<Source>,
    pub sequence: u64,
    pub arrival: Utc,
    pub event: Event,
    /// Neighbours that are bound alike share one list.
    pub targets: Arc<[StoredTarget]>,
    pub state: Option<StateChange>,
}

/// The terms on which an event entered one consumer's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StoredTarget {
    pub consumer: Uid,
    pub priority: i16,
    pub start: Option<Utc>,
    pub deadline: Option<Utc>,
}

/// One stored piece of a page without its events' bytes: all that recovery reads.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ChunkIndex {
    /// When its first event arrived.
    pub arrival: Utc,
    /// When its last did.
    pub last_arrival: Utc,
    /// By rising position.
    pub state_changes: Vec<(Position, StateChange)>,
    /// The sum of its events' [`Event::size`].
    pub bytes: u64,
    /// By rising position.
    pub runs: Vec<StoredRun>,
}

/// Events of one source with consecutive positions and sequence numbers, and the same targets.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredRun {
    pub position: Position,
    pub count: u32,
    pub source: Arc<Source>,
    pub sequence: u64,
    pub targets: Arc<[StoredTarget]>,
}

/// A persistent event that a consumer did not get. The event itself stays at its position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeadLetter {
    pub id: u64,
    pub position: Position,
    pub bytes: u64,
    pub reason: DropReason,
    pub at: Utc,
    pub consumer: Uid,
    pub admin: AdminId,
    pub proxy: ProxyId,
    pub name: Option<String>,
    /// If it is not empty, this record stands for a letter at each of these positions: a destroyed proxy's
    /// backlog. A letter's id is as far from `id` as its position is from `position`.
    pub backlog: RoaringTreemap,
}

impl DeadLetter {
    /// How many letters the record stands for.
    pub fn count(&self) -> u64 {
        self.backlog.len().max(1)
    }

    /// Those letters, from id `from` on.
    pub fn each(&self, from: u64) -> impl Iterator<Item = Self> {
        let mut backlog = self.backlog.iter();
        backlog.advance_to(self.position.saturating_add(from.saturating_sub(self.id)));
        let single = (self.backlog.is_empty() && self.id >= from).then_some(self.position);
        backlog.chain(single).map(|position| Self {
            id: self.id + (position - self.position),
            position,
            name: self.name.clone(),
            backlog: RoaringTreemap::new(),
            ..*self
        })
    }
}
