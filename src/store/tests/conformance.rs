//! What every store must do. Each case runs against each kind.

use futures_util::TryStreamExt;
use tempfile::TempDir;

use super::samples::{self, CHANNEL, assert_filled, channel, commit, event, events, fill, image, page};
use crate::model::{Event, Record, StoredEvent, Uid};
use crate::store::{Location, Missing, Store, Table};

/// A new store, and a way to open it again.
pub struct Site {
    pub store: Store,
    pub location: Option<Location>,
    _dir: Option<TempDir>,
}

impl Site {
    pub async fn memory() -> Self {
        Self { store: Store::in_memory(), location: None, _dir: None }
    }

    pub async fn embedded() -> Self {
        let dir = TempDir::new().unwrap();
        Self::at(Location::Embedded(dir.path().join("data")), Some(dir)).await
    }

    #[cfg(feature = "postgres-tests")]
    pub async fn postgres() -> Self {
        Self::at(super::postgres::new_database().await.location(), None).await
    }

    async fn at(location: Location, dir: Option<TempDir>) -> Self {
        Self {
            store: Store::at(&location, Missing::Create).await.unwrap(),
            location: Some(location),
            _dir: dir,
        }
    }

    async fn reopen(&mut self) {
        if let Some(location) = &self.location {
            self.store.close().await;
            self.store = Store::at(location, Missing::Refuse).await.unwrap();
        }
    }
}

macro_rules! for_every_store {
    ($($case:ident),* $(,)?) => {
        for_every_store!(@kind memory: $($case),*);
        for_every_store!(@kind embedded: $($case),*);
        #[cfg(feature = "postgres-tests")]
        for_every_store!(@kind postgres: $($case),*);
    };
    (@kind $kind:ident: $($case:ident),*) => {
        mod $kind {$(
            #[tokio::test]
            async fn $case() {
                super::$case(&mut super::Site::$kind().await).await;
            }
        )*}
    };
}

for_every_store!(
    a_new_store_is_empty,
    everything_comes_back_after_reopening,
    records_apply_in_order,
    the_index_describes_runs_without_their_bytes,
    compaction_keeps_the_listed_events,
    a_forgotten_channel_leaves_only_its_id,
    a_stale_epoch_writes_nothing_of_its_channel,
    a_repeated_commit_changes_nothing,
    large_events_and_long_names_fit,
    a_backup_is_of_one_moment,
);

async fn a_new_store_is_empty(Site { store, .. }: &mut Site) {
    assert_eq!((store.channel_ids().await, store.next_channel_id().await), (Ok(vec![]), Ok(0)));
    assert_eq!((store.load_channel(0).await, store.load_index(0, 0, 9).await), (Ok(None), Ok(vec![])));
    assert!(page(store, 0).await.is_empty());
    assert_ne!(store.secret(), Store::in_memory().secret());
}

async fn everything_comes_back_after_reopening(site: &mut Site) {
    let secret = site.store.secret();
    fill(&site.store).await;
    site.reopen().await;
    assert_filled(&site.store).await;
    assert_eq!(site.store.secret(), secret);
}

async fn records_apply_in_order(Site { store, .. }: &mut Site) {
    fill(store).await;
    let mut expected = image();
    expected.channel.name = None;
    let supplier = expected.proxies.remove(0);
    let records = vec![
        Record::Channel(expected.channel.clone()),
        Record::Proxy(supplier.clone()),
        Record::Forget(supplier.uid),
        Record::Forget(Uid(31)),
        Record::Proxy(expected.proxies[0].clone()),
        Record::Forget(Uid(40)),
        Record::Forget(Uid(20)),
        Record::Forget(Uid(21)),
        Record::ForgetDeadLetter(0),
    ];
    commit(store, CHANNEL, records).await;
    (expected.admins, expected.filters, expected.progress, expected.marks) = Default::default();
    expected.dead_letters.remove(0);
    assert_eq!(store.load_channel(CHANNEL).await, Ok(Some(expected)));

    store.remove_group("pagers").await.unwrap();
    for declared in store.document_types().await.unwrap() {
        store.remove_document_type(&declared.event_type).await.unwrap();
    }
    store.put_entry(Table::Naming, "root/plant", None).await.unwrap();
    assert_eq!((store.groups().await, store.document_types().await), (Ok(vec![]), Ok(vec![])));
    assert_eq!(store.entries(Table::Naming).await, Ok(vec![]));
}

async fn the_index_describes_runs_without_their_bytes(Site { store, .. }: &mut Site) {
    fill(store).await;
    commit(store, CHANNEL + 1, vec![events(300..301)]).await;
    let first = store.load_index(CHANNEL, 0, 1).await.unwrap();
    let [first] = &first[..] else { panic!("{first:?}") };
    assert_eq!(first.arrival, event(0).arrival);
    assert_eq!(first.bytes, (0..10).map(|position| event(position).event.size() as u64).sum::<u64>());
    let runs: Vec<_> = first.runs.iter().map(|run| (run.position, run.count)).collect();
    assert_eq!(runs, [(0, 4), (4, 2), (6, 2), (8, 2)]);
    for run in &first.runs {
        let StoredEvent { source, sequence, targets, .. } = event(run.position);
        assert_eq!((&run.source, run.sequence, &run.targets), (&source, sequence, &targets));
    }
    let rest = store.load_index(CHANNEL, 1, 10).await.unwrap();
    assert_eq!(rest.iter().map(|chunk| chunk.runs[0].position).collect::<Vec<_>>(), [20, 256]);
}

