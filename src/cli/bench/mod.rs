//! `cosnotify bench`: rates and latencies, for sizing a machine.

mod clients;
mod meter;
mod phase;
mod report;
mod sender;
mod workload;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;

use super::events::ConnectionFlags;
use super::failure::{Exit, Failure};
use crate::client::ConnectionFactory;
use crate::server::{Server, Service};
use clients::Clients;
use phase::Phase;
use report::Report;
use workload::{Protocol, Workload};

/// By default no more is in flight than this, so that the service's memory limit sheds nothing.
const IN_FLIGHT_BYTES: u64 = 16 << 20;
const NATIVE_IN_FLIGHT: u64 = 4096;
const IIOP_IN_FLIGHT: u64 = 64;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    workload: Workload,
    /// How long each phase lasts
    #[arg(long, default_value = "3s", value_parser = duration)]
    duration: Duration,
    /// Publish this many events a second in all, instead of flat out and then one at a time
    #[arg(long, value_name = "EVENTS", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// The most events that are published and not yet delivered [default: 4096, or 64 over IIOP]
    #[arg(long, value_name = "EVENTS", value_parser = value_parser!(u64).range(1..))]
    in_flight: Option<u64>,
    /// Keep the store of the benchmark's own service under this folder, to measure its disk
    /// [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    disk: Option<PathBuf>,
    /// The channel to use on a running service
    #[arg(long, default_value = "cosnotify-bench", value_name = "NAME")]
    channel: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionFlags,
}

impl Arguments {
    pub fn run(self) -> Result<(), Failure> {
        // The other half of the machine is left to the service.
        let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get).div_ceil(2);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        let json = self.json;
        runtime.block_on(self.measure())?.print(json)
    }

    async fn measure(self) -> Result<Report, Failure> {
        let phases = self.phases();
        let Self { workload, disk, channel, connection, .. } = self;
        if connection.names_a_service() {
            if workload.protocol == Protocol::Iiop || disk.is_some() {
                let cause = "--protocol iiop and --disk are for the benchmark's own service: name no other";
                return Err(Exit::Usage.because(cause));
            }
            let clients = Clients::native(workload, &connection.factory()?, &channel).await?;
            return Ok(Report { workload, own_service: false, phases: clients.run(&phases).await? });
        }
        let disk = disk.unwrap_or_else(std::env::temp_dir);
        let store = tempfile::Builder::new().prefix("cosnotify-bench-").tempdir_in(&disk);
        let store = store
            .map_err(|error| Exit::Usage.because(format!("cannot write in {}: {error}", disk.display())))?;
        let mut builder = Server::builder().data_dir(&store);
        if workload.guaranteed {
            builder = builder.set("default_qos.ConnectionReliability", "Persistent");
            builder = builder.set("default_qos.EventReliability", "Persistent");
        }
        let service = if workload.protocol == Protocol::Iiop { Service::Iiop } else { Service::Native };
        let server = builder.listen(service, "127.0.0.1:0").start().await?;
        let clients = match server.address(Service::Native) {
            Some(address) => {
                Clients::native(
                    workload,
                    &ConnectionFactory::from_url(&format!("tcp://{address}"))?,
                    &channel,
                )
                .await
            }
            None => Clients::iiop(workload, server.ior().unwrap_or_default()).await,
        };
        let phases = async { clients?.run(&phases).await }.await;
        server.shutdown().await?;
        Ok(Report { workload, own_service: true, phases: phases? })
    }

    fn phases(&self) -> Vec<Phase> {
        let Workload { protocol, publishers, size, .. } = self.workload;
        let usual = if protocol == Protocol::Iiop { IIOP_IN_FLIGHT } else { NATIVE_IN_FLIGHT };
        let in_flight =
            self.in_flight.unwrap_or(usual.max(publishers.into()).min(IN_FLIGHT_BYTES / size.max(1)));
        let phase = |name, in_flight| Phase { name, in_flight, duration: self.duration, rate: self.rate };
        match self.rate {
            Some(_) => vec![phase("paced", in_flight)],
            None => vec![phase("flat out", in_flight), phase("one at a time", 1)],
        }
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    allowed.contains(&duration).then_some(duration).ok_or_else(|| "it must be from 1ms to 24h".into())
}
