use super::*;
use crate::data::{definitions, type_name};
use crate::model::{EventShape, Kind};

fn parse(text: &str) -> Idl {
    Idl::parse("a.idl", text).unwrap()
}

fn error(text: &str) -> String {
    Idl::parse("a.idl", text).unwrap_err().to_string()
}

fn id(idl: &Idl, name: &str) -> String {
    let ty = idl.types.get(name).unwrap_or_else(|| panic!("{name} is missing"));
    ty.root().kind_in(ty.table()).name().unwrap().id.to_string()
}

fn defined(text: &str, name: &str) -> String {
    definitions(&EventShape { body: parse(text).types.get(name), ..EventShape::default() }).remove(0)
}

#[test]
fn pragmas_and_type_prefixes_make_repository_ids() {
    let idl = parse(
        r#"typedef long Bare;
        #pragma prefix "a.org"
        #include <TimeBase.idl>
        module M {
            typedef long T, Versioned, Stated, Typed;
            #pragma version Versioned 2.4
            #pragma ID Stated "LOCAL:stated"
            typeid Typed "IDL:typed:3.0";
            module Inner {
                #pragma prefix "b.org"
                struct S { enum E { A } e; };
            };
            typedef long After;
        };
        module P { typedef long T; typeprefix P "c.org"; module Q { typedef long _struct; }; };"#,
    );
    for (name, expected) in [
        ("Bare", "IDL:Bare:1.0"),
        ("TimeBase::TimeT", "IDL:omg.org/TimeBase/TimeT:1.0"),
        ("M::T", "IDL:a.org/M/T:1.0"),
        ("M::Versioned", "IDL:a.org/M/Versioned:2.4"),
        ("M::Stated", "LOCAL:stated"),
        ("M::Typed", "IDL:typed:3.0"),
        ("M::Inner::S::E", "IDL:b.org/S/E:1.0"),
        ("::M::After", "IDL:a.org/M/After:1.0"),
        ("P::T", "IDL:c.org/P/T:1.0"),
        ("P::Q::struct", "IDL:c.org/P/Q/struct:1.0"),
    ] {
        assert_eq!(id(&idl, name), expected);
    }
}

#[test]
fn constants_macros_and_conditions_give_bounds_and_labels() {
    let text = r#"
        #define LIST(type, size) typedef sequence<type, (size)> type##List;
        #define TWO \
            2
        #if defined(TWO) && TWO * 2 > 3 && !defined NONE
        const unsigned short N = (~0 >> 12) + 010 - 0x10 % 3;
        #elif 1 / 0
        #else
        it's not IDL
        #endif
        enum E { A, B, C }; const E FIRST = A;
        LIST(E, N / TWO)
        struct S { EList list; sequence<string<1 << 3>> texts; fixed<N, TWO> price; long grid[2][N]; };
        union U switch (E) { case FIRST: case ::C: long n; default: char c; };
        union V switch (char) { case '\x41': sequence<V> more; };"#;
    let expected =
        "struct S { EList list; sequence<string<8>> texts; fixed<22,2> price; long[2][22] grid; };";
    assert_eq!(defined(text, "S"), expected);
    assert_eq!(defined(text, "EList"), "typedef sequence<E,11> EList;");
    assert_eq!(
        defined(text, "U"),
        "union U switch (E) { case A: long n; case C: long n; default: char c; };"
    );
    assert_eq!(defined(text, "V"), "union V switch (char) { case A: sequence<V> more; };");
}

