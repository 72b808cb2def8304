//! Converts a supplier's data to an IDL type, or says where and why it does not fit.

use std::sync::Arc;

use super::json_output::label_of;
use super::scalars::{Refusal, scalar};
use super::source::{Entries, Given, Source};
use super::type_text::{parse_type, type_name};
use super::{Error, quoted};
use crate::model::{Any, Field, Kind, Member, NamedTypes, TypeCode, TypeId, UnionType, Value};

/// The two keys of an object that gives an any its type.
pub(super) const TYPE_KEY: &str = "_type";
pub(super) const VALUE_KEY: &str = "_value";
pub(super) const DISCRIMINATOR_KEY: &str = "_d";
const TK_ABSTRACT_INTERFACE: u32 = 32;
/// A supplier may bring a type of its own, with any number of members or labels to search.
const COMPARISONS_PER_VALUE: usize = 4096;
/// A box may hold itself, which takes no level of the data.
const MAX_LEVELS: usize = 200;
const MAX_LISTED_LABELS: usize = 12;

pub(super) struct Converter<'t> {
    named: &'t NamedTypes,
    instances: usize,
    comparisons_left: usize,
    depth: usize,
    /// A `char` is beyond ASCII, so the event cannot be in UTF-8.
    pub needs_latin1: bool,
}

impl<'t> Converter<'t> {
    pub fn new(named: &'t NamedTypes) -> Self {
        Self {
            named,
            instances: 0,
            comparisons_left: 16 * COMPARISONS_PER_VALUE,
            depth: 0,
            needs_latin1: false,
        }
    }

    /// The value of a field or a body. These are anys themselves, so the type `any` adds no further one.
    pub fn property(&mut self, ty: &TypeCode, source: Source<'_>) -> Result<Any, Error> {
        if *ty == TypeCode::ANY { self.any(source) } else { self.typed(ty.clone(), source) }
    }

    pub fn typed(&mut self, ty: TypeCode, source: Source<'_>) -> Result<Any, Error> {
        Ok(Any { value: self.value(&ty, ty.root(), source)?, ty })
    }

    fn any(&mut self, source: Source<'_>) -> Result<Any, Error> {
        match source.open() {
            Given::Record(entries) if entries.iter().any(|(name, _)| *name == TYPE_KEY) => {
                let keys = [TYPE_KEY, VALUE_KEY];
                let found = self.arrange(&entries, keys.into_iter(), &|| "a typed any".into())?;
                let [Some(ty), Some(value)] = found[..] else { return Err(missing(VALUE_KEY)) };
                let ty = self.type_code(&ty.open()).map_err(|error| error.within(TYPE_KEY))?;
                self.typed(ty, value)
            }
            _ => {
                let mut any = source.to_any()?;
                self.renumber(&mut any.value)?;
                Ok(any)
            }
        }
    }

    /// A value that keeps its type joins this event, whose instances must each have a number of their own.
    fn renumber(&mut self, value: &mut Value) -> Result<(), Error> {
        match value {
            Value::Instance { number, .. } => *number = self.next_instance(),
            Value::Shared(_) => return Err(Error::mismatch("a shared value cannot be converted")),
            _ => {}
        }
        let mut result = Ok(());
        super::sharing::for_each_part(value, &mut |part| {
            if result.is_ok() {
                result = self.renumber(part);
            }
        });
        result
    }

    fn next_instance(&mut self) -> usize {
        self.instances += 1;
        self.instances
    }

    fn type_code(&mut self, given: &Given<'_>) -> Result<TypeCode, Error> {
        let ty = match given {
            Given::TypeCode(ty) => (*ty).clone(),
            Given::Text(text) => parse_type(text, &|name| self.named.get(name)).map_err(Error::mismatch)?,
            other => return Err(Error::mismatch(format!("{other} is not the name of a type"))),
        };
        self.compare(ty.table().len()).map(|()| ty)
    }

    fn compare(&mut self, count: usize) -> Result<(), Error> {
        let left = self.comparisons_left.checked_sub(count);
        self.comparisons_left =
            left.ok_or_else(|| Error::mismatch("its type has too many members or labels"))?;
        Ok(())
    }

    fn value(&mut self, ty: &TypeCode, id: TypeId, source: Source<'_>) -> Result<Value, Error> {
        if self.depth == MAX_LEVELS {
            return Err(Error::mismatch(format!("it is nested more than {MAX_LEVELS} deep")));
        }
        self.comparisons_left = self.comparisons_left.saturating_add(COMPARISONS_PER_VALUE);
        self.depth += 1;
        let value = match ty.resolve(id) {
            Kind::Any => self.any(source).map(|any| Value::Any(Box::new(any))),
            &Kind::ValueBox { content, .. } if !matches!(source.open(), Given::Null) => {
                let number = self.next_instance();
                self.value(ty, content, source)
                    .map(|state| Value::Instance { number, state: Box::new(state) })
            }
            _ => self.opened(ty, id, source.open()),
        };
        self.depth -= 1;
        value
    }

