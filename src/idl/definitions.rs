//! Modules, constants, and the choice among all kinds of definition.

use super::expression::{self, Constant};
use super::lexer::{Class, Cursor};
use super::names::{GLOBAL, Meaning, id_text, identifier};
use super::parser::{Parser, unnamed};
use super::{Place, Result};
use crate::data::integer_range;
use crate::model::{Kind, TypeId};

const TK_NATIVE: u32 = 31;

impl Parser {
    /// What a file or a module may hold.
    pub fn definition(&mut self) -> Result<()> {
        if self.cursor.accept("module") {
            self.module()?;
        } else if self.cursor.accept("import") {
            // What it names must come from a file that is included or listed.
            while !self.cursor.peek().is(";") && !self.cursor.at_end() {
                self.cursor.take();
            }
        } else if !self.cursor.peek().is(";") && !self.declaration()? && !self.interface_or_value()? {
            return Err(self.cursor.expected("a definition"));
        }
        self.cursor.expect(";")
    }

    /// Reads what an interface may hold too, if that is next.
    pub fn declaration(&mut self) -> Result<bool> {
        let word = self.cursor.peek().text.clone();
        // With `(` two tokens on, a later keyword is the name of an operation's result.
        let is_keyword = !self.cursor.ahead(2).is("(");
        match &*word {
            "struct" | "union" | "enum" | "exception" => return self.constructed_type().map(|_| true),
            "typedef" | "const" => {}
            "native" | "typeid" | "typeprefix" if is_keyword => {}
            _ => return Ok(false),
        }
        self.cursor.take();
        match &*word {
            "typedef" => self.typedef()?,
            "const" => self.constant_definition()?,
            "native" => {
                let (place, name) = (self.place(), identifier(&mut self.cursor)?);
                self.declare_type(name, place, Kind::Interface { tc_kind: TK_NATIVE, name: unnamed() })?;
            }
            _ => {
                let is_global = self.cursor.ahead(1).class == Class::Quoted && self.cursor.accept("::");
                let named = if is_global { GLOBAL } else { self.names.resolve(&mut self.cursor, true)? };
                let (text, named) = (Some(id_text(&mut self.cursor)?), &mut self.names.all[named]);
                *(if &*word == "typeid" { &mut named.stated_id } else { &mut named.type_prefix }) = text;
            }
        }
        Ok(true)
    }

    fn module(&mut self) -> Result<()> {
        let (place, name) = (self.place(), identifier(&mut self.cursor)?);
        let scope = match self.names.own(&name) {
            Some(reopened) if self.names.all[reopened].meaning == Meaning::Module => reopened,
            _ => self.declare(name, place, Meaning::Module)?,
        };
        self.within(scope, |parser| parser.block(Self::definition))
    }

    fn constant_definition(&mut self) -> Result<()> {
        let is_fixed = !self.cursor.ahead(1).is("<") && self.cursor.accept("fixed");
        let ty =
            if is_fixed { self.add_part(Kind::Fixed { digits: 31, scale: 0 }) } else { self.type_spec()? };
        let (place, name) = (self.place(), identifier(&mut self.cursor)?);
        self.cursor.expect("=")?;
        let value = self.constant_of(ty)?;
        self.declare(name, place, Meaning::Constant(value)).map(drop)
    }

    pub fn constant(&mut self, unsigned_max: Option<i128>) -> Result<(Place, Constant)> {
        let named = |cursor: &mut Cursor| {
            let place = cursor.peek().place.clone();
            let found = &self.names.all[self.names.resolve(cursor, false)?];
            match &found.meaning {
                Meaning::Constant(value) => Ok(value.clone()),
                _ => Err(place.error(format!("{} is not a constant", found.name))),
            }
        };
        let place = self.cursor.peek().place.clone();
        Ok((place, expression::constant(&mut self.cursor, &named, unsigned_max)?))
    }

    /// Reads an expression whose value must be of this type.
    pub fn constant_of(&mut self, ty: TypeId) -> Result<Constant> {
        let range = integer_range(self.resolve(ty).1);
        let (place, value) = self.constant(range.filter(|(least, _)| *least == 0).map(|(_, most)| most))?;
        let (id, kind) = self.resolve(ty);
        let fits = match (kind, &value) {
            (
                Kind::Float | Kind::Double | Kind::LongDouble | Kind::Fixed { .. },
                Constant::Integer(_) | Constant::Real(_),
            )
            | (Kind::Boolean, Constant::Boolean(_))
            | (Kind::String { .. } | Kind::WString { .. }, Constant::Text(_)) => true,
            (_, Constant::Integer(integer)) => {
                range.is_some_and(|(least, most)| (least..=most).contains(integer))
            }
            (Kind::Char, &Constant::Character(letter)) => letter <= '\u{ff}',
            (Kind::WChar, &Constant::Character(letter)) => letter < char::REPLACEMENT_CHARACTER,
            (_, &Constant::Enumerator(of, _)) => of == id,
            _ => false,
        };
        if fits { Ok(value) } else { Err(place.error("the value does not fit its type")) }
    }
}
