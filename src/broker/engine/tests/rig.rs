//! A channel with a clock that the test turns, and a store that commits when the test says.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::disk::Disk;
pub(in crate::broker) use crate::broker::engine::*;
pub(crate) use crate::broker::routing::*;
pub(crate) use crate::broker::types::*;
use crate::cdr::StructuredEvent;
use crate::filter::Subject;
pub(crate) use crate::model::QosName::*;
pub(crate) use crate::model::*;

pub const MS: i128 = 10_000;
pub const DURABLE: &[(QosName, i128)] = &[(ConnectionReliability, 1), (EventReliability, 1)];
pub const PUSH_CONSUMER: ProxyKind = corba(Side::Consumer, Flow::Push, Style::Structured);
pub const BATCH_CONSUMER: ProxyKind = corba(Side::Consumer, Flow::Push, Style::Sequence);
pub const PULL_CONSUMER: ProxyKind = corba(Side::Consumer, Flow::Pull, Style::Sequence);
pub const PUSH_SUPPLIER: ProxyKind = corba(Side::Supplier, Flow::Push, Style::Sequence);
pub const PULL_SUPPLIER: ProxyKind = corba(Side::Supplier, Flow::Pull, Style::Sequence);
pub const EVERYTHING: Demand = Demand { events: Some(1000), bytes: usize::MAX, paced: true };

const fn corba(side: Side, flow: Flow, style: Style) -> ProxyKind {
    ProxyKind::Corba { side, flow, style }
}

pub fn settings(values: &[(QosName, i128)]) -> Vec<Setting> {
    values.iter().map(|&(property, value)| Setting::new(property, value)).collect()
}

pub fn peer(name: &str) -> Peer {
    Peer { reference: Bytes::copy_from_slice(name.as_bytes()), address: name.into() }
}

/// An event of type `Test/Tick` that has its number as its name and as `$n`.
pub fn event_with(number: u64, header: Vec<Property>) -> Event {
    let (event_type, data) = (EventType::new("Test", "Tick"), vec![Property::new("n", number)]);
    StructuredEvent { event_type, name: number.to_string(), header, data, body: Any::NULL }.encode().unwrap()
}

pub fn events(numbers: impl IntoIterator<Item = u64>) -> Vec<Event> {
    numbers.into_iter().map(|number| event_with(number, Vec::new())).collect()
}

pub fn number_of(event: &Event) -> u64 {
    StructuredEvent::decode(event).unwrap().name.parse().unwrap()
}

pub fn numbers(deliveries: &[Delivery]) -> Vec<u64> {
    deliveries.iter().map(|delivery| number_of(&delivery.event)).collect()
}

pub fn constraint(expression: &str) -> ConstraintText {
    ConstraintText { types: Vec::new(), expression: expression.into(), result: None }
}

pub fn filter(uid: u64, default: Option<MappedValue>, constraints: Vec<ConstraintText>) -> Arc<Filter> {
    let (owner, grammar, callbacks) = Default::default();
    let mut filter = Filter::new(FilterHeader {
        uid: Uid(uid),
        revision: 0,
        home: 0,
        number: 1,
        owner,
        grammar,
        default_value: default,
        last_constraint: 0,
        callbacks,
        last_callback: 0,
    });
    filter.add(constraints).unwrap();
    Arc::new(filter)
}

pub fn client(side: Side, name: &str, flow: Flow) -> ClientRequest {
    let session = SessionInfo { service: "native".into(), address: "here".into(), flow, token: None };
    ClientRequest { name: Some(name.into()), ..ClientRequest::new(side, session) }
}

pub fn all_types() -> Vec<Subscription> {
    vec![Subscription { event_type: EventType::wildcard(), expression: String::new() }]
}

pub struct Rig {
    pub state: ChannelState,
    pub now: Now,
    pub disk: Disk,
    pub pressure: Pressure,
    /// All but those that have a field of their own.
    pub effects: Vec<Effect>,
    pub reports: Vec<Report>,
    /// The session of each proxy that the service calls.
    pub drivers: BTreeMap<Uid, SessionHandle>,
    /// Whether a commit that the engine asks for is made at once.
    pub commits: bool,
    /// By their places in it.
    pub spill_file: Arc<parking_lot::Mutex<BTreeMap<u64, Body>>>,
    /// From the store and from the spill file.
    pub events_read: usize,
    compatibility: Compatibility,
    router: Router,
}

impl Rig {
    pub fn new(qos: &[(QosName, i128)]) -> Self {
        Self::with_compatibility(qos, Compatibility::default())
    }

