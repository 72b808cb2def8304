//! Sends events as messages, and takes the client's answers.

use mqtt_proto::v5::{self, PubrelReasonCode};
use mqtt_proto::{Pid, QosPid};
use serde_json::json;

use super::{Consumer, LOSS_TOPIC, Source, Unanswered};
use crate::broker::{Delivery, Settlement, long_work_if};
use crate::model::{DropReason, Loss, Position, TimeT};
use crate::mqtt::client::Client;
use crate::mqtt::message::Message;
use crate::mqtt::refusal::{Code, Refusal};
use crate::mqtt::subscriptions::Terms;
use crate::mqtt::wire::{Output, Sending};

/// Rendering a larger event is long work.
const LARGE_EVENT_BYTES: usize = 256 << 10;

/// What the subscriptions that want an event ask for, taken together.
#[derive(Default)]
struct Wishes {
    /// `None` while none wants it.
    qos: Option<u8>,
    retain_as_published: bool,
    ids: Vec<u32>,
    /// One would want it, were it not the client's own.
    is_declined: bool,
}

impl Wishes {
    fn add(&mut self, terms: &Terms, is_own: bool) {
        if terms.no_local && is_own {
            self.is_declined = true;
        } else {
            self.qos = self.qos.max(Some(terms.qos));
            self.retain_as_published |= terms.retain_as_published;
            self.ids.extend(terms.id);
        }
    }
}

enum Outcome {
    /// Nothing more is expected for it.
    Done,
    Awaited(Pid, bool),
    /// Another message has its packet id.
    Blocked,
}

/// An event's packet id follows from its position, so that a repeat has the same one, even after a crash.
fn packet_id(position: Position) -> Pid {
    Pid::try_from((position % u64::from(u16::MAX)) as u16 + 1).unwrap_or_default()
}

pub(super) fn release(id: u16, is_known: bool, output: &mut Output) {
    let code = if is_known { PubrelReasonCode::Success } else { PubrelReasonCode::PacketIdentifierNotFound };
    output.answer(v5::Pubrel::new(id.try_into().unwrap_or_default(), code));
}

impl Consumer {
    /// Sends the events that are ready, as far as the client has room.
    pub(super) fn send_ready(&mut self, client: &Client, output: &mut Output) -> Result<(), Refusal> {
        if self.ready.is_empty() {
            return Ok(());
        }
        while self.unanswered.len() < self.receive_maximum
            && let Some((source, event)) = self.ready.front()
        {
            let (source, position) = (*source, event.position);
            let is_large = event.event.size() > LARGE_EVENT_BYTES;
            match long_work_if(is_large, || self.send(source, event, client, output)) {
                Ok(Outcome::Blocked) => break,
                Ok(Outcome::Done) => self.acknowledge(source, position),
                Ok(Outcome::Awaited(id, is_exactly_once)) => {
                    self.unanswered
                        .insert(id.value(), Unanswered::Published { source, position, is_exactly_once });
                }
                Err(cause) => match self.feeds.iter().find(|feed| Some(feed.session.proxy()) == source) {
                    Some(feed) => feed.session.drop_unencodable(position, &cause)?,
                    None => self.report_past(client, &cause, output),
                },
            }
            self.ready.pop_front();
        }
        if self.ready.is_empty() {
            self.ready = Default::default();
        }
        let bytes = output.len();
        output.charge.iter_mut().for_each(|charge| charge.resize(bytes));
        Ok(self.settle()?)
    }

    fn wishes(&self, source: Source, event: &Delivery, topic: &str, client: &Client) -> Wishes {
        let (mut wishes, is_own) = (Wishes::default(), *event.source.name == *client.id);
        let feed = self.feeds.iter().find(|feed| Some(feed.session.proxy()) == source);
        let only = feed.map_or(self.behind.front().map(String::as_str), |feed| feed.share.as_deref());
        match only {
            Some(filter) => {
                self.subscriptions.get(filter).into_iter().for_each(|terms| wishes.add(terms, is_own))
            }
            None if self.subscriptions.look_at_events() => {
                return client.channel.broker().run_filters(&event.event, |subject| {
                    let mut wishes = Wishes::default();
                    self.subscriptions.matching(topic, Some(&subject), |terms| wishes.add(terms, is_own));
                    wishes
                });
            }
            None => self.subscriptions.matching(topic, None, |terms| wishes.add(terms, is_own)),
        }
        wishes
    }

