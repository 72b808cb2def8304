//! The life of the service on its main thread: start, run, drain.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::config::{Config, Sources};
use super::endpoint::Bound;
use super::files::{self, ADDRESS_FILE, Addresses, LOGIN_FILE, OWNER_ONLY, READABLE};
use super::front_ends::{FrontEnds, Parts};
use super::listener::{ForNodes, Listener};
use super::pool::SharedThreads;
use super::rules::Rules;
use super::{Endpoint, Error, tls, waiting};
use crate::access::Access;
use crate::broker::Broker;
use crate::corba::Corba;
use crate::http::admin::{Control, ServiceStatus};
use crate::net::{Dialer, Service};
use crate::orb::ior_text;
use crate::store::{Missing, Store, lock_directory, until_available};

const LEAST_TIME_TO_ANSWER: Duration = Duration::from_secs(1);

pub(super) struct Instance {
    pub running: Running,
    config: Config,
    listeners: Vec<Arc<Listener>>,
    /// A node's hold on its data directory. Otherwise the embedded store has it.
    lock: Option<File>,
}

/// What other threads may know of an instance, and do to it.
#[derive(Clone)]
pub(super) struct Running {
    pub endpoints: Vec<Endpoint>,
    pub ior: Option<String>,
    pub rules: Arc<Rules>,
    pub broker: Broker,
    /// Cancelling it begins the drain.
    pub shutdown: CancellationToken,
}

impl Instance {
    pub async fn start(config: Config, sources: Sources, threads: SharedThreads) -> Result<Self, Error> {
        // Ports come first: they are the likeliest failure, and clients can queue while the store is read.
        let bound = config.enabled().map(|(service, table)| Bound::new(service, table, &config));
        let bound = bound.collect::<Result<Vec<_>, _>>()?;
        let endpoints: Vec<_> = bound.iter().map(|bound| bound.endpoint.clone()).collect();
        let access = Access::default();
        let dialer = Dialer::new(access.clone(), tls::outbound(&config.tls).map_err(Error::config)?);

        // From here on the data directory is this process's alone.
        config.data_dir.as_deref().map(files::create_folder).transpose()?;
        let (location, is_node) = (config.store_location(), config.is_node());
        let lock =
            |folder: &Path| lock_directory(folder).map_err(|error| Error::other(error.at(folder.display())));
        let lock = config.data_dir.as_deref().filter(|_| is_node).map(lock).transpose()?;
        let embedded = match &location {
            Some(location) if !is_node => Store::at(location, Missing::Create).await.map_err(Error::other)?,
            _ => Store::in_memory(),
        };
        let has_admin = endpoints.iter().any(|endpoint| endpoint.service.is_admin());
        let admin_token = has_admin.then(|| files::admin_token(config.data_dir.as_deref())).transpose()?;
        let rules = Arc::new(Rules { access, admin_token, sources, endpoints: endpoints.clone() });
        rules.apply(&config);
        let opening = async {
            let store = match &location {
                Some(database) if is_node => {
                    until_available(|| Store::at(database, Missing::Create)).await.map_err(Error::other)?
                }
                _ => embedded,
            };
            Broker::open(store, config.broker_options(&endpoints), Handle::current())
                .await
                .map_err(Error::other)
        };
        let broker = tokio::select! {
            broker = opening => broker?,
            never = waiting::serve_probes(&bound, &rules.access), if is_node => match never {},
        };
        broker.add_spare_threads(threads.spare);

        let running = Running { endpoints, ior: None, rules, broker, shutdown: CancellationToken::new() };
        let mut instance = Self { running, config, listeners: Vec::new(), lock };
        if let Err(error) = instance.open(bound, dialer).await {
            instance.stop(Duration::ZERO).await;
            return Err(error);
        }
        Ok(instance)
    }

    /// Serves until the shutdown signal, and then drains. A failure ends either at once.
    pub async fn run(self) -> Result<(), Error> {
        let Running { broker, shutdown, .. } = &self.running;
        let serving = async {
            shutdown.cancelled().await;
            self.withdraw_addresses();
            self.stop(self.config.drain_timeout.0).await;
        };
        let cause = tokio::select! {
            biased;
            cause = broker.failed() => cause,
            () = serving => return Ok(()),
        };
        tracing::error!(cause, "the service cannot go on");
        shutdown.cancel();
        self.withdraw_addresses();
        let closing = join_all(self.listeners.iter().map(|listener| listener.drain(LEAST_TIME_TO_ANSWER)));
        tokio::join!(broker.abort(), closing);
        Err(Error::other(format!("the service failed: {cause}")))
    }

