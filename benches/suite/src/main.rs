//! Measures the native protocol, HTTP and MQTT beside their peers, and how the service scales. It reads /proc, so it needs Linux.

mod cores;
mod guaranteed;
mod history;
mod http;
mod load;
mod mqtt;
mod native;
mod process;
mod race;
mod requests;
mod scale;
mod shapes;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use self::cores::Work;
use self::native::Reliability::{Default, Durable, Volatile};

/// What one run found, by name.
type Figures = Vec<(&'static str, f64)>;
/// One run of a workload: the figures of each service, or each size, that it compares.
type Round = Vec<(String, Figures)>;

/// Runs workloads on fresh services, and prints the medians, and those of the first row's ratios to the second.
#[derive(Parser)]
struct Arguments {
    /// The default is all
    workloads: Vec<Workload>,
    /// The binary to measure
    #[arg(long, default_value = "target/release/cosnotify")]
    cosnotify: PathBuf,
    /// The peer of the native protocol
    #[arg(long, default_value = "nats-server")]
    nats_server: PathBuf,
    /// The peer of MQTT
    #[arg(long, default_value = "mosquitto")]
    mosquitto: PathBuf,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Print JSON lines, which plot.py reads
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// Volatile events to one consumer, beside nats-server
    OneConsumer,
    /// The same to four
    FourConsumers,
    /// The same to one, with the default reliability
    Defaults,
    /// The same to a durable consumer
    DefaultsDurable,
    /// Guaranteed events, beside a synced file
    Guaranteed,
    /// The same with at most 1,000 in flight
    #[value(name = "guaranteed-1000")]
    Guaranteed1000,
    /// Publishing with history on, and replaying it, beside JetStream
    History,
    /// Finding a time among 1 and 10 million events
    FindTime,
    /// The memory of a current state with a million keys
    StateKeys,
    /// Publishing JSON with a shape and without
    Shapes,
    /// One event to an HTTP request, beside a request that finds no route
    HttpSingle,
    /// Publishing batches of JSON over HTTP, beside the native protocol
    HttpBatches,
    /// An event stream, beside a native consumer
    HttpStream,
    /// Two channels with a costly filter, beside one
    CoresFilter,
    /// Two channels that convert JSON, beside one
    CoresJson,
    /// MQTT at QoS 0 and 1 to one subscriber, beside Mosquitto
    MqttOne,
    /// The same to a hundred
    MqttHundred,
    /// The memory of 10,000 idle MQTT connections, and of as many native ones
    MqttIdle,
    /// 10,000 consumers on their own connections: memory, and CPU time while they idle
    Crowd,
    /// A matched event's cost among 10 and 10,000 selective filters
    Filters,
    /// 1,000 and 10,000 channels
    Channels,
    /// 5,000 and 50,000 proxies
    Proxies,
    /// 200,000 and 2,000,000 queued events
    Backlog,
    /// Events of 10 and 100 kB
    EventSize,
}

impl Workload {
    async fn run(self, Arguments { cosnotify, nats_server, mosquitto, .. }: &Arguments) -> Result<Round> {
        match self {
            Self::OneConsumer => native::compare(cosnotify, nats_server, 1, Volatile).await,
            Self::FourConsumers => native::compare(cosnotify, nats_server, 4, Volatile).await,
            Self::Defaults => native::compare(cosnotify, nats_server, 1, Default).await,
            Self::DefaultsDurable => native::compare(cosnotify, nats_server, 1, Durable).await,
            Self::HttpSingle => http::single(cosnotify).await,
            Self::HttpBatches => http::bulk(cosnotify, true).await,
            Self::HttpStream => http::bulk(cosnotify, false).await,
            Self::CoresFilter => cores::compare(cosnotify, Work::Filter).await,
            Self::CoresJson => cores::compare(cosnotify, Work::Json).await,
            Self::Guaranteed => guaranteed::compare(cosnotify, 1_000_000, None).await,
            Self::Guaranteed1000 => guaranteed::compare(cosnotify, 500_000, Some(1_000)).await,
            Self::History => history::compare(cosnotify, nats_server).await,
            Self::FindTime => history::find_times(cosnotify).await,
            Self::StateKeys => history::million_keys(cosnotify).await,
            Self::Shapes => shapes::compare(cosnotify).await,
            Self::MqttOne => mqtt::compare(cosnotify, mosquitto, 1).await,
            Self::MqttHundred => mqtt::compare(cosnotify, mosquitto, 100).await,
            Self::MqttIdle => mqtt::idle(cosnotify).await,
            Self::Crowd => scale::crowd(cosnotify, 10_000).await,
            Self::Filters => scale::at_sizes(cosnotify, [10, 10_000], scale::filters).await,
            Self::Channels => scale::at_sizes(cosnotify, [1_000, 10_000], scale::channels).await,
            Self::Proxies => scale::at_sizes(cosnotify, [5_000, 50_000], scale::proxies).await,
            Self::Backlog => scale::at_sizes(cosnotify, [200_000, 2_000_000], scale::backlog).await,
            Self::EventSize => scale::at_sizes(cosnotify, [10_000, 100_000], scale::event_size).await,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let chosen =
        if arguments.workloads.is_empty() { Workload::value_variants() } else { &arguments.workloads };
    for workload in chosen {
        let mut rounds = Vec::new();
        for _ in 0..arguments.runs {
            rounds.push(with_ratios(workload.run(&arguments).await?));
        }
        let name = workload.to_possible_value().unwrap_or_default();
        print_medians(name.get_name(), &rounds, arguments.json);
    }
    Ok(())
}

fn with_ratios(mut round: Round) -> Round {
    if let [(name, ours), (other, theirs)] = &round[..] {
        let ratio = |&(key, value): &(&'static str, f64)| {
            Some((key, value / theirs.iter().find(|one| one.0 == key)?.1))
        };
        round.push((format!("{name}/{other}"), ours.iter().filter_map(ratio).collect()));
    }
    round
}

fn print_medians(workload: &str, rounds: &[Round], as_json: bool) {
    for (row, (service, figures)) in rounds[0].iter().enumerate() {
        let medians = figures.iter().enumerate().map(|(column, &(key, _))| {
            let mut values: Vec<_> = rounds.iter().map(|round| round[row].1[column].1).collect();
            values.sort_by(f64::total_cmp);
            (key, values[values.len() / 2])
        });
        if as_json {
            let mut line = json!({ "workload": workload, "service": service });
            medians.for_each(|(key, value)| line[key] = value.into());
            println!("{line}");
        } else {
            let text: Vec<_> = medians.map(|(key, value)| format!("{key} {value:10.3}")).collect();
            println!("{workload:16} {service:21} {}", text.join("  "));
        }
    }
}
