//! Follows includes and conditions, and leaves tokens for the parser.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::expression::{self, Constant};
use super::lexer::{self, Class, Cursor, Token};
use super::macros::Macros;
use super::{Error, MAX_IDL_NESTING, Place, Result, Sources, standard};

const MAX_IDL_FILE_BYTES: u64 = 4 << 20;

/// What the parser must know besides tokens, since it bears on repository ids.
pub(super) enum Marker {
    FileStart,
    FileEnd,
    Pragma(Cursor),
}

#[derive(Default)]
pub(super) struct Preprocessed {
    pub tokens: Vec<Token>,
    /// Each with the index of the token that follows it.
    pub markers: Vec<(usize, Marker)>,
}

#[derive(Default)]
struct Preprocessor<'s> {
    /// `None` where only the standard files may be included.
    folders: Option<&'s [PathBuf]>,
    macros: Macros,
    /// Files without guards are common, and so are several that include the same one.
    seen: HashSet<PathBuf>,
    depth: usize,
    out: Preprocessed,
}

/// An open `#if`.
struct Condition {
    place: Place,
    is_active: bool,
    /// No later branch is taken.
    is_settled: bool,
}

pub(super) fn read_files(sources: &Sources) -> Result<Preprocessed> {
    let mut preprocessor = Preprocessor { folders: Some(&sources.include), ..Preprocessor::default() };
    for definition in &sources.define {
        let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
        let place = Place { file: format!("the definition {definition:?}").into(), line: 1 };
        preprocessor.macros.define(&lexer::tokens(&place.file, &format!("{name} {value}"))?, &place)?;
    }
    for file in &sources.files {
        preprocessor.file(file, &Error)?;
    }
    Ok(preprocessor.out)
}

pub(super) fn read_text(name: &str, text: &str) -> Result<Preprocessed> {
    let mut preprocessor = Preprocessor::default();
    preprocessor.text(name, text, None)?;
    Ok(preprocessor.out)
}

