//! A factory's settings, and their text in URLs and files.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, Visitor};

use super::Address;
use crate::data::decode_text;
use crate::model::parse_size;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FactorySettings {
    pub(in crate::client) addresses: Vec<Address>,
    pub random_order: bool,
    pub rounds: Option<u32>,
    pub attempts: u32,
    pub retry_interval: Duration,
    pub reconnect: bool,
    pub connect_timeout: Duration,
    pub ping_interval: Duration,
    pub connections: u32,
    pub prefetch: u32,
    pub prefetch_bytes: u32,
    pub publish_window: u32,
    pub application: Option<String>,
    pub user: Option<String>,
    pub(in crate::client) password: Option<Secret>,
    pub(in crate::client) token: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub(in crate::client) enum Secret {
    Text(String),
    /// Read at each connection, so that it can be renewed.
    File(PathBuf),
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret")
    }
}

impl Default for FactorySettings {
    fn default() -> Self {
        Self {
            addresses: vec![Address::local()],
            random_order: false,
            rounds: None,
            attempts: 1,
            retry_interval: Duration::from_secs(3),
            reconnect: true,
            connect_timeout: Duration::from_secs(10),
            ping_interval: Duration::from_secs(30),
            connections: 2,
            prefetch: 1000,
            prefetch_bytes: 16 << 20,
            publish_window: 4 << 20,
            application: None,
            user: None,
            password: None,
            token: None,
            ca_file: None,
            certificate_file: None,
            key_file: None,
        }
    }
}

type Setter = fn(&mut FactorySettings, &str) -> Result<(), String>;

macro_rules! settings {
    ($text:ident; $($key:literal: $field:ident = $value:expr,)*) => {
        const KEYS: &[&str] = &[$($key),*];
        const SETTERS: &[Setter] = &[$(|settings, $text| {
            settings.$field = $value;
            Ok(())
        }),*];
    };
}

settings! { text;
    "addresses": addresses = text.split(',').map(Address::parse).collect::<Result<_, _>>()?,
    "order": random_order = either(text, "random", "listed")?,
    "rounds": rounds = Some(count(text)?),
    "attempts": attempts = count(text)?,
    "retry_interval": retry_interval = duration(text)?,
    "reconnect": reconnect = either(text, "true", "false")?,
    "connect_timeout": connect_timeout = duration(text)?,
    "ping_interval": ping_interval = duration(text)?,
    "connections": connections = count(text)?,
    "prefetch": prefetch = count(text)?,
    "prefetch_bytes": prefetch_bytes = size(text)?,
    "publish_window": publish_window = size(text)?,
    "application": application = Some(text.into()),
    "user": user = Some(text.into()),
    "password": password = Some(Secret::Text(text.into())),
    "password_file": password = Some(Secret::File(text.into())),
    "token": token = Some(Secret::Text(text.into())),
    "token_file": token = Some(Secret::File(text.into())),
    "ca_file": ca_file = Some(text.into()),
    "certificate_file": certificate_file = Some(text.into()),
    "key_file": key_file = Some(text.into()),
}

fn either(text: &str, yes: &str, no: &str) -> Result<bool, String> {
    let is = |word| text.trim().eq_ignore_ascii_case(word);
    (is(yes) || is(no)).then(|| is(yes)).ok_or(format!("{text:?} is neither {yes} nor {no}"))
}

fn count(text: &str) -> Result<u32, String> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or(format!("{text:?} is not a count of 1 or more"))
}

fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text.trim())
        .map_err(|_| format!("{text:?} is not a duration such as 500ms or 30s"))
}

fn size(text: &str) -> Result<u32, String> {
    let bytes = parse_size(text).and_then(|bytes| bytes.try_into().ok()).filter(|&bytes| bytes > 0);
    bytes.ok_or(format!("{text:?} is not a size such as 4MiB, above 0 and below 4GiB"))
}

fn setter(key: &str) -> Option<Setter> {
    KEYS.iter().position(|known| *known == key).map(|index| SETTERS[index])
}

fn percent_decoded(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

impl FactorySettings {
    pub(super) fn apply_url(&mut self, url: &str) -> Result<(), String> {
        let (addresses, query) = url.split_once('?').unwrap_or((url, ""));
        self.addresses = addresses.split(',').map(Address::parse).collect::<Result<_, _>>()?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) =
                pair.split_once('=').ok_or("each setting in a URL needs the form NAME=VALUE")?;
            let set =
                setter(key).ok_or(format!("there is no setting {key:?}; there are {}", KEYS.join(", ")))?;
            let value = percent_decoded(value).ok_or(format!("{key}: a percent sign must be written %25"))?;
            set(self, &value).map_err(|cause| format!("{key}: {cause}"))?;
        }
        Ok(())
    }

    pub(super) fn load(file: &Path, name: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct File {
            #[serde(default)]
            factories: BTreeMap<String, FactorySettings>,
        }

        let text = decode_text(&std::fs::read(file).map_err(|error| error.to_string())?)?;
        // The parser's own report quotes the line, which may hold a password.
        let File { mut factories } = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        let mut settings = factories.remove(name).ok_or_else(|| {
            format!("there is no [factories.{name}]; the file has {:?}", factories.keys().collect::<Vec<_>>())
        })?;
        let Self { password, token, ca_file, certificate_file, key_file, .. } = &mut settings;
        let secrets = [password, token].into_iter().flatten().filter_map(|secret| match secret {
            Secret::File(path) => Some(path),
            Secret::Text(_) => None,
        });
        for path in secrets.chain([ca_file, certificate_file, key_file].into_iter().flatten()) {
            *path = file.with_file_name(&*path);
        }
        Ok(settings)
    }
}

/// Keys and values are checked while they are read, so that the parser can tell their line.
impl<'de> Deserialize<'de> for FactorySettings {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for FactorySettings {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a table of connection settings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some(Key(set)) = table.next_key()? {
            table.next_value_seed(Assignment(&mut self, set))?;
        }
        Ok(self)
    }
}

struct Key(Setter);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let key = String::deserialize(input)?;
        setter(&key).map(Self).ok_or_else(|| D::Error::unknown_field(&key, KEYS))
    }
}

struct Assignment<'a>(&'a mut FactorySettings, Setter);

impl<'de> DeserializeSeed<'de> for Assignment<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        fn text(value: toml::Value) -> String {
            match value {
                toml::Value::String(text) => text,
                toml::Value::Array(values) => values.into_iter().map(text).collect::<Vec<_>>().join(","),
                other => other.to_string(),
            }
        }

        self.1(self.0, &text(toml::Value::deserialize(input)?)).map_err(D::Error::custom)
    }
}
