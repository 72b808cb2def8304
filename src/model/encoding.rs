//! Everything besides alignment that decides how a value is laid out in CDR.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ByteOrder {
    Big,
    Little,
}

impl ByteOrder {
    /// Reads a byte-order flag, as found in message headers and encapsulations.
    pub(crate) const fn from_flag(flag: u8) -> Self {
        if flag & 1 == 0 { Self::Big } else { Self::Little }
    }

    pub(crate) const fn flag(self) -> u8 {
        self as u8
    }
}

/// The code set of `char` and `string`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CharSet {
    Latin1,
    Utf8,
    /// ISO-8859-15, which only connections have: no event is kept in it. Its `char` is read as Latin-1, as
    /// JacORB writes it.
    #[cfg(feature = "server")]
    Latin9,
}

/// The layout of `wchar` and `wstring`, which each GIOP version changed. The code set is UTF-16.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WideText {
    /// GIOP 1.0: it cannot be written, and is leniently read as in 1.1.
    #[cfg(feature = "server")]
    Illegal,
    /// GIOP 1.1: aligned units in stream order; strings count units and end with a NUL.
    #[cfg(feature = "server")]
    Units,
    /// GIOP 1.2: a count of bytes, big-endian unless a byte-order mark leads.
    Bytes,
}

#[cfg(feature = "server")]
impl WideText {
    pub(crate) const fn of_giop(minor_version: u8) -> Self {
        match minor_version {
            0 => Self::Illegal,
            1 => Self::Units,
            _ => Self::Bytes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encoding {
    pub(crate) order: ByteOrder,
    pub(crate) chars: CharSet,
    pub(crate) wide: WideText,
}

impl Encoding {
    /// The service's own choice, the same on every machine. It can represent every value.
    pub(crate) const NATIVE: Self =
        Self { order: ByteOrder::Little, chars: CharSet::Utf8, wide: WideText::Bytes };

    /// One byte for files and frames. The layout is a stored format: it never changes.
    #[cfg(feature = "server")]
    pub(crate) const fn to_byte(self) -> u8 {
        let chars = match self.chars {
            CharSet::Latin1 | CharSet::Latin9 => 0,
            CharSet::Utf8 => 1,
        };
        let wide = match self.wide {
            WideText::Illegal => 0,
            WideText::Units => 1,
            WideText::Bytes => 2,
        };
        self.order.flag() | chars << 1 | wide << 2
    }

    #[cfg(feature = "server")]
    pub(crate) const fn from_byte(byte: u8) -> Option<Self> {
        if byte >> 2 > 2 {
            return None;
        }
        let chars = if byte & 2 == 0 { CharSet::Latin1 } else { CharSet::Utf8 };
        Some(Self { order: ByteOrder::from_flag(byte), chars, wide: WideText::of_giop(byte >> 2) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_byte_names_twelve_encodings() {
        let known: Vec<u8> = (0..=255).filter_map(Encoding::from_byte).map(Encoding::to_byte).collect();
        assert_eq!(known, (0..12).collect::<Vec<u8>>());
        assert_eq!(Encoding::NATIVE.to_byte(), 0b1011);
    }
}
