//! What is measured: the protocol, the clients and their events.

use clap::{ValueEnum, value_parser};
use serde::Serialize;

use crate::model::parse_size;

const MAX_CLIENTS: i64 = 10_000;
const MAX_EVENT_BYTES: u64 = 512 << 10;

#[derive(Clone, Copy, clap::Args, Serialize)]
pub(super) struct Workload {
    /// IIOP is measured on the benchmark's own service only
    #[arg(long, value_enum, default_value = "native")]
    pub protocol: Protocol,
    /// Publishers, each on a connection of its own
    #[arg(long, default_value_t = 1, value_name = "COUNT", value_parser = value_parser!(u32).range(1..=MAX_CLIENTS))]
    pub publishers: u32,
    /// Consumers, each of which gets every event
    #[arg(long, default_value_t = 1, value_name = "COUNT", value_parser = value_parser!(u32).range(1..=MAX_CLIENTS))]
    pub consumers: u32,
    /// The size of an event's body, up to 512KiB
    #[arg(long, default_value = "256", value_parser = size)]
    pub size: u64,
    /// Have each event written to disk before it is delivered; otherwise events are volatile
    #[arg(long)]
    pub guaranteed: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Protocol {
    Native,
    Iiop,
}

fn size(text: &str) -> Result<u64, &'static str> {
    parse_size(text).filter(|&bytes| bytes <= MAX_EVENT_BYTES).ok_or("expected a size of at most 512KiB")
}
