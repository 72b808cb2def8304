//! Sends a session's unacknowledged events and loss notices again, in their first order, after its connection failed.

use std::ops::Range;

use super::Take;
use crate::broker::engine::common::Common;
use crate::broker::engine::proxy::session::Repeats;
use crate::broker::engine::proxy::{Proxy, SessionState};
use crate::broker::types::Batch;
use crate::model::{Flow, Loss, Pick, Position};

/// Beyond this many, the oldest notices count as confirmed.
const MAX_UNCONFIRMED_LOSSES: usize = 4096;

impl Repeats {
    /// How many of the session's notices have been sent since it was last rewound, or confirmed before that.
    fn losses_sent(&self) -> u64 {
        self.confirmed_losses + (self.losses.len() - self.unsent_losses) as u64
    }

    /// Forgets the notices up to this number.
    pub fn confirm_losses(&mut self, through: u64) {
        let count = through.saturating_sub(self.confirmed_losses).min(self.losses.len() as u64);
        self.losses.drain(..count as usize);
        self.confirmed_losses += count;
        self.unsent_losses = self.unsent_losses.min(self.losses.len());
    }

    fn next_unsent_loss(&self) -> Option<&(Loss, usize)> {
        self.losses.get(self.losses.len() - self.unsent_losses)
    }
}

impl SessionState {
    pub fn rewind(&mut self) {
        let repeats = self.repeats.get_or_insert_default();
        (repeats.events, repeats.unsent_losses) = (self.in_flight.len(), repeats.losses.len());
        repeats.is_rewound = true;
    }

    pub(super) fn is_repeating(&self) -> bool {
        self.repeats.as_ref().is_some_and(|repeats| repeats.events + repeats.unsent_losses > 0)
    }

    /// The positions that are to be sent again, in order.
    pub(super) fn to_repeat(&self) -> impl Iterator<Item = Position> {
        let count = self.repeats.as_ref().map_or(0, |repeats| repeats.events);
        self.in_flight.range(self.in_flight.len() - count..).map(|(item, _)| item.position)
    }

    /// Keeps notices that are being sent for the first time.
    pub(super) fn keep_losses(&mut self, losses: &[Loss]) {
        if losses.is_empty() {
            return;
        }
        let repeats = self.repeats.get_or_insert_default();
        repeats.losses.extend(losses.iter().map(|loss| (loss.clone(), self.in_flight.len())));
        repeats.confirm_losses(repeats.losses_sent().saturating_sub(MAX_UNCONFIRMED_LOSSES as u64));
    }

    /// To be called before the events at these places leave flight. An acknowledgement confirms earlier notices.
    pub(super) fn note_leaving(&mut self, places: Range<usize>, acknowledged: bool) {
        let Some(repeats) = self.repeats.as_mut().filter(|_| !places.is_empty()) else { return };
        let first_to_repeat = self.in_flight.len() - repeats.events;
        repeats.events -= places.end.saturating_sub(places.start.max(first_to_repeat));
        if acknowledged {
            let earlier = repeats.losses.partition_point(|&(_, ahead)| ahead < places.end);
            repeats.confirm_losses(repeats.confirmed_losses + earlier as u64);
        }
        for (_, ahead) in &mut repeats.losses {
            *ahead -= places.end.min(*ahead).saturating_sub(places.start);
        }
    }

    /// Fills an empty batch with what is to be sent again. Says why it stopped, if the batch is still empty.
    pub(super) fn repeat(
        &mut self,
        size: usize,
        bytes: usize,
        batch: &mut Batch,
        common: &Common,
    ) -> Option<Take> {
        let (repeats, mut room) = (self.repeats.as_mut()?, bytes);
        loop {
            let place = self.in_flight.len() - repeats.events;
            batch.has_more = repeats.events + repeats.unsent_losses > 0;
            if let Some((loss, _)) = repeats.next_unsent_loss().filter(|(_, ahead)| *ahead <= place) {
                // A batch has its notices before its events.
                if !batch.events.is_empty() {
                    return None;
                }
                batch.losses.push(loss.clone());
                repeats.unsent_losses -= 1;
                continue;
            }
            let position = self.in_flight.get(place).filter(|_| batch.events.len() < size)?.0.position;
            let entry = common.log.get(position)?;
            let Some(event) = entry.event else { return Some(Take::Load(position)) };
            if event.bytes().len() > room && !batch.events.is_empty() {
                return None;
            }
            room = room.saturating_sub(event.bytes().len());
            batch.events.extend(entry.delivery(position, true));
            repeats.events -= 1;
        }
    }
}

impl Proxy {
    /// Says in a batch how far a session that can be rewound has got.
    pub(super) fn note_progress(&self, index: usize, batch: &mut Batch) {
        let session = &self.sessions[index];
        let Some(repeats) = session.repeats.as_ref().filter(|repeats| repeats.is_rewound) else { return };
        batch.losses_sent = repeats.losses_sent();
        // What other sessions hold may yet come back, and it would take too long to look through it.
        if self.sessions.len() == 1 {
            let queued = self.consumer.queue.first(Pick::Oldest).map(|item| item.position);
            let unread =
                self.consumer.catch_up.as_ref().filter(|_| self.is_behind()).map(|one| one.cursor.next);
            batch.first_unsent =
                session.to_repeat().chain(queued).chain(unread).min().unwrap_or(Position::MAX);
        }
    }

    /// The oldest event that the client has yet to deal with. An HTTP stream is acknowledged only now and then,
    /// so what has been written to one does not count.
    pub fn oldest_waiting(&self) -> Option<Position> {
        let is_stream = |session: &&SessionState| {
            session.repeats.as_ref().is_some_and(|repeats| repeats.is_rewound)
                && session.info.as_ref().is_some_and(|info| info.flow == Flow::Push)
        };
        let sent = self.sessions.iter().filter(|one| !is_stream(one)).filter_map(|one| one.in_flight.front());
        let queued = self.consumer.queue.first(Pick::Oldest);
        sent.map(|(item, _)| *item).chain(queued).map(|item| item.position).min()
    }

    /// The loss notices that the client may not have, the oldest first.
    pub fn unread_losses(&self) -> impl Iterator<Item = &Loss> {
        let sent =
            self.sessions.iter().flat_map(|session| &session.repeats).flat_map(|repeats| &repeats.losses);
        sent.map(|(loss, _)| loss).chain(&self.consumer.losses.0)
    }

    /// Leaves the notices that a session never confirmed for the client's next one.
    pub(super) fn give_back_losses(&mut self, index: usize) {
        let repeats = self.sessions[index].repeats.take().unwrap_or_default();
        for (loss, _) in repeats.losses.into_iter().rev() {
            self.consumer.losses.0.push_front(loss);
        }
    }
}
