//! A chunk: events of one page that were committed together.
//!
//! It takes two rows. The index row says who is to get what, so that recovery need not read events. The
//! events row repeats that, so that one read yields whole events even while the page is rewritten.

use std::sync::Arc;

use foldhash::HashMap;

use super::field::{Field, Input, fields, put_bytes};
use super::key::Part;
use super::{FIRST_VERSION, VERSION, damaged, seal, seal_with, unseal, unseal_with};
use crate::model::{
    ChannelId, ChunkIndex, Event, PAGE_POSITIONS, Position, Source, StateChange, StoredEvent, StoredRun,
    StoredTarget, Utc,
};
use crate::store::Result;
use crate::store::rows::Row;

/// The most bytes that an event's arrival, tag and length take.
const EVENT_PREFIX_BYTES: usize = 20;

struct Index {
    arrival: Utc,
    /// The sum of the events' lengths.
    length: u64,
    sources: Vec<Arc<Source>>,
    targets: Vec<Arc<[StoredTarget]>>,
    runs: Vec<Run>,
    /// Left out if it is `arrival`.
    last_arrival: Option<Utc>,
    state_changes: Vec<(Position, StateChange)>,
}

/// `source` and `targets` are places in the index's lists.
struct Run {
    position: u64,
    count: u32,
    source: usize,
    sequence: u64,
    targets: usize,
}

fields! {
    Index {
        arrival: Utc, length: u64, sources: Vec<Arc<Source>>, targets: Vec<Arc<[StoredTarget]>>,
        runs: Vec<Run>;
        1 => last_arrival: Option<Utc>,
        2 => state_changes: Vec<(u64, StateChange)>,
    }
    Run { position: u64, count: u32, source: usize, sequence: u64, targets: usize }
}

/// Collects shared values, each once.
struct Listed<T: ?Sized> {
    values: Vec<Arc<T>>,
    places: HashMap<*const (), usize>,
}

impl<T: ?Sized + PartialEq> Listed<T> {
    fn new() -> Self {
        Self { values: Vec::new(), places: HashMap::default() }
    }

    fn place(&mut self, value: &Arc<T>) -> usize {
        if self.values.last().is_some_and(|last| Arc::ptr_eq(last, value)) {
            return self.values.len() - 1;
        }
        *self.places.entry(Arc::as_ptr(value).cast()).or_insert_with(|| {
            self.values.iter().rposition(|known| known == value).unwrap_or_else(|| {
                self.values.push(value.clone());
                self.values.len() - 1
            })
        })
    }
}

impl Index {
    fn of(arrival: Utc, events: &[StoredEvent]) -> Self {
        let (mut sources, mut lists, mut runs) = (Listed::new(), Listed::new(), Vec::<Run>::new());
        for &StoredEvent { position, sequence, ref source, ref targets, .. } in events {
            let (source, targets) = (sources.place(source), lists.place(targets));
            match runs.last_mut() {
                Some(run) if run.next() == (position, source, sequence, targets) => run.count += 1,
                _ => runs.push(Run { position, count: 1, source, sequence, targets }),
            }
        }
        let length = events.iter().map(|stored| stored.event.bytes().len() as u64).sum();
        let last_arrival = events.last().map(|last| last.arrival).filter(|&last| last != arrival);
        let state_changes =
            events.iter().filter_map(|stored| Some((stored.position, stored.state?))).collect();
        Self {
            arrival,
            length,
            sources: sources.values,
            targets: lists.values,
            runs,
            last_arrival,
            state_changes,
        }
    }

    fn resolve(&self) -> Result<ChunkIndex> {
        let resolve = |run: &Run| {
            run.position.max(run.sequence).checked_add(run.count.into())?;
            Some(StoredRun {
                position: run.position,
                count: Some(run.count).filter(|&count| (1..=PAGE_POSITIONS).contains(&count.into()))?,
                source: self.sources.get(run.source)?.clone(),
                sequence: run.sequence,
                targets: self.targets.get(run.targets)?.clone(),
            })
        };
        let runs = self.runs.iter().map(resolve).collect::<Option<Vec<_>>>();
        let runs = runs.filter(|runs| !runs.is_empty()).ok_or_else(|| damaged("its runs are impossible"))?;
        let count: u64 = runs.iter().map(|run| u64::from(run.count)).sum();
        let bytes = self.length.saturating_add(count * Event::OVERHEAD as u64);
        let (last_arrival, state_changes) =
            (self.last_arrival.unwrap_or(self.arrival), self.state_changes.clone());
        Ok(ChunkIndex { arrival: self.arrival, last_arrival, state_changes, bytes, runs })
    }
}

impl Run {
    /// What an event must have to extend the run.
    fn next(&self) -> (u64, usize, u64, usize) {
        let count = u64::from(self.count);
        (self.position + count, self.source, self.sequence.saturating_add(count), self.targets)
    }
}

/// The index row and the events row, unless there are no events.
pub(crate) fn chunk_rows(channel: ChannelId, events: &[StoredEvent]) -> Option<[Row; 2]> {
    let first = events.first()?;
    let index = Index::of(first.arrival, events);
    let index_row = seal(Part::Index.key(channel, first.position), &index);
    let capacity = index_row.value.len() + index.length as usize + events.len() * EVENT_PREFIX_BYTES;
    let mut optional = Vec::new();
    index.put_optional(&mut optional);
    let version = if optional.is_empty() { FIRST_VERSION } else { VERSION };
    let events_row = seal_with(Part::Events.key(channel, first.position), version, capacity, |out| {
        index.put(out);
        let mut previous = first.arrival;
        for stored in events {
            stored.arrival.0.wrapping_sub(previous.0).cast_signed().put(out);
            previous = stored.arrival;
            let (tag, bytes) = stored.event.to_stored();
            tag.put(out);
            put_bytes(bytes, out);
        }
        out.append(&mut optional);
    });
    Some([index_row, events_row])
}

pub(crate) fn read_index(row: &Row) -> Result<ChunkIndex> {
    unseal::<Index>(row)?.resolve()
}

/// Appends a chunk's events to `events`.
pub(crate) fn read_events(row: &Row, events: &mut Vec<StoredEvent>) -> Result<()> {
    let before = events.len();
    let index = unseal_with(row, |input| {
        let index = input.take::<Index>()?;
        let ChunkIndex { mut arrival, runs, .. } = index.resolve()?;
        for run in runs {
            for offset in 0..u64::from(run.count) {
                arrival = Utc(arrival.0.wrapping_add_signed(input.take()?));
                let event = Event::from_stored(input.take()?, input.bytes()?);
                events.push(StoredEvent {
                    position: run.position + offset,
                    source: run.source.clone(),
                    sequence: run.sequence + offset,
                    arrival,
                    event: event.ok_or_else(|| damaged("an event has an unknown tag"))?,
                    targets: run.targets.clone(),
                    state: None,
                });
            }
        }
        Ok(index)
    })?;
    for (position, change) in index.state_changes {
        let place = events[before..].binary_search_by_key(&position, |stored| stored.position);
        events[before + place.map_err(|_| damaged("a key has no event"))?].state = Some(change);
    }
    Ok(())
}
