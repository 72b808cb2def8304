//! Writes value trees, checking them against their types.

use std::borrow::Cow;

use super::encoder::Encoder;
use super::leaf::{Leaf, MISMATCH};
use super::sink::{Sink, Whole};
use super::value_header::InstanceHeader;
use super::walk::TK_ABSTRACT_INTERFACE;
use super::{Result, Writer};
use crate::model::{Any, ByteOrder, Field, Kind, Member, Property, TypeCode, TypeId, Value, ValueType};

pub(crate) fn write_any(writer: &mut Writer, any: &Any) -> Result<()> {
    Encoder::new(writer).any(any)
}

/// An any's value without its TypeCode, as an argument or a result.
#[cfg(feature = "server")]
pub(crate) fn write_value(writer: &mut Writer, any: &Any) -> Result<()> {
    Encoder::new(writer).value(&any.ty, any.ty.root(), &any.value)
}

/// A `CosNotification::PropertySeq`.
pub(crate) fn write_properties(writer: &mut Writer, properties: &[Property]) -> Result<()> {
    Encoder::new(writer).properties(properties)
}

impl Encoder<'_> {
    pub fn text(&mut self, text: &str) -> Result<()> {
        self.leaf(&Kind::String { bound: 0 }, Leaf::Text(text.into()))
    }

    pub fn properties(&mut self, properties: &[Property]) -> Result<()> {
        self.length(properties.len());
        properties
            .iter()
            .try_for_each(|property| self.text(&property.name).and_then(|()| self.any(&property.value)))
    }

    pub fn any(&mut self, any: &Any) -> Result<()> {
        self.type_code(&any.ty.clone().into())?;
        self.value(&any.ty, any.ty.root(), &any.value)
    }

    fn value(&mut self, ty: &TypeCode, id: TypeId, value: &Value) -> Result<()> {
        let kind = ty.resolve(id);
        if let Kind::Interface { tc_kind: TK_ABSTRACT_INTERFACE, .. } = kind {
            self.leaf(&Kind::Boolean, Leaf::Integer(matches!(value, Value::Object(_)).into()))?;
        }
        match (kind, value) {
            (Kind::Any, Value::Any(any)) => self.any(any),
            (Kind::TypeCode, Value::TypeCode(ty)) => self.type_code(&ty.clone().into()),
            (Kind::Struct { members, .. }, Value::Struct(fields)) => self.fields(ty, members, fields),
            (Kind::Exception { name, members }, Value::Struct(fields)) => {
                self.text(&name.id).and_then(|()| self.fields(ty, members, fields))
            }
            (Kind::Union(_), Value::Union { discriminator, member }) => {
                self.union(ty, kind, discriminator, member.as_deref())
            }
            (_, Value::Sequence(_) | Value::Octets(_)) => self.elements(ty, kind, value),
            (
                Kind::Value(_)
                | Kind::ValueBox { .. }
                | Kind::Interface { tc_kind: TK_ABSTRACT_INTERFACE, .. },
                Value::Null | Value::Shared(_) | Value::Instance { .. },
            ) => self.instance(ty, kind, value),
            _ => self.leaf(kind, Leaf::from_value(value, kind)?),
        }
    }

    fn fields(&mut self, ty: &TypeCode, members: &[Member], fields: &[Field]) -> Result<()> {
        if members.len() != fields.len() {
            return Err(MISMATCH);
        }
        members.iter().zip(fields).try_for_each(|(member, (_, value))| self.value(ty, member.ty, value))
    }

    fn union(
        &mut self,
        ty: &TypeCode,
        kind: &Kind,
        discriminator: &Value,
        field: Option<&Field>,
    ) -> Result<()> {
        let Kind::Union(union) = kind else { return Err(MISMATCH) };
        let label_kind = ty.resolve(union.discriminator);
        let Leaf::Integer(label) = Leaf::from_value(discriminator, label_kind)? else { return Err(MISMATCH) };
        self.leaf(label_kind, Leaf::Integer(label))?;
        match (union.select(label), field) {
            (Some(index), Some((_, value))) => self.value(ty, union.cases[index].member.ty, value),
            (None, None) => Ok(()),
            _ => Err(MISMATCH),
        }
    }

    fn elements(&mut self, ty: &TypeCode, kind: &Kind, value: &Value) -> Result<()> {
        let (values, octets): (&[Value], &[u8]) = match value {
            Value::Sequence(values) => (values, &[]),
            Value::Octets(octets) => (&[], octets),
            _ => return Err(MISMATCH),
        };
        let count = values.len() + octets.len();
        let element = match *kind {
            Kind::Array { element, length } if length as usize == count => element,
            Kind::Sequence { element, bound } if bound == 0 || count <= bound as usize => element,
            Kind::Principal => TypeCode::OCTET.root(),
            _ => return Err(MISMATCH),
        };
        if !octets.is_empty() && *ty.resolve(element) != Kind::Octet {
            return Err(MISMATCH);
        }
        if !matches!(kind, Kind::Array { .. }) {
            self.length(count);
        }
        self.leaf(&Kind::Octet, Leaf::Run { bytes: octets.into(), width: 1, order: ByteOrder::Big })?;
        values.iter().try_for_each(|value| self.value(ty, element, value))
    }

    fn instance(&mut self, ty: &TypeCode, kind: &Kind, value: &Value) -> Result<()> {
        let (number, state) = match value {
            Value::Instance { number, state } => (*number, &**state),
            Value::Shared(number) => return self.reference(Some(*number)),
            _ => return self.reference(None),
        };
        let mut ids = Vec::new();
        let mut next = Some(kind);
        while let Some(kind) = next {
            ids.extend(kind.name().map(|name| Cow::Borrowed(&*name.id)));
            next = match kind {
                Kind::Value(value) if value.modifier == ValueType::TRUNCATABLE => {
                    Some(ty.resolve(value.base))
                }
                _ => None,
            };
        }
        self.begin_instance(number, &InstanceHeader { codebase: None, chunked: ids.len() > 1, ids })?;
        match (kind, state) {
            (Kind::Value(value), Value::Struct(fields)) => self.fields(ty, &ty.state_of(value), fields)?,
            (Kind::ValueBox { content, .. }, _) => self.value(ty, *content, state)?,
            _ => return Err(MISMATCH),
        }
        self.finish(Whole::Instance(number))
    }
}
