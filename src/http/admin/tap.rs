//! Watching a channel's events without being one of its consumers.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use utoipa::{IntoParams, ToSchema};

use super::events::EventView;
use super::figures::timestamp;
use super::names::client_id;
use super::operator::{Resource, Result};
use crate::access::{Right, Scope};
use crate::broker::{Error, Tapped};
use crate::filter::{Constraint, Subject};
use crate::http::request::Query;
use crate::model::{EventType, Side};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// `DOMAIN/TYPE`, where `*` stands for anything.
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// A constraint.
    filter: Option<String>,
    /// With `true` the stream begins with an empty line. Firefox shows no answer until its body has begun.
    greet: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct TappedView {
    at: String,
    /// Unknown if it has gone already.
    supplier: Option<String>,
    supplier_name: Option<String>,
    #[serde(flatten)]
    event: EventView,
}

struct Tap {
    resource: Resource,
    events: Receiver<Tapped>,
    wanted: Constraint,
}

impl Tap {
    /// `None` once the channel, the service or the caller's right is gone.
    async fn next_line(&mut self) -> Option<String> {
        let Self { resource: Resource { operator, channel, .. }, events, wanted } = self;
        let label = channel.label();
        loop {
            let received = tokio::select! {
                biased;
                _ = operator.caller.principal.revoked(Right::Subscribe, Scope::channel(&label)) => return None,
                () = operator.caller.connection.shutdown.cancelled() => return None,
                received = events.recv() => received,
            };
            let Tapped { event, supplier, at } = match received {
                Ok(tapped) => tapped,
                Err(RecvError::Lagged(missed)) => return Some(json!({ "missed": missed }).to_string()),
                Err(RecvError::Closed) => return None,
            };
            if wanted.matches(&Subject::new(&event, at)) {
                let known = channel.inspect(|view| {
                    let record = view.proxy(supplier).ok()?;
                    Some((client_id(Side::Supplier, record.admin, record.id), record.name.clone()))
                });
                let (supplier, name) = known.unzip();
                let (at, supplier_name, event) = (timestamp(at), name.flatten(), EventView::of(&event));
                return Some(json!(TappedView { at, supplier, supplier_name, event }).to_string());
            }
        }
    }
}

/// Streams each event that the channel accepts, a JSON object a line, also those that suppliers' filters then
/// stop. Nobody waits for a slow reader: it gets `{"missed": N}`. It needs the right to subscribe too.
#[utoipa::path(get, path = "/v1/channels/{channel}/tap", operation_id = "tap_channel", params(Selection),
    responses((status = 200, body = TappedView, content_type = "application/x-ndjson")))]
pub(super) async fn tap(resource: Resource, Query(selection): Query<Selection>) -> Result<impl IntoResponse> {
    resource.check_reads_events()?;
    let types = selection.event_type.iter().map(|pattern| EventType::parse(pattern)).collect();
    let wanted = Constraint::compile(types, selection.filter.unwrap_or_default())
        .map_err(|cause| Error::InvalidConstraint { index: 0, cause })?;
    let tap = Tap { events: resource.channel.tap(), resource, wanted };
    let lines = stream::unfold(tap, async |mut tap| Some((tap.next_line().await? + "\n", tap)));
    let lines = stream::iter(selection.greet.filter(|&wanted| wanted).map(|_| "\n".to_owned())).chain(lines);
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines.map(Ok::<_, Infallible>))))
}
