//! The shared model: connections take turns on a few threads.
//!
//! Waking another thread costs more than handling an event, so every connection starts on the main thread,
//! beside the broker's tasks. Only while that thread uses a whole core do connections move to helpers. Their
//! sockets, timers and tasks stay registered with the main thread, which is what lets a helper end at any time.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::worker::{LOAD_WINDOW, thread_cpu_time};
use super::{Threads, Work, Worker};
use crate::net::Service;

// Loads are parts of one core.
/// Connections leave a thread that is at least this busy.
const SATURATED: f64 = 0.9;
/// A move must leave the busier of the two threads this much better off.
const WORTHWHILE: f64 = 0.2;
/// A connection returns to the main thread if that stays below this.
const COMFORTABLE: f64 = 0.6;
/// A helper that stays below this for the idle timeout is shed.
const IDLE: f64 = 0.01;

pub(in crate::server) struct Shared {
    service: Service,
    threads: Threads,
    main: Worker,
    helpers: Mutex<Vec<Helper>>,
    closed: CancellationToken,
}

#[derive(Clone)]
struct Helper {
    worker: Worker,
    retired: CancellationToken,
    guests: TaskTracker,
}

/// A place on a helper, whose thread does not end while it is held.
struct Seat {
    helper: Helper,
    _token: TaskTrackerToken,
}

#[derive(Debug, PartialEq, Eq)]
enum Target {
    Main,
    Helper(usize),
    NewHelper,
}

impl Shared {
    pub(super) fn new(service: Service, threads: Threads, main: Worker) -> Arc<Self> {
        Arc::new(Self { service, threads, main, helpers: Mutex::default(), closed: CancellationToken::new() })
    }

    pub(super) fn fill(self: &Arc<Self>) -> io::Result<()> {
        let mut helpers = self.helpers.lock();
        (1..self.threads.min).try_for_each(|_| self.grow(&mut helpers).map(drop))
    }

    pub(super) fn run(self: &Arc<Self>, mut work: Work) {
        let pool = self.clone();
        self.main.handle.spawn(async move {
            let mut seat: Option<Seat> = None;
            loop {
                let next = match seat.as_ref().map(|seat| seat.helper.worker.handle.clone()) {
                    Some(helper) => helper.spawn(pool.clone().stay(seat, work)).await.ok().flatten(),
                    None => pool.clone().stay(seat, work).await,
                };
                let Some(moved) = next else { return };
                (seat, work) = moved;
            }
        });
    }

    pub(super) fn size(&self) -> usize {
        1 + self.helpers.lock().len()
    }

    pub(super) fn tasks(&self) -> usize {
        self.helpers.lock().iter().map(|helper| helper.worker.tasks()).sum()
    }

    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    /// Drives the work on this thread until it ends, or belongs elsewhere. No seat means the main thread.
    async fn stay(self: Arc<Self>, seat: Option<Seat>, mut work: Work) -> Option<(Option<Seat>, Work)> {
        let helper = seat.as_ref().map(|seat| &seat.helper);
        let mut retired = pin!(helper.map(|helper| helper.retired.cancelled()));
        let (mut since, mut busy) = (Instant::now(), Duration::ZERO);
        let next = poll_fn(|task| {
            if retired.as_mut().as_pin_mut().is_some_and(|retired| retired.poll(task).is_ready()) {
                return Poll::Ready(Some(None));
            }
            let start = Instant::now();
            if start - since >= LOAD_WINDOW {
                let share = busy.div_duration_f64(start - since);
                (since, busy) = (start, Duration::ZERO);
                if let Some(next) = self.review(helper, share) {
                    return Poll::Ready(Some(next));
                }
            }
            let _main = helper.map(|_| self.main.handle.enter());
            let progress = work.as_mut().poll(task);
            busy += start.elapsed();
            progress.map(|()| None)
        });
        Some((next.await?, work))
    }

