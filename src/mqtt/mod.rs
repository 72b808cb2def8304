//! The MQTT front end. A connection is a publisher, a consumer or both, of one channel.

mod client;
mod connection;
mod delivering;
mod greeting;
mod message;
mod presence;
mod publishing;
mod refusal;
mod subscriptions;
#[cfg(test)]
pub(crate) mod tests;
mod wire;

use async_trait::async_trait;

use self::presence::Presence;
use crate::broker::Broker;
use crate::net::{Connection, FrontEnd, Stream};

/// The front end of the `mqtt` and `mqtts` services, and of WebSockets on the HTTP services.
pub(crate) struct Mqtt {
    broker: Broker,
    presence: Presence,
}

impl Mqtt {
    pub fn new(broker: Broker) -> Self {
        Self { broker, presence: Presence::default() }
    }
}

#[async_trait]
impl FrontEnd for Mqtt {
    async fn serve(&self, stream: Stream, connection: Connection) {
        // Boxed, so that an idle connection does not carry room for its start.
        if let Some(mut conversation) = Box::pin(greeting::greet(self, stream, connection)).await {
            let end = conversation.run().await;
            Box::pin(conversation.finish(end)).await;
        }
    }
}
