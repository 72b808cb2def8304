//! Lays overrides over the file, and traces an error back to its line, variable or flag.

use std::ops::Range;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::Config;
use super::problem::Problem;
use crate::net::Service;
use crate::server::Error;

/// The keys that name files. Relative names in the configuration file start from its folder.
const PATH_KEYS: [&str; 12] = [
    "idl.files",
    "idl.include",
    "data_dir",
    "ior_file",
    "corba.monitor_ior_file",
    "corba.log_factories.*.ior_file",
    "channels.*.ior_file",
    "tls.certificate_file",
    "tls.key_file",
    "tls.ca_file",
    "webhooks.*.headers_file",
    "webhooks.*.secret_file",
];
/// The keys whose values are names from a fixed list, which may be written in any letter case.
const NAME_KEYS: [&str; 10] = [
    "webhooks.*.format",
    "log_level",
    "log_format",
    "services.*.authenticate",
    "services.*.client_certificates",
    "services.*.threads.model",
    "services.*.anonymous.rights",
    "users.*.allow.rights",
    "bridges.*.direction",
    "compatibility.*",
];
pub(crate) const VARIABLE_PREFIX: &str = "COSNOTIFY__";

/// Everything that a configuration is made from. It is kept, so that the file can be read again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub file: Option<PathBuf>,
    /// Exactly these services run, whatever the file enables.
    pub services: Option<Vec<Service>>,
    /// For when nothing else names a data directory.
    pub default_data_dir: Option<PathBuf>,
    /// These may listen beyond loopback without an `authenticate`, which leaves them open to anybody.
    pub allow_anonymous: Vec<Service>,
    overrides: Vec<Override>,
    /// Why an override could not be taken down. It is reported by `load`.
    refusal: Option<String>,
}

#[derive(Clone, Debug)]
struct Override {
    origin: String,
    key: String,
    value: String,
    is_toml: bool,
    /// It gives way to the file and to the other overrides.
    is_default: bool,
}

impl Sources {
    /// Sets a dotted key to a string. Later settings win. An error names `origin`.
    pub fn set_text(&mut self, origin: &str, key: &str, value: impl Into<String>) {
        let (origin, key) = (origin.to_owned(), key.to_owned());
        self.overrides.push(Override { origin, key, value: value.into(), is_toml: false, is_default: false });
    }

    pub fn set_path(&mut self, key: &str, path: &Path) {
        match path.to_str() {
            Some(text) => self.set_text(key, key, text),
            None => self.refusal = Some(format!("{key}: {} is not UTF-8", path.display())),
        }
    }

    /// Like `set_text`, but reads the value as TOML if it is.
    pub fn set(&mut self, origin: &str, key: &str, value: impl Into<String>) {
        let (origin, key) = (origin.to_owned(), key.to_owned());
        self.overrides.push(Override { origin, key, value: value.into(), is_toml: true, is_default: false });
    }

    /// Like `set`, but only for when nothing else sets the key. Of two defaults, the first counts.
    pub fn set_default(&mut self, key: &str, value: &str) {
        let (origin, key) = (format!("the default of {key}"), key.to_owned());
        self.overrides.push(Override { origin, key, value: value.into(), is_toml: true, is_default: true });
    }

    /// Whether the file or an override sets the key.
    pub fn has(&self, key: &str) -> bool {
        let text = self.file.as_deref().and_then(|file| read_text(file).ok()).unwrap_or_default();
        self.layered(&text).is_ok_and(|root| contains(root.get_ref(), key))
    }

