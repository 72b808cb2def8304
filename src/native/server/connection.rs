//! A connection after its greeting: one future that reads frames, runs its sessions and writes their replies.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, FusedFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::timeout;
use tracing::warn;

use super::session::{self, Mail};
use super::{Peer, greeting};
use crate::broker::Error;
use crate::native::wire::{
    CONNECTION, Code, Failure, Frame, FrameReader, Keepalive, Reply, Request, Silence,
};
use crate::net::{ReadHalf, Stream};

const MAX_SESSIONS: usize = 65_536;
/// With this many bytes of requests unanswered, no more are read.
const MAX_UNANSWERED_BYTES: usize = 16 << 20;
/// How many bytes of requests are read although the client is not reading.
const MAX_PASSING_BYTES: usize = 64 << 10;
/// What a request is charged beside its bytes.
const REQUEST_OVERHEAD_BYTES: usize = 256;
/// How long sessions get to finish what they were sent, once no more is read.
const WIND_DOWN: Duration = Duration::from_secs(5);

pub(super) async fn serve(peer: &Peer<'_>, stream: Stream, reader: FrameReader) -> io::Result<()> {
    let (stream, output) = stream.into_split();
    let ping_interval = peer.connection.ping_interval.unwrap_or_default();
    let patience = if ping_interval.is_zero() { Duration::MAX } else { ping_interval.saturating_mul(2) };
    let mut writer = pin!(peer.output.write_to(output, patience).fuse());
    let mut input = Input { stream, reader, keepalive: Keepalive::new(ping_interval) };
    let budget = Semaphore::new(MAX_UNANSWERED_BYTES);
    let mut sessions = Sessions { peer, mailboxes: HashMap::new(), running: FuturesUnordered::new() };
    let mut stopping = pin!(peer.connection.shutdown.cancelled());
    let mut cut = pin!(peer.cut.cancelled());

    // Frames that have been read are dealt with before anything is written, so replies go out together.
    let mut next = None;
    let ended = loop {
        if next.is_none() {
            match input.reader.next::<Request>() {
                Ok(frame) => next = frame,
                Err(malformed) => break Ok(Failure::new(Code::BAD_REQUEST, malformed)),
            }
        }
        let cost = next.as_ref().map(|frame| (frame.size + REQUEST_OVERHEAD_BYTES).min(MAX_UNANSWERED_BYTES));
        // Verdicts and credit get no answer, so a few may pass while deliveries keep the output full.
        let may_pass = next.as_ref().is_some_and(|frame| {
            matches!(frame.message, Some(Request::Settle(_) | Request::Credit { .. } | Request::Pong))
                && MAX_UNANSWERED_BYTES - budget.available_permits() + frame.size < MAX_PASSING_BYTES
        });
        peer.paused.store(cost.is_some_and(|cost| cost > budget.available_permits()), Ordering::Relaxed);
        let admission = async {
            if !may_pass {
                peer.output.room().await;
            }
            budget.acquire_many(cost.unwrap_or_default() as u32).await
        };
        tokio::select! {
            biased;
            Some(number) = sessions.running.next() => drop(sessions.mailboxes.remove(&number)),
            Ok(permit) = admission, if cost.is_some() => {
                next.take().into_iter().zip([permit]).for_each(|(frame, permit)| sessions.route(frame, permit));
            }
            written = &mut writer => break Err(written.err().unwrap_or(io::ErrorKind::BrokenPipe.into())),
            () = &mut stopping => break Ok(Error::ShuttingDown.into()),
            () = &mut cut => break Err(io::Error::new(io::ErrorKind::TimedOut, "it has stopped reading")),
            read = input.read(peer), if cost.is_none() => if let Err(error) = read {
                break Err(error);
            },
        }
    };

    let is_dead = ended.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::TimedOut);
    match &ended {
        Ok(Failure { code: Code::BAD_REQUEST, detail, .. }) => {
            warn!(service = %peer.connection.service, peer = %peer.connection.peer, cause = detail, "malformed frame");
        }
        Ok(_) => {}
        Err(cause) => {
            if is_dead {
                warn!(service = %peer.connection.service, peer = %peer.connection.peer, %cause, "dead connection closed");
            }
            peer.output.finish();
        }
    }
    let last_words = async {
        sessions.finish().await;
        ended.iter().for_each(|failure| peer.output.put(CONNECTION, &Reply::Ended(failure.clone())));
        peer.output.finish();
    };
    let writing = async { if is_dead || writer.is_terminated() { Ok(()) } else { writer.await } };
    timeout(WIND_DOWN, async { tokio::join!(last_words, writing) }).await?.1?;
    ended?;
    greeting::linger(&mut input.stream).await;
    Ok(())
}

struct Input {
    stream: ReadHalf,
    reader: FrameReader,
    keepalive: Keepalive,
}

impl Input {
    /// Reads once, or deals with the client's silence.
    async fn read(&mut self, peer: &Peer<'_>) -> io::Result<()> {
        let mid_frame = self.reader.is_mid_frame();
        tokio::select! {
            biased;
            filled = self.reader.fill(&mut self.stream) => filled.map(|()| {
                self.keepalive.heard();
                peer.heard.notify_waiters();
            }),
            silence = self.keepalive.silence() => match silence {
                Silence::Ping => {
                    peer.output.put(CONNECTION, &Reply::Ping);
                    Ok(())
                }
                Silence::Dead => Err(io::Error::new(io::ErrorKind::TimedOut, "no answer to a ping")),
            },
            () = async { tokio::time::sleep(peer.connection.request_timeout).await }, if mid_frame => {
                Err(io::Error::new(io::ErrorKind::TimedOut, "it stalled in the middle of a frame"))
            }
        }
    }
}

struct Sessions<'a> {
    peer: &'a Peer<'a>,
    mailboxes: HashMap<u32, mpsc::UnboundedSender<Box<Mail<'a>>>>,
    /// Each ends with its number.
    running: FuturesUnordered<BoxFuture<'a, u32>>,
}

impl<'a> Sessions<'a> {
    fn route(&mut self, frame: Frame<Request>, permit: SemaphorePermit<'a>) {
        let Frame { session: number, message, payload, .. } = frame;
        if let Some(mailbox) = self.mailboxes.get(&number) {
            mailbox.send(Box::new(Mail { request: message, payload, permit })).ok();
            return;
        }
        let refusal = |code, detail| Reply::Failed(Failure::new(code, detail));
        let reply = match (number, message) {
            (CONNECTION, Some(Request::Ping)) => Reply::Pong,
            (CONNECTION, Some(Request::Pong)) => return,
            (CONNECTION, _) => refusal(Code::BAD_REQUEST, "this request is unknown, or needs a session"),
            (_, Some(Request::Open(_))) if self.mailboxes.len() >= MAX_SESSIONS => {
                refusal(Code::FULL, "the connection has as many sessions as it may")
            }
            (_, Some(Request::Open(open))) => {
                let (mailbox, mail) = mpsc::unbounded_channel();
                self.mailboxes.insert(number, mailbox);
                self.running
                    .push(session::run(self.peer, number, open, permit, mail).map(move |()| number).boxed());
                return;
            }
            // The client sent it before it learned that the session had ended.
            _ => return,
        };
        self.peer.output.put(number, &reply);
    }

    /// Lets each session work through its mail, which may hold a client's last acknowledgements.
    async fn finish(mut self) {
        self.mailboxes.clear();
        while self.running.next().await.is_some() {}
    }
}
