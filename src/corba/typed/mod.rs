//! Typed channels. The factory, the channels and the admins have the typed interfaces too, so only the proxies are
//! new. Each gives out an object with the operations of its client's own interface.

mod call;
mod link;
mod pull;
mod signature;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use tracing::warn;

pub(super) use self::call::call_as_any;
pub(super) use self::link::TypedLink;
pub(super) use self::pull::Turns;
use self::signature::Signature;
pub(super) use self::signature::Signatures;
use super::dispatch::{Caller, Outcome, Target};
use super::faults::{no_such_object, omg, system_exception};
use super::interface::{Axes, Interface};
use super::key::Object;
use super::marshal::read_reference;
use super::peers;
use crate::broker::Error;
use crate::cdr::{self, Writer};
use crate::model::{Flow, ObjectRef, Reason, Side, Style};
use crate::orb::{Call, CallError, ExceptionKind, Fault, write_object};

/// How long a client that connects has to show its typed object.
const TYPE_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// The `ProxyType`, which is followed by that for pulling.
const PUSH_TYPED: u32 = 6;

/// A client's own operations declare none of the service's exceptions.
fn call_fault(error: Error) -> Fault {
    match error {
        Error::Ended(reason) if reason != Reason::Shutdown => no_such_object(),
        other => system_exception(&other).into(),
    }
}

impl Caller<'_> {
    /// Reads the interface that a new typed proxy is to have.
    pub fn typed_key(&self, axes: Axes, call: &mut Call<'_>) -> Outcome<String> {
        let key = call.args.string()?.into_owned();
        let Err(cause) = self.corba.signatures.get(&key) else { return Ok(key) };
        warn!(peer = %self.peer, cause, "a typed proxy was refused");
        Err(Fault::user(match axes.kind().is_called() {
            true => omg!("CosTypedEventChannelAdmin/NoSuchImplementation"),
            false => omg!("CosTypedEventChannelAdmin/InterfaceNotSupported"),
        }))
    }

    /// With whether the proxy is connected.
    fn signature_of(&self, Target { channel, uid }: &Target) -> Outcome<(Arc<Signature>, bool)> {
        let (key, connected) =
            channel.inspect(|view| view.proxy(*uid).map(|it| (it.interface.clone(), it.connected)))?;
        let signature = self.corba.signatures.get(&key.ok_or_else(no_such_object)?);
        Ok((signature.map_err(|cause| ExceptionKind::NoImplement.because(cause))?, connected))
    }

    pub async fn typed_proxy(&self, target: &Target, axes: Axes, call: &mut Call<'_>) -> Outcome {
        let (is_called, connect) =
            (axes.kind().is_called(), axes.connect_operation().replace("_any_", "_typed_"));
        match call.operation {
            operation if operation == connect => {
                self.require_control(target, axes.side)?;
                let peer = read_reference(&mut call.args)?;
                if let Some(peer) = peer.clone().filter(|_| is_called) {
                    self.check_typed_peer(&self.signature_of(target)?.0, peer, axes).await?;
                }
                self.connect(target, peer).await?;
            }
            operation
                if !is_called
                    && operation.strip_prefix("get_typed_") == Some(axes.side.opposite().name()) =>
            {
                self.require_control(target, axes.side)?;
                let object = Object {
                    interface: Interface::Calls(axes),
                    channel: target.channel.id(),
                    uid: target.uid,
                };
                let type_id = self.signature_of(target)?.0.ids(axes.flow)[0].clone();
                write_object(&mut call.out, &ObjectRef { type_id, ..self.corba.reference(object) });
            }
            "_get_MyType" if axes.style != Style::Plain => {
                self.require_sight(&target.channel)?;
                call.out.u32(PUSH_TYPED + u32::from(axes.flow == Flow::Pull));
            }
            _ => self.proxy(target, axes, call).await?,
        }
        Ok(())
    }

    /// TypeError needs proof. A client that cannot be asked may try again.
    async fn check_typed_peer(&self, signature: &Signature, peer: ObjectRef, axes: Axes) -> Outcome {
        let (client, id) = (&self.corba.client, &signature.ids(axes.flow)[0]);
        let ask = async {
            match link::typed_object(client, &client.remote(peer), axes.side).await? {
                Some(typed) => {
                    peers::call(&typed, "_is_a", |out: &mut Writer| out.string(id), |is| is.bool()).await
                }
                None => Ok::<_, CallError>(false),
            }
        };
        let cause = match tokio::time::timeout(TYPE_CHECK_TIMEOUT, ask).await {
            Ok(Ok(true)) => return Ok(()),
            Ok(Err(error))
                if !matches!(error.kind(), ExceptionKind::BadOperation | ExceptionKind::NoImplement) =>
            {
                error.to_string()
            }
            Ok(_) => return Err(Fault::user(omg!("CosEventChannelAdmin/TypeError"))),
            Err(_) => "no answer".into(),
        };
        Err(ExceptionKind::Transient
            .because(format!("cannot ask the client for its typed object: {cause}"))
            .into())
    }

    /// Serves a request to the object with a client's own interface, and tells whether it was one of that.
    pub async fn typed_call(&self, target: &Target, axes: Axes, call: &mut Call<'_>) -> Outcome<bool> {
        let ((signature, connected), name) = (self.signature_of(target)?, call.operation);
        let ids = signature.ids(axes.flow);
        let with_prefix = |prefix: &str| signature.operation(name.strip_prefix(prefix)?);
        // The specification calls a blocking pull `pull_NAME`, and JacORB just `NAME`.
        let tried = with_prefix("try_").filter(|_| axes.flow == Flow::Pull);
        let pulled = || with_prefix("pull_").filter(|_| axes.flow == Flow::Pull);
        let Some(operation) = tried.or_else(pulled).or_else(|| with_prefix("")) else {
            match name {
                "_repository_id" => call.out.string(&ids[0])?,
                "_is_a" => {
                    let id = call.args.string()?;
                    call.out.bool(ids.iter().any(|own| *own == id) || Interface::Calls(axes).is_a(&id));
                }
                _ => return Ok(false),
            }
            return Ok(true);
        };
        self.require_control(target, axes.side)?;
        // These operations cannot raise Disconnected, and JacORB's clients make them without connecting.
        let connect = async {
            match connected {
                true => Ok(()),
                false => target.channel.administer().connect(target.uid, None, &self.peer.to_string()).await,
            }
        };
        let transfer = async {
            if axes.side == Side::Consumer {
                return self.typed_pull(target, (&signature, operation), tried.is_none(), call).await;
            }
            let event = cdr::read_call(&mut call.args, &operation.scoped, &operation.parameters)?;
            target.channel.push(target.uid, vec![event]).await.map(drop).map_err(call_fault)
        };
        // Connecting takes effect at once. Waiting for its commit first would let the next oneway call overtake this.
        match join(connect, transfer).await {
            (Err(error), Err(_)) if error != Error::AlreadyConnected => return Err(call_fault(error)),
            (_, transferred) => transferred?,
        }
        Ok(true)
    }
}
