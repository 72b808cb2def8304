//! Pushes to one consumer, or polls one supplier.

use async_trait::async_trait;

use super::events::{read_events, write_events};
use super::interface::Axes;
use super::peers::call;
use crate::broker::{Delivery, Failure, Link, Pushed};
use crate::cdr::{self, Reader, Wrapping, Writer};
use crate::model::{Contents, Event, Style};
use crate::orb::{CallError, ExceptionKind, Remote};

pub(super) struct Connected {
    remote: Remote,
    axes: Axes,
    wrapping: Wrapping,
    /// The consumer has shown that it cannot hold text beyond its first code set.
    keeps_to_one_code_set: bool,
}

impl Connected {
    pub fn new(remote: Remote, axes: Axes, wrapping: Wrapping) -> Self {
        Self { remote, axes, wrapping, keeps_to_one_code_set: false }
    }

    /// Makes one call, unless no event can be sent. With `stop_at_text`, the batch ends before the first
    /// event whose text this code set cannot carry.
    async fn send(
        &self,
        remote: &Remote,
        events: &[Delivery],
        stop_at_text: bool,
    ) -> (Pushed, Option<CallError>) {
        let mut pushed = Pushed::default();
        let arguments = |out: &mut Writer| {
            let start = out.position();
            pushed = write_events(out, self.axes, self.wrapping, events);
            let mut unencodable = pushed.unencodable.iter().map(|&(index, _)| index);
            if stop_at_text && let Some(end) = unencodable.find(|&index| has_text(&events[index])) {
                out.truncate(start);
                pushed = write_events(out, self.axes, self.wrapping, &events[..end]);
                pushed.unsent += events.len() - end;
            }
            let is_empty = out.position() == start;
            if is_empty { Err(cdr::Error::Conversion("no event of the batch can be sent")) } else { Ok(()) }
        };
        let outcome = call(remote, self.axes.push_operation(), arguments, |_| Ok(())).await;
        (pushed, outcome.err())
    }

    /// Sends one event in the consumer's other code set, and stays with that if it is taken.
    async fn send_in(&mut self, other: Remote, events: &[Delivery]) -> Pushed {
        let (mut pushed, error) = self.send(&other, &events[..1], false).await;
        pushed.unsent = events.len() - 1;
        match error {
            None => self.remote = other,
            // A C++ ORB converts to its native set, and fails. That is no reason to drop the consumer.
            Some(CallError::System(exception)) if exception.kind == ExceptionKind::DataConversion => {
                self.keeps_to_one_code_set = true;
                pushed.unencodable.push((0, "the consumer's ORB cannot convert its text".into()));
            }
            Some(error) => pushed.failure = failure(error),
        }
        pushed
    }
}

fn has_text(delivery: &Delivery) -> bool {
    delivery.event.contents().has(Contents::NON_ASCII)
}

/// An event that cannot be encoded is no failure of the consumer.
fn failure(error: CallError) -> Option<Failure> {
    (!matches!(error, CallError::Unencodable(_))).then(|| error.into())
}

#[async_trait]
impl Link for Connected {
    async fn push(&mut self, events: &[Delivery]) -> Pushed {
        let may_switch = !self.keeps_to_one_code_set && self.remote.has_other_code_set();
        let (pushed, error) = self.send(&self.remote, events, may_switch).await;
        if may_switch && pushed.unsent == events.len() {
            return Box::pin(self.send_in(self.remote.in_other_code_set(), events)).await;
        }
        Pushed { failure: error.and_then(failure), ..pushed }
    }

    async fn poll(&mut self, max: usize) -> Result<Vec<Event>, Failure> {
        let axes = self.axes;
        let arguments = |out: &mut Writer| {
            if axes.style == Style::Sequence {
                out.i32(i32::try_from(max).unwrap_or(i32::MAX));
            }
            Ok(())
        };
        let events = |result: &mut Reader<'_>| {
            let events = read_events(result, axes)?;
            Ok(if result.bool()? { events } else { Vec::new() })
        };
        Ok(call(&self.remote, axes.try_pull_operation(), arguments, events).await?)
    }
}