    fn send(
        &self,
        source: Source,
        event: &Delivery,
        client: &Client,
        output: &mut Output,
    ) -> Result<Outcome, String> {
        let mut spare = Vec::new();
        let message = Message::of(&event.event, &mut spare)?;
        let wishes = self.wishes(source, event, str::from_utf8(message.topic).unwrap_or_default(), client);
        // What was queued for a subscription that has gone, or by an operator, is still delivered.
        let Some(qos) = wishes.qos.or((!wishes.is_declined).then_some(1)) else { return Ok(Outcome::Done) };
        let id = match qos.min(message.qos) {
            0 => QosPid::Level0,
            1 => QosPid::Level1(packet_id(event.position)),
            _ => QosPid::Level2(packet_id(event.position)),
        };
        if id.pid().is_some_and(|id| self.unanswered.contains_key(&id.value())) {
            return Ok(Outcome::Blocked);
        }
        let age =
            || client.channel.broker().now().utc.0.saturating_sub(event.arrival.0) / TimeT::from_secs(1).0;
        let is_state = source.is_none() && self.reading.as_ref().is_some_and(|one| one.is_of_state());
        let sending = Sending {
            id,
            is_repeat: event.redelivered,
            is_retained: is_state || message.retain && wishes.retain_as_published,
            expires_in: message.expiry.map(|seconds| u64::from(seconds).saturating_sub(age()).max(1) as u32),
            subscription_ids: &wishes.ids,
        };
        output.publish(&message, sending)?;
        Ok(id.pid().map_or(Outcome::Done, |pid| Outcome::Awaited(pid, matches!(id, QosPid::Level2(_)))))
    }

    /// Tells a client that asked for that of a loss. `None` is a part of the past.
    pub(super) fn report(&self, loss: Option<&Loss>, output: &mut Output) {
        let mut wishes = Wishes::default();
        self.subscriptions.matching(LOSS_TOPIC, None, |terms| wishes.add(terms, false));
        if wishes.qos.is_some() {
            let (source, first, last, count, reason) = loss
                .map_or(("", 0, 0, 0, DropReason::NotKept), |loss| {
                    (&*loss.source.name, loss.first, loss.last, loss.count, loss.reason)
                });
            let notice = json!({"source": source, "first": first, "last": last, "count": count, "reason": reason.name()});
            let (topic, payload) = (LOSS_TOPIC.as_bytes(), notice.to_string());
            let message = Message {
                qos: 0,
                retain: false,
                expiry: None,
                topic,
                properties: &[],
                payload: payload.as_bytes(),
            };
            let (id, subscription_ids) = (QosPid::Level0, &wishes.ids);
            output
                .publish(
                    &message,
                    Sending { id, is_repeat: false, is_retained: false, expires_in: None, subscription_ids },
                )
                .ok();
        }
    }

    fn acknowledge(&mut self, source: Source, position: Position) {
        if let Some(feed) = self.feeds.iter_mut().find(|feed| Some(feed.session.proxy()) == source) {
            feed.answered.push(Settlement::Acknowledge(position));
        }
    }

    /// Takes a PUBACK, or a PUBREC that refuses its message. MQTT allows no second try after a refusal.
    pub fn acknowledged(&mut self, id: Pid) {
        if let Some(&Unanswered::Published { source, position, .. }) = self.unanswered.get(&id.value()) {
            self.unanswered.remove(&id.value());
            self.acknowledge(source, position);
        }
    }

    /// Takes a PUBREC.
    pub fn received(&mut self, id: Pid, output: &mut Output) -> Result<(), Refusal> {
        match self.unanswered.get(&id.value()) {
            Some(Unanswered::Published { is_exactly_once: false, .. }) => {
                return Err(Code::ProtocolError.because("PUBREC answers a message of QoS 1"));
            }
            Some(Unanswered::Published { .. }) => {
                self.acknowledged(id);
                self.last_release += 1;
                self.unanswered.insert(id.value(), Unanswered::Released(self.last_release));
                self.to_release.push(id.value());
                self.is_changed = true;
            }
            Some(Unanswered::Released(_)) if self.to_release.contains(&id.value()) => {}
            known => release(id.value(), known.is_some(), output),
        }
        Ok(())
    }

    /// Takes a PUBCOMP. Storing that can wait: a second PUBREL does no harm.
    pub fn completed(&mut self, id: Pid) {
        if matches!(self.unanswered.get(&id.value()), Some(Unanswered::Released(_))) {
            self.unanswered.remove(&id.value());
            self.is_changed = true;
        }
    }
}
