//! Calls the operations of a typed push consumer, or polls those of a typed pull supplier.

use std::sync::Arc;

use async_trait::async_trait;

use super::signature::{Signature, Signatures};
use crate::broker::{Delivery, Failure, FailureKind, Link, Pushed};
use crate::cdr::{self, Reader, Writer};
use crate::corba::marshal::read_reference;
use crate::corba::peers::call;
use crate::model::{Event, Side};
use crate::orb::{CallError, Client, Remote};

pub(in crate::corba) struct TypedLink {
    pub client: Client,
    pub signatures: Arc<Signatures>,
    pub interface: String,
    /// The object that the proxy was connected to.
    pub peer: Remote,
    /// The one that it gave for the operations. It is asked again after a failure, as it may have restarted.
    pub typed: Option<Remote>,
    /// The operation to poll first, so that a busy one does not starve the others.
    pub next: usize,
}

/// Asks a typed client for the object that has the operations. `None` is nil.
pub(super) async fn typed_object(
    client: &Client,
    peer: &Remote,
    side: Side,
) -> Result<Option<Remote>, CallError> {
    let reference = call(peer, &format!("get_typed_{}", side.name()), |_| Ok(()), read_reference).await?;
    Ok(reference.map(|reference| client.remote(reference)))
}

impl TypedLink {
    /// The IDL files may have changed since the proxy was stored. Its events then wait.
    fn signature(&self) -> Result<Arc<Signature>, Failure> {
        self.signatures.get(&self.interface).map_err(|cause| Failure::new(FailureKind::Declined, cause))
    }

    async fn take_typed(&mut self, side: Side) -> Result<Remote, Failure> {
        if let Some(typed) = self.typed.take() {
            return Ok(typed);
        }
        let nil = || Failure::new(FailureKind::Declined, "the client's typed object is nil");
        typed_object(&self.client, &self.peer, side).await?.ok_or_else(nil)
    }

    async fn send(&mut self, event: &Event, pushed: &mut Pushed) -> Result<(), Failure> {
        let signature = self.signature()?;
        let Some(operation) = signature.operation_in(event) else {
            pushed.unwanted.push(0);
            return Ok(());
        };
        let (typed, mut cause) = (self.take_typed(Side::Consumer).await?, String::new());
        let arguments = |out: &mut Writer| {
            self.signatures.write_arguments(out, event, operation).map_err(|why| {
                cause = why;
                cdr::Error::Conversion("the arguments do not fit")
            })
        };
        // A reply is asked for even of a oneway operation, or an event could not be known to have arrived.
        match call(&typed, &operation.name, arguments, |_| Ok(())).await {
            Ok(()) => {}
            Err(CallError::Unencodable(_)) => pushed.unencodable.push((0, cause)),
            Err(error) => return Err(error.into()),
        }
        self.typed = Some(typed);
        Ok(())
    }
}

#[async_trait]
impl Link for TypedLink {
    async fn push(&mut self, events: &[Delivery]) -> Pushed {
        let mut pushed = Pushed { unsent: events.len().saturating_sub(1), ..Pushed::default() };
        if let Some(first) = events.first() {
            pushed.failure = self.send(&first.event, &mut pushed).await.err();
        }
        pushed
    }

    /// Stops at the first event, so that a later failure cannot lose it.
    async fn poll(&mut self, _: usize) -> Result<Vec<Event>, Failure> {
        let signature = self.signature()?;
        let (typed, mut found) = (self.take_typed(Side::Supplier).await?, None);
        for _ in 0..signature.operations.len() {
            let operation = &signature.operations[self.next];
            self.next = (self.next + 1) % signature.operations.len();
            let event = |result: &mut Reader<'_>| {
                result
                    .bool()?
                    .then(|| cdr::read_call(result, &operation.scoped, &operation.parameters))
                    .transpose()
            };
            found = call(&typed, &format!("try_{}", operation.name), |_| Ok(()), event).await?;
            if found.is_some() {
                break;
            }
        }
        self.typed = Some(typed);
        Ok(Vec::from_iter(found))
    }
}
