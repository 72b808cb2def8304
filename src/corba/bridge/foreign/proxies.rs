//! The bridge's proxies in a foreign service.
//!
//! They are stored, so that after a restart the bridge gets what was queued for it and leaves none behind.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::sleep;
use tracing::debug;

use super::mark::{Mark, is_tao};
use super::role::{ROLES, Role};
use super::state::Foreign;
use crate::cdr::{self, Writer};
use crate::corba::Corba;
use crate::corba::bridge::calls::{CALL_TIMEOUT, DISCONNECT_TIMEOUT, is_gone};
use crate::corba::bridge::record::Record;
use crate::corba::interface::Axes;
use crate::corba::marshal::sole_reference;
use crate::corba::peers::{call_within, raised};
use crate::corba::references::leads_to;
use crate::model::{Any, ObjectRef, Property, QosName, Style};
use crate::orb::{CallError, ExceptionKind, Remote, read_object};

/// The other service does not tell a consumer that it has dropped it, so the bridge asks this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

/// A proxy for each role. Those of a direction that is not bridged are nil.
pub(in crate::corba::bridge) struct Proxies {
    proxies: [Remote; 3],
    watched: Role,
    mark: Mark,
}

impl Proxies {
    pub(super) fn proxy(&self, role: Role) -> &Remote {
        &self.proxies[role as usize]
    }

    /// Returns when the other service is gone or has dropped the bridge, and says which.
    pub async fn watch(&self) -> String {
        loop {
            sleep(PROBE_INTERVAL).await;
            let proxy = self.proxy(self.watched);
            let probed = async {
                self.mark.check(proxy).await?;
                probe(proxy, self.watched).await
            };
            if let Err(cause) = probed.await {
                return cause.to_string();
            }
        }
    }
}

impl Foreign {
    /// Keeps the proxies that still work, and replaces the others.
    pub(in crate::corba::bridge) async fn attach(
        &self,
        corba: &Corba,
        channel: ObjectRef,
        mut record: Record,
    ) -> Result<Proxies, String> {
        let (store, consumer) = (corba.broker.store(), corba.reference(self.consumer));
        let had_proxy = !record.proxies[Role::Receiving as usize].profiles.is_empty();
        // The other service may have restarted without them.
        self.echoes.clear();
        let far_channel = corba.client.remote(channel.clone());
        ping(&far_channel).await.map_err(|cause| cause.to_string())?;
        let has_channel_moved = !leads_to(&record.channel, &channel);
        for role in ROLES {
            let proxy = &mut record.proxies[role as usize];
            match self.check_mark(corba, role, proxy).await {
                Ok(()) => {}
                // Forgotten before any is obtained, since a new one may get the same reference.
                Err(cause) if has_channel_moved || is_from_an_earlier_run(&cause) => {
                    *proxy = ObjectRef::default()
                }
                Err(cause) => return Err(cause.to_string()),
            }
            let is_usable = self.plays(role)
                && !has_channel_moved
                && (role != Role::Receiving
                    || leads_to(&record.consumer, &consumer)
                    || redirect(&corba.client.remote(proxy.clone()), &consumer).await);
            if is_usable {
                continue;
            }
            disconnect(corba, role, std::mem::take(proxy)).await;
        }
        let has_moved = !leads_to(&record.consumer, &consumer);
        (record.channel, record.consumer) = (channel, consumer);
        if has_moved {
            record.save(store, &self.name).await?;
        }
        for role in ROLES.into_iter().filter(|&role| self.plays(role)) {
            match probe(&corba.client.remote(record.proxies[role as usize].clone()), role).await {
                Ok(()) => {}
                Err(cause) if is_from_an_earlier_run(&cause) => {
                    if role == Role::Receiving && had_proxy {
                        self.report_gap(
                            None,
                            "the bridge's proxy in the other service is lost, with its queue",
                        )
                        .await;
                        self.was_attached.store(false, Ordering::Relaxed);
                    }
                    self.replace(corba, &far_channel, role, &mut record).await?;
                }
                Err(cause) => return Err(cause.to_string()),
            }
        }
        if self.was_attached.swap(true, Ordering::Relaxed) {
            self.report_gap(None, "the other service was away, and may have lost the bridge's queue").await;
        }
        self.is_tao.store(is_tao(&record.proxies[Role::Receiving as usize]), Ordering::Relaxed);
        let watched = if self.settings.receives() { Role::Receiving } else { Role::SendingStructured };
        let mark = self.mark(corba, watched, &record.proxies[watched as usize]);
        Ok(Proxies { proxies: record.proxies.map(|proxy| corba.client.remote(proxy)), watched, mark })
    }

