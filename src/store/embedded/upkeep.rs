//! The thread that takes checkpoints and gives space back, off the path of commits. It sleeps when idle.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::files::Files;
use super::segments::{SEGMENT_BYTES, Usage};
use crate::store::rows::Change;
use crate::store::{Result, StoreError};

/// How long a commit waits for a checkpoint, unless a segment fills first. It bounds the work of recovery.
const CHECKPOINT_AFTER: Duration = Duration::from_secs(1);
/// So much dead space in full segments is tolerated, unless the disk is short of it.
const SLACK_BYTES: u64 = 2 * SEGMENT_BYTES;

/// Dropping it stops the thread.
pub(super) struct Upkeep {
    files: Arc<Files>,
    thread: Option<JoinHandle<()>>,
}

impl Upkeep {
    pub fn start(files: &Arc<Files>) -> Result<Self> {
        let theirs = files.clone();
        let thread = thread::Builder::new().name("store-upkeep".into()).spawn(move || run(&theirs))?;
        Ok(Self { files: files.clone(), thread: Some(thread) })
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.files.progress.lock().stopping = true;
        self.files.wake.notify_one();
        self.thread.take().map(JoinHandle::join);
    }
}

fn run(files: &Files) {
    // A crash may have left segments that the index had let go of.
    let mut sweep_due = true;
    let mut failing = false;
    while wait_for_work(files) {
        let outcome = catch_unwind(AssertUnwindSafe(|| tidy(files, &mut sweep_due)));
        let outcome = outcome.unwrap_or_else(|_| Err(StoreError::Unavailable("its upkeep panicked".into())));
        if let Some(error) = outcome.as_ref().err().filter(|_| !failing) {
            tracing::warn!(%error, "the store could not take a checkpoint or reclaim space, and will try again");
        }
        failing = outcome.is_err();
        files.progress.lock().dirty |= failing || sweep_due;
    }
}

/// False once the store is stopping.
fn wait_for_work(files: &Files) -> bool {
    let mut progress = files.progress.lock();
    files.wake.wait_while(&mut progress, |progress| !progress.dirty && !progress.stopping);
    let segment = progress.end.segment;
    files.wake.wait_while_for(
        &mut progress,
        |now| now.end.segment == segment && !now.stopping,
        CHECKPOINT_AFTER,
    );
    progress.dirty = false;
    !progress.stopping
}

fn tidy(files: &Files, sweep_due: &mut bool) -> Result<()> {
    while !files.progress.lock().stopping {
        let (newest, usage) = files.with_index(|index| {
            *sweep_due |= index.checkpoint()?;
            Ok((index.indexed().segment, index.usage.clone()))
        })?;
        if *sweep_due && Arc::strong_count(&files.pin) == 1 {
            for &segment in files.segments.list()?.range(..newest).filter(|old| !usage.contains_key(old)) {
                files.segments.remove(segment)?;
            }
            *sweep_due = false;
        }
        let free_bytes = files.segments.free_bytes().unwrap_or(u64::MAX);
        if files.journal.lock().as_mut().is_some_and(|journal| journal.fit_segments_to(free_bytes)) {
            // Only a frame begins the next segment, and only then can this one go.
            files.append(&mut files.journal.lock(), &[Change::Delete(Vec::new()..Vec::new())])?;
        }
        let Some(sparsest) = worth_moving(&usage, newest, free_bytes).filter(|_| !*sweep_due) else { break };
        // Holding the journal keeps a commit from changing a row between reading and moving it.
        let mut journal = files.journal.lock();
        let rows = files.with_index(|index| index.rows_in(sparsest))?;
        if rows.is_empty() {
            break;
        }
        files.append(&mut journal, &rows.into_iter().map(Change::Put).collect::<Vec<_>>())?;
    }
    files.reserve.refill();
    Ok(())
}

/// The segment whose live values should move to the end of the journal, if too much space is dead.
fn worth_moving(usage: &BTreeMap<u64, Usage>, newest: u64, free_bytes: u64) -> Option<u64> {
    let full = || usage.range(..newest);
    let (length, live) = full().fold((0, 0), |sum, (_, usage)| (sum.0 + usage.length, sum.1 + usage.live));
    let tolerated = SLACK_BYTES.max(live / 2).min(free_bytes / 4);
    let percent_live = |usage: &Usage| usage.live * 100 / usage.length.max(1);
    let (&sparsest, usage) = full().min_by_key(|(_, usage)| percent_live(usage))?;
    // What was just moved is denser than this, keys and all, so nothing moves for ever.
    (length.saturating_sub(live) > tolerated && percent_live(usage) < 75).then_some(sparsest)
}
