//! One event, before it has its data.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::storage::Storage;
use super::{Outbox, Outcome, Receipt};
use crate::cdr::Writer;
use crate::client::{Error, Result};
use crate::data::{self, Header};
use crate::model::{Any, Property, TimeT, Utc};
use crate::native::wire::{MAX_PAYLOAD_BYTES, put_event};

/// An encoding buffer that has grown beyond this is not kept.
const MAX_KEPT_BYTES: usize = 64 << 10;

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// An event that lacks only its data. It comes from [`Publisher::event`](super::Publisher::event).
#[must_use]
pub struct Draft<'a> {
    outbox: &'a Outbox,
    event_type: &'a str,
    name: &'a str,
    storage: Storage,
    properties: Vec<Property>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(outbox: &'a Outbox, event_type: &'a str, storage: Storage) -> Self {
        Self { outbox, event_type, name: "", storage, properties: Vec::new() }
    }

    /// The service writes the event to disk before it answers.
    pub fn guaranteed(mut self) -> Self {
        self.storage = Storage::Guaranteed;
        self
    }

    /// The service keeps the event in memory only, unless its type is declared Guaranteed.
    pub fn volatile(mut self) -> Self {
        self.storage = Storage::Volatile;
        self
    }

    /// The event's own name, which filters know as `$event_name`.
    pub fn name(mut self, name: &'a str) -> Self {
        self.name = name;
        self
    }

    /// By default, events of a higher priority are delivered first.
    pub fn priority(self, priority: i16) -> Self {
        self.with("Priority", priority.max(-i16::MAX))
    }

    /// The event expires this long after it reaches the service.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with("Timeout", TimeT::from(timeout))
    }

    /// The event is held back until then.
    pub fn start_time(self, time: SystemTime) -> Self {
        self.with("StartTime", Utc::from(time))
    }

    /// The event expires then.
    pub fn stop_time(self, time: SystemTime) -> Self {
        self.with("StopTime", Utc::from(time))
    }

    /// Publishes it as [`Publisher::publish`](super::Publisher::publish) does.
    pub async fn publish(self, data: &(impl Serialize + ?Sized)) -> Result<Outcome> {
        self.submit(data, false).await?.await
    }

    /// Sends it as [`Publisher::send`](super::Publisher::send) does.
    pub async fn send(self, data: &(impl Serialize + ?Sized)) -> Result<Receipt> {
        self.submit(data, true).await
    }

    fn with(mut self, name: &str, value: impl Into<Any>) -> Self {
        self.properties.retain(|property| property.name != name);
        self.properties.push(Property::new(name, value));
        self
    }

    async fn submit(self, data: &(impl Serialize + ?Sized), detached: bool) -> Result<Receipt> {
        let (domain, type_name) = self.event_type.split_once('/').unwrap_or(("", self.event_type));
        let header = Header { domain, type_name, name: self.name, properties: &self.properties };
        let write = |out: &mut Writer| data::write_event(out, header, data);
        self.push(write, detached).await
    }

    #[cfg(feature = "server")]
    pub(super) async fn send_encoded(self, event: &[u8]) -> Result<Receipt> {
        let write = |out: &mut Writer| {
            out.raw(event);
            Ok(())
        };
        self.push(write, true).await
    }

    async fn push(
        &self,
        write: impl FnOnce(&mut Writer) -> Result<(), data::Error>,
        detached: bool,
    ) -> Result<Receipt> {
        let mut event = SCRATCH.take();
        event.clear();
        put_event(&mut event, write)
            .map_err(|error| Error::Data(format!("the data cannot be published: {error}")))?;
        if event.len() > MAX_PAYLOAD_BYTES {
            return Err(Error::too_large(event.len(), MAX_PAYLOAD_BYTES));
        }
        let receipt = self.outbox.push(self.event_type, self.storage, &event, detached).await;
        if event.capacity() <= MAX_KEPT_BYTES {
            SCRATCH.set(event);
        }
        receipt
    }
}
