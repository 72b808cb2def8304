//! The vocabulary that every layer shares. It imports nothing else of this crate.

mod catalog;
mod encoding;
mod event;
mod event_type;
mod host_port;
mod ids;
mod kind;
pub(crate) mod mqtt;
#[cfg(feature = "server")]
mod node;
#[cfg(feature = "server")]
mod past;
mod qos;
mod reason;
#[cfg(feature = "server")]
mod record;
#[cfg(feature = "server")]
mod record_log;
mod service;
#[cfg(feature = "server")]
mod shape;
mod size;
#[cfg(feature = "server")]
mod spill;
mod start;
mod time;
mod type_code;
mod type_set;
mod value;
#[cfg(feature = "server")]
mod webhook;
#[cfg(feature = "server")]
pub(crate) mod written;

#[cfg(feature = "server")]
pub(crate) use catalog::DocumentType;
pub(crate) use catalog::{Group, LifeCycle, Sharing, Storage};
pub(crate) use encoding::{ByteOrder, CharSet, Encoding, WideText};
pub(crate) use event::{Contents, Event, Form, Shape};
#[cfg(feature = "server")]
pub(crate) use event::{HeaderQos, VariantKey};
pub(crate) use event_type::{EventType, glob};
pub(crate) use host_port::HostPort;
pub(crate) use ids::{AdminId, ChannelId, Position, ProxyId, Side, Uid, UidSource};
pub(crate) use kind::{Flow, ProxyKind, Style};
#[cfg(feature = "server")]
pub(crate) use node::Node;
#[cfg(feature = "server")]
pub(crate) use past::{PastCursor, PastRecord, StateChange};
pub(crate) use qos::*;
pub(crate) use reason::{DropReason, Reason};
#[cfg(feature = "server")]
pub(crate) use record::*;
#[cfg(feature = "server")]
pub(crate) use record_log::{LogSettings, WeekMaskItem};
pub use service::Service;
#[cfg(feature = "server")]
pub(crate) use shape::{EventShape, NamedTypes, ShapeField};
pub(crate) use size::parse_size;
#[cfg(feature = "server")]
pub(crate) use spill::{Body, Extent, SpillRead, SpillWrite};
pub use start::{InvalidStart, StartFrom};
pub(crate) use time::{Moment, Now, TimeT, Utc};
pub(crate) use type_code::{Case, Kind, Member, TypeCode, TypeId, TypeName, UnionType, ValueType};
pub(crate) use type_set::TypeSet;
pub(crate) use value::{Any, Field, ObjectRef, Property, STRUCTURED_EVENT, Value};
#[cfg(feature = "server")]
pub(crate) use webhook::Webhook;
