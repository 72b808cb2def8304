//! Events and notices as a frame of deliveries.

use foldhash::HashMap;

use super::output::Payload;
use crate::broker::Delivery;
use crate::model::{self, Loss, Position, Uid};
use crate::native::wire::{Item, Reply, Source, Times};

#[derive(Default)]
pub(super) struct Deliveries {
    sources: Vec<Source>,
    /// All but the first, so that a frame from one source needs no map.
    other_sources: HashMap<Uid, u16>,
    pub items: Vec<Item>,
    times: Times,
    pub complete_below: Option<Position>,
    pub payload: Payload,
    pub event_bytes: usize,
    /// The events that it cannot carry, each with the cause.
    pub unencodable: Vec<(Position, String)>,
}

impl Deliveries {
    pub fn of(losses: impl ExactSizeIterator<Item = Loss>, events: &mut Vec<Delivery>) -> Self {
        let payload = Payload::for_events(events.iter().map(|one| &one.event));
        let mut frame =
            Self { items: Vec::with_capacity(losses.len() + events.len()), payload, ..Self::default() };
        for Loss { source, first, last, count, reason } in losses {
            let source = frame.index(&source);
            frame.items.push(Item::Loss { source, first, last, count, reason: reason.name().into() });
        }
        for Delivery { position, event, source, sequence, arrival, stored, redelivered } in events.drain(..) {
            match frame.payload.put_event(event) {
                Ok(size) => {
                    frame.event_bytes += size;
                    let source = frame.index(&source);
                    frame.items.push(Item::Event {
                        source,
                        sequence,
                        position,
                        guaranteed: stored,
                        redelivered,
                    });
                    frame.times.push(arrival.0);
                }
                Err(cause) => frame.unencodable.push((position, cause)),
            }
        }
        frame
    }

    #[inline]
    fn index(&mut self, source: &model::Source) -> u16 {
        let entry = || Source { id: source.uid.0, name: source.name.clone() };
        if self.sources.is_empty() {
            self.sources.push(entry());
        }
        if self.sources[0].id == source.uid.0 {
            return 0;
        }
        *self.other_sources.entry(source.uid).or_insert_with(|| {
            self.sources.push(entry());
            self.sources.len() as u16 - 1
        })
    }

    pub fn into_frame(self) -> (Reply, Payload) {
        let Self { sources, items, times, complete_below, payload, .. } = self;
        (Reply::Deliver { sources, items, times, complete_below }, payload)
    }
}
