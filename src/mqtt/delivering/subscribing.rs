//! SUBSCRIBE and UNSUBSCRIBE.

use mqtt_proto::v5::{
    self, RetainHandling, SubscribeProperties, SubscribeReasonCode, SubscriptionOptions,
    UnsubscribeReasonCode,
};
use tracing::warn;

use super::{Consumer, Feed};
use crate::broker::Error;
use crate::model::{Side, StartFrom};
use crate::mqtt::client::Client;
use crate::mqtt::refusal::{Code, Refusal};
use crate::mqtt::subscriptions::{Terms, Unread, note_member, user_property};
use crate::mqtt::wire::Output;

const MAX_MQTT_SUBSCRIPTIONS: usize = 4096;
const MAX_SHARED_SUBSCRIPTIONS: usize = 64;
const MAX_SUBSCRIPTION_BYTES: usize = 4 << 20;

/// The user property `from`, with a duration ago as the time that it is now.
fn start_of(properties: &SubscribeProperties, client: &Client) -> Result<Option<StartFrom>, Refusal> {
    let Some(text) = user_property(properties, "from") else { return Ok(None) };
    let from = match text.parse().map_err(|cause| Code::Other.because(format_args!("from: {cause}")))? {
        StartFrom::Ago(ago) => {
            let now = std::time::SystemTime::from(client.channel.broker().now().utc);
            StartFrom::Time(now.checked_sub(ago).unwrap_or(std::time::UNIX_EPOCH))
        }
        from => from,
    };
    let lack = client
        .channel
        .inspect(|view| view.channel().qos.lacks_for(from))
        .filter(|_| from != StartFrom::State);
    lack.map_or(Ok(Some(from)), |cause| Err(Code::Other.because(cause)))
}

impl Consumer {
    pub async fn subscribe(
        &mut self,
        client: &Client,
        request: v5::Subscribe,
        output: &mut Output,
    ) -> Result<(), Refusal> {
        let (mut answer, mut first_refusal) = (v5::Suback::new(request.pid, Vec::new()), None);
        for (filter, options) in &request.topics {
            let code = match self.add(client, filter, *options, &request.properties).await {
                Ok(()) => options.max_qos as u8,
                Err(refusal) if refusal.ends_connection() => return Err(refusal),
                Err(refusal) => {
                    let code = refusal.code as u8;
                    first_refusal.get_or_insert((filter, refusal));
                    code
                }
            };
            answer.topics.push(
                SubscribeReasonCode::from_u8(code)
                    .unwrap_or(SubscribeReasonCode::ImplementationSpecificError),
            );
            tokio::task::coop::consume_budget().await;
        }
        if let Some((topic, refusal)) = first_refusal {
            let (channel, topic) = (client.channel.id(), &**topic);
            warn!(channel, client = &*client.id, topic, cause = refusal.cause, "MQTT subscription refused");
            answer.properties.reason_string = output.cause(&refusal, answer.topics.len());
        }
        self.store(client).await?;
        output.answer(answer);
        Ok(())
    }

    async fn add(
        &mut self,
        client: &Client,
        filter: &str,
        options: SubscriptionOptions,
        properties: &SubscribeProperties,
    ) -> Result<(), Refusal> {
        client.check(Side::Consumer)?;
        let (mut terms, from) = (Terms::new(filter, options, properties)?, start_of(properties, client)?);
        let old = self.subscriptions.get(filter).cloned();
        if old.is_none() && self.subscriptions.len() >= MAX_MQTT_SUBSCRIPTIONS {
            return Err(Error::TooMany { what: "subscriptions", limit: MAX_MQTT_SUBSCRIPTIONS }.into());
        }
        let replaced = old.as_ref().filter(|old| old.constraint != terms.constraint);
        if client.is_durable || !terms.is_shared() {
            self.open(client).await?;
        }
        if terms.is_shared() {
            if from.is_some() {
                return Err(Code::Other.because("a shared subscription cannot start from the past"));
            } else if old.is_none()
                && self.feeds.iter().flat_map(|feed| &feed.share).count() >= MAX_SHARED_SUBSCRIPTIONS
            {
                return Err(
                    Error::TooMany { what: "shared subscriptions", limit: MAX_SHARED_SUBSCRIPTIONS }.into()
                );
            } else if old.is_none() || replaced.is_some() {
                let session = terms.join_share(client).await?;
                self.leave_share(client, filter).await?;
                self.feeds.push(Feed::new(session, Some(filter)));
            }
        } else if let Some(own) = self.own() {
            let end = own
                .subscribe(terms.subscription(), MAX_MQTT_SUBSCRIPTIONS + 1, MAX_SUBSCRIPTION_BYTES)
                .await?;
            if let Some(old) = replaced {
                own.unsubscribe(&old.subscription()).await?;
            }
            let wants_retained = match options.retain_handling {
                RetainHandling::SendAtSubscribe => true,
                RetainHandling::SendAtSubscribeIfNotExist => old.is_none(),
                RetainHandling::DoNotSend => false,
            };
            // A start in the history applies once, since clients subscribe again whenever they connect.
            let start = match from {
                Some(StartFrom::State) => from,
                Some(_) => from.filter(|&from| old.is_none() && from != StartFrom::Now),
                None => wants_retained.then_some(StartFrom::State),
            };
            match start.zip(end) {
                Some((from, end)) => {
                    terms.unread = Some(Unread { from: from.to_string(), next: None, end });
                    self.forget_past(filter);
                    self.behind.push_back(filter.into());
                }
                None => terms.unread = old.and_then(|old| old.unread),
            }
        }
        self.subscriptions.insert(terms);
        self.is_changed = true;
        Ok(())
    }

    pub async fn unsubscribe(
        &mut self,
        client: &Client,
        request: v5::Unsubscribe,
        output: &mut Output,
    ) -> Result<(), Refusal> {
        let mut codes = Vec::new();
        for filter in &request.topics {
            let Some(terms) = self.subscriptions.remove(filter) else {
                codes.push(UnsubscribeReasonCode::NoSubscriptionExisted);
                continue;
            };
            self.forget_past(filter);
            self.is_changed = true;
            match self.own().filter(|_| !terms.is_shared()) {
                Some(own) => own.unsubscribe(&terms.subscription()).await?,
                None => self.leave_share(client, filter).await?,
            }
            codes.push(UnsubscribeReasonCode::Success);
            tokio::task::coop::consume_budget().await;
        }
        self.store(client).await?;
        output.answer(v5::Unsuback::new(request.pid, codes));
        Ok(())
    }

    /// What the client has not answered goes to the other members.
    async fn leave_share(&mut self, client: &Client, filter: &str) -> Result<(), Refusal> {
        self.settle()?;
        let Some(index) = self.feeds.iter().position(|feed| feed.share.as_deref() == Some(filter)) else {
            return Ok(());
        };
        let Feed { session, .. } = self.feeds.remove(index);
        self.ready.retain(|&(source, _)| source != Some(session.proxy()));
        note_member(client, &session, 0).await?;
        Ok(session.close().await?)
    }
}
