//! Anys as JacORB 3.10 wrote them, in UTF-8 and GIOP 1.2. `tests/jacorb/run capture` makes the file.

use super::*;
use crate::cdr::{Dialect, Error};
use crate::model::{CharSet, Value};

fn captures() -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    include_str!("jacorb.txt").lines().map(|line| {
        let (name, hex) = line.split_once(' ').unwrap();
        (
            name,
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect(),
        )
    })
}

fn capture(name: &str) -> Vec<u8> {
    captures().find(|(known, _)| *known == name).unwrap().1
}

fn accept(bytes: &[u8]) -> Result<Event> {
    let mut reader = Reader::new(bytes, BIG);
    read_event(&mut reader, Shape::Any).inspect(|_| assert_eq!(reader.remaining(), 0))
}

fn written(event: &Event, encoding: Encoding, dialect: Dialect) -> Result<Vec<u8>> {
    let mut writer = Writer::new(encoding);
    writer.dialect = dialect;
    write_event(&mut writer, event, Shape::Any).map_err(|error| error.0)?;
    Ok(writer.into_bytes())
}

fn value(name: &str) -> Value {
    delivered(&accept(&capture(name)).unwrap(), Encoding::NATIVE).value
}

#[test]
fn every_type_keeps_its_value_in_the_other_byte_order() {
    let accepted = captures().filter(|(name, _)| *name != "truncatable_value").inspect(|(name, bytes)| {
        let event = accept(bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
        let sent = read_any(&mut Reader::new(bytes, BIG)).unwrap();
        assert_eq!(delivered(&event, Encoding::NATIVE).value, sent.value, "{name}");
    });
    assert!(accepted.count() > 45);
}

#[test]
fn the_label_of_a_default_is_written_as_the_consumers_orb_reads_it() {
    let octet = capture("union_long_long");
    let from_jacorb = accept(&octet).unwrap();
    let full = written(&from_jacorb, BIG, Dialect::Standard).unwrap();
    // The TypeCode's length: the label and its padding take twelve bytes in place of four.
    assert_eq!(full[4..8], 0x70_u32.to_be_bytes());
    assert_eq!(octet[4..8], 0x68_u32.to_be_bytes());
    let from_omniorb = accept(&full).unwrap();
    for (event, as_written) in [(&from_jacorb, &octet), (&from_omniorb, &full)] {
        let (tag, bytes) = event.to_stored();
        let event = Event::from_stored(tag, bytes).unwrap();
        assert_eq!(&written(&event, BIG, Dialect::AsWritten).unwrap(), as_written);
        assert_eq!(written(&event, BIG, Dialect::JacOrb).unwrap(), octet);
        assert_eq!(written(&event, BIG, Dialect::Standard).unwrap(), full);
        let swapped = written(&event, Encoding::NATIVE, Dialect::AsWritten).unwrap();
        let swapped = read_event(&mut reader(&swapped), Shape::Any).unwrap();
        assert_eq!(&written(&swapped, BIG, Dialect::AsWritten).unwrap(), as_written);
    }
}

#[test]
fn a_value_type_whose_type_code_leaves_out_its_base_is_refused_at_either_alignment() {
    let bytes = capture("truncatable_value");
    let refusal = Err(Error::Malformed("a value type has a base that its TypeCode leaves out"));
    assert_eq!(accept(&bytes), refusal);
    // Without the padding before the double, the base's member takes the place of that padding.
    let at = bytes.len() - 24;
    let moved = [&bytes[..at], &12_u32.to_be_bytes(), &bytes[at + 4..at + 8], &bytes[at + 12..]].concat();
    assert_eq!(read_event(&mut Reader::at_offset(&moved, 4, BIG), Shape::Any), refusal);
}

#[test]
fn what_can_be_read_in_only_one_way_is_taken() {
    assert_eq!(value("short_fixed"), Value::Fixed { units: 150, scale: 2 });
    assert!(accept(&capture("short_fixed")).unwrap().bytes().ends_with(&[0, 0, 0x15, 0x0c]));
    assert_eq!(value("high_char"), Value::Text("é".into()));
    // The second one's bytes are also those of the narrow string "N". Its header says that it is wide.
    for (name, narrow) in [("boxed_string", "text\0"), ("boxed_text", "一\0")] {
        let event = accept(&capture(name)).unwrap();
        assert!(event.bytes().ends_with(narrow.as_bytes()), "{event:?}");
    }
    let boxed = accept(&capture("boxed_text")).unwrap();
    for (dialect, id) in
        [(Dialect::JacOrb, "CORBA/StringValue:1.0"), (Dialect::Standard, "samples/BoxedText:1.0")]
    {
        let bytes = written(&boxed, BIG, dialect).unwrap();
        assert!(String::from_utf8_lossy(&bytes[bytes.len() - 36..]).contains(id), "{dialect:?}");
    }
}

#[test]
fn a_char_beyond_ascii_is_sent_in_utf_8_only_to_an_orb_that_reads_it() {
    let event = accept(&capture("high_char")).unwrap();
    let latin_1 = Encoding { chars: CharSet::Latin1, ..BIG };
    assert_eq!(written(&event, latin_1, Dialect::Standard).unwrap(), capture("high_char"));
    assert_eq!(written(&event, BIG, Dialect::JacOrb).unwrap(), capture("high_char"));
    assert!(matches!(written(&event, BIG, Dialect::Standard), Err(Error::Conversion(_))));
}

#[test]
fn text_in_iso_8859_15_keeps_its_letters() {
    let latin_9 = Encoding { chars: CharSet::Latin9, ..BIG };
    let sent = b"\0\0\0\x12\0\0\0\0\0\0\0\x04\xa4\xe9\xbd\0";
    let event = read_event(&mut Reader::new(sent, latin_9), Shape::Any).unwrap();
    let (tag, bytes) = event.to_stored();
    let event = Event::from_stored(tag, bytes).unwrap();
    assert_eq!(delivered(&event, Encoding::NATIVE).value, Value::Text("€éœ".into()));
    assert_eq!(written(&event, latin_9, Dialect::JacOrb).unwrap(), sent);
    assert!(Writer::new(latin_9).string("¤").is_err());
}
