//! The journal's files: finding, verifying and reading them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::frame::{self, Address, HEADER_BYTES, Header, Step, Value};
use super::private_file;
use crate::store::format::damaged;
use crate::store::{Result, StoreError, free_disk_space};

/// A segment takes no more frames once it is this long.
pub(super) const SEGMENT_BYTES: u64 = if cfg!(test) { 256 << 10 } else { 16 << 20 };
/// Opening verifies the checksums of this many of the newest segments, and the length of the others.
const VERIFIED_SEGMENTS: usize = 16;
const PREFIX: &str = "journal-";

/// What the index knows of a segment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    /// The bytes of its frames.
    pub length: u64,
    /// The bytes of its large values that are still pointed to.
    pub live: u64,
}

/// The segments in a data directory.
#[derive(Clone)]
pub(super) struct Segments(Arc<Path>);

impl Segments {
    pub fn new(dir: &Path) -> Self {
        Self(dir.into())
    }

    fn path(&self, segment: u64) -> PathBuf {
        self.0.join(name(segment))
    }

    pub fn list(&self) -> io::Result<BTreeSet<u64>> {
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(PREFIX)?.parse().ok();
        fs::read_dir(&self.0)?.filter_map(|entry| entry.map(number).transpose()).collect()
    }

    pub fn remove(&self, segment: u64) -> io::Result<()> {
        fs::remove_file(self.path(segment))
    }

    pub fn free_bytes(&self) -> Option<u64> {
        free_disk_space(&self.0).ok()
    }

    pub fn open_for_writing(&self, segment: u64) -> io::Result<File> {
        let file = private_file(&self.path(segment))?;
        File::open(&self.0)?.sync_all()?;
        Ok(file)
    }

    fn open(&self, segment: u64) -> Result<File> {
        File::open(self.path(segment)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => damaged(format!("{} is missing", name(segment))),
            _ => StoreError::from(error).at(name(segment)),
        })
    }

    /// Compares the files with what the index knows, and finds the end of the last whole frame.
    /// Only beyond `indexed`, and only in the newest segment, can a bad frame be one that a crash cut short.
    pub fn verify(&self, known: &BTreeMap<u64, Usage>, indexed: Address) -> Result<Address> {
        let broken = |segment, offset| damaged(format!("{} is broken at byte {offset}", name(segment)));
        for (age, (&segment, usage)) in known.iter().rev().enumerate() {
            let sound = match age {
                ..VERIFIED_SEGMENTS => self.sound_until(Address { segment, offset: 0 })?,
                _ => self.open(segment)?.metadata()?.len(),
            };
            if sound < usage.length {
                return Err(broken(segment, sound));
            }
        }
        let Some(&newest) = self.list()?.range(indexed.segment..).next_back() else { return Ok(indexed) };
        let mut end = indexed;
        loop {
            let file = self.open(end.segment)?;
            end.offset = self.sound_until(end)?;
            if end.segment == newest {
                if self.is_followed_by_a_frame(end)? {
                    return Err(broken(end.segment, end.offset));
                }
                // The process that wrote the last frame may have died before its sync.
                file.sync_data()?;
                return Ok(end);
            } else if end.offset != file.metadata()?.len() || end.offset == 0 {
                return Err(broken(end.segment, end.offset));
            }
            end = Address { segment: end.segment + 1, offset: 0 };
        }
    }

    /// A frame is written only once the one before it is synced, so such a bad frame was not cut short by a crash.
    fn is_followed_by_a_frame(&self, bad: Address) -> Result<bool> {
        let (mut input, length) = self.read_from(bad)?;
        if input.fill_buf()?.iter().any(|&byte| byte != 0) {
            tracing::warn!(
                file = name(bad.segment),
                offset = bad.offset,
                "the journal ends in a commit that is not whole"
            );
        }
        let Some(header) = read_header(&mut input, length.saturating_sub(bad.offset))? else {
            return Ok(false);
        };
        let next = Address { offset: bad.offset + header.frame_bytes(), ..bad };
        Ok(self.sound_until(next)? > next.offset)
    }

    /// The offset of the first frame from `at` on that is not whole.
    fn sound_until(&self, mut at: Address) -> Result<u64> {
        let (mut input, length) = self.read_from(at)?;
        while let Some(header) = read_header(&mut input, length.saturating_sub(at.offset))? {
            let mut hasher = header.hasher(at);
            let mut body = input.by_ref().take(header.steps + header.values);
            while let bytes @ [_, ..] = body.fill_buf()? {
                hasher.update(bytes);
                let length = bytes.len();
                body.consume(length);
            }
            if hasher.finalize() != header.checksum {
                break;
            }
            at.offset += header.frame_bytes();
        }
        Ok(at.offset)
    }

    /// Goes through the steps of the frames from `at`, up to the offset `until` or the end of the segment.
    /// Returns the offset that it reached.
    pub fn replay(
        &self,
        mut at: Address,
        until: Option<u64>,
        mut visit: impl FnMut(Step) -> Result<()>,
    ) -> Result<u64> {
        let (mut input, length) = self.read_from(at)?;
        let (until, mut steps) = (until.unwrap_or(length), Vec::new());
        while at.offset < until {
            let header = read_header(&mut input, until - at.offset)?;
            let header = header.ok_or_else(|| damaged(format!("{} has a broken frame", name(at.segment))))?;
            steps.resize(header.steps as usize, 0);
            input.read_exact(&mut steps)?;
            input.seek_relative(header.values.cast_signed())?;
            at.offset += header.frame_bytes();
            frame::decode(&steps, Address { offset: at.offset - header.values, ..at }, &mut visit)?;
        }
        Ok(at.offset)
    }

    fn read_from(&self, at: Address) -> Result<(BufReader<File>, u64)> {
        let mut file = self.open(at.segment)?;
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(at.offset))?;
        Ok((BufReader::with_capacity(32 << 10, file), length))
    }

    /// Gives the bytes of values, and keeps the last segment open for the next one.
    pub fn fetcher(&self) -> impl FnMut(Value) -> Result<Vec<u8>> + use<> {
        let (segments, mut last) = (self.clone(), None);
        move |value| match value {
            Value::Inline(bytes) => Ok(bytes.to_vec()),
            Value::Large(Address { segment, offset }, length) => {
                let file = match last.take() {
                    Some((open, file)) if open == segment => file,
                    _ => segments.open(segment)?,
                };
                // Nearly every value is shorter than a segment, and costs no system call here.
                if length > SEGMENT_BYTES && length > file.metadata()?.len() {
                    return Err(damaged(format!("{} is shorter than a value in it", name(segment))));
                }
                let mut bytes = vec![0; length as usize];
                file.read_exact_at(&mut bytes, offset).map_err(|e| StoreError::from(e).at(name(segment)))?;
                last = Some((segment, file));
                Ok(bytes)
            }
        }
    }
}

