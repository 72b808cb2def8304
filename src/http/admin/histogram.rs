//! How a channel's history is spread over time.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::{IntoParams, ToSchema};

use super::figures::timestamp;
use super::operator::{Resource, Result};
use super::past::reader;
use crate::http::error::ApiError;
use crate::http::past::{Period, Wanted, read_continuation, write_continuation};
use crate::http::request::{Query, duration};
use crate::model::{TimeT, Utc};

/// An answer ends once it has taken this long, or has this many steps.
const LONGEST_COUNT: Duration = Duration::from_millis(250);
const MAX_STEPS: usize = 1_000;
const DEFAULT_STEP: Duration = Duration::from_secs(60);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Steps {
    /// The length of a step, at least `1ms`; `1m` unless it is given. Steps are counted from 1970.
    step: Option<String>,
    /// The `next` of the answer before.
    start: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Histogram {
    /// Those that have events, oldest first. The following answer may add to the last.
    steps: Vec<Step>,
    /// The `start` of the following answer, if a part of the period is yet to be counted.
    next: Option<String>,
    /// A part of the period is no longer kept.
    incomplete: bool,
}

#[derive(Serialize, ToSchema)]
struct Step {
    since: String,
    events: u64,
}

/// Counts the matching events of a period in steps of time. It needs the right to subscribe too.
#[utoipa::path(get, path = "/v1/channels/{channel}/history/counts", operation_id = "count_history",
    params(Period, Wanted, Steps), responses((status = 200, body = Histogram)))]
pub(super) async fn count(
    resource: Resource,
    Query(period): Query<Period>,
    Query(wanted): Query<Wanted>,
    Query(Steps { step, start }): Query<Steps>,
) -> Result<Json<Histogram>> {
    let (reader, range) = (reader(&resource, &wanted.subscriptions())?, period.history()?);
    let step = duration("step", step.as_deref())?.unwrap_or(DEFAULT_STEP);
    if step < Duration::from_millis(1) {
        return Err(ApiError::bad_request("step: it must be at least 1ms"));
    }
    let (step, began, mut next) = (TimeT::from(step).0, Instant::now(), read_continuation(start.as_deref())?);
    let (mut counts, mut incomplete) = (BTreeMap::<u64, u64>::new(), false);
    loop {
        let batch = reader.read(range, next, MAX_STEPS).await?;
        for event in &batch.events {
            *counts.entry(event.arrival.0.saturating_sub(Utc::UNIX_EPOCH.0) / step).or_default() += 1;
        }
        (next, incomplete) = (batch.next, incomplete || batch.is_incomplete);
        if next.is_none() || counts.len() >= MAX_STEPS || began.elapsed() >= LONGEST_COUNT {
            break;
        }
    }
    let describe = |(index, events)| Step { since: timestamp(Utc(Utc::UNIX_EPOCH.0 + index * step)), events };
    let steps = counts.into_iter().map(describe).collect();
    Ok(Json(Histogram { steps, next: next.map(write_continuation), incomplete }))
}
