//! Recognises the events that the bridge sent, when the other service hands them back to its consumer.
//!
//! A mark would change the event, and a plain any has no room for one. So each event that is sent cancels one
//! equal event that arrives. If that was not the echo but a twin, the echo then passes in its place.
//!
//! Were the echo lost, a twin would be lost for it. So at every sign of that, the echo is no longer awaited.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cdr::{self, Reader, Writer};
use crate::model::{ByteOrder, Encoding, Event, Shape};

/// An echo that is later than this is taken for a new event.
const MAX_DELAY: Duration = Duration::from_secs(300);
/// So is one that this many events were sent after.
const MAX_AWAITED: usize = 200_000;
/// When nothing has arrived for this long, the other service's queue is empty, or lost.
const MAX_SILENCE: Duration = Duration::from_secs(2);
/// How far an echo may fall behind a later one, or behind the opening of a connection.
const MAX_LAG: Duration = Duration::from_millis(250);
/// How many of the other service's connections are remembered.
const MAX_CONNECTIONS: usize = 16;

/// An event's fingerprint, when it was sent, and its number among those that were.
type Sent = (u128, Instant, u64);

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
    history: VecDeque<Sent>,
    last_arrival: Option<Instant>,
    connections: VecDeque<SocketAddr>,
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
        let sent = (fingerprint, Instant::now(), ledger.count);
        ledger.awaited.insert(sent);
        ledger.history.push_back(sent);
        ledger.forget_older_than(MAX_DELAY);
        Expected(self, Some(sent))
    }

    /// Whether this is an echo, which is then no longer awaited.
    pub fn absorb(&self, event: &Event, connection: SocketAddr) -> bool {
        if !self.ledger.lock().note_arrival(connection) {
            return false;
        }
        let fingerprint = self.fingerprint(event);
        let mut ledger = self.ledger.lock();
        let Some(&(_, earliest, _)) = ledger.history.front() else { return false };
        let oldest = ledger.awaited.range((fingerprint, earliest, 0)..).next().copied();
        let Some(sent) = oldest.filter(|sent| sent.0 == fingerprint) else { return false };
        ledger.awaited.remove(&sent);
        ledger.forget_older_than(sent.1.elapsed() + MAX_LAG);
        true
    }

    /// For when the proxy that held the echoes may be gone.
    pub fn clear(&self) {
        self.ledger.lock().awaited.clear();
    }

    /// Of all names, types and values, in one encoding, since ORBs change byte order and code sets on the way.
    fn fingerprint(&self, event: &Event) -> u128 {
        let recode = |event: &Event, order| {
            let encoding = Encoding { order, ..Encoding::NATIVE };
            let mut out = Writer::new(encoding);
            cdr::write_event(&mut out, event, Shape::Structured).ok()?;
            cdr::read_event(&mut Reader::new(out.as_bytes(), encoding), Shape::Structured).ok()
        };
        // A change of byte order rewrites all of it, padding included.
        let recoded = recode(event, ByteOrder::Big).and_then(|event| recode(&event, ByteOrder::Little));
        let bytes = recoded.as_ref().unwrap_or(event).bytes();
        u128::from(self.keys.hash_one((0, bytes))) << 64 | u128::from(self.keys.hash_one((1, bytes)))
    }
}

impl Ledger {
    /// Tells whether any echo is still awaited.
    fn note_arrival(&mut self, connection: SocketAddr) -> bool {
        let is_flowing =
            self.last_arrival.replace(Instant::now()).is_some_and(|at| at.elapsed() <= MAX_SILENCE);
        self.forget_older_than(if is_flowing { MAX_DELAY } else { MAX_SILENCE });
        // The other service may have restarted, too quickly for the bridge to notice.
        if !self.connections.contains(&connection) {
            self.connections.truncate(MAX_CONNECTIONS - 1);
            self.connections.push_front(connection);
            self.forget_older_than(MAX_LAG);
        }
        !self.awaited.is_empty()
    }

