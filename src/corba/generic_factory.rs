//! `CosLifeCycle::GenericFactory`, through which REDHAWK creates its channels.

use super::dispatch::{Outcome, Visitor};
use super::faults::omg;
use super::marshal::{read_string_pairs, write_string_pairs};
use super::qos::setting;
use crate::broker::{Error, NewChannel};
use crate::cdr;
use crate::model::{Level, Property, QosName};
use crate::orb::{Call, Fault};

const CHANNEL_KEY: (&str, &str) = ("EventChannel", "object interface");
/// The new channel's corbaloc key.
const NAME: &str = "InsName";
/// How often a service that polls its queues does so. This one does not poll.
const CYCLE_PERIOD: &str = "CyclePeriod_ns";

impl Visitor<'_> {
    pub async fn generic_factory(&self, call: &mut Call<'_>) -> Outcome {
        let key = read_string_pairs(&mut call.args)?;
        let supported = matches!(&key[..], [(id, kind)] if (id.as_str(), kind.as_str()) == CHANNEL_KEY);
        if call.operation != "create_object" {
            call.out.bool(supported);
            return Ok(());
        }
        if !supported {
            return Err(Fault::user_with(omg!("CosLifeCycle/NoFactory"), move |out| {
                write_string_pairs(out, key.iter().map(|(id, kind)| (id, kind)))
            }));
        }
        let criteria = cdr::read_properties(&mut call.args)?;
        let request = self.describe_channel(&criteria)?;
        self.admit_channel(call.key, request.name.as_deref())?;
        let channel = self.corba.broker.create_channel(request).await.map_err(|error| match error {
            Error::NameTaken(_) | Error::BadName => invalid(&criteria, |name| name == NAME),
            Error::Qos(errors) | Error::AdminProperties(errors) => {
                invalid(&criteria, |name| errors.0.iter().any(|error| error.name == name))
            }
            other => other.into(),
        })?;
        self.reply_with_channel(call, &channel);
        Ok(())
    }

    /// Any other criterion is taken as a QoS or an admin property.
    fn describe_channel(&self, criteria: &[Property]) -> Outcome<NewChannel> {
        let mut request = NewChannel { owner: self.owner(), ..NewChannel::default() };
        for criterion in criteria {
            match criterion.name.as_str() {
                CYCLE_PERIOD => {}
                NAME => {
                    let name =
                        criterion.value.as_str().filter(|name| self.corba.fixed_object(name).is_none());
                    request.name =
                        Some(name.ok_or_else(|| invalid(criteria, |name| name == NAME))?.to_owned());
                }
                name if QosName::named(name).is_some_and(|known| known.allowed_at(Level::Limits)) => {
                    request.admin_properties.push(setting(criterion)?);
                }
                _ => request.qos.push(setting(criterion)?),
            }
        }
        Ok(request)
    }
}

fn invalid(criteria: &[Property], is_culprit: impl Fn(&str) -> bool) -> Fault {
    let culprits: Vec<Property> = criteria.iter().filter(|one| is_culprit(&one.name)).cloned().collect();
    Fault::user_with(omg!("CosLifeCycle/InvalidCriteria"), move |out| cdr::write_properties(out, &culprits))
}
