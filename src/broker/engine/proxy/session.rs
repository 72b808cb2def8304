//! One taker of a proxy's work: a native connection, a CORBA pull in progress, or the task that calls a peer.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use super::Proxy;
use super::notices::SourceWatch;
use crate::broker::engine::Effect;
use crate::broker::engine::common::Common;
use crate::broker::engine::queue::QueueItem;
use crate::broker::types::{Result, SessionInfo, within};
use crate::model::{Moment, ProxyKind, Reason, Side, Uid};

const MAX_SESSIONS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SessionKey {
    pub proxy: Uid,
    /// Unique within the channel while the process runs.
    pub id: u64,
}

/// How the engine reaches whoever runs a session.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    /// Notified when the session should look again, also when it has ended.
    pub wake: Notify,
    pub ended: SetOnce<Reason>,
    /// The user who may take the session's client id if it falls silent. Unset for the service's own sessions.
    pub user: OnceLock<Option<String>>,
    /// Another session has been woken for the same events, and has waited longer.
    pub gives_way: AtomicBool,
    pub turn: Mutex<Turn>,
    /// A probe is waiting for a sign of life.
    probing: AtomicBool,
    probing_changed: Notify,
}

/// A session's turn at taking events on a crowded channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Turn {
    #[default]
    Unasked,
    Awaited,
    Given,
}

impl Signal {
    pub fn set_probing(&self, probing: bool) {
        if self.probing.swap(probing, Ordering::AcqRel) != probing {
            self.probing_changed.notify_waiters();
        }
    }

    pub async fn until_probing_is(&self, wanted: bool) {
        loop {
            let changed = self.probing_changed.notified();
            if self.probing.load(Ordering::Acquire) == wanted {
                return;
            }
            changed.await;
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SessionHandle {
    pub key: SessionKey,
    pub signal: Arc<Signal>,
}

#[derive(Debug)]
pub(in crate::broker::engine) struct SessionState {
    pub id: u64,
    pub signal: Arc<Signal>,
    /// Present for a native client.
    pub info: Option<SessionInfo>,
    pub opened: Moment,
    pub last_event: Moment,
    /// It found nothing to do, and wants to be woken for a batch of this size.
    pub waiting_for: Option<u64>,
    pub calling_since: Option<Moment>,
    /// In the order of delivery, each with its source.
    pub in_flight: VecDeque<(QueueItem, Uid)>,
    pub sources: SourceWatch,
    /// Its publisher numbers volatile and guaranteed events in one series.
    pub one_series: bool,
    /// Present once the session has been rewound, or sent a loss notice.
    pub repeats: Option<Box<Repeats>>,
}

/// What a session needs to send things again after a connection has failed.
#[derive(Debug, Default)]
pub(in crate::broker::engine) struct Repeats {
    /// How many of the last events in flight are still to be sent again.
    pub events: usize,
    /// Loss notices that were sent but not confirmed, each with the number of events in flight ahead of it.
    pub losses: VecDeque<(super::Loss, usize)>,
    /// How many of the last of those are still to be sent again.
    pub unsent_losses: usize,
    pub confirmed_losses: u64,
    /// The session outlives its connections.
    pub is_rewound: bool,
}

impl Proxy {
    /// `id` must be above all earlier ones.
    pub fn open_session(&mut self, id: u64, info: Option<SessionInfo>, now: Moment) -> Result<SessionHandle> {
        within("sessions of one client", self.sessions.len(), MAX_SESSIONS)?;
        if let Some(info) = &info {
            self.address = Some(info.address.clone());
        }
        let signal = Arc::new(Signal::default());
        // Most proxies never have a second session.
        self.sessions.reserve_exact(1);
        self.sessions.push(SessionState {
            id,
            signal: signal.clone(),
            info,
            opened: now,
            last_event: now,
            waiting_for: None,
            calling_since: None,
            in_flight: VecDeque::new(),
            sources: SourceWatch::default(),
            one_series: false,
            repeats: None,
        });
        Ok(SessionHandle { key: SessionKey { proxy: self.uid(), id }, signal })
    }

    /// What the session had not acknowledged goes back to the head of the queue.
    pub fn end_session(&mut self, index: usize, reason: Reason, common: &mut Common, now: Moment) {
        // A client that says goodbye with nothing in flight has read its loss notices.
        if reason == Reason::ClientRequest && self.sessions[index].in_flight.is_empty() {
            self.sessions[index].repeats = None;
        }
        self.give_back_all(index, common);
        let session = self.sessions.remove(index);
        self.last_contact = now;
        if self.stored && self.record.kind == ProxyKind::Native(Side::Consumer) {
            common.dirty.progress.insert(self.uid());
        }
        if session.signal.ended.set(reason).is_ok() {
            common.emit(Effect::Wake(session.signal));
        }
    }

    pub fn end_all_sessions(&mut self, reason: Reason, common: &mut Common, now: Moment) {
        for index in (0..self.sessions.len()).rev() {
            self.end_session(index, reason, common, now);
        }
    }
}
