//! A bridge between a channel here and one in another notification service.
//!
//! Here it is a durable consumer and a publisher, both named `bridge:NAME`. `link` joins them to another
//! cosnotify, and `foreign` to any other service.

mod calls;
mod client;
mod foreign;
mod link;
mod record;
mod settings;

use std::hash::Hasher;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use siphasher::sip::SipHasher24;
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use self::calls::{DISCONNECT_TIMEOUT, is_gone};
use self::client::{Client, ended};
use self::foreign::Foreign;
use self::link::{Guests, Link, Receiver, Sender};
use self::record::Record;
pub(crate) use self::settings::Settings;
use super::Corba;
use super::interface::Interface;
use super::key::Object;
use super::marshal::iiop_profiles;
use crate::broker::Error;
use crate::model::{ObjectRef, Uid};
use crate::orb::CallError;

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The pause between the tries to tell another service that a bridge to it is no longer declared.
const RETIREMENT_PAUSE: Duration = Duration::from_secs(60);

/// This service's bridges, and those of others that end here.
pub(super) struct Bridges {
    declared: Vec<Bridge>,
    guests: Guests,
    max_message_bytes: usize,
}

struct Bridge {
    name: String,
    settings: Settings,
    foreign: Foreign,
}

/// The bridge's sessions on the channel here.
struct Sessions {
    sender: Option<Sender>,
    receiver: Option<Receiver>,
}

impl Bridges {
    pub fn new(declared: Vec<(String, Settings)>, max_message_bytes: usize) -> Self {
        let bridge = |(name, settings): (String, Settings)| Bridge {
            foreign: Foreign::new(name.clone(), settings.clone(), consumer_of(&name)),
            name,
            settings,
        };
        Self {
            declared: declared.into_iter().map(bridge).collect(),
            guests: Guests::default(),
            max_message_bytes,
        }
    }
}

/// The consumer that a foreign service pushes to. Its reference is the same after a restart.
fn consumer_of(bridge: &str) -> Object {
    let mut hasher = SipHasher24::new();
    hasher.write(bridge.as_bytes());
    Object { interface: Interface::BridgeClient, channel: 0, uid: Uid(hasher.finish()) }
}

impl Corba {
    /// On return each bridge is queueing what it is to send, whether or not the other service is up.
    pub async fn open_bridges(self: &Arc<Self>) {
        for index in 0..self.bridges.declared.len() {
            let (corba, sessions) = (self.clone(), self.bridges.declared[index].open(self).await);
            self.broker.spawn(async move { corba.bridges.declared[index].run(&corba, sessions).await });
        }
        for (name, record) in Record::load_all(self.broker.store()).await.unwrap_or_default() {
            if self.bridges.declared.iter().all(|bridge| bridge.name != name) {
                self.broker.spawn(self.clone().retire_bridge(name, record.channel));
            }
        }
    }

    pub(super) fn bridge(&self, uid: Uid) -> Option<&Foreign> {
        self.bridges.declared.iter().map(|bridge| &bridge.foreign).find(|foreign| foreign.is_at(uid))
    }

    fn link(&self, bridge: &str, channel: ObjectRef) -> Link {
        // The key depends on the store's secret: it differs between services, and survives their moves.
        let service = SipHasher24::new().hash(&self.references.key(consumer_of(bridge)));
        let here = self.references.here();
        let address =
            here.iiop.as_ref().or(here.ssliop.as_ref()).map(ToString::to_string).unwrap_or_default();
        Link::new(self.client.remote(channel), bridge, service, address, self.bridges.max_message_bytes)
    }

    /// Has another cosnotify stop queueing for a bridge. A foreign service finds out by itself.
    async fn close_link(&self, bridge: &str, channel: ObjectRef) -> Result<(), CallError> {
        let mut link = self.link(bridge, channel);
        if link.is_supported().await? {
            link.open(false, false, &ObjectRef::default()).await?;
        }
        Ok(())
    }

    async fn retire_bridge(self: Arc<Self>, name: String, channel: ObjectRef) {
        while let Err(cause) = self.close_link(&name, channel.clone()).await
            && !is_gone(&cause)
        {
            debug!(bridge = name, %cause, "cannot tell the other service that the bridge is retired");
            sleep(RETIREMENT_PAUSE).await;
        }
        Record::remove(self.broker.store(), &name).await.ok();
    }
}