    /// Takes `COSNOTIFY__TLS__CA_FILE` for `tls.ca_file`, and so on. A part that is not all capitals keeps its case.
    pub fn set_from_environment(&mut self) {
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if let Some(key) = name.strip_prefix(VARIABLE_PREFIX) {
                let fold = |part: &str| {
                    if part.contains(char::is_lowercase) { part.to_owned() } else { part.to_lowercase() }
                };
                self.set(
                    &name,
                    &key.split("__").map(fold).collect::<Vec<_>>().join("."),
                    value.to_string_lossy(),
                );
            }
        }
    }

    pub fn load(&self) -> Result<Config, Error> {
        if let Some(refusal) = &self.refusal {
            return Err(Error::config(refusal));
        }
        let text = self.file.as_deref().map(read_text).transpose()?.unwrap_or_default();
        self.parse(&text).map_err(|problem| Error::Config(self.describe(problem, &text)))
    }

    fn layered<'a>(&'a self, text: &'a str) -> Result<Spanned<DeTable<'a>>, Problem> {
        let mut root = DeTable::parse(text)?;
        let folder = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        PATH_KEYS.iter().try_for_each(|key| anchor(root.get_mut(), key, folder))?;
        let of_rank = |is_default| {
            self.overrides.iter().enumerate().filter(move |(_, one)| one.is_default == is_default)
        };
        for (index, setting) in of_rank(false).chain(of_rank(true)) {
            // Positions past the end of the file stand for the overrides.
            let position = text.len() + 1 + index;
            if !(setting.is_default && contains(root.get_ref(), &setting.key)) {
                setting.apply(root.get_mut(), position..position);
            }
        }
        PATH_KEYS.iter().try_for_each(|key| anchor(root.get_mut(), key, Path::new("")))?;
        for key in NAME_KEYS {
            edit_texts(root.get_mut(), key, &|name| Ok(name.to_lowercase()))?;
        }
        Ok(root)
    }

    fn parse(&self, text: &str) -> Result<Config, Problem> {
        let root = self.layered(text)?;
        let mut config: Config = serde::Deserialize::deserialize(Deserializer::from(root))?;
        config.only.clone_from(&self.services);
        config.data_dir = config.data_dir.or_else(|| self.default_data_dir.clone());
        config.corba.compatibility = config.compatibility.of_corba();
        config.check()?;
        self.check_exposure(&config, config.beyond_loopback()).map_err(Problem::general)?;
        Ok(config)
    }

    pub fn check_exposure(
        &self,
        config: &Config,
        exposed: impl Iterator<Item = Service>,
    ) -> Result<(), String> {
        config.check_exposure(exposed.filter(|service| !self.allow_anonymous.contains(service)))
    }

    fn describe(&self, Problem { position, message }: Problem, text: &str) -> String {
        let Some(position) = position else { return message };
        if let Some(setting) =
            position.checked_sub(text.len() + 1).and_then(|index| self.overrides.get(index))
        {
            return format!("{}: {message}", setting.origin);
        }
        let line = 1 + text.bytes().take(position).filter(|&byte| byte == b'\n').count();
        // Text that is copied from a web page has them, and no editor shows them.
        let has_no_break_space = text.lines().nth(line - 1).is_some_and(|text| text.contains('\u{a0}'));
        let hint = if has_no_break_space { "; the line has a no-break space" } else { "" };
        format!("{}, line {line}: {message}{hint}", self.file.as_deref().unwrap_or(Path::new("")).display())
    }
}

impl Override {
    fn apply<'a>(&'a self, root: &mut DeTable<'a>, span: Range<usize>) {
        let parsed = DeValue::parse(&self.value).ok().filter(|_| self.is_toml);
        let value = parsed.map_or(DeValue::String(self.value.as_str().into()), Spanned::into_inner);
        insert(root, &self.key, respan(value, &span));
    }
}

/// Quotes protect the dots in a name: `channels."plant.alarms".qos`.
fn split_key(key: &str) -> (&str, Option<&str>) {
    match key.strip_prefix('"').and_then(|key| key.split_once('"')) {
        Some((first, rest)) => (first, rest.strip_prefix('.')),
        None => key.split_once('.').map_or((key, None), |(first, rest)| (first, Some(rest))),
    }
}

/// The last part may be a property's name, which has several spellings.
fn contains(table: &DeTable<'_>, key: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    match split_key(key) {
        (last, None) => table.keys().any(|name| plain(name.get_ref()) == plain(last)),
        (first, Some(rest)) => {
            matches!(table.get(first).map(Spanned::get_ref), Some(DeValue::Table(inner)) if contains(inner, rest))
        }
    }
}

