//! Where in a channel's past to begin, and times as people type them.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

/// Where a consumer, or a reading of the past, begins.
///
/// It parses from `now`, `state`, `oldest`, a position, a duration such as `15m`, or a time. A time without an
/// offset is local, and one without a date is the most recent such time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartFrom {
    /// Only events that are yet to be published.
    #[default]
    Now,
    /// The newest event of each key. The channel must have a `StateKey`.
    State,
    /// All of the channel's history.
    Oldest,
    /// The events that arrived at this time or later.
    Time(SystemTime),
    /// The events that arrived within this long.
    Ago(Duration),
    /// The event at this position, and those after it.
    Position(u64),
}

/// Why a text is not a [`StartFrom`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidStart(String);

impl StartFrom {
    /// Reads the end of a range. A time without a date is the first such time after the range's start.
    pub(crate) fn read_end(text: &str, start: Self) -> Result<Self, InvalidStart> {
        let after = if let Self::Time(time) = start { Timestamp::try_from(time).ok() } else { None };
        match Self::read(&end_of_day(text), after, ZonedDateTime::now)? {
            Self::State | Self::Oldest => Err(InvalidStart(format!("a range cannot end at {text:?}"))),
            end if end.is_before(start) => Err(InvalidStart(format!("{end} is before the start, {start}"))),
            end => Ok(end),
        }
    }

    fn is_before(self, other: Self) -> bool {
        let now = SystemTime::now();
        let time = |point| match point {
            Self::Time(time) => Some(time),
            Self::Ago(duration) => now.checked_sub(duration),
            _ => None,
        };
        match (self, other) {
            (Self::Position(own), Self::Position(other)) => own < other,
            _ => time(self).zip(time(other)).is_some_and(|(own, other)| own < other),
        }
    }

    fn read(
        text: &str,
        after: Option<Timestamp>,
        now: impl FnOnce() -> ZonedDateTime,
    ) -> Result<Self, InvalidStart> {
        let word = text.trim().to_ascii_lowercase();
        let duration = word.strip_suffix("ago").or(word.strip_prefix('-')).unwrap_or(&word);
        Ok(match word.as_str() {
            "now" | "" => Self::Now,
            "state" => Self::State,
            "oldest" => Self::Oldest,
            // With a zero in front it is rather a time without its colon.
            _ if let Some(position) =
                word.parse::<u64>().ok().filter(|number| number.to_string() == word) =>
            {
                Self::Position(position)
            }
            _ if let Ok(duration) = humantime::parse_duration(duration.trim()) => Self::Ago(duration),
            _ => {
                let time = read_time(&word, after, now)
                    .map_err(|cause| InvalidStart(format!("{text:?} {cause}")))?;
                Self::Time(SystemTime::try_from(time).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH))
            }
        })
    }
}

/// A range that ends on a day includes that day.
fn end_of_day(text: &str) -> String {
    let day = text.trim().to_ascii_lowercase();
    let is_day = ["today", "yesterday"].contains(&&*day) || read_date(&day).is_some();
    if is_day { format!("{day} 23:59:59.9999999") } else { text.into() }
}

fn read_date(text: &str) -> Option<Date> {
    ["%Y-%m-%d", "%Y/%m/%d"]
        .into_iter()
        .find_map(|format| Date::strptime(format, text).ok())
        .filter(|day| day.year() > 1000)
}

fn read_time(
    text: &str,
    after: Option<Timestamp>,
    now: impl FnOnce() -> ZonedDateTime,
) -> Result<Timestamp, &'static str> {
    const UNKNOWN: &str = "is not a time such as '2026-03-04 02:10', a duration such as 15m, a position, \
                           or one of now, state and oldest";
    let text =
        text.strip_suffix("utc").map_or_else(|| text.to_owned(), |time| format!("{}z", time.trim_end()));
    if let Ok(time) = text.replace(" +", "+").replace(" -", "-").parse() {
        return Ok(time);
    }
    let now = now();
    let (zone, today) = (now.time_zone(), now.date());
    let (day, clock) = text
        .split_once([' ', 't'])
        .filter(|_| text.starts_with(char::is_numeric))
        .or(text.split_once(' '))
        .unwrap_or((&text, ""));
    let day = match day {
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        _ => read_date(day),
    };
    let on = |day: Date, clock: Time| local(day.to_datetime(clock), zone);
    match (day, after) {
        (Some(day), _) if clock.is_empty() => {
            day.to_zoned_datetime(zone.clone()).map(|start| start.timestamp()).or(Err(UNKNOWN))
        }
        (Some(day), _) => on(day, read_clock(clock).ok_or(UNKNOWN)?),
        (None, Some(after)) => {
            let (clock, start) = (read_clock(&text).ok_or(UNKNOWN)?, zone.to_datetime(after));
            on(
                if clock >= start.time() {
                    start.date()
                } else {
                    start.date().tomorrow().or(Err(UNKNOWN))?
                },
                clock,
            )
        }
        (None, None) => {
            let clock = read_clock(&text).ok_or(UNKNOWN)?;
            on(if clock <= now.time() { today } else { today.yesterday().or(Err(UNKNOWN))? }, clock)
        }
    }
}

