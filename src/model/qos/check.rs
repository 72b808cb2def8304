//! Checks what a client asks for against the table.

use std::fmt;

use bytes::Bytes;

use super::{Domain, Level, Qos, QosName, QosValue};
use crate::model::{StartFrom, TimeT, Utc};

/// TAO's thread settings, which its clients set as a matter of course.
const TOLERATED: [&str; 2] = ["ThreadPool", "ThreadPoolLanes"];
/// The most that one object keeps of names and values that the service does not act on.
const MAX_FOREIGN_BYTES: usize = 64 * 1024;
const FOREIGN_ENTRY_BYTES: usize = 64;
const MAX_PROPERTY_TEXT_BYTES: usize = 16 << 10;

/// A value as a client gave it, with aliases and integer widths looked through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Offered {
    Integer(i128),
    Flag(bool),
    Instant(Utc),
    Text(String),
    /// Any other value, and every value under a name that [`QosName::named`] does not know: the
    /// encapsulation of its any.
    Other(Bytes),
}

/// One property that a client asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub name: String,
    pub value: Offered,
}

impl Setting {
    /// A setting of the property's own type. A flag is 0 or 1.
    pub fn new(property: QosName, number: impl Into<i128>) -> Self {
        let value = match property.spec().domain {
            Domain::Flag => Offered::Flag(number.into() != 0),
            _ => Offered::Integer(number.into()),
        };
        Self { name: property.name().into(), value }
    }
}

/// The OMG's `QoSError_code`, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QosErrorCode {
    UnsupportedProperty,
    UnavailableProperty,
    UnsupportedValue,
    UnavailableValue,
    BadProperty,
    BadType,
    BadValue,
}

/// The lowest and the highest value that would do.
pub(crate) type QosRange = (QosValue, QosValue);

/// Why one setting was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct QosError {
    pub name: String,
    pub code: QosErrorCode,
    pub range: Option<QosRange>,
    /// Says more than the code can.
    pub cause: Option<String>,
}

impl fmt::Display for QosError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(cause) = &self.cause {
            return write!(out, "{}: {cause}", self.name);
        }
        let complaint = match self.code {
            QosErrorCode::UnsupportedValue if self.name.ends_with("Reliability") => {
                "cannot be Persistent, since the service has no data directory"
            }
            QosErrorCode::UnsupportedProperty => "cannot be set at this level",
            QosErrorCode::UnavailableProperty => "is ruled out by other settings",
            QosErrorCode::UnsupportedValue => "does not support this value",
            QosErrorCode::UnavailableValue => "conflicts with other settings, or can no longer change",
            QosErrorCode::BadProperty => "is not a known property",
            QosErrorCode::BadType => "has the wrong type",
            QosErrorCode::BadValue => "is out of range",
        };
        write!(out, "{:?} {complaint}", self.name)?;
        match (QosName::named(&self.name), &self.range) {
            (Some(known), Some((low, high))) if low == high => write!(out, " (only {})", known.show(low)),
            (Some(known), Some((low, QosValue::Time(TimeT(u64::MAX))))) => {
                write!(out, " (at least {})", known.show(low))
            }
            (Some(known), Some((low, high))) => write!(out, " ({} to {})", known.show(low), known.show(high)),
            _ => Ok(()),
        }
    }
}

/// One error for each offending setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(QosError::to_string).collect::<Vec<_>>().join("; "))]
pub(crate) struct QosErrors(pub Vec<QosError>);

impl QosErrors {
    pub fn bad_value(property: QosName, cause: impl fmt::Display) -> Self {
        Self(vec![QosError::because(property, QosErrorCode::BadValue, cause)])
    }

    pub fn unavailable_value(property: QosName, cause: impl fmt::Display) -> Self {
        Self(vec![QosError::because(property, QosErrorCode::UnavailableValue, cause)])
    }
}

impl QosError {
    fn because(property: QosName, code: QosErrorCode, cause: impl fmt::Display) -> Self {
        Self { name: property.name().into(), code, range: None, cause: Some(cause.to_string()) }
    }
}

