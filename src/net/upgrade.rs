//! Turns a connection to an HTTP service into one that carries the native protocol.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{HostPort, Stream};

pub(crate) const PATH: &str = "/v1/native";
pub(crate) const PROTOCOL: &str = "cosnotify";
const MAX_HEAD_BYTES: usize = 16 * 1024;

/// Afterwards the stream is like one to the `native` service, credentials included. The caller sets the deadline.
pub(crate) async fn request(stream: &mut Stream, host: &str, port: u16) -> io::Result<()> {
    let host = HostPort { host: host.to_owned(), port: Some(port) };
    let request =
        format!("GET {PATH} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: {PROTOCOL}\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    // A byte at a time, so that nothing after the head is consumed.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD_BYTES {
        head.push(stream.read_u8().await?);
    }
    let head = String::from_utf8_lossy(&head);
    let status = head.lines().next().unwrap_or_default();
    if status.split(' ').nth(1) == Some("101") {
        return Ok(());
    }
    let status: String = status.chars().take(80).collect();
    Err(io::Error::new(io::ErrorKind::InvalidData, format!("the HTTP upgrade was answered with {status:?}")))
}
