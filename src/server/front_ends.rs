//! Which front end serves which service.

use std::sync::{Arc, LazyLock};

use tokio_util::sync::CancellationToken;

use super::config::Config;
use super::port_mapper::PortMapper;
use super::{Endpoint, Error, Service};
use crate::access::Access;
use crate::broker::Broker;
use crate::corba::{self, Corba};
use crate::http::admin::Control;
use crate::http::{self, Http, Tunnels, webhook};
use crate::mqtt::Mqtt;
use crate::native::Native;
use crate::net::{Dialer, FrontEnd, HostPort};
use crate::orb::ior_text;

/// What front ends are made from.
pub(super) struct Parts<'a> {
    pub config: &'a Config,
    pub endpoints: &'a [Endpoint],
    pub broker: &'a Broker,
    /// Cancelling it stops the service.
    pub shutdown: &'a CancellationToken,
    pub access: &'a Access,
    pub dialer: Dialer,
    pub control: Arc<dyn Control>,
}

/// Routes are costly to build, and wasted if their service does not run.
type OnDemand = LazyLock<Arc<dyn FrontEnd>, Box<dyn FnOnce() -> Arc<dyn FrontEnd> + Send>>;

fn on_demand(make: impl FnOnce() -> Http + Send + 'static) -> OnDemand {
    LazyLock::new(Box::new(|| Arc::new(make())))
}

pub(super) struct FrontEnds {
    http: OnDemand,
    admin: OnDemand,
    native: Arc<dyn FrontEnd>,
    mqtt: Arc<dyn FrontEnd>,
    pub corba: Arc<Corba>,
    port_mapper: Arc<dyn FrontEnd>,
    /// The factory's reference, if CORBA clients are served.
    pub ior: Option<String>,
}

impl FrontEnds {
    pub async fn start(parts: Parts<'_>) -> Result<Self, Error> {
        let native: Arc<dyn FrontEnd> = Arc::new(Native::new(parts.broker.clone()));
        let (corba, ior) = start_corba(&parts);
        corba.provide_names().await;
        corba.open_bridges().await;
        webhook::start(parts.broker, parts.dialer.clone(), parts.config.tls.ca_file.clone());
        webhook::declare(parts.broker, parts.config.webhooks().map_err(Error::Config)?)
            .await
            .map_err(Error::Config)?;
        let mqtt: Arc<dyn FrontEnd> = Arc::new(Mqtt::new(parts.broker.clone()));
        let (broker, reference, origins) =
            (parts.broker.clone(), ior.clone(), parts.config.allowed_origins.clone());
        let tunnels = Tunnels { native: native.clone(), mqtt: mqtt.clone() };
        let http = on_demand(move || {
            Http::new(http::router(broker, reference.as_deref()), Some(tunnels)).open_to(origins)
        });
        let (broker, control) = (parts.broker.clone(), parts.control);
        Ok(Self {
            http,
            admin: on_demand(move || Http::new(http::admin::router(broker, control), None)),
            native,
            mqtt,
            port_mapper: Arc::new(PortMapper::new(parts.config.instance(), parts.endpoints)),
            corba,
            ior,
        })
    }

    pub fn of(&self, service: Service) -> Arc<dyn FrontEnd> {
        match service {
            Service::Native | Service::SslNative => self.native.clone(),
            Service::Iiop | Service::Ssliop => self.corba.clone(),
            Service::Http | Service::Https => self.http.clone(),
            Service::Mqtt | Service::Mqtts => self.mqtt.clone(),
            Service::Admin | Service::SslAdmin => self.admin.clone(),
            Service::PortMapper => self.port_mapper.clone(),
        }
    }
}

/// It starts even if no CORBA service listens, since stored consumers are still to be called.
fn start_corba(parts: &Parts<'_>) -> (Arc<Corba>, Option<String>) {
    let advertised = |service| {
        let endpoint = parts.endpoints.iter().find(|endpoint| endpoint.service == service)?;
        Some(HostPort { host: endpoint.host.clone(), port: Some(endpoint.port) })
    };
    let addresses = corba::Addresses { iiop: advertised(Service::Iiop), ssliop: advertised(Service::Ssliop) };
    let is_served = addresses != corba::Addresses::default();
    let corba = Corba::start(corba::Setup {
        broker: parts.broker.clone(),
        access: parts.access.clone(),
        dialer: parts.dialer.clone(),
        addresses,
        settings: parts.config.corba.clone(),
        max_message_bytes: parts.config.max_message_size.0,
        naming: parts.config.naming_plan(),
        bridges: parts.config.bridges(),
        stop: parts.shutdown.clone(),
    });
    let ior = is_served.then(|| ior_text(&corba.factory()));
    (corba, ior)
}
