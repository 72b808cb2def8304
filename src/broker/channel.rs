//! One channel's lock and timer, and the carrying out of its effects.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;

use super::clock::bounded;
use super::cpu::{self, long_work_if};
use super::crowd::Crowd;
use super::engine::{ChannelState, Effect, Effects};
use super::filtering::Routes;
use super::memory::Share;
use super::publishing::Intake;
use super::supervisor::FailOnPanic;
use super::{Broker, Error, Result};
use crate::model::{ChannelId, Now, QosName, Reason, Uid};

/// How long `destroy` waits for disconnect callbacks.
pub(super) const DISCONNECT_WAIT: Duration = Duration::from_secs(1);
/// With more admins and proxies than this, a change that may visit them all is long work.
pub(super) const MANY_OBJECTS: usize = 4_096;
/// How many proxies are destroyed under one hold of the lock.
const PROXIES_AT_ONCE: usize = 256;

/// A handle to one channel. It stays valid after the channel is destroyed: calls then give [`Error::Gone`].
#[derive(Clone)]
pub(crate) struct Channel(pub(super) Arc<Cell>);

pub(super) struct Cell {
    pub broker: Broker,
    id: ChannelId,
    uid: Uid,
    pub name: OnceLock<String>,
    /// The lease under which this node commits for the channel.
    pub epoch: u64,
    run: OnceLock<u64>,
    pub locked: Mutex<Locked>,
    /// Long work holds `locked`.
    busy: AtomicBool,
    no_longer_busy: Notify,
    pub routes: Routes,
    /// A copy of StrictTypes, for use outside the lock.
    pub strict: AtomicBool,
    pub intake: Intake,
    pub crowd: Crowd,
    /// The bytes of its events in memory.
    pub memory_held: Arc<AtomicUsize>,
    /// The highest id that its filter factory has given.
    pub last_filter: AtomicU32,
    /// How often a commit has been asked for since one last began. A task commits for as long as it is not 0.
    pub commit_requests: AtomicUsize,
    /// It is being handed to another node, and takes no new requests.
    pub leaving: AtomicBool,
    /// This node no longer owns it.
    pub retired: AtomicBool,
    reschedule: Notify,
}

pub(super) struct Locked {
    pub state: ChannelState,
    /// The callers that wait for the next commit.
    pub waiters: Vec<oneshot::Sender<Result<()>>>,
    pub memory: Share,
}

/// What a change set in motion.
#[derive(Default)]
pub(super) struct Pending {
    pub commit: Option<oneshot::Receiver<Result<()>>>,
    /// Disconnect callbacks and updates.
    pub callbacks: Vec<JoinHandle<Option<()>>>,
}

impl Pending {
    /// Waits for the store, and up to `patience` for the callbacks.
    pub async fn settle(self, patience: Duration) -> Result<()> {
        if !self.callbacks.is_empty() && !patience.is_zero() {
            tokio::time::timeout(patience, join_all(self.callbacks)).await.ok();
        }
        match self.commit {
            Some(commit) => commit.await.unwrap_or(Err(Error::ShuttingDown)),
            None => Ok(()),
        }
    }
}

impl Channel {
    pub(super) fn new(broker: &Broker, mut state: ChannelState, epoch: u64) -> Self {
        if !broker.0.options.can_store {
            state.forbid_storing();
        }
        let (record, memory_held) = (state.record(), Arc::<AtomicUsize>::default());
        Self(Arc::new(Cell {
            broker: broker.clone(),
            id: record.id,
            uid: record.uid,
            name: record.name.clone().map_or_else(OnceLock::new, OnceLock::from),
            epoch,
            run: OnceLock::new(),
            busy: AtomicBool::new(false),
            no_longer_busy: Notify::new(),
            routes: Routes::default(),
            strict: AtomicBool::new(record.qos.is_on(QosName::StrictTypes)),
            intake: Intake::default(),
            crowd: Crowd::default(),
            memory_held: memory_held.clone(),
            last_filter: AtomicU32::new(0),
            commit_requests: AtomicUsize::new(0),
            leaving: AtomicBool::new(false),
            retired: AtomicBool::new(false),
            reschedule: Notify::new(),
            locked: Mutex::new(Locked {
                memory: Share::new(&broker.0.memory, &state, memory_held),
                state,
                waiters: Vec::new(),
            }),
        }))
    }

