//! What a consumer is handed.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::acknowledgements::{DeliveryId, Verdict};
use super::inbox::Inbox;
use crate::cdr::Reader;
use crate::client::{Error, Result};
use crate::data::{self, Contents};
use crate::model::{Encoding, Utc};
use crate::native::wire;

/// One entry of a consumer's stream.
#[derive(Debug)]
#[non_exhaustive]
pub enum Delivery {
    /// An event.
    Event(Event),
    /// Events that the consumer should have had, and will not get.
    Loss(Loss),
}

impl Delivery {
    /// Whose event or events these are.
    pub fn source(&self) -> &Source {
        match self {
            Self::Event(event) => &event.source,
            Self::Loss(loss) => &loss.source,
        }
    }

    /// The event, unless this is a notice.
    pub fn into_event(self) -> Option<Event> {
        if let Self::Event(event) = self { Some(event) } else { None }
    }
}

/// A native publisher or a CORBA supplier. Each numbers its events by itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source(pub(super) Arc<wire::Source>);

impl Source {
    /// The service's number for it, which no other source has.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// A name for people. A native publisher's is its client id.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// False only in a [`Loss`] of events whose source nobody knows. Its id is then 0.
    pub fn is_known(&self) -> bool {
        self.0.id != 0
    }
}

/// Notice that events expired, were discarded or were missed. Those that a filter passed over are not lost.
///
/// It prints as a sentence for a log, such as `lost 3 from pump (1 to 3): overflow`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// Whose events they were, if that [is known](Source::is_known).
    pub source: Source,
    /// The sequence numbers of the first and the last, or `0..=0` if they are not known.
    pub sequences: RangeInclusive<u64>,
    /// How many were lost, or 0 if nobody can tell. Others in the range may have been delivered or filtered out.
    pub count: u64,
    /// Such as `expired`, `overflow` or `rejected`. It is `disconnected` if the consumer's state ended with its
    /// connection, so that nothing was queued until it came back, and `not_kept` if it asked for a part of the past
    /// that the channel no longer has.
    pub reason: String,
}

impl Loss {
    pub(super) fn of_unknown_events(reason: &str) -> Self {
        let source = Source(Arc::new(wire::Source { id: 0, name: String::new() }));
        Self { source, sequences: 0..=0, count: 0, reason: reason.into() }
    }

    pub(super) fn log(&self) {
        let Self { source, sequences, count, reason } = self;
        tracing::warn!(source = source.name(), ?sequences, count, reason, "events were lost");
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, sequences, count, reason } = self;
        match count {
            0 => out.write_str("lost an unknown number of events")?,
            _ => write!(out, "lost {count}")?,
        }
        if source.is_known() {
            write!(out, " from {}", source.name())?;
        }
        if *sequences.end() > 0 {
            write!(out, " ({} to {})", sequences.start(), sequences.end())?;
        }
        write!(out, ": {reason}")
    }
}

/// An event that has been delivered. Its contents are decoded when they are asked for.
pub struct Event {
    pub(super) bytes: Bytes,
    pub(super) source: Source,
    pub(super) delivery: DeliveryId,
    pub(super) tag: u64,
    /// In ticks, as [`Utc`] counts.
    pub(super) time: u64,
    /// `None` for an event that was only read, and needs no answer.
    pub(super) inbox: Option<Arc<Inbox>>,
}

impl Event {
    /// The data: the event's filterable fields if it has any, and otherwise its body.
    pub fn data<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(|contents| contents.data())
    }

    /// `remainder_of_body`, for a CORBA supplier's event that has both fields and a body.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(|contents| contents.body())
    }

    /// The variable header, as a struct or a map.
    pub fn header<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(|contents| contents.header())
    }

    /// The domain of the event's type.
    pub fn domain(&self) -> &str {
        self.header_text(0)
    }

    /// The name of the event's type. That of a CORBA supplier's plain any is `%ANY`.
    pub fn type_name(&self) -> &str {
        self.header_text(1)
    }

    /// The event's own name, often empty.
    pub fn name(&self) -> &str {
        self.header_text(2)
    }

    /// Who published it.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Its number among its source's events. Numbers rise, but skip filtered events, and may jump
    /// after a crash of the service.
    pub fn sequence(&self) -> u64 {
        self.delivery.sequence
    }

    /// When the channel accepted it.
    pub fn time(&self) -> SystemTime {
        Utc(self.time).into()
    }

    /// Its place in the channel, which [`StartFrom::Position`](crate::client::StartFrom::Position) takes.
    /// Positions rise with the time of arrival, and may skip numbers.
    pub fn position(&self) -> u64 {
        self.delivery.position
    }

    /// Whether the service had it on disk.
    pub fn is_guaranteed(&self) -> bool {
        self.delivery.guaranteed
    }

    /// Whether it may have been delivered before: to a session that did not acknowledge it, or just before a
    /// crash of the service.
    pub fn is_redelivered(&self) -> bool {
        self.delivery.redelivered
    }

    /// Acknowledges the event, which takes it off the queue. Only the first verdict on an event counts.
    pub fn ack(&self) {
        self.settle(Verdict::Ack);
    }

    /// Acknowledges the event and all that the consumer took before it.
    pub fn ack_through(&self) {
        self.settle(Verdict::AckThrough);
    }

    /// Returns the event to the queue. After `MaxEventRetries` rejections it becomes a dead letter.
    pub fn reject(&self) {
        self.settle(Verdict::Reject);
    }

    fn settle(&self, verdict: Verdict) {
        self.inbox.iter().for_each(|inbox| inbox.settle(self.tag, verdict));
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Contents) -> Result<T, data::Error>) -> Result<T> {
        Contents::from_native(&self.bytes).and_then(|contents| read(&contents)).map_err(|error| {
            Error::Data(format!(
                "an event of type {}/{} cannot be read: {error}",
                self.domain(),
                self.type_name()
            ))
        })
    }

    /// A structured event starts with three strings.
    fn header_text(&self, index: usize) -> &str {
        let mut reader = Reader::new(&self.bytes, Encoding::NATIVE);
        let text = std::iter::from_fn(|| reader.string_bytes().ok()).nth(index);
        text.and_then(|text| str::from_utf8(text).ok()).unwrap_or_default()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Event")
            .field("domain", &self.domain())
            .field("type_name", &self.type_name())
            .field("source", &self.source.name())
            .field("sequence", &self.sequence())
            .finish_non_exhaustive()
    }
}
