//! `EventChannel`, with TAO's named admins.

use super::dispatch::{Caller, Outcome, Target};
use super::faults::{no_such_object, omg};
use super::interface::Interface;
use super::marshal::{read_enum, write_ids};
use super::qos::{qos_admin, write_values};
use crate::access::Right;
use crate::broker::{Channel, NewAdmin};
use crate::model::{AdminId, Level, Operator, Setting, Side};
use crate::orb::{Call, Fault, write_object};

pub(super) const OPERATORS: [Operator; 2] = [Operator::And, Operator::Or];

impl Caller<'_> {
    pub async fn channel(&self, target: &Target, call: &mut Call<'_>) -> Outcome {
        let channel = &target.channel;
        self.require_sight(channel)?;
        if matches!(call.operation, "set_qos" | "set_admin" | "destroy") {
            self.require(Right::Administer, channel)?;
        }
        let side = if call.operation.contains("consumer") { Side::Consumer } else { Side::Supplier };
        match call.operation {
            "_get_MyFactory" => write_object(&mut call.out, &self.corba.factory()),
            "_get_default_filter_factory" => {
                self.reply_with(call, Interface::FilterFactory, channel, channel.uid())
            }
            "_get_default_consumer_admin"
            | "_get_default_supplier_admin"
            | "for_consumers"
            | "for_suppliers" => {
                self.reply_with_admin(call, channel, side, 0).ok_or_else(no_such_object)?;
            }
            "get_consumeradmin" | "get_supplieradmin" => {
                let id = call.args.u32()?;
                let not_found = || Fault::user(omg!("CosNotifyChannelAdmin/AdminNotFound"));
                self.reply_with_admin(call, channel, side, id).ok_or_else(not_found)?;
            }
            "get_all_consumeradmins" | "get_all_supplieradmins" => {
                channel
                    .inspect(|view| write_ids(&mut call.out, view.listed_admins(side).map(|admin| admin.id)));
            }
            "new_for_consumers"
            | "new_for_suppliers"
            | "new_for_typed_notification_consumers"
            | "new_for_typed_notification_suppliers"
            | "named_new_for_consumers"
            | "named_new_for_suppliers" => {
                let operator = read_enum(&mut call.args, &OPERATORS)?;
                let name = call.operation.starts_with("named").then(|| call.args.string()).transpose()?;
                self.admit_client(channel, side)?;
                let request = NewAdmin { operator, name: name.map(String::from), owner: self.owner() };
                let (uid, id) = channel.administer().create_admin(side, request).await?;
                self.reply_with(call, Interface::Admin(side), channel, uid);
                call.out.u32(id);
            }
            "get_admin" => {
                let values = channel.inspect(|view| view.channel().qos.clone());
                write_values(&mut call.out, &values, Level::Limits)?;
            }
            "set_admin" => {
                let set = |[settings]: [Vec<Setting>; 1]| async move {
                    channel.administer().set_admin_properties(&settings).await
                };
                self.leniently([self.settings(&mut call.args)?], set).await?;
            }
            "destroy" => channel.destroy().await?,
            "set_qos" => self.set_qos(target, call).await?,
            _ => qos_admin(target, call).await?,
        }
        Ok(())
    }

    /// `None` if there is no such admin.
    pub fn reply_with_admin(
        &self,
        call: &mut Call<'_>,
        channel: &Channel,
        side: Side,
        id: AdminId,
    ) -> Option<()> {
        let uid = channel.inspect(|view| view.find_admin(side, id))?;
        self.reply_with(call, Interface::Admin(side), channel, uid);
        Some(())
    }
}
