//! Clients: the CORBA proxies and the native and HTTP client states of a channel.

pub(super) mod control;
pub(super) mod list;
pub(super) mod sessions;
mod view;
pub(super) mod webhooks;

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use self::sessions::SessionView;
pub(super) use self::view::{ClientView, Role};
use super::explain::{FilterView, describe_selector, warnings};
use super::operator::{Resource, Result};
use crate::broker::Channel;
use crate::model::{Side, Uid};

/// A client may offer far more types than anybody reads.
const MAX_OFFERS_SHOWN: usize = 200;

#[derive(Serialize, ToSchema)]
pub(super) struct ClientDetail {
    #[serde(flatten)]
    summary: ClientView,
    open_sessions: Vec<SessionView>,
    /// The types that a supplier has announced.
    offers: Vec<String>,
    /// Its subscriptions, the filters of its admin and its own, and its mapping filters.
    rules: Vec<FilterView>,
    /// Settings that are unlikely to do what was meant.
    warnings: Vec<String>,
}

impl ClientDetail {
    pub fn of(channel: &Channel, uid: Uid) -> Result<Self> {
        channel.inspect(|view| {
            let (record, status, selector) = (view.proxy(uid)?, view.proxy_status(uid)?, view.selector(uid)?);
            let offers = record.rules.types.listed().filter(|_| record.kind.side() == Side::Supplier);
            Ok(Self {
                open_sessions: status
                    .sessions
                    .iter()
                    .map(|one| SessionView::of(view, &status, one))
                    .collect(),
                offers: offers.take(MAX_OFFERS_SHOWN).map(ToString::to_string).collect(),
                rules: describe_selector(&selector, None),
                warnings: warnings::of_client(view, record, &selector),
                summary: ClientView::of(view, record, status),
            })
        })
    }
}

/// One client, with its sessions, subscriptions and filters.
#[utoipa::path(get, path = "/v1/channels/{channel}/clients/{client}", operation_id = "show_client",
    responses((status = 200, body = ClientDetail)))]
pub(super) async fn show(resource: Resource) -> Result<Json<ClientDetail>> {
    ClientDetail::of(&resource.channel, resource.object.uid).map(Json)
}
