//! A publisher's session.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;

use tokio::sync::SemaphorePermit;

use super::session::{End, Mail, Mailbox, Session};
use crate::broker::{Numbering, Publishing};
use crate::data::native_event;
use crate::model::{Event, Storage};
use crate::native::wire::{Code, Failure, Reply, Request, event_ranges};

/// Batches that the broker has, oldest first. Later ones are read meanwhile, so that they can share a commit.
struct Unanswered<'a> {
    session: &'a Session<'a>,
    batches: VecDeque<(Publishing, SemaphorePermit<'a>)>,
}

pub(super) async fn serve(session: &Session<'_>, mut mailbox: Mailbox<'_>) -> Result<Infallible, End> {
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
        match mail.map(|mail| *mail) {
            Some(Mail {
                request: Some(Request::Publish { guaranteed, first, requires }),
                payload,
                permit,
            }) => {
                let storage = if guaranteed { Storage::Guaranteed } else { Storage::Volatile };
                match events_in(&payload, first) {
                    Ok(events) => {
                        let publishing =
                            session.inner().publish(events, storage, Some(Numbering { first, requires }));
                        unanswered.batches.push_back((publishing, permit));
                    }
                    Err(refusal) => {
                        unanswered.answer_all().await?;
                        session.send(&Reply::Failed(refusal));
                    }
                }
            }
            Some(mail) => {
                unanswered.answer_all().await?;
                session.control(mail.request).await?;
            }
            None => break End::Quiet,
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

impl Unanswered<'_> {
    async fn answer_oldest(&mut self) -> Result<(), End> {
        let Some((publishing, _)) = self.batches.front_mut() else { return Ok(()) };
        let result = publishing.await;
        self.batches.pop_front();
        self.session.answer(result.map(|_| Reply::Done))
    }

    async fn answer_all(&mut self) -> Result<(), End> {
        while !self.batches.is_empty() {
            self.answer_oldest().await?;
        }
        Ok(())
    }
}
