//! Clients: the CORBA proxies and the native and HTTP client states of a channel.

pub(super) mod control;
pub(super) mod list;
pub(super) mod sessions;
mod view;

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use self::sessions::SessionView;
pub(super) use self::view::{ClientView, Role};
use super::explain::{FilterView, describe_gate, traps};
use super::operator::{Result, Target};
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
        channel.read(|state, now| {
            let (record, status, gate) =
                (state.proxy_record(uid)?, state.proxy_status(uid, now)?, state.gate(uid)?);
            let offers = record.rules.types.listed().filter(|_| record.kind.side() == Side::Supplier);
            Ok(Self {
                open_sessions: status
                    .sessions
                    .iter()
                    .map(|one| SessionView::of(state, &status, one))
                    .collect(),
                offers: offers.take(MAX_OFFERS_SHOWN).map(ToString::to_string).collect(),
                rules: describe_gate(&gate, None),
                warnings: traps::of_client(state, record, &gate),
                summary: ClientView::of(state, record, status),
            })
        })
    }
}

/// One client, with its sessions, subscriptions and filters.
#[utoipa::path(get, path = "/v1/channels/{channel}/clients/{client}", operation_id = "show_client",
    responses((status = 200, body = ClientDetail)))]
pub(super) async fn show(target: Target) -> Result<Json<ClientDetail>> {
    ClientDetail::of(&target.channel, target.object.uid).map(Json)
}
