//! What both ends of a native connection share. Released clients speak this: nothing here may change meaning.

mod codec;
mod events;
mod failure;
mod keepalive;
mod messages;
mod preamble;
mod reader;
#[cfg(test)]
mod tests;

#[cfg(feature = "server")]
pub(crate) use codec::put_frame_head;
pub(crate) use codec::{Frame, Message, put_frame};
pub(crate) use events::{event_ranges, put_event};
pub(crate) use failure::{Code, Failure};
pub(crate) use keepalive::{Keepalive, Silence};
pub(crate) use messages::*;
pub(crate) use preamble::Versions;
pub(crate) use reader::FrameReader;

/// The most bytes that a frame's message may have.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// The most bytes that a frame's events may have. A service may announce less.
pub(crate) const MAX_PAYLOAD_BYTES: usize = 1 << 30;
/// The most entries of any list in a message, and the most events in a frame.
pub(crate) const MAX_LIST: usize = 4096;
/// The session number of frames about the connection itself.
pub(crate) const CONNECTION: u32 = 0;
/// How each end names itself in its greeting.
pub(crate) const SOFTWARE: &str = concat!("cosnotify/", env!("CARGO_PKG_VERSION"));

/// Bytes that are not the protocol. They end their connection.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("a frame's {part} of {size} bytes is over the limit of {limit}")]
    TooLarge { part: &'static str, size: usize, limit: usize },
    #[error("a message cannot be decoded: {0}")]
    Message(String),
    #[error("an event runs past the end of its frame")]
    Truncated,
    #[error("a frame holds more than {MAX_LIST} events")]
    TooManyEvents,
}

impl From<Malformed> for std::io::Error {
    fn from(error: Malformed) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}