#[test]
fn interfaces_keep_their_bases_and_operations() {
    let idl = parse(
        "exception Busy {}; interface Later;
         interface Base { typedef short Level; readonly attribute Level level; };
         interface Middle : Base { attribute string home; };
         interface Later : Middle {
             oneway void hot(in Level degrees);
             Later swap(inout any value, out Object who) raises (Busy) context (\"a\");
         };
         component C supports Base { provides Later port; }; home H manages C { factory make(); };
         eventtype Tick { public long n; factory at(in long n); };",
    );
    let [base, middle, later, ..] = &idl.interfaces[..] else { panic!() };
    let names = |one: &Interface| one.operations.iter().map(|one| one.name.clone()).collect::<Vec<_>>();
    assert_eq!([names(base), names(middle)], [vec!["_get_level"], vec!["_get_home", "_set_home"]]);
    assert_eq!(
        (&*later.repository_id, &later.bases[..]),
        ("IDL:Later:1.0", &["Middle".into(), "Base".into()][..])
    );
    let ([hot, swap], named) =
        (later.operations.as_array().unwrap(), |id| type_name(idl.types.as_type_code(), id));
    assert_eq!((hot.oneway, named(hot.parameters[0].ty)), (true, "Base::Level".into()));
    assert_eq!(
        (swap.oneway, named(swap.result), named(swap.raises[0])),
        (false, "Later".into(), "Busy".into())
    );
    assert_eq!(
        Vec::from_iter(swap.parameters.iter().map(|one| one.direction)),
        [Direction::InOut, Direction::Out]
    );
    assert!(matches!(idl.types.get("Tick").unwrap().kind(), Kind::Value(value) if value.tc_kind == 36));
}

#[test]
fn an_error_gives_file_line_and_cause() {
    for (text, expected) in [
        ("struct S {\n long a\n};", "3: expected `;`, found `}`"),
        ("\r\n/* two\r\nlines */ typedef M::Nope T;", "3: M::Nope is not defined"),
        ("typedef long T;\ntypedef short T;", "2: T is already defined, at a.idl:1"),
        ("struct S { S inner; };", "1: S is not yet complete, so only a sequence may hold it"),
        ("struct S { long a, a; };", "1: there is already a member a"),
        ("struct S;\ntypedef sequence<S> L;", "1: S is declared, and never defined"),
        ("union U switch (short) {\ncase 70000: long a; };", "2: the value does not fit its type"),
        ("union U switch (long) { case 1: long a; case 1: long b; };", "1: the union already has this label"),
        ("typedef long A[1 / 0];", "1: `/` gives no value for these operands"),
        ("typedef string<0> S;", "1: the size must be an integer from 1 to 4294967295"),
        (
            "interface I; interface J : I {};",
            "1: a base must be an interface or a value type that is defined",
        ),
        ("interface I { oneway long f(); };", "1: f is oneway, so it can give nothing back"),
        ("\n#include \"site.idl\"", "2: cannot find \"site.idl\"; add its folder to those to include"),
        ("#ifdef A\n", "1: this #if has no #endif"),
        ("#error no ORB", "1: #error no ORB"),
        ("module M {\ntypedef long T;", "2: expected `}`, found the end"),
        ("\n/* open", "2: the comment has no end"),
    ] {
        assert_eq!(error(text), format!("a.idl:{expected}"));
    }
}

#[test]
fn idl_beyond_the_limits_is_refused() {
    let modules = |depth| "module M {".repeat(depth) + &"};".repeat(depth);
    parse(&modules(MAX_IDL_NESTING));
    assert!(error(&modules(MAX_IDL_NESTING + 1)).ends_with("nested more than 64 deep"));
    for nested in
        ["typedef ".to_owned() + &"sequence<".repeat(9999), "const long N = ".to_owned() + &"(-".repeat(9999)]
    {
        assert!(error(&nested).ends_with("nested more than 64 deep"));
    }
    let doubling: String = (0..40).map(|level| format!("#define M{level} M{0} M{0}\n", level + 1)).collect();
    let bomb = format!("{doubling}#define M40 {}\nM0", "x".repeat(1 << 20));
    assert!(error(&bomb).ends_with("too large once its macros are expanded"));
}

#[test]
fn files_are_found_and_read_once_however_they_were_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    std::fs::create_dir(path("common")).unwrap();
    std::fs::write(path("common/base.idl"), b"// Gr\xf6\xdfe\r\ntypedef string<SIZE> Tag;\r\n\x1a").unwrap();
    let text = "\u{feff}#include <base.idl>\n#include <orbsvcs/CosNaming.idl>\nstruct S { Tag t; CosNaming::Name n; };";
    std::fs::write(path("site.idl"), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    let files = vec![path("site.idl"), path("common/base.idl")];
    let mut sources = Sources { files, include: vec![path("common")], define: vec!["SIZE=4".into()] };
    assert_eq!(*Idl::read(&sources).unwrap().types.get("Tag").unwrap().kind(), Kind::String { bound: 4 });
    sources.define.clear();
    assert!(Idl::read(&sources).unwrap_err().to_string().ends_with("base.idl:2: SIZE is not defined"));
    std::fs::write(path("site.idl"), vec![b' '; (4 << 20) + 1]).unwrap();
    assert!(Idl::read(&sources).unwrap_err().to_string().ends_with("is larger than 4194304 bytes"));
}

#[test]
fn each_standard_file_stands_alone_and_agrees_with_the_services_own_types() {
    for (name, _) in standard::FILES {
        assert!(!parse(&format!("#include <{name}>")).types.members().is_empty());
    }
    let text = |ty: &TypeCode| crate::data::type_text(ty).unwrap();
    let read = Idl::standard().types.get("CosNotification::StructuredEvent").unwrap();
    assert_eq!(text(&read), text(&crate::model::STRUCTURED_EVENT));
}
