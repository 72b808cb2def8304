//! The stored form of each record, field by field. What a release has written stays as it is:
//! a record grows by optional fields.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use roaring::RoaringTreemap;

use super::damaged;
use super::field::{Field, Input, codes, fields, put_bytes};
use crate::model::{
    AdminRecord, ChannelRecord, ClientRecord, ConstraintRecord, DeadLetter, DropReason, EventType, Exposure,
    FilterHeader, FilterRecord, FilterRef, Flow, Level, LifeCycle, LogSettings, Login, Loss, MappedValue,
    Marks, Operator, PastCursor, PastRecord, Peer, Progress, ProxyKind, ProxyRecord, Qos, QosName, Rules,
    Sharing, Side, Source, StateChange, Storage, StoredTarget, Style, Subscription, TimeT, TypeSet, Uid, Utc,
    Webhook, WeekMaskItem,
};
use crate::store::{Result, StoreError};

codes! {
    Side { Consumer = 0, Supplier = 1 }
    Flow { Push = 0, Pull = 1 }
    Style { Any = 0, Structured = 1, Sequence = 2, Plain = 3 }
    Operator { And = 0, Or = 1 }
    Level { Event = 0, Proxy = 1, Admin = 2, Channel = 3, Limits = 4 }
    Storage { Volatile = 0, Guaranteed = 1 }
    LifeCycle { ExplicitDestroy = 0, DestroyOnDisconnect = 1 }
    Sharing { Exclusive = 0, Unordered = 1, ByPublisher = 2 }
    DropReason {
        Filtered = 0, Expired = 1, Overflow = 2, Unencodable = 3, Teardown = 4, Rejected = 5, Purged = 6,
        Unreadable = 7, Shutdown = 8, Crash = 9, Skipped = 10, Bridge = 11, NotKept = 12,
    }
}

fields! {
    Uid { 0: u64 }
    Utc { 0: u64 }
    TimeT { 0: u64 }
    EventType { domain: String, name: String }
    Peer { reference: Bytes, address: Arc<str> }
    ChannelRecord {
        id: u32, uid: Uid, name: Option<String>, owner: Option<String>, created: Utc, qos: Qos,
        last_admin: [u32; 2];
        1 => is_provisional: bool,
    }
    AdminRecord {
        uid: Uid, side: Side, id: u32, name: Option<String>, owner: Option<String>, operator: Operator,
        last_proxy: u32, rules: Rules,
    }
    ProxyRecord {
        uid: Uid, kind: ProxyKind, admin: u32, id: u32, name: Option<String>, owner: Option<String>,
        created: Utc, rules: Rules, connected: bool, peer: Option<Peer>, suspended: bool, updates: bool,
        client: Option<ClientRecord>;
        1 => login: Option<Login>,
        2 => interface: Option<String>,
        3 => attachment: Bytes,
        4 => webhook: Option<Arc<Webhook>>,
    }
    Webhook {
        url: String, headers: Vec<(String, String)>, secret: Option<Bytes>, as_cloud_events: bool,
        is_batched: bool, subscriptions: Vec<Subscription>, is_declared: bool,
    }
    Login { over_tls: bool, address: IpAddr, certificate: Option<String> }
    ClientRecord {
        application: Option<String>, group: String, life_cycle: LifeCycle, sharing: Sharing, linger: TimeT,
        subscriptions: Vec<Subscription>,
    }
    Subscription { event_type: EventType, expression: String }
    Rules {
        qos: Qos, filters: BTreeMap<u32, FilterRef>, last_filter: u32, priority_filter: Option<FilterRef>,
        lifetime_filter: Option<FilterRef>, types: TypeSet,
    }
    FilterRecord { header: FilterHeader, constraints: Vec<ConstraintRecord> }
    FilterHeader {
        uid: Uid, revision: u64, home: u32, number: u32, owner: Option<String>, grammar: String,
        default_value: Option<MappedValue>, last_constraint: u32, callbacks: BTreeMap<u32, Peer>,
        last_callback: u32,
    }
    ConstraintRecord { id: u32, types: Vec<EventType>, expression: String, result: Option<MappedValue> }
    MappedValue { any: Bytes, integer: Option<i128> }
    Progress {
        horizon: u64, outstanding: RoaringTreemap, sent: RoaringTreemap;
        1 => evaluated_before: Option<u64>,
        3 => remapped: BTreeMap<u64, (i16, Option<Utc>)>,
        5 => losses: Vec<Loss>,
        7 => lost: Vec<(DropReason, u64)>,
        9 => lost_at_stop: u64,
        11 => exposure: Exposure,
        12 => catch_up: Option<PastCursor>,
    }
    PastCursor {
        of_state: bool, next: u64, end: u64, since: Option<Utc>, until: Option<Utc>, is_in_doubt: bool,
        takes_oldest: bool,
    }
    PastRecord {
        history_from: u64, deleted: RoaringTreemap, dropped_until: Option<Utc>, has_volatile: bool,
        gap: Option<(u64, Utc)>, horizon: u64, state: RoaringTreemap, reserved: u64,
        has_retained: bool;
        2 => log: Option<LogSettings>,
    }
    LogSettings {
        halts: bool, locked: bool, forwards: bool, thresholds: Vec<u16>, interval: [u64; 2],
        week_mask: Vec<WeekMaskItem>, qos: Vec<u16>,
    }
    WeekMaskItem { days: u16, intervals: Vec<[[u16; 2]; 2]> }
    StateChange { key: [u64; 2], clears: bool, expires: Option<Utc> }
    Exposure { repeats: bool, losses: bool }
    Loss { source: Arc<Source>, first: u64, last: u64, count: u64, reason: DropReason }
    Marks { sequence: u64, published: [u64; 2] }
    Source { uid: Uid, name: String }
    StoredTarget { consumer: Uid, priority: i16, start: Option<Utc>, deadline: Option<Utc> }
    DeadLetter {
        id: u64, position: u64, bytes: u64, reason: DropReason, at: Utc, consumer: Uid, admin: u32,
        proxy: u32, name: Option<String>;
        2 => backlog: RoaringTreemap,
    }
}

