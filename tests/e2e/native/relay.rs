//! A network between a client and the service, which a test can break.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    Up,
    /// What the service sends is lost.
    Deaf,
    /// What the client sends is lost.
    Mute,
    /// Everything is lost, and neither end learns it.
    Silent,
    /// Connections are closed, and new ones too.
    Down,
}

pub struct Relay {
    pub url: String,
    network: watch::Sender<Network>,
    accepted: Arc<AtomicUsize>,
}

impl Relay {
    pub async fn to(service: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("tcp://{}", listener.local_addr().unwrap());
        let relay = Self { url, network: watch::Sender::new(Network::Up), accepted: Arc::default() };
        let (network, accepted) = (relay.network.subscribe(), relay.accepted.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                accepted.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(carry(client, service, network.clone()));
            }
        });
        relay
    }

    /// A connection that has lost bytes stays broken when the network is up again.
    pub fn set(&self, network: Network) {
        self.network.send_replace(network);
    }

    pub fn accepted(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }
}

async fn carry(mut client: TcpStream, service: SocketAddr, network: watch::Receiver<Network>) {
    let Ok(mut service) = TcpStream::connect(service).await else { return };
    let ((from_client, to_client), (from_service, to_service)) = (client.split(), service.split());
    let mut watched = network.clone();
    tokio::select! {
        biased;
        _ = watched.wait_for(|network| *network == Network::Down) => {}
        () = pump(from_client, to_service, &network, Network::Mute) => {}
        () = pump(from_service, to_client, &network, Network::Deaf) => {}
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    network: &watch::Receiver<Network>,
    lossy: Network,
) {
    let mut bytes = vec![0; 64 << 10];
    while let Ok(count @ 1..) = from.read(&mut bytes).await {
        let now = *network.borrow();
        if now == lossy || now == Network::Silent {
            return std::future::pending().await;
        }
        if to.write_all(&bytes[..count]).await.is_err() {
            return;
        }
    }
}
