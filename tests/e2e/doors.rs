//! One way to publish and to subscribe, whichever NORMAL service it goes through.

use cosnotify::client::{self, Client, ConnectionFactory, Consumer};
use serde_json::{Value, json};

use crate::iiop::giop::{Peer, out};
use crate::support::{Http, PATIENCE, Reply, Service};

pub const ALL_SERVICES: &str = "iiop,ssliop,native,sslnative,http,https,admin,ssladmin,portmapper";
const STRUCTURED_EVENT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Giop,
    Native,
    /// The native protocol, at the port that the port mapper gives.
    Mapped,
    Json,
}

#[derive(Clone, Copy, Debug)]
pub struct Door(pub &'static str, pub Protocol);

pub const DOORS: [Door; 10] = [
    Door("iiop", Protocol::Giop),
    Door("ssliop", Protocol::Giop),
    Door("native", Protocol::Native),
    Door("sslnative", Protocol::Native),
    Door("http", Protocol::Native),
    Door("https", Protocol::Native),
    Door("native", Protocol::Mapped),
    Door("https", Protocol::Mapped),
    Door("http", Protocol::Json),
    Door("https", Protocol::Json),
];

#[derive(Clone, Copy, Debug)]
pub enum Proof<'a> {
    None,
    Password(&'a str, &'a str),
    Token(&'a str),
    Certificate(&'a str),
}

/// CORBA has one exception for both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refused {
    Unknown,
    Forbidden,
    NoPermission,
}

/// Each event carries one number.
pub enum Subscriber<'a> {
    Giop(Peer, Vec<u8>),
    Native(Box<Consumer>),
    Json(Http<'a>, String),
}

#[derive(Clone, Copy)]
pub struct Visitor<'a> {
    pub service: &'a Service,
    pub door: Door,
    pub proof: Proof<'a>,
}

impl<'a> Visitor<'a> {
    pub async fn publish(self, channel: &str, number: u32) -> Result<(), Refused> {
        match self.door.1 {
            Protocol::Giop => {
                let (mut peer, proxy) = self.proxy(channel, "supplier", "push", "consumer")?;
                peer.call(&proxy, "push_structured_event", out().event(number)).map(drop).map_err(corba)
            }
            Protocol::Json => {
                let event = json!({"specversion": "1.0", "type": "Test/Tick", "source": "t", "id": "1", "data": number});
                let http = self.http().header("Content-Type", "application/cloudevents+json");
                accepted(http.post(&format!("/v1/channels/{channel}/events"), event.to_string())).map(drop)
            }
            _ => {
                let publisher = self.client().await?.publisher(channel).open().await.map_err(native)?;
                publisher.publish("Test/Tick", &number).await.map(drop).map_err(native)
            }
        }
    }

