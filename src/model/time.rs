//! Time in the OMG's unit of 100 ns. Arithmetic saturates, so the largest interval means "never".

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const TICKS_PER_SECOND: u64 = 10_000_000;
const NANOS_PER_TICK: u64 = 100;

/// An interval, in ticks of 100 ns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TimeT(pub u64);

impl TimeT {
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(TICKS_PER_SECOND / 1000))
    }

    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(TICKS_PER_SECOND))
    }

    /// `None` for 0, which most properties read as "never" or "off".
    pub fn nonzero(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }
}

impl From<TimeT> for Duration {
    fn from(ticks: TimeT) -> Self {
        Self::new(ticks.0 / TICKS_PER_SECOND, (ticks.0 % TICKS_PER_SECOND * NANOS_PER_TICK) as u32)
    }
}

impl From<Duration> for TimeT {
    /// Rounds up, so that a short interval does not turn into 0.
    fn from(duration: Duration) -> Self {
        let ticks = u64::from(duration.subsec_nanos()).div_ceil(NANOS_PER_TICK);
        Self(Self::from_secs(duration.as_secs()).0.saturating_add(ticks))
    }
}

/// A wall-clock time, in ticks since 1582-10-15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Utc(pub u64);

impl Utc {
    pub const UNIX_EPOCH: Self = Self(122_192_928_000_000_000);

    /// RFC 3339, to the tick, so that an event's time selects that event.
    pub fn to_rfc3339(self) -> String {
        let time = jiff::Timestamp::try_from(SystemTime::from(self)).unwrap_or(jiff::Timestamp::MAX);
        format!("{time:.7}")
    }
}

impl From<SystemTime> for Utc {
    fn from(time: SystemTime) -> Self {
        Self(match time.duration_since(UNIX_EPOCH) {
            Ok(after) => Self::UNIX_EPOCH.0.saturating_add(TimeT::from(after).0),
            Err(before) => Self::UNIX_EPOCH.0.saturating_sub(TimeT::from(before.duration()).0),
        })
    }
}

impl From<Utc> for SystemTime {
    fn from(time: Utc) -> Self {
        match time.0.checked_sub(Utc::UNIX_EPOCH.0) {
            Some(after) => UNIX_EPOCH + Duration::from(TimeT(after)),
            None => UNIX_EPOCH - Duration::from(TimeT(Utc::UNIX_EPOCH.0 - time.0)),
        }
    }
}

/// A reading of the steady clock, which timers follow so that setting the wall clock does not disturb them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Moment(pub u64);

impl Add<TimeT> for Moment {
    type Output = Self;

    fn add(self, interval: TimeT) -> Self {
        Self(self.0.saturating_add(interval.0))
    }
}

impl Sub for Moment {
    type Output = TimeT;

    fn sub(self, earlier: Self) -> TimeT {
        TimeT(self.0.saturating_sub(earlier.0))
    }
}

/// Both clocks, read together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Now {
    pub moment: Moment,
    pub utc: Utc,
}

impl Now {
    /// When the wall clock will show, or showed, `time`.
    pub fn moment_of(self, time: Utc) -> Moment {
        Moment(shift(time.0, self.utc.0, self.moment.0))
    }

    /// What the wall clock will show, or showed, at `moment`.
    pub fn utc_of(self, moment: Moment) -> Utc {
        Utc(shift(moment.0, self.moment.0, self.utc.0))
    }
}

fn shift(value: u64, from: u64, to: u64) -> u64 {
    if to >= from { value.saturating_add(to - from) } else { value.saturating_sub(from - to) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_interval_overflows_nothing() {
        assert_eq!(Moment(5) + TimeT(u64::MAX), Moment(u64::MAX));
        assert_eq!(TimeT::from(Duration::from(TimeT(u64::MAX))), TimeT(u64::MAX));
        assert_eq!(TimeT::from(Duration::MAX), TimeT(u64::MAX));
    }

    #[test]
    fn a_nanosecond_is_not_never() {
        assert_eq!(TimeT::from(Duration::from_nanos(1)), TimeT(1));
    }

    #[test]
    fn the_two_clocks_convert_both_ways() {
        let now = Now { moment: Moment(1_000), utc: Utc::UNIX_EPOCH };
        assert_eq!(now.moment_of(Utc(Utc::UNIX_EPOCH.0 + 50)), Moment(1_050));
        assert_eq!(now.utc_of(Moment(900)), Utc(Utc::UNIX_EPOCH.0 - 100));
        assert_eq!(now.moment_of(Utc(0)), Moment(0));
        assert_eq!(SystemTime::from(Utc::UNIX_EPOCH), UNIX_EPOCH);
    }
}
