//! A channel as a log of the Telecom Log Service: which events it logs, its alarms, and records written to it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::ChannelState;
use super::publish::{Plan, Planned, Pressure};
use crate::broker::engine::past::RecordLog;
use crate::broker::routing::{Filter, Held, Routed};
use crate::broker::types::{Error, LogClosed, LogNews, LogStatus, Result};
use crate::model::{
    Event, HeaderQos, LogSettings, Now, Position, Qos, QosErrors, QosName, Side, Source, Storage, TimeT, Uid,
};

/// Those that are set after their records were written stay in memory.
const MAX_ATTRIBUTE_BYTES: usize = 32 << 20;
/// A writer that need not wait for the disk still does when this much is on its way there.
const MAX_UNFLUSHED_BYTES: usize = 1 << 20;
/// Its records gather for this long, so that they share a sync.
const WRITE_BEHIND: TimeT = TimeT::from_millis(20);

impl ChannelState {
    fn record_log(&mut self) -> Result<&mut RecordLog> {
        self.common.past.record_log.as_deref_mut().ok_or(Error::Gone)
    }

    /// Makes the channel a log, if it is none yet.
    pub fn configure_log(&mut self, edit: impl FnOnce(&mut LogSettings)) -> Result<()> {
        self.level_of(self.record.uid)?;
        // Clients take 1 for the first id.
        if self.common.log.head() == 0 {
            self.common.log.allocate(0);
        }
        edit(&mut self.common.past.record_log.get_or_insert_default().settings);
        self.journal.urgent_past = true;
        self.checkpoint_now();
        Ok(())
    }

    pub(super) fn restore_log(&mut self, settings: Option<LogSettings>, attributes: Vec<(Position, Bytes)>) {
        let Some(settings) = settings else { return };
        let log =
            self.common.past.record_log.insert(Box::new(RecordLog { settings, ..RecordLog::default() }));
        for (position, list) in attributes {
            log.annotate(position, Some(list));
        }
    }

    /// After a restart, which volatile records do not survive.
    pub(super) fn forget_stray_attributes(&mut self) {
        let past = &mut self.common.past;
        let Some(log) = &mut past.record_log else { return };
        for stray in Vec::from_iter(log.attributes.keys().copied().filter(|&at| !past.history.contains(at))) {
            log.annotate(stray, None);
            self.common.dirty.attributes.insert(stray);
        }
    }

    pub(super) fn end_log(&mut self) {
        self.common.effects.log_news.extend(self.common.past.record_log.take().map(|_| LogNews::Destroyed));
    }

    /// A log's filter lies in the default supplier admin's place for a lifetime filter, which suppliers do not have.
    /// So it is stored, edited and moved as any held filter is.
    pub fn log_filter_holder(&self) -> Option<Uid> {
        self.common.past.record_log.as_ref().and_then(|_| self.find_admin(Side::Supplier, 0))
    }

    pub fn log_filter(&self) -> Option<Arc<Filter>> {
        match self.resolve(self.rules(self.log_filter_holder()?).ok()?.lifetime_filter.as_ref()?) {
            Held::Local(filter) => Some(filter),
            _ => None,
        }
    }

    fn max_log_size(&self) -> Option<u64> {
        self.record.qos.limit(QosName::HistorySize).filter(|&size| size != u64::MAX)
    }

    /// Records go when they are deleted or pushed out, and never as the side effect of a setting.
    pub(super) fn check_log_keeps_records(&self, qos: &Qos) -> Result<(), QosErrors> {
        let (past, size) = (&self.common.past, qos.limit(QosName::HistorySize));
        let shrinks = size != self.record.qos.limit(QosName::HistorySize)
            && size.is_some_and(|size| size < past.history.bytes);
        if past.record_log.is_some() && past.history.events > 0 && (shrinks || !qos.keeps_history()) {
            let cause = format!("the log holds {} bytes of records; delete them first", past.history.bytes);
            return Err(QosErrors::unavailable_value(QosName::HistorySize, cause));
        }
        Ok(())
    }

    fn log_size(&self) -> u64 {
        self.common.past.history.bytes + self.journal.unsynced_bytes as u64
    }

    fn stores_records(&self) -> bool {
        self.is_stored() && self.record.qos.is_on(QosName::EventReliability)
    }

    fn log_closed(&self, log: &RecordLog, now: Now) -> Option<LogClosed> {
        if !self.common.past.history.is_on {
            Some(LogClosed::Disabled)
        } else if log.settings.locked {
            Some(LogClosed::Locked)
        } else {
            (!log.settings.is_on_duty(now.utc)).then_some(LogClosed::OffDuty)
        }
    }

    fn log_is_full(&self, log: &RecordLog) -> bool {
        log.settings.halts
            && self.max_log_size().is_some_and(|max| self.log_size() + log.refused.unwrap_or(1) > max)
    }

