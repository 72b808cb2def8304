//! Reads values as trees.

use foldhash::HashSet;

use super::input::Input;
use super::leaf::{Leaf, MISMATCH};
use super::sink::{Sink, Whole};
use super::value_header::InstanceHeader;
use super::{Error, Reader, Result};
use crate::model::{Any, Field, Kind, Member, Property, TypeCode, Value};

pub(crate) fn read_any(reader: &mut Reader<'_>) -> Result<Any> {
    Tree::default().any(reader)
}

/// A `CosNotification::PropertySeq`.
#[cfg(feature = "server")]
pub(crate) fn read_properties(reader: &mut Reader<'_>) -> Result<Vec<Property>> {
    Tree::default().properties(reader)
}

/// Builds values on a stack. What one tree reads shares a size limit, and its instances.
#[derive(Default)]
pub(super) struct Tree {
    stack: Vec<Value>,
    instances: HashSet<usize>,
    /// Names are shared in memory but count each time, since whoever prints the tree repeats them.
    bytes: usize,
    max_bytes: usize,
}

impl Tree {
    pub fn any(&mut self, reader: &mut Reader<'_>) -> Result<Any> {
        self.max_bytes = reader.max_expanded_bytes();
        let mut input = Input::new(reader);
        let ty = input.type_code()?.ty;
        input.value(self, &ty, ty.root())?;
        self.charge_type(&ty)?;
        Ok(Any { ty, value: self.pop()? })
    }

    pub fn properties(&mut self, reader: &mut Reader<'_>) -> Result<Vec<Property>> {
        reader.sequence(8, |reader| {
            Ok(Property { name: reader.string()?.into_owned(), value: self.any(reader)? })
        })
    }

    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.max_bytes {
            return Err(Error::Limit("a value is too large to decode"));
        }
        Ok(())
    }

    fn charge_type(&mut self, ty: &TypeCode) -> Result<()> {
        self.charge(size_of::<Any>() + size_of_val(ty.table()))
    }

    fn push(&mut self, value: Value) -> Result<()> {
        let text = match &value {
            Value::Text(text) => text.len(),
            Value::Octets(octets) => octets.len(),
            Value::Enum { label, .. } => label.len(),
            _ => 0,
        };
        self.stack.push(value);
        self.charge(size_of::<Field>() + text)
    }

    fn pop(&mut self) -> Result<Value> {
        self.stack.pop().ok_or(MISMATCH)
    }

    fn pop_many(&mut self, count: usize) -> Result<impl Iterator<Item = Value>> {
        Ok(self.stack.drain(self.stack.len().checked_sub(count).ok_or(MISMATCH)?..))
    }

    fn pop_fields(&mut self, members: &[Member]) -> Result<Vec<Field>> {
        self.charge(members.iter().map(|member| member.name.len()).sum())?;
        Ok(members.iter().map(|member| member.name.clone()).zip(self.pop_many(members.len())?).collect())
    }
}

impl Sink for Tree {
    const RUNS: bool = false;

    fn leaf(&mut self, kind: &Kind, leaf: Leaf<'_>) -> Result<()> {
        self.push(leaf.into_value(kind)?)
    }

    fn begin_instance(&mut self, number: usize, _: &InstanceHeader<'_>) -> Result<()> {
        self.instances.insert(number);
        Ok(())
    }

    fn knows_instance(&self, number: usize) -> bool {
        self.instances.contains(&number)
    }

    fn reference(&mut self, number: Option<usize>) -> Result<()> {
        self.push(number.map_or(Value::Null, Value::Shared))
    }

    fn finish(&mut self, whole: Whole<'_>) -> Result<()> {
        let has_prefix = matches!(whole, Whole::Exception(_) | Whole::Abstract);
        let value = match whole {
            Whole::Sequence(count) => Value::Sequence(self.pop_many(count)?.collect()),
            Whole::Struct(members) | Whole::Exception(members) => Value::Struct(self.pop_fields(members)?),
            Whole::Union(member) => {
                let member = self.pop_fields(member.map_or(&[], std::slice::from_ref))?.pop().map(Box::new);
                Value::Union { discriminator: Box::new(self.pop()?), member }
            }
            Whole::Abstract => self.pop()?,
            Whole::Any(ty) => {
                self.charge_type(ty)?;
                Value::Any(Box::new(Any { ty: ty.clone(), value: self.pop()? }))
            }
            Whole::TypeCode(ty) => {
                self.charge_type(ty)?;
                Value::TypeCode(ty.clone())
            }
            Whole::Instance(number) => Value::Instance { number, state: Box::new(self.pop()?) },
        };
        if has_prefix {
            self.pop()?;
        }
        self.push(value)
    }
}
