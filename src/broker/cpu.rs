//! Shares the cores between clients.
//!
//! Short work runs on the scheduler's workers, since waking another thread costs more than handling an event.
//! Long work gets a thread of its own, so that it uses another core and holds up no other task. On a
//! current-thread runtime, such as a dedicated connection's, it simply runs in place.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;
use tokio::task::{block_in_place, coop};

use super::Broker;

/// How long a worker waits for a lock before it leaves its other tasks to another thread.
const LOCK_PATIENCE: Duration = Duration::from_micros(250);
/// A task that computes for this long in one turn counts as busy for its next `BUSY_TURNS`.
const LONG_TURN: Duration = Duration::from_millis(3);
const BUSY_TURNS: u8 = 16;
/// The work that counts as one of the 128 operations after which tokio makes a task yield.
const OPERATION: Duration = Duration::from_micros(16);
/// How many batches the whole service filters on threads of their own at once.
const MAX_ROUTING_THREADS: usize = 64;

pub(super) struct Cpu {
    /// The threads that busy tasks may take.
    spare: Semaphore,
    allowed: AtomicUsize,
    pub routing: Semaphore,
}

impl Default for Cpu {
    fn default() -> Self {
        Self {
            spare: Semaphore::new(0),
            allowed: AtomicUsize::new(0),
            routing: Semaphore::new(MAX_ROUTING_THREADS),
        }
    }
}

/// Runs work that may take milliseconds or more. Meanwhile another thread takes over this one's other tasks,
/// which costs some tens of microseconds.
pub(crate) fn long_work<T>(work: impl FnOnce() -> T) -> T {
    long_work_if(true, work)
}

/// [`long_work`], for work that is usually short.
pub(crate) fn long_work_if<T>(is_long: bool, work: impl FnOnce() -> T) -> T {
    if !is_long {
        return work();
    }
    let (mut work, mut result) = (Some(work), None);
    hand_over(&mut || result = work.take().map(|work| work()));
    result.expect("the work has run")
}

/// The same for each turn of a future.
pub(super) async fn long_turns_if<F: Future>(is_long: bool, mut work: Pin<&mut F>) -> F::Output {
    poll_fn(|context| long_work_if(is_long, || work.as_mut().poll(context))).await
}

fn hand_over(work: &mut dyn FnMut()) {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => block_in_place(work),
        _ => work(),
    }
}

/// Takes a lock that long work may be holding.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock_for(LOCK_PATIENCE).unwrap_or_else(|| long_work(|| mutex.lock()))
}

/// Counts work against the running task's turn, so that a run of short jobs also gives way to other tasks.
pub(super) fn charge(work: Duration) {
    for _ in 0..work.as_micros() / OPERATION.as_micros() {
        match coop::poll_proceed(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(operation) => operation.made_progress(),
            Poll::Pending => return,
        }
    }
}

impl Broker {
    /// Lets this many more busy tasks have a thread each.
    pub fn add_spare_threads(&self, threads: usize) {
        self.0.cpu.allowed.fetch_add(threads, Ordering::Relaxed);
        self.0.cpu.spare.add_permits(threads);
    }

    pub fn spare_threads_in_use(&self) -> usize {
        self.0.cpu.allowed.load(Ordering::Relaxed).saturating_sub(self.0.cpu.spare.available_permits())
    }

    /// Drives a task. While it is busy, as with TLS or JSON in bulk, its turns run on a spare thread.
    pub async fn share_cpu(self, mut task: BoxFuture<'static, ()>) {
        let (mut watched_turns, mut is_busy) = (0, false);
        let turn = |context: &mut Context<'_>| {
            // A turn is also long if the machine is busy. Only CPU time tells, and reading it is a system call.
            if watched_turns == 0 {
                let began = Instant::now();
                let progress = task.as_mut().poll(context);
                watched_turns = if began.elapsed() >= LONG_TURN { BUSY_TURNS } else { 0 };
                return progress;
            }
            let thread = is_busy.then(|| self.0.cpu.spare.try_acquire().ok()).flatten();
            let began = thread_cpu_time();
            let progress = long_work_if(thread.is_some(), || task.as_mut().poll(context));
            let was_long = thread_cpu_time().saturating_sub(began) >= LONG_TURN;
            watched_turns = if was_long { BUSY_TURNS } else { watched_turns - 1 };
            is_busy = was_long || (is_busy && watched_turns > 0);
            progress
        };
        poll_fn(turn).await;
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