    pub fn id(&self) -> ChannelId {
        self.0.id
    }

    /// What names the channel itself in calls that take any object.
    pub fn uid(&self) -> Uid {
        self.0.uid
    }

    /// Changes whenever the channel is loaded, after which it may use the positions of its volatile events again.
    pub fn run_id(&self) -> u64 {
        *self.0.run.get_or_init(|| getrandom::u64().expect("the operating system provides random numbers"))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.name.get().map(String::as_str)
    }

    pub fn broker(&self) -> &Broker {
        &self.0.broker
    }

    /// Looks at the state under its lock. Keep it short: no I/O, and no filter.
    pub(super) fn read<T>(&self, look: impl FnOnce(&ChannelState, Now) -> T) -> T {
        look(&cpu::lock(&self.0.locked).state, self.broker().now())
    }

    /// Waits while long work holds the lock. That is cheaper than waiting for the lock, which takes a thread.
    pub async fn until_free(&self) {
        while self.0.busy.load(Ordering::SeqCst) {
            let freed = Box::pin(self.0.no_longer_busy.notified());
            if self.0.busy.load(Ordering::SeqCst) {
                freed.await;
            }
        }
    }

    /// Changes the state, and does not wait for the store.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut ChannelState, Now) -> T) -> T {
        self.run(false, |locked, now| change(&mut locked.state, now)).0
    }

    /// Changes the state at once. The future ends when the change is stored, if it is one to be stored.
    /// After [`Error::Store`] the change stands in memory, and is stored when the store recovers.
    pub(super) fn change<T, F>(&self, change: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&mut ChannelState, Now) -> Result<T>,
    {
        self.change_and_wait(Duration::ZERO, change)
    }

    /// A [`Self::change`] that may find its work done by an earlier request, whose commit failed or is under way.
    pub(super) async fn change_of<T>(
        &self,
        object: Uid,
        change: impl FnOnce(&mut ChannelState, Now) -> Result<T>,
    ) -> Result<T> {
        let changed = self.change(|state, now| {
            state.vouch_for(object);
            change(state, now)
        });
        changed.await
    }

    pub(super) fn change_and_wait<T, F>(
        &self,
        patience: Duration,
        change: F,
    ) -> impl Future<Output = Result<T>> + use<T, F>
    where
        F: FnOnce(&mut ChannelState, Now) -> Result<T>,
    {
        let (result, pending) = self.run_on_objects(|locked, now| change(&mut locked.state, now));
        async move { pending.settle(patience).await.and(result) }
    }

    /// [`ChannelState::destroy`], for a channel of any size.
    pub(super) fn destroy_state(&self) -> (Result<()>, Pending) {
        // Halted, so that nobody is told of types that leave with the others.
        let proxies = self.update(|state, _| {
            state.halt();
            state.all_proxy_uids()
        });
        self.destroy_in_slices(&proxies, Reason::ChannelDestroyed);
        self.run_locked(cpu::lock(&self.0.locked), true, true, |locked, now| locked.state.destroy(now))
    }

    /// Destroys all but the last slice, which goes with its admin or channel. Others get the lock in between.
    pub(super) fn destroy_in_slices(&self, proxies: &[Uid], reason: Reason) {
        let early = &proxies[..proxies.len().saturating_sub(PROXIES_AT_ONCE)];
        long_work_if(!early.is_empty(), || {
            for slice in early.chunks(PROXIES_AT_ONCE) {
                self.update(|state, now| {
                    slice.iter().for_each(|&uid| drop(state.destroy_proxy(uid, reason, now)))
                });
            }
        });
    }

    pub(super) fn run<T>(&self, durably: bool, change: impl FnOnce(&mut Locked, Now) -> T) -> (T, Pending) {
        self.run_locked(cpu::lock(&self.0.locked), false, durably, change)
    }

    /// A durable [`Self::run`] for a change that may visit every admin and proxy.
    pub(super) fn run_on_objects<T>(&self, change: impl FnOnce(&mut Locked, Now) -> T) -> (T, Pending) {
        let locked = cpu::lock(&self.0.locked);
        let is_long = locked.state.object_count() > MANY_OBJECTS;
        self.run_locked(locked, is_long, true, change)
    }

    /// The one way in which the state changes.
    pub(super) fn run_locked<T>(
        &self,
        mut locked: MutexGuard<'_, Locked>,
        is_long: bool,
        durably: bool,
        change: impl FnOnce(&mut Locked, Now) -> T,
    ) -> (T, Pending) {
        let (now, writes, guard) = (self.broker().now(), locked.state.writes(), FailOnPanic(self.broker()));
        if is_long {
            self.0.busy.store(true, Ordering::SeqCst);
        }
        let result = long_work_if(is_long, || change(&mut locked, now));
        guard.disarm();
        if is_long {
            self.0.busy.store(false, Ordering::SeqCst);
            self.0.no_longer_busy.notify_waiters();
        }
        let awaits_commit = durably && locked.state.writes() != writes;
        (result, self.unlock(locked, awaits_commit, now))
    }

    fn unlock(&self, mut locked: MutexGuard<'_, Locked>, awaits_commit: bool, now: Now) -> Pending {
        let mut pending = Pending::default();
        if awaits_commit {
            let (sender, receiver) = oneshot::channel();
            // Once the committer has stopped, dropping the sender is the refusal.
            locked.waiters.extend((!self.broker().0.stopped.is_cancelled()).then_some(sender));
            pending.commit = Some(receiver);
        }
        let Locked { state, memory, .. } = &mut *locked;
        let effects = state.take_effects(now.moment);
        if memory.set(state.memory()) {
            self.broker().check_memory();
        }
        self.0.strict.store(locked.state.record().qos.is_on(QosName::StrictTypes), Ordering::Relaxed);
        if effects.reroute {
            self.0.routes.stale.store(true, Ordering::Release);
        }
        drop(locked);
        long_work_if(effects.list.len() > MANY_OBJECTS, || self.carry_out(effects, &mut pending));
        cpu::charge((self.broker().moment() - now.moment).into());
        pending
    }

    fn carry_out(&self, effects: Effects, pending: &mut Pending) {
        let broker = self.broker();
        for effect in effects.list {
            match effect {
                Effect::Wake(signal) => signal.wake.notify_one(),
                Effect::Drive(handle, kind, peer) => {
                    drop(broker.spawn(self.session(handle).drive(kind, peer)))
                }
                Effect::Ping(proxy, peer, timeout) => {
                    drop(broker.spawn(self.clone().ping(proxy, peer, timeout)))
                }
                Effect::Evaluate(proxy) => drop(broker.spawn(self.clone().evaluate_backlog(proxy))),
                Effect::CatchUp(proxy, delay) => drop(broker.spawn(self.clone().catch_up(proxy, delay))),
                Effect::Update(proxy) => {
                    pending.callbacks.push(broker.spawn(self.clone().send_updates(proxy)))
                }
                Effect::DisconnectCallback(kind, peer) => {
                    pending.callbacks.push(broker.spawn(broker.clone().disconnect(kind, peer)))
                }
                Effect::Report(report) => broker.report(*report),
            }
        }
        effects.log_news.into_iter().for_each(|news| self.spread(news));
        if effects.commit {
            self.request_commit();
        }
        if effects.reschedule {
            self.wake_timer();
        }
        if effects.room {
            self.0.intake.room.notify_waiters();
        }
    }

    pub(super) fn wake_timer(&self) {
        self.0.reschedule.notify_one();
    }

    /// Sleeps until the channel's next deadline, over and over, for as long as anything is left of it.
    pub(super) async fn keep_time(self) {
        loop {
            if !self.broker().has_lease() {
                Box::pin(self.broker().lease_regained()).await;
            }
            if self.0.retired.load(Ordering::Acquire) {
                return;
            }
            self.until_free().await;
            let (wait, over, is_abandoned) = self.update(|state, now| {
                state.handle_timers(now);
                let is_abandoned = state.abandoned_at().is_some_and(|at| at <= now.moment);
                if is_abandoned {
                    state.halt();
                }
                let next = state.next_deadline().into_iter().chain(state.abandoned_at()).min();
                (next.map(|at| at - now.moment), state.is_forgotten(), is_abandoned)
            });
            if is_abandoned {
                let channel = self.clone();
                self.broker().spawn(async move { channel.destroy().await.unwrap_or_default() });
            }
            match wait {
                _ if over => return,
                Some(wait) if wait.0 == 0 => tokio::task::yield_now().await,
                Some(wait) => drop(tokio::time::timeout(bounded(wait), self.0.reschedule.notified()).await),
                None => self.0.reschedule.notified().await,
            }
        }
    }
}
