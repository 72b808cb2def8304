//! The verdicts of filters in clients' processes. A filter that cannot be asked is an outage, never a "no".

use super::ChannelState;
use super::event_qos::ConsumerQos;
use crate::broker::engine::proxy::Outcome;
use crate::broker::engine::queue::QueueItem;
use crate::broker::routing::Mapped;
use crate::broker::types::{Failure, Result};
use crate::model::{DropReason, HeaderQos, Now, Peer, Position, TimeT, Uid};

impl ChannelState {
    /// The oldest event that awaits a remote filter's verdict. `None` ends the task that asks for them.
    pub fn next_unevaluated(&mut self, uid: Uid) -> Option<Position> {
        let proxy = self.proxies.get_mut(&uid)?;
        let next = proxy.consumer.queue.next_unevaluated().filter(|_| !self.common.halted);
        proxy.consumer.evaluating = next.is_some();
        // With nothing to ask, nothing could show that the filter is back.
        proxy.filter_outage.take_if(|_| next.is_none() && proxy.consumer.catch_up.is_none());
        next.map(|item| item.position)
    }

    /// A consumer's filter could not be asked. Returns the pause before the next try, unless the proxy is gone.
    pub fn filter_failed(&mut self, uid: Uid, filter: &Peer, failure: Failure, now: Now) -> Option<TimeT> {
        let outcome = self.with_proxy(uid, now, |proxy, common| {
            let name = format!("{} from the remote filter at {}", failure.name, filter.address);
            Ok(proxy.note_filter_failure(Failure { name, ..failure }, common, now.moment))
        });
        outcome.ok()?.inspect_err(|&reason| self.remove_proxy(uid, reason, now)).ok()
    }

    /// Admits that event with what its mapping filters gave or, with `None`, drops it as filtered.
    pub fn evaluated(
        &mut self,
        uid: Uid,
        position: Position,
        verdict: Option<(Mapped, HeaderQos)>,
        now: Now,
    ) -> Result<()> {
        self.with_proxy(uid, now, |proxy, common| {
            proxy.note_filter_success(common, now.moment);
            // It may have expired or been discarded meanwhile.
            let Some(item) = proxy.consumer.queue.next_unevaluated().filter(|next| next.position == position)
            else {
                return Ok(());
            };
            let Some((mapped, header)) = verdict else {
                proxy.consumer.queue.remove(position, item.priority);
                proxy.settle(position, Outcome::Dropped(DropReason::Filtered), common, now);
                return Ok(());
            };
            let arrival = common.log.get(position).map_or(now.moment, |entry| entry.arrival);
            let event_qos =
                ConsumerQos::of(mapped, proxy.qos()).event_qos(&header, arrival, &common.compatibility, now);
            let priority = mapped.priority.unwrap_or(item.priority);
            let deadline = if mapped.lifetime.is_some() { event_qos.deadline } else { item.deadline };
            let admitted = QueueItem { position, priority, deadline };
            proxy.consumer.queue.admit(admitted);
            if proxy.stored && common.log.stored.contains(position) {
                common.dirty.progress.insert(uid);
                if admitted != item {
                    proxy.consumer.remapped.insert(position, (priority, deadline.map(|at| now.utc_of(at))));
                }
            }
            Ok(())
        })
    }
}
