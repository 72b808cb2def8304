//! What a run found, as a table or as JSON.

use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{CellAlignment, Table};
use serde::Serialize;

use super::meter::Tally;
use super::workload::{Protocol, Workload};
use crate::cli::failure::Failure;

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    pub workload: Workload,
    pub own_service: bool,
    pub phases: Vec<Figures>,
}

#[derive(Serialize)]
pub(super) struct Figures {
    phase: &'static str,
    in_flight: u64,
    seconds: f64,
    published: u64,
    delivered: u64,
    published_per_second: f64,
    delivered_per_second: f64,
    latency_us: Percentiles,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Figures {
    pub fn of(phase: &'static str, in_flight: u64, tally: &Tally, elapsed: Duration) -> Self {
        let (seconds, published, delivered) = (elapsed.as_secs_f64(), tally.published, tally.delivered);
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0]
            .map(|quantile| tally.nanoseconds.value_at_quantile(quantile) as f64 / 1e3);
        Self {
            phase,
            in_flight,
            seconds,
            published,
            delivered,
            published_per_second: published as f64 / seconds,
            delivered_per_second: delivered as f64 / seconds,
            latency_us: Percentiles { p50, p90, p99, p999, max },
        }
    }

    fn row(&self) -> impl Iterator<Item = String> {
        let Percentiles { p50, p90, p99, p999, max } = self.latency_us;
        let numbers = [self.published_per_second, self.delivered_per_second, p50, p90, p99, p999, max];
        [self.phase.to_owned()].into_iter().chain(numbers.map(with_commas))
    }
}

impl Report {
    pub fn print(&self, json: bool) -> Result<(), Failure> {
        let mut out = io::stdout().lock();
        if json {
            serde_json::to_writer(&mut out, self).map_err(io::Error::from)?;
            return Ok(writeln!(out)?);
        }
        let Workload { protocol, publishers, consumers, size, guaranteed } = self.workload;
        let protocol = if protocol == Protocol::Iiop { "IIOP" } else { "Native protocol" };
        let storage = if guaranteed { "guaranteed" } else { "volatile" };
        let service = if self.own_service { "in this process" } else { "already running" };
        writeln!(
            out,
            "{protocol}, {storage} events of {size} bytes, {publishers} publishing to {consumers}, service {service}"
        )?;
        let mut table = Table::new();
        table.set_header([
            "Phase",
            "Published/s",
            "Delivered/s",
            "p50 µs",
            "p90 µs",
            "p99 µs",
            "p99.9 µs",
            "Max µs",
        ]);
        table.add_rows(self.phases.iter().map(|figures| figures.row().collect::<Vec<_>>()));
        table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        Ok(writeln!(out, "{table}")?)
    }
}

fn with_commas(number: f64) -> String {
    indicatif::HumanCount(number.round() as u64).to_string()
}
