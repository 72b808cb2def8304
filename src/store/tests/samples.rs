//! Records that use every field and variant. The fixtures hold them, so they must keep their values.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::model::*;
use crate::store::{Store, Table};

pub const CHANNEL: ChannelId = 7;

fn peer() -> Peer {
    Peer { reference: Bytes::from_static(b"\x01ior"), address: "plant:2809".into() }
}

fn alarm() -> EventType {
    EventType::new("Plant", "Al\u{e4}rm")
}

fn qos() -> Qos {
    let mut qos = Qos::default();
    qos.put(QosName::Priority, -5, Some(Level::Proxy));
    qos.put(QosName::EventReliability, 1, Some(Level::Channel));
    qos.put(QosName::OrderPolicy, 2, Some(Level::Admin));
    qos.put(QosName::MaxEventRetries, 3, None);
    qos.put(QosName::DiskQuota, u64::MAX.into(), Some(Level::Limits));
    qos.foreign.insert("ThreadPool".into(), Bytes::from_static(b"any"));
    qos
}

/// Those of format 1. Properties are stored by name, so none of them may be renamed.
fn every_property() -> Qos {
    let names = "EventReliability ConnectionReliability Priority StartTime StopTime Timeout StartTimeSupported
        StopTimeSupported MaxEventsPerConsumer OrderPolicy DiscardPolicy MaximumBatchSize PacingInterval
        MaxInactivityInterval MaxReconnectAttempts ReconnectInterval RetryOnObjectNotExist DeliveryTimeout
        MaxReconnectDuration PingInterval PullInterval MaxEventRetries BlockingPolicy MaxQueueLength MaxConsumers
        MaxSuppliers RejectNewEvents DiskQuota DiscardAtDiskQuota MaxDeadLetters StrictTypes";
    let mut qos = Qos::default();
    names.split_whitespace().for_each(|name| qos.put(QosName::named(name).unwrap(), 1, Some(Level::Event)));
    qos
}

fn rules(types: TypeSet) -> Rules {
    let remote = FilterRef::Remote(peer(), [alarm()].into());
    Rules {
        qos: qos(),
        filters: [(1, FilterRef::Local(Uid(40))), (3, remote.clone())].into(),
        last_filter: 4,
        priority_filter: Some(remote),
        lifetime_filter: None,
        types,
    }
}

pub fn channel(id: ChannelId) -> ChannelRecord {
    ChannelRecord {
        id,
        uid: Uid(10),
        name: Some(format!("alarms-{id}")),
        owner: Some("ann".into()),
        created: Utc(139_000_000_000_000_000),
        qos: qos(),
        last_admin: [2, 300],
        is_provisional: false,
    }
}

fn proxies() -> Vec<ProxyRecord> {
    let corba = ProxyRecord {
        uid: Uid(30),
        kind: ProxyKind::Corba { side: Side::Supplier, flow: Flow::Pull, style: Style::Sequence },
        admin: 2,
        id: 5,
        name: None,
        owner: Some("bob".into()),
        created: Utc(77),
        rules: rules(TypeSet::Only([alarm()].into())),
        connected: true,
        peer: Some(peer()),
        suspended: false,
        updates: true,
        client: None,
        login: None,
        attachment: Bytes::new(),
        webhook: None,
        interface: None,
    };
    let client = ClientRecord {
        application: Some("monitor".into()),
        group: "durable".into(),
        life_cycle: LifeCycle::ExplicitDestroy,
        sharing: Sharing::ByPublisher,
        linger: TimeT(88),
        subscriptions: vec![Subscription { event_type: alarm(), expression: "$level > 2".into() }],
    };
    let native = ProxyRecord {
        uid: Uid(31),
        kind: ProxyKind::Native(Side::Consumer),
        name: Some("pager".into()),
        peer: None,
        suspended: true,
        client: Some(client.clone()),
        ..corba.clone()
    };
    let other_kinds = [
        (ProxyKind::Corba { side: Side::Consumer, flow: Flow::Push, style: Style::Any }, None),
        (ProxyKind::Corba { side: Side::Consumer, flow: Flow::Pull, style: Style::Structured }, None),
        (ProxyKind::Corba { side: Side::Supplier, flow: Flow::Push, style: Style::Plain }, None),
        (ProxyKind::Native(Side::Supplier), Some(Sharing::Exclusive)),
        (ProxyKind::Native(Side::Consumer), Some(Sharing::Unordered)),
    ];
    let others = other_kinds.into_iter().zip(32..).map(|((kind, sharing), uid)| ProxyRecord {
        uid: Uid(uid),
        kind,
        rules: Rules {
            lifetime_filter: Some(FilterRef::Local(Uid(40))),
            ..Rules::new(qos(), TypeSet::Everything)
        },
        client: sharing.map(|sharing| ClientRecord { sharing, ..client.clone() }),
        ..corba.clone()
    });
    [corba.clone(), native].into_iter().chain(others).collect()
}

