//! An event as it is queued, stored and sent: checked CDR bytes, and the form that they are in.

#[cfg(feature = "server")]
mod queued;
#[cfg(feature = "server")]
mod variants;

use std::fmt;

use triomphe::ThinArc;

#[cfg(feature = "server")]
pub(crate) use {queued::HeaderQos, variants::VariantKey};

use super::Encoding;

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
    /// Something that ORBs encode in different ways, so that the bytes do not suit every consumer.
    pub const DIALECT: Self = Self(1 << 13);
    /// A `char` beyond ASCII is both.
    pub const HIGH_CHAR: Self = Self(Self::NON_ASCII.0 | Self::DIALECT.0);

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// One event, in a single shared allocation.
#[derive(Clone)]
pub(crate) struct Event(ThinArc<Head, u8>);

struct Head {
    form: Form,
    contents: Contents,
    #[cfg(feature = "server")]
    variants: variants::Variants,
}

impl Event {
    /// For `cdr`, which has checked `bytes`.
    pub fn new(form: Form, contents: Contents, bytes: &[u8]) -> Self {
        Self(ThinArc::from_header_and_slice(
            Head {
                form,
                contents,
                #[cfg(feature = "server")]
                variants: Default::default(),
            },
            bytes,
        ))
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
}

/// The same bytes in the same form.
impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        (self.form(), self.bytes()) == (other.form(), other.bytes())
    }
}

impl Eq for Event {}

impl fmt::Debug for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Form { shape, .. }, bytes) = (self.form(), self.bytes());
        write!(out, "Event({shape:?}, {} bytes: \"", bytes.len())?;
        write!(out, "{}\")", bytes[..bytes.len().min(96)].escape_ascii())
    }
}
