//! Value types may be shared or form cycles, and serde's data are trees.

use std::collections::{HashMap, HashSet};

use crate::cdr::max_expanded_bytes;
use crate::model::Value;

/// Copies can multiply a value's size and depth. Past these bounds a reference stays one, like that of a cycle.
const MAX_COPIED_BYTES: usize = 16 << 20;
const MAX_COPIED_DEPTH: usize = 64;

#[derive(Clone, Copy)]
struct Extent {
    bytes: usize,
    depth: usize,
}

/// Replaces references to shared values with copies.
pub(super) struct Expansion {
    wanted: HashSet<usize>,
    complete: HashMap<usize, (Value, Extent)>,
    budget: usize,
}

impl Expansion {
    /// The values are those of an event of `event_bytes`.
    pub fn run(mut values: Vec<&mut Value>, event_bytes: usize) {
        let budget = MAX_COPIED_BYTES.min(max_expanded_bytes(event_bytes));
        let mut expansion = Self { wanted: HashSet::new(), complete: HashMap::new(), budget };
        values.iter_mut().for_each(|value| expansion.find_references(value));
        for value in values {
            expansion.expand(value);
        }
    }

    fn find_references(&mut self, value: &mut Value) {
        if let Value::Shared(number) = value {
            self.wanted.insert(*number);
        }
        for_each_part(value, &mut |part| self.find_references(part));
    }

    fn expand(&mut self, value: &mut Value) -> Extent {
        if let Value::Shared(number) = value
            && let Some((original, extent)) = self.complete.get(number)
            && extent.bytes <= self.budget
        {
            self.budget -= extent.bytes;
            *value = original.clone();
            return *extent;
        }
        let mut extent = Extent { bytes: size_of::<Value>() + shown_bytes(value), depth: 1 };
        for_each_part(value, &mut |part| {
            let part = self.expand(part);
            extent = Extent { bytes: extent.bytes + part.bytes, depth: extent.depth.max(part.depth + 1) };
        });
        if let Value::Instance { number, state } = value
            && self.wanted.contains(number)
            && extent.depth <= MAX_COPIED_DEPTH
            && extent.bytes <= self.budget
        {
            self.budget -= extent.bytes;
            self.complete.insert(*number, ((**state).clone(), extent));
        }
        extent
    }
}

/// Of the value without its parts. Names are shared in memory, but whoever prints a copy repeats them.
fn shown_bytes(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Octets(octets) => octets.len(),
        Value::Enum { label, .. } => label.len(),
        Value::Struct(fields) => fields.iter().map(|(name, _)| name.len()).sum(),
        Value::Union { discriminator, member } => {
            shown_bytes(discriminator) + member.as_ref().map_or(0, |member| member.0.len())
        }
        Value::TypeCode(ty) => ty.root().kind_in(ty.table()).name().map_or(0, |name| name.id.len()),
        Value::Object(object) => {
            let profiles = object.profiles.iter().map(|profile| size_of_val(profile) + profile.1.len());
            object.type_id.len() + profiles.sum::<usize>()
        }
        _ => 0,
    }
}

pub(super) fn for_each_part(value: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    match value {
        Value::Sequence(elements) => elements.iter_mut().for_each(visit),
        Value::Struct(fields) => fields.iter_mut().for_each(|(_, value)| visit(value)),
        Value::Union { member: Some(member), .. } => visit(&mut member.1),
        Value::Any(any) => visit(&mut any.value),
        Value::Instance { state, .. } => visit(state),
        _ => {}
    }
}
