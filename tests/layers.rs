//! Imports point one way, as docs/architecture.md describes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// A module may import from the rows before its own.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["cdr", "access"],
    &["net", "filter", "data"],
    &["orb", "store", "idl"],
    &["broker"],
    &["corba", "native", "http", "mqtt"],
    &["client"],
    &["server"],
    &["cli"],
];

fn source_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let sources = entries.filter(|path| path.file_stem().unwrap() != "tests");
    let files = sources.flat_map(|path| if path.is_dir() { source_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// What follows each `crate::` in a file, outside its comments and its tests.
fn paths(text: &str) -> impl Iterator<Item = &str> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    lines.flat_map(|line| line.split("crate::").skip(1))
}

/// The modules that a file names.
fn imports(text: &str) -> BTreeSet<&str> {
    let is_end = |letter: char| !letter.is_alphanumeric() && letter != '_';
    paths(text).map(|path| path.split(is_end).next().unwrap()).collect()
}

fn layer_of(module: &str) -> usize {
    LAYERS
        .iter()
        .position(|layer| layer.contains(&module))
        .unwrap_or_else(|| panic!("{module:?} has no layer"))
}

fn may_import(module: &str, imported: &str) -> bool {
    match (module, imported) {
        _ if module == imported => true,
        ("client", _) => matches!(imported, "model" | "cdr" | "net" | "data" | "native"),
        _ => layer_of(imported) < layer_of(module),
    }
}

#[test]
fn no_module_imports_from_above_or_beside_itself() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut offences = Vec::new();
    for module in LAYERS.concat() {
        for file in source_files(&root.join(module)) {
            let text = fs::read_to_string(&file).unwrap();
            let upward = imports(&text).into_iter().filter(|imported| !may_import(module, imported));
            offences.extend(upward.map(|imported| format!("{} imports {imported}", file.display())));
        }
    }
    assert_eq!(offences, [""; 0]);
}

/// The compiler keeps others out of the engine. This keeps the engine free of I/O, and of the broker around it.
#[test]
fn the_engine_imports_only_plain_values_and_routing() {
    let broker = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/broker");
    let allowed = ["model", "filter", "broker::engine", "broker::routing", "broker::types"];
    for file in ["engine", "routing", "types"].iter().flat_map(|folder| source_files(&broker.join(folder))) {
        let text = fs::read_to_string(&file).unwrap();
        for path in paths(&text).filter(|path| !path.starts_with("broker)")) {
            assert!(allowed.iter().any(|start| path.starts_with(start)), "{} imports {path}", file.display());
        }
    }
}

#[test]
fn the_check_sees_an_upward_import() {
    assert_eq!(
        imports("use crate::broker::Broker;\n// crate::cli\nlet x = crate::net::f();"),
        ["broker", "net"].into()
    );
    assert_eq!(
        [("cdr", "broker"), ("http", "corba"), ("client", "broker")].map(|(a, b)| may_import(a, b)),
        [false; 3]
    );
}
