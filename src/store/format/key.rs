//! Keys: a scope, a table and a place in it. Numbers are big-endian, so that keys sort as they do.

use std::ops::Range;

use ring::digest::{SHA256, digest};

use crate::model::{ChannelId, PAGE_POSITIONS, PageNumber};
use crate::store::rows::Key;

const SERVICE: u8 = 0;
const CHANNEL: u8 = 1;

macro_rules! tables {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $table:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name { $($(#[$each])* $table = $code,)* }

        impl $name {
            fn from_code(code: u8) -> Option<Self> {
                match code { $($code => Some(Self::$table),)* _ => None }
            }
        }
    };
}

tables! {
    /// The tables that hold for the whole service.
    Table {
        /// One row, which holds the secret. Its version is that of the whole store.
        Identity = 0,
        Channels = 1,
        /// The ids of removed channels, or at least the highest.
        RetiredChannels = 2,
        Groups = 3,
        DocumentTypes = 4,
        /// The Naming Service's contexts and bindings.
        Naming = 16,
        ReconnectionCallbacks = 17,
        /// The proxies that bridges hold in other services.
        Bridges = 18,
        /// Each node's recent teardowns and operators' actions.
        Affairs = 19,
    }
}

tables! {
    /// The tables that each channel has. Those before `Index` make up its image.
    Part {
        Channel = 0,
        Admins = 1,
        Proxies = 2,
        Filters = 3,
        Progress = 4,
        Marks = 5,
        DeadLetters = 6,
        Past = 7,
        Attributes = 8,
        Index = 16,
        Events = 17,
    }
}

impl Table {
    pub(in crate::store) fn start(self) -> Key {
        vec![SERVICE, self as u8]
    }

    pub(in crate::store) fn all(self) -> Range<Key> {
        self.start()..vec![SERVICE, self as u8 + 1]
    }

    pub(in crate::store) fn numbered(self, id: ChannelId) -> Key {
        [&self.start()[..], &id.to_be_bytes()].concat()
    }

    /// Names are hashed, because databases limit the length of a key.
    pub(in crate::store) fn named(self, name: &[u8]) -> Key {
        [&self.start()[..], digest(&SHA256, name).as_ref()].concat()
    }
}

impl Part {
    pub fn key(self, channel: ChannelId, number: u64) -> Key {
        [&[CHANNEL][..], &channel.to_be_bytes(), &[self as u8], &number.to_be_bytes()].concat()
    }

    pub fn from(self, channel: ChannelId, number: u64) -> Range<Key> {
        self.key(channel, number)..only(self.key(channel, u64::MAX)).end
    }

    pub fn page(self, channel: ChannelId, page: PageNumber) -> Range<Key> {
        let first = page * PAGE_POSITIONS;
        self.key(channel, first)..only(self.key(channel, first + (PAGE_POSITIONS - 1))).end
    }
}

/// The range that holds one key.
pub(crate) fn only(key: Key) -> Range<Key> {
    let next = [&key[..], &[0]].concat();
    key..next
}

pub(crate) fn everything() -> Range<Key> {
    vec![]..vec![u8::MAX]
}

pub(crate) fn image(channel: ChannelId) -> Range<Key> {
    Part::Channel.key(channel, 0)..Part::Index.key(channel, 0)
}

pub(crate) fn whole_channel(channel: ChannelId) -> Range<Key> {
    let past_every_part = [&[CHANNEL][..], &channel.to_be_bytes(), &[u8::MAX]].concat();
    Part::Channel.key(channel, 0)..past_every_part
}

/// What a key names. A later release may add tables and parts, which this one carries along unread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Service(Table),
    Channel(ChannelId, Part, u64),
}

pub(crate) fn parse(key: &[u8]) -> Option<Place> {
    match *key {
        [SERVICE, table, ..] => Some(Place::Service(Table::from_code(table)?)),
        [CHANNEL, a, b, c, d, part, ref number @ ..] => Some(Place::Channel(
            ChannelId::from_be_bytes([a, b, c, d]),
            Part::from_code(part)?,
            u64::from_be_bytes(number.try_into().ok()?),
        )),
        _ => None,
    }
}

pub(crate) fn describe(key: &[u8]) -> String {
    match parse(key) {
        Some(Place::Service(table)) => format!("a row of {table:?}"),
        Some(Place::Channel(channel, part, number)) => format!("channel {channel}, {part:?} row {number}"),
        None => format!("the row {:02x?}", &key[..key.len().min(16)]),
    }
}
