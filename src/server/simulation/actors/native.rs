//! The Rust client, with its default settings.

use serde_json::Value;

use super::actor::Actor;
use crate::client::{Client, ConnectionFactory, Consumer, Delivery, Error, Event, Outcome, Publisher};
use crate::net::Service;
use crate::server::simulation::journal::{Contents, Seen};
use crate::server::simulation::service::{CHANNEL, port_of};

fn client(actor: &Actor) -> Client {
    let url = format!("tcp://{}.{}:{}", actor.service_host(), actor.client().name, port_of(Service::Native));
    ConnectionFactory::from_url(&url).unwrap().client()
}

pub(super) async fn publish(mut actor: Actor) {
    let client = client(&actor);
    let mut publisher = open_publisher(&actor, &client).await;
    while let Some(offer) = actor.next_offer().await {
        let draft = publisher.event(&offer.contents.event_type);
        let draft = if offer.is_volatile { draft.volatile() } else { draft };
        match draft.publish(&offer.contents.data).await {
            Ok(Outcome::Accepted) => actor.accepted(&offer),
            Err(Error::TornDown(_) | Error::Closed) => publisher = open_publisher(&actor, &client).await,
            other => actor.pause_after(other).await,
        }
    }
}

async fn open_publisher(actor: &Actor, client: &Client) -> Publisher {
    loop {
        let builder = client.publisher(CHANNEL);
        let builder = if actor.client().is_durable { builder.durable(&actor.client().name) } else { builder };
        match builder.open().await {
            Ok(publisher) => return publisher,
            Err(error) => actor.pause_after(error).await,
        }
    }
}

pub(super) async fn consume(mut actor: Actor, pulls: bool) {
    let (client, mut subscription) = (client(&actor), actor.new_subscription());
    loop {
        let mut consumer = open_consumer(&actor, &client, pulls).await;
        subscription.saw(Seen::Subscribed);
        let end = loop {
            subscription.saw(match consumer.pull().await {
                Ok(Delivery::Event(event)) => Seen::Event(contents(&event), Some(event.is_redelivered())),
                Ok(Delivery::Loss(loss)) => Seen::Loss(Some(loss.count).filter(|&count| count > 0)),
                Err(error) => break error,
            });
        };
        subscription = actor.after_session(subscription);
        actor.pause_after(end).await;
    }
}

async fn open_consumer(actor: &Actor, client: &Client, pulls: bool) -> Consumer {
    loop {
        let mut builder = client.consumer(CHANNEL);
        if actor.client().is_durable {
            builder = builder.durable(&actor.client().name);
        }
        if let Some(from) = actor.client().from {
            builder = builder.start_from(from.parse().unwrap());
        }
        if let Some(constraint) = actor.constraint() {
            builder = builder.filter(constraint);
        }
        match if pulls { builder.open_pull().await } else { builder.open().await } {
            Ok(consumer) => return consumer,
            Err(error) => actor.pause_after(error).await,
        }
    }
}

fn contents(event: &Event) -> Contents {
    Contents {
        event_type: format!("{}/{}", event.domain(), event.type_name()),
        data: event.data().unwrap_or(Value::Null),
        body: event.body().unwrap_or(Value::Null),
    }
}
