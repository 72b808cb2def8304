//! A log's own attributes and states: its `get_` and `set_` operations.

use super::{declared, integer, structure};
use crate::access::Right;
use crate::broker::{Channel, LogClosed, LogStatus};
use crate::cdr::{self, Reader};
use crate::corba::dispatch::{Caller, Outcome};
use crate::corba::faults::omg;
use crate::corba::interface::Interface;
use crate::corba::key::Object;
use crate::corba::marshal::{read_enum, read_reference};
use crate::model::{
    Any, Kind, LogSettings, ObjectRef, QosName, Setting, TimeT, TypeCode, TypeName, Value, WeekMaskItem,
};
use crate::orb::{Call, ExceptionKind, Fault, write_object};

/// Of all items of a week mask together. Each write looks through them.
const MAX_MASK_INTERVALS: usize = 256;
/// The `AttributeType` of each, with the name in its `set_` operation and its own.
const REPORTED_ATTRIBUTES: [(u16, &str, &str); 8] = [
    (0, "capacity_alarm_thresholds", "capacity_alarm_thresholds"),
    (1, "log_full_action", "log_full_action"),
    (2, "max_size", "max_size"),
    (3, "interval", "start time"),
    (4, "interval", "stop time"),
    (5, "week_mask", "week_mask"),
    (7, "max_record_life", "max_record_life"),
    (8, "log_qos", "log_qos"),
];
const FILTER_ATTRIBUTE: u16 = 6;
/// The `StateType` of each.
const REPORTED_STATES: [(u16, &str); 2] = [(0, "administrative_state"), (2, "forwarding_state")];

fn value_of(log: &LogStatus, name: &str) -> Option<Any> {
    let settings = &log.settings;
    let numbers = |list: &[u16]| Value::Sequence(list.iter().copied().map(integer).collect());
    let item = |WeekMaskItem { days, intervals }: &WeekMaskItem| {
        let interval = |ends: &[[u16; 2]; 2]| structure(ends.map(|time| structure(time.map(integer))));
        structure([integer(*days), Value::Sequence(intervals.iter().map(interval).collect())])
    };
    let (ty, value) = match name {
        "max_size" => return Some(log.max_size.into()),
        "current_size" => return Some(log.size.into()),
        "max_record_life" => return Some(log.record_life.into()),
        "start time" => ("TimeT", integer(settings.interval[0])),
        "stop time" => ("TimeT", integer(settings.interval[1])),
        "interval" => ("TimeInterval", structure(settings.interval.map(integer))),
        "week_mask" => ("WeekMask", Value::Sequence(settings.week_mask.iter().map(item).collect())),
        "log_qos" => ("QoSList", numbers(if log.is_stored { &settings.qos } else { &[0] })),
        "log_full_action" => ("LogFullActionType", integer(settings.halts)),
        "capacity_alarm_thresholds" => ("CapacityAlarmThresholdList", numbers(&settings.thresholds)),
        "administrative_state" => ("AdministrativeState", integer(!settings.locked)),
        "forwarding_state" => ("ForwardingState", integer(!settings.forwards)),
        "operational_state" => ("OperationalState", integer(log.closed != Some(LogClosed::Disabled))),
        "availability_status" => {
            ("AvailabilityStatus", structure([log.closed.is_some(), log.is_full].map(Value::Boolean)))
        }
        _ => return None,
    };
    Some(declared(&format!("DsLogAdmin::{ty}"), value))
}

