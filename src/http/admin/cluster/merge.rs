//! Makes one page out of several sorted lists, holding no more than a page of each.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::http::admin::page::{MAX_LIMIT, Page, Paging};

const MAX_CURSORS: usize = 256;
const CURSOR_LIFE: Duration = Duration::from_secs(30);

/// Where recent pages ended in each list, so that reading a long list through is not quadratic.
#[derive(Default)]
pub(in crate::http::admin) struct Cursors {
    hasher: RandomState,
    recent: Mutex<VecDeque<Cursor>>,
}

struct Cursor {
    key: u64,
    offsets: Vec<u64>,
    start: u64,
    made: Instant,
}

impl Cursors {
    pub(super) fn key(&self, question: impl Hash) -> u64 {
        self.hasher.hash_one(question)
    }

    fn take(&self, key: u64, start: u64) -> Option<Vec<u64>> {
        let mut recent = self.recent.lock();
        recent.retain(|cursor| cursor.made.elapsed() < CURSOR_LIFE);
        let place = recent.iter().position(|cursor| (cursor.key, cursor.start) == (key, start))?;
        recent.remove(place).map(|cursor| cursor.offsets)
    }

    fn put(&self, key: u64, start: u64, offsets: Vec<u64>) {
        let mut recent = self.recent.lock();
        recent.truncate(MAX_CURSORS - 1);
        recent.push_front(Cursor { key, offsets, start, made: Instant::now() });
    }
}

pub(super) struct Merge<'a> {
    pub sources: usize,
    pub paging: Paging,
    pub cursors: &'a Cursors,
    /// The same for all pages of one list.
    pub key: u64,
}

struct Source<T> {
    unread: VecDeque<T>,
    /// Where the rows after `unread` begin.
    offset: u64,
    has_more: bool,
    total: u64,
}

impl Merge<'_> {
    /// `fetch` is given a source, a start and a limit. Also returns the sources that failed, with the cause.
    pub async fn run<T, E, F: Future<Output = Result<Page<T>, E>>>(
        self,
        fetch: impl Fn(usize, u64, usize) -> F,
        order: impl Fn(&T, &T) -> Ordering,
    ) -> (Page<T>, Vec<(usize, E)>) {
        let start = self.paging.start();
        let end = start.saturating_add(self.paging.limit() as u64);
        let saved = self.cursors.take(self.key, start);
        let mut position = if saved.is_some() { start } else { 0 };
        let source = |offset| Source { unread: VecDeque::new(), offset, has_more: true, total: 0 };
        let mut sources: Vec<_> =
            saved.unwrap_or_else(|| vec![0; self.sources]).into_iter().map(source).collect();
        let (mut items, mut failures, mut total) = (Vec::new(), Vec::new(), u64::MAX);
        while position < end && start <= total {
            let limit = (end - position).min(MAX_LIMIT as u64) as usize;
            let exhausted =
                (0..sources.len()).filter(|&at| sources[at].unread.is_empty() && sources[at].has_more);
            let exhausted = Vec::from_iter(exhausted);
            let pages =
                join_all(Vec::from_iter(exhausted.iter().map(|&at| fetch(at, sources[at].offset, limit))))
                    .await;
            for (at, page) in exhausted.into_iter().zip(pages) {
                let source = &mut sources[at];
                let Page { items, total, next } = page.unwrap_or_else(|cause| {
                    failures.push((at, cause));
                    Page { items: Vec::new(), total: source.offset, next: None }
                });
                let next = next.filter(|&next| next > source.offset);
                *source = Source {
                    unread: items.into(),
                    offset: next.unwrap_or(total),
                    has_more: next.is_some(),
                    total,
                };
            }
            total = sources.iter().map(|source| source.total).sum();
            if sources.iter().any(|source| source.unread.is_empty() && source.has_more) {
                continue;
            }
            let heads =
                sources.iter_mut().map(|source| &mut source.unread).filter(|unread| !unread.is_empty());
            let Some(row) = heads.min_by(|a, b| order(&a[0], &b[0])).and_then(VecDeque::pop_front) else {
                break;
            };
            items.extend((position >= start).then_some(row));
            position += 1;
        }
        let total = sources.iter().map(|source| source.total).sum();
        let next = Some(end).filter(|&end| end < total);
        // An early page is cheap to work out afresh, which a list that is watched needs.
        if next >= Some(MAX_LIMIT as u64) && failures.is_empty() {
            let offsets =
                sources.iter().map(|source| source.offset.saturating_sub(source.unread.len() as u64));
            self.cursors.put(self.key, end, offsets.collect());
        }
        (Page { items, total, next }, failures)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;

    use super::*;

    fn paging(start: u64, limit: usize) -> Paging {
        serde_json::from_value(json!({ "start": start, "limit": limit })).unwrap()
    }

    #[tokio::test]
    async fn pages_are_those_of_the_whole_list_and_reading_it_through_is_linear() {
        let lists =
            [Vec::from_iter((0..9000).step_by(3)), vec![], (0..12_000).filter(|n| n % 3 != 0).collect()];
        let mut whole = lists.concat();
        whole.sort_unstable();
        let (cursors, fetched) = (Cursors::default(), Cell::new(0));
        let page = async |start, limit| {
            let fetch = |at: usize, start, limit| {
                let page = lists.get(at).map(|list| paging(start, limit).of(list.iter().copied(), Some));
                fetched.set(fetched.get() + page.as_ref().map_or(0, |page| page.items.len()));
                std::future::ready(page.ok_or("silent"))
            };
            let sources = if limit == 7 { 4 } else { 3 };
            Merge { sources, paging: paging(start, limit), cursors: &cursors, key: 0 }
                .run(fetch, u32::cmp)
                .await
        };
        let (mut read, mut next) = (Vec::new(), Some(0));
        while let Some(start) = next {
            let (mut page, _) = page(start, 1000).await;
            assert_eq!(page.total, 11_000);
            read.append(&mut page.items);
            next = page.next;
        }
        assert!(read == whole && fetched.get() <= 2 * whole.len(), "{}", fetched.get());
        let (deep, failures) = page(5432, 7).await;
        assert_eq!(
            (&deep.items[..], deep.next, failures),
            (&whole[5432..5439], Some(5439), vec![(3, "silent")])
        );
        let (beyond, _) = page(u64::MAX - 1, 5).await;
        assert_eq!((beyond.items, beyond.total, beyond.next), (vec![], 11_000, None));
        assert_eq!(page(u64::MAX, 5).await.0.total, 11_000);
    }
}
