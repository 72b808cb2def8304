//! QoS as people write and read it: `500ms`, `Persistent`, `2GiB`.

use std::time::Duration;

use super::{Domain, Offered, QosName, QosValue, Setting};
use crate::model::{InvalidStart, StartFrom, TimeT, parse_size};

impl Setting {
    /// Reads a property by its name, in any letter case and with or without `_` and `-`. A bare number
    /// counts in the property's own unit. The error says what was expected.
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let plain = name.replace(['_', '-'], "");
        let property = QosName::ALL.iter().find(|known| known.name().eq_ignore_ascii_case(&plain));
        let property = *property.ok_or_else(|| format!("{name:?} is not a known property"))?;
        let (domain, text) = (property.spec().domain, text.trim());
        if property.is_text() {
            return Self::text(property, text).map_err(|cause| format!("{}: {cause}", property.name()));
        }
        let worded = || match domain {
            Domain::Choice(labels) => {
                let word = text.replace(['_', '-'], "").to_ascii_lowercase();
                let word = word.strip_suffix("order").unwrap_or(&word);
                labels.iter().position(|label| label.eq_ignore_ascii_case(word)).map(|index| index as i128)
            }
            Domain::Time | Domain::Interval => {
                let duration = humantime::parse_duration(text).ok();
                duration
                    .filter(|&one| one <= Duration::from(TimeT(u64::MAX)))
                    .map(|one| TimeT::from(one).0.into())
            }
            Domain::Bytes => parse_size(text).map(i128::from),
            Domain::Flag => text.to_ascii_lowercase().parse::<bool>().ok().map(i128::from),
            _ => None,
        };
        let number = text.parse().ok().filter(|number| domain != Domain::Flag || matches!(number, 0 | 1));
        match number.or_else(worded) {
            // It would erase the history at once.
            Some(1..256) if property == QosName::HistorySize => {
                Err(format!("HistorySize={text} holds hardly an event; is its unit missing?"))
            }
            Some(number) => Ok(Self::new(property, number)),
            None => Err(format!("{} takes {}, not {text:?}", property.name(), expectation(domain))),
        }
    }

    /// A setting of a property that is a string. A local time is fixed here, so that it keeps its meaning.
    pub fn text(property: QosName, text: &str) -> Result<Self, InvalidStart> {
        let text = match property {
            QosName::StartFrom => text.parse::<StartFrom>()?.to_string(),
            _ => text.trim().to_owned(),
        };
        Ok(Self { name: property.name().into(), value: Offered::Text(text) })
    }
}

fn expectation(domain: Domain) -> String {
    match domain {
        Domain::Choice(labels) => format!("one of {}", labels.join(", ")),
        Domain::Time | Domain::Interval => {
            "a duration such as 500ms, or a count of 100 ns, of at most 58,000 years".into()
        }
        Domain::Bytes => "a size such as 2GiB".into(),
        Domain::Flag => "true or false".into(),
        _ => "a whole number".into(),
    }
}

impl QosName {
    /// The value in the form that [`Setting::parse`] reads.
    pub fn show(self, value: &QosValue) -> String {
        match (self.spec().domain, value.clone()) {
            (_, QosValue::Text(text)) => text.to_string(),
            (Domain::Choice(labels), QosValue::Short(index)) if (index as usize) < labels.len() => {
                labels[index as usize].into()
            }
            (_, QosValue::Time(ticks)) => humantime::format_duration(ticks.into()).to_string(),
            (_, QosValue::Flag(flag)) => flag.to_string(),
            (Domain::Bytes, _) => exact_size(value.number()),
            _ => value.number().to_string(),
        }
    }
}

/// In the largest unit that needs no rounding.
fn exact_size(bytes: i128) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|&(shift, _)| bytes != 0 && bytes.trailing_zeros() >= shift) {
        Some((shift, unit)) => format!("{}{unit}", bytes >> shift),
        None => bytes.to_string(),
    }
}