impl Preprocessor<'_> {
    fn file(&mut self, path: &Path, error: &dyn Fn(String) -> Error) -> Result<()> {
        let unreadable = |cause: std::io::Error| error(format!("cannot read {}: {cause}", path.display()));
        if !self.seen.insert(path.canonicalize().map_err(unreadable)?) {
            return Ok(());
        }
        let mut bytes = Vec::new();
        let file = std::fs::File::open(path).map_err(unreadable)?;
        if file.take(MAX_IDL_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64
            > MAX_IDL_FILE_BYTES
        {
            return Err(error(format!("{} is larger than {MAX_IDL_FILE_BYTES} bytes", path.display())));
        }
        // Comments come in every code page. A letter that is lost elsewhere is refused where it stands.
        self.text(&path.to_string_lossy(), &encoding_rs::UTF_8.decode(&bytes).0, path.parent())
    }

    fn text(&mut self, name: &str, text: &str, folder: Option<&Path>) -> Result<()> {
        let tokens = lexer::tokens(&name.into(), text)?;
        self.mark(Marker::FileStart);
        let (mut rest, mut conditions) = (&tokens[..], Vec::<Condition>::new());
        let is_directive = |token: &Token| token.starts_line && token.is("#");
        while let Some(first) = rest.first() {
            let ends =
                |token: &Token| if is_directive(first) { token.starts_line } else { is_directive(token) };
            let (part, after) = rest.split_at(1 + rest[1..].iter().take_while(|token| !ends(token)).count());
            let is_active = conditions.last().is_none_or(|condition| condition.is_active);
            match part {
                [_, name, operands @ ..] if is_directive(first) => {
                    let was_condition = self.condition(name, operands, &mut conditions, is_active)?;
                    if !was_condition && is_active {
                        self.directive(name, operands, folder)?;
                    }
                }
                _ if is_active && !is_directive(first) => {
                    self.macros.expand(part, 0, &mut self.out.tokens)?
                }
                _ => {}
            }
            rest = after;
        }
        self.mark(Marker::FileEnd);
        conditions.pop().map_or(Ok(()), |open| Err(open.place.error("this #if has no #endif")))
    }

    fn mark(&mut self, marker: Marker) {
        self.out.markers.push((self.out.tokens.len(), marker));
    }

    /// Returns whether the directive is one of the conditionals.
    fn condition(
        &mut self,
        name: &Token,
        operands: &[Token],
        open: &mut Vec<Condition>,
        is_active: bool,
    ) -> Result<bool> {
        let mut condition = match &*name.text {
            "if" | "ifdef" | "ifndef" => {
                Condition { place: name.place.clone(), is_active: false, is_settled: !is_active }
            }
            "elif" | "else" | "endif" => {
                open.pop().ok_or_else(|| name.place.error(format!("this #{} has no #if", name.text)))?
            }
            _ => return Ok(false),
        };
        condition.is_active = match (&*name.text, operands.first()) {
            ("endif", _) => return Ok(true),
            _ if condition.is_settled => false,
            ("else", _) => true,
            ("ifdef", Some(operand)) => self.macros.is_defined(&operand.text),
            ("ifndef", Some(operand)) => !self.macros.is_defined(&operand.text),
            _ => self.holds(operands, &name.place)?,
        };
        condition.is_settled |= condition.is_active;
        open.push(condition);
        Ok(true)
    }

    fn holds(&mut self, mut operands: &[Token], place: &Place) -> Result<bool> {
        let mut resolved = Vec::new();
        while let [token, rest @ ..] = operands {
            let (name, after) = match rest {
                [open, name, close, after @ ..] if token.is("defined") && open.is("(") && close.is(")") => {
                    (Some(name), after)
                }
                [name, after @ ..] if token.is("defined") => (Some(name), after),
                _ => (None, rest),
            };
            let truth = name.map(|name| u8::from(self.macros.is_defined(&name.text)).to_string().into());
            resolved.push(
                truth.map_or_else(
                    || token.clone(),
                    |text| Token { class: Class::Number, text, ..token.clone() },
                ),
            );
            operands = after;
        }
        let mut cursor = Cursor::new(self.expanded(&resolved)?, place.clone());
        let value = expression::condition(&mut cursor)?;
        if !cursor.at_end() {
            return Err(cursor.expected("the end of the condition"));
        }
        Ok(value != Constant::Integer(0))
    }

    fn expanded(&mut self, tokens: &[Token]) -> Result<Vec<Token>> {
        let mut out = Vec::new();
        self.macros.expand(tokens, 0, &mut out).map(|()| out)
    }

    fn directive(&mut self, name: &Token, operands: &[Token], folder: Option<&Path>) -> Result<()> {
        match (&*name.text, operands) {
            ("include", _) => self.include(operands, &name.place, folder)?,
            ("define", _) => self.macros.define(operands, &name.place)?,
            ("undef", [operand, ..]) => self.macros.undefine(&operand.text),
            ("error", _) => {
                return Err(name.place.error(format!("#error {}", lexer::spelling(operands).escape_debug())));
            }
            ("pragma", [which, rest @ ..]) if ["prefix", "ID", "version"].contains(&&*which.text) => {
                let tokens = [vec![which.clone()], self.expanded(rest)?].concat();
                self.mark(Marker::Pragma(Cursor::new(tokens, name.place.clone())));
            }
            // Other pragmas are for one compiler's stubs. A number is the line mark of another preprocessor.
            ("pragma" | "line" | "warning" | "ident", _) => {}
            _ if name.class == Class::Number => {}
            _ => return Err(name.place.error(format!("#{} is not a directive", name.text.escape_debug()))),
        }
        Ok(())
    }

    fn include(&mut self, operands: &[Token], place: &Place, own_folder: Option<&Path>) -> Result<()> {
        let is_macro = operands.first().is_some_and(|first| first.class == Class::Word);
        let written =
            if is_macro { lexer::spelling(&self.expanded(operands)?) } else { lexer::spelling(operands) };
        let between = |open, close| Some(written.strip_prefix(open)?.split_once(close)?.0.replace('\\', "/"));
        let name = between('"', '"').or_else(|| between('<', '>'));
        let name = name.ok_or_else(|| place.error("#include needs a name, in quotes or in < >"))?;
        if self.depth == MAX_IDL_NESTING {
            return Err(place.error(format!("includes are nested more than {MAX_IDL_NESTING} deep")));
        }
        let mut folders: Vec<_> = self.folders.into_iter().flatten().map(PathBuf::as_path).collect();
        if let Some(own) = own_folder {
            folders.insert(if written.starts_with('"') { 0 } else { folders.len() }, own);
        }
        self.depth += 1;
        if let Some(path) = folders.iter().map(|folder| folder.join(&name)).find(|path| path.is_file()) {
            self.file(&path, &|cause| place.error(cause))?;
        } else if let Some((name, text)) = standard::file(&name) {
            if self.seen.insert(name.into()) {
                self.text(name, text, None)?;
            }
        } else {
            return Err(place.error(format!("cannot find {name:?}; add its folder to those to include")));
        }
        self.depth -= 1;
        Ok(())
    }
}
