//! Why a client would or would not get an event.

mod rules;
pub(super) mod warnings;

use std::time::Duration;

use axum::Json;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use utoipa::ToSchema;

pub(super) use self::rules::{FilterView, describe_selector};
use self::rules::{Holder, Trial};
use super::admins::operator_name;
use super::dead_letters;
use super::events::{EventRequest, EventView};
use super::figures::seconds;
use super::operator::{Resource, Result};
use crate::broker::{Error, Mapped, Selector, Verdict, long_work_if};
use crate::filter::Subject;
use crate::http::error::{ApiError, Code};
use crate::http::request::JsonBody;
use crate::model::{Event, EventType, Operator, Side};

/// How long `next` waits for an event.
const NEXT_PATIENCE: Duration = Duration::from_secs(20);
/// How many filters in clients' processes one explanation calls.
const MAX_QUESTIONS: usize = 8;

/// The event to explain. One that was really sent keeps IDL types that JSON lacks, such as enums and unions.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sample {
    Event(Box<EventRequest>),
    /// One that the channel holds for any consumer.
    Position(u64),
    DeadLetter(u64),
    /// The next that arrives within 20 s, of a type that fits this pattern.
    Next(String),
}

impl Sample {
    async fn event(self, resource: &Resource) -> Result<Event> {
        let channel = &resource.channel;
        if !matches!(self, Self::Event(_)) {
            resource.check_reads_events()?;
        }
        let position = match self {
            Self::Event(request) => {
                let event = request.encode(channel.broker())?;
                return Ok(channel.broker().as_published(event));
            }
            Self::Next(pattern) => return next(resource, &EventType::parse(&pattern)).await,
            Self::Position(position) => position,
            Self::DeadLetter(id) => channel.inspect(|view| dead_letters::find(view, id))?.position,
        };
        let gone =
            format!("the channel holds no event at {position}; `cosnotify client browse` shows a queue");
        channel.fetch(position).await?.ok_or_else(|| ApiError::not_found(gone))
    }
}

async fn next(resource: &Resource, pattern: &EventType) -> Result<Event> {
    let mut tap = resource.channel.tap();
    let arrival = async {
        loop {
            let event = match tap.recv().await {
                Ok(tapped) => tapped.event,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return Err(Error::Gone.into()),
            };
            let names = crate::cdr::event_names(&event);
            if pattern.matches(&names.domain, &names.type_name) {
                return Ok(event.clone());
            }
        }
    };
    let shutdown = &resource.operator.caller.connection.shutdown;
    let arrived = tokio::time::timeout(NEXT_PATIENCE, shutdown.run_until_cancelled(arrival)).await;
    arrived.ok().flatten().unwrap_or_else(|| {
        let message = format!("no such event reached the channel in {} s", NEXT_PATIENCE.as_secs());
        Err(ApiError::new(Code::NoEvent, message))
    })
}

#[derive(Serialize, ToSchema)]
pub(super) struct Explained {
    /// Whether a consumer would be given the event, or a supplier's would go on into the channel.
    passes: bool,
    /// The verdict in a sentence.
    summary: String,
    /// How the admin's filters join the proxy's: `AND` or `OR`.
    operator: &'static str,
    rules: Vec<FilterView>,
    /// What mapping filters give it.
    priority: Option<i16>,
    lifetime_seconds: Option<f64>,
    warnings: Vec<String>,
    event: EventView,
}

/// Takes an event through a client's subscriptions and filters as they stand, and delivers nothing.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients/{client}/explain", operation_id = "explain",
    request_body = Sample, responses((status = 200, body = Explained)))]
pub(super) async fn explain(
    resource: Resource,
    JsonBody(sample): JsonBody<Sample>,
) -> Result<Json<Explained>> {
    let (channel, uid, event) = (&resource.channel, resource.object.uid, sample.event(&resource).await?);
    let (record, selector, mut warnings, now) = channel.inspect(|view| {
        let (record, selector) = (view.proxy(uid)?, view.selector(uid)?);
        let mut warnings = warnings::of_client(view, record, &selector);
        warnings.extend(warnings::of_the_moment(record, &view.proxy_status(uid)?, &view.status()));
        Ok::<_, Error>((record.clone(), selector, warnings, view.now.utc))
    })?;
    let mut answers = Vec::new();
    let mapped = loop {
        let question =
            match channel.broker().run_filters(&event, |subject| selector.evaluate(&subject, &answers)) {
                Verdict::Pass(mapped) => break Some(mapped),
                Verdict::Reject => break None,
                Verdict::Ask(question) => question,
            };
        let answer = match answers.len() < MAX_QUESTIONS {
            true => channel.ask_filter(&question, &event).await.map_err(|failure| failure.name),
            false => Err("there are too many to ask".to_owned()),
        };
        if let Err(cause) = &answer {
            let peer = &question.filter.address;
            warnings.push(format!(
                "The filter at {peer} gave no answer ({cause}). A real event would wait for one."
            ));
        }
        answers.push((question, answer.unwrap_or_default()));
    };
    let rules = long_work_if(true, || {
        describe_selector(&selector, Some(Trial { subject: &Subject::new(&event, now), answers: &answers }))
    });
    warnings.extend(warnings::of_encoding(&record, &event));
    warnings.extend(warnings::of_event(&record, &event, &rules, mapped.is_some(), now));
    let (passes, Mapped { priority, lifetime }) =
        (mapped.is_some() && record.connected, mapped.unwrap_or_default());
    let outcome = match (record.kind.side(), passes) {
        (Side::Consumer, true) => "The client would get this event",
        (Side::Consumer, false) => "The client would not get this event",
        (Side::Supplier, true) => "This event would go on into the channel",
        (Side::Supplier, false) => "This event would be stopped at the client's proxy",
    };
    let cause =
        if record.connected { cause(&selector, &rules, passes) } else { "its proxy is not connected" };
    Ok(Json(Explained {
        passes,
        summary: format!("{outcome}: {cause}."),
        operator: operator_name(selector.operator),
        rules,
        priority,
        lifetime_seconds: lifetime.map(seconds),
        warnings,
        event: EventView::of(&event),
    }))
}

fn cause(selector: &Selector, rules: &[FilterView], passes: bool) -> &'static str {
    // `None` where there are no such rules, or none was asked.
    let verdict =
        |holder| rules.iter().filter(|one| one.holder == holder).filter_map(|one| one.matched).max();
    let [subscribed, admin, own] = [Holder::Subscriptions, Holder::Admin, Holder::Proxy].map(verdict);
    match (passes, admin, own) {
        (false, ..) if subscribed == Some(false) => "none of its subscriptions matches",
        (false, Some(false), Some(false)) => "no filter on its admin or its proxy matches",
        (false, Some(false), _) => "no filter on its admin matches",
        (false, ..) => "no filter on its proxy matches",
        (true, Some(true), Some(true)) => "filters on both its admin and its proxy match",
        (true, Some(true), _) => "a filter on its admin matches",
        (true, _, Some(true)) => "a filter on its proxy matches",
        _ if selector.operator == Operator::Or
            && selector.admin_filters.len() + selector.own_filters.len() > 0 =>
        {
            "under OR, the side without filters passes everything"
        }
        _ if subscribed == Some(true) => "one of its subscriptions matches",
        _ => "it has no filters",
    }
}
