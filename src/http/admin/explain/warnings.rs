//! The mistakes that cost people most time.

use super::rules::{FilterView, Holder};
use crate::broker::{ChannelStatus, Held, Inspection, ProxyStatus, Selector};
use crate::cdr;
use crate::model::{
    CharSet, Encoding, Event, EventType, Flow, Level, Operator, ProxyKind, ProxyRecord, QosName, Shape, Side,
    Utc,
};

fn those_that_hold<const N: usize>(warnings: [(bool, &str); N]) -> Vec<String> {
    warnings.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned()).collect()
}

/// What is wrong with a client's settings, whatever the event.
pub(in crate::http::admin) fn of_client(
    view: Inspection<'_>,
    record: &ProxyRecord,
    selector: &Selector,
) -> Vec<String> {
    let (qos, own, kind) = (&record.rules.qos, &record.rules, record.kind);
    let under_or = selector.operator == Operator::Or;
    let (admin_has, proxy_has) = (!selector.admin_filters.is_empty(), !selector.own_filters.is_empty());
    let filters = || selector.admin_filters.iter().chain(&selector.own_filters);
    let admin = view.find_admin(kind.side(), record.admin).and_then(|uid| view.rules(uid).ok());
    let chose = |property| qos.set_at(property) == Some(Level::Proxy) && qos.is_on(property);
    those_that_hold([
        (
            under_or && proxy_has && !admin_has,
            "The admin joins filters with OR and has none of its own, so it passes every event and the proxy's \
             filters have no effect. Use an AND admin.",
        ),
        (
            under_or && admin_has && !proxy_has,
            "The admin joins filters with OR and the proxy has none, so the proxy passes every event and the \
             admin's filters have no effect. Use an AND admin.",
        ),
        (
            filters().any(|held| matches!(held, Held::Local(filter) if filter.clauses().is_empty())),
            "A filter has no constraints. Such a filter matches nothing, unlike no filter at all.",
        ),
        (
            filters().any(|held| matches!(held, Held::Destroyed)),
            "A filter was destroyed without being removed. It still counts, and matches nothing.",
        ),
        (
            selector.subscriptions.as_ref().is_some_and(|wanted| wanted.0.is_empty()),
            "The client is subscribed to nothing.",
        ),
        (
            admin.is_some_and(|admin| {
                admin.priority_filter.as_ref().and(own.priority_filter.as_ref()).is_some()
                    || admin.lifetime_filter.as_ref().and(own.lifetime_filter.as_ref()).is_some()
            }),
            "The admin's mapping filter is used in place of the proxy's.",
        ),
        (
            kind.is_called()
                && !qos.is_on(QosName::ConnectionReliability)
                && (qos.is_on(QosName::MaxReconnectAttempts) || qos.is_on(QosName::MaxReconnectDuration)),
            "ConnectionReliability is BestEffort, so the first failed call destroys the proxy and the \
             limits on reconnection have no effect.",
        ),
        (
            kind.is_called() && chose(QosName::MaxInactivityInterval),
            "MaxInactivityInterval does not act on push consumers and pull suppliers. \
             PingInterval finds a dead one.",
        ),
        (
            kind.is_batched()
                && kind.side() == Side::Consumer
                && qos.batch_size() > 1
                && !qos.is_on(QosName::PacingInterval),
            "PacingInterval is 0, so events wait until there is a whole MaximumBatchSize of them.",
        ),
    ])
}

/// What keeps events from a client just now, whatever its filters say.
pub(super) fn of_the_moment(
    record: &ProxyRecord,
    status: &ProxyStatus,
    channel: &ChannelStatus,
) -> Vec<String> {
    let is_consumer = record.kind.side() == Side::Consumer;
    let limit = record.rules.qos.limit(QosName::MaxEventsPerConsumer);
    those_that_hold([
        (record.suspended, "The client is suspended: nothing moves until it is resumed."),
        (status.outage.is_some(), "Calls to the client are failing: nothing moves until one succeeds."),
        (
            is_consumer && record.kind.is_native() && status.sessions.is_empty(),
            "The client has no session: events wait in its queue.",
        ),
        (
            is_consumer && limit.is_some_and(|limit| status.queued >= limit),
            "The queue is at its MaxEventsPerConsumer, so each new event costs one, by the DiscardPolicy.",
        ),
        (
            is_consumer && channel.counters.stopped > 0,
            "Filters on the suppliers' side have stopped events on this channel. \
             Explain the event for its supplier too.",
        ),
    ])
}

/// What this event ran into.
pub(super) fn of_event(
    record: &ProxyRecord,
    event: &Event,
    rules: &[FilterView],
    passes: bool,
    now: Utc,
) -> Vec<String> {
    let (names, header, qos) = (cdr::event_names(event), cdr::header_qos(event), &record.rules.qos);
    let with = |verdict| {
        rules.iter().flat_map(|one| &one.constraints).filter(move |one| one.verdict == Some(verdict))
    };
    let (domain, name) = (names.domain.to_lowercase(), names.type_name.to_lowercase());
    let fits_in_another_case =
        |pattern: &String| EventType::parse(&pattern.to_lowercase()).matches(&domain, &name);
    let split = |holder| {
        let has = |verdict| rules.iter().any(|one| one.holder == holder && one.matched == Some(verdict));
        has(true) && has(false)
    };
    those_that_hold([
        (
            !passes && with("aborted").next().is_some(),
            "A missing field or a mismatch of types makes the whole constraint false, even under `or` and \
             `not`. Guard a field that may be absent with `exist`.",
        ),
        (
            !passes && with("other_type").flat_map(|one| &one.types).any(fits_in_another_case),
            "A listed type differs from the event's only in letter case, which counts.",
        ),
        (
            !passes && names.type_name == EventType::ANY && with("other_type").next().is_some(),
            "The event is a plain any. Its type is %ANY, which only that name or a wildcard matches.",
        ),
        (
            passes && (split(Holder::Admin) || split(Holder::Proxy)),
            "Filters on one object are alternatives: one that matches is enough. To require both, join their \
             conditions with `and` in one constraint.",
        ),
        (
            qos.is_on(QosName::StopTimeSupported) && header.stop.is_some_and(|stop| stop <= now),
            "The event's StopTime has passed, so it expires at once.",
        ),
        (
            qos.is_on(QosName::StartTimeSupported) && header.start.is_some_and(|start| start > now),
            "The event is held back until its StartTime.",
        ),
    ])
}

/// Warns of an event that the consumer's connection cannot carry.
pub(super) fn of_encoding(record: &ProxyRecord, event: &Event) -> Option<String> {
    let (encoding, verdict) = match record.kind {
        ProxyKind::Corba { side: Side::Consumer, flow: Flow::Push, .. } => (
            crate::orb::encoding_for(&record.peer.as_ref()?.reference)?,
            "The consumer's code set cannot carry this event, so it would be dropped",
        ),
        // It chooses its code set for each connection that it opens.
        ProxyKind::Corba { side: Side::Consumer, .. } => (
            Encoding { chars: CharSet::Latin1, ..Encoding::NATIVE },
            "If the consumer pulls in Latin-1, as most ORBs do, its code set cannot carry this event",
        ),
        _ => return None,
    };
    let cause = cdr::write_event(&mut cdr::Writer::new(encoding), event, Shape::Structured).err()?;
    Some(format!("{verdict}: {cause}."))
}
