//! A connection that carries several calls at once, while a task of its own reads and writes it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Lost;
use super::pool::Pool;
use crate::model::CharSet;
use crate::orb::message::{self, Kind, Message, NEWEST_MINOR_VERSION};

pub(in crate::orb) struct Link {
    pub minor_version: u8,
    /// The code set that the peer chose, if it opened the connection.
    pub(super) chars: Option<CharSet>,
    next_id: AtomicU32,
    state: Mutex<State>,
}

struct State {
    unsent: VecDeque<(Option<u32>, Vec<u8>)>,
    calls: HashMap<u32, (Instant, oneshot::Sender<Result<Message, Lost>>)>,
    driver: Option<Waker>,
    closed: bool,
    last_used: Instant,
    /// The pools that this connection was offered to, which must last as long as it does.
    pools: Vec<Arc<Pool>>,
}

/// How busy a link is.
pub(super) struct Load {
    pub calls: usize,
    pub oldest_call: Option<Instant>,
    pub last_used: Instant,
}

impl Link {
    /// The end that opens a connection numbers its requests evenly.
    pub(super) fn opened(minor_version: u8) -> Arc<Self> {
        Self::new(minor_version, None, 0)
    }

    pub fn accepted(chars: CharSet) -> Arc<Self> {
        Self::new(NEWEST_MINOR_VERSION, Some(chars), 1)
    }

    fn new(minor_version: u8, chars: Option<CharSet>, first_id: u32) -> Arc<Self> {
        let state = State {
            unsent: VecDeque::new(),
            calls: HashMap::default(),
            driver: None,
            closed: false,
            last_used: Instant::now(),
            pools: Vec::new(),
        };
        Arc::new(Self { minor_version, chars, next_id: first_id.into(), state: Mutex::new(state) })
    }

    pub(super) fn next_id(&self) -> u32 {
        self.next_id.fetch_add(2, Ordering::Relaxed)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.state.lock().closed
    }

    /// `None` once it is closed.
    pub(super) fn load(&self) -> Option<Load> {
        let state = self.state.lock();
        let oldest_call = state.calls.values().map(|(started, _)| *started).min();
        (!state.closed).then_some(Load { calls: state.calls.len(), oldest_call, last_used: state.last_used })
    }

    /// Keeps `pool` alive until the link closes. False if it already keeps `limit` others.
    pub(super) fn keep(&self, pool: &Arc<Pool>, limit: usize) -> bool {
        let pools = &mut self.state.lock().pools;
        let known = pools.iter().any(|kept| Arc::ptr_eq(kept, pool));
        let added = !known && pools.len() < limit;
        if added {
            pools.push(pool.clone());
        }
        known || added
    }

    pub(super) async fn exchange(&self, id: u32, request: Vec<u8>) -> Result<Message, Lost> {
        let (sender, reply) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if state.closed {
                return Err(Lost::Closed);
            }
            let now = Instant::now();
            state.last_used = now;
            state.calls.insert(id, (now, sender));
            state.send(Some(id), request);
        }
        let _withdrawn_if_dropped = Withdrawal { link: self, id };
        reply.await.unwrap_or(Err(Lost::Broken))
    }

    /// The next message to write, or `None` once the link is closed.
    pub fn poll_outgoing(&self, context: &Context<'_>) -> Poll<Option<Vec<u8>>> {
        let mut state = self.state.lock();
        if state.closed || !state.unsent.is_empty() {
            return Poll::Ready(state.unsent.pop_front().map(|(_, message)| message));
        }
        state.driver = Some(context.waker().clone());
        Poll::Pending
    }

    pub fn deliver(&self, id: u32, reply: Message) {
        if let Some((_, caller)) = self.state.lock().calls.remove(&id) {
            let _caller_may_have_left = caller.send(Ok(reply));
        }
    }

    pub fn close(&self, why: Lost) {
        let mut state = self.state.lock();
        state.closed = true;
        let unsent = std::mem::take(&mut state.unsent);
        for (id, (_, caller)) in state.calls.drain() {
            let never_sent = unsent.iter().any(|(unsent, _)| *unsent == Some(id));
            let _caller_may_have_left = caller.send(Err(if never_sent { Lost::Closed } else { why }));
        }
        state.wake_driver();
        let pools = std::mem::take(&mut state.pools);
        drop(state);
        drop(pools);
    }
}

impl State {
    fn send(&mut self, id: Option<u32>, message: Vec<u8>) {
        self.unsent.push_back((id, message));
        self.wake_driver();
    }

    fn wake_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}

/// Takes back a call whose caller has stopped waiting.
struct Withdrawal<'a> {
    link: &'a Link,
    id: u32,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let mut state = self.link.state.lock();
        if state.calls.remove(&self.id).is_none() {
            return;
        }
        match state.unsent.iter().position(|(id, _)| *id == Some(self.id)) {
            Some(index) => drop(state.unsent.remove(index)),
            None => {
                state.send(None, message::short(Kind::CancelRequest, self.link.minor_version, &[self.id]))
            }
        }
    }
}
