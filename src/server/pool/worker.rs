//! A thread with a runtime of its own.

use std::io;

use tokio::runtime::{Builder, Handle};

#[derive(Clone)]
pub(super) struct Worker {
    pub handle: Handle,
}

impl Worker {
    /// Starts a thread that lives until `life` ends.
    pub fn spawn<F: Future<Output = ()>>(
        name: String,
        life: impl FnOnce(Self) -> F + Send + 'static,
    ) -> io::Result<Self> {
        let (started, start) = std::sync::mpsc::channel();
        // The runtime is built on its own thread, since it may not be dropped within another.
        std::thread::Builder::new().name(name).spawn(move || {
            match Builder::new_current_thread().thread_name("blocking").enable_all().build() {
                Ok(runtime) => {
                    let worker = Self { handle: runtime.handle().clone() };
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
}
