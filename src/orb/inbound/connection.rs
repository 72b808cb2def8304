//! Drives one connection: reads requests, runs them in its own task, and writes the replies.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::call::{self, Answer, Servant};
use super::outbox::Outbox;
use super::request::Request;
use super::waits::{MAX_WAITING_REQUESTS, Waits};
use crate::model::CharSet;
use crate::orb::inbox::Inbox;
use crate::orb::message::{self, Kind, Message, ProtocolError, status};
use crate::orb::outbound::{Client, Link, Lost};

/// With this many requests unfinished, or one message limit's worth of them, a connection is not read.
const MAX_UNFINISHED_REQUESTS: usize = 2 * MAX_WAITING_REQUESTS;
/// The same for those that do not wait for an event, such as pushes on their way to the disk.
const MAX_RUNNING_BYTES: usize = 4 << 20;
/// How long the peer has to read our last message. Closing on unread input could destroy that message.
const LINGER: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct ServeOptions {
    pub max_message_bytes: usize,
    /// How long the peer may take to say its first word, to go on with a message, or to read on.
    pub stall_timeout: Duration,
    /// The client that may call back over this connection if its peer offers that.
    pub bidirectional: Option<Client>,
}

/// Why a connection ended other than in order.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error("the peer could not read one of our messages")]
    Rejected,
    #[error("the peer has stopped sending or reading")]
    Stalled,
}

/// Serves `stream` until the peer leaves, or until `shutdown` resolves and the running requests are answered.
pub(crate) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    servant: &impl Servant,
    options: ServeOptions,
    shutdown: impl Future<Output = ()>,
) -> Result<(), ConnectionError> {
    let waits = Waits::new(options.max_message_bytes);
    let mut connection = Connection {
        stream,
        servant,
        waits: &waits,
        inbox: Inbox::new(options.max_message_bytes),
        outbox: Outbox::default(),
        unfinished: FuturesUnordered::new(),
        unfinished_bytes: 0,
        options,
        chars: CharSet::Latin1,
        minor_version: None,
        link: None,
        stall: None,
        ending: None,
    };
    let mut shutdown = pin!(shutdown);
    poll_fn(|context| {
        if connection.ending.is_none() && shutdown.as_mut().poll(context).is_ready() {
            connection.end(Ending::Shutdown, Lost::Broken);
        }
        connection.poll(context)
    })
    .await;
    connection.close().await
}

enum Ending {
    PeerLeft,
    Shutdown,
    Failed(ConnectionError),
}

struct Connection<'a, T, S> {
    stream: T,
    servant: &'a S,
    waits: &'a Waits,
    options: ServeOptions,
    inbox: Inbox,
    outbox: Outbox,
    /// Each also yields the size of its request.
    unfinished: FuturesUnordered<BoxFuture<'a, (Answer, usize)>>,
    unfinished_bytes: usize,
    chars: CharSet,
    /// Of the latest message.
    minor_version: Option<u8>,
    link: Option<Arc<Link>>,
    stall: Option<BoxFuture<'a, ()>>,
    ending: Option<Ending>,
}

