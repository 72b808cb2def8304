//! `cosnotify demo`: a service and its CORBA clients in one process, talking IIOP over loopback.

mod consumer;
mod scenes;
mod stubs;

use std::time::Duration;

use stubs::Stub;

use super::{Exit, Failure};
use crate::net::Dialer;
use crate::orb::{CallError, Client, resolve_url};
use crate::server::config::{LogFormat, LogLevel};
use crate::server::{Server, Service};

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// The scenes take about three seconds.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(super) struct Command {}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        super::logging::install(LogFormat::Text, LogLevel::Info);
        super::block_on(async {
            let server = Server::builder().listen(Service::Iiop, "127.0.0.1:0").start().await?;
            let factory =
                resolve_url(server.ior().unwrap_or_default()).map_err(|error| Exit::Failed.because(error))?;
            let factory = Stub::new(Client::new(Dialer::default(), MAX_MESSAGE_BYTES), factory);
            let played = tokio::time::timeout(PATIENCE, scenes::play(&factory)).await;
            let _clients =
                played.map_err(|_| Exit::Failed.because("the demo did not finish in a minute"))??;
            scenes::say("\nThe demo is over, and its service stops.")?;
            server.shutdown().await?;
            Ok(scenes::say("\n`cosnotify serve` runs the service for your own clients.")?)
        })
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Exit::Failed.because(format!("a call to the service failed: {error}"))
    }
}
