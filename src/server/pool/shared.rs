//! The shared model: one tokio scheduler runs the broker and the connections of all such services.

use std::io;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::{Model, Threads};

/// A task that waits for long work on its channel holds a thread meanwhile, so this is generous.
const MAX_WAITING_THREADS: usize = 4_096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::server) struct SharedThreads {
    /// The threads that take turns at tasks.
    workers: usize,
    /// How many busy tasks may have a thread to themselves.
    pub spare: usize,
    idle_timeout: Duration,
}

impl SharedThreads {
    /// Takes the largest of each setting. Half of `max` become workers: each further one is woken whenever two
    /// tasks are ready at once, which costs more than it gains until the others are saturated.
    pub fn new(services: impl Iterator<Item = Threads>) -> Self {
        let (mut min, mut max, mut idle_timeout) = (1, 1, None);
        for threads in services.filter(|threads| threads.model == Model::Shared) {
            (min, max) = (min.max(threads.min), max.max(threads.max));
            idle_timeout = idle_timeout.max(Some(threads.idle_timeout));
        }
        let workers = min.max(max / 2);
        let idle_timeout = idle_timeout.unwrap_or(Duration::from_secs(60));
        Self { workers, spare: max.saturating_sub(workers), idle_timeout }
    }

    pub fn runtime(&self) -> io::Result<Runtime> {
        Builder::new_multi_thread()
            .worker_threads(self.workers)
            .max_blocking_threads(MAX_WAITING_THREADS)
            .thread_keep_alive(self.idle_timeout)
            .thread_name("shared")
            .enable_all()
            .build()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_settings_of_the_shared_services_count() {
        let threads = |model, min, max| Threads { model, min, max, idle_timeout: Duration::ZERO };
        let (shared, dedicated) =
            (|min, max| threads(Model::Shared, min, max), threads(Model::Dedicated, 9, 99));
        for (services, expected) in [
            (vec![dedicated], (1, 0)),
            (vec![shared(1, 2), dedicated], (1, 1)),
            (vec![shared(1, 2), shared(1, 16)], (8, 8)),
            (vec![shared(3, 3), shared(1, 4)], (3, 1)),
        ] {
            let SharedThreads { workers, spare, .. } = SharedThreads::new(services.into_iter());
            assert_eq!((workers, spare), expected);
        }
    }
}
