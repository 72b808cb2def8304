//! Runs the notification service inside a program.
//!
//! ```
//! use cosnotify::server::{Server, Service};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), cosnotify::server::Error> {
//! let server = Server::builder().listen(Service::Iiop, "127.0.0.1:0").start().await?;
//! println!("{}", server.ior().unwrap_or_default());
//! server.shutdown().await
//! # }
//! ```

mod builder;
mod catalog;
pub(crate) mod config;
mod endpoint;
mod error;
pub(crate) mod files;
mod front_ends;
mod instance;
mod listener;
mod pool;
mod port_mapper;
mod rules;
mod tls;

use std::fmt;
use std::net::SocketAddr;

use tokio::sync::oneshot;
use tokio_util::sync::DropGuard;

pub use builder::Builder;
pub use catalog::{ClientGroup, DocumentType};
use config::{Config, Sources};
pub(crate) use endpoint::Endpoint;
pub use error::Error;
use instance::{Instance, Running};
use pool::Worker;
pub(crate) use tls::check_certificates;

pub use crate::net::Service;

/// A running service. It logs through `tracing`. Dropping it starts a shutdown without waiting for it.
pub struct Server {
    running: Running,
    stopped: oneshot::Receiver<Result<(), Error>>,
    _stop_on_drop: DropGuard,
}

impl Server {
    /// Starts from the defaults of `cosnotify serve`, but with no data directory and deaf to the environment.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Where a service listens, if it runs.
    pub fn address(&self, service: Service) -> Option<SocketAddr> {
        self.endpoints().iter().find(|endpoint| endpoint.service == service).map(|endpoint| endpoint.bound)
    }

    /// The event channel factory's reference, if `iiop` or `ssliop` runs.
    pub fn ior(&self) -> Option<&str> {
        self.running.ior.as_deref()
    }

    /// The generated credential of the admin API, if `admin` or `ssladmin` runs.
    pub fn admin_token(&self) -> Option<&str> {
        self.running.rules.admin_token.as_deref()
    }

    /// Reads users and access rules from the configuration file again. After an error the old ones stay.
    pub fn reload(&self) -> Result<(), Error> {
        self.running.rules.reload()
    }

    /// Stops accepting, lets calls under way finish, and stores what is to be kept.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.running.shutdown.cancel();
        self.stopped.await.map_err(died)?
    }

    pub(crate) async fn start(config: Config, sources: Sources) -> Result<Self, Error> {
        let (started, running) = oneshot::channel();
        let (finished, stopped) = oneshot::channel();
        let life = |main| async move {
            match Instance::start(config, sources, main).await {
                Ok(instance) => {
                    let stop_on_drop = instance.running.shutdown.clone().drop_guard();
                    started.send(Ok((instance.running.clone(), stop_on_drop))).ok();
                    finished.send(instance.run().await).ok();
                }
                Err(error) => drop(started.send(Err(error))),
            }
        };
        Worker::spawn("service".to_owned(), life)
            .map_err(|error| Error::io("cannot start a thread", error))?;
        let (running, _stop_on_drop) = running.await.map_err(died)??;
        Ok(Self { running, stopped, _stop_on_drop })
    }

    pub(crate) fn endpoints(&self) -> &[Endpoint] {
        &self.running.endpoints
    }

    /// Resolves when something within the service has asked it to stop.
    pub(crate) async fn stopping(&self) {
        self.running.shutdown.cancelled().await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Server").field("endpoints", &self.endpoints()).finish_non_exhaustive()
    }
}

fn died(_: oneshot::error::RecvError) -> Error {
    Error::other("the service's main thread has died")
}
