//! What makes a channel with history a log of the Telecom Log Service.
//!
//! Its maximum size and its record life are the channel's HistorySize and HistoryDuration.

use std::sync::LazyLock;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Utc;

const MINUTES_PER_DAY: i64 = 24 * 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LogSettings {
    /// When it is full it refuses records. Otherwise it wraps.
    pub halts: bool,
    pub locked: bool,
    pub forwards: bool,
    /// Percentages of its maximum size, rising.
    pub thresholds: Vec<u16>,
    /// Its start and stop times as its client gave them. 0 leaves that end open.
    pub interval: [u64; 2],
    pub week_mask: Vec<WeekMaskItem>,
    /// The OMG's `QoSType`s.
    pub qos: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WeekMaskItem {
    /// One bit for each, from Sunday on.
    pub days: u16,
    /// The hour and the minute of each start and stop. The stop's minute is included.
    pub intervals: Vec<[[u16; 2]; 2]>,
}

impl Default for LogSettings {
    fn default() -> Self {
        let (halts, locked, interval, week_mask) = Default::default();
        Self {
            halts,
            locked,
            forwards: true,
            thresholds: vec![100],
            interval,
            week_mask,
            qos: vec![Self::RELIABLE],
        }
    }
}

impl LogSettings {
    /// The QoS under which a write waits for the disk.
    pub const RELIABLE: u16 = 2;

    /// TAO counts an interval's times from 1970, and no other client means a time before that.
    pub fn interval_times(&self) -> [Option<Utc>; 2] {
        let from_1970 = |time| if time < Utc::UNIX_EPOCH.0 { time + Utc::UNIX_EPOCH.0 } else { time };
        self.interval.map(|time| (time != 0).then(|| Utc(from_1970(time))))
    }

    /// The week mask is in the service's local time, as in TAO.
    pub fn is_on_duty(&self, now: Utc) -> bool {
        static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);
        let [start, stop] = self.interval_times();
        start.is_none_or(|start| start <= now)
            && stop.is_none_or(|stop| now <= stop)
            && (self.week_mask.is_empty() || self.mask_covers(now, &ZONE))
    }

    fn mask_covers(&self, now: Utc, zone: &TimeZone) -> bool {
        let now = Timestamp::try_from(SystemTime::from(now)).unwrap_or(Timestamp::MAX);
        let minutes = (now.as_second() + i64::from(zone.to_offset(now).seconds())).div_euclid(60);
        // 1970 began on a Thursday.
        let day = (minutes.div_euclid(MINUTES_PER_DAY) + 4).rem_euclid(7);
        let minute = minutes.rem_euclid(MINUTES_PER_DAY) as u16;
        let today = self.week_mask.iter().filter(|item| item.days & (1 << day) != 0);
        today
            .flat_map(|item| &item.intervals)
            .any(|&[start, stop]| (start..=stop).contains(&[minute / 60, minute % 60]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Utc {
        SystemTime::try_from(time.parse::<Timestamp>().unwrap()).unwrap().into()
    }

    #[test]
    fn a_week_mask_follows_the_local_clock() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let mondays = WeekMaskItem { days: 2, intervals: vec![[[0, 30], [17, 0]]] };
        let log = LogSettings { week_mask: vec![mondays], ..LogSettings::default() };
        for (time, is_covered) in [
            ("2026-03-01T23:29:59Z", false),
            ("2026-03-01T23:30:00Z", true),
            ("2026-03-02T16:00:59Z", true),
            ("2026-03-02T16:01:00Z", false),
            ("2026-03-03T12:00:00Z", false),
            ("2026-07-06T15:30:00Z", false),
        ] {
            assert_eq!(log.mask_covers(at(time), &zone), is_covered, "{time}");
        }
    }

    #[test]
    fn an_interval_may_count_from_either_epoch() {
        let start = at("2026-03-02T00:00:00Z");
        for given in [start.0, start.0 - Utc::UNIX_EPOCH.0] {
            let log = LogSettings { interval: [given, given + 10], ..LogSettings::default() };
            assert_eq!(
                [-1, 0, 10, 11].map(|by| log.is_on_duty(Utc(start.0.strict_add_signed(by)))),
                [false, true, true, false]
            );
        }
    }
}
