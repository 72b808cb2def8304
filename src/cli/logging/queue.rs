//! Log entries on their way out. A reader that stalls costs entries, and never holds up the service.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// How much may wait to be written.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// A write of this size to a pipe is not mixed with those of other processes.
const WRITE_BYTES: usize = 4_096;
/// A flush gives up when the reader has taken nothing for this long.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    filled: Condvar,
    progressed: Condvar,
}

#[derive(Default)]
struct State {
    text: Vec<u8>,
    /// The bytes of `text`, and those that the thread has taken and not yet written.
    unwritten: usize,
    /// Entries that did not fit, since this was last reported.
    dropped: u64,
}

impl Queue {
    /// Starts the thread that writes to `out`. It passes the number of dropped entries to `report`, once there
    /// is room to say so.
    pub fn start(
        mut out: impl Write + Send + 'static,
        report: impl Fn(u64) + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self::default());
        let shared = queue.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || {
            loop {
                shared.write_queued(&mut out, &report);
            }
        })?;
        Ok(queue)
    }

    /// Adds one entry, whole or not at all.
    pub fn push(&self, entry: &[u8]) {
        let mut state = self.state.lock();
        if state.text.len() + entry.len() > MAX_QUEUED_BYTES {
            state.dropped += 1;
            return;
        }
        state.text.extend_from_slice(entry);
        state.unwritten += entry.len();
        self.filled.notify_one();
    }

    /// Waits until all is written, or the reader has stalled.
    pub fn flush(&self) {
        let mut state = self.state.lock();
        while state.unwritten > 0 && !self.progressed.wait_for(&mut state, FLUSH_PATIENCE).timed_out() {}
    }

    fn write_queued(&self, out: &mut impl Write, report: &impl Fn(u64)) {
        let mut state = self.state.lock();
        self.filled.wait_while(&mut state, |state| state.text.is_empty());
        let (text, dropped) = (std::mem::take(&mut state.text), std::mem::take(&mut state.dropped));
        drop(state);
        if dropped > 0 {
            report(dropped);
        }
        let mut rest = &text[..];
        while !rest.is_empty() {
            let most = &rest[..rest.len().min(WRITE_BYTES)];
            let length = most.iter().rposition(|&byte| byte == b'\n').map_or(most.len(), |end| end + 1);
            // There is nowhere to tell of an error.
            out.write_all(&rest[..length]).ok();
            rest = &rest[length..];
            self.state.lock().unwritten -= length;
            self.progressed.notify_all();
        }
    }
}

/// The formatter writes each entry in one call.
impl Write for &Queue {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        self.push(entry);
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn the_log_queue_drops_what_a_stalled_reader_leaves_no_room_for_and_counts_it() {
        let ((reader, writer), (reports, reported)) = (io::pipe().unwrap(), channel());
        let queue = Queue::start(writer, move |dropped| reports.send(dropped).unwrap()).unwrap();
        let (entry, entries) = ("x".repeat(1023), 3 * MAX_QUEUED_BYTES / 1024);
        for _ in 0..entries {
            queue.push(format!("{entry}\n").as_bytes());
        }
        queue.flush();
        assert!((MAX_QUEUED_BYTES / 2..=2 * MAX_QUEUED_BYTES).contains(&queue.state.lock().unwritten));

        let lines = BufReader::new(reader).lines().map(Result::unwrap);
        let reading = std::thread::spawn(move || lines.take_while(|line| *line == entry).count());
        while queue.state.lock().unwritten > 0 {
            queue.flush();
        }
        queue.push(b"end\n");
        let (written, dropped) = (reading.join().unwrap(), reported.try_iter().sum::<u64>() as usize);
        assert!(dropped > 0);
        assert_eq!(written + dropped, entries);
    }
}