    fn forget_older_than(&mut self, age: Duration) {
        while let Some(&sent) = self.history.front()
            && (self.history.len() > MAX_AWAITED || sent.1.elapsed() > age || !self.awaited.contains(&sent))
        {
            self.history.pop_front();
            self.awaited.remove(&sent);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::cdr::{StructuredEvent, any_event};
    use crate::model::{Any, EventType, Property};

    const PEER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 1);

    fn number(value: i32) -> Event {
        any_event(&Any::from(value)).unwrap()
    }

    /// It has sent these, to a service that has called before.
    fn after_sending(values: impl IntoIterator<Item = i32>) -> Echoes {
        let echoes = Echoes::default();
        echoes.absorb(&number(0), PEER);
        values.into_iter().for_each(|value| echoes.expect(&number(value)).confirm());
        echoes
    }

    #[tokio::test(start_paused = true)]
    async fn each_event_that_was_taken_cancels_one_equal_event() {
        let echoes = after_sending([1, 1]);
        drop(echoes.expect(&number(2)));
        let absorbed = [2, 1, 3, 1, 1].map(|value| echoes.absorb(&number(value), PEER));
        assert_eq!(absorbed, [false, true, false, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_that_differs_in_a_name_or_a_type_is_no_echo() {
        let json = |text: &str| {
            let data = serde_json::from_str::<serde_json::Value>(text).unwrap();
            crate::data::event_from_json(Default::default(), &data).unwrap()
        };
        let wrapped = |data| {
            let event_type = EventType::new("", "%ANY");
            StructuredEvent { event_type, data, body: Any::from(7), ..Default::default() }.encode().unwrap()
        };
        let echoes = after_sending([7]);
        echoes.expect(&json(r#"{"valve":{"open":7}}"#)).confirm();
        let absorb = |event: Event| echoes.absorb(&event, PEER);
        assert!(!absorb(json(r#"{"valve":{"close":7}}"#)));
        assert!(!absorb(wrapped(vec![Property::new("unit", Any::from(1))])));
        assert!(!absorb(any_event(&Any::from(7_i16)).unwrap()));
        assert!(absorb(json(r#"{"valve":{"open":7}}"#)) && absorb(wrapped(Vec::new())));
    }

    #[tokio::test(start_paused = true)]
    async fn an_echo_is_given_up_at_any_sign_that_it_was_lost() {
        let silent = after_sending([1]);
        advance(MAX_SILENCE + MAX_LAG).await;
        assert!(!silent.absorb(&number(1), PEER));

        let (overtaken, restarted, slow) = (after_sending([1]), after_sending([1]), after_sending([1]));
        advance(2 * MAX_LAG).await;
        overtaken.expect(&number(2)).confirm();
        assert_eq!([2, 1].map(|value| overtaken.absorb(&number(value), PEER)), [true, false]);
        assert!(!restarted.absorb(&number(1), SocketAddr::new(PEER.ip(), 2)));
        assert!(slow.absorb(&number(1), PEER));
    }

    #[tokio::test(start_paused = true)]
    async fn an_echo_is_awaited_for_a_time_and_a_number_of_events() {
        let echoes = after_sending(1..=2);
        for _ in 0..MAX_DELAY.as_secs() {
            advance(Duration::from_secs(1)).await;
            echoes.absorb(&number(0), PEER);
        }
        assert!(echoes.absorb(&number(1), PEER));
        advance(Duration::from_secs(1)).await;
        assert!(!echoes.absorb(&number(2), PEER));

        (3..=4).for_each(|value| echoes.expect(&number(value)).confirm());
        echoes.ledger.lock().history.resize(MAX_AWAITED + 1, (0, Instant::now(), 0));
        assert_eq!([3, 4].map(|value| echoes.absorb(&number(value), PEER)), [false, true]);
    }
}
