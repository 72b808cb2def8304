//! One history: a channel, its clients, and a store that fails.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::ledger::{Account, Sent, Timing};
use crate::broker::engine::tests::rig::*;

const STEPS: usize = 150;

/// A fault that is planted between the engine and the checks, to show that they notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    LosesChunks,
    InventsProgress,
    ForgetsMarks,
    FastClock,
    SwapsEvents,
}

pub struct Client {
    pub kind: ProxyKind,
    /// For a native client, how to come back.
    pub request: Option<(ClientRequest, LifeCycle)>,
    pub qos: Qos,
    pub timing: Timing,
    pub account: Account,
    pub sessions: Vec<Taker>,
    /// A native publisher's guaranteed events that are not confirmed, which it sends again.
    pub unconfirmed: Vec<u64>,
    pub confirmed: u64,
}

pub struct Taker {
    pub handle: SessionHandle,
    pub in_flight: Vec<Delivery>,
    /// Its last take found nothing, and it has not been woken since.
    pub asleep: bool,
}

/// A batch that the engine has accepted and not yet put in the queues.
pub struct Pending {
    pub supplier: Uid,
    /// Each event, with the consumers that there were for it.
    pub events: Vec<(u64, Vec<Uid>)>,
    pub awaits_commit: bool,
    /// How many of a native publisher's guaranteed events it confirms.
    pub confirms: Option<u64>,
}

pub struct World {
    pub rng: Rng,
    pub rig: Rig,
    pub fault: Option<Fault>,
    /// Events have no priorities or times of their own, so that queues move in runs.
    pub plain: bool,
    pub clients: BTreeMap<Uid, Client>,
    pub sent: BTreeMap<u64, Sent>,
    pub pending: VecDeque<Pending>,
    /// The records of the commit under way, and how many pending batches it covers.
    commit: Option<(Vec<Record>, usize)>,
    /// How far the engine's clock has run ahead, under [`Fault::FastClock`].
    skew: u64,
}

impl World {
    pub fn new(seed: u64, fault: Option<Fault>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut qos = if rng.u8(..4) > 0 { DURABLE.to_vec() } else { Vec::new() };
        let limits = [
            (MaxQueueLength, rng.i128(3..20)),
            (RejectNewEvents, 1),
            (DiskQuota, 3000),
            (DiscardAtDiskQuota, 1),
            (MaxDeadLetters, 3),
        ];
        qos.extend(limits.into_iter().filter(|_| rng.u8(..5) == 0));
        let mut rig = Rig::new(&qos);
        rig.commits = false;
        let (clients, sent, pending, commit, skew) = Default::default();
        Self { plain: rng.u8(..4) == 0, rng, rig, fault, clients, sent, pending, commit, skew }
    }

    /// The time as the clients know it.
    pub fn now(&self) -> Moment {
        Moment(self.rig.now.moment.0 - self.skew)
    }

    pub fn live(mut self) {
        for _ in 0..STEPS {
            match self.rng.u8(..100) {
                0..8 => self.add_client(),
                8..32 => self.publish(),
                32..66 => self.consume(),
                66..73 => self.disturb(),
                73..82 => self.pass(),
                82..99 => {
                    let (written, confirmed) = (self.rng.u8(..8) > 0, self.rng.u8(..8) > 0);
                    self.advance_commit(written, written && confirmed);
                }
                _ => self.crash(),
            }
            self.audit();
        }
        self.wind_down();
    }

    fn pass(&mut self) {
        let ticks = *self.rng.choice(&[1, 20 * MS, 100 * MS, 450 * MS]).unwrap();
        if self.fault == Some(Fault::FastClock) {
            self.skew += ticks as u64 / 2;
        }
        self.rig.pass(ticks);
    }

    /// Begins a commit, or ends the one under way.
    pub fn advance_commit(&mut self, written: bool, confirmed: bool) {
        let Some((records, covered)) = self.commit.take() else {
            self.commit = Some((self.rig.act(ChannelState::take_records), self.pending.len()));
            return;
        };
        let confirmed = confirmed || records.is_empty();
        records.into_iter().filter(|_| written).for_each(|record| self.write(record));
        self.rig.act(if confirmed { ChannelState::committed } else { ChannelState::commit_failed });
        for index in 0.. {
            let Some(batch) =
                self.pending.pop_front_if(|next| !confirmed || index < covered || !next.awaits_commit)
            else {
                break;
            };
            if confirmed || !batch.awaits_commit {
                self.credit(batch);
            }
        }
    }

    fn write(&mut self, record: Record) {
        match (self.fault, record) {
            (Some(Fault::LosesChunks), Record::Events(_))
            | (Some(Fault::ForgetsMarks), Record::Marks(..)) => {}
            (Some(Fault::InventsProgress), Record::Progress(uid, Progress { horizon, .. })) => {
                self.rig.disk.apply(Record::Progress(uid, Progress { horizon, ..Progress::default() }));
            }
            (_, record) => self.rig.disk.apply(record),
        }
    }

