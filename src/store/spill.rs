//! The spill file: where events go that do not fit in memory and are not in the store.
//!
//! It has no name and is never synced, so it costs little and ends with the process. Each event takes its
//! [`Event::size`]: its tag and its two arrival times, padding, and its bytes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, BufMut};
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate};
use tokio::sync::Notify;

use crate::model::{Body, Event, Extent, Moment, Now, Position, SpillRead, SpillWrite, Utc};

/// How many free parts are tried before the file is made longer.
const PARTS_TRIED: usize = 32;

/// Its methods block. Only one thread at a time may write or reclaim.
pub(crate) struct SpillFile {
    dir: PathBuf,
    /// Made when it is first needed.
    file: OnceLock<File>,
    space: Mutex<Space>,
    released: Mutex<Vec<Range<u64>>>,
    /// Notified when there is something for [`Self::reclaim`].
    pub has_released: Notify,
}

#[derive(Default)]
struct Space {
    end: u64,
    /// The ends of the free parts, by their starts. No two touch.
    free: BTreeMap<u64, u64>,
}

impl Space {
    fn take(&mut self, length: u64) -> Range<u64> {
        let fitting = self.free.iter().take(PARTS_TRIED).find(|&(start, end)| end - start >= length);
        let Some((&start, &end)) = fitting else {
            self.end += length;
            return self.end - length..self.end;
        };
        self.free.remove(&start);
        self.free.extend((start + length < end).then_some((start + length, end)));
        start..start + length
    }

    /// Returns the whole free part that these bytes now lie in.
    fn give_back(&mut self, Range { mut start, mut end }: Range<u64>) -> Range<u64> {
        end = self.free.remove(&end).unwrap_or(end);
        if let Some((&before, _)) = self.free.range(..start).next_back().filter(|&(_, &until)| until == start)
        {
            self.free.remove(&before);
            start = before;
        }
        if end == self.end {
            self.end = start;
        } else {
            self.free.insert(start, end);
        }
        start..end
    }
}

impl SpillFile {
    pub fn in_dir(dir: PathBuf) -> Arc<Self> {
        let (file, space, released, has_released) = Default::default();
        Arc::new(Self { dir, file, space, released, has_released })
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        super::free_disk_space(&self.dir)
    }

    fn file(&self) -> io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let new = tempfile::tempfile_in(&self.dir)?;
        Ok(self.file.get_or_init(|| new))
    }

    pub fn write(self: &Arc<Self>, write: &SpillWrite) -> io::Result<Extent> {
        let mut bytes = Vec::with_capacity(write.events.iter().map(|(_, body)| body.event.size()).sum());
        for (_, Body { event, arrival }) in &write.events {
            let ((tag, contents), start) = (event.to_stored(), bytes.len());
            bytes.put_u16(tag);
            bytes.put_u64(arrival.moment.0);
            bytes.put_u64(arrival.utc.0);
            bytes.resize(start + Event::OVERHEAD, 0);
            bytes.extend_from_slice(contents);
        }
        let (file, owner) = (self.file()?, self.clone());
        let release = Box::new(move |part| {
            owner.released.lock().push(part);
            owner.has_released.notify_one();
        });
        let extent = Extent { bytes: self.space.lock().take(bytes.len() as u64), release };
        file.write_all_at(&bytes, extent.bytes.start).map(|()| extent)
    }

    pub fn read(&self, mut reads: Vec<SpillRead>) -> io::Result<Vec<(Position, Body)>> {
        reads.sort_by_key(|read| read.bytes.start);
        let (mut events, mut buffer) = (Vec::with_capacity(reads.len()), Vec::new());
        for run in reads.chunk_by(|one, next| one.bytes.end == next.bytes.start) {
            let start = run[0].bytes.start;
            buffer.resize((run[run.len() - 1].bytes.end - start) as usize, 0);
            self.file()?.read_exact_at(&mut buffer, start)?;
            for SpillRead { position, bytes, .. } in run {
                let entry = &buffer[(bytes.start - start) as usize..(bytes.end - start) as usize];
                let (mut head, contents) = entry.split_at(Event::OVERHEAD);
                let event = Event::from_stored(head.get_u16(), contents).ok_or(io::ErrorKind::InvalidData)?;
                let arrival = Now { moment: Moment(head.get_u64()), utc: Utc(head.get_u64()) };
                events.push((*position, Body { event, arrival }));
            }
        }
        Ok(events)
    }

    /// Gives the space of dropped extents back to the file system.
    pub fn reclaim(&self) {
        let Some(file) = self.file.get() else { return };
        let released = std::mem::take(&mut *self.released.lock());
        let mut space = self.space.lock();
        for part in released {
            let free = space.give_back(part);
            // Where the file system cannot do this, the part is still used again.
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            fallocate(file, flags, free.start, free.end - free.start).ok();
        }
        file.set_len(space.end).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_come_back_unchanged_and_their_space_is_used_again() {
        let dir = tempfile::tempdir().unwrap();
        let (spill, mut random) = (SpillFile::in_dir(dir.path().into()), fastrand::Rng::with_seed(1));
        let mut kept = Vec::new();
        for position in 0..2000 {
            let event = Event::from_stored(0x1b, &vec![position as u8; random.usize(1..9000)]).unwrap();
            let body = Body { event, arrival: Now { moment: Moment(position), utc: Utc(position + 1) } };
            let extent =
                spill.write(&SpillWrite { events: vec![(position, body.clone())], is_cache: false }).unwrap();
            kept.push((SpillRead { position, bytes: extent.bytes.clone(), _extent: Arc::new(extent) }, body));
            if kept.len() > 20 {
                let (read, body) = kept.swap_remove(random.usize(..20));
                let (_, found) = spill.read(vec![read]).unwrap().remove(0);
                assert_eq!((found.event, found.arrival), (body.event, body.arrival));
                spill.reclaim();
            }
        }
        let length = || spill.file().unwrap().metadata().unwrap().len();
        assert!(length() < 40 * 9000, "{}", length());
        kept.clear();
        spill.reclaim();
        assert_eq!((length(), dir.path().read_dir().unwrap().count()), (0, 0));
    }
}
