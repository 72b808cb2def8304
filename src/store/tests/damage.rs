//! A data directory that is in use, damaged or too new, and a store that fails.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::samples::{CHANNEL, assert_filled, channel, commit, event, events, fill, page};
use crate::model::{Event, Record, StoredEvent};
use crate::store::key::{self, Part};
use crate::store::rows::{Batch, Change, Row};
use crate::store::{Faults, Location, Missing, Store, StoreError, Table};

const INDEX: &str = "index.redb";
const JOURNAL: &str = "journal-0000000000";

async fn closed_store() -> TempDir {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path()).await.unwrap();
    fill(&store).await;
    store.close().await;
    dir
}

async fn change(store: &Store, change: Change) {
    store.rows.write(vec![Batch::unfenced(vec![change])]).await.unwrap();
}

fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = dir.read_dir().unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

async fn refusal(dir: &Path) -> StoreError {
    let before = contents(dir);
    let error = Store::open(dir).await.err().expect("the store opened");
    assert!(contents(dir) == before, "a file was changed");
    assert!(error.to_string().contains(dir.to_str().unwrap()), "{error}");
    error
}

#[tokio::test]
async fn a_directory_in_use_is_refused_until_it_is_closed() {
    let dir = closed_store().await;
    let first = Store::open(dir.path()).await.unwrap();
    assert!(matches!(Store::open(dir.path()).await, Err(StoreError::InUse(_))));
    first.close().await;
    assert_eq!(first.channel_ids().await, Err(StoreError::Closed));
    assert_filled(&Store::open(dir.path()).await.unwrap()).await;
}

