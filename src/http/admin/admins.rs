//! A channel's admins.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::clients::Role;
use super::names::{SIDES, admin_id};
use super::operator::{Result, Target};
use super::page::{Page, Paging};
use crate::broker::ChannelState;
use crate::http::error::ApiError;
use crate::http::request::Query;
use crate::model::{Operator, Uid};

#[derive(Serialize, ToSchema)]
pub(super) struct AdminView {
    #[schema(example = "c0")]
    id: String,
    role: Role,
    name: Option<String>,
    owner: Option<String>,
    /// How its filters join those of its proxies: `AND` or `OR`.
    operator: &'static str,
    filters: usize,
    clients: usize,
}

impl AdminView {
    fn of(state: &ChannelState, uid: Uid) -> Option<Self> {
        let admin = state.admin(uid).ok()?;
        Some(Self {
            id: admin_id(admin.side, admin.id),
            role: admin.side.into(),
            name: admin.name.clone(),
            owner: admin.owner.clone(),
            operator: operator_name(admin.operator),
            filters: admin.rules.filters.len(),
            clients: state.proxy_uids_of(uid).len(),
        })
    }
}

pub(super) fn operator_name(operator: Operator) -> &'static str {
    if operator == Operator::And { "AND" } else { "OR" }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    #[param(inline)]
    role: Option<Role>,
}

/// A channel's admins, those of suppliers first.
#[utoipa::path(get, path = "/v1/channels/{channel}/admins", operation_id = "list_admins",
    params(Selection, Paging), responses((status = 200, body = Page<AdminView>)))]
pub(super) async fn list(
    Target { channel, .. }: Target,
    Query(Selection { role }): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Json<Page<AdminView>> {
    let sides = SIDES.into_iter().filter(|&side| role.is_none_or(|role| role == side.into()));
    let uids: Vec<_> =
        channel.read(|state, _| sides.flat_map(|side| state.admins(side)).map(|admin| admin.uid).collect());
    Json(paging.of(uids, |uid| channel.read(|state, _| AdminView::of(state, uid))))
}

/// One admin.
#[utoipa::path(get, path = "/v1/channels/{channel}/admins/{admin}", operation_id = "show_admin",
    responses((status = 200, body = AdminView)))]
pub(super) async fn show(Target { channel, object, .. }: Target) -> Result<Json<AdminView>> {
    Ok(Json(channel.read(|state, _| AdminView::of(state, object.uid)).ok_or(crate::broker::Error::Gone)?))
}

/// Destroys an admin with its clients.
#[utoipa::path(delete, path = "/v1/channels/{channel}/admins/{admin}", operation_id = "destroy_admin",
    responses((status = 204)))]
pub(super) async fn destroy(target: Target) -> Result<StatusCode> {
    let (channel, uid) = (&target.channel, target.object.uid);
    let destruction = async {
        if channel.read(|state, _| state.admin(uid).map(|admin| admin.id))? == 0 {
            return Err(ApiError::bad_request("a default admin goes only with its channel"));
        }
        Ok(channel.destroy_admin(uid).await?)
    };
    target.change("destroy_admin", "", destruction).await.map(|()| StatusCode::NO_CONTENT)
}
