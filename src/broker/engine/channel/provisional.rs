//! A channel that a transient consumer made by asking for it. Its name may be a typing mistake, so it goes with
//! its last such consumer, unless somebody has put it to another use by then.

use super::ChannelState;
use crate::model::{Moment, Now, TimeT};

/// How long it waits for a client that has asked for it, and after its last one has gone.
const TIME_TO_JOIN: TimeT = TimeT::from_secs(10);
const TIME_TO_RETURN: TimeT = TimeT::from_secs(1);

impl ChannelState {
    pub fn make_provisional(&mut self, now: Now) {
        self.record.is_provisional = self.proxies.is_empty();
        self.awaited_until = now.moment + TIME_TO_JOIN;
        self.common.effects.reschedule = true;
    }

    /// It stays from now on.
    pub fn confirm(&mut self) {
        if std::mem::take(&mut self.record.is_provisional) && self.is_stored() {
            self.common.store(self.record.uid);
        }
    }

    /// Keeps it for a client that is about to join. Returns false if that is too late.
    pub fn expect_client(&mut self, now: Now) -> bool {
        self.awaited_until = now.moment + TIME_TO_JOIN;
        !(self.record.is_provisional && self.common.halted)
    }

    pub(super) fn note_departure(&mut self, now: Now) {
        if self.record.is_provisional && self.proxies.is_empty() {
            self.awaited_until = now.moment + TIME_TO_RETURN;
            self.common.effects.reschedule = true;
        }
    }

    /// When it is to be destroyed, if no client comes.
    pub fn abandoned_at(&self) -> Option<Moment> {
        (self.record.is_provisional && self.proxies.is_empty() && !self.common.halted)
            .then_some(self.awaited_until)
    }
}
