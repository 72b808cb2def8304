//! The stored format stays as it was released.

use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::samples::{CHANNEL, assert_filled, commit, fill, fill_channel, fill_rest};
use super::transfer::backup_of;
use crate::model::{FilterRecord, Marks, Progress, ProxyRecord, Qos, Record};
use crate::store::format::{self, Field, seal, seal_with, unseal};
use crate::store::rows::{Batch, Change};
use crate::store::{Location, Missing, Store, StoreError, backup, identity_row, key, memory};

const BACKUP: &[u8] = include_bytes!("../../../tests/fixtures/store-1.backup");
const SECRET: &[u8; 16] = b"sixteen byte key";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[tokio::test]
async fn a_data_directory_of_format_1_opens_whole_and_only_the_service_upgrades_it() {
    let dir = TempDir::new().unwrap();
    for file in fixture("store-1").read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    for (missing, version) in [(Missing::Refuse, 1), (Missing::Create, 2), (Missing::Refuse, 2)] {
        let store = Store::at(&Location::Embedded(dir.path().into()), missing).await.unwrap();
        assert_filled(&store).await;
        assert_eq!(store.rows.read(key::everything(), 1).await.unwrap()[0].value[0], version);
        assert_eq!(&store.secret(), SECRET);
        store.close().await;
    }
}

#[tokio::test]
async fn a_backup_of_format_1_restores_whole() {
    let dir = TempDir::new().unwrap();
    let target = Location::Embedded(dir.path().into());
    Store::restore(BACKUP, &target, drop).await.unwrap();
    assert_filled(&Store::at(&target, Missing::Refuse).await.unwrap()).await;
}

#[tokio::test]
async fn records_that_use_nothing_new_are_written_as_in_format_1() {
    let rows = memory::Memory::new([identity_row(SECRET)]);
    let store = Store::over(std::sync::Arc::new(rows), None).await.unwrap();
    fill(&store).await;
    // A chunk whose events arrived at different times has one more field.
    let rows_of = async |bytes: &[u8]| {
        let mut rows = backup::read(bytes).await.unwrap().try_concat().await.unwrap();
        rows.retain(|row| row.key[0] == 0 || row.key[5] < key::Part::Index as u8);
        rows
    };
    assert_eq!(rows_of(&backup_of(&store).await).await[1..], rows_of(BACKUP).await[1..]);
}

#[test]
fn an_unknown_field_is_passed_over_if_its_number_is_odd() {
    let marks = Marks { sequence: 7, ..Marks::default() };
    let with_field = |number: u32| {
        let fields = (marks, (number, "later".to_owned()));
        unseal::<Marks>(&seal_with(vec![1], format::VERSION, 0, |out| fields.put(out)))
    };
    assert_eq!(with_field(101), Ok(marks));
    assert!(matches!(with_field(100), Err(StoreError::NewerFormat(cause)) if cause.contains("field 100")));
}

#[tokio::test]
async fn unknown_tables_are_carried_along_and_go_with_their_channel() {
    let store = Store::in_memory();
    fill(&store).await;
    let in_channel = |part| [&[1][..], &CHANNEL.to_be_bytes(), &[part], &[0; 8]].concat();
    let later = [vec![0, 99], in_channel(15), in_channel(99)].map(|key| seal(key, &7_u32));
    store.rows.write(vec![Batch::unfenced(later.clone().map(Change::Put).into())]).await.unwrap();
    let dir = TempDir::new().unwrap();
    Store::restore(&backup_of(&store).await[..], &Location::Embedded(dir.path().into()), drop).await.unwrap();
    let restored = Store::open(dir.path()).await.unwrap();
    assert_filled(&restored).await;
    let kept = async || {
        let rows = restored.rows.read(key::everything(), usize::MAX).await.unwrap();
        later.each_ref().map(|row| rows.contains(row))
    };
    assert_eq!(kept().await, [true; 3]);
    commit(&restored, CHANNEL, vec![Record::ForgetChannel]).await;
    assert_eq!(kept().await, [true, false, false]);
}

/// For a new format, which gets fixtures of its own. Those of a released format never change.
#[tokio::test]
#[ignore = "it writes fixtures"]
async fn write_fixtures() {
    let dir = fixture(&format!("store-{}", format::VERSION));
    std::fs::create_dir(&dir).unwrap();
    let (rows, _) = Location::Embedded(dir.clone()).open(Missing::Create).await.unwrap();
    rows.write(vec![Batch::unfenced(vec![Change::Add(identity_row(SECRET))])]).await.unwrap();
    let store = Store::over(rows, None).await.unwrap();
    fill_channel(&store).await;
    store.close().await;
    let checkpoint = std::fs::read(dir.join("index.redb")).unwrap();
    let store = Store::open(&dir).await.unwrap();
    fill_rest(&store).await;
    std::fs::write(dir.with_extension("backup"), backup_of(&store).await).unwrap();
    store.close().await;
    // As after a crash, the index is behind the journal, so that opening the fixture has to read both.
    std::fs::write(dir.join("index.redb"), checkpoint).unwrap();
    let journal = dir.join("journal-0000000000");
    let frames = std::fs::read(&journal).unwrap();
    let padding = frames.iter().rev().take_while(|&&byte| byte == 0).count();
    std::fs::write(journal, &frames[..frames.len() - padding.saturating_sub(64)]).unwrap();
    std::fs::remove_file(dir.join("lock")).unwrap();
}

#[test]
fn a_property_beyond_its_type_is_damage_and_is_not_cut_to_fit() {
    let with_priority = |value: i128| {
        let (unset, no_foreign) = (false, 0_u32);
        unseal::<Qos>(&seal(vec![1], &(vec![(("Priority".to_owned(), value), unset)], no_foreign)))
    };
    assert_eq!(with_priority(-7).unwrap().priority(), -7);
    assert!(with_priority(70_000).unwrap_err().to_string().ends_with("Priority cannot be 70000"));
}

fn round_trip<T: Field>(value: &T) -> T {
    unseal(&seal(vec![1], value)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn numbers_of_every_size_come_back(wide: i128, shift in 0..128_u32, long: u64, short: i16) {
        let numbers = (wide >> shift, (long >> (shift / 2), short));
        prop_assert_eq!(round_trip(&numbers), numbers);
    }

    #[test]
    fn nonsense_under_a_right_checksum_is_an_error(
        bytes in prop::collection::vec(prop_oneof![0..4_u8, any::<u8>()], 0..80),
    ) {
        // The last byte starts a number that never ends.
        let row = seal_with(vec![1], format::VERSION, 0, |out| out.extend(bytes.iter().chain(&[0xff; 200])));
        prop_assert!(unseal::<ProxyRecord>(&row).is_err() && unseal::<FilterRecord>(&row).is_err());
        prop_assert!(unseal::<Progress>(&row).is_err() && format::read_index(&row).is_err());
    }
}
