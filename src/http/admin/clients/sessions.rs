//! The sessions of native and HTTP clients.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::list::{mentions, scan};
use crate::broker::{Error, Inspection, ProxyStatus, SessionStatus};
use crate::http::admin::figures::seconds;
use crate::http::admin::names::{client_id, with_hint};
use crate::http::admin::operator::{Operator, Resource, Result};
use crate::http::admin::page::{Page, Paging, Search};
use crate::http::error::ApiError;
use crate::http::request::{Path, Query};
use crate::model::Flow;

#[derive(Serialize, ToSchema)]
pub(in crate::http::admin) struct SessionView {
    channel: u32,
    channel_name: Option<String>,
    client: String,
    client_name: Option<String>,
    id: u64,
    /// The connection service that it came through.
    service: String,
    address: String,
    /// `push` or `pull`.
    flow: &'static str,
    age_seconds: f64,
    in_flight: usize,
    /// How soon MaxInactivityInterval ends it.
    left_seconds: Option<f64>,
}

impl SessionView {
    pub fn of(
        view: Inspection<'_>,
        ProxyStatus { label, .. }: &ProxyStatus,
        session: &SessionStatus,
    ) -> Self {
        Self {
            channel: label.channel,
            channel_name: view.channel().name.clone(),
            client: client_id(label.kind.side(), label.admin, label.proxy),
            client_name: label.name.clone(),
            id: session.id,
            service: session.info.service.to_string(),
            address: session.info.address.to_string(),
            flow: if session.info.flow == Flow::Push { "push" } else { "pull" },
            age_seconds: seconds(session.age),
            in_flight: session.in_flight,
            left_seconds: session.idles_out.map(seconds),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(in crate::http::admin) struct Selection {
    /// A channel's id or name.
    channel: Option<String>,
    /// Part of the client's id, name, application, group, owner, kind or address.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    search: Search,
}

/// The open sessions of native and HTTP clients.
#[utoipa::path(get, path = "/v1/sessions", operation_id = "list_sessions", params(Selection, Paging),
    responses((status = 200, body = Page<SessionView>)))]
pub(in crate::http::admin) async fn list(
    operator: Operator,
    Query(Selection { channel, search }): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<SessionView>>> {
    let (channels, mut found) = (operator.channels(channel.as_deref())?, Vec::new());
    scan(&channels, |channel, record, status| {
        if !status.sessions.is_empty() && mentions(&search, record, status) {
            found.extend(status.sessions.iter().map(|one| (channel, record.uid, one.id)));
        }
    })
    .await;
    Ok(Json(paging.of(found, |(channel, uid, id)| {
        channel.inspect(|view| {
            let status = view.proxy_status(uid).ok()?;
            Some(SessionView::of(view, &status, status.sessions.iter().find(|one| one.id == id)?))
        })
    })))
}

#[derive(Deserialize)]
pub(in crate::http::admin) struct Which {
    session: u64,
}

/// Ends one session by force. What it had not acknowledged is delivered again.
#[utoipa::path(delete, path = "/v1/channels/{channel}/clients/{client}/sessions/{session}",
    operation_id = "disconnect_session", responses((status = 204)))]
pub(in crate::http::admin) async fn disconnect(
    resource: Resource,
    Path(Which { session }): Path<Which>,
) -> Result<StatusCode> {
    let change = async {
        match resource.channel.administer().disconnect_session(resource.object.uid, session).await {
            Err(Error::Gone | Error::WrongKind) => Err(with_hint(
                ApiError::not_found(format!("the client has no session {session}")),
                "session list",
            )),
            other => Ok(other?),
        }
    };
    resource.change("disconnect_session", session, change).await.map(|()| StatusCode::NO_CONTENT)
}
