//! An asynchronous client that needs no ORB. It shares channels, filters and QoS with CORBA clients.
//!
//! ```no_run
//! use cosnotify::client::{Client, Result};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Alarm { severity: u8, text: String }
//!
//! # async fn example() -> Result<()> {
//! let client = Client::connect("localhost").await?;
//! let mut alarms = client.consumer("plant").filter("$severity > 2").open().await?;
//!
//! let publisher = client.publisher("plant").open().await?;
//! publisher.publish("Plant/Alarm", &Alarm { severity: 4, text: "Pump 7 is hot".into() }).await?;
//!
//! let alarm: Alarm = alarms.receive().await?.data()?;
//! # Ok(()) }
//! ```
//!
//! Everything here needs a Tokio runtime.

/// The settings that both builders have.
macro_rules! identity_setters {
    () => {
        /// Names the client state. By default the id is the application name, `#` and a random number.
        pub fn client_id(mut self, id: impl Into<String>) -> Self {
            self.identity.client_id = Some(id.into());
            self
        }

        /// Joins a client group, which sets the state's life cycle and the types that it may use. The default
        /// group, `transient`, forgets a state with its last session.
        pub fn group(mut self, name: impl Into<String>) -> Self {
            self.identity.group = Some(name.into());
            self
        }

        /// Names the client state and joins the group `durable`, whose states stay until they are destroyed.
        pub fn durable(self, id: impl Into<String>) -> Self {
            self.client_id(id).group(crate::model::Group::DURABLE)
        }

        /// The application name that operators see, instead of the factory's.
        pub fn application(mut self, name: impl Into<String>) -> Self {
            self.identity.application = Some(name.into());
            self
        }

        /// QoS for the client's proxy, in force from the start.
        pub fn qos(mut self, qos: crate::client::Qos) -> Self {
            self.identity.qos = qos;
            self
        }
    };
}

/// The operations that both publishers and consumers have.
macro_rules! session_operations {
    () => {
        /// Every QoS property in force on the client's proxy.
        pub async fn qos(&self) -> crate::client::Result<crate::client::Qos> {
            self.control.qos().await
        }

        /// Changes the given properties: all of them, or on an error none.
        pub async fn set_qos(&self, qos: crate::client::Qos) -> crate::client::Result<()> {
            self.control.run(crate::native::wire::Request::SetQos(qos.to_wire())).await
        }

        /// The id of the client state.
        pub fn client_id(&self) -> &str {
            &self.control.client_id
        }

        /// Whether there is a session at this moment.
        pub fn is_connected(&self) -> bool {
            self.control.is_connected()
        }

        /// Waits until the session has ended for good, and tells why.
        pub async fn ended(&self) -> crate::client::Error {
            self.control.ended().await
        }
    };
}

mod connection;
mod consumer;
mod error;
mod factory;
mod publisher;
mod qos;

use std::fmt;
use std::sync::Arc;

use connection::{Identity, Pool};
pub use consumer::{
    Consumer, ConsumerBuilder, Delivery, Event, Handler, HandlerError, Loss, Order, Past, PastBuilder,
    PerSource, Source, Subscription,
};
pub use error::{Error, Result, Teardown};
pub use factory::ConnectionFactory;
pub(crate) use factory::FactorySettings;
pub use publisher::{Counts, Draft, Outcome, Publisher, PublisherBuilder, Receipt};
pub use qos::{Qos, QosValue};

pub use crate::model::{InvalidStart, StartFrom};

/// A pool of connections to a service, from which publishers and consumers are made. Clones share the pool.
#[derive(Clone)]
pub struct Client {
    pool: Arc<Pool>,
}

impl Client {
    /// Connects with the settings in a URL, such as `localhost` or `tcp://hub-a:7677,tcp://hub-b:7677`.
    /// [`ConnectionFactory`] has the details.
    pub async fn connect(url: &str) -> Result<Self> {
        ConnectionFactory::from_url(url)?.connect().await
    }

    /// Starts to describe a publisher on the named channel.
    pub fn publisher(&self, channel: impl Into<String>) -> PublisherBuilder {
        PublisherBuilder::new(self.pool.clone(), self.identity(channel.into()))
    }

    /// Starts to describe a consumer on the named channel.
    pub fn consumer(&self, channel: impl Into<String>) -> ConsumerBuilder {
        ConsumerBuilder::new(self.pool.clone(), self.identity(channel.into()))
    }

    /// Starts to describe a reading of the named channel's history, by default all of it.
    pub fn history(&self, channel: impl Into<String>) -> PastBuilder {
        PastBuilder::new(self.pool.clone(), self.identity(channel.into()), StartFrom::Oldest)
    }

    /// Starts to describe a reading of its current state: the newest event of each key.
    pub fn state(&self, channel: impl Into<String>) -> PastBuilder {
        PastBuilder::new(self.pool.clone(), self.identity(channel.into()), StartFrom::State)
    }

    fn new(settings: FactorySettings) -> Self {
        Self { pool: Arc::new(Pool::new(settings)) }
    }

    fn identity(&self, channel: String) -> Identity {
        Identity { channel, application: self.pool.settings.application.clone(), ..Identity::default() }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Client").field(&self.pool.settings).finish()
    }
}
