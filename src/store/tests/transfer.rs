//! Backups, restores and copies.

use futures_util::TryStreamExt;
use tempfile::TempDir;

use super::samples::{assert_filled, fill};
use crate::store::{Location, Missing, Store, StoreError};

pub async fn backup_of(store: &Store) -> Vec<u8> {
    store.backup().try_collect::<Vec<_>>().await.unwrap().concat()
}

async fn filled() -> (Store, TempDir, Location) {
    let (store, dir) = (Store::in_memory(), TempDir::new().unwrap());
    fill(&store).await;
    let location = Location::Embedded(dir.path().into());
    (store, dir, location)
}

#[tokio::test]
async fn a_copy_has_everything_and_never_overwrites() {
    let (store, _dir, target) = filled().await;
    store.copy_to(&target, drop).await.unwrap();
    let refused = Store::in_memory().copy_to(&target, drop).await.unwrap_err();
    assert!(refused.to_string().contains("already holds a store"), "{refused}");
    let copy = Store::at(&target, Missing::Refuse).await.unwrap();
    assert_filled(&copy).await;
    assert_eq!(copy.secret(), store.secret());
}

#[tokio::test]
async fn a_damaged_backup_is_refused_and_leaves_the_target_empty() {
    let (store, _dir, target) = filled().await;
    let whole = backup_of(&store).await;
    let mut broken = vec![[&whole[..], b"more"].concat()];
    for at in (0..whole.len()).step_by(97).chain([whole.len() - 1]) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        broken.extend([flipped, whole[..at].to_vec()]);
    }
    for backup in broken {
        assert!(Store::restore(&backup[..], &target, drop).await.is_err());
    }
    Store::restore(&whole[..], &target, drop).await.unwrap();
    assert_filled(&Store::at(&target, Missing::Refuse).await.unwrap()).await;
}

#[tokio::test]
async fn a_newer_backup_is_named_as_such() {
    let (_, _dir, target) = filled().await;
    let refused = Store::restore(&b"cosnotify backup\n\x03"[..], &target, drop).await;
    assert!(matches!(refused, Err(StoreError::NewerFormat(_))), "{refused:?}");
}
