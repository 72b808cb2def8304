//! What an event does to a channel's current state, as its StateKey and StateClear say.

use crate::filter::{Constraint, StateKey, Subject};
use crate::model::{Qos, QosErrors, QosName, Setting, StateChange};

#[derive(Debug)]
pub(crate) struct StateRule {
    key: StateKey,
    clear: Option<Constraint>,
}

impl StateRule {
    /// `None` for a channel that keeps no state.
    pub fn of(qos: &Qos) -> Result<Option<Self>, QosErrors> {
        let clear = qos.text(QosName::StateClear).map(|text| Constraint::compile(Vec::new(), text.into()));
        let clear = clear.transpose().map_err(|cause| QosErrors::bad_value(QosName::StateClear, cause))?;
        let key = qos.text(QosName::StateKey).map(StateKey::compile).transpose();
        Ok(key
            .map_err(|cause| QosErrors::bad_value(QosName::StateKey, cause))?
            .map(|key| Self { key, clear }))
    }

    pub fn key(&self) -> &StateKey {
        &self.key
    }

    /// `None` for an event without a key. Its expiry is left for the engine.
    pub fn change(&self, subject: &Subject<'_>) -> Option<StateChange> {
        let key = self.key.of(subject)?;
        Some(StateChange {
            key,
            clears: self.clear.as_ref().is_some_and(|clear| clear.matches(subject)),
            expires: None,
        })
    }
}

/// Refuses a StartFrom among the settings that their channel could not serve. `merged` has taken them.
pub(crate) fn check_start(settings: &[Setting], merged: &Qos, channel: &Qos) -> Result<(), QosErrors> {
    let is_asked = settings.iter().any(|setting| setting.name == QosName::StartFrom.name());
    match is_asked.then(|| channel.lacks_for(merged.start_from())).flatten() {
        Some(cause) => Err(QosErrors::unavailable_value(QosName::StartFrom, cause)),
        None => Ok(()),
    }
}
