use std::fs;
use std::path::{Path, PathBuf};

use super::*;
use crate::client::publisher::storage::Storage;

fn open(directory: &Path, limit: u64) -> Result<(Files, Found)> {
    Files::open(directory.into(), "plant".into(), format!("source of limit {limit}"), limit)
}

/// Events of one byte each, which is the low byte of their number.
fn batch(first: u64, count: u64) -> Batch {
    Batch::stored(
        Storage::Guaranteed,
        first,
        count,
        (first..first + count).flat_map(|number| [1, 0, 0, 0, number as u8]).collect(),
    )
}

fn read_all(files: &mut Files) -> Vec<u64> {
    let mut numbers = Vec::new();
    while files.has_unread() {
        for read in files.read().unwrap() {
            assert_eq!(read.payload, batch(read.first, read.count).payload);
            numbers.extend(read.first..=read.last());
        }
    }
    numbers
}

fn segments(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "events")).collect()
}

fn with_two_records() -> (tempfile::TempDir, PathBuf, Vec<u8>) {
    let directory = tempfile::tempdir().unwrap();
    assert_eq!(
        open(directory.path(), 9000).unwrap().0.append(&[batch(1, 2), batch(3, 20)]),
        [Ok(()), Ok(())]
    );
    let segment = segments(directory.path()).remove(0);
    let bytes = fs::read(&segment).unwrap();
    (directory, segment, bytes)
}

#[test]
fn a_later_publisher_is_the_same_source_with_higher_numbers() {
    let directory = tempfile::tempdir().unwrap();
    let (mut files, before) = open(directory.path(), 9000).unwrap();
    let far = before.next_sequence + (1 << 40);
    files.append(&[batch(before.next_sequence, 3)]);
    files.reserve(far).unwrap();
    drop(files);
    let (_, after) = open(directory.path(), 8000).unwrap();
    assert_eq!((after.client_id, after.events), (before.client_id, 3));
    assert!(after.next_sequence > far);
}

#[test]
fn the_limit_holds_and_released_space_is_reused() {
    let directory = tempfile::tempdir().unwrap();
    let (mut files, _) = open(directory.path(), 120).unwrap();
    let results = [1, 4, 7, 10].map(|first| files.append(&[batch(first, 3)]).remove(0));
    assert_eq!(results, [Ok(()), Ok(()), Ok(()), Err(Error::QueueFull { limit: 120 })]);
    assert_eq!(read_all(&mut files), (1..=9).collect::<Vec<_>>());
    assert!(files.release(5));
    files.prune().unwrap();
    assert_eq!(files.append(&[batch(13, 3)]), [Ok(())]);
    assert_eq!(read_all(&mut files), [13, 14, 15]);
    files.release(15);
    files.prune().unwrap();
    assert!(segments(directory.path()).is_empty());
}

#[test]
fn a_write_cut_short_at_any_byte_costs_only_its_own_record() {
    let (directory, segment, whole) = with_two_records();
    let first_record = segment::HEADER_BYTES + 10;
    for length in first_record..whole.len() {
        let zero_filled = [&whole[..length.min(first_record + 40)], &[0; 200]].concat();
        for left in [&whole[..length], &zero_filled] {
            fs::write(&segment, left).unwrap();
            let (mut files, _) = open(directory.path(), 9000).unwrap();
            files.append(&[batch(30, 1)]);
            assert_eq!(read_all(&mut files), [1, 2, 30]);
        }
    }
}

#[test]
fn damage_at_any_byte_is_refused_and_left_as_it_is() {
    let (directory, segment, whole) = with_two_records();
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x40;
        fs::write(&segment, &damaged).unwrap();
        let error = open(directory.path(), 9000).err().unwrap();
        assert!(error.to_string().contains("is damaged at byte"), "{error}");
        assert_eq!(fs::read(&segment).unwrap(), damaged);
    }
}

#[test]
fn a_directory_in_use_of_another_channel_or_of_a_newer_format_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let refusal = |channel: &str| {
        Files::open(directory.path().into(), channel.into(), "s".into(), 9).err().unwrap().to_string()
    };
    let holder = open(directory.path(), 9000).unwrap();
    assert!(refusal("plant").ends_with("another publisher is using it"));
    drop(holder);
    assert!(refusal("office").ends_with("it belongs to channel \"plant\""));
    fs::write(directory.path().join("queue.json"), "{\"format\": 3}").unwrap();
    assert!(refusal("plant").ends_with("it has format 3; this release reads up to 2"));
}

#[test]
fn format_1_still_opens() {
    let directory = tempfile::tempdir().unwrap();
    let manifest = r#"{"format": 1, "channel": "plant", "client_id": "pump#1", "source_id": 4,
                       "unused_from": 9000000000000000000,
                       "guaranteed_types": [["Plant", "Alarm"]]}"#;
    let record =
        b"\x07\0\0\0\0\0\0\0\x02\0\0\0\x0a\0\0\0\x72\x92\xf6\x22\x1f\xbc\x4d\x3b\x01\0\0\0\x07\x01\0\0\0\x08";
    fs::write(directory.path().join("queue.json"), manifest).unwrap();
    fs::write(directory.path().join("00000000000000000007.events"), record).unwrap();
    let (mut files, found) = open(directory.path(), 9000).unwrap();
    assert_eq!((&*found.client_id, found.next_sequence), ("pump#1", 9_000_000_000_000_000_000));
    assert_eq!(found.source_id, Some(4));
    assert_eq!((found.rules.declared("Plant/Alarm"), found.rules.persistent), (Storage::Guaranteed, None));
    assert_eq!(read_all(&mut files), [7, 8]);

    assert_eq!(files.append(&[Batch { storage: Storage::Unmarked, ..batch(9, 1) }]), [Ok(())]);
    drop(files);
    let both = open(directory.path(), 9000).unwrap().0.read().unwrap();
    let both: Vec<_> = both.iter().map(|read| (read.first, read.storage)).collect();
    assert_eq!(both, [(7, Storage::Guaranteed), (9, Storage::Unmarked)]);
}

#[test]
fn format_2_opens_with_the_fields_of_a_later_release() {
    let directory = tempfile::tempdir().unwrap();
    let manifest = r#"{"format": 2, "channel": "plant", "client_id": "pump#1", "source_id": null,
                       "unused_from": 9, "persistent": false, "volatile_types": [["Plant", "Tick"]], "later": [1]}"#;
    let body = [&br#"{"later":7,"unmarked":true}"#[..], &batch(7, 2).payload].concat();
    let header =
        [&b"\x07\0\0\0\0\0\0\0\x02\0\x1b\0\x25\0\0\0"[..], &crc32fast::hash(&body).to_le_bytes()].concat();
    let record = [&header[..], &crc32fast::hash(&header).to_le_bytes(), &body].concat();
    fs::write(directory.path().join("queue.json"), manifest).unwrap();
    fs::write(directory.path().join("00000000000000000007.events"), record).unwrap();
    let (mut files, found) = open(directory.path(), 9000).unwrap();
    assert_eq!(
        (found.rules.declared("Plant/Tick"), found.rules.persistent),
        (Storage::Volatile, Some(false))
    );
    let read = files.read().unwrap().remove(0);
    assert_eq!((read.storage, read.count, read.payload), (Storage::Unmarked, 2, batch(7, 2).payload));
}
