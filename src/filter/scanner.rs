//! Takes the tokens of a constraint as the parser asks for them, since a dot reads differently in a path.

use super::syntax::{Literal, MAX_LENGTH, Span, Special};

const KEYWORDS: [&str; 8] = ["and", "or", "not", "in", "exist", "default", "true", "false"];
const SPECIALS: [(&str, Special); 4] = [
    ("_length", Special::Length),
    ("_d", Special::Discriminator),
    ("_type_id", Special::TypeId),
    ("_repos_id", Special::RepositoryId),
];
const FOUND_CHARACTERS: usize = 20;

pub(super) type Result<T> = std::result::Result<T, SyntaxError>;

/// Why a constraint was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected} at character {position}, but found {}", show(found))]
pub(crate) struct SyntaxError {
    /// In characters, from 1.
    pub position: usize,
    pub expected: String,
    /// The start of the text there.
    pub found: String,
}

fn show(found: &str) -> String {
    if found.is_empty() { "the end".into() } else { format!("`{found}`") }
}

#[derive(Clone, Copy)]
pub(super) struct Scanner<'t> {
    text: &'t str,
    /// Just after the last token.
    end: usize,
}

impl<'t> Scanner<'t> {
    pub fn new(text: &'t str) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            let end = text.floor_char_boundary(MAX_LENGTH);
            return Err(Self { text, end }.expected(format!("at most {MAX_LENGTH} bytes")));
        }
        Ok(Self { text, end: 0 })
    }

    /// From the next token on.
    fn rest(&self) -> &'t str {
        self.text[self.end..].trim_ascii_start()
    }

    /// Where the next token starts.
    pub fn start(&self) -> usize {
        self.text.len() - self.rest().len()
    }

    pub fn span_from(&self, start: usize) -> Span {
        Span { start: start as u32, end: self.end as u32 }
    }

    pub fn is_done(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn expected(&self, what: impl Into<String>) -> SyntaxError {
        SyntaxError {
            position: self.text[..self.start()].chars().count() + 1,
            expected: what.into(),
            found: self.rest().chars().take(FOUND_CHARACTERS).collect(),
        }
    }

    fn take(&mut self, length: usize) -> &'t str {
        let start = self.start();
        self.end = start + length;
        &self.text[start..self.end]
    }

    pub fn symbol(&mut self, symbol: &str) -> bool {
        self.rest().starts_with(symbol) && self.take(symbol.len()) == symbol
    }

    pub fn close(&mut self, symbol: &str) -> Result<()> {
        if self.symbol(symbol) { Ok(()) } else { Err(self.expected(format!("`{symbol}`"))) }
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        let found = word(self.rest()).eq_ignore_ascii_case(keyword);
        if found {
            self.take(keyword.len());
        }
        found
    }

    pub fn special(&mut self) -> Option<Special> {
        let (name, special) = SPECIALS.into_iter().find(|(name, _)| *name == word(self.rest()))?;
        self.take(name.len());
        Some(special)
    }

    /// A keyword that touches the token before it is a name, if `after_path_symbol`.
    pub fn name(&mut self, after_path_symbol: bool) -> Option<Box<str>> {
        let escaped = self.rest().strip_prefix('\\');
        let name = word(escaped.unwrap_or(self.rest()));
        let is_keyword = KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(name));
        let reserved = SPECIALS.iter().any(|(special, _)| *special == name)
            || is_keyword && !(after_path_symbol && self.start() == self.end);
        if name.is_empty() || reserved && escaped.is_none() {
            return None;
        }
        self.take(name.len() + usize::from(escaped.is_some()));
        Some(name.into())
    }

    pub fn boolean(&mut self) -> Option<bool> {
        [("true", true), ("false", false)]
            .into_iter()
            .find(|(word, _)| self.keyword(word))
            .map(|(_, value)| value)
    }

    pub fn integer(&mut self) -> Result<Option<u64>> {
        let length = digits(self.rest());
        if length == 0 {
            return Ok(None);
        }
        let integer =
            self.rest()[..length].parse().map_err(|_| self.expected("an integer of at most 64 bits"))?;
        self.take(length);
        Ok(Some(integer))
    }

    pub fn number(&mut self) -> Result<Option<Literal>> {
        let rest = self.rest();
        let whole = digits(rest);
        let mut length = whole + rest[whole..].strip_prefix('.').map_or(0, |fraction| 1 + digits(fraction));
        if length == 0 || &rest[..length] == "." {
            return Ok(None);
        }
        if let Some(exponent) = rest[length..].strip_prefix(['e', 'E']) {
            let unsigned = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            if digits(unsigned) > 0 {
                length = rest.len() - unsigned.len() + digits(unsigned);
            }
        }
        if length == whole {
            return Ok(self.integer()?.map(|integer| Literal::Integer(integer.into())));
        }
        let float = rest[..length].parse().ok().filter(|float: &f64| float.is_finite());
        let float = float.ok_or_else(|| self.expected("a number within the range of a double"))?;
        self.take(length);
        Ok(Some(Literal::Float(float)))
    }

    pub fn string(&mut self) -> Result<Option<Box<str>>> {
        let Some(quoted) = self.rest().strip_prefix('\'') else { return Ok(None) };
        let mut text = String::new();
        let mut characters = quoted.chars();
        while let Some(character) = characters.next() {
            text.extend(match character {
                '\'' => {
                    self.take(1 + quoted.len() - characters.as_str().len());
                    return Ok(Some(text.into()));
                }
                '\\' => characters.next().map(unescape),
                _ => Some(character),
            });
        }
        Err(self.expected("a string that ends with `'`"))
    }
}

fn unescape(character: char) -> char {
    match character {
        'n' => '\n',
        't' => '\t',
        other => other,
    }
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn word(text: &str) -> &str {
    if !text.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        return "";
    }
    text.split(|next: char| !next.is_alphanumeric() && next != '_').next().unwrap_or_default()
}
