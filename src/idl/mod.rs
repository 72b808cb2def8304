//! Reads OMG IDL, of CORBA 2 and 3, into TypeCodes and the signatures of interfaces.

mod definitions;
mod expression;
mod interfaces;
mod lexer;
mod macros;
mod names;
mod parser;
mod preprocessor;
mod shape;
mod standard;
#[cfg(test)]
mod tests;
mod types;

use std::path::PathBuf;
use std::sync::Arc;

use crate::model::{NamedTypes, TypeCode, TypeId};

/// How deeply scopes, types, expressions, macros and includes may nest.
const MAX_IDL_NESTING: usize = 64;

/// The IDL to read.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sources {
    pub files: Vec<PathBuf>,
    /// The folders that `#include` searches.
    pub include: Vec<PathBuf>,
    /// Macros, as `NAME` or `NAME=VALUE`.
    pub define: Vec<String>,
}

/// All that some files declare.
#[derive(Clone, Debug, Default)]
pub(crate) struct Idl {
    pub types: NamedTypes,
    /// In the order of their definitions, so each follows its bases.
    pub interfaces: Vec<Interface>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Interface {
    /// With its modules.
    pub name: String,
    pub repository_id: String,
    /// The names of all that it inherits from, directly or not.
    pub bases: Vec<String>,
    /// Its own. An attribute is `_get_NAME` and `_set_NAME`, as on the wire.
    pub operations: Vec<Operation>,
}

/// [`Idl::type_code`] gives its types.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Operation {
    pub name: String,
    pub oneway: bool,
    pub result: TypeId,
    pub parameters: Vec<Parameter>,
    pub raises: Vec<TypeId>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parameter {
    pub name: String,
    pub direction: Direction,
    pub ty: TypeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    In,
    Out,
    InOut,
}

#[derive(Clone, Debug, PartialEq)]
struct Place {
    file: Arc<str>,
    line: u32,
}

/// It names the file and the line.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Error(String);

type Result<T> = std::result::Result<T, Error>;

impl Place {
    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error(format!("{}:{}: {cause}", self.file, self.line))
    }
}

impl Idl {
    /// The files share their names and macros, and each is read once.
    pub fn read(sources: &Sources) -> Result<Self> {
        parser::parse(preprocessor::read_files(sources)?)
    }

    /// Reads text that includes only the standard files.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        parser::parse(preprocessor::read_text(name, text)?)
    }

    /// The standard types, which need no file.
    pub fn standard() -> &'static Self {
        static STANDARD: std::sync::LazyLock<Idl> = std::sync::LazyLock::new(|| {
            let text = "#include <orb.idl>\n#include <TimeBase.idl>\n#include <CosNotification.idl>\n#include <CosNaming.idl>";
            Idl::parse("standard", text).expect("the tests read the standard files")
        });
        &STANDARD
    }

    pub fn type_code(&self, id: TypeId) -> TypeCode {
        self.types.as_type_code().part(id).compacted()
    }
}
