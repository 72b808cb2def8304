//! The port mapper's list: `101 INSTANCE VERSION`, a line for each service, and a lone dot.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{Service, Stream};

pub(crate) const DEFAULT_PORT: u16 = 7676;
pub(crate) const PROTOCOL_VERSION: &str = "101";
const MAX_LIST_BYTES: u64 = 16 * 1024;

/// Asks which services run, and on which ports. The caller sets the deadline.
pub(crate) async fn lookup(host: &str, port: u16) -> io::Result<Vec<(Service, u16)>> {
    let mut stream = Stream::connect(host, port, None).await?;
    stream.write_all(format!("{PROTOCOL_VERSION}\n").as_bytes()).await?;
    let mut lines = BufReader::new(stream.take(MAX_LIST_BYTES)).lines();
    let foreign = || io::Error::new(io::ErrorKind::InvalidData, "what answers there is not a port mapper");
    let greeting = lines.next_line().await.ok().flatten().ok_or_else(foreign)?;
    if greeting.split(' ').next() != Some(PROTOCOL_VERSION) {
        return Err(foreign());
    }
    let mut services = Vec::new();
    loop {
        let line = lines.next_line().await?.ok_or_else(foreign)?;
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["."] => return Ok(services),
            // A later release may list services that this one does not know.
            [name, _, _, port, ..] => services.extend(name.parse().ok().zip(port.parse().ok())),
            _ => return Err(foreign()),
        }
    }
}
