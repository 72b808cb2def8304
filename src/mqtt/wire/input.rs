//! Reads packets, and checks what the codec does not.

use std::io;

use bytes::{Buf, BytesMut};
use mqtt_proto::v5::{self, Packet, UserProperty};
use mqtt_proto::{PollHeader, Protocol, QosPid, v3};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::version_3;
use crate::mqtt::refusal::{Code, Refusal};

/// Room for a will, a user name and a password of the largest size.
const MAX_CONNECT_BYTES: usize = 512 << 10;
/// The buffer follows the traffic between these, so that an idle connection holds little.
const READ_BYTES: (usize, usize) = (256, 64 << 10);
const CONNECT: u8 = 0x10;

pub(in crate::mqtt) struct Input {
    buffer: BytesMut,
    read_bytes: usize,
    /// The size of the packet that was given last, which is still in the buffer.
    last_packet_bytes: usize,
    pub max_packet_bytes: usize,
    /// `None` until CONNECT has told.
    pub protocol: Option<Protocol>,
}

fn malformed(cause: impl std::fmt::Display) -> Refusal {
    let cause = cause.to_string();
    Code::Malformed
        .because(format_args!("a malformed packet: {}", cause.trim_start_matches("common error of v3/v5: ")))
}

impl Input {
    pub fn new() -> Self {
        let buffer = BytesMut::new();
        Self {
            buffer,
            read_bytes: READ_BYTES.0,
            last_packet_bytes: 0,
            max_packet_bytes: MAX_CONNECT_BYTES,
            protocol: None,
        }
    }

    /// Reads once. It is safe to cancel.
    pub async fn fill(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        if self.buffer.is_empty() && self.buffer.try_reclaim(2 * self.read_bytes + 1) {
            self.buffer = BytesMut::new();
        }
        self.buffer.reserve(self.read_bytes);
        let count = stream.read_buf(&mut self.buffer).await?;
        self.read_bytes = (2 * count).clamp(READ_BYTES.0, READ_BYTES.1);
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    pub fn is_mid_packet(&self) -> bool {
        self.buffer.len() > self.last_packet_bytes
    }

    /// The packet that was given last, and what has been read beyond it.
    pub fn since_last_packet(&self) -> &[u8] {
        &self.buffer
    }

    pub fn next(&mut self) -> Result<Option<Packet>, Refusal> {
        self.buffer.advance(std::mem::take(&mut self.last_packet_bytes));
        let Some((&first, rest)) = self.buffer.split_first() else { return Ok(None) };
        if (first == CONNECT) != self.protocol.is_none() {
            return Err(Code::ProtocolError.because("CONNECT must be the first packet, and come only once"));
        }
        let Some(digits) = rest.iter().take(4).position(|&digit| digit < 0x80).map(|last| &rest[..=last])
        else {
            return if rest.len() < 4 { Ok(None) } else { Err(malformed("its length has over four bytes")) };
        };
        let length = digits.iter().rev().fold(0, |sum, digit| sum << 7 | usize::from(digit & 0x7f));
        let (start, limit) = (1 + digits.len(), self.max_packet_bytes);
        if start + length > limit {
            return Err(Code::TooLarge.because(format_args!("a packet may have at most {limit} bytes")));
        }
        let Some(body) = self.buffer.get(start..start + length) else { return Ok(None) };
        let protocol = match self.protocol {
            Some(known) => known,
            None => *self.protocol.insert(protocol_of(body)?),
        };
        let packet = match protocol {
            Protocol::V500 => decode::<v5::Header>(first, body)?,
            _ => version_3::upgrade(decode::<v3::Header>(first, body)?)?,
        };
        self.last_packet_bytes = start + length;
        check(&packet).map(|()| Some(packet))
    }
}

fn protocol_of(connect: &[u8]) -> Result<Protocol, Refusal> {
    const WILL: u8 = 0x04;
    const WILL_RETAIN: u8 = 0x20;
    let mut end = 0;
    match Protocol::decode(connect, &mut end) {
        Ok(_) if connect.get(end).is_some_and(|flags| flags & (WILL | WILL_RETAIN) == WILL_RETAIN) => {
            Err(malformed("it retains a will that it does not have"))
        }
        Ok(protocol) => Ok(protocol),
        Err(mqtt_proto::Error::InvalidProtocol(name, level)) if &*name == "MQTT" => {
            Err(Code::UnsupportedVersion.because(format_args!("there is no MQTT of level {level}")))
        }
        Err(_) => Err(malformed("it is not MQTT")),
    }
}

fn decode<H: PollHeader<Error: std::fmt::Display>>(first: u8, body: &[u8]) -> Result<H::Packet, Refusal> {
    let (length, mut end) = (body.len() as u32, 0);
    let header = H::new_with(first, length, length).map_err(malformed)?;
    let packet = header.build_empty_packet().map_or_else(|| header.decode_buffer(body, &mut end), Ok);
    Some(packet.map_err(malformed)?).filter(|_| end == body.len()).ok_or_else(|| malformed("it is too long"))
}

fn check(packet: &Packet) -> Result<(), Refusal> {
    let is_text = |text: &str| !text.contains('\0');
    let are_texts = |all: &[UserProperty]| all.iter().all(|one| is_text(&one.name) && is_text(&one.value));
    let (is_legal, has_texts) = match packet {
        Packet::Connect(v5::Connect { properties, client_id, username, last_will, .. }) => (
            properties.receive_max != Some(0)
                && properties.max_packet_size != Some(0)
                && last_will.as_ref().is_none_or(|will| !will.topic_name.is_empty()),
            is_text(client_id)
                && username.as_deref().is_none_or(is_text)
                && last_will.as_ref().map(|will| &will.properties).is_none_or(|will| {
                    are_texts(&will.user_properties) && will.content_type.as_deref().is_none_or(is_text)
                }),
        ),
        Packet::Publish(v5::Publish { properties, dup, qos_pid, .. }) => (
            properties.subscription_id.is_none() && !(*dup && *qos_pid == QosPid::Level0),
            are_texts(&properties.user_properties) && properties.content_type.as_deref().is_none_or(is_text),
        ),
        Packet::Subscribe(v5::Subscribe { properties, topics, .. }) => (
            properties.subscription_id.is_none_or(|id| id.value() > 0)
                && !topics.iter().any(|(filter, options)| filter.is_shared() && options.no_local),
            are_texts(&properties.user_properties),
        ),
        _ => (true, true),
    };
    match (is_legal, has_texts) {
        (true, true) => Ok(()),
        (_, false) => Err(malformed("a string holds the null character")),
        _ => {
            Err(Code::ProtocolError
                .because(format_args!("{} has a value that MQTT forbids", packet.get_type())))
        }
    }
}
