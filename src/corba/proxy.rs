//! The life cycle of the twelve notification proxies and the four of CosEvent. `transfer` moves their events.

use super::dispatch::{Caller, Outcome, Target};
use super::faults::{no_such_object, no_such_operation, system_exception};
use super::interface::Axes;
use super::marshal::{read_enum, read_reference, write_event_types};
use super::qos::{only_reads, read_settings, write_ranges};
use crate::broker::Error;
use crate::model::{ObjectRef, Reason, Side, Style};
use crate::orb::{Call, Fault};

/// `ObtainInfoMode`: whether the types are wanted now, and whether updates are.
const INFO_MODES: [(bool, bool); 4] = [(true, false), (true, true), (false, false), (false, true)];

impl Caller<'_> {
    pub async fn proxy(&self, target: &Target, axes: Axes, call: &mut Call<'_>) -> Outcome {
        let Target { channel, uid } = target;
        if only_reads(call.operation) {
            self.require_sight(channel)?;
        } else {
            self.require_control(target, axes.side)?;
        }
        match (call.operation, axes.side) {
            (operation, _) if operation == axes.connect_operation() => {
                self.connect(target, read_reference(&mut call.args)?).await?;
            }
            (operation, side) if operation == axes.disconnect_operation(side.opposite()) => {
                channel.administer().destroy_proxy(*uid, Reason::ClientRequest).await?;
            }
            _ if axes.style == Style::Plain => return Err(no_such_operation()),
            ("suspend_connection" | "resume_connection", _) if axes.kind().is_called() => {
                let suspended = call.operation == "suspend_connection";
                channel.administer().set_suspended(*uid, suspended).await?;
            }
            ("_get_MyType", _) => call.out.u32(axes.proxy_type()),
            ("_get_MyAdmin", side) => {
                let admin = channel.inspect(|view| view.proxy(*uid).map(|proxy| proxy.admin))?;
                self.reply_with_admin(call, channel, side, admin).ok_or_else(no_such_object)?;
            }
            ("obtain_offered_types", Side::Consumer) | ("obtain_subscription_types", Side::Supplier) => {
                let (now_wanted, updates) = read_enum(&mut call.args, &INFO_MODES)?;
                let types = channel.administer().obtain_types(*uid, now_wanted, updates);
                write_event_types(&mut call.out, &types.await?)?;
            }
            ("validate_event_qos", _) => {
                let settings = read_settings(&mut call.args)?;
                write_ranges(
                    &mut call.out,
                    channel.inspect(|view| view.validate_event_qos(*uid, &settings))?,
                )?;
            }
            ("set_qos", _) => self.set_qos(target, call).await?,
            ("subscription_change", side) if self.ignores_subscriptions(side) => {}
            (_, side) => self.holder(target, side, call).await?,
        }
        Ok(())
    }

    pub async fn connect(&self, Target { channel, uid }: &Target, peer: Option<ObjectRef>) -> Outcome {
        let peer = peer.map(|peer| self.corba.peer(peer)).transpose()?;
        channel.administer().connect(*uid, peer, &self.peer.to_string()).await.map_err(|error| match error {
            // No connect operation declares AdminLimitExceeded.
            Error::LimitExceeded { .. } => system_exception(&error).into(),
            other => Fault::from(other),
        })
    }
}
