//! One request, as a servant sees it.

use tokio_util::sync::CancellationToken;

use super::request::Request;
use super::waits::Waits;
use crate::cdr::{Dialect, Reader, Writer};
use crate::model::ByteOrder;
use crate::orb::exception::{Fault, SystemException};
use crate::orb::ior::write_object;
use crate::orb::message::{self, Kind, status};

const REPLY_CAPACITY: usize = 128;
/// Where the body of a reply without service contexts starts, in every version.
const REPLY_BODY: usize = 24;

/// The objects that one connection can reach.
pub(crate) trait Servant: Sync {
    /// Answers a LocateRequest.
    fn exists(&self, key: &[u8]) -> impl Future<Output = bool> + Send;

    /// Requests start in the order of their arrival, and each runs alone until it first has to wait. It then
    /// runs to its end even if the connection is lost, except within [`Call::wait`].
    fn invoke(&self, call: &mut Call<'_>) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Is told of each system exception that a request is answered with.
    fn refused(&self, _operation: &str, _exception: &SystemException) {}
}

/// Runs once a reply has been written, and is dropped unrun if it never is.
pub(super) type Receipt = Box<dyn FnOnce() + Send>;

pub(crate) struct Call<'a> {
    pub key: &'a [u8],
    pub operation: &'a str,
    pub args: Reader<'a>,
    /// Takes the result, then the out parameters.
    pub out: Writer,
    /// A oneway request cannot be forwarded.
    pub is_oneway: bool,
    id: u32,
    request_bytes: usize,
    waits: &'a Waits,
    receipt: Option<Receipt>,
}

impl<'a> Call<'a> {
    /// Waits for something that may never happen, and gives up if the client does or the service stops.
    /// `event` makes no progress while the client leaves earlier replies unread.
    pub fn wait<F: Future>(&self, event: F) -> impl Future<Output = Result<F::Output, Fault>> + use<'a, F> {
        self.waits.wait(self.id, self.request_bytes, event)
    }

    /// Cancelling it ends the connection, if that has replies left to write.
    pub fn connection(&self) -> &CancellationToken {
        &self.waits.cut
    }

    /// Runs `confirm` once the result has been written to the connection, and drops it if that never happens.
    pub fn on_written(&mut self, confirm: impl FnOnce() + Send + 'static) {
        self.receipt = Some(Box::new(confirm));
    }
}

/// What to send for a request, which may be nothing.
#[derive(Default)]
pub(super) struct Answer {
    pub bytes: Vec<u8>,
    pub receipt: Option<Receipt>,
}

pub(super) async fn run(servant: &impl Servant, waits: &Waits, request: Request) -> Answer {
    let header = request.message.header;
    if header.kind == Kind::LocateRequest {
        let here = servant.exists(&request.key).await;
        let bytes = message::short(Kind::LocateReply, header.minor_version, &[request.id, here.into()]);
        return Answer { bytes, receipt: None };
    }
    let mut call = Call {
        key: &request.key,
        operation: str::from_utf8(&request.message.bytes[request.operation.clone()]).unwrap_or_default(),
        args: request.message.reader_at(request.arguments, request.chars),
        out: begin_reply(&request, status::OK),
        is_oneway: !request.wants_result,
        id: request.id,
        request_bytes: request.message.bytes.len(),
        waits,
        receipt: None,
    };
    let outcome = match &request.refusal {
        None => servant.invoke(&mut call).await,
        Some(exception) => Err(exception.clone().into()),
    };
    if let Err(Fault::System(exception)) = &outcome {
        servant.refused(call.operation, exception);
    }
    match outcome {
        _ if !request.wants_result => Answer::default(),
        Ok(()) => Answer { bytes: message::finish(call.out), receipt: call.receipt },
        Err(fault) => Answer { bytes: fault_reply(&request, fault), receipt: None },
    }
}

pub(super) fn begin_reply(request: &Request, status: u32) -> Writer {
    let header = request.message.header;
    let mut out =
        message::begin(Kind::Reply, header.minor_version, header.encoding(request.chars), REPLY_CAPACITY);
    // A request does not name its ORB, but those of Java are always big-endian.
    if out.encoding().order == ByteOrder::Little {
        out.dialect = Dialect::Standard;
    }
    let no_contexts = 0;
    let fields = match header.minor_version {
        0 | 1 => [no_contexts, request.id, status],
        _ => [request.id, status, no_contexts],
    };
    fields.into_iter().for_each(|field| out.u32(field));
    debug_assert_eq!(out.position(), REPLY_BODY);
    out
}

fn fault_reply(request: &Request, fault: Fault) -> Vec<u8> {
    let mut out;
    match fault {
        Fault::Abandoned => return Vec::new(),
        Fault::System(exception) => {
            out = begin_reply(request, status::SYSTEM_EXCEPTION);
            exception.write(&mut out);
        }
        Fault::Forward(reference) => {
            out = begin_reply(request, status::FORWARD);
            write_object(&mut out, &reference);
        }
        Fault::User { id, members } => {
            out = begin_reply(request, status::USER_EXCEPTION);
            out.string_bytes(id.as_bytes());
            if let Err(error) = members(&mut out) {
                return fault_reply(request, error.into());
            }
        }
    }
    message::finish(out)
}
