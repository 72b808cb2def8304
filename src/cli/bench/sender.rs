//! A publisher of either protocol.

use serde::{Serialize, Serializer};

use crate::cdr::StructuredEvent;
use crate::cli::demo::Stub;
use crate::cli::failure::Failure;
use crate::client::Publisher;
use crate::model::{Any, EventType};

pub(super) enum Sender {
    Native { publisher: Publisher, event_type: String, body: Octets },
    Iiop { proxy: Stub, body: Any },
}

pub(super) struct Octets(pub Vec<u8>);

impl Serialize for Octets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl Sender {
    pub async fn send(&self, name: String) -> Result<(), Failure> {
        match self {
            Self::Native { publisher, event_type, body } => {
                drop(publisher.event(event_type).name(&name).send(body).await?)
            }
            Self::Iiop { proxy, body } => {
                let (event_type, body) = (EventType::new("Bench", "Event"), body.clone());
                proxy.push(&StructuredEvent { event_type, name, body, ..StructuredEvent::default() }).await?;
            }
        }
        Ok(())
    }

    pub async fn flush(&self) -> Result<(), Failure> {
        match self {
            Self::Native { publisher, .. } => Ok(publisher.flush().await?),
            Self::Iiop { .. } => Ok(()),
        }
    }
}
