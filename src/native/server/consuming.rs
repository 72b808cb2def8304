//! A consumer's session.

use std::convert::Infallible;
use std::pin::pin;

use super::frames::Deliveries;
use super::session::{End, Mailbox, NativeSession};
use super::settings;
use crate::broker::{self, Batch, Demand};
use crate::model::{QosName, Uid};
use crate::native::wire::{
    Item, MAX_LIST, MAX_MESSAGE_BYTES, Reply, Request, Settlement, Subscription, Times,
};

/// One frame of deliveries has at most this many events and, unless it is one event, this many bytes.
const MAX_FRAME_EVENTS: i64 = 1024;
const MAX_FRAME_BYTES: i64 = 64 << 10;
/// The text of a state's subscriptions must fit in one message.
const MAX_SUBSCRIPTION_BYTES: usize = MAX_MESSAGE_BYTES - (64 << 10);
/// How many sources of earlier sessions one session watches. Further ones are ignored.
const MAX_WATCHED_SOURCES: usize = 100_000;

struct Consuming<'a> {
    session: &'a NativeSession<'a>,
    /// The credit. Notices and a large event may overdraw it.
    items: i64,
    bytes: i64,
    watched: usize,
    batch: Batch,
    starts_in_past: bool,
}

pub(super) async fn serve(session: &NativeSession<'_>, mut mailbox: Mailbox<'_>) -> Result<Infallible, End> {
    let starts_in_past = session.inner().qos()?.text(QosName::StartFrom).is_some();
    let mut consuming =
        Consuming { session, items: 0, bytes: 0, watched: 0, batch: Batch::default(), starts_in_past };
    let mut ended = pin!(session.ended());
    loop {
        let (demand, batch) = (consuming.demand(), &mut consuming.batch);
        let taking =
            async { Some(session.peer.output.with_room(session.inner().take(demand?, batch)).await) };
        tokio::select! {
            biased;
            end = &mut ended => return Err(end),
            mail = mailbox.recv() => {
                let mail = mail.ok_or(End::Quiet)?;
                consuming.handle(mail.request).await?;
            }
            Some(taken) = taking => {
                taken?;
                consuming.deliver()?;
            }
        }
    }
}

impl Consuming<'_> {
    fn demand(&self) -> Option<Demand> {
        (self.items > 0 && self.bytes > 0).then(|| Demand {
            events: Some(self.items.min(MAX_FRAME_EVENTS) as usize),
            bytes: self.bytes.min(MAX_FRAME_BYTES) as usize,
            paced: false,
        })
    }

    async fn handle(&mut self, request: Option<Request>) -> Result<(), End> {
        match request {
            Some(Request::Credit { items, bytes }) => {
                self.items = self.items.saturating_add(items.into());
                self.bytes = self.bytes.saturating_add_unsigned(bytes);
                Ok(())
            }
            Some(Request::Settle(verdicts)) => {
                Ok(self.session.inner().settle(verdicts.into_iter().map(|verdict| match verdict {
                    Settlement::Ack(position) => broker::Settlement::Acknowledge(position),
                    Settlement::AckThrough(position) => broker::Settlement::AcknowledgeThrough(position),
                    Settlement::Reject(position) => broker::Settlement::Reject(position),
                }))?)
            }
            Some(Request::Watch(sources)) => {
                let sources: Vec<_> =
                    sources.into_iter().take(MAX_WATCHED_SOURCES - self.watched).map(Uid).collect();
                self.watched += sources.len();
                Ok(self.session.inner().watch_sources(sources)?)
            }
            // Boxed, so that an idle session does not carry room for these.
            other => Box::pin(self.answer(other)).await,
        }
    }

    async fn answer(&mut self, request: Option<Request>) -> Result<(), End> {
        let (session, output) = (self.session.inner(), &self.session.peer.output);
        let (outcome, lists) = match request {
            Some(Request::Drain) => {
                while let Some(demand) = self.demand()
                    && output.with_room(session.try_take(demand, &mut self.batch)).await?
                {
                    self.deliver()?;
                }
                self.items = 0;
                (Ok(()), false)
            }
            Some(Request::GetSubscriptions) => (Ok(()), true),
            Some(Request::Subscribe(one)) => (self.set_subscribed(one, true).await, true),
            Some(Request::Unsubscribe(one)) => (self.set_subscribed(one, false).await, true),
            Some(Request::SetSubscribed { subscription, subscribed }) => {
                (self.set_subscribed(subscription, subscribed).await, false)
            }
            other => return self.session.control(other).await,
        };
        output.turn().await;
        self.session.answer(outcome.and_then(|()| match lists {
            true => settings::subscriptions_of(session).map(Reply::Subscriptions),
            false => Ok(Reply::Done),
        }))
    }

    async fn set_subscribed(&self, subscription: Subscription, subscribed: bool) -> broker::Result<()> {
        match subscribed {
            true => self
                .session
                .inner()
                .subscribe(subscription.into(), MAX_LIST, MAX_SUBSCRIPTION_BYTES)
                .await
                .map(drop),
            false => self.session.inner().unsubscribe(&subscription.into()).await,
        }
    }

    /// Sends the batch that was taken.
    fn deliver(&mut self) -> broker::Result<()> {
        let charge = self.session.inner().charge(&self.batch);
        let Batch { losses, events, ended_sources, .. } = &mut self.batch;
        let mut frame = Deliveries::of(losses.drain(..), events);
        if self.starts_in_past {
            frame.complete_below = self.session.inner().complete_below();
        }
        for (position, cause) in &frame.unencodable {
            self.session.inner().drop_unencodable(*position, cause)?;
        }
        self.bytes -= frame.event_bytes as i64;
        self.items -= (frame.items.len() + ended_sources.len()) as i64;
        if !frame.items.is_empty() {
            let (deliver, mut payload) = frame.into_frame();
            payload.hold(charge, &self.session.peer.cut);
            self.session.send_with_payload(&deliver, payload);
        }
        for ended in ended_sources.chunks(MAX_LIST) {
            let items = ended.iter().map(|source| Item::EndOfSource { source_id: source.0 }).collect();
            self.session.send(&Reply::Deliver {
                sources: Vec::new(),
                items,
                times: Times::default(),
                complete_below: None,
            });
        }
        Ok(())
    }
}
