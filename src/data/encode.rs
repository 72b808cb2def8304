//! From serde's data model to IDL values.

use std::borrow::Cow;

use serde::Serialize;
use serde::ser::{self, Serializer};

use super::Error;
use crate::model::{Any, Kind, Property, TypeCode, TypeName, Value};

/// How deeply structs, maps and sequences may nest.
pub(super) const MAX_DEPTH: usize = 32;

type Fields = Vec<(Cow<'static, str>, Any)>;

/// A serialized value. What a record becomes depends on whether it is the outermost.
pub(super) enum Node {
    Leaf(Any),
    Record(Fields),
}

impl Node {
    /// A record becomes a struct, so that filters can write `$pos.x`. Names that IDL would not allow make it a
    /// name/value list instead.
    pub fn into_any(self) -> Any {
        match self {
            Self::Leaf(any) => any,
            // Inside an any the empty list keeps its type, which tells it from an empty sequence.
            Self::Record(fields) if fields.is_empty() => {
                Any { ty: TypeCode::ANY, value: boxed(Any::properties([])) }
            }
            Self::Record(fields) if fields.iter().all(|(name, _)| is_identifier(name)) => {
                let fields: Vec<_> = fields.into_iter().map(|(name, any)| (name, as_part(any))).collect();
                let members = fields.iter().map(|(name, any)| (&**name, any.ty.clone()));
                let ty = TypeCode::structure(layout_name(&fields), members);
                let values = fields.into_iter().map(|(name, any)| (name.into(), any.value));
                Any { ty, value: Value::Struct(values.collect()) }
            }
            Self::Record(fields) => {
                Any::properties(fields.into_iter().map(|(name, any)| Property::new(name, any)))
            }
        }
    }
}

/// ORBs refuse a struct without a repository id, and take two with the same id for one type. So each layout has
/// its own, which is the same in every process.
fn layout_name(fields: &Fields) -> TypeName {
    let mut layout = crc32fast::Hasher::new();
    for (name, Any { ty, .. }) in fields {
        layout.update(name.as_bytes());
        let mut part = ty.root();
        while let Kind::Sequence { element, .. } = part.kind_in(ty.table()) {
            layout.update(b"[");
            part = *element;
        }
        match part.kind_in(ty.table()).name() {
            Some(name) => layout.update(name.id.as_bytes()),
            None => layout.update(&part.as_basic().unwrap_or_default().to_le_bytes()),
        }
    }
    TypeName::idl(&format!("cosnotify/Record{:08X}", layout.finalize()))
}

/// Whether a struct is one that [`layout_name`] named.
pub(super) fn is_inferred_struct(name: &TypeName) -> bool {
    name.id.starts_with("IDL:cosnotify/Record")
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn boxed(any: Any) -> Value {
    if any.ty == TypeCode::ANY { any.value } else { Value::Any(Box::new(any)) }
}

/// IDL has no member or element of type null, but an any may hold it.
fn as_part(any: Any) -> Any {
    if any.value == Value::Null { Any { ty: TypeCode::ANY, value: boxed(any) } } else { any }
}

fn octets(bytes: Vec<u8>) -> Node {
    thread_local!(static OCTETS: TypeCode = TypeCode::sequence(&TypeCode::OCTET));
    Node::Leaf(Any { ty: OCTETS.with(TypeCode::clone), value: Value::Octets(bytes) })
}

pub(super) fn checked_text(text: &str) -> Result<&str, Error> {
    if text.contains('\0') { Err(Error::new("CORBA text cannot hold a NUL character")) } else { Ok(text) }
}

#[derive(Clone, Copy)]
pub(super) struct ToNode {
    depth: usize,
}

impl ToNode {
    pub const ROOT: Self = Self { depth: 0 };

    fn deeper(self) -> Result<Self, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::new(format!("the data is nested more than {MAX_DEPTH} deep")));
        }
        Ok(Self { depth: self.depth + 1 })
    }

    fn compound<T>(self, variant: Option<&'static str>, parts: T) -> Result<Compound<T>, Error> {
        let outer = if variant.is_some() { self.deeper()? } else { self };
        Ok(Compound { inner: outer.deeper()?, variant, parts })
    }
}

macro_rules! leaves {
    ($($method:ident($rust:ty as $idl:ty)),*) => {$(
        fn $method(self, value: $rust) -> Result<Node, Error> {
            let fitted = <$idl>::try_from(value).map_err(|_| Error::new(format!("{value} does not fit 64 bits")))?;
            Ok(Node::Leaf(fitted.into()))
        }
    )*};
}

impl Serializer for ToNode {
    type Ok = Node;
    type Error = Error;
    type SerializeSeq = Compound<Elements>;
    type SerializeTuple = Compound<Elements>;
    type SerializeTupleStruct = Compound<Elements>;
    type SerializeTupleVariant = Compound<Elements>;
    type SerializeMap = Compound<Fields>;
    type SerializeStruct = Compound<Fields>;
    type SerializeStructVariant = Compound<Fields>;

    leaves!(
        serialize_bool(bool as bool),
        serialize_f32(f32 as f32),
        serialize_f64(f64 as f64),
        serialize_i8(i8 as i16),
        serialize_i16(i16 as i16),
        serialize_i32(i32 as i32),
        serialize_i64(i64 as i64),
        serialize_u8(u8 as u8),
        serialize_u16(u16 as u16),
        serialize_u32(u32 as u32),
        serialize_u64(u64 as u64),
        serialize_i128(i128 as i64),
        serialize_u128(u128 as u64)
    );

