//! `FilterFactory`, with TAO's additions.

use std::sync::Arc;

use super::dispatch::{Caller, Outcome};
use super::faults::no_such_operation;
use super::filter::mapped_value;
use super::interface::Interface;
use super::marshal::read_reference;
use crate::broker::{Channel, Filter, NewFilter};
use crate::cdr;
use crate::model::ObjectRef;
use crate::orb::{Call, ExceptionKind, write_object};

impl Caller<'_> {
    pub async fn filter_factory(&self, channel: &Channel, call: &mut Call<'_>) -> Outcome {
        self.require_sight(channel)?;
        match call.operation {
            "create_filter" | "create_mapping_filter" => {
                let grammar = call.args.string()?.into();
                let (interface, default_value) = match call.operation {
                    "create_filter" => (Interface::Filter, None),
                    _ => (Interface::MappingFilter, Some(mapped_value(&cdr::read_any(&mut call.args)?)?)),
                };
                self.admit_filter(channel)?;
                let filter =
                    channel.create_filter(NewFilter { grammar, default_value, owner: self.owner() })?;
                self.reply_with(call, interface, channel, filter.header.uid);
            }
            "get_filter" => match channel.filter_numbered(call.args.u32()?) {
                Some(filter) if filter.header.default_value.is_none() => {
                    self.reply_with(call, Interface::Filter, channel, filter.header.uid);
                }
                _ => write_object(&mut call.out, &ObjectRef::default()),
            },
            "get_filterid" => {
                let filter = self.made_by(channel, read_reference(&mut call.args)?);
                let foreign = || ExceptionKind::Internal.because("this factory did not make the filter");
                call.out.u32(filter.ok_or_else(foreign)?.header.number);
            }
            "remove_filter" => {
                if let Some(filter) = self.made_by(channel, read_reference(&mut call.args)?) {
                    self.require_authorship(&filter)?;
                    self.corba.broker.destroy_filter(filter.header.uid).await?;
                }
            }
            _ => return Err(no_such_operation()),
        }
        Ok(())
    }

    fn made_by(&self, channel: &Channel, reference: Option<ObjectRef>) -> Option<Arc<Filter>> {
        let filter = self.corba.broker.filter(self.corba.references.recognise(&reference?)?.uid).ok()?;
        (filter.header.home == channel.id()).then_some(filter)
    }
}
