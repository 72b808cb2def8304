//! What the micro-benchmarks in benches/suite call. It is not an API: any release may change it.

use std::hint::black_box;

use crate::broker::{self, QueueItem};
use crate::cdr::{self, Reader, StructuredEvent, Writer};
use crate::filter::{Constraint, Index, Subject};
use crate::model::{ByteOrder, Encoding, Event, EventType, Moment, Pick, Position, Property, Shape, Utc};

/// The event of the IIOP comparison: four fields and a text body.
pub struct Sample(Event);

impl Sample {
    pub fn new(key: i32, body_bytes: usize) -> Self {
        let data = vec![
            Property::new("key", key),
            Property::new("severity", 3_i16),
            Property::new("site", "north-yard"),
            Property::new("reading", 0.5_f64),
        ];
        let (event_type, body) = (EventType::new("Telecom", "Alarm"), "x".repeat(body_bytes).as_str().into());
        let event = StructuredEvent { event_type, name: "link".into(), header: Vec::new(), data, body };
        Self(event.encode().expect("the sample is plain ASCII"))
    }

    pub fn read(&self) -> Self {
        let mut reader = Reader::new(self.0.bytes(), Encoding::NATIVE);
        Self(cdr::read_event(&mut reader, Shape::Structured).expect("the sample is well formed"))
    }

    pub fn write(&self) -> Vec<u8> {
        self.write_in(Encoding::NATIVE)
    }

    pub fn write_swapped(&self) -> Vec<u8> {
        self.write_in(Encoding { order: ByteOrder::Big, ..Encoding::NATIVE })
    }

    pub fn decode(&self) {
        black_box(StructuredEvent::decode(&self.0).expect("the sample is well formed"));
    }

    fn write_in(&self, encoding: Encoding) -> Vec<u8> {
        let mut writer = Writer::appending(Vec::with_capacity(self.0.size()), encoding);
        cdr::write_event(&mut writer, &self.0, Shape::Structured).expect("the sample is plain ASCII");
        writer.into_bytes()
    }
}

/// Constraints behind an index, as a channel's consumers have them.
pub struct Filters {
    constraints: Vec<Constraint>,
    index: Index<usize>,
}

impl Filters {
    pub fn new(expressions: impl IntoIterator<Item = String>) -> Self {
        let compile = |expression| Constraint::compile(Vec::new(), expression).expect("a valid expression");
        let (constraints, mut index) =
            (Vec::from_iter(expressions.into_iter().map(compile)), Index::default());
        constraints.iter().enumerate().for_each(|(holder, constraint)| index.insert(holder, [constraint]));
        Self { constraints, index }
    }

    pub fn count_matches(&self, sample: &Sample) -> usize {
        let (subject, mut candidates) = (Subject::new(&sample.0, Utc::UNIX_EPOCH), Vec::new());
        self.index.candidates(&subject, &mut candidates);
        candidates.iter().filter(|&&holder| self.constraints[holder].matches(&subject)).count()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Fifo,
    /// Among eight priorities.
    Priority,
    Deadline,
}

/// One consumer's queue.
pub struct Queue {
    queue: broker::Queue,
    order: Order,
    next: Position,
}

impl Queue {
    pub fn new(order: Order) -> Self {
        Self { queue: broker::Queue::default(), order, next: 0 }
    }

    pub fn push(&mut self) {
        self.next += 1;
        let scattered = self.next.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let priority = if self.order == Order::Priority { (scattered % 8) as i16 } else { 0 };
        let deadline = (self.order == Order::Deadline).then_some(Moment(scattered));
        self.queue.push(QueueItem { position: self.next, priority, deadline }, None, true);
    }

    pub fn pop(&mut self) -> bool {
        let pick = match self.order {
            Order::Fifo => Pick::Oldest,
            Order::Priority => Pick::HighestPriority,
            Order::Deadline => Pick::EarliestDeadline,
        };
        self.queue.next(pick, true, |_| true).map(|next| self.queue.take(next)).is_some()
    }
}
