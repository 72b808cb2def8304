//! Appends frames to the newest segment. A commit is one write and one sync.

use std::fs::File;
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use super::frame::{self, Address, Header};
use super::segments::{SEGMENT_BYTES, Segments};
use crate::store::rows::Change;

/// Small frames overwrite zeros that were written ahead: a sync that grows no file takes half the time.
const PADDING_BYTES: usize = 256 << 10;
const SMALL_FRAME_BYTES: u64 = 32 << 10;

pub(super) struct Journal {
    segments: Segments,
    /// All before it is synced.
    end: Address,
    /// The newest segment and its length. `None` while what follows `end` in it is unknown.
    file: Option<(File, u64)>,
    /// A segment takes no more frames once it is this long.
    segment_limit: u64,
}

impl Journal {
    pub fn new(segments: Segments, end: Address) -> Self {
        Self { segments, end, file: None, segment_limit: SEGMENT_BYTES }
    }

    /// Space comes back by whole segments, so on a disk that is short of it they are kept small.
    /// Returns whether the newest is full.
    pub fn fit_segments_to(&mut self, free_bytes: u64) -> bool {
        self.segment_limit = (free_bytes / 16).clamp(SEGMENT_BYTES / 16, SEGMENT_BYTES);
        self.end.offset >= self.segment_limit
    }

    /// Returns the new end once the changes are durable.
    pub fn append(&mut self, changes: &[Change]) -> io::Result<Address> {
        if self.end.offset >= self.segment_limit {
            self.cut_back()?;
            self.end = Address { segment: self.end.segment + 1, offset: 0 };
        }
        let (mut file, length) = match self.file.take() {
            Some(open) => open,
            None => (self.cut_back()?, self.end.offset),
        };
        match self.write(&mut file, length, changes) {
            Ok((end, length)) => {
                (self.end.offset, self.file) = (end, Some((file, length)));
                Ok(self.end)
            }
            Err(error) => {
                // The frame was not acknowledged, so it had better not be found. The next append insists.
                self.cut_back().ok();
                Err(error)
            }
        }
    }

    /// Opens the newest segment without its padding, and without any part of a frame that failed.
    fn cut_back(&mut self) -> io::Result<File> {
        self.file = None;
        let file = self.segments.open_for_writing(self.end.segment)?;
        file.set_len(self.end.offset)?;
        file.sync_all()?;
        Ok(file)
    }

    /// Returns where the frame ends, and where the file does.
    fn write(&self, file: &mut File, mut length: u64, changes: &[Change]) -> io::Result<(u64, u64)> {
        let (steps, large) = frame::encode(changes);
        let values = large.iter().map(|value| value.len() as u64).sum();
        let mut header = Header { steps: steps.len() as u64, values, checksum: 0 };
        let body = || [&steps[..]].into_iter().chain(large.iter().copied());
        let mut hasher = header.hasher(self.end);
        body().for_each(|part| hasher.update(part));
        header.checksum = hasher.finalize();

        let header_bytes = header.to_bytes();
        let mut parts: Vec<_> = [&header_bytes[..]].into_iter().chain(body()).map(IoSlice::new).collect();
        file.seek(SeekFrom::Start(self.end.offset))?;
        write_all(file, &mut parts)?;
        let end = self.end.offset + header.frame_bytes();
        let wants_padding = end > length && header.frame_bytes() < SMALL_FRAME_BYTES;
        if wants_padding && file.write_all_at(&vec![0; PADDING_BYTES], end).is_ok() {
            length = end + PADDING_BYTES as u64;
        }
        file.sync_data()?;
        Ok((end, length.max(end)))
    }
}

fn write_all(file: &mut File, mut parts: &mut [IoSlice]) -> io::Result<()> {
    while !parts.is_empty() {
        match file.write_vectored(parts) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut parts, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