async fn compaction_keeps_the_listed_events(Site { store, .. }: &mut Site) {
    fill(store).await;
    let records = vec![
        events(30..33),
        Record::Compact(0, vec![1, 2, 21, 31, 200]),
        events(254..256),
        Record::Compact(0, vec![2, 21, 31, 255]),
    ];
    commit(store, CHANNEL, records).await;
    assert_eq!((page(store, 0).await, page(store, 1).await), (vec![2, 21, 31, 255], vec![256, 257]));
    assert_eq!(store.load_index(CHANNEL, 0, 10).await.unwrap().len(), 2);
    commit(store, CHANNEL, vec![Record::Compact(0, vec![]), Record::Compact(1, vec![]), events(260..261)])
        .await;
    assert_eq!((page(store, 0).await, page(store, 1).await), (vec![], vec![260]));
    assert_eq!(store.check(drop).await.unwrap().1, []);
}

async fn a_forgotten_channel_leaves_only_its_id(site: &mut Site) {
    let store = &site.store;
    fill(store).await;
    for id in [6, 12] {
        commit(store, id, vec![Record::Channel(channel(id)), events(0..1)]).await;
    }
    commit(store, 12, vec![Record::ForgetChannel]).await;
    commit(store, CHANNEL, vec![events(40..41), Record::ForgetChannel]).await;
    site.reopen().await;
    let store = &site.store;
    assert_eq!((store.channel_ids().await, store.next_channel_id().await), (Ok(vec![6]), Ok(13)));
    assert_eq!(store.load_channel(CHANNEL).await, Ok(None));
    let (summary, problems) = store.check(drop).await.unwrap();
    assert_eq!((summary.channels, summary.events, problems), (1, 1, vec![]));
}

async fn a_stale_epoch_writes_nothing_of_its_channel(Site { store, .. }: &mut Site) {
    let mut batches = Vec::new();
    for (id, epoch) in [(1, 0), (2, 5), (3, 0)] {
        batches.push(store.encode(id, epoch, vec![Record::Channel(channel(id)), events(0..1)]).await);
    }
    assert_eq!(store.write(batches).await, Ok(vec![2]));
    assert_eq!(store.channel_ids().await, Ok(vec![1, 3]));
    assert_eq!(store.load_index(2, 0, 9).await, Ok(vec![]));
}

async fn a_repeated_commit_changes_nothing(Site { store, .. }: &mut Site) {
    let mut records = samples::records(image());
    records.extend([events(0..4), Record::Compact(0, vec![1, 2]), events(4..6), events(256..257)]);
    for _ in 0..2 {
        commit(store, CHANNEL, records.clone()).await;
        assert_eq!((page(store, 0).await, page(store, 1).await), (vec![1, 2, 4, 5], vec![256]));
        assert_eq!(store.load_channel(CHANNEL).await, Ok(Some(image())));
    }
}

async fn large_events_and_long_names_fit(Site { store, .. }: &mut Site) {
    let large = Event::from_stored(0x1b, &vec![7; 5 << 20]).unwrap();
    commit(store, CHANNEL, vec![Record::Events(vec![StoredEvent { event: large.clone(), ..event(0) }])])
        .await;
    assert_eq!(store.load_page(CHANNEL, 0).await.unwrap()[0].event, large);
    let name: String = (0..5000).map(|number| format!("{number}\0")).collect();
    store.put_entry(Table::Naming, &name, Some(vec![])).await.unwrap();
    assert_eq!(store.entries(Table::Naming).await, Ok(vec![(name, vec![])]));
    assert_eq!(store.entries(Table::ReconnectionCallbacks).await, Ok(vec![]));
}

async fn a_backup_is_of_one_moment(Site { store, .. }: &mut Site) {
    commit(store, CHANNEL, vec![Record::Channel(channel(CHANNEL))]).await;
    let large = Event::from_stored(0x1b, &vec![7; 1 << 20]).unwrap();
    for position in 0..8 {
        let stored = StoredEvent { event: large.clone(), ..event(position) };
        commit(store, CHANNEL, vec![Record::Events(vec![stored])]).await;
    }
    let mut backup = store.backup();
    let mut bytes = Vec::new();
    while bytes.len() < 100 {
        bytes.extend(backup.try_next().await.unwrap().unwrap());
    }
    commit(store, CHANNEL, vec![Record::ForgetChannel]).await;
    while let Some(more) = backup.try_next().await.unwrap() {
        bytes.extend_from_slice(&more);
    }
    let dir = TempDir::new().unwrap();
    let summary = Store::restore(&bytes[..], &Location::Embedded(dir.path().into()), drop).await.unwrap();
    assert_eq!((summary.channels, summary.events), (1, 8));
}
