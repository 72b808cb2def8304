//! The few operations of the service that the demo calls, as an IDL compiler would write them.

use super::consumer::Consumer;
use crate::cdr::{self, StructuredEvent, Writer};
use crate::model::{ObjectRef, Property, Shape};
use crate::orb::{CallError, Client, Remote, read_object, write_object};

const STRUCTURED_EVENT: u32 = 1;

/// One of the service's objects.
pub(in crate::cli) struct Stub {
    client: Client,
    remote: Remote,
}

impl Stub {
    pub fn new(client: Client, reference: ObjectRef) -> Self {
        Self { remote: client.remote(reference), client }
    }

    /// On the factory.
    pub async fn create_channel(&self, qos: &[Property]) -> Result<Self, CallError> {
        let write =
            |out: &mut Writer| cdr::write_properties(out, qos).and_then(|()| cdr::write_properties(out, &[]));
        self.obtain("create_channel", write).await
    }

    /// On a channel. Returns the consumer's proxy.
    pub async fn attach_consumer(&self, consumer: &Consumer, qos: &[Property]) -> Result<Self, CallError> {
        let proxy =
            self.new_proxy("_get_default_consumer_admin", "obtain_notification_push_supplier", qos).await?;
        proxy.connect("connect_structured_push_consumer", &consumer.reference()).await
    }

    /// On a channel. Returns the proxy to push to.
    pub async fn attach_supplier(&self, qos: &[Property]) -> Result<Self, CallError> {
        let proxy =
            self.new_proxy("_get_default_supplier_admin", "obtain_notification_push_consumer", qos).await?;
        proxy.connect("connect_structured_push_supplier", &ObjectRef::default()).await
    }

    /// On a supplier's proxy.
    pub async fn push(&self, event: &StructuredEvent) -> Result<(), CallError> {
        let event = event.encode().map_err(CallError::Unencodable)?;
        let write =
            |out: &mut Writer| cdr::write_event(out, &event, Shape::Structured).map_err(|error| error.0);
        self.remote.call("push_structured_event", write).await.map(drop)
    }

    pub async fn is_destroyed(&self) -> Result<bool, CallError> {
        Ok(self.remote.call("_non_existent", |_| Ok(())).await?.reader().bool()?)
    }

    async fn new_proxy(&self, get_admin: &str, obtain: &str, qos: &[Property]) -> Result<Self, CallError> {
        let admin = self.obtain(get_admin, |_| Ok(())).await?;
        let style = |out: &mut Writer| {
            out.u32(STRUCTURED_EVENT);
            Ok(())
        };
        let proxy = admin.obtain(obtain, style).await?;
        proxy.remote.call("set_qos", |out| cdr::write_properties(out, qos)).await?;
        Ok(proxy)
    }

    async fn connect(self, operation: &str, peer: &ObjectRef) -> Result<Self, CallError> {
        let peer = |out: &mut Writer| {
            write_object(out, peer);
            Ok(())
        };
        self.remote.call(operation, peer).await?;
        Ok(self)
    }

    async fn obtain(
        &self,
        operation: &str,
        arguments: impl FnMut(&mut Writer) -> cdr::Result<()> + Send,
    ) -> Result<Self, CallError> {
        let reference = read_object(&mut self.remote.call(operation, arguments).await?.reader())?;
        Ok(Self::new(self.client.clone(), reference))
    }
}
