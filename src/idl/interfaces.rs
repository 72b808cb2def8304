//! Interfaces and value types, which inherit and have operations.

use std::collections::HashSet;

use super::names::{Meaning, Scope, identifier};
use super::parser::{Parser, unnamed};
use super::types::value_type;
use super::{Direction, Operation, Parameter, Result};
use crate::model::{Kind, TypeCode, TypeId, ValueType};

/// All that one interface or value type inherits from, directly or not.
const MAX_BASES: usize = 128;
const ABSTRACT_VALUE: i16 = 2;

impl Parser {
    /// Reads an interface, a value type or their like, if that is next.
    pub fn interface_or_value(&mut self) -> Result<bool> {
        let qualifier = ["abstract", "local", "custom"].into_iter().find(|word| self.cursor.accept(word));
        let word = self.cursor.peek().text.clone();
        let (tc_kind, modifier) = match (qualifier, &*word) {
            (None, "interface") => (14, None),
            (Some("abstract"), "interface") => (32, None),
            (Some("local"), "interface") => (33, None),
            (None, "component") => (34, None),
            (None, "home") => (35, None),
            (None | Some("abstract" | "custom"), "valuetype" | "eventtype") => {
                let modifier = qualifier
                    .map_or(0, |word| if word == "custom" { ValueType::CUSTOM } else { ABSTRACT_VALUE });
                (if &*word == "valuetype" { 29 } else { 36 }, Some(modifier))
            }
            _ => return Ok(false),
        };
        self.cursor.take();
        match modifier {
            Some(modifier) => self.value(ValueType { modifier, ..value_type(tc_kind, unnamed()) })?,
            None => self.interface(tc_kind)?,
        }
        Ok(true)
    }

    fn interface(&mut self, tc_kind: u32) -> Result<()> {
        let kind = Kind::Interface { tc_kind, name: unnamed() };
        let (scope, id) = self.open_type(kind.clone())?;
        if self.cursor.peek().is(";") {
            return Ok(());
        }
        for word in [":", "supports", "manages", "primarykey"] {
            if self.cursor.accept(word) {
                self.list(|parser| {
                    if matches!(word, ":" | "supports") { parser.base(scope) } else { parser.named_type() }
                })?;
            }
        }
        let (mut operations, has_ports) = (Vec::new(), tc_kind >= 34);
        self.within(scope, |parser| parser.block(|parser| parser.export(&mut operations, has_ports)))?;
        self.interfaces.push((scope, operations));
        self.complete(scope, id, kind);
        Ok(())
    }

    /// Reads the name of a base, and lets `heir` see the names in it.
    fn base(&mut self, heir: Scope) -> Result<TypeId> {
        let (place, named) = (self.place(), self.named_type()?);
        let (id, kind) = self.resolve(named);
        let base = self
            .defined_by
            .get(&id)
            .copied()
            .filter(|_| matches!(kind, Kind::Interface { .. } | Kind::Value(_)));
        let base = base.filter(|&base| self.names.all[base].is_complete);
        let base =
            base.ok_or_else(|| place.error("a base must be an interface or a value type that is defined"))?;
        for inherited in [vec![base], self.names.all[base].bases.clone()].concat() {
            let bases = &mut self.names.all[heir].bases;
            if !bases.contains(&inherited) {
                bases.push(inherited);
            }
            if bases.len() > MAX_BASES {
                return Err(place.error(format!("there are more than {MAX_BASES} bases")));
            }
        }
        Ok(id)
    }

    fn value(&mut self, mut value: ValueType) -> Result<()> {
        if ![";", ":", "supports", "{"].contains(&&*self.cursor.ahead(1).text) {
            let (place, name) = (self.place(), identifier(&mut self.cursor)?);
            let content = self.type_spec()?;
            return self.declare_type(name, place, Kind::ValueBox { name: unnamed(), content }).map(drop);
        }
        let (scope, id) = self.open_type(Kind::Value(Box::new(value.clone())))?;
        if self.cursor.peek().is(";") {
            return Ok(());
        }
        if self.cursor.accept(":") {
            if self.cursor.accept("truncatable") {
                value.modifier = ValueType::TRUNCATABLE;
            }
            let bases = self.list(|parser| parser.base(scope))?;
            let has_state = |base: &TypeId| matches!(base.kind_in(&self.table), Kind::Value(base) if base.modifier != ABSTRACT_VALUE);
            value.base = bases.into_iter().find(has_state).unwrap_or(TypeId::NULL);
        }
        if self.cursor.accept("supports") {
            self.list(|parser| parser.base(scope))?;
        }
        let mut taken = HashSet::new();
        let item = |parser: &mut Self| match ["private", "public"]
            .iter()
            .position(|word| parser.cursor.accept(word))
        {
            Some(visibility) => {
                value.members.extend(
                    parser.members(&mut taken)?.into_iter().map(|member| (member, visibility as i16)),
                );
                Ok(())
            }
            None => parser.export(&mut Vec::new(), true),
        };
        self.within(scope, |parser| parser.block(item))?;
        self.complete(scope, id, Kind::Value(Box::new(value)));
        Ok(())
    }

