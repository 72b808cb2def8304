//! Finds the holders of the constraints that an event may match, without trying the others.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::budget::Cost;
use super::keys::{self, Field, Test, TypeShape};
use super::ranges::{Bounds, Ranges};
use super::syntax::Path;
use super::{Constraint, Subject};

/// How many times each holder is entered.
type Holders<K> = BTreeMap<K, u32>;
/// For each combination of fields that is tested, who wants which values of them.
type ByFields<K> = HashMap<Arc<[Field]>, HashMap<u64, Bucket<K>>>;

/// Those who want the same types, and the same values of the same fields.
struct Bucket<K> {
    holders: Holders<K>,
    /// Those who also want another field to lie in a range.
    by_range: HashMap<Arc<Path>, Ranges<Holders<K>>>,
}

impl<K> Default for Bucket<K> {
    fn default() -> Self {
        Self { holders: Holders::new(), by_range: HashMap::default() }
    }
}

/// A lookup costs a probe for each shape of type pattern, each combination of fields, and each field with ranges.
pub(crate) struct Index<K> {
    by_type: HashMap<TypeShape, HashMap<u64, ByFields<K>>>,
    /// By holder and [`Constraint::identity`], with the number of times that it was added.
    constraints: BTreeMap<(K, usize), (Constraint, u32)>,
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self { by_type: HashMap::default(), constraints: BTreeMap::new() }
    }
}

impl<K: Copy + Ord> Index<K> {
    /// Replaces whatever `holder` had.
    #[cfg(any(test, feature = "unstable-fuzzing", feature = "unstable-benchmarks"))]
    pub fn insert<'c>(&mut self, holder: K, constraints: impl IntoIterator<Item = &'c Constraint>) {
        self.remove(holder);
        constraints.into_iter().for_each(|constraint| self.add(holder, constraint));
    }

    #[cfg(any(test, feature = "unstable-fuzzing", feature = "unstable-benchmarks"))]
    pub fn remove(&mut self, holder: K) {
        while let Some((&key, _)) = self.constraints.range((holder, 0)..=(holder, usize::MAX)).next() {
            self.unlist(key);
        }
    }

    pub fn add(&mut self, holder: K, constraint: &Constraint) {
        let (_, times) = self
            .constraints
            .entry((holder, constraint.identity()))
            .or_insert_with(|| (constraint.clone(), 0));
        *times += 1;
        if *times > 1 {
            return;
        }
        let enter = |holders: &mut Holders<K>| *holders.entry(holder).or_default() += 1;
        for (shape, type_key, test) in entries(constraint) {
            let by_fields = self.by_type.entry(shape).or_default().entry(type_key).or_default();
            let bucket = by_fields.entry(test.fields.clone()).or_default().entry(test.key).or_default();
            match &test.range {
                Some((path, range)) => bucket.by_range.entry(path.clone()).or_default().add(*range, enter),
                None => enter(&mut bucket.holders),
            }
        }
    }

    /// The holder's constraint that has this [`Constraint::identity`].
    pub fn constraint(&self, holder: K, identity: usize) -> Option<&Constraint> {
        self.constraints.get(&(holder, identity)).map(|(constraint, _)| constraint)
    }

    /// Undoes one [`Self::add`].
    pub fn subtract(&mut self, holder: K, constraint: &Constraint) {
        let key = (holder, constraint.identity());
        match self.constraints.get_mut(&key) {
            Some((_, times @ 2..)) => *times -= 1,
            _ => self.unlist(key),
        }
    }

    fn unlist(&mut self, key @ (holder, _): (K, usize)) {
        let Some((constraint, _)) = self.constraints.remove(&key) else { return };
        let leave = |holders: &mut Holders<K>| {
            match holders.get_mut(&holder) {
                Some(times @ 2..) => *times -= 1,
                _ => drop(holders.remove(&holder)),
            }
            holders.is_empty()
        };
        for (shape, type_key, test) in entries(&constraint) {
            let leave_bucket = |Bucket { holders, by_range }: &mut Bucket<K>| match &test.range {
                Some((path, range)) => {
                    prune(by_range, path.clone(), |ranges| ranges.remove(*range, leave)) && holders.is_empty()
                }
                None => leave(holders) && by_range.is_empty(),
            };
            prune(&mut self.by_type, shape, |by_type| {
                prune(by_type, type_key, |by_fields| {
                    prune(by_fields, test.fields.clone(), |by_key| prune(by_key, test.key, leave_bucket))
                })
            });
        }
    }

    /// Appends, once each and in order, every holder with a matching constraint, and perhaps others.
    pub fn candidates(&self, subject: &Subject<'_>, out: &mut Vec<K>) {
        let start = out.len();
        let mut lists = 0;
        let mut found = |holders: &Holders<K>| {
            let affordable = subject.spend(holders.len());
            if affordable && !holders.is_empty() {
                out.extend(holders.keys());
                lists += 1;
            }
            affordable
        };
        for (shape, by_type) in self.by_type.iter().take_while(|_| subject.affords(Cost::FIELD)) {
            let Some(by_fields) = shape.key_of(subject).and_then(|key| by_type.get(&key)) else { continue };
            for (fields, by_key) in by_fields {
                if !fields.iter().all(|_| subject.affords(Cost::FIELD)) {
                    return;
                }
                keys::keys_of(fields, subject, 0, &mut |key| {
                    by_key.get(&key).inspect(|bucket| bucket.search(subject, &mut found));
                });
            }
        }
        if lists > 1 {
            let mut found = out.split_off(start);
            found.sort();
            found.dedup();
            out.append(&mut found);
        }
    }
}

impl<K> Bucket<K> {
    /// It stops when `found` returns false.
    fn search(&self, subject: &Subject<'_>, found: &mut impl FnMut(&Holders<K>) -> bool) {
        found(&self.holders);
        for (path, ranges) in self.by_range.iter().take_while(|_| subject.affords(Cost::FIELD)) {
            if let Some(value) = subject.value(path).ok().as_ref().and_then(Bounds::of_value) {
                ranges.overlapping(value).all(&mut *found);
            }
        }
    }
}

fn entries(constraint: &Constraint) -> impl Iterator<Item = (TypeShape, u64, &Test)> {
    let plan = constraint.plan();
    plan.types
        .iter()
        .flat_map(|&(shape, type_key)| plan.tests.iter().map(move |test| (shape, type_key, test)))
}

/// Removes an entry if `empties` says that it left it empty, and says the same of the map.
fn prune<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: K, empties: impl FnOnce(&mut V) -> bool) -> bool {
    if let Entry::Occupied(mut entry) = map.entry(key)
        && empties(entry.get_mut())
    {
        entry.remove();
        // Going through a map costs its capacity.
        if map.len() < map.capacity() / 8 {
            map.shrink_to_fit();
        }
    }
    map.is_empty()
}

#[cfg(any(test, feature = "unstable-fuzzing"))]
impl<K> Index<K> {
    pub fn is_empty(&self) -> bool {
        self.by_type.is_empty() && self.constraints.is_empty()
    }
}
