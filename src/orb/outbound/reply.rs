//! Replies to our own requests.

use super::CallError;
use crate::cdr::Reader;
use crate::model::{CharSet, ObjectRef};
use crate::orb::exception::SystemException;
use crate::orb::ior::read_object;
use crate::orb::message::{self, Message, status};

/// A result with the out parameters, or the members of a user exception.
#[derive(Debug)]
pub(crate) struct Reply {
    message: Message,
    position: usize,
    chars: CharSet,
}

impl Reply {
    pub fn reader(&self) -> Reader<'_> {
        self.message.reader_at(self.position, self.chars)
    }
}

pub(super) enum Outcome {
    Done(Reply),
    Forward { to: ObjectRef, permanently: bool },
    NeedsAddressing(i16),
}

pub(super) fn interpret(message: Message, chars: CharSet) -> Result<Outcome, CallError> {
    let body = &mut message.body(chars);
    message::request_id(&message.header, body)?;
    let status = body.u32()?;
    if message.header.minor_version >= 2 {
        message::read_contexts(body, |_, _| ())?;
        body.align(8);
    }
    match status {
        status::OK => Ok(Outcome::Done(Reply { position: body.position(), message, chars })),
        status::USER_EXCEPTION => {
            let id = body.string()?.into_owned();
            Err(CallError::User {
                id,
                members: Box::new(Reply { position: body.position(), message, chars }),
            })
        }
        status::SYSTEM_EXCEPTION => Err(CallError::System(SystemException::read(body)?)),
        status::FORWARD | status::FORWARD_PERMANENTLY => Ok(Outcome::Forward {
            to: read_object(body)?,
            permanently: status == status::FORWARD_PERMANENTLY,
        }),
        status::NEEDS_ADDRESSING_MODE => Ok(Outcome::NeedsAddressing(body.i16()?)),
        _ => Err(crate::cdr::Error::Malformed("the reply status is unknown").into()),
    }
}