    fn serialize_char(self, value: char) -> Result<Node, Error> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> Result<Node, Error> {
        // No string can hold it, and it is what a `char` that was never set reads as.
        if value == "\0" {
            return Ok(Node::Leaf(Any { ty: TypeCode::CHAR, value: Value::Text(value.into()) }));
        }
        Ok(Node::Leaf(checked_text(value)?.into()))
    }

    fn serialize_bytes(self, value: &[u8]) -> Result<Node, Error> {
        Ok(octets(value.into()))
    }

    fn serialize_none(self) -> Result<Node, Error> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Node, Error> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<Node, Error> {
        Ok(Node::Leaf(Any::NULL))
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Node, Error> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Node, Error> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<Node, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Node, Error> {
        let mut record = self.compound(None, Fields::new())?;
        record.add(variant.into(), value)?;
        record.finish()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<Elements>, Error> {
        self.compound(None, Elements::Empty)
    }

    fn serialize_tuple(self, _: usize) -> Result<Compound<Elements>, Error> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Compound<Elements>, Error> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<Elements>, Error> {
        self.compound(Some(variant), Elements::Empty)
    }

    fn serialize_map(self, count: Option<usize>) -> Result<Compound<Fields>, Error> {
        self.compound(None, Fields::with_capacity(count.unwrap_or(0)))
    }

    fn serialize_struct(self, _: &'static str, count: usize) -> Result<Compound<Fields>, Error> {
        self.compound(None, Fields::with_capacity(count))
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        count: usize,
    ) -> Result<Compound<Fields>, Error> {
        self.compound(Some(variant), Fields::with_capacity(count))
    }
}

/// A record or sequence being built, perhaps as the content of an enum's variant.
pub(super) struct Compound<T> {
    inner: ToNode,
    variant: Option<&'static str>,
    parts: T,
}

/// A variant with content is a record of one field, as in JSON.
fn tagged(variant: Option<&'static str>, node: Node) -> Result<Node, Error> {
    Ok(match variant {
        Some(variant) => Node::Record(vec![(variant.into(), node.into_any())]),
        None => node,
    })
}

impl Compound<Fields> {
    fn add(&mut self, name: Cow<'static, str>, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        let node = value.serialize(self.inner).map_err(|error| error.within(&name))?;
        self.parts.push((name, node.into_any()));
        Ok(())
    }

    fn finish(self) -> Result<Node, Error> {
        tagged(self.variant, Node::Record(self.parts))
    }
}

/// Elements of one type make a sequence of it, and others a sequence of anys.
pub(super) enum Elements {
    Empty,
    Octets(Vec<u8>),
    Of(TypeCode, Vec<Value>),
}

impl Compound<Elements> {
    fn add(&mut self, element: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        let new = as_part(element.serialize(self.inner)?.into_any());
        let octet = new.as_integer().filter(|_| new.ty == TypeCode::OCTET).map(|octet| octet as u8);
        match (&mut self.parts, octet) {
            (Elements::Empty, Some(octet)) => self.parts = Elements::Octets(vec![octet]),
            (Elements::Empty, None) => self.parts = Elements::Of(new.ty, vec![new.value]),
            (Elements::Octets(octets), Some(octet)) => octets.push(octet),
            (Elements::Octets(octets), None) => {
                let anys = octets.iter().map(|&octet| octet.into()).chain([new]);
                self.parts = Elements::Of(TypeCode::ANY, anys.map(boxed).collect());
            }
            (Elements::Of(ty, values), _) if *ty == new.ty => values.push(new.value),
            (Elements::Of(ty, values), _) if *ty == TypeCode::ANY => values.push(boxed(new)),
            (Elements::Of(ty, values), _) => {
                let anys = values.drain(..).map(|value| Any { ty: ty.clone(), value }).chain([new]);
                self.parts = Elements::Of(TypeCode::ANY, anys.map(boxed).collect());
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Node, Error> {
        let sequence =
            |ty, values| Node::Leaf(Any { ty: TypeCode::sequence(&ty), value: Value::Sequence(values) });
        let node = match self.parts {
            Elements::Empty => sequence(TypeCode::ANY, Vec::new()),
            Elements::Octets(bytes) => octets(bytes),
            Elements::Of(ty, values) => sequence(ty, values),
        };
        tagged(self.variant, node)
    }
}

macro_rules! compounds {
    ($($trait:ident for $parts:ident: $method:ident($($name:ident)?)),*) => {$(
        impl ser::$trait for Compound<$parts> {
            type Ok = Node;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), Error> {
                self.add($($name.into(),)? value)
            }

            fn end(self) -> Result<Node, Error> {
                self.finish()
            }
        }
    )*};
}

compounds!(
    SerializeSeq for Elements: serialize_element(),
    SerializeTuple for Elements: serialize_element(),
    SerializeTupleStruct for Elements: serialize_field(),
    SerializeTupleVariant for Elements: serialize_field(),
    SerializeStruct for Fields: serialize_field(name),
    SerializeStructVariant for Fields: serialize_field(name)
);

impl ser::SerializeMap for Compound<Fields> {
    type Ok = Node;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        let name = match key.serialize(self.inner)?.into_any().value {
            Value::Text(text) => checked_text(&text).map(drop).map(|()| text)?,
            Value::Integer(integer) => integer.to_string(),
            Value::Boolean(flag) => flag.to_string(),
            _ => return Err(Error::new("a map's keys must be text, integers or booleans")),
        };
        self.parts.push((name.into(), Any::NULL));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let (name, _) = self.parts.pop().ok_or_else(|| Error::new("a map's value came before its key"))?;
        self.add(name, value)
    }

    fn end(self) -> Result<Node, Error> {
        self.finish()
    }
}
