//! CORBA clients: a push supplier, a push and a pull consumer, and the filters that they may host.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::actor::{Actor, Offer, Subscription};
use crate::cdr::{self, Reader, StructuredEvent, Writer};
use crate::data::{self, Header};
use crate::model::{Any, Event, ObjectRef, Property, QosName, Shape};
use crate::net::{Dialer, Service};
use crate::orb::{
    self, Call, CallError, Client, CodeSetOffer, Component, ExceptionKind, Fault, IiopProfile, Remote,
    Servant, ServeOptions, read_object, resolve_url, write_object,
};
use crate::server::simulation::journal::{Contents, EVENT_TYPE, Seen};
use crate::server::simulation::service::{CHANNEL, port_of};

const PORT: u16 = 1;
const MAX_MESSAGE_BYTES: usize = 2 << 20;
const STRUCTURED_EVENTS: u32 = 1;
/// How often a push consumer asks whether its proxy is still there.
const CHECK_INTERVAL: Duration = Duration::from_secs(7);

fn nothing(_: &mut Writer) -> cdr::Result<()> {
    Ok(())
}

fn reference_argument(reference: &ObjectRef) -> impl FnMut(&mut Writer) -> cdr::Result<()> + Send {
    |out| {
        write_object(out, reference);
        Ok(())
    }
}

fn is_gone(error: &CallError) -> bool {
    matches!(error, CallError::User { .. }) || error.kind() == ExceptionKind::ObjectNotExist
}

fn read_contents(input: &mut Reader<'_>) -> cdr::Result<Contents> {
    let json = data::Contents::of(&cdr::read_event(input, Shape::Structured)?).unwrap().to_json().unwrap();
    Ok(Contents::from_json(&Value::Object(json)))
}

fn encode(Offer { contents, is_volatile, .. }: &Offer) -> Event {
    let header = Header { domain: EVENT_TYPE.0, type_name: EVENT_TYPE.1, ..Header::default() };
    let mut event = StructuredEvent::decode(&data::event_from_json(header, &contents.data).unwrap()).unwrap();
    event.body =
        StructuredEvent::decode(&data::event_from_json(header, &contents.body).unwrap()).unwrap().body;
    event
        .header
        .extend(is_volatile.then(|| Property::new(QosName::EventReliability.name(), Any::from(0_i16))));
    event.encode().unwrap()
}

fn host_objects(actor: &Actor, host: &str, servant: Arc<impl Servant + Send + 'static>) {
    actor.network.listen(host, PORT, move |stream, _| {
        let (servant, stall_timeout) = (servant.clone(), Duration::from_secs(3600));
        let options =
            ServeOptions { max_message_bytes: MAX_MESSAGE_BYTES, stall_timeout, bidirectional: None };
        tokio::spawn(async move { orb::serve(stream, &*servant, options, pending()).await.ok() });
    });
}

fn reference(host: &str, interface: &str, key: Vec<u8>) -> ObjectRef {
    let components = vec![Component::CodeSets(CodeSetOffer::ours())];
    let profile = IiopProfile { minor_version: 2, host: host.into(), port: PORT, key, components };
    ObjectRef { type_id: format!("IDL:omg.org/{interface}:1.0"), profiles: vec![profile.encode()] }
}

/// Passes all events but those of one colour.
struct Filter(Option<u8>);

impl Servant for Filter {
    async fn exists(&self, _: &[u8]) -> bool {
        true
    }

    async fn invoke(&self, call: &mut Call<'_>) -> Result<(), Fault> {
        if call.operation != "match_structured" {
            return Err(ExceptionKind::NoImplement.because("it only matches").into());
        }
        let colour = read_contents(&mut call.args)?.data["colour"].as_u64();
        call.out.bool(colour != self.0.map(u64::from));
        Ok(())
    }
}

struct Orb {
    client: Client,
    channel: Remote,
}

impl Orb {
    fn start(actor: &Actor) -> Self {
        if let Some(host) = &actor.client().filter_host {
            host_objects(actor, host, Arc::new(Filter(actor.client().unwanted)));
        }
        let way_out = actor.network.way_out_of(&actor.client().name, CancellationToken::new());
        let client = Client::new(Dialer::simulated(way_out), MAX_MESSAGE_BYTES);
        let url = format!("corbaloc::1.2@{}:{}/{CHANNEL}", actor.service_host(), port_of(Service::Iiop));
        Self { channel: client.remote(resolve_url(&url).unwrap()), client }
    }

    async fn get(
        &self,
        object: &Remote,
        operation: &str,
        arguments: impl FnMut(&mut Writer) -> cdr::Result<()> + Send,
    ) -> Result<ObjectRef, CallError> {
        Ok(read_object(&mut object.call(operation, arguments).await?.reader())?)
    }

    /// A connected proxy for a client that is a `kind`, such as `push_consumer`.
    async fn connect(&self, actor: &Actor, kind: &str, own: &ObjectRef) -> Result<Remote, CallError> {
        let (flow, side) = kind.split_once('_').unwrap();
        let admin = self
            .client
            .remote(self.get(&self.channel, &format!("_get_default_{side}_admin"), nothing).await?);
        let obtain = format!(
            "obtain_notification_{flow}_{}",
            if side == "consumer" { "supplier" } else { "consumer" }
        );
        let style = |out: &mut Writer| {
            out.u32(STRUCTURED_EVENTS);
            Ok(())
        };
        let proxy = self.client.remote(self.get(&admin, &obtain, style).await?);
        if !actor.client().is_durable {
            let qos = [Property::new(QosName::ConnectionReliability.name(), Any::from(0_i16))];
            proxy.call("set_qos", |out| cdr::write_properties(out, &qos)).await?;
        }
        if let Some(from) = actor.client().from {
            let qos = [Property::new(QosName::StartFrom.name(), from.to_owned())];
            proxy.call("set_qos", |out| cdr::write_properties(out, &qos)).await?;
        }
        if let Some(filter) = self.filter(actor).await? {
            proxy.call("add_filter", reference_argument(&filter)).await?;
        }
        proxy.call(&format!("connect_structured_{kind}"), reference_argument(own)).await?;
        Ok(proxy)
    }

