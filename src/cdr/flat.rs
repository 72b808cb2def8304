//! A short cut through the check of the commonest events: those whose values are all numbers, booleans, ASCII
//! text or sequences of numbers. It passes only what the full walk would pass as it is, and leaves the rest to that.

use super::leaf::number_width;
use super::type_parser::TK_SEQUENCE;
use crate::model::{ByteOrder, Contents, EventType, Form, Kind, Shape, TypeId};

/// The size and the contents of the event that `bytes` start with, if it is flat and sound.
#[inline(always)]
pub(super) fn measure(bytes: &[u8], form: Form) -> Option<(usize, Contents)> {
    let mut cursor = Cursor::new(bytes, form);
    if form.shape == Shape::Structured {
        cursor.ascii()?;
        cursor.ascii().filter(|type_name| *type_name != EventType::ANY.as_bytes())?;
        cursor.ascii()?;
        for _list in ["variable_header", "filterable_data"] {
            for _ in 0..cursor.u32()? {
                cursor.ascii()?;
                cursor.any()?;
            }
        }
    }
    cursor.any()?;
    Some((cursor.at, cursor.contents))
}

/// Whether the event is a StructuredEvent whose variable header is empty.
#[cfg(feature = "server")]
#[inline]
pub(super) fn has_empty_header(bytes: &[u8], form: Form) -> bool {
    let mut cursor = Cursor::new(bytes, form);
    form.shape == Shape::Structured
        && (0..3).all(|_name| cursor.octets().is_some())
        && cursor.u32() == Some(0)
}

struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    phase: usize,
    order: ByteOrder,
    contents: Contents,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn new(bytes: &'a [u8], form: Form) -> Self {
        let (phase, order) = (form.phase.into(), form.encoding.order);
        Self { bytes, at: 0, phase, order, contents: Contents::default() }
    }

    /// `count` numbers that are `width` bytes wide.
    #[inline(always)]
    fn take(&mut self, count: usize, width: usize) -> Option<&'a [u8]> {
        let start = self.at + ((self.at + self.phase).wrapping_neg() & (width - 1));
        self.at = start.checked_add(count.checked_mul(width)?)?;
        if width == 8 {
            self.contents.add(Contents::ALIGNED_TO_8);
        }
        self.bytes.get(start..self.at)
    }

    #[inline(always)]
    fn u32(&mut self) -> Option<u32> {
        Some(number(*self.take(1, 4)?.first_chunk()?, self.order))
    }

    #[inline(always)]
    fn octets(&mut self) -> Option<&'a [u8]> {
        let count = self.u32()?;
        self.take(count as usize, 1)
    }

    #[inline(always)]
    fn ascii(&mut self) -> Option<&'a [u8]> {
        self.octets()?.strip_suffix(&[0]).filter(|text| text.is_ascii())
    }

    #[inline(always)]
    fn any(&mut self) -> Option<()> {
        let tc_kind = self.u32()?;
        if tc_kind == TK_SEQUENCE {
            return self.numbers();
        }
        match basic(tc_kind)? {
            Kind::Null | Kind::Void => Some(()),
            Kind::Boolean => matches!(self.take(1, 1)?, [0 | 1]).then_some(()),
            Kind::String { .. } => {
                self.u32().filter(|&bound| bound == 0).and_then(|_| self.ascii()).map(drop)
            }
            kind => self.take(1, number_width(kind)?).map(drop),
        }
    }

    /// The rest of an unbounded sequence's TypeCode, and then its value.
    #[inline(always)]
    fn numbers(&mut self) -> Option<()> {
        let &[[flag @ (0 | 1), ..], element, [0, 0, 0, 0]] =
            self.octets()?.as_array::<12>()?.as_chunks::<4>().0
        else {
            return None;
        };
        let width = number_width(basic(number(element, ByteOrder::from_flag(flag)))?)?;
        match self.u32()? {
            0 => Some(()),
            count => self.take(count as usize, width).map(drop),
        }
    }
}

#[inline(always)]
fn basic(tc_kind: u32) -> Option<&'static Kind> {
    Some(TypeId::basic(tc_kind)?.kind_in(&[]))
}

#[inline(always)]
fn number(bytes: [u8; 4], order: ByteOrder) -> u32 {
    match order {
        ByteOrder::Little => u32::from_le_bytes(bytes),
        ByteOrder::Big => u32::from_be_bytes(bytes),
    }
}

#[cfg(all(test, feature = "server"))]
mod tests {
    use super::*;
    use crate::cdr::event::walk_event;
    use crate::cdr::{Reader, StructuredEvent, Writer, any_event, write_event};
    use crate::model::{Any, Encoding, Event, Property, TypeCode, Value};

    fn flat_events() -> Vec<Event> {
        let sequence = |element, value| Any { ty: TypeCode::sequence(&element), value };
        let values = [
            Any::NULL,
            true.into(),
            7_u8.into(),
            (-7_i16).into(),
            7_u32.into(),
            7_i64.into(),
            0.5_f32.into(),
            0.5_f64.into(),
            "north".into(),
            sequence(TypeCode::OCTET, Value::Octets(vec![1, 2, 3])),
            sequence(TypeCode::DOUBLE, Value::Sequence(vec![Value::Double(0.5); 2])),
            sequence(TypeCode::DOUBLE, Value::Sequence(Vec::new())),
        ];
        let structured = |(index, body): (usize, &Any)| {
            let property =
                |offset: usize| Property::new("p", values[(index + offset) % values.len()].clone());
            let (header, data) = ((0..index % 2).map(property).collect(), vec![property(3), property(5)]);
            let event_type = EventType::new("Plant", "$ANY");
            StructuredEvent { event_type, name: "a".into(), header, data, body: body.clone() }
                .encode()
                .unwrap()
        };
        let anys = values.iter().map(|any| any_event(any).unwrap());
        values.iter().enumerate().map(structured).chain(anys).collect()
    }

    /// Tells whether the short cut passed the bytes.
    fn agrees_with_the_walk(bytes: &[u8], form: Form) -> bool {
        let Some((size, contents)) = measure(bytes, form) else { return false };
        let mut reader = Reader::at_offset(bytes, form.phase.into(), form.encoding);
        let walked = walk_event(&mut reader, form.shape).unwrap().expect("it needs no rewriting");
        assert_eq!((walked.bytes(), walked.contents()), (&bytes[..size], contents));
        true
    }

    #[test]
    fn it_passes_flat_events_and_no_corruption_that_the_walk_would_not() {
        for event in flat_events() {
            for (order, phase) in [(ByteOrder::Little, 0), (ByteOrder::Big, 4)] {
                let form = Form { encoding: Encoding { order, ..Encoding::NATIVE }, phase, ..event.form() };
                let mut writer = Writer::at_offset(phase.into(), form.encoding);
                write_event(&mut writer, &event, form.shape).unwrap();
                let sound = writer.into_bytes();
                assert!(agrees_with_the_walk(&sound, form), "{event:?}");
                for at in 0..sound.len() {
                    assert!(!agrees_with_the_walk(&sound[..at], form));
                    for byte in (0..=28).chain([b'%', 0x80, 0xff]) {
                        agrees_with_the_walk(
                            &[&sound[..at], &[byte], &sound[at + 1..], &[0; 16]].concat(),
                            form,
                        );
                    }
                }
            }
        }
    }
}
