//! The calls that the service makes to CORBA clients. The broker decides when; the IIOP front end knows how.
//!
//! No call needs a deadline of its own: the broker drops its future when the time is up.

use std::time::Duration;

use async_trait::async_trait;

use super::routing::{Answer, Question};
use super::{Channel, Delivery, Error, Failure, LogNews};
use crate::model::{Event, EventType, Login, Peer, ProxyKind, ProxyRecord, Side, Uid};

const RULES_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[async_trait]
pub(crate) trait Peers: Send + Sync {
    /// Asked before each call, since a client that is called has no call to be refused.
    fn permits(&self, _: &Creator) -> Result<(), Failure> {
        Ok(())
    }

    /// For all the pushes to one consumer, or all the polls of one supplier.
    fn link(&self, kind: ProxyKind, peer: &Peer) -> Box<dyn Link>;

    /// The same for a typed proxy, whose events are the operations of an interface.
    fn typed_link(&self, kind: ProxyKind, peer: &Peer, _interface: &str) -> Box<dyn Link> {
        self.link(kind, peer)
    }

    /// Passes it on to the consumers of the log's factory. It must not wait.
    fn announce(&self, _log: &Channel, _: LogNews) {}

    /// Asks `_non_existent`. TRUE is a failure of the kind `NotExist`.
    async fn ping(&self, peer: &Peer) -> Result<(), Failure>;

    /// Calls a consumer's `offer_change`, or else `subscription_change`.
    async fn tell(
        &self,
        peer: &Peer,
        offers: bool,
        added: &[EventType],
        removed: &[EventType],
    ) -> Result<(), Failure>;

    /// Makes the disconnect callback, and ignores how it goes.
    async fn disconnect(&self, kind: ProxyKind, peer: &Peer);

    /// Calls a remote filter's `match` or `match_structured`.
    async fn ask(&self, question: &Question, event: &Event) -> Result<Answer, Failure>;
}

/// Who made a proxy, and where.
pub(crate) struct Creator {
    pub user: Option<String>,
    pub login: Option<Login>,
    pub side: Side,
    /// As access rules name it.
    pub channel: String,
}

impl Channel {
    pub(super) fn creator_of(&self, proxy: Uid) -> Result<Creator, Error> {
        let channel = self.label().into();
        self.read(|state, _| {
            let ProxyRecord { owner, login, kind, .. } = state.proxy_record(proxy)?;
            Ok(Creator { user: owner.clone(), login: login.clone(), side: kind.side(), channel })
        })
    }

    /// Whether today's rules allow a call on this proxy's behalf: to its peer, or to a remote filter.
    /// The rights of other clients than CORBA's are checked when they call.
    pub(super) async fn may_call_for(&self, proxy: Uid) -> Result<(), Failure> {
        let is_corba = self.read(|state, _| state.proxy_record(proxy).is_ok_and(|it| it.kind.is_corba()));
        match self.creator_of(proxy) {
            Ok(creator) if is_corba => self.broker().peers().await.permits(&creator),
            _ => Ok(()),
        }
    }

    /// Waits until the rules allow such a call, or the proxy is gone.
    pub(super) async fn until_may_call_for(&self, proxy: Uid) {
        while self.may_call_for(proxy).await.is_err() {
            tokio::time::sleep(RULES_CHECK_INTERVAL).await;
        }
    }
}

#[async_trait]
pub(crate) trait Link: Send {
    /// Makes at most one call, with as many of the events as fit.
    async fn push(&mut self, events: &[Delivery]) -> Pushed;

    /// Makes one `try_pull` for up to `max` events.
    async fn poll(&mut self, max: usize) -> Result<Vec<Event>, Failure>;
}

/// How a push went. The default is plain success.
#[derive(Debug, Default)]
pub(crate) struct Pushed {
    /// The events that this peer cannot be sent, by index, each with the cause.
    pub unencodable: Vec<(usize, String)>,
    /// The events that are no operations of a typed consumer's interface, by index.
    pub unwanted: Vec<usize>,
    /// How many events at the end were left out, to keep the message small.
    pub unsent: usize,
    pub failure: Option<Failure>,
}
