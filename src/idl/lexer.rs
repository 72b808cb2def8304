//! Splits a file into the tokens of IDL and of its preprocessor.

use std::sync::Arc;

use super::{Place, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    Number,
    /// A string or a character, with its quotes and escapes as written.
    Quoted,
    /// Anything else, so that text under `#if 0` cannot fail.
    Symbol,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub class: Class,
    pub text: Arc<str>,
    pub place: Place,
    pub starts_line: bool,
    pub follows_space: bool,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    /// The text of a string or a character, with its escapes resolved.
    pub fn unquoted(&self) -> Result<String> {
        let quoted = self.text.strip_prefix('L').unwrap_or(&self.text);
        let mut rest = &quoted[1..quoted.len() - 1];
        let mut text = String::new();
        while let Some((before, escape)) = rest.split_once('\\') {
            let (letter, length) =
                escaped(escape).ok_or_else(|| self.place.error("an escape is not valid"))?;
            text.push_str(before);
            text.push(letter);
            rest = &escape[length..];
        }
        Ok(text + rest)
    }
}

/// The character for what follows a backslash, and the bytes that it took.
fn escaped(text: &str) -> Option<(char, usize)> {
    let number = |skip: usize, radix, most| {
        let digits = text[skip..].chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        Some((char::from_u32(u32::from_str_radix(&text[skip..skip + digits], radix).ok()?)?, skip + digits))
    };
    match text.chars().next()? {
        'x' => number(1, 16, 2),
        'u' => number(1, 16, 4),
        '0'..='7' => number(0, 8, 3),
        letter => {
            let control = "abtnvfr".find(letter).map(|index| char::from(7 + index as u8));
            Some((control.unwrap_or(letter), letter.len_utf8()))
        }
    }
}

const PAIRS: [&str; 10] = ["::", "<<", ">>", "##", "&&", "||", "==", "!=", "<=", ">="];

pub(super) fn tokens(file: &Arc<str>, text: &str) -> Result<Vec<Token>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut line, mut tokens) = (text.as_str(), 1, Vec::<Token>::new());
    let (mut starts_line, mut follows_space) = (true, true);
    // Where a quote is not closed, no later one on its line is searched for again.
    let mut unclosed_on = 0;
    while let Some(first) = rest.chars().next() {
        let place = || Place { file: file.clone(), line };
        let (class, length) = match first {
            '\\' if rest[1..].trim_start_matches([' ', '\t']).starts_with('\n') => {
                (None, rest.find('\n').unwrap_or_default() + 1)
            }
            '/' if rest.starts_with("//") => (None, rest.find('\n').unwrap_or(rest.len())),
            '/' if rest.starts_with("/*") => {
                (None, rest[2..].find("*/").ok_or_else(|| place().error("the comment has no end"))? + 4)
            }
            // Joined files have a byte-order mark in their middle, and DOS ends a file with Control-Z.
            _ if first.is_whitespace() || matches!(first, '\u{feff}' | '\u{1a}') => (None, first.len_utf8()),
            _ if unclosed_on != line && rest.strip_prefix('L').unwrap_or(rest).starts_with(['"', '\'']) => {
                match quoted_length(rest) {
                    Some(length) => (Some(Class::Quoted), length),
                    None => {
                        unclosed_on = line;
                        continue;
                    }
                }
            }
            'a'..='z' | 'A'..='Z' | '_' => (Some(Class::Word), rest.bytes().take_while(is_in_word).count()),
            _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|digit: char| digit.is_ascii_digit()) => {
                (Some(Class::Number), number_length(rest))
            }
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (Some(Class::Symbol), 2),
            _ => (Some(Class::Symbol), first.len_utf8()),
        };
        let (taken, after) = rest.split_at(length);
        if let Some(class) = class {
            tokens.push(Token { class, text: taken.into(), place: place(), starts_line, follows_space });
        }
        (starts_line, follows_space) = (class.is_none() && (starts_line || first == '\n'), class.is_none());
        line += taken.bytes().filter(|&byte| byte == b'\n').count() as u32;
        rest = after;
    }
    Ok(tokens)
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

fn quoted_length(text: &str) -> Option<usize> {
    let (bytes, start) = (text.as_bytes(), usize::from(text.starts_with('L')));
    let mut at = start + 1;
    while *bytes.get(at).filter(|&&byte| byte != b'\n')? != bytes[start] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

fn number_length(text: &str) -> usize {
    let (bytes, is_hex) = (text.as_bytes(), text.starts_with("0x") || text.starts_with("0X"));
    let belongs = |&at: &usize| match bytes[at] {
        b'+' | b'-' => !is_hex && matches!(bytes[at - 1], b'e' | b'E'),
        byte => byte == b'.' || is_in_word(&byte),
    };
    1 + (1..bytes.len()).take_while(belongs).count()
}

/// Tokens as they were written, with one space for each gap.
pub(super) fn spelling(tokens: &[Token]) -> String {
    let parts = tokens.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, &token.text]);
    parts.collect::<String>().trim_start().to_owned()
}

/// Reads tokens in order.
pub(super) struct Cursor {
    tokens: Vec<Token>,
    pub position: usize,
    /// Stands after the last token.
    end: Token,
}

impl Cursor {
    /// `place` serves if there are no tokens.
    pub fn new(tokens: Vec<Token>, place: Place) -> Self {
        let place = tokens.last().map_or(place, |last| last.place.clone());
        let end =
            Token { class: Class::Symbol, text: "".into(), place, starts_line: true, follows_space: true };
        Self { tokens, position: 0, end }
    }

    pub fn peek(&self) -> &Token {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> &Token {
        self.tokens.get(self.position + distance).unwrap_or(&self.end)
    }

    pub fn at_end(&self) -> bool {
        self.position >= self.tokens.len()
    }

    pub fn take(&mut self) -> Token {
        let token = self.peek().clone();
        self.position += 1;
        token
    }

    pub fn accept(&mut self, text: &str) -> bool {
        let found = self.peek().is(text);
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        // Two templates may close at once.
        if text == ">" && self.peek().is(">>") {
            self.tokens[self.position].text = ">".into();
            return Ok(());
        }
        if self.accept(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expected(&self, what: &str) -> super::Error {
        let Token { text, place, .. } = self.peek();
        if self.at_end() {
            return place.error(format!("expected {what}, found the end"));
        }
        let found: String = text.chars().take(60).flat_map(|letter| letter.escape_debug()).collect();
        place.error(format!("expected {what}, found `{}`", found.replace("\\\"", "\"").replace("\\'", "'")))
    }

    /// One string, or several in a row.
    pub fn string(&mut self) -> Result<String> {
        let is_string = |token: &Token| token.class == Class::Quoted && token.text.ends_with('"');
        if !is_string(self.peek()) {
            return Err(self.expected("a string"));
        }
        let mut text = String::new();
        while is_string(self.peek()) {
            text += &self.take().unquoted()?;
        }
        Ok(text)
    }
}
