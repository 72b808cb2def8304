//! What users may rely on, read from the real program and compared with the lists in `tests/snapshots`.

mod commands;
mod configuration;
mod http;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const ACCEPT: &str = "UPDATE_SNAPSHOTS=1 cargo test --lib cli::tests";

fn is_updating() -> bool {
    std::env::var_os("UPDATE_SNAPSHOTS").is_some_and(|value| value == "1")
}

/// An update records additions. It never forgets a line, since that breaks somebody's program.
fn assert_promises(name: &str, current: impl IntoIterator<Item = String>) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name);
    let mut promised: BTreeSet<_> = fs::read_to_string(&file).unwrap().lines().map(str::to_owned).collect();
    let current: BTreeSet<_> = current.into_iter().collect();
    if is_updating() {
        promised.extend(current.iter().cloned());
        fs::write(&file, lines(&promised)).unwrap();
    }
    if let Some(complaint) = difference(&promised, &current) {
        panic!("tests/snapshots/{name}: {complaint}");
    }
}

fn difference(promised: &BTreeSet<String>, current: &BTreeSet<String>) -> Option<String> {
    match [promised.difference(current), current.difference(promised)].map(lines) {
        [gone, _] if !gone.is_empty() => Some(format!("these were promised, and are gone:\n{gone}")),
        [_, new] if !new.is_empty() => Some(format!("these are new; `{ACCEPT}` promises them:\n{new}")),
        _ => None,
    }
}

fn lines<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

#[test]
fn a_removal_and_an_addition_are_told_apart() {
    let set = |items: &[&str]| items.iter().map(ToString::to_string).collect();
    assert_eq!(difference(&set(&["a"]), &set(&["a"])), None);
    assert!(difference(&set(&["a", "b"]), &set(&["a", "c"])).unwrap().ends_with("gone:\nb\n"));
    assert!(difference(&set(&["a"]), &set(&["a", "c"])).unwrap().ends_with("promises them:\nc\n"));
}
