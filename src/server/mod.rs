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
#[cfg(test)]
mod simulation;
mod tls;
mod waiting;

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
use pool::SharedThreads;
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

    /// Resolves when the service begins to stop by itself, as it does after an internal failure.
    /// [`Self::shutdown`] then gives the cause.
    pub async fn stopping(&self) {
        self.running.shutdown.cancelled().await;
    }

    /// Stops accepting, lets calls under way finish, and stores what is to be kept.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.running.shutdown.cancel();
        self.stopped.await.map_err(died)?
    }

    pub(crate) async fn start(config: Config, sources: Sources) -> Result<Self, Error> {
        let (mut started, running) = oneshot::channel();
        let (finished, stopped) = oneshot::channel();
        let threads = SharedThreads::new(config.enabled().map(|(_, table)| table.threads()));
        let no_thread = |error| Error::io("cannot start a thread", error);
        // The runtime has a thread to own it, since it may not be dropped within another runtime.
        let life = move || {
            let runtime = match threads.runtime() {
                Ok(runtime) => runtime,
                Err(error) => return drop(started.send(Err(no_thread(error)))),
            };
            // A node may wait for its database without end, which it need not do for a caller that has gone.
            let start = async {
                tokio::select! {
                    instance = Instance::start(config, sources, threads) => instance,
                    () = started.closed() => Err(Error::other("the start was abandoned")),
                }
            };
            match runtime.block_on(start) {
                Ok(instance) => {
                    let stop_on_drop = || instance.running.shutdown.clone().drop_guard();
                    let _stop_on_panic = stop_on_drop();
                    started.send(Ok((instance.running.clone(), stop_on_drop()))).ok();
                    finished.send(runtime.block_on(instance.run())).ok();
                }
                Err(error) => drop(started.send(Err(error))),
            }
            runtime.shutdown_background();
        };
        std::thread::Builder::new().name("service".into()).spawn(life).map_err(no_thread)?;
        let (running, _stop_on_drop) = running.await.map_err(died)??;
        Ok(Self { running, stopped, _stop_on_drop })
    }

    pub(crate) fn endpoints(&self) -> &[Endpoint] {
        &self.running.endpoints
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_embedded_service_that_fails_stops_and_reports_why() {
        let server = Server::builder().listen(Service::Admin, "127.0.0.1:0").start().await.unwrap();
        server.running.broker.spawn(async { panic!("out of step") });
        server.stopping().await;
        let error = server.shutdown().await.unwrap_err();
        assert_eq!(error.to_string(), "the service failed: a task panicked: out of step");
    }
}
