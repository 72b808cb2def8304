//! IDL values as trees, for properties, JSON and serde. Events on their way through stay as bytes.

use std::sync::{Arc, LazyLock};

use super::{Kind, TimeT, TypeCode, TypeName, Utc};

/// A value with its type.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Any {
    pub ty: TypeCode,
    pub value: Value,
}

/// A member's name, which is empty in a compact TypeCode, and its value.
pub(crate) type Field = (Arc<str>, Value);

/// Names and labels are copied from the type for readers' convenience. Writing goes by position and ordinal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// Null, void, or a value type that is null.
    Null,
    Boolean(bool),
    /// An octet or any integer type.
    Integer(i128),
    Float(f32),
    /// A double, or the one nearest to a long double.
    Double(f64),
    /// `units` divided by ten to the power of `scale`.
    Fixed {
        units: i128,
        scale: i16,
    },
    /// A string or a character, narrow or wide.
    Text(String),
    Enum {
        ordinal: u32,
        label: Arc<str>,
    },
    /// A sequence or array of octets, or a Principal.
    Octets(Vec<u8>),
    /// Any other sequence or array.
    Sequence(Vec<Value>),
    /// A struct, an exception, or the state of a value type with its bases' members first.
    Struct(Vec<Field>),
    Union {
        discriminator: Box<Value>,
        member: Option<Box<Field>>,
    },
    Any(Box<Any>),
    TypeCode(TypeCode),
    Object(Box<ObjectRef>),
    /// A value type or value box where it first occurs. `number` is unique within the tree.
    Instance {
        number: usize,
        state: Box<Value>,
    },
    /// A further reference to the [`Value::Instance`] with this number, which may enclose it.
    Shared(usize),
}

/// An object reference, with its profiles' tags and bytes. Nil has no profiles.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ObjectRef {
    pub type_id: String,
    pub profiles: Vec<(u32, Vec<u8>)>,
}

/// A `CosNotification::Property`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Property {
    pub name: String,
    pub value: Any,
}

impl Property {
    pub fn new(name: impl Into<String>, value: impl Into<Any>) -> Self {
        Self { name: name.into(), value: value.into() }
    }
}

impl Value {
    /// Looks through nested anys.
    #[cfg(feature = "server")]
    pub fn content(&self) -> &Self {
        let mut value = self;
        while let Self::Any(any) = value {
            value = &any.value;
        }
        value
    }

    fn structure<const N: usize>(fields: [(&str, Value); N]) -> Self {
        Self::Struct(fields.map(|(name, value)| (name.into(), value)).into())
    }
}

impl Any {
    pub const NULL: Self = Self { ty: TypeCode::NULL, value: Value::Null };

