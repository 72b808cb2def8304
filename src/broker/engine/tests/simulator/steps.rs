//! What the clients of a history do.

use super::ledger::{Account, Sent, Timing};
use super::world::{Client, Fault, Pending, Taker, World};
use crate::broker::engine::tests::rig::*;

const KINDS: [ProxyKind; 6] = [
    PUSH_CONSUMER,
    BATCH_CONSUMER,
    PULL_CONSUMER,
    PUSH_SUPPLIER,
    ProxyKind::Native(Side::Consumer),
    ProxyKind::Native(Side::Supplier),
];
const DEMAND: Demand = Demand { events: Some(3), bytes: 400, paced: true };

impl World {
    fn random_setting(&mut self) -> (QosName, i128) {
        let rng = &mut self.rng;
        let interval = rng.i128(0..4) * 200 * MS;
        let choices = [
            (MaxEventsPerConsumer, rng.i128(0..6)),
            (OrderPolicy, rng.i128(0..4)),
            (DiscardPolicy, rng.i128(0..5)),
            (MaximumBatchSize, rng.i128(1..5)),
            (MaxReconnectAttempts, rng.i128(0..4)),
            (MaxEventRetries, rng.i128(0..3)),
            (PacingInterval, interval),
            (ReconnectInterval, interval / 4),
            (MaxInactivityInterval, interval),
            (MaxReconnectDuration, interval),
        ];
        rng.choice(choices).unwrap()
    }

    fn pick(&mut self, wanted: impl Fn(&Client) -> bool) -> Option<Uid> {
        self.rng.choice(
            self.clients.iter().filter(|(_, client)| wanted(client)).map(|(&uid, _)| uid).collect::<Vec<_>>(),
        )
    }

    pub fn add_client(&mut self) {
        let (kind, modulus) = (self.rng.choice(KINDS).unwrap(), self.rng.u64(1..3));
        let (uid, request, handle) = if kind.is_native() {
            let sharing =
                self.rng.choice([Sharing::Exclusive, Sharing::Unordered, Sharing::ByPublisher]).unwrap();
            let request =
                ClientRequest { sharing, ..client(kind.side(), &self.rng.u64(..).to_string(), Flow::Push) };
            let life_cycle = if self.rng.u8(..4) > 0 {
                LifeCycle::ExplicitDestroy
            } else {
                LifeCycle::DestroyOnDisconnect
            };
            let handle = self.rig.open(request.clone(), life_cycle).unwrap();
            (handle.key.proxy, Some((request, life_cycle)), Some(handle))
        } else {
            let uid = self.rig.attach(kind, &[(ConnectionReliability, i128::from(self.rng.u8(..4) > 0))]);
            (uid, None, self.rig.drivers.get(&uid).cloned())
        };
        if modulus > 1 && kind.side() == Side::Consumer {
            let even = Held::Local(filter(1, None, vec![constraint("$n % 2 == 0")]));
            self.rig.act(|state, _| state.add_filter(uid, even)).unwrap();
        }
        let account = Account::new(modulus);
        let (qos, timing) =
            (self.rig.state.qos(uid).unwrap().clone(), Timing { last_event: self.now(), outage: None });
        let sessions = Vec::from_iter(handle.map(Taker::new));
        self.clients.insert(
            uid,
            Client { kind, request, qos, timing, account, sessions, unconfirmed: Vec::new(), confirmed: 0 },
        );
        // A client is not told that it is connected until that is stored.
        self.sync();
    }

    fn new_event(&mut self, source: Uid, guaranteed: bool) -> u64 {
        let (number, now) = (self.sent.len() as u64, self.now());
        let priority = if self.plain { 0 } else { self.rng.i16(0..3) };
        let mut sometime =
            || (!self.plain && self.rng.u8(..6) == 0).then(|| now + TimeT::from_millis(self.rng.u64(1..500)));
        self.sent.insert(
            number,
            Sent { number, source, priority, guaranteed, start: sometime(), stop: sometime() },
        );
        number
    }

