//! Reads channels and their events back.

use super::commit::in_order;
use super::format::key::{self, Part, Place, Table};
use super::format::{self, damaged, unseal};
use super::{Result, Store};
use crate::model::{ChannelId, ChannelImage, ChunkIndex, PageNumber, Position, StoredEvent, Uid};

impl Store {
    /// The stored channels, by rising id.
    pub async fn channel_ids(&self) -> Result<Vec<ChannelId>> {
        self.table(Table::Channels).await
    }

    /// An id above that of every channel that was ever stored.
    pub async fn next_channel_id(&self) -> Result<ChannelId> {
        let mut used = self.channel_ids().await?;
        used.extend(self.table::<ChannelId>(Table::RetiredChannels).await?);
        Ok(used.into_iter().max().map_or(0, |highest| highest.saturating_add(1)))
    }

    pub async fn load_channel(&self, id: ChannelId) -> Result<Option<ChannelImage>> {
        let rows = self.rows.read(key::image(id), usize::MAX).await?;
        let Some((first, rest)) =
            rows.split_first().filter(|(first, _)| first.key == Part::Channel.key(id, 0))
        else {
            return Ok(None);
        };
        let mut image = ChannelImage {
            channel: unseal(first)?,
            admins: Vec::new(),
            proxies: Vec::new(),
            filters: Vec::new(),
            progress: Vec::new(),
            marks: Vec::new(),
            dead_letters: Vec::new(),
            past: None,
            attributes: Vec::new(),
        };
        for row in rest {
            match key::parse(&row.key) {
                Some(Place::Channel(_, Part::Admins, _)) => image.admins.push(unseal(row)?),
                Some(Place::Channel(_, Part::Proxies, _)) => image.proxies.push(unseal(row)?),
                Some(Place::Channel(_, Part::Filters, _)) => image.filters.push(unseal(row)?),
                Some(Place::Channel(_, Part::Progress, uid)) => image.progress.push((Uid(uid), unseal(row)?)),
                Some(Place::Channel(_, Part::Marks, uid)) => image.marks.push((Uid(uid), unseal(row)?)),
                Some(Place::Channel(_, Part::DeadLetters, _)) => image.dead_letters.push(unseal(row)?),
                Some(Place::Channel(_, Part::Past, _)) => image.past = Some(unseal(row)?),
                Some(Place::Channel(_, Part::Attributes, at)) => image.attributes.push((at, unseal(row)?)),
                None => format::verify(row)?,
                _ => return Err(damaged(format!("{} is out of place", key::describe(&row.key)))),
            }
        }
        Ok(Some(image))
    }

    /// Up to `limit` chunks that start at `from` or later, in order. No event is read.
    pub async fn load_index(&self, id: ChannelId, from: Position, limit: usize) -> Result<Vec<ChunkIndex>> {
        self.rows.read(Part::Index.from(id, from), limit).await?.iter().map(format::read_index).collect()
    }

    /// The page's events, by rising position.
    pub async fn load_page(&self, id: ChannelId, page: PageNumber) -> Result<Vec<StoredEvent>> {
        let mut events = Vec::new();
        for row in self.rows.read(Part::Events.page(id, page), usize::MAX).await? {
            format::read_events(&row, &mut events)?;
        }
        in_order(&mut events);
        Ok(events)
    }
}
