//! From IDL values to the serde types that a reader asks for.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::Error;
use super::view::{View, decimal, pairs, parsed, visit_list, visit_record, visit_value};
use crate::model::Value;

/// IDL writes `VERY_HIGH` where Rust writes `VeryHigh`.
fn variant_named<'a>(name: &'a str, variants: &[&'static str]) -> &'a str {
    let letters = |name: &'a str| name.chars().filter(|&c| c != '_').map(|c| c.to_ascii_lowercase());
    let exact = variants.iter().find(|&&variant| variant == name);
    exact.or_else(|| variants.iter().find(|variant| letters(variant).eq(letters(name)))).unwrap_or(&name)
}

macro_rules! scalars {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            match self {
                Self::Key(name) => visitor.$visit(parsed(name)?),
                Self::Value(&Value::Fixed { units, scale }) => visitor.$visit(parsed(&decimal(units, scale))?),
                Self::Value(Value::Enum { ordinal, .. }) => visitor.visit_u32(*ordinal),
                other => other.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for View<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Value(value) => visit_value(value, visitor),
            Self::Record(entries) => visit_record(entries, visitor),
            Self::Key(name) => visitor.visit_borrowed_str(name),
        }
    }

    scalars!(
        deserialize_bool => visit_bool, deserialize_f32 => visit_f32, deserialize_f64 => visit_f64,
        deserialize_i8 => visit_i8, deserialize_i16 => visit_i16, deserialize_i32 => visit_i32,
        deserialize_i64 => visit_i64, deserialize_i128 => visit_i128, deserialize_u8 => visit_u8,
        deserialize_u16 => visit_u16, deserialize_u32 => visit_u32, deserialize_u64 => visit_u64,
        deserialize_u128 => visit_u128
    );

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Value(&Value::Fixed { units, scale }) => visitor.visit_string(decimal(units, scale)),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Value(Value::Octets(octets)) => visitor.visit_borrowed_bytes(octets),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Record(entries) if entries.is_empty() => visitor.visit_unit(),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Value(Value::Sequence(elements)) => visit_list(elements.iter(), visitor),
            Self::Value(Value::Struct(fields)) => visit_list(fields.iter().map(|(_, value)| value), visitor),
            Self::Record(entries) if entries.is_empty() => visit_list([].iter(), visitor),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Value(Value::Sequence(elements)) if let Some(entries) = pairs(elements, |_| true) => {
                visit_record(entries, visitor)
            }
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let unit = || View::Value(&Value::Null);
        let (label, content) = match self {
            Self::Key(label) => (label, unit()),
            Self::Value(Value::Text(label)) => (label.as_str(), unit()),
            Self::Value(Value::Enum { ordinal, label }) if label.is_empty() => {
                return visitor.visit_enum(ordinal.into_deserializer());
            }
            Self::Value(Value::Enum { label, .. }) => (&**label, unit()),
            Self::Value(Value::Union { member: Some(member), .. }) => (&*member.0, View::of(&member.1)),
            Self::Value(Value::Union { discriminator, .. }) => {
                return View::of(discriminator).deserialize_enum(name, variants, visitor);
            }
            Self::Value(Value::Struct(one)) if one.len() == 1 => (&*one[0].0, View::of(&one[0].1)),
            Self::Value(Value::Sequence(one)) if let Some(entries) = pairs(one, |_| true) => {
                return Self::Record(entries).deserialize_enum(name, variants, visitor);
            }
            Self::Record(mut one) if one.len() == 1 => one.remove(0),
            other => return other.deserialize_any(visitor),
        };
        visitor.visit_enum(Variant(variant_named(label, variants), content))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any!(<W: Visitor<'a>> char identifier);
}

impl<'a> IntoDeserializer<'a, Error> for View<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct Variant<'a>(&'a str, View<'a>);

impl<'a> de::EnumAccess<'a> for Variant<'a> {
    type Error = Error;
    type Variant = View<'a>;

    fn variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<(S::Value, View<'a>), Error> {
        Ok((seed.deserialize(BorrowedStrDeserializer::<Error>::new(self.0))?, self.1))
    }
}

impl<'a> de::VariantAccess<'a> for View<'a> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'a>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }
}
