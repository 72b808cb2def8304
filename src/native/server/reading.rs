//! A session that reads a channel's past.

use super::Peer;
use super::frames::Deliveries;
use super::opening::refusal;
use super::session::Mailbox;
use crate::access::{Right, Scope};
use crate::broker::{Continuation, PastBatch, PastRange, PastReader};
use crate::model::{Group, StartFrom};
use crate::native::wire::{Code, Failure, MAX_LIST, Open, Opened, Reply, Request, Subscription};

struct Reading<'a> {
    peer: &'a Peer<'a>,
    number: u32,
    reader: PastReader,
    group: &'a str,
}

pub(super) async fn serve(
    peer: &Peer<'_>,
    number: u32,
    open: &Open,
    wanted: &[Subscription],
    mut mailbox: Mailbox<'_>,
) {
    let (group, wanted) = (
        open.group.as_deref().unwrap_or(Group::TRANSIENT),
        Vec::from_iter(wanted.iter().cloned().map(Into::into)),
    );
    let reading = match peer.native.broker.past_reader(&peer.principal, &open.channel, group, &wanted).await {
        Ok(reader) => Reading { peer, number, reader, group },
        Err(cause) => return peer.output.put(number, &Reply::Failed(refusal(peer, cause))),
    };
    peer.output.put(number, &Reply::Opened(Opened::default()));
    while let Some(mail) = mailbox.recv().await {
        peer.output.turn().await;
        let answer = match mail.request {
            Some(Request::ReadPast { from, until, after }) => reading.read(&from, &until, after).await,
            Some(Request::Close { .. }) => return peer.output.put(number, &Reply::Done),
            _ => Err(Failure::new(Code::BAD_REQUEST, "this request is unknown, or not for a reader")),
        };
        peer.output.put(number, &answer.unwrap_or_else(Reply::Failed));
    }
}

impl Reading<'_> {
    async fn read(&self, from: &str, until: &str, after: Option<Continuation>) -> Result<Reply, Failure> {
        let Self { peer, reader, .. } = self;
        peer.principal
            .check(Right::Subscribe, Scope::channel(&reader.channel().label()).in_group(self.group))?;
        let parse =
            |text: &str| text.parse::<StartFrom>().map_err(|cause| Failure::new(Code::BAD_REQUEST, cause));
        let range = PastRange { from: parse(from)?, until: parse(until)? };
        let PastBatch { mut events, next, is_incomplete, charge } =
            reader.read(range, after, MAX_LIST).await?;
        let frame = Deliveries::of(std::iter::empty(), &mut events);
        let incomplete = is_incomplete || !frame.unencodable.is_empty();
        let (deliver, mut payload) = frame.into_frame();
        payload.hold(charge, &peer.cut);
        peer.output.put_with_payload(self.number, &deliver, payload);
        Ok(Reply::Past { next, incomplete })
    }
}
