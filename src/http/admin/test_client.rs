//! A client of the operator's own: a real consumer and a real supplier, whose sessions last one request each.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::clients::ClientDetail;
use super::clients::control::subscriptions;
use super::events::{EventRequest, EventView, MAX_PAGE_BYTES};
use super::names::SIDES;
use super::operator::{Resource, Result};
use crate::access::{Right, Scope};
use crate::broker::{Batch, ClientRequest, Demand, Session};
use crate::http::error::ApiError;
use crate::http::request::{JsonBody, Path};
use crate::http::settings::SubscriptionRequest;
use crate::model::{
    ClientRecord, Group, QosName, Reason, Setting, Sharing, Side, Storage, Subscription, TimeT,
};

/// How long it outlives its last use.
const LINGER: TimeT = TimeT::from_secs(600);
/// So that one which is forgotten costs little.
const MAX_QUEUED: i32 = 1_000;
const MAX_FETCHED: usize = 100;

#[derive(Deserialize)]
pub(super) struct Which {
    name: String,
}

impl Which {
    /// The prefix keeps it from taking over a real client's state.
    fn client_name(&self) -> String {
        format!("test-{}", self.name)
    }

    async fn open(
        &self,
        resource: &Resource,
        side: Side,
        wanted: Option<&[Subscription]>,
    ) -> Result<Session> {
        let request = ClientRequest {
            application: Some(ClientRecord::TEST_APPLICATION.to_owned()),
            sharing: Sharing::Unordered,
            linger: LINGER,
            qos: wanted
                .map(|_| Setting::new(QosName::MaxEventsPerConsumer, MAX_QUEUED))
                .into_iter()
                .collect(),
            ..resource.client_request(side, self.client_name())
        };
        let (operator, label) = (&resource.operator, resource.channel.label());
        Ok(operator
            .broker
            .admit(&operator.caller.principal, &label, Group::TRANSIENT, request, wanted)
            .await?
            .0)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TestSubscriptions {
    /// Everything unless they are given.
    #[serde(default)]
    subscriptions: Vec<SubscriptionRequest>,
}

/// Creates the consumer `test-NAME`, or replaces its subscriptions. It queues up to 1,000 events, and goes ten
/// minutes after its last use. What it misses never becomes a dead letter. To leave no trace at all, use `tap`.
#[utoipa::path(put, path = "/v1/channels/{channel}/test-clients/{name}", operation_id = "subscribe_test_client",
    request_body = TestSubscriptions, responses((status = 200, body = ClientDetail)))]
pub(super) async fn subscribe(
    resource: Resource,
    Path(which): Path<Which>,
    JsonBody(request): JsonBody<TestSubscriptions>,
) -> Result<Json<ClientDetail>> {
    let wanted = subscriptions(&request.subscriptions);
    let opened = which.open(&resource, Side::Consumer, Some(&wanted));
    let uid = resource.change("subscribe_test_client", which.client_name(), opened).await?.proxy();
    ClientDetail::of(&resource.channel, uid).map(Json)
}

#[derive(Serialize, ToSchema)]
pub(super) struct Fetched {
    source: String,
    sequence: u64,
    event: EventView,
}

/// Takes and acknowledges up to 100 events from the test client's queue, without waiting.
#[utoipa::path(post, path = "/v1/channels/{channel}/test-clients/{name}/fetch",
    operation_id = "fetch_for_test_client", responses((status = 200, body = [Fetched])))]
pub(super) async fn fetch(resource: Resource, Path(which): Path<Which>) -> Result<Json<Vec<Fetched>>> {
    resource.operator.check(Right::Administer, Scope::channel(&resource.channel.label()))?;
    if resource.channel.find_client(Side::Consumer, &which.client_name()).is_none() {
        return Err(ApiError::not_found("the test client has gone, or has not subscribed yet"));
    }
    let (session, mut batch) = (which.open(&resource, Side::Consumer, None).await?, Batch::default());
    session
        .try_take(Demand { events: Some(MAX_FETCHED), bytes: MAX_PAGE_BYTES, paced: false }, &mut batch)
        .await?;
    session.acknowledge_all()?;
    let fetched = batch.events.iter().map(|one| Fetched {
        source: one.source.name.clone(),
        sequence: one.sequence,
        event: EventView::of(&one.event),
    });
    Ok(Json(fetched.collect()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TestEvent {
    event: EventRequest,
    /// Whether it is stored before the answer. Without it, the event follows its type and its channel.
    guaranteed: Option<bool>,
}

/// Publishes one event to the channel's real consumers, as the supplier `test-NAME`.
#[utoipa::path(post, path = "/v1/channels/{channel}/test-clients/{name}/publish",
    operation_id = "publish_as_test_client", request_body = TestEvent, responses((status = 204)))]
pub(super) async fn publish(
    resource: Resource,
    Path(which): Path<Which>,
    JsonBody(TestEvent { event, guaranteed }): JsonBody<TestEvent>,
) -> Result<StatusCode> {
    let storage = guaranteed.map(|stored| if stored { Storage::Guaranteed } else { Storage::Volatile });
    let change = async {
        let events = vec![event.encode(resource.channel.broker())?];
        let session = which.open(&resource, Side::Supplier, None).await?;
        Ok(session.publish(events, storage, None).await?)
    };
    resource.change("publish_test_event", &event.event_type, change).await.map(|_| StatusCode::NO_CONTENT)
}

/// Destroys the test client now.
#[utoipa::path(delete, path = "/v1/channels/{channel}/test-clients/{name}",
    operation_id = "destroy_test_client", responses((status = 204)))]
pub(super) async fn destroy(resource: Resource, Path(which): Path<Which>) -> Result<StatusCode> {
    let name = which.client_name();
    let change = async {
        for uid in SIDES.into_iter().filter_map(|side| resource.channel.find_client(side, &name)) {
            resource.channel.administer().destroy_proxy(uid, Reason::ClientRequest).await?;
        }
        Ok(())
    };
    resource.change("destroy_test_client", &name, change).await.map(|()| StatusCode::NO_CONTENT)
}
