//! Opens the journal's frames to the fuzzer.

use std::collections::BTreeMap;
use std::io::Write;

use super::frame::{Address, Header, Step, Value};
use super::segments::Segments;

thread_local!(static DIR: tempfile::TempDir = tempfile::TempDir::new().unwrap());

/// Reads a segment back. Each pair of parts is a frame's steps and values; an odd last one is a torn tail.
pub(in crate::store) fn journal(parts: &[&[u8]]) {
    let (frames, tail) = parts.as_chunks();
    let mut bytes = Vec::new();
    for [steps, values] in frames {
        let mut header = Header { steps: steps.len() as u64, values: values.len() as u64, checksum: 0 };
        let mut hasher = header.hasher(Address { segment: 0, offset: bytes.len() as u64 });
        [steps, values].into_iter().for_each(|part| hasher.update(part));
        header.checksum = hasher.finalize();
        bytes.extend([&header.to_bytes()[..], steps, values].concat());
    }
    bytes.extend(tail.concat());
    let segments = DIR.with(|dir| Segments::new(dir.path()));
    let mut file = segments.open_for_writing(0).unwrap();
    file.set_len(0).and_then(|()| file.write_all(&bytes)).unwrap();

    let end = segments.verify(&BTreeMap::new(), Address::default()).expect("a torn tail is no damage");
    let mut fetch = segments.fetcher();
    let mut visit = |step: Step| match step {
        Step::Put { value, .. } => {
            assert_eq!(Value::from_bytes(&value.to_bytes()), Ok(value));
            fetch(value).map(drop)
        }
        Step::Delete(_) => Ok(()),
    };
    let _ = segments.replay(Address::default(), Some(end.offset), &mut visit);
    // Reclaiming space reads a whole segment without verifying it.
    let _ = segments.replay(Address::default(), None, |_| Ok(()));
}
