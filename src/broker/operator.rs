//! What an operator does with queued events and dead letters.

use super::errands::within;
use super::{
    Answer, Channel, ClientRequest, Error, Failure, Mapped, Question, Result, Routed, RoutedEvent,
    SessionInfo, Submission, Target,
};
use crate::filter::Subject;
use crate::model::{
    DeadLetter, Event, Flow, Group, HeaderQos, LifeCycle, Position, Side, Storage, StoredEvent, TimeT, Uid,
};

/// How many events a purge drops under one hold of the lock.
const PURGE_STEP: u64 = 32_768;
/// How long an operator waits for a filter in a client's process.
const ASK_PATIENCE: TimeT = TimeT::from_secs(5);

impl Channel {
    /// What a remote filter says of an event that is not being delivered.
    pub async fn ask_filter(&self, question: &Question, event: &Event) -> Result<Answer, Failure> {
        within(ASK_PATIENCE, async { self.broker().peers().await.ask(question, event).await }).await
    }

    /// The event at a position, from memory or from the store. `None` if it is gone.
    pub async fn fetch(&self, position: Position) -> Result<Option<Event>> {
        self.fetch_along(position, &mut Vec::new()).await
    }

    /// The same, for a run of events. `page` keeps what was last read, since dead letters are never cached.
    pub async fn fetch_along(
        &self,
        position: Position,
        page: &mut Vec<StoredEvent>,
    ) -> Result<Option<Event>> {
        let find = |page: &[StoredEvent]| {
            page.iter().find(|one| one.position == position).map(|one| one.event.clone())
        };
        match self.read(|state, _| state.logged(position)) {
            Some(logged) if logged.event.is_none() => {
                if find(page).is_none() {
                    *page = self.read_page(position).await?;
                    // Whoever wants this one is likely to want its neighbours next.
                    self.update(|state, now| state.cache_page(page.clone(), now));
                    self.broker().spill();
                }
                Ok(find(page))
            }
            logged => Ok(logged.and_then(|logged| logged.event)),
        }
    }

    /// Drops what is in a consumer's queue now, and returns how many events that was.
    pub async fn purge(&self, consumer: Uid) -> Result<u64> {
        let queued = self.read(|state, now| state.proxy_status(consumer, now))?.queued;
        let mut purged = 0;
        while purged < queued {
            match self
                .change(|state, now| state.purge(consumer, PURGE_STEP.min(queued - purged), now))
                .await?
            {
                0 => break,
                step => purged += step,
            }
            tokio::task::yield_now().await;
        }
        Ok(purged)
    }

    /// Publishes dead letters again, in the order given, as events of a source of their own, and forgets each
    /// once it is stored. A letter goes to the consumer `to`, or else to the one that missed it. If that one is
    /// gone, it goes to every consumer whose filters pass it. It stops at the first failure.
    pub async fn replay(&self, ids: &[u64], to: Option<Uid>) -> Result<()> {
        if let Some(consumer) = to {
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
        let submission = Submission { storage: Some(Storage::Guaranteed), ..Submission::by(session.proxy()) };
        let mut outcome = Ok(());
        for &id in ids {
            outcome = self.replay_one(id, to, submission).await;
            if outcome.is_err() {
                break;
            }
        }
        let stored = self.change(|state, _| {
            state.checkpoint_now();
            Ok(())
        });
        outcome.and(stored.await).and(session.close().await)
    }

    async fn replay_one(&self, id: u64, to: Option<Uid>, submission: Submission) -> Result<()> {
        let letter =
            self.read(|state, _| state.dead_letters(id).next().filter(|letter| letter.id == id).cloned());
        let DeadLetter { position, consumer, .. } = letter.ok_or(Error::NoSuchDeadLetter(id))?;
        let event = self.fetch(position).await?.ok_or(Error::NoSuchDeadLetter(id))?;
        let mut routed = Routed::default();
        {
            let subject = Subject::new(&event, self.broker().now().utc);
            let targets = match to.or(Some(consumer).filter(|&uid| self.read(|state, _| state.exists(uid)))) {
                Some(consumer) => {
                    routed.targets.push(Target { consumer, mapped: Some(Mapped::default()) });
                    0..1
                }
                None => self.router().route(&subject, &mut routed),
            };
            // Its StopTime may be why it is here.
            let header = HeaderQos { stop: None, ..subject.header_qos() };
            routed.events.push(RoutedEvent {
                event: event.clone(),
                header,
                guaranteed: true,
                targets: Some(targets),
            });
        }
        if routed.targets.is_empty() {
            return Err(Error::NobodyWants(id));
        }
        self.publish_routed(submission, routed).await?;
        self.update(|state, _| state.remove_dead_letter(id)).ok();
        Ok(())
    }
}
