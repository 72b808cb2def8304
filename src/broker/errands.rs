//! Calls beside deliveries: pings, updates, disconnect callbacks and remote filters. Each runs as its own
//! task, and only while there is something to do.

use std::time::Duration;

use tracing::debug;

use super::clock::bounded;
use super::session::REREAD_PAUSE;
use super::{Broker, Channel, Error, Failure, Mapped, Verdict};
use crate::filter::Subject;
use crate::model::{Event, HeaderQos, Peer, ProxyKind, Side, TimeT, Uid};

const FAREWELL_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn within<T>(
    timeout: TimeT,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(bounded(timeout), call).await.unwrap_or_else(|_| Err(Failure::timeout()))
}

impl Broker {
    pub(super) async fn farewell(self, kind: ProxyKind, peer: Peer) {
        tokio::time::timeout(FAREWELL_TIMEOUT, async { self.peers().await.farewell(kind, &peer).await })
            .await
            .ok();
    }
}

impl Channel {
    pub(super) async fn ping(self, proxy: Uid, peer: Peer, timeout: TimeT) {
        let outcome = within(timeout, self.broker().peers().await.ping(&peer)).await;
        self.update(|state, now| state.pinged(proxy, outcome, now)).ok();
    }

    /// A failed update is not a failure of the peer. One that does not have the operation gets no more.
    pub(super) async fn send_updates(self, proxy: Uid) {
        let peers = self.broker().peers().await;
        while let Some(update) = self.update(|state, _| state.next_update(proxy)) {
            let offers = update.kind.side() == Side::Consumer;
            let told =
                within(update.timeout, peers.tell(&update.peer, offers, &update.added, &update.removed))
                    .await;
            if told.is_err_and(|failure| matches!(failure.name.as_str(), "NO_IMPLEMENT" | "BAD_OPERATION")) {
                self.update(|state, _| state.obtain_types(proxy, false)).ok();
            }
        }
    }

    /// Works through the events that await this consumer's remote filters, in order.
    pub(super) async fn judge_backlog(self, proxy: Uid) {
        let (peers, Ok(maker)) = (self.broker().peers().await, self.maker_of(proxy)) else { return };
        while let Some(position) = self.update(|state, _| state.next_unjudged(proxy)) {
            if peers.permits(&maker).is_err() {
                tokio::time::sleep(REREAD_PAUSE).await;
                continue;
            }
            let verdict = match self.fetch(position).await {
                Ok(Some(event)) => self.judge(proxy, &event).await,
                Err(Error::Store(_)) => {
                    tokio::time::sleep(REREAD_PAUSE).await;
                    continue;
                }
                // If it is still queued, taking it will count it as unreadable.
                _ => Some(Default::default()),
            };
            self.update(|state, now| state.judged(proxy, position, verdict, now)).ok();
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Takes an event through a proxy's gate, remote filters and all. A filter that fails does not match.
    pub(super) async fn judge(&self, proxy: Uid, event: &Event) -> Option<(Mapped, HeaderQos)> {
        let (gate, timeout) =
            self.read(|state, _| state.gate(proxy).ok().zip(state.errand_timeout(proxy).ok()))?;
        let mut answers = Vec::new();
        loop {
            let question = {
                let subject = Subject::new(event, self.broker().now().utc);
                match gate.judge(&subject, &answers) {
                    Verdict::Pass(mapped) => return Some((mapped, subject.header_qos())),
                    Verdict::Reject => return None,
                    Verdict::Ask(question) => question,
                }
            };
            let answer = within(timeout, self.broker().peers().await.ask(&question, event)).await;
            if let Err(Failure { name, .. }) = &answer {
                debug!(
                    channel = self.id(),
                    filter = &*question.filter.address,
                    error = name,
                    "a remote filter failed"
                );
            }
            answers.push((question, answer.unwrap_or_default()));
        }
    }
}
