//! The components by which a channel tells its current state's keys apart.

use std::sync::Arc;

use siphasher::sip128::SipHasher13;

use super::operand::Operand;
use super::path_parser::path_or_name;
use super::scanner::Scanner;
use super::syntax::Path;
use super::{Subject, SyntaxError};

#[derive(Debug, PartialEq)]
pub(crate) struct StateKey(Vec<Arc<Path>>);

fn hash(bytes: &[u8]) -> [u64; 2] {
    let hash = SipHasher13::new().hash(bytes);
    [hash.h1, hash.h2]
}

impl StateKey {
    /// Reads a list such as `$source, $cause`.
    pub fn compile(text: &str) -> Result<Self, SyntaxError> {
        let (mut scanner, mut paths) = (Scanner::new(text)?, Vec::new());
        loop {
            paths.push(path_or_name(&mut scanner)?);
            if scanner.is_done() {
                return Ok(Self(paths));
            } else if !scanner.symbol(",") {
                return Err(scanner.expected("`,` or the end"));
            }
        }
    }

    /// A hash of the event's components. `None` if it lacks one, or if one is a struct or a list.
    ///
    /// It is stored, so it must stay as it is. Equal values count alike whatever their IDL types, and an enum as
    /// its label, so that CORBA and JSON suppliers share keys.
    pub fn of(&self, subject: &Subject<'_>) -> Option<[u64; 2]> {
        let mut bytes = Vec::with_capacity(64);
        for path in &self.0 {
            subject.spend(10 + subject.size() / 256);
            let value = subject.value(path).ok()?;
            let number = |number: f64| match number as i128 {
                whole if whole as f64 == number => (b'i', whole.to_le_bytes()),
                _ => (b'f', i128::from(number.to_bits()).to_le_bytes()),
            };
            let length = |text: &str| (b't', (text.len() as i128).to_le_bytes());
            let ((tag, head), text) = match &value {
                &Operand::Boolean(flag) => ((b'i', i128::from(flag).to_le_bytes()), ""),
                Operand::Integer(integer) => ((b'i', integer.to_le_bytes()), ""),
                &Operand::Single(single) => (number(single.into()), ""),
                &Operand::Double(double) => (number(double), ""),
                Operand::Text(text) => (length(text), &**text),
                Operand::Enum(ordinal, _) => match value.label().filter(|label| !label.is_empty()) {
                    Some(label) => (length(label), label),
                    None => (number((*ordinal).into()), ""),
                },
                Operand::Opaque => return None,
            };
            bytes.extend([&[tag][..], &head, text.as_bytes()].into_iter().flatten());
        }
        Some(hash(&bytes))
    }

    /// The key of a topic's retained message.
    pub fn of_topic(topic: &str) -> [u64; 2] {
        hash(&[b"m", topic.as_bytes()].concat())
    }
}
