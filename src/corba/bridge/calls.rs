//! What all of a bridge's calls to the other service have in common.

use std::time::Duration;

use crate::corba::peers::raised;
use crate::orb::{CallError, ExceptionKind};

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// What is being given up is probably dead, and is not waited for.
pub(super) const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause before an event is offered again to a channel that was full, or rejected it.
pub(super) const REOFFER_PAUSE: Duration = Duration::from_millis(100);

/// Whether an object will never work again.
pub(super) fn is_gone(error: &CallError) -> bool {
    use ExceptionKind::{InvObjref, ObjAdapter, ObjectNotExist};
    matches!(error.kind(), ObjectNotExist | InvObjref | ObjAdapter)
        || raised(error, "NotConnected")
        || raised(error, "Disconnected")
}
