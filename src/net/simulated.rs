//! Lets a test put a network of its own in place of the machine's.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use super::Stream;

/// Connects to a host and a port.
pub(crate) type Connect = Arc<dyn Fn(&str, u16) -> io::Result<Stream> + Send + Sync>;

thread_local! {
    /// If set, it stands in for [`Stream::connect`] on this thread.
    pub(crate) static CONNECT: RefCell<Option<Connect>> = const { RefCell::new(None) };
}
