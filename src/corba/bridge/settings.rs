//! A `[bridges.NAME]` table of the configuration.

use serde::Deserialize;

use crate::corba::naming::Locator;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub channel: String,
    /// The other service's channel.
    pub remote: Locator,
    #[serde(default)]
    direction: Direction,
}

impl Settings {
    pub(super) fn sends(&self) -> bool {
        self.direction != Direction::In
    }

    pub fn receives(&self) -> bool {
        self.direction != Direction::Out
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    #[default]
    Both,
    In,
    Out,
}
