//! Prometheus metrics, gathered when they are asked for.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use super::figures::seconds;
use super::operator::{Operator, Result};
use super::status::Load;
use super::{Admin, ServiceStatus};
use crate::access::{Right, Scope};
use crate::broker::{Counters, LatencyHistogram, Topology};
use crate::http::error::ApiError;
use crate::model::{DropReason, Reason};
use crate::store::NodeState;

/// Only this many channels, the oldest, get series of their own. Clients never do.
const MAX_LABELLED_CHANNELS: usize = 100;

type Labels = Vec<(&'static str, String)>;
/// A name without its prefix, its help text, and how to read it.
type Reading<T> = (&'static str, &'static str, fn(&T) -> f64);

const EVENT_COUNTERS: [Reading<Counters>; 5] = [
    ("events_received", "Events accepted from suppliers", |all| all.received as f64),
    ("events_stopped", "Events stopped by filters on the suppliers' side", |all| all.stopped as f64),
    ("events_refused", "Events that a supplier was refused", |all| all.refused as f64),
    ("events_duplicate", "Events sent again by a publisher, and recognised", |all| all.duplicates as f64),
    ("events_delivered", "Deliveries that a consumer has answered", |all| all.delivered as f64),
];

const LOAD_GAUGES: [Reading<Load>; 8] = [
    ("suppliers", "Clients on the suppliers' side", |load| load.suppliers as f64),
    ("consumers", "Clients on the consumers' side", |load| load.consumers as f64),
    ("backlog_events", "Events that some consumer has yet to get", |load| load.backlog as f64),
    ("in_flight_events", "Deliveries that await an answer", |load| load.in_flight as f64),
    ("oldest_event_age_seconds", "The age of the backlog", |load| {
        load.oldest_event_age_seconds.unwrap_or(0.0)
    }),
    ("backlog_memory_bytes", "Memory that queued events take", |load| load.backlog_memory_bytes as f64),
    ("backlog_disk_bytes", "Disk that queued events take", |load| load.backlog_disk_bytes as f64),
    ("dead_letters", "Dead letters that are kept", |load| load.dead_letters as f64),
];

const SERVICE_GAUGES: [Reading<ServiceStatus>; 3] = [
    ("connections", "Open connections", |service| service.connections as f64),
    ("max_connections", "The limit on connections", |service| service.max_connections as f64),
    ("threads", "Threads in the pool", |service| service.threads as f64),
];

#[derive(Debug, Default)]
struct Snapshot {
    families: Vec<Family>,
    histograms: Vec<(&'static str, &'static str, LatencyHistogram)>,
}

#[derive(Debug)]
struct Family {
    name: String,
    help: &'static str,
    kind: MetricType,
    samples: Vec<(Labels, f64)>,
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}

impl Snapshot {
    fn take(admin: &Admin) -> Self {
        let (broker, mut snapshot) = (&admin.broker, Self::default());
        let channels = broker.channels();
        let statuses: Vec<_> = channels.iter().map(|channel| channel.status()).collect();
        let (counters, delivery) = broker.totals();
        snapshot.add_traffic("", &[(Vec::new(), counters, Load::of(&statuses))]);
        let labelled = channels.iter().zip(&statuses).take(MAX_LABELLED_CHANNELS).map(|(channel, status)| {
            let labels =
                [label("channel", channel.id()), label("channel_name", channel.name().unwrap_or_default())]
                    .concat();
            (labels, status.counters, Load::of([status]))
        });
        snapshot.add_traffic("channel_", &labelled.collect::<Vec<_>>());

        let teardowns = broker.teardown_counts();
        let count =
            |why: Reason| (label("reason", why.name()), teardowns.get(&why).map_or(0.0, |&n| n as f64));
        snapshot.add(Counter, "teardowns", "Clients destroyed", Reason::ALL.map(count));
        for (name, help, value) in [
            ("channels", "Channels in service", Some(channels.len() as f64)),
            (
                "memory_used_bytes",
                "What counts against the memory ceiling",
                Some(broker.memory_used() as f64),
            ),
            ("max_memory_bytes", "The memory ceiling", Some(broker.options().max_memory as f64)),
            ("resident_memory_bytes", "The memory of the whole process", resident_bytes()),
            (
                "store_free_bytes",
                "Free space on the store's disk",
                broker.store().free_bytes().map(|n| n as f64),
            ),
            (
                "store_failing",
                "1 while the store fails",
                Some(u8::from(broker.store_failure().is_some()).into()),
            ),
            ("tasks", "Asynchronous tasks that are alive", Some(admin.control.tasks() as f64)),
            ("uptime_seconds", "The time since the start", Some(admin.started.elapsed().as_secs_f64())),
        ] {
            snapshot.add(Gauge, name, help, value.map(|value| (Vec::new(), value)));
        }

        broker.topology().inspect(|topology| snapshot.add_cluster(topology));

        let services = admin.control.services();
        let each = |read: fn(&ServiceStatus) -> f64| {
            services.iter().map(move |one| (label("service", &one.name), read(one)))
        };
        SERVICE_GAUGES.into_iter().for_each(|(name, help, read)| snapshot.add(Gauge, name, help, each(read)));
        snapshot.add(Counter, "connections_refused", "Connections refused", each(|one| one.refused as f64));
        snapshot.histograms = vec![
            ("delivery_latency_seconds", "From an event's arrival to a consumer's answer", delivery),
            ("sync_latency_seconds", "How long commits to the store take", broker.sync_latency()),
        ];
        snapshot
    }

    fn add_cluster(&mut self, topology: &Topology) {
        let (nodes, view, counters) = (topology.nodes(), &topology.view, topology.counters());
        let (one, read) =
            (|value: f64| [(Vec::new(), value)], |count: &AtomicU64| count.load(Relaxed) as f64);
        let in_state = |state| nodes.iter().filter(|node| node.1 == state).count() as f64;
        let states = NodeState::ALL.map(|state| (label("state", state.name()), in_state(state)));
        self.add(Gauge, "nodes", "The cluster's nodes, as this one sees them", states);
        let loads =
            view.members.iter().map(|one| (label("node", &one.node.name), view.load_of(one.run) as f64));
        self.add(Gauge, "node_load", "Events that a node's channels receive and deliver in a second", loads);
        self.add(
            Gauge,
            "unowned_channels",
            "Channels that no node has",
            one(view.owned_by(None).count() as f64),
        );
        self.add(
            Gauge,
            "lease_held",
            "1 while this node holds its lease",
            one(u8::from(topology.has_lease()).into()),
        );
        self.add(
            Counter,
            "lease_renewals_failed",
            "Renewals that failed",
            one(read(&counters.renewals_failed)),
        );
        self.add(
            Counter,
            "leases_lost",
            "Times that this node was deposed",
            one(read(&counters.leases_lost)),
        );
        let moves = [
            ("taken_up", &counters.taken_up),
            ("handed_over", &counters.handed_over),
            ("lost", &counters.lost),
        ];
        let moves = moves.map(|(kind, count)| (label("kind", kind), read(count)));
        self.add(Counter, "moves", "Channels that came to this node or left it", moves);
    }

    fn add_traffic(&mut self, prefix: &str, sources: &[(Labels, Counters, Load)]) {
        for (name, help, read) in EVENT_COUNTERS {
            let samples = sources.iter().map(|(labels, counters, _)| (labels.clone(), read(counters)));
            self.add(Counter, format!("{prefix}{name}"), help, samples);
        }
        let drops = sources.iter().flat_map(|(labels, counters, _)| {
            DropReason::ALL.map(|why| {
                ([labels.clone(), label("reason", why.name())].concat(), counters.dropped(why) as f64)
            })
        });
        self.add(Counter, format!("{prefix}events_dropped"), "Events that a consumer did not get", drops);
        for (name, help, read) in LOAD_GAUGES {
            let samples = sources.iter().map(|(labels, _, load)| (labels.clone(), read(load)));
            self.add(Gauge, format!("{prefix}{name}"), help, samples);
        }
    }

    fn add(
        &mut self,
        kind: MetricType,
        name: impl Into<String>,
        help: &'static str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.families.push(Family { name: name.into(), help, kind, samples: samples.into_iter().collect() });
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for Family { name, help, kind, samples } in &self.families {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in samples {
                let encode = |sample: &mut MetricEncoder<'_>| match kind {
                    Counter => sample.encode_counter::<NoLabelSet, _, u64>(&(*value as u64), None),
                    _ => sample.encode_gauge(value),
                };
                if labels.is_empty() {
                    encode(&mut family)?
                } else {
                    encode(&mut family.encode_family(labels)?)?
                }
            }
        }
        for (name, help, LatencyHistogram { buckets, sum }) in &self.histograms {
            let bounds = (0..LatencyHistogram::BOUNDS).map(|index| seconds(LatencyHistogram::bound(index)));
            let counts: Vec<_> = bounds.chain([f64::INFINITY]).zip(*buckets).collect();
            let mut metric = encoder.encode_descriptor(name, help, None, Histogram)?;
            metric.encode_histogram::<NoLabelSet>(seconds(*sum), buckets.iter().sum(), &counts, None)?;
        }
        Ok(())
    }
}

/// Known on Linux alone.
fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<f64>().ok()? * 1024.0)
}

/// The metrics, in the OpenMetrics text format.
#[utoipa::path(get, path = "/metrics", operation_id = "metrics",
    responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
pub(super) async fn show(State(admin): State<Admin>, operator: Operator) -> Result<impl IntoResponse> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    let (mut registry, mut body) = (Registry::with_prefix("cosnotify"), String::new());
    registry.register_collector(Box::new(Snapshot::take(&admin)));
    text::encode(&mut body, &registry).map_err(ApiError::internal)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
}
