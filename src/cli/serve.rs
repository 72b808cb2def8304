//! `cosnotify serve`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::builder::BoolishValueParser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use super::runtime::block_on;
use super::{Exit, Failure, logging};
use crate::net::HostPort;
use crate::server::config::{Config, Sources};
use crate::server::files::default_data_dir;
use crate::server::{Endpoint, Server, Service};

/// `timeout` and other wrappers signal the process and then its group. That is one request to stop, not two.
const SIGNAL_ECHO: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A TOML configuration file; `cosnotify config example` prints one
    #[arg(long, short, env = "COSNOTIFY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where channels and events are stored [default: ~/.local/state/cosnotify]
    #[arg(long, env = "COSNOTIFY_DATA_DIR", value_name = "DIR")]
    data_dir: Option<String>,
    /// Run as a node of the cluster whose store is at this postgres:// URL
    #[arg(long, env = "COSNOTIFY_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
    /// This node's name in the cluster
    #[arg(long, env = "COSNOTIFY_NODE", value_name = "NAME")]
    node: Option<String>,
    /// Write the channel factory's reference here, once the service listens
    #[arg(long, env = "COSNOTIFY_IOR_FILE", value_name = "FILE")]
    ior_file: Option<String>,
    /// The host, and the IIOP port, to put in references, where clients do not use the bound ones
    #[arg(long, env = "COSNOTIFY_ADVERTISE", value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    /// Register the factory and the declared channels in this Naming Service, such as corbaname::HOST
    #[arg(long, env = "COSNOTIFY_NAMING", value_name = "URL")]
    naming: Option<String>,
    /// The memory for queued events [default: 256MiB]
    #[arg(long, env = "COSNOTIFY_MAX_MEMORY", value_name = "SIZE")]
    max_memory: Option<String>,
    /// text or json [default: text]
    #[arg(long, env = "COSNOTIFY_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<String>,
    /// error, warn, info or debug [default: info]
    #[arg(long, env = "COSNOTIFY_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<String>,
    /// Set any key of the configuration, such as services.iiop.max_connections=100
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten, next_help_heading = "Services")]
    services: Services,
}

#[derive(clap::Args)]
struct Services {
    /// Run exactly these [default: iiop,native,admin,portmapper and any that is given an address]
    #[arg(long = "services", env = "COSNOTIFY_SERVICES", value_name = "LIST", value_delimiter = ',')]
    only: Option<Vec<Service>>,
    /// The host of every service that names none [default: 127.0.0.1]
    #[arg(long, env = "COSNOTIFY_BIND", value_name = "HOST")]
    bind: Option<String>,
    /// Listen beyond loopback without `authenticate`, open to anybody who can connect
    #[arg(long, env = "COSNOTIFY_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    allow_anonymous: bool,
    /// CORBA clients [default port: 6809]
    #[arg(long, env = "COSNOTIFY_IIOP", value_name = "HOST:PORT")]
    iiop: Option<String>,
    /// CORBA clients over TLS [default port: 6810]
    #[arg(long, env = "COSNOTIFY_SSLIOP", value_name = "HOST:PORT")]
    ssliop: Option<String>,
    /// The native protocol [default port: any free one]
    #[arg(long, env = "COSNOTIFY_NATIVE", value_name = "HOST:PORT")]
    native: Option<String>,
    /// The native protocol over TLS [default port: any free one]
    #[arg(long, env = "COSNOTIFY_SSLNATIVE", value_name = "HOST:PORT")]
    sslnative: Option<String>,
    /// The HTTP API [default port: 7680]
    #[arg(long, env = "COSNOTIFY_HTTP", value_name = "HOST:PORT")]
    http: Option<String>,
    /// The HTTP API over TLS [default port: 7643]
    #[arg(long, env = "COSNOTIFY_HTTPS", value_name = "HOST:PORT")]
    https: Option<String>,
    /// MQTT clients [default port: 1883]
    #[arg(long, env = "COSNOTIFY_MQTT", value_name = "HOST:PORT")]
    mqtt: Option<String>,
    /// MQTT clients over TLS [default port: 8883]
    #[arg(long, env = "COSNOTIFY_MQTTS", value_name = "HOST:PORT")]
    mqtts: Option<String>,
    /// The admin API [default port: any free one]
    #[arg(long, env = "COSNOTIFY_ADMIN", value_name = "HOST:PORT")]
    admin: Option<String>,
    /// The admin API over TLS [default port: any free one]
    #[arg(long, env = "COSNOTIFY_SSLADMIN", value_name = "HOST:PORT")]
    ssladmin: Option<String>,
    /// The port mapper [default port: 7676]
    #[arg(long, env = "COSNOTIFY_PORT_MAPPER", value_name = "HOST:PORT")]
    port_mapper: Option<String>,
}

impl Services {
    fn addresses(&self) -> impl Iterator<Item = (Service, &String)> {
        let flags = [
            (Service::Iiop, &self.iiop),
            (Service::Ssliop, &self.ssliop),
            (Service::Native, &self.native),
            (Service::SslNative, &self.sslnative),
            (Service::Http, &self.http),
            (Service::Https, &self.https),
            (Service::Mqtt, &self.mqtt),
            (Service::Mqtts, &self.mqtts),
            (Service::Admin, &self.admin),
            (Service::SslAdmin, &self.ssladmin),
            (Service::PortMapper, &self.port_mapper),
        ];
        flags.into_iter().filter_map(|(service, address)| Some((service, address.as_ref()?)))
    }
}

