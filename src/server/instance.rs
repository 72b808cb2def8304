//! The life of the service on its main thread: start, run, drain.

use std::sync::{Arc, OnceLock, Weak};

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::config::{Config, Sources};
use super::endpoint::Bound;
use super::files::{self, ADDRESS_FILE, Addresses, READABLE};
use super::front_ends::{FrontEnds, Parts};
use super::listener::Listener;
use super::pool::Worker;
use super::rules::Rules;
use super::{Endpoint, Error, tls};
use crate::access::Access;
use crate::http::admin::{Control, ServiceStatus};
use crate::net::Dialer;

pub(super) struct Instance {
    pub running: Running,
    config: Config,
    listeners: Vec<Arc<Listener>>,
}

/// What other threads may know of an instance, and do to it.
#[derive(Clone)]
pub(super) struct Running {
    pub endpoints: Vec<Endpoint>,
    pub ior: Option<String>,
    pub rules: Arc<Rules>,
    pub shutdown: CancellationToken,
}

impl Instance {
    pub async fn start(config: Config, sources: Sources, main: Worker) -> Result<Self, Error> {
        // Ports come first: they are the likeliest failure, and clients can queue while the store is read.
        let bound = config.enabled().map(|(service, table)| Bound::new(service, table, &config));
        let bound = bound.collect::<Result<Vec<_>, _>>()?;
        let endpoints: Vec<_> = bound.iter().map(|bound| bound.endpoint.clone()).collect();
        let access = Access::default();
        let dialer = Dialer::new(access.clone(), tls::outbound(&config.tls).map_err(Error::config)?);
        let data_dir = config.data_dir.as_deref();
        data_dir.map(files::create_folder).transpose()?;

        let has_admin = endpoints.iter().any(|endpoint| endpoint.service.is_admin());
        let admin_token = has_admin.then(|| files::admin_token(data_dir)).transpose()?;
        let rules =
            Arc::new(Rules { access: access.clone(), admin_token, sources, endpoints: endpoints.clone() });
        rules.apply(&config);

        let shutdown = CancellationToken::new();
        let control = Arc::new(Controls { rules: rules.clone(), listeners: OnceLock::new() });
        let parts = Parts { config: &config, endpoints: &endpoints, dialer, control: control.clone() };
        let front_ends = FrontEnds::start(parts).await?;
        let listen = |bound: Bound| {
            let service = bound.endpoint.service;
            Listener::start(bound, front_ends.of(service), &config, &access, &main, &shutdown)
                .map_err(|error| Error::io(format!("cannot start {service}"), error))
        };
        let listeners = bound.into_iter().map(listen).collect::<Result<Vec<_>, _>>();
        let listeners = listeners.inspect_err(|_| shutdown.cancel())?;
        control.listeners.set(listeners.iter().map(Arc::downgrade).collect()).ok();

        let instance =
            Self { running: Running { endpoints, ior: front_ends.ior, rules, shutdown }, config, listeners };
        if let Err(error) = instance.announce() {
            instance.running.shutdown.cancel();
            instance.run().await.ok();
            return Err(error);
        }
        Ok(instance)
    }

    /// Serves until the shutdown signal, and then drains.
    pub async fn run(self) -> Result<(), Error> {
        self.running.shutdown.cancelled().await;
        if let Some(folder) = &self.config.data_dir {
            std::fs::remove_file(folder.join(ADDRESS_FILE)).ok();
        }
        join_all(self.listeners.iter().map(|listener| listener.drain(self.config.drain_timeout.0))).await;
        Ok(())
    }

    fn announce(&self) -> Result<(), Error> {
        let Config { ior_file, data_dir, tls, .. } = &self.config;
        if let Some((file, ior)) = ior_file.as_ref().zip(self.running.ior.as_ref()) {
            files::write_whole(file, ior, READABLE)?;
        }
        let Some(folder) = data_dir else { return Ok(()) };
        Addresses::write(folder, &self.running.endpoints, tls.ca.as_ref().or(tls.certificate.as_ref()))
    }
}

/// The admin API's view of the instance. The listeners own that API, so it must not own them.
struct Controls {
    rules: Arc<Rules>,
    listeners: OnceLock<Vec<Weak<Listener>>>,
}

impl Control for Controls {
    fn services(&self) -> Vec<ServiceStatus> {
        self.listeners.get().into_iter().flatten().filter_map(Weak::upgrade).map(|one| one.status()).collect()
    }

    fn reload(&self) -> Result<(), String> {
        self.rules.reload().map_err(|error| error.to_string())
    }
}
