//! Calls beside deliveries: pings, updates, disconnect callbacks and remote filters. Each runs as its own
//! task, and only while there is something to do.

use std::time::Duration;

use tokio::time::sleep;

use super::clock::bounded;
use super::loading::REREAD_PAUSE;
use super::routing::{Answer, Mapped, Question, Selector, Verdict};
use super::{Broker, Channel, Failure};
use crate::model::{Event, HeaderQos, Peer, ProxyKind, Side, TimeT, Uid};

const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an operator waits for a filter in a client's process.
const ASK_PATIENCE: TimeT = TimeT::from_secs(5);

pub(super) async fn within<T>(
    timeout: TimeT,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(bounded(timeout), call).await.unwrap_or_else(|_| Err(Failure::timeout()))
}

impl Broker {
    pub(super) async fn disconnect(self, kind: ProxyKind, peer: Peer) {
        tokio::time::timeout(DISCONNECT_TIMEOUT, async { self.peers().await.disconnect(kind, &peer).await })
            .await
            .ok();
    }
}

impl Channel {
    /// What a remote filter says of an event that is not being delivered.
    pub async fn ask_filter(&self, question: &Question, event: &Event) -> Result<Answer, Failure> {
        within(ASK_PATIENCE, async { self.broker().peers().await.ask(question, event).await }).await
    }

    pub(super) async fn ping(self, proxy: Uid, peer: Peer, timeout: TimeT) {
        let ping = async {
            self.may_call_for(proxy).await?;
            self.broker().peers().await.ping(&peer).await
        };
        let outcome = within(timeout, ping).await;
        self.update(|state, now| state.pinged(proxy, outcome, now)).ok();
    }

    /// A failed update is not a failure of the peer. One that does not have the operation gets no more.
    pub(super) async fn send_updates(self, proxy: Uid) {
        let peers = self.broker().peers().await;
        while let Some(update) = self.update(|state, _| state.next_update(proxy)) {
            self.until_may_call_for(proxy).await;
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
    pub(super) async fn evaluate_backlog(self, proxy: Uid) {
        while let Some(position) = self.update(|state, _| state.next_unevaluated(proxy)) {
            let verdict = match self.fetch(position).await {
                Ok(Some(event)) => self.evaluate(proxy, &event).await,
                // If it is still queued, taking it will count it as unreadable.
                Ok(None) => Ok(Some(Default::default())),
                Err(_) => {
                    sleep(REREAD_PAUSE).await;
                    continue;
                }
            };
            let pause = self.update(|state, now| match verdict {
                Ok(verdict) => state.evaluated(proxy, position, verdict, now).ok().and(None),
                Err((filter, failure)) => state.filter_failed(proxy, &filter, failure, now),
            });
            match pause {
                Some(pause) => sleep(bounded(pause)).await,
                None => tokio::task::coop::consume_budget().await,
            }
        }
    }

    /// Takes an event through a proxy's selector, remote filters and all. An error names the filter that failed.
    pub(super) async fn evaluate(
        &self,
        proxy: Uid,
        event: &Event,
    ) -> Result<Option<(Mapped, HeaderQos)>, (Peer, Failure)> {
        let Some((selector, timeout)) = self.selector_of(proxy) else { return Ok(None) };
        let mapped = self.pass_through(proxy, &selector, timeout, event).await?;
        Ok(mapped.map(|mapped| (mapped, crate::cdr::header_qos(event))))
    }

    /// With the time that a remote filter in it has to answer.
    pub(super) fn selector_of(&self, proxy: Uid) -> Option<(Selector, TimeT)> {
        self.read(|state, _| state.selector(proxy).ok().zip(state.callback_timeout(proxy).ok()))
    }

    pub(super) async fn pass_through(
        &self,
        proxy: Uid,
        selector: &Selector,
        timeout: TimeT,
        event: &Event,
    ) -> Result<Option<Mapped>, (Peer, Failure)> {
        let mut answers = Vec::new();
        loop {
            let question =
                match self.broker().run_filters(event, |subject| selector.evaluate(&subject, &answers)) {
                    Verdict::Pass(mapped) => return Ok(Some(mapped)),
                    Verdict::Reject => return Ok(None),
                    Verdict::Ask(question) => question,
                };
            let ask = async {
                self.may_call_for(proxy).await?;
                self.broker().peers().await.ask(&question, event).await
            };
            let answer = within(timeout, ask).await.map_err(|failure| (question.filter.clone(), failure))?;
            answers.push((question, answer));
        }
    }
}
