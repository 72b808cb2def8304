//! Value types as other ORBs write them.

use super::{BIG, any_from, bytes, delivered, reader, words};
use crate::cdr::{Error, Result, Writer, read_event, write_type_code};
use crate::model::{Encoding, Event, Kind, Member, Shape, TypeCode, TypeId, TypeName, Value, ValueType};

const PLAIN: u32 = 0x7fff_ff02;
const CHUNKED: u32 = 0x7fff_ff0a;
const TRUNCATABLE: u32 = 0x7fff_ff0e;
const NODE: &[u8] = b"IDL:Node:1.0";

/// Writes the type of `valuetype Node { string label; Node next; }`.
pub(super) fn node_type(out: &mut Writer, modifier: i16) {
    let own = TypeId::of_entry(0);
    let members = [("label", TypeCode::STRING.root()), ("next", own)];
    let members = members.map(|(name, ty)| (Member { name: name.into(), ty }, 1)).into();
    let node = ValueType { tc_kind: 29, name: TypeName::idl("Node"), modifier, base: TypeId::NULL, members };
    write_type_code(out, &TypeCode::from_table(vec![Kind::Value(Box::new(node))], own)).unwrap();
}

fn node(write: impl FnOnce(&mut Writer)) -> Result<Event> {
    any_from(|out| {
        node_type(out, 0);
        write(out);
    })
}

/// Writes a tag and an id, and gives the position of the tag.
fn header(out: &mut Writer, tag: u32, id: &[u8]) -> usize {
    out.u32(tag);
    let position = out.position() - 4;
    out.string_bytes(id);
    position
}

fn chunk(out: &mut Writer, write: impl FnOnce(&mut Writer)) {
    let length = out.reserve_u32();
    write(out);
    out.patch_size(length);
}

/// The labels along a list, and `@` if it ends in a cycle.
fn labels(event: &Event) -> String {
    fn follow(value: &Value) -> String {
        match value {
            Value::Instance { state, .. } => follow(state),
            Value::Struct(fields) => fields.iter().map(|(_, value)| follow(value)).collect(),
            Value::Text(label) => label.clone(),
            Value::Shared(_) => "@".into(),
            _ => String::new(),
        }
    }
    let [copied, re_encoded] =
        [Encoding::NATIVE, BIG].map(|encoding| follow(&delivered(event, encoding).value));
    assert_eq!(copied, re_encoded);
    copied
}

#[test]
fn a_cycle_with_a_shared_repository_id() {
    let event = node(|out| {
        let first = header(out, PLAIN, NODE);
        out.string_bytes(b"a");
        out.u32(PLAIN);
        out.indirection(first + 4);
        out.string_bytes(b"b");
        out.indirection(first);
    });
    assert_eq!(labels(&event.unwrap()), "ab@");
}

#[test]
fn chunks_may_split_a_string_and_one_end_tag_may_close_two_values() {
    let event = node(|out| {
        header(out, CHUNKED, NODE);
        chunk(out, |out| out.u32(7));
        chunk(out, |out| out.raw(b"abcd"));
        chunk(out, |out| out.raw(b"ef\0"));
        header(out, CHUNKED, NODE);
        chunk(out, |out| out.string_bytes(b"g"));
        chunk(out, |out| out.u32(0));
        out.i32(-1);
    });
    let (event, mut out) = (event.unwrap(), Writer::new(BIG));
    assert_eq!(labels(&event), "abcdefg");
    crate::cdr::write_event(&mut out, &event, event.form().shape).unwrap();
    assert!(
        out.as_bytes().ends_with(&[0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff]),
        "the null, then a single end tag"
    );
}

#[test]
fn an_implied_repository_id_is_written_out() {
    let explicit = node(|out| {
        header(out, PLAIN, NODE);
        words(out, &[1, 0, 0]);
    });
    assert_eq!(node(|out| words(out, &[PLAIN - 2, 1, 0, 0])).unwrap(), explicit.unwrap());
}

#[test]
fn end_tags_in_a_row_become_one() {
    let ending_with = |end_tags: &[i32]| {
        node(|out| {
            header(out, CHUNKED, NODE);
            chunk(out, |out| out.string_bytes(b"a"));
            words(out, &[CHUNKED - 2, 12, 1, 0, 0]);
            end_tags.iter().for_each(|&tag| out.i32(tag));
        })
    };
    assert_eq!(ending_with(&[-2, -1]).unwrap(), ending_with(&[-1]).unwrap());
}

#[test]
fn a_derived_value_is_copied_whole_and_truncated_when_re_encoded() {
    let event = node(|out| {
        words(out, &[TRUNCATABLE, 2]);
        out.string_bytes(b"IDL:Derived:1.0");
        out.string_bytes(NODE);
        chunk(out, |out| {
            out.string_bytes(b"a");
            words(out, &[0, 77]);
        });
        header(out, CHUNKED, b"IDL:Unknown:1.0");
        chunk(out, |out| out.raw(b"secret"));
        out.i32(-1);
    });
    let event = event.unwrap();
    assert!(event.bytes().windows(6).any(|window| window == b"secret"));
    assert_eq!(labels(&event), "a");
}

#[test]
fn a_reference_into_truncated_state_is_checked_by_its_type() {
    let with_hidden_label = |label: &[u8]| {
        let sent = bytes(|out| {
            ["", "", ""].into_iter().for_each(|name| out.string(name).unwrap());
            words(out, &[0, 1, 1, 0]);
            node_type(out, 0);
            words(out, &[TRUNCATABLE, 2]);
            out.string_bytes(b"IDL:Derived:1.0");
            out.string_bytes(NODE);
            chunk(out, |out| words(out, &[1, 0, 0]));
            let hidden = header(out, CHUNKED, NODE);
            chunk(out, |out| {
                out.octets(label);
                out.u32(0);
            });
            out.i32(-1);
            node_type(out, 0);
            out.indirection(hidden);
        });
        read_event(&mut reader(&sent), Shape::Structured)
    };
    assert!(crate::cdr::StructuredEvent::decode(&with_hidden_label(b"ok\0").unwrap()).is_ok());
    assert_eq!(with_hidden_label(b"no"), Err(Error::Malformed("a string does not end with a NUL")));
}

#[test]
fn a_value_shared_with_an_earlier_event_of_the_batch_is_brought_in() {
    let batch = bytes(|out| {
        node_type(out, 0);
        let first = header(out, CHUNKED, NODE);
        chunk(out, |out| out.string_bytes(b"a"));
        let second = header(out, CHUNKED, NODE);
        chunk(out, |out| {
            out.string_bytes(b"b");
            out.indirection(first);
        });
        out.i32(-1);
        node_type(out, 0);
        out.indirection(second);
    });
    let mut reader = reader(&batch);
    assert_eq!([(); 2].map(|()| labels(&read_event(&mut reader, Shape::Any).unwrap())), ["ab@", "ba@"]);
}

#[test]
fn what_the_type_code_cannot_describe_is_refused() {
    let derived = node(|out| {
        header(out, PLAIN, b"IDL:Derived:1.0");
        words(out, &[1, 0, 0]);
    });
    let custom = any_from(|out| {
        node_type(out, ValueType::CUSTOM);
        header(out, CHUNKED, NODE);
    });
    let stray_reference = node(|out| out.indirection(0));
    for event in [derived, custom, stray_reference] {
        assert!(matches!(event, Err(Error::Malformed(_))), "{event:?}");
    }
}
