//! `DsLogAdmin::Iterator`. One holds its place in the log and no records, so an abandoned one costs little.

use std::collections::VecDeque;

use parking_lot::{Mutex, MutexGuard};

use super::attributes::invalid_param;
use super::query::Query;
use crate::access::Right;
use crate::broker::Channel;
use crate::corba::dispatch::{Caller, Outcome, Target};
use crate::corba::faults::{no_such_object, no_such_operation};
use crate::corba::interface::Interface;
use crate::corba::key::fresh_id;
use crate::model::{Moment, ObjectRef, TimeT, Uid};
use crate::orb::{Call, write_object};

/// Beyond this, the one that was used least recently is destroyed.
const MAX_OPEN_QUERIES: usize = 1024;
const QUERY_IDLE_TIME: TimeT = TimeT::from_secs(60 * 60);

struct Open {
    id: Uid,
    used: Moment,
    /// Where its last list began, so that a client whose reply was lost can ask again, and where that ended.
    places: [Query; 2],
}

/// From the least recently used on.
#[derive(Default)]
pub(in crate::corba) struct Iterators(Mutex<VecDeque<Open>>);

impl Iterators {
    fn in_use(&self, now: Moment) -> MutexGuard<'_, VecDeque<Open>> {
        let mut open = self.0.lock();
        while open.pop_front_if(|oldest| oldest.used + QUERY_IDLE_TIME <= now).is_some() {}
        open
    }

    pub fn has(&self, id: Uid, now: Moment) -> bool {
        self.places(id, now).is_some()
    }

    fn places(&self, id: Uid, now: Moment) -> Option<[Query; 2]> {
        self.in_use(now).iter().rfind(|one| one.id == id).map(|one| one.places.clone())
    }

    /// `None` destroys it.
    fn set(&self, id: Uid, places: Option<[Query; 2]>, now: Moment) {
        let mut open = self.in_use(now);
        open.retain(|one| one.id != id);
        open.extend(places.map(|places| Open { id, used: now, places }));
        if open.len() > MAX_OPEN_QUERIES {
            open.pop_front();
        }
    }
}

impl Caller<'_> {
    /// Nil if the query has found all.
    pub(super) fn reply_with_iterator(&self, log: &Channel, query: Query, call: &mut Call<'_>) {
        if query.is_done() {
            return write_object(&mut call.out, &ObjectRef::default());
        }
        let id = Uid(fresh_id());
        self.corba.log_iterators.set(id, Some([query.clone(), query]), self.corba.broker.now().moment);
        self.reply_with(call, Interface::LogIterator, log, id);
    }

    pub async fn log_iterator(&self, Target { channel, uid }: &Target, call: &mut Call<'_>) -> Outcome {
        self.require(Right::Subscribe, channel)?;
        let (iterators, now) = (&self.corba.log_iterators, || self.corba.broker.now().moment);
        match call.operation {
            "destroy" => iterators.set(*uid, None, now()),
            "get" => {
                let (position, count) = (u64::from(call.args.u32()?), call.args.u32()?);
                let places = iterators.places(*uid, now()).ok_or_else(no_such_object)?;
                let passed =
                    invalid_param(format!("the iterator has passed on to position {}", places[0].position));
                let mut query = places.into_iter().rfind(|place| place.position <= position).ok_or(passed)?;
                if position > query.position {
                    query.skip(channel, position - query.position, |_| {}).await?;
                }
                let start = query.clone();
                query.list(channel, count, &mut call.out).await?;
                iterators.set(*uid, Some([start, query]), now());
            }
            _ => return Err(no_such_operation()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::PastCursor;

    fn open(iterators: &Iterators, id: u64, now: Moment) {
        iterators.set(Uid(id), Some([0, 1].map(|_| Query::of_range(PastCursor::default(), 1))), now);
    }

    #[test]
    fn an_abandoned_log_iterator_is_reaped() {
        let (iterators, start) = (Iterators::default(), Moment(0));
        [1, 2].into_iter().for_each(|id| open(&iterators, id, start));
        open(&iterators, 1, Moment(1));
        assert!(iterators.has(Uid(2), Moment(QUERY_IDLE_TIME.0 - 1)));
        assert_eq!([1, 2].map(|id| iterators.has(Uid(id), start + QUERY_IDLE_TIME)), [true, false]);
    }

    #[test]
    fn the_least_recently_used_log_iterator_makes_room() {
        let iterators = Iterators::default();
        (0..MAX_OPEN_QUERIES as u64).chain([0, u64::MAX]).for_each(|id| open(&iterators, id, Moment(0)));
        assert_eq!(
            [0, 1, 2, u64::MAX].map(|id| iterators.has(Uid(id), Moment(0))),
            [true, false, true, true]
        );
    }
}
