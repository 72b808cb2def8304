//! A consumer's session, which outlives the requests that read it. The broker knows what is unacknowledged.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::caller::Caller;
use super::error::ApiError;
use super::leases::Leased;
use crate::broker::Session;
use crate::model::{Position, Side};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The client opened it, and names it in each request.
    Session,
    /// It belongs to a channel's stream, and is kept for a while in case the reader reconnects.
    Stream,
}

pub(super) struct Consumer {
    pub session: Session,
    pub kind: Kind,
    pub group: String,
    pub client_id: Option<String>,
    owner: Option<String>,
    /// The client has acknowledged with a request of its own, so its streams need not ask it to.
    acknowledges: AtomicBool,
    pub reading: Mutex<Reading>,
}

/// What one reading request leaves for the next.
#[derive(Default)]
pub(super) struct Reading {
    /// Cancelled when a later request takes over.
    pub displaced: CancellationToken,
    /// The service ended the stream so that its reader would reconnect.
    pub awaits_reconnection: bool,
    /// The last event that was taken for received without the reader's word.
    pub presumed: Option<Position>,
    /// How many different loss notices the session has been sent, and how many events they count.
    pub notices: u64,
    pub lost: u64,
}

impl Consumer {
    pub fn new(
        session: Session,
        kind: Kind,
        caller: &Caller,
        group: String,
        client_id: Option<String>,
    ) -> Self {
        let owner = caller.principal.user().map(str::to_owned);
        let (acknowledges, reading) = Default::default();
        Self { session, kind, group, client_id, owner, acknowledges, reading }
    }

    pub fn check(&self, caller: &Caller) -> Result<(), ApiError> {
        caller.principal.check_owner(self.owner.as_deref())?;
        caller.check_side(Side::Consumer, &self.session.channel().label(), &self.group)
    }

    pub fn has_ended(&self) -> bool {
        self.session.ended().now_or_never().is_some()
    }

    pub fn note_acknowledgement(&self) {
        self.acknowledges.store(true, Relaxed);
    }

    pub fn acknowledges(&self) -> bool {
        self.acknowledges.load(Relaxed)
    }
}

impl Leased for Consumer {
    /// A stream whose reader has left keeps no one from its client id, and does not hold up a stop.
    async fn gives_way(&self) {
        if self.kind == Kind::Session || self.reading.lock().awaits_reconnection {
            return std::future::pending().await;
        }
        tokio::select! {
            () = self.session.probed() => {}
            () = self.session.channel().broker().draining() => {}
            _ = self.session.ended() => {}
        }
    }

    fn expire(&self) {
        match self.kind {
            // Most likely the reader saw these and closed its page. If it returns, it is told of a gap.
            Kind::Stream if self.client_id.is_none() => drop(self.session.acknowledge_all()),
            Kind::Stream => {}
            Kind::Session => {
                let Ok(unacknowledged) = self.session.unacknowledged() else {
                    return;
                };
                let (channel, client) = (self.session.channel().id(), self.client_id.as_deref());
                info!(channel, client, unacknowledged, "session ended, its lease ran out");
            }
        }
    }
}
