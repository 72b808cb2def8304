//! `CosLifeCycle::GenericFactory`, through which REDHAWK creates its channels.

use tracing::warn;

use super::dispatch::{Caller, Outcome};
use super::faults::omg;
use super::marshal::{read_string_pairs, write_string_pairs};
use super::qos::setting;
use crate::broker::{Channel, ConstraintText, Error, FilterSource, NewChannel, NewFilter};
use crate::cdr;
use crate::model::{Level, Property, QosName, Setting, Side, TimeT};
use crate::orb::{Call, Fault};

const CHANNEL_KEY: (&str, &str) = ("EventChannel", "object interface");
/// The new channel's corbaloc key.
const NAME: &str = "InsName";
/// How often a service that polls its queues does so. This one does not poll.
const CYCLE_PERIOD: &str = "CyclePeriod_ns";
/// The repository id of the only type that the channel is to carry.
const TYPE_FILTER: &str = "FilterId";

impl Caller<'_> {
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
        let type_id = criteria.iter().rfind(|one| one.name == TYPE_FILTER).and_then(|one| one.value.as_str());
        if let Some(type_id) = type_id.filter(|id| !id.is_empty())
            && let Err(error) = self.admit_only(&channel, type_id).await
        {
            channel.destroy().await?;
            return Err(error.into());
        }
        self.reply_with_channel(call, &channel);
        Ok(())
    }

    /// QoS and admin properties are criteria too. As in omniEvents, an unknown one is passed over.
    fn describe_channel(&self, criteria: &[Property]) -> Outcome<NewChannel> {
        let mut request = NewChannel { owner: self.owner(), ..NewChannel::default() };
        let mut without_effect = Vec::new();
        for criterion in criteria {
            let refused = || invalid(criteria, |name| name == criterion.name);
            match (criterion.name.as_str(), QosName::named(&criterion.name)) {
                (CYCLE_PERIOD, _) => {}
                (TYPE_FILTER, _) => drop(criterion.value.as_str().ok_or_else(refused)?),
                (NAME, _) => {
                    let name =
                        criterion.value.as_str().filter(|name| self.corba.fixed_object(name).is_none());
                    request.name = Some(name.ok_or_else(refused)?.to_owned()).filter(|name| !name.is_empty());
                }
                (name @ ("PullRetryPeriod_ms" | "PullRetryPeriod"), _) => {
                    let unit =
                        if name.ends_with("_ms") { TimeT::from_millis(1) } else { TimeT::from_secs(1) };
                    let count = criterion.value.as_integer().and_then(|count| u32::try_from(count).ok());
                    request.qos.push(Setting::new(
                        QosName::PullInterval,
                        u64::from(count.ok_or_else(refused)?) * unit.0,
                    ));
                }
                // omniEvents has ceased to honour MaxEventsPerConsumer, and its tools still send it.
                (name, None | Some(QosName::MaxEventsPerConsumer)) => without_effect.push(name),
                (_, Some(known)) if known.allowed_at(Level::Limits) => {
                    request.admin_properties.push(setting(criterion)?);
                }
                _ => request.qos.push(setting(criterion)?),
            }
        }
        if let Some(first) = without_effect.first() {
            let criterion = &first[..first.floor_char_boundary(64)];
            warn!(peer = %self.peer, criterion, count = without_effect.len(), "criterion has no effect");
        }
        Ok(request)
    }

    /// Lets only anys of one repository id into the channel.
    async fn admit_only(&self, channel: &Channel, type_id: &str) -> Result<(), Error> {
        let new = NewFilter { grammar: "EXTENDED_TCL".into(), default_value: None, owner: self.owner() };
        let filter = channel.create_filter(new)?.header.uid;
        let expression = format!("$._repos_id == '{}'", type_id.replace('\\', r"\\").replace('\'', r"\'"));
        let text = ConstraintText { types: Vec::new(), expression, result: None };
        self.corba.broker.edit_filter(filter, |filter| filter.add(vec![text.clone()])).await?;
        let admin = channel.inspect(|view| view.find_admin(Side::Supplier, 0)).ok_or(Error::Gone)?;
        channel.administer().add_filter(admin, FilterSource::Local(filter)).await.map(drop)
    }
}

fn invalid(criteria: &[Property], is_culprit: impl Fn(&str) -> bool) -> Fault {
    let culprits: Vec<Property> = criteria.iter().filter(|one| is_culprit(&one.name)).cloned().collect();
    Fault::user_with(omg!("CosLifeCycle/InvalidCriteria"), move |out| cdr::write_properties(out, &culprits))
}
