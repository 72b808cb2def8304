//! An event as it is queued, stored and sent: checked CDR bytes, and the form that they are in.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use triomphe::ThinArc;

use super::{Encoding, TimeT, Utc};

/// How many bytes of re-encodings the whole process keeps. Beyond it they are made afresh for each use.
const MAX_VARIANT_BYTES: usize = 16 << 20;
static VARIANT_BYTES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A TypeCode and a value.
    Any,
    /// The members of a `CosNotification::StructuredEvent`.
    Structured,
}

/// Everything that the layout of an event's bytes depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form {
    pub shape: Shape,
    pub encoding: Encoding,
    /// Where the bytes start, modulo 8. They start with a `ulong`, so it is 0 or 4.
    pub phase: u8,
}

/// What an event contains that matters when it changes form. The values are bits of the stored tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Contents(u16);

impl Contents {
    pub const ALIGNED_TO_8: Self = Self(1 << 8);
    pub const NON_ASCII: Self = Self(1 << 9);
    pub const WIDE_TEXT: Self = Self(1 << 10);
    pub const VALUE_TYPES: Self = Self(1 << 11);
    /// An event of the other shape: an any that holds a StructuredEvent, or one of type `%ANY`.
    pub const OTHER_SHAPE: Self = Self(1 << 12);
    const ALL: u16 = 0x1f00;

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// The QoS that a structured event's variable header asks for. Malformed values are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HeaderQos {
    pub priority: Option<i16>,
    pub timeout: Option<TimeT>,
    pub start: Option<Utc>,
    pub stop: Option<Utc>,
    /// The header says that EventReliability is BestEffort.
    pub best_effort: bool,
}

/// One event, in a single shared allocation.
#[derive(Clone)]
pub(crate) struct Event(ThinArc<Head, u8>);

struct Head {
    form: Form,
    contents: Contents,
    variants: OnceLock<Box<Variant>>,
}

/// The event's bytes in another form: a link in a list that only grows.
struct Variant {
    form: Form,
    bytes: Box<[u8]>,
    next: OnceLock<Box<Variant>>,
}

const STRUCTURED_BIT: u16 = 1 << 4;
const PHASE_BIT: u16 = 1 << 5;
const ENCODING_BITS: u16 = 0xf;

impl Event {
    /// What an event takes beyond its bytes: a reference count, a length and its head.
    pub const OVERHEAD: usize = 2 * size_of::<usize>() + size_of::<Head>();

    /// For `cdr`, which has checked `bytes`.
    pub fn new(form: Form, contents: Contents, bytes: &[u8]) -> Self {
        Self(ThinArc::from_header_and_slice(Head { form, contents, variants: OnceLock::new() }, bytes))
    }

    pub fn form(&self) -> Form {
        self.0.header.header.form
    }

    pub fn contents(&self) -> Contents {
        self.0.header.header.contents
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.slice
    }

    /// The memory that the event is charged with. It never changes: re-encodings have their own budget.
    pub fn size(&self) -> usize {
        Self::OVERHEAD + self.bytes().len()
    }

    /// A tag and the bytes, for files and frames. The tag is a stored format: it never changes.
    ///
    /// | Bits | Meaning |
    /// |---|---|
    /// | 0 | Little-endian |
    /// | 1 | Narrow text is UTF-8, not Latin-1 |
    /// | 2, 3 | The GIOP minor version whose layout wide text has |
    /// | 4 | A StructuredEvent, not an any |
    /// | 5 | The bytes start at 4 modulo 8, not 0 |
    /// | 8 to 12 | [`Contents`] |
    /// | others | Zero |
    pub fn to_stored(&self) -> (u16, &[u8]) {
        let Form { shape, encoding, phase } = self.form();
        let shape = if shape == Shape::Structured { STRUCTURED_BIT } else { 0 };
        let phase = if phase == 0 { 0 } else { PHASE_BIT };
        (u16::from(encoding.to_byte()) | shape | phase | self.contents().0, self.bytes())
    }

    /// Takes back what [`Self::to_stored`] gave, unchecked: damaged bytes fail later, when they are read.
    /// For bytes from a peer there is `cdr::checked_event`.
    pub fn from_stored(tag: u16, bytes: &[u8]) -> Option<Self> {
        Some(Self::new(Form::from_tag(tag)?, Contents(tag & Contents::ALL), bytes))
    }

    /// The bytes in `form`, if they were kept.
    pub fn variant(&self, form: Form) -> Option<&[u8]> {
        let mut variant = self.0.header.header.variants.get()?;
        while variant.form != form {
            variant = variant.next.get()?;
        }
        Some(&variant.bytes)
    }

    /// Keeps the bytes in `form` for other consumers, if the budget allows.
    pub fn keep_variant(&self, form: Form, bytes: &[u8]) {
        let charge = |used| Some(used + Variant::cost(bytes)).filter(|&total| total <= MAX_VARIANT_BYTES);
        if VARIANT_BYTES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge).is_err() {
            return;
        }
        let mut new = Box::new(Variant { form, bytes: bytes.into(), next: OnceLock::new() });
        let mut slot = &self.0.header.header.variants;
        while let Err(refused) = slot.set(new) {
            match slot.get() {
                Some(other) if other.form != form => (slot, new) = (&other.next, refused),
                _ => return,
            }
        }
    }
}

impl Form {
    /// The form that a stored tag names, if it is one that this version knows.
    pub fn from_tag(tag: u16) -> Option<Self> {
        if tag & !(ENCODING_BITS | STRUCTURED_BIT | PHASE_BIT | Contents::ALL) != 0 {
            return None;
        }
        Some(Self {
            shape: if tag & STRUCTURED_BIT == 0 { Shape::Any } else { Shape::Structured },
            encoding: Encoding::from_byte((tag & ENCODING_BITS) as u8)?,
            phase: if tag & PHASE_BIT == 0 { 0 } else { 4 },
        })
    }
}

impl Variant {
    fn cost(bytes: &[u8]) -> usize {
        size_of::<Self>() + bytes.len()
    }
}

impl Drop for Variant {
    fn drop(&mut self) {
        VARIANT_BYTES.fetch_sub(Self::cost(&self.bytes), Ordering::Relaxed);
    }
}

/// The same bytes in the same form.
impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.to_stored() == other.to_stored()
    }
}

impl Eq for Event {}

impl fmt::Debug for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tag, bytes) = self.to_stored();
        write!(out, "Event({tag:#06x}, {} bytes: \"", bytes.len())?;
        write!(out, "{}\")", bytes[..bytes.len().min(96)].escape_ascii())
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
        for unknown in [0x000c, 0x0040, 0x2000] {
            assert_eq!(Event::from_stored(unknown, b""), None);
        }
    }

    #[test]
    fn an_event_costs_forty_bytes_and_a_pointer() {
        assert!(Event::new(FORM, Contents::default(), &[0; 280]).size() <= 320);
        assert_eq!(size_of::<Option<Event>>(), size_of::<usize>());
    }

    #[test]
    fn variants_are_kept_by_form_within_the_budget() {
        let event = Event::new(FORM, Contents::default(), b"abc");
        let (second, third) = (Form { phase: 0, ..FORM }, Form { shape: Shape::Any, ..FORM });
        event.keep_variant(second, b"two");
        event.keep_variant(third, &vec![0; MAX_VARIANT_BYTES]);
        assert_eq!((event.variant(second), event.variant(third)), (Some(&b"two"[..]), None));
        event.keep_variant(third, b"three");
        assert_eq!(event.variant(third), Some(&b"three"[..]));
    }
}
