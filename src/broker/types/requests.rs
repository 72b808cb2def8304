//! What it takes to make an admin, a proxy or a client.

use std::sync::Arc;

use crate::model::{Flow, Login, Operator, Position, ProxyKind, Setting, Sharing, Side, TimeT};

/// The kinds of object that have names and owners within a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Named {
    Admin,
    Proxy,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NewAdmin {
    pub operator: Operator,
    pub name: Option<String>,
    pub owner: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct NewProxy {
    pub kind: ProxyKind,
    pub name: Option<String>,
    pub owner: Option<String>,
    /// Set on top of the admin's values. If one is refused, nothing is created.
    pub qos: Vec<Setting>,
    /// How a CORBA client that asks for the proxy was let in.
    pub login: Option<Login>,
    /// For a typed proxy.
    pub interface: Option<String>,
}

impl NewProxy {
    pub fn of(kind: ProxyKind) -> Self {
        Self { kind, name: None, owner: None, qos: Vec::new(), login: None, interface: None }
    }
}

/// Creates a client state, or returns to the one with that id.
#[derive(Clone, Debug)]
pub(crate) struct ClientRequest {
    pub side: Side,
    /// The client id, unique on its side of the channel. A publisher's is also its source's name.
    pub name: Option<String>,
    pub application: Option<String>,
    pub owner: Option<String>,
    pub sharing: Sharing,
    /// How long a destroy-on-disconnect state outlives a *lost* connection.
    pub linger: TimeT,
    /// The state is explicit-destroy whatever its group, as a publisher with a client-side queue needs.
    pub lasting: bool,
    /// Set on the state, new or not. If one is refused, nothing changes.
    pub qos: Vec<Setting>,
    pub session: SessionInfo,
    /// The id of a session that was found silent, and ends if this one opens.
    pub replaces: Option<u64>,
    /// For a consumer that has lost its state: it has all events before this range, and perhaps some within it.
    pub resume_from: Option<std::ops::Range<Position>>,
}

impl ClientRequest {
    /// An anonymous client with one session.
    pub fn new(side: Side, session: SessionInfo) -> Self {
        let (name, application, owner, linger, lasting, qos, replaces, resume_from) = Default::default();
        let sharing = Sharing::Exclusive;
        Self { side, name, application, owner, sharing, linger, lasting, qos, session, replaces, resume_from }
    }
}

/// Who is behind a native client's session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SessionInfo {
    /// The connection service that it came through.
    pub service: Arc<str>,
    pub address: Arc<str>,
    /// A push consumer is never reaped for inactivity.
    pub flow: Flow,
    /// A number that the client keeps across reconnections, so that it can displace its own dead session.
    pub token: Option<u64>,
}

/// The two mapping filters of a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mapping {
    Priority,
    Lifetime,
}
