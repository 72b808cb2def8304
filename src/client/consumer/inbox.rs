//! What lies between a consumer's session and the application: delivered entries, credit and verdicts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::acknowledgements::{Acknowledgements, DeliveryId, Verdict};
use super::{Delivery, Event, Loss, Source};
use crate::client::{Error, Result};
use crate::model::Utc;
use crate::native::wire::{self, Item, MAX_LIST, Request, Times, event_ranges};

#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// `None` for a pull consumer.
    pub prefetch: Option<u32>,
    pub prefetch_bytes: u32,
    pub shared: bool,
    pub manual_ack: bool,
    /// How many more events the application will take.
    pub limit: u64,
}

pub(super) enum Taken {
    Delivery(Delivery),
    EndOfSource(u64),
}

enum Received {
    Event { bytes: Bytes, source: Source, delivery: DeliveryId, time: u64 },
    Other(Box<Taken>),
}

pub(super) struct Inbox {
    state: Mutex<State>,
    /// There are verdicts or credit to send.
    pub wake_driver: Notify,
}

struct State {
    rules: Rules,
    entries: VecDeque<Received>,
    acks: Acknowledgements,
    /// The sources whose end has not been announced.
    open_sources: HashSet<u64>,
    /// Credit that the service has not used. Notices may overdraw it.
    granted_items: i64,
    /// Unused credit for bytes, plus the bytes in `entries`.
    committed_bytes: i64,
    /// A pull consumer wants one entry.
    asking: bool,
    /// What the driver has been woken for, so that it is woken once for each.
    announced: Due,
    waiting: Option<Waker>,
    ended: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Due {
    Nothing,
    Verdicts,
    Credit,
}

impl Inbox {
    pub fn new(rules: Rules) -> Self {
        let state = State {
            rules,
            entries: VecDeque::new(),
            acks: Acknowledgements::default(),
            open_sources: HashSet::default(),
            granted_items: 0,
            committed_bytes: 0,
            asking: false,
            announced: Due::Nothing,
            waiting: None,
            ended: None,
        };
        Self { state: Mutex::new(state), wake_driver: Notify::new() }
    }

    /// Makes a change for the application, and wakes the driver if that left something to send.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let due = state.due();
        if due > state.announced {
            state.announced = due;
            drop(state);
            self.wake_driver.notify_one();
        }
        result
    }

    /// Makes a change for the driver, and wakes the application.
    fn update<T>(&self, update: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let (result, waiting) = (update(&mut state), state.waiting.take());
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
        result
    }

    pub fn poll_take(self: &Arc<Self>, task: &Context<'_>) -> Poll<Result<Taken>> {
        self.change(|state| {
            state.take(self).transpose().map(Poll::Ready).unwrap_or_else(|| {
                (state.asking, state.waiting) = (true, Some(task.waker().clone()));
                Poll::Pending
            })
        })
    }

    pub fn try_take(self: &Arc<Self>) -> Result<Option<Taken>> {
        self.change(|state| state.take(self))
    }

    /// Asks the service for an entry, and tells whether this is a pull consumer, which has to.
    pub fn ask(&self) -> bool {
        self.change(|state| {
            state.asking = true;
            state.rules.prefetch.is_none()
        })
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().entries.is_empty()
    }

    pub fn settle(&self, tag: u64, verdict: Verdict) {
        self.change(|state| state.acks.settle(tag, verdict));
    }

    pub fn acknowledge_automatically(&self) {
        self.change(State::acknowledge_automatically);
    }

    pub fn switch_to_manual_ack(&self) {
        self.acknowledge_automatically();
        self.state.lock().rules.manual_ack = true;
    }

    /// Gives the requests that tell a new session what the last one knew.
    pub fn start_session(&self, instance: u64) -> Vec<Request> {
        self.update(|state| {
            state.acks.start_session(instance);
            (state.granted_items, state.asking) = (0, false);
            state.committed_bytes = state.entries.iter().map(Received::size).sum();
            let sources: Vec<_> = state.open_sources.iter().copied().collect();
            sources.chunks(MAX_LIST).map(|some| Request::Watch(some.into())).collect()
        })
    }

    /// Events that have arrived may be the only copies left, and are kept unless other sessions will get them.
    pub fn lose_session(&self) {
        let mut state = self.state.lock();
        if state.rules.shared {
            state.entries.retain(|entry| matches!(entry, Received::Other(_)));
        }
    }

    /// Tells the application that events were published while it had no client state.
    pub fn report_gap(&self) {
        self.update(|state| {
            // A consumer that starts from the state is to get all of that again.
            state.acks.forget_acknowledged();
            state.push_loss(Loss::of_unknown_events("disconnected"));
        });
    }

    pub fn take_losses(&self) -> Vec<Loss> {
        let mut losses = Vec::new();
        self.state.lock().entries.retain(|entry| match entry {
            Received::Other(taken) if let Taken::Delivery(Delivery::Loss(loss)) = &**taken => {
                losses.push(loss.clone());
                false
            }
            _ => true,
        });
        losses
    }

