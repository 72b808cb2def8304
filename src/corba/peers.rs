//! The calls that the service makes: to its clients, and to other services.

use std::time::Duration;

use async_trait::async_trait;
use rustix::io::Errno;
use tokio::time::timeout;
use tracing::debug;

use super::Corba;
use super::dispatch::Outcome;
use super::events::{read_events, write_events};
use super::faults::DISCONNECTED;
use super::interface::Axes;
use super::marshal::{pack_reference, unpack_reference, write_event_types};
use crate::access::{Access, Right, Scope};
use crate::broker::{Answer, Delivery, Failure, FailureKind, Link, Maker, Peers, Pushed, Question};
use crate::cdr::{self, Reader, Writer};
use crate::model::{Contents, Event, EventType, Flow, ObjectRef, Peer, ProxyKind, Service, Shape, Style};
use crate::orb::{CallError, Client, ExceptionKind, Remote, Reply};

/// The largest reference that the service keeps.
const MAX_REFERENCE_BYTES: usize = 16 << 10;
/// The pause after the service itself has run out of descriptors, which is no failure of its peer.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(250);

impl Corba {
    /// A client's object, in the form in which the engine keeps it.
    pub(super) fn peer(&self, reference: ObjectRef) -> Outcome<Peer> {
        let packed = pack_reference(&reference);
        if packed.len() > MAX_REFERENCE_BYTES {
            return Err(ExceptionKind::ImpLimit.because("the reference is larger than 16 KiB").into());
        }
        let address = self.client.remote(reference).address().map(|address| address.to_string());
        Ok(Peer { reference: packed, address: address.as_deref().unwrap_or("unknown").into() })
    }
}

pub(super) struct Caller {
    pub client: Client,
    pub access: Access,
    /// Those whose rules say what the maker of a proxy may do.
    pub services: Vec<Service>,
}

impl Caller {
    fn remote(&self, peer: &Peer) -> Remote {
        self.client.remote(unpack_reference(&peer.reference))
    }
}

#[async_trait]
impl Peers for Caller {
    fn permits(&self, Maker { user, side, channel }: &Maker) -> Result<(), Failure> {
        let (right, scope) = (Right::to_be(*side), Scope::channel(channel));
        if self.services.iter().any(|&service| self.access.maker_has(service, user.as_deref(), right, scope))
        {
            return Ok(());
        }
        Err(Failure::new(FailureKind::Unreachable, ExceptionKind::NoPermission.name()))
    }

    fn link(&self, kind: ProxyKind, peer: &Peer) -> Box<dyn Link> {
        let axes =
            Axes::of(kind).unwrap_or(Axes { side: kind.side(), flow: Flow::Push, style: Style::Structured });
        Box::new(Connected { remote: self.remote(peer), axes })
    }

    async fn ping(&self, peer: &Peer) -> Result<(), Failure> {
        match call(&self.remote(peer), "_non_existent", |_| Ok(()), |result| result.bool()).await? {
            true => Err(Failure::new(FailureKind::NotExist, ExceptionKind::ObjectNotExist.name())),
            false => Ok(()),
        }
    }

    async fn tell(
        &self,
        peer: &Peer,
        offers: bool,
        added: &[EventType],
        removed: &[EventType],
    ) -> Result<(), Failure> {
        let operation = if offers { "offer_change" } else { "subscription_change" };
        let arguments =
            |out: &mut Writer| write_event_types(out, added).and_then(|()| write_event_types(out, removed));
        Ok(call(&self.remote(peer), operation, arguments, |_| Ok(())).await?)
    }

    async fn farewell(&self, kind: ProxyKind, peer: &Peer) {
        if let Some(axes) = Axes::of(kind) {
            call(&self.remote(peer), &axes.disconnect_operation(axes.side), |_| Ok(()), |_| Ok(()))
                .await
                .ok();
        }
    }

