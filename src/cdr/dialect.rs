//! The encodings on which ORBs disagree, so that no single form suits every reader.

use crate::model::Kind;

/// How the ORB at the other end reads them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// It is not known. What it gets is as the supplier wrote it, so two ends with the same ORB agree.
    #[default]
    AsWritten,
    /// The label of a union's default has the discriminator's size, and a `char` in UTF-8 is ASCII.
    #[cfg(feature = "server")]
    Standard,
    /// That label is one octet, and a `char` is Latin-1 in every code set.
    #[cfg(feature = "server")]
    JacOrb,
}

impl Dialect {
    pub(super) fn has_octet_defaults(self, as_written: bool) -> bool {
        match self {
            Self::AsWritten => as_written,
            #[cfg(feature = "server")]
            known => known == Self::JacOrb,
        }
    }

    pub(super) fn is_standard(self) -> bool {
        !self.has_octet_defaults(true)
    }
}

/// Whether no padding can make the label of a default suit both kinds of reader.
pub(super) fn default_label_differs(discriminator: &Kind) -> bool {
    matches!(discriminator, Kind::LongLong | Kind::ULongLong | Kind::WChar)
}

/// Whether a Java ORB, which reads one octet for the label of a union's default, would lose its place.
/// It keeps it, and so does every other ORB, if the TypeCode before the label is padded to 4.
pub(super) fn default_label_needs_padding(discriminator: &Kind, phase: usize) -> bool {
    match discriminator {
        Kind::Long | Kind::ULong | Kind::Enum { .. } => !phase.is_multiple_of(4),
        Kind::Short | Kind::UShort => phase % 4 == 3,
        _ => false,
    }
}
