//! The dedicated model: each connection has a thread to itself.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::worker::Worker;
use super::{Threads, Work};
use crate::net::Service;

pub(in crate::server) struct Dedicated {
    service: Service,
    threads: Threads,
    state: Mutex<State>,
    closed: CancellationToken,
}

#[derive(Default)]
struct State {
    workers: Vec<Worker>,
    /// The most recently freed thread is used first, so that the others time out.
    idle: Vec<UnboundedSender<Work>>,
}

impl Dedicated {
    pub(super) fn new(service: Service, threads: Threads) -> Arc<Self> {
        Arc::new(Self { service, threads, state: Mutex::default(), closed: CancellationToken::new() })
    }

    pub(super) fn fill(self: &Arc<Self>) -> io::Result<()> {
        let mut state = self.state.lock();
        while state.workers.len() < self.threads.min {
            let thread = self.grow(&mut state)?;
            state.idle.push(thread);
        }
        Ok(())
    }

    pub(super) fn run(self: &Arc<Self>, work: Work) -> io::Result<()> {
        let mut state = self.state.lock();
        let thread = match state.idle.pop() {
            Some(thread) => thread,
            None if state.workers.len() < self.threads.max => self.grow(&mut state)?,
            None => return Err(io::Error::other(format!("all {} threads are in use", state.workers.len()))),
        };
        thread.send(work).map_err(|_| io::Error::other("the pool is closed"))
    }

    pub(super) fn size(&self) -> usize {
        self.state.lock().workers.len()
    }

    pub(super) fn tasks(&self) -> usize {
        self.state.lock().workers.iter().map(Worker::tasks).sum()
    }

    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    fn grow(self: &Arc<Self>, state: &mut State) -> io::Result<UnboundedSender<Work>> {
        let (thread, inbox) = unbounded_channel();
        let (pool, own) = (self.clone(), thread.clone());
        let worker = Worker::spawn(self.service.to_string(), |worker| async move {
            pool.closed.run_until_cancelled(pool.live(worker, own, inbox)).await;
        })?;
        state.workers.push(worker);
        Ok(thread)
    }

    async fn live(&self, worker: Worker, own: UnboundedSender<Work>, mut inbox: UnboundedReceiver<Work>) {
        loop {
            if let Ok(Some(work)) = timeout(self.threads.idle_timeout, inbox.recv()).await {
                // As a task, so that a panic costs the connection and not the thread.
                tokio::spawn(work).await.ok();
                self.state.lock().idle.push(own.clone());
            } else if self.shed(&worker, &own) {
                return;
            }
        }
    }

    fn shed(&self, worker: &Worker, thread: &UnboundedSender<Work>) -> bool {
        let mut state = self.state.lock();
        let has_tasks = worker.tasks() > 0;
        let place = state.idle.iter().position(|idle| idle.same_channel(thread));
        let Some(place) = place.filter(|_| state.workers.len() > self.threads.min && !has_tasks) else {
            return false;
        };
        state.idle.remove(place);
        state.workers.retain(|other| other.handle.id() != worker.handle.id());
        true
    }
}