fn read_clock(text: &str) -> Option<Time> {
    ["%H:%M", "%H:%M:%S%.f"].into_iter().find_map(|format| Time::strptime(format, text.trim()).ok())
}

fn local(time: DateTime, zone: &TimeZone) -> Result<Timestamp, &'static str> {
    let time = zone.to_ambiguous_timestamp(time).unambiguous();
    time.or(Err("comes twice, or never, as the clocks change; add an offset such as +01:00"))
}

impl FromStr for StartFrom {
    type Err = InvalidStart;

    fn from_str(text: &str) -> Result<Self, InvalidStart> {
        Self::read(text, None, ZonedDateTime::now)
    }
}

/// A form that reads back the same at any time and in any zone.
impl fmt::Display for StartFrom {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Now => out.write_str("now"),
            Self::State => out.write_str("state"),
            Self::Oldest => out.write_str("oldest"),
            Self::Time(time) => Timestamp::try_from(time.max(UNIX_EPOCH)).unwrap_or(Timestamp::MAX).fmt(out),
            Self::Ago(duration) => humantime::format_duration(duration).fmt(out),
            Self::Position(position) => position.fmt(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// At 09:00 on 2026-03-04, in Central Europe.
    fn read(text: &str, after: Option<&str>) -> Result<String, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = || "2026-03-04T08:00:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(zone);
        let start =
            StartFrom::read(text, after.map(|time| time.parse().unwrap()), now).map_err(|error| error.0)?;
        assert_eq!(start.to_string().parse(), Ok(start));
        Ok(start.to_string())
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (typed, meant) in [
            (" State ", "state"),
            ("42", "42"),
            ("15m", "15m"),
            ("1h 30m ago", "1h 30m"),
            ("2026-03-04 02:10", "2026-03-04T01:10:00Z"),
            ("2026-3-4 2:10:30.5", "2026-03-04T01:10:30.5Z"),
            ("2026-07-04T02:10:00", "2026-07-04T00:10:00Z"),
            ("2026-03-04T02:10:00-05:00", "2026-03-04T07:10:00Z"),
            ("2026-03-04 02:10 UTC", "2026-03-04T02:10:00Z"),
            ("2026-03-04 02:10 +01:00", "2026-03-04T01:10:00Z"),
            ("2026/03/04 02:10", "2026-03-04T01:10:00Z"),
            ("2026-03-04", "2026-03-03T23:00:00Z"),
            ("today", "2026-03-03T23:00:00Z"),
            ("yesterday 02:10", "2026-03-03T01:10:00Z"),
            ("02:10", "2026-03-04T01:10:00Z"),
            ("23:00", "2026-03-03T22:00:00Z"),
        ] {
            assert_eq!(read(typed, None).as_deref(), Ok(meant), "{typed}");
        }
    }

    #[test]
    fn an_end_without_a_date_follows_the_start() {
        let ends = ["02:15", "00:05"].map(|end| read(end, Some("2026-01-10T01:10:00Z")).unwrap());
        assert_eq!(ends, ["2026-01-10T01:15:00Z", "2026-01-10T23:05:00Z"]);
    }

    #[test]
    fn an_end_includes_its_day_and_follows_its_start() {
        assert_eq!(read(&end_of_day("2026-03-04"), None).unwrap(), "2026-03-04T22:59:59.9999999Z");
        for (start, end) in [("4", "2"), ("1h", "2h")] {
            assert!(
                StartFrom::read_end(end, start.parse().unwrap()).unwrap_err().0.contains("before the start")
            );
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for typed in ["03/04/2026", "2026-02-30", "25:00", "0210", "soon", "2026-03-04 02:10 CET"] {
            assert!(read(typed, None).unwrap_err().contains("is not a time"), "{typed}");
        }
        assert!(read("2026-10-25 02:30", None).unwrap_err().contains("clocks change"));
    }
}
