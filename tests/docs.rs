//! The manual's links lead somewhere, and its configuration is valid.

use std::fs;
use std::path::{Path, PathBuf};

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    pages.chain([root.join("README.md")]).collect()
}

/// The parts of a text that are not between two of these marks.
fn outside<'a>(mark: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(mark).step_by(2)
}

fn relative_links(text: &str) -> impl Iterator<Item = &str> {
    let prose = outside("```", text).flat_map(|part| outside("`", part));
    let links = prose.flat_map(|part| part.split("](").skip(1)).filter_map(|rest| rest.split(')').next());
    links.filter(|link| !link.contains("://"))
}

fn anchors(text: &str) -> impl Iterator<Item = String> {
    outside("```", text).flat_map(str::lines).filter(|line| line.starts_with('#')).map(|heading| {
        let mut anchor = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        anchor
    })
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let has_anchor = |text: String| anchors(&text).any(|found| found == anchor);
    if anchor.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_anchor) }
}

#[test]
fn every_relative_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = relative_links(&text).filter(|link| !resolves(&page, link));
        broken.extend(links.map(|link| format!("{}: {link}", page.display())));
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_check_sees_a_missing_file_and_a_missing_heading() {
    let readme = pages().pop().unwrap();
    let text = "[a](docs/qos.md#added-qos) [b](docs/qos.md#none) `[c](code)` [d](none.md) [e](#manual)";
    let verdicts: Vec<_> = relative_links(text).map(|link| resolves(&readme, link)).collect();
    assert_eq!(verdicts, [true, false, false, true]);
}

#[cfg(feature = "server")]
#[test]
fn every_configuration_passes_the_check() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_cosnotify"));
        command.env_clear().current_dir(folder.path()).args(arguments).assert()
    };
    run(&["certificate", "tls"]).success();
    let manual: String = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let examples: Vec<_> =
        manual.split("```toml").skip(1).flat_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() > 3);
    for example in examples {
        let example = example.replace("sha256:…", &format!("sha256:{:064}", 0));
        fs::write(folder.path().join("site.toml"), &example).unwrap();
        run(&["config", "check", "site.toml"]).append_context("example", example).success();
    }
}
