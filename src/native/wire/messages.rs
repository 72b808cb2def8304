//! The messages of version 1. Their order and their fields' order are the format: only ever append.
//!
//! A new kind goes at the end of its enum, and raises `KINDS`. A new field goes at the very end of its message, is
//! marked `skip_deserializing`, and is read in `read_appended`. Records within lists cannot grow.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::codec::{Appended, capped};
use super::{Failure, Malformed, Message};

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
    /// `Publish` with more choices.
    PublishBatch {
        /// `None` is as reliable as the channel. Such events are numbered with the guaranteed ones.
        guaranteed: Option<bool>,
        first: u64,
        requires: u64,
        /// An event that does not fit its type's shape is left out, and does not fail the batch.
        skip_unfit: bool,
    },
    /// Like `Subscribe` or `Unsubscribe`, but answered with `Done` and not with the whole list.
    SetSubscribed {
        subscription: Subscription,
        subscribed: bool,
    },
    /// For a reader. `from` and `until` are texts as in StartFrom. `Deliver` may come before the answer, `Past`.
    ReadPast {
        from: String,
        until: String,
        /// The `next` of the answer before.
        after: Option<(u64, u64)>,
    },
}

impl Message for Request {
    const KINDS: u8 = 19;

    fn read_appended(&mut self, rest: &mut Appended<'_>) -> Result<(), Malformed> {
        match self {
            Self::Open(open) => rest.read(&mut open.start),
            _ => Ok(()),
        }
    }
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
        #[serde(skip_deserializing)]
        times: Times,
        /// For a consumer that starts from the past: it now has all its events below this position.
        #[serde(skip_deserializing)]
        complete_below: Option<u64>,
    },
    /// Unasked, and the last frame of its session or connection.
    Ended(Failure),
    /// `Done` for a batch, but for these events: each has its index, in rising order, and the cause.
    DoneExcept(#[serde(deserialize_with = "capped")] Vec<(u16, String)>),
    Past {
        next: Option<(u64, u64)>,
        /// A part of the range is no longer kept.
        incomplete: bool,
    },
}

impl Message for Reply {
    const KINDS: u8 = 12;

    fn read_appended(&mut self, rest: &mut Appended<'_>) -> Result<(), Malformed> {
        match self {
            Self::Opened(opened) => {
                rest.read(&mut opened.persistent)?;
                rest.read(&mut opened.volatile_types)?;
                rest.read(&mut opened.continues)
            }
            Self::Deliver { times, complete_below, .. } => {
                rest.read(times).and_then(|()| rest.read(complete_below))
            }
            _ => Ok(()),
        }
    }
}

/// When a frame's events arrived: runs of them, each with its length and its time in units of 100 ns since 1582.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Times(#[serde(deserialize_with = "capped")] pub Vec<(u16, u64)>);

impl Times {
    #[inline]
    pub fn push(&mut self, time: u64) {
        match self.0.last_mut() {
            Some((count, last)) if *last == time => *count += 1,
            _ => self.0.push((1, time)),
        }
    }

    pub fn each(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|&(count, time)| std::iter::repeat_n(time, count.into()))
    }
}

/// Where a consumer begins, if its state is new.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Start {
    /// Its StartFrom.
    pub from: Option<String>,
    /// After a reconnection: the state that it had, its last `complete_below`, and the position after the highest
    /// that it got.
    pub resume: Option<(u64, u64, u64)>,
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
    #[serde(skip_deserializing)]
    pub start: Start,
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
    /// It reads the past, and is no client of the channel. Without subscriptions it reads everything.
    Reader(#[serde(deserialize_with = "capped")] Vec<Subscription>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sharing {
    Exclusive,
    ByPublisher,
    Unordered,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// Whether the channel's EventReliability is Persistent. A service that does not say has no `PublishBatch`.
    #[serde(skip_deserializing)]
    pub persistent: Option<bool>,
    /// For a publisher, the document types that are declared Volatile.
    #[serde(skip_deserializing)]
    pub volatile_types: TypeNames,
    /// The state is new, and goes on from the history where the one in `resume` had stopped.
    #[serde(skip_deserializing)]
    pub continues: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TypeNames(#[serde(deserialize_with = "capped")] pub Vec<TypeName>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TypeName {
    pub domain: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
