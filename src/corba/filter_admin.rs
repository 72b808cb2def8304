//! What admins and proxies have alike: `FilterAdmin`, mapping filters, and offers or subscriptions.

use super::Corba;
use super::dispatch::{Caller, Outcome, Target};
use super::interface::Interface;
use super::key::Object;
use super::marshal::{read_reference, read_type_changes, unpack_reference, write_ids};
use super::qos::qos_admin;
use crate::broker::{Error, FilterSource, Mapping};
use crate::model::{FilterRef, ObjectRef, Rules, Side};
use crate::orb::{Call, ExceptionKind, write_object};

impl Caller<'_> {
    pub async fn holder(&self, target: &Target, side: Side, call: &mut Call<'_>) -> Outcome {
        let Target { channel, uid } = target;
        let mapping = if call.operation.contains("priority") { Mapping::Priority } else { Mapping::Lifetime };
        match (call.operation, side) {
            ("add_filter", _) => {
                let filter = read_reference(&mut call.args)?;
                let filter = filter.ok_or_else(|| ExceptionKind::BadParam.because("the filter is nil"))?;
                let id = channel
                    .administer()
                    .add_filter(*uid, self.source_of(&filter, Interface::Filter)?)
                    .await?;
                if side == Side::Consumer && self.corba.references.recognise(&filter).is_none() {
                    self.corba.watch_filter(target, id, filter);
                }
                call.out.u32(id);
            }
            ("remove_filter", _) => {
                let id = call.args.u32()?;
                channel.administer().remove_filter(*uid, Some(id)).await?;
            }
            ("remove_all_filters", _) => channel.administer().remove_filter(*uid, None).await?,
            ("get_filter", _) => {
                let id = call.args.u32()?;
                let held =
                    look(target, |rules| rules.filters.get(&id).cloned())?.ok_or(Error::FilterNotFound)?;
                write_object(&mut call.out, &self.corba.held_reference(held, Interface::Filter));
            }
            ("get_all_filters", _) => {
                look(target, |rules| write_ids(&mut call.out, rules.filters.keys().copied()))?
            }
            ("_get_priority_filter" | "_get_lifetime_filter", Side::Consumer) => {
                let held = look(target, |rules| match mapping {
                    Mapping::Priority => rules.priority_filter.clone(),
                    Mapping::Lifetime => rules.lifetime_filter.clone(),
                })?;
                let reference = held.map(|held| self.corba.held_reference(held, Interface::MappingFilter));
                write_object(&mut call.out, &reference.unwrap_or_default());
            }
            ("_set_priority_filter" | "_set_lifetime_filter", Side::Consumer) => {
                let filter = read_reference(&mut call.args)?;
                let source =
                    filter.map(|filter| self.source_of(&filter, Interface::MappingFilter)).transpose()?;
                channel.administer().set_mapping_filter(*uid, mapping, source).await?;
            }
            ("subscription_change", Side::Consumer) | ("offer_change", Side::Supplier) => {
                let (added, removed) = read_type_changes(&mut call.args)?;
                channel.administer().change_types(*uid, &added, &removed).await?;
            }
            _ => qos_admin(target, call).await?,
        }
        Ok(())
    }

    /// A filter of this process is evaluated in place. Any other is called.
    fn source_of(&self, filter: &ObjectRef, expected: Interface) -> Outcome<FilterSource> {
        Ok(match self.corba.references.recognise(filter) {
            Some(own) if own.interface != expected => {
                return Err(ExceptionKind::BadParam.because("the object is not that kind of filter").into());
            }
            Some(own) if self.corba.has_filter(own) => FilterSource::Local(own.uid),
            _ => FilterSource::Remote(self.corba.peer(filter.clone())?),
        })
    }
}

fn look<T>(holder: &Target, look: impl FnOnce(&Rules) -> T) -> Result<T, Error> {
    holder.channel.inspect(|view| view.rules(holder.uid).map(look))
}

impl Corba {
    fn held_reference(&self, held: FilterRef, interface: Interface) -> ObjectRef {
        match held {
            FilterRef::Remote(peer, _) => unpack_reference(&peer.reference),
            FilterRef::Local(uid) => {
                let channel = self.broker.filter(uid).map_or(0, |filter| filter.header.home);
                self.reference(Object { interface, channel, uid })
            }
        }
    }
}
