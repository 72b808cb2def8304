//! A backup of the store while it is in use.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures_util::TryStreamExt;

use super::operator::{Action, Operator, Result};

/// Streams a consistent backup for `cosnotify store restore`. If the store fails, the response breaks off.
#[utoipa::path(get, path = "/v1/backup", operation_id = "back_up",
    responses((status = 200, content_type = "application/octet-stream")))]
pub(super) async fn back_up(operator: Operator) -> Result<impl IntoResponse> {
    // It changes nothing, but it holds every event and the secret of the object keys.
    let action = Action { name: "begin_backup", ..Action::default() };
    let pieces = operator.change(action, async { Ok(operator.broker.store().backup()) }).await?;
    let pieces = pieces.inspect_err(|cause| tracing::warn!(%cause, "a backup broke off"));
    Ok(([(CONTENT_TYPE, "application/octet-stream")], Body::from_stream(pieces)))
}