impl<T: AsyncRead + AsyncWrite + Unpin, S: Servant> Connection<'_, T, S> {
    /// Ready once the connection is ending and has nothing left to do.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        loop {
            let was_taking = self.takes_requests();
            let read = self.read(context);
            self.waits.set_backed_up(self.outbox.is_full());
            while let Poll::Ready(Some((answer, size))) = self.unfinished.poll_next_unpin(context) {
                self.unfinished_bytes -= size;
                self.outbox.push_answer(answer);
                self.waits.set_backed_up(self.outbox.is_full());
            }
            self.take_calls(context);
            let was_full = !self.takes_requests();
            let wrote = self.write(context);
            if read || wrote {
                self.stall = None;
            } else if self.ending.is_some() && self.unfinished.is_empty() && self.outbox.is_empty() {
                return Poll::Ready(());
            } else if self.has_stalled(context) {
                self.stall = None;
                self.outbox.give_up();
                self.end(Ending::Failed(ConnectionError::Stalled), Lost::Broken);
            } else if was_taking || was_full {
                return Poll::Pending;
            }
        }
    }

    fn takes_requests(&self) -> bool {
        self.ending.is_none()
            && !self.outbox.is_full()
            && self.unfinished.len() < MAX_UNFINISHED_REQUESTS
            && self.unfinished_bytes <= self.options.max_message_bytes
            && (self.unfinished_bytes <= MAX_RUNNING_BYTES
                || self.unfinished_bytes <= MAX_RUNNING_BYTES + self.waits.bytes())
    }

    /// Handles the messages at hand, reading once if there are none. Returns whether it got anywhere.
    fn read(&mut self, context: &mut Context<'_>) -> bool {
        let mut progressed = false;
        while self.takes_requests() {
            match self
                .inbox
                .next()
                .and_then(|message| message.map(|message| self.handle(message)).transpose())
            {
                Ok(Some(())) => {}
                Ok(None) if progressed => break,
                Ok(None) => match self.inbox.poll_fill(&mut self.stream, context) {
                    Poll::Ready(Ok(1..)) => {}
                    Poll::Ready(_) => self.end(Ending::PeerLeft, Lost::Broken),
                    Poll::Pending => break,
                },
                Err(error) => self.end(Ending::Failed(error.into()), Lost::Protocol(error)),
            }
            progressed = true;
        }
        progressed
    }

    fn handle(&mut self, message: Message) -> Result<(), ProtocolError> {
        self.minor_version = Some(message.header.minor_version);
        match message.header.kind {
            Kind::Request | Kind::LocateRequest => self.start(Request::parse(message, self.chars)?),
            Kind::CancelRequest => {
                let id = message.request_id()?;
                self.inbox.cancel(id);
                self.waits.cancel(id);
            }
            Kind::Reply => {
                if let Some(link) = &self.link {
                    link.deliver(message.request_id()?, message);
                }
            }
            Kind::CloseConnection => self.end(Ending::PeerLeft, Lost::Closed),
            Kind::MessageError => self.end(Ending::Failed(ConnectionError::Rejected), Lost::Rejected),
            Kind::LocateReply | Kind::Fragment => {}
        }
        Ok(())
    }

    fn start(&mut self, request: Request) {
        self.chars = request.chars;
        if let (Some(points), Some(client)) = (&request.listen_points, &self.options.bidirectional) {
            client.adopt(points, self.link.get_or_insert_with(|| Link::new(request.chars)));
        }
        if request.wants_acknowledgement {
            self.outbox.push(message::finish(call::begin_reply(&request, status::OK)));
        }
        let size = request.message.bytes.len();
        let mut running =
            call::run(self.servant, self.waits, request).map(move |answer| (answer, size)).boxed();
        // Most requests finish at once. The others are polled again, with a real waker, before this task sleeps.
        match running.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready((answer, _)) => self.outbox.push_answer(answer),
            Poll::Pending => {
                self.unfinished_bytes += size;
                self.unfinished.push(running);
            }
        }
    }

    fn take_calls(&mut self, context: &mut Context<'_>) {
        while !self.outbox.is_full()
            && let Some(message) = self.link.as_ref().and_then(|link| link.next_outgoing(context))
        {
            self.outbox.push(message);
        }
    }

    /// Returns whether it got anywhere. After a failure reading goes on, as oneway requests may be waiting.
    fn write(&mut self, context: &mut Context<'_>) -> bool {
        if self.outbox.is_empty() {
            return false;
        }
        let outcome = self.outbox.poll_write(&mut self.stream, context);
        if let Poll::Ready(Err(_)) = outcome {
            self.outbox.give_up();
            self.waits.close();
        }
        outcome.is_ready()
    }

    fn has_stalled(&mut self, context: &mut Context<'_>) -> bool {
        let expects_input =
            self.takes_requests() && (self.minor_version.is_none() || self.inbox.is_waiting());
        if !expects_input && self.outbox.is_empty() {
            self.stall = None;
            return false;
        }
        let (patience, cut) = (self.options.stall_timeout, &self.waits.cut);
        let stall = || timeout(patience, cut.cancelled()).map(drop).boxed();
        self.stall.get_or_insert_with(stall).poll_unpin(context).is_ready()
    }

    fn end(&mut self, ending: Ending, lost: Lost) {
        self.ending.get_or_insert(ending);
        self.waits.close();
        if let Some(link) = &self.link {
            link.close(lost);
        }
    }

    async fn close(&mut self) -> Result<(), ConnectionError> {
        // Every request that has run is answered by now, which is what CloseConnection promises.
        let (last_word, result) = match self.ending.take() {
            Some(Ending::Shutdown) => (Kind::CloseConnection, Ok(())),
            Some(Ending::Failed(error @ ConnectionError::Protocol(_))) => (Kind::MessageError, Err(error)),
            Some(Ending::Failed(error)) => return Err(error),
            Some(Ending::PeerLeft) | None => return Ok(()),
        };
        let farewell = async {
            self.stream.write_all(&message::short(last_word, self.minor_version.unwrap_or(0), &[])).await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _peer_may_be_gone = timeout(LINGER, farewell).await;
        result
    }
}

impl<T, S> Drop for Connection<'_, T, S> {
    fn drop(&mut self) {
        if let Some(link) = &self.link {
            link.close(Lost::Broken);
        }
    }
}
