//! What an operator does to a node.

use super::{Directory, Member};
use crate::store::StoreError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeCommand {
    Drain,
    Resume,
    /// Takes a dead node off the list.
    Forget,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("there is no node {0:?}; `cosnotify node list` shows them")]
    NoSuchNode(String),
    /// The cluster is in no state for it.
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Directory {
    pub async fn command(&self, name: &str, command: NodeCommand) -> Result<(), CommandError> {
        let (view, running) = (self.view().await?, self.running().await?);
        let unknown = || CommandError::NoSuchNode(name.into());
        let conflict = |cause| Err(CommandError::Conflict(cause));
        let is_done = match (view.member(name), command) {
            (None, _) if view.dead.iter().all(|node| node.name != name) => false,
            (None, NodeCommand::Forget) => {
                self.affects("DELETE FROM cosnotify_dead WHERE name = $1 RETURNING true", &[&name]).await?
            }
            (None, _) => return conflict(format!("the node {name:?} is dead; start it, or forget it")),
            (Some(_), NodeCommand::Forget) => {
                return conflict(format!("the node {name:?} is not dead; stop it"));
            }
            (Some(_), NodeCommand::Resume) => self.set_draining(name, false).await?,
            (Some(member), NodeCommand::Drain) => {
                let is_outdated = |one: &Member| view.outdated.contains(&one.run);
                let can_take = |other: &Member| {
                    (other.run != member.run && !other.draining && running.contains(&other.node.name))
                        && (is_outdated(member) || !is_outdated(other))
                };
                if view.owned_by(Some(member.run)).next().is_some() && !view.members.iter().any(can_take) {
                    return conflict(format!("no other node can take the channels of {name}"));
                }
                self.set_draining(name, true).await?
            }
        };
        is_done.then_some(()).ok_or_else(unknown)
    }
}
