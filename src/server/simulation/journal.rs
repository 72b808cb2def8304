//! What the clients did and saw, in order. The verdict rests on this and the plan alone.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::plan::Plan;

pub(super) const EVENT_TYPE: (&str, &str) = ("Plant", "Valve");

/// A publisher's place among the plan's clients, and the event's among that one's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EventId {
    pub publisher: usize,
    pub number: usize,
}

/// An event in the terms that all protocols share.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Contents {
    pub event_type: String,
    pub data: Value,
    pub body: Value,
}

impl Contents {
    pub fn of(plan: &Plan, id @ EventId { publisher, number }: EventId) -> Self {
        let client = &plan.clients[publisher];
        let valve = if number % 2 == 0 { json!({"open": 7}) } else { json!({"shut": 7}) };
        let colour = client.events[number].colour;
        Self {
            event_type: format!("{}/{}", EVENT_TYPE.0, EVENT_TYPE.1),
            data: json!({"publisher": publisher, "number": number, "colour": colour, "valve": valve, "place": "Zürich"}),
            // Only CORBA can send both fields and a body.
            body: if client.role.is_corba { json!(format!("{id:?}")) } else { Value::Null },
        }
    }

    /// From either form that HTTP gives.
    pub fn from_json(event: &Value) -> Self {
        let event_type = event["type"].as_str().unwrap_or_default().into();
        let body = event["eventbody"].as_str().and_then(|text| serde_json::from_str(text).ok());
        Self { event_type, data: event["data"].clone(), body: body.unwrap_or_else(|| event["body"].clone()) }
    }

    pub fn id(&self) -> Option<EventId> {
        let number = |name: &str| Some(self.data[name].as_u64()? as usize);
        Some(EventId { publisher: number("publisher")?, number: number("number")? })
    }
}

/// A consumer's place among the plan's clients, and how many subscriptions it had begun before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SubscriptionId {
    pub consumer: usize,
    pub count: usize,
}

#[derive(Debug)]
pub(super) enum Observation {
    Offered(EventId),
    /// Sent again, with nothing by which the service could know it for a repeat.
    Resent(EventId),
    Accepted(EventId),
    Seen(SubscriptionId, Seen),
}

#[derive(Debug)]
pub(super) enum Seen {
    /// The client is about to ask for the subscription.
    Begun,
    /// The service has confirmed the subscription.
    Subscribed,
    /// With its mark as a repeat, if the protocol has one.
    Event(Contents, Option<bool>),
    /// A loss notice, with its count if it has one.
    Loss(Option<u64>),
    /// A CORBA pull failed, and its reply may have held an event.
    FailedPull,
    /// The service said that the subscription is gone.
    Ended,
}

#[derive(Clone)]
pub(super) struct Journal {
    pub began: Instant,
    entries: Arc<Mutex<Vec<Observation>>>,
}

impl Journal {
    pub fn begin() -> Self {
        Self { began: Instant::now(), entries: Arc::default() }
    }

    pub fn record(&self, entry: Observation) {
        self.remark(&entry);
        self.entries.lock().push(entry);
    }

    /// For the reader of a replay alone.
    pub fn remark(&self, what: &dyn std::fmt::Debug) {
        tracing::info!("{:.3} {what:?}", self.began.elapsed().as_secs_f64());
    }

    pub fn entries(&self) -> MutexGuard<'_, Vec<Observation>> {
        self.entries.lock()
    }
}
