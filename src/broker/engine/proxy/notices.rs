//! What native consumers learn beside events: which were lost, and which sources have ended.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashSet;

use super::Proxy;
use crate::broker::types::Batch;
use crate::model::{DropReason, Loss, Position, Source, Uid};

/// Beyond this many unread notices, new losses widen the ranges of earlier ones.
const MAX_LOSSES: usize = 1024;

#[derive(Debug, Default)]
pub(in crate::broker::engine) struct Losses(pub VecDeque<Loss>);

impl Losses {
    pub(super) fn note(&mut self, source: &Arc<Source>, sequence: u64, reason: DropReason) {
        let full = self.0.len() >= MAX_LOSSES;
        let latest =
            self.0.iter_mut().rev().find(|loss| loss.source.uid == source.uid && loss.reason == reason);
        match latest {
            Some(loss) if full || loss.last + 1 == sequence || sequence + 1 == loss.first => {
                (loss.first, loss.last) = (loss.first.min(sequence), loss.last.max(sequence));
                loss.count += 1;
            }
            None if full => self.note_unnumbered(None, Some(1), reason),
            _ => {
                self.0.push_back(Loss {
                    source: source.clone(),
                    first: sequence,
                    last: sequence,
                    count: 1,
                    reason,
                });
            }
        }
    }

    /// Notes a loss of which the events' numbers are not known, and perhaps neither their source nor their count.
    pub fn note_unnumbered(&mut self, source: Option<&Arc<Source>>, count: Option<u64>, reason: DropReason) {
        let source = source.filter(|_| self.0.len() < MAX_LOSSES).cloned();
        let source = source.unwrap_or_else(|| Arc::new(Source { uid: Source::UNKNOWN, name: String::new() }));
        let is_alike = |loss: &&mut Loss| {
            (loss.source.uid, loss.reason, loss.last, loss.count > 0)
                == (source.uid, reason, 0, count.is_some())
        };
        match self.0.iter_mut().rev().find(is_alike) {
            Some(loss) => loss.count += count.unwrap_or(0),
            None => self.0.push_back(Loss { source, first: 0, last: 0, count: count.unwrap_or(0), reason }),
        }
    }
}

/// The sources that a session has heard from, and has not been told the end of.
#[derive(Debug, Default)]
pub(in crate::broker::engine) struct SourceWatch {
    seen: HashSet<Uid>,
    latest: Option<Uid>,
    /// Sources that are gone, each with a position that all its events lie before. The positions rise.
    ending: VecDeque<(Position, Uid)>,
}

impl SourceWatch {
    /// Returns whether the source is new to the session.
    pub fn see(&mut self, source: Uid) -> bool {
        self.latest.replace(source) != Some(source) && self.seen.insert(source)
    }

    /// Returns whether the session has to be told.
    pub fn source_gone(&mut self, source: Uid, head: Position) -> bool {
        let seen = self.seen.contains(&source);
        if seen {
            self.ending.push_back((head, source));
        }
        seen
    }

    /// A source ends once the session has nothing left to get from before this position.
    pub(super) fn next_end(&self) -> Option<Position> {
        self.ending.front().map(|&(head, _)| head)
    }

    pub(super) fn pop_end(&mut self) -> Option<Uid> {
        let (_, source) = self.ending.pop_front()?;
        self.latest = None;
        self.seen.remove(&source);
        Some(source)
    }
}

impl Proxy {
    /// The sources in a batch that a native session has not heard from before.
    pub fn newly_seen(&mut self, index: usize, batch: &Batch) -> Vec<Uid> {
        if !self.record.kind.is_native() {
            return Vec::new();
        }
        let sources =
            batch.losses.iter().map(|loss| &loss.source).chain(batch.events.iter().map(|one| &one.source));
        let open = sources
            .map(|source| source.uid)
            .filter(|source| *source != Source::UNKNOWN && !batch.ended_sources.contains(source));
        open.filter(|&source| self.sessions[index].sources.see(source)).collect()
    }
}
