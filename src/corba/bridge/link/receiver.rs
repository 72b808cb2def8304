//! Publishes the batches that come over a bridge, each event once.
//!
//! The highest number that was accepted is the publisher's own mark, which is stored with the events. A mark
//! never falls, so when the numbers start again, an offset is added to them.

use futures_util::FutureExt;

use super::wire::{Batch, Numbered, Receipt};
use crate::broker::{Error, Numbering, Session};
use crate::corba::bridge::client::Client;

pub(in crate::corba::bridge) struct Receiver {
    client: Client,
    session: Session,
    /// `None` before the first batch.
    origin: Option<Origin>,
    /// The sender and the serial of the last batch.
    last_batch: (u64, u64),
    /// That sender's highest number among those that do not last.
    passing_mark: u64,
}

/// Where the numbers come from. It ends the publisher's application name, and so is stored with its mark.
#[derive(Clone, Copy)]
struct Origin {
    queue: u64,
    offset: u64,
}

impl Origin {
    fn read(application: &str) -> Option<Self> {
        let (queue, offset) = application.rsplit_once("; queue ")?.1.split_once(", offset ")?;
        Some(Self { queue: queue.parse().ok()?, offset: offset.parse().ok()? })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    New,
    Repeat,
    /// New though its number is not, as after the other service was restored from a backup.
    Renumbered,
}

impl Receiver {
    pub async fn open(client: &Client) -> Result<Self, Error> {
        let mut session = client.open_publisher(None).await?;
        let application = client.channel.inspect(|view| {
            view.proxy(session.proxy()).map(|proxy| proxy.client.as_ref()?.application.clone())
        })?;
        if application.is_none() {
            session = client.open_publisher(Some(client.application.clone())).await?;
        }
        let origin = application.as_deref().and_then(Origin::read);
        Ok(Self { client: client.clone(), session, origin, last_batch: (0, 0), passing_mark: 0 })
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub async fn report_gap(&self, count: Option<u64>, cause: &str) -> Result<(), Error> {
        self.client.report_gap(self.session.proxy(), count, cause).await
    }

    /// The receipt covers the events that are safe. An error means that the batch was not looked at.
    pub(super) async fn receive(&mut self, batch: &Batch, is_reconnection: bool) -> Result<Receipt, Error> {
        if let Some(reason) = self.session.ended().now_or_never() {
            return Err(Error::Ended(reason));
        }
        if batch.sender != self.last_batch.0 {
            self.passing_mark = 0;
        } else if batch.serial < self.last_batch.1 {
            return Err(Error::OutOfOrder);
        }
        self.last_batch = (batch.sender, batch.serial);
        if self.origin.is_none_or(|origin| origin.queue != batch.queue) {
            if self.origin.is_some() || is_reconnection {
                self.report_gap(None, "an end of the bridge has started anew").await?;
            }
            self.count_anew(batch.queue).await?;
        }
        if batch.lost > 0 {
            self.report_gap(Some(batch.lost), "the other service dropped them from the bridge's queue")
                .await?;
        }
        if batch.may_have_lost {
            self.report_gap(None, "the other service may have lost some from the bridge's queue").await?;
        }
        let mut receipt = Receipt { sender: batch.sender, serial: batch.serial, ..Receipt::default() };
        let (mut rest, mut at_once) = (&batch.events[..], usize::MAX);
        while !rest.is_empty() {
            match self.publish_some(batch.queue, &rest[..rest.len().min(at_once)]).await {
                Ok(count) => rest = &rest[count..],
                // A channel refuses a batch whole, but may have room for its first events, or object to one.
                Err(_) if at_once > 1 && rest.len() > 1 => at_once = 1,
                Err(cause) => {
                    receipt.is_refusal_final =
                        !cause.is_temporary() && !matches!(cause, Error::Gone | Error::Ended(_));
                    receipt.refusal = cause.to_string();
                    break;
                }
            }
        }
        receipt.taken = (batch.events.len() - rest.len()) as u32;
        Ok(receipt)
    }

    /// Publishes the first event and those after it that go alike, and tells how many that were.
    async fn publish_some(&mut self, queue: u64, events: &[Numbered]) -> Result<usize, Error> {
        let (mark, offset) = (self.mark()?, self.origin.map_or(0, |origin| origin.offset));
        let judge = |one: &Numbered| {
            let mark = if one.is_number_lasting { mark.saturating_sub(offset) } else { self.passing_mark };
            let verdict = match (one.number > mark, one.redelivered) {
                (true, _) => Verdict::New,
                (false, true) => Verdict::Repeat,
                (false, false) => Verdict::Renumbered,
            };
            (one.is_number_lasting, verdict)
        };
        let alike = |one: &Numbered, next: &Numbered| one.number < next.number && judge(one) == judge(next);
        let Some(run @ [.., last]) = events.chunk_by(alike).next() else { return Ok(0) };
        let numbering = match judge(last) {
            (false, Verdict::Repeat) => return Ok(run.len()),
            (false, _) => None,
            (true, Verdict::Renumbered) => return self.count_anew(queue).await.map(|()| 0),
            // Repeats go to the channel too, which answers for them only once the originals are safe.
            (true, _) => {
                let first = offset.saturating_add(last.number) - (run.len() as u64 - 1);
                Some(Numbering { first, requires: 0 })
            }
        };
        self.session.publish(run.iter().map(|one| one.event.clone()).collect(), None, numbering).await?;
        if !last.is_number_lasting {
            self.passing_mark = last.number;
        }
        Ok(run.len())
    }

    fn mark(&self) -> Result<u64, Error> {
        self.session.highest_number()
    }

    /// From now on no number is a repeat of an earlier one.
    async fn count_anew(&mut self, queue: u64) -> Result<(), Error> {
        let offset = self.mark()?;
        if offset > u64::MAX / 2 {
            return Err(Error::TooMany { what: "numbers on a bridge", limit: usize::MAX / 2 });
        }
        let application = format!("{}; queue {queue}, offset {offset}", self.client.application);
        self.session = self.client.open_publisher(Some(application)).await?;
        self.origin = Some(Origin { queue, offset });
        Ok(())
    }
}