    /// Where a connection that uses `share` of a core should go, if anywhere.
    fn review(self: &Arc<Self>, helper: Option<&Helper>, share: f64) -> Option<Option<Seat>> {
        let here = helper.map_or(&self.main, |helper| &helper.worker);
        let mut helpers = self.helpers.lock();
        let loads: Vec<_> = helpers.iter().map(|helper| helper.worker.load()).collect();
        let may_grow = helpers.len() + 1 < self.threads.max && !self.closed.is_cancelled();
        let main = helper.map(|_| self.main.load());
        let target = match choose(share, here.load(), main, &loads, may_grow)? {
            Target::Main => None,
            Target::Helper(index) => Some(helpers[index].clone()),
            Target::NewHelper => Some(self.grow(&mut helpers).ok()?),
        };
        here.shift_load(-share);
        target.as_ref().map_or(&self.main, |helper| &helper.worker).shift_load(share);
        Some(target.map(|helper| Seat { _token: helper.guests.token(), helper }))
    }

    fn grow(self: &Arc<Self>, helpers: &mut Vec<Helper>) -> io::Result<Helper> {
        let (retired, guests) = (self.closed.child_token(), TaskTracker::new());
        let life = self.clone().help(retired.clone(), guests.clone());
        let helper = Helper { worker: Worker::spawn(self.service.to_string(), |_| life)?, retired, guests };
        helpers.push(helper.clone());
        tracing::debug!(service = %self.service, threads = helpers.len() + 1, "thread pool grew");
        Ok(helper)
    }

    async fn help(self: Arc<Self>, retired: CancellationToken, guests: TaskTracker) {
        let patience = self.threads.idle_timeout;
        while !retired.is_cancelled() {
            let before = thread_cpu_time();
            retired.run_until_cancelled(tokio::time::sleep(patience)).await;
            let mut helpers = self.helpers.lock();
            if thread_cpu_time() - before < patience.mul_f64(IDLE) && helpers.len() + 1 > self.threads.min {
                retired.cancel();
            }
            helpers.retain(|helper| !helper.retired.is_cancelled());
        }
        guests.close();
        guests.wait().await;
    }
}

/// `main` is the main thread's load, for a connection that is on a helper.
fn choose(share: f64, here: f64, main: Option<f64>, helpers: &[f64], may_grow: bool) -> Option<Target> {
    if main.is_some_and(|main| main + share <= COMFORTABLE) {
        return Some(Target::Main);
    }
    let gains = |there: f64| here >= SATURATED && there + share + WORTHWHILE <= here;
    let quietest = helpers.iter().enumerate().min_by(|one, other| one.1.total_cmp(other.1));
    match quietest {
        Some((index, &load)) if gains(load) => Some(Target::Helper(index)),
        _ => (may_grow && gains(0.0)).then_some(Target::NewHelper),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::pool::Model;

    #[test]
    fn connections_move_only_when_that_helps() {
        for (case, share, here, main, helpers, may_grow, expected) in [
            ("a thread with room", 0.3, 0.8, None, &[][..], true, None),
            ("a saturated thread", 0.4, 1.0, None, &[], true, Some(Target::NewHelper)),
            ("at the maximum", 0.4, 1.0, None, &[0.9], false, None),
            ("it is the whole load", 0.95, 1.0, None, &[], true, None),
            ("a helper has room", 0.3, 1.0, None, &[0.8, 0.2], true, Some(Target::Helper(1))),
            ("the rush is over", 0.1, 0.1, Some(0.3), &[0.1], true, Some(Target::Main)),
            ("it would only leave again", 0.5, 0.5, Some(0.5), &[0.5], true, None),
        ] {
            assert_eq!(choose(share, here, main, helpers, may_grow), expected, "{case}");
        }
    }

    #[tokio::test]
    async fn a_connection_keeps_its_timers_when_it_moves_and_when_its_helper_is_shed() {
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let main = Worker::spawn("main".into(), |_| async { stopped.await.unwrap_or_default() }).unwrap();
        let threads = Threads { model: Model::Shared, min: 1, max: 2, idle_timeout: LOAD_WINDOW };
        let pool = Shared::new(Service::Native, threads, main.clone());
        let (done, finished) = tokio::sync::oneshot::channel();
        let watched = pool.clone();
        pool.run(Box::pin(async move {
            let on_main = || std::thread::current().name() == Some("main");
            while on_main() {
                main.shift_load(1.0);
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            let grown = watched.size();
            while watched.size() > 1 {
                tokio::time::sleep(3 * LOAD_WINDOW).await;
            }
            done.send((grown, on_main())).unwrap();
        }));
        let outcome = tokio::time::timeout(Duration::from_secs(30), finished).await;
        assert_eq!(outcome.unwrap().unwrap(), (2, true));
        drop(stop);
    }
}