impl Arguments {
    pub fn run(self) -> Result<(), Failure> {
        let sources = self.sources()?;
        let config = sources.load()?;
        if config.data_dir.is_none() {
            return Err(Exit::Usage.because("there is no home directory to keep data in; give --data-dir"));
        }
        logging::install(config.log_format, config.log_level);
        for (service, _) in self.services.addresses() {
            if !config.enabled().any(|(enabled, _)| enabled == service) {
                warn!(%service, "not starting a service that --services leaves out");
            }
        }
        block_on(serve(config, sources, Output::Addresses))
    }

    pub fn sources(&self) -> Result<Sources, Failure> {
        let mut sources = Sources::default();
        sources.file.clone_from(&self.config);
        sources.services.clone_from(&self.services.only);
        sources.default_data_dir = default_data_dir();
        if self.services.allow_anonymous {
            sources.allow_anonymous = Service::ALL.into();
        }
        sources.set_from_environment();
        // Each of these flags has the name of its key.
        for (key, value) in [
            ("data_dir", &self.data_dir),
            ("store", &self.store),
            ("node", &self.node),
            ("ior_file", &self.ior_file),
            ("advertise", &self.advertise),
            ("bind", &self.services.bind),
            ("max_memory", &self.max_memory),
            ("log_format", &self.log_format),
            ("log_level", &self.log_level),
        ] {
            if let Some(value) = value {
                sources.set_text(&format!("--{}", key.replace('_', "-")), key, value);
            }
        }
        if let Some(url) = &self.naming {
            sources.set_text("--naming", "naming.url", url);
        }
        for (service, address) in self.services.addresses() {
            let flag = format!("--{service}").replace("portmapper", "port-mapper");
            sources.set_text(&flag, &format!("services.{service}.listen"), address);
            sources.set(&flag, &format!("services.{service}.enabled"), "true");
        }
        for setting in &self.set {
            let (key, value) =
                setting.split_once('=').ok_or_else(|| Exit::Usage.because("--set takes KEY=VALUE"))?;
            sources.set(&format!("--set {key}"), key.trim(), value.trim());
        }
        Ok(sources)
    }
}

/// What goes to standard output once the service listens.
#[derive(Clone, Copy, Default)]
pub(super) enum Output {
    #[default]
    Addresses,
    /// As JacORB has it, for scripts that take the whole output for the reference.
    Factory { ior: bool, corbaloc: bool },
}

/// Runs the service until a signal stops it.
pub(super) async fn serve(config: Config, sources: Sources, output: Output) -> Result<(), Failure> {
    raise_descriptor_limit();
    // Before anything says that the service is up, so that a prompt signal is not fatal.
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    // A limit on the size of files should fail a commit, as a full disk does, and not end the process.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let mut told_to_stop = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let data_dir = config.data_dir.clone().unwrap_or_else(|| "none".into());
    let server = tokio::select! {
        server = Server::start(config, sources) => server?,
        () = told_to_stop() => return Ok(()),
    };
    match output {
        Output::Addresses => print_addresses(server.endpoints()),
        Output::Factory { ior, corbaloc } => print_factory(&server, ior, corbaloc),
    }
    .ok();
    info!(version = env!("CARGO_PKG_VERSION"), data_dir = %data_dir.display(), "service started");
    tell_supervisor(NotifyState::Ready);
    loop {
        tokio::select! {
            () = told_to_stop() => break,
            () = server.stopping() => break,
            // A failure is logged, and the old rules stay.
            _ = hang_up.recv() => drop(server.reload()),
        }
    }
    info!("service stopping");
    tell_supervisor(NotifyState::Stopping);
    let began = Instant::now();
    let told_again = async {
        told_to_stop().await;
        while began.elapsed() < SIGNAL_ECHO {
            told_to_stop().await;
        }
    };
    tokio::select! {
        outcome = server.shutdown() => outcome?,
        () = told_again => return Err(Exit::Failed.because("stopped by a second signal, without draining")),
    }
    info!("service stopped");
    Ok(())
}

/// Does nothing unless systemd, or the like, has set NOTIFY_SOCKET.
fn tell_supervisor(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        warn!(%error, "cannot notify the service manager");
    }
}

fn print_factory(server: &Server, ior: bool, corbaloc: bool) -> io::Result<()> {
    let iiop = server.endpoints().iter().find(|endpoint| endpoint.service == Service::Iiop && corbaloc);
    let url = iiop.map(|Endpoint { host, port, .. }| {
        format!("corbaloc::{}/NotificationService", HostPort { host: host.clone(), port: Some(*port) })
    });
    let lines = [server.ior().filter(|_| ior), url.as_deref()];
    lines.into_iter().flatten().try_for_each(|line| writeln!(io::stdout(), "{line}"))
}

fn print_addresses(endpoints: &[Endpoint]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for Endpoint { service, bound, host, port } in endpoints {
        let address = HostPort { host: host.clone(), port: Some(*port) };
        let url = match service {
            Service::Iiop => format!("corbaloc::{address}/NotificationService"),
            Service::Ssliop => format!("corbaloc:ssliop:{address}/NotificationService"),
            Service::Native => format!("tcp://{address}"),
            Service::SslNative => format!("tls://{address}"),
            Service::Http | Service::Admin => format!("http://{address}"),
            Service::Https | Service::SslAdmin => format!("https://{address}"),
            Service::Mqtt | Service::Mqtts => format!("{service}://{address}"),
            Service::PortMapper => address.to_string(),
        };
        let differs = address != HostPort::from(*bound);
        writeln!(
            out,
            "{service:10}  {url}{}",
            if differs { format!("  (bound to {bound})") } else { String::new() }
        )?;
    }
    Ok(())
}

/// The usual soft limit of 1,024 is far below what one service may accept.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit of open files");
    }
}
