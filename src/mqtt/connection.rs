//! A connection after CONNACK: one loop that reads packets, takes events and writes, and what follows its end.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use mqtt_proto::QosPid;
use mqtt_proto::v5::{self, DisconnectReasonCode, Packet};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::client::Client;
use super::delivering::Consumer;
use super::presence::Claim;
use super::publishing::Publisher;
use super::refusal::{Code, Refusal};
use super::wire::{Input, Output};
use crate::broker::{Error, Session};
use crate::model::Event;
use crate::net::{Connection, ReadHalf, WriteHalf};

/// With this many bytes of answers unwritten, no more packets are read.
const MAX_ANSWER_BYTES: usize = 256 << 10;
/// How long a client gets to read our last words and close its side.
const LINGER: Duration = Duration::from_secs(1);
/// For a connection that has no keep-alive.
const LONG_SILENCE: Duration = Duration::from_secs(3600);

pub(super) struct Link {
    pub read: ReadHalf,
    pub write: WriteHalf,
    pub input: Input,
    pub output: Output,
    pub connection: Connection,
}

pub(super) struct Will {
    pub message: (QosPid, Event),
    /// In seconds.
    pub delay: u32,
}

pub(super) struct Parts {
    pub client: Client,
    pub consumer: Consumer,
    pub publisher: Publisher,
    pub claim: Claim,
    pub will: Option<Box<Will>>,
    /// How long it may be silent.
    pub patience: Option<Duration>,
}

pub(super) struct Conversation {
    link: Link,
    parts: Parts,
}

pub(super) enum End {
    /// The client sent DISCONNECT.
    Orderly,
    Lost,
    Announced(Refusal),
}

impl From<Refusal> for End {
    fn from(refusal: Refusal) -> Self {
        Self::Announced(refusal)
    }
}

impl Link {
    /// Closing with unread input would reset the connection, and the client might never see why it was ended.
    pub async fn say_last_words(&mut self) {
        let farewell = async {
            self.output.write_to(&mut self.write).await?;
            self.write.shutdown().await?;
            tokio::io::copy(&mut self.read, &mut tokio::io::sink()).await
        };
        timeout(LINGER, farewell).await.ok();
    }
}

async fn publisher_ended(session: Option<&Session>) -> Error {
    let Some(session) = session else { return std::future::pending().await };
    loop {
        tokio::select! {
            reason = session.ended() => return Error::Ended(reason),
            () = session.probed() => session.confirm_alive(),
        }
    }
}

impl Conversation {
    pub fn new(link: Link, parts: Parts) -> Self {
        Self { link, parts }
    }

    pub async fn run(&mut self) -> End {
        let (shutdown, takeover) =
            (self.link.connection.shutdown.clone(), self.parts.claim.takeover().clone());
        let cut = CancellationToken::new();
        tokio::select! {
            biased;
            Err(end) = self.converse(&cut) => end,
            () = shutdown.cancelled() => Refusal::from(Error::ShuttingDown).into(),
            () = takeover.cancelled() => Code::TakenOver.because("another connection has its client id").into(),
            () = cut.cancelled() => End::Lost,
        }
    }

    async fn converse(&mut self, cut: &CancellationToken) -> Result<(), End> {
        let mut last_heard = Instant::now();
        let mut silence = pin!(sleep_until(last_heard));
        loop {
            while self.link.output.answer_bytes < MAX_ANSWER_BYTES
                && let Some(packet) = self.link.input.next()?
            {
                if let Some(rare) = self.handle(packet)? {
                    Box::pin(self.handle_in_order(rare)).await?;
                }
            }
            let Self { link: Link { read, write, input, output, connection }, parts } = self;
            let Parts { client, consumer, publisher, patience, .. } = parts;
            if publisher.has_work() {
                Box::pin(publisher.flush(client, output)).await?;
            }
            consumer.proceed(client, output).await?;
            let (has_output, may_read) = (output.len() > 0, output.answer_bytes < MAX_ANSWER_BYTES);
            output.charge.iter_mut().for_each(|charge| charge.cuts(cut));
            let stall = (input.is_mid_packet() && !has_output).then_some(connection.request_timeout);
            let limit = patience.iter().copied().chain(stall).min();
            let patience = limit.unwrap_or(LONG_SILENCE);
            if silence.deadline() > last_heard + patience {
                silence.as_mut().reset(last_heard + patience);
            }
            let reads_on = !has_output && consumer.has_past_to_read();
            tokio::select! {
                written = output.write_to(write), if has_output => written.or(Err(End::Lost))?,
                filled = input.fill(read), if may_read => {
                    filled.or(Err(End::Lost))?;
                    last_heard = Instant::now();
                }
                taken = consumer.take(!has_output) => {
                    if consumer.send_taken(taken.map_err(Refusal::from)?, client, output)? {
                        tokio::task::yield_now().await;
                    }
                }
                error = publisher_ended(publisher.session()) => return Err(Refusal::from(error).into()),
                () = std::future::ready(()), if reads_on => {}
                () = &mut silence => {
                    if last_heard + patience > Instant::now() {
                        silence.as_mut().reset(last_heard + patience);
                    } else if limit.is_none() {
                        last_heard = Instant::now();
                    } else if may_read && let Some(filled) = input.fill(read).now_or_never() {
                        // The service itself was too busy to listen.
                        filled.or(Err(End::Lost))?;
                        last_heard = Instant::now();
                    } else {
                        return Err(Code::KeepAliveTimeout.because("the client has been silent for too long").into());
                    }
                }
            }
        }
    }

