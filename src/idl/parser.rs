//! The parser's state, and what all kinds of definition share: scopes, forward declarations and pragmas.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::lexer::{Class, Cursor};
use super::names::{GLOBAL, Meaning, Names, Scope, id_text, identifier, joined};
use super::preprocessor::{Marker, Preprocessed};
use super::{Idl, Interface, MAX_IDL_NESTING, Operation, Place, Result};
use crate::model::{Kind, Member, NamedTypes, TypeCode, TypeId, TypeName};

const BUILT_IN: &str = "(built in)";
const TK_PRINCIPAL: u32 = 13;

pub(super) struct Parser {
    pub cursor: Cursor,
    pub names: Names,
    /// The parts of all types. Their repository ids are filled in at the end, since a pragma may follow a type.
    pub table: Vec<Kind>,
    /// The definition of each part that has a name.
    pub defined_by: HashMap<TypeId, Scope>,
    pub interfaces: Vec<(Scope, Vec<Operation>)>,
    markers: VecDeque<(usize, Marker)>,
    /// What goes before a name in its repository id, for each open file and scope.
    prefixes: Vec<String>,
    depth: usize,
}

pub(super) fn parse(Preprocessed { tokens, markers }: Preprocessed) -> Result<Idl> {
    let place = Place { file: BUILT_IN.into(), line: 1 };
    let mut parser = Parser {
        cursor: Cursor::new(tokens, place.clone()),
        names: Names::new(place.clone()),
        table: Vec::new(),
        defined_by: HashMap::new(),
        interfaces: Vec::new(),
        markers: markers.into(),
        prefixes: Vec::new(),
        depth: 0,
    };
    parser.names.current = parser.names.add("CORBA".into(), place.clone(), Meaning::Module, String::new())?;
    for (name, id) in
        [("TypeCode", Some(TypeCode::TYPE_CODE.root())), ("Principal", TypeId::basic(TK_PRINCIPAL))]
    {
        parser.names.add(
            name.into(),
            place.clone(),
            Meaning::Type(id.unwrap_or(TypeId::NULL)),
            String::new(),
        )?;
    }
    // Compilers differ in the file that they keep it in, so IDL that uses it often includes none.
    let kind = Kind::Interface { tc_kind: 14, name: unnamed() };
    let (scope, _) = parser.declare_type("InterfaceDef".into(), place, kind)?;
    let built_in = &mut parser.names.all[scope];
    (built_in.is_complete, built_in.path) = (false, "omg.org/CORBA/InterfaceDef".into());
    parser.names.current = GLOBAL;
    while parser.follow_markers().map(|()| !parser.cursor.at_end())? {
        parser.definition()?;
    }
    parser.finish()
}

/// What a part is called until the end.
pub(super) fn unnamed() -> TypeName {
    TypeName::new("", "")
}