    async fn ask(&self, question: &Question, event: &Event) -> Result<Answer, Failure> {
        let is_any = (event.form().shape == Shape::Any) != event.contents().has(Contents::OTHER_SHAPE);
        let (operation, shape) =
            if is_any { ("match", Shape::Any) } else { ("match_structured", Shape::Structured) };
        let arguments = |out: &mut Writer| cdr::write_event(out, event, shape).map_err(|error| error.0);
        let answer = |result: &mut Reader<'_>| {
            let matched = result.bool()?;
            Ok(Answer {
                matched,
                value: if question.maps { cdr::read_any(result)?.as_integer() } else { None },
            })
        };
        Ok(call(&self.remote(&question.filter), operation, arguments, answer).await?)
    }
}

/// A push consumer or a pull supplier.
struct Connected {
    remote: Remote,
    axes: Axes,
}

#[async_trait]
impl Link for Connected {
    async fn push(&mut self, events: &[Delivery]) -> Pushed {
        let mut pushed = Pushed::default();
        let arguments = |out: &mut Writer| {
            pushed = write_events(out, self.axes, events);
            let is_empty = pushed.unencodable.len() == events.len();
            if is_empty { Err(cdr::Error::Conversion("no event of the batch can be sent")) } else { Ok(()) }
        };
        match call(&self.remote, self.axes.push_operation(), arguments, |_| Ok(())).await {
            Ok(()) | Err(CallError::Unencodable(_)) => pushed,
            Err(error) => Pushed { failure: Some(error.into()), ..pushed },
        }
    }

    async fn poll(&mut self, max: usize) -> Result<Vec<Event>, Failure> {
        let axes = self.axes;
        let arguments = |out: &mut Writer| {
            if axes.style == Style::Sequence {
                out.i32(i32::try_from(max).unwrap_or(i32::MAX));
            }
            Ok(())
        };
        let events = |result: &mut Reader<'_>| {
            let events = read_events(result, axes)?;
            Ok(if result.bool()? { events } else { Vec::new() })
        };
        Ok(call(&self.remote, axes.try_pull_operation(), arguments, events).await?)
    }
}

pub(super) async fn call<T>(
    remote: &Remote,
    operation: &str,
    mut arguments: impl FnMut(&mut Writer) -> cdr::Result<()> + Send,
    result: impl FnOnce(&mut Reader<'_>) -> cdr::Result<T>,
) -> Result<T, CallError> {
    loop {
        match remote.call(operation, &mut arguments).await {
            Ok(reply) => return Ok(result(&mut reply.reader())?),
            Err(CallError::Unreachable { source, .. })
                if matches!(Errno::from_io_error(&source), Some(Errno::MFILE | Errno::NFILE)) => {}
            Err(cause) => {
                debug!(operation, %cause, "a call failed");
                return Err(cause);
            }
        }
        Box::pin(tokio::time::sleep(SHORTAGE_PAUSE)).await;
    }
}

/// A call to a service that the configuration names.
pub(super) async fn call_within(
    patience: Duration,
    remote: &Remote,
    operation: &str,
    arguments: impl FnMut(&mut Writer) -> cdr::Result<()> + Send,
) -> Result<Reply, CallError> {
    let late = |_| CallError::System(ExceptionKind::Timeout.because("no answer"));
    timeout(patience, remote.call(operation, arguments)).await.map_err(late)?
}

/// Whether the error is the user exception with this unscoped name.
pub(super) fn raised(error: &CallError, exception: &str) -> bool {
    matches!(error, CallError::User { id, .. } if id.rsplit([':', '/']).nth(1) == Some(exception))
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        let kind = match &error {
            CallError::User { id, .. } if id == DISCONNECTED => {
                return Self::new(FailureKind::Disconnected, "Disconnected");
            }
            CallError::System(exception) if exception.kind == ExceptionKind::ObjectNotExist => {
                FailureKind::NotExist
            }
            CallError::NoAddress | CallError::Unreachable { .. } => FailureKind::Unreachable,
            CallError::Lost(_) | CallError::ForwardLoop => FailureKind::Unanswered,
            _ => FailureKind::Raised,
        };
        Self::new(kind, error.kind().name())
    }
}
