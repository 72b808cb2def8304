//! Reads instances of value types: their headers, chunks, end tags and references to each other.

use std::borrow::Cow;

use foldhash::HashSet;

use super::dialect::Dialect;
use super::input::{Chunks, Input};
use super::sink::{Sink, Skip, Whole};
use super::value_header::{CHUNKED, HAS_CODEBASE, ID_LIST, INDIRECTION, InstanceHeader, ONE_ID, VALUE_TAG};
use super::{Error, Reader, Result};
use crate::model::{Contents, Kind, TypeCode, TypeId, ValueType};

const STRING_BOX: &str = "IDL:omg.org/CORBA/StringValue:1.0";
const WIDE_STRING_BOX: &str = "IDL:omg.org/CORBA/WStringValue:1.0";
/// This many bytes of a header's text count as one step, since an indirection can repeat them for free.
const TEXT_BYTES_PER_STEP: usize = 16;

/// What a header says of the state that follows it.
struct Begun<'t> {
    /// The type to read it by.
    actual: &'t Kind,
    /// More state may follow that.
    truncated: bool,
    /// It is a wide string, though the TypeCode has a narrow one.
    is_said_wide: bool,
}

/// Checks what references lead to, too. Only an instance within unknown state has not been checked by then.
#[derive(Default)]
pub(super) struct Follow(HashSet<usize>);

impl Sink for Follow {
    fn begin_instance(&mut self, number: usize, _: &InstanceHeader<'_>) -> Result<()> {
        self.0.insert(number);
        Ok(())
    }

    fn knows_instance(&self, number: usize) -> bool {
        self.0.contains(&number)
    }
}

