//! Who a connection is, and its client states: a consumer and a publisher, each opened when it is first needed.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::refusal::{Code, Refusal};
use crate::access::{Principal, Right, Scope};
use crate::broker::{self, Channel, ClientRequest, Session, SessionInfo};
use crate::model::{Group, QosName, Setting, Side, Subscription, TimeT};

/// Marks the states that MQTT clients have made.
const APPLICATION: &str = "MQTT";
/// The session expiry interval that means never.
pub(super) const NEVER: u32 = u32::MAX;

pub(super) struct Client {
    pub channel: Channel,
    pub principal: Principal,
    pub id: Arc<str>,
    pub info: SessionInfo,
    /// For how many seconds its session outlives the connection.
    pub expiry: u32,
    /// MQTT 3.1.1 does not.
    pub states_expiry: bool,
    /// Its states are durable. They are if its session is to outlive this connection, or has outlived another.
    pub is_durable: bool,
    /// DISCONNECT has changed `expiry`.
    pub has_new_expiry: bool,
}

/// The bound on a durable client's absence. MQTT's 0 is at once, while the QoS's 0 is never.
pub(super) fn reconnect_bound(expiry: u32) -> Setting {
    let bound = match expiry {
        NEVER => TimeT(0),
        0 => TimeT::from_millis(1),
        seconds => TimeT::from_secs(seconds.into()),
    };
    Setting::new(QosName::MaxReconnectDuration, bound.0)
}

/// What the front end keeps in a client state is JSON, so that it can gain fields.
pub(super) fn read_attachment<T: DeserializeOwned + Default>(bytes: &[u8]) -> T {
    serde_json::from_slice(bytes).unwrap_or_default()
}

pub(super) fn to_attachment(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).unwrap_or_default().into()
}

impl Client {
    pub fn group(&self) -> &'static str {
        if self.is_durable { Group::DURABLE } else { Group::TRANSIENT }
    }

    /// The expiry that it gets when it asks for one: at most the durable group's bound.
    pub fn allowed_expiry(&self, asked: u32) -> u32 {
        let bound =
            self.channel.broker().group(Group::DURABLE).and_then(|it| it.max_reconnect_duration.nonzero());
        let seconds = bound.and_then(|bound| bound.0.div_ceil(TimeT::from_secs(1).0).try_into().ok());
        asked.min(seconds.unwrap_or(NEVER))
    }

    pub fn may_be(&self, side: Side) -> bool {
        self.principal.is_unrestricted()
            || self
                .principal
                .allows(Right::to_be(side), Scope::channel(&self.channel.label()).in_group(self.group()))
    }

    /// Follows the rules of the moment, and logs a refusal.
    pub fn check(&self, side: Side) -> Result<(), Refusal> {
        if self.may_be(side) {
            return Ok(());
        }
        Ok(self
            .principal
            .check(Right::to_be(side), Scope::channel(&self.channel.label()).in_group(self.group()))?)
    }

    /// Whether it has a state on this side. One that another kind of client made is not for it to take.
    pub fn has_state(&self, side: Side) -> Result<bool, Refusal> {
        let Some(uid) = self.channel.find_client(side, &self.id) else { return Ok(false) };
        let application =
            self.channel.inspect(|view| view.proxy(uid).ok()?.client.as_ref()?.application.clone());
        match application.as_deref() {
            Some(APPLICATION) => Ok(true),
            _ => Err(Code::BadClientId
                .because(format_args!("{:?} is the id of a client that is not MQTT's", self.id))),
        }
    }

    pub fn request(&self, side: Side, name: &str) -> ClientRequest {
        let request = ClientRequest::new(side, self.info.clone());
        ClientRequest { name: Some(name.into()), application: Some(APPLICATION.into()), ..request }
    }

    pub async fn join(
        &self,
        request: ClientRequest,
        group: &str,
        subscriptions: Option<&[Subscription]>,
    ) -> Result<Session, Refusal> {
        self.check(request.side)?;
        self.channel.check_client_cap(&self.principal, request.side, request.name.as_deref())?;
        Ok(self.channel.join(&self.principal, request, group, subscriptions).await?.0)
    }

    /// Opens its own state on one side. A new consumer has no subscriptions.
    pub async fn open(&self, side: Side) -> Result<Session, Refusal> {
        let mut request = self.request(side, &self.id);
        let is_new = self.channel.find_client(side, &self.id).is_none();
        // A client that names no bound leaves it to the operator.
        request.qos.extend((self.is_durable && self.states_expiry).then(|| reconnect_bound(self.expiry)));
        self.join(request, self.group(), is_new.then_some(&[])).await
    }

    /// Ends a session, and its state too unless that is to stay.
    pub async fn close(&self, session: &Session, is_orderly: bool) -> broker::Result<()> {
        if self.is_durable && self.expiry == 0 {
            return session.destroy_client().await;
        }
        if self.has_new_expiry {
            self.channel.administer().set_qos(session.proxy(), &[reconnect_bound(self.expiry)]).await?;
        }
        if is_orderly { session.close().await } else { session.close_after_cut().await }
    }
}
