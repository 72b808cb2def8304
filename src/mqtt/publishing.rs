//! The messages that a client publishes. Those that arrive together are published together, and share a sync.

use std::collections::BTreeMap;

use mqtt_proto::v5::{self, PubackReasonCode, PubcompReasonCode, Publish, PubrecReasonCode};
use mqtt_proto::{Pid, QoS, QosPid, TopicName};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::client::{Client, read_attachment, to_attachment};
use super::delivering::LOSS_TOPIC;
use super::message::event_of;
use super::refusal::{Code, Refusal};
use super::wire::Output;
use crate::broker::{Numbering, Session, long_work_if};
use crate::model::{Event, Side, Storage};

pub(super) const MAX_TOPIC_ALIASES: u16 = 64;
/// Converting a larger payload is long work.
const LARGE_PAYLOAD_BYTES: usize = 64 << 10;

/// What a durable publisher's state keeps.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    /// The messages of QoS 2 that await their PUBREL, each with its number as an event. One that comes again is
    /// published under the same number, so the channel knows whether it has it, even after a crash.
    unreleased: BTreeMap<u16, u64>,
}

#[derive(Default)]
pub(super) struct Publisher {
    session: Option<Session>,
    kept: Kept,
    last_number: u64,
    aliases: BTreeMap<u16, TopicName>,
    waiting: Vec<(QosPid, Result<Event, Refusal>)>,
    released: Vec<Pid>,
    refusals: u64,
}

impl Publisher {
    pub fn session(&self) -> Option<&Session> {
        self.session.as_ref()
    }

    pub async fn open(&mut self, client: &Client) -> Result<(), Refusal> {
        if self.session.is_none() {
            let session = Box::pin(client.open(Side::Supplier)).await?;
            self.kept = read_attachment(&session.attachment()?);
            self.last_number = self
                .kept
                .unreleased
                .values()
                .copied()
                .fold(session.highest_number(Storage::Guaranteed)?, u64::max);
            self.session = Some(session);
        }
        Ok(())
    }

    pub async fn close(&mut self, client: &Client) {
        if let Some(session) = self.session.take() {
            client.close(&session, true).await.ok();
        }
    }

    /// A will is published even if an operator has ended the session.
    pub fn forget_ended_session(&mut self) {
        self.session.take_if(|session| session.qos().is_err());
    }

    /// Takes a message in, for the next [`Self::flush`].
    pub fn accept(&mut self, client: &Client, mut message: Publish) -> Result<(), Refusal> {
        match message.properties.topic_alias {
            Some(alias) if !(1..=MAX_TOPIC_ALIASES).contains(&alias) => {
                return Err(
                    Code::BadTopicAlias.because(format_args!("aliases run from 1 to {MAX_TOPIC_ALIASES}"))
                );
            }
            Some(alias) if !message.topic_name.is_empty() => {
                drop(self.aliases.insert(alias, message.topic_name.clone()))
            }
            Some(alias) if let Some(topic) = self.aliases.get(&alias) => message.topic_name = topic.clone(),
            _ if message.topic_name.is_empty() => {
                return Err(Code::ProtocolError.because("a message has no topic"));
            }
            _ => {}
        }
        self.waiting.push((message.qos_pid, convert(client, &message)));
        Ok(())
    }

    /// Takes a PUBREL in.
    pub fn release(&mut self, id: Pid) {
        self.released.push(id);
    }

    pub fn has_work(&self) -> bool {
        !self.waiting.is_empty() || !self.released.is_empty()
    }

    /// Publishes what has been taken in, and answers each message once it is safe.
    pub async fn flush(&mut self, client: &Client, output: &mut Output) -> Result<(), Refusal> {
        let mut waiting = std::mem::take(&mut self.waiting).into_iter().peekable();
        while let Some((id, event)) = waiting.next() {
            let mut run = match event {
                Ok(event) => vec![(id, event)],
                Err(refusal) => {
                    self.conclude(client, id, Err(refusal), output)?;
                    continue;
                }
            };
            let may_join =
                |next: &QosPid| next.qos() == id.qos() && !self.is_repeat(*next) && !self.is_repeat(id);
            while let Some((next, Ok(event))) =
                waiting.next_if(|(next, event)| event.is_ok() && may_join(next) && is_later(*next, &run))
            {
                run.push((next, event));
            }
            self.publish_run(client, &run, output).await?;
        }
        if self.released.is_empty() {
            return Ok(());
        }
        let released = std::mem::take(&mut self.released).into_iter();
        let answers = Vec::from_iter(released.map(|id| match self.kept.unreleased.remove(&id.value()) {
            Some(_) => v5::Pubcomp::new_success(id),
            None => v5::Pubcomp::new(id, PubcompReasonCode::PacketIdentifierNotFound),
        }));
        // Stored first, or after a crash a new message with one of these ids would pass for a repeat.
        if let Some(storing) = self.store(client) {
            storing.await?;
        }
        answers.into_iter().for_each(|answer| output.answer(answer));
        Ok(())
    }