impl<'a> Input<'_, 'a> {
    /// Walks a value whose declared type is `formal`: a value type, a box or an abstract interface.
    pub fn instance<S: Sink>(&mut self, sink: &mut S, ty: &TypeCode, formal: &Kind) -> Result<()> {
        self.contents.add(Contents::VALUE_TYPES);
        match self.value_tag()? {
            0 => sink.reference(None),
            INDIRECTION => self.shared(sink, ty, formal),
            tag => {
                let number = self.reader.position() - 4;
                if !sink.knows_instance(number) {
                    return self.state(sink, ty, formal, tag);
                }
                // A reference that was followed has already brought it in.
                self.state(&mut Skip, ty, formal, tag)?;
                sink.reference(Some(number))
            }
        }
    }

    /// A real tag stands between chunks, but null and indirections stand inside one.
    fn value_tag(&mut self) -> Result<u32> {
        let between_chunks = self.leave_spent_chunk(4)?;
        let word = self.reader.u32()?;
        if !between_chunks || word >= VALUE_TAG && word != INDIRECTION {
            return Ok(word);
        }
        if matches!(word, 0 | INDIRECTION) {
            self.irregular = true;
            self.chunks.end = Some(self.reader.position() + if word == 0 { 0 } else { 4 });
            return Ok(word);
        }
        self.open_chunk(word)?;
        self.reader.u32()
    }

    fn shared<S: Sink>(&mut self, sink: &mut S, ty: &TypeCode, formal: &Kind) -> Result<()> {
        let target = self.reader.indirection()?;
        if sink.knows_instance(target) || !S::FOLLOWS && self.checking_from.is_none() {
            return sink.reference(Some(target));
        }
        let seen = &self.reader.instances;
        let Ok(index) = seen.binary_search_by_key(&target, |&(position, _)| position) else {
            return Err(Error::Malformed("an indirection does not point at a value type"));
        };
        let level = seen[index].1;
        if !S::FOLLOWS {
            self.note_reference(target);
            return Ok(());
        }
        let resume = self.reader.position();
        let chunks = std::mem::replace(&mut self.chunks, Chunks { level, ..Chunks::default() });
        self.reader.seek(target)?;
        self.instance(sink, ty, formal)?;
        self.reader.spend(self.reader.position().saturating_sub(target) / 4)?;
        self.chunks = chunks;
        self.reader.seek(resume)
    }

    fn note_reference(&mut self, target: usize) {
        self.irregular |= self.checking_from.is_some_and(|start| target < start);
    }

    fn state<S: Sink>(&mut self, sink: &mut S, ty: &TypeCode, formal: &Kind, tag: u32) -> Result<()> {
        let number = self.reader.position() - 4;
        let outer = self.chunks;
        let Begun { actual, truncated, is_said_wide } = self.begin(sink, ty, formal, tag)?;
        match actual {
            Kind::Value(value) => {
                let members = ty.state_of(value);
                self.members(sink, ty, &members, Whole::Struct(&members))?;
            }
            Kind::ValueBox { content, .. } => match ty.resolve(*content) {
                kind @ &Kind::String { bound } => sink.leaf(kind, self.boxed_string(bound, is_said_wide)?)?,
                _ => self.value(sink, ty, *content)?,
            },
            _ => return Err(UNKNOWN_TYPE),
        }
        if tag & CHUNKED != 0 {
            self.end_chunks(truncated)?;
        }
        if tag & CHUNKED != 0 || self.chunks.end.is_none() {
            self.chunks.end = outer.end.map(|_| self.reader.position());
        }
        sink.finish(Whole::Instance(number))
    }

    /// Reads a header, and gives it to the sink.
    fn begin<'t, S: Sink>(
        &mut self,
        sink: &mut S,
        ty: &'t TypeCode,
        formal: &'t Kind,
        tag: u32,
    ) -> Result<Begun<'t>> {
        let number = self.reader.position() - 4;
        let mut header = self.header(tag)?;
        let (skipped, actual) = self.actual_type(ty, formal, &header)?;
        header.ids.drain(..skipped);
        let is_said_wide = self.name_string_box(&mut header, ty, formal, sink.dialect());
        // omniORB leaves out the id where the TypeCode implies it, and the JDK's ORB needs it.
        if let Some(name) = formal.name().filter(|name| header.ids.is_empty() && !name.id.is_empty()) {
            self.unportable = true;
            header.ids.push(name.id.to_string().into());
        }
        sink.begin_instance(number, &header)?;
        Ok(Begun { actual: actual.map_or(formal, |id| ty.resolve(id)), truncated: skipped > 0, is_said_wide })
    }

    /// JacORB sends every boxed string as a WStringValue, and reads only that or a StringValue. Other ORBs want
    /// the id of the TypeCode. Tells whether the string is wide.
    fn name_string_box(
        &mut self,
        header: &mut InstanceHeader<'_>,
        ty: &TypeCode,
        formal: &Kind,
        reader: Dialect,
    ) -> bool {
        let Kind::ValueBox { name, content } = formal else { return false };
        let is_renamed = |id: &Cow<'_, str>| **id != *name.id && (id == STRING_BOX || id == WIDE_STRING_BOX);
        if !matches!(ty.resolve(*content), Kind::String { .. }) || !header.ids.first().is_some_and(is_renamed)
        {
            return false;
        }
        self.contents.add(Contents::DIALECT);
        let is_wide = header.ids[0] == WIDE_STRING_BOX;
        header.ids = if reader.is_standard() { Vec::new() } else { vec![STRING_BOX.into()] };
        is_wide
    }

    /// Reads what follows a value tag, and enters the value.
    pub fn header(&mut self, tag: u32) -> Result<InstanceHeader<'a>> {
        if tag & !(HAS_CODEBASE | ID_LIST | CHUNKED) != VALUE_TAG || tag & ID_LIST == ID_LIST - ONE_ID {
            return Err(Error::Malformed("a value type has an unknown tag"));
        }
        let number = self.reader.position() - 4;
        if self.reader.instances.last().is_none_or(|&(last, _)| last < number) {
            self.reader.instances.push((number, self.chunks.level));
        }
        let codebase = if tag & HAS_CODEBASE == 0 { None } else { Some(self.header_text()?) };
        let ids = match tag & ID_LIST {
            ONE_ID => vec![self.header_text()?],
            ID_LIST => self
                .maybe_indirect(|input| (0..input.reader.count(4)?).map(|_| input.header_text()).collect())?,
            _ => Vec::new(),
        };
        let chunked = tag & CHUNKED != 0;
        if chunked {
            self.chunks.level += 1;
            self.chunks.end = Some(self.reader.position());
        } else if let Some(end) = self.chunks.end {
            // Against the rules, some ORBs leave a nested value unchunked, in a chunk or between two.
            self.irregular = true;
            self.chunks.end = Some(end).filter(|&end| number < end);
        }
        Ok(InstanceHeader { codebase, ids, chunked })
    }

    fn header_text(&mut self) -> Result<Cow<'a, str>> {
        let text = self.maybe_indirect(|input| Reader::string(input.reader))?;
        self.reader.spend(1 + text.len() / TEXT_BYTES_PER_STEP)?;
        if !text.is_ascii() {
            self.contents.add(Contents::NON_ASCII);
        }
        Ok(text)
    }

    fn maybe_indirect<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.reader.u32()? != INDIRECTION {
            self.reader.seek(self.reader.position() - 4)?;
            return read(self);
        }
        let target = self.reader.indirection()?;
        self.note_reference(target);
        let resume = self.reader.position();
        self.reader.seek(target)?;
        let result = read(self)?;
        self.reader.seek(resume)?;
        Ok(result)
    }

    /// Finds the first of the header's ids that `ty` describes: its index, and its type unless it is `formal`.
    pub fn actual_type(
        &mut self,
        ty: &TypeCode,
        formal: &Kind,
        header: &InstanceHeader<'_>,
    ) -> Result<(usize, Option<TypeId>)> {
        let is = |kind: &Kind, id: &str| {
            matches!(kind, Kind::Value(_) | Kind::ValueBox { .. })
                && kind.name().is_some_and(|name| *name.id == *id)
        };
        let only_one =
            matches!(formal, Kind::ValueBox { .. }) || formal.name().is_some_and(|name| name.id.is_empty());
        let mut found = (header.ids.is_empty() || only_one).then_some((0, None));
        for (index, id) in header.ids.iter().enumerate().take(if header.chunked { usize::MAX } else { 1 }) {
            if found.is_some() || is(formal, id) {
                found.get_or_insert((index, None));
                break;
            }
            self.reader.spend(ty.table().len() / 4)?;
            found =
                ty.table().iter().position(|kind| is(kind, id)).map(|at| (index, Some(TypeId::of_entry(at))));
        }
        let (index, actual) = found.ok_or(UNKNOWN_TYPE)?;
        match actual.map_or(formal, |id| ty.resolve(id)) {
            Kind::Value(value) if value.modifier == ValueType::CUSTOM => {
                Err(Error::Malformed("a custom value type cannot be read by its TypeCode"))
            }
            // Its members would be read from where those of its base lie.
            Kind::Value(value) if value.base == TypeId::NULL && header.ids.len() > index + 1 => {
                Err(OMITS_BASE)
            }
            _ => Ok((index, actual)),
        }
    }

    /// Reads up to the end of the innermost chunked value, passing over the state of a `truncated` one.
    fn end_chunks(&mut self, truncated: bool) -> Result<()> {
        let level = self.chunks.level;
        while self.chunks.closed_to.is_none() {
            if !self.leave_spent_chunk(4)? {
                self.pass_unknown_state(truncated)?;
                self.reader.seek(self.chunks.end.unwrap_or_default())?;
            }
            let word = self.reader.u32()?;
            if (word as i32) < 0 {
                // Early ORBs also counted the unchunked values around it.
                self.irregular |= word.wrapping_neg() > level;
                // omniORB cannot read two end tags in a row.
                self.unportable |= self.chunks.after_end_tag + 4 == self.reader.position();
                self.chunks.after_end_tag = self.reader.position();
                self.chunks.closed_to = Some(word.wrapping_neg().min(level));
                break;
            }
            self.pass_unknown_state(truncated)?;
            match word {
                0 => {}
                1..VALUE_TAG => {
                    self.open_chunk(word)?;
                    continue;
                }
                _ if word & CHUNKED == 0 => return Err(UNKNOWN_TYPE),
                _ => self.nested(|input| input.header(word).and_then(|_| input.end_chunks(true)))?,
            }
            self.chunks.end = Some(self.reader.position());
        }
        self.chunks.level -= 1;
        self.chunks.closed_to.take_if(|closed_to| *closed_to == level);
        Ok(())
    }

    /// Such state survives a copy. Nothing is known of it, so it must be dropped if anything else changes.
    fn pass_unknown_state(&mut self, truncated: bool) -> Result<()> {
        if !truncated {
            return Err(Error::Malformed("a value type has more state than its TypeCode describes"));
        }
        self.has_unknown_state = true;
        for possible in [Contents::ALIGNED_TO_8, Contents::NON_ASCII, Contents::WIDE_TEXT] {
            self.contents.add(possible);
        }
        if let Some(&(first, _)) = self.reader.instances.first() {
            self.note_reference(first);
        }
        Ok(())
    }
}

const UNKNOWN_TYPE: Error = Error::Malformed("a value's type is not one that its TypeCode describes");
const OMITS_BASE: Error = Error::Malformed("a value type has a base that its TypeCode leaves out");