    fn opened(&mut self, ty: &TypeCode, id: TypeId, given: Given<'_>) -> Result<Value, Error> {
        let (kind, name) = (ty.resolve(id), &|| type_name(ty, id));
        match (kind, &given) {
            (Kind::TypeCode, _) => self.type_code(&given).map(Value::TypeCode),
            (Kind::Value(_) | Kind::ValueBox { .. }, Given::Null) => Ok(Value::Null),
            (Kind::Interface { tc_kind: TK_ABSTRACT_INTERFACE, .. }, Given::Null) => Ok(Value::Null),
            (
                Kind::Struct { members, .. } | Kind::Exception { members, .. },
                Given::Record(_) | Given::List(_),
            ) => self.members(ty, members, given, name),
            (Kind::Value(value), Given::Record(_) | Given::List(_)) => {
                let number = self.next_instance();
                Ok(Value::Instance {
                    number,
                    state: Box::new(self.members(ty, &ty.state_of(value), given, name)?),
                })
            }
            (Kind::Union(union), Given::Record(entries)) => self.union(ty, union, entries, name),
            // Serde writes a variant that has no content as its name.
            (Kind::Union(union), Given::Text(_))
                if matches!(ty.resolve(union.discriminator), Kind::Enum { .. }) =>
            {
                let discriminator = self.opened(ty, union.discriminator, given)?;
                self.case(ty, union, discriminator, None)
            }
            (Kind::Enum { labels, .. }, _) => {
                self.compare(labels.len())?;
                enumerator(labels, &given).map_err(|why| refusal(ty, id, &given, why))
            }
            (Kind::Sequence { .. } | Kind::Array { .. } | Kind::Principal, _) => self.elements(ty, id, given),
            _ => {
                let value = scalar(kind, &given).map_err(|why| refusal(ty, id, &given, why))?;
                self.needs_latin1 |=
                    *kind == Kind::Char && matches!(&value, Value::Text(text) if !text.is_ascii());
                Ok(value)
            }
        }
    }

