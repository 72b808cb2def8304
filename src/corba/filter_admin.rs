//! What admins and proxies have alike: `FilterAdmin`, mapping filters, and offers or subscriptions.

use std::time::Duration;

use super::Corba;
use super::dispatch::{Outcome, Target, Visitor};
use super::faults::no_such_operation;
use super::interface::Interface;
use super::key::Object;
use super::marshal::{
    read_event_types, read_reference, read_type_changes, sole_reference, unpack_reference, write_ids,
};
use super::peers::call;
use super::qos::qos_admin;
use crate::broker::{ChannelState, Error, Held, Mapping};
use crate::cdr::{self, Reader};
use crate::model::{EventType, FilterRef, ObjectRef, Rules, Side};
use crate::orb::{Call, ExceptionKind, write_object};

const WATCH_TIMEOUT: Duration = Duration::from_secs(60);

impl Visitor<'_> {
    pub async fn holder(&self, target: &Target, side: Side, call: &mut Call<'_>) -> Outcome {
        let Target { channel, uid } = target;
        let mapping = if call.operation.contains("priority") { Mapping::Priority } else { Mapping::Lifetime };
        match (call.operation, side) {
            ("add_filter", _) => {
                let filter = read_reference(&mut call.args)?;
                let filter = filter.ok_or_else(|| ExceptionKind::BadParam.because("the filter is nil"))?;
                let id = self
                    .hold(target, &filter, Interface::Filter, |state, held| state.add_filter(*uid, held))
                    .await?;
                if side == Side::Consumer && self.corba.references.recognise(&filter).is_none() {
                    self.corba.watch(target, id, filter);
                }
                call.out.u32(id);
            }
            ("remove_filter", _) => {
                let id = call.args.u32()?;
                channel.change(|state, _| state.remove_filter(*uid, id)).await?;
            }
            ("remove_all_filters", _) => channel.change(|state, _| state.remove_all_filters(*uid)).await?,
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
                match read_reference(&mut call.args)? {
                    Some(filter) => {
                        let set = |state: &mut ChannelState, held| {
                            state.set_mapping_filter(*uid, mapping, Some(held))
                        };
                        self.hold(target, &filter, Interface::MappingFilter, set).await?;
                    }
                    None => channel.change(|state, _| state.set_mapping_filter(*uid, mapping, None)).await?,
                }
            }
            ("subscription_change", Side::Consumer) | ("offer_change", Side::Supplier) => {
                let (added, removed) = read_type_changes(&mut call.args)?;
                channel.change_types(*uid, &added, &removed).await?;
            }
            _ => qos_admin(target, call).await?,
        }
        Ok(())
    }

    /// A filter of this process is evaluated in place. Any other is called.
    async fn hold<T>(
        &self,
        holder: &Target,
        filter: &ObjectRef,
        expected: Interface,
        hold: impl FnOnce(&mut ChannelState, Held) -> Result<T, Error>,
    ) -> Outcome<T> {
        Ok(match self.corba.references.recognise(filter) {
            Some(own) if own.interface != expected => {
                return Err(ExceptionKind::BadParam.because("the object is not that kind of filter").into());
            }
            Some(own) if self.corba.has_filter(own) => holder.channel.hold_filter(own.uid, hold).await?,
            _ => {
                let remote = Held::Remote(self.corba.peer(filter.clone())?);
                holder.channel.change(|state, _| hold(state, remote)).await?
            }
        })
    }

    /// The callback that [`Corba::watch`] attaches. Only the filter has its key, so it takes no right.
    pub async fn filter_watcher(&self, holder: &Target, id: u32, call: &mut Call<'_>) -> Outcome {
        if call.operation != "subscription_change" {
            return Err(no_such_operation());
        }
        let (added, removed) = read_type_changes(&mut call.args)?;
        Ok(holder
            .channel
            .change(|state, _| state.remote_filter_types(holder.uid, id, &added, &removed))
            .await?)
    }
}

fn look<T>(holder: &Target, look: impl FnOnce(&Rules) -> T) -> Result<T, Error> {
    holder.channel.read(|state, _| state.rules(holder.uid).map(look))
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

    /// Learns a remote filter's event types, now and as they change, so that suppliers can be told of them.
    /// Many filters cannot say; they filter all the same.
    fn watch(&self, holder: &Target, id: u32, filter: ObjectRef) {
        let (channel, uid) = (holder.channel.clone(), holder.uid);
        let watcher =
            self.reference(Object { interface: Interface::FilterWatcher(id), channel: channel.id(), uid });
        let filter = self.client.remote(filter);
        let ask = async move {
            call(&filter, "attach_callback", sole_reference(&watcher), |_| Ok(())).await.ok();
            if let Ok(types) = call(&filter, "get_all_constraints", |_| Ok(()), read_constraint_types).await {
                channel.update(|state, _| state.remote_filter_types(uid, id, &types, &[])).ok();
            }
        };
        self.broker.spawn(async { drop(tokio::time::timeout(WATCH_TIMEOUT, ask).await) });
    }
}

/// The event types in a `ConstraintInfoSeq`.
fn read_constraint_types(input: &mut Reader<'_>) -> cdr::Result<Vec<EventType>> {
    let lists = input.sequence(12, |input| {
        let (types, _expression, _id) = (read_event_types(input)?, input.octets()?, input.u32()?);
        Ok::<_, cdr::Error>(if types.is_empty() { vec![EventType::wildcard()] } else { types })
    });
    Ok(lists?.concat())
}