    fn is_repeat(&self, id: QosPid) -> bool {
        matches!(id, QosPid::Level2(id) if self.kept.unreleased.contains_key(&id.value()))
    }

    /// The change is made at once, and so is stored no later than the events that follow it.
    fn store(&self, client: &Client) -> Option<impl Future<Output = crate::broker::Result<()>> + use<>> {
        let session = self.session.as_ref().filter(|_| client.is_durable)?;
        Some(session.set_attachment(to_attachment(&self.kept)))
    }

    /// Publishes messages of one QoS. If they are refused together, each gets its own chance.
    async fn publish_run(
        &mut self,
        client: &Client,
        run: &[(QosPid, Event)],
        output: &mut Output,
    ) -> Result<(), Refusal> {
        let outcome = self.publish(client, run).await;
        let is_shared = run.len() == 1 || outcome.as_ref().err().is_none_or(Refusal::ends_connection);
        for one in run {
            let own = if is_shared {
                outcome.clone()
            } else {
                self.publish(client, std::slice::from_ref(one)).await
            };
            self.conclude(client, one.0, own, output)?;
        }
        Ok(())
    }

    pub async fn publish(&mut self, client: &Client, run: &[(QosPid, Event)]) -> Result<(), Refusal> {
        client.check(Side::Supplier)?;
        self.open(client).await?;
        let mut first = None;
        for (id, _) in run {
            let QosPid::Level2(id) = id else { break };
            let number = self.kept.unreleased.entry(id.value()).or_insert_with(|| {
                self.last_number += 1;
                self.last_number
            });
            first.get_or_insert(*number);
        }
        drop(first.and_then(|_| self.store(client)));
        let storage = run.first().filter(|(id, _)| id.qos() == QoS::Level0).map(|_| Storage::Volatile);
        let events = run.iter().map(|(_, event)| event.clone()).collect();
        let session = self.session.as_ref().ok_or(crate::broker::Error::Gone)?;
        let published = session.publish(events, storage, first.map(|first| Numbering { first, requires: 0 }));
        Ok(published.await.map(drop).map_err(|error| session.explain(error))?)
    }

    fn conclude(
        &mut self,
        client: &Client,
        id: QosPid,
        outcome: Result<(), Refusal>,
        output: &mut Output,
    ) -> Result<(), Refusal> {
        let (code, reason_string) = match outcome {
            Ok(()) => (0, None),
            // MQTT 3.1.1 has no other way to say no.
            Err(refusal) if refusal.ends_connection() || id.pid().is_some() && !output.is_version_5 => {
                return Err(refusal);
            }
            Err(refusal) => {
                self.refusals += 1;
                if self.refusals.is_power_of_two() {
                    let (channel, total) = (client.channel.id(), self.refusals);
                    warn!(
                        channel,
                        client = &*client.id,
                        cause = refusal.cause,
                        total,
                        "MQTT message refused"
                    );
                }
                if let QosPid::Level2(id) = id
                    && self.kept.unreleased.remove(&id.value()).is_some()
                {
                    drop(self.store(client));
                }
                (refusal.code as u8, output.cause(&refusal, 0))
            }
        };
        match id {
            QosPid::Level0 => {}
            QosPid::Level1(id) => {
                let code =
                    PubackReasonCode::from_u8(code).unwrap_or(PubackReasonCode::ImplementationSpecificError);
                let mut answer = v5::Puback::new(id, code);
                answer.properties.reason_string = reason_string;
                output.answer(answer);
            }
            QosPid::Level2(id) => {
                let code =
                    PubrecReasonCode::from_u8(code).unwrap_or(PubrecReasonCode::ImplementationSpecificError);
                let mut answer = v5::Pubrec::new(id, code);
                answer.properties.reason_string = reason_string;
                output.answer(answer);
            }
        }
        Ok(())
    }
}

/// Rising ids show that a run of QoS 2 has no message twice.
fn is_later(next: QosPid, run: &[(QosPid, Event)]) -> bool {
    match (next, run.last()) {
        (QosPid::Level2(next), Some((QosPid::Level2(last), _))) => next > *last,
        _ => true,
    }
}

pub(super) fn convert(client: &Client, message: &Publish) -> Result<Event, Refusal> {
    if &*message.topic_name == LOSS_TOPIC {
        return Err(Code::NotAuthorized.because(format_args!("only the service publishes on {LOSS_TOPIC}")));
    }
    long_work_if(message.payload.len() > LARGE_PAYLOAD_BYTES, || {
        event_of(message, &client.channel.broker().shapes())
    })
}