    async fn filter(&self, actor: &Actor) -> Result<Option<ObjectRef>, CallError> {
        if let Some(host) = &actor.client().filter_host {
            return Ok(Some(reference(host, "CosNotifyFilter/Filter", vec![0])));
        }
        let Some(constraint) = actor.constraint() else { return Ok(None) };
        let factory =
            self.client.remote(self.get(&self.channel, "_get_default_filter_factory", nothing).await?);
        let filter = self.get(&factory, "create_filter", |out| out.string("EXTENDED_TCL")).await?;
        let one_for_all_types = |out: &mut Writer| {
            out.count(1);
            out.count(0);
            out.string(&constraint)
        };
        self.client.remote(filter.clone()).call("add_constraints", one_for_all_types).await?;
        Ok(Some(filter))
    }

    /// As a client that is never called.
    async fn connect_as_nil(&self, actor: &Actor, kind: &str) -> Remote {
        loop {
            match self.connect(actor, kind, &ObjectRef::default()).await {
                Ok(proxy) => return proxy,
                Err(error) => actor.pause_after(error).await,
            }
        }
    }
}

pub(super) async fn supply(mut actor: Actor) {
    let orb = Orb::start(&actor);
    let mut proxy = orb.connect_as_nil(&actor, "push_supplier").await;
    while let Some(offer) = actor.next_offer().await {
        let event = encode(&offer);
        // As other ORBs do, ours sends a call again if its connection turns out to be broken.
        let mut sends = 0;
        let argument = |out: &mut Writer| {
            sends += 1;
            if sends > 1 {
                actor.resent(&offer);
            }
            cdr::write_event(out, &event, Shape::Structured).map_err(|cause| cause.0)
        };
        match proxy.call("push_structured_event", argument).await {
            Ok(_) => actor.accepted(&offer),
            Err(error) if is_gone(&error) => proxy = orb.connect_as_nil(&actor, "push_supplier").await,
            Err(error) => actor.pause_after(error).await,
        }
    }
}

pub(super) async fn pull(mut actor: Actor) {
    let orb = Orb::start(&actor);
    loop {
        let subscription = actor.new_subscription();
        let proxy = orb.connect_as_nil(&actor, "pull_consumer").await;
        subscription.saw(Seen::Subscribed);
        loop {
            let mut sends = 0_u32;
            let count = |_: &mut Writer| {
                sends += 1;
                Ok(())
            };
            let outcome = proxy.call("pull_structured_event", count).await;
            let is_answered = matches!(outcome, Ok(_) | Err(CallError::System(_) | CallError::User { .. }));
            (u32::from(is_answered)..sends).for_each(|_| subscription.saw(Seen::FailedPull));
            match outcome {
                Ok(reply) => subscription.saw(Seen::Event(read_contents(&mut reply.reader()).unwrap(), None)),
                Err(error) if is_gone(&error) => break subscription.saw(Seen::Ended),
                Err(error) => actor.pause_after(error).await,
            }
        }
    }
}

/// Each try to connect is a new object, and the earlier ones no longer exist.
#[derive(Default)]
struct PushConsumer(Mutex<Option<(Vec<u8>, Subscription)>>);

impl Servant for PushConsumer {
    async fn exists(&self, key: &[u8]) -> bool {
        self.0.lock().as_ref().is_some_and(|(current, _)| current == key)
    }

    async fn invoke(&self, call: &mut Call<'_>) -> Result<(), Fault> {
        let Some((_, subscription)) = self.0.lock().clone().filter(|(current, _)| current == call.key) else {
            return Err(ExceptionKind::ObjectNotExist.because("it was given up").into());
        };
        match call.operation {
            "push_structured_event" => subscription.saw(Seen::Event(read_contents(&mut call.args)?, None)),
            "_non_existent" => call.out.bool(false),
            _ => {}
        }
        Ok(())
    }
}

pub(super) async fn be_pushed_to(mut actor: Actor) {
    let (orb, servant) = (Orb::start(&actor), Arc::new(PushConsumer::default()));
    host_objects(&actor, &actor.client().name, servant.clone());
    for key in (0_u32..).map(|attempt| attempt.to_be_bytes().to_vec()) {
        let subscription = actor.new_subscription();
        *servant.0.lock() = Some((key.clone(), subscription.clone()));
        let own = reference(&actor.client().name, "CosNotifyComm/StructuredPushConsumer", key);
        let proxy = match orb.connect(&actor, "push_consumer", &own).await {
            Ok(proxy) => proxy,
            Err(error) => {
                actor.pause_after(error).await;
                continue;
            }
        };
        subscription.saw(Seen::Subscribed);
        while !proxy.call("get_all_filters", nothing).await.is_err_and(|error| is_gone(&error)) {
            sleep(CHECK_INTERVAL).await;
        }
        subscription.saw(Seen::Ended);
    }
}
