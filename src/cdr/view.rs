//! Finds single values in an event's bytes, without decoding what lies around them.

use std::borrow::Cow;
use std::ops::Range;

use super::encoder::Encoder;
use super::event::{reader_of, rewrite};
use super::input::Input;
use super::limits::MAX_DEPTH;
use super::sink::Skip;
use super::structured::structured_reader;
use super::value_header::INDIRECTION;
use super::walk::{TK_ABSTRACT_INTERFACE, has_parts};
use super::{Error, Reader, Result, codeset};
use crate::model::{Contents, Event, Kind, STRUCTURED_EVENT, TypeCode, Value};

/// A value within a [`View`]. It is never an any or a reference to a value type: those are looked through.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub ty: TypeCode,
    position: usize,
}

/// Where the parts of a StructuredEvent are.
pub(crate) struct Outline {
    names: [usize; 3],
    /// The name and the position of each any in the variable header, then in the filterable data.
    properties: Vec<(Range<usize>, usize)>,
    body: usize,
}

/// An event in a form that can be read from any point.
pub(crate) struct View<'e>(Cow<'e, Event>);

impl Outline {
    pub fn whole(&self) -> Place {
        Place { ty: STRUCTURED_EVENT.clone(), position: self.names[0] }
    }

    /// The domain name, the type name or the event name.
    pub fn name(&self, index: usize) -> Place {
        Place { ty: TypeCode::STRING, position: self.names[index] }
    }
}

impl<'e> View<'e> {
    pub fn new(event: Cow<'e, Event>) -> Result<Self> {
        if !event.contents().has(Contents::VALUE_TYPES) {
            return Ok(Self(event));
        }
        let unchunked =
            rewrite(&mut reader_of(&event), event.form().shape, |writer| Encoder::flattening(writer))?;
        Ok(Self(Cow::Owned(unchunked)))
    }

    /// `None` for a plain any.
    pub fn outline(&self) -> Result<Option<Outline>> {
        let Some(mut reader) = structured_reader(&self.0)? else { return Ok(None) };
        let mut names = [0; 3];
        for name in &mut names {
            *name = reader.position();
            reader.octets()?;
        }
        let mut properties = Vec::with_capacity(16);
        for _list in ["variable_header", "filterable_data"] {
            for _ in 0..reader.u32()? {
                let length = reader.string_bytes()?.len();
                let nul = reader.position() - 1;
                properties.push((nul - length..nul, reader.position()));
                Input::new(&mut reader).any(&mut Skip)?;
            }
        }
        Ok(Some(Outline { names, properties, body: reader.position() }))
    }

    /// The value of a plain any, or the body of a StructuredEvent.
    pub fn body(&self, outline: Option<&Outline>) -> Result<Place> {
        self.open(TypeCode::ANY, outline.map_or(0, |outline| outline.body))
    }

    /// The first value of this name in the variable header or the filterable data.
    pub fn property(&self, outline: &Outline, name: &str) -> Result<Option<Place>> {
        let Ok(name) = codeset::encode(name, self.0.form().encoding.chars) else { return Ok(None) };
        let found = outline.properties.iter().find(|(range, _)| self.0.bytes()[range.clone()] == *name);
        found.map(|&(_, position)| self.open(TypeCode::ANY, position)).transpose()
    }

    /// A member of a struct, an exception or a value type.
    pub fn member(&self, place: &Place, index: usize) -> Result<Option<Place>> {
        let Some(members) = place.ty.members().filter(|members| index < members.len()) else {
            return Ok(None);
        };
        let mut reader = self.reader(place.position)?;
        if matches!(place.ty.kind(), Kind::Exception { .. }) {
            reader.octets()?;
        }
        for member in &members[..index] {
            Input::new(&mut reader).value(&mut Skip, &place.ty, member.ty)?;
        }
        self.open(place.ty.part(members[index].ty), reader.position()).map(Some)
    }

