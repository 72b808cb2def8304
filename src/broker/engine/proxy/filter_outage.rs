//! A remote filter that cannot be asked, under the same rules as a peer that cannot be called.

use super::{Outage, Proxy};
use crate::broker::engine::Report;
use crate::broker::engine::common::Common;
use crate::broker::types::Failure;
use crate::model::{Moment, Reason, TimeT};

impl Proxy {
    pub fn note_filter_success(&mut self, common: &mut Common, now: Moment) {
        if let Some(outage) = self.filter_outage.take() {
            let (proxy, attempts) = (self.label(common), outage.attempts.saturating_add(1));
            common.report(crate::broker::engine::Report::Recovered {
                proxy,
                attempts,
                outage: now - outage.since,
            });
        }
    }

    /// Returns the pause before the next try, or the reason to destroy the proxy.
    pub fn note_filter_failure(
        &mut self,
        failure: Failure,
        common: &mut Common,
        now: Moment,
    ) -> Result<TimeT, Reason> {
        let error = failure.name.clone();
        let outage = Outage::after(self.filter_outage.as_ref(), failure, common, now);
        let (attempt, pause) = (outage.attempts, self.next_try(&outage) - now);
        self.filter_outage = Some(outage);
        if let Some((_, reason)) = self.gives_up_on_filter().filter(|&(at, _)| at <= now) {
            return Err(reason);
        }
        common.report(Report::CallFailed { proxy: self.label(common), attempt, error });
        Ok(pause)
    }

    /// A native client has its filters from its admin, and waits for them for as long as it stays.
    pub(super) fn gives_up_on_filter(&self) -> Option<(Moment, Reason)> {
        self.end_of(self.filter_outage.as_ref().filter(|_| self.record.client.is_none())?)
    }

    /// The outage that an operator is shown.
    pub fn any_outage(&self) -> Option<&Outage> {
        self.outage.as_ref().or(self.filter_outage.as_ref())
    }
}
