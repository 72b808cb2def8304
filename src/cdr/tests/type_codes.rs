use super::{BIG, any_from, bytes, delivered, reader, words};
use crate::cdr::input::Input;
use crate::cdr::{Error, Reader, Result, Writer, read_event, write_any, write_type_code};
use crate::model::{Any, Kind, Property, Shape, TimeT, TypeCode, TypeName};

fn read_type_code(reader: &mut Reader<'_>) -> Result<TypeCode> {
    Ok(Input::new(reader).type_code()?.ty)
}

/// An encapsulated TypeCode that starts with an id and a name. `rest` gets the position of its kind.
fn named(out: &mut Writer, tc_kind: u32, rest: impl FnOnce(&mut Writer, usize)) {
    out.u32(tc_kind);
    let position = out.position() - 4;
    out.encapsulation(|out| {
        out.string_bytes(b"IDL:T:1.0");
        out.string_bytes(b"T");
        rest(out, position);
    });
}

#[test]
fn an_indirection_closes_a_cycle_across_encapsulations() {
    let sent = bytes(|out| {
        named(out, 15, |out, tree| {
            out.u32(1);
            out.string_bytes(b"children");
            out.u32(19);
            out.encapsulation(|out| {
                out.indirection(tree);
                out.u32(0);
            });
        });
    });
    let ty = read_type_code(&mut reader(&sent)).unwrap();
    assert_eq!(ty.resolve(ty.members().unwrap()[0].ty), &Kind::Sequence { element: ty.root(), bound: 0 });
    assert_eq!(bytes(|out| write_type_code(out, &ty).unwrap()), sent);
}

#[test]
fn an_event_may_use_the_type_code_of_an_earlier_one() {
    let batch = bytes(|out| {
        write_any(out, &TimeT(1).into()).unwrap();
        out.indirection(0);
        out.u64(2);
        out.u32(19);
        out.encapsulation(|out| {
            out.indirection(0);
            out.u32(0);
        });
        out.u32(0);
    });
    let mut reader = reader(&batch);
    let [_, second, third] = [(); 3].map(|()| delivered(&read_event(&mut reader, Shape::Any).unwrap(), BIG));
    assert_eq!(second, TimeT(2).into());
    let Kind::Sequence { element, .. } = third.ty.kind() else { panic!("{third:?}") };
    assert_eq!(element.kind_in(third.ty.table()).name(), second.ty.table()[0].name());
}

#[test]
fn an_indirection_must_point_back_at_a_type_code() {
    for offset in [0, 8, -4, -8, -12, -4000] {
        let event = any_from(|out| named(out, 21, |out, _| words(out, &[u32::MAX, offset as u32])));
        assert!(matches!(event, Err(Error::Malformed(_))), "{offset}");
    }
}

#[test]
fn an_alias_of_itself_is_refused() {
    assert!(matches!(any_from(|out| named(out, 21, |out, own| out.indirection(own))), Err(Error::Limit(_))));
}

#[test]
fn a_discriminator_is_checked_even_if_no_label_is_read_by_it() {
    let only_a_default = |discriminator| {
        let sent = bytes(|out| {
            named(out, 16, |out, _| {
                words(out, &[discriminator, 0, 1]);
                out.u8(0);
                out.string_bytes(b"other");
                out.u32(3);
            });
        });
        read_type_code(&mut reader(&sent)).map(drop)
    };
    assert_eq!([3, 7].map(only_a_default), [Ok(()), Err(crate::cdr::leaf::BAD_DISCRIMINATOR)]);
}

#[test]
fn the_same_bytes_under_another_kind_are_another_type() {
    let kind_of = |tc_kind| {
        let sent = bytes(|out| named(out, tc_kind, |out, _| out.u32(0)));
        read_type_code(&mut reader(&sent)).unwrap().kind().clone()
    };
    assert!(matches!((kind_of(15), kind_of(17)), (Kind::Struct { .. }, Kind::Enum { .. })));
}

#[test]
fn a_repeated_part_is_written_out_until_that_would_explode() {
    let doubled = |levels| {
        (0..levels).fold(TypeCode::LONG, |inner, _| {
            TypeCode::compose(|add| {
                let member = crate::model::Member { name: "m".into(), ty: add(&inner) };
                Kind::Struct { name: TypeName::idl("Pair"), members: vec![member.clone(), member] }
            })
        })
    };
    let written = |levels| bytes(|out| write_type_code(out, &doubled(levels)).unwrap());
    assert_eq!(read_type_code(&mut reader(&written(3))).unwrap().table().len(), 7);
    assert!(written(100).len() < 100_000);
    assert!(read_type_code(&mut reader(&written(100))).is_ok());
}

#[test]
fn aliases_are_forwarded() {
    let sent = Any::properties([Property::new("a", 1)]);
    let received = delivered(&any_from(|out| write_any(out, &sent).unwrap()).unwrap(), BIG);
    let outermost = received.ty.root().kind_in(received.ty.table()).name().unwrap();
    assert_eq!(
        (&*outermost.id, &received.value),
        ("IDL:omg.org/CosNotification/PropertySeq:1.0", &sent.value)
    );
}

#[test]
fn a_unions_default_is_read_in_both_layouts_and_written_so_that_either_reader_can() {
    let union = |pad_first_member: bool, default_label: fn(&mut Writer)| {
        any_from(|out| {
            named(out, 16, |out, _| {
                words(out, &[3, 1, 2, 7]);
                out.string_bytes(b"first");
                named(out, 14, |out, _| out.align(if pad_first_member { 4 } else { 1 }));
                default_label(out);
                out.string_bytes(b"other");
                out.u32(3);
            });
            words(out, &[9, 42]);
        })
        .unwrap()
    };
    let portable = union(true, |out| out.u32(0));
    assert_eq!(union(true, |out| out.u8(0)), portable);
    assert_eq!(union(false, |out| out.u32(0)), portable);
    assert_eq!(union(false, |out| out.u8(0)), portable);
}
