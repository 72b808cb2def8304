//! A search through a log's records, which can be left and taken up again.

use crate::broker::{Channel, LogRecord, long_work_if};
use crate::cdr::{self, Reader, StructuredEvent, Writer};
use crate::corba::dispatch::Outcome;
use crate::corba::faults::omg;
use crate::filter::Constraint;
use crate::model::{Any, Contents, Encoding, Event, PastCursor, Property, Shape, Utc};
use crate::orb::{ExceptionKind, Fault};

const GRAMMARS: [&str; 3] = ["EXTENDED_TCL", "ETCL", "TCL"];
/// An iterator keeps its constraint.
const MAX_QUERY_BYTES: usize = 64 << 10;
const MAX_LISTED_RECORDS: u32 = 1000;
/// omniORB refuses a message over 2 MiB, and re-encoding can inflate text. A larger record is sent alone.
const MAX_LIST_BYTES: usize = 900 << 10;
/// What a constraint can name of a record, beside its attributes.
pub(super) const RECORD_MEMBERS: [&str; 4] = ["id", "time", "attr_list", "info"];

#[derive(Clone)]
pub(super) struct Query {
    constraint: Option<Constraint>,
    cursor: PastCursor,
    /// How many records it has found.
    pub position: u64,
    /// How many it may find in all.
    limit: u64,
}

impl Query {
    pub fn of_range(cursor: PastCursor, limit: u64) -> Self {
        Self { constraint: None, cursor, position: 0, limit }
    }

    /// From a grammar and a constraint. It looks only at the ids and the times that the constraint allows.
    pub fn read(log: &Channel, input: &mut Reader<'_>) -> Outcome<Self> {
        let (grammar, text) = (input.string()?, input.string()?);
        if !GRAMMARS.contains(&&*grammar) {
            return Err(Fault::user(omg!("DsLogAdmin/InvalidGrammar")));
        } else if text.len() > MAX_QUERY_BYTES {
            return Err(ExceptionKind::ImpLimit
                .because("a constraint on a log's records is over 64 KiB")
                .into());
        }
        let compiled =
            long_work_if(text.len() > 8 << 10, || Constraint::compile(Vec::new(), text.into_owned()));
        let constraint = compiled.map_err(|cause| {
            tracing::info!(channel = log.id(), %cause, "a query's constraint is invalid");
            Fault::user(omg!("DsLogAdmin/InvalidConstraint"))
        })?;
        let (since, until) = constraint.bounds("time").into_inner();
        let cursor = log.find_records(constraint.bounds("id"), Utc(since)..=Utc(until))?;
        Ok(Self { constraint: Some(constraint), ..Self::of_range(cursor, u64::MAX) })
    }

    pub fn is_done(&self) -> bool {
        self.cursor.is_done() || self.position >= self.limit
    }

    /// Offers each record that it finds, until `take` declines one. That one is offered first the next time.
    pub async fn run(
        &mut self,
        log: &Channel,
        mut take: impl FnMut(&LogRecord) -> cdr::Result<bool>,
    ) -> Outcome {
        while !self.is_done() {
            for record in log.read_records(&mut self.cursor).await? {
                if self.position >= self.limit || !self.matches(log, &record)? {
                    continue;
                } else if !take(&record)? {
                    self.cursor.next = record.id;
                    return Ok(());
                }
                self.position += 1;
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Passes over up to so many records, and shows them to `note`.
    pub async fn skip(&mut self, log: &Channel, mut count: u64, mut note: impl FnMut(&LogRecord)) -> Outcome {
        self.run(log, |record| {
            Ok(count.checked_sub(1).map(|left| count = left).inspect(|()| note(record)).is_some())
        })
        .await
    }

    /// Writes a `RecordList` of up to `count` records, or as many as fit if that is 0.
    pub async fn list(&mut self, log: &Channel, count: u32, out: &mut Writer) -> Outcome {
        let most = if count == 0 { MAX_LISTED_RECORDS } else { count.min(MAX_LISTED_RECORDS) };
        let (length, mut written) = (out.reserve_u32(), 0);
        let write = |record: &LogRecord| {
            let size = record.event.size() + record.attributes.as_ref().map_or(0, |list| list.len());
            if written == most || (written > 0 && out.position() + size > MAX_LIST_BYTES) {
                return Ok(false);
            }
            written += 1;
            out.u64(record.id);
            out.u64(record.time.0);
            cdr::write_properties(out, &attributes_of(record)?)?;
            write_info(out, record).map(|()| true)
        };
        self.run(log, write).await?;
        out.patch_u32(length, written);
        Ok(())
    }

    fn matches(&self, log: &Channel, record: &LogRecord) -> cdr::Result<bool> {
        let Some(constraint) = &self.constraint else { return Ok(true) };
        let subject = |encoding| subject_of(record, constraint.expression(), encoding);
        let event = subject(Encoding::NATIVE).or_else(|_| subject(record.event.form().encoding))?;
        Ok(log.broker().run_filters(&event, |subject| constraint.matches(&subject)))
    }
}

pub(super) fn attributes_of(LogRecord { event, attributes, .. }: &LogRecord) -> cdr::Result<Vec<Property>> {
    match attributes {
        Some(list) => cdr::read_properties(&mut Reader::encapsulated(list, Encoding::NATIVE)?),
        None if event.form().shape == Shape::Structured && event.contents().has(Contents::OTHER_SHAPE) => {
            Ok(StructuredEvent::decode(event)?.data)
        }
        None => Ok(Vec::new()),
    }
}

fn write_info(out: &mut Writer, record: &LogRecord) -> cdr::Result<()> {
    cdr::write_event(out, &record.event, Shape::Any).map_err(|error| error.0)
}

/// A structured event with the record's members and attributes as its fields. The large ones are there only if the
/// expression has their names.
fn subject_of(record: &LogRecord, expression: &str, encoding: Encoding) -> cdr::Result<Event> {
    let (mut attributes, has_info) = (attributes_of(record)?, expression.contains("info"));
    let mut fields = vec![Property::new("id", record.id), Property::new("time", record.time.0)];
    fields.extend(
        expression
            .contains("attr_list")
            .then(|| Property::new("attr_list", Any::properties(attributes.clone()))),
    );
    fields.append(&mut attributes);
    let mut out = Writer::appending(Vec::with_capacity(256), encoding);
    (0..3).for_each(|_name| out.string_bytes(b""));
    out.count(0);
    out.count(usize::from(has_info) + fields.len());
    if has_info {
        out.string_bytes(b"info");
        write_info(&mut out, record)?;
    }
    for Property { name, value } in &fields {
        out.string(name)?;
        cdr::write_any(&mut out, value)?;
    }
    cdr::write_any(&mut out, &Any::NULL)?;
    cdr::read_event(&mut Reader::new(out.as_bytes(), encoding), Shape::Structured)
}
