//! Every QoS and admin property, described once. Validation, `get_qos` and the text forms follow from here.

use std::sync::Arc;

use crate::model::{TimeT, Utc};

/// Where a property can be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    /// An event's variable header.
    Event,
    Proxy,
    Admin,
    Channel,
    /// A channel's admin properties, which `set_admin` reaches and `set_qos` does not.
    Limits,
}

/// A property's IDL type and legal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    /// A short that counts through these labels from 0.
    Choice(&'static [&'static str]),
    /// A short from -32767 to 32767.
    Priority,
    /// A long that is not negative.
    Count,
    /// A long from 1, with 0 read as 1.
    BatchSize,
    /// Any TimeT.
    Time,
    /// A TimeT that is 0, or at least a millisecond.
    Interval,
    /// An unsigned long long.
    Bytes,
    Flag,
    /// A UtcT.
    Instant,
    /// A string, with its default.
    Text(&'static str),
}

/// One row of the table.
#[derive(Debug)]
pub(crate) struct Spec {
    pub name: &'static str,
    pub domain: Domain,
    pub default: u64,
    pub levels: &'static [Level],
}

const RELIABILITY: Domain = Domain::Choice(&["BestEffort", "Persistent"]);
const ORDER: Domain = Domain::Choice(&["Any", "Fifo", "Priority", "Deadline"]);
const DISCARD: Domain = Domain::Choice(&["Any", "Fifo", "Priority", "Deadline", "Lifo"]);

const EVENT: &[Level] = &[Level::Event];
const EVENT_OR_CHANNEL: &[Level] = &[Level::Event, Level::Channel];
const OBJECTS: &[Level] = &[Level::Proxy, Level::Admin, Level::Channel];
const EVERYWHERE: &[Level] = &[Level::Event, Level::Proxy, Level::Admin, Level::Channel];
const LIMITS: &[Level] = &[Level::Limits];
const CHANNEL: &[Level] = &[Level::Channel, Level::Limits];

macro_rules! properties {
    ($($name:ident: $domain:expr, $default:expr, $levels:expr;)*) => {
        /// A property that the service acts on. Its name here is its name in IDL.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum QosName { $($name),* }

        impl QosName {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }

        const TABLE: &[Spec] =
            &[$(Spec { name: stringify!($name), domain: $domain, default: $default, levels: $levels }),*];
    };
}

properties! {
    EventReliability:      RELIABILITY,       0,                         EVENT_OR_CHANNEL;
    ConnectionReliability: RELIABILITY,       0,                         OBJECTS;
    Priority:              Domain::Priority,  0,                         EVERYWHERE;
    StartTime:             Domain::Instant,   0,                         EVENT;
    StopTime:              Domain::Instant,   0,                         EVENT;
    Timeout:               Domain::Time,      0,                         EVERYWHERE;
    StartTimeSupported:    Domain::Flag,      1,                         OBJECTS;
    StopTimeSupported:     Domain::Flag,      1,                         OBJECTS;
    MaxEventsPerConsumer:  Domain::Count,     0,                         OBJECTS;
    OrderPolicy:           ORDER,             2,                         OBJECTS;
    DiscardPolicy:         DISCARD,           0,                         OBJECTS;
    MaximumBatchSize:      Domain::BatchSize, 1,                         OBJECTS;
    PacingInterval:        Domain::Time,      TimeT::from_secs(1).0,     OBJECTS;
    MaxInactivityInterval: Domain::Interval,  0,                         OBJECTS;
    MaxReconnectAttempts:  Domain::Count,     0,                         OBJECTS;
    ReconnectInterval:     Domain::Interval,  TimeT::from_secs(1).0,     OBJECTS;
    RetryOnObjectNotExist: Domain::Flag,      0,                         OBJECTS;
    DeliveryTimeout:       Domain::Interval,  TimeT::from_secs(60).0,    OBJECTS;
    MaxReconnectDuration:  Domain::Interval,  0,                         OBJECTS;
    PingInterval:          Domain::Interval,  TimeT::from_secs(60).0,    OBJECTS;
    PullInterval:          Domain::Interval,  TimeT::from_millis(100).0, OBJECTS;
    MaxEventRetries:       Domain::Count,     0,                         OBJECTS;
    BlockingPolicy:        Domain::Time,      0,                         OBJECTS;
    MaxQueueLength:        Domain::Count,     0,                         LIMITS;
    MaxConsumers:          Domain::Count,     0,                         LIMITS;
    MaxSuppliers:          Domain::Count,     0,                         LIMITS;
    RejectNewEvents:       Domain::Flag,      0,                         LIMITS;
    DiskQuota:             Domain::Bytes,     0,                         LIMITS;
    DiscardAtDiskQuota:    Domain::Flag,      0,                         LIMITS;
    MaxDeadLetters:        Domain::Count,     10_000,                    LIMITS;
    StrictTypes:           Domain::Flag,      0,                         LIMITS;
    HistoryDuration:       Domain::Time,      0,                         CHANNEL;
    HistorySize:           Domain::Bytes,     0,                         CHANNEL;
    StateKey:              Domain::Text(""),  0,                         CHANNEL;
    StateClear:            Domain::Text(""),  0,                         CHANNEL;
    StartFrom:             Domain::Text("now"), 0,                       OBJECTS;
}

