//! A client as a consumer: the sessions that its events come from, and what it has yet to answer.

mod past;
mod sending;
mod subscribing;

use std::collections::{BTreeMap, VecDeque};
use std::future::pending;

use foldhash::HashMap;
use futures_util::future::select_all;
use serde::{Deserialize, Serialize};

use self::past::Reading;
use super::client::{Client, read_attachment, to_attachment};
use super::refusal::Refusal;
use super::subscriptions::{Subscriptions, Terms, note_member};
use super::wire::Output;
use crate::broker::{self, Batch, Delivery, Demand, Error, Session, Settlement};
use crate::model::{Position, Side, Uid};

/// A client that subscribes to this is told of the events that it will not get.
pub(super) const LOSS_TOPIC: &str = "$cosnotify/loss";
const MAX_UNANSWERED_MESSAGES: u16 = 1024;
const MAX_TAKEN_EVENTS: usize = 256;
const MAX_TAKEN_BYTES: usize = 64 << 10;
/// A member of a shared subscription takes few, so that the others get some.
const MAX_SHARED_EVENTS: usize = 8;

/// What a durable consumer's state keeps.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    subscriptions: Vec<Terms>,
    /// The ids of the messages of QoS 2 that await their PUBCOMP.
    released: Vec<u16>,
}

/// The client's own consumer, or a shared subscription.
struct Feed {
    session: Session,
    /// Its topic filter, if it is shared.
    share: Option<Box<str>>,
    batch: Batch,
    /// The client's answers since the channel was last told.
    answered: Vec<Settlement>,
}

/// Where an event on its way to the client is from. `None` is the past.
type Source = Option<Uid>;

enum Unanswered {
    Published {
        source: Source,
        position: Position,
        is_exactly_once: bool,
    },
    /// With its place in the order of the PUBRECs, which repeated PUBRELs keep.
    Released(u64),
}

pub(super) struct Consumer {
    feeds: Vec<Feed>,
    subscriptions: Subscriptions,
    /// Events that have been taken, and wait for room or for their packet id to come free.
    ready: VecDeque<(Source, Delivery)>,
    /// By packet id.
    unanswered: HashMap<u16, Unanswered>,
    receive_maximum: usize,
    /// The subscriptions that have a part of the past unread. Live events wait for them.
    behind: VecDeque<String>,
    reading: Option<Box<Reading>>,
    /// PUBRELs that are sent once the client's state is stored.
    to_release: Vec<u16>,
    last_release: u64,
    is_changed: bool,
}

impl Feed {
    fn new(session: Session, share: Option<&str>) -> Self {
        Self { session, share: share.map(Into::into), batch: Batch::default(), answered: Vec::new() }
    }

    /// Waits for a batch if the client has room, and in any case for the session's end.
    async fn take(&mut self, room: usize) -> broker::Result<()> {
        let Self { session, share, batch, .. } = self;
        let most = if share.is_some() { MAX_SHARED_EVENTS } else { MAX_TAKEN_EVENTS };
        let demand = Demand { events: Some(room.min(most)), bytes: MAX_TAKEN_BYTES, paced: false };
        loop {
            tokio::select! {
                biased;
                taken = session.take(demand, batch), if room > 0 => return taken,
                reason = session.ended() => return Err(Error::Ended(reason)),
                // A server cannot ping in MQTT. The keep-alive ends a dead connection.
                () = session.probed() => session.confirm_alive(),
            }
        }
    }
}

impl Consumer {
    pub fn new(receive_maximum: Option<u16>) -> Self {
        let receive_maximum = receive_maximum.unwrap_or(u16::MAX).min(MAX_UNANSWERED_MESSAGES).into();
        let (feeds, subscriptions, ready, unanswered, behind, reading, to_release, is_changed) =
            Default::default();
        Self {
            feeds,
            subscriptions,
            ready,
            unanswered,
            receive_maximum,
            behind,
            reading,
            to_release,
            last_release: 0,
            is_changed,
        }
    }

    fn own(&self) -> Option<&Session> {
        self.feeds.iter().find(|feed| feed.share.is_none()).map(|feed| &feed.session)
    }

    /// Opens the client's own consumer, and takes up what that has kept.
    pub async fn open(&mut self, client: &Client) -> Result<(), Refusal> {
        if self.own().is_some() {
            return Ok(());
        }
        let session = client.open(Side::Consumer).await?;
        let Kept { subscriptions, released } = read_attachment(&session.attachment()?);
        self.feeds.push(Feed::new(session, None));
        for terms in subscriptions {
            if terms.is_shared() {
                self.feeds.push(Feed::new(terms.join_share(client).await?, Some(&terms.topic_filter)));
            }
            self.behind.extend(terms.unread.as_ref().map(|_| terms.topic_filter.clone()));
            self.subscriptions.insert(terms);
        }
        self.unanswered
            .extend(released.iter().zip(1..).map(|(&id, place)| (id, Unanswered::Released(place))));
        self.last_release = released.len() as u64;
        self.to_release = released;
        Ok(())
    }