    pub fn log_status(&self, now: Now) -> Result<LogStatus> {
        let (log, history) =
            (self.common.past.record_log.as_ref().ok_or(Error::Gone)?, &self.common.past.history);
        let life = self
            .record
            .qos
            .interval(QosName::HistoryDuration)
            .map(|life| Duration::from(life).as_secs().max(1));
        Ok(LogStatus {
            settings: log.settings.clone(),
            max_size: self.max_log_size().unwrap_or(0),
            record_life: life.unwrap_or(0).try_into().unwrap_or(u32::MAX),
            size: history.bytes,
            records: history.events,
            is_stored: self.stores_records(),
            is_full: self.log_is_full(log),
            closed: self.log_closed(log, now),
        })
    }

    /// How many records of these sizes the log takes, and why it takes no more.
    fn log_takes(
        &mut self,
        sizes: &[u64],
        pressure: Pressure,
        now: Now,
    ) -> Result<(usize, Option<LogClosed>)> {
        let log = self.common.past.record_log.as_ref().ok_or(Error::Gone)?;
        if let Some(closed) = self.log_closed(log, now) {
            return Ok((0, Some(closed)));
        }
        let (max, halts) = (self.max_log_size().unwrap_or(u64::MAX), log.settings.halts);
        let lacks_memory = pressure.memory_full && !self.stores_records();
        let mut room = if lacks_memory { 0 } else { max.saturating_sub(self.log_size()) };
        // A record that is larger than a wrapping log would push out all the others, and then itself.
        let mut fits = |size: u64| {
            if halts { room.checked_sub(size).map(|left| room = left).is_some() } else { size <= max }
        };
        let count = sizes.iter().take_while(|&&size| fits(size)).count();
        Ok((count, (count < sizes.len()).then_some(LogClosed::Full)))
    }

    /// A halted log seldom fills to the last byte, so its first refusal raises the alarms that remain.
    fn note_log_full(&mut self, size: u64, logged: u64) {
        let Some(max) = self.max_log_size().filter(|&max| size <= max) else { return };
        let used = self.log_size() + logged;
        let Some(log) = self.common.past.record_log.as_mut().filter(|log| log.settings.halts) else { return };
        if log.refused.replace(size).is_none() {
            let remaining = log.settings.thresholds.iter().filter(|&&percent| level(percent, max) > used);
            self.common
                .effects
                .log_news
                .extend(remaining.map(|&crossed| LogNews::Threshold { crossed, observed: 100 }));
        }
    }

    /// Raises the alarms that these further bytes cause. A wrapping log has them anew in each round.
    pub(super) fn count_logged(&mut self, bytes: u64) {
        let Some(max) = self.max_log_size().filter(|_| bytes > 0) else { return };
        let used = self.log_size();
        let Some(log) = &mut self.common.past.record_log else { return };
        let before = if log.settings.halts { used } else { log.gauge.unwrap_or(used) % max };
        let after = before + bytes;
        log.gauge = (!log.settings.halts).then_some(after);
        log.refused.take_if(|&mut size| after + size <= max);
        for round in [0, max] {
            for &crossed in &log.settings.thresholds {
                if (before + 1..=after).contains(&round.saturating_add(level(crossed, max))) {
                    let observed = (u128::from(after - round) * 100 / u128::from(max)).min(100) as u16;
                    self.common.effects.log_news.push(LogNews::Threshold { crossed, observed });
                }
            }
        }
    }

    /// Settles which events of a batch are logged and which are forwarded, and returns the bytes of the former.
    /// The batch is refused if an event that should be logged would be neither.
    pub(super) fn sort_for_log(&mut self, routed: &mut Routed, pressure: Pressure, now: Now) -> Result<u64> {
        let Some(log) = &self.common.past.record_log else { return Ok(0) };
        if !log.settings.forwards {
            routed.events.iter_mut().filter_map(|one| one.targets.as_mut()).for_each(|list| *list = 0..0);
        }
        let mut wanted =
            Vec::from_iter(routed.events.iter_mut().filter(|one| one.is_logged && one.targets.is_some()));
        let sizes = Vec::from_iter(wanted.iter().map(|one| one.event.size() as u64));
        let (count, closed) = self.log_takes(&sizes, pressure, now)?;
        let bytes = sizes[..count].iter().sum();
        let Some(closed) = closed.filter(|_| count < sizes.len()) else {
            self.record_log()?.is_skipping &= count == 0;
            return Ok(bytes);
        };
        let is_refused =
            wanted[count..].iter().any(|one| one.targets.as_ref().is_some_and(|list| list.is_empty()));
        if closed == LogClosed::Full {
            let (size, logged) = if is_refused { (sizes.iter().sum(), 0) } else { (sizes[count], bytes) };
            self.note_log_full(size, logged);
        }
        if is_refused {
            return Err(Error::QuotaFull(format!("{closed}, and the event has no consumer either")));
        }
        wanted[count..].iter_mut().for_each(|one| one.is_logged = false);
        self.record_log()?.unlogged += (sizes.len() - count) as u64;
        if !std::mem::replace(&mut self.record_log()?.is_skipping, true) {
            self.common.effects.log_news.push(LogNews::Skipping(closed));
        }
        Ok(bytes)
    }

