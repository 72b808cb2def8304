//! A publisher that stays a few laps ahead of its slowest consumer. Unchecked, it would have a peer drop that
//! consumer, and cosnotify queue up the whole run.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::Figures;
use crate::process::Process;

const LAPS_AHEAD: usize = 8;

pub struct Race {
    pub consuming: JoinSet<Result<()>>,
    /// For each consumer, the laps that the publisher may still start.
    ahead: Vec<Arc<Semaphore>>,
    laps: usize,
    lap_events: usize,
}

impl Race {
    pub fn new(laps: usize, lap_events: usize) -> Self {
        Self { consuming: JoinSet::new(), ahead: Vec::new(), laps, lap_events }
    }

    /// The consumer adds a permit for each lap that it has got.
    pub fn add_consumer(&mut self) -> Arc<Semaphore> {
        let ahead = Arc::new(Semaphore::new(LAPS_AHEAD));
        self.ahead.push(ahead.clone());
        ahead
    }

    pub async fn run(
        mut self,
        service: &Process,
        mut send_lap: impl AsyncFnMut() -> Result<()>,
    ) -> Result<Figures> {
        let publishing = async {
            for _ in 0..self.laps {
                for ahead in &self.ahead {
                    ahead.acquire().await?.forget();
                }
                send_lap().await?;
            }
            anyhow::Ok(())
        };
        let consuming = async {
            while let Some(consumed) = self.consuming.join_next().await {
                consumed??;
            }
            Ok(())
        };
        let (seconds, cpu) =
            service.time(async { tokio::try_join!(publishing, consuming).map(drop) }).await?;
        let deliveries = (self.laps * self.lap_events * self.ahead.len()) as f64;
        Ok(vec![
            ("per_s", deliveries / seconds),
            ("cpu_us", cpu * 1e6 / deliveries),
            ("peak_mb", service.peak_megabytes()?),
        ])
    }
}
