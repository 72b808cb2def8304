//! A bridge's consumer or publisher on a channel of this service.

use std::future::pending;
use std::sync::Arc;

use tracing::warn;

use crate::broker::{Channel, ClientRequest, Error, Session, SessionInfo};
use crate::model::{EventType, Flow, Group, QosName, Setting, Side, Subscription, Uid};

/// How often the other service may reject one event before that becomes a dead letter.
const MAX_REJECTIONS: u32 = 5;

/// Who a bridge is on one channel. Both its clients there outlast their sessions.
#[derive(Clone)]
pub(super) struct Client {
    pub channel: Channel,
    /// The id of both clients, and so the source of the events that came over the bridge.
    pub id: String,
    pub application: String,
    /// The other service's.
    pub address: Arc<str>,
    pub owner: Option<String>,
}

impl Client {
    pub async fn open_consumer(&self) -> Result<Session, Error> {
        let everything = [Subscription { event_type: EventType::wildcard(), expression: String::new() }];
        let request = self.request(Side::Consumer, Some(self.application.clone()));
        Ok(self.channel.open_client(request, Group::DURABLE, Some(&everything)).await?.0)
    }

    /// Without an `application`, the publisher keeps the one that it has.
    pub async fn open_publisher(&self, application: Option<String>) -> Result<Session, Error> {
        let request = ClientRequest { lasting: true, ..self.request(Side::Supplier, application) };
        Ok(self.channel.open_client(request, Group::TRANSIENT, None).await?.0)
    }

    fn request(&self, side: Side, application: Option<String>) -> ClientRequest {
        // With one token for all its sessions, each displaces the last.
        let (address, token) = (self.address.clone(), Some(0));
        let session = SessionInfo { service: "bridge".into(), address, flow: Flow::Push, token };
        let never =
            [QosName::MaxInactivityInterval, QosName::MaxReconnectDuration].map(|one| Setting::new(one, 0));
        ClientRequest {
            name: Some(self.id.clone()),
            application,
            owner: self.owner.clone(),
            qos: never.into_iter().chain([Setting::new(QosName::MaxEventRetries, MAX_REJECTIONS)]).collect(),
            ..ClientRequest::new(side, session)
        }
    }

    /// Tells the log and the channel's consumers of events that did not cross, and how many if that is known.
    pub async fn report_gap(&self, publisher: Uid, count: Option<u64>, cause: &str) -> Result<(), Error> {
        let (channel, client) = (&*self.channel.label(), &self.id);
        match count {
            Some(count) => warn!(channel, client, count, cause, "events did not cross a bridge"),
            None => warn!(channel, client, cause, "events may not have crossed a bridge"),
        }
        self.channel.report_gap(publisher, count).await
    }
}

/// Waits for the end of a session, if there is one.
pub(super) async fn ended(session: Option<&Session>) -> String {
    match session {
        Some(session) => Error::Ended(session.ended().await).to_string(),
        None => pending().await,
    }
}
