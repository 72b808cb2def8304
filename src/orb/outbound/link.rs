//! Calls over a connection that the peer opened, and that the task which serves it reads and writes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Waker};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Lost;
use super::pool::Pool;
use crate::model::CharSet;
use crate::orb::message::{self, Kind, Message, NEWEST_MINOR_VERSION};

pub(in crate::orb) struct Link {
    /// The code set that the peer chose.
    pub(super) chars: CharSet,
    next_id: AtomicU32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    unsent: VecDeque<(Option<u32>, Vec<u8>)>,
    calls: HashMap<u32, oneshot::Sender<Result<Message, Lost>>>,
    driver: Option<Waker>,
    closed: bool,
    /// The pools that this connection was offered to, which must last as long as it does.
    pools: Vec<Arc<Pool>>,
}

impl Link {
    /// The end that accepted a connection gives its requests odd ids.
    pub fn new(chars: CharSet) -> Arc<Self> {
        Arc::new(Self { chars, next_id: 1.into(), state: Mutex::default() })
    }

    pub(super) fn next_id(&self) -> u32 {
        self.next_id.fetch_add(2, Ordering::Relaxed)
    }

    pub(super) fn is_open(&self) -> bool {
        !self.state.lock().closed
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
            state.calls.insert(id, sender);
            state.send(Some(id), request);
        }
        let _withdrawn_if_dropped = Withdrawal { link: self, id };
        reply.await.unwrap_or(Err(Lost::Broken))
    }

    /// The next message to write. If there is none, the task is woken when there is.
    pub fn next_outgoing(&self, context: &Context<'_>) -> Option<Vec<u8>> {
        let mut state = self.state.lock();
        state.driver = Some(context.waker().clone());
        state.unsent.pop_front().map(|(_, message)| message)
    }

    pub fn deliver(&self, id: u32, reply: Message) {
        if let Some(caller) = self.state.lock().calls.remove(&id) {
            let _caller_may_have_left = caller.send(Ok(reply));
        }
    }

    pub fn close(&self, why: Lost) {
        let mut state = self.state.lock();
        state.closed = true;
        let unsent = std::mem::take(&mut state.unsent);
        for (id, caller) in state.calls.drain() {
            let never_sent = unsent.iter().any(|(unsent, _)| *unsent == Some(id));
            let _caller_may_have_left = caller.send(Err(if never_sent { Lost::Closed } else { why }));
        }
        let pools = std::mem::take(&mut state.pools);
        drop(state);
        drop(pools);
    }
}

impl State {
    fn send(&mut self, id: Option<u32>, message: Vec<u8>) {
        self.unsent.push_back((id, message));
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
            None => state.send(None, message::short(Kind::CancelRequest, NEWEST_MINOR_VERSION, &[self.id])),
        }
    }
}
