//! `CosNaming::Name`, and its text form `context/id.kind`.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::Deserialize;

use crate::cdr::{self, Reader, Writer};
use crate::corba::marshal::{read_string_pairs, write_string_pairs};

/// Each takes far more memory than the two bytes of text that can make it.
const MAX_COMPONENTS: usize = 256;

/// An id and a kind.
pub(super) type Component = (String, String);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Name(pub(super) Vec<Component>);

impl Name {
    /// A name of one component, whatever characters it has.
    pub fn simple(id: &str, kind: &str) -> Self {
        Self(vec![(id.to_owned(), kind.to_owned())])
    }

    pub(super) fn read(input: &mut Reader<'_>) -> cdr::Result<Self> {
        if input.clone().count(1)? > MAX_COMPONENTS {
            return Err(cdr::Error::Limit("a name has more than 256 components"));
        }
        read_string_pairs(input).map(Self)
    }

    pub(super) fn write(&self, out: &mut Writer) -> cdr::Result<()> {
        write_components(out, &self.0)
    }
}

pub(super) fn write_components(out: &mut Writer, components: &[Component]) -> cdr::Result<()> {
    write_string_pairs(out, components.iter().map(|(id, kind)| (id, kind)))
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a name of the form CONTEXT/ID.KIND");
        let (mut components, mut id, mut kind) = (Vec::new(), String::new(), None::<String>);
        let mut letters = text.chars();
        loop {
            let letter = match letters.next() {
                end @ (None | Some('/')) => {
                    // Only a lone dot stands for an empty id and kind.
                    if kind.as_ref().map_or(id.is_empty(), |kind| kind.is_empty() && !id.is_empty()) {
                        return Err(malformed());
                    }
                    components.push((std::mem::take(&mut id), kind.take().unwrap_or_default()));
                    match end {
                        None => return Ok(Self(components)),
                        Some(_) if components.len() < MAX_COMPONENTS => continue,
                        Some(_) => return Err(format!("a name has at most {MAX_COMPONENTS} components")),
                    }
                }
                Some('.') if kind.is_some() => return Err(malformed()),
                Some('.') => {
                    kind = Some(String::new());
                    continue;
                }
                Some('\\') => letters.next().filter(|&next| is_special(next)).ok_or_else(malformed)?,
                Some(letter) => letter,
            };
            kind.as_mut().unwrap_or(&mut id).push(letter);
        }
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (id, kind)) in self.0.iter().enumerate() {
            if index > 0 {
                out.write_char('/')?;
            }
            write_escaped(out, id)?;
            if id.is_empty() || !kind.is_empty() {
                out.write_char('.')?;
                write_escaped(out, kind)?;
            }
        }
        Ok(())
    }
}

fn is_special(letter: char) -> bool {
    matches!(letter, '/' | '.' | '\\')
}

fn write_escaped(out: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let escape = |letter| is_special(letter).then_some('\\').into_iter().chain([letter]);
    text.chars().flat_map(escape).try_for_each(|letter| out.write_char(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_back_as_they_are_written() {
        for (text, expected) in [
            ("a", &[("a", "")][..]),
            ("a.b/c@d.channels", &[("a", "b"), ("c@d", "channels")]),
            ("a/./.k", &[("a", ""), ("", ""), ("", "k")]),
            (r"x\/y\.z.\\", &[("x/y.z", "\\")]),
        ] {
            let name: Name = text.parse().unwrap();
            let found: Vec<_> = name.0.iter().map(|(id, kind)| (id.as_str(), kind.as_str())).collect();
            assert_eq!((&found[..], name.to_string().as_str()), (expected, text));
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        for text in ["", "/a", "a/", "a//b", "a.", "a.b.c", "a\\", "a\\b"] {
            assert!(text.parse::<Name>().is_err(), "{text}");
        }
    }
}
