//! Finds the object that a request is for, and hands the request to its interface.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use tracing::{debug, warn};

use super::Corba;
use super::faults::no_such_object;
use super::interface::Interface;
use super::key::Object;
use crate::access::Principal;
use crate::broker::{Channel, Error};
use crate::model::{Flow, Login, ObjectRef, Side, Uid};
use crate::net::Connection;
use crate::orb::{Call, ExceptionKind, Fault, Servant, SystemException, write_object};

pub(super) type Outcome<T = ()> = Result<T, Fault>;

/// The service as one connection sees it.
pub(super) struct Caller<'a> {
    pub corba: &'a Corba,
    pub principal: Principal,
    pub peer: SocketAddr,
    pub login: Login,
    refusals: AtomicU64,
}

/// A channel, or an admin or a proxy in it.
pub(super) struct Target {
    pub channel: Channel,
    pub uid: Uid,
}

impl Servant for Caller<'_> {
    async fn exists(&self, key: &[u8]) -> bool {
        let found = match self.corba.references.of_key(key) {
            Some(object) => self.find(key, object).await,
            None => return self.corba.knows_name(key).await,
        };
        !found.is_err_and(|fault| self.proves_absence(&fault))
    }

    async fn invoke(&self, call: &mut Call<'_>) -> Outcome {
        match self.route(call).await {
            Ok(()) => Ok(()),
            Err(fault) => Box::pin(self.reconsider(call, fault)).await,
        }
    }

    /// A system exception carries no text, so the log has the cause. Repeats grow rarer.
    fn refused(&self, operation: &str, exception: &SystemException) {
        use ExceptionKind::{NoPermission, ObjectNotExist, Transient};
        let (peer, cause) = (self.peer, &*exception.cause);
        let operation = &operation[..operation.floor_char_boundary(64)];
        let routine = matches!(exception.kind, ObjectNotExist | Transient | NoPermission);
        let count = if routine { 0 } else { self.refusals.fetch_add(1, Ordering::Relaxed) + 1 };
        if count.is_power_of_two() {
            warn!(%peer, operation, %exception, cause, count, "request refused");
        } else {
            debug!(%peer, operation, %exception, cause, "request refused");
        }
    }
}

impl<'a> Caller<'a> {
    pub fn new(corba: &'a Corba, principal: Principal, connection: &Connection) -> Self {
        let (peer, certificate) = (connection.peer, connection.certificate.clone());
        let login = Login { over_tls: connection.service.uses_tls(), address: peer.ip(), certificate };
        Self { corba, principal, peer, login, refusals: AtomicU64::new(0) }
    }

    /// Moving events is the hot path. The rest is boxed, to keep this future small.
    async fn route(&self, call: &mut Call<'_>) -> Outcome {
        let object = match self.corba.references.of_key(call.key) {
            Some(object) => object,
            None => match Box::pin(self.look_up_name(call.key)).await? {
                object if call.is_oneway => object,
                object => return Err(Fault::Forward(self.corba.reference(object))),
            },
        };
        if let Interface::Calls(axes) = object.interface
            && Box::pin(self.typed_call(&self.target(call.key, object).await?, axes, call)).await?
        {
            return Ok(());
        }
        // A client's own interface may inherit from a typed consumer's, and the proxy then answers for that part.
        if let Interface::Proxy(axes) | Interface::TypedProxy(axes) | Interface::Calls(axes) =
            object.interface
        {
            match (axes.side, axes.flow, call.operation) {
                (Side::Supplier, Flow::Push, operation) if operation == axes.push_operation() => {
                    return self.push(&self.target(call.key, object).await?, axes, call).await;
                }
                (Side::Consumer, Flow::Pull, operation)
                    if operation == axes.pull_operation() || operation == axes.try_pull_operation() =>
                {
                    return Box::pin(self.pull(&self.target(call.key, object).await?, axes, call)).await;
                }
                _ => {}
            }
        }
        Box::pin(self.administer(object, call)).await
    }

