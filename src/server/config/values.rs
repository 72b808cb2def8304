//! Durations, sizes and addresses, as the file has them.

use std::time::Duration;

use crate::model::parse_size;
use crate::model::written::Scalar;
use crate::net::HostPort;

/// `30s` or `1h 30m`. Only 0 needs no unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "Scalar")]
pub(crate) struct Interval(pub Duration);

impl Interval {
    /// Longer intervals would overflow a clock, and mean "never" just as well.
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn nonzero(self) -> Option<Duration> {
        Some(self.0).filter(|duration| !duration.is_zero())
    }

    pub fn or_never(self) -> Duration {
        self.nonzero().unwrap_or(Self::LONGEST)
    }
}

impl TryFrom<Scalar> for Interval {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        humantime::parse_duration(&text)
            .map(|duration| Self(duration.min(Self::LONGEST)))
            .map_err(|_| format!("{text:?} is not a duration with a unit, such as \"30s\" or \"500ms\""))
    }
}

/// A positive number of bytes: `4096` or `256MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "Scalar")]
pub(crate) struct Size(pub usize);

impl TryFrom<Scalar> for Size {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        let bytes =
            parse_size(&text).and_then(|bytes| usize::try_from(bytes).ok()).filter(|&bytes| bytes > 0);
        bytes.map(Self).ok_or_else(|| format!("{text:?} is not a size such as \"256MiB\""))
    }
}

/// `HOST:PORT`, with either part left to its default: `HOST`, `:PORT` or `PORT`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "Scalar")]
pub(crate) struct Address {
    pub host: Option<String>,
    pub port: Option<u16>,
}

impl TryFrom<Scalar> for Address {
    type Error = String;

    fn try_from(Scalar(text): Scalar) -> Result<Self, String> {
        let digits = text.strip_prefix(':').unwrap_or(&text);
        if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            let port = digits.parse().map_err(|_| format!("{digits:?} is not a port (0 to 65535)"))?;
            return Ok(Self { host: None, port: Some(port) });
        }
        let HostPort { host, port } = text.parse()?;
        Ok(Self { host: Some(host), port })
    }
}