    /// Logs records up to the first that the log does not take, and forwards none. Returns how many, and why no more.
    pub fn write_records(
        &mut self,
        records: Vec<Event>,
        pressure: Pressure,
        now: Now,
    ) -> Result<(usize, Option<LogClosed>)> {
        let sizes = Vec::from_iter(records.iter().map(|event| event.size() as u64));
        let (count, closed) = self.log_takes(&sizes, pressure, now)?;
        let (bytes, stored) = (sizes[..count].iter().sum(), self.stores_records());
        let planned = |event| Planned {
            position: 0,
            sequence: 0,
            event,
            header: HeaderQos::default(),
            stored,
            placements: 0..0,
            state: None,
            is_history: true,
        };
        let mut plan = Plan {
            source: Arc::new(Source { uid: self.record.uid, name: "log".into() }),
            arrival: now,
            events: records.into_iter().take(count).map(planned).collect(),
            placements: Vec::new(),
            received: count as u64,
            offered: count as u64,
            keyless: 0,
            is_addressed: true,
            bytes: bytes as usize,
            confirm: stored.then_some((Storage::Guaranteed, 0)),
        };
        self.make_disk_room(&plan, pressure, now)?;
        self.count_logged(bytes);
        if closed == Some(LogClosed::Full) {
            self.note_log_full(sizes[count], bytes);
        }
        if count > 0 {
            for planned in &mut plan.events {
                planned.position = self.common.log.allocate(planned.event.size());
                planned.sequence = planned.position;
            }
            self.protect_past(!stored);
            self.admit_when_safe(plan, now);
            if stored
                && (self.record_log()?.waits_for_disk() || self.journal.unsynced_bytes > MAX_UNFLUSHED_BYTES)
            {
                self.common.demand_commit();
            } else if self.journal.unsynced_bytes > MAX_UNFLUSHED_BYTES / 2 {
                self.common.effects.commit = true;
            } else if stored {
                self.journal.checkpoint_by(now.moment + WRITE_BEHIND);
            }
        }
        Ok((count, closed))
    }

    /// Has its caller wait for the records whose writers have not waited for the disk.
    pub fn await_writes(&mut self) {
        let writes_behind = self.record_log().is_ok_and(|log| !log.waits_for_disk());
        if writes_behind && self.unsynced.iter().any(|plan| plan.source.uid == self.record.uid) {
            self.common.demand_commit();
        }
    }

    pub(super) fn note_failed_write(&mut self, source: Uid) {
        if let Some(log) = self.common.past.record_log.as_mut().filter(|_| source == self.record.uid) {
            log.lost_writes |= !log.waits_for_disk();
        }
    }

    /// Whether records have been lost since this was last asked.
    pub fn take_lost_writes(&mut self) -> Result<bool> {
        Ok(std::mem::take(&mut self.record_log()?.lost_writes))
    }

    pub fn record_attributes(&self, record: Position) -> Option<Bytes> {
        self.common.past.record_log.as_ref()?.attributes.get(&record).cloned()
    }

    /// Replaces the attributes of all these records, or of none. Returns how many of them the log has.
    pub fn set_record_attributes(&mut self, records: &[Position], list: &Bytes) -> Result<u64> {
        let records =
            Vec::from_iter(records.iter().copied().filter(|&at| self.common.past.history.contains(at)));
        let log = self.record_log()?;
        let replaced: usize =
            records.iter().filter_map(|at| log.attributes.get(at)).map(RecordLog::cost).sum();
        if log.attribute_bytes + records.len() * RecordLog::cost(list) > MAX_ATTRIBUTE_BYTES + replaced {
            return Err(Error::TooMany { what: "bytes of attributes in a log", limit: MAX_ATTRIBUTE_BYTES });
        }
        for &record in &records {
            log.annotate(record, Some(list.clone()));
        }
        self.common.dirty.attributes.extend(&records);
        self.checkpoint_now();
        Ok(records.len() as u64)
    }

    /// Where the last `count` records before `end` begin.
    pub fn count_back(&self, end: Position, count: u64) -> Position {
        self.common.past.history.count_back(end, count)
    }
}

/// The size at which a threshold is crossed.
fn level(percent: u16, max: u64) -> u64 {
    ((u128::from(max) * u128::from(percent)).div_ceil(100) as u64).max(1)
}
