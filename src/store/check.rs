//! Reads every row, and says what the store holds and what is wrong with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bytes::Bytes;
use futures_util::TryStreamExt;

use super::format::key::{self, Part, Place, Table};
use super::format::{self, damaged, unseal};
use super::rows::Row;
use super::{Result, Store, StoreError, read_identity};
use crate::model::{
    AdminRecord, ChannelId, ChannelRecord, DeadLetter, DocumentType, FilterRecord, Group, Marks, PastRecord,
    Position, Progress, ProxyRecord,
};

/// A check lists no more problems than this.
const MAX_PROBLEMS: usize = 100;

/// What a store or a backup holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub channels: u64,
    pub proxies: u64,
    pub events: u64,
    pub dead_letters: u64,
    pub bytes: u64,
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { channels, proxies, events, dead_letters, bytes } = self;
        write!(out, "channels: {channels}, proxies: {proxies}, events: {events}, ")?;
        write!(out, "dead letters: {dead_letters}, bytes: {bytes}")
    }
}

impl Store {
    /// `progress` is told of the bytes read so far.
    pub async fn check(&self, progress: impl Fn(u64)) -> Result<(Summary, Vec<StoreError>)> {
        let (mut checker, mut problems) = (Checker::default(), Vec::new());
        let mut pieces = self.snapshot();
        while let Some(rows) = pieces.try_next().await? {
            problems.extend(rows.iter().filter_map(|row| checker.add(row).err()));
            problems.truncate(MAX_PROBLEMS);
            progress(checker.summary.bytes);
        }
        problems.extend(checker.finish().err());
        Ok((checker.summary, problems))
    }
}

/// Is given all rows, in the order of their keys.
#[derive(Default)]
pub(super) struct Checker {
    pub summary: Summary,
    /// The channels that are listed, with their names once those are known.
    pub channels: BTreeMap<ChannelId, Option<String>>,
    pub next_channel: ChannelId,
    /// Listed channels whose own row has not come yet.
    awaited_channels: BTreeSet<ChannelId>,
    /// Chunks whose index has come, and whose events have not.
    awaited_chunks: BTreeSet<(ChannelId, Position)>,
}

impl Checker {
    pub fn add(&mut self, row: &Row) -> Result<()> {
        let is_first = self.summary.bytes == 0;
        self.summary.bytes += row.bytes() as u64;
        match key::parse(&row.key) {
            _ if is_first => read_identity(Some(row)).map(drop),
            Some(Place::Service(table)) => self.service_row(table, row),
            Some(Place::Channel(id, part, number)) => self.channel_row(id, part, number, row),
            None => format::verify(row),
        }
    }

    fn service_row(&mut self, table: Table, row: &Row) -> Result<()> {
        match table {
            Table::Channels | Table::RetiredChannels => {
                let id: ChannelId = unseal(row)?;
                self.next_channel = self.next_channel.max(id.saturating_add(1));
                if table == Table::Channels {
                    self.awaited_channels.insert(id);
                    self.channels.insert(id, None);
                }
                Ok(())
            }
            Table::Groups => unseal::<Group>(row).map(drop),
            Table::DocumentTypes => unseal::<DocumentType>(row).map(drop),
            _ => unseal::<(String, Bytes)>(row).map(drop),
        }
    }

    fn channel_row(&mut self, id: ChannelId, part: Part, number: u64, row: &Row) -> Result<()> {
        let lacks = |what| damaged(format!("{} has no {what}", key::describe(&row.key)));
        let name = self.channels.get_mut(&id).ok_or_else(|| lacks("channel"))?;
        match part {
            Part::Channel => {
                self.awaited_channels.remove(&id);
                self.summary.channels += 1;
                unseal::<ChannelRecord>(row).map(|channel| *name = channel.name)
            }
            Part::Admins => unseal::<AdminRecord>(row).map(drop),
            Part::Proxies => unseal::<ProxyRecord>(row).map(|_| self.summary.proxies += 1),
            Part::Filters => unseal::<FilterRecord>(row).map(drop),
            Part::Progress => unseal::<Progress>(row).map(drop),
            Part::Marks => unseal::<Marks>(row).map(drop),
            Part::DeadLetters => {
                unseal::<DeadLetter>(row).map(|letter| self.summary.dead_letters += letter.count())
            }
            Part::Past => unseal::<PastRecord>(row).map(drop),
            Part::Attributes => unseal::<bytes::Bytes>(row).map(drop),
            Part::Index => {
                self.awaited_chunks.insert((id, number));
                format::read_index(row).map(drop)
            }
            Part::Events => {
                self.awaited_chunks.take(&(id, number)).ok_or_else(|| lacks("index"))?;
                let mut events = Vec::new();
                format::read_events(row, &mut events).map(|()| self.summary.events += events.len() as u64)
            }
        }
    }

    /// Fails if a row that should have come did not.
    pub fn finish(&self) -> Result<()> {
        match (self.awaited_channels.first(), self.awaited_chunks.first()) {
            _ if self.summary.bytes == 0 => read_identity(None).map(drop),
            (Some(id), _) => Err(damaged(format!("channel {id} is listed but missing"))),
            (_, Some((id, position))) => Err(damaged(format!("channel {id} lacks the events at {position}"))),
            (None, None) => Ok(()),
        }
    }
}
