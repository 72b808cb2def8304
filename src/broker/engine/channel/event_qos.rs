//! The priority and times with which an event enters one consumer's queue.

use crate::broker::engine::proxy::Proxy;
use crate::broker::routing::Mapped;
use crate::broker::types::Compatibility;
use crate::model::{HeaderQos, Moment, Now, Qos, QosName, TimeT};

/// Added to a Timeout that is to order events without expiring them: some 14,000 years.
const BEYOND_REACH: TimeT = TimeT(1 << 62);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EventQos {
    pub priority: i16,
    /// Present only if it is yet to come.
    pub start: Option<Moment>,
    pub deadline: Option<Moment>,
}

/// What one consumer's mapping filters and QoS say of an event. Many events can share it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ConsumerQos {
    mapped: Mapped,
    priority: i16,
    timeout: Option<TimeT>,
    start_supported: bool,
    stop_supported: bool,
}

impl ConsumerQos {
    pub fn of(mapped: Mapped, qos: &Qos) -> Self {
        Self {
            mapped,
            priority: qos.priority(),
            timeout: qos.interval(QosName::Timeout),
            start_supported: qos.is_on(QosName::StartTimeSupported),
            stop_supported: qos.is_on(QosName::StopTimeSupported),
        }
    }

    /// A mapping filter goes before the event's header, and that before the consumer's QoS.
    #[inline]
    pub fn event_qos(
        &self,
        header: &HeaderQos,
        arrival: Moment,
        compatibility: &Compatibility,
        now: Now,
    ) -> EventQos {
        let lifetime = self.mapped.lifetime.or(header.timeout).or(self.timeout);
        let timeout = lifetime.and_then(TimeT::nonzero).map(|lifetime| arrival + lifetime);
        let timeout = timeout.map(|at| if compatibility.timeout_expires { at } else { at + BEYOND_REACH });
        let absolute =
            |time: Option<_>, supported| time.filter(|_| supported).map(|time| now.moment_of(time));
        EventQos {
            priority: self.mapped.priority.or(header.priority).unwrap_or(self.priority),
            start: absolute(header.start, self.start_supported).filter(|&start| start > now.moment),
            deadline: timeout.into_iter().chain(absolute(header.stop, self.stop_supported)).min(),
        }
    }
}

/// What a supplier's QoS does to the headers of the events that enter through it.
pub(super) struct SupplierQos {
    priority: Option<i16>,
    timeout: Option<TimeT>,
    start_supported: bool,
    stop_supported: bool,
}

impl SupplierQos {
    pub fn of(supplier: &Proxy) -> Self {
        let qos = supplier.qos();
        // What both sides merely inherit from the channel must not overrule a consumer's own choice.
        let chosen = |property| supplier.chose(property);
        let allows = |property| qos.is_on(property) || !chosen(property);
        Self {
            priority: chosen(QosName::Priority).then(|| qos.priority()),
            timeout: qos.interval(QosName::Timeout).filter(|_| chosen(QosName::Timeout)),
            start_supported: allows(QosName::StartTimeSupported),
            stop_supported: allows(QosName::StopTimeSupported),
        }
    }

    #[inline]
    pub fn apply(&self, header: HeaderQos) -> HeaderQos {
        HeaderQos {
            priority: header.priority.or(self.priority),
            timeout: header.timeout.or(self.timeout),
            start: header.start.filter(|_| self.start_supported),
            stop: header.stop.filter(|_| self.stop_supported),
            ..header
        }
    }
}
