//! Object keys. Clients keep references across restarts and upgrades, so the layout never changes.
//!
//! | Bytes | Contents |
//! |---|---|
//! | 1 | `0xF8`, the version. No UTF-8 text starts with it, so no corbaloc key does |
//! | 1 | The interface |
//! | 4 | The channel's id, big-endian |
//! | 8 | The object's uid, big-endian |
//! | 4 | For a filter's watcher only: the id of that filter, big-endian |
//! | 8 | SipHash-2-4 of the above under the service's secret, so that keys cannot be guessed |
//!
//! The factories and the monitor are public, and their keys end after the interface.

use siphasher::sip::SipHasher24;

use super::interface::{Axes, Interface};
use super::logs::LogFamily;
use crate::model::{ChannelId, Flow, Side, Style, Uid};

const VERSION: u8 = 0xf8;
const FIXED: [Interface; 12] = [
    Interface::Factory,
    Interface::Monitor,
    Interface::Channel,
    Interface::FilterFactory,
    Interface::Filter,
    Interface::MappingFilter,
    Interface::Admin(Side::Consumer),
    Interface::Admin(Side::Supplier),
    Interface::FilterWatcher(0),
    Interface::NamingContext,
    Interface::BindingIterator,
    Interface::BridgeClient,
];
/// A proxy's byte has one of these, then its side, its flow and, in two bits, its style.
const PROXY: u8 = 0x10;
const TYPED_PROXY: u8 = 0x20;
const CALLS: u8 = 0x30;
/// With the kind of object in the next two bits, and the factory in the lowest two.
const LOGS: u8 = 0x40;

/// Names one of the service's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Object {
    pub interface: Interface,
    pub channel: ChannelId,
    pub uid: Uid,
}

impl Object {
    pub const FACTORY: Self = Self { interface: Interface::Factory, channel: 0, uid: Uid(0) };
    pub const MONITOR: Self = Self { interface: Interface::Monitor, ..Self::FACTORY };

    pub fn is_public(self) -> bool {
        matches!(self.interface, Interface::Factory | Interface::Monitor | Interface::LogFactory(_))
    }

    /// For the others, `channel` means nothing.
    pub fn is_in_channel(self) -> bool {
        use Interface::{BindingIterator, BridgeClient, LogRelay, NamingContext};
        !self.is_public()
            && !matches!(self.interface, NamingContext | BindingIterator | BridgeClient | LogRelay(_))
    }
}

/// Never 0. It is drawn at random, so that nodes need not agree and a destroyed object's reference never finds
/// a new one.
pub(super) fn fresh_id() -> u64 {
    getrandom::u64().expect("the operating system provides random numbers").max(1)
}

pub(super) struct Keys(SipHasher24);

impl Keys {
    pub fn new(secret: &[u8; 16]) -> Self {
        Self(SipHasher24::new_with_key(secret))
    }

    pub fn encode(&self, object: Object) -> Vec<u8> {
        let mut key = vec![VERSION, code_of(object.interface)];
        if !object.is_public() {
            key.extend(object.channel.to_be_bytes());
            key.extend(object.uid.0.to_be_bytes());
            if let Interface::FilterWatcher(filter) = object.interface {
                key.extend(filter.to_be_bytes());
            }
            key.extend(self.0.hash(&key).to_be_bytes());
        }
        key
    }

    /// `None` unless this service made the key.
    pub fn decode(&self, key: &[u8]) -> Option<Object> {
        let [VERSION, code, rest @ ..] = key else { return None };
        let mut interface = interface_of(*code)?;
        if rest.is_empty() {
            return Some(Object { interface, ..Object::FACTORY }).filter(|object| object.is_public());
        }
        let (channel, rest) = rest.split_first_chunk()?;
        let (uid, rest) = rest.split_first_chunk()?;
        let (extra, seal) = rest.split_last_chunk()?;
        if let Interface::FilterWatcher(filter) = &mut interface {
            *filter = u32::from_be_bytes(extra.try_into().ok()?);
        }
        let genuine = u64::from_be_bytes(*seal) == self.0.hash(&key[..key.len() - seal.len()]);
        genuine.then(|| Object {
            interface,
            channel: u32::from_be_bytes(*channel),
            uid: Uid(u64::from_be_bytes(*uid)),
        })
    }
}

