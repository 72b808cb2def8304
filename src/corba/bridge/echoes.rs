//! Recognises the events that the bridge sent, when the other service hands them back to its consumer.
//!
//! A mark would change the event, and a plain any has no room for one. So each event that is sent cancels one
//! equal event that arrives. If that was not the echo but a twin, the echo then passes in its place.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cdr::StructuredEvent;
use crate::model::{Event, EventType, Value};

/// An echo that is later than this is taken for a new event.
const MAX_DELAY: Duration = Duration::from_secs(300);
/// So is one that this many events were sent after.
const MAX_AWAITED: usize = 200_000;

/// An event's fingerprint, and its number among those that were sent.
type Sent = (u64, u64);

#[derive(Default)]
pub(super) struct Echoes {
    keys: RandomState,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    count: u64,
    awaited: BTreeSet<Sent>,
    /// Oldest first. It may still list some that have come back.
    history: VecDeque<(Sent, Instant)>,
}

/// Dropping it withdraws the expectation: when in doubt, an event is better repeated than lost.
pub(super) struct Expected<'a>(&'a Echoes, Option<Sent>);

impl Expected<'_> {
    /// The other service has taken the event.
    pub fn confirm(mut self) {
        self.1 = None;
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        if let Some(sent) = self.1 {
            self.0.ledger.lock().awaited.remove(&sent);
        }
    }
}

impl Echoes {
    pub fn expect(&self, event: &Event) -> Expected<'_> {
        let fingerprint = self.fingerprint(event);
        let mut ledger = self.ledger.lock();
        ledger.count += 1;
        let sent = (fingerprint, ledger.count);
        ledger.awaited.insert(sent);
        ledger.history.push_back((sent, Instant::now()));
        ledger.forget_old();
        Expected(self, Some(sent))
    }

    /// Whether this is an echo, which is then no longer awaited.
    pub fn absorb(&self, event: &Event) -> bool {
        if self.ledger.lock().awaited.is_empty() {
            return false;
        }
        let fingerprint = self.fingerprint(event);
        let mut ledger = self.ledger.lock();
        ledger.forget_old();
        let oldest = ledger.awaited.range((fingerprint, 0)..=(fingerprint, u64::MAX)).next().copied();
        oldest.is_some_and(|sent| ledger.awaited.remove(&sent))
    }

    /// For when the proxy that held the echoes is gone.
    pub fn clear(&self) {
        self.ledger.lock().awaited.clear();
    }

    /// Of the values alone, since ORBs change byte order, code sets and TypeCodes on the way.
    fn fingerprint(&self, event: &Event) -> u64 {
        let mut hasher = self.keys.build_hasher();
        let Ok(StructuredEvent { event_type, name, header, data, body }) = StructuredEvent::decode(event)
        else {
            return self.keys.hash_one(event.bytes());
        };
        if event_type.name != EventType::ANY {
            (event_type.domain, event_type.name, name, header.len()).hash(&mut hasher);
            for property in header.iter().chain(&data) {
                property.name.hash(&mut hasher);
                digest(&property.value.value, &mut hasher);
            }
        }
        digest(&body.value, &mut hasher);
        hasher.finish()
    }
}

impl Ledger {
    fn forget_old(&mut self) {
        while let Some(&(sent, at)) = self.history.front()
            && (self.history.len() > MAX_AWAITED || at.elapsed() > MAX_DELAY || !self.awaited.contains(&sent))
        {
            self.history.pop_front();
            self.awaited.remove(&sent);
        }
    }
}

fn digest<H: Hasher>(value: &Value, hasher: &mut H) {
    let value = value.content();
    std::mem::discriminant(value).hash(hasher);
    match value {
        Value::Boolean(flag) => flag.hash(hasher),
        Value::Integer(number) | Value::Fixed { units: number, .. } => number.hash(hasher),
        Value::Float(number) => number.to_bits().hash(hasher),
        Value::Double(number) => number.to_bits().hash(hasher),
        Value::Text(text) => text.hash(hasher),
        Value::Enum { ordinal, .. } => ordinal.hash(hasher),
        Value::Octets(bytes) => bytes.hash(hasher),
        Value::Sequence(items) => {
            items.len().hash(hasher);
            items.iter().for_each(|item| digest(item, hasher));
        }
        Value::Struct(fields) => fields.iter().for_each(|(_, field)| digest(field, hasher)),
        Value::Union { discriminator, member } => {
            digest(discriminator, hasher);
            member.iter().for_each(|member| digest(&member.1, hasher));
        }
        Value::Instance { state, .. } => digest(state, hasher),
        Value::Object(reference) => reference.profiles.hash(hasher),
        Value::Null | Value::Any(_) | Value::TypeCode(_) | Value::Shared(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdr::any_event;
    use crate::model::{Any, TypeCode};

    fn number(value: i32) -> Event {
        any_event(&Any::from(value)).unwrap()
    }

    #[test]
    fn each_event_that_was_taken_cancels_one_equal_event() {
        let echoes = Echoes::default();
        echoes.expect(&number(1)).confirm();
        echoes.expect(&number(1)).confirm();
        drop(echoes.expect(&number(2)));
        assert_eq!(
            [2, 1, 3, 1, 1].map(|value| echoes.absorb(&number(value))),
            [false, true, false, true, false]
        );
    }

    #[test]
    fn an_any_is_recognised_in_taos_wrapping() {
        let echoes = Echoes::default();
        echoes.expect(&number(1)).confirm();
        let body = Any { ty: TypeCode::ANY, value: Value::Any(Box::new(Any::from(1))) };
        let wrapped = StructuredEvent { event_type: EventType::new("*", "%ANY"), body, ..Default::default() };
        assert!(echoes.absorb(&wrapped.encode().unwrap()));
    }

    #[tokio::test(start_paused = true)]
    async fn an_echo_is_awaited_for_a_time_and_a_number_of_events() {
        let echoes = Echoes::default();
        (1..=2).for_each(|value| echoes.expect(&number(value)).confirm());
        tokio::time::advance(MAX_DELAY).await;
        assert!(echoes.absorb(&number(1)));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(!echoes.absorb(&number(2)));

        (3..=4).for_each(|value| echoes.expect(&number(value)).confirm());
        echoes.ledger.lock().history.resize(MAX_AWAITED + 1, ((0, 0), Instant::now()));
        assert_eq!([3, 4].map(|value| echoes.absorb(&number(value))), [false, true]);
    }
}
