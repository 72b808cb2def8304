//! MQTT clients. One with a session publishes at QoS 2, and one without at QoS 1.

use std::io;
use std::time::Duration;

use mqtt_proto::v5::{self, Connect, Packet, Publish, RetainHandling};
use serde_json::Value;
use tokio::time::timeout;

use super::actor::{Actor, Subscription};
use crate::mqtt::tests::peer::{Peer, greeting, message, subscription};
use crate::net::Service;
use crate::server::simulation::journal::{Contents, Seen};
use crate::server::simulation::service::{CHANNEL, port_of};

const KEEP_ALIVE: Duration = Duration::from_secs(20);
const LOSS_TOPIC: &str = "$cosnotify/loss";

fn unexpected(answer: impl std::fmt::Debug) -> io::Error {
    io::Error::other(format!("{answer:?}"))
}

/// Also tells whether the service had a session for it.
async fn connect(actor: &Actor, keep_alive: Duration) -> io::Result<(Peer, bool)> {
    let stream = actor.network.connect(&actor.client().name, actor.service_host(), port_of(Service::Mqtt))?;
    let greeting = Connect {
        username: Some(format!("{CHANNEL}:").into()),
        keep_alive: keep_alive.as_secs() as u16,
        ..greeting(&actor.client().name, if actor.client().is_durable { u32::MAX } else { 0 })
    };
    match timeout(KEEP_ALIVE, Peer::connect(stream, greeting)).await?? {
        (peer, answer) if answer.reason_code as u8 == 0 => Ok((peer, answer.session_present)),
        (_, refusal) => Err(unexpected(refusal)),
    }
}

/// A failure closes the connection.
async fn ask(actor: &Actor, open: &mut Option<Peer>, packet: Packet) -> io::Result<Packet> {
    let mut peer = match open.take() {
        Some(peer) => peer,
        None => connect(actor, Duration::ZERO).await?.0,
    };
    match timeout(KEEP_ALIVE, peer.ask(packet)).await?? {
        Packet::Disconnect(farewell) => Err(unexpected(farewell)),
        answer => {
            *open = Some(peer);
            Ok(answer)
        }
    }
}

pub(super) async fn publish(mut actor: Actor) {
    let (mut open, qos) = (None, if actor.client().is_durable { 2 } else { 1 });
    while let Some(offer) = actor.next_offer().await {
        let mut next = message(&offer.contents.event_type, offer.contents.data.to_string(), qos, 1);
        loop {
            match ask(&actor, &mut open, next.clone().into()).await {
                Ok(Packet::Puback(answer)) if answer.reason_code as u8 == 0 => break,
                Ok(Packet::Pubrec(answer)) if answer.reason_code as u8 == 0 => break,
                other => actor.pause_after(other).await,
            }
            next.dup = true;
            if qos == 1 {
                actor.resent(&offer);
            }
        }
        actor.accepted(&offer);
        let release = Packet::from(v5::Pubrel::new_success(Default::default()));
        while qos == 2
            && let Err(failure) = ask(&actor, &mut open, release.clone()).await
        {
            actor.pause_after(failure).await;
        }
    }
}

fn seen(actor: &Actor, message: &Publish) -> Seen {
    let mut data: Value = serde_json::from_slice(&message.payload).unwrap();
    if &*message.topic_name == LOSS_TOPIC {
        return Seen::Loss(data["count"].as_u64().filter(|&count| count > 0));
    }
    let body = data.as_object_mut().and_then(|fields| fields.remove("body")).unwrap_or_default();
    // A subscription that is asked for again sends its part of the past as new messages.
    let mark = actor.client().from.is_none().then_some(message.dup);
    Seen::Event(Contents { event_type: message.topic_name.to_string(), data, body }, mark)
}

/// Returns when the connection fails.
async fn receive(actor: &Actor, journal: &Subscription, is_subscribed: &mut bool) -> io::Result<()> {
    let (mut peer, has_session) = connect(actor, KEEP_ALIVE).await?;
    if !(has_session && *is_subscribed) {
        let (constraint, from) = (actor.constraint(), actor.client().from);
        let terms =
            constraint.iter().map(|text| ("filter", text.as_str())).chain(from.map(|at| ("from", at)));
        let mut request = subscription("Plant/#", 1, &Vec::from_iter(terms));
        (request.pid, request.topics[0].1.retain_handling) =
            (2.try_into().unwrap(), RetainHandling::DoNotSend);
        peer.send(subscription(LOSS_TOPIC, 1, &[])).await?;
        peer.send(request).await?;
    }
    let mut is_pinging = false;
    loop {
        let Ok(packet) = timeout(KEEP_ALIVE, peer.receive()).await else {
            if std::mem::replace(&mut is_pinging, true) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            peer.send(Packet::Pingreq).await?;
            continue;
        };
        match packet? {
            Packet::Pingresp => is_pinging = false,
            Packet::Suback(answer) if answer.topics[0] as u8 == 1 => {
                if answer.pid.value() == 2 && !std::mem::replace(is_subscribed, true) {
                    journal.saw(Seen::Subscribed);
                }
            }
            Packet::Publish(message) => {
                journal.saw(seen(actor, &message));
                if let Some(id) = message.qos_pid.pid() {
                    peer.send(v5::Puback::new_success(id)).await?;
                }
            }
            other => return Err(unexpected(other)),
        }
    }
}

pub(super) async fn subscribe(mut actor: Actor) {
    let (mut journal, mut is_subscribed) = (actor.new_subscription(), false);
    loop {
        let end = receive(&actor, &journal, &mut is_subscribed).await;
        is_subscribed &= actor.client().is_durable;
        journal = actor.after_session(journal);
        actor.pause_after(end).await;
    }
}
