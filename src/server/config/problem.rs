//! What is wrong with a configuration, in words that say how to mend it.

use toml::Spanned;

/// Names that differ more than this are not suggested for each other.
const NEAR_MISS_SIMILARITY: f64 = 0.8;

#[derive(Debug)]
pub(super) struct Problem {
    /// The byte of the file at which it was found.
    pub position: Option<usize>,
    pub message: String,
}

impl Problem {
    pub fn at<T>(place: &Spanned<T>, message: impl Into<String>) -> Self {
        Self { position: Some(place.span().start), message: message.into() }
    }

    pub fn general(message: impl Into<String>) -> Self {
        Self { position: None, message: message.into() }
    }
}

impl From<toml::de::Error> for Problem {
    fn from(error: toml::de::Error) -> Self {
        Self { position: error.span().map(|span| span.start), message: reword(error.message()) }
    }
}

fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    for (prefix, noun) in [("unknown field", "key"), ("unknown variant", "name")] {
        if let Some(given) = message.starts_with(prefix).then(|| quoted.next()).flatten() {
            return unknown(noun, given, &quoted.collect::<Vec<_>>());
        }
    }
    // The value is left out, since it may be a secret.
    match message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, "a sequence")) => "expected a list in square brackets".to_owned(),
        Some((_, expected)) if expected.starts_with("struct") || expected == "a map" => {
            "expected a table".to_owned()
        }
        Some((_, "usize" | "u64" | "u32" | "a nonzero usize")) => {
            "expected a whole number, without quotes".to_owned()
        }
        Some((_, "a boolean")) => "expected true or false, without quotes".to_owned(),
        Some((_, expected)) => format!("expected {expected}"),
        None => message.replace("a nonzero usize", "a number above 0").replace("usize", "a whole number"),
    }
}

/// Suggests the nearest of the known names, or else lists them.
pub(super) fn unknown(noun: &str, given: &str, known: &[&str]) -> String {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let likeness = known.iter().map(|name| (strsim::jaro_winkler(&plain(given), &plain(name)), name));
    match likeness.max_by(|one, other| one.0.total_cmp(&other.0)) {
        Some((likeness, name)) if likeness >= NEAR_MISS_SIMILARITY => {
            format!("unknown {noun} `{given}`; did you mean `{name}`?")
        }
        Some(_) => format!("unknown {noun} `{given}`; expected one of {}", known.join(", ")),
        None => format!("unknown {noun} `{given}`"),
    }
}