    /// Completes whatever commit is under way, and makes one more.
    pub fn sync(&mut self) {
        for _ in 0..2 + usize::from(self.commit.is_some()) {
            self.advance_commit(true, true);
        }
    }

    /// The supplier has its answer, so the consumers are owed the events.
    pub fn credit(&mut self, batch: Pending) {
        for (number, consumers) in batch.events {
            for consumer in consumers {
                self.clients.entry(consumer).and_modify(|client| assert!(client.account.owed.insert(number)));
            }
        }
        if let Some((publisher, through)) = self.clients.get_mut(&batch.supplier).zip(batch.confirms) {
            publisher.unconfirmed.drain(..through.saturating_sub(publisher.confirmed) as usize);
            publisher.confirmed = publisher.confirmed.max(through);
        }
    }

    fn crash(&mut self) {
        if !self.rig.state.is_stored() {
            return;
        }
        if let Some((records, _)) = self.commit.take().filter(|_| self.rng.bool()) {
            records.into_iter().for_each(|record| self.write(record));
        }
        let lost: BTreeMap<_, _> =
            self.clients.keys().map(|&uid| (uid, self.rig.status(uid).counters.lost())).collect();
        self.pending.clear();
        self.rig.crash(self.rng.i128(..).rem_euclid(300 * MS));
        // Those whose teardown had not been stored are back, and their clients have moved on.
        for admin in [Side::Consumer, Side::Supplier].map(|side| self.rig.default_admin(side)) {
            let uids: Vec<_> = self.rig.state.proxies_of(admin).unwrap().map(|proxy| proxy.uid).collect();
            for uid in uids.into_iter().filter(|uid| !self.clients.contains_key(uid)) {
                self.rig.act(|state, now| state.destroy_proxy(uid, Reason::Operator, now)).unwrap();
            }
        }
        self.rig.reports.clear();
        let now = self.now();
        self.clients.retain(|&uid, client| {
            assert_eq!(
                self.rig.state.exists(uid),
                self.rig.disk.has_proxy(uid),
                "a stored proxy did not come back"
            );
            client.sessions = Vec::from_iter(self.rig.drivers.get(&uid).cloned().map(Taker::new));
            client.timing = Timing { last_event: now, outage: None };
            client.account.owed.retain(|number| self.sent[number].guaranteed);
            client.account.crash(lost[&uid]);
            self.rig.state.qos(uid).map(|qos| client.qos = qos.clone()).is_ok()
        });
    }

    fn audit(&mut self) {
        let now = self.now();
        for report in std::mem::take(&mut self.rig.reports) {
            if let Report::Destroyed(Teardown { proxy, reason, .. }) = report {
                let client = self.clients.remove(&proxy.uid).expect("a proxy is torn down once");
                client.timing.check_teardown(reason, &client.qos, now);
                assert!(client.sessions.iter().all(|taker| taker.handle.signal.ended.initialized()));
            }
        }
        let mut held = 0;
        for (&uid, client) in &mut self.clients {
            let status = self.rig.state.proxy_status(uid, self.rig.now).expect("a proxy went without a word");
            client.sessions.retain(|taker| !taker.handle.signal.ended.initialized());
            client.account.audit(&status, &self.sent, now);
            held += status.queued + status.in_flight;
        }
        let totals = self.rig.state.status(self.rig.now).counters;
        assert_eq!(
            totals.enqueued,
            totals.delivered + totals.lost() + held,
            "the channel's counters disagree"
        );
    }

    /// Once every client and dead letter has gone, nothing is left in memory or on disk.
    fn wind_down(mut self) {
        self.sync();
        self.audit();
        for uid in self.clients.keys().copied().collect::<Vec<_>>() {
            self.drain(uid);
            self.audit();
            self.rig.act(|state, now| state.destroy_proxy(uid, Reason::Operator, now)).ok();
        }
        for id in self.rig.state.dead_letters(0).map(|letter| letter.id).collect::<Vec<_>>() {
            self.rig.act(|state, _| state.remove_dead_letter(id)).unwrap();
        }
        self.rig.act(|state, _| state.checkpoint_now());
        self.sync();
        self.audit();
        assert_eq!((self.rig.state.status(self.rig.now).usage, self.rig.state.memory()), Default::default());
        assert_eq!(
            (self.rig.disk.events(), self.rig.disk.progress.len(), self.rig.disk.filters.len()),
            (0, 0, 0)
        );
    }
}

impl Taker {
    pub fn new(handle: SessionHandle) -> Self {
        Self { handle, in_flight: Vec::new(), asleep: false }
    }
}