fn filter() -> FilterRecord {
    let value = |integer| Some(MappedValue { any: Bytes::from_static(b"value"), integer });
    FilterRecord {
        header: FilterHeader {
            uid: Uid(40),
            revision: 9,
            home: 3,
            number: 2,
            owner: Some("ops".into()),
            grammar: "EXTENDED_TCL".into(),
            default_value: value(Some(i64::MIN.into())),
            last_constraint: 6,
            callbacks: BTreeMap::from([(8, peer())]),
            last_callback: 8,
        },
        constraints: vec![ConstraintRecord {
            id: 6,
            types: vec![alarm()],
            expression: "TRUE".into(),
            result: value(None),
        }],
    }
}

pub fn dead_letter(id: u64) -> DeadLetter {
    DeadLetter {
        id,
        position: 3,
        bytes: 99,
        reason: DropReason::ALL[id as usize % 8],
        at: Utc(1234),
        consumer: Uid(31),
        admin: 2,
        proxy: 5,
        name: Some("pager".into()),
        backlog: Default::default(),
    }
}

pub fn image() -> ChannelImage {
    let outstanding = [3, 4, 1 << 40].into_iter().collect();
    let admin = AdminRecord {
        uid: Uid(20),
        side: Side::Consumer,
        id: 2,
        name: Some("night".into()),
        owner: Some("ops".into()),
        operator: Operator::Or,
        last_proxy: 5,
        rules: Rules { qos: every_property(), ..rules(TypeSet::Everything) },
    };
    let other = AdminRecord {
        uid: Uid(21),
        side: Side::Supplier,
        operator: Operator::And,
        rules: rules(TypeSet::Everything),
        ..admin.clone()
    };
    ChannelImage {
        channel: channel(CHANNEL),
        admins: vec![admin, other],
        proxies: proxies(),
        filters: vec![filter()],
        progress: vec![(
            Uid(31),
            Progress {
                horizon: 1 << 41,
                outstanding,
                sent: [3].into_iter().collect(),
                ..Progress::default()
            },
        )],
        marks: vec![(Uid(30), Marks { sequence: 1000, published: [11, 12] })],
        dead_letters: (0..8).map(dead_letter).collect(),
        past: None,
        attributes: Vec::new(),
    }
}

pub fn records(image: ChannelImage) -> Vec<Record> {
    let mut records = vec![Record::Channel(image.channel)];
    records.extend(image.admins.into_iter().map(Record::Admin));
    records.extend(image.proxies.into_iter().map(Record::Proxy));
    records.extend(image.filters.into_iter().map(Record::Filter));
    records.extend(image.progress.into_iter().map(|(uid, progress)| Record::Progress(uid, progress)));
    records.extend(image.marks.into_iter().map(|(uid, marks)| Record::Marks(uid, marks)));
    records.extend(image.dead_letters.into_iter().map(Record::DeadLetter));
    records
}

