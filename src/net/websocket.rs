//! A WebSocket's binary messages as a stream of bytes.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, future};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};
use tokio_websockets::{Limits, Message, ServerBuilder};

use super::Stream;

/// The `Sec-WebSocket-Accept` that answers a `Sec-WebSocket-Key`.
pub(crate) fn accept_key(key: &[u8]) -> String {
    BASE64_STANDARD
        .encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key, b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"].concat()))
}

/// Takes over a connection whose upgrade has been answered.
pub(crate) fn unframed(upgraded: Stream, max_message_bytes: usize) -> Stream {
    let limits = Limits::default().max_payload_len(Some(max_message_bytes));
    let (output, input) = ServerBuilder::new().limits(limits).serve(upgraded).split();
    let input = input.map(|message| match message.map_err(io::Error::other)? {
        text if text.is_text() => Err(io::Error::other("a WebSocket message is text, not binary")),
        binary if binary.is_binary() => Ok(Bytes::from(binary.into_payload())),
        _ => Ok(Bytes::new()),
    });
    let output = output.sink_map_err(io::Error::other);
    let output = output.with(|bytes: Bytes| future::ready(io::Result::Ok(Message::binary(bytes))));
    Stream::layered(tokio::io::join(StreamReader::new(input), SinkWriter::new(CopyToBytes::new(output))))
}
