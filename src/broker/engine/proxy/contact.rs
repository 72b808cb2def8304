//! What follows from a call to a peer: the rules of reliability, reconnection and pings.

use super::Proxy;
use crate::broker::engine::Report;
use crate::broker::engine::common::Common;
use crate::broker::types::{Failure, FailureKind, Retries};
use crate::model::{Moment, QosName, Reason, Side, TimeT};

/// A ReconnectInterval of 0 retries at once, then pauses for up to this long, so as not to spin a core.
const LONGEST_BREATHER: TimeT = TimeT::from_millis(20);
/// A batch is smaller than this, so that only a single event can be so large.
const LARGE_EVENT_BYTES: u64 = 1 << 20;

/// The call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::broker::engine) enum Call {
    Ping,
    /// A poll, or a push with the size of its largest event.
    Transfer(Option<u64>),
}

/// A run of failed calls.
#[derive(Debug)]
pub(in crate::broker::engine) struct Outage {
    pub since: Moment,
    /// Tries after the first failure.
    pub attempts: u32,
    pub failed_at: Moment,
    pub failure: Failure,
    pub by_ping: bool,
    /// The size of the largest event in the push that failed.
    pub event_bytes: Option<u64>,
    retries: Retries,
}

impl Outage {
    /// The outage that a failure begins, or goes on with.
    pub(super) fn after(earlier: Option<&Self>, failure: Failure, common: &Common, now: Moment) -> Self {
        let (since, attempts) = earlier.map_or((now, 0), |so| (so.since, so.attempts.saturating_add(1)));
        let retries = common.compatibility.retries;
        Self { since, attempts, failed_at: now, failure, by_ping: false, event_bytes: None, retries }
    }

    /// An ORB that finds a message too large closes the connection or raises an exception, and does not say why.
    pub fn likely_cause(&self) -> Option<&'static str> {
        let was_reached = matches!(self.failure.kind, FailureKind::Raised | FailureKind::Unanswered);
        (was_reached && self.event_bytes >= Some(LARGE_EVENT_BYTES)).then_some(
            "the event may be over its ORB's limit on messages (omniORB's giopMaxMsgSize is 2 MiB); \
             raise that, or pass the event over with `cosnotify client skip`",
        )
    }
}

impl Proxy {
    pub fn note_success(&mut self, common: &mut Common, now: Moment) {
        (self.last_contact, self.failed_pings) = (now, 0);
        if let Some(outage) = self.outage.take() {
            let (proxy, attempts) = (self.label(common), outage.attempts.saturating_add(1));
            common.report(match outage.failure.kind {
                FailureKind::Forbidden => Report::AllowedAgain { proxy },
                _ => Report::Recovered { proxy, attempts, outage: now - outage.since },
            });
        }
    }

    /// Returns the reason to destroy the proxy, if this failure is its last.
    pub fn note_failure(
        &mut self,
        failure: Failure,
        call: Call,
        common: &mut Common,
        now: Moment,
    ) -> Option<Reason> {
        let (error, is_forbidden) = (failure.name.clone(), failure.kind == FailureKind::Forbidden);
        let was_forbidden = self.outage.as_ref().is_some_and(|so| so.failure.kind == FailureKind::Forbidden);
        let mut outage = Outage::after(self.outage.as_ref(), failure, common, now);
        match call {
            Call::Ping => outage.by_ping = true,
            Call::Transfer(bytes) => outage.event_bytes = bytes,
        }
        if let Some((bytes, likely_cause)) = outage.event_bytes.zip(outage.likely_cause())
            && self.outage.as_ref().and_then(Outage::likely_cause).is_none()
        {
            common.report(Report::LargeEventFailed { proxy: self.label(common), bytes, likely_cause });
        }
        let attempts = self.outage.insert(outage).attempts;
        let verdict = self.gives_up().filter(|&(at, _)| at <= now).map(|(_, reason)| reason);
        if verdict.is_none() && !is_forbidden {
            common.report(Report::CallFailed { proxy: self.label(common), attempt: attempts, error });
        } else if verdict.is_none() && !was_forbidden {
            common.report(Report::Forbidden { proxy: self.label(common), cause: error });
        }
        verdict
    }

    /// Whether the peer is called again after such a failure, as far as its limits on retries allow.
    pub fn is_retried(&self, retries: Retries, failure: FailureKind) -> bool {
        use QosName::{
            EventReliability, MaxEventRetries, MaxReconnectAttempts, MaxReconnectDuration, ReconnectInterval,
            RetryOnObjectNotExist,
        };
        let asks_for_retries = || {
            [
                MaxReconnectAttempts,
                MaxReconnectDuration,
                ReconnectInterval,
                RetryOnObjectNotExist,
                MaxEventRetries,
            ]
            .into_iter()
            .any(|property| self.qos().set_at(property).is_some())
        };
        match (retries, failure) {
            (Retries::Always, _) => true,
            _ if !self.record.kind.is_corba() => self.is_persistent(),
            (Retries::PersistentConnections, _) | (_, FailureKind::Declined | FailureKind::Forbidden) => {
                self.is_persistent()
            }
            (Retries::PersistentEvents, _) => {
                self.is_persistent()
                    && (self.side() == Side::Supplier
                        || self.qos().is_on(EventReliability)
                        || asks_for_retries())
            }
        }
    }

