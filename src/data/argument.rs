//! Values for the parameters of a typed channel's operations.

use super::Error;
use super::convert::{Converter, discriminator_of};
use super::source::Source;
use crate::model::{Any, Kind, Member, NamedTypes, TypeCode, TypeId, Value};

/// Converts a value as a shape would. Nothing is rounded or clipped.
pub(crate) fn convert_to(ty: &TypeCode, value: &Any, named: &NamedTypes) -> Result<Any, Error> {
    Converter::new(named).typed(ty.clone(), Source::Any(value))
}

/// Some value of a type, for an `out` parameter that has nothing to say.
pub(crate) fn blank(ty: &TypeCode) -> Any {
    Any { ty: ty.clone(), value: blank_part(ty, ty.root()) }
}

fn blank_part(ty: &TypeCode, id: TypeId) -> Value {
    const TK_ABSTRACT_INTERFACE: u32 = 32;
    let field = |member: &Member| (member.name.clone(), blank_part(ty, member.ty));
    match ty.resolve(id) {
        Kind::Null | Kind::Void | Kind::Value(_) | Kind::ValueBox { .. } => Value::Null,
        Kind::Interface { tc_kind: TK_ABSTRACT_INTERFACE, .. } => Value::Null,
        Kind::Interface { .. } => Value::Object(Box::default()),
        Kind::Boolean => Value::Boolean(false),
        Kind::Float => Value::Float(0.0),
        Kind::Double | Kind::LongDouble => Value::Double(0.0),
        Kind::Char | Kind::WChar => Value::Text(" ".into()),
        Kind::String { .. } | Kind::WString { .. } => Value::Text(String::new()),
        Kind::Any => Value::Any(Box::new(Any::NULL)),
        Kind::TypeCode => Value::TypeCode(TypeCode::NULL),
        Kind::Sequence { .. } | Kind::Principal => Value::Sequence(Vec::new()),
        &Kind::Array { element, length } => Value::Sequence(vec![blank_part(ty, element); length as usize]),
        Kind::Struct { members, .. } | Kind::Exception { members, .. } => {
            Value::Struct(members.iter().map(field).collect())
        }
        Kind::Union(union) => Value::Union {
            discriminator: Box::new(discriminator_of(ty, union, 0).unwrap_or(Value::Null)),
            member: union.cases.first().map(|case| Box::new(field(&case.member))),
        },
        // Also the first label of an enum.
        _ => Value::Integer(0),
    }
}
