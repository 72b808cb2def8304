//! The stored form of client groups and document types.

use super::field::{Field, Input, fields};
use crate::model::{DocumentType, EventType, Group, LifeCycle, Storage, TimeT};
use crate::store::Result;

fields! {
    Group {
        name: String, life_cycle: LifeCycle, publish: Vec<EventType>, subscribe: Vec<EventType>,
        members: Option<Vec<String>>, max_reconnect_duration: TimeT,
    }
    DocumentType { event_type: EventType, publishable: bool, storage: Storage }
}