impl QosName {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|property| property.name() == name)
    }

    pub fn spec(self) -> &'static Spec {
        &TABLE[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.spec().name
    }

    pub fn allowed_at(self, level: Level) -> bool {
        self.spec().levels.contains(&level)
    }

    pub fn is_text(self) -> bool {
        matches!(self.spec().domain, Domain::Text(_))
    }
}

/// A property's value, in the IDL type that the service reports it with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum QosValue {
    Short(i16),
    Long(i32),
    /// The `TimeBase::TimeT` alias.
    Time(TimeT),
    /// An unsigned long long.
    Bytes(u64),
    Flag(bool),
    /// A `TimeBase::UtcT`.
    Instant(Utc),
    Text(Arc<str>),
}

impl QosValue {
    /// 0 for text.
    pub fn number(&self) -> i128 {
        match *self {
            Self::Text(_) => 0,
            Self::Short(value) => value.into(),
            Self::Long(value) => value.into(),
            Self::Time(TimeT(value)) | Self::Bytes(value) | Self::Instant(Utc(value)) => value.into(),
            Self::Flag(value) => value.into(),
        }
    }
}

impl Domain {
    pub(super) const SHORTEST_INTERVAL: TimeT = TimeT::from_millis(1);

    /// The lowest and highest value, leaving aside a 0 that has a meaning of its own.
    pub(super) fn bounds(self) -> (i128, i128) {
        match self {
            Self::Choice(labels) => (0, labels.len() as i128 - 1),
            Self::Priority => (-32_767, 32_767),
            Self::Count => (0, i32::MAX.into()),
            Self::BatchSize => (1, i32::MAX.into()),
            Self::Interval => (Self::SHORTEST_INTERVAL.0.into(), u64::MAX.into()),
            Self::Time | Self::Bytes | Self::Instant => (0, u64::MAX.into()),
            Self::Flag => (0, 1),
            Self::Text(_) => (0, 0),
        }
    }

    /// Types a value that is kept as its low 64 bits.
    pub(super) fn value(self, bits: u64) -> QosValue {
        match self {
            Self::Choice(_) | Self::Priority => QosValue::Short(bits as i16),
            Self::Count | Self::BatchSize => QosValue::Long(bits as i32),
            Self::Time | Self::Interval => QosValue::Time(TimeT(bits)),
            Self::Bytes => QosValue::Bytes(bits),
            Self::Flag => QosValue::Flag(bits != 0),
            Self::Instant => QosValue::Instant(Utc(bits)),
            Self::Text(default) => QosValue::Text(default.into()),
        }
    }
}
