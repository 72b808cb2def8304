//! Publishes the batches that come over a bridge, each event once.
//!
//! The highest number that was accepted is the publisher's own mark, which is stored with the events. A mark
//! never falls, so when the numbers start again, an offset is added to them. Numbers that last count in the
//! publisher's guaranteed series, and those that hold for one run of the other service in its volatile one.

use futures_util::FutureExt;

use super::wire::{Batch, Numbered, Receipt};
use crate::broker::{Error, Numbering, Session};
use crate::corba::bridge::client::Client;
use crate::model::Storage;

const SERIES: [Storage; 2] = [Storage::Guaranteed, Storage::Volatile];

pub(in crate::corba::bridge) struct Receiver {
    client: Client,
    session: Session,
    /// For each series. `None` before its first batch.
    origins: [Option<Origin>; 2],
    /// The sender and the serial of the last batch.
    last_batch: (u64, u64),
}

/// Where a series of numbers comes from. It is part of the publisher's application name, and so is stored with its mark.
#[derive(Clone, Copy)]
struct Origin {
    id: u64,
    offset: u64,
}

impl Origin {
    fn label(series: Storage) -> &'static str {
        if series == Storage::Guaranteed { "; queue " } else { "; run " }
    }

    fn read(application: &str, series: Storage) -> Option<Self> {
        let (id, offset) =
            application.rsplit_once(Self::label(series))?.1.split(';').next()?.split_once(", offset ")?;
        Some(Self { id: id.parse().ok()?, offset: offset.parse().ok()? })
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
        let mut origins = [None; 2];
        for series in SERIES {
            origins[series as usize] = application.as_deref().and_then(|text| Origin::read(text, series));
        }
        Ok(Self { client: client.clone(), session, origins, last_batch: (0, 0) })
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
        if batch.sender == self.last_batch.0 && batch.serial < self.last_batch.1 {
            return Err(Error::OutOfOrder);
        }
        self.last_batch = (batch.sender, batch.serial);
        let origin = self.origins[Storage::Guaranteed as usize];
        if origin.is_none_or(|origin| origin.id != batch.queue) {
            if origin.is_some() || is_reconnection {
                self.report_gap(None, "an end of the bridge has started anew").await?;
            }
            self.count_anew(Storage::Guaranteed, batch.queue).await?;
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
            match self.publish_some(batch, &rest[..rest.len().min(at_once)]).await {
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
    async fn publish_some(&mut self, batch: &Batch, events: &[Numbered]) -> Result<usize, Error> {
        let is_lasting = events.first().is_none_or(|first| first.is_number_lasting);
        let (series, id) =
            if is_lasting { (Storage::Guaranteed, batch.queue) } else { (Storage::Volatile, batch.run) };
        let Some(Origin { offset, .. }) = self.origins[series as usize].filter(|origin| origin.id == id)
        else {
            return self.count_anew(series, id).await.map(|()| 0);
        };
        let mark = self.session.highest_number(series)?.saturating_sub(offset);
        let judge = |one: &Numbered| match (one.number > mark, one.redelivered) {
            (true, _) => Verdict::New,
            (false, true) => Verdict::Repeat,
            (false, false) => Verdict::Renumbered,
        };
        let alike = |one: &Numbered, next: &Numbered| {
            one.number < next.number && next.is_number_lasting == is_lasting && judge(one) == judge(next)
        };
        let Some(run @ [.., last]) = events.chunk_by(alike).next() else { return Ok(0) };
        if judge(last) == Verdict::Renumbered {
            return self.count_anew(series, id).await.map(|()| 0);
        }
        // Repeats go to the channel too, which answers for them only once the originals are safe.
        let numbering =
            Numbering { first: offset.saturating_add(last.number) - (run.len() as u64 - 1), requires: 0 };
        self.session.publish_in(series, run.iter().map(|one| one.event.clone()).collect(), numbering).await?;
        Ok(run.len())
    }

    /// From now on no number of the series is a repeat of an earlier one.
    async fn count_anew(&mut self, series: Storage, id: u64) -> Result<(), Error> {
        let (offset, mut origins) = (self.session.highest_number(series)?, self.origins);
        if offset > u64::MAX / 2 {
            return Err(Error::TooMany { what: "numbers on a bridge", limit: usize::MAX / 2 });
        }
        origins[series as usize] = Some(Origin { id, offset });
        let mut application = self.client.application.clone();
        for series in SERIES {
            if let Some(Origin { id, offset }) = origins[series as usize] {
                application += &format!("{}{id}, offset {offset}", Origin::label(series));
            }
        }
        self.session = self.client.open_publisher(Some(application)).await?;
        self.origins = origins;
        Ok(())
    }
}
