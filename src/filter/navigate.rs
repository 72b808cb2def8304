//! The steps of a path. A step that does not apply gives `None`.

use super::operand::{Operand, character_code};
use super::syntax::{Label, Special, Step};
use crate::cdr::{Place, Result, View};
use crate::model::{Kind, TypeName, UnionType};

pub(super) fn step(view: &View<'_>, place: &Place, step: &Step) -> Result<Option<Place>> {
    match step {
        Step::Member(name) => member(view, place, name),
        Step::Position(_) if matches!(place.ty.kind(), Kind::Value(_)) => Ok(None),
        Step::Position(index) => view.member(place, *index),
        Step::Element(index) => view.elements(place)?.map_or(Ok(None), |mut elements| elements.after(*index)),
        Step::Pair(name) => pair(view, place, name),
        Step::Case(label) => case(view, place, |union| match label {
            Some(label) => union.select(label_value(label, place.ty.resolve(union.discriminator))?),
            None => union.default,
        }),
    }
}

pub(super) fn member(view: &View<'_>, place: &Place, name: &str) -> Result<Option<Place>> {
    let Some(members) = place.ty.members() else {
        return case(view, place, |union| union.cases.iter().position(|case| *case.member.name == *name));
    };
    members
        .iter()
        .position(|member| *member.name == *name)
        .map_or(Ok(None), |index| view.member(place, index))
}

pub(super) fn pair(view: &View<'_>, place: &Place, name: &str) -> Result<Option<Place>> {
    let Some(mut elements) = view.elements(place)? else { return Ok(None) };
    while let Some(pair) = elements.after(0)? {
        let is_pair = matches!(pair.ty.kind(), Kind::Struct { members, .. } if members.len() == 2);
        let Some(key) = view.member(&pair, 0)?.filter(|_| is_pair) else { break };
        if view.string(&key)?.is_some_and(|key| key == name) {
            return view.member(&pair, 1);
        }
    }
    Ok(None)
}

/// The active member of a union, if it is that of the case that `wanted` picks.
pub(super) fn case(
    view: &View<'_>,
    place: &Place,
    wanted: impl FnOnce(&UnionType) -> Option<usize>,
) -> Result<Option<Place>> {
    let (Kind::Union(union), Some(choice)) = (place.ty.kind(), view.choice(place)?) else { return Ok(None) };
    let (Some(wanted), Some((active, member))) = (wanted(union), choice.active) else { return Ok(None) };
    // The labels of one case are separate entries that share the member's name.
    let name = &union.cases[active].member.name;
    Ok((wanted == active || !name.is_empty() && *name == union.cases[wanted].member.name).then_some(member))
}

fn label_value(label: &Label, discriminator: &Kind) -> Option<i128> {
    match (label, discriminator) {
        (Label::Number(number), _) => Some(*number),
        (Label::Text(text), Kind::Enum { labels, .. }) => {
            labels.iter().position(|label| **label == **text).map(|ordinal| ordinal as i128)
        }
        (Label::Text(text), _) => character_code(text),
    }
}

pub(super) fn special<'v>(
    view: &'v View<'_>,
    place: &Place,
    special: Special,
) -> Result<Option<Operand<'v>>> {
    let text = |text: &str| Operand::Text(text.to_owned().into());
    Ok(match special {
        Special::Length => view.elements(place)?.map(|elements| Operand::Integer(elements.remaining as i128)),
        Special::Discriminator => {
            view.choice(place)?.map(|choice| read(view, &choice.discriminator)).transpose()?
        }
        Special::TypeId => type_name(place).map(|name| text(unscoped(name))),
        Special::RepositoryId => type_name(place).map(|name| text(&name.id)),
    })
}

pub(super) fn read<'v>(view: &'v View<'_>, place: &Place) -> Result<Operand<'v>> {
    if let Some(text) = view.string(place)? {
        return Ok(Operand::Text(text));
    }
    Ok(view.scalar(place)?.map_or(Operand::Opaque, |value| Operand::from_value(value, &place.ty)))
}

/// The name beneath any aliases, or else that of the outermost.
fn type_name(place: &Place) -> Option<&TypeName> {
    place.ty.kind().name().or_else(|| place.ty.root().kind_in(place.ty.table()).name())
}

/// A compact TypeCode has no name, but its id tells it.
fn unscoped(TypeName { id, name }: &TypeName) -> &str {
    let scoped = id.strip_prefix("IDL:").and_then(|id| id.rsplit_once(':')).filter(|_| name.is_empty());
    scoped.and_then(|(scoped, _version)| scoped.rsplit('/').next()).unwrap_or(name)
}