impl Parser {
    pub fn place(&self) -> Place {
        self.cursor.peek().place.clone()
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_IDL_NESTING {
            return Err(self
                .place()
                .error(format!("definitions are nested more than {MAX_IDL_NESTING} deep")));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    pub fn add_part(&mut self, kind: Kind) -> TypeId {
        self.table.push(kind);
        TypeId::of_entry(self.table.len() - 1)
    }

    /// The kind of a type, beneath any aliases, and its id.
    pub fn resolve(&self, mut id: TypeId) -> (TypeId, &Kind) {
        while let Kind::Alias { content, .. } = id.kind_in(&self.table) {
            id = *content;
        }
        (id, id.kind_in(&self.table))
    }

    fn path_of(&self, name: &str) -> String {
        joined(self.prefixes.last().map_or("", String::as_str), name)
    }

    pub fn declare(&mut self, name: Arc<str>, place: Place, meaning: Meaning) -> Result<Scope> {
        let path = self.path_of(&name);
        self.names.add(name, place, meaning, path)
    }

    pub fn declare_type(&mut self, name: Arc<str>, place: Place, kind: Kind) -> Result<(Scope, TypeId)> {
        let id = self.add_part(kind);
        let scope = self.declare(name, place, Meaning::Type(id))?;
        self.defined_by.insert(id, scope);
        Ok((scope, id))
    }

    /// Reads the name of a type that may be declared forward, before or after its definition.
    /// `kind` stands for it until [`Self::complete`].
    pub fn open_type(&mut self, kind: Kind) -> Result<(Scope, TypeId)> {
        let (place, name) = (self.place(), identifier(&mut self.cursor)?);
        let is_forward = self.cursor.peek().is(";");
        if let Some(scope) = self.names.own(&name)
            && let Meaning::Type(id) = self.names.all[scope].meaning
            && std::mem::discriminant(id.kind_in(&self.table)) == std::mem::discriminant(&kind)
            && (is_forward || !self.names.all[scope].is_complete)
        {
            if !is_forward {
                (self.names.all[scope].path, self.names.all[scope].place) = (self.path_of(&name), place);
            }
            return Ok((scope, id));
        }
        let (scope, id) = self.declare_type(name, place, kind)?;
        self.names.all[scope].is_complete = false;
        Ok((scope, id))
    }

    pub fn complete(&mut self, scope: Scope, id: TypeId, kind: Kind) -> TypeId {
        if let Some(index) = id.entry() {
            self.table[index] = kind;
        }
        self.names.all[scope].is_complete = true;
        id
    }

    pub fn within<T>(&mut self, scope: Scope, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.names.current, scope);
        self.prefixes.push(self.path_of(&self.names.all[scope].name));
        let value = self.nested(read)?;
        self.prefixes.pop();
        self.names.current = outer;
        Ok(value)
    }

    /// Reads `{`, any number of items, and `}`.
    pub fn block(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.cursor.expect("{")?;
        while self.follow_markers().map(|()| !self.cursor.accept("}"))? {
            if self.cursor.at_end() {
                return Err(self.cursor.expected("`}`"));
            }
            item(self)?;
        }
        Ok(())
    }

    /// Reads one item, and one more after each comma.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.cursor.accept(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn follow_markers(&mut self) -> Result<()> {
        while let Some((_, marker)) = self.markers.pop_front_if(|(next, _)| *next <= self.cursor.position) {
            match marker {
                Marker::FileStart => self.prefixes.push(String::new()),
                Marker::FileEnd => drop(self.prefixes.pop()),
                Marker::Pragma(mut cursor) => self.pragma(&mut cursor)?,
            }
        }
        Ok(())
    }

    fn pragma(&mut self, cursor: &mut Cursor) -> Result<()> {
        let which = cursor.take();
        if which.is("prefix") {
            let prefix = id_text(cursor)?;
            self.prefixes.pop();
            self.prefixes.push(prefix);
            return Ok(());
        }
        let named = self.names.resolve(cursor, true)?;
        if which.is("ID") {
            self.names.all[named].stated_id = Some(id_text(cursor)?);
            return Ok(());
        }
        let is_version =
            |(major, minor): (&str, &str)| major.parse::<u16>().is_ok() && minor.parse::<u16>().is_ok();
        if cursor.peek().class != Class::Number || !cursor.peek().text.split_once('.').is_some_and(is_version)
        {
            return Err(cursor.expected("a version such as 1.2"));
        }
        self.names.all[named].version = Some(cursor.take().text);
        Ok(())
    }

    fn finish(mut self) -> Result<Idl> {
        let mut members = Vec::new();
        for (scope, definition) in self.names.all.iter().enumerate() {
            let Meaning::Type(id) = definition.meaning else { continue };
            let Some(kind) = id.entry().map(|index| &mut self.table[index]) else { continue };
            // A reference to an interface needs only its name.
            if !definition.is_complete && !matches!(kind, Kind::Interface { .. }) {
                return Err(definition
                    .place
                    .error(format!("{} is declared, and never defined", definition.name)));
            }
            if let Some(name) = kind.name_mut() {
                *name = TypeName::new(&self.names.repository_id(scope), &definition.name);
            }
            if *definition.place.file != *BUILT_IN {
                members.push(Member { name: self.names.scoped(scope, "::").into(), ty: id });
            }
        }
        let interface = |(scope, operations): (Scope, _)| Interface {
            name: self.names.scoped(scope, "::"),
            repository_id: self.names.repository_id(scope),
            bases: self.names.all[scope].bases.iter().map(|&base| self.names.scoped(base, "::")).collect(),
            operations,
        };
        let interfaces = self.interfaces.into_iter().map(interface).collect();
        Ok(Idl { types: NamedTypes::new(self.table, members), interfaces })
    }
}
