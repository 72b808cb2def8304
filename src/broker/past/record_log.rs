//! A channel's history as a log of the Telecom Log Service: writing records, reading them and changing them.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tracing::warn;

use crate::broker::administering::Administration;
use crate::broker::{
    Channel, Error, Filter, FilterSource, LogClosed, LogNews, LogRecord, LogStatus, Mapping, Result,
};
use crate::model::{Event, LogSettings, PastCursor, Position, StartFrom, Uid, Utc};

impl Channel {
    /// [`Error::Gone`] unless the channel is a log.
    pub fn log_status(&self) -> Result<LogStatus> {
        self.read(|state, now| state.log_status(now))
    }

    pub fn is_log(&self) -> bool {
        self.read(|state, _| state.log_filter_holder().is_some())
    }

    pub fn log_filter(&self) -> Option<Arc<Filter>> {
        self.read(|state, _| state.log_filter())
    }

    pub(in crate::broker) fn spread(&self, news: LogNews) {
        match news {
            LogNews::Threshold { crossed, observed }
                if self.log_status().is_ok_and(|log| log.settings.halts) =>
            {
                warn!(channel = self.id(), name = self.name(), crossed, observed, "a log is filling up");
            }
            LogNews::Skipping(cause) => {
                warn!(channel = self.id(), name = self.name(), %cause, "events are forwarded, and not logged");
            }
            _ => {}
        }
        if let Some(peers) = self.broker().0.peers.get() {
            peers.announce(self, news);
        }
    }

    /// Logs records up to the first that the log does not take. Returns how many, and why no more.
    pub async fn write_records(&self, records: Vec<Event>) -> Result<(usize, Option<LogClosed>)> {
        self.wait_for_memory().await;
        if self.broker().is_draining() {
            return Err(Error::ShuttingDown);
        } else if !self.broker().has_lease() {
            return Err(Error::Moving);
        }
        let pressure = self.pressure();
        let (written, pending) =
            self.run(true, |locked, now| locked.state.write_records(records, pressure, now));
        if matches!(written, Err(Error::DiskFull(_))) {
            self.broker().note_disk_refusal();
        }
        pending.settle(Duration::ZERO).await?;
        // No writer goes ahead of a store that is known to fail.
        if written.is_ok() && self.broker().store_failure().is_some() {
            self.await_writes().await?;
        }
        written
    }

    /// Waits until the records that have been written can be read, or have been lost.
    pub async fn await_writes(&self) -> Result<()> {
        self.run(true, |locked, _| locked.state.await_writes()).1.settle(Duration::ZERO).await
    }

    /// Fails if a record that was written since the last flush is not on the disk.
    pub async fn flush_log(&self) -> Result<()> {
        let stored = self.await_writes().await;
        match self.update(|state, _| state.take_lost_writes())? {
            true => Err(Error::Store("records that were written since the last flush are lost".into())),
            false => stored,
        }
    }

    /// Without those that have expired.
    pub async fn count_records(&self) -> Result<u64> {
        if let LogStatus { records, record_life: 0, .. } = self.log_status()? {
            return Ok(records);
        }
        let cursor = self.find_records(0..=u64::MAX, Utc(0)..=Utc(u64::MAX))?;
        let mut page = self.update(|state, now| state.read_past(cursor, false, now))?;
        // Only the oldest page can hold any, and reading has let go of the pages before it.
        let (records, held) = (self.log_status()?.records, page.events.count());
        Ok(records.saturating_sub((held - self.load_past(&mut page).await?.len().min(held)) as u64))
    }

    /// Begins a reading. Finding its start takes no time that grows with the log.
    pub fn find_records(
        &self,
        ids: RangeInclusive<Position>,
        times: RangeInclusive<Utc>,
    ) -> Result<PastCursor> {
        let from = StartFrom::Time((*times.start()).max(Utc::UNIX_EPOCH).into());
        let cursor = match self.read(|state, now| state.begin_reading(from, StartFrom::Now, now)) {
            Err(Error::NotKept(_)) => PastCursor::default(),
            begun => begun?.0,
        };
        let end = cursor.end.min(ids.end().saturating_add(1));
        Ok(PastCursor { next: cursor.next.max(*ids.start()), end, until: Some(*times.end()), ..cursor })
    }

    /// Begins a reading of the last `count` records before a time.
    pub async fn find_records_before(&self, time: Utc, count: u64) -> Result<PastCursor> {
        let mut later = self.find_records(0..=u64::MAX, time..=Utc(u64::MAX))?;
        let mut end = later.end;
        while !later.is_done() {
            if let Some(first) = self.read_records(&mut later).await?.first() {
                end = first.id;
                break;
            }
        }
        Ok(PastCursor {
            next: self.read(|state, _| state.count_back(end, count)),
            end,
            ..PastCursor::default()
        })
    }

    /// The next page of a reading. It may be empty although more follow.
    pub async fn read_records(&self, cursor: &mut PastCursor) -> Result<Vec<LogRecord>> {
        let mut page = self.update(|state, now| state.read_past(*cursor, false, now))?;
        let events = self.load_past(&mut page).await?;
        *cursor = page.after;
        Ok(self.read(|state, _| {
            Vec::from_iter(events.into_iter().map(|one| LogRecord {
                id: one.position,
                time: one.arrival,
                event: one.event,
                attributes: state.record_attributes(one.position),
            }))
        }))
    }
}

impl Administration<'_> {
    /// Makes the channel a log, if it is none yet.
    pub async fn configure_log(self, edit: impl FnOnce(&mut LogSettings)) -> Result<()> {
        self.0.change(|state, _| state.configure_log(edit)).await
    }

    /// With one of the service's own filters, or with none.
    pub async fn set_log_filter(self, filter: Option<Uid>) -> Result<()> {
        let holder = self.0.read(|state, _| state.log_filter_holder()).ok_or(Error::Gone)?;
        self.set_mapping_filter(holder, Mapping::Lifetime, filter.map(FilterSource::Local)).await
    }

    /// Returns how many of the records the log had.
    pub async fn delete_records(self, ids: &[Position]) -> Result<u64> {
        self.0.change(|state, _| Ok(state.delete_past(false, ids))).await
    }

    /// Returns how many of the records the log has.
    pub async fn set_record_attributes(self, ids: &[Position], list: &Bytes) -> Result<u64> {
        self.0.change(|state, _| state.set_record_attributes(ids, list)).await
    }
}