impl Bridge {
    async fn open(&self, corba: &Corba) -> Result<Sessions, Error> {
        let client = Client {
            channel: corba.broker.find_channel(&self.settings.channel)?,
            id: format!("bridge:{}", self.name),
            application: "bridge".into(),
            address: self.settings.remote.to_string().into(),
            owner: None,
        };
        let mut sessions = Sessions { sender: None, receiver: None };
        if self.settings.sends() {
            sessions.sender = Some(Sender::open(&client).await?);
        }
        if self.settings.receives() {
            let receiver = sessions.receiver.insert(Receiver::open(&client).await?);
            self.foreign.publish_as(Some((client, receiver.session().proxy())));
        }
        Ok(sessions)
    }

    async fn run(&self, corba: &Corba, mut opened: Result<Sessions, Error>) {
        let mut is_waiting = false;
        loop {
            match opened {
                Ok(mut sessions) => {
                    is_waiting = false;
                    let consumer = sessions.sender.as_ref().map(|sender| sender.session().clone());
                    tokio::select! {
                        _ = ended(consumer.as_deref()) => {}
                        () = self.stay_connected(corba, &mut sessions) => {}
                    }
                    self.foreign.publish_as(None);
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

    /// Returns when the publisher's session has ended.
    async fn stay_connected(&self, corba: &Corba, sessions: &mut Sessions) {
        let (bridge, remote, mut is_down) = (&self.name, &self.settings.remote, false);
        loop {
            let on_connected = || {
                info!(bridge, channel = self.settings.channel, %remote, "bridge connected");
                is_down = false;
            };
            let (Ok(cause) | Err(cause)) = self.connect_and_relay(corba, sessions, on_connected).await;
            if ended(sessions.receiver.as_ref().map(Receiver::session)).now_or_never().is_some() {
                return;
            }
            if std::mem::replace(&mut is_down, true) || corba.broker.is_draining() {
                debug!(bridge, %remote, %cause, "bridge retried");
            } else {
                warn!(bridge, %remote, %cause, "bridge is down; will keep trying");
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns why it has stopped, or could not start.
    async fn connect_and_relay(
        &self,
        corba: &Corba,
        Sessions { sender, receiver }: &mut Sessions,
        on_connected: impl FnOnce(),
    ) -> Result<String, String> {
        let channel = self.settings.remote.follow(&corba.client).await?;
        let mut link = corba.link(&self.name, channel.clone());
        let is_ours = link.is_supported().await.map_err(|cause| cause.to_string())?;
        let record = Record::load(corba.broker.store(), &self.name).await?;
        let key = |reference| iiop_profiles(reference).next().map(|profile| profile.key);
        let is_other_channel = key(&record.channel) != key(&channel);
        if is_other_channel {
            timeout(DISCONNECT_TIMEOUT, corba.close_link(&self.name, record.channel.clone())).await.ok();
        }
        if !is_ours {
            let proxies = self.foreign.attach(corba, channel, record).await?;
            on_connected();
            let consumer = sender.as_ref().map(|sender| &**sender.session());
            return Ok(tokio::select! {
                cause = ended(receiver.as_ref().map(Receiver::session)) => cause,
                cause = self.foreign.relay(corba, consumer, &proxies) => cause,
            });
        }
        link.set_reconnection(!record.channel.profiles.is_empty() && record.consumer.profiles.is_empty());
        let old_proxy = self.foreign.hand_over(corba, &record, is_other_channel).await;
        let opened = link.open(self.settings.sends(), self.settings.receives(), &old_proxy).await;
        if let (true, Some(receiver)) = (opened.map_err(|cause| cause.to_string())?, &receiver) {
            receiver
                .report_gap(None, "the other service could not deliver what the bridge's old proxy held")
                .await
                .ok();
        }
        let current = Record { channel, ..Record::default() };
        if current != record {
            current.save(corba.broker.store(), &self.name).await?;
        }
        on_connected();
        Ok(link.relay(sender.as_mut(), receiver.as_mut()).await)
    }
}
