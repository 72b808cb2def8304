//! Reads events back into memory, from the store or from the spill file.

use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::task::spawn_blocking;
use tracing::{error, warn};

use super::engine::Read;
use super::{Channel, Error, Result};
use crate::model::{Body, Event, PageNumber, Position, SpillRead, StoredEvent, Uid};
use crate::store::StoreError;

/// The pause before events that could not be read are tried again.
pub(super) const REREAD_PAUSE: Duration = Duration::from_secs(1);

/// Events that were read together.
pub(crate) type Loaded = Vec<(Position, Body)>;

impl Channel {
    /// The event at a position, from memory or from the disk. `None` if it is gone.
    pub async fn fetch(&self, position: Position) -> Result<Option<Event>> {
        self.fetch_along(position, &mut Vec::new()).await
    }

    /// The same, for a run of events. `loaded` keeps what was last read, since dead letters stay out of memory.
    pub async fn fetch_along(&self, position: Position, loaded: &mut Loaded) -> Result<Option<Event>> {
        let find = |loaded: &Loaded| {
            loaded.iter().find(|(at, _)| *at == position).map(|(_, body)| body.event.clone())
        };
        match self.read(|state, _| state.logged(position)) {
            Some(logged) if logged.event.is_none() => {
                if find(loaded).is_none() {
                    *loaded = self.load(None, position).await?;
                }
                Ok(find(loaded))
            }
            logged => Ok(logged.and_then(|logged| logged.event)),
        }
    }

    /// Brings a consumer's next events into memory, and returns the wanted one, unless it is lost.
    /// It tries until it succeeds: a disk or a database that is away must not cost a consumer its backlog.
    pub(super) async fn load_for(self, consumer: Uid, wanted: Position) -> Loaded {
        for attempt in 1_u64.. {
            match self.load(Some(consumer), wanted).await {
                Ok(loaded) => return loaded.into_iter().find(|(at, _)| *at == wanted).into_iter().collect(),
                Err(cause) if attempt.is_power_of_two() => {
                    warn!(channel = self.id(), position = wanted, %cause, "cannot read stored events")
                }
                Err(_) => {}
            }
            tokio::time::sleep(REREAD_PAUSE).await;
        }
        Vec::new()
    }

    async fn load(&self, consumer: Option<Uid>, wanted: Position) -> Result<Loaded> {
        let _turn = self.turn_to_read().await;
        let loaded = match self.update(|state, now| state.plan_read(consumer, wanted, now)) {
            Read::Store(page) => {
                let (events, now) = (self.read_stored(page).await?, self.broker().now());
                events.into_iter().map(|stored| stored.into_body(now)).collect()
            }
            Read::SpillFile(reads) => self.read_spilled(reads).await?,
        };
        self.update(|state, _| state.install(loaded.iter().cloned()));
        Ok(loaded)
    }

    /// Waits until there is memory for a read from the disk.
    pub(super) async fn turn_to_read(&self) -> Option<SemaphorePermit<'_>> {
        self.wait_for_memory().await;
        self.broker().0.memory.reads.acquire().await.ok()
    }

    pub(super) async fn read_spilled(&self, reads: Vec<SpillRead>) -> Result<Loaded> {
        let Some(file) = self.broker().0.memory.spill_file.clone().filter(|_| !reads.is_empty()) else {
            return Ok(Vec::new());
        };
        let read = spawn_blocking(move || file.read(reads)).await.unwrap_or_else(|error| Err(error.into()));
        read.map_err(|cause| Error::Store(format!("the spill file cannot be read: {cause}")))
    }

    /// A damaged page reads as empty, so that its events are counted as unreadable and hold up no others.
    pub(super) async fn read_stored(&self, page: PageNumber) -> Result<Vec<StoredEvent>> {
        match self.broker().store().load_page(self.id(), page).await {
            Err(cause @ StoreError::Damaged(_)) => {
                error!(channel = self.id(), page, %cause, "a stored event is lost");
                Ok(Vec::new())
            }
            read => Ok(read?),
        }
    }
}