fn interface_of(code: u8) -> Option<Interface> {
    let axes = Axes {
        side: if code & 8 == 0 { Side::Consumer } else { Side::Supplier },
        flow: if code & 4 == 0 { Flow::Push } else { Flow::Pull },
        style: [Style::Any, Style::Structured, Style::Sequence, Style::Plain][usize::from(code & 3)],
    };
    match code & !0xf {
        PROXY => Some(Interface::Proxy(axes)),
        TYPED_PROXY => Some(Interface::TypedProxy(axes)),
        CALLS => Some(Interface::Calls(axes)),
        LOGS => match (code & 0xc, LogFamily::ALL.get(usize::from(code & 3))) {
            (0, Some(&family)) => Some(Interface::LogFactory(family)),
            (4, Some(&family)) => Some(Interface::Log(family)),
            (8, Some(&family)) => Some(Interface::LogRelay(family)),
            (0xc, None) => Some(Interface::LogIterator),
            _ => None,
        },
        _ => FIXED.get(usize::from(code)).copied(),
    }
}

fn code_of(interface: Interface) -> u8 {
    let interface =
        if let Interface::FilterWatcher(_) = interface { Interface::FilterWatcher(0) } else { interface };
    (0..u8::MAX).find(|&code| interface_of(code) == Some(interface)).unwrap_or(u8::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANNEL: Object = Object { interface: Interface::Channel, channel: 3, uid: Uid(0x0102) };
    const RELEASED_CODES: [&str; 28] = [
        "00 NotifyChannelAdmin/EventChannelFactory",
        "01 Notification/NotificationServiceMonitorControl",
        "02 NotifyChannelAdmin/EventChannel",
        "03 NotifyFilter/FilterFactory",
        "04 NotifyFilter/Filter",
        "05 NotifyFilter/MappingFilter",
        "06 NotifyChannelAdmin/ConsumerAdmin",
        "07 NotifyChannelAdmin/SupplierAdmin",
        "08 NotifyComm/NotifySubscribe",
        "09 Naming/NamingContextExt",
        "0a Naming/BindingIterator",
        "0b NotifyComm/StructuredPushConsumer",
        "10 NotifyChannelAdmin/ProxyPushSupplier",
        "11 NotifyChannelAdmin/StructuredProxyPushSupplier",
        "12 NotifyChannelAdmin/SequenceProxyPushSupplier",
        "13 EventChannelAdmin/ProxyPushSupplier",
        "14 NotifyChannelAdmin/ProxyPullSupplier",
        "15 NotifyChannelAdmin/StructuredProxyPullSupplier",
        "16 NotifyChannelAdmin/SequenceProxyPullSupplier",
        "17 EventChannelAdmin/ProxyPullSupplier",
        "18 NotifyChannelAdmin/ProxyPushConsumer",
        "19 NotifyChannelAdmin/StructuredProxyPushConsumer",
        "1a NotifyChannelAdmin/SequenceProxyPushConsumer",
        "1b EventChannelAdmin/ProxyPushConsumer",
        "1c NotifyChannelAdmin/ProxyPullConsumer",
        "1d NotifyChannelAdmin/StructuredProxyPullConsumer",
        "1e NotifyChannelAdmin/SequenceProxyPullConsumer",
        "1f EventChannelAdmin/ProxyPullConsumer",
    ];

    #[test]
    fn every_interface_has_a_key_that_reads_back() {
        let keys = Keys::new(&[7; 16]);
        let objects = (2..=255).filter_map(interface_of).map(|interface| Object { interface, ..CHANNEL });
        let objects =
            objects.filter(|object| !object.is_public()).chain(LogFamily::ALL.map(LogFamily::factory));
        let watcher = Object { interface: Interface::FilterWatcher(7), ..CHANNEL };
        let objects: Vec<Object> = objects.chain([Object::FACTORY, Object::MONITOR, watcher]).collect();
        assert_eq!(objects.len(), 12 + 3 * 16 + 10 + 1);
        for object in objects {
            assert_eq!(keys.decode(&keys.encode(object)), Some(object));
        }
    }

    #[test]
    fn the_layout_is_as_released() {
        let key = Keys::new(&[7; 16]).encode(CHANNEL);
        assert_eq!(key, b"\xf8\x02\0\0\0\x03\0\0\0\0\0\0\x01\x02\x7e\x54\x23\xae\x78\x17\xdb\xa1");
    }

    #[test]
    fn each_code_names_the_interface_that_it_was_released_with() {
        let name = |code| Some(interface_of(code)?.type_id().rsplit_once("/Cos")?.1.replace(":1.0", ""));
        let named: Vec<_> =
            (0..TYPED_PROXY).filter_map(|code| Some(format!("{code:02x} {}", name(code)?))).collect();
        assert_eq!(named, RELEASED_CODES);
    }

    #[test]
    fn an_altered_or_foreign_key_names_nothing() {
        let (keys, other) = (Keys::new(&[7; 16]), Keys::new(&[8; 16]));
        let key = keys.encode(CHANNEL);
        assert_eq!(other.decode(&key), None);
        for index in 0..key.len() {
            let mut altered = key.clone();
            altered[index] ^= 1;
            assert_eq!((keys.decode(&altered), keys.decode(&key[..index])), (None, None));
        }
    }
}