    /// Ends its sessions. What the client has not answered is delivered again.
    pub async fn close(&mut self, client: &Client, is_orderly: bool) {
        self.note_progress();
        self.settle().ok();
        self.store(client).await.ok();
        for Feed { session, share, .. } in std::mem::take(&mut self.feeds) {
            if share.is_some() && client.is_durable {
                note_member(client, &session, client.expiry).await.ok();
            }
            match share {
                None if is_orderly || client.is_durable => drop(client.close(&session, is_orderly).await),
                _ if is_orderly => drop(session.close().await),
                _ => {}
            }
        }
    }

    /// Destroys the states of a client whose expiry is 0, and starts afresh.
    pub async fn discard(&mut self, client: &Client) {
        self.close(client, true).await;
        *self = Self::new(self.receive_maximum.try_into().ok());
    }

    fn settle(&mut self) -> broker::Result<()> {
        let mut answered = self.feeds.iter_mut().filter(|feed| !feed.answered.is_empty());
        answered.try_for_each(|feed| feed.session.settle(std::mem::take(&mut feed.answered)))
    }

    async fn store(&mut self, client: &Client) -> Result<(), Refusal> {
        if std::mem::take(&mut self.is_changed)
            && client.is_durable
            && let Some(own) = self.own()
        {
            let released = BTreeMap::from_iter(self.unanswered.iter().filter_map(|(&id, one)| match one {
                Unanswered::Released(place) => Some((place, id)),
                Unanswered::Published { .. } => None,
            }));
            let subscriptions = self.subscriptions.all().cloned().collect();
            let kept = Kept { subscriptions, released: released.into_values().collect() };
            own.set_attachment(to_attachment(&kept)).await?;
        }
        Ok(())
    }

    /// Does what the client's answers have made possible.
    pub async fn proceed(&mut self, client: &Client, output: &mut Output) -> Result<(), Refusal> {
        self.settle()?;
        if !self.to_release.is_empty() {
            // Stored first, or after a crash the client would get these messages a second time.
            Box::pin(self.store(client)).await?;
            std::mem::take(&mut self.to_release)
                .into_iter()
                .for_each(|id| sending::release(id, true, output));
        }
        if !self.behind.is_empty() && self.ready.is_empty() && output.len() == 0 {
            Box::pin(self.read_past(client, output)).await?;
        }
        self.send_ready(client, output)
    }

    /// Whether [`Self::proceed`] has more to do once the output is written.
    pub fn has_past_to_read(&self) -> bool {
        !self.behind.is_empty()
            && self.ready.is_empty()
            && self.reading.as_ref().is_none_or(|one| !one.is_over)
    }

    /// Waits for events, if it `may_send` and the client has room for them. It is safe to cancel.
    pub async fn take(&mut self, may_send: bool) -> broker::Result<usize> {
        let is_free = may_send && self.ready.is_empty() && self.behind.is_empty();
        let room = if is_free { self.receive_maximum.saturating_sub(self.unanswered.len()) } else { 0 };
        match &mut self.feeds[..] {
            [] => pending().await,
            [only] => only.take(room).await.map(|()| 0),
            all => {
                let (taken, index, _) =
                    select_all(all.iter_mut().map(|feed| Box::pin(feed.take(room)))).await;
                taken.map(|()| index)
            }
        }
    }

    /// Sends what [`Self::take`] got. Returns whether it is from a shared subscription.
    pub fn send_taken(
        &mut self,
        index: usize,
        client: &Client,
        output: &mut Output,
    ) -> Result<bool, Refusal> {
        client.check(Side::Consumer)?;
        let Feed { session, share, batch, .. } = &mut self.feeds[index];
        output.charge = Some(session.charge(batch));
        let (Batch { losses, events, .. }, source) = (std::mem::take(batch), Some(session.proxy()));
        let is_shared = share.is_some();
        // The next turn is another feed's.
        self.feeds.rotate_left(index + 1);
        losses.iter().for_each(|loss| self.report(Some(loss), output));
        self.ready = events.into_iter().map(|event| (source, event)).collect();
        self.send_ready(client, output).map(|()| is_shared)
    }
}