    pub fn end(&self, error: Error) {
        self.update(|state| {
            if matches!(error, Error::TornDown(_) | Error::Closed) {
                state.entries.retain(|entry| matches!(entry, Received::Other(_)));
            }
            state.ended = Some(error);
        });
    }

    /// The service has taken back the unused credit.
    pub fn drained(&self) {
        self.update(|state| (state.granted_items, state.asking) = (0, false));
    }

    /// `None` if the frame contradicts itself.
    pub fn deliver(
        &self,
        sources: Vec<wire::Source>,
        items: Vec<Item>,
        times: &Times,
        payload: &Bytes,
    ) -> Option<()> {
        let sources: Vec<_> = sources.into_iter().map(|source| Source(Arc::new(source))).collect();
        let source_at = |index: u16| sources.get(usize::from(index)).cloned();
        let (mut ranges, mut times) = (event_ranges(payload), times.each());
        self.update(|state| {
            (state.granted_items, state.asking) = (state.granted_items - items.len() as i64, false);
            state.open_sources.extend(sources.iter().filter(|source| source.is_known()).map(Source::id));
            let session = state.acks.session();
            for item in items {
                let entry = match item {
                    Item::Event { source, sequence, position, guaranteed, redelivered } => {
                        let source = source_at(source)?;
                        let delivery = DeliveryId {
                            source: source.id(),
                            sequence,
                            position,
                            guaranteed,
                            redelivered,
                            session,
                        };
                        Received::Event {
                            bytes: payload.slice(ranges.next()?.ok()?),
                            source,
                            delivery,
                            time: times.next().unwrap_or(Utc::UNIX_EPOCH.0),
                        }
                    }
                    Item::Loss { source, first, last, count, reason } => {
                        let loss =
                            Loss { source: source_at(source)?, sequences: first..=last, count, reason };
                        state.push_loss(loss);
                        continue;
                    }
                    Item::EndOfSource { source_id } => {
                        state.open_sources.remove(&source_id);
                        Received::Other(Box::new(Taken::EndOfSource(source_id)))
                    }
                };
                state.entries.push_back(entry);
            }
            Some(())
        })
    }

    pub fn credit_is_due(&self) -> bool {
        self.state.lock().due() == Due::Credit
    }

    /// The verdicts and then the credit that are due.
    pub fn take_requests(&self) -> Vec<Request> {
        let mut state = self.state.lock();
        let mut requests: Vec<_> = state
            .acks
            .take_unsent()
            .chunks(MAX_LIST)
            .map(|verdicts| Request::Settle(verdicts.into()))
            .collect();
        if let Some((items, bytes)) = state.credit_due() {
            state.granted_items += items;
            state.committed_bytes += bytes;
            requests.push(Request::Credit { items: items as u32, bytes: bytes as u64 });
        }
        state.announced = Due::Nothing;
        requests
    }
}

impl State {
    fn take(&mut self, inbox: &Arc<Inbox>) -> Result<Option<Taken>> {
        self.acknowledge_automatically();
        while let Some(entry) = self.entries.pop_front() {
            self.committed_bytes -= entry.size();
            match entry {
                Received::Other(taken) => return Ok(Some(*taken)),
                Received::Event { bytes, source, delivery, time } => {
                    if let Some(tag) = self.acks.admit(delivery) {
                        self.rules.limit = self.rules.limit.saturating_sub(1);
                        let event = Event { bytes, source, delivery, time, tag, inbox: Some(inbox.clone()) };
                        return Ok(Some(Taken::Delivery(Delivery::Event(event))));
                    }
                }
            }
        }
        self.ended.clone().map_or(Ok(None), Err)
    }

    fn push_loss(&mut self, loss: Loss) {
        // No service announces the end of the unknown source.
        let end = (!loss.source.is_known()).then(|| Taken::EndOfSource(loss.source.id()));
        let notices = [Taken::Delivery(Delivery::Loss(loss))].into_iter().chain(end);
        self.entries.extend(notices.map(|notice| Received::Other(Box::new(notice))));
    }

    fn acknowledge_automatically(&mut self) {
        if !self.rules.manual_ack {
            self.acks.settle(u64::MAX, Verdict::AckThrough);
        }
    }

    /// Credit is refilled once half of either kind has been used.
    fn credit_due(&self) -> Option<(i64, i64)> {
        let committed = self.granted_items + self.entries.len() as i64;
        let items = u64::from(self.rules.prefetch.unwrap_or(self.asking.into())).min(self.rules.limit) as i64;
        let bytes = i64::from(self.rules.prefetch_bytes);
        ((items > 0 && committed <= items / 2) || self.committed_bytes <= bytes / 2)
            .then(|| ((items - committed).max(0), (bytes - self.committed_bytes).max(0)))
    }

    fn due(&self) -> Due {
        match self.credit_due() {
            Some(_) => Due::Credit,
            None if self.acks.has_unsent() => Due::Verdicts,
            None => Due::Nothing,
        }
    }
}

impl Received {
    fn size(&self) -> i64 {
        if let Self::Event { bytes, .. } = self { bytes.len() as i64 } else { 0 }
    }
}
