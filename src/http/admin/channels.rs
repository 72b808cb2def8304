//! Channels.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::figures::{EventCounts, timestamp};
use super::names::check_new_name;
use super::nodes::{admin_url, own_name};
use super::operator::{Action, Operator, Resource, Result};
use super::page::{Page, Paging, Search};
use super::past::PastView;
use super::status::Load;
use crate::access::{Capped, Right, Scope};
use crate::broker::{Channel, NewChannel};
use crate::http::error::ApiError;
use crate::http::request::{JsonBody, Query};
use crate::http::settings::Properties;
use crate::model::written::ChannelSettings;
use crate::model::{ChannelId, QosName};

#[derive(Serialize, ToSchema)]
pub(super) struct ChannelView {
    #[schema(value_type = u32)]
    id: ChannelId,
    name: Option<String>,
    /// In a cluster, the node that owns it.
    node: Option<String>,
    /// Whether an operator has moved it to that node, where it then stays whatever the load.
    pinned: bool,
    /// The admin API of its node, if that is another.
    admin_url: Option<String>,
    /// Absent while its node does not answer.
    #[serde(flatten)]
    local: Option<LocalChannel>,
}

#[derive(Serialize, ToSchema)]
struct LocalChannel {
    /// The user who made it.
    owner: Option<String>,
    created: String,
    /// What survives a restart: `events`, only its `clients`, or `nothing`.
    stores: &'static str,
    #[serde(flatten)]
    load: Load,
    #[serde(flatten)]
    past: PastView,
    events: EventCounts,
}

impl ChannelView {
    fn of(channel: &Channel) -> Self {
        let local = channel.inspect(|view| {
            let (record, status) = (view.channel(), view.status());
            LocalChannel {
                owner: record.owner.clone(),
                created: timestamp(record.created),
                stores: match view.is_stored() {
                    true if record.qos.is_on(QosName::EventReliability) => "events",
                    true => "clients",
                    false => "nothing",
                },
                load: Load::of([&status]),
                past: status.past.into(),
                events: status.counters.into(),
            }
        });
        let (name, node) = (channel.name().map(Into::into), own_name(channel.broker()).map(Into::into));
        let pinned = channel.broker().cluster_view().is_some_and(|view| view.is_pinned(channel.id()));
        Self { id: channel.id(), name, node, pinned, admin_url: None, local: Some(local) }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Selection {
    /// Part of a name.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    search: Search,
}

/// The channels, by id.
#[utoipa::path(get, path = "/v1/channels", operation_id = "list_channels", params(Selection, Paging),
    responses((status = 200, body = Page<ChannelView>)))]
pub(super) async fn list(
    operator: Operator,
    Query(Selection { search }): Query<Selection>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ChannelView>>> {
    let (here, cluster) = (operator.channels(None)?, operator.broker.cluster_view().unwrap_or_default());
    let mut names: BTreeMap<_, _> =
        cluster.channels.iter().map(|(&id, one)| (id, one.name.as_deref())).collect();
    names.extend(here.iter().map(|channel| (channel.id(), channel.name())));
    let found = names.into_iter().filter(|&(id, name)| {
        let label = name.map_or_else(|| id.to_string(), str::to_owned);
        operator.allows(Right::Observe, Scope::channel(&label)) && search.finds([Some(&*label)])
    });
    Ok(Json(paging.of(found, |(id, name)| {
        if let Ok(index) = here.binary_search_by_key(&id, Channel::id) {
            return Some(ChannelView::of(&here[index]));
        }
        let (owner, pinned) = (cluster.owner_of(id).map(|member| &*member.node), cluster.is_pinned(id));
        let (node, admin_url) = (owner.map(|node| node.name.clone()), owner.and_then(admin_url));
        Some(ChannelView { id, name: name.map(Into::into), node, pinned, admin_url, local: None })
    })))
}

/// One channel.
#[utoipa::path(get, path = "/v1/channels/{channel}", operation_id = "show_channel",
    responses((status = 200, body = ChannelView)))]
pub(super) async fn show(resource: Resource) -> Json<ChannelView> {
    Json(ChannelView::of(&resource.channel))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ChannelRequest {
    name: String,
    /// QoS and admin properties. Both reliabilities are Persistent unless they are given.
    #[serde(default)]
    qos: Properties,
}

/// Creates a named channel.
#[utoipa::path(post, path = "/v1/channels", operation_id = "create_channel", request_body = ChannelRequest,
    responses((status = 201, body = ChannelView)))]
pub(super) async fn create(
    operator: Operator,
    request: Result<JsonBody<ChannelRequest>>,
) -> Result<(StatusCode, Json<ChannelView>)> {
    // The right depends on the name. Without one, a caller that has no rights at all is told that first.
    let JsonBody(ChannelRequest { name, qos }) =
        request.or_else(|fault| operator.channels(None).and(Err(fault)))?;
    let detail = qos.to_string();
    let action =
        Action { name: "create_channel", channel: Some(&name), detail: Some(&detail), ..Action::default() };
    let creation = async {
        check_channel_name(&name)?;
        let (broker, principal) = (&operator.broker, &operator.caller.principal);
        let owner = principal.user();
        principal.check_cap(Capped::Channels, || owner.map_or(0, |user| broker.count_owned(None, user)))?;
        let ChannelSettings { qos, admin_properties } =
            ChannelSettings::of(qos.settings()?).persistent_by_default(broker.options().can_store);
        let (name, owner) = (Some(name.clone()), owner.map(str::to_owned));
        Ok(broker.create_channel(NewChannel { name, owner, qos, admin_properties }).await?)
    };
    Ok((StatusCode::CREATED, Json(ChannelView::of(&operator.change(action, creation).await?))))
}

fn check_channel_name(name: &str) -> Result<()> {
    match name.parse::<u64>() {
        Ok(_) => Err(ApiError::bad_request("a number stands for a channel's id, so it cannot be a name")),
        Err(_) => check_new_name(name),
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewName {
    name: String,
}

/// Names a channel that has no name, such as one that a CORBA client created.
#[utoipa::path(put, path = "/v1/channels/{channel}/name", operation_id = "name_channel", request_body = NewName,
    responses((status = 200, body = ChannelView)))]
pub(super) async fn give_name(
    resource: Resource,
    JsonBody(NewName { name }): JsonBody<NewName>,
) -> Result<Json<ChannelView>> {
    let change = async {
        // Rights go by name, so the channel would otherwise gain the clients of a name that is not the caller's.
        resource.operator.check(Right::Administer, Scope::channel(&name))?;
        check_channel_name(&name)?;
        match resource.channel.give_name(&name).await? {
            own if own == name => Ok(()),
            own => Err(ApiError::bad_request(format!(
                "the channel has the name {own:?}, and its clients rely on that"
            ))),
        }
    };
    resource.change("name_channel", &name, change).await?;
    Ok(Json(ChannelView::of(&resource.channel)))
}

/// Destroys a channel with its clients, events and dead letters.
#[utoipa::path(delete, path = "/v1/channels/{channel}", operation_id = "destroy_channel",
    responses((status = 204)))]
pub(super) async fn destroy(resource: Resource) -> Result<StatusCode> {
    resource.change("destroy_channel", "", async { Ok(resource.channel.destroy().await?) }).await?;
    Ok(StatusCode::NO_CONTENT)
}
