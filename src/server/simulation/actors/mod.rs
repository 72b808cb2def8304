//! The clients. Each uses its protocol as the manual says, and writes what it sees in the journal.

mod actor;
mod corba;
mod http;
mod mqtt;
mod native;

use futures_util::future::BoxFuture;

pub(super) use self::actor::Actor;
pub(super) use self::http::operate;

/// A kind of client.
pub(super) struct Role {
    pub name: &'static str,
    /// It may have a remote filter.
    pub is_corba: bool,
    /// Only a persistent channel can have it, and it is durable.
    pub is_webhook: bool,
    /// After losing its session, it sends an unanswered event again under a new identity.
    pub resends_as_new_source: bool,
    /// It asks again if its subscription had no answer, and then gets the state again.
    pub subscribes_again: bool,
    run: fn(Actor) -> BoxFuture<'static, ()>,
}

const fn role(name: &'static str, run: fn(Actor) -> BoxFuture<'static, ()>) -> Role {
    Role {
        name,
        is_corba: false,
        is_webhook: false,
        resends_as_new_source: false,
        subscribes_again: false,
        run,
    }
}

pub(super) const PUBLISHERS: &[Role] = &[
    Role { is_corba: true, ..role("corba-supplier", |actor| Box::pin(corba::supply(actor))) },
    Role {
        resends_as_new_source: true,
        ..role("native-publisher", |actor| Box::pin(native::publish(actor)))
    },
    role("http-publisher", |actor| Box::pin(http::publish(actor))),
    role("mqtt-publisher", |actor| Box::pin(mqtt::publish(actor))),
];

pub(super) const CONSUMERS: &[Role] = &[
    Role { is_corba: true, ..role("corba-push-consumer", |actor| Box::pin(corba::be_pushed_to(actor))) },
    Role { is_corba: true, ..role("corba-pull-consumer", |actor| Box::pin(corba::pull(actor))) },
    role("native-consumer", |actor| Box::pin(native::consume(actor, false))),
    role("native-puller", |actor| Box::pin(native::consume(actor, true))),
    role("http-puller", |actor| Box::pin(http::pull(actor, "json"))),
    role("cloud-events-puller", |actor| Box::pin(http::pull(actor, "cloudevents"))),
    role("session-stream", |actor| Box::pin(http::stream_session(actor))),
    role("event-source", |actor| Box::pin(http::stream_channel(actor))),
    Role { subscribes_again: true, ..role("mqtt-subscriber", |actor| Box::pin(mqtt::subscribe(actor))) },
    Role { is_webhook: true, ..role("webhook", |actor| Box::pin(http::be_posted_to(actor))) },
];

impl Role {
    pub fn has_loss_notices(&self) -> bool {
        !self.is_corba && !self.is_webhook
    }
}

impl std::fmt::Debug for Role {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name)
    }
}
