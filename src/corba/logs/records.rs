//! The operations of a log that write, find and change its records.

use bytes::Bytes;

use super::attributes::unsupported_qos;
use super::query::{Query, RECORD_MEMBERS, attributes_of};
use crate::access::Right;
use crate::broker::{Channel, Error, LogClosed, long_work_if};
use crate::cdr::{self, Reader, Writer};
use crate::corba::dispatch::{Caller, Outcome};
use crate::corba::events::{LONG_WORK_BYTES, MAX_BATCH_EVENTS};
use crate::corba::faults::{omg, transfer_fault};
use crate::model::{Encoding, Event, Position, Property, Shape, Utc};
use crate::orb::{Call, ExceptionKind, Fault};

/// How many records one commit deletes, or gives attributes.
const RECORDS_AT_ONCE: usize = 8192;
const QOS_FLUSH: u16 = 1;
const INVALID_RECORD_ID: &str = omg!("DsLogAdmin/InvalidRecordId");

/// A push has no exception for a log that does not take its event, so TAO's logs use these.
pub(in crate::corba) fn push_fault(channel: &Channel, error: Error) -> Fault {
    let kind = match (&error, channel.log_status().map(|log| log.closed)) {
        (Error::QuotaFull(_), Ok(Some(LogClosed::Locked))) => ExceptionKind::NoPermission,
        (Error::QuotaFull(_), Ok(Some(LogClosed::Disabled))) => ExceptionKind::Transient,
        (Error::QuotaFull(_), Ok(_)) => ExceptionKind::NoResources,
        _ => return transfer_fault(error),
    };
    kind.because(error.to_string()).into()
}

impl Caller<'_> {
    pub(super) async fn write_records(&self, log: &Channel, call: &mut Call<'_>) -> Outcome {
        self.require(Right::Publish, log)?;
        if call.operation == "flush" {
            return if log.log_status()?.is_stored {
                Ok(log.flush_log().await?)
            } else {
                Err(unsupported_qos(vec![QOS_FLUSH]))
            };
        }
        let (written, closed) =
            log.write_records(read_batch(&mut call.args, call.operation == "write_recordlist")?).await?;
        Err(match closed {
            None => return Ok(()),
            Some(LogClosed::Disabled) => Fault::user(omg!("DsLogAdmin/LogDisabled")),
            Some(LogClosed::Locked) => Fault::user(omg!("DsLogAdmin/LogLocked")),
            Some(LogClosed::OffDuty) => Fault::user(omg!("DsLogAdmin/LogOffDuty")),
            Some(LogClosed::Full) => Fault::user_with(omg!("DsLogAdmin/LogFull"), move |out| {
                out.i16(written.try_into().unwrap_or(i16::MAX));
                Ok(())
            }),
        })
    }

    pub(super) async fn read_records(&self, log: &Channel, call: &mut Call<'_>) -> Outcome {
        self.require(Right::Subscribe, log)?;
        let mut query = match call.operation {
            "retrieve" => {
                let (time, count) = (Utc(call.args.u64()?), call.args.i32()?);
                match u64::from(count.unsigned_abs()) {
                    limit if count < 0 => Query::of_range(log.find_records_before(time, limit).await?, limit),
                    limit => Query::of_range(log.find_records(0..=u64::MAX, time..=Utc(u64::MAX))?, limit),
                }
            }
            "get_record_attribute" => {
                let mut found = None;
                one_record(log, call.args.u64()?)?
                    .skip(log, 1, |record| found = Some(attributes_of(record)))
                    .await?;
                return Ok(cdr::write_properties(
                    &mut call.out,
                    &found.ok_or(Fault::user(INVALID_RECORD_ID))??,
                )?);
            }
            _ => Query::read(log, &mut call.args)?,
        };
        if call.operation == "match" {
            query.run(log, |_| Ok(true)).await?;
            call.out.u32(query.position.try_into().unwrap_or(u32::MAX));
        } else {
            query.list(log, 0, &mut call.out).await?;
            self.reply_with_iterator(log, query, call);
        }
        Ok(())
    }

    pub(super) async fn change_records(&self, log: &Channel, call: &mut Call<'_>) -> Outcome {
        self.require(Right::Administer, log)?;
        let mut count = 0;
        if call.operation == "delete_records_by_id" {
            for ids in call.args.sequence(8, Reader::u64)?.chunks(RECORDS_AT_ONCE) {
                count += log.administer().delete_records(ids).await?;
            }
        } else {
            let is_single = call.operation == "set_record_attribute";
            let mut query = if is_single {
                one_record(log, call.args.u64()?)?
            } else {
                Query::read(log, &mut call.args)?
            };
            let attributes =
                call.operation.starts_with("set").then(|| read_attributes(&mut call.args)).transpose()?;
            while !query.is_done() {
                let mut ids = Vec::new();
                query.skip(log, RECORDS_AT_ONCE as u64, |record| ids.push(record.id)).await?;
                count += match &attributes {
                    Some(list) => log.administer().set_record_attributes(&ids, list).await?,
                    None => log.administer().delete_records(&ids).await?,
                };
            }
            if is_single {
                return if count == 0 { Err(Fault::user(INVALID_RECORD_ID)) } else { Ok(()) };
            }
        }
        call.out.u32(count.try_into().unwrap_or(u32::MAX));
        Ok(())
    }
}

fn one_record(log: &Channel, id: Position) -> Outcome<Query> {
    Ok(Query::of_range(log.find_records(id..=id, Utc(0)..=Utc(u64::MAX))?, 1))
}

/// Whole records, or just anys.
fn read_batch(input: &mut Reader<'_>, are_records: bool) -> cdr::Result<Vec<Event>> {
    let count = input.count(4)?;
    if count > MAX_BATCH_EVENTS {
        return Err(cdr::Error::Limit("a batch has more than 65,536 records"));
    }
    long_work_if(input.remaining() > LONG_WORK_BYTES, || {
        (0..count)
            .map(
                |_| {
                    if are_records { cdr::read_log_record(input) } else { cdr::read_event(input, Shape::Any) }
                },
            )
            .collect()
    })
}

/// An attribute may not take the name of a record's member, as no constraint could reach it.
fn read_attributes(input: &mut Reader<'_>) -> Outcome<Bytes> {
    let attributes = cdr::read_properties(input)?;
    if let Some(Property { name, value }) =
        attributes.iter().find(|one| RECORD_MEMBERS.contains(&&*one.name)).cloned()
    {
        return Err(Fault::user_with(omg!("DsLogAdmin/InvalidAttribute"), move |out| {
            out.string(&name).and_then(|()| cdr::write_any(out, &value))
        }));
    }
    let mut out = Writer::encapsulated(Encoding::NATIVE);
    cdr::write_properties(&mut out, &attributes)?;
    Ok(Bytes::copy_from_slice(out.as_bytes()))
}