    /// Deals with a packet that needs no waiting, and gives any other back.
    fn handle(&mut self, packet: Packet) -> Result<Option<Box<Packet>>, Refusal> {
        let (Parts { client, consumer, publisher, .. }, output) = (&mut self.parts, &mut self.link.output);
        match packet {
            Packet::Publish(message) => publisher.accept(client, message)?,
            Packet::Pubrel(release) => publisher.release(release.pid),
            Packet::Puback(answer) => consumer.acknowledged(answer.pid),
            Packet::Pubrec(answer) if answer.reason_code as u8 >= 0x80 => consumer.acknowledged(answer.pid),
            Packet::Pubrec(answer) => consumer.received(answer.pid, output)?,
            Packet::Pubcomp(answer) => consumer.completed(answer.pid),
            other => return Ok(Some(other.into())),
        }
        Ok(None)
    }

    /// Deals with a packet after all the messages that came before it.
    async fn handle_in_order(&mut self, packet: Box<Packet>) -> Result<(), End> {
        let (Parts { client, consumer, publisher, will, .. }, output) =
            (&mut self.parts, &mut self.link.output);
        publisher.flush(client, output).await?;
        match *packet {
            Packet::Pingreq => output.answer(Packet::Pingresp),
            Packet::Subscribe(request) => consumer.subscribe(client, request, output).await?,
            Packet::Unsubscribe(request) => consumer.unsubscribe(client, request, output).await?,
            Packet::Disconnect(v5::Disconnect { reason_code, properties }) => {
                match properties.session_expiry_interval {
                    Some(1..) if client.expiry == 0 => {
                        return Err(Code::ProtocolError
                            .because("a session that was to end cannot be kept")
                            .into());
                    }
                    Some(asked) => {
                        (client.expiry, client.has_new_expiry) =
                            (client.allowed_expiry(asked), client.is_durable)
                    }
                    None => {}
                }
                will.take_if(|_| reason_code == DisconnectReasonCode::NormalDisconnect);
                return Err(End::Orderly);
            }
            other => {
                return Err(Code::ProtocolError
                    .because(format_args!("a client sent {}", other.get_type()))
                    .into());
            }
        }
        Ok(())
    }

    pub async fn finish(self, end: End) {
        let Self { mut link, mut parts } = self;
        let Parts { client, consumer, publisher, .. } = &mut parts;
        publisher.flush(client, &mut link.output).await.ok();
        if let End::Announced(refusal) = &end {
            if !matches!(refusal.code, Code::ShuttingDown | Code::AdministrativeAction) {
                let (channel, peer) = (client.channel.id(), link.connection.peer);
                warn!(channel, client = &*client.id, %peer, cause = refusal.cause, "MQTT connection closed");
            }
            let code = DisconnectReasonCode::from_u8(refusal.code as u8);
            let mut farewell =
                v5::Disconnect::new(code.unwrap_or(DisconnectReasonCode::ImplementationSpecificError));
            farewell.properties.reason_string = link.output.last_words(refusal, 0);
            link.output.answer(farewell);
        }
        consumer.close(client, matches!(end, End::Orderly)).await;
        // The client is alive for all we know, and the channel takes no events.
        parts.will.take_if(|_| matches!(&end, End::Announced(refusal) if refusal.code == Code::ShuttingDown));
        parts.conclude(matches!(end, End::Orderly)).await;
        if !matches!(end, End::Lost) {
            link.say_last_words().await;
        }
    }
}

impl Parts {
    /// Publishes the will, now or after its delay, and lets go of the client id.
    async fn conclude(self, is_orderly: bool) {
        let Self { client, mut publisher, claim, will, .. } = self;
        let broker = client.channel.broker().clone();
        publisher.forget_ended_session();
        let delay = Duration::from_secs(will.as_ref().map_or(0, |will| will.delay.min(client.expiry)).into());
        if !delay.is_zero() {
            publisher.close(&client).await;
        }
        let concluding = async move {
            let is_called_off = !delay.is_zero()
                && claim.takeover().run_until_cancelled(sleep(delay)).await.is_none()
                && claim.is_resumed();
            if let Some(will) = will.filter(|_| !is_called_off)
                && let Err(refusal) = publisher.publish(&client, &[will.message]).await
            {
                warn!(
                    channel = client.channel.id(),
                    client = &*client.id,
                    cause = refusal.cause,
                    "an MQTT will was refused"
                );
            }
            if is_orderly || client.is_durable {
                publisher.close(&client).await;
            }
            drop((publisher, claim));
        };
        if delay.is_zero() { concluding.await } else { drop(broker.spawn(concluding)) }
    }
}
