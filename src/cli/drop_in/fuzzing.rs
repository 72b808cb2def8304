//! Opens the readers of other services' files to the fuzzer.

use super::svc_conf::{Services, parse};
use super::translation::Translation;

pub(crate) fn svc_conf(text: &str) {
    let _ = parse("svc.conf", text)
        .and_then(|directives| Services::apply(directives, &mut Translation::default()));
}

/// omniNotify's parameters, then a line of `--`, then omniORB's.
pub(crate) fn omninotify_files(text: &str) {
    let file = |text: &str| {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&file, text).unwrap();
        file
    };
    let (service, orb) = text.split_once("\n--\n").unwrap_or((text, ""));
    let (service, orb) = (file(service), file(orb));
    let variables = |name: &str| (name == "OMNIORB_CONFIG").then(|| orb.display().to_string());
    let words = vec!["-c".into(), service.display().to_string()];
    let _ = super::omninotify::translate(words, &variables, &mut Translation::default());
}
