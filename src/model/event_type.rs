//! Event types, and the patterns that filters, offers and subscriptions write them with.

use std::fmt;

/// A domain and a type name, or a pattern for them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EventType {
    pub domain: String,
    pub name: String,
}

impl EventType {
    /// The type name of an event that is a plain any.
    pub const ANY: &str = "%ANY";
    /// The type name of a call on a typed channel.
    #[cfg(feature = "server")]
    pub const TYPED: &str = "%TYPED";
    const ALL: &str = "%ALL";

    pub fn new(domain: impl Into<String>, name: impl Into<String>) -> Self {
        Self { domain: domain.into(), name: name.into() }
    }

    /// The pattern that matches everything, as `obtain_*_types` reports it.
    pub fn wildcard() -> Self {
        Self::new("", Self::ALL)
    }

    /// Reads `DOMAIN/TYPE`. Without a slash the domain is empty.
    pub fn parse(text: &str) -> Self {
        text.split_once('/').map_or_else(|| Self::new("", text), |(domain, name)| Self::new(domain, name))
    }

    pub fn is_wildcard(&self) -> bool {
        self.matches_any_domain() && self.matches_any_name()
    }

    pub fn matches_any_domain(&self) -> bool {
        only_stars(&self.domain)
    }

    pub fn matches_any_name(&self) -> bool {
        only_stars(&self.name) || self.name == Self::ALL
    }

    /// Whether this pattern covers an event of the given type.
    pub fn matches(&self, domain: &str, name: &str) -> bool {
        (self.matches_any_domain() || glob(&self.domain, domain))
            && (self.matches_any_name() || glob(&self.name, name))
    }
}

impl fmt::Display for EventType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.domain, self.name)
    }
}

fn only_stars(pattern: &str) -> bool {
    pattern.bytes().all(|byte| byte == b'*')
}

/// `*` matches any run of characters. Taking each piece at its first occurrence needs no backtracking.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    if pattern == text {
        return true;
    }
    let Some((prefix, rest)) = pattern.split_once('*') else { return false };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_filters_define_them() {
        for (domain, name, expected) in [
            ("Plant", "Alarm", true),
            ("", "", true),
            ("*", "%ALL", true),
            ("Pl*", "*arm", true),
            ("P*a*t", "A*", true),
            ("Plant*t", "*", false),
            ("P*n*a*", "*", false),
            ("plant", "Alarm", false),
            ("%ALL", "Alarm", false),
        ] {
            assert_eq!(EventType::new(domain, name).matches("Plant", "Alarm"), expected, "{domain}/{name}");
        }
    }
}
