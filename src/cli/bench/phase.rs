//! One stretch of publishing, and the wait for its deliveries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};

use super::meter::Meter;
use super::report::Figures;
use super::sender::Sender;
use crate::cli::failure::{Exit, Failure};

/// A timer may fire this late. Only lateness beyond it is the service's doing, and counts as latency.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// How long events may be awaited without any arriving.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub(super) struct Phase {
    pub name: &'static str,
    pub duration: Duration,
    pub in_flight: u64,
    pub rate: Option<u32>,
}

impl Phase {
    pub async fn run(self, senders: &[Arc<Sender>], meter: &Arc<Meter>) -> Result<Figures, Failure> {
        meter.restart(self.in_flight);
        let (start, mut publishing) = (Instant::now(), JoinSet::new());
        for (first, sender) in senders.iter().enumerate() {
            let numbers = (first as u64..).step_by(senders.len());
            publishing.spawn(self.publish(sender.clone(), meter.clone(), start, numbers));
        }
        let delivered = async {
            while let Some(published) = publishing.join_next().await {
                published.map_err(|error| Exit::Failed.because(error))??;
            }
            meter.settled().await;
            Ok::<_, Failure>(())
        };
        tokio::select! {
            outcome = delivered => outcome?,
            failure = stalled(meter) => return Err(failure),
        }
        Ok(Figures::of(self.name, self.in_flight, &meter.restart(1), start.elapsed().max(self.duration)))
    }

    /// `numbers` are this publisher's places in the schedule, if there is a rate.
    async fn publish(
        self,
        sender: Arc<Sender>,
        meter: Arc<Meter>,
        start: Instant,
        numbers: impl Iterator<Item = u64>,
    ) -> Result<(), Failure> {
        let (end, mut now) = (start + self.duration, start);
        for number in numbers {
            let due = self.rate.map(|rate| start + Duration::from_secs_f64(number as f64 / f64::from(rate)));
            match due {
                _ if due.unwrap_or(now).max(now) >= end => break,
                Some(due) if due > now => sleep_until(due.into()).await,
                _ => {}
            }
            meter.admit().await;
            now = Instant::now();
            sender.send(meter.name_for(due.map_or(now, |due| now.min(due + TIMER_SLACK)))).await?;
        }
        sender.flush().await
    }
}

async fn stalled(meter: &Meter) -> Failure {
    loop {
        let (before, was_awaited) = meter.progress();
        sleep(PATIENCE).await;
        let (delivered, awaited) = meter.progress();
        if delivered == before && was_awaited > 0 {
            return Exit::Failed
                .because(format!("{awaited} deliveries did not arrive: the service shed them, or hangs"));
        }
    }
}