    pub fn with_compatibility(qos: &[(QosName, i128)], compatibility: Compatibility) -> Self {
        let now = Now { moment: Moment(1 << 58), utc: Utc::UNIX_EPOCH };
        let (limits, qos): (Vec<_>, Vec<_>) = qos.iter().partition(|(one, _)| one.allowed_at(Level::Limits));
        let qos = Qos::default().merged(&settings(&qos), QosContext::at(Level::Channel)).unwrap();
        let qos = qos.merged(&settings(&limits), QosContext::at(Level::Limits)).unwrap();
        let (name, owner, last_admin) = Default::default();
        let record = ChannelRecord {
            id: 0,
            uid: Uid(now.utc.0),
            name,
            owner,
            created: now.utc,
            qos,
            last_admin,
            is_provisional: false,
        };
        let (disk, pressure, effects, reports, drivers, router) = Default::default();
        let (spill_file, events_read) = Default::default();
        let state = ChannelState::create(record, compatibility, now);
        let mut rig = Self {
            state,
            now,
            disk,
            pressure,
            effects,
            reports,
            drivers,
            commits: true,
            spill_file,
            events_read,
            compatibility,
            router,
        };
        rig.act(|_, _| ());
        rig
    }

    /// Calls the engine as the broker would.
    pub fn act<T>(&mut self, call: impl FnOnce(&mut ChannelState, Now) -> T) -> T {
        let result = call(&mut self.state, self.now);
        let effects = self.state.take_effects(self.now.moment);
        for effect in effects.list {
            match effect {
                Effect::Report(report) => self.reports.push(*report),
                Effect::Drive(handle, ..) => drop(self.drivers.insert(handle.key.proxy, handle)),
                Effect::Wake(signal) => signal.wake.notify_one(),
                other => self.effects.push(other),
            }
        }
        if effects.reroute {
            self.state.take_routes().into_iter().for_each(|route| self.router.apply(route));
        }
        if effects.commit && self.commits {
            self.commit();
        }
        result
    }

    pub fn commit(&mut self) {
        self.state.take_records(self.now).into_iter().for_each(|record| self.disk.apply(record));
        self.act(ChannelState::committed);
    }

    /// Turns the clock, and stops at each timer on the way.
    pub fn pass(&mut self, ticks: i128) {
        let end = self.now.moment + TimeT(ticks as u64);
        for _ in 0..100_000 {
            let next = self.state.next_deadline().filter(|&at| at <= end);
            let moment = next.unwrap_or(end).max(self.now.moment);
            self.now = Now { moment, utc: self.now.utc_of(moment) };
            if next.is_none() {
                return;
            }
            self.act(ChannelState::handle_timers);
        }
        panic!("a timer keeps firing");
    }

    /// Loses all that is not on disk, and comes back after `downtime`.
    pub fn crash(&mut self, downtime: i128) {
        let moment = self.now.moment + TimeT(downtime as u64 + 100);
        self.now = Now { moment, utc: self.now.utc_of(moment) };
        let mut restoring =
            Restoring::new(self.disk.image().expect("a stored channel"), self.compatibility, self.now)
                .unwrap();
        for chunk in self.disk.index() {
            restoring.add_chunk(chunk, self.now);
        }
        self.state = restoring.finish(self.now);
        (self.router, self.drivers, self.effects) = Default::default();
        self.act(|_, _| ());
    }

    pub fn default_admin(&self, side: Side) -> Uid {
        self.state.find_admin(side, 0).unwrap()
    }

    pub fn obtain(&mut self, admin: Uid, kind: ProxyKind, qos: &[(QosName, i128)]) -> Uid {
        let request = NewProxy { qos: settings(qos), ..NewProxy::of(kind) };
        self.act(|state, now| state.create_proxy(admin, request, now)).unwrap().0
    }

    pub fn attach_to(&mut self, admin: Uid, kind: ProxyKind, qos: &[(QosName, i128)]) -> Uid {
        let uid = self.obtain(admin, kind, qos);
        self.act(|state, now| state.connect(uid, Some(peer("client")), now)).unwrap();
        uid
    }

    /// A connected proxy of a default admin.
    pub fn attach(&mut self, kind: ProxyKind, qos: &[(QosName, i128)]) -> Uid {
        self.attach_to(self.default_admin(kind.side()), kind, qos)
    }

    /// A native client's session. A consumer is subscribed to everything.
    pub fn open(&mut self, request: ClientRequest, life_cycle: LifeCycle) -> Result<SessionHandle> {
        let (group, all) =
            (Group::open(format!("{life_cycle:?}"), life_cycle), Subscriptions::compile(&all_types()).ok());
        self.act(|state, now| state.open_client(request, &group, all, now)).map(|(handle, _)| handle)
    }

    pub fn set(&mut self, object: Uid, qos: &[(QosName, i128)]) {
        self.act(|state, now| state.set_qos(object, &settings(qos), now)).unwrap();
    }

    pub fn route(&self, supplier: Uid, events: Vec<Event>) -> Routed {
        let mut routed = Routed::default();
        for event in events {
            let subject = Subject::new(&event, self.now.utc);
            let selector = self.router.supplier_selector(supplier);
            let passes =
                selector.is_none_or(|selector| matches!(selector.evaluate(&subject, &[]), Verdict::Pass(_)));
            let targets = passes.then(|| self.router.route(&subject, &mut routed));
            let unrouted = RoutedEvent::new(event.clone(), subject.header_qos(), false);
            routed.events.push(RoutedEvent { targets, ..unrouted });
        }
        routed
    }

