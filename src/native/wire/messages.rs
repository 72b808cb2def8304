//! The messages of version 1. Their order and their fields' order are the format: only ever append.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::codec::capped;
use super::{Failure, Message};

/// From the client. The service answers a session's requests in order, once each, except where noted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Request {
    Hello {
        software: String,
        credential: Option<Credential>,
    },
    Ping,
    /// Not answered.
    Pong,
    Open(Box<Open>),
    /// The payload's events, numbered from `first`.
    Publish {
        guaranteed: bool,
        first: u64,
        /// The last number of the preceding unanswered batch of this storage type, or 0.
        requires: u64,
    },
    /// Adds to how much the service may deliver. Not answered.
    Credit {
        items: u32,
        bytes: u64,
    },
    /// Not answered.
    Settle(#[serde(deserialize_with = "capped")] Vec<Settlement>),
    /// Delivers what is ready within the credit, then takes back the unused credit for items.
    Drain,
    /// Does nothing; its answer shows that earlier requests have been dealt with.
    Sync,
    GetQos,
    SetQos(#[serde(deserialize_with = "capped")] Vec<Setting>),
    GetSubscriptions,
    Subscribe(Subscription),
    Unsubscribe(Subscription),
    Close {
        destroy: bool,
    },
    /// Asks for the end of sources that an earlier session heard from. Not answered.
    Watch(#[serde(deserialize_with = "capped")] Vec<u64>),
}

impl Message for Request {
    const KINDS: u8 = 16;
}

/// From the service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Welcome(Welcome),
    Ping,
    Pong,
    Opened(Opened),
    Done,
    Failed(Failure),
    Qos(#[serde(deserialize_with = "capped")] Vec<Setting>),
    Subscriptions(#[serde(deserialize_with = "capped")] Vec<Subscription>),
    /// Unasked. The payload has one event for each [`Item::Event`].
    Deliver {
        #[serde(deserialize_with = "capped")]
        sources: Vec<Source>,
        #[serde(deserialize_with = "capped")]
        items: Vec<Item>,
    },
    /// Unasked, and the last frame of its session or connection.
    Ended(Failure),
}

impl Message for Reply {
    const KINDS: u8 = 10;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Credential {
    Password { user: String, password: String },
    Token(String),
}

impl fmt::Debug for Credential {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Password { user, .. } => write!(out, "Password({user:?})"),
            Self::Token(_) => out.write_str("Token"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub software: String,
    /// Differs between services, and after each restart.
    pub instance: u64,
    /// The largest payload that the service takes.
    pub max_payload: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Open {
    pub channel: String,
    /// Unique among the channel's publishers, or its consumers. A publisher's is also its source's name.
    pub client_id: String,
    pub application: Option<String>,
    pub group: Option<String>,
    /// A secret that the client draws. Opening with it again ends the earlier session, whose connection the
    /// service may not yet know to be dead.
    pub token: u64,
    /// A reconnection: QoS and subscriptions apply only if the client state is new.
    pub restoring: bool,
    #[serde(deserialize_with = "capped")]
    pub qos: Vec<Setting>,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Role {
    Publisher {
        /// The number of the state that it has published through before. Any other state under its id is an
        /// earlier publisher's, whose sequence numbers must not count for this one.
        returning_to: Option<u64>,
        /// The source has a client-side queue, so it may return at any time.
        queued: bool,
        /// How long any other source is waited for after a lost connection, in units of 100 ns.
        grace: u64,
    },
    Consumer {
        pull: bool,
        sharing: Sharing,
        /// Without it, a state that exists keeps its subscriptions, and a new one takes everything.
        replace_subscriptions: bool,
        #[serde(deserialize_with = "capped")]
        subscriptions: Vec<Subscription>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sharing {
    Exclusive,
    ByPublisher,
    Unordered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Opened {
    /// The client state's number. A publisher's is also its source's id.
    pub state: u64,
    /// The client state existed already.
    pub resumed: bool,
    /// For a consumer, those of its state.
    #[serde(deserialize_with = "capped")]
    pub subscriptions: Vec<Subscription>,
    /// For a publisher, the document types that are declared Guaranteed.
    #[serde(deserialize_with = "capped")]
    pub guaranteed_types: Vec<TypeName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TypeName {
    pub domain: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub pattern: TypeName,
    pub filter: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub name: String,
    pub value: SettingValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum SettingValue {
    Boolean(bool),
    Integer(i64),
    /// In units of 100 ns.
    Interval(u64),
}

/// A consumer's verdict on deliveries, which it names by position.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Settlement {
    Ack(u64),
    /// This one, and all that were delivered to the session before it.
    AckThrough(u64),
    Reject(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Source {
    pub id: u64,
    pub name: String,
}

/// One entry of a consumer's stream. `source` is an index into the frame's sources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Item {
    Event { source: u16, sequence: u64, position: u64, guaranteed: bool, redelivered: bool },
    Loss { source: u16, first: u64, last: u64, count: u64, reason: String },
    EndOfSource { source_id: u64 },
}
