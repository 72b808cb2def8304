//! A client of MQTT 5 that sends and receives bare packets.

use std::io;

use bytes::Bytes;
use mqtt_proto::v5::{
    Connack, Connect, Header, Packet, Publish, Subscribe, SubscriptionOptions, UserProperty,
};
use mqtt_proto::{Pid, QoS, QosPid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::net::Stream;

pub(crate) struct Peer {
    stream: Stream,
    unread: Vec<u8>,
}

/// With an expiry of 0 the session is clean.
pub(crate) fn greeting(id: &str, expiry: u32) -> Connect {
    let mut connect = Connect { clean_start: expiry == 0, ..Connect::new(id.into(), 0) };
    connect.properties.session_expiry_interval = Some(expiry);
    connect
}

pub(crate) fn message(topic: &str, payload: impl AsRef<[u8]>, qos: u8, id: u16) -> Publish {
    let id = Pid::try_from(id).unwrap();
    let id = [QosPid::Level0, QosPid::Level1(id), QosPid::Level2(id)][usize::from(qos)];
    Publish::new(id, topic.try_into().unwrap(), Bytes::copy_from_slice(payload.as_ref()))
}

pub(crate) fn subscription(filter: &str, qos: u8, properties: &[(&str, &str)]) -> Subscribe {
    let options = SubscriptionOptions::new(QoS::from_u8(qos).unwrap());
    let options = SubscriptionOptions { retain_as_published: false, ..options };
    let mut request = Subscribe::new(Pid::default(), vec![(filter.try_into().unwrap(), options)]);
    let own = properties.iter().map(|&(name, value)| UserProperty { name: name.into(), value: value.into() });
    request.properties.user_properties = own.collect();
    request
}

impl Peer {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unread: Vec::new() }
    }

    pub async fn connect(stream: Stream, greeting: Connect) -> io::Result<(Self, Connack)> {
        let mut peer = Self::new(stream);
        match peer.ask(greeting).await? {
            Packet::Connack(answer) => Ok((peer, answer)),
            other => panic!("CONNECT was answered with {other:?}"),
        }
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await
    }

    pub async fn send(&mut self, packet: impl Into<Packet>) -> io::Result<()> {
        self.send_bytes(packet.into().encode().unwrap().as_ref()).await
    }

    /// It is safe to cancel.
    pub async fn receive_bytes(&mut self) -> io::Result<Vec<u8>> {
        loop {
            // Here the codec's `total_len` is that of the length field alone.
            let size = Header::decode(&self.unread).map(|it| (1 + it.total_len + it.remaining_len) as usize);
            if let Some(size) = size.ok().filter(|&size| size <= self.unread.len()) {
                return Ok(self.unread.drain(..size).collect());
            } else if self.stream.read_buf(&mut self.unread).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    pub async fn receive(&mut self) -> io::Result<Packet> {
        Ok(Packet::decode(&self.receive_bytes().await?).unwrap().unwrap())
    }

    pub async fn ask(&mut self, packet: impl Into<Packet>) -> io::Result<Packet> {
        self.send(packet).await?;
        self.receive().await
    }
}