/// The source changes every four positions, the targets every six, and the clock sometimes steps back.
pub fn event(position: Position) -> StoredEvent {
    let source = position / 4 % 2;
    let target = StoredTarget {
        consumer: Uid(31),
        priority: -((position / 6 % 2) as i16),
        start: (position >= 256).then_some(Utc(4000)),
        deadline: Some(Utc(5000)),
    };
    StoredEvent {
        position,
        source: Arc::new(Source { uid: Uid(source), name: format!("pump-{source}") }),
        sequence: position + 100,
        arrival: Utc(2000 + position - position % 3 * 10),
        event: Event::from_stored(0x1b, format!("event {position}").as_bytes()).unwrap(),
        targets: Arc::new([target]),
        state: None,
    }
}

pub fn events(positions: Range<Position>) -> Record {
    Record::Events(positions.map(event).collect())
}

fn group() -> Group {
    Group {
        members: Some(vec!["ann".into()]),
        publish: vec![alarm()],
        max_reconnect_duration: TimeT(60),
        ..Group::open("pagers", LifeCycle::DestroyOnDisconnect)
    }
}

fn document_types() -> Vec<DocumentType> {
    vec![
        DocumentType { publishable: false, storage: Storage::Guaranteed, ..DocumentType::new(alarm()) },
        DocumentType::new(EventType::new("Plant", "Tick")),
    ]
}

/// The layers that own these tables test the layout of their values.
const ENTRIES: [(Table, &str); 3] =
    [(Table::Naming, "root/plant"), (Table::ReconnectionCallbacks, "1"), (Table::Bridges, "old")];

pub async fn commit(store: &Store, channel: ChannelId, records: Vec<Record>) {
    assert!(store.write(vec![store.encode(channel, 0, records).await]).await.unwrap().is_empty());
}

/// The positions in a page, whose events must be the samples.
pub async fn page(store: &Store, number: PageNumber) -> Vec<Position> {
    let events = store.load_page(CHANNEL, number).await.unwrap();
    for stored in &events {
        assert_eq!(format!("{stored:?}"), format!("{:?}", event(stored.position)));
    }
    events.iter().map(|stored| stored.position).collect()
}

/// Stores something of every kind.
pub async fn fill(store: &Store) {
    fill_channel(store).await;
    fill_rest(store).await;
}

pub async fn fill_channel(store: &Store) {
    commit(store, CHANNEL, records(image())).await;
    commit(store, CHANNEL, vec![events(0..10), events(256..258)]).await;
}

pub async fn fill_rest(store: &Store) {
    commit(store, CHANNEL, vec![events(20..22)]).await;
    commit(store, 9, vec![Record::Channel(channel(9)), Record::ForgetChannel]).await;
    store.put_group(&group()).await.unwrap();
    for declared in document_types() {
        store.put_document_type(&declared).await.unwrap();
    }
    for (table, key) in ENTRIES {
        store.put_entry(table, key, Some(vec![1, 2])).await.unwrap();
    }
}

pub async fn assert_filled(store: &Store) {
    assert_eq!(store.channel_ids().await, Ok(vec![CHANNEL]));
    assert_eq!(store.next_channel_id().await, Ok(10));
    assert_eq!(store.load_channel(CHANNEL).await, Ok(Some(image())));
    assert_eq!(page(store, 0).await, (0..10).chain(20..22).collect::<Vec<_>>());
    assert_eq!(page(store, 1).await, [256, 257]);
    assert_eq!(store.load_index(CHANNEL, 0, 10).await.unwrap().len(), 3);
    assert_eq!(store.groups().await, Ok(vec![group()]));
    assert_eq!(store.document_types().await, Ok(document_types()));
    for (table, key) in ENTRIES {
        assert_eq!(store.entries(table).await, Ok(vec![(key.into(), vec![1, 2])]));
    }
    let (summary, problems) = store.check(drop).await.unwrap();
    assert_eq!((summary.channels, summary.proxies, summary.events, summary.dead_letters), (1, 7, 14, 8));
    assert_eq!(problems, []);
}
