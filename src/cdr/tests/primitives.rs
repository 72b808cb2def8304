use crate::cdr::{Error, Reader, Writer};
use crate::model::{ByteOrder, CharSet, Encoding, WideText};

const BIG: Encoding = Encoding { order: ByteOrder::Big, ..Encoding::NATIVE };

#[test]
fn primitives_survive_every_encoding_and_offset() {
    for encoding in (0..12).filter_map(Encoding::from_byte) {
        for offset in 0..8 {
            let mut writer = Writer::at_offset(offset, encoding);
            writer.i16(-2);
            writer.f64(1.5);
            writer.string("café").unwrap();
            writer.encapsulation(|inner| inner.u64(7));
            writer.long_double(1 << 100 | 3);
            let mut reader = Reader::at_offset(writer.as_bytes(), offset, encoding);
            assert_eq!(reader.i16(), Ok(-2));
            assert_eq!(reader.f64(), Ok(1.5));
            assert_eq!(reader.string().unwrap(), "café");
            assert_eq!(reader.encapsulation().unwrap().u64(), Ok(7));
            assert_eq!(reader.long_double(), Ok(1 << 100 | 3));
            assert_eq!(reader.u8(), Err(Error::Truncated));
        }
    }
}

#[test]
fn an_encapsulation_has_its_own_order_and_origin_but_shares_positions() {
    let mut outer = Reader::new(&[0, 0, 0, 8, 1, 9, 9, 9, 5, 0, 0, 0, 0, 6], BIG);
    let mut inner = outer.encapsulation().unwrap();
    assert_eq!((inner.u32(), inner.position()), (Ok(5), 12));
    assert_eq!(inner.u16(), Err(Error::Truncated));
    assert_eq!(outer.u16(), Ok(6));
}

#[test]
fn alignment_restarts_in_each_giop_1_1_fragment() {
    // One octet; an empty fragment; then a fragment whose data starts 4 short of alignment 8.
    let bytes = [1, 9, 9, 9, 9, 0, 0, 0, 0, 0, 0, 0, 2];
    let mut reader = Reader::new(&bytes, BIG).with_fragments(&[1, 1]);
    assert_eq!((reader.u8(), reader.u64()), (Ok(1), Ok(2)));

    let bytes = [0, 0, 0, 3, b'a', b'b', 0, 9, 9, 0, 0, 0, 4];
    let mut reader = Reader::new(&bytes, BIG).with_fragments(&[5]);
    assert_eq!(reader.string().unwrap(), "ab");
    assert_eq!(reader.u32(), Ok(4));
}

#[test]
fn counts_are_checked_against_the_bytes_left() {
    assert_eq!(Reader::new(&[0, 0, 0, 2, 0, 0, 0, 0], BIG).count(4), Err(Error::Count(2)));
    assert_eq!(Reader::new(&[0xff; 8], BIG).octets(), Err(Error::Count(u32::MAX)));
}

#[test]
fn strings_are_checked() {
    assert_eq!(Reader::new(&[0, 0, 0, 0], BIG).string().unwrap(), "");
    assert!(matches!(Reader::new(&[0, 0, 0, 1, b'a'], BIG).string(), Err(Error::Malformed(_))));
    assert!(matches!(Reader::new(&[0, 0, 0, 2, 0xe9, 0], BIG).string(), Err(Error::Conversion(_))));
    let mut latin1 = Writer::new(Encoding { chars: CharSet::Latin1, ..BIG });
    assert!(matches!(latin1.string("€"), Err(Error::Conversion(_))));
}

#[test]
fn giop_1_2_wide_text_is_big_endian_unless_marked() {
    let read = |bytes| Reader::new(bytes, Encoding::NATIVE).wstring().unwrap();
    assert_eq!(read(&[2, 0, 0, 0, 0x20, 0xac]), "€");
    assert_eq!(read(&[4, 0, 0, 0, 0xff, 0xfe, 0xac, 0x20]), "€");
    assert_eq!(read(&[0, 0, 0, 0]), "");
}

#[test]
fn wide_text_follows_the_giop_version() {
    for wide in [WideText::Units, WideText::Bytes] {
        let encoding = Encoding { wide, ..Encoding::NATIVE };
        let mut writer = Writer::new(encoding);
        writer.wchar(0xfeff).unwrap();
        writer.wstring("\u{feff}a𝄞").unwrap();
        let mut reader = Reader::new(writer.as_bytes(), encoding);
        assert_eq!(reader.wchar(), Ok(0xfeff));
        assert_eq!(reader.wstring().unwrap(), "\u{feff}a𝄞");
    }
    let mut oldest = Writer::new(Encoding { wide: WideText::Illegal, ..BIG });
    assert_eq!(oldest.wstring("a"), Err(Error::WideTextIllegal));
}