/// The segments that a span of the journal touches, each with the offset at which it ends, if early.
pub(super) fn spans(Range { start, end }: Range<Address>) -> impl Iterator<Item = (Address, Option<u64>)> {
    (start.segment..=end.segment).map(move |segment| {
        (start.max(Address { segment, offset: 0 }), (segment == end.segment).then_some(end.offset))
    })
}

fn name(segment: u64) -> String {
    format!("{PREFIX}{segment:010}")
}

/// `None` unless a frame could start here and end within `left` bytes. Padding reads as an empty frame.
fn read_header(input: &mut impl Read, left: u64) -> io::Result<Option<Header>> {
    if left < HEADER_BYTES as u64 {
        return Ok(None);
    }
    let mut bytes = [0; HEADER_BYTES];
    input.read_exact(&mut bytes)?;
    Ok(Some(Header::from_bytes(&bytes)).filter(|header| header.steps > 0 && header.frame_bytes() <= left))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_frame_is_a_torn_end_only_if_no_sound_one_follows() {
        let dir = tempfile::TempDir::new().unwrap();
        let segments = Segments::new(dir.path());
        let mut journal = super::super::journal::Journal::new(segments.clone(), Address::default());
        let ends = [1, 2, 3]
            .map(|key| journal.append(&[crate::store::rows::Change::Delete(vec![key]..vec![9])]).unwrap());
        let spoil_and_verify = |end: Address| {
            let whole = fs::read(segments.path(0)).unwrap();
            segments.open_for_writing(0).unwrap().write_all_at(&[0xff], end.offset - 1).unwrap();
            let verdict = segments.verify(&BTreeMap::new(), Address::default());
            fs::write(segments.path(0), whole).unwrap();
            verdict
        };
        assert_eq!(spoil_and_verify(ends[2]), Ok(ends[1]));
        let cause = format!("journal-0000000000 is broken at byte {}", ends[0].offset);
        assert_eq!(spoil_and_verify(ends[1]), Err(damaged(cause)));
    }

    #[test]
    fn a_false_length_reserves_nothing() {
        let dir = tempfile::TempDir::new().unwrap();
        let segments = Segments::new(dir.path());
        segments.open_for_writing(0).unwrap();
        let fetched = segments.fetcher()(Value::Large(Address::default(), u64::MAX));
        assert_eq!(fetched, Err(damaged("journal-0000000000 is shorter than a value in it")));
    }
}