fn insert<'a>(table: &mut DeTable<'a>, key: &'a str, value: Spanned<DeValue<'a>>) {
    let (first, rest) = split_key(key);
    let name = Spanned::new(value.span(), first.into());
    let Some(rest) = rest else {
        // Or the key would keep its place in the file, and an error would be blamed on that line.
        table.remove(first);
        table.insert(name, value);
        return;
    };
    let mut inner = match table.remove(first).map(Spanned::into_inner) {
        Some(DeValue::Table(inner)) => inner,
        _ => DeTable::new(),
    };
    let span = value.span();
    insert(&mut inner, rest, value);
    table.insert(name, Spanned::new(span, DeValue::Table(inner)));
}

fn respan<'a>(value: DeValue<'a>, span: &Range<usize>) -> Spanned<DeValue<'a>> {
    let value = match value {
        DeValue::Array(items) => {
            DeValue::Array(items.into_iter().map(|item| respan(item.into_inner(), span)).collect())
        }
        DeValue::Table(table) => DeValue::Table(
            table
                .into_iter()
                .map(|(key, item)| {
                    (Spanned::new(span.clone(), key.into_inner()), respan(item.into_inner(), span))
                })
                .collect(),
        ),
        single => single,
    };
    Spanned::new(span.clone(), value)
}

fn anchor(table: &mut DeTable<'_>, key: &str, folder: &Path) -> Result<(), Problem> {
    edit_texts(table, key, &|path| anchored(path, folder))
}

type Edit<'a> = dyn Fn(&str) -> Result<String, &'static str> + 'a;

/// Replaces each string under a dotted key, in which `*` stands for any name. Lists are looked into.
fn edit_texts(table: &mut DeTable<'_>, key: &str, edit: &Edit<'_>) -> Result<(), Problem> {
    let (first, rest) = key.split_once('.').unwrap_or((key, ""));
    let mut named = table.iter_mut().filter(|(name, _)| first == "*" || name.get_ref() == first);
    named.try_for_each(|(_, value)| edit_value(value, rest, edit))
}

fn edit_value(value: &mut Spanned<DeValue<'_>>, key: &str, edit: &Edit<'_>) -> Result<(), Problem> {
    let place = Spanned::new(value.span(), ());
    match value.get_mut() {
        DeValue::Table(inner) => edit_texts(inner, key, edit)?,
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| edit_value(item, key, edit))?,
        DeValue::String(text) if key.is_empty() => {
            *text = edit(text).map_err(|cause| Problem::at(&place, cause))?.into();
        }
        _ => {}
    }
    Ok(())
}

/// Each of the refused paths would put data where nobody looks for it.
fn anchored(path: &str, folder: &Path) -> Result<String, &'static str> {
    if path.is_empty() {
        return Err("the path is empty");
    } else if Path::new(path).starts_with("~") {
        return Err("only a shell knows `~`; write the home directory out");
    }
    let whole = folder.join(path).into_os_string().into_string();
    whole.map_err(|_| "a relative path needs the file to be in a folder whose name is UTF-8")
}

fn read_text(file: &Path) -> Result<String, Error> {
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::Config(format!("cannot read {}: {cause}", file.display()));
    let bytes = std::fs::read(file).map_err(|error| unreadable(&error))?;
    crate::data::decode_text(&bytes).map_err(|error| unreadable(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_from_a_list_take_any_letter_case_and_other_text_keeps_its_own() {
        let text = r#"
            log_level = "INFO"
            log_format = "Json"
            compatibility.default_consumer_admin_operator = "Or"
            compatibility.default_supplier_admin_operator = "AND"
            channels.Alarms = {}
            bridges.Old = { channel = "Alarms", remote = "corbaloc::127.0.0.1/Alarms", direction = "OUT" }
            users.Alice.allow = [{ rights = ["Publish"], channels = ["Alarms"] }]
            [services.ssliop]
            enabled = false
            client_certificates = "OFF"
            authenticate = ["Certificate", "NONE"]
            anonymous = [{ rights = ["SUBSCRIBE"] }]
            threads.model = "Dedicated"
        "#;
        let config = Sources::default().parse(text).unwrap();
        assert_eq!(config.log_level, super::super::LogLevel::Info);
        assert_eq!(config.policy(None).users["Alice"].allow[0].channels, Some(vec!["Alarms".into()]));
    }
}
