//! Connections, the sessions that share them, and finding a service again.

mod control;
mod dial;
mod link;
mod pool;

pub(super) use control::{Call, Connector, Control, Identity, Reconnection};
pub(super) use link::LinkSession;
pub(super) use pool::Pool;

use super::{Error, Result};

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Settings(format!("no random numbers: {error}")))?;
    Ok(bytes)
}
