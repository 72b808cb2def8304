//! The stored form of client groups and document types.

use std::sync::Arc;

use super::damaged;
use super::field::{Field, Input, fields};
use crate::data::{parse_type, type_text};
use crate::model::{
    DocumentType, EventShape, EventType, Group, LifeCycle, NamedTypes, ShapeField, Storage, TimeT, TypeCode,
};
use crate::store::Result;

fields! {
    Group {
        name: String, life_cycle: LifeCycle, publish: Vec<EventType>, subscribe: Vec<EventType>,
        members: Option<Vec<String>>, max_reconnect_duration: TimeT,
    }
    DocumentType { event_type: EventType, publishable: bool, storage: Storage;
        1 => volatile: bool, 2 => shape: Option<Arc<EventShape>>,
    }
    EventShape { fields: Vec<ShapeField>, body: Option<TypeCode>, plain_any: bool, named_types: NamedTypes }
    ShapeField { name: String, ty: TypeCode, optional: bool }
}

/// As its text. A shape is made only of types that have one.
impl Field for TypeCode {
    fn put(&self, out: &mut Vec<u8>) {
        type_text(self).unwrap_or_default().put(out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        parse_type(&input.take::<String>()?, &|_| None).map_err(damaged)
    }
}

impl Field for NamedTypes {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_type_code().put(out);
    }

    fn take(input: &mut Input) -> Result<Self> {
        Ok(Self::from_type_code(&input.take()?))
    }
}
