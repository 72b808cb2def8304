//! What queues and stores need of an event: its QoS, its size and its stored form.

use super::{Contents, Event, Form, Head, Shape};
use crate::model::{Encoding, TimeT, Utc};

const STRUCTURED_BIT: u16 = 1 << 4;
const PHASE_BIT: u16 = 1 << 5;
const ENCODING_BITS: u16 = 0xf;
const CONTENTS_BITS: u16 = 0x3f00;

/// The QoS that a structured event's variable header asks for. Malformed values are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HeaderQos {
    pub priority: Option<i16>,
    pub timeout: Option<TimeT>,
    pub start: Option<Utc>,
    pub stop: Option<Utc>,
    /// The header says that EventReliability is BestEffort.
    pub best_effort: bool,
    /// It came by MQTT to be retained or, if false, to remove what was.
    pub retain: Option<bool>,
}

impl Event {
    /// What an event takes beyond its bytes: a reference count, a length and its head.
    pub const OVERHEAD: usize = 2 * size_of::<usize>() + size_of::<Head>();

    /// The memory that the event is charged with. It never changes: re-encodings have their own budget.
    pub fn size(&self) -> usize {
        Self::OVERHEAD + self.bytes().len()
    }

    /// A tag and the bytes, for the store. The tag is a stored format: it never changes.
    ///
    /// | Bits | Meaning |
    /// |---|---|
    /// | 0 | Little-endian |
    /// | 1 | Narrow text is UTF-8, not Latin-1 |
    /// | 2, 3 | The GIOP minor version whose layout wide text has |
    /// | 4 | A StructuredEvent, not an any |
    /// | 5 | The bytes start at 4 modulo 8, not 0 |
    /// | 8 to 13 | [`Contents`] |
    /// | others | Zero |
    pub fn to_stored(&self) -> (u16, &[u8]) {
        let Form { shape, encoding, phase } = self.form();
        let shape = if shape == Shape::Structured { STRUCTURED_BIT } else { 0 };
        let phase = if phase == 0 { 0 } else { PHASE_BIT };
        (u16::from(encoding.to_byte()) | shape | phase | self.contents().0, self.bytes())
    }

    /// Takes back what [`Self::to_stored`] gave, unchecked: damaged bytes fail later, when they are read.
    pub fn from_stored(tag: u16, bytes: &[u8]) -> Option<Self> {
        Some(Self::new(Form::from_tag(tag)?, Contents(tag & CONTENTS_BITS), bytes))
    }
}

impl Form {
    /// The form that a stored tag names, if it is one that this version knows.
    fn from_tag(tag: u16) -> Option<Self> {
        if tag & !(ENCODING_BITS | STRUCTURED_BIT | PHASE_BIT | CONTENTS_BITS) != 0 {
            return None;
        }
        Some(Self {
            shape: if tag & STRUCTURED_BIT == 0 { Shape::Any } else { Shape::Structured },
            encoding: Encoding::from_byte((tag & ENCODING_BITS) as u8)?,
            phase: if tag & PHASE_BIT == 0 { 0 } else { 4 },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORM: Form = Form { shape: Shape::Structured, encoding: Encoding::NATIVE, phase: 4 };

    #[test]
    fn the_stored_tag_is_fixed() {
        let event = Event::new(FORM, Contents::WIDE_TEXT, b"abc");
        assert_eq!(event.to_stored(), (0x043b, &b"abc"[..]));
        assert_eq!(Event::from_stored(0x043b, b"abc"), Some(event));
        for unknown in [0x000c, 0x0040, 0x4000] {
            assert_eq!(Event::from_stored(unknown, b""), None);
        }
    }

    #[test]
    fn an_event_costs_thirty_two_bytes_and_a_pointer() {
        assert!(Event::new(FORM, Contents::default(), &[0; 288]).size() <= 320);
        assert_eq!(size_of::<Option<Event>>(), size_of::<usize>());
    }
}
