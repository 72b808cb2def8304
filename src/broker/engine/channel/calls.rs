//! The outcomes of the calls that the service makes: pushes, polls and pings.

use super::ChannelState;
use crate::broker::engine::SessionKey;
use crate::broker::engine::proxy::Call;
use crate::broker::types::{Failure, FailureKind, Result, Retries};
use crate::model::{DropReason, Now, QosName, TimeT, Uid};

/// So many pings in a row must find no connection, so that nobody is dropped for a blip.
const FAILED_PINGS: u8 = 3;

impl ChannelState {
    /// How many events to ask a pull supplier for now. After `None` the session is woken when it is time.
    pub fn begin_poll(&mut self, key: SessionKey, now: Now) -> Result<Option<usize>> {
        let room = self.room_before_rejecting();
        self.with_session(key, now, |proxy, index, common| {
            if let Some(supplier) = proxy.supplier.as_mut().filter(|_| room == 0) {
                supplier.resting_since = Some(now.moment);
            }
            let due = proxy.may_call(common, now.moment) && proxy.poll_at().is_none_or(|at| at <= now.moment);
            let batch = if proxy.record.kind.is_batched() { proxy.qos().batch_size() } else { 1 };
            let session = &mut proxy.sessions[index];
            (session.calling_since, session.waiting_for) = (due.then_some(now.moment), (!due).then_some(1));
            due.then_some(batch.min(room))
        })
    }

    fn room_before_rejecting(&self) -> usize {
        let qos = &self.record.qos;
        let limit = qos.limit(QosName::MaxQueueLength).filter(|_| qos.is_on(QosName::RejectNewEvents));
        limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.held_events()) as usize)
    }

    /// The supplier answered. After an empty answer it is left alone for its PullInterval.
    pub fn poll_answered(&mut self, key: SessionKey, had_events: bool, now: Now) -> Result<()> {
        self.with_session(key, now, |proxy, index, common| {
            proxy.sessions[index].calling_since = None;
            proxy.note_success(common, now.moment);
            if let Some(supplier) = &mut proxy.supplier {
                supplier.resting_since = (!had_events).then_some(now.moment);
            }
        })
    }

    /// Whether the call in progress has passed its DeliveryTimeout.
    pub fn call_is_overdue(&self, key: SessionKey, now: Now) -> Result<bool> {
        let proxy = self.proxy(key.proxy)?;
        proxy.session_index(key.id)?;
        Ok(proxy.call_deadline().is_some_and(|at| at <= now.moment))
    }

    /// A push or a poll failed. Its events go back to the head of the queue, or the proxy goes.
    pub fn call_failed(&mut self, key: SessionKey, failure: Failure, now: Now) -> Result<()> {
        let verdict = self.with_session(key, now, |proxy, index, common| {
            proxy.sessions[index].calling_since = None;
            let count = proxy.sessions[index].in_flight.len();
            let retries = common.compatibility.retries;
            let is_retried = proxy.is_retried(retries, failure.kind);
            let has_answered = matches!(failure.kind, FailureKind::Raised | FailureKind::Declined);
            if retries == Retries::PersistentEvents && has_answered && !is_retried && count > 0 {
                for at in (0..count).rev() {
                    proxy.drop_in_flight(index, at, DropReason::Rejected, &failure.name, common, now);
                }
                proxy.note_success(common, now.moment);
                return None;
            }
            if failure.kind == FailureKind::Raised && is_retried {
                let spent = (0..count).filter(|&at| proxy.count_rejection(index, at)).count();
                // Which event of a batch was at fault shows only when they are tried one by one.
                if spent == 1 && count == 1 {
                    proxy.drop_in_flight(index, 0, DropReason::Rejected, &failure.name, common, now);
                    proxy.note_success(common, now.moment);
                    return None;
                }
            }
            let sent =
                proxy.sessions[index].in_flight.iter().filter_map(|(item, _)| common.log.get(item.position));
            let call = Call::Transfer(sent.map(|entry| entry.bytes).max());
            proxy.give_back_all(index, common);
            proxy.note_failure(failure, call, common, now.moment)
        })?;
        verdict.into_iter().for_each(|reason| self.remove_proxy(key.proxy, reason, now));
        Ok(())
    }

    /// A ping fails only on proof: a peer that is silent may be busy, and one that raises is there.
    pub fn pinged(&mut self, uid: Uid, outcome: Result<(), Failure>, now: Now) -> Result<()> {
        let verdict = self.with_proxy(uid, now, |proxy, common| {
            proxy.pinging = false;
            let is_unreachable =
                outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unreachable);
            proxy.failed_pings = if is_unreachable { proxy.failed_pings.saturating_add(1) } else { 0 };
            let is_away = proxy.failed_pings >= FAILED_PINGS || (is_unreachable && proxy.outage.is_some());
            match outcome {
                Err(failure) if is_away || failure.kind == FailureKind::NotExist => {
                    return Ok(proxy.note_failure(failure, Call::Ping, common, now.moment));
                }
                // That it is alive does not show that it takes events again.
                Ok(()) if !proxy.consumer.queue.has_returned() => proxy.note_success(common, now.moment),
                _ => proxy.last_contact = now.moment,
            }
            Ok(None)
        })?;
        verdict.into_iter().for_each(|reason| self.remove_proxy(uid, reason, now));
        Ok(())
    }

    /// The deadline of a call to one of this proxy's remote filters.
    pub fn callback_timeout(&self, uid: Uid) -> Result<TimeT> {
        Ok(self.proxy(uid)?.callback_timeout())
    }
}
