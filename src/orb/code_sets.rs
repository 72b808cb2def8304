//! How the two ends agree on code sets.

use crate::cdr::{self, Reader, Writer};
use crate::model::{CharSet, Encoding};

const LATIN_1: u32 = 0x0001_0001;
const LATIN_9: u32 = 0x0001_000f;
const ASCII: u32 = 0x0001_0020;
const UTF_8: u32 = 0x0501_0001;
const UCS_2: u32 = 0x0001_0100;
const UTF_16: u32 = 0x0001_0109;
/// Stands where a peer has no code set, usually for wide text.
const NONE: u32 = 0;

/// The id of the service context in which a client announces its choice.
pub(super) const CONTEXT_ID: u32 = 1;

pub(crate) fn code_set_name(id: u32) -> String {
    match id {
        LATIN_1 => "ISO-8859-1".into(),
        LATIN_9 => "ISO-8859-15".into(),
        ASCII => "ASCII".into(),
        UTF_8 => "UTF-8".into(),
        UCS_2 => "UCS-2".into(),
        UTF_16 => "UTF-16".into(),
        NONE => "none".into(),
        other => format!("{other:#010x}"),
    }
}

/// What a reference says that its server can use: the native code set, then those it converts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CodeSetOffer {
    pub narrow: Vec<u32>,
    pub wide: Vec<u32>,
}

impl CodeSetOffer {
    pub fn ours() -> Self {
        Self { narrow: vec![UTF_8, LATIN_1, LATIN_9], wide: vec![UTF_16] }
    }

    pub(super) fn read(component: &mut Reader<'_>) -> cdr::Result<Self> {
        let mut list =
            || Ok::<_, cdr::Error>([vec![component.u32()?], component.sequence(4, Reader::u32)?].concat());
        Ok(Self { narrow: list()?, wide: list()? })
    }

    pub(super) fn write(&self, out: &mut Writer) {
        for list in [&self.narrow, &self.wide] {
            let (native, conversions) = list.split_first().unwrap_or((&NONE, &[]));
            out.u32(*native);
            out.count(conversions.len());
            conversions.iter().for_each(|&id| out.u32(id));
        }
    }

    /// Prefers the server's native set, so that text it cannot hold is caught here and not raised there.
    pub(super) fn choose(&self) -> CodeSets {
        let pick = |offered: &[u32], known: [u32; 2]| {
            let native = offered.first().copied().filter(|native| known.contains(native));
            native.or_else(|| known.into_iter().find(|id| offered.contains(id)))
        };
        let has_wide = self.wide.iter().any(|&id| id != NONE);
        CodeSets {
            narrow: pick(&self.narrow, [UTF_8, LATIN_1]).unwrap_or(UTF_8),
            wide: pick(&self.wide, [UTF_16, UCS_2]).unwrap_or(if has_wide { UTF_16 } else { NONE }),
        }
    }

    /// The other of UTF-8 and Latin-1, if the server offers both: for text that the first choice cannot hold.
    pub(super) fn second_choice(&self) -> Option<CodeSets> {
        let first = self.choose();
        let narrow = if first.narrow == UTF_8 { LATIN_1 } else { UTF_8 };
        self.narrow.contains(&narrow).then_some(CodeSets { narrow, ..first })
    }
}

/// A client's choice, which holds for the life of its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct CodeSets {
    narrow: u32,
    wide: u32,
}

impl CodeSets {
    pub fn read(context: &[u8]) -> cdr::Result<Self> {
        let mut context = Reader::encapsulated(context, Encoding::NATIVE)?;
        Ok(Self { narrow: context.u32()?, wide: context.u32()? })
    }

    pub fn write_context(self, out: &mut Writer) {
        out.u32(CONTEXT_ID);
        out.encapsulation(|out| {
            out.u32(self.narrow);
            out.u32(self.wide);
        });
    }

    /// `None` for a code set that we do not know.
    pub fn chars(self) -> Option<CharSet> {
        match self.narrow {
            UTF_8 => Some(CharSet::Utf8),
            LATIN_1 | ASCII | NONE => Some(CharSet::Latin1),
            LATIN_9 => Some(CharSet::Latin9),
            _ => None,
        }
    }

    pub fn has_wide_text(self) -> bool {
        self.wide != NONE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(narrow: &[u32], wide: &[u32]) -> (u32, u32) {
        let chosen = CodeSetOffer { narrow: narrow.into(), wide: wide.into() }.choose();
        (chosen.narrow, chosen.wide)
    }

    #[test]
    fn the_servers_native_set_comes_first_then_ours_then_the_fallback() {
        assert_eq!(choice(&[LATIN_1, UTF_8], &[UTF_16]), (LATIN_1, UTF_16));
        assert_eq!(choice(&[0x0001_000f, LATIN_1, UTF_8], &[0x0001_0106, UCS_2]), (UTF_8, UCS_2));
        assert_eq!(choice(&[ASCII, LATIN_1], &[NONE]), (LATIN_1, NONE));
        assert_eq!(choice(&[0x0001_000f], &[0x0001_0106]), (UTF_8, UTF_16));
    }
}
