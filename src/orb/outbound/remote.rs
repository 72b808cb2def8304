//! An object in another process, followed through its forwards.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::callee::{Arguments, Callee};
use super::reply::{Outcome, Reply};
use super::{Address, CallError, Client};
use crate::cdr::{self, Writer};
use crate::model::ObjectRef;
use crate::orb::exception::{Completion, ExceptionKind};

/// How many forwards one call follows.
const MAX_HOPS: usize = 8;

pub(crate) struct Remote {
    client: Client,
    uses_second_code_set: bool,
    places: Mutex<Places>,
}

struct Places {
    home: Arc<Callee>,
    forward: Option<Arc<Callee>>,
}

impl Remote {
    pub(super) fn new(client: Client, reference: ObjectRef) -> Self {
        Self::choosing(client, reference, false)
    }

    fn choosing(client: Client, reference: ObjectRef, uses_second_code_set: bool) -> Self {
        let home = Arc::new(Callee::new(&client, reference, uses_second_code_set));
        Self { client, uses_second_code_set, places: Mutex::new(Places { home, forward: None }) }
    }

    /// Whether the object offers both UTF-8 and Latin-1.
    pub fn has_other_code_set(&self) -> bool {
        let places = self.places.lock();
        places.forward.as_ref().unwrap_or(&places.home).has_second_code_set
    }

    /// The same object, called in the other of those two.
    pub fn in_other_code_set(&self) -> Self {
        let reference = self.places.lock().home.reference.clone();
        Self::choosing(self.client.clone(), reference, !self.uses_second_code_set)
    }

    /// Where the reference points, for the log.
    pub fn address(&self) -> Option<Address> {
        self.places.lock().home.address().cloned()
    }

    /// Calls `operation`. `arguments` runs afresh for each address, whose encodings may differ.
    ///
    /// Only connecting has a deadline. To set one for the call, drop the future.
    pub async fn call(
        &self,
        operation: &str,
        mut arguments: impl FnMut(&mut Writer) -> cdr::Result<()> + Send,
    ) -> Result<Reply, CallError> {
        self.follow(operation, &mut arguments).await
    }

    async fn follow(&self, operation: &str, arguments: &mut Arguments<'_>) -> Result<Reply, CallError> {
        // A forward is put back only if it works, so that after any failure or timeout the original is asked.
        let (mut target, mut forwarded) = {
            let mut places = self.places.lock();
            places.forward.take().map_or_else(|| (places.home.clone(), false), |forward| (forward, true))
        };
        let mut remembered = forwarded;
        for _ in 0..=MAX_HOPS {
            let outcome = match target.send(operation, arguments).await {
                Ok(Outcome::Done(reply)) => Ok(reply),
                Ok(Outcome::NeedsAddressing(mode)) => {
                    target.addressing.store(mode, Relaxed);
                    continue;
                }
                Ok(Outcome::Forward { to, permanently }) => {
                    target = Arc::new(Callee::new(&self.client, to, self.uses_second_code_set));
                    // Only the home can give up its place for good.
                    forwarded |= !permanently;
                    if !forwarded {
                        self.places.lock().home = target.clone();
                    }
                    remembered = false;
                    continue;
                }
                Err(error) if remembered && has_moved(&error) => {
                    (target, forwarded, remembered) = (self.places.lock().home.clone(), false, false);
                    continue;
                }
                Err(error) => Err(error),
            };
            if forwarded && matches!(outcome, Ok(_) | Err(CallError::User { .. } | CallError::Unencodable(_)))
            {
                self.places.lock().forward = Some(target);
            }
            return outcome;
        }
        Err(CallError::ForwardLoop)
    }
}

/// Whether the request has not run, and the object may be found elsewhere.
fn has_moved(error: &CallError) -> bool {
    use ExceptionKind::{CommFailure, ObjAdapter, ObjectNotExist, Transient};
    match error {
        CallError::System(exception) => {
            exception.completed == Completion::No
                && matches!(exception.kind, ObjectNotExist | Transient | CommFailure | ObjAdapter)
        }
        other => other.kind() == Transient,
    }
}
