//! The stored format stays as it was released.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::samples::{assert_filled, fill};
use super::transfer::backup_of;
use crate::model::{FilterRecord, Progress, ProxyRecord};
use crate::store::format::{self, Field, seal, seal_with, unseal};
use crate::store::{Location, Missing, Store, identity_row, memory};

const BACKUP: &[u8] = include_bytes!("../../../tests/fixtures/store-1.backup");

#[tokio::test]
async fn a_data_directory_of_format_1_opens_whole() {
    let dir = TempDir::new().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store-1");
    for file in fixture.read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    assert_filled(&Store::open(dir.path()).await.unwrap()).await;
}

#[tokio::test]
async fn a_backup_of_format_1_restores_whole() {
    let dir = TempDir::new().unwrap();
    let target = Location::Embedded(dir.path().into());
    Store::restore(BACKUP, &target, drop).await.unwrap();
    assert_filled(&Store::at(&target, Missing::Refuse).await.unwrap()).await;
}

#[tokio::test]
async fn format_1_is_what_is_written() {
    let rows = memory::Memory::new([identity_row(b"sixteen byte key")]);
    let store = Store::over(std::sync::Arc::new(rows), None).await.unwrap();
    fill(&store).await;
    assert_eq!(backup_of(&store).await, BACKUP);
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
        let row = seal_with(vec![1], 0, |out| out.extend(bytes.iter().chain(&[0xff; 200])));
        prop_assert!(unseal::<ProxyRecord>(&row).is_err() && unseal::<FilterRecord>(&row).is_err());
        prop_assert!(unseal::<Progress>(&row).is_err() && format::read_index(&row).is_err());
    }
}
