//! Parses the paths that name a part of an event.

use std::sync::Arc;

use super::scanner::{Result, Scanner};
use super::syntax::{Label, MAX_STEPS, Path, Special, Step};

/// `$` and what follows it.
pub(super) fn path(scanner: &mut Scanner<'_>) -> Result<Option<Arc<Path>>> {
    path_with(scanner, |special| special)
}

/// The operand of `default`, which means the union whether or not it ends in `._d`.
pub(super) fn union_path(scanner: &mut Scanner<'_>) -> Result<Arc<Path>> {
    let path = path_with(scanner, |special| special.filter(|&special| special != Special::Discriminator))?;
    path.ok_or_else(|| scanner.expected("a path that starts with `$`"))
}

pub(super) fn bare_name(scanner: &mut Scanner<'_>) -> Option<Arc<Path>> {
    scanner.name(false).map(|name| Path::new(Some(name), Vec::new(), None))
}

pub(super) fn path_or_name(scanner: &mut Scanner<'_>) -> Result<Arc<Path>> {
    path(scanner)?.or_else(|| bare_name(scanner)).ok_or_else(|| scanner.expected("a path or a name"))
}

fn path_with(
    scanner: &mut Scanner<'_>,
    keep: fn(Option<Special>) -> Option<Special>,
) -> Result<Option<Arc<Path>>> {
    if !scanner.symbol("$") {
        return Ok(None);
    }
    let variable = scanner.name(true);
    let mut steps = Vec::new();
    let special = loop {
        let before = *scanner;
        steps.push(if scanner.symbol(".") {
            match scanner.special() {
                None => dotted(scanner)?,
                special => break special,
            }
        } else if scanner.symbol("[") {
            let index = index(scanner)?.ok_or_else(|| scanner.expected("an index from 0"))?;
            scanner.close("]").map(|()| Step::Element(index))?
        } else if scanner.symbol("(") {
            let name = text(scanner)?.ok_or_else(|| scanner.expected("a name"))?;
            scanner.close(")").map(|()| Step::Pair(name))?
        } else {
            break None;
        });
        if steps.len() > MAX_STEPS {
            return Err(before.expected(format!("a path of at most {MAX_STEPS} steps")));
        }
    };
    Ok(Some(Path::new(variable, steps, keep(special))))
}

fn dotted(scanner: &mut Scanner<'_>) -> Result<Step> {
    if let Some(name) = scanner.name(true) {
        return Ok(Step::Member(name));
    }
    if let Some(position) = index(scanner)? {
        return Ok(Step::Position(position));
    }
    if !scanner.symbol("(") {
        return Err(scanner.expected("a member's name, a position or `(`"));
    }
    let label = label(scanner)?;
    scanner.close(")").map(|()| Step::Case(label))
}

fn label(scanner: &mut Scanner<'_>) -> Result<Option<Label>> {
    if let Some(boolean) = scanner.boolean() {
        return Ok(Some(Label::Number(boolean.into())));
    }
    let sign = [("-", -1), ("+", 1)].into_iter().find(|(symbol, _)| scanner.symbol(symbol));
    match (sign, scanner.integer()?) {
        (_, Some(integer)) => Ok(Some(Label::Number(sign.map_or(1, |(_, sign)| sign) * i128::from(integer)))),
        (Some(_), None) => Err(scanner.expected("an integer")),
        (None, None) => Ok(text(scanner)?.map(Label::Text)),
    }
}

fn text(scanner: &mut Scanner<'_>) -> Result<Option<Box<str>>> {
    Ok(scanner.string()?.or_else(|| scanner.name(true)))
}

fn index(scanner: &mut Scanner<'_>) -> Result<Option<usize>> {
    Ok(scanner.integer()?.map(|index| index.try_into().unwrap_or(usize::MAX)))
}