    /// When the present outage ends the proxy, and why. It follows the QoS as that is now.
    pub(super) fn gives_up(&self) -> Option<(Moment, Reason)> {
        self.end_of(self.outage.as_ref()?)
    }

    pub(super) fn end_of(&self, outage: &Outage) -> Option<(Moment, Reason)> {
        let qos = self.qos();
        let is_retried = self.is_retried(outage.retries, outage.failure.kind);
        let exhausted = match outage.failure.kind {
            FailureKind::Forbidden => Reason::AccessDenied,
            _ => Reason::ReconnectsExhausted,
        };
        let reason = match outage.failure.kind {
            FailureKind::Forbidden if !is_retried => Reason::AccessDenied,
            FailureKind::Disconnected => Reason::PeerDisconnected,
            _ if outage.by_ping && !is_retried => Reason::PingFailed,
            FailureKind::NotExist if !(self.is_persistent() && qos.is_on(QosName::RetryOnObjectNotExist)) => {
                Reason::ObjectNotExist
            }
            _ if !is_retried => Reason::DeliveryFailed,
            _ if qos
                .limit(QosName::MaxReconnectAttempts)
                .is_some_and(|most| u64::from(outage.attempts) >= most) =>
            {
                exhausted
            }
            _ => {
                return Some((outage.since + qos.interval(QosName::MaxReconnectDuration)?, exhausted));
            }
        };
        Some((outage.failed_at, reason))
    }

    /// Whether the peer has just said that it is gone, so that a disconnect callback would be pointless.
    pub fn peer_is_gone(&self) -> bool {
        let kind = self.outage.as_ref().map(|outage| outage.failure.kind);
        match kind {
            Some(FailureKind::NotExist) => {
                !self.is_persistent() || !self.qos().is_on(QosName::RetryOnObjectNotExist)
            }
            _ => kind == Some(FailureKind::Disconnected),
        }
    }

    pub fn retry_at(&self) -> Option<Moment> {
        self.outage.as_ref().map(|outage| self.next_try(outage))
    }

    pub fn next_try(&self, outage: &Outage) -> Moment {
        let breather = TimeT::from_millis(outage.attempts.into()).min(LONGEST_BREATHER);
        let interval = self.qos().interval(QosName::ReconnectInterval).unwrap_or(breather);
        outage.failed_at + outage.failure.retry_after.map_or(interval, |asked| asked.max(interval))
    }

    /// Whether events may move now, as far as suspension and outages go.
    pub fn may_call(&self, common: &Common, now: Moment) -> bool {
        let resting = self.record.kind.is_called() && self.retry_at().is_some_and(|at| at > now);
        !common.halted && !self.record.suspended && !resting
    }

    /// When a pull supplier that had nothing is asked again.
    pub fn poll_at(&self) -> Option<Moment> {
        Some(
            self.supplier.as_ref()?.resting_since?
                + self.qos().interval(QosName::PullInterval).unwrap_or(TimeT::from_millis(1)),
        )
    }

    /// When the call in progress is given up.
    pub fn call_deadline(&self) -> Option<Moment> {
        Some(self.sessions.first()?.calling_since? + self.qos().interval(QosName::DeliveryTimeout)?)
    }

    /// The deadline of a ping, an update or a call to a remote filter. Unlike a delivery, these always have one.
    pub fn callback_timeout(&self) -> TimeT {
        self.qos().interval(QosName::DeliveryTimeout).unwrap_or(TimeT::from_secs(60))
    }

    /// When the peer is to be probed. Other traffic to or from it makes that needless.
    pub(super) fn ping_at(&self) -> Option<Moment> {
        let interval = self.qos().interval(QosName::PingInterval)?;
        let busy = if self.record.kind.is_called() {
            let retrying = self.supplier.is_some() || self.consumer.queue.has_returned();
            self.sessions.iter().any(|session| session.calling_since.is_some())
                || (self.outage.is_some() && retrying && !self.record.suspended)
        } else {
            !self.sessions.is_empty()
        };
        if busy || self.pinging || self.record.peer.is_none() || !self.record.kind.is_corba() {
            return None;
        }
        match &self.outage {
            Some(outage) if outage.failed_at >= self.last_contact => self.retry_at(),
            _ => Some(self.last_contact + interval),
        }
    }
}
