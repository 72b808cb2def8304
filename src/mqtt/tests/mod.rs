//! MQTT over in-memory connections, with a store in memory, on tokio's paused clock.

mod bad_input;
mod messages;
pub(crate) mod peer;
mod sessions;
mod subscriptions;

use std::sync::Arc;
use std::time::Duration;

use mqtt_proto::QosPid;
use mqtt_proto::v5::{self, Connack, Connect, Packet, Publish, Subscribe};
use tokio::io::duplex;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::peer::{Peer, greeting, message, subscription};
use super::Mqtt;
use crate::broker::{Broker, Channel, NewChannel, Options};
use crate::model::Setting;
use crate::net::{Connection, FrontEnd, Service, Stream};
use crate::store::Store;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: u32 = 3600;

struct Site {
    store: Store,
    broker: Broker,
    mqtt: Arc<Mqtt>,
    dead: CancellationToken,
}

impl Site {
    /// With these properties on the channel `mqtt`.
    async fn new(qos: &[(&str, &str)]) -> Self {
        let site = Self::on(Store::in_memory()).await;
        let mut request = NewChannel::persistent("mqtt");
        request.qos.extend(qos.iter().map(|(name, value)| Setting::parse(name, value).unwrap()));
        site.broker.declare_channel(request).await.unwrap();
        site
    }

    async fn on(store: Store) -> Self {
        let broker = Broker::open(store.clone(), Options::default(), Handle::current()).await.unwrap();
        Self { store, mqtt: Mqtt::new(broker.clone()).into(), broker, dead: CancellationToken::new() }
    }

    async fn crash(&mut self) {
        self.broker.release();
        self.dead.cancel();
        *self = Self::on(self.store.clone()).await;
    }

    fn channel(&self) -> Channel {
        self.broker.find_channel("mqtt").unwrap()
    }

    fn stream(&self) -> Stream {
        let ((near, far), mqtt) = (duplex(64 << 10), self.mqtt.clone());
        let serve =
            async move { mqtt.serve(Stream::layered(far), Connection::for_test(Service::Mqtt)).await };
        tokio::spawn(self.dead.clone().run_until_cancelled_owned(serve));
        Stream::layered(near)
    }

    async fn greet(&self, greeting: Connect) -> (Peer, Connack) {
        Peer::connect(self.stream(), greeting).await.unwrap()
    }

    async fn admit(&self, greeting: Connect) -> Peer {
        let (peer, answer) = self.greet(greeting).await;
        assert_eq!(answer.reason_code as u8, 0, "{answer:?}");
        peer
    }

    async fn client(&self, id: &str) -> Peer {
        self.admit(greeting(id, 0)).await
    }

    async fn subscriber(&self, greeting: Connect, filter: &str, qos: u8) -> Peer {
        let mut peer = self.admit(greeting).await;
        assert_eq!(peer.subscribe(subscription(filter, qos, &[])).await, qos);
        peer
    }

    async fn publish(&self, message: Publish) {
        assert_eq!(self.client("").await.publish(message).await, 0);
    }

    /// Each payload is its own message of QoS 1.
    async fn publish_all(&self, topic: &str, payloads: &str) {
        let mut peer = self.client("").await;
        for payload in payloads.split(' ') {
            sleep(SECOND / 100).await;
            assert_eq!(peer.publish(message(topic, payload, 1, 1)).await, 0);
        }
    }

    async fn retain(&self, topic: &str, payload: &str) {
        self.publish(Publish { retain: true, ..message(topic, payload, 1, 1) }).await;
    }
}

impl Peer {
    /// Returns the reason code.
    async fn subscribe(&mut self, request: Subscribe) -> u8 {
        match self.ask(request).await.unwrap() {
            Packet::Suback(answer) => answer.topics[0] as u8,
            other => panic!("{other:?}"),
        }
    }

    /// Returns the reason code.
    async fn publish(&mut self, message: Publish) -> u8 {
        let id = message.qos_pid;
        self.send(message).await.unwrap();
        if id == QosPid::Level0 {
            self.send(Packet::Pingreq).await.unwrap();
        }
        match self.receive().await.unwrap() {
            Packet::Pingresp => 0,
            Packet::Puback(answer) => answer.reason_code as u8,
            Packet::Pubrec(answer) => {
                let completion = self.ask(v5::Pubrel::new_success(answer.pid)).await.unwrap();
                assert!(matches!(completion, Packet::Pubcomp(_)), "{completion:?}");
                answer.reason_code as u8
            }
            other => panic!("{other:?}"),
        }
    }

    /// The messages that come until a second of silence. It answers them if asked to.
    async fn messages(&mut self, answers: bool) -> Vec<Publish> {
        let mut all = Vec::new();
        while let Ok(packet) = timeout(SECOND, self.receive()).await {
            match packet.unwrap() {
                Packet::Publish(message) => {
                    match message.qos_pid {
                        QosPid::Level1(id) if answers => {
                            self.send(v5::Puback::new_success(id)).await.unwrap()
                        }
                        QosPid::Level2(id) if answers => {
                            self.send(v5::Pubrec::new_success(id)).await.unwrap()
                        }
                        _ => {}
                    }
                    all.push(message);
                }
                Packet::Pubrel(release) => self.send(v5::Pubcomp::new_success(release.pid)).await.unwrap(),
                other => panic!("{other:?}"),
            }
        }
        all
    }

    async fn payloads(&mut self) -> String {
        payloads(&self.messages(true).await)
    }

    /// The reason code with which the service ends the connection.
    async fn farewell(&mut self) -> u8 {
        let last = self.receive().await.unwrap();
        assert!(self.receive().await.is_err());
        match last {
            Packet::Disconnect(farewell) => farewell.reason_code as u8,
            other => panic!("{other:?}"),
        }
    }

    async fn leave(mut self) {
        assert!(self.ask(v5::Disconnect::new_normal()).await.is_err());
    }
}

fn payloads(messages: &[Publish]) -> String {
    Vec::from_iter(messages.iter().map(|one| String::from_utf8_lossy(&one.payload))).join(" ")
}
