//! Calls on a typed channel, as events of the type `%TYPED`.

use super::encoder::Encoder;
use super::input::Input;
use super::sink::{Sink, Skip};
use super::structured::structured_reader;
use super::{Reader, Result, Writer, read_event};
use crate::model::{Any, Encoding, Event, EventType, Kind, Shape, TypeCode};

/// The field that names the operation. The arguments follow it.
pub(crate) const OPERATION_FIELD: &str = "operation";
/// What an event may gain by its parameters' TypeCodes, which a request does not have.
const TYPE_CODE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: String,
    pub ty: TypeCode,
}

impl Parameter {
    /// Whether a value of this type is one of the parameter's. Named types go by their repository ids.
    pub fn takes(&self, ty: &TypeCode) -> bool {
        let id = |kind: &Kind| kind.name().map(|name| name.id.clone()).filter(|id| !id.is_empty());
        let agree = |own: &Kind, other: &Kind| id(own).is_some() && id(own) == id(other);
        match self.ty.kind() {
            Kind::Sequence { .. } | Kind::Array { .. } => {
                self.ty == *ty
                    || agree(self.ty.root().kind_in(self.ty.table()), ty.root().kind_in(ty.table()))
            }
            named if named.name().is_some() => agree(named, ty.kind()),
            basic => basic == ty.kind(),
        }
    }

    /// A field is an any itself, so such an argument needs no further one around it.
    pub fn is_any(&self) -> bool {
        *self.ty.kind() == Kind::Any
    }
}

/// Reads the arguments of a call, and makes its event.
pub(crate) fn read_call(reader: &mut Reader<'_>, operation: &str, parameters: &[Parameter]) -> Result<Event> {
    let mut writer = Writer::appending(Vec::with_capacity(512), Encoding::NATIVE);
    let mut encoder =
        Encoder::new(&mut writer).writing_at_most(reader.max_expanded_bytes() + TYPE_CODE_BYTES);
    ["", EventType::TYPED, ""].into_iter().try_for_each(|name| encoder.text(name))?;
    encoder.length(0);
    encoder.length(1 + parameters.len());
    encoder.text(OPERATION_FIELD)?;
    encoder.any(&operation.into())?;
    let mut input = Input::new(reader);
    for parameter in parameters {
        encoder.text(&parameter.name)?;
        if !parameter.is_any() {
            encoder.type_code(&parameter.ty.clone().into())?;
        }
        input.value(&mut encoder, &parameter.ty, parameter.ty.root())?;
    }
    encoder.any(&Any::NULL)?;
    read_event(&mut Reader::new(writer.as_bytes(), Encoding::NATIVE), Shape::Structured)
}

/// Writes a call's arguments without decoding them. It gives up, with `false` and a part written, unless the event
/// has just the parameters' names, order and types.
pub(crate) fn copy_arguments(writer: &mut Writer, event: &Event, parameters: &[Parameter]) -> Result<bool> {
    let Some(mut reader) = structured_reader(event)? else { return Ok(false) };
    for _name in 0..3 {
        reader.octets()?;
    }
    if reader.u32()? != 0
        || reader.u32()? as usize != 1 + parameters.len()
        || reader.string()? != OPERATION_FIELD
    {
        return Ok(false);
    }
    let (mut input, mut encoder) = (Input::new(&mut reader), Encoder::new(writer));
    input.any(&mut Skip)?;
    for parameter in parameters {
        if input.reader.string()? != parameter.name {
            return Ok(false);
        }
        let ty = if parameter.is_any() { TypeCode::ANY } else { input.type_code()?.ty };
        if !parameter.takes(&ty) {
            return Ok(false);
        }
        input.value(&mut encoder, &ty, ty.root())?;
    }
    Ok(true)
}
