//! `BindingIterator`. One holds only its place, so an abandoned one costs little until it is pushed out.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::directory::Tree;
use super::name::{Component, write_components};
use crate::cdr::{self, Writer};
use crate::corba::dispatch::{Caller, Outcome};
use crate::corba::faults::{no_such_object, no_such_operation};
use crate::corba::interface::Interface;
use crate::corba::key::{Object, fresh_id};
use crate::corba::marshal::write_sequence;
use crate::model::{ObjectRef, Uid};
use crate::orb::{Call, ExceptionKind, write_object};

/// Beyond this, the one that was used least recently is destroyed.
const MAX_ITERATORS: usize = 1024;

/// A name, and whether it is a context's.
type Binding = (Component, bool);

#[derive(Clone)]
struct Cursor {
    context: u64,
    last: Option<Component>,
}

#[derive(Default)]
pub(super) struct Iterators(Mutex<VecDeque<(Uid, Cursor)>>);

impl Iterators {
    pub fn has(&self, id: Uid) -> bool {
        self.0.lock().iter().any(|(known, _)| *known == id)
    }

    fn take(&self, id: Uid) -> Option<Cursor> {
        let mut cursors = self.0.lock();
        let index = cursors.iter().position(|(known, _)| *known == id)?;
        cursors.remove(index).map(|(_, cursor)| cursor)
    }

    fn put(&self, id: Uid, cursor: Cursor) {
        let mut cursors = self.0.lock();
        if cursors.len() == MAX_ITERATORS {
            cursors.pop_front();
        }
        cursors.push_back((id, cursor));
    }
}

impl Cursor {
    fn advance(&mut self, tree: &Tree, count: u32) -> Vec<Binding> {
        let next = tree.list(self.context, self.last.clone()).take(count as usize);
        let next: Vec<_> = next.map(|(name, bound)| (name.clone(), bound.is_context())).collect();
        self.last = next.last().map(|(name, _)| name.clone()).or(self.last.take());
        next
    }
}

impl Caller<'_> {
    pub(super) fn list_bindings(&self, tree: &Tree, context: u64, call: &mut Call<'_>) -> Outcome {
        let mut cursor = Cursor { context, last: None };
        write_sequence(&mut call.out, cursor.advance(tree, call.args.u32()?), write_binding)?;
        let mut iterator = ObjectRef::default();
        if !cursor.clone().advance(tree, 1).is_empty() {
            let uid = Uid(fresh_id());
            self.corba.naming.iterators.put(uid, cursor);
            iterator =
                self.corba.reference(Object { interface: Interface::BindingIterator, channel: 0, uid });
        }
        write_object(&mut call.out, &iterator);
        Ok(())
    }

    pub async fn binding_iterator(&self, id: Uid, call: &mut Call<'_>) -> Outcome {
        let naming = &self.corba.naming;
        let count = match call.operation {
            "next_one" => 1,
            "next_n" => call.args.u32()?,
            "destroy" => return naming.iterators.take(id).map(drop).ok_or_else(no_such_object),
            _ => return Err(no_such_operation()),
        };
        if count == 0 {
            return Err(ExceptionKind::BadParam.because("next_n needs a count above 0").into());
        }
        let tree = self.open_context(super::directory::ROOT).await?;
        let mut cursor = naming.iterators.take(id).ok_or_else(no_such_object)?;
        let mut next = cursor.advance(&tree, count);
        naming.iterators.put(id, cursor);
        call.out.bool(!next.is_empty());
        if call.operation == "next_n" {
            return Ok(write_sequence(&mut call.out, next, write_binding)?);
        }
        Ok(write_binding(&mut call.out, next.pop().unwrap_or_default())?)
    }
}

fn write_binding(out: &mut Writer, (name, is_context): Binding) -> cdr::Result<()> {
    write_components(out, &[name]).map(|()| out.u32(is_context.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_iterator_makes_room() {
        let iterators = Iterators::default();
        let add = |id| iterators.put(Uid(id), Cursor { context: 0, last: None });
        (0..MAX_ITERATORS as u64).for_each(add);
        assert!(iterators.has(Uid(0)));
        add(u64::MAX);
        assert!(!iterators.has(Uid(0)) && iterators.has(Uid(1)) && iterators.has(Uid(u64::MAX)));
    }
}
