//! The engine's source of `now`. It follows tokio's clock, which tests can pause.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::model::{Moment, Now, TimeT};

/// The first reading: far enough from 0 that the arrival of any stored event can be expressed.
const ORIGIN: Moment = Moment(1 << 58);
/// Timers further off than this are reached in steps, since the largest TimeT does not fit an `Instant`.
const LONGEST_SLEEP: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(&self) -> Now {
        Now { moment: self.moment(), utc: system_time().into() }
    }

    pub fn moment(&self) -> Moment {
        ORIGIN + self.0.elapsed().into()
    }
}

#[cfg(not(test))]
fn system_time() -> SystemTime {
    SystemTime::now()
}

/// The time of day runs with a test's clock.
#[cfg(test)]
fn system_time() -> SystemTime {
    static BEGAN: std::sync::LazyLock<(SystemTime, std::time::Instant)> =
        std::sync::LazyLock::new(|| (SystemTime::now(), std::time::Instant::now()));
    let (now, (time, instant)) = (Instant::now().into_std(), *BEGAN);
    time + now.saturating_duration_since(instant) - instant.saturating_duration_since(now)
}

/// An interval that is safe to add to the present.
pub(super) fn bounded(interval: TimeT) -> Duration {
    Duration::from(interval).min(LONGEST_SLEEP)
}