    /// For when the other service has become a cosnotify with `BridgeHost`. Gives up the sending proxies, and
    /// returns the receiving one if it can still deliver its queue.
    pub(in crate::corba::bridge) async fn hand_over(
        &self,
        corba: &Corba,
        record: &Record,
        is_other_channel: bool,
    ) -> ObjectRef {
        let [receiving, structured, anys] = record.proxies.clone();
        disconnect(corba, Role::SendingStructured, structured).await;
        disconnect(corba, Role::SendingAnys, anys).await;
        let consumer = corba.reference(self.consumer);
        if receiving.profiles.is_empty()
            || !is_other_channel
                && (leads_to(&record.consumer, &consumer)
                    || redirect(&corba.client.remote(receiving.clone()), &consumer).await)
        {
            return receiving;
        }
        self.report_gap(None, "an end of the bridge has moved, and its old proxy's queue is lost").await;
        disconnect(corba, Role::Receiving, receiving).await;
        ObjectRef::default()
    }

    fn mark(&self, corba: &Corba, role: Role, proxy: &ObjectRef) -> Mark {
        Mark::new(proxy, role, &corba.references.key(self.consumer))
    }

    async fn check_mark(&self, corba: &Corba, role: Role, proxy: &ObjectRef) -> Result<(), CallError> {
        self.mark(corba, role, proxy).check(&corba.client.remote(proxy.clone())).await
    }

    fn plays(&self, role: Role) -> bool {
        if role == Role::Receiving { self.settings.receives() } else { self.settings.sends() }
    }

    /// Gives up a proxy that exists but takes no events, so that the next attachment replaces it.
    pub(super) async fn discard(&self, corba: &Corba, role: Role) -> Result<(), String> {
        let mut record = Record::load(corba.broker.store(), &self.name).await?;
        let proxy = std::mem::take(&mut record.proxies[role as usize]);
        if self.check_mark(corba, role, &proxy).await.is_ok() {
            disconnect(corba, role, proxy).await;
        }
        record.save(corba.broker.store(), &self.name).await
    }

    async fn replace(
        &self,
        corba: &Corba,
        channel: &Remote,
        role: Role,
        record: &mut Record,
    ) -> Result<(), String> {
        let proxy =
            obtain(corba, channel, role).await.map_err(|cause| format!("cannot obtain a proxy: {cause}"))?;
        let mark = self.mark(corba, role, &proxy);
        if let Err(cause) = self.set_qos(&corba.client.remote(proxy.clone()), role, mark).await {
            disconnect(corba, role, proxy).await;
            return Err(format!("cannot set a proxy's QoS: {cause}"));
        }
        disconnect(corba, role, std::mem::replace(&mut record.proxies[role as usize], proxy.clone())).await;
        // Stored before it is connected, so that a crash cannot leave two proxies that push the same events.
        if let Err(cause) = record.save(corba.broker.store(), &self.name).await {
            disconnect(corba, role, proxy).await;
            return Err(cause);
        }
        let proxy = corba.client.remote(proxy);
        let connected = if role == Role::Receiving {
            connect(&proxy, role, &record.consumer).await
        } else {
            connect_supplier(&proxy, role, &record.consumer).await
        };
        if let Err(cause) = connected {
            // A supplier's proxy that was never connected would pass the next probe.
            self.discard(corba, role).await?;
            return Err(format!("cannot connect to a proxy: {cause}"));
        }
        Ok(())
    }

