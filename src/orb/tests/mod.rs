//! Both ends of the ORB, over pipes and on a virtual clock.

mod calling;
mod serving;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::inbox::Inbox;
use super::message::{self, Kind, Message};
use super::{Call, ExceptionKind, Fault, Servant, ServeOptions, resolve_url};
use crate::cdr::Writer;
use crate::model::{ByteOrder, CharSet, Encoding, WideText};

const MAX_MESSAGE_BYTES: usize = 1 << 16;
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

fn options() -> ServeOptions {
    ServeOptions { max_message_bytes: MAX_MESSAGE_BYTES, stall_timeout: STALL_TIMEOUT, bidirectional: None }
}

/// Serves the key `here`, and forwards a key that is a URL.
#[derive(Clone, Default)]
struct Probe {
    journal: Arc<Mutex<Vec<String>>>,
}

impl Probe {
    fn entries(&self) -> Vec<String> {
        self.journal.lock().clone()
    }
}

impl Servant for Probe {
    async fn exists(&self, key: &[u8]) -> bool {
        key == b"here"
    }

    async fn invoke(&self, call: &mut Call<'_>) -> Result<(), Fault> {
        if call.key != b"here" {
            let elsewhere = resolve_url(&String::from_utf8_lossy(call.key));
            return Err(elsewhere.map_or(ExceptionKind::ObjectNotExist.because("").into(), Fault::Forward));
        }
        match call.operation {
            "echo" => {
                let (text, number) = (call.args.string()?, call.args.f64()?);
                call.out.string(&text)?;
                call.out.f64(number);
                let journal = self.journal.clone();
                call.on_written(move || journal.lock().push("written".into()));
            }
            "slow" => tokio::time::sleep(Duration::from_secs(1)).await,
            "pull" => call.wait(std::future::pending::<()>()).await?,
            "raise" => return Err(Fault::user_with("IDL:Oops:1.0", |out| out.string("why"))),
            _ => return Err(ExceptionKind::BadOperation.because("").into()),
        }
        self.journal.lock().push(call.operation.into());
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Dialect(u8, ByteOrder);

const MODERN: Dialect = Dialect(2, ByteOrder::Little);

impl Dialect {
    fn begin(self, kind: Kind) -> Writer {
        let encoding = Encoding { order: self.1, chars: CharSet::Latin1, wide: WideText::of_giop(self.0) };
        message::begin(kind, self.0, encoding, 0)
    }

    /// A request to `here`, up to its arguments.
    fn request(self, id: u32, flags: u8, operation: &str, contexts: &[(u32, &[u8])]) -> Writer {
        let write_contexts = |out: &mut Writer| {
            out.count(contexts.len());
            for (id, data) in contexts {
                out.u32(*id);
                out.octets(data);
            }
        };
        let mut out = self.begin(Kind::Request);
        if self.0 < 2 {
            write_contexts(&mut out);
        }
        out.u32(id);
        out.raw(&[flags, 0, 0, 0]);
        if self.0 == 2 {
            out.i16(0);
        }
        out.octets(b"here");
        out.string_bytes(operation.as_bytes());
        if self.0 == 2 {
            write_contexts(&mut out);
            out.align(8);
        } else {
            out.octets(b"");
        }
        out
    }

    fn bare(self, id: u32, operation: &str) -> Vec<u8> {
        message::finish(self.request(id, 3, operation, &[]))
    }

    fn echo(self, id: u32, text: &[u8], contexts: &[(u32, &[u8])]) -> Vec<u8> {
        let mut out = self.request(id, 3, "echo", contexts);
        out.string_bytes(text);
        out.f64(1.5);
        message::finish(out)
    }
}

/// The far end of a pipe, worked by hand.
struct Wire(DuplexStream, Inbox);

impl Wire {
    fn new(stream: DuplexStream) -> Self {
        Self(stream, Inbox::new(MAX_MESSAGE_BYTES))
    }

    async fn send(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).await.unwrap();
    }

    async fn receive(&mut self) -> Option<Message> {
        loop {
            if let Some(message) = self.1.next().unwrap() {
                return Some(message);
            }
            if std::future::poll_fn(|context| self.1.poll_fill(&mut self.0, context)).await.unwrap() == 0 {
                return None;
            }
        }
    }

    async fn is_closed(&mut self) -> bool {
        self.0.read_u8().await.is_err()
    }

    /// The id, the status and the body of the next reply.
    async fn reply(&mut self) -> (u32, u32, Vec<u8>) {
        let reply = self.receive().await.unwrap();
        assert_eq!(reply.header.kind, Kind::Reply);
        let mut body = reply.body(CharSet::Latin1);
        let id = message::request_id(&reply.header, &mut body).unwrap();
        (id, body.u32().unwrap(), reply.bytes[24..].to_vec())
    }
}

/// Lets every task run until it has to wait.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

fn contains(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}
