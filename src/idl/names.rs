//! Scopes, the names in them, and their repository ids.

use std::collections::HashMap;
use std::sync::Arc;

use super::expression::Constant;
use super::lexer::{Class, Cursor};
use super::{Place, Result};
use crate::model::TypeId;

/// Every name is repeated in the ids and scoped names of all that its scope holds.
const MAX_SCOPED_BYTES: usize = 1024;

/// Those of CORBA 2.0. Later keywords are known by where they stand, since older files use them as names.
#[rustfmt::skip]
const KEYWORDS: [&str; 35] = [
    "any", "attribute", "boolean", "case", "char", "const", "context", "default", "double", "enum", "exception",
    "FALSE", "float", "in", "inout", "interface", "long", "module", "Object", "octet", "oneway", "out", "raises",
    "readonly", "sequence", "short", "string", "struct", "switch", "TRUE", "typedef", "unsigned", "union", "void",
    "wstring",
];

/// The index of a [`Definition`].
pub(super) type Scope = usize;
pub(super) const GLOBAL: Scope = 0;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Meaning {
    Module,
    Type(TypeId),
    Constant(Constant),
    /// An operation or an attribute, which only a pragma may name.
    Operation,
}

pub(super) struct Definition {
    pub name: Arc<str>,
    pub place: Place,
    pub meaning: Meaning,
    /// It is not only declared forward, and its body has ended.
    pub is_complete: bool,
    /// All the interfaces and value types that it inherits names from.
    pub bases: Vec<Scope>,
    /// What its repository id has between `IDL:` and the version, by `#pragma prefix`.
    pub path: String,
    pub version: Option<Arc<str>>,
    pub stated_id: Option<String>,
    pub type_prefix: Option<String>,
    parent: Scope,
    children: HashMap<Arc<str>, Scope>,
}

pub(super) struct Names {
    pub all: Vec<Definition>,
    pub current: Scope,
}

impl Names {
    pub fn new(place: Place) -> Self {
        let mut names = Self { all: Vec::new(), current: GLOBAL };
        names.push("".into(), place, Meaning::Module, String::new());
        names
    }

    fn push(&mut self, name: Arc<str>, place: Place, meaning: Meaning, path: String) -> Scope {
        let (bases, version, stated_id, type_prefix, children) = Default::default();
        let (parent, is_complete) = (self.current, true);
        self.all.push(Definition {
            name,
            place,
            meaning,
            is_complete,
            bases,
            path,
            version,
            stated_id,
            type_prefix,
            parent,
            children,
        });
        self.all.len() - 1
    }

    /// What the current scope itself has under this name.
    pub fn own(&self, name: &str) -> Option<Scope> {
        self.all[self.current].children.get(name).copied()
    }

    pub fn add(&mut self, name: Arc<str>, place: Place, meaning: Meaning, path: String) -> Result<Scope> {
        if let Some(earlier) = self.own(&name) {
            let Place { file, line } = &self.all[earlier].place;
            return Err(place.error(format!("{name} is already defined, at {file}:{line}")));
        }
        if path.len() > MAX_SCOPED_BYTES || self.scoped(self.current, "::").len() > MAX_SCOPED_BYTES {
            return Err(
                place.error(format!("with its scopes, a name is longer than {MAX_SCOPED_BYTES} bytes"))
            );
        }
        let added = self.push(name.clone(), place, meaning, path);
        self.all[self.current].children.insert(name, added);
        Ok(added)
    }

    fn within(&self, scope: Scope, name: &str) -> Option<Scope> {
        let mut scopes = std::iter::once(&scope).chain(&self.all[scope].bases);
        let found = |&scope: &Scope| self.all[scope].children.get(name).copied();
        scopes.find_map(found)
    }

    /// A scope and those around it, without the global one.
    fn outwards(&self, scope: Scope) -> impl Iterator<Item = Scope> {
        std::iter::successors(Some(scope), |&scope| Some(self.all[scope].parent))
            .take_while(|&scope| scope != GLOBAL)
    }

    /// Reads a scoped name, and finds what it means here. Only a pragma may mean an operation.
    pub fn resolve(&self, cursor: &mut Cursor, in_pragma: bool) -> Result<Scope> {
        let place = cursor.peek().place.clone();
        let start = if cursor.accept("::") { GLOBAL } else { self.current };
        let first = identifier(cursor)?;
        let candidates = self.outwards(start).chain([GLOBAL]).filter_map(|scope| self.within(scope, &first));
        let mut found = { candidates }.find(|&one| in_pragma || self.all[one].meaning != Meaning::Operation);
        let mut written = first.to_string();
        while cursor.accept("::") {
            let next = identifier(cursor)?;
            found = found.and_then(|scope| self.within(scope, &next));
            written.extend(["::", &next]);
        }
        found.ok_or_else(|| place.error(format!("{written} is not defined")))
    }

    pub fn scoped(&self, scope: Scope, separator: &str) -> String {
        let mut names: Vec<_> = self.outwards(scope).map(|scope| &*self.all[scope].name).collect();
        names.reverse();
        names.join(separator)
    }

    pub fn repository_id(&self, scope: Scope) -> String {
        let definition = &self.all[scope];
        let version = definition.version.as_deref().unwrap_or("1.0");
        let type_prefix =
            self.outwards(scope).chain([GLOBAL]).find_map(|scope| self.all[scope].type_prefix.as_ref());
        let path = type_prefix
            .map_or_else(|| definition.path.clone(), |prefix| joined(prefix, &self.scoped(scope, "/")));
        definition.stated_id.clone().unwrap_or_else(|| format!("IDL:{path}:{version}"))
    }
}

pub(super) fn joined(prefix: &str, name: &str) -> String {
    if prefix.is_empty() { name.into() } else { format!("{prefix}/{name}") }
}

/// A leading underscore only keeps a name from being a keyword.
pub(super) fn identifier(cursor: &mut Cursor) -> Result<Arc<str>> {
    let token = cursor.peek();
    if token.class != Class::Word || token.is("_") || KEYWORDS.contains(&&*token.text) {
        return Err(cursor.expected("a name"));
    }
    let text = cursor.take().text;
    Ok(text.strip_prefix('_').map_or_else(|| text.clone(), Into::into))
}

/// A prefix or a repository id, which goes into TypeCodes.
pub(super) fn id_text(cursor: &mut Cursor) -> Result<String> {
    let (place, text) = (cursor.peek().place.clone(), cursor.string()?);
    if text.len() > MAX_SCOPED_BYTES || !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(
            place.error(format!("a repository id is at most {MAX_SCOPED_BYTES} printable ASCII characters"))
        );
    }
    Ok(text)
}
