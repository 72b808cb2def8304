//! Client groups.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::clients::LifeCycleName;
use super::names::with_hint;
use super::operator::{Action, Operator, Result};
use super::page::{Page, Paging};
use crate::access::{Right, Scope};
use crate::broker::Error;
use crate::http::error::ApiError;
use crate::http::request::{JsonBody, Path, Query};
use crate::model::{EventType, Group, LifeCycle, TimeT};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GroupSettings {
    life_cycle: LifeCycleName,
    /// Patterns of the types that its clients may publish; all unless they are given.
    publish: Option<Vec<String>>,
    /// The same for subscribing.
    subscribe: Option<Vec<String>>,
    /// The users who may join; everybody unless they are given.
    members: Option<Vec<String>>,
    /// How long a client may stay away, such as `7d`; for ever unless it is given.
    max_reconnect_duration: Option<String>,
}

impl GroupSettings {
    fn group(&self, name: &str) -> Result<Group> {
        let patterns = |texts: &Option<Vec<String>>| match texts {
            Some(texts) => texts.iter().map(|text| EventType::parse(text)).collect(),
            None => vec![EventType::wildcard()],
        };
        let bound = self.max_reconnect_duration.as_deref().map(humantime::parse_duration).transpose();
        let bound =
            bound.map_err(|cause| ApiError::bad_request(format!("max_reconnect_duration: {cause}")))?;
        Ok(Group {
            name: name.to_owned(),
            life_cycle: match self.life_cycle {
                LifeCycleName::ExplicitDestroy => LifeCycle::ExplicitDestroy,
                LifeCycleName::DestroyOnDisconnect => LifeCycle::DestroyOnDisconnect,
            },
            publish: patterns(&self.publish),
            subscribe: patterns(&self.subscribe),
            members: self.members.clone(),
            max_reconnect_duration: bound.map_or(TimeT(0), TimeT::from),
        })
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct GroupView {
    name: String,
    #[serde(flatten)]
    settings: GroupSettings,
}

impl GroupView {
    fn of(group: &Group) -> Self {
        let texts = |patterns: &[EventType]| Some(patterns.iter().map(pattern_text).collect());
        let bound = group.max_reconnect_duration.nonzero();
        let settings = GroupSettings {
            life_cycle: group.life_cycle.into(),
            publish: texts(&group.publish),
            subscribe: texts(&group.subscribe),
            members: group.members.clone(),
            max_reconnect_duration: bound.map(|bound| humantime::format_duration(bound.into()).to_string()),
        };
        Self { name: group.name.clone(), settings }
    }
}

/// The wildcard has many spellings, of which `/%ALL` is the least telling.
pub(super) fn pattern_text(pattern: &EventType) -> String {
    if pattern.is_wildcard() { "*/*".to_owned() } else { pattern.to_string() }
}

/// The client groups, by name.
#[utoipa::path(get, path = "/v1/groups", operation_id = "list_groups", params(Paging),
    responses((status = 200, body = Page<GroupView>)))]
pub(super) async fn list(operator: Operator, Query(paging): Query<Paging>) -> Result<Json<Page<GroupView>>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    Ok(Json(paging.of(operator.broker.groups(), |group| Some(GroupView::of(&group)))))
}

/// One client group.
#[utoipa::path(get, path = "/v1/groups/{name}", operation_id = "show_group",
    responses((status = 200, body = GroupView)))]
pub(super) async fn show(operator: Operator, Path(name): Path<String>) -> Result<Json<GroupView>> {
    operator.check(Right::Observe, Scope::SERVICE)?;
    let group = operator.broker.group(&name).ok_or(Error::NoSuchGroup(name));
    Ok(Json(GroupView::of(&*group.map_err(|error| with_hint(error.into(), "group list"))?)))
}

/// Creates or replaces a group. Its clients keep the life cycle that they were created with.
#[utoipa::path(put, path = "/v1/groups/{name}", operation_id = "declare_group", request_body = GroupSettings,
    responses((status = 200, body = GroupView)))]
pub(super) async fn declare(
    operator: Operator,
    Path(name): Path<String>,
    request: Result<JsonBody<GroupSettings>>,
) -> Result<Json<GroupView>> {
    operator.check(Right::Administer, Scope::SERVICE)?;
    let JsonBody(settings) = request?;
    let detail = serde_json::json!(settings).to_string();
    let action = Action { name: "declare_group", object: Some(&name), detail: Some(&detail), channel: None };
    operator
        .change(action, async { Ok(operator.broker.declare_group(settings.group(&name)?).await?) })
        .await?;
    show(operator, Path(name)).await
}

/// Removes a group, so that nobody can connect in it. A built-in one goes back to its defaults.
#[utoipa::path(delete, path = "/v1/groups/{name}", operation_id = "remove_group", responses((status = 204)))]
pub(super) async fn remove(operator: Operator, Path(name): Path<String>) -> Result<StatusCode> {
    let action = Action { name: "remove_group", object: Some(&name), ..Action::default() };
    let change = async {
        operator.broker.remove_group(&name).await.map_err(|error| with_hint(error.into(), "group list"))
    };
    operator.change(action, change).await.map(|()| StatusCode::NO_CONTENT)
}
