//! Names a channel in the cluster's directory, where names are unique.

use super::Cluster;
use crate::broker::{Channel, Error, Result};

impl Cluster {
    pub async fn name_channel(&self, channel: &Channel, name: &str) -> Result<()> {
        if self.directory.name(channel.id(), channel.0.epoch, name).await? {
            return Ok(());
        }
        let view = self.directory.view().await?;
        let is_taken = view.channels.values().any(|placed| placed.name.as_deref() == Some(name));
        Err(if is_taken { Error::NameTaken(name.into()) } else { Error::Moving })
    }
}