/// What, beside the table, decides whether a setting is allowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QosContext {
    pub level: Level,
    /// The channel has children, so its reliabilities cannot change.
    pub frozen: bool,
    /// Unknown names are kept, as TAO does, and not refused.
    pub keep_unknown: bool,
    /// The service has no data directory, so no channel can be Persistent.
    pub cannot_store: bool,
}

impl QosContext {
    pub fn at(level: Level) -> Self {
        Self { level, frozen: false, keep_unknown: false, cannot_store: false }
    }
}

type Refusal = (QosErrorCode, Option<(i128, i128)>);

impl Qos {
    /// These values with the settings merged in, or else every objection.
    pub fn merged(&self, settings: &[Setting], context: QosContext) -> Result<Self, QosErrors> {
        let mut merged = self.clone();
        let mut errors = Vec::new();
        for setting in settings {
            let outcome = match QosName::named(&setting.name) {
                Some(property) if property.is_text() && property.allowed_at(context.level) => {
                    match check_text(property, &setting.value) {
                        Ok(text) => merged.put_text(property, text, Some(context.level)),
                        Err(refusal) => errors.push(refusal),
                    }
                    continue;
                }
                Some(property) => self
                    .check(property, &setting.value, context)
                    .map(|value| merged.put(property, value, Some(context.level))),
                None => merged.keep_foreign(setting, context),
            };
            errors.extend(outcome.err().map(|refusal| error(&setting.name, refusal)));
        }
        let connection_refused = errors.iter().any(|one| one.name == QosName::ConnectionReliability.name());
        if context.level == Level::Channel && !connection_refused {
            errors.extend(self.reliability_conflict(&merged));
            let reliabilities = [QosName::EventReliability, QosName::ConnectionReliability].into_iter();
            let unkept = reliabilities.filter(|&one| context.cannot_store && merged.is_on(one));
            errors
                .extend(unkept.map(|one| error(one.name(), (QosErrorCode::UnsupportedValue, Some((0, 0))))));
        }
        if errors.is_empty() { Ok(merged) } else { Err(QosErrors(errors)) }
    }

    /// Checks the settings, and gives the ranges of the other properties that could be set with them.
    pub fn validate(
        &self,
        settings: &[Setting],
        context: QosContext,
    ) -> Result<Vec<(QosName, QosRange)>, QosErrors> {
        let merged = self.merged(settings, context)?;
        let basis = if context.level == Level::Event { self } else { &merged };
        let others = QosName::ALL.iter().copied().filter(|property| {
            property.allowed_at(context.level)
                && !property.is_text()
                && !property.allowed_at(Level::Limits)
                && !basis.rules_out(*property)
                && settings.iter().all(|setting| setting.name != property.name())
        });
        Ok(others.map(|property| (property, range(property, basis.available(property, context)))).collect())
    }

    fn check(&self, property: QosName, offered: &Offered, context: QosContext) -> Result<i128, Refusal> {
        let domain = property.spec().domain;
        let number = match (domain, offered) {
            (Domain::Flag, Offered::Flag(flag)) => Some(i128::from(*flag)),
            (Domain::Instant, Offered::Instant(time)) => Some(time.0.into()),
            (Domain::Flag | Domain::Instant | Domain::Text(_), _) => None,
            (Domain::BatchSize, Offered::Integer(0)) => Some(1),
            (_, Offered::Integer(number)) => Some(*number),
            _ => None,
        };
        let current = self.get(property).number();
        // Clients copy a channel's whole list down to its children.
        let restated = property == QosName::EventReliability
            && context.level != Level::Limits
            && number == Some(current);
        if !property.allowed_at(context.level) && !restated {
            return Err((QosErrorCode::UnsupportedProperty, None));
        }
        if self.rules_out(property) {
            return Err((QosErrorCode::UnavailableProperty, None));
        }
        let number = number.ok_or((QosErrorCode::BadType, None))?;
        let (low, high) = domain.bounds();
        match number {
            0 if domain == Domain::Interval => return Ok(0),
            1.. if domain == Domain::Interval && number < low => {
                return Err((QosErrorCode::UnsupportedValue, Some((low, high))));
            }
            _ if number < low || number > high => return Err((QosErrorCode::BadValue, Some((low, high)))),
            _ => {}
        }
        // Between a new channel's two reliabilities only the outcome counts.
        let settled = context.frozen || context.level == Level::Event;
        let (low, high) = self.available(property, context);
        if settled && (number < low || number > high) {
            return Err((QosErrorCode::UnavailableValue, Some((low, high))));
        }
        Ok(number)
    }