    /// The entry for each of `names`. An entry that has none of them is refused, since it would be lost.
    pub fn arrange<'a, 'n>(
        &mut self,
        entries: &Entries<'a>,
        names: impl Iterator<Item = &'n str> + Clone,
        owner: &dyn Fn() -> String,
    ) -> Result<Vec<Option<Source<'a>>>, Error> {
        if names.clone().eq(entries.iter().map(|(name, _)| *name)) {
            return Ok(entries.iter().map(|(_, source)| Some(*source)).collect());
        }
        let mut found = vec![None; names.clone().count()];
        for &(name, source) in entries {
            self.comparisons_left = self.comparisons_left.saturating_add(COMPARISONS_PER_VALUE);
            self.compare(found.len())?;
            let Some(index) = names.clone().position(|known| known == name) else {
                return Err(Error::mismatch(format!("{} has no such member", owner())).within(&key(name)));
            };
            if found[index].replace(source).is_some() {
                return Err(Error::mismatch("it is given twice").within(&key(name)));
            }
        }
        Ok(found)
    }

    fn members(
        &mut self,
        ty: &TypeCode,
        members: &[Member],
        given: Given<'_>,
        owner: &dyn Fn() -> String,
    ) -> Result<Value, Error> {
        let is_compact = || members.iter().any(|member| member.name.is_empty());
        let sources = match given {
            Given::Record(entries) => {
                self.arrange(&entries, members.iter().map(|member| &*member.name), owner)?
            }
            Given::List(list) if list.len() == members.len() && is_compact() => {
                list.into_iter().map(Some).collect()
            }
            other => return Err(Error::mismatch(format!("{other} is not {}", with_article(&owner())))),
        };
        let mut fields = Vec::with_capacity(members.len());
        for (member, source) in members.iter().zip(sources) {
            fields.push(self.member(ty, member, source)?);
        }
        Ok(Value::Struct(fields))
    }

    fn member(&mut self, ty: &TypeCode, member: &Member, source: Option<Source<'_>>) -> Result<Field, Error> {
        let value = self.value(ty, member.ty, source.ok_or_else(|| missing(&member.name))?);
        Ok((member.name.clone(), value.map_err(|error| error.within(&member.name))?))
    }

    fn union(
        &mut self,
        ty: &TypeCode,
        union: &UnionType,
        entries: &Entries<'_>,
        owner: &dyn Fn() -> String,
    ) -> Result<Value, Error> {
        self.compare(union.cases.len())?;
        let stated = entries.iter().position(|(name, _)| *name == DISCRIMINATOR_KEY);
        let mut others = entries.iter().enumerate().filter(|(index, _)| Some(*index) != stated);
        let (member, None) = (others.next().map(|(_, entry)| *entry), others.next()) else {
            return Err(Error::mismatch(format!("{} is a union, and holds one member at a time", owner())));
        };
        let discriminator = match (stated, member) {
            (Some(index), _) => self
                .value(ty, union.discriminator, entries[index].1)
                .map_err(|error| error.within(DISCRIMINATOR_KEY))?,
            (None, Some((name, _))) => {
                let case = find_name(union.cases.iter().map(|case| &*case.member.name), name);
                let unknown =
                    || Error::mismatch(format!("{} has no such member", owner())).within(&key(name));
                self.compare(union.cases.len())?;
                discriminator_of(ty, union, case.ok_or_else(unknown)?)
                    .ok_or_else(|| missing(DISCRIMINATOR_KEY))?
            }
            (None, None) => return Err(missing(DISCRIMINATOR_KEY)),
        };
        self.case(ty, union, discriminator, member)
    }

    fn case(
        &mut self,
        ty: &TypeCode,
        union: &UnionType,
        discriminator: Value,
        given: Option<(&str, Source<'_>)>,
    ) -> Result<Value, Error> {
        let selected = label_of(&discriminator).and_then(|label| union.select(label));
        let selected = selected.map(|index| &union.cases[index].member);
        if let Some((name, _)) = given
            && find_name(selected.iter().map(|member| &*member.name), name).is_none()
        {
            let selected = selected.map_or("no member", |member| &member.name);
            return Err(Error::mismatch(format!("the discriminator selects {selected}")).within(&key(name)));
        }
        let member =
            selected.map(|member| self.member(ty, member, given.map(|(_, source)| source))).transpose()?;
        Ok(Value::Union { discriminator: Box::new(discriminator), member: member.map(Box::new) })
    }

    fn elements(&mut self, ty: &TypeCode, id: TypeId, given: Given<'_>) -> Result<Value, Error> {
        let kind = ty.resolve(id);
        let element = match *kind {
            Kind::Sequence { element, .. } | Kind::Array { element, .. } => element,
            _ => TypeCode::OCTET.root(),
        };
        let of_octets = *ty.resolve(element) == Kind::Octet;
        let (count, value) = match (&given, name_and_value(ty, element)) {
            (Given::Octets(octets), _) if of_octets => (octets.len(), Value::Octets(octets.to_vec())),
            (Given::Octets(octets), _) => {
                (octets.len(), self.list(ty, element, octets.iter().map(|&one| Source::Octet(one)))?)
            }
            (Given::List(list), _) => (list.len(), self.list(ty, element, list.iter().copied())?),
            (Given::Record(entries), Some(members)) => (entries.len(), self.pairs(ty, members, entries)?),
            (Given::Record(none), None) if none.is_empty() && is_shown_as_object(ty, element) => {
                (0, Value::Sequence(Vec::new()))
            }
            _ => return Err(refusal(ty, id, &given, None)),
        };
        match *kind {
            Kind::Array { length, .. } if count != length as usize => {
                Err(Error::mismatch(format!("the array has {count} elements, and must have {length}")))
            }
            Kind::Sequence { bound: bound @ 1.., .. } if count > bound as usize => {
                Err(Error::mismatch(format!("the array has {count} elements, and may have at most {bound}")))
            }
            _ => Ok(value),
        }
    }

    fn list<'a>(
        &mut self,
        ty: &TypeCode,
        element: TypeId,
        list: impl Iterator<Item = Source<'a>>,
    ) -> Result<Value, Error> {
        let values = list
            .enumerate()
            .map(|(index, one)| self.value(ty, element, one).map_err(|error| error.at_index(index)));
        if *ty.resolve(element) != Kind::Octet {
            return values.collect::<Result<_, _>>().map(Value::Sequence);
        }
        let octet = |value: Value| label_of(&value).unwrap_or_default() as u8;
        values.map(|value| value.map(octet)).collect::<Result<_, _>>().map(Value::Octets)
    }

    /// A name/value list that is written as an object.
    fn pairs(
        &mut self,
        ty: &TypeCode,
        [name, value]: &[Member; 2],
        entries: &Entries<'_>,
    ) -> Result<Value, Error> {
        let mut pair = |key, source| {
            let first = (name.name.clone(), self.opened(ty, name.ty, Given::Text(key))?);
            Ok(Value::Struct(vec![first, (value.name.clone(), self.value(ty, value.ty, source)?)]))
        };
        let pairs = entries
            .iter()
            .map(|&(name, source)| pair(name, source).map_err(|error: Error| error.within(&key(name))));
        pairs.collect::<Result<_, _>>().map(Value::Sequence)
    }
}

