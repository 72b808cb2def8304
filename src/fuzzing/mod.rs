//! What the fuzz targets in fuzz/ call. It is not an API: any release may change it.
//!
//! Each function takes any bytes, and panics only where the parser under it has a fault.

mod constraint;
mod doors;
mod event;
mod giop;
mod idl;
mod native;
mod reference;
#[cfg(test)]
mod seeds;
mod text;

pub use constraint::constraint;
pub use doors::{http, mqtt};
pub use event::event;
pub use giop::giop;
pub use idl::idl;
pub use native::native;
pub use reference::reference;
pub use text::text;

/// Rows, backups and the journal. Checksums are put right, or no change would get past them.
pub fn stored(data: &[u8]) {
    block_on(crate::store::fuzzing::run(data)).into_iter().take(4).for_each(|stored| event::use_up(&stored));
}

/// On a runtime of its own, so that no task outlives its input. It cannot open a socket.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}
