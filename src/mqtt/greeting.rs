//! From CONNECT to CONNACK: who the client is, which channel it belongs to, and what is left of its session.

use std::io;
use std::time::Duration;

use mqtt_proto::v5::{self, ConnectReasonCode, Packet, Publish, PublishProperties};
use mqtt_proto::{Pid, Protocol, QoS, QosPid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tracing::{debug, warn};

use super::Mqtt;
use super::client::{Client, NEVER};
use super::connection::{Conversation, Link, Parts, Will};
use super::delivering::Consumer;
use super::publishing::{MAX_TOPIC_ALIASES, Publisher, convert};
use super::refusal::{Code, Refusal};
use super::wire::{Input, Output};
use crate::access::{Credential, Principal, Right, Scope};
use crate::broker::{Channel, Error, NotAdmitted, SessionInfo};
use crate::model::{Flow, Group, Node, Side};
use crate::net::{Connection, ReadHalf, Stream};

const DEFAULT_CHANNEL: &str = "mqtt";

enum Place {
    Here(Channel),
    Elsewhere(std::sync::Arc<Node>),
}

/// `None` if the connection is over: it was refused, or another node has served it.
pub(super) async fn greet(mqtt: &Mqtt, stream: Stream, mut connection: Connection) -> Option<Conversation> {
    let (mut read, write) = stream.into_split();
    if connection.access.is_delegated() {
        connection.channel =
            Some(timeout(connection.request_timeout, read_channel(&mut read)).await.ok()?.ok()?.into());
    }
    let mut link = Link { read, write, input: Input::new(), output: Output::new(), connection };
    let (shutdown, patience) = (link.connection.shutdown.clone(), link.connection.request_timeout);
    let first = shutdown.run_until_cancelled(timeout(patience, read_connect(&mut link))).await?.ok()?.ok()?;
    link.output.is_version_5 = link.input.protocol == Some(Protocol::V500);
    let refusal = match first {
        Ok(connect) => match shutdown.run_until_cancelled(admit(mqtt, &mut link, connect)).await? {
            Ok(parts) => return parts.map(|parts| Conversation::new(link, parts)),
            Err(refusal) => refusal,
        },
        Err(refusal) => refusal,
    };
    let Connection { service, peer, .. } = &link.connection;
    warn!(%service, %peer, cause = refusal.cause, "MQTT connection refused");
    let code = ConnectReasonCode::from_u8(refusal.code as u8).unwrap_or(ConnectReasonCode::ServerUnavailable);
    let mut answer = v5::Connack::new(false, code);
    answer.properties.reason_string = link.output.last_words(&refusal, 0);
    link.output.answer(answer);
    link.say_last_words().await;
    None
}

/// What a relaying node says first.
async fn read_channel(read: &mut ReadHalf) -> io::Result<String> {
    let mut name = vec![0; read.read_u16().await?.into()];
    read.read_exact(&mut name).await?;
    String::from_utf8(name).map_err(io::Error::other)
}

async fn read_connect(link: &mut Link) -> io::Result<Result<v5::Connect, Refusal>> {
    loop {
        match link.input.next() {
            Ok(Some(Packet::Connect(connect))) => return Ok(Ok(connect)),
            Ok(_) => link.input.fill(&mut link.read).await?,
            Err(refusal) => return Ok(Err(refusal)),
        }
    }
}

/// The user name is `CHANNEL:USER`, or either alone. A password without a user is a token.
async fn log_in(connection: &Connection, connect: &v5::Connect) -> Result<(String, Principal), Refusal> {
    // The node that relays a connection has judged its CONNECT.
    let connect = Some(connect).filter(|_| !connection.access.is_delegated());
    let name = connect.and_then(|it| it.username.as_deref()).unwrap_or_default();
    let (channel, user) = name.split_once(':').unwrap_or(("", name));
    let channel = Some(channel).filter(|name| !name.is_empty()).or(connection.channel.as_deref());
    let secret = connect
        .and_then(|it| it.password.as_deref())
        .filter(|bytes| !bytes.is_empty())
        .map(String::from_utf8_lossy);
    let credential = match secret.as_deref() {
        None => Credential::None,
        Some(token) if user.is_empty() => Credential::Token(token),
        Some(password) => Credential::Password { user, password },
    };
    Ok((channel.unwrap_or(DEFAULT_CHANNEL).into(), connection.login(credential).await?))
}

async fn find_channel(
    mqtt: &Mqtt,
    principal: &Principal,
    name: &str,
    connect: &v5::Connect,
) -> Result<Place, Refusal> {
    let is_durable = connect.properties.session_expiry_interval.is_some_and(|seconds| seconds > 0);
    let group = if is_durable { Group::DURABLE } else { Group::TRANSIENT };
    Error::check_name(Some(name)).map_err(|cause| Code::Other.because(cause))?;
    let label = mqtt.broker.label_for(name);
    let may_subscribe = principal.allows(Right::Subscribe, Scope::channel(&label).in_group(group));
    let side = if may_subscribe { Side::Consumer } else { Side::Supplier };
    match mqtt.broker.channel_to_join(principal, name, group, side, Some(&connect.client_id)).await {
        Ok((channel, _)) => Ok(Place::Here(channel)),
        Err(NotAdmitted::Broker(Error::Elsewhere(node))) => Ok(Place::Elsewhere(node)),
        Err(cause) => Err(cause.into()),
    }
}

/// `None` once another node has served the connection.
async fn admit(mqtt: &Mqtt, link: &mut Link, mut connect: v5::Connect) -> Result<Option<Parts>, Refusal> {
    link.output.follow(&connect.properties);
    link.input.max_packet_bytes = link.connection.max_message_bytes;
    let asked_expiry = connect.properties.session_expiry_interval.unwrap_or(0);
    if connect.properties.auth_method.is_some() {
        return Err(Code::BadAuthenticationMethod.because("log in with a password, a token or a certificate"));
    } else if connect.client_id.is_empty() && !link.output.is_version_5 && !connect.clean_start {
        return Err(Code::BadClientId.because("a persistent session needs a client id"));
    } else if connect.client_id.starts_with("$share/") {
        return Err(Code::BadClientId.because("such ids are those of shared subscriptions"));
    } else if !connect.client_id.is_empty() {
        Error::check_name(Some(&connect.client_id))?;
    }
    let (name, principal) = log_in(&link.connection, &connect).await?;
    let channel = match find_channel(mqtt, &principal, &name, &connect).await? {
        Place::Here(channel) => channel,
        Place::Elsewhere(node) => return relay(mqtt, link, &principal, &node, name).await.map(|()| None),
    };
    let mut answer = v5::Connack::new(false, ConnectReasonCode::Success);
    if connect.client_id.is_empty() {
        let random = getrandom::u64().map_err(|cause| Code::Unavailable.because(cause))?;
        connect.client_id = format!("mqtt-{random:016x}").into();
        answer.properties.assigned_client_id = Some(connect.client_id.clone());
    }
    let Connection { service, peer, .. } = &link.connection;
    let info = SessionInfo {
        service: service.name().into(),
        address: peer.to_string().into(),
        flow: Flow::Push,
        token: None,
    };
    let (id, states_expiry, is_durable) =
        (connect.client_id.clone(), link.output.is_version_5, asked_expiry > 0);
    let mut client =
        Client { channel, principal, id, info, expiry: 0, states_expiry, is_durable, has_new_expiry: false };
    client.expiry = client.allowed_expiry(asked_expiry);
    let will = connect.last_will.take().map(|will| will_of(&client, will)).transpose()?;
    let claim = mqtt.presence.claim(&client, !connect.clean_start).await?;
    let (mut consumer, mut publisher) = (Consumer::new(connect.properties.receive_max), Publisher::default());
    answer.session_present =
        take_up_session(&mut client, connect.clean_start, &mut consumer, &mut publisher).await?;

    answer.properties.session_expiry_interval =
        Some(client.expiry).filter(|&given| given != asked_expiry && given != NEVER);
    answer.properties.topic_alias_max = Some(MAX_TOPIC_ALIASES);
    answer.properties.max_packet_size = link.input.max_packet_bytes.try_into().ok();
    link.output.answer(answer);
    let patience =
        (connect.keep_alive > 0).then(|| Duration::from_millis(1500 * u64::from(connect.keep_alive)));
    Ok(Some(Parts { client, consumer, publisher, claim, will, patience }))
}

/// Opens the states that the client has, or destroys them for a clean start. Returns whether it had any to go on with.
async fn take_up_session(
    client: &mut Client,
    is_clean: bool,
    consumer: &mut Consumer,
    publisher: &mut Publisher,
) -> Result<bool, Refusal> {
    let (consumes, publishes) = (client.has_state(Side::Consumer)?, client.has_state(Side::Supplier)?);
    let (expiry, is_durable) = (client.expiry, client.is_durable);
    if consumes || publishes {
        client.is_durable = true;
        if consumes {
            consumer.open(client).await?;
        }
        if publishes {
            publisher.open(client).await?;
        }
        if !is_clean {
            return Ok(true);
        }
        client.expiry = 0;
        consumer.discard(client).await;
        std::mem::take(publisher).close(client).await;
        (client.expiry, client.is_durable) = (expiry, is_durable);
    }
    // A session that is to last needs a state to show for it, and a provisional channel a client to stay for.
    if client.is_durable || client.channel.inspect(|view| view.channel().is_provisional) {
        client.channel.check_can_keep(Side::Consumer, client.group())?;
        match client.may_be(Side::Consumer) {
            true => consumer.open(client).await?,
            false => publisher.open(client).await?,
        }
    }
    Ok(false)
}

/// A will that could not be published is refused now, while the client can still be told.
fn will_of(client: &Client, will: v5::LastWill) -> Result<Box<Will>, Refusal> {
    client.check(Side::Supplier)?;
    let v5::WillProperties {
        payload_is_utf8,
        message_expiry_interval,
        content_type,
        response_topic,
        correlation_data,
        user_properties,
        ..
    } = will.properties;
    let properties = PublishProperties {
        payload_is_utf8,
        message_expiry_interval,
        content_type,
        response_topic,
        correlation_data,
        user_properties,
        ..PublishProperties::default()
    };
    let id = match will.qos {
        QoS::Level0 => QosPid::Level0,
        QoS::Level1 => QosPid::Level1(Pid::default()),
        QoS::Level2 => QosPid::Level2(Pid::default()),
    };
    let message =
        Publish { retain: will.retain, properties, ..Publish::new(id, will.topic_name, will.payload) };
    // It comes in no packet, so it has no id to be known again by.
    let id = id.pid().map_or(id, QosPid::Level1);
    Ok(Box::new(Will {
        message: (id, convert(client, &message)?),
        delay: will.properties.delay_interval.unwrap_or(0),
    }))
}

/// Passes the connection on to the channel's node, since MQTT's clients follow no redirect.
async fn relay(
    mqtt: &Mqtt,
    link: &mut Link,
    principal: &Principal,
    node: &Node,
    channel: String,
) -> Result<(), Refusal> {
    let unreachable =
        |cause| Code::Unavailable.because(format_args!("the channel's node {:?}: {cause}", node.name));
    if link.connection.access.is_delegated() {
        return Err(Error::Moving.into());
    }
    let delegation = principal.delegation();
    let view = mqtt.broker.cluster_view().ok_or(Error::Moving)?;
    let member = view.members.iter().find(|member| *member.node == *node).ok_or(Error::Moving)?;
    let call = mqtt.broker.call_node(member).await.map_err(unreachable)?;
    let mut far = call.on_behalf_of(&delegation).await.map_err(unreachable)?;
    let Link { read, write, input, .. } = link;
    let relayed = async {
        far.write_all(
            &[&(channel.len() as u16).to_be_bytes(), channel.as_bytes(), input.since_last_packet()].concat(),
        )
        .await?;
        far.flush().await?;
        tokio::io::copy_bidirectional(&mut tokio::io::join(read, write), &mut far).await
    };
    tokio::select! {
        outcome = relayed => debug!(node = node.name, ?outcome, "a relayed MQTT connection ended"),
        () = principal.outlives(&delegation) => {}
    }
    Ok(())
}
