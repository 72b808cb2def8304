//! Sends a new subscription its retained messages, or its part of the history.

use tracing::warn;

use super::{Consumer, Feed, MAX_TAKEN_BYTES, MAX_TAKEN_EVENTS, Unanswered};
use crate::broker::{Demand, Error, PastRange, PastReader};
use crate::model::{Group, LifeCycle, Position, Side, StartFrom};
use crate::mqtt::client::Client;
use crate::mqtt::refusal::Refusal;
use crate::mqtt::subscriptions::{Terms, Unread};
use crate::mqtt::wire::Output;

/// The reading for the first subscription that is behind.
pub(super) struct Reading {
    reader: PastReader,
    from: StartFrom,
    next: Option<Position>,
    end: Position,
    /// It has no more, and ends when the client has answered all.
    pub is_over: bool,
}

impl Reading {
    fn begin(client: &Client, terms: &Terms, unread: &Unread) -> Result<Self, Refusal> {
        let reader = client
            .channel
            .past_reader(&Group::open("", LifeCycle::DestroyOnDisconnect), &[terms.subscription()])?;
        let (from, mut next, mut end) = (unread.from.parse().unwrap_or_default(), unread.next, unread.end);
        if from == StartFrom::State
            && !terms.topics().contains(['+', '#'])
            && let Some(only) = client.channel.retained_range(terms.topics())
        {
            (next, end) = (next.max(Some(only.start)), end.min(only.end));
        }
        Ok(Self { reader, from, next, end, is_over: end == 0 && from == StartFrom::State })
    }

    pub fn is_of_state(&self) -> bool {
        self.from == StartFrom::State
    }
}

impl Consumer {
    /// Reads one more page, or ends a reading that the client has answered.
    pub(super) async fn read_past(&mut self, client: &Client, output: &mut Output) -> Result<(), Refusal> {
        client.check(Side::Consumer)?;
        let Some(filter) = self.behind.front().cloned() else { return Ok(()) };
        let room = self.receive_maximum.saturating_sub(self.unanswered.len()).clamp(1, MAX_TAKEN_EVENTS);
        if self.reading.is_none()
            && let Some((terms, unread)) =
                self.subscriptions.get(&filter).and_then(|it| Some((it, it.unread.as_ref()?)))
        {
            client.channel.until_settled(unread.end).await?;
            let reading = Reading::begin(client, terms, unread)?;
            if reading.is_of_state() && self.send_backlog(unread.end, room, client, output).await? {
                return Ok(());
            }
            self.reading = Some(reading.into());
        }
        if let Some(reading) = self.reading.as_mut().filter(|one| !one.is_over) {
            let range =
                PastRange { from: reading.from, until: StartFrom::Position(reading.end.saturating_sub(1)) };
            let page = reading.reader.read(range, reading.next.map(|next| (next, reading.end)), room).await;
            let (next, is_incomplete) = match page {
                Ok(page) => {
                    let wanted = page.events.into_iter().filter(|event| event.position < reading.end);
                    self.ready.extend(wanted.map(|event| (None, event)));
                    output.charge = Some(page.charge);
                    (page.next.map(|(next, _)| next), page.is_incomplete)
                }
                Err(Error::NotKept(_)) => (None, !reading.is_of_state()),
                Err(error) => return Err(error.into()),
            };
            (reading.next, reading.is_over) = (next.or(Some(reading.end)), next.is_none());
            if is_incomplete {
                self.report_past(client, "the history does not have all of it", output);
            }
            tokio::task::coop::consume_budget().await;
        }
        if self.reading.as_ref().is_none_or(|one| one.is_over) && self.unanswered_past().next().is_none() {
            self.subscriptions.set_unread(&filter, None);
            (self.reading, self.is_changed) = (None, true);
            self.behind.pop_front();
            self.store(client).await?;
        }
        Ok(())
    }

    /// Sends queued events from before `end`, which would otherwise follow the retained ones that have replaced them.
    /// Returns whether there were any.
    async fn send_backlog(
        &mut self,
        end: Position,
        room: usize,
        client: &Client,
        output: &mut Output,
    ) -> Result<bool, Refusal> {
        let Some(own) = self.feeds.iter().position(|feed| feed.share.is_none()) else { return Ok(false) };
        let Feed { session, batch, .. } = &mut self.feeds[own];
        let demand = Demand { events: Some(room), bytes: MAX_TAKEN_BYTES, paced: false };
        if session.first_unsent()? >= end || !session.try_take(demand, batch).await? {
            return Ok(false);
        }
        self.send_taken(own, client, output).map(|_| true)
    }

    fn unanswered_past(&self) -> impl Iterator<Item = Position> {
        let sent = self.unanswered.values().filter_map(|one| match *one {
            Unanswered::Published { source: None, position, .. } => Some(position),
            _ => None,
        });
        sent.chain(self.ready.iter().filter(|(source, _)| source.is_none()).map(|(_, event)| event.position))
    }

    /// Notes where the next connection is to go on.
    pub(super) fn note_progress(&mut self) {
        let Some((filter, reading)) = self.behind.front().zip(self.reading.as_ref()) else { return };
        let next = self.unanswered_past().min().or(reading.next);
        self.subscriptions
            .set_unread(filter, Some(Unread { from: reading.from.to_string(), next, end: reading.end }));
        self.is_changed = true;
    }

    /// Stops sending the past to a subscription that is replaced or has gone.
    pub(super) fn forget_past(&mut self, filter: &str) {
        if self.behind.front().is_some_and(|first| first == filter) {
            self.reading = None;
            self.ready.retain(|(source, _)| source.is_some());
        }
        self.behind.retain(|one| one != filter);
    }

    pub(super) fn report_past(&self, client: &Client, cause: &str, output: &mut Output) {
        warn!(
            channel = client.channel.id(),
            client = &*client.id,
            cause,
            "a consumer misses a part of the past"
        );
        self.report(None, output);
    }
}
