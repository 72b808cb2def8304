//! The flags that select a period of a channel's history.

use super::failure::{Exit, Failure};
use crate::model::StartFrom;

#[derive(clap::Args)]
pub(super) struct Period {
    /// A time such as '2026-03-04 02:10', a duration ago such as 15m, or a position [default: oldest]
    #[arg(long, value_name = "WHEN")]
    since: Option<StartFrom>,
    /// The same for the last event; a time of day is the first after a --since time, or else the latest [default: now]
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
}

impl Period {
    /// Local times are those of this machine, not of the service's.
    pub fn resolve(self) -> Result<(StartFrom, StartFrom), Failure> {
        let since = self.since.unwrap_or(StartFrom::Oldest);
        let until = StartFrom::read_end(&self.until.unwrap_or_default(), since);
        Ok((since, until.map_err(|cause| Exit::Usage.because(format!("--until: {cause}")))?))
    }
}
