//! The connections to one endpoint.
//!
//! Some ORBs serve a connection with one thread, so a call that hangs would hold up any other that shared its
//! connection. Each call therefore has one to itself, which its own task writes and reads. Only beyond
//! [`MAX_EXCLUSIVE_CONNECTIONS`] do calls share, and then never with one that is known to be slow.

use std::future::{pending, poll_fn};
use std::io;
use std::sync::{Arc, Weak};
use std::task::{Context, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Address, Client, Link, Lost};
use crate::net::Stream;
use crate::orb::code_sets::CodeSets;
use crate::orb::exception::{ExceptionKind, Fault};
use crate::orb::inbound::{Call, Servant, ServeOptions, drive};
use crate::orb::inbox::Inbox;
use crate::orb::message::{Kind, Message, NEWEST_MINOR_VERSION, ProtocolError};

pub(in crate::orb) const MAX_EXCLUSIVE_CONNECTIONS: usize = 512;
/// omniORB runs at most 100 calls of one connection at a time.
const MAX_CALLS_PER_SHARED_CONNECTION: usize = 32;
const SLOW_CALL: Duration = Duration::from_millis(100);
/// More at once would overflow the short listen queues of some ORBs.
const MAX_CONNECTS_AT_ONCE: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than the two minutes after which omniORB closes an idle connection itself.
pub(in crate::orb) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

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
    connecting: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The one idle for longest comes first.
    idle: Vec<(Instant, Exclusive)>,
    /// Idle or lent.
    exclusive: usize,
    shared: Vec<Arc<Link>>,
    /// A connection that the peer opened and offered for callbacks.
    offered: Weak<Link>,
    reaping: bool,
}

pub(super) struct Exclusive {
    stream: Stream,
    inbox: Inbox,
    next_id: u32,
}

/// The right to make one call.
pub(super) enum Lease<'a> {
    /// The connection is absent while a call is in flight, so that an abandoned call closes it.
    Exclusive(&'a Pool, Option<Exclusive>),
    Shared(Arc<Link>),
}

impl Pool {
    pub fn new(client: Client, endpoint: Endpoint) -> Self {
        Self { client, endpoint, connecting: Semaphore::new(MAX_CONNECTS_AT_ONCE), state: Mutex::default() }
    }

    pub fn offer(&self, link: &Arc<Link>) {
        self.state.lock().offered = Arc::downgrade(link);
    }

