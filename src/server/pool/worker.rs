//! A thread that runs asynchronous tasks, and knows how busy it is.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, Handle};

/// How long load is averaged over.
pub(super) const LOAD_WINDOW: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Worker {
    pub handle: Handle,
    gauge: Arc<Mutex<Gauge>>,
}

struct Gauge {
    load: f64,
    asked_at: Instant,
    read_at: Instant,
    cpu_time: Duration,
}

impl Worker {
    /// Starts a thread that lives until `life` ends.
    pub fn spawn<F: Future<Output = ()>>(
        name: String,
        life: impl FnOnce(Self) -> F + Send + 'static,
    ) -> io::Result<Self> {
        let now = Instant::now();
        let gauge =
            Arc::new(Mutex::new(Gauge { load: 0.0, asked_at: now, read_at: now, cpu_time: Duration::ZERO }));
        let (started, start) = std::sync::mpsc::channel();
        // The runtime is built on its own thread, since it may not be dropped within another.
        std::thread::Builder::new().name(name).spawn(move || {
            match Builder::new_current_thread().thread_name("blocking").enable_all().build() {
                Ok(runtime) => {
                    let worker = Self { handle: runtime.handle().clone(), gauge };
                    started.send(Ok(worker.clone())).ok();
                    runtime.block_on(life(worker));
                    runtime.shutdown_background();
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        start.recv().map_err(io::Error::other)?
    }

    pub fn tasks(&self) -> usize {
        self.handle.metrics().num_alive_tasks()
    }

    /// The part of one core that it used lately. Asking is what makes it measure, so an idle thread never wakes.
    pub(super) fn load(&self) -> f64 {
        let mut gauge = self.gauge.lock();
        if gauge.asked_at.elapsed() >= LOAD_WINDOW {
            gauge.asked_at = Instant::now();
            let gauge = self.gauge.clone();
            self.handle.spawn(async move { gauge.lock().read() });
        }
        gauge.load
    }

    /// Corrects the load for work that has just come or gone, so that others do not all follow.
    pub(super) fn shift_load(&self, change: f64) {
        self.gauge.lock().load += change;
    }
}

impl Gauge {
    fn read(&mut self) {
        let (now, cpu_time) = (Instant::now(), thread_cpu_time());
        self.load = cpu_time.saturating_sub(self.cpu_time).div_duration_f64(now - self.read_at).min(1.0);
        (self.read_at, self.cpu_time) = (now, cpu_time);
    }
}

/// CPU time, not time awake: another thread is no help on a machine that has no core to spare.
pub(super) fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