    /// `None` unless it is a sequence or an array.
    pub fn elements(&self, place: &Place) -> Result<Option<Elements<'_>>> {
        let mut reader = self.reader(place.position)?;
        let (element, count) = match *place.ty.kind() {
            Kind::Sequence { element, .. } => (element, reader.u32()?),
            Kind::Array { element, length } => (element, length),
            _ => return Ok(None),
        };
        Ok(Some(Elements { view: self, reader, ty: place.ty.part(element), remaining: count as usize }))
    }

    /// `None` unless it is a union.
    pub fn choice(&self, place: &Place) -> Result<Option<Choice>> {
        let Kind::Union(union) = place.ty.kind() else { return Ok(None) };
        let discriminator = Place { ty: place.ty.part(union.discriminator), position: place.position };
        let mut reader = self.reader(place.position)?;
        let case = union.select(Input::new(&mut reader).integer(discriminator.ty.kind())?);
        let open = |case: usize| self.open(place.ty.part(union.cases[case].member.ty), reader.position());
        Ok(Some(Choice {
            discriminator,
            active: case.map(|case| open(case).map(|member| (case, member))).transpose()?,
        }))
    }

    /// `None` unless it is a narrow or wide string.
    pub fn string(&self, place: &Place) -> Result<Option<Cow<'_, str>>> {
        Ok(match place.ty.kind() {
            Kind::String { .. } => Some(self.reader(place.position)?.string()?),
            Kind::WString { .. } => Some(self.reader(place.position)?.wstring()?.into()),
            _ => None,
        })
    }

    /// `None` if it has parts.
    pub fn scalar(&self, place: &Place) -> Result<Option<Value>> {
        let kind = place.ty.kind();
        if has_parts(kind) {
            return Ok(None);
        }
        Input::new(&mut self.reader(place.position)?).leaf(kind)?.into_value(kind).map(Some)
    }

    #[inline]
    fn reader(&self, position: usize) -> Result<Reader<'_>> {
        let mut reader = reader_of(&self.0);
        reader.take(position)?;
        Ok(reader)
    }

    fn open(&self, mut ty: TypeCode, position: usize) -> Result<Place> {
        let mut reader = self.reader(position)?;
        for _ in 0..=MAX_DEPTH {
            ty = match ty.kind() {
                Kind::Any => Input::new(&mut reader).type_code()?.ty,
                Kind::Interface { tc_kind: TK_ABSTRACT_INTERFACE, .. } if reader.bool()? => {
                    return Ok(Place { ty, position });
                }
                Kind::Value(_)
                | Kind::ValueBox { .. }
                | Kind::Interface { tc_kind: TK_ABSTRACT_INTERFACE, .. } => {
                    let actual = enter_instance(&mut reader, &ty)?;
                    match actual.kind() {
                        Kind::ValueBox { content, .. } => actual.part(*content),
                        _ => return Ok(Place { ty: actual, position: reader.position() }),
                    }
                }
                _ => return Ok(Place { ty, position: reader.position() }),
            };
        }
        Err(Error::Limit("a value box contains itself"))
    }
}

/// Moves to the state of the instance that stands here or is referred to, and gives its actual type.
fn enter_instance(reader: &mut Reader<'_>, formal: &TypeCode) -> Result<TypeCode> {
    let mut tag = reader.u32()?;
    if tag == INDIRECTION {
        let target = reader.indirection()?;
        reader.seek(target)?;
        tag = reader.u32()?;
    }
    if tag == 0 {
        return Ok(TypeCode::NULL);
    }
    let mut input = Input::new(reader);
    let header = input.header(tag)?;
    let (_, actual) = input.actual_type(formal, formal.kind(), &header)?;
    Ok(formal.part(actual.unwrap_or(formal.root())))
}

/// The state of a union.
pub(crate) struct Choice {
    pub discriminator: Place,
    /// The index of the selected case, and its member.
    pub active: Option<(usize, Place)>,
}

/// The elements of a sequence or array.
pub(crate) struct Elements<'v> {
    view: &'v View<'v>,
    reader: Reader<'v>,
    pub ty: TypeCode,
    pub remaining: usize,
}

impl Elements<'_> {
    /// The element after the next `skipped`.
    pub fn after(&mut self, skipped: usize) -> Result<Option<Place>> {
        if skipped >= self.remaining {
            return Ok(None);
        }
        self.remaining -= skipped + 1;
        let mut input = Input::new(&mut self.reader);
        input.elements(&mut Skip, &self.ty, self.ty.root(), skipped)?;
        let position = input.reader.position();
        input.value(&mut Skip, &self.ty, self.ty.root())?;
        self.view.open(self.ty.clone(), position).map(Some)
    }
}
