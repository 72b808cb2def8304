//! The service at a glance.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;

use super::Admin;
use super::figures::{EventCounts, seconds};
use super::operator::{Operator, Result};
use crate::access::{Right, Scope};
use crate::broker::{Channel, ChannelStatus, Counters};
use crate::model::Side;

/// What one channel holds, or several together.
#[derive(Default, Serialize, ToSchema)]
pub(super) struct Load {
    pub suppliers: u64,
    pub consumers: u64,
    /// Events that some consumer has yet to get, each counted once.
    pub backlog: u64,
    /// Deliveries that await an answer.
    pub in_flight: u64,
    /// The age of the oldest event in the backlog.
    pub oldest_event_age_seconds: Option<f64>,
    pub backlog_memory_bytes: u64,
    pub backlog_disk_bytes: u64,
    pub dead_letters: u64,
}

impl Load {
    pub fn of<'a>(channels: impl IntoIterator<Item = &'a ChannelStatus>) -> Self {
        let mut load = Self::default();
        for status in channels {
            load.suppliers += status.proxies[Side::Supplier as usize];
            load.consumers += status.proxies[Side::Consumer as usize];
            load.backlog += status.usage.events;
            load.in_flight += status.in_flight;
            load.oldest_event_age_seconds =
                load.oldest_event_age_seconds.into_iter().chain(status.oldest.map(seconds)).reduce(f64::max);
            load.backlog_memory_bytes += (status.usage.memory + status.usage.bookkeeping) as u64;
            load.backlog_disk_bytes += status.usage.disk();
            load.dead_letters += status.dead_letters;
        }
        load
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Status {
    version: &'static str,
    uptime_seconds: f64,
    /// In a cluster, the node that answers. The figures are the sums over all nodes.
    node: Option<String>,
    /// The caller.
    user: Option<String>,
    /// Why persistent events are refused at present.
    store_failure: Option<String>,
    /// Why channels refuse persistent events for lack of disk space. Each names the client that holds the most.
    disk_shortages: Vec<String>,
    channels: usize,
    #[serde(flatten)]
    load: Load,
    /// What counts against the ceiling: events, their bookkeeping and output buffers.
    memory_bytes: usize,
    max_memory_bytes: usize,
    events: EventCounts,
    /// Since the start, by reason. Empty unless the caller observes the whole service.
    teardowns: BTreeMap<&'static str, u64>,
}

/// Totals over the channels that the caller may observe.
#[utoipa::path(get, path = "/v1/status", operation_id = "show_status",
    responses((status = 200, body = Status)))]
pub(super) async fn show(State(admin): State<Admin>, operator: Operator) -> Result<Json<Status>> {
    let broker = &operator.broker;
    let observed = operator.channels(None)?;
    let shortages = observed.iter().filter_map(Channel::disk_shortage);
    let channels: Vec<_> = observed.iter().map(|one| one.status()).collect();
    let (mut counters, mut teardowns) = (Counters::default(), BTreeMap::new());
    if operator.allows(Right::Observe, Scope::SERVICE) {
        counters = broker.totals().0;
        teardowns.extend(broker.teardown_counts().into_iter().map(|(reason, count)| (reason.name(), count)));
    } else {
        channels.iter().for_each(|status| counters.add(&status.counters));
    }
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION"),
        uptime_seconds: admin.started.elapsed().as_secs_f64(),
        node: super::nodes::own_name(broker).map(str::to_owned),
        user: operator.caller.principal.user().map(str::to_owned),
        store_failure: broker.store_failure().map(|error| error.to_string()),
        disk_shortages: shortages.map(|error| error.to_string()).collect(),
        channels: channels.len(),
        load: Load::of(&channels),
        memory_bytes: broker.memory_used(),
        max_memory_bytes: broker.options().max_memory,
        events: counters.into(),
        teardowns,
    }))
}
