//! A channel's history and current state, a page at a time.

use axum::Extension;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use super::api::Api;
use super::caller::{Caller, group_of};
use super::connection::Cut;
use super::error::ApiError;
use super::pull::Part;
use super::render::{Delivered, Format, Style};
use super::request::{Path, Query};
use super::settings::SubscriptionRequest;
use crate::broker::{Continuation, PastBatch, PastRange, PastReader, long_work_if};
use crate::data::Integers;
use crate::model::{StartFrom, Subscription};

const DEFAULT_EVENTS: usize = 100;
const MAX_PAST_EVENTS: usize = 10_000;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Period {
    /// A time, a duration ago such as `15m`, or a position. The oldest event unless it is given.
    since: Option<String>,
    /// The same for the last event.
    until: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Wanted {
    /// A pattern such as `Plant/*`.
    r#type: Option<String>,
    /// A constraint such as `$severity > 2`.
    filter: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    start: Option<String>,
    /// The most events to return; 100 unless given.
    limit: Option<usize>,
    format: Option<Format>,
    /// With `text`, 64-bit integers are written as strings.
    int64: Option<Integers>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Membership {
    /// The client group whose rights apply; `transient` unless given.
    group: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what `Paging::answer` writes")]
pub(super) struct PastPage {
    /// Oldest first. There may be none although more follow.
    events: Vec<Delivered>,
    /// The `start` of the following page, if there is one.
    next: Option<String>,
    /// A part of the period is no longer kept.
    incomplete: bool,
}

pub(super) const ALL_STATE: PastRange = PastRange { from: StartFrom::State, until: StartFrom::Now };

impl Period {
    pub fn range(&self) -> Result<PastRange, ApiError> {
        let from = self.since.as_deref().map_or(Ok(StartFrom::Oldest), str::parse);
        let from = from.map_err(|cause| ApiError::bad_request(format!("since: {cause}")))?;
        let until = StartFrom::read_end(self.until.as_deref().unwrap_or_default(), from);
        Ok(PastRange {
            from,
            until: until.map_err(|cause| ApiError::bad_request(format!("until: {cause}")))?,
        })
    }

    /// For a route that is about the history alone.
    pub fn history(&self) -> Result<PastRange, ApiError> {
        let range = self.range()?;
        if range.from == StartFrom::State {
            Err(ApiError::bad_request("since: the state has a route of its own"))
        } else {
            Ok(range)
        }
    }
}

impl Wanted {
    pub fn subscriptions(self) -> Vec<Subscription> {
        let Self { r#type, filter } = self;
        let is_stated = r#type.is_some() || filter.is_some();
        Vec::from_iter(is_stated.then(|| Subscription::from(&SubscriptionRequest { r#type, filter })))
    }
}

pub(super) fn read_continuation(start: Option<&str>) -> Result<Option<Continuation>, ApiError> {
    let read =
        |text: &str| text.split_once('-').and_then(|(next, end)| next.parse().ok().zip(end.parse().ok()));
    let unreadable = || ApiError::bad_request("start must be the `next` of an earlier page");
    start.map(|text| read(text).ok_or_else(unreadable)).transpose()
}

pub(super) fn write_continuation((next, end): Continuation) -> String {
    format!("{next}-{end}")
}

impl Paging {
    pub async fn answer(
        &self,
        reader: &PastReader,
        range: PastRange,
        cut: &Cut,
    ) -> Result<Response, ApiError> {
        let limit = self.limit.unwrap_or(DEFAULT_EVENTS).clamp(1, MAX_PAST_EVENTS);
        let PastBatch { events, next, is_incomplete, mut charge } =
            reader.read(range, read_continuation(self.start.as_deref())?, limit).await?;
        let style = Style::wanted(self.format, self.int64, &HeaderMap::new());
        let shown: Vec<_> =
            long_work_if(events.iter().map(|one| one.event.size()).sum::<usize>() > 64 << 10, || {
                events
                    .iter()
                    .map(|one| {
                        style
                            .event(one, reader.channel())
                            .unwrap_or_else(|cause| style.undecodable(one, &cause))
                    })
                    .collect()
            });
        let next = json!(next.map(write_continuation));
        let text =
            format!(r#"{{"events":[{}],"next":{next},"incomplete":{is_incomplete}}}"#, shown.join(","));
        charge.resize(text.len());
        charge.cuts(&cut.0);
        Ok(([(CONTENT_TYPE, "application/json")], Bytes::from_owner(Part { text, _charge: Some(charge) }))
            .into_response())
    }
}

/// A reader for the channel in the path, within the caller's rights.
pub(super) struct Reader(PastReader, Cut);

impl axum::extract::FromRequestParts<Api> for Reader {
    type Rejection = ApiError;

    async fn from_request_parts(
        request: &mut axum::http::request::Parts,
        api: &Api,
    ) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(request, api).await?;
        let Path::<String>(channel) = Path::from_request_parts(request, api).await?;
        let Query(Membership { group }) = Query::from_request_parts(request, api).await?;
        let Query::<Wanted>(wanted) = Query::from_request_parts(request, api).await?;
        let Extension(cut) = Extension::from_request_parts(request, api).await.map_err(ApiError::internal)?;
        let (group, wanted) = (group_of(group, None), wanted.subscriptions());
        Ok(Self(api.broker.past_reader(&caller.principal, &channel, &group, &wanted).await?, cut))
    }
}

/// The events that the channel accepted in a period.
#[utoipa::path(get, path = "/v1/channels/{channel}/history", operation_id = "read_history",
    params(("channel" = String, Path), Period, Wanted, Paging, Membership), responses((status = 200, description = "A page", body = PastPage)))]
pub(super) async fn history(
    Reader(reader, cut): Reader,
    Query(period): Query<Period>,
    Query(paging): Query<Paging>,
) -> Result<Response, ApiError> {
    paging.answer(&reader, period.history()?, &cut).await
}

/// The newest event of each key.
#[utoipa::path(get, path = "/v1/channels/{channel}/state", operation_id = "read_state",
    params(("channel" = String, Path), Wanted, Paging, Membership), responses((status = 200, description = "A page", body = PastPage)))]
pub(super) async fn state(
    Reader(reader, cut): Reader,
    Query(paging): Query<Paging>,
) -> Result<Response, ApiError> {
    paging.answer(&reader, ALL_STATE, &cut).await
}
