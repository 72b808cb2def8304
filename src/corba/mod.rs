//! The Notification Service as CORBA clients see it.
//!
//! Servants own no state: a request's object key names a channel and an object in the broker, and each file
//! here serves one family of interfaces on it. `peers` makes the calls in the other direction.

mod access;
mod admin;
mod bridge;
mod channel;
mod cluster;
mod connected;
mod corbaloc;
mod dispatch;
mod events;
mod factory;
mod faults;
mod filter;
mod filter_admin;
mod filter_factory;
mod filter_watch;
mod generic_factory;
mod interface;
mod key;
mod lenient;
mod logs;
mod marshal;
mod monitor;
mod naming;
mod peers;
mod proxy;
mod qos;
mod queue_statistics;
mod reconnection;
mod references;
mod settings;
mod statistics;
mod transfer;
mod typed;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use self::access::Refuser;
pub(crate) use self::bridge::Settings as BridgeSettings;
use self::dispatch::Caller;
use self::key::Object;
pub(crate) use self::logs::LogFamily;
pub(crate) use self::naming::{Announced, Locator, Name, Plan as NamingPlan};
pub(crate) use self::references::Addresses;
use self::references::References;
pub(crate) use self::settings::{AdminQos, CorbaCompatibility, Settings};
use crate::access::{Access, Credential};
use crate::broker::Broker;
pub(crate) use crate::cdr::Wrapping;
use crate::model::{ObjectRef, Utc};
use crate::net::{Connection, Dialer, FrontEnd, Stream};
use crate::orb::{self, Client, ServeOptions};

/// How long a peer that may not log in is told so, before its connection is closed.
const REFUSAL_PERIOD: Duration = Duration::from_secs(2);

/// What the front end is made from.
pub(crate) struct Setup {
    pub broker: Broker,
    pub access: Access,
    pub dialer: Dialer,
    pub addresses: Addresses,
    pub settings: Settings,
    pub naming: NamingPlan,
    pub bridges: Vec<(String, BridgeSettings)>,
    pub max_message_bytes: usize,
    /// Cancelled to stop the service, when a client asks for that and may.
    pub stop: CancellationToken,
}

/// The front end of the `iiop` and `ssliop` services.
pub(crate) struct Corba {
    broker: Broker,
    client: Client,
    references: References,
    settings: Settings,
    naming: naming::Naming,
    bridges: bridge::Bridges,
    stop: CancellationToken,
    baselines: statistics::Baselines,
    started: Utc,
    signatures: Arc<typed::Signatures>,
    typed_pulls: typed::Turns,
    log_iterators: logs::Iterators,
    log_notices: logs::Notices,
    /// Held while the reconnection callbacks are read and changed.
    registering: tokio::sync::Mutex<()>,
}

impl Corba {
    /// From now on the broker can call CORBA clients, even if none can call in.
    pub fn start(setup: Setup) -> Arc<Self> {
        let Setup { broker, access, dialer, addresses, settings, naming, bridges, max_message_bytes, stop } =
            setup;
        let client = Client::new(dialer, max_message_bytes);
        let signatures = Arc::new(typed::Signatures::new(broker.idl()));
        let (log_notices, waiting_notices) = logs::Notices::new();
        broker.set_peers(Arc::new(peers::PeerCalls {
            client: client.clone(),
            access,
            signatures: signatures.clone(),
            log_notices: log_notices.clone(),
            wrapping: settings.compatibility.wrapping,
            services: addresses.services(),
        }));
        let is_reachable = addresses != Addresses::default();
        let references = References::new(&broker.store().secret(), addresses);
        let (baselines, registering, typed_pulls, log_iterators) = Default::default();
        let naming = naming::Naming::new(naming, broker.store().clone());
        let bridges = bridge::Bridges::new(bridges, max_message_bytes);
        let corba = Arc::new(Self {
            started: broker.now().utc,
            broker,
            client,
            references,
            settings,
            naming,
            bridges,
            stop,
            baselines,
            registering,
            signatures,
            typed_pulls,
            log_iterators,
            log_notices,
        });
        corba.broker.spawn(corba.clone().spread_notices(waiting_notices));
        if is_reachable {
            corba.broker.spawn(corba.clone().announce_restart());
        }
        corba
    }

    pub fn factory(&self) -> ObjectRef {
        self.reference(Object::FACTORY)
    }
}

#[async_trait]
impl FrontEnd for Corba {
    async fn serve(&self, stream: Stream, connection: Connection) {
        let options = ServeOptions {
            max_message_bytes: connection.max_message_bytes,
            stall_timeout: connection.request_timeout,
            bidirectional: self
                .settings
                .bidirectional
                .then(|| self.client.adopting(connection.service.uses_tls())),
        };
        let outcome = match connection.login(Credential::None).await {
            Ok(principal) => {
                let caller = Caller::new(self, principal, &connection);
                orb::serve(stream, &caller, options, connection.shutdown.cancelled()).await
            }
            Err(denied) => {
                let options = ServeOptions { bidirectional: None, ..options };
                Box::pin(orb::serve(stream, &Refuser(denied), options, tokio::time::sleep(REFUSAL_PERIOD)))
                    .await
            }
        };
        if let Err(cause) = outcome {
            warn!(service = %connection.service, peer = %connection.peer, %cause, "connection closed");
        }
    }
}
