//! The inputs that each target starts from. They are run as tests, and written to `$FUZZ_SEEDS` if that is set.

mod doors;

use std::fs;
use std::path::Path;

use self::doors::{http_turns, mqtt_turns};
use super::event::{carry, form};
use crate::cdr::tests::arbitrary::Generator;
use crate::cdr::{StructuredEvent, Writer, any_event, write_any};
use crate::filter::samples::sample;
use crate::model::{Any, CharSet, Encoding, Event, ObjectRef, Property, TimeT, Utc, WideText};
use crate::orb::{self, CodeSetOffer, Component, IiopProfile, SslPort};
use crate::store::fuzzing::SEPARATOR;

macro_rules! targets {
    ($($target:ident: $seeds:ident),*) => {$(
        #[test]
        fn $target() {
            run(stringify!($target), super::$target, $seeds());
        }
    )*};
}

targets!(
    constraint: constraints, event: events, giop: streams, idl: declarations, native: frames, reference: references,
    stored: records, text: texts, mqtt: mqtt_turns, http: http_turns
);

fn run(name: &str, target: fn(&[u8]), seeds: Vec<Vec<u8>>) {
    assert!(seeds.len() > 5);
    if let Some(folder) = std::env::var_os("FUZZ_SEEDS").map(|root| Path::new(&root).join(name)) {
        fs::create_dir_all(&folder).unwrap();
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
        }
    }
    seeds.iter().for_each(|seed| target(seed));
}

fn random_events() -> impl Iterator<Item = Event> {
    (0..300).map(|seed| any_event(&Generator::new(seed).any(0)).unwrap()).filter(|event| event.size() < 1000)
}

fn events() -> Vec<Vec<u8>> {
    let header = vec![
        Property::new("Priority", 1_i16),
        Property::new("Timeout", TimeT(5)),
        Property::new("StopTime", Utc(9)),
        Property::new("EventReliability", 0_i16),
    ];
    let with_qos = StructuredEvent { header, ..StructuredEvent::default() }.encode().unwrap();
    let all = random_events().chain(["S", "R", "L", "X"].map(sample)).chain([with_qos]);
    let seed = |(event, number): (Event, usize)| {
        let (from, to) = ((number * 7 % 64) as u8, (number * 11 % 64) as u8);
        let carried = carry(&event, form(from))?;
        Some([&[from, to, 0], carried.bytes()].concat())
    };
    all.zip(0..).filter_map(seed).collect()
}

fn constraints() -> Vec<Vec<u8>> {
    let cases = [include_str!("../filter/tests/cases.txt"), include_str!("../filter/tests/edge_cases.txt")];
    let cases =
        cases.into_iter().flat_map(str::lines).filter(|line| line.len() > 10 && !line.starts_with('#'));
    let mut seeds: Vec<_> =
        cases.map(|line| format!("{}\x1a{}", &line[..1], &line[10..]).into_bytes()).collect();
    seeds.push(b"S\x14Rail/*,*/De*y;$mins == 7 and ($zone == 'north' or $load == 2.5)\nRoad/X;".into());
    for event in random_events().step_by(4) {
        let paths =
            b"-\x0a$.next.0 == 1 or 1 in $\nexist $[1].a\n$._d == 1 and default $\n$.(1)._length > 0\0\x0b";
        seeds.push([paths, event.bytes()].concat());
    }
    seeds
}

fn reference_with_everything() -> ObjectRef {
    let mut mechanisms = Writer::encapsulated(Encoding::NATIVE);
    [1, 0, 36].into_iter().for_each(|word| mechanisms.u32(word));
    mechanisms.encapsulation(|out| {
        [0, 1].into_iter().for_each(|word| out.u16(word));
        out.count(1);
        out.string_bytes(b"secure");
        out.u16(9);
    });
    let components = vec![
        Component::OrbType(1),
        Component::CodeSets(CodeSetOffer::ours()),
        Component::AlternateAddress("other".into(), 2),
        Component::Ssl(SslPort::new(3)),
        Component::Other(33, mechanisms.into_bytes()),
    ];
    let profile =
        IiopProfile { minor_version: 2, host: "host".into(), port: 1, key: b"key".into(), components };
    let no_components = (IiopProfile::COMPONENTS_TAG, vec![0; 8]);
    ObjectRef { type_id: "IDL:A:1.0".into(), profiles: vec![profile.encode(), no_components] }
}