    fn encode(&self, number: u64) -> Event {
        let Sent { priority, guaranteed, start, stop, .. } = self.sent[&number];
        let times = [("StartTime", start), ("StopTime", stop)].into_iter();
        let times = times.filter_map(|(name, at)| Some(Property::new(name, self.rig.now.utc_of(at?))));
        let fixed =
            [Property::new("Priority", priority), Property::new("EventReliability", i16::from(guaranteed))];
        event_with(number, times.chain(fixed).collect())
    }

    pub fn publish(&mut self) {
        let Some(supplier) = self.pick(|client| client.kind.side() == Side::Supplier) else { return };
        let guaranteed = self.rig.state.is_stored() && self.rng.u8(..4) > 0;
        let mut numbers: Vec<_> =
            (0..self.rng.u8(1..4)).map(|_| self.new_event(supplier, guaranteed)).collect();
        let (now, client) = (self.now(), self.clients.get_mut(&supplier).unwrap());
        let (mut submission, mut confirms) = (Submission::by(supplier), None);
        if client.kind.is_native() {
            submission.storage = Some(if guaranteed { Storage::Guaranteed } else { Storage::Volatile });
        }
        if client.kind.is_native() && guaranteed {
            client.unconfirmed.append(&mut numbers);
            numbers.clone_from(&client.unconfirmed);
            submission.numbering = Some(Numbering { first: client.confirmed + 1, requires: 0 });
            confirms = Some(client.confirmed + numbers.len() as u64);
        }
        let (writes, batch) =
            (self.rig.state.writes(), numbers.iter().map(|&number| self.encode(number)).collect());
        let Ok(receipt) = self.rig.submit(submission, batch) else { return };
        if receipt.accepted > 0 {
            self.clients.get_mut(&supplier).unwrap().timing.last_event = now;
        }
        let audience = |number: u64| {
            let wants = |client: &Client| {
                client.kind.side() == Side::Consumer && number.is_multiple_of(client.account.modulus)
            };
            self.clients.iter().filter(|(_, client)| wants(client)).map(|(&uid, _)| uid).collect()
        };
        let events = numbers[receipt.duplicates..].iter().map(|&number| (number, audience(number))).collect();
        let batch = Pending { supplier, events, awaits_commit: self.rig.state.writes() != writes, confirms };
        if batch.awaits_commit || !self.pending.is_empty() {
            self.pending.push_back(batch)
        } else {
            self.credit(batch)
        }
    }

    /// One session of one consumer takes events, or answers for those that it has.
    pub fn consume(&mut self) {
        let Some(uid) = self.pick(|client| client.kind.side() == Side::Consumer) else { return };
        if self.clients[&uid].sessions.is_empty() || self.rng.u8(..10) == 0 {
            self.open_session(uid);
        }
        let Some(index) = self.rng.choice(0..self.clients[&uid].sessions.len()) else { return };
        let client = &self.clients[&uid];
        match (client.sessions[index].in_flight.len(), self.rng.u8(..10)) {
            (0, _) => drop(self.take(uid, index)),
            (_, 0..3) if client.kind.is_native() => drop(self.take(uid, index)),
            (count, 0..8) => self.acknowledge(
                uid,
                index,
                if client.kind.is_native() { self.rng.clone().usize(1..=count) } else { count },
            ),
            _ => self.refuse(uid, index),
        }
    }

    fn open_session(&mut self, uid: Uid) {
        let client = self.clients.get_mut(&uid).unwrap();
        let handle = match client.request.clone() {
            Some((request, life_cycle)) => self.rig.open(request, life_cycle),
            None => self.rig.act(|state, now| state.begin_pull(uid, now)),
        };
        client.sessions.extend(handle.map(Taker::new));
    }

