//! Publishing. A publisher's session is kept between requests, so that they count as one source.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Request, State};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use utoipa::{IntoParams, ToSchema};

use super::api::Api;
use super::caller::{Caller, group_of};
use super::error::{ApiError, Code};
use super::leases::{InUse, Leased, Leases};
use super::publication::Common;
use super::request::{Body, Path, Query, duration};
use crate::broker::{ClientRequest, Error, Numbering, Receipt, Session};
use crate::data::Shapes;
use crate::model::{Any, Flow, Property, QosName, Side, Storage, TimeT};

const PUBLISHER_LEASE: Duration = Duration::from_secs(60);

/// Empty until the first request has opened it.
type Slot = Mutex<Option<Arc<Session>>>;
pub(super) type Publishers = Leases<Publisher, Slot>;

impl Leased for Slot {
    /// A publisher has no request to say goodbye with, so this is its orderly end and no lost connection.
    fn expire(&self) {
        if let Some(session) = self.try_lock().ok().and_then(|mut slot| slot.take()) {
            drop(session.close());
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Publisher {
    channel: String,
    group: String,
    user: Option<String>,
    client_id: Option<String>,
    /// Tells apart those that have no id.
    address: Option<IpAddr>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Parameters {
    /// `DOMAIN/TYPE`; `Json/Object` unless given.
    r#type: Option<String>,
    /// The events' name.
    name: Option<String>,
    /// Each object is a whole event, as consumers get them: with `type`, `name`, `header`, `data` and `body`.
    envelope: Option<bool>,
    /// Whether the events are on disk before the answer. Unless it is given, they are if the channel is Persistent.
    guaranteed: Option<bool>,
    /// From -32767 to 32767.
    priority: Option<i16>,
    /// How long the events may wait for a consumer, such as `30s`.
    timeout: Option<String>,
    /// The client group; `durable` if there is a `client_id`, and otherwise `transient`.
    group: Option<String>,
    /// The publisher's id, which is also its name as a source.
    client_id: Option<String>,
    /// The publisher's own number for the first event, from 1. A number that was accepted before is dropped,
    /// and a request that would leave a gap is refused.
    sequence: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Published {
    accepted: usize,
    duplicates: usize,
    /// With `sequence`, the publisher's last accepted number.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_sequence: Option<u64>,
}

/// Publishes each JSON object of the body, or CloudEvents. All are accepted, or none.
#[utoipa::path(
    post,
    path = "/v1/channels/{channel}/events",
    params(("channel" = String, Path), Parameters),
    request_body(content(
        (Object = "application/json"),
        (String = "application/x-ndjson"),
        (Object = "application/cloudevents+json"),
        (Vec<Object> = "application/cloudevents-batch+json"),
    )),
    responses((status = 200, description = "The events were accepted", body = Published)),
)]
pub(super) async fn publish(
    State(api): State<Api>,
    caller: Caller,
    Path(channel): Path<String>,
    Query(parameters): Query<Parameters>,
    request: Request,
) -> Result<Json<Published>, ApiError> {
    let (common, numbering) = (parameters.common(api.broker.shapes())?, parameters.numbering()?);
    let Parameters { group, client_id, guaranteed, .. } = parameters;
    let group = group_of(group, client_id.as_deref());
    // Before the body is read, so that a refusal is quick.
    caller.check_side(Side::Supplier, &api.broker.label_for(&channel), &group)?;
    let headers = request.headers().clone();
    let Body(body) = Body::read(request).await?;
    let events = common.events(headers, body).await?;

    let address = client_id.is_none().then(|| caller.connection.peer.ip());
    let publisher =
        Publisher { channel, group, user: caller.principal.user().map(str::to_owned), client_id, address };
    let (_lease, session) = publisher.session(&api, &caller).await?;
    let storage =
        guaranteed.map(|guaranteed| if guaranteed { Storage::Guaranteed } else { Storage::Volatile });
    let outcome = session.publish(events, storage, numbering).await;
    let last_sequence = numbering.and_then(|_| session.last_published().ok());
    match (outcome, last_sequence) {
        (Ok(Receipt { accepted, duplicates }), _) => {
            Ok(Json(Published { accepted, duplicates, last_sequence }))
        }
        (Err(Error::OutOfOrder), Some(last)) => {
            let message = format!(
                "the last accepted number is {last}; send {} next, and leave no gap",
                last.saturating_add(1)
            );
            let mut refusal = ApiError::new(Code::SequenceGap, message);
            refusal.body.last_sequence = Some(last);
            Err(refusal)
        }
        (Err(error), _) => Err(error.into()),
    }
}

impl Parameters {
    fn common(&self, shapes: Shapes) -> Result<Common, ApiError> {
        let is_envelope = self.envelope == Some(true);
        if is_envelope && self.name.is_some() {
            return Err(ApiError::bad_request(
                "name does not go with envelope, where each event has its own",
            ));
        }
        if self.priority == Some(i16::MIN) {
            return Err(ApiError::bad_request("priority runs from -32767 to 32767"));
        }
        let timeout =
            duration("timeout", self.timeout.as_deref())?.map(|timeout| Any::from(TimeT::from(timeout)));
        let stated = [(QosName::Priority, self.priority.map(Any::from)), (QosName::Timeout, timeout)];
        let property = |(name, value): (QosName, Option<Any>)| {
            Some(Property { name: name.name().into(), value: value? })
        };
        Ok(Common {
            shapes,
            is_envelope,
            event_type: self.r#type.clone(),
            name: self.name.clone().unwrap_or_default(),
            header: stated.into_iter().filter_map(property).collect(),
        })
    }

    fn numbering(&self) -> Result<Option<Numbering>, ApiError> {
        match self.sequence {
            Some(_) if self.client_id.is_none() => Err(ApiError::bad_request("sequence needs a client_id")),
            Some(0) => Err(ApiError::bad_request("sequence counts from 1")),
            sequence => Ok(sequence.map(|first| Numbering { first, requires: first - 1 })),
        }
    }
}

impl Publisher {
    async fn session(self, api: &Api, caller: &Caller) -> Result<(InUse<Slot>, Arc<Session>), ApiError> {
        let lease =
            api.publishers.get_or_insert(self.clone(), Slot::default(), PUBLISHER_LEASE, &api.broker)?;
        let mut slot = lease.lock().await;
        let session = match slot.clone().filter(|session| session.ended().now_or_never().is_none()) {
            Some(session) => session,
            None => {
                let mut request = ClientRequest::new(Side::Supplier, caller.session_info(Flow::Push));
                request.name.clone_from(&self.client_id);
                let opened =
                    api.broker.admit(&caller.principal, &self.channel, &self.group, request, None).await;
                let (session, _) = opened.inspect_err(|_| api.publishers.remove(&self))?;
                session.number_in_one_series()?;
                slot.insert(Arc::new(session)).clone()
            }
        };
        session.confirm_alive();
        drop(slot);
        Ok((lease, session))
    }
}