    pub fn offered(&self) -> Option<Lease<'static>> {
        let link = self.state.lock().offered.upgrade()?;
        link.is_open().then_some(Lease::Shared(link))
    }

    /// A connection that is already open.
    pub fn reuse(&self) -> Option<Lease<'_>> {
        let mut state = self.state.lock();
        while let Some((_, mut connection)) = state.idle.pop() {
            if connection.is_quiet() {
                return Some(Lease::Exclusive(self, Some(connection)));
            }
            state.exclusive -= 1;
        }
        let has_room = |link: &&Arc<Link>| {
            link.load().is_some_and(|load| {
                load.calls < MAX_CALLS_PER_SHARED_CONNECTION
                    && load.oldest_call.is_none_or(|started| started.elapsed() < SLOW_CALL)
            })
        };
        let at_limit = state.exclusive >= MAX_EXCLUSIVE_CONNECTIONS;
        state.shared.iter().filter(|_| at_limit).find(has_room).cloned().map(Lease::Shared)
    }

    /// A new connection or, if `may_reuse`, one that came free meanwhile. Also tells whether it is such a one.
    pub async fn open(self: &Arc<Self>, may_reuse: bool) -> io::Result<(Lease<'_>, bool)> {
        let connect = async {
            let _turn = self.connecting.acquire().await;
            if may_reuse && let Some(lease) = self.reuse() {
                return Ok((lease, true));
            }
            Ok((self.admit(self.client.0.dialer.dial(&self.endpoint.address).await?), false))
        };
        timeout(CONNECT_TIMEOUT, connect).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
    }

    fn admit(self: &Arc<Self>, stream: Stream) -> Lease<'_> {
        let max_message_bytes = self.client.0.max_message_bytes;
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.reaping, true) {
            tokio::spawn(self.clone().reap());
        }
        if state.exclusive < MAX_EXCLUSIVE_CONNECTIONS {
            state.exclusive += 1;
            let connection = Exclusive { stream, inbox: Inbox::new(max_message_bytes), next_id: 0 };
            return Lease::Exclusive(self, Some(connection));
        }
        let link = Link::opened(self.endpoint.minor_version);
        state.shared.push(link.clone());
        let options = ServeOptions { max_message_bytes, stall_timeout: IDLE_TIMEOUT, bidirectional: None };
        tokio::spawn(drive(stream, &NoObjects, options, Some(link.clone()), pending()));
        Lease::Shared(link)
    }

    /// Closes idle connections, for as long as there are any connections.
    async fn reap(self: Arc<Self>) {
        while let Some(next) = self.close_idle(Instant::now()) {
            sleep_until(next).await;
        }
    }

    fn close_idle(&self, now: Instant) -> Option<Instant> {
        let mut state = self.state.lock();
        let expired = state.idle.partition_point(|(since, _)| *since + IDLE_TIMEOUT <= now);
        state.idle.drain(..expired);
        state.exclusive -= expired;
        state.shared.retain(|link| {
            let wanted =
                link.load().is_some_and(|load| load.calls > 0 || load.last_used + IDLE_TIMEOUT > now);
            if !wanted {
                link.close(Lost::Closed);
            }
            wanted
        });
        state.reaping = state.exclusive > 0 || !state.shared.is_empty();
        state.reaping.then(|| state.idle.first().map_or(now, |(since, _)| *since) + IDLE_TIMEOUT)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut pools = self.client.0.pools.lock();
        if pools.get(&self.endpoint).is_some_and(|pool| pool.strong_count() == 0) {
            pools.remove(&self.endpoint);
        }
    }
}

impl Exclusive {
    /// An idle connection has nothing to say but that it is closed. Unless it has, this costs no system call.
    fn is_quiet(&mut self) -> bool {
        let context = &mut Context::from_waker(Waker::noop());
        !self.inbox.is_waiting() && self.inbox.poll_fill(&mut self.stream, context).is_pending()
    }

    async fn exchange(&mut self, id: u32, request: &[u8]) -> Result<Message, Lost> {
        // If writing fails, the peer's reason may be there to read.
        if self.stream.write_all(request).await.is_ok() {
            let _reading_fails_too = self.stream.flush().await;
        }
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
            Self::Exclusive(_, connection) => connection.as_mut().map_or(0, |connection| {
                connection.next_id = connection.next_id.wrapping_add(2);
                connection.next_id
            }),
            Self::Shared(link) => link.next_id(),
        }
    }

    pub async fn exchange(mut self, id: u32, request: Vec<u8>) -> Result<Message, Lost> {
        match &mut self {
            Self::Exclusive(_, slot) => {
                let mut connection = slot.take().ok_or(Lost::Closed)?;
                let reply = connection.exchange(id, &request).await?;
                *slot = Some(connection);
                Ok(reply)
            }
            Self::Shared(link) => link.exchange(id, request).await,
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Self::Exclusive(pool, connection) = self {
            let mut state = pool.state.lock();
            match connection.take() {
                Some(connection) => state.idle.push((Instant::now(), connection)),
                None => state.exclusive -= 1,
            }
        }
    }
}

/// What a peer finds if it sends requests over a connection that we opened.
struct NoObjects;

impl Servant for NoObjects {
    async fn exists(&self, _: &[u8]) -> bool {
        false
    }

    async fn invoke(&self, _: &mut Call<'_>) -> Result<(), Fault> {
        Err(ExceptionKind::ObjectNotExist.because("this connection serves no objects").into())
    }
}
