//! Learns the event types of a filter in another process, so that suppliers can be told of them.
//! Many filters cannot say; they filter all the same.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Corba;
use super::dispatch::{Caller, Outcome, Target};
use super::faults::no_such_operation;
use super::interface::Interface;
use super::key::Object;
use super::marshal::{read_event_types, read_type_changes, sole_reference};
use super::peers::call;
use crate::broker::{Channel, Error};
use crate::cdr::{self, Reader, Writer};
use crate::model::{EventType, ObjectRef, Uid};
use crate::orb::{Call, Remote};

const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Holders do not report that they let go of a filter, so they are asked this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The fewest bytes that a `ConstraintInfo` takes: a list of types, an expression and an id.
const MIN_INFO_BYTES: usize = 12;

/// A remote filter, as an admin or a proxy holds it under `id`.
struct Watch {
    channel: Channel,
    holder: Uid,
    id: u32,
    filter: Remote,
}

impl Corba {
    pub(super) fn watch_filter(&self, holder: &Target, id: u32, filter: ObjectRef) {
        let (channel, uid) = (holder.channel.clone(), holder.uid);
        let watcher =
            self.reference(Object { interface: Interface::FilterWatcher(id), channel: channel.id(), uid });
        self.broker
            .spawn(Watch { channel, holder: uid, id, filter: self.client.remote(filter) }.run(watcher));
    }
}

impl Caller<'_> {
    /// The callback that a [`Watch`] attaches. Only the filter has its key, so it takes no right.
    pub async fn filter_watcher(&self, holder: &Target, id: u32, call: &mut Call<'_>) -> Outcome {
        if call.operation != "subscription_change" {
            return Err(no_such_operation());
        }
        let (added, removed) = read_type_changes(&mut call.args)?;
        Ok(holder.channel.administer().note_filter_types(holder.uid, id, &added, &removed).await?)
    }
}

impl Watch {
    async fn run(self, watcher: ObjectRef) {
        let callback = self.ask("attach_callback", sole_reference(&watcher), |result| result.u32()).await;
        if let Some(types) = self.ask("get_all_constraints", |_| Ok(()), read_constraint_types).await {
            self.channel.administer().note_filter_types(self.holder, self.id, &types, &[]).await.ok();
        }
        let Some(callback) = callback else { return };
        loop {
            sleep(CHECK_INTERVAL).await;
            if self.has_moved() {
                return;
            } else if !self.is_held() {
                break;
            }
        }
        let argument = |out: &mut Writer| {
            out.u32(callback);
            Ok(())
        };
        self.ask("detach_callback", argument, |_| Ok(())).await;
    }

    /// The callback then stays attached, for the next process that has the channel.
    fn has_moved(&self) -> bool {
        let broker = self.channel.broker();
        broker.is_draining()
            || matches!(broker.channel(self.channel.id()), Err(Error::Elsewhere(_) | Error::Moving))
    }

    fn is_held(&self) -> bool {
        // Not `self.channel`, which is stale if the channel has left this node and come back.
        self.channel.broker().channel(self.channel.id()).is_ok_and(|channel| {
            channel.inspect(|view| {
                view.rules(self.holder).is_ok_and(|rules| rules.filters.contains_key(&self.id))
            })
        })
    }

    async fn ask<T>(
        &self,
        operation: &str,
        arguments: impl FnMut(&mut Writer) -> cdr::Result<()> + Send,
        result: impl FnOnce(&mut Reader<'_>) -> cdr::Result<T>,
    ) -> Option<T> {
        Box::pin(timeout(CALL_TIMEOUT, call(&self.filter, operation, arguments, result))).await.ok()?.ok()
    }
}

/// The event types in a `ConstraintInfoSeq`.
fn read_constraint_types(input: &mut Reader<'_>) -> cdr::Result<Vec<EventType>> {
    let lists = input.sequence(MIN_INFO_BYTES, |input| {
        let (types, _expression, _id) = (read_event_types(input)?, input.octets()?, input.u32()?);
        Ok::<_, cdr::Error>(if types.is_empty() { vec![EventType::wildcard()] } else { types })
    });
    Ok(lists?.concat())
}
