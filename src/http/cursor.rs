//! The `id` of a stream's message. A reader gives it back as `Last-Event-ID`, to say what it has received.

use std::fmt;

use super::error::ApiError;
use crate::model::{Position, Uid};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cursor {
    /// The last event on this connection. While the session lasts, it stands for all that were sent before it.
    pub event: Option<Position>,
    /// How many of the session's loss notices the reader has.
    pub notices: u64,
    /// The reader has all of its client's events below this position. It holds in any order of delivery, and
    /// after the session has gone. It never passes the last stored event, since later positions may be used again.
    pub complete_below: Position,
    /// The client state that the positions are about.
    pub client: u64,
    /// A random number that names the stream's session.
    pub stream: u64,
    /// The reader has no event from here on. It is written only if it lies beyond `complete_below`.
    pub sent_below: Position,
}

impl Cursor {
    /// It also takes an event's bare id.
    pub fn parse(text: &str) -> Option<Self> {
        let Some((event, rest)) = text.trim().split_once('.') else {
            return Some(Self { event: Some(text.trim().parse().ok()?), ..Self::default() });
        };
        let numbers: Option<Vec<_>> =
            rest.split('.').map(|part| u64::from_str_radix(part, 16).ok()).collect();
        let numbers = numbers?;
        let (&[notices, complete_below, client, stream], more @ ([] | [_])) = numbers.split_first_chunk()?
        else {
            return None;
        };
        let sent_below = more.first().copied().unwrap_or(0);
        let event = if event.is_empty() { None } else { Some(event.parse().ok()?) };
        Some(Self { event, notices, complete_below, client, stream, sent_below })
    }

    pub fn is_of(&self, client: Uid) -> bool {
        self.client == client.0
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { event, notices, complete_below, client, stream, sent_below } = self;
        event.iter().try_for_each(|event| write!(out, "{event}"))?;
        write!(out, ".{notices:x}.{complete_below:x}.{client:x}.{stream:x}")?;
        if sent_below > complete_below { write!(out, ".{sent_below:x}") } else { Ok(()) }
    }
}

/// The event that an acknowledgement names. The id of a message that came before any event names none.
pub(super) fn event_id(text: &str) -> Result<Option<Position>, ApiError> {
    let cursor = Cursor::parse(text);
    Ok(cursor.ok_or_else(|| ApiError::bad_request(format!("{text:?} is not the id of an event")))?.event)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_reads_back_as_it_was_written() {
        for event in [None, Some(0), Some(u64::MAX)] {
            let cursor = Cursor {
                event,
                notices: 17,
                complete_below: 256,
                client: u64::MAX,
                stream: 3,
                sent_below: 300,
            };
            assert_eq!(Cursor::parse(&cursor.to_string()), Some(cursor));
        }
        assert_eq!(event_id(" 42").unwrap(), Some(42));
        for bad in ["", "x", "1.2", "1.2.3.4.5.6.7", "x.2.3.4.5", "-1"] {
            assert_eq!(Cursor::parse(bad), None, "{bad}");
        }
    }
}
