use super::value_types::node_type;
use super::{BIG, any_from, bytes, delivered, reader, words};
use crate::cdr::limits::{EVENT_BASE_STEPS, MAX_DEPTH, MAX_TYPE_CHAIN, MAX_TYPE_CODE_BYTES, STEPS_PER_BYTE};
use crate::cdr::{Error, Result, Writer, read_any, read_event, write_type_code};
use crate::model::{Event, Kind, Shape, TypeCode, TypeName};

/// The size `limit` is accepted and can be delivered, and the next is not.
fn assert_limit(limit: usize, step: usize, write: impl Fn(&mut Writer, usize)) {
    delivered(&any_from(|out| write(out, limit)).unwrap(), BIG);
    assert!(matches!(any_from(|out| write(out, limit + step)), Err(Error::Limit(_))));
}

fn with_type(ty: &TypeCode, value: &[u32]) -> Result<Event> {
    any_from(|out| write_type_code(out, ty).map(|()| words(out, value)).unwrap())
}

#[test]
fn nested_anys() {
    assert_limit(MAX_DEPTH as usize, 1, |out, depth| words(out, &[vec![11; depth], vec![0]].concat()));
}

#[test]
fn a_linked_list_of_value_types() {
    assert_limit(MAX_DEPTH as usize - 1, 1, |out, length| {
        node_type(out, 0);
        (0..length).for_each(|_| words(out, &[0x7fff_ff00, 1, 0]));
        out.u32(0);
    });
}

#[test]
fn nested_type_codes() {
    fn sequences(out: &mut Writer, depth: usize) {
        out.u32(if depth == 0 { 3 } else { 19 });
        if depth > 0 {
            out.encapsulation(|out| {
                sequences(out, depth - 1);
                out.u32(0);
            });
        }
    }
    assert_limit(MAX_DEPTH as usize, 1, |out, depth| {
        sequences(out, depth);
        out.u32(0);
    });
}

#[test]
fn aliases_of_aliases() {
    assert_limit(MAX_TYPE_CHAIN, 1, |out, count| {
        let ty = (0..count).fold(TypeCode::NULL, |ty, _| TypeCode::alias(TypeName::idl("A"), &ty));
        write_type_code(out, &ty).unwrap();
    });
}

#[test]
fn a_large_type_code() {
    assert_limit(MAX_TYPE_CODE_BYTES - 32, 32, |out, length| {
        let name = TypeName::new("", &"n".repeat(length));
        write_type_code(out, &TypeCode::alias(name, &TypeCode::NULL)).unwrap();
    });
}

#[test]
fn values_that_take_no_bytes() {
    let nulls = TypeCode::sequence(&TypeCode::NULL);
    let most = (EVENT_BASE_STEPS + 24 * STEPS_PER_BYTE - 1) as u32;
    assert_eq!(with_type(&nulls, &[most]).map(|event| event.bytes().len()), Ok(24));
    // The rest of its message lends it nothing, since it must later be read without that.
    assert!(matches!(with_type(&nulls, &[most + 1, 0, 0, 0]), Err(Error::Limit(_))));
    let square = |ty: TypeCode| TypeCode::compose(|add| Kind::Array { element: add(&ty), length: u32::MAX });
    assert!(matches!(with_type(&square(square(TypeCode::NULL)), &[]), Err(Error::Limit(_))));
}

#[test]
fn a_small_value_makes_a_small_tree() {
    let nulls = |count| {
        bytes(|out| {
            write_type_code(out, &TypeCode::sequence(&TypeCode::NULL)).map(|()| out.u32(count)).unwrap()
        })
    };
    assert!(read_any(&mut reader(&nulls(300))).is_ok());
    assert!(matches!(read_any(&mut reader(&nulls(500))), Err(Error::Limit(_))));
}

#[test]
fn a_batch_whose_events_all_borrow_one_large_type_code() {
    let accepted = |count: usize| {
        let batch = bytes(|out| {
            let name = TypeName::new("", &"n".repeat(4000));
            write_type_code(out, &TypeCode::alias(name, &TypeCode::NULL)).unwrap();
            (1..count).for_each(|_| out.indirection(0));
        });
        let mut reader = reader(&batch);
        (0..count).try_for_each(|_| read_event(&mut reader, Shape::Any).map(drop))
    };
    assert_eq!((accepted(450), accepted(550)), (Ok(()), Err(crate::cdr::encoder::TOO_LARGE)));
}

#[test]
fn a_false_count_reserves_nothing() {
    for element in [TypeCode::OCTET, TypeCode::DOUBLE, TypeCode::STRING] {
        assert_eq!(with_type(&TypeCode::sequence(&element), &[u32::MAX]), Err(Error::Truncated));
    }
}

#[test]
fn a_tree_that_would_repeat_a_long_name() {
    let name = "n".repeat(1 << 20);
    let element = TypeCode::structure(TypeName::idl("S"), [(name.as_str(), TypeCode::NULL)]);
    let sent = |count| {
        bytes(|out| write_type_code(out, &TypeCode::sequence(&element)).map(|()| out.u32(count)).unwrap())
    };
    assert!(read_any(&mut reader(&sent(255))).is_ok());
    assert!(matches!(read_any(&mut reader(&sent(256))), Err(Error::Limit(_))));
}
