//! The connections to one endpoint.
//!
//! Some ORBs serve a connection with one thread, so a call that hangs would hold up any other that shared its
//! connection. Each call therefore has one to itself, which its own task writes and reads.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};

use super::turns::{Turn, Turns};
use super::{Address, Client, Link, Lost};
use crate::net::Stream;
use crate::orb::code_sets::CodeSets;
use crate::orb::inbox::Inbox;
use crate::orb::message::{Kind, Message, NEWEST_MINOR_VERSION, ProtocolError};

/// More at once would overflow the short listen queues of some ORBs.
const MAX_CONNECTS_AT_ONCE: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than the two minutes after which omniORB closes an idle connection itself.
pub(in crate::orb) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How soon an idle connection is let go of once its peer has closed it.
pub(in crate::orb) const REAP_EVERY: Duration = Duration::from_secs(2);

/// ORBs tie a version and code sets to a connection, so calls that differ in them cannot share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Endpoint {
    pub address: Address,
    pub minor_version: u8,
    pub code_sets: Option<CodeSets>,
}

impl Endpoint {
    /// The endpoint under which bidirectional connections for `address` are found.
    pub fn callbacks(address: Address) -> Self {
        Self { address, minor_version: NEWEST_MINOR_VERSION, code_sets: None }
    }
}

pub(super) struct Pool {
    client: Client,
    pub endpoint: Endpoint,
    turns: Turns,
    connecting: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The one idle for longest comes first.
    idle: Vec<(Instant, Connection)>,
    /// A connection that the peer opened and offered for callbacks.
    offered: Weak<Link>,
    last_connected: Option<Instant>,
    reaping: bool,
}

pub(super) struct Connection {
    stream: Stream,
    inbox: Inbox,
    next_id: u32,
}

/// A connection, for one call.
pub(super) enum Lease<'a> {
    /// The connection is absent while a call is in flight, so that an abandoned call closes it.
    Pooled(&'a Arc<Pool>, Turn<'a>, Option<Connection>),
    Offered(Arc<Link>),
}

impl Pool {
    pub fn new(client: Client, endpoint: Endpoint) -> Self {
        let connecting = Semaphore::new(MAX_CONNECTS_AT_ONCE);
        Self { client, endpoint, turns: Turns::new(), connecting, state: Mutex::default() }
    }

    pub fn offer(&self, link: &Arc<Link>) {
        self.state.lock().offered = Arc::downgrade(link);
    }

    pub fn offered(&self) -> Option<Lease<'static>> {
        let link = self.state.lock().offered.upgrade()?;
        link.is_open().then_some(Lease::Offered(link))
    }

    /// An idle connection, if there is one to be had at once.
    pub fn reuse(self: &Arc<Self>) -> Option<Lease<'_>> {
        Some(Lease::Pooled(self, self.turns.try_take()?, Some(self.take_idle()?)))
    }

    /// A new connection or, if `may_reuse`, one that came free meanwhile. Also tells whether it is such a one.
    pub async fn open(self: &Arc<Self>, may_reuse: bool) -> io::Result<(Lease<'_>, bool)> {
        let turn = self.turns.take().await;
        let reuse = || may_reuse.then(|| self.take_idle()).flatten().map(|connection| (connection, true));
        let connect = async {
            let _connecting = self.connecting.acquire().await;
            if let Some(idle) = reuse() {
                return Ok(idle);
            }
            let stream = self.client.shared.dialer.dial(&self.endpoint.address).await?;
            self.state.lock().last_connected = Some(Instant::now());
            let inbox = Inbox::new(self.client.shared.max_message_bytes);
            io::Result::Ok((Connection { stream, inbox, next_id: 0 }, false))
        };
        let (connection, reused) = match reuse() {
            Some(idle) => idle,
            None => self.while_reachable(connect).await??,
        };
        Ok((Lease::Pooled(self, turn, Some(connection)), reused))
    }

    /// A peer that goes on accepting connections is reachable, however long the queue for it is.
    async fn while_reachable<T>(&self, connect: impl Future<Output = T>) -> io::Result<T> {
        let (mut connect, mut since) = (pin!(connect), Instant::now());
        loop {
            if let Ok(outcome) = timeout_at(since + CONNECT_TIMEOUT, &mut connect).await {
                return Ok(outcome);
            }
            since = self
                .state
                .lock()
                .last_connected
                .filter(|&last| last > since)
                .ok_or(io::ErrorKind::TimedOut)?;
        }
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut state = self.state.lock();
        std::iter::from_fn(|| state.idle.pop()).find_map(|(_, mut idle)| idle.is_quiet().then_some(idle))
    }

    fn put_idle(self: &Arc<Self>, connection: Connection, now: Instant) {
        let mut state = self.state.lock();
        state.idle.push((now, connection));
        if !std::mem::replace(&mut state.reaping, true) {
            tokio::spawn(self.clone().reap());
        }
    }

    /// Closes idle connections, for as long as there are any.
    async fn reap(self: Arc<Self>) {
        loop {
            sleep(REAP_EVERY).await;
            let mut state = self.state.lock();
            state.idle.retain_mut(|(since, idle)| since.elapsed() < IDLE_TIMEOUT && idle.is_quiet());
            state.reaping = !state.idle.is_empty();
            if !state.reaping {
                return;
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut pools = self.client.shared.pools.lock();
        if pools.get(&self.endpoint).is_some_and(|pool| pool.strong_count() == 0) {
            pools.remove(&self.endpoint);
        }
    }
}

impl Connection {
    /// An idle connection has nothing to say but that it is closed. Unless it has, this costs no system call.
    fn is_quiet(&mut self) -> bool {
        let context = &mut Context::from_waker(Waker::noop());
        !self.inbox.is_waiting() && self.inbox.poll_fill(&mut self.stream, context).is_pending()
    }

    async fn exchange(&mut self, id: u32, request: Vec<u8>) -> Result<Message, Lost> {
        // If writing fails, the peer's reason may be there to read.
        if self.stream.write_all(&request).await.is_ok() {
            let _reading_fails_too = self.stream.flush().await;
        }
        drop(request);
        loop {
            while let Some(message) = self.inbox.next()? {
                match message.header.kind {
                    Kind::Reply if message.request_id().map_err(ProtocolError::from)? == id => {
                        return Ok(message);
                    }
                    Kind::CloseConnection => return Err(Lost::Closed),
                    Kind::MessageError => return Err(Lost::Rejected),
                    _ => {}
                }
            }
            if !matches!(poll_fn(|context| self.inbox.poll_fill(&mut self.stream, context)).await, Ok(1..)) {
                return Err(Lost::Broken);
            }
        }
    }
}

impl Lease<'_> {
    pub fn next_id(&mut self) -> u32 {
        match self {
            Self::Pooled(_, _, connection) => connection.as_mut().map_or(0, |connection| {
                connection.next_id = connection.next_id.wrapping_add(2);
                connection.next_id
            }),
            Self::Offered(link) => link.next_id(),
        }
    }

    pub async fn exchange(mut self, id: u32, request: Vec<u8>) -> Result<Message, Lost> {
        match &mut self {
            Self::Pooled(_, _, slot) => {
                let mut connection = slot.take().ok_or(Lost::Closed)?;
                let reply = connection.exchange(id, request).await?;
                *slot = Some(connection);
                Ok(reply)
            }
            Self::Offered(link) => link.exchange(id, request).await,
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Self::Pooled(pool, turn, slot) = self
            && let Some(connection) = slot.take()
        {
            pool.put_idle(connection, *turn.answered_at.insert(Instant::now()));
        }
    }
}
