//! Creating, pausing and ending clients.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ClientDetail;
use crate::broker::{ClientRequest, Error, Named, SessionKey};
use crate::http::admin::names::with_hint;
use crate::http::admin::operator::{Result, Target};
use crate::http::error::ApiError;
use crate::http::request::JsonBody;
use crate::http::terms::{Properties, SubscriptionRequest};
use crate::model::written::SharingName;
use crate::model::{Flow, Group, LifeCycle, Reason, Side, Subscription};

/// No subscription at all stands for one to everything.
pub(in crate::http::admin) fn subscriptions(requests: &[SubscriptionRequest]) -> Vec<Subscription> {
    let everything = [SubscriptionRequest::default()];
    if requests.is_empty() { &everything[..] } else { requests }.iter().map(Subscription::from).collect()
}

impl Target {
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
    fn request(&self, target: &Target) -> Result<(ClientRequest, &str)> {
        let group = self.group.as_deref().unwrap_or(Group::DURABLE);
        let known = target.operator.broker.group(group).ok_or_else(|| Error::NoSuchGroup(group.into()));
        if known.map_err(|error| with_hint(error.into(), "group list"))?.life_cycle
            != LifeCycle::ExplicitDestroy
        {
            return Err(ApiError::bad_request(format!(
                "clients of the group {group:?} exist only while connected"
            )));
        }
        if target
            .channel
            .read(|state, _| state.find_named(Named::Proxy, Side::Consumer, &self.name))
            .is_some()
        {
            return Err(Error::NameTaken(self.name.clone()).into());
        }
        let sharing = self.sharing.into();
        let request = target.client_request(Side::Consumer, self.name.clone());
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
    target: Target,
    JsonBody(new): JsonBody<NewClient>,
) -> Result<(StatusCode, Json<ClientDetail>)> {
    let creation = async {
        let (request, group) = new.request(&target)?;
        target.channel.check_can_keep(request.side, group)?;
        let (session, _) =
            target.channel.open_client(request, group, Some(&subscriptions(&new.subscriptions))).await?;
        session.close().await?;
        Ok(session.proxy())
    };
    let uid = target.change("create_client", &new.name, creation).await?;
    Ok((StatusCode::CREATED, Json(ClientDetail::of(&target.channel, uid)?)))
}

/// Destroys a client with its queue, whatever its life cycle.
#[utoipa::path(delete, path = "/v1/channels/{channel}/clients/{client}", operation_id = "destroy_client",
    responses((status = 204)))]
pub(in crate::http::admin) async fn destroy(target: Target) -> Result<StatusCode> {
    let (channel, uid) = (&target.channel, target.object.uid);
    let change =
        async { Ok(channel.change(|state, now| state.destroy_proxy(uid, Reason::Operator, now)).await?) };
    target.change("destroy_client", "", change).await.map(|()| StatusCode::NO_CONTENT)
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
pub(in crate::http::admin) async fn disconnect(target: Target) -> Result<Json<Disconnected>> {
    let proxy = target.object.uid;
    let change = async {
        let stored = target.channel.change(|state, now| {
            let sessions = state.proxy_status(proxy, now)?.sessions;
            let client = state.proxy_record(proxy)?.client.as_ref();
            if client.is_some_and(|client| client.life_cycle == LifeCycle::ExplicitDestroy) {
                sessions
                    .iter()
                    .try_for_each(|one| state.disconnect_session(SessionKey { proxy, id: one.id }, now))?;
            } else {
                state.destroy_proxy(proxy, Reason::Operator, now)?;
            }
            Ok(Disconnected { sessions: sessions.len(), destroyed: !state.exists(proxy) })
        });
        Ok(stored.await?)
    };
    target.change("disconnect_client", "", change).await.map(Json)
}

/// Stops delivery to a consumer, whose queue goes on filling, or the polling of a pull supplier.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients/{client}/suspend", operation_id = "suspend_client",
    responses((status = 204)))]
pub(in crate::http::admin) async fn suspend(target: Target) -> Result<StatusCode> {
    target.change("suspend_client", "", set_suspended(&target, true)).await
}

/// Ends a suspension, whoever began it.
#[utoipa::path(post, path = "/v1/channels/{channel}/clients/{client}/resume", operation_id = "resume_client",
    responses((status = 204)))]
pub(in crate::http::admin) async fn resume(target: Target) -> Result<StatusCode> {
    target.change("resume_client", "", set_suspended(&target, false)).await
}

async fn set_suspended(target: &Target, suspended: bool) -> Result<StatusCode> {
    match target.channel.change(|state, now| state.set_suspended(target.object.uid, suspended, now)).await {
        Ok(()) | Err(Error::AlreadySuspended | Error::AlreadyActive) => Ok(StatusCode::NO_CONTENT),
        Err(Error::WrongKind) => Err(ApiError::bad_request("a supplier that calls in cannot be suspended")),
        Err(error) => Err(error.into()),
    }
}
