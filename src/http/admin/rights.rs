//! What the caller may do, so that a program offers nothing that would be refused.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::operator::{Operator, Result};
use crate::access::{Right, Scope};
use crate::http::request::Query;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// A channel's id or name. The whole service unless it is given.
    channel: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Rights {
    observe: bool,
    /// It also shows the contents of events.
    subscribe: bool,
    /// It includes every other right.
    administer: bool,
    /// Whether there is any name under which the caller may create a channel.
    create_channels: bool,
}

/// The caller's rights at this moment.
#[utoipa::path(get, path = "/v1/rights", operation_id = "show_rights", params(Selection),
    responses((status = 200, body = Rights)))]
pub(super) async fn show(
    operator: Operator,
    Query(Selection { channel }): Query<Selection>,
) -> Result<Json<Rights>> {
    operator.channels(None)?;
    let label = channel.map(|key| operator.broker.label_for(&key));
    let holds = |right| operator.allows(right, label.as_deref().map_or(Scope::SERVICE, Scope::channel));
    Ok(Json(Rights {
        observe: holds(Right::Observe),
        subscribe: holds(Right::Subscribe),
        administer: holds(Right::Administer),
        create_channels: operator.caller.principal.administers_some_channel(),
    }))
}