    async fn administer(&self, object: Object, call: &mut Call<'_>) -> Outcome {
        self.find(call.key, object).await?;
        if call.operation.starts_with('_') && pseudo_operation(object.interface, call)? {
            return Ok(());
        }
        let target = self.target(call.key, object);
        match object.interface {
            Interface::Factory => self.factory(call).await,
            Interface::Monitor => self.monitor(call).await,
            Interface::Filter | Interface::MappingFilter => self.filter(object.uid, call).await,
            Interface::Channel if call.operation.starts_with("bridge_") => {
                self.bridge_host(&target.await?.channel, call).await
            }
            Interface::Channel => self.channel(&target.await?, call).await,
            Interface::FilterFactory => self.filter_factory(&target.await?.channel, call).await,
            Interface::FilterWatcher(id) => self.filter_watcher(&target.await?, id, call).await,
            Interface::Admin(side) => self.admin(&target.await?, side, call).await,
            Interface::Proxy(axes) => self.proxy(&target.await?, axes, call).await,
            Interface::TypedProxy(axes) | Interface::Calls(axes) => {
                self.typed_proxy(&target.await?, axes, call).await
            }
            Interface::LogFactory(family) => self.log_factory(family, call).await,
            Interface::Log(family) => self.log(family, &target.await?, call).await,
            Interface::LogIterator => self.log_iterator(&target.await?, call).await,
            Interface::LogRelay(family) => self.log_relay(family, call).await,
            Interface::NamingContext => self.naming_context(object.uid.0, call).await,
            Interface::BindingIterator => self.binding_iterator(object.uid, call).await,
            Interface::BridgeClient => self.bridge_client(object.uid, call).await,
        }
    }

    /// The object itself may be gone, which the broker reports when it is used.
    async fn target(&self, key: &[u8], object: Object) -> Outcome<Target> {
        Ok(Target { channel: self.corba.locate(key, object.channel).await?, uid: object.uid })
    }

    async fn find(&self, key: &[u8], object: Object) -> Outcome {
        let exists = match object.interface {
            Interface::Factory | Interface::Monitor | Interface::LogFactory(_) | Interface::LogRelay(_) => {
                true
            }
            Interface::LogIterator => {
                self.target(key, object).await?;
                self.corba.log_iterators.has(object.uid, self.corba.broker.now().moment)
            }
            Interface::NamingContext | Interface::BindingIterator => {
                return self.corba.find_in_naming(object).await;
            }
            Interface::BridgeClient => self.corba.bridge(object.uid).is_some(),
            Interface::Filter | Interface::MappingFilter => {
                self.corba.has_filter(object)
                    || self.target(key, object).await.map(|_| self.corba.has_filter(object))?
            }
            _ => self.target(key, object).await?.channel.inspect(|view| view.level_of(object.uid).is_ok()),
        };
        if exists { Ok(()) } else { Err(no_such_object()) }
    }

    /// A client takes OBJECT_NOT_EXIST as final, so it is not said of what has only moved or will come back.
    async fn reconsider(&self, call: &mut Call<'_>, fault: Fault) -> Outcome {
        let broker = &self.corba.broker;
        let object = self.corba.references.of_key(call.key).filter(|object| object.is_in_channel());
        if (is_absence(&fault) || is_kind(&fault, ExceptionKind::Transient))
            && let Some(object) = object
            && matches!(broker.channel(object.channel), Err(Error::Elsewhere(_) | Error::Moving))
        {
            self.corba.locate(call.key, object.channel).await?;
            return Err(Fault::Forward(self.corba.reference(object)));
        }
        if is_absence(&fault) && broker.is_draining() {
            return Err(Error::ShuttingDown.into());
        }
        if !is_absence(&fault) || !asks_existence(call.operation) {
            return Err(fault);
        }
        call.out.bool(true);
        Ok(())
    }

    fn proves_absence(&self, fault: &Fault) -> bool {
        is_absence(fault) && !self.corba.broker.is_draining()
    }

    /// Writes a reference to an object in `channel`.
    pub fn reply_with(&self, call: &mut Call<'_>, interface: Interface, channel: &Channel, uid: Uid) {
        write_object(&mut call.out, &self.corba.reference(Object { interface, channel: channel.id(), uid }));
    }

    pub fn reply_with_channel(&self, call: &mut Call<'_>, channel: &Channel) {
        self.reply_with(call, Interface::Channel, channel, channel.uid());
    }
}

fn is_kind(fault: &Fault, kind: ExceptionKind) -> bool {
    matches!(fault, Fault::System(exception) if exception.kind == kind)
}

fn is_absence(fault: &Fault) -> bool {
    is_kind(fault, ExceptionKind::ObjectNotExist)
}

fn asks_existence(operation: &str) -> bool {
    matches!(operation, "_non_existent" | "_not_existent")
}

/// Answers the operations that every object has, and tells whether this was one.
fn pseudo_operation(interface: Interface, call: &mut Call<'_>) -> Outcome<bool> {
    match call.operation {
        "_is_a" => call.out.bool(interface.is_a(&call.args.string()?)),
        "_repository_id" => call.out.string(&interface.type_id())?,
        "_component" | "_get_component" => write_object(&mut call.out, &ObjectRef::default()),
        "_domain_managers" => call.out.count(0),
        "_interface" => {
            return Err(ExceptionKind::IntfRepos.because("there is no Interface Repository").into());
        }
        operation if asks_existence(operation) => call.out.bool(false),
        _ => return Ok(false),
    }
    Ok(true)
}
