//! The start of a connection: versions, and who the client is.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::time::timeout;
use tracing::info;

use crate::access::{self, Principal};
use crate::native::wire::{
    CONNECTION, Code, Credential, Failure, FrameReader, MAX_PAYLOAD_BYTES, Reply, Request, SOFTWARE,
    Versions, Welcome, put_frame,
};
use crate::net::{Connection, Stream};

/// How long a client gets to read our last words and close its side.
const LINGER: Duration = Duration::from_secs(1);

pub(super) async fn greet(
    stream: &mut Stream,
    connection: &Connection,
    instance: u64,
) -> io::Result<(Principal, FrameReader)> {
    let exchange = timeout(connection.request_timeout, exchange(stream, connection, instance));
    let greeted = connection.shutdown.run_until_cancelled(exchange).await;
    match greeted.ok_or_else(|| io::Error::other("the service is stopping"))??? {
        Ok(admitted) => Ok(admitted),
        Err(refusal) => {
            stream.shutdown().await?;
            linger(stream).await;
            Err(io::Error::other(refusal))
        }
    }
}

/// Closing with unread input would reset the connection, and the client might never see why it was ended.
pub(super) async fn linger(input: &mut (impl AsyncRead + Unpin)) {
    timeout(LINGER, tokio::io::copy(input, &mut tokio::io::sink())).await.ok();
}

async fn exchange(
    stream: &mut Stream,
    connection: &Connection,
    instance: u64,
) -> io::Result<Result<(Principal, FrameReader), String>> {
    let theirs = Versions::read(stream).await?;
    send(stream, &Versions::OURS.preamble()).await?;
    if !theirs.is_ok_and(|theirs| theirs.overlap(Versions::OURS)) {
        let speaks =
            theirs.map_or_else(|start| start.escape_ascii().to_string(), |versions| versions.to_string());
        info!(service = %connection.service, peer = %connection.peer, speaks, "protocol mismatch");
        return Ok(Err("protocol mismatch".into()));
    }
    let mut reader = FrameReader::new();
    let login = match reader.receive(stream).await.map(|frame| frame.message) {
        Ok(Some(Request::Hello { credential, .. })) => {
            let credential = match &credential {
                None => access::Credential::None,
                Some(Credential::Password { user, password }) => {
                    access::Credential::Password { user, password }
                }
                Some(Credential::Token(token)) => access::Credential::Token(token),
            };
            connection.login(credential).await.map_err(Failure::from)
        }
        Ok(_) => Err(Failure::new(Code::BAD_REQUEST, "the first message must be Hello")),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(Failure::new(Code::BAD_REQUEST, error))
        }
        Err(error) => return Err(error),
    };
    let max_payload = connection.max_message_bytes.min(MAX_PAYLOAD_BYTES);
    reader.trust(max_payload);
    let reply = match &login {
        Ok(_) => {
            Reply::Welcome(Welcome { software: SOFTWARE.into(), instance, max_payload: max_payload as u32 })
        }
        Err(refusal) => Reply::Ended(refusal.clone()),
    };
    let mut frame = Vec::new();
    put_frame(&mut frame, CONNECTION, &reply, &[]);
    send(stream, &frame).await?;
    Ok(login.map(|principal| (principal, reader)).map_err(|refusal| refusal.detail))
}

async fn send(stream: &mut Stream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}
