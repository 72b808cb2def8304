//! GIOP, as the serving and the calling end of a connection read it.

use std::future::pending;
use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncRead, ReadBuf, join, sink};

use super::block_on;
use crate::cdr;
use crate::model::{ObjectRef, Shape};
use crate::net::Stream;
use crate::orb::{self, Address, Call, CallError, Client, Dial, ExceptionKind, Fault, Servant, ServeOptions};

/// Low enough for an input to reach it.
const MAX_MESSAGE_BYTES: usize = 512;

/// How many bytes arrive at a time, and what the peer sends. With 0, that is the answer to a call.
pub fn giop(data: &[u8]) {
    block_on(async {
        match data {
            [] => {}
            [0, replies @ ..] => call(orb::resolve_url("corbaloc::1.2@peer/key").unwrap(), replies).await,
            [step, requests @ ..] => {
                let answers = serve(requests, usize::MAX).await;
                assert_eq!(
                    serve(requests, (*step).into()).await,
                    answers,
                    "the cuts in a stream do not matter"
                );
                assert_whole_messages(&answers);
            }
        }
    });
}

async fn serve(requests: &[u8], step: usize) -> Vec<u8> {
    let options = ServeOptions {
        max_message_bytes: MAX_MESSAGE_BYTES,
        stall_timeout: Duration::from_secs(3600),
        bidirectional: Some(Client::new(Replay(Vec::new()), MAX_MESSAGE_BYTES)),
    };
    let mut answers = Vec::new();
    let _ = orb::serve(join(Trickle(requests, step), &mut answers), &Objects, options, pending()).await;
    answers
}

fn assert_whole_messages(mut bytes: &[u8]) {
    while let Some(&[b'G', b'I', b'O', b'P', 1, 0..=2, flags, _, a, b, c, d]) = bytes.first_chunk() {
        let size = if flags == 0 { u32::from_be_bytes } else { u32::from_le_bytes }([a, b, c, d]);
        bytes = &bytes[12 + size as usize..];
    }
    assert!(bytes.is_empty(), "an answer is not GIOP");
}

/// Calls an object, each of whose addresses answers with `replies`.
pub(super) async fn call(reference: ObjectRef, replies: &[u8]) {
    let remote = Client::new(Replay(replies.into()), MAX_MESSAGE_BYTES).remote(reference);
    match remote.call("pull", |out| out.string("é")).await {
        Ok(reply) => drop(cdr::read_event(&mut reply.reader(), Shape::Any)),
        Err(CallError::User { members, .. }) => drop(members.reader().string()),
        Err(error) => drop((error.kind(), error.to_string())),
    }
}

struct Objects;

impl Servant for Objects {
    async fn exists(&self, key: &[u8]) -> bool {
        !key.is_empty()
    }

    async fn invoke(&self, call: &mut Call<'_>) -> Result<(), Fault> {
        match call.operation {
            "echo" => {
                let event = cdr::read_event(&mut call.args, Shape::Any)?;
                call.on_written(|| ());
                Ok(cdr::write_event(&mut call.out, &event, Shape::Any)
                    .map_err(|unencodable| unencodable.0)?)
            }
            "move" => Err(Fault::Forward(orb::read_object(&mut call.args)?)),
            "pull" => call.wait(pending()).await,
            "fail" => Err(Fault::user_with("IDL:Failure:1.0", |out| out.wstring("why"))),
            _ => Err(ExceptionKind::BadOperation.because("").into()),
        }
    }
}

/// Stands in for the network.
struct Replay(Vec<u8>);

#[async_trait]
impl Dial for Replay {
    async fn dial(&self, address: &Address) -> io::Result<Stream> {
        match address.tls {
            true => Err(io::ErrorKind::Unsupported.into()),
            false => Ok(Stream::layered(join(Cursor::new(self.0.clone()), sink()))),
        }
    }
}

/// Gives at most so many bytes to each read.
struct Trickle<'a>(&'a [u8], usize);

impl AsyncRead for Trickle<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (now, later) = self.0.split_at(self.0.len().min(self.1).min(into.remaining()));
        into.put_slice(now);
        self.0 = later;
        Poll::Ready(Ok(()))
    }
}
