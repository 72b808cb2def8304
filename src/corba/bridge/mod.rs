//! A bridge between a channel here and one in another notification service.
//!
//! Here it is a durable consumer and a publisher, both named `bridge:NAME`. Over there it is a push supplier
//! and a push consumer, which every service supports.

mod echoes;
mod far;
mod inbound;
mod mark;
mod outbound;

use std::convert::Infallible;
use std::future::pending;
use std::hash::Hasher;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use siphasher::sip::SipHasher24;
use tokio::time::sleep;
use tracing::{debug, info, warn};

use super::Corba;
use super::interface::Interface;
use super::key::Object;
use super::naming::Locator;
use crate::broker::{Channel, ClientRequest, Error, Session, SessionInfo};
use crate::model::{EventType, Flow, Group, QosName, Setting, Side, Subscription, Uid};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The pause before an event is offered again to a channel that was full, or rejected it.
const REOFFER_PAUSE: Duration = Duration::from_millis(100);
/// How often the other service may reject one event before that becomes a dead letter.
const MAX_REJECTIONS: u32 = 5;

/// A `[bridges.NAME]` table of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub channel: String,
    /// The other service's channel.
    pub remote: Locator,
    #[serde(default)]
    direction: Direction,
}

impl Settings {
    fn sends(&self) -> bool {
        self.direction != Direction::In
    }

    pub fn receives(&self) -> bool {
        self.direction != Direction::Out
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    #[default]
    Both,
    In,
    Out,
}

pub(super) struct Bridge {
    name: String,
    /// The client id of both its clients here.
    client_id: String,
    settings: Settings,
    /// The consumer that the other service pushes to. Its reference is the same after a restart.
    consumer: Object,
    /// Where that consumer publishes.
    entrance: Mutex<Option<(Channel, Uid)>>,
    echoes: echoes::Echoes,
    far_is_tao: AtomicBool,
}

/// The bridge's sessions on the channel here.
struct Near {
    consumer: Option<Session>,
    publisher: Option<Session>,
}

impl Corba {
    /// On return each bridge is queueing what it is to send, whether or not the other service is up.
    pub async fn open_bridges(self: &Arc<Self>) {
        for index in 0..self.bridges.len() {
            let (corba, near) = (self.clone(), self.bridges[index].open(self).await);
            self.broker.spawn(async move { corba.bridges[index].run(&corba, near).await });
        }
    }

    pub(super) fn bridge(&self, uid: Uid) -> Option<&Bridge> {
        self.bridges.iter().find(|bridge| bridge.consumer.uid == uid)
    }
}

impl Bridge {
    pub fn new(name: String, settings: Settings) -> Self {
        let mut hasher = SipHasher24::new();
        hasher.write(name.as_bytes());
        Self {
            client_id: format!("bridge:{name}"),
            consumer: Object { interface: Interface::BridgeClient, channel: 0, uid: Uid(hasher.finish()) },
            name,
            settings,
            entrance: Mutex::default(),
            echoes: echoes::Echoes::default(),
            far_is_tao: AtomicBool::default(),
        }
    }

    async fn open(&self, corba: &Corba) -> Result<Near, Error> {
        let channel = corba.broker.find_channel(&self.settings.channel)?;
        let mut near = Near { consumer: None, publisher: None };
        if self.settings.sends() {
            let everything = [Subscription { event_type: EventType::wildcard(), expression: String::new() }];
            let request = self.request(Side::Consumer);
            near.consumer = Some(channel.open_client(request, Group::DURABLE, Some(&everything)).await?.0);
        }
        if self.settings.receives() {
            let (session, _) =
                channel.open_client(self.request(Side::Supplier), Group::TRANSIENT, None).await?;
            *self.entrance.lock() = Some((channel, session.proxy()));
            near.publisher = Some(session);
        }
        Ok(near)
    }

    fn request(&self, side: Side) -> ClientRequest {
        let address = self.settings.remote.to_string().into();
        let session = SessionInfo { service: "bridge".into(), address, flow: Flow::Push, token: None };
        let never =
            [QosName::MaxInactivityInterval, QosName::MaxReconnectDuration].map(|one| Setting::new(one, 0));
        ClientRequest {
            name: Some(self.client_id.clone()),
            application: Some("bridge".into()),
            qos: never.into_iter().chain([Setting::new(QosName::MaxEventRetries, MAX_REJECTIONS)]).collect(),
            ..ClientRequest::new(side, session)
        }
    }

    async fn run(&self, corba: &Corba, mut opened: Result<Near, Error>) {
        let mut is_waiting = false;
        loop {
            match opened {
                Ok(near) => {
                    is_waiting = false;
                    tokio::select! {
                        () = ended(near.consumer.as_ref()) => {}
                        () = ended(near.publisher.as_ref()) => {}
                        never = self.stay_connected(corba, &near) => match never {},
                    }
                    self.entrance.lock().take();
                }
                Err(cause) if !std::mem::replace(&mut is_waiting, true) => {
                    info!(bridge = self.name, %cause, "bridge waits for its channel");
                }
                Err(_) => {}
            }
            sleep(RETRY_PAUSE).await;
            if corba.broker.is_draining() {
                return;
            }
            opened = self.open(corba).await;
        }
    }

    async fn stay_connected(&self, corba: &Corba, near: &Near) -> Infallible {
        let (bridge, remote, mut is_down) = (&self.name, &self.settings.remote, false);
        loop {
            let cause = match self.attach(corba).await {
                Ok(far) => {
                    info!(bridge, channel = self.settings.channel, %remote, "bridge connected");
                    is_down = false;
                    self.relay(corba, near, &far).await
                }
                Err(cause) => cause,
            };
            if std::mem::replace(&mut is_down, true) || corba.broker.is_draining() {
                debug!(bridge, %remote, %cause, "bridge retried");
            } else {
                warn!(bridge, %remote, %cause, "bridge is down; will keep trying");
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns why the other service needs to be attached to again.
    async fn relay(&self, corba: &Corba, near: &Near, far: &far::Far) -> String {
        let Some(session) = &near.consumer else { return far.watch().await };
        tokio::select! {
            cause = far.watch() => cause,
            cause = self.send_forever(corba, session, far) => cause,
        }
    }
}

async fn ended(session: Option<&Session>) {
    match session {
        Some(session) => drop(session.ended().await),
        None => pending().await,
    }
}
