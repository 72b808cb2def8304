//! A consumer's queue.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::events::{HeldEvent, MAX_PAGE_BYTES};
use super::figures::seconds;
use super::operator::{Resource, Result};
use super::page::{Page, Paging};
use crate::http::error::ApiError;
use crate::http::request::Query;
use crate::model::Side;

#[derive(Serialize, ToSchema)]
pub(super) struct QueuedView {
    #[serde(flatten)]
    held: HeldEvent,
    /// For this consumer, after its mapping filters.
    priority: i16,
    expires_in_seconds: Option<f64>,
    starts_in_seconds: Option<f64>,
}

/// The length of the client's queue, if it has one.
fn length(resource: &Resource) -> Result<u64> {
    let status = resource.channel.proxy_status(resource.object.uid)?;
    if status.label.kind.side() == Side::Supplier {
        return Err(ApiError::bad_request("that client is a supplier, and only consumers have queues"));
    }
    Ok(status.queued)
}

/// What waits for a consumer, in the order of arrival. Nothing is taken. It needs the right to subscribe too.
#[utoipa::path(get, path = "/v1/channels/{channel}/clients/{client}/queue", operation_id = "browse_queue",
    params(Paging), responses((status = 200, body = Page<QueuedView>)))]
pub(super) async fn browse(
    resource: Resource,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<QueuedView>>> {
    resource.check_reads_events()?;
    let (channel, uid, total) = (&resource.channel, resource.object.uid, length(&resource)?);
    let (mut page, mut bytes, mut read) = (Page { items: Vec::new(), total, next: None }, 0, Vec::new());
    let queued = channel.inspect(|view| view.browse(uid, paging.start(), paging.limit() + 1))?;
    for (index, one) in queued.into_iter().enumerate() {
        if index == paging.limit() || bytes > MAX_PAGE_BYTES {
            page.next = Some(one.position);
            break;
        }
        let Some(held) = HeldEvent::at(channel, one.position, &mut read).await? else { continue };
        bytes += held.event.bytes;
        let (expires_in_seconds, starts_in_seconds) =
            (one.expires_in.map(seconds), one.starts_in.map(seconds));
        page.items.push(QueuedView { held, priority: one.priority, expires_in_seconds, starts_in_seconds });
    }
    Ok(Json(page))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Purged {
    purged: u64,
}

/// Drops what is in a consumer's queue now, and counts it as `purged`. Events in flight stay.
#[utoipa::path(delete, path = "/v1/channels/{channel}/clients/{client}/queue", operation_id = "purge_queue",
    responses((status = 200, body = Purged)))]
pub(super) async fn purge(resource: Resource) -> Result<Json<Purged>> {
    let detail = format!("{} events", length(&resource)?);
    let change = async { Ok(resource.channel.administer().purge(resource.object.uid).await?) };
    Ok(Json(Purged { purged: resource.change("purge_queue", detail, change).await? }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct SkippedView {
    bytes: u64,
    /// The id of the dead letter that it has become. A volatile event is not kept.
    dead_letter: Option<u64>,
}

/// Moves the event that a consumer is being sent, or would be sent next, to the dead letters.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients/{client}/skip", operation_id = "skip_event",
    responses((status = 200, body = SkippedView)))]
pub(super) async fn skip(resource: Resource) -> Result<Json<SkippedView>> {
    let detail = format!("of {} events", length(&resource)?);
    let change = async {
        let skipped = resource.channel.administer().skip(resource.object.uid).await?;
        skipped.ok_or_else(|| ApiError::not_found("no event is waiting for that client"))
    };
    let skipped = resource.change("skip_event", detail, change).await?;
    Ok(Json(SkippedView { bytes: skipped.bytes, dead_letter: skipped.dead_letter }))
}
