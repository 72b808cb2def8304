//! A channel's admins.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::clients::Role;
use super::names::{SIDES, admin_id};
use super::operator::{Resource, Result};
use super::page::{Page, Paging};
use crate::broker::Inspection;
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
    fn of(view: Inspection<'_>, uid: Uid) -> Option<Self> {
        let admin = view.admin(uid).ok()?;
        Some(Self {
            id: admin_id(admin.side, admin.id),
            role: admin.side.into(),
            name: admin.name.clone(),
            owner: admin.owner.clone(),
            operator: operator_name(admin.operator),
            filters: admin.rules.filters.len(),
            clients: view.proxies_of(uid).ok()?.count(),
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
    Resource { channel, .. }: Resource,
    Query(Selection { role }): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Json<Page<AdminView>> {
    let sides = SIDES.into_iter().filter(|&side| role.is_none_or(|role| role == side.into()));
    let uids: Vec<_> =
        channel.inspect(|view| sides.flat_map(|side| view.admins(side)).map(|admin| admin.uid).collect());
    Json(paging.of(uids, |uid| channel.inspect(|view| AdminView::of(view, uid))))
}

/// One admin.
#[utoipa::path(get, path = "/v1/channels/{channel}/admins/{admin}", operation_id = "show_admin",
    responses((status = 200, body = AdminView)))]
pub(super) async fn show(Resource { channel, object, .. }: Resource) -> Result<Json<AdminView>> {
    Ok(Json(channel.inspect(|view| AdminView::of(view, object.uid)).ok_or(crate::broker::Error::Gone)?))
}

/// Destroys an admin with its clients.
#[utoipa::path(delete, path = "/v1/channels/{channel}/admins/{admin}", operation_id = "destroy_admin",
    responses((status = 204)))]
pub(super) async fn destroy(resource: Resource) -> Result<StatusCode> {
    let (channel, uid) = (&resource.channel, resource.object.uid);
    let destruction = async {
        if channel.inspect(|view| view.admin(uid).map(|admin| admin.id))? == 0 {
            return Err(ApiError::bad_request("a default admin goes only with its channel"));
        }
        Ok(channel.administer().destroy_admin(uid).await?)
    };
    resource.change("destroy_admin", "", destruction).await.map(|()| StatusCode::NO_CONTENT)
}
