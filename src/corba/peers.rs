//! The calls that the service makes: to its clients, and to other services.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rustix::io::Errno;
use tokio::time::timeout;
use tracing::debug;

use super::Corba;
use super::connected::Connected;
use super::dispatch::Outcome;
use super::faults::DISCONNECTED;
use super::interface::Axes;
use super::logs::Notices;
use super::marshal::{pack_reference, unpack_reference, write_event_types};
use super::typed::{Signatures, TypedLink};
use crate::access::{Access, Right, Scope};
use crate::broker::{Answer, Channel, Creator, Failure, FailureKind, Link, LogNews, Peers, Question};
use crate::cdr::{self, Reader, Wrapping, Writer};
use crate::model::{
    Contents, Event, EventType, Flow, Login, ObjectRef, Peer, ProxyKind, Service, Shape, Style,
};
use crate::orb::{CallError, Client, Completion, ExceptionKind, Remote, Reply, SystemException};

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

pub(super) struct PeerCalls {
    pub client: Client,
    pub access: Access,
    pub signatures: Arc<Signatures>,
    pub log_notices: Notices,
    pub wrapping: Wrapping,
    /// Those whose rules say what the creator of a proxy may do.
    pub services: Vec<Service>,
}

impl PeerCalls {
    fn remote(&self, peer: &Peer) -> Remote {
        self.client.remote(unpack_reference(&peer.reference))
    }
}

#[async_trait]
impl Peers for PeerCalls {
    fn permits(&self, Creator { user, login, side, channel }: &Creator) -> Result<(), Failure> {
        let (right, scope) = (Right::to_be(*side), Scope::channel(channel));
        let mut services = self.services.iter().copied();
        let is_allowed = match login {
            // If the service that it came by has been closed since, the other one's rules decide.
            Some(login) => services
                .min_by_key(|service| service.uses_tls() != login.over_tls)
                .is_some_and(|service| self.access.login_has(service, login, right, scope)),
            None => services.any(|service| self.access.maker_has(service, user.as_deref(), right, scope)),
        };
        if is_allowed {
            return Ok(());
        }
        let who = match (login, user) {
            (Some(Login { address, certificate: Some(name), .. }), _) => {
                format!("the certificate {name:?} from {address}")
            }
            (Some(Login { address, .. }), _) => format!("a client from {address}"),
            (None, Some(user)) => format!("user {user}"),
            (None, None) => "an anonymous client".to_owned(),
        };
        Err(Failure::new(FailureKind::Forbidden, format!("{who} has no right to {right} on {scope}")))
    }

    fn link(&self, kind: ProxyKind, peer: &Peer) -> Box<dyn Link> {
        let axes =
            Axes::of(kind).unwrap_or(Axes { side: kind.side(), flow: Flow::Push, style: Style::Structured });
        Box::new(Connected::new(self.remote(peer), axes, self.wrapping))
    }

    fn typed_link(&self, _: ProxyKind, peer: &Peer, interface: &str) -> Box<dyn Link> {
        let (client, signatures, peer) = (self.client.clone(), self.signatures.clone(), self.remote(peer));
        Box::new(TypedLink { client, signatures, interface: interface.into(), peer, typed: None, next: 0 })
    }

    fn announce(&self, log: &Channel, news: LogNews) {
        self.log_notices.announce(log, news);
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

    async fn disconnect(&self, kind: ProxyKind, peer: &Peer) {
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
        match call(&self.remote(&question.filter), operation, arguments, answer).await {
            // The filter has looked at the event, and cannot match it.
            Err(error) if raised(&error, "UnsupportedFilterableData") => Ok(Answer::default()),
            outcome => Ok(outcome?),
        }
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
            CallError::System(exception) if shows_no_fault_in_the_event(exception) => FailureKind::Declined,
            CallError::NoAddress | CallError::Unreachable { .. } => FailureKind::Unreachable,
            CallError::Lost(_) | CallError::ForwardLoop => FailureKind::Unanswered,
            _ => FailureKind::Raised,
        };
        Self::new(kind, error.kind().name())
    }
}

/// Whether the call has not run, for a reason that would hold for any other event.
///
/// Java's exceptions say COMPLETED_NO unless told otherwise, so UNKNOWN and INTERNAL may come from the servant.
fn shows_no_fault_in_the_event(exception: &SystemException) -> bool {
    use ExceptionKind::{
        BadParam, BadTypecode, DataConversion, ImpLimit, Internal, Marshal, NoMemory, Unknown,
    };
    exception.completed == Completion::No
        && !matches!(
            exception.kind,
            Marshal | BadParam | BadTypecode | DataConversion | ImpLimit | NoMemory | Unknown | Internal
        )
}
