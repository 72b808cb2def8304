//! The keys of the configuration, found by asking its parser: a wrong name is answered with the right ones.

use super::assert_promises;
use crate::model::{Domain, QosName};
use crate::server::config::{Config, EXAMPLE};

const WRONG: &str = "no such name";
/// A key is listed with the first of these that it takes.
const SAMPLES: [&str; 7] = ["'any text /'", "'host:1'", "'30s'", "'1MiB'", "'10.0.0.0/8'", "1", "true"];

/// A place in the file: its dotted name, and the TOML around a value there.
#[derive(Default)]
struct Place {
    name: String,
    before: String,
    after: String,
}

impl Place {
    fn key(&self, key: &str) -> Self {
        let Self { name, before, after } = self;
        if name.is_empty() {
            return Self { name: key.to_owned(), before: format!("'{key}' = "), after: String::new() };
        }
        Self {
            name: format!("{name}.{key}"),
            before: format!("{before}{{ '{key}' = "),
            after: format!(" }}{after}"),
        }
    }

    fn item(&self) -> Self {
        let Self { name, before, after } = self;
        Self { name: format!("{name}[]"), before: format!("{before}["), after: format!("]{after}") }
    }

    /// `None` if the value is accepted. What a table around it lacks is noticed only after that.
    fn complaint(&self, value: &str) -> Option<String> {
        let error = toml::from_str::<Config>(&format!("{}{value}{}", self.before, self.after)).err()?;
        Some(error.message().to_owned()).filter(|message| !message.starts_with("missing field"))
    }

    fn names_offered(&self, value: &str) -> Vec<String> {
        let complaint = self.complaint(value).filter(|message| message.contains(&format!("`{WRONG}`")));
        complaint
            .iter()
            .flat_map(|message| message.split('`').skip(3).step_by(2))
            .map(str::to_owned)
            .collect()
    }

    fn explore(&self, into: &mut Vec<String>) {
        let takes = |value: &&str| self.complaint(value).is_none();
        let choices =
            if self.name.is_empty() { Vec::new() } else { self.names_offered(&format!("'{WRONG}'")) };
        let keys = self.key(WRONG).names_offered("0");
        let sample = SAMPLES.into_iter().find(takes);
        if !choices.is_empty() {
            into.extend(choices.iter().map(|choice| format!("{} = '{choice}'", self.name)));
        } else if !keys.is_empty() {
            keys.iter().for_each(|key| self.key(key).explore(into));
        } else if let Some(sample) = sample {
            into.push(format!("{} takes values like {sample}", self.name));
        } else if takes(&"{}") {
            self.key("NAME").explore(into);
        } else if takes(&"[]") {
            self.item().explore(into);
        } else {
            into.push(format!("{} takes text of a form of its own", self.name));
        }
    }
}

fn keys() -> Vec<String> {
    let mut lines = Vec::new();
    Place::default().explore(&mut lines);
    lines
}

#[test]
fn the_configuration_keeps_its_promises() {
    let mut lines = keys();
    for property in QosName::ALL {
        lines.push(format!("property {}", property.name()));
        if let Domain::Choice(labels) = property.spec().domain {
            lines.extend(labels.iter().map(|label| format!("property {} = '{label}'", property.name())));
        }
    }
    assert_promises("configuration.txt", lines);
}

#[test]
fn the_example_mentions_every_key_of_the_service() {
    let words: Vec<_> = EXAMPLE.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    for line in keys().iter().filter(|line| !line.starts_with("factories.")) {
        let name = line.split(' ').next().unwrap().replace("[]", "");
        assert!(name.split('.').all(|part| part == "NAME" || words.contains(&part)), "{name}");
    }
}
