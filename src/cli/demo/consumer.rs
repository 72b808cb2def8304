//! A structured push consumer on a port of its own, which can crash and come back.

use std::future::pending;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::cdr::{self, StructuredEvent};
use crate::model::{ObjectRef, Shape};
use crate::orb::{
    Call, CodeSetOffer, Component, ExceptionKind, Fault, IiopProfile, Servant, ServeOptions, serve,
};

pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// A consumer that nobody reads from stops answering after this many events.
const UNREAD_EVENTS: usize = 64;

pub(in crate::cli) struct Consumer {
    pub name: &'static str,
    address: SocketAddr,
    servant: Receiver,
    events: mpsc::Receiver<StructuredEvent>,
    listening: Option<AbortOnDropHandle<()>>,
}

impl Consumer {
    pub async fn start(name: &'static str) -> io::Result<Self> {
        let (sender, events) = mpsc::channel(UNREAD_EVENTS);
        let address = (Ipv4Addr::LOCALHOST, 0).into();
        let mut consumer = Self { name, address, servant: Receiver(sender), events, listening: None };
        consumer.restart().await?;
        Ok(consumer)
    }

    pub fn reference(&self) -> ObjectRef {
        let profile = IiopProfile {
            minor_version: 2,
            host: self.address.ip().to_string(),
            port: self.address.port(),
            key: self.name.into(),
            components: vec![Component::CodeSets(CodeSetOffer::ours())],
        };
        let type_id = "IDL:omg.org/CosNotifyComm/StructuredPushConsumer:1.0".to_owned();
        ObjectRef { type_id, profiles: vec![profile.encode()] }
    }

    pub async fn receive(&mut self) -> Option<StructuredEvent> {
        self.events.recv().await
    }

    /// Drops its port and its connections without a word, as a killed process does.
    pub async fn crash(&mut self) {
        if let Some(listening) = self.listening.take() {
            listening.abort();
            let _aborted = listening.await;
        }
    }

    /// Listens on the same port as before, so that its reference is good again.
    pub async fn restart(&mut self) -> io::Result<()> {
        let listener = TcpListener::bind(self.address).await?;
        self.address = listener.local_addr()?;
        self.listening = Some(AbortOnDropHandle::new(tokio::spawn(listen(listener, self.servant.clone()))));
        Ok(())
    }
}

async fn listen(listener: TcpListener, servant: Receiver) {
    let stall_timeout = Duration::from_secs(30);
    let options = ServeOptions { max_message_bytes: MAX_MESSAGE_BYTES, stall_timeout, bidirectional: None };
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => connections.push(serve(stream, &servant, options.clone(), pending())),
            Some(_) = connections.next() => {}
            else => return,
        }
    }
}

#[derive(Clone)]
struct Receiver(mpsc::Sender<StructuredEvent>);

impl Servant for Receiver {
    async fn exists(&self, _: &[u8]) -> bool {
        true
    }

    async fn invoke(&self, call: &mut Call<'_>) -> Result<(), Fault> {
        match call.operation {
            "push_structured_event" => {
                let event = StructuredEvent::decode(&cdr::read_event(&mut call.args, Shape::Structured)?)?;
                self.0
                    .send(event)
                    .await
                    .map_err(|_| Fault::user("IDL:omg.org/CosEventComm/Disconnected:1.0"))?;
            }
            "_non_existent" => call.out.bool(false),
            "offer_change" | "disconnect_structured_push_consumer" => {}
            _ => {
                return Err(ExceptionKind::BadOperation
                    .because("not an operation of a push consumer")
                    .into());
            }
        }
        Ok(())
    }
}
