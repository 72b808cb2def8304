//! What the walk over an encoded value hands its parts to.

use super::Result;
use super::dialect::Dialect;
use super::leaf::Leaf;
use super::type_cache::ReadType;
use super::value_header::InstanceHeader;
use crate::model::{Kind, Member, TypeCode};

/// A value whose parts a sink has just been given.
pub(super) enum Whole<'t> {
    Sequence(usize),
    Struct(&'t [Member]),
    /// Its repository id came before its members.
    Exception(&'t [Member]),
    /// The discriminator, then the member if there is one.
    Union(Option<&'t Member>),
    /// A boolean, then an object reference or a value type.
    Abstract,
    Any(&'t TypeCode),
    TypeCode(&'t TypeCode),
    Instance(usize),
}

/// Receives the parts of a value in the order of the wire. Instances are numbered by their position.
pub(super) trait Sink {
    /// Whether it needs the state of a shared instance that it has not been given.
    const FOLLOWS: bool = true;
    /// Whether it takes numbers wider than an octet as a [`Leaf::Run`].
    const RUNS: bool = true;

    fn dialect(&self) -> Dialect {
        Dialect::AsWritten
    }
    fn leaf(&mut self, _kind: &Kind, _leaf: Leaf<'_>) -> Result<()> {
        Ok(())
    }
    fn length(&mut self, _count: usize) {}
    fn type_code(&mut self, _ty: &ReadType<'_>) -> Result<()> {
        Ok(())
    }
    fn begin_instance(&mut self, _number: usize, _header: &InstanceHeader<'_>) -> Result<()> {
        Ok(())
    }
    fn knows_instance(&self, _number: usize) -> bool {
        false
    }
    /// Null, or an instance that it knows.
    fn reference(&mut self, _number: Option<usize>) -> Result<()> {
        Ok(())
    }
    fn finish(&mut self, _whole: Whole<'_>) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Skip;

impl Sink for Skip {
    const FOLLOWS: bool = false;
}