    pub async fn subscribe(self, channel: &str) -> Result<Subscriber<'a>, Refused> {
        match self.door.1 {
            Protocol::Giop => {
                let (peer, proxy) = self.proxy(channel, "consumer", "pull", "supplier")?;
                Ok(Subscriber::Giop(peer, proxy))
            }
            Protocol::Json => {
                let opened =
                    accepted(self.http().post(&format!("/v1/channels/{channel}/sessions"), ""))?.json(201);
                let path = format!("/v1/sessions/{}/events?limit=1", opened["session"].as_str().unwrap());
                Ok(Subscriber::Json(self.http(), path))
            }
            _ => Ok(Subscriber::Native(Box::new(
                self.client().await?.consumer(channel).open().await.map_err(native)?,
            ))),
        }
    }

    pub fn http(self) -> Http<'a> {
        let http = self.service.http(self.door.0);
        match self.proof {
            Proof::None => http,
            Proof::Password(user, password) => http.password(user, password),
            Proof::Token(token) => http.token(token),
            Proof::Certificate(name) => http.certificate(name),
        }
    }

    pub async fn client(self) -> Result<Client, Refused> {
        let url = match self.door {
            Door(name, Protocol::Mapped) => format!("{}/{name}", self.service.address("portmapper")),
            Door("native", _) => format!("tcp://{}", self.service.address("native")),
            Door("sslnative", _) => format!("tls://{}", self.service.address("sslnative")),
            Door(name, _) => format!("{name}://{}", self.service.address(name)),
        };
        let file = |name: &str| self.service.path(&format!("tls/{name}.pem"));
        let factory = ConnectionFactory::from_url(&url).unwrap();
        let factory =
            if ["sslnative", "https"].contains(&self.door.0) { factory.ca_file(file("ca")) } else { factory };
        let factory = match self.proof {
            Proof::None => factory,
            Proof::Password(user, password) => factory.password(user, password),
            Proof::Token(token) => factory.token(token),
            Proof::Certificate(name) => factory.certificate(file(name), file(name)),
        };
        factory.connect().await.map_err(native)
    }

    pub fn peer(self) -> Peer {
        let certificate = if let Proof::Certificate(name) = self.proof { Some(name) } else { None };
        Peer::through(self.service, self.door.0, certificate)
    }

    /// Connects as a structured client in `role`, to a proxy in the opposite one.
    fn proxy(
        self,
        channel: &str,
        role: &str,
        flow: &str,
        opposite: &str,
    ) -> Result<(Peer, Vec<u8>), Refused> {
        let mut peer = self.peer();
        let admin = peer.call(channel.as_bytes(), &format!("for_{role}s"), out()).map_err(corba)?.key();
        let obtain = format!("obtain_notification_{flow}_{opposite}");
        let proxy = peer.call(&admin, &obtain, out().long(STRUCTURED_EVENT)).map_err(corba)?.key();
        peer.call(&proxy, &format!("connect_structured_{flow}_{role}"), out().nil()).map_err(corba)?;
        Ok((peer, proxy))
    }
}

impl Subscriber<'_> {
    pub async fn next(&mut self) -> Result<u32, Refused> {
        match self {
            Self::Giop(peer, proxy) => {
                Ok(peer.call(proxy, "pull_structured_event", out()).map_err(corba)?.last_number())
            }
            Self::Native(consumer) => {
                let event = tokio::time::timeout(PATIENCE, consumer.receive()).await.unwrap();
                Ok(event.map_err(native)?.data().unwrap())
            }
            Self::Json(http, path) => {
                let event: Value = accepted(http.get(path))?.json(200)["events"][0].take();
                *path = format!("{}&ack={}", path.split('&').next().unwrap(), event["id"].as_str().unwrap());
                Ok(event["data"].as_u64().unwrap() as u32)
            }
        }
    }
}

pub fn accepted(reply: Reply) -> Result<Reply, Refused> {
    match reply.status {
        200..300 => Ok(reply),
        401 => Err(Refused::Unknown),
        403 => Err(Refused::Forbidden),
        status => panic!("{status}: {}", reply.text()),
    }
}

pub fn corba(exception: String) -> Refused {
    assert!(exception.contains("NO_PERMISSION"), "{exception}");
    Refused::NoPermission
}

pub fn native(error: client::Error) -> Refused {
    match error {
        client::Error::Unauthenticated(_) => Refused::Unknown,
        client::Error::Denied(_) => Refused::Forbidden,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn events_pass_from_every_normal_service_to_every_other_under_both_thread_models() {
    for model in ["shared", "dedicated"] {
        let threads: String =
            ALL_SERVICES.split(',').map(|name| format!("{name}.threads.model = '{model}'\n")).collect();
        let service = Service::new(ALL_SERVICES)
            .tls(&[])
            .config(&format!("[channels.a]\n[services]\n{threads}"))
            .started();
        let visitors = DOORS.map(|door| Visitor { service: &service, door, proof: Proof::None });
        let mut subscribers = Vec::new();
        for visitor in visitors {
            subscribers.push((visitor.door, visitor.subscribe("a").await.unwrap()));
        }
        for (number, from) in (1..).zip(visitors) {
            from.publish("a", number).await.unwrap();
            for (to, subscriber) in &mut subscribers {
                assert_eq!(subscriber.next().await, Ok(number), "{model}: from {:?} to {to:?}", from.door);
            }
        }
    }
}
