//! The headers of Request and LocateRequest messages.

use std::ops::Range;

use bytes::Bytes;

use crate::cdr::{self, Reader};
use crate::model::CharSet;
use crate::orb::code_sets::{self, CodeSets};
use crate::orb::exception::{ExceptionKind, SystemException};
use crate::orb::ior::read_object;
use crate::orb::message::{Kind, Message, ProtocolError, addressing, read_contexts};
use crate::orb::profile::IiopProfile;

const BIDIRECTIONAL_CONTEXT_ID: u32 = 5;
const SYNC_WITH_SERVER: u8 = 1;
const SYNC_WITH_TARGET: u8 = 3;

pub(super) struct Request {
    pub message: Message,
    pub id: u32,
    /// The client wants an empty reply before the request runs.
    pub wants_acknowledgement: bool,
    pub wants_result: bool,
    pub key: Bytes,
    pub operation: Range<usize>,
    /// Where the arguments start.
    pub arguments: usize,
    /// The connection's code set, which this request may have changed.
    pub chars: CharSet,
    /// The addresses at which the client offers this connection for callbacks, still encoded.
    pub listen_points: Option<Bytes>,
    /// Set if the request has an id to answer but cannot run.
    pub refusal: Option<SystemException>,
}

impl Request {
    pub fn parse(message: Message, chars: CharSet) -> Result<Self, ProtocolError> {
        let mut request = Self {
            id: message.request_id()?,
            wants_acknowledgement: false,
            wants_result: true,
            key: Bytes::new(),
            operation: 0..0,
            arguments: 0,
            chars,
            listen_points: None,
            refusal: None,
            message: Message { bytes: Bytes::new(), fragment_starts: Vec::new(), ..message },
        };
        request.refusal = request.read_header(&message).err();
        request.message = message;
        Ok(request)
    }

    fn read_header(&mut self, message: &Message) -> Result<(), SystemException> {
        let input = &mut message.body(CharSet::Latin1);
        let modern = message.header.minor_version >= 2;
        if message.header.kind == Kind::LocateRequest {
            input.u32()?;
            self.key =
                if modern { read_target(message, input)? } else { message.bytes.slice_ref(input.octets()?) };
            return Ok(());
        }
        let mut announced = None;
        let mut listen_points = None;
        let note_context = |id, data| match id {
            code_sets::CONTEXT_ID => announced = Some(data),
            BIDIRECTIONAL_CONTEXT_ID if modern => listen_points = Some(message.bytes.slice_ref(data)),
            _ => {}
        };
        if modern {
            input.u32()?;
            let flags = input.u8()? & SYNC_WITH_TARGET;
            (self.wants_acknowledgement, self.wants_result) =
                (flags == SYNC_WITH_SERVER, flags > SYNC_WITH_SERVER);
            let _reserved = input.take(3)?;
            self.key = read_target(message, input)?;
            self.operation = read_operation(input)?;
            read_contexts(input, note_context)?;
            input.align(8);
        } else {
            read_contexts(input, note_context)?;
            input.u32()?;
            self.wants_result = input.bool()?;
            // The reserved bytes of GIOP 1.1 lie where 1.0 has padding.
            self.key = message.bytes.slice_ref(input.octets()?);
            self.operation = read_operation(input)?;
            let _principal = input.octets()?;
        }
        self.arguments = input.position();
        self.listen_points = listen_points;
        if let Some(context) = announced {
            let unknown = || {
                ExceptionKind::CodesetIncompatible.because("only UTF-8, ISO-8859-1 and ISO-8859-15 are known")
            };
            self.chars = CodeSets::read(context)?.chars().ok_or_else(unknown)?;
        }
        Ok(())
    }
}

fn read_operation(input: &mut Reader<'_>) -> cdr::Result<Range<usize>> {
    let length = input.string_bytes()?.len();
    let nul = input.position() - 1;
    Ok(nul - length..nul)
}

fn read_target(message: &Message, input: &mut Reader<'_>) -> cdr::Result<Bytes> {
    let key_in = |tag, profile: &[u8]| match tag {
        IiopProfile::TAG => Ok(IiopProfile::decode(profile)?.key.into()),
        _ => Err(cdr::Error::Malformed("the target is not an IIOP profile")),
    };
    match input.i16()? {
        addressing::KEY => Ok(message.bytes.slice_ref(input.octets()?)),
        addressing::PROFILE => key_in(input.u32()?, input.octets()?),
        addressing::REFERENCE => {
            let index = input.u32()? as usize;
            let reference = read_object(input)?;
            let missing = cdr::Error::Malformed("the target's profile index is out of range");
            let (tag, profile) = reference.profiles.get(index).ok_or(missing)?;
            key_in(*tag, profile)
        }
        _ => Err(cdr::Error::Malformed("the addressing mode is unknown")),
    }
}
