//! MQTT and HTTP, as several clients speak them to a real broker on a virtual clock.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::broker::{Broker, NewChannel, Options};
use crate::http::{Http, Tunnels, router};
use crate::model::Setting;
use crate::mqtt::Mqtt;
use crate::native::Native;
use crate::net::{Connection, FrontEnd, Service, Stream};
use crate::store::Store;

/// It ends a turn.
pub(super) const OVER: u8 = 0xfb;
/// As a turn's first byte, beside the client's number in the two lowest bits.
pub(super) const HANGS_UP: u8 = 4;
const WAITS: u8 = 8;
const PING_INTERVAL: Duration = Duration::from_secs(120);
const SOCKET_BYTES: usize = 16 << 10;

/// Turns of four clients: a byte that says who and how, and then what it sends.
pub fn mqtt(data: &[u8]) {
    converse(Service::Mqtt, data);
}

/// The same, and a client may go on to a WebSocket or to the native protocol.
pub fn http(data: &[u8]) {
    converse(Service::Http, data);
}

/// Returns all that the service said.
pub(super) fn converse(service: Service, turns: &[u8]) -> Vec<u8> {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let broker = open_broker().await;
        let door = front_end(service, &broker);
        let (mut clients, mut serving) = (<[Option<DuplexStream>; 4]>::default(), JoinSet::new());
        let mut answers = Vec::new();
        for (how, bytes) in turns.split(|&byte| byte == OVER).filter_map(<[u8]>::split_first) {
            let slot = &mut clients[usize::from(how & 3)];
            let client = slot.get_or_insert_with(|| {
                let ((near, far), door) = (duplex(SOCKET_BYTES), door.clone());
                let connection = Connection {
                    max_message_bytes: 2048,
                    ping_interval: Some(PING_INTERVAL),
                    ..Connection::for_test(service)
                };
                serving.spawn(async move { door.serve(Stream::layered(far), connection).await });
                near
            });
            client.write_all(bytes).now_or_never();
            sleep(Duration::from_millis(if how & WAITS == 0 { 5 } else { 40_000 })).await;
            slot.take_if(|_| how & HANGS_UP != 0);
            for client in clients.iter_mut().flatten() {
                client.read_to_end(&mut answers).now_or_never();
            }
        }
        drop(clients);
        timeout(Duration::from_secs(600), serving.join_all())
            .await
            .expect("a connection outlives its client");
        broker.close_within(Duration::ZERO).await;
        answers
    })
}

async fn open_broker() -> Broker {
    let broker = Broker::open(Store::in_memory(), Options::default(), Handle::current()).await.unwrap();
    let mut channel = NewChannel::persistent("mqtt");
    channel.qos.push(Setting::parse("HistoryDuration", "1min").unwrap());
    broker.declare_channel(channel).await.unwrap();
    broker
}

fn front_end(service: Service, broker: &Broker) -> Arc<dyn FrontEnd> {
    let mqtt = Arc::new(Mqtt::new(broker.clone()));
    if service == Service::Mqtt {
        return mqtt;
    }
    let tunnels = Tunnels { native: Arc::new(Native::new(broker.clone())), mqtt };
    Arc::new(Http::new(router(broker.clone(), None), Some(tunnels)))
}