fn references() -> Vec<Vec<u8>> {
    let mut packed = Writer::encapsulated(Encoding::NATIVE);
    orb::write_object(&mut packed, &reference_with_everything());
    let urls = [
        &orb::ior_text(&reference_with_everything()),
        "corbaloc::host/key",
        "corbaloc:iiop:1.2@[::1]:7,:other:,ssliop:1.1@safe:9/a%2fb",
        "iioploc://1.1@host:9/key",
        "\u{feff}IOR:00000000 00000001 00000000 00000000\r\n",
    ];
    urls.into_iter().map(Vec::from).chain([packed.into_bytes()]).collect()
}

/// One GIOP message. The lowest bit of `flags` is its byte order.
fn message(version: u8, flags: u8, kind: u8, body: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let encoding =
        Encoding { wide: WideText::of_giop(version), chars: CharSet::Latin1, ..form(flags & 1).encoding };
    let mut out = Writer::new(encoding);
    out.raw(&[b'G', b'I', b'O', b'P', 1, version, flags, kind]);
    let size = out.reserve_u32();
    body(&mut out);
    out.patch_size(size);
    out.into_bytes()
}

fn words(out: &mut Writer, words: &[u32]) {
    words.iter().for_each(|&word| out.u32(word));
}

/// With the code set and the bidirectional service contexts.
fn request(version: u8, flags: u8, operation: &str, arguments: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let contexts = |out: &mut Writer| {
        words(out, &[2, 1]);
        out.encapsulation(|out| words(out, &[0x0501_0001, 0x0001_0109]));
        out.u32(5);
        out.encapsulation(|out| {
            out.count(1);
            out.string_bytes(b"host");
            out.u16(1);
        });
    };
    message(version, flags, 0, |out| {
        if version < 2 {
            contexts(out);
        }
        out.u32(7);
        out.raw(&[3, 0, 0, 0, 0, 0][..if version < 2 { 4 } else { 6 }]);
        out.octets(b"key");
        out.string_bytes(operation.as_bytes());
        if version < 2 {
            out.octets(b"");
        } else {
            contexts(out);
            out.align(8);
        }
        arguments(out);
    })
}

fn streams() -> Vec<Vec<u8>> {
    let object = |out: &mut Writer| orb::write_object(out, &reference_with_everything());
    let any = |out: &mut Writer| write_any(out, &Any::from(TimeT(5))).unwrap();
    let mut seeds = Vec::new();
    for (version, order) in [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1)] {
        let id = |out: &mut Writer| words(out, &[7][..usize::from(version == 2)]);
        let served = [
            vec![request(version, order, "echo", any), request(version, order, "fail", |_| ())],
            vec![request(version, order, "move", object), message(version, order, 5, |_| ())],
            vec![request(version, order, "pull", |_| ()), message(version, order, 2, |out| out.u32(7))],
            vec![
                request(version, order | 2, "echo", |_| ()),
                message(version, order | 2, 7, id),
                message(version, order, 7, |out| {
                    id(out);
                    any(out);
                }),
            ],
            vec![message(version, order, 3, |out| {
                words(out, &[8]);
                out.i16(2);
                out.u32(0);
                object(out);
            })],
        ];
        seeds.extend(served.map(|messages| [vec![5], messages.concat()].concat()));
        for status in 0..6 {
            let reply = message(version, order, 1, |out| {
                words(out, &if version < 2 { [0, 2, status] } else { [2, status, 0] });
                match status {
                    0 => any(out),
                    1 | 2 => {
                        out.string_bytes(b"IDL:omg.org/CORBA/TRANSIENT:1.0");
                        words(out, &[0, 1]);
                    }
                    3 | 4 => object(out),
                    _ => out.i16(1),
                }
            });
            seeds.push([vec![0], reply].concat());
        }
    }
    seeds
}

/// A run of ones is a valid string, list, option, flag or variant, so it fits every kind of message.
fn frames() -> Vec<Vec<u8>> {
    let event = sample("S");
    let payload = [&(event.bytes().len() as u32).to_le_bytes(), event.bytes()].concat();
    let frame = |kind: u8, payload: &[u8]| {
        let header = [41, payload.len() as u32, 1].map(u32::to_le_bytes);
        [header.as_flattened(), &[kind], &[1; 40], payload].concat()
    };
    let mut seeds = vec![b"\0CNFY\x01\0\x02\0".into(), [vec![8], frame(4, &payload), frame(1, &[])].concat()];
    seeds.extend((0..40).map(|number| [vec![number], frame(number / 2, &[])].concat()));
    seeds
}

