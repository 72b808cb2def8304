//! Runs a channel's filters on a batch, outside the channel's lock.
//!
//! A batch gets a small budget in the task that brought it. What does not fit goes on in slices, on a thread
//! of its own. There a single event may take as long as it needs, and the operating system shares the cores.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::Semaphore;

use super::cpu::{self, long_work, long_work_if};
use super::routing::{Routed, Router, Selector, Verdict};
use super::{Broker, Channel};
use crate::filter::{Budget, Subject};
use crate::model::{Event, Uid};

/// About the time of one step of a [`Budget`].
const STEP: Duration = Duration::from_nanos(50);
/// What a batch may cost in the task that brought it, and then in each slice.
const FIRST_STEPS: usize = 20_000;
const SLICE_STEPS: usize = 400_000;
/// How many changed routes are collected under one hold of the channel's lock.
const ROUTES_AT_ONCE: usize = 64;
/// Changing routes that have more filters and constraints than this is long work.
const LARGE_ROUTES: usize = 1_000;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

pub(super) struct Routes {
    /// It may be held while the channel's lock is taken, and never the other way round.
    router: RwLock<Router>,
    pub stale: AtomicBool,
    /// So that one channel's suppliers cannot take all of the service's routing threads.
    threads: Semaphore,
}

impl Default for Routes {
    fn default() -> Self {
        Self { router: RwLock::default(), stale: AtomicBool::new(true), threads: Semaphore::new(*CORES) }
    }
}

/// A batch whose events have yet to be given their consumers.
pub(super) struct Routing {
    pub batch: Routed,
    supplier: Uid,
    /// The supplier's filters, as the first slice found them.
    selector: Option<Option<Arc<Selector>>>,
    /// How many events have been routed.
    done: usize,
}

impl Routing {
    pub fn new(supplier: Uid, batch: Routed) -> Self {
        Self { batch, supplier, selector: None, done: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.done == self.batch.events.len()
    }

    /// If so, no event has been routed.
    pub fn needs_remote_filter(&self) -> bool {
        self.selector.iter().flatten().any(|selector| selector.has_remote_filter())
    }
}

impl Broker {
    /// Tries filters on one event. If they prove costly, `evaluate` is cut short and then called again as long work.
    pub fn run_filters<T>(&self, event: &Event, mut evaluate: impl FnMut(Subject<'_>) -> T) -> T {
        let (budget, now) = (Budget::new(FIRST_STEPS), self.now().utc);
        let result = evaluate(Subject::new(event, now).within(&budget));
        cpu::charge(STEP * budget.spent() as u32);
        if budget.is_exceeded() { long_work(|| evaluate(Subject::new(event, now))) } else { result }
    }
}

impl Channel {
    /// The router, with every change that was made before this call.
    pub(super) fn router(&self) -> RwLockReadGuard<'_, Router> {
        self.try_router().unwrap_or_else(|| {
            let routes = &self.0.routes;
            long_work(|| match routes.stale.load(Ordering::Acquire) {
                true => self.refresh(routes.router.write()),
                false => routes.router.read(),
            })
        })
    }

    /// `None` if that would mean waiting for another thread.
    fn try_router(&self) -> Option<RwLockReadGuard<'_, Router>> {
        let routes = &self.0.routes;
        match routes.stale.load(Ordering::Acquire) {
            true => routes.router.try_write().map(|router| self.refresh(router)),
            false => routes.router.try_read(),
        }
    }

    fn refresh<'a>(&self, mut router: RwLockWriteGuard<'a, Router>) -> RwLockReadGuard<'a, Router> {
        self.0.routes.stale.store(false, Ordering::Release);
        let stale = self.update(|state, _| {
            (router.revision, router.state_rule) = state.past_rules();
            router.log_filter = state.log_filter();
            state.take_stale_routes()
        });
        long_work_if(stale.len() > ROUTES_AT_ONCE, || {
            for proxies in stale.chunks(ROUTES_AT_ONCE) {
                let routes: Vec<_> =
                    self.read(|state, _| proxies.iter().map(|&uid| state.route(uid)).collect());
                let size: usize = routes.iter().map(|route| router.size_of_change(route)).sum();
                long_work_if(size > LARGE_ROUTES, || {
                    routes.into_iter().for_each(|route| router.apply(route))
                });
            }
        });
        RwLockWriteGuard::downgrade(router)
    }

    /// Routes as much of the batch as is quickly done.
    pub(super) fn begin_routing(&self, routing: &mut Routing) {
        if let Some(router) = self.try_router() {
            let budget = Budget::new(FIRST_STEPS);
            self.route_within(&budget, usize::MAX, &router, routing);
            cpu::charge(STEP * budget.spent() as u32);
        }
    }

    /// Routes the rest, unless the supplier turns out to have a remote filter.
    pub(super) async fn finish_routing(&self, routing: &mut Routing) {
        while !routing.is_done() && !routing.needs_remote_filter() {
            let turn = (self.0.routes.threads.acquire().await, self.broker().0.cpu.routing.acquire().await);
            long_work(|| {
                let router = self.router();
                self.route_within(&Budget::new(usize::MAX), SLICE_STEPS, &router, routing);
            });
            drop(turn);
            tokio::task::yield_now().await;
        }
    }

    /// Stops within the event that exceeds the budget, or after the one that brings its use to `enough`.
    fn route_within(&self, budget: &Budget, enough: usize, router: &Router, routing: &mut Routing) {
        routing.selector.get_or_insert_with(|| router.supplier_selector(routing.supplier).cloned());
        if routing.needs_remote_filter() {
            return;
        }
        let Routing { batch, selector, done, .. } = routing;
        let (selector, now) = (selector.iter().flatten().next(), self.broker().now().utc);
        // Taken out, since the router writes to the rest of the batch.
        let mut events = std::mem::take(&mut batch.events);
        for one in &mut events[*done..] {
            let subject = Subject::new(&one.event, now).within(budget);
            let passes =
                selector.is_none_or(|selector| matches!(selector.evaluate(&subject, &[]), Verdict::Pass(_)));
            let (targets, state) = passes.then(|| router.place(&subject, one.header.retain, batch)).unzip();
            one.is_logged = router.logs(&subject);
            if budget.is_exceeded() {
                break;
            }
            (one.targets, one.state) = (targets, state.flatten());
            *done += 1;
            if budget.spent() >= enough {
                break;
            }
        }
        batch.events = events;
    }
}
