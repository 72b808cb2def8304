//! Writes packets.

use std::io;
use std::sync::Arc;

use mqtt_proto::v5::{self, Packet, PublishProperties};
use mqtt_proto::{Encodable, QosPid};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::version_3;
use crate::broker::Charge;
use crate::mqtt::message::Message;
use crate::mqtt::refusal::Refusal;

/// The most that MQTT's length field can say.
const LARGEST_PACKET_BYTES: usize = (1 << 28) - 1;
const MESSAGE_EXPIRY: u8 = 0x02;
const SUBSCRIPTION_ID: u8 = 0x0b;

pub(in crate::mqtt) struct Output {
    bytes: Vec<u8>,
    written: usize,
    /// How many of the bytes are answers, which the client makes the service hold by not reading.
    pub answer_bytes: usize,
    pub charge: Option<Charge>,
    pub is_version_5: bool,
    max_packet_bytes: usize,
    wants_causes: bool,
}

/// What differs between the copies of one message.
pub(in crate::mqtt) struct Sending<'a> {
    pub id: QosPid,
    pub is_repeat: bool,
    pub is_retained: bool,
    pub expires_in: Option<u32>,
    pub subscription_ids: &'a [u32],
}

fn put_number(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn number_bytes(number: usize) -> usize {
    number.max(1).ilog2() as usize / 7 + 1
}

/// The properties without their length, so that a copy's own can follow.
pub(in crate::mqtt) fn encode_properties(properties: &PublishProperties) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    properties.encode(&mut bytes).map_err(|cause| cause.to_string())?;
    bytes.drain(..=bytes.iter().position(|&digit| digit < 0x80).unwrap_or(0));
    Ok(bytes)
}

impl Output {
    pub fn new() -> Self {
        let (bytes, written, answer_bytes, charge, is_version_5) = Default::default();
        Self {
            bytes,
            written,
            answer_bytes,
            charge,
            is_version_5,
            max_packet_bytes: LARGEST_PACKET_BYTES,
            wants_causes: true,
        }
    }

    pub fn follow(&mut self, wishes: &v5::ConnectProperties) {
        self.max_packet_bytes =
            wishes.max_packet_size.map_or(usize::MAX, |most| most as usize).min(LARGEST_PACKET_BYTES);
        self.wants_causes = wishes.request_problem_info != Some(false);
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Writes all that there is. It is safe to cancel.
    pub async fn write_to(&mut self, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        while self.written < self.bytes.len() {
            match stream.write(&self.bytes[self.written..]).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => self.written += count,
            }
        }
        stream.flush().await?;
        (self.bytes, self.written, self.answer_bytes, self.charge) = Default::default();
        Ok(())
    }

    pub fn answer(&mut self, packet: impl Into<Packet>) {
        let encoded = match (packet.into(), self.is_version_5) {
            (packet, true) => packet.encode().ok(),
            (packet, false) => version_3::downgrade(&packet).and_then(|old| old.encode().ok()),
        };
        if let Some(bytes) =
            encoded.as_ref().map(AsRef::as_ref).filter(|bytes| bytes.len() <= self.max_packet_bytes)
        {
            self.bytes.extend_from_slice(bytes);
            self.answer_bytes += bytes.len();
        }
    }

    /// A refusal's words, if they fit a packet that has `other_bytes` besides.
    pub fn last_words(&self, refusal: &Refusal, other_bytes: usize) -> Option<Arc<str>> {
        (refusal.cause.len() + other_bytes + 16 <= self.max_packet_bytes)
            .then(|| refusal.cause.as_str().into())
    }

    /// The same for an acknowledgement, in which a client can do without them.
    pub fn cause(&self, refusal: &Refusal, other_bytes: usize) -> Option<Arc<str>> {
        self.last_words(refusal, other_bytes).filter(|_| self.wants_causes)
    }

    /// The codec's PUBLISH has room for only one subscription identifier, and would copy the message twice.
    pub fn publish(&mut self, message: &Message<'_>, sending: Sending<'_>) -> Result<(), String> {
        let Sending { id, is_repeat, is_retained, expires_in, subscription_ids } = sending;
        let id_bytes: usize = subscription_ids.iter().map(|&id| 1 + number_bytes(id as usize)).sum();
        let properties = message.properties.len() + expires_in.map_or(0, |_| 5) + id_bytes;
        let length = (2 + message.topic.len() + id.pid().map_or(0, |_| 2) + message.payload.len())
            + if self.is_version_5 { number_bytes(properties) + properties } else { 0 };
        let (total, out) = (1 + number_bytes(length) + length, &mut self.bytes);
        if total > self.max_packet_bytes {
            return Err(format!(
                "its packet has {total} bytes, and the client takes {}",
                self.max_packet_bytes
            ));
        }
        out.reserve(total);
        out.push(
            0x30 | u8::from(is_repeat && id.pid().is_some()) << 3
                | (id.qos() as u8) << 1
                | u8::from(is_retained),
        );
        put_number(out, length);
        out.extend((message.topic.len() as u16).to_be_bytes());
        out.extend_from_slice(message.topic);
        out.extend(id.pid().into_iter().flat_map(|id| id.value().to_be_bytes()));
        if self.is_version_5 {
            put_number(out, properties);
            out.extend_from_slice(message.properties);
            if let Some(seconds) = expires_in {
                out.push(MESSAGE_EXPIRY);
                out.extend(seconds.to_be_bytes());
            }
            for &id in subscription_ids {
                out.push(SUBSCRIPTION_ID);
                put_number(out, id as usize);
            }
        }
        out.extend_from_slice(message.payload);
        Ok(())
    }
}
