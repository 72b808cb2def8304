//! A data directory that is in use, damaged or too new, and a store that fails.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::samples::{CHANNEL, assert_filled, commit, events, fill, page};
use crate::model::{Event, Record, StoredEvent};
use crate::store::key::{self, Part};
use crate::store::rows::{Batch, Change, Row};
use crate::store::{Commit, Faults, Location, Missing, Store, StoreError, Table};

async fn closed_store() -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path()).await.unwrap();
    fill(&store).await;
    store.close().await;
    let file = dir.path().join("store.redb");
    (dir, file)
}

async fn change(store: &Store, change: Change) {
    store.rows.write(vec![Batch::unfenced(vec![change])]).await.unwrap();
}

async fn refusal(dir: &Path) -> StoreError {
    let file = dir.join("store.redb");
    let before = fs::read(&file).unwrap();
    let error = Store::open(dir).await.err().expect("the store opened");
    assert!(fs::read(&file).unwrap() == before, "the file was changed");
    assert!(error.to_string().contains(dir.to_str().unwrap()), "{error}");
    error
}

#[tokio::test]
async fn a_directory_in_use_is_refused_until_it_is_closed() {
    let (dir, _) = closed_store().await;
    let first = Store::open(dir.path()).await.unwrap();
    assert!(matches!(refusal(dir.path()).await, StoreError::InUse(_)));
    first.close().await;
    assert_eq!(first.channel_ids().await, Err(StoreError::Closed));
    assert_filled(&Store::open(dir.path()).await.unwrap()).await;
}

#[tokio::test]
async fn a_damaged_file_is_refused_and_left_alone() {
    let (dir, file) = closed_store().await;
    let whole = fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    for at in (0..whole.len()).filter(|&at| whole[at..].starts_with(b"alarms-7")) {
        flipped[at] ^= 1;
    }
    let mut zeroed = whole.clone();
    zeroed[4096..].fill(0);
    let half = whole[..whole.len() / 2].to_vec();
    for damaged in [vec![], b"a shopping list".to_vec(), whole[..200].to_vec(), half, flipped, zeroed] {
        fs::write(&file, &damaged).unwrap();
        let error = refusal(dir.path()).await;
        assert!(matches!(error, StoreError::Damaged(_)), "{} bytes: {error}", damaged.len());
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let (dir, _) = closed_store().await;
    let store = Store::open(dir.path()).await.unwrap();
    let key = Table::Identity.start();
    let sum = crc32fast::hash(&[&key[..], &[2]].concat());
    change(&store, Change::Put(Row { key, value: [&[2][..], &sum.to_le_bytes()].concat() })).await;
    store.close().await;
    assert!(matches!(refusal(dir.path()).await, StoreError::NewerFormat(_)));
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
        let commits = vec![Commit { channel: CHANNEL, epoch: 0, records: vec![events(0..1)] }];
        assert_eq!(store.commit(commits).await, Err(error.clone()));
        assert_eq!(page(&store, 0).await, kept);
    }
}

#[tokio::test]
async fn space_is_reused_while_a_few_old_events_stay() {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path()).await.unwrap();
    let large = Event::from_stored(0x1b, &[7; 1000]).unwrap();
    for page in 0..100 {
        let positions = page * 256..(page + 1) * 256;
        let stored = positions.map(|at| StoredEvent { event: large.clone(), ..super::samples::event(at) });
        commit(&store, CHANNEL, vec![Record::Events(stored.collect())]).await;
        commit(&store, CHANNEL, vec![Record::Compact(page, vec![page * 256])]).await;
    }
    let bytes: u64 = dir.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes < 5 << 20, "{bytes} bytes hold 100 events, after 25 MB went through");
    assert!(store.free_bytes().is_some_and(|free| free > 0));
}
