//! What an operator does with dead letters: reading, replaying and discarding them, and making one.

use foldhash::HashMap;

use super::{ChannelState, Pressure};
use crate::broker::engine::proxy::Outcome;
use crate::broker::routing::Routed;
use crate::broker::types::{Error, Named, Result, Skipped};
use crate::model::{DeadLetter, DropReason, Now, QosName, Side, Uid};

impl ChannelState {
    /// From id `from` on, oldest first.
    pub fn dead_letters(&self, from: u64) -> impl Iterator<Item = DeadLetter> {
        self.dead_letter_records(from).flat_map(move |record| record.each(from))
    }

    /// The same letters, with each destroyed proxy's backlog as one record.
    pub fn dead_letter_records(&self, from: u64) -> impl Iterator<Item = &DeadLetter> {
        self.common.dead_letters.from(from)
    }

    pub fn dead_letter(&self, id: u64) -> Option<DeadLetter> {
        self.dead_letters(id).next().filter(|letter| letter.id == id)
    }

    /// The store hears of it at the next checkpoint.
    pub fn remove_dead_letter(&mut self, id: u64) -> Result<()> {
        self.common.forget_dead_letter(id).then_some(()).ok_or(Error::NoSuchDeadLetter(id))
    }

    /// The consumer that missed a letter or, if that is gone, the one that has its name now.
    pub fn addressee(&self, letter: &DeadLetter) -> Option<Uid> {
        let namesake = || self.find_named(Named::Proxy, Side::Consumer, letter.name.as_ref()?);
        let uid = Some(letter.consumer).filter(|uid| self.proxies.contains_key(uid)).or_else(namesake)?;
        self.proxy_record(uid).ok()?.connected.then_some(uid)
    }

    /// Takes out of a replay the letters that would push another event out of a queue or off the disk.
    /// `letters` are the ids of the batch's events.
    pub fn keep_those_that_fit(&self, letters: &mut Vec<u64>, routed: &mut Routed, pressure: Pressure) {
        let ahead = self.journal.unsynced_events;
        let room_of = |uid| {
            let proxy = self.proxy(uid).ok()?;
            let limit = proxy.qos().limit(QosName::MaxEventsPerConsumer).unwrap_or(u64::MAX);
            Some(limit.saturating_sub(proxy.consumer.queue.limited_len() + ahead))
        };
        let mut events = self
            .record
            .qos
            .limit(QosName::MaxQueueLength)
            .unwrap_or(u64::MAX)
            .saturating_sub(self.held_events());
        let mut disk = self.disk_limit(pressure.disk_room).saturating_sub(self.disk_used());
        let (mut queues, mut ids) = (HashMap::default(), std::mem::take(letters).into_iter());
        routed.events.retain(|one| {
            let Some(letter) = ids.next().and_then(|id| self.dead_letter(id)) else { return false };
            // The letter's own copy goes, unless a consumer holds it too.
            let bytes =
                if self.common.log.stored.contains(letter.position) { one.event.size() as u64 } else { 0 };
            let consumers =
                routed.targets[one.targets.clone().unwrap_or_default()].iter().map(|target| target.consumer);
            let has_room = |uid| *queues.entry(uid).or_insert_with(|| room_of(uid).unwrap_or(0)) > 0;
            let fits = events > 0 && bytes <= disk && consumers.clone().all(has_room);
            if fits {
                (events, disk) = (events - 1, disk - bytes);
                consumers.for_each(|uid| *queues.entry(uid).or_insert(1) -= 1);
                letters.push(letter.id);
            }
            fits
        });
    }

    /// Drops the event that a consumer is being sent, or would be sent next. `None` if there is none.
    pub fn skip(&mut self, consumer: Uid, now: Now) -> Result<Option<Skipped>> {
        let skipped = self.with_proxy(consumer, now, |proxy, common| {
            let sending = proxy.sessions.iter().position(|session| !session.in_flight.is_empty());
            let next = proxy.consumer.queue.next(proxy.qos().order(), true, |_| true);
            let item =
                sending.map(|index| proxy.sessions[index].in_flight[0].0).or(next.map(|next| next.item));
            let Some((item, entry)) = item.and_then(|item| Some((item, common.log.get(item.position)?)))
            else {
                return Ok(None);
            };
            let (bytes, stored, outcome) = (entry.bytes, entry.stored, Outcome::Dropped(DropReason::Skipped));
            if let Some(index) = sending {
                proxy.conclude(index, 0..1, outcome, common, now);
            } else {
                proxy.consumer.queue.remove(item.position, item.priority);
                proxy.settle(item.position, outcome, common, now);
            }
            Ok(Some(Skipped { bytes, dead_letter: stored.then_some(common.dead_letters.last_id) }))
        })?;
        self.checkpoint_now();
        Ok(skipped)
    }
}
