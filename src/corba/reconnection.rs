//! TAO's `ReconnectionRegistry`: clients that are told when the service has restarted.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Corba;
use super::dispatch::{Caller, Outcome};
use super::key::fresh_id;
use super::marshal::{read_reference, sole_reference, unpack_reference};
use crate::access::{Right, Scope};
use crate::broker::Error;
use crate::model::ObjectRef;
use crate::orb::{Call, CallError, ExceptionKind};
use crate::store::Table;

const TABLE: Table = Table::ReconnectionCallbacks;
/// An entry's key is its id in decimal. Its value is this byte, the length of its owner's name as a
/// big-endian `u32`, that name, and the encapsulation of its reference.
const VERSION: u8 = 1;
const MAX_CALLBACKS: usize = 10_000;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A client that cannot be reached in this many tries is taken to have exited. The pause doubles after each.
const TRIES: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_secs(1);

fn encode(owner: &str, callback: &[u8]) -> Vec<u8> {
    [&[VERSION][..], &(owner.len() as u32).to_be_bytes(), owner.as_bytes(), callback].concat()
}

fn decode(entry: &[u8]) -> Option<(&str, ObjectRef)> {
    let (length, rest) = entry.strip_prefix(&[VERSION])?.split_first_chunk()?;
    let (owner, callback) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    Some((str::from_utf8(owner).ok()?, unpack_reference(callback)))
}

/// A positive IDL long. It is drawn at random, so that the nodes of a cluster need not agree.
fn unused_id(entries: &[(String, Vec<u8>)]) -> Result<u32, Error> {
    if entries.len() >= MAX_CALLBACKS {
        return Err(Error::TooMany { what: "reconnection callbacks", limit: MAX_CALLBACKS });
    }
    loop {
        let id = (fresh_id() >> 33) as u32;
        let key = id.to_string();
        if id != 0 && entries.iter().all(|(taken, _)| *taken != key) {
            return Ok(id);
        }
    }
}

impl Caller<'_> {
    pub async fn register_callback(&self, call: &mut Call<'_>) -> Outcome {
        let nil = || ExceptionKind::BadParam.because("the callback is nil");
        let callback = self.corba.peer(read_reference(&mut call.args)?.ok_or_else(nil)?)?.reference;
        if !self.principal.is_unrestricted()
            && !self
                .corba
                .broker
                .channel_ids()
                .into_iter()
                .any(|id| self.principal.sees(&self.corba.label_of(id)))
        {
            self.principal.check(Right::Observe, Scope::SERVICE)?;
        }
        let (store, _turn) = (self.corba.broker.store(), self.corba.registering.lock().await);
        let id = unused_id(&store.entries(TABLE).await.map_err(Error::from)?)?;
        let entry = encode(self.principal.user().unwrap_or(""), &callback);
        store.put_entry(TABLE, &id.to_string(), Some(entry)).await.map_err(Error::from)?;
        call.out.u32(id);
        Ok(())
    }

    pub async fn unregister_callback(&self, call: &mut Call<'_>) -> Outcome {
        let (store, id) = (self.corba.broker.store(), call.args.u32()?.to_string());
        let _turn = self.corba.registering.lock().await;
        let entries = store.entries(TABLE).await.map_err(Error::from)?;
        if let Some((owner, _)) =
            entries.iter().find(|(key, _)| *key == id).and_then(|(_, entry)| decode(entry))
        {
            if !self.principal.is_unrestricted() {
                self.principal.check_owner(Some(owner).filter(|owner| !owner.is_empty()))?;
            }
            store.put_entry(TABLE, &id, None).await.map_err(Error::from)?;
        }
        Ok(())
    }
}

impl Corba {
    pub(super) async fn announce_restart(self: Arc<Self>) {
        let entries = match self.broker.store().entries(TABLE).await {
            Ok(entries) => entries,
            Err(cause) => return warn!(%cause, "cannot read the reconnection callbacks"),
        };
        join_all(entries.iter().filter_map(|(id, entry)| Some(self.reconnect(id, decode(entry)?.1)))).await;
    }

    async fn reconnect(&self, id: &str, callback: ObjectRef) {
        let (callback, factory) = (self.client.remote(callback), self.factory());
        for tried in 1.. {
            match timeout(CALL_TIMEOUT, callback.call("reconnect", sole_reference(&factory))).await {
                // A client's own calls fail like this until its ORB drops its connections to the old process.
                Ok(Err(cause))
                    if tried < TRIES
                        && matches!(cause.kind(), ExceptionKind::Transient | ExceptionKind::CommFailure) =>
                {
                    sleep(FIRST_PAUSE * (1 << (tried - 1))).await;
                }
                Ok(Err(cause)) if is_final(&cause) => {
                    return match self.broker.store().put_entry(TABLE, id, None).await {
                        Ok(()) => info!(id, %cause, "reconnection callback dropped"),
                        Err(cause) => warn!(id, %cause, "cannot drop a reconnection callback"),
                    };
                }
                Ok(Err(cause)) => return warn!(id, %cause, "a reconnection callback failed"),
                Err(_) => return warn!(id, "a reconnection callback did not answer in time"),
                Ok(Ok(_)) => return,
            }
        }
    }
}

fn is_final(error: &CallError) -> bool {
    matches!(error, CallError::Unreachable { .. } | CallError::NoAddress)
        || error.kind() == ExceptionKind::ObjectNotExist
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corba::marshal::pack_reference;

    #[test]
    fn a_stored_entry_reads_as_released() {
        let entry = b"\x01\0\0\0\x02al\x01\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\x07\0\0\0\x01\0\0\0x";
        let reference = ObjectRef { type_id: String::new(), profiles: vec![(7, b"x".into())] };
        assert_eq!(encode("al", &pack_reference(&reference)), entry);
        assert_eq!(decode(entry), Some(("al", reference)));
    }

    #[test]
    fn the_registry_takes_only_so_many() {
        let entries: Vec<_> = (0..MAX_CALLBACKS).map(|id| (id.to_string(), Vec::new())).collect();
        assert!(i32::try_from(unused_id(&entries[1..]).unwrap()).unwrap() > 0);
        assert!(matches!(unused_id(&entries), Err(Error::TooMany { limit: 10_000, .. })));
    }
}