    #[cfg(feature = "server")]
    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Boolean(flag) = self.value.content() { Some(*flag) } else { None }
    }

    #[cfg(feature = "server")]
    pub fn as_str(&self) -> Option<&str> {
        if let Value::Text(text) = self.value.content() { Some(text) } else { None }
    }

    /// Any integer type, or omniORB 3's TimeT: a struct of two unsigned longs, low then high.
    pub fn as_integer(&self) -> Option<i128> {
        match (&self.value, self.ty.kind()) {
            (Value::Integer(integer), _) => Some(*integer),
            (Value::Any(any), _) => any.as_integer(),
            (Value::Struct(fields), Kind::Struct { members, .. }) => {
                let unsigned = members.iter().all(|member| *self.ty.resolve(member.ty) == Kind::ULong);
                match fields[..] {
                    [(_, Value::Integer(low)), (_, Value::Integer(high))] if unsigned => {
                        Some(high << 32 | low)
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The `time` of a `TimeBase::UtcT`.
    #[cfg(feature = "server")]
    pub fn as_utc(&self) -> Option<Utc> {
        match (&self.value, self.ty.kind()) {
            (Value::Any(any), _) => any.as_utc(),
            (Value::Struct(fields), Kind::Struct { members, .. }) if fields.len() == 4 => {
                let time = Any { ty: self.ty.part(members.first()?.ty), value: fields[0].1.clone() };
                time.as_integer()?.try_into().ok().map(Utc)
            }
            _ => None,
        }
    }

    /// A `CosNotification::PropertySeq`.
    pub fn properties(properties: impl IntoIterator<Item = Property>) -> Self {
        let pair = |Property { name, value }| {
            Value::structure([("name", Value::Text(name)), ("value", Value::Any(Box::new(value)))])
        };
        Self { ty: PROPERTY_SEQ.clone(), value: Value::Sequence(properties.into_iter().map(pair).collect()) }
    }
}

macro_rules! any_from {
    ($($rust:ty => $idl:ident $variant:ident),*) => {$(
        impl From<$rust> for Any {
            fn from(value: $rust) -> Self {
                Self { ty: TypeCode::$idl, value: Value::$variant(value.into()) }
            }
        }
    )*};
}

any_from!(
    bool => BOOLEAN Boolean, u8 => OCTET Integer, i16 => SHORT Integer, u16 => USHORT Integer,
    i32 => LONG Integer, u32 => ULONG Integer, i64 => LONG_LONG Integer, u64 => ULONG_LONG Integer,
    f32 => FLOAT Float, f64 => DOUBLE Double, String => STRING Text, &str => STRING Text
);

impl From<TimeT> for Any {
    fn from(interval: TimeT) -> Self {
        Self { ty: TIME_T.clone(), value: Value::Integer(interval.0.into()) }
    }
}

impl From<Utc> for Any {
    fn from(time: Utc) -> Self {
        let zero = |name| (name, Value::Integer(0));
        let fields = [("time", Value::Integer(time.0.into())), zero("inacclo"), zero("inacchi"), zero("tdf")];
        Self { ty: UTC_T.clone(), value: Value::structure(fields) }
    }
}

fn notification(name: &str) -> TypeName {
    TypeName::idl(&format!("omg.org/CosNotification/{name}"))
}

/// `TimeBase::TimeT`.
static TIME_T: LazyLock<TypeCode> =
    LazyLock::new(|| TypeCode::alias(TypeName::idl("omg.org/TimeBase/TimeT"), &TypeCode::ULONG_LONG));

static UTC_T: LazyLock<TypeCode> = LazyLock::new(|| {
    let tdf = TypeCode::alias(TypeName::idl("omg.org/TimeBase/TdfT"), &TypeCode::SHORT);
    TypeCode::structure(
        TypeName::idl("omg.org/TimeBase/UtcT"),
        [("time", TIME_T.clone()), ("inacclo", TypeCode::ULONG), ("inacchi", TypeCode::USHORT), ("tdf", tdf)],
    )
});

/// `CosNotification::PropertySeq`.
static PROPERTY_SEQ: LazyLock<TypeCode> = LazyLock::new(|| {
    let istring = TypeCode::alias(notification("Istring"), &TypeCode::STRING);
    let name = TypeCode::alias(notification("PropertyName"), &istring);
    let value = TypeCode::alias(notification("PropertyValue"), &TypeCode::ANY);
    let property = TypeCode::structure(notification("Property"), [("name", name), ("value", value)]);
    TypeCode::alias(notification("PropertySeq"), &TypeCode::sequence(&property))
});

/// `CosNotification::StructuredEvent`.
pub(crate) static STRUCTURED_EVENT: LazyLock<TypeCode> = LazyLock::new(|| {
    let pair = |name, first, second| TypeCode::structure(notification(name), [first, second]);
    let list = |name| TypeCode::alias(notification(name), &PROPERTY_SEQ);
    let event_type = pair("EventType", ("domain_name", TypeCode::STRING), ("type_name", TypeCode::STRING));
    let fixed = pair("FixedEventHeader", ("event_type", event_type), ("event_name", TypeCode::STRING));
    let header =
        pair("EventHeader", ("fixed_header", fixed), ("variable_header", list("OptionalHeaderFields")));
    let data = list("FilterableEventBody");
    TypeCode::structure(
        notification("StructuredEvent"),
        [("header", header), ("filterable_data", data), ("remainder_of_body", TypeCode::ANY)],
    )
});

#[cfg(test)]
mod tests {
    use super::*;

    fn pair_of(member: TypeCode) -> Any {
        let ty = TypeCode::structure(TypeName::idl("TimeT"), [("low", member.clone()), ("high", member)]);
        Any { ty, value: Value::structure([("low", Value::Integer(5)), ("high", Value::Integer(2))]) }
    }

    #[test]
    fn integers_are_found_under_aliases_and_in_omniorb_3s_struct() {
        assert_eq!(Any::from(TimeT(7)).as_integer(), Some(7));
        assert_eq!(pair_of(TypeCode::ULONG).as_integer(), Some((2 << 32) + 5));
        assert_eq!(pair_of(TypeCode::LONG).as_integer(), None);
        assert_eq!(Any::from(1.0).as_integer(), None);
    }

    #[test]
    fn only_a_utc_struct_is_a_time() {
        assert_eq!(Any::from(Utc(9)).as_utc(), Some(Utc(9)));
        assert_eq!(Any::from(TimeT(9)).as_utc(), None);
    }
}
