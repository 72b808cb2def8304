//! Sends dead letters again.

use std::collections::BTreeSet;
use std::time::Duration;

use super::engine::{Pressure, Submission};
use super::routing::{Destination, Mapped, Routed, RoutedEvent};
use super::{Channel, ClientRequest, Error, Loaded, Result, SessionInfo};
use crate::filter::Subject;
use crate::model::{Flow, Group, HeaderQos, LifeCycle, Side, Storage, Uid};

/// The letters of one commit end with the one that takes them over this size.
const BATCH_BYTES: usize = 1 << 20;

/// Who is to get replayed letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recipient {
    /// The consumer that missed each, or the one that has its client id now.
    Addressee,
    Consumer(Uid),
    /// Every consumer whose filters pass it.
    Everybody,
}

/// What became of the letters of a replay. All but the replayed ones are still there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Replayed {
    pub replayed: u64,
    pub no_consumer: u64,
    /// A queue, the channel or its share of the disk is full.
    pub no_room: u64,
    pub unreadable: u64,
}

impl Channel {
    /// Publishes dead letters again, in the order given, as events of a source of their own, and forgets each
    /// once it is stored. No other event is discarded for them.
    pub async fn replay(&self, ids: &[u64], to: Recipient) -> Result<Replayed> {
        if let Recipient::Consumer(consumer) = to {
            let record = self
                .read(|state, _| state.proxy_record(consumer).map(|one| (one.kind.side(), one.connected)))?;
            (record == (Side::Consumer, true)).then_some(()).ok_or(Error::NotConnected)?;
        }
        let info =
            SessionInfo { service: "admin".into(), address: "replay".into(), flow: Flow::Push, token: None };
        let request = ClientRequest {
            // Consumers see it as the name of the source. Several replays may run at once.
            name: Some(format!("replay#{:x}", self.broker().now().utc.0)),
            application: Some("dead letter replay".into()),
            ..ClientRequest::new(Side::Supplier, info)
        };
        let group = Group::open(Group::TRANSIENT, LifeCycle::DestroyOnDisconnect);
        let session =
            self.session(self.update(|state, now| state.open_client(request, &group, None, now))?.0);
        let outcome = self.replay_as(session.proxy(), ids, to).await;
        let stored = self.change(|state, _| {
            state.checkpoint_now();
            Ok(())
        });
        stored.await.and(session.close().await).and(outcome)
    }

    async fn replay_as(&self, supplier: Uid, ids: &[u64], to: Recipient) -> Result<Replayed> {
        let submission = Submission { storage: Some(Storage::Guaranteed), ..Submission::by(supplier) };
        let (mut done, mut loaded, mut seen) = (Replayed::default(), Loaded::new(), BTreeSet::new());
        let mut ids = ids.iter().copied().filter(|&id| seen.insert(id)).collect::<Vec<_>>().into_iter();
        while ids.len() > 0 {
            let (mut routed, mut letters, mut bytes) = (Routed::default(), Vec::new(), 0);
            while bytes < BATCH_BYTES
                && let Some(id) = ids.next()
            {
                match self.address(id, to, &mut loaded, &mut routed).await? {
                    Some(event) if event.targets.as_ref().is_some_and(|list| list.is_empty()) => {
                        done.no_consumer += 1
                    }
                    Some(event) => {
                        bytes += event.event.size();
                        routed.events.push(event);
                        letters.push(id);
                    }
                    None => done.unreadable += 1,
                }
            }
            let (offered, pressure) = (letters.len(), Pressure { replaying: true, ..self.pressure() });
            let published = self.change_and_wait(Duration::ZERO, |state, now| {
                routed.check()?;
                state.keep_those_that_fit(&mut letters, &mut routed, pressure);
                state.publish(submission, routed, pressure, now)
            });
            published.await?;
            self.update(|state, _| letters.iter().for_each(|&id| drop(state.remove_dead_letter(id))));
            done.replayed += letters.len() as u64;
            done.no_room += (offered - letters.len()) as u64;
        }
        Ok(done)
    }

    /// Lists a letter's consumers in the batch's targets. `None` if its event is gone.
    async fn address(
        &self,
        id: u64,
        to: Recipient,
        loaded: &mut Loaded,
        routed: &mut Routed,
    ) -> Result<Option<RoutedEvent>> {
        let Some(letter) = self.read(|state, _| state.dead_letter(id)) else { return Ok(None) };
        let Some(event) = self.fetch_along(letter.position, loaded).await? else { return Ok(None) };
        let mut only = |consumer: Option<Uid>| {
            let first = routed.targets.len();
            routed
                .targets
                .extend(consumer.map(|consumer| Destination { consumer, mapped: Some(Mapped::default()) }));
            first..routed.targets.len()
        };
        let targets = match to {
            Recipient::Addressee => only(self.read(|state, _| state.addressee(&letter))),
            Recipient::Consumer(consumer) => only(Some(consumer)),
            Recipient::Everybody => self
                .broker()
                .run_filters(&event, |subject: Subject<'_>| self.router().route(&subject, routed)),
        };
        // Its StopTime may be why it is here.
        let header = HeaderQos { stop: None, ..crate::cdr::header_qos(&event) };
        Ok(Some(RoutedEvent { targets: Some(targets), ..RoutedEvent::new(event, header, true) }))
    }
}
