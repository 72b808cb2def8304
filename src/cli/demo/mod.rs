//! `cosnotify demo`: a service and its CORBA clients in one process, talking IIOP over loopback.

mod consumer;
mod plant;
mod scenes;
mod stubs;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

pub(super) use consumer::Consumer;
use scenes::say;
pub(super) use stubs::Stub;
use tokio::signal::unix::{SignalKind, signal};

use super::{Exit, Failure};
use crate::net::Dialer;
use crate::orb::{CallError, Client, resolve_url};
use crate::server::config::{LogFormat, LogLevel};
use crate::server::{Server, Service};

/// The scenes take about four seconds.
const PATIENCE: Duration = Duration::from_secs(60);
const ANY_PORT: &str = "127.0.0.1:0";

#[derive(clap::Args)]
pub(super) struct Command {
    /// Then leave a lively service running, and print a link to its console
    #[arg(long)]
    keep: bool,
}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        super::logging::install(LogFormat::Text, LogLevel::Info);
        super::runtime::block_on(async { if self.keep { keep().await } else { once().await } })
    }
}

async fn once() -> Result<(), Failure> {
    let server = Server::builder().listen(Service::Iiop, ANY_PORT).start().await?;
    let _clients = play(&server).await?;
    say("\nThe demo is over, and its service stops.")?;
    server.shutdown().await?;
    Ok(say("\n`cosnotify demo --keep` leaves one running to look at, and `cosnotify serve` runs your own.")?)
}

async fn play(server: &Server) -> Result<scenes::Stage, Failure> {
    let played = tokio::time::timeout(PATIENCE, scenes::play(&stub(server.ior().unwrap_or_default())?)).await;
    played.map_err(|_| Exit::Failed.because("the demo did not finish in a minute"))?
}

pub(super) fn stub(url: &str) -> Result<Stub, Failure> {
    let reference = resolve_url(url).map_err(|error| Exit::Failed.because(error))?;
    Ok(Stub::new(Client::new(Dialer::default(), consumer::MAX_MESSAGE_BYTES), reference))
}

async fn keep() -> Result<(), Failure> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let folder = tempfile::Builder::new()
        .prefix("cosnotify-demo-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()?;
    let services = [Service::Iiop, Service::Native, Service::Admin].into_iter();
    let builder = services.fold(Server::builder(), |builder, service| builder.listen(service, ANY_PORT));
    let server = builder.data_dir(folder.path()).set("drain_timeout", "1s").start().await?;
    let outcome = tokio::select! {
        failure = stay_lively(&server, folder.path()) => failure,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    server.shutdown().await?;
    outcome
}

async fn stay_lively(server: &Server, folder: &Path) -> Result<(), Failure> {
    let _clients = play(server).await?;
    let [iiop, native, admin] = [Service::Iiop, Service::Native, Service::Admin]
        .map(|service| server.address(service).map_or_else(String::new, |address| address.to_string()));
    let client = crate::client::Client::connect(&format!("tcp://{native}")).await?;
    plant::prepare(&client).await?;
    let (token, alarms) =
        (server.admin_token().unwrap_or_default(), format!("corbaloc::{iiop}/{}", plant::ALARMS));
    say(&format!(
        "\nThe service stays up, with a small plant at work. Ctrl-C stops it and removes its data.\n\n   \
         Console    http://{admin}/#login={token}\n   \
         Commands   cosnotify client list --data-dir {}\n   \
         Events     cosnotify subscribe {} --server tcp://{native}\n   \
         CORBA      {alarms}\n",
        folder.display(),
        plant::ALARMS,
    ))?;
    match plant::run(&client, &stub(&alarms)?).await {}
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Exit::Failed.because(format!("a call to the service failed: {error}"))
    }
}