    pub fn submit(&mut self, submission: Submission, events: Vec<Event>) -> Result<Receipt> {
        let (routed, pressure) = (self.route(submission.supplier, events), self.pressure);
        self.act(|state, now| state.publish(submission, routed, pressure, now))
    }

    pub fn send(&mut self, supplier: Uid, events: Vec<Event>) {
        self.submit(Submission::by(supplier), events).unwrap();
    }

    /// One take, with pages read back as needed.
    pub fn take_as(&mut self, key: SessionKey, demand: Demand) -> Result<Batch> {
        let mut batch = Batch::default();
        loop {
            match self.act(|state, now| state.take(key, demand, &mut batch, now))? {
                Take::Ready | Take::Empty | Take::Past => return Ok(batch),
                Take::Again => {}
                Take::Load(position) => {
                    let page = self.read(key.proxy, position);
                    self.act(|state, now| state.install_page(key.proxy, position, page, now))?;
                }
            }
        }
    }

    fn read(&mut self, consumer: Uid, position: Position) -> Vec<(Position, Body)> {
        match self.act(|state, now| state.plan_read(Some(consumer), position, now)) {
            Read::Store(page) => {
                let events = self.disk.page(page * PAGE_POSITIONS);
                self.events_read += events.len();
                events.into_iter().map(|stored| stored.into_body(self.now)).collect()
            }
            Read::SpillFile(reads) => {
                self.events_read += reads.len();
                let spilled = self.spill_file.lock();
                reads.iter().map(|read| (read.position, spilled[&read.bytes.start].clone())).collect()
            }
        }
    }

    /// Moves every event out of memory, as far as the channel's share of the disk allows.
    pub fn spill(&mut self) {
        for write in self.act(|state, _| state.free_memory(usize::MAX, u64::MAX)) {
            let (file, mut bytes) = (self.spill_file.clone(), 0..0);
            bytes.start = file.lock().last_key_value().map_or(0, |(at, body)| at + body.event.size() as u64);
            bytes.end = bytes.start;
            for (_, body) in &write.events {
                file.lock().insert(bytes.end, body.clone());
                bytes.end += body.event.size() as u64;
            }
            let release =
                Box::new(move |part: std::ops::Range<u64>| file.lock().retain(|at, _| !part.contains(at)));
            self.act(|state, _| state.spilled(write, Extent { bytes, release }));
        }
    }

    /// What the service would push to this consumer now. It stays in flight.
    pub fn push(&mut self, consumer: Uid) -> Vec<u64> {
        numbers(
            &self.take_as(self.drivers[&consumer].key, Demand { events: None, ..EVERYTHING }).unwrap().events,
        )
    }

    pub fn succeed(&mut self, consumer: Uid) {
        let key = self.drivers[&consumer].key;
        self.act(|state, now| state.acknowledge_all(key, now)).unwrap();
    }

    pub fn fail(&mut self, proxy: Uid, kind: FailureKind) {
        let key = self.drivers[&proxy].key;
        self.act(|state, now| state.call_failed(key, Failure::new(kind, format!("{kind:?}")), now)).unwrap();
    }

    /// All that a willing push consumer gets now.
    pub fn drain(&mut self, consumer: Uid) -> Vec<u64> {
        let mut all = Vec::new();
        while let batch @ [_, ..] = &self.push(consumer)[..] {
            all.extend(batch);
            self.succeed(consumer);
        }
        all
    }

    pub fn status(&self, proxy: Uid) -> ProxyStatus {
        self.state.proxy_status(proxy, self.now).unwrap()
    }

    pub fn dropped(&self, proxy: Uid, reason: DropReason) -> u64 {
        self.status(proxy).counters.dropped(reason)
    }

    pub fn teardown(&self, proxy: Uid) -> Option<&Teardown> {
        let teardowns = self
            .reports
            .iter()
            .filter_map(|one| if let Report::Destroyed(it) = one { Some(it) } else { None });
        let own: Vec<_> = teardowns.filter(|teardown| teardown.proxy.uid == proxy).collect();
        assert_eq!(own.len(), usize::from(!self.state.exists(proxy)), "one line for each teardown");
        own.first().copied()
    }

    /// Why the proxy went, if it has.
    pub fn fate(&self, proxy: Uid) -> Option<Reason> {
        self.teardown(proxy).map(|teardown| teardown.reason)
    }

    pub fn disconnect_callbacks(&self) -> usize {
        self.effects.iter().filter(|effect| matches!(effect, Effect::DisconnectCallback(..))).count()
    }
}

/// Whether the session has been woken since this was last asked.
pub fn woken(handle: &SessionHandle) -> bool {
    futures_util::FutureExt::now_or_never(handle.signal.wake.notified()).is_some()
}