    fn rules_out(&self, property: QosName) -> bool {
        match property {
            QosName::StartTime => !self.is_on(QosName::StartTimeSupported),
            QosName::StopTime => !self.is_on(QosName::StopTimeSupported),
            _ => false,
        }
    }

    /// The bounds of a property, given the other values.
    fn available(&self, property: QosName, context: QosContext) -> (i128, i128) {
        let events = self.get(QosName::EventReliability).number();
        let connections = self.get(QosName::ConnectionReliability).number();
        match (property, context.level, context.frozen) {
            (QosName::EventReliability, Level::Event, _) => (0, events),
            (QosName::EventReliability, Level::Channel, true) => (events, events),
            (QosName::EventReliability, Level::Channel, false) => (0, connections),
            (QosName::ConnectionReliability, Level::Channel, true) => (connections, connections),
            (QosName::ConnectionReliability, Level::Channel, false) => (events, 1),
            _ => property.spec().domain.bounds(),
        }
    }

    /// Persistent events make no sense on a channel that forgets its consumers.
    fn reliability_conflict(&self, merged: &Self) -> Option<QosError> {
        if !merged.is_on(QosName::EventReliability) || merged.is_on(QosName::ConnectionReliability) {
            return None;
        }
        let (culprit, only) = match self.is_on(QosName::EventReliability) {
            true => (QosName::ConnectionReliability, 1),
            false => (QosName::EventReliability, 0),
        };
        Some(error(culprit.name(), (QosErrorCode::UnavailableValue, Some((only, only)))))
    }

    fn keep_foreign(&mut self, setting: &Setting, context: QosContext) -> Result<(), Refusal> {
        let tolerated = context.keep_unknown || TOLERATED.contains(&setting.name.as_str());
        let (Offered::Other(value), true) = (&setting.value, tolerated) else {
            return Err((QosErrorCode::BadProperty, None));
        };
        if matches!(context.level, Level::Event | Level::Limits) {
            return if context.keep_unknown {
                Ok(())
            } else {
                Err((QosErrorCode::UnsupportedProperty, None))
            };
        }
        let others = self.foreign.iter().filter(|(name, _)| **name != setting.name);
        let entries = others.chain([(&setting.name, value)]);
        if entries.map(|(name, value)| FOREIGN_ENTRY_BYTES + name.len() + value.len()).sum::<usize>()
            > MAX_FOREIGN_BYTES
        {
            return Err((QosErrorCode::UnavailableProperty, None));
        }
        self.foreign.insert(setting.name.clone(), value.clone());
        Ok(())
    }
}

fn check_text(property: QosName, offered: &Offered) -> Result<&str, QosError> {
    let Offered::Text(text) = offered else {
        return Err(error(property.name(), (QosErrorCode::BadType, None)));
    };
    let refuse = |cause: &dyn fmt::Display| QosError::because(property, QosErrorCode::BadValue, cause);
    if text.len() > MAX_PROPERTY_TEXT_BYTES {
        return Err(refuse(&format!("it is longer than {MAX_PROPERTY_TEXT_BYTES} bytes")));
    } else if property == QosName::StartFrom {
        text.parse::<StartFrom>().map_err(|cause| refuse(&cause))?;
    }
    Ok(text)
}

fn range(property: QosName, (low, high): (i128, i128)) -> QosRange {
    let domain = property.spec().domain;
    (domain.value(low as u64), domain.value(high as u64))
}

fn error(name: &str, (code, bounds): Refusal) -> QosError {
    let range = QosName::named(name).zip(bounds).map(|(property, bounds)| range(property, bounds));
    QosError { name: name.into(), code, range, cause: None }
}
