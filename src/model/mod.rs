//! The vocabulary that every layer shares. It imports nothing else of this crate.

mod encoding;
mod event;
mod event_type;
mod ids;
mod time;
mod type_code;
mod value;

pub(crate) use encoding::{ByteOrder, CharSet, Encoding, WideText};
pub(crate) use event::{Contents, Event, Form, HeaderQos, Shape};
pub(crate) use event_type::{EventType, glob};
pub(crate) use ids::{AdminId, ChannelId, Position, ProxyId, Side, Uid, UidSource};
pub(crate) use time::{Moment, Now, TimeT, Utc};
pub(crate) use type_code::{Case, Kind, Member, TypeCode, TypeId, TypeName, UnionType, ValueType};
pub(crate) use value::{Any, Field, ObjectRef, PROPERTY_SEQ, Property, STRUCTURED_EVENT, TIME_T, Value};
