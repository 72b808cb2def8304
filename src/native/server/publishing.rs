//! A publisher's session.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;

use tokio::sync::SemaphorePermit;

use super::session::{End, Mail, Mailbox, NativeSession};
use crate::broker::{Broker, Numbering, Publishing};
use crate::data::native_event;
use crate::model::{Event, Storage};
use crate::native::wire::{Code, Failure, Reply, Request, event_ranges};

/// The causes for a whole batch must fit in one message.
const MAX_CAUSE_BYTES: usize = 1000;
/// Conversion starts anew after an event that is left out, so its own bound on growth does not cover the batch.
const MAX_CONVERTED_BYTES: usize = 64 << 20;

/// The events that were left out of a batch, each as its index and the cause.
type Unfit = Vec<(u16, String)>;

/// Batches that the broker has, oldest first. Later ones are read meanwhile, so that they can share a commit.
struct Unanswered<'a> {
    session: &'a NativeSession<'a>,
    batches: VecDeque<(Publishing, Unfit, SemaphorePermit<'a>)>,
}

pub(super) async fn serve(session: &NativeSession<'_>, mut mailbox: Mailbox<'_>) -> Result<Infallible, End> {
    let mut unanswered = Unanswered { session, batches: VecDeque::new() };
    let mut ended = pin!(session.ended());
    let end = loop {
        let mail = tokio::select! {
            biased;
            answered = unanswered.answer_oldest(), if !unanswered.batches.is_empty() => {
                answered?;
                continue;
            }
            end = &mut ended => break end,
            mail = mailbox.recv() => mail,
        };
        let Some(Mail { request, payload, permit }) = mail.map(|mail| *mail) else { break End::Quiet };
        let (guaranteed, first, requires, skip_unfit) = match request {
            Some(Request::Publish { guaranteed, first, requires }) => {
                (Some(guaranteed), first, requires, false)
            }
            Some(Request::PublishBatch { guaranteed, first, requires, skip_unfit }) => {
                (guaranteed, first, requires, skip_unfit)
            }
            other => {
                unanswered.answer_all().await?;
                session.control(other).await?;
                continue;
            }
        };
        let storage =
            guaranteed.map(|guaranteed| if guaranteed { Storage::Guaranteed } else { Storage::Volatile });
        let broker = &session.peer.native.broker;
        match events_in(&payload, first).and_then(|events| convert(broker, events, skip_unfit)) {
            Ok((events, unfit)) => {
                // The batch keeps its last number, which the next one requires.
                let numbering = Numbering { first: first + unfit.len() as u64, requires };
                let publishing = session.inner().publish(events, storage, Some(numbering));
                unanswered.batches.push_back((publishing, unfit, permit));
            }
            Err(refusal) => {
                unanswered.answer_all().await?;
                session.send(&Reply::Failed(refusal));
            }
        }
    };
    unanswered.answer_all().await?;
    Err(end)
}

fn events_in(payload: &[u8], first: u64) -> Result<Vec<Event>, Failure> {
    let refusal =
        |cause: &dyn std::fmt::Display| Failure::new(Code::BAD_REQUEST, format!("a bad batch: {cause}"));
    if !(1..=i64::MAX as u64).contains(&first) {
        return Err(refusal(&"sequence numbers run from 1 to 2^63 - 1"));
    }
    let mut events = Vec::with_capacity(event_ranges(payload).count());
    for range in event_ranges(payload) {
        let bytes = &payload[range.map_err(|error| refusal(&error))?];
        events.push(native_event(bytes).map_err(|error| refusal(&error))?);
    }
    Ok(events)
}

/// Gives each event the shape of its type.
fn convert(
    broker: &Broker,
    mut events: Vec<Event>,
    skip_unfit: bool,
) -> Result<(Vec<Event>, Unfit), Failure> {
    let (shapes, mut unfit, mut from) = (broker.shapes(), Unfit::new(), 0);
    let mut converted_bytes = 0;
    while let Err((index, error)) = shapes.convert_all(&mut events[from..]) {
        let (index, mut cause) = (from + index, error.to_string());
        converted_bytes += events[from..index].iter().map(|event| event.bytes().len()).sum::<usize>();
        if !skip_unfit || converted_bytes > MAX_CONVERTED_BYTES {
            return Err(Failure::new(Code::UNFIT_DATA, cause));
        }
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        unfit.push((index as u16, cause));
        from = index + 1;
    }
    if !unfit.is_empty() {
        let fits = |&(index, _): &(u16, Event)| unfit.binary_search_by_key(&index, |(at, _)| *at).is_err();
        events = (0..).zip(events).filter(fits).map(|(_, event)| event).collect();
    }
    Ok((events, unfit))
}

impl Unanswered<'_> {
    async fn answer_oldest(&mut self) -> Result<(), End> {
        let Some((publishing, ..)) = self.batches.front_mut() else { return Ok(()) };
        let result = publishing.await;
        let unfit = self.batches.pop_front().map(|(_, unfit, _)| unfit).filter(|unfit| !unfit.is_empty());
        self.session.answer(result.map(|_| unfit.map_or(Reply::Done, Reply::DoneExcept)))
    }

    async fn answer_all(&mut self) -> Result<(), End> {
        while !self.batches.is_empty() {
            self.answer_oldest().await?;
        }
        Ok(())
    }
}