    fn take(&mut self, uid: Uid, index: usize) -> bool {
        self.rig.pass(0);
        let (now, client) = (self.now(), self.clients.get_mut(&uid).unwrap());
        let handle = client.sessions[index].handle.clone();
        let unwoken = !woken(&handle) && client.sessions[index].asleep;
        let Ok(mut batch) = self.rig.take_as(handle.key, DEMAND) else { return false };
        assert!(!unwoken || batch.is_empty(), "a session slept through its work");
        client.sessions[index].asleep = batch.is_empty();
        if self.fault == Some(Fault::SwapsEvents) {
            batch.events.reverse();
        }
        let by_publisher =
            client.request.as_ref().is_some_and(|(request, _)| request.sharing == Sharing::ByPublisher);
        for delivery in &batch.events {
            client.timing.check_retry(&client.qos, now);
            client.timing.last_event = now;
            client.account.receive(delivery, &self.sent[&number_of(&delivery.event)], now);
            let others = client
                .sessions
                .iter()
                .filter(|other| other.handle.key != handle.key)
                .flat_map(|other| &other.in_flight);
            assert!(
                !by_publisher || others.into_iter().all(|held| held.source != delivery.source),
                "two sessions hold one source"
            );
        }
        let got_events = !batch.events.is_empty();
        client.sessions[index].in_flight.extend(batch.events);
        got_events
    }

    fn acknowledge(&mut self, uid: Uid, index: usize, count: usize) {
        let client = self.clients.get_mut(&uid).unwrap();
        let taker = &mut client.sessions[index];
        let (key, last, whole) =
            (taker.handle.key, taker.in_flight[count - 1].position, count == taker.in_flight.len());
        for delivery in taker.in_flight.drain(..count) {
            client.account.owed.remove(&number_of(&delivery.event));
        }
        client.timing.outage = None;
        let acknowledge = |state: &mut ChannelState, now| match whole {
            true => state.acknowledge_all(key, now),
            false => state.acknowledge_through(key, last, now),
        };
        self.rig.act(acknowledge).unwrap();
    }

    fn refuse(&mut self, uid: Uid, index: usize) {
        let (now, client) = (self.now(), self.clients.get_mut(&uid).unwrap());
        let key = client.sessions[index].handle.key;
        if client.kind.is_called() {
            client.sessions[index].in_flight.clear();
            let (first, _, failures) = client.timing.outage.unwrap_or((now, now, 0));
            client.timing.outage = Some((first, now, failures + 1));
            let rejected = self.rig.dropped(uid, DropReason::Rejected);
            self.rig.fail(uid, self.rng.choice([FailureKind::Raised, FailureKind::Unreachable]).unwrap());
            if self.rig.state.exists(uid) && self.rig.dropped(uid, DropReason::Rejected) > rejected {
                client.timing.outage = None;
            }
        } else if client.kind.is_native() && self.rng.bool() {
            let position = client.sessions[index].in_flight.remove(0).position;
            self.rig.act(|state, now| state.reject(key, position, now)).unwrap();
        } else {
            self.rig.act(|state, now| state.close_session(key, Departure::Lost, now));
        }
    }

    /// An operator, or a shortage, interferes.
    pub fn disturb(&mut self) {
        let Some(uid) = self.pick(|_| true) else { return };
        let (setting, suspended) = (self.random_setting(), self.rng.bool());
        match self.rng.u8(..12) {
            0 => self.rig.act(|state, now| state.destroy_proxy(uid, Reason::ClientRequest, now)).unwrap(),
            1 => drop(self.rig.act(|state, now| state.set_suspended(uid, suspended, now))),
            2 => drop(self.rig.act(|state, now| state.purge(uid, 2, now))),
            3 => drop(self.rig.act(|state, now| state.shed_queued_volatile(uid, 300, now))),
            4 | 5 => self.rig.spill(),
            // How long a native client has been idle or away is not in the model.
            _ if self.clients[&uid].kind.is_native()
                && matches!(setting.0, MaxInactivityInterval | MaxReconnectDuration) => {}
            _ => {
                self.rig.set(uid, &[setting]);
                let client = self.clients.get_mut(&uid).unwrap();
                client.qos = self.rig.state.qos(uid).unwrap().clone();
                client.account.unordered |= setting == (OrderPolicy, 3);
            }
        }
    }

    /// Lets a consumer take all that it can now.
    pub fn drain(&mut self, uid: Uid) {
        if self
            .clients
            .get(&uid)
            .is_some_and(|client| client.kind.side() == Side::Consumer && !client.sessions.is_empty())
        {
            while self.clients[&uid].sessions[0].in_flight.is_empty() && self.take(uid, 0) {
                self.acknowledge(uid, 0, self.clients[&uid].sessions[0].in_flight.len());
            }
        }
    }
}
