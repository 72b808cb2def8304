//! What publishers' and consumers' sessions have in common.

use std::convert::Infallible;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use tokio::sync::{SemaphorePermit, mpsc};

use super::opening::{self, Admitted};
use super::output::Payload;
use super::{Peer, consuming, publishing, reading, settings};
use crate::access::Scope;
use crate::broker::{self, Error};
use crate::native::wire::{CONNECTION, Code, Failure, Open, Reply, Request, Role};

/// A request on its way to its session.
pub(super) struct Mail<'a> {
    /// `None` is of a kind that this release does not know.
    pub request: Option<Request>,
    pub payload: Bytes,
    /// Its share of what the connection may have unanswered.
    pub permit: SemaphorePermit<'a>,
}

/// The mail is boxed, since even an empty channel has room for 32 of them.
pub(super) type Mailbox<'a> = mpsc::UnboundedReceiver<Box<Mail<'a>>>;

/// Why a session stops being served.
pub(super) enum End {
    /// The client closed it, or the connection is ending.
    Quiet,
    Announced(Failure),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Announced(error.into())
    }
}

pub(super) struct NativeSession<'a> {
    pub peer: &'a Peer<'a>,
    number: u32,
    pub admitted: Admitted,
}

pub(super) async fn run<'a>(
    peer: &'a Peer<'a>,
    number: u32,
    open: Box<Open>,
    permit: SemaphorePermit<'a>,
    mailbox: Mailbox<'a>,
) {
    if let Role::Reader(wanted) = &open.role {
        drop(permit);
        return Box::pin(reading::serve(peer, number, &open, wanted, mailbox)).await;
    }
    // Boxed, since it is large and needed only at the start.
    let session = match Box::pin(opening::open(peer, &open)).await {
        Ok((admitted, opened)) => {
            peer.output.put(number, &Reply::Opened(opened));
            NativeSession { peer, number, admitted }
        }
        Err(refusal) => return peer.output.put(number, &Reply::Failed(refusal)),
    };
    let consumes = matches!(open.role, Role::Consumer { .. });
    drop((open, permit));
    let serving = async {
        match consumes {
            true => consuming::serve(&session, mailbox).await,
            false => Box::pin(publishing::serve(&session, mailbox)).await,
        }
    };
    let end = tokio::select! {
        biased;
        Err(end) = serving => end,
        never = session.answer_probes() => match never {},
    };
    if let End::Announced(failure) = end {
        session.send(&Reply::Ended(failure));
    }
}

impl NativeSession<'_> {
    pub fn inner(&self) -> &broker::Session {
        &self.admitted.session
    }

    pub fn send(&self, reply: &Reply) {
        self.peer.output.put(self.number, reply);
    }

    pub fn send_with_payload(&self, reply: &Reply, payload: Payload) {
        self.peer.output.put_with_payload(self.number, reply, payload);
    }

    /// Waits until the service ends the session, or its user loses the right to it.
    pub async fn ended(&self) -> End {
        let Admitted { session, right, channel, group } = &self.admitted;
        tokio::select! {
            biased;
            reason = session.ended() => Error::Ended(reason).into(),
            denied = self.peer.principal.revoked(*right, Scope::channel(channel).in_group(group)) => {
                End::Announced(denied.into())
            }
        }
    }

    /// Pings the client whenever its id is asked for. Any bytes from it show that it is alive.
    async fn answer_probes(&self) -> Infallible {
        loop {
            self.inner().probed().await;
            if !self.peer.paused.load(Ordering::Relaxed) {
                let heard = self.peer.heard.notified();
                self.peer.output.put(CONNECTION, &Reply::Ping);
                heard.await;
            }
            self.inner().confirm_alive();
        }
    }

    /// Sends the answer to a request. An error that is about the session itself ends it instead.
    pub fn answer(&self, result: broker::Result<Reply>) -> Result<(), End> {
        match result.map_err(|error| self.inner().explain(error)) {
            Ok(reply) => self.send(&reply),
            Err(
                error
                @ (Error::Ended(_) | Error::Gone | Error::ShuttingDown | Error::Moving | Error::InDoubt),
            ) => {
                return Err(error.into());
            }
            Err(error) => self.send(&Reply::Failed(error.into())),
        }
        Ok(())
    }

    /// Deals with a request that is not particular to one side.
    pub async fn control(&self, request: Option<Request>) -> Result<(), End> {
        self.peer.output.turn().await;
        let (session, proxy) = (self.inner(), self.inner().proxy());
        let refuse = |failure| Ok(Reply::Failed(failure));
        self.answer(match request {
            Some(Request::Sync) => Ok(Reply::Done),
            Some(Request::GetQos) => session.qos().map(|qos| Reply::Qos(settings::to_wire(&qos))),
            Some(Request::SetQos(list)) => match settings::from_wire(&list) {
                Ok(list) => {
                    let changed = session.channel().administer().set_qos(proxy, &list);
                    changed.await.map(|()| Reply::Done)
                }
                Err(refusal) => refuse(refusal),
            },
            Some(Request::Close { destroy }) => {
                let closed = if destroy { session.destroy_client().await } else { session.close().await };
                self.answer(closed.map(|()| Reply::Done))?;
                return Err(End::Quiet);
            }
            _ => refuse(Failure::new(
                Code::BAD_REQUEST,
                "this request is unknown, or not for this kind of session",
            )),
        })
    }
}