    fn withdraw_addresses(&self) {
        if let Some(folder) = &self.config.data_dir {
            std::fs::remove_file(folder.join(ADDRESS_FILE)).ok();
        }
    }

    async fn open(&mut self, bound: Vec<Bound>, dialer: Dialer) -> Result<(), Error> {
        let Self { config, running, listeners, .. } = self;
        let Running { endpoints, rules, broker, shutdown, .. } = &*running;
        config.declare(broker).await?;
        let control = Arc::new(Controls {
            rules: rules.clone(),
            runtime: Handle::current(),
            listeners: OnceLock::new(),
            login_file: config.data_dir.as_ref().map(|folder| folder.join(LOGIN_FILE)),
        });
        let parts = Parts {
            config,
            endpoints,
            broker,
            access: &rules.access,
            dialer,
            shutdown,
            control: control.clone(),
        };
        let front_ends = FrontEnds::start(parts).await?;
        let for_nodes = config
            .is_node()
            .then(|| ForNodes { admin: front_ends.of(Service::Admin), mqtt: front_ends.of(Service::Mqtt) });
        for bound in bound {
            let service = bound.endpoint.service;
            let listener = Listener::start(
                bound,
                front_ends.of(service),
                for_nodes.clone(),
                config,
                &rules.access,
                broker,
            );
            listeners.push(listener.map_err(|error| Error::io(format!("cannot start {service}"), error))?);
        }
        control.listeners.set(listeners.iter().map(Arc::downgrade).collect()).ok();
        running.ior = front_ends.ior;
        front_ends.corba.register().await;
        self.announce(&front_ends.corba)
    }

    /// Clients stay connected while the broker hands out what it would lose, and get their answers after that.
    async fn stop(&self, grace: Duration) {
        let began = Instant::now();
        self.running.broker.drain(grace).await;
        let left = grace.saturating_sub(began.elapsed()).max(LEAST_TIME_TO_ANSWER);
        join_all(self.listeners.iter().map(|listener| listener.drain(left))).await;
        self.running.broker.close_within(grace.saturating_sub(began.elapsed())).await;
        self.lock.as_ref().map(File::unlock);
    }

    fn announce(&self, corba: &Corba) -> Result<(), Error> {
        let Config { data_dir, tls, .. } = &self.config;
        for (file, announced) in self.config.ior_files() {
            if self.running.ior.is_none() {
                tracing::warn!(file = %file.display(), "not writing a reference, since neither iiop nor ssliop runs");
                continue;
            }
            files::write_whole(file, &ior_text(&corba.reference_to(&announced)), READABLE)?;
        }
        let Some(folder) = data_dir else { return Ok(()) };
        files::note_admin_ports(folder, &self.running.endpoints);
        Addresses::write(
            folder,
            &self.running.endpoints,
            tls.ca_file.as_ref().or(tls.certificate_file.as_ref()),
        )
    }
}

/// The admin API's view of the instance. The listeners own that API, so it must not own them.
struct Controls {
    rules: Arc<Rules>,
    runtime: Handle,
    listeners: OnceLock<Vec<Weak<Listener>>>,
    login_file: Option<PathBuf>,
}

impl Controls {
    fn listeners(&self) -> impl Iterator<Item = Arc<Listener>> {
        self.listeners.get().into_iter().flatten().filter_map(Weak::upgrade)
    }
}

impl Control for Controls {
    fn services(&self) -> Vec<ServiceStatus> {
        self.listeners().map(|listener| listener.status()).collect()
    }

    fn tasks(&self) -> usize {
        self.runtime.metrics().num_alive_tasks()
            + self.listeners().map(|listener| listener.pool.tasks()).sum::<usize>()
    }

    fn reload(&self) -> Result<(), String> {
        self.rules.reload().map_err(|error| error.to_string())
    }

    fn saved_logins(&self) -> String {
        self.login_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default()
    }

    fn save_logins(&self, text: &str) {
        if let Some(file) = &self.login_file
            && let Err(cause) = files::write_whole(file, text, OWNER_ONLY)
        {
            tracing::warn!(%cause, "a restart will end the console's logins");
            // The old list may have a session that has just been ended.
            std::fs::remove_file(file).ok();
        }
    }
}
