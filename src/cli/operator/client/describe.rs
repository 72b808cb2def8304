//! Clients and their queues, as text.

use serde_json::Value;

use super::session;
use crate::cli::operator::channel::contents;
use crate::cli::operator::explain::{rules, warnings};
use crate::cli::output::Cell::{At, By};
use crate::cli::output::{Column, channel_of, counts, field, fields, members, table};

pub(in crate::cli::operator) const LIST: &[Column] = &[
    ("NODE", At("/node")),
    ("CHANNEL", By(channel_of)),
    ("ID", At("/id")),
    ("NAME", At("/name")),
    ("ROLE", At("/role")),
    ("PEER", At("/peer")),
    (
        "EVENTS",
        By(|one| {
            field(one, if one["role"] == "consumer" { "/events/delivered" } else { "/events/received" })
        }),
    ),
    ("BACKLOG", At("/backlog")),
    ("LOST", At("/events/lost")),
    ("STATE", At("/state")),
    ("OUTLOOK", By(outlook)),
];

const DETAIL: &[Column] = &[
    ("Channel", By(channel_of)),
    ("Id", At("/id")),
    ("Name", At("/name")),
    ("Role", At("/role")),
    ("Proxy kind", At("/kind")),
    ("Application", At("/application")),
    ("Group", At("/group")),
    ("Life cycle", At("/life_cycle")),
    ("Sharing", At("/sharing")),
    ("Owner", At("/owner")),
    ("Peer", At("/peer")),
    ("Created", At("/created")),
    ("Stored", At("/stored")),
    ("State", At("/state")),
    ("Outlook", By(outlook)),
    ("Failing for", At("/retry/outage_seconds")),
    ("Failing event", At("/retry/event_bytes")),
    ("Likely cause", At("/retry/likely_cause")),
    ("Idle for", At("/idle_seconds")),
];

const CONSUMER: &[Column] = &[
    ("Delivered", At("/events/delivered")),
    ("Dropped", By(|one| counts(&one["events"]["dropped"]))),
    ("Backlog", At("/backlog")),
    ("Queued", At("/queued")),
    ("Oldest", At("/oldest_event_age_seconds")),
    ("In flight", At("/in_flight")),
    ("Catching up", At("/catching_up")),
];

const SUPPLIER: &[Column] = &[
    ("Received", At("/events/received")),
    ("Stopped", At("/events/stopped")),
    ("Refused", At("/events/refused")),
    ("Duplicates", At("/events/duplicates")),
    ("Offers", At("/offers")),
];

/// For a question before an action.
pub(in crate::cli::operator) fn holdings(client: &Value) -> String {
    match client["in_flight"].as_u64().unwrap_or(0) {
        0 => format!("queued {}", client["queued"]),
        in_flight => format!("queued {}, in flight {in_flight}", client["queued"]),
    }
}

pub(super) const QUEUE: &[Column] = &[
    ("POSITION", At("/position")),
    ("ARRIVED", At("/arrived")),
    ("SOURCE", At("/source")),
    ("PRIORITY", At("/priority")),
    ("STARTS IN", At("/starts_in_seconds")),
    ("EXPIRES IN", At("/expires_in_seconds")),
    ("TYPE", At("/event/type")),
    ("DATA", By(|one| contents(&one["event"]))),
];

/// The retry and the countdown that are under way.
fn outlook(client: &Value) -> String {
    let at = |pointer| field(client, pointer);
    let retry = client["retry"].is_object().then(|| {
        let bound =
            client["retry"]["max_attempts"].as_u64().map_or(String::new(), |most| format!(" of {most}"));
        let (attempt, wait) = (at("/retry/attempt"), at("/retry/next_try_seconds"));
        format!("attempt {attempt}{bound} in {wait}, after {}", at("/retry/last_error"))
    });
    let teardown = client["teardown"]
        .is_object()
        .then(|| format!("{} left ({})", at("/teardown/left_seconds"), at("/teardown/reason")));
    retry.into_iter().chain(teardown).collect::<Vec<_>>().join("; ")
}

pub(super) fn detail(client: &Value) -> String {
    let (own, open) =
        (if client["role"] == "consumer" { CONSUMER } else { SUPPLIER }, &client["open_sessions"]);
    let sessions = if members(open).is_empty() { String::new() } else { table(open, &session::COLUMNS[3..]) };
    let parts = [fields(client, &[DETAIL, own].concat()), sessions, rules(client), warnings(client)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
