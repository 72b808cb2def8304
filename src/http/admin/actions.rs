//! What operators have done.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::figures::timestamp;
use super::operator::{Operator, Result};
use super::page::{Page, Paging, Search};
use crate::access::{Right, Scope};
use crate::broker::Action;
use crate::http::request::Query;
use crate::model::Utc;

#[derive(Serialize, ToSchema)]
pub(super) struct ActionView {
    at: String,
    user: Option<String>,
    /// The address of the request.
    from: String,
    #[schema(example = "set_qos")]
    action: String,
    channel: Option<u32>,
    /// As it was then.
    channel_name: Option<String>,
    object: Option<String>,
    detail: Option<String>,
    /// `done`, `interrupted`, or the error.
    outcome: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// A channel's id, or its name at the time.
    channel: Option<String>,
    /// Part of the user, the action, the object, the detail or the outcome.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    search: Search,
}

/// The last 10,000 changes that operators made or tried, the newest first.
#[utoipa::path(get, path = "/v1/actions", operation_id = "list_actions", params(Selection, Paging),
    responses((status = 200, body = Page<ActionView>)))]
pub(super) async fn list(
    operator: Operator,
    Query(Selection { channel, search }): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ActionView>>> {
    operator.channels(None)?;
    let is_shown = |one: &&Action| {
        let is_named = |key: &String| {
            one.channel_name.as_ref() == Some(key) || one.channel.is_some() && one.channel == key.parse().ok()
        };
        let texts = [
            one.user.as_ref(),
            Some(&one.action),
            one.object.as_ref(),
            one.detail.as_ref(),
            Some(&one.outcome),
        ];
        operator.allows(Right::Observe, one.channel_name.as_deref().map_or(Scope::SERVICE, Scope::channel))
            && channel.as_ref().is_none_or(is_named)
            && search.finds(texts.map(|text| text.map(String::as_str)))
    };
    let describe = |one: &Action| {
        let Action { at, user, from, action, channel, channel_name, object, detail, outcome } = one.clone();
        Some(ActionView {
            at: timestamp(Utc(at)),
            user,
            from,
            action,
            channel,
            channel_name,
            object,
            detail,
            outcome,
        })
    };
    Ok(Json(operator.broker.actions(|recent| paging.of(recent.iter().filter(is_shown), describe))))
}