#[tokio::test]
async fn a_damaged_or_missing_file_is_refused_and_nothing_changes() {
    for name in [INDEX, JOURNAL] {
        let dir = closed_store().await;
        let file = dir.path().join(name);
        let whole = fs::read(&file).unwrap();
        let mut flipped = whole.clone();
        for at in (0..whole.len()).filter(|&at| whole[at..].starts_with(b"pagers")) {
            flipped[at] ^= 1;
        }
        let mut zeroed = whole.clone();
        zeroed[1000..].fill(0);
        for damaged in [vec![], b"a shopping list".to_vec(), whole[..1000].to_vec(), flipped, zeroed] {
            fs::write(&file, &damaged).unwrap();
            let error = refusal(dir.path()).await;
            assert!(matches!(&error, StoreError::Damaged(cause) if cause.contains(name)), "{error}");
        }
        fs::remove_file(file).unwrap();
        assert!(refusal(dir.path()).await.to_string().contains(&format!("{name} is missing")));
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_and_nothing_changes() {
    let dir = closed_store().await;
    let index = redb::Database::open(dir.path().join(INDEX)).unwrap();
    let transaction = index.begin_write().unwrap();
    transaction
        .open_table(redb::TableDefinition::<&str, u64>::new("state"))
        .unwrap()
        .insert("format", 2)
        .unwrap();
    transaction.commit().unwrap();
    drop(index);
    assert!(matches!(refusal(dir.path()).await, StoreError::NewerFormat(_)));
}

#[tokio::test]
async fn a_row_of_a_newer_format_is_named_as_such() {
    let (store, key) = (Store::in_memory(), Table::Groups.start());
    let sum = crc32fast::hash(&[&key[..], &[3]].concat());
    change(&store, Change::Put(Row { key, value: [&[3][..], &sum.to_le_bytes()].concat() })).await;
    assert!(matches!(store.groups().await, Err(StoreError::NewerFormat(_))));
}

/// Leaves the files as a crash would: a journal that goes on past the index's last checkpoint.
#[tokio::test]
async fn a_commit_that_a_crash_cut_short_is_dropped_whole() {
    let dir = closed_store().await;
    let (index, journal) = (dir.path().join(INDEX), dir.path().join(JOURNAL));
    let old_index = fs::read(&index).unwrap();
    let store = Store::open(dir.path()).await.unwrap();
    commit(&store, CHANNEL, vec![events(512..514)]).await;
    commit(&store, CHANNEL, vec![events(514..600), events(768..769)]).await;
    store.close().await;
    let whole = fs::read(&journal).unwrap();
    let end = whole.iter().rposition(|&byte| byte != 0).unwrap();
    let mut holed = whole.clone();
    holed[end - 300..end - 200].fill(0);
    for torn in [&whole[..end], &whole[..end - 900], &holed] {
        fs::write(&index, &old_index).unwrap();
        fs::write(&journal, torn).unwrap();
        let store = Store::open(dir.path()).await.unwrap();
        assert_eq!((page(&store, 2).await, page(&store, 3).await), (vec![512, 513], vec![]));
        commit(&store, CHANNEL, vec![events(514..515)]).await;
        drop(store);
        assert_eq!(page(&Store::open(dir.path()).await.unwrap(), 2).await, [512, 513, 514]);
    }
}

#[tokio::test]
async fn tools_do_not_make_a_store_where_there_is_none() {
    let dir = TempDir::new().unwrap();
    let error = Store::at(&Location::Embedded(dir.path().join("typo")), Missing::Refuse).await.err().unwrap();
    assert!(error.to_string().contains("no store here"), "{error}");
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_check_names_each_bad_row_and_commits_go_on() {
    let store = Store::in_memory();
    fill(&store).await;
    change(&store, Change::Put(Row { key: Part::Events.key(CHANNEL, 0), value: vec![1; 9] })).await;
    change(&store, Change::Delete(key::only(Part::Events.key(CHANNEL, 256)))).await;
    commit(&store, CHANNEL, vec![Record::Compact(0, vec![1])]).await;
    let problems: Vec<_> = store.check(drop).await.unwrap().1.iter().map(ToString::to_string).collect();
    assert_eq!(
        problems,
        [
            "the store is damaged: channel 7, Events row 0: its checksum is wrong",
            "the store is damaged: channel 7 lacks the events at 256",
        ]
    );
    assert!(matches!(store.load_page(CHANNEL, 0).await, Err(StoreError::Damaged(_))));
}

#[tokio::test]
async fn a_failed_write_is_absent_and_a_failed_sync_may_be_present() {
    let (store, faults) = Store::in_memory().with_faults();
    let error = StoreError::DiskFull("test".into());
    let write = Faults { write: Some(error.clone()), ..Faults::default() };
    let sync = Faults { sync: Some(error.clone()), ..Faults::default() };
    for (fault, kept) in [(write, vec![]), (sync, vec![0])] {
        faults.send(fault).unwrap();
        let commits = vec![store.encode(CHANNEL, 0, vec![events(0..1)]).await];
        assert_eq!(store.write(commits).await, Err(error.clone()));
        assert_eq!(page(&store, 0).await, kept);
    }
}

#[tokio::test]
async fn space_is_reused_while_a_few_old_events_stay() {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path()).await.unwrap();
    let large = Event::from_stored(0x1b, &[7; 1000]).unwrap();
    commit(&store, CHANNEL, vec![Record::Channel(channel(CHANNEL))]).await;
    for page in 0..100 {
        let stored =
            (page * 256..page * 256 + 100).map(|at| StoredEvent { event: large.clone(), ..event(at) });
        commit(&store, CHANNEL, vec![Record::Events(stored.collect())]).await;
        commit(&store, CHANNEL, vec![Record::Compact(page, vec![page * 256])]).await;
    }
    let deadline = Instant::now() + Duration::from_secs(30);
    while dir.path().read_dir().unwrap().count() > 7 {
        assert!(Instant::now() < deadline, "of some 33 segments, more than four stay");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(store.free_bytes().is_some_and(|free| free > 0));
    store.close().await;
    let (summary, problems) = Store::open(dir.path()).await.unwrap().check(drop).await.unwrap();
    assert_eq!((summary.events, problems), (100, vec![]));
}

#[tokio::test]
async fn a_store_that_was_dropped_unclosed_keeps_its_old_segments() {
    let dir = TempDir::new().unwrap();
    let filler = StoredEvent { event: Event::from_stored(0x1b, &[7; 300_000]).unwrap(), ..event(256) };
    for round in 0..4 {
        let store = Store::open(dir.path()).await.unwrap();
        commit(&store, CHANNEL, vec![events(round * 50..round * 50 + 50)]).await;
        assert_eq!(page(&store, 0).await.len() as u64, round * 50 + 50);
        if round > 0 {
            commit(&store, CHANNEL, vec![Record::Events(vec![filler.clone()])]).await;
        }
        if round == 2 {
            store.close().await;
        }
    }
}
