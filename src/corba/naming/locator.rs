//! A URL in the configuration. It is followed afresh each time, since a file or a binding changes when the
//! service behind it restarts.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::{CALL_TIMEOUT, KEY, Name};
use crate::corba::peers::call_within;
use crate::model::ObjectRef;
use crate::orb::{Client, read_object, resolve_url};

/// An IOR is cut to this length in messages.
const SHOWN_CHARS: usize = 120;

/// `IOR:`, `corbaloc:`, `corbaname:`, `iioploc://` or `file://`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Locator {
    text: String,
    /// The object, or the context in which `name` is looked up.
    start: String,
    name: Option<Name>,
}

impl TryFrom<String> for Locator {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut locator = Self { text: text.trim().to_owned(), start: text.trim().to_owned(), name: None };
        let (scheme, rest) = text.trim().split_once(':').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let (place, name) = rest.split_once('#').filter(|_| scheme == "corbaname").unwrap_or((rest, ""));
        if scheme == "corbaname" || scheme == "corbaloc" {
            let key = if place.contains('/') { String::new() } else { format!("/{KEY}") };
            locator.start = format!("corbaloc:{place}{key}");
        }
        if !name.is_empty() {
            let name = percent_decode_str(name).decode_utf8_lossy().parse();
            locator.name = Some(name.map_err(|cause| format!("bad URL {locator}: {cause}"))?);
        }
        // A file need not be there yet.
        if !(scheme == "file" && rest.starts_with("//")) {
            resolve_url(&locator.start).map_err(|cause| format!("bad URL {locator}: {cause}"))?;
        }
        Ok(locator)
    }
}

impl Locator {
    pub(in crate::corba) async fn follow(&self, client: &Client) -> Result<ObjectRef, String> {
        let start = resolve_url(&self.start).map_err(|cause| cause.to_string())?;
        let Some(name) = &self.name else { return Ok(start) };
        let found = call_within(CALL_TIMEOUT, &client.remote(start), "resolve", |out| name.write(out)).await;
        let found = found.and_then(|reply| Ok(read_object(&mut reply.reader())?));
        found.map_err(|cause| format!("cannot resolve {name}: {cause}"))
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.SHOWN_CHARS$}", self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn corbaname_has_a_default_key_and_an_escaped_name() {
        for (url, start, name) in [
            ("corbaname::host", "corbaloc::host/NameService", None),
            ("corbaloc::host:5", "corbaloc::host:5/NameService", None),
            ("CORBANAME::h:1/Key#site/a%20b.c", "corbaloc::h:1/Key", Some("site/a b.c")),
            ("file://not/there#yet", "file://not/there#yet", None),
        ] {
            let locator = Locator::try_from(url.to_owned()).unwrap();
            assert_eq!(
                (locator.start.as_str(), locator.name),
                (start, name.map(|name| name.parse().unwrap()))
            );
        }
    }

    #[test]
    fn a_malformed_url_is_named() {
        for url in ["host:2809", "corbaname::host#a//b", "corbaloc::host:port/K", "IOR:zz", "file:x"] {
            assert!(Locator::try_from(url.to_owned()).unwrap_err().contains(url), "{url}");
        }
    }
}
