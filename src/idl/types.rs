//! Basic, template and constructed types.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::expression::{BOUND, Constant};
use super::names::{Meaning, identifier};
use super::parser::{Parser, unnamed};
use super::{Place, Result};
use crate::data::{integer_range, parse_type};
use crate::model::{Case, Kind, Member, TypeId, TypeName, UnionType, ValueType};

/// As many as the service takes in a TypeCode.
const MAX_ALIASES: usize = 32;

/// The longest first.
#[rustfmt::skip]
const BASIC: [&str; 16] = [
    "unsigned long long", "unsigned long", "unsigned short", "long long", "long double", "long", "short", "float",
    "double", "boolean", "char", "wchar", "octet", "any", "string", "wstring",
];

pub(super) fn value_type(tc_kind: u32, name: TypeName) -> ValueType {
    ValueType { tc_kind, name, modifier: 0, base: TypeId::NULL, members: Vec::new() }
}

impl Parser {
    pub fn type_spec(&mut self) -> Result<TypeId> {
        let word = self.cursor.peek().text.clone();
        if self.cursor.ahead(1).is("<") && ["sequence", "string", "wstring", "fixed"].contains(&&*word) {
            return self.nested(Self::template);
        }
        let is_next =
            |name: &&str| name.split(' ').enumerate().all(|(at, word)| self.cursor.ahead(at).is(word));
        if let Some(name) = BASIC.into_iter().find(is_next) {
            self.cursor.position += name.split(' ').count();
            return Ok(parse_type(name, &|_| None).map_or(TypeId::NULL, |ty| ty.root()));
        }
        if self.cursor.peek().is("CORBA")
            && self.cursor.ahead(1).is("::")
            && self.cursor.ahead(2).is("Object")
        {
            self.cursor.position += 2;
        }
        let corba = |name| TypeName::idl(&format!("omg.org/CORBA/{name}"));
        match &*word {
            "struct" | "union" | "enum" => self.constructed_type(),
            _ if self.cursor.accept("Object") => {
                Ok(self.add_part(Kind::Interface { tc_kind: 14, name: corba("Object") }))
            }
            _ if self.cursor.accept("ValueBase") => {
                Ok(self.add_part(Kind::Value(Box::new(value_type(29, corba("ValueBase"))))))
            }
            _ => self.named_type(),
        }
    }

    pub fn named_type(&mut self) -> Result<TypeId> {
        let place = self.place();
        let found = &self.names.all[self.names.resolve(&mut self.cursor, false)?];
        match found.meaning {
            Meaning::Type(id) => Ok(id),
            _ => Err(place.error(format!("{} is not a type", found.name))),
        }
    }

    fn template(&mut self) -> Result<TypeId> {
        let word = self.cursor.take().text;
        self.cursor.expect("<")?;
        let kind = match &*word {
            "string" => Kind::String { bound: self.size(1..=u32::MAX)? },
            "wstring" => Kind::WString { bound: self.size(1..=u32::MAX)? },
            "fixed" => {
                let digits = self.size(1..=31)?;
                self.cursor.expect(",")?;
                Kind::Fixed { digits: digits as u16, scale: self.size(0..=digits)? as i16 }
            }
            _ => {
                let element = self.type_spec()?;
                Kind::Sequence {
                    element,
                    bound: if self.cursor.accept(",") { self.size(1..=u32::MAX)? } else { 0 },
                }
            }
        };
        self.cursor.expect(">")?;
        Ok(self.add_part(kind))
    }

    fn size(&mut self, range: RangeInclusive<u32>) -> Result<u32> {
        let found = self.constant(Some(BOUND))?;
        checked_size(found, range)
    }

    /// Reads a name and any dimensions, for a member or an alias of the type `ty`.
    fn declarator(&mut self, ty: TypeId) -> Result<(Place, Member)> {
        let (place, name) = (self.place(), identifier(&mut self.cursor)?);
        let mut lengths = Vec::new();
        while self.cursor.accept("[") {
            lengths.push(checked_size(self.constant(Some(u32::MAX.into()))?, 1..=u32::MAX)?);
            self.cursor.expect("]")?;
        }
        if let (id, Kind::Struct { .. } | Kind::Union(_) | Kind::Exception { .. }) = self.resolve(ty)
            && let Some(held) = self.defined_by.get(&id).map(|&scope| &self.names.all[scope])
            && !held.is_complete
        {
            return Err(
                place.error(format!("{} is not yet complete, so only a sequence may hold it", held.name))
            );
        }
        let ty = lengths
            .into_iter()
            .rev()
            .fold(ty, |element, length| self.add_part(Kind::Array { element, length }));
        Ok((place, Member { name, ty }))
    }

    pub fn typedef(&mut self) -> Result<()> {
        let ty = self.type_spec()?;
        for (place, Member { name, ty }) in self.list(|parser| parser.declarator(ty))? {
            let content = |id: &TypeId| {
                if let Kind::Alias { content, .. } = id.kind_in(&self.table) { Some(*content) } else { None }
            };
            if std::iter::successors(Some(ty), content).count() > MAX_ALIASES {
                return Err(place.error(format!("more than {MAX_ALIASES} aliases lie on top of each other")));
            }
            self.declare_type(name, place, Kind::Alias { name: unnamed(), content: ty })?;
        }
        Ok(())
    }

