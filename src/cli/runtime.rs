//! The runtime of commands that need one.

use super::failure::Failure;

/// Runs an asynchronous command on this thread.
pub(super) fn block_on(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A pending read of standard input would otherwise hold up the exit.
    runtime.shutdown_background();
    outcome
}
