//! Finds the holders of the constraints that an event may match, without trying the others.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use super::budget::Cost;
use super::keys::{self, Field, Plan, TypeShape};
use super::{Constraint, Subject};

/// For each combination of fields that is tested, who wants which values of them.
type ByFields<K> = HashMap<Arc<[Field]>, HashMap<u64, BTreeSet<K>>>;

/// A lookup costs a probe for each shape of type pattern, and one for each combination of fields.
pub(crate) struct Index<K> {
    by_type: HashMap<TypeShape, HashMap<u64, ByFields<K>>>,
    plans: HashMap<K, Vec<Arc<Plan>>>,
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self { by_type: HashMap::default(), plans: HashMap::default() }
    }
}

impl<K: Copy + Eq + Hash + Ord> Index<K> {
    /// Replaces whatever `holder` had.
    pub fn insert<'c>(&mut self, holder: K, constraints: impl IntoIterator<Item = &'c Constraint>) {
        self.remove(holder);
        let plans: Vec<_> = constraints.into_iter().map(|constraint| constraint.plan.clone()).collect();
        for (shape, type_key, fields, key) in entries(&plans) {
            let by_fields = self.by_type.entry(shape).or_default().entry(type_key).or_default();
            by_fields.entry(fields).or_default().entry(key).or_default().insert(holder);
        }
        self.plans.insert(holder, plans);
    }

    pub fn remove(&mut self, holder: K) {
        let Some(plans) = self.plans.remove(&holder) else { return };
        for (shape, type_key, fields, key) in entries(&plans) {
            let leave = |holders: &mut BTreeSet<K>| holders.remove(&holder) && holders.is_empty();
            prune(&mut self.by_type, shape, |by_type| {
                prune(by_type, type_key, |by_fields| {
                    prune(by_fields, fields, |by_key| prune(by_key, key, leave))
                })
            });
        }
    }

    /// Appends, once each and in order, every holder with a matching constraint, and perhaps others.
    pub fn candidates(&self, subject: &Subject<'_>, out: &mut Vec<K>) {
        let start = out.len();
        let mut lists = 0;
        for (shape, by_type) in &self.by_type {
            if !subject.affords(Cost::FIELD) {
                return;
            }
            let Some(by_fields) = shape.key_of(subject).and_then(|key| by_type.get(&key)) else { continue };
            for (fields, by_key) in by_fields {
                if !fields.iter().all(|_| subject.affords(Cost::FIELD)) {
                    return;
                }
                keys::keys_of(fields, subject, 0, &mut |key| {
                    if let Some(holders) = by_key.get(&key).filter(|holders| subject.spend(holders.len())) {
                        out.extend(holders);
                        lists += 1;
                    }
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

fn entries(plans: &[Arc<Plan>]) -> impl Iterator<Item = (TypeShape, u64, Arc<[Field]>, u64)> {
    plans.iter().flat_map(|plan| {
        plan.types.iter().flat_map(|&(shape, type_key)| {
            plan.tests.iter().map(move |(fields, key)| (shape, type_key, fields.clone(), *key))
        })
    })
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
        self.by_type.is_empty() && self.plans.is_empty()
    }
}