    /// Reads one line of members. `taken` has the names of those before.
    pub fn members(&mut self, taken: &mut HashSet<Arc<str>>) -> Result<Vec<Member>> {
        let ty = self.type_spec()?;
        let members = self.list(|parser| parser.member(ty, taken))?;
        self.cursor.expect(";").map(|()| members)
    }

    fn member(&mut self, ty: TypeId, taken: &mut HashSet<Arc<str>>) -> Result<Member> {
        let (place, member) = self.declarator(ty)?;
        if !taken.insert(member.name.clone()) {
            return Err(place.error(format!("there is already a member {}", member.name)));
        }
        Ok(member)
    }

    pub fn constructed_type(&mut self) -> Result<TypeId> {
        match &*self.cursor.take().text {
            "struct" => self.structure(|members| Kind::Struct { name: unnamed(), members }),
            "exception" => self.structure(|members| Kind::Exception { name: unnamed(), members }),
            "union" => self.union(),
            _ => self.enumeration(),
        }
    }

    fn structure(&mut self, kind: fn(Vec<Member>) -> Kind) -> Result<TypeId> {
        let (scope, id) = self.open_type(kind(Vec::new()))?;
        if self.cursor.peek().is(";") {
            return Ok(id);
        }
        let (mut members, mut taken) = (Vec::new(), HashSet::new());
        self.within(scope, |parser| {
            parser.block(|parser| parser.members(&mut taken).map(|line| members.extend(line)))
        })?;
        Ok(self.complete(scope, id, kind(members)))
    }

    fn enumeration(&mut self) -> Result<TypeId> {
        let (place, name) = (self.place(), identifier(&mut self.cursor)?);
        let (scope, id) = self.declare_type(name, place, Kind::Null)?;
        let mut labels = Vec::new();
        self.cursor.expect("{")?;
        self.list(|parser| {
            let (place, label) = (parser.place(), identifier(&mut parser.cursor)?);
            labels.push(label.clone());
            parser.declare(label, place, Meaning::Constant(Constant::Enumerator(id, labels.len() as u32 - 1)))
        })?;
        self.cursor.expect("}")?;
        Ok(self.complete(scope, id, Kind::Enum { name: unnamed(), labels }))
    }

    fn union(&mut self) -> Result<TypeId> {
        let mut union =
            UnionType { name: unnamed(), discriminator: TypeId::NULL, default: None, cases: Vec::new() };
        let (scope, id) = self.open_type(Kind::Union(Box::new(union.clone())))?;
        if self.cursor.peek().is(";") {
            return Ok(id);
        }
        self.within(scope, |parser| {
            parser.cursor.expect("switch")?;
            parser.cursor.expect("(")?;
            let place = parser.place();
            union.discriminator = parser.type_spec()?;
            let last = match parser.resolve(union.discriminator).1 {
                Kind::Boolean => 1,
                Kind::Char => 0xff,
                Kind::WChar => 0xffff,
                Kind::Enum { labels, .. } => labels.len() as i128 - 1,
                kind => {
                    integer_range(kind).ok_or_else(|| place.error("a union cannot switch on this type"))?.1
                }
            };
            parser.cursor.expect(")")?;
            let (mut labels, mut names) = (HashSet::new(), HashSet::new());
            parser.block(|parser| parser.case(&mut union, &mut labels, &mut names))?;
            if let Some(default) = union.default {
                union.cases[default].label =
                    (0..=last).find(|label| !labels.contains(label)).unwrap_or_default();
            }
            Ok(())
        })?;
        Ok(self.complete(scope, id, Kind::Union(Box::new(union))))
    }

    fn case(
        &mut self,
        union: &mut UnionType,
        taken: &mut HashSet<i128>,
        names: &mut HashSet<Arc<str>>,
    ) -> Result<()> {
        let mut labels = Vec::new();
        while labels.is_empty() || self.cursor.peek().is("case") || self.cursor.peek().is("default") {
            let place = self.place();
            let is_new = if self.cursor.accept("default") {
                labels.push(0);
                union.default.replace(union.cases.len() + labels.len() - 1).is_none()
            } else {
                self.cursor.expect("case")?;
                let label = match self.constant_of(union.discriminator)? {
                    Constant::Integer(integer) => integer,
                    Constant::Boolean(flag) => flag.into(),
                    Constant::Character(letter) => u32::from(letter).into(),
                    Constant::Enumerator(_, ordinal) => ordinal.into(),
                    Constant::Real(_) | Constant::Text(_) => {
                        return Err(place.error("the value cannot be a label"));
                    }
                };
                labels.push(label);
                taken.insert(label)
            };
            if !is_new {
                return Err(place.error("the union already has this label"));
            }
            self.cursor.expect(":")?;
        }
        let ty = self.type_spec()?;
        let member = self.member(ty, names)?;
        union.cases.extend(labels.into_iter().map(|label| Case { label, member: member.clone() }));
        self.cursor.expect(";")
    }
}

fn checked_size((place, value): (Place, Constant), range: RangeInclusive<u32>) -> Result<u32> {
    let size = if let Constant::Integer(integer) = value { u32::try_from(integer).ok() } else { None };
    let refusal =
        || place.error(format!("the size must be an integer from {} to {}", range.start(), range.end()));
    size.filter(|size| range.contains(size)).ok_or_else(refusal)
}
