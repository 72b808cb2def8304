//! Measures how busy this node's channels are, and tells the other nodes of marked changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::debug;

use super::Cluster;
use crate::broker::{Broker, Counters};

const MEASURE_EVERY: Duration = Duration::from_secs(5);
/// The share that the latest interval has in a load, so that a burst moves nothing.
const SMOOTHING: f64 = 0.2;
/// A load below this is none, and a smaller change is not reported.
const LEAST_LOAD: u64 = 20;

struct Meter {
    events: u64,
    per_second: f64,
}

impl Meter {
    fn advance(&mut self, events: u64, elapsed: Duration) {
        let latest = events.saturating_sub(self.events) as f64 / elapsed.as_secs_f64();
        *self = Self { events, per_second: self.per_second + SMOOTHING * (latest - self.per_second) };
    }

    /// Every node reads the directory again after a report, so a steady load causes none.
    fn to_report(&self, reported: u64) -> Option<u64> {
        let load = Some(self.per_second as u64).filter(|&load| load >= LEAST_LOAD).unwrap_or(0);
        (load.abs_diff(reported) >= LEAST_LOAD.max(reported / 5)).then_some(load)
    }
}

impl Broker {
    pub(super) async fn report_loads(self, cluster: Arc<Cluster>) {
        let mut meters = BTreeMap::new();
        let mut measured = Instant::now();
        loop {
            sleep(MEASURE_EVERY).await;
            let (view, elapsed) = (cluster.view(), measured.elapsed());
            measured += elapsed;
            let (mut earlier, mut changed) = (std::mem::take(&mut meters), Vec::new());
            for channel in self.channels() {
                tokio::task::coop::consume_budget().await;
                let (key, Counters { received, delivered, .. }) =
                    ((channel.id(), channel.0.epoch), channel.status().counters);
                let reported = view.channels.get(&channel.id()).map_or(0, |placed| placed.load);
                // A channel that has just come here goes on from the load that it had.
                let mut meter =
                    earlier.remove(&key).unwrap_or(Meter { events: 0, per_second: reported as f64 });
                meter.advance(received + delivered, elapsed);
                changed.extend(meter.to_report(reported).map(|load| (channel.id(), load)));
                meters.insert(key, meter);
            }
            if !changed.is_empty()
                && self.has_lease()
                && let Err(cause) = cluster.directory.report_loads(cluster.lease.run(), &changed).await
            {
                debug!(%cause, "the channels' loads could not be reported");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_load_soon_needs_no_report_and_an_idle_channel_returns_to_none() {
        let (mut meter, mut reported) = (Meter { events: 0, per_second: 0.0 }, 0);
        let mut run = |rate: u64| {
            let reports = (0..30).filter_map(|_| {
                meter.advance(meter.events + rate * MEASURE_EVERY.as_secs(), MEASURE_EVERY);
                meter.to_report(reported).inspect(|&load| reported = load)
            });
            reports.collect::<Vec<_>>()
        };
        assert!((800..=1000).contains(run(1000).last().unwrap()));
        assert_eq!(run(1000), [0; 0]);
        assert_eq!(run(0).last(), Some(&0));
    }
}