/// The members of an element of a name/value list: a struct of some text and a value.
pub(super) fn name_and_value(ty: &TypeCode, element: TypeId) -> Option<&[Member; 2]> {
    let (Kind::Struct { members, .. } | Kind::Exception { members, .. }) = ty.resolve(element) else {
        return None;
    };
    let is_text = |member: &Member| {
        matches!(ty.resolve(member.ty), Kind::String { .. } | Kind::WString { .. } | Kind::Char | Kind::WChar)
    };
    members.as_array::<2>().filter(|[name, _]| is_text(name))
}

/// An empty list of pairs whose values are anys is printed as `{}`, whatever the first member is.
fn is_shown_as_object(ty: &TypeCode, element: TypeId) -> bool {
    matches!(ty.resolve(element), Kind::Struct { members, .. } if members.len() == 2 && *ty.resolve(members[1].ty) == Kind::Any)
}

/// A discriminator that selects this case.
pub(super) fn discriminator_of(ty: &TypeCode, union: &UnionType, case: usize) -> Option<Value> {
    let label = if union.default == Some(case) {
        let others = union.cases.iter().enumerate().filter(|(index, _)| *index != case);
        let taken: std::collections::HashSet<_> = others.map(|(_, other)| other.label).collect();
        (0..).find(|label| !taken.contains(label))?
    } else {
        union.cases[case].label
    };
    Some(match ty.resolve(union.discriminator) {
        Kind::Boolean => Value::Boolean(label != 0),
        Kind::Char | Kind::WChar => Value::Text(char::from_u32(label.try_into().ok()?)?.into()),
        Kind::Enum { labels, .. } => Value::Enum {
            ordinal: label.try_into().ok()?,
            label: labels.get(usize::try_from(label).ok()?)?.clone(),
        },
        _ => Value::Integer(label),
    })
}

fn enumerator(labels: &[Arc<str>], given: &Given<'_>) -> Result<Value, Refusal> {
    let index = match *given {
        Given::Text(text) => find_name(labels.iter().map(|label| &**label), text),
        // A compact TypeCode has no labels.
        Given::Integer(ordinal) => usize::try_from(ordinal)
            .ok()
            .filter(|&index| labels.get(index).is_some_and(|label| label.is_empty())),
        _ => None,
    };
    index.map(|index| Value::Enum { ordinal: index as u32, label: labels[index].clone() }).ok_or_else(|| {
        let more = if labels.len() > MAX_LISTED_LABELS { ", …" } else { "" };
        Some(format!("it has {}{more}", labels[..labels.len().min(MAX_LISTED_LABELS)].join(", ")))
    })
}

/// Finds a label or a union's member. Rust writes `VeryHigh` where IDL writes `VERY_HIGH` or `very_high`.
fn find_name<'n>(names: impl Iterator<Item = &'n str> + Clone, wanted: &str) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| {
        let is_variant =
            wanted.starts_with(|first: char| first.is_ascii_uppercase()) && !wanted.contains('_');
        let is_alike = |name: &str| {
            let letters = name.bytes().filter(|&letter| letter != b'_');
            is_variant
                && letters
                    .map(|letter| letter.to_ascii_lowercase())
                    .eq(wanted.bytes().map(|letter| letter.to_ascii_lowercase()))
        };
        let mut alike = names.enumerate().filter(|(_, name)| is_alike(name));
        let (index, first) = alike.next()?;
        alike.all(|(_, name)| name == first).then_some(index)
    })
}

pub(super) fn missing(name: &str) -> Error {
    Error::mismatch("it is missing").within(name)
}

/// A supplier's key, as a step of a path.
fn key(name: &str) -> String {
    let is_plain = name.len() <= 60 && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    if is_plain && !name.is_empty() { name.into() } else { quoted(name) }
}

fn refusal(ty: &TypeCode, mut id: TypeId, given: &Given<'_>, why: Refusal) -> Error {
    // `short` says more about a number's range than the name of its alias.
    while let &Kind::Alias { content, .. } = id.kind_in(ty.table()) {
        id = content;
    }
    let why = why.map(|why| format!(": {why}")).unwrap_or_default();
    Error::mismatch(format!("{given} is not {}{why}", with_article(&type_name(ty, id))))
}

fn with_article(name: &str) -> String {
    let has_vowel = name.starts_with(['a', 'e', 'i', 'o', 'u', 'A', 'E', 'I', 'O']);
    format!("{} {name}", if has_vowel { "an" } else { "a" })
}
