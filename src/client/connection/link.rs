//! One connection, and the sessions that share it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, mpsc};

use super::dial::{Greeted, classify};
use crate::client::factory::Address;
use crate::client::{Error, Result};
use crate::native::wire::{
    CONNECTION, Frame, FrameReader, Keepalive, Reply, Request, Silence, Welcome, put_frame,
};
use crate::net::{ReadHalf, Service, WriteHalf};

/// How long the service gets to read our last frames and close its side.
const LINGER: Duration = Duration::from_secs(5);
/// A write buffer that has grown beyond this is not kept.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// Dropping it closes the connection.
pub(super) struct Link {
    shared: Arc<Shared>,
    service: Service,
    welcome: Welcome,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    wake_writer: Notify,
}

/// Credit and the publish window bound what waits here, in both directions.
#[derive(Default)]
struct State {
    outgoing: Vec<u8>,
    sessions: HashMap<u32, mpsc::UnboundedSender<(Reply, Bytes)>>,
    last_session: u32,
    closing: bool,
    failure: Option<Error>,
}

/// A publisher's or consumer's share of a connection.
pub(in crate::client) struct LinkSession {
    link: Arc<Link>,
    number: u32,
    replies: mpsc::UnboundedReceiver<(Reply, Bytes)>,
}

impl Link {
    pub fn start(greeted: Greeted, address: Address, ping_interval: Duration) -> Arc<Self> {
        let Greeted { stream, reader, service, welcome } = greeted;
        let shared = Arc::<Shared>::default();
        let link = Arc::new(Self { shared: shared.clone(), service, welcome });
        tokio::spawn(async move {
            let (input, output) = stream.into_split();
            let ended = tokio::select! {
                biased;
                ended = shared.read(input, reader, Keepalive::new(ping_interval)) => ended,
                ended = shared.write(output) => ended,
            };
            let mut state = shared.state.lock();
            state.failure = Some(ended.unwrap_or_else(|error| classify(&address, &error)));
            state.sessions.clear();
        });
        link
    }

    /// How many sessions it carries, or `None` once it has failed.
    pub fn load(&self) -> Option<usize> {
        let state = self.shared.state.lock();
        state.failure.is_none().then_some(state.sessions.len())
    }

    pub fn session(self: &Arc<Self>) -> LinkSession {
        let (sender, replies) = mpsc::unbounded_channel();
        let mut state = self.shared.state.lock();
        state.last_session = state.last_session.checked_add(1).unwrap_or(CONNECTION + 1);
        let number = state.last_session;
        if state.failure.is_none() {
            state.sessions.insert(number, sender);
        }
        LinkSession { link: self.clone(), number, replies }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.state.lock().closing = true;
        self.shared.wake_writer.notify_one();
    }
}

impl Shared {
    fn send(&self, session: u32, request: &Request, payload: &[u8]) {
        put_frame(&mut self.state.lock().outgoing, session, request, payload);
        self.wake_writer.notify_one();
    }

    /// Returns what to tell the sessions.
    async fn read(
        &self,
        mut input: ReadHalf,
        mut reader: FrameReader,
        mut keepalive: Keepalive,
    ) -> io::Result<Error> {
        loop {
            while let Some(Frame { session, message, payload, .. }) = reader.next()? {
                match (session, message) {
                    (CONNECTION, Some(Reply::Ping)) => self.send(CONNECTION, &Request::Pong, &[]),
                    (CONNECTION, Some(Reply::Ended(failure))) => return Ok(Error::from_failure(failure)),
                    (_, Some(reply)) if let Some(replies) = self.state.lock().sessions.get(&session) => {
                        replies.send((reply, payload)).ok();
                    }
                    _ => {}
                }
            }
            tokio::select! {
                biased;
                filled = reader.fill(&mut input) => filled.map(|()| keepalive.heard())?,
                silence = keepalive.silence() => match silence {
                    Silence::Ping => self.send(CONNECTION, &Request::Ping, &[]),
                    Silence::Dead => return Err(io::Error::other("no answer to a ping")),
                },
            }
        }
    }

    async fn write(&self, mut output: WriteHalf) -> io::Result<Error> {
        let mut bytes = Vec::new();
        loop {
            self.wake_writer.notified().await;
            let closing = {
                let mut state = self.state.lock();
                std::mem::swap(&mut state.outgoing, &mut bytes);
                state.closing
            };
            output.write_all(&bytes).await?;
            output.flush().await?;
            bytes.clear();
            bytes.shrink_to(MAX_KEPT_BYTES);
            if closing {
                output.shutdown().await?;
                tokio::time::sleep(LINGER).await;
                return Ok(Error::Closed);
            }
        }
    }
}

impl LinkSession {
    /// Queues a frame. If the connection has failed, `receive` says so.
    pub fn send(&self, request: &Request, payload: &[u8]) {
        self.link.shared.send(self.number, request, payload);
    }

    /// The next frame for this session, or why there will be none. Cancelling loses nothing.
    pub async fn receive(&mut self) -> Result<(Reply, Bytes)> {
        match self.replies.recv().await {
            Some((Reply::Ended(failure), _)) => Err(Error::from_failure(failure)),
            Some(frame) => Ok(frame),
            None => Err(self.link.shared.state.lock().failure.clone().unwrap_or(Error::Closed)),
        }
    }

    pub fn welcome(&self) -> &Welcome {
        &self.link.welcome
    }

    pub(super) fn service(&self) -> Service {
        self.link.service
    }
}

impl Drop for LinkSession {
    /// The service ignores this for a session that has already ended.
    fn drop(&mut self) {
        self.link.shared.state.lock().sessions.remove(&self.number);
        self.send(&Request::Close { destroy: false }, &[]);
    }
}