    /// One item of an interface or a value type. Factories and a component's ports have no bearing on events.
    fn export(&mut self, operations: &mut Vec<Operation>, has_ports: bool) -> Result<()> {
        const PASSED_OVER: [&str; 7] =
            ["factory", "finder", "provides", "uses", "emits", "publishes", "consumes"];
        if has_ports && PASSED_OVER.contains(&&*self.cursor.peek().text) {
            while !self.cursor.peek().is(";") && !self.cursor.at_end() {
                self.cursor.take();
            }
        } else if self.cursor.peek().is("readonly") || self.cursor.peek().is("attribute") {
            self.attribute(operations)?;
        } else if !self.declaration()? {
            operations.push(self.operation()?);
        }
        self.cursor.expect(";")
    }

    fn operation_name(&mut self) -> Result<String> {
        let (place, name) = (self.place(), identifier(&mut self.cursor)?);
        self.declare(name.clone(), place, Meaning::Operation).map(|_| name.to_string())
    }

    fn attribute(&mut self, operations: &mut Vec<Operation>) -> Result<()> {
        let is_readonly = self.cursor.accept("readonly");
        self.cursor.expect("attribute")?;
        let ty = self.type_spec()?;
        let accessors = self.list(|parser| {
            let name = parser.operation_name()?;
            let raises = [parser.raises("raises")?, parser.raises("getraises")?].concat();
            let get = Operation {
                name: format!("_get_{name}"),
                oneway: false,
                result: ty,
                parameters: Vec::new(),
                raises,
            };
            let set = Operation {
                name: format!("_set_{name}"),
                oneway: false,
                result: TypeCode::VOID.root(),
                parameters: vec![Parameter { name, direction: Direction::In, ty }],
                raises: parser.raises("setraises")?,
            };
            Ok([Some(get), (!is_readonly).then_some(set)])
        })?;
        operations.extend(accessors.into_iter().flatten().flatten());
        Ok(())
    }

    fn operation(&mut self) -> Result<Operation> {
        let (place, oneway, void) = (self.place(), self.cursor.accept("oneway"), TypeCode::VOID.root());
        let result = if self.cursor.accept("void") { void } else { self.type_spec()? };
        let name = self.operation_name()?;
        self.cursor.expect("(")?;
        let parameters = if self.cursor.peek().is(")") { Vec::new() } else { self.list(Self::parameter)? };
        self.cursor.expect(")")?;
        let raises = self.raises("raises")?;
        if self.cursor.accept("context") {
            self.in_parentheses(|parser| parser.cursor.string())?;
        }
        if oneway
            && (result != void
                || !raises.is_empty()
                || parameters.iter().any(|one| one.direction != Direction::In))
        {
            return Err(place.error(format!("{name} is oneway, so it can give nothing back")));
        }
        Ok(Operation { name, oneway, result, parameters, raises })
    }

    fn parameter(&mut self) -> Result<Parameter> {
        let directions = [("in", Direction::In), ("out", Direction::Out), ("inout", Direction::InOut)];
        let found = directions.into_iter().find(|(word, _)| self.cursor.accept(word));
        let (_, direction) = found.ok_or_else(|| self.cursor.expected("`in`, `out` or `inout`"))?;
        let ty = self.type_spec()?;
        Ok(Parameter { name: identifier(&mut self.cursor)?.to_string(), direction, ty })
    }

    fn raises(&mut self, word: &str) -> Result<Vec<TypeId>> {
        if self.cursor.accept(word) { self.in_parentheses(Self::named_type) } else { Ok(Vec::new()) }
    }

    fn in_parentheses<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.cursor.expect("(")?;
        let items = self.list(item)?;
        self.cursor.expect(")").map(|()| items)
    }
}
