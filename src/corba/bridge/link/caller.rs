//! The side of the service that declares the bridge.

use std::convert::Infallible;
use std::future::pending;

use super::receiver::Receiver;
use super::sender::Sender;
use super::wire::{BRIDGE_HOST, Batch, Identity, Receipt};
use crate::cdr::{self, Writer};
use crate::corba::bridge::calls::CALL_TIMEOUT;
use crate::corba::peers::call_within;
use crate::model::ObjectRef;
use crate::orb::{CallError, Remote, Reply, write_object};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The other service's channel.
pub(in crate::corba::bridge) struct Link {
    channel: Remote,
    identity: Identity,
    /// The other service's.
    max_message_bytes: usize,
}

impl Link {
    /// `service` and `address` say which service this is.
    pub fn new(channel: Remote, name: &str, service: u64, address: String, max_message_bytes: usize) -> Self {
        let (name, max_message_bytes) = (name.into(), max_message_bytes as u64);
        let identity = Identity { name, service, address, max_message_bytes, is_reconnection: false };
        Self { channel, identity, max_message_bytes: 0 }
    }

    /// Says that events may have crossed before, so that a side which remembers nothing reports a gap.
    pub fn set_reconnection(&mut self, is_reconnection: bool) {
        self.identity.is_reconnection = is_reconnection;
    }

    /// Whether the other service has the interface.
    pub async fn is_supported(&self) -> Result<bool, CallError> {
        let reply = call_within(CALL_TIMEOUT, &self.channel, "_is_a", |out| out.string(BRIDGE_HOST)).await?;
        Ok(reply.reader().bool()?)
    }

    /// Makes the bridge's clients over there, and destroys those of a direction that is not wanted.
    /// Tells whether events were lost with `old_proxy`.
    pub async fn open(
        &mut self,
        sends: bool,
        receives: bool,
        old_proxy: &ObjectRef,
    ) -> Result<bool, CallError> {
        let arguments = |out: &mut Writer| {
            out.bool(sends);
            out.bool(receives);
            write_object(out, old_proxy);
            Ok(())
        };
        let reply = self.call("bridge_open", arguments).await?;
        let mut results = reply.reader();
        self.max_message_bytes = results.u64()? as usize;
        Ok(results.bool()?)
    }

    /// Returns why it cannot go on.
    pub async fn relay(&self, mut sender: Option<&mut Sender>, receiver: Option<&mut Receiver>) -> String {
        let Err(cause) = tokio::select! {
            failed = self.send(sender.as_deref_mut()) => failed,
            failed = self.receive(receiver) => failed,
        };
        sender.map(Sender::give_back);
        cause.to_string()
    }

    async fn send(&self, sender: Option<&mut Sender>) -> Result<Infallible, Failure> {
        let Some(sender) = sender else { return pending().await };
        loop {
            let mut batch = sender.next_batch(self.max_message_bytes).await?;
            let arguments = |out: &mut Writer| {
                batch.write(out);
                // The ORB writes a call again if its connection turns out to be broken.
                batch.events.iter_mut().for_each(|one| one.redelivered = true);
                Ok(())
            };
            let reply = self.call("bridge_send", arguments).await?;
            sender.settle(&Receipt::read(&mut reply.reader())?).await?;
        }
    }

    async fn receive(&self, receiver: Option<&mut Receiver>) -> Result<Infallible, Failure> {
        let Some(receiver) = receiver else { return pending().await };
        let mut receipt = Receipt::default();
        loop {
            let reply = self.call("bridge_receive", |out| receipt.write(out)).await?;
            let batch = Batch::read(&mut reply.reader())?;
            receipt = receiver.receive(&batch, self.identity.is_reconnection).await?;
        }
    }

    async fn call(
        &self,
        operation: &str,
        mut arguments: impl FnMut(&mut Writer) -> cdr::Result<()> + Send,
    ) -> Result<Reply, CallError> {
        let all = |out: &mut Writer| self.identity.write(out).and_then(|()| arguments(out));
        call_within(CALL_TIMEOUT, &self.channel, operation, all).await
    }
}