impl Caller<'_> {
    /// Tells whether the operation was one of these.
    pub(super) async fn log_attribute(&self, log: &Channel, call: &mut Call<'_>) -> Outcome<bool> {
        let mut before = log.log_status()?;
        let (verb, name) = call.operation.split_once('_').unwrap_or_default();
        if verb == "get" {
            if self.corba.broker.store_failure().is_some() && before.is_stored {
                before.closed = Some(LogClosed::Disabled);
            }
            let value = if name == "n_records" {
                Some(log.count_records().await?.into())
            } else {
                value_of(&before, name)
            };
            return Ok(value.map(|value| cdr::write_value(&mut call.out, &value)).transpose()?.is_some());
        }
        let attributes = || REPORTED_ATTRIBUTES.into_iter().filter(|&(_, setter, _)| setter == name);
        let state = REPORTED_STATES.into_iter().find(|&(_, own)| own == name);
        if verb != "set" || (state.is_none() && attributes().next().is_none()) {
            return Ok(false);
        }
        self.require(Right::Administer, log)?;
        set(log, name, &before, &mut call.args).await?;
        let after = log.log_status()?;
        let change = |name| {
            value_of(&before, name).zip(value_of(&after, name)).filter(|(old, new)| old.value != new.value)
        };
        for (kind, _, name) in attributes() {
            if let Some((old, new)) = change(name) {
                self.corba.log_notices.attribute_changed(log, kind, old, new);
            }
        }
        if let Some(((kind, _), (_, new))) = state.zip(change(name)) {
            self.corba.log_notices.state_changed(log, kind, new);
        }
        Ok(true)
    }

    pub(super) async fn log_filter(&self, log: &Channel, call: &mut Call<'_>) -> Outcome {
        let held = || {
            let header = &log.log_filter()?.header;
            Some(self.corba.reference(Object {
                interface: Interface::Filter,
                channel: header.home,
                uid: header.uid,
            }))
        };
        let old = held().unwrap_or_default();
        if call.operation == "get_filter" {
            write_object(&mut call.out, &old);
            return Ok(());
        }
        self.require(Right::Administer, log)?;
        let own = |filter: ObjectRef| {
            let own = self.corba.references.recognise(&filter);
            let own = own.filter(|&own| own.interface == Interface::Filter && self.corba.has_filter(own));
            own.ok_or_else(|| {
                ExceptionKind::BadParam.because("a log's filter must come from its default_filter_factory")
            })
        };
        let filter = read_reference(&mut call.args)?.map(own).transpose()?;
        log.administer().set_log_filter(filter.map(|own| own.uid)).await?;
        let name = TypeName::idl("omg.org/CosNotifyFilter/Filter");
        let ty = TypeCode::compose(|_| Kind::Interface { tc_kind: 14, name });
        let [old, new] = [old, held().unwrap_or_default()]
            .map(|one| Any { ty: ty.clone(), value: Value::Object(Box::new(one)) });
        if old != new {
            self.corba.log_notices.attribute_changed(log, FILTER_ATTRIBUTE, old, new);
        }
        Ok(())
    }
}

async fn set(log: &Channel, name: &str, status: &LogStatus, input: &mut Reader<'_>) -> Outcome {
    fn to<T: Send + 'static>(
        value: T,
        field: fn(&mut LogSettings) -> &mut T,
    ) -> Box<dyn FnOnce(&mut LogSettings) + Send> {
        Box::new(move |settings| *field(settings) = value)
    }
    let edit = match name {
        "log_full_action" => to(read_full_action(input)?, |log| &mut log.halts),
        "capacity_alarm_thresholds" => to(read_thresholds(input)?, |log| &mut log.thresholds),
        "administrative_state" => to(read_enum(input, &[true, false])?, |log| &mut log.locked),
        "forwarding_state" => to(read_enum(input, &[true, false])?, |log| &mut log.forwards),
        "interval" => to(read_interval(input)?, |log| &mut log.interval),
        "week_mask" => to(read_week_mask(input)?, |log| &mut log.week_mask),
        "log_qos" => to(read_qos(input, status.is_stored)?, |log| &mut log.qos),
        "max_record_life" => {
            let life = Setting::new(QosName::HistoryDuration, TimeT::from_secs(input.u32()?.into()).0);
            // An operator may have left the life as all that keeps the history on.
            let settings = [life, size_setting(status.max_size)];
            return Ok(log
                .administer()
                .set_qos(log.uid(), &settings[..if status.max_size == 0 { 2 } else { 1 }])
                .await?);
        }
        _ => {
            let size = input.u64()?;
            if (1..status.size).contains(&size) {
                return Err(invalid_param(format!("the log already holds {} bytes", status.size)));
            }
            return Ok(log.administer().set_qos(log.uid(), &[size_setting(size)]).await?);
        }
    };
    Ok(log.administer().configure_log(edit).await?)
}

