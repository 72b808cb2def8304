//! Creating, pausing and ending clients.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ClientDetail;
use crate::broker::{ClientRequest, Error};
use crate::http::admin::names::{check_new_name, with_hint};
use crate::http::admin::operator::{Resource, Result};
use crate::http::error::ApiError;
use crate::http::request::JsonBody;
use crate::http::settings::{Properties, SubscriptionRequest};
use crate::model::written::SharingName;
use crate::model::{Flow, Group, LifeCycle, Reason, Side, Subscription};

/// No subscription at all stands for one to everything.
pub(in crate::http::admin) fn subscriptions(requests: &[SubscriptionRequest]) -> Vec<Subscription> {
    let everything = [SubscriptionRequest::default()];
    if requests.is_empty() { &everything[..] } else { requests }.iter().map(Subscription::from).collect()
}

impl Resource {
    /// Begins a request for a client whose session is this call.
    pub(in crate::http::admin) fn client_request(&self, side: Side, name: String) -> ClientRequest {
        let session = self.operator.caller.session_info(Flow::Pull);
        ClientRequest { name: Some(name), ..ClientRequest::new(side, session) }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::http::admin) struct NewClient {
    /// The client id under which a program will connect.
    name: String,
    /// A group whose life cycle is explicit destroy; `durable` unless it is given.
    group: Option<String>,
    /// The only user who may connect. Without it, anybody with the right to subscribe may.
    owner: Option<String>,
    #[serde(default)]
    sharing: SharingName,
    #[serde(default)]
    subscriptions: Vec<SubscriptionRequest>,
    #[serde(default)]
    qos: Properties,
}

impl NewClient {
    fn request(&self, resource: &Resource) -> Result<(ClientRequest, &str)> {
        check_new_name(&self.name)?;
        let group = self.group.as_deref().unwrap_or(Group::DURABLE);
        let known = resource.operator.broker.group(group).ok_or_else(|| Error::NoSuchGroup(group.into()));
        if known.map_err(|error| with_hint(error.into(), "group list"))?.life_cycle
            != LifeCycle::ExplicitDestroy
        {
            return Err(ApiError::bad_request(format!(
                "clients of the group {group:?} exist only while connected"
            )));
        }
        if resource.channel.find_client(Side::Consumer, &self.name).is_some() {
            return Err(Error::NameTaken(self.name.clone()).into());
        }
        let sharing = self.sharing.into();
        let request = resource.client_request(Side::Consumer, self.name.clone());
        Ok((
            ClientRequest { owner: self.owner.clone(), sharing, qos: self.qos.settings()?, ..request },
            group,
        ))
    }
}

/// Creates a durable consumer, which queues events until its program first connects.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients", operation_id = "create_client",
    request_body = NewClient, responses((status = 201, body = ClientDetail)))]
pub(in crate::http::admin) async fn create(
    resource: Resource,
    JsonBody(new): JsonBody<NewClient>,
) -> Result<(StatusCode, Json<ClientDetail>)> {
    let creation = async {
        let (request, group) = new.request(&resource)?;
        resource.channel.check_can_keep(request.side, group)?;
        let (session, _) =
            resource.channel.open_client(request, group, Some(&subscriptions(&new.subscriptions))).await?;
        session.close().await?;
        Ok(session.proxy())
    };
    let uid = resource.change("create_client", &new.name, creation).await?;
    Ok((StatusCode::CREATED, Json(ClientDetail::of(&resource.channel, uid)?)))
}

/// Destroys a client with its queue, whatever its life cycle.
#[utoipa::path(delete, path = "/v1/channels/{channel}/clients/{client}", operation_id = "destroy_client",
    responses((status = 204)))]
pub(in crate::http::admin) async fn destroy(resource: Resource) -> Result<StatusCode> {
    let (channel, uid) = (&resource.channel, resource.object.uid);
    let change = async { Ok(channel.administer().destroy_proxy(uid, Reason::Operator).await?) };
    resource.change("destroy_client", "", change).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
pub(in crate::http::admin) struct Disconnected {
    /// How many sessions were ended.
    sessions: usize,
    /// Whether the client is gone too.
    destroyed: bool,
}

/// Destroys a CORBA proxy, or ends every session of a native client, whose life cycle then decides.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients/{client}/disconnect",
    operation_id = "disconnect_client", responses((status = 200, body = Disconnected)))]
pub(in crate::http::admin) async fn disconnect(resource: Resource) -> Result<Json<Disconnected>> {
    let proxy = resource.object.uid;
    let change = async {
        let outcome = resource.channel.administer().disconnect(proxy).await?;
        Ok(Disconnected { sessions: outcome.sessions, destroyed: outcome.destroyed })
    };
    resource.change("disconnect_client", "", change).await.map(Json)
}

/// Stops delivery to a consumer, whose queue goes on filling, or the polling of a pull supplier.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients/{client}/suspend", operation_id = "suspend_client",
    responses((status = 204)))]
pub(in crate::http::admin) async fn suspend(resource: Resource) -> Result<StatusCode> {
    resource.change("suspend_client", "", set_suspended(&resource, true)).await
}

/// Ends a suspension, whoever began it.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients/{client}/resume", operation_id = "resume_client",
    responses((status = 204)))]
pub(in crate::http::admin) async fn resume(resource: Resource) -> Result<StatusCode> {
    resource.change("resume_client", "", set_suspended(&resource, false)).await
}

async fn set_suspended(resource: &Resource, suspended: bool) -> Result<StatusCode> {
    match resource.channel.administer().set_suspended(resource.object.uid, suspended).await {
        Ok(()) | Err(Error::AlreadySuspended | Error::AlreadyActive) => Ok(StatusCode::NO_CONTENT),
        Err(Error::WrongKind) => Err(ApiError::bad_request("a supplier that calls in cannot be suspended")),
        Err(error) => Err(error.into()),
    }
}