fn records() -> Vec<Vec<u8>> {
    let backup = include_bytes!("../../tests/fixtures/store-1.backup");
    let journal = include_bytes!("../../tests/fixtures/store-1/journal-0000000000");
    let (mut rows, mut rest) = (Vec::new(), &backup["cosnotify backup\n1".len()..]);
    while let (key, value) = (part(&mut rest), part(&mut rest))
        && !key.is_empty()
    {
        rows.push([&[key.len() as u8], key, &value[1..value.len() - 4]].concat());
    }
    let mut seeds: Vec<_> = rows.iter().map(|row| [b"r", &row[..]].concat()).collect();
    seeds.extend([[b"r", &rows.join(&SEPARATOR[..])[..]].concat(), [b"b", &backup[..]].concat()]);
    let mut rest = &journal[..];
    while let Some((header, after)) = rest.split_at_checked(20).filter(|(header, _)| header[..8] != [0; 8]) {
        let [steps, values] =
            [0, 8].map(|at| u64::from_le_bytes(*header[at..].first_chunk().unwrap()) as usize);
        seeds.push([b"j", &after[..steps], SEPARATOR, &after[steps..steps + values]].concat());
        rest = &after[steps + values..];
    }
    seeds
}

fn part<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = u32::from_le_bytes(bytes.split_off(..4).unwrap().try_into().unwrap());
    bytes.split_off(..length as usize).unwrap()
}

fn texts() -> Vec<Vec<u8>> {
    let texts = [
        r#"j{"a": [1, -2.5e3, "é", null], "b": {"c": [{"d": true}, {}], "e f": []}} [{"g": 18446744073709551615}, {}]"#,
        r#"j{"header": {"Timeout": "1s"}, "data": {"a": [1, {"b": 2}]}, "types": {"data": {"a": {"1": ["any", {"b": "short"}]}}}}"#,
        r"nsite/a\/b.kind/.",
        "h[::1]:2809",
        "ppostgres://ann:a%40b@one,two:6000/events?sslmode=verify-ca&sslrootcert=ca.pem&sslcert=c&sslkey=k",
        "qTimeout=1h 500ms",
        "qdisk-quota=1.5 GiB",
        "qOrderPolicy=FifoOrder",
        "t# a\nstatic TAO_CosNotify_Service \"-AllowReconnect -ValidateClient -ValidateClientInterval 5 -X $Y/z\"\n\
         dynamic Topology_Factory Service_Object* lib:_make() '-base_path ./a'\nremove A",
        "t<!-- a --><static id='SSLIOP_Factory' params='-SSLCertificate PEM:a -SSLAuthenticate NONE'/>\
         <dynamic id=\"TAO_MonitorAndControl\"><initializer params='-o &quot;a b&quot; -ORBArg c'/></dynamic>",
        "oDefaultChannelName a.b\nTimeout 5\nObjectGCPeriod 0\nNumPushThreads 2\n--\n\
         endPoint = giop:tcp:host:1 # a\n = giop:unix:\nInitRef = NameService=corbaname::host\ntraceLevel 10\n\
         giopMaxMsgSize = 9\nendPointPublish = giop:tcp:other:\nDefaultInitRef = corbaloc::host",
    ];
    texts.map(Vec::from).into()
}

fn declarations() -> Vec<Vec<u8>> {
    let texts = [
        "#define L(t, n) typedef sequence<t, n> t##s;\n#if defined(L) && 2 > 1 ? 1 : 0\nL(long, 1 << 2)\n#else\n#endif",
        "#pragma prefix \"a.org\"\nmodule M { typedef fixed<9,2> T[2]; typeprefix M \"b\";\n#pragma version T 1.2\n};\0[1.5,\"2\"]",
        "enum E { A, B }; const E F = B; union T switch (E) { case F: wstring<3> w; default: sequence<T> more; };\0{\"more\":[]}",
        "struct T; typedef sequence<T> L; struct T { L l; any a; char c; };\0{\"l\":[],\"a\":{\"_type\":\"L\",\"_value\":[]},\"c\":\"é\"}",
        "abstract valuetype A {}; valuetype B { public B b; }; valuetype T : truncatable B, A { private float f; };\0{\"b\":null,\"f\":\"NaN\"}",
        "exception X {}; interface I { attribute long a; oneway void f(in Object o); }; interface T : I { X g() raises (X); };\0null",
        "#include <TimeBase.idl>\nvaluetype V TimeBase::TimeT; struct T { V v; CORBA::TypeCode t; };\0{\"v\":\"7\",\"t\":\"long[2]\"}",
    ];
    texts.map(Vec::from).into()
}
