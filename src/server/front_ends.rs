//! Which front end serves which service.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::config::Config;
use super::port_mapper::PortMapper;
use super::{Endpoint, Error, Service};
use crate::broker::Broker;
use crate::http::admin::Control;
use crate::http::{self, Http};
use crate::native::Native;
use crate::net::{Dialer, FrontEnd};

/// What front ends are made from.
pub(super) struct Parts<'a> {
    pub config: &'a Config,
    pub endpoints: &'a [Endpoint],
    pub broker: &'a Broker,
    /// Cancelling it stops the service.
    pub shutdown: &'a CancellationToken,
    pub dialer: Dialer,
    pub control: Arc<dyn Control>,
}

pub(super) struct FrontEnds {
    admin: Arc<dyn FrontEnd>,
    native: Arc<dyn FrontEnd>,
    port_mapper: Arc<dyn FrontEnd>,
    /// The factory's reference, if CORBA clients are served.
    pub ior: Option<String>,
}

impl FrontEnds {
    pub async fn start(parts: Parts<'_>) -> Result<Self, Error> {
        let native: Arc<dyn FrontEnd> = Arc::new(Native::new(parts.broker.clone()));
        Ok(Self {
            admin: Arc::new(Http::new(http::admin::router(parts.broker.clone(), parts.control), None)),
            native,
            port_mapper: Arc::new(PortMapper::new(parts.config.instance(), parts.endpoints)),
            ior: None,
        })
    }

    pub fn of(&self, service: Service) -> Arc<dyn FrontEnd> {
        match service {
            Service::Native | Service::SslNative => self.native.clone(),
            Service::Admin | Service::SslAdmin => self.admin.clone(),
            _ => self.port_mapper.clone(),
        }
    }
}