pub(super) fn invalid_param(details: String) -> Fault {
    Fault::user_with(omg!("DsLogAdmin/InvalidParam"), move |out| out.string(&details))
}

pub(super) fn unsupported_qos(denied: Vec<u16>) -> Fault {
    let denied = declared("DsLogAdmin::QoSList", Value::Sequence(denied.into_iter().map(integer).collect()));
    Fault::user_with(omg!("DsLogAdmin/UnsupportedQoS"), move |out| cdr::write_value(out, &denied))
}

/// A log without a maximum still needs a HistorySize, or its channel would keep nothing.
pub(super) fn size_setting(max_size: u64) -> Setting {
    Setting::new(QosName::HistorySize, if max_size == 0 { u64::MAX } else { max_size })
}

fn check(holds: bool, exception: &'static str) -> Outcome {
    if holds { Ok(()) } else { Err(Fault::user(exception)) }
}

/// Whether the log is to halt.
pub(super) fn read_full_action(input: &mut Reader<'_>) -> Outcome<bool> {
    let action = input.u16()?;
    check(action <= 1, omg!("DsLogAdmin/InvalidLogFullAction")).map(|()| action == 1)
}

pub(super) fn read_thresholds(input: &mut Reader<'_>) -> Outcome<Vec<u16>> {
    let thresholds = input.sequence(2, Reader::u16)?;
    let is_valid = thresholds.is_sorted_by(|one, next| one < next) && thresholds.last() <= Some(&100);
    check(is_valid, omg!("DsLogAdmin/InvalidThreshold")).map(|()| thresholds)
}

fn read_interval(input: &mut Reader<'_>) -> Outcome<[u64; 2]> {
    let interval = [input.u64()?, input.u64()?];
    let [start, stop] = LogSettings { interval, ..LogSettings::default() }.interval_times();
    check(stop.is_none() || start < stop, omg!("DsLogAdmin/InvalidTimeInterval")).map(|()| interval)
}

fn read_week_mask(input: &mut Reader<'_>) -> Outcome<Vec<WeekMaskItem>> {
    let mut room = MAX_MASK_INTERVALS;
    input.sequence(6, |input| -> Outcome<_> {
        let days = input.u16()?;
        check(days < 1 << 7, omg!("DsLogAdmin/InvalidMask"))?;
        let intervals = input.sequence(8, |input| -> Outcome<_> {
            let ends = [[input.u16()?, input.u16()?], [input.u16()?, input.u16()?]];
            check(
                ends.iter().all(|&[hour, minute]| hour < 24 && minute < 60),
                omg!("DsLogAdmin/InvalidTime"),
            )?;
            check(ends[0] < ends[1], omg!("DsLogAdmin/InvalidTimeInterval")).map(|()| ends)
        })?;
        let too_many = || {
            ExceptionKind::ImpLimit.because(format!("a week mask has over {MAX_MASK_INTERVALS} intervals"))
        };
        room = room.checked_sub(intervals.len().max(1)).ok_or_else(too_many)?;
        Ok(WeekMaskItem { days, intervals })
    })
}

/// A log that is not stored can promise nothing.
fn read_qos(input: &mut Reader<'_>, is_stored: bool) -> Outcome<Vec<u16>> {
    let mut qos = input.sequence(2, Reader::u16)?;
    qos.sort_unstable();
    qos.dedup();
    let denied =
        qos.split_off(qos.partition_point(|&one| one <= if is_stored { LogSettings::RELIABLE } else { 0 }));
    if denied.is_empty() { Ok(qos) } else { Err(unsupported_qos(denied)) }
}