    /// Only the mark is a must.
    async fn set_qos(&self, proxy: &Remote, role: Role, mark: Mark) -> Result<(), CallError> {
        let set = async |qos: Vec<Property>| {
            call_within(CALL_TIMEOUT, proxy, "set_qos", |out| cdr::write_properties(out, &qos))
                .await
                .map(drop)
        };
        if role == Role::Receiving {
            let persistent = Property::new(QosName::ConnectionReliability.name(), Any::from(1_i16));
            let Err(cause) = set([persistent].into_iter().chain(mark.property()).collect()).await else {
                return Ok(());
            };
            debug!(bridge = self.name, %cause, "the other service will not queue for an absent bridge");
        }
        match mark.property() {
            Some(mark) => set(vec![mark]).await,
            None => Ok(()),
        }
    }
}

async fn obtain(corba: &Corba, channel: &Remote, role: Role) -> Result<ObjectRef, CallError> {
    let Axes { side, style, .. } = role.axes();
    let admin =
        call_within(CALL_TIMEOUT, channel, &format!("_get_default_{}_admin", side.name()), |_| Ok(()))
            .await?;
    let admin = corba.client.remote(read_object(&mut admin.reader())?);
    let client_type = |out: &mut Writer| {
        out.u32(u32::from(style == Style::Structured));
        Ok(())
    };
    let operation = format!("obtain_notification_push_{}", side.opposite().name());
    Ok(read_object(&mut call_within(CALL_TIMEOUT, &admin, &operation, client_type).await?.reader())?)
}

async fn connect(proxy: &Remote, role: Role, peer: &ObjectRef) -> Result<(), CallError> {
    call_within(CALL_TIMEOUT, proxy, &role.axes().connect_operation(), sole_reference(peer)).await.map(drop)
}

/// As nil, so that the other service need not reach this one. omniNotify refuses that, and is given the
/// bridge's object under the exact type, which spares it a call to ask.
async fn connect_supplier(proxy: &Remote, role: Role, own: &ObjectRef) -> Result<(), CallError> {
    match connect(proxy, role, &ObjectRef::default()).await {
        Err(cause) if cause.kind() == ExceptionKind::BadParam => {
            let style = if role == Role::SendingAnys { "" } else { "Structured" };
            let type_id = format!("IDL:omg.org/CosNotifyComm/{style}PushSupplier:1.0");
            connect(proxy, role, &ObjectRef { type_id, ..own.clone() }).await
        }
        outcome => outcome,
    }
}

/// Has a proxy push to the bridge's new address, with its queue. Only a service that is set to allow a second
/// connect does so, as TAO is by `-AllowReconnect`.
async fn redirect(proxy: &Remote, consumer: &ObjectRef) -> bool {
    connect(proxy, Role::Receiving, consumer).await.is_ok()
}

async fn disconnect(corba: &Corba, role: Role, proxy: ObjectRef) {
    let operation = role.axes().disconnect_operation(role.axes().side.opposite());
    call_within(DISCONNECT_TIMEOUT, &corba.client.remote(proxy), &operation, |_| Ok(())).await.ok();
}

/// omniNotify keeps a proxy whose consumer it has given up, and only `resume_connection` tells of that.
async fn probe(proxy: &Remote, role: Role) -> Result<(), CallError> {
    if role != Role::Receiving {
        return ping(proxy).await;
    }
    match call_within(CALL_TIMEOUT, proxy, "resume_connection", |_| Ok(())).await {
        Err(cause) if !raised(&cause, "ConnectionAlreadyActive") => Err(cause),
        _ => Ok(()),
    }
}

async fn ping(object: &Remote) -> Result<(), CallError> {
    match call_within(CALL_TIMEOUT, object, "_non_existent", |_| Ok(())).await?.reader().bool()? {
        true => Err(CallError::System(ExceptionKind::ObjectNotExist.because("it says so"))),
        false => Ok(()),
    }
}

/// Of a proxy whose channel has just answered.
fn is_from_an_earlier_run(error: &CallError) -> bool {
    is_gone(error) || matches!(error, CallError::Unreachable { .. })
}
