//! The vocabulary that every layer shares. It imports nothing else of this crate.

mod encoding;
mod event_type;
mod ids;
mod time;

pub(crate) use encoding::{ByteOrder, CharSet, Encoding, WideText};
pub(crate) use event_type::{EventType, glob};
pub(crate) use ids::{AdminId, ChannelId, Position, ProxyId, Side, Uid, UidSource};
pub(crate) use time::{Moment, Now, TimeT, Utc};
