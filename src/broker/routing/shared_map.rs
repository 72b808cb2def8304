//! An ordered map whose copies share their entries, so that a small edit makes a new revision cheaply.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::sync::Arc;

/// An edit copies one chunk, and the list of chunks.
const CHUNK_ENTRIES: usize = 128;

type Chunk<K, V> = Arc<Vec<(K, V)>>;

#[derive(Debug)]
pub(crate) struct SharedMap<K, V> {
    /// None is empty.
    chunks: Arc<Vec<Chunk<K, V>>>,
    len: usize,
}

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self { chunks: Arc::default(), len: 0 }
    }
}

impl<K, V> Clone for SharedMap<K, V> {
    fn clone(&self) -> Self {
        Self { chunks: self.chunks.clone(), len: self.len }
    }
}

impl<K, V> SharedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The values, in the order of their keys.
    pub fn iter(&self) -> Values<'_, K, V> {
        Values { entries: &[], chunks: &self.chunks, left: self.len }
    }

    pub fn last(&self) -> Option<&(K, V)> {
        self.chunks.last()?.last()
    }

    pub fn entries(&self) -> impl Iterator<Item = &(K, V)> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }
}

impl<K: Ord + Clone, V: Clone> SharedMap<K, V> {
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (chunk, place) = self.find(key);
        place.ok().map(|place| &self.chunks[chunk][place].1)
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (index, place) = self.find(&key);
        let chunks = Arc::make_mut(&mut self.chunks);
        let place = match place {
            Ok(place) => {
                return Some(std::mem::replace(&mut Arc::make_mut(&mut chunks[index])[place].1, value));
            }
            Err(place) => place,
        };
        self.len += 1;
        if chunks.is_empty() {
            chunks.push(Arc::new(vec![(key, value)]));
            return None;
        }
        let chunk = Arc::make_mut(&mut chunks[index]);
        chunk.insert(place, (key, value));
        if chunk.len() > CHUNK_ENTRIES {
            let upper = chunk.split_off(CHUNK_ENTRIES / 2);
            chunk.shrink_to_fit();
            chunks.insert(index + 1, Arc::new(upper));
        }
        None
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (index, Ok(place)) = self.find(key) else { return None };
        let chunks = Arc::make_mut(&mut self.chunks);
        let (_, value) = Arc::make_mut(&mut chunks[index]).remove(place);
        if chunks[index].is_empty() {
            chunks.remove(index);
        }
        self.len -= 1;
        Some(value)
    }

    /// Calls `compare` with the older and the present value of each key that may differ between the two maps.
    /// It skips the chunks that they share.
    pub fn compare_with<'a>(
        &'a self,
        older: &'a Self,
        mut compare: impl FnMut(&'a K, Option<&'a V>, Option<&'a V>),
    ) {
        let (mut old, mut new) = (older.iter(), self.iter());
        loop {
            while let ([], [first, old_rest @ ..], [], [second, new_rest @ ..]) =
                (old.entries, old.chunks, new.entries, new.chunks)
                && Arc::ptr_eq(first, second)
            {
                (old.chunks, new.chunks) = (old_rest, new_rest);
            }
            let order = match (old.peek(), new.peek()) {
                (Some((old, _)), Some((new, _))) => old.cmp(new),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => return,
            };
            let before = order.is_le().then(|| old.next_entry()).flatten();
            let after = order.is_ge().then(|| new.next_entry()).flatten();
            if let Some((key, _)) = before.or(after) {
                compare(key, before.map(|entry| &entry.1), after.map(|entry| &entry.1));
            }
        }
    }

    /// The chunk that a key belongs in, and its place there.
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> (usize, Result<usize, usize>)
    where
        K: Borrow<Q>,
    {
        let index = self.chunks.partition_point(|chunk| chunk[0].0.borrow() <= key).saturating_sub(1);
        let search = |chunk: &Chunk<K, V>| chunk.binary_search_by(|(other, _)| other.borrow().cmp(key));
        (index, self.chunks.get(index).map_or(Err(0), search))
    }
}

impl<K: Ord + Clone, V: Clone> FromIterator<(K, V)> for SharedMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(key, value)| drop(map.insert(key, value)));
        map
    }
}

pub(crate) struct Values<'a, K, V> {
    /// The rest of the chunk that has been begun.
    entries: &'a [(K, V)],
    chunks: &'a [Chunk<K, V>],
    left: usize,
}

impl<'a, K, V> Values<'a, K, V> {
    fn peek(&self) -> Option<&'a (K, V)> {
        self.entries.first().or_else(|| self.chunks.first()?.first())
    }

    fn next_entry(&mut self) -> Option<&'a (K, V)> {
        if self.entries.is_empty() {
            self.entries = self.chunks.split_off_first()?;
        }
        self.left -= 1;
        self.entries.split_off_first()
    }
}

impl<'a, K, V> Iterator for Values<'a, K, V> {
    type Item = &'a V;

    fn next(&mut self) -> Option<&'a V> {
        self.next_entry().map(|(_, value)| value)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<K, V> ExactSizeIterator for Values<'_, K, V> {}

impl<'a, K, V> IntoIterator for &'a SharedMap<K, V> {
    type Item = &'a V;
    type IntoIter = Values<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn revisions_agree_with_a_plain_map_and_are_compared_near_their_edits() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut plain) = (SharedMap::default(), BTreeMap::new());
        for round in 0..1500 {
            let (older, mut replayed) = (map.clone(), plain.clone());
            for _ in 0..2 {
                let key = random.u32(..1000);
                match random.u32(..1500) < round {
                    true => assert_eq!(map.remove(&key), plain.remove(&key)),
                    false => assert_eq!(map.insert(key, round), plain.insert(key, round)),
                }
                assert_eq!(map.get(&key), plain.get(&key));
            }
            assert!(older.iter().eq(replayed.values()));
            let mut compared = 0;
            map.compare_with(&older, |&key, before, after| {
                compared += 1;
                let replaced = if let Some(&after) = after {
                    replayed.insert(key, after)
                } else {
                    replayed.remove(&key)
                };
                assert_eq!(replaced.as_ref(), before);
            });
            assert!(replayed == plain && map.len() == plain.len() && compared <= 2 * (CHUNK_ENTRIES + 1));
        }
    }
}
