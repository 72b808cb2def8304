use proptest::prelude::*;

use super::arbitrary::{Generator, seeded};
use crate::cdr::delivery::Unencodable;
use crate::cdr::{
    Error, Reader, StructuredEvent, Writer, any_event, event_names, header_qos, read_any, read_event,
    write_any, write_event,
};
use crate::model::{Contents, Encoding, Event, EventType, Property, Shape, WideText};

fn forms() -> impl Iterator<Item = (Encoding, usize)> {
    (0..12).filter_map(Encoding::from_byte).flat_map(|encoding| [(encoding, 0), (encoding, 5), (encoding, 3)])
}

fn structured(seed: u64) -> StructuredEvent {
    let mut random = Generator::new(seed);
    let mut list = |count| (0..count).map(|_| Property::new(random.text(), random.any(2))).collect();
    let (header, data) = (list(1), list(2));
    let event_type =
        EventType::new(random.text(), if seed.is_multiple_of(3) { EventType::ANY } else { "Tick" });
    StructuredEvent { event_type, name: random.text(), header, data, body: random.any(0) }
}

/// Sends an event over a connection, and takes it in again.
fn carry(event: &Event, shape: Shape, (encoding, offset): (Encoding, usize)) -> Result<Event, Unencodable> {
    let mut writer = Writer::at_offset(offset, encoding);
    write_event(&mut writer, event, shape).inspect_err(|_| assert_eq!(writer.position(), 0))?;
    let mut reader = Reader::at_offset(writer.as_bytes(), offset, encoding);
    let carried = read_event(&mut reader, shape).unwrap();
    assert_eq!(reader.remaining(), 0);
    Ok(carried)
}

/// Trees that went through the same writer are equal exactly if their bytes are.
fn canonical(event: &Event) -> Event {
    StructuredEvent::decode(event).unwrap().encode().unwrap()
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_tree_survives_writing_and_reading(seed: u64) {
        let any = Generator::new(seed).any(0);
        for (encoding, offset) in forms().filter(|(encoding, _)| encoding.wide != WideText::Illegal).step_by(5) {
            let mut writer = Writer::at_offset(offset, encoding);
            write_any(&mut writer, &any).unwrap();
            let read = read_any(&mut Reader::at_offset(writer.as_bytes(), offset, encoding)).unwrap();
            let event = any_event(&any).unwrap();
            prop_assert_eq!(&any_event(&read).unwrap(), &event);
            // Instances are numbered afresh, and only their bytes can be compared.
            if !event.contents().has(Contents::VALUE_TYPES) {
                prop_assert_eq!(&read, &any);
            }
        }
    }

    #[test]
    fn an_event_crosses_any_two_forms_unchanged(seed: u64, first in 12..36usize, shape: bool) {
        let original = structured(seed).encode().unwrap();
        let shape = if shape { Shape::Any } else { Shape::Structured };
        let expected = match (shape, seed % 3) {
            (Shape::Any, 0) => canonical(&any_event(&StructuredEvent::decode(&original).unwrap().body).unwrap()),
            _ => original.clone(),
        };
        let supplied = carry(&original, shape, forms().nth(first).unwrap()).unwrap();
        // Twice over, so that kept variants are used as well.
        for form in forms().chain(forms()).skip(seed as usize % 5).step_by(5) {
            match carry(&supplied, Shape::Structured, form) {
                Ok(received) => prop_assert_eq!(&canonical(&received), &expected),
                Err(error) => {
                    prop_assert_eq!((error.0, form.0.wide), (Error::WideTextIllegal, WideText::Illegal));
                    prop_assert!(supplied.contents().has(Contents::WIDE_TEXT));
                }
            }
        }
    }

    #[test]
    fn damaged_bytes_are_refused_or_stay_readable(seed: u64, damage: [(usize, u8); 3]) {
        let event = structured(seed).encode().unwrap();
        let (tag, bytes) = event.to_stored();
        let mut bytes = bytes.to_vec();
        for (index, byte) in damage {
            let index = index % bytes.len();
            bytes[index] = byte;
            let unchecked = Event::from_stored(tag, &bytes).unwrap();
            let _ = (event_names(&unchecked), header_qos(&unchecked), StructuredEvent::decode(&unchecked));
            let _ = write_event(&mut Writer::new(super::BIG), &unchecked, Shape::Any);
            if let Ok(accepted) = read_event(&mut super::reader(&bytes), Shape::Structured) {
                prop_assert!(StructuredEvent::decode(&accepted).is_ok());
                prop_assert!(carry(&accepted, Shape::Structured, (super::BIG, 4)).is_ok());
            }
        }
    }
}
