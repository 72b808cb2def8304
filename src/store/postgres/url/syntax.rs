//! Reads a `postgres://` URL and the `PG…` variables into libpq's parameters. No error quotes a password.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// libpq's parameters, each with the variable that stands in for it, if there is one.
const PARAMETERS: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssdelegation", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", ""),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_retries", ""),
    ("krbsrvname", ""),
    ("load_balance_hosts", ""),
    ("max_protocol_version", ""),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcompression", ""),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

const ESCAPING: &str = "in a name or a password, write @ as %40, / as %2F and & as %26";

/// Gives a variable's value.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
pub(super) struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    pub fn read(url: &str, environment: Environment<'_>) -> Result<Self, String> {
        let mut parameters = Self::default();
        let (login, rest) = split_login(url.split_once("://").map_or(url, |(_, rest)| rest));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        if place.contains('@') {
            return Err(ESCAPING.into());
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(split_port).collect::<Result<_, _>>()?;
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let stated = [
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", database),
        ];
        for (name, value) in stated.into_iter().filter(|(_, value)| !value.is_empty()) {
            parameters.0.insert(name, decode(value)?);
        }
        parameters.read_query(query)?;
        for &(name, variable) in PARAMETERS.iter().filter(|(_, variable)| !variable.is_empty()) {
            if let Some(value) = environment(variable) {
                parameters.0.entry(name).or_insert(value);
            }
        }
        Ok(parameters)
    }

    fn read_query(&mut self, query: &str) -> Result<(), String> {
        // What looks like a parameter may be a piece of a password that was not escaped.
        let may_quote = !query.contains('@') && !query.contains("password=");
        for parameter in query.split('&').filter(|text| !text.is_empty()) {
            let pair = parameter.split_once('=').ok_or(format!("a parameter has no value; {ESCAPING}"))?;
            let (name, value) = if pair == ("ssl", "true") { ("sslmode", "require") } else { pair };
            let name = known(&decode(name)?).ok_or_else(|| match may_quote {
                true => format!("the parameter {name:?} is not supported; correct it or leave it out"),
                false => format!("one of its parameters is unknown; {ESCAPING}"),
            })?;
            self.0.insert(name, decode(value)?);
        }
        Ok(())
    }

    /// An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&str> {
        debug_assert!(known(name).is_some(), "{name}");
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|list| list.split(',').collect()).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Result<Option<i32>, String> {
        let number = self.get(name).map(|text| text.trim().parse()).transpose();
        number.map_err(|_| format!("{} must be a whole number", described(name)))
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(given) = self.get(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(given));
        chosen.map(|&(_, meaning)| Some(meaning)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            format!("{} must be one of {}", described(name), words.join(", "))
        })
    }
}

/// Names a parameter's variable too, since the fault may be there.
pub(super) fn described(name: &str) -> String {
    let listed = PARAMETERS.iter().find(|(known, variable)| *known == name && !variable.is_empty());
    listed.map_or(name.into(), |(_, variable)| format!("{name} (or {variable})"))
}

fn known(name: &str) -> Option<&'static str> {
    PARAMETERS.iter().map(|(known, _)| *known).find(|known| *known == name)
}

/// The login ends at an @ before the path, unless the query has begun by then.
fn split_login(text: &str) -> (&str, &str) {
    let has_query = |login: &str| {
        login
            .split('?')
            .skip(1)
            .any(|rest| rest.split_once('=').is_some_and(|(name, _)| known(name).is_some()))
    };
    text.split_once('@').filter(|(login, _)| !login.contains('/') && !has_query(login)).unwrap_or(("", text))
}

fn split_port(address: &str) -> Result<(&str, &str), &'static str> {
    let Some(bracketed) = address.strip_prefix('[') else {
        return Ok(address.split_once(':').unwrap_or((address, "")));
    };
    let (host, rest) = bracketed.split_once(']').ok_or("an IPv6 address lacks its ]")?;
    Ok((host, rest.strip_prefix(':').unwrap_or(rest)))
}

fn decode(text: &str) -> Result<String, &'static str> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    decoded.map(Into::into).ok_or("a % in it stands for a NUL or for no UTF-8; write a % itself as %25")
}