impl Field for IpAddr {
    fn put(&self, out: &mut Vec<u8>) {
        self.to_string().put(out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        input.take::<String>()?.parse().map_err(|_| damaged("an IP address cannot be read"))
    }
}

/// The side; then 0 for a native client, 1 and the flow and style of a CORBA proxy, or 2 for a webhook.
impl Field for ProxyKind {
    fn put(&self, out: &mut Vec<u8>) {
        self.side().put(out);
        match *self {
            Self::Native(_) => 0_u16.put(out),
            Self::Corba { flow, style, .. } => (1_u16, (flow, style)).put(out),
            Self::Webhook => 2_u16.put(out),
        }
    }

    fn take(input: &mut Input) -> Result<Self> {
        match input.take::<(Side, u16)>()? {
            (side, 0) => Ok(Self::Native(side)),
            (side, 1) => Ok(Self::Corba { side, flow: input.take()?, style: input.take()? }),
            (_, 2) => Ok(Self::Webhook),
            (_, code) => Err(StoreError::NewerFormat(format!("unknown kind of client {code}"))),
        }
    }
}

/// A flag that says whether the filter is remote, then the variant's fields.
impl Field for FilterRef {
    fn put(&self, out: &mut Vec<u8>) {
        matches!(self, Self::Remote(..)).put(out);
        match self {
            Self::Local(uid) => uid.put(out),
            Self::Remote(peer, types) => {
                peer.put(out);
                types.put(out);
            }
        }
    }

    fn take(input: &mut Input) -> Result<Self> {
        Ok(if input.take()? {
            Self::Remote(input.take()?, input.take()?)
        } else {
            Self::Local(input.take()?)
        })
    }
}

/// An optional list, which is absent for every type.
impl Field for TypeSet {
    fn put(&self, out: &mut Vec<u8>) {
        matches!(self, Self::Only(_)).put(out);
        if let Self::Only(types) = self {
            types.put(out);
        }
    }

    fn take(input: &mut Input) -> Result<Self> {
        Ok(input.take::<Option<BTreeSet<EventType>>>()?.map_or(Self::Everything, Self::Only))
    }
}

/// A property that is not at its default. It goes by name, so that the table of properties can grow.
struct Property {
    name: QosName,
    value: i128,
    set_at: Option<Level>,
    /// It follows only for a property that is a string.
    text: Option<String>,
}

impl Field for Property {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.name.name().as_bytes(), out);
        self.value.put(out);
        self.set_at.put(out);
        self.text.iter().for_each(|text| text.put(out));
    }

    fn take(input: &mut Input) -> Result<Self> {
        let name: String = input.take()?;
        let name = QosName::named(&name)
            .ok_or_else(|| StoreError::NewerFormat(format!("unknown QoS property {name:?}")))?;
        let (value, set_at) = input.take()?;
        Ok(Self { name, value, set_at, text: name.is_text().then(|| input.take()).transpose()? })
    }
}

impl Field for Qos {
    fn put(&self, out: &mut Vec<u8>) {
        let default = Self::default();
        let changed = QosName::ALL
            .iter()
            .filter(|&&one| self.set_at(one).is_some() || self.get(one) != default.get(one));
        let property = |&one: &QosName| Property {
            name: one,
            value: self.get(one).number(),
            set_at: self.set_at(one),
            text: one.is_text().then(|| self.text(one).unwrap_or_default().to_owned()),
        };
        changed.map(property).collect::<Vec<_>>().put(out);
        <BTreeMap<String, Bytes>>::put(&self.foreign, out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        let mut qos = Self::default();
        for Property { name, value, set_at, text } in input.take::<Vec<_>>()? {
            Self::put(&mut qos, name, value, set_at);
            text.iter().for_each(|text| qos.put_text(name, text, set_at));
            if qos.get(name).number() != value {
                return Err(damaged(format!("{} cannot be {value}", name.name())));
            }
        }
        qos.foreign = input.take()?;
        Ok(qos)
    }
}

/// The portable 64-bit format of Roaring bitmaps, as bytes.
impl Field for RoaringTreemap {
    fn put(&self, out: &mut Vec<u8>) {
        let mut bytes = Vec::with_capacity(self.serialized_size());
        self.serialize_into(&mut bytes).expect("a vector takes every write");
        put_bytes(&bytes, out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        Self::deserialize_from(input.bytes()?)
            .map_err(|error| damaged(format!("a set of positions: {error}")))
    }
}
