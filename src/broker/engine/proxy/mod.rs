//! One client of any protocol: a consumer with its queue, or a source of events.

mod catch_up;
mod consumer;
mod contact;
mod delivery;
mod filter_outage;
mod notices;
mod schedule;
mod session;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) use self::catch_up::{CatchUp, PAST_PRIORITY};
pub(super) use self::consumer::{Consumer, Outcome};
pub(super) use self::contact::{Call, Outage};
pub(crate) use self::delivery::Take;
pub(super) use self::session::SessionState;
pub(crate) use self::session::{SessionHandle, SessionKey, Signal, Turn};
use super::common::Common;
use super::timers::Timer;
use crate::broker::types::{Counters, Error, ProxyLabel, Result};
use crate::model::{EventType, Loss, Marks, Moment, ProxyRecord, Qos, QosName, Side, Source, Uid};

#[derive(Debug)]
pub(super) struct Proxy {
    pub record: ProxyRecord,
    pub admin: Uid,
    /// It comes back after a restart.
    pub stored: bool,
    /// Empty on the suppliers' side.
    pub consumer: Consumer,
    /// Present on the suppliers' side.
    pub supplier: Option<Supplier>,
    pub sessions: Vec<SessionState>,
    pub counters: Counters,
    pub address: Option<Arc<str>>,
    /// When it last took in or handed out an event, or else began.
    pub last_event: Moment,
    /// When its peer was last heard from, or its last session ended.
    pub last_contact: Moment,
    pub outage: Option<Outage>,
    /// A consumer's remote filter cannot be asked.
    pub filter_outage: Option<Outage>,
    pub pinging: bool,
    /// Since its peer was last heard from.
    pub failed_pings: u8,
    /// Its part in the channel's set of offered or subscribed types.
    pub announced: BTreeSet<EventType>,
    /// What its peer has yet to be told, `true` for an addition. `Some` while a task is telling it.
    pub untold: Option<BTreeMap<EventType, bool>>,
    pub timer: Timer,
}

#[derive(Debug)]
pub(super) struct Supplier {
    pub source: Arc<Source>,
    /// The number of its latest event.
    pub sequence: u64,
    pub marks: Marks,
    /// Batches that await a commit, by [`crate::model::Storage`].
    pub unsynced: [u32; 2],
    /// A pull supplier's last answer was empty, and came then.
    pub resting_since: Option<Moment>,
}

impl Proxy {
    pub fn new(record: ProxyRecord, admin: Uid, now: Moment) -> Self {
        let supplier = (record.kind.side() == Side::Supplier).then(|| {
            let name = record.name.clone().unwrap_or_else(|| format!("proxy-{}.{}", record.admin, record.id));
            let source = Arc::new(Source { uid: record.uid, name });
            Supplier { source, sequence: 0, marks: Marks::default(), unsynced: [0; 2], resting_since: None }
        });
        Self {
            address: record.peer.as_ref().map(|peer| peer.address.clone()),
            record,
            admin,
            stored: false,
            consumer: Consumer::default(),
            supplier,
            sessions: Vec::new(),
            counters: Counters::default(),
            last_event: now,
            last_contact: now,
            outage: None,
            filter_outage: None,
            pinging: false,
            failed_pings: 0,
            announced: BTreeSet::new(),
            untold: None,
            timer: Timer::default(),
        }
    }

    pub fn uid(&self) -> Uid {
        self.record.uid
    }

    pub fn side(&self) -> Side {
        self.record.kind.side()
    }

    pub fn qos(&self) -> &Qos {
        &self.record.rules.qos
    }

    pub fn is_persistent(&self) -> bool {
        self.qos().is_on(QosName::ConnectionReliability)
    }

    pub fn label(&self, common: &Common) -> ProxyLabel {
        ProxyLabel {
            channel: common.id,
            admin: self.record.admin,
            proxy: self.record.id,
            uid: self.uid(),
            kind: self.record.kind,
            name: self.record.name.clone(),
            peer: self.address.clone(),
        }
    }

    /// To be called after a change to `record`.
    pub fn save(&self, common: &mut Common) {
        if self.stored {
            common.store(self.uid());
        }
    }

    pub fn session_index(&self, id: u64) -> Result<usize> {
        self.sessions.binary_search_by_key(&id, |session| session.id).map_err(|_| Error::Gone)
    }

    pub fn in_flight(&self) -> u64 {
        self.sessions.iter().map(|session| session.in_flight.len() as u64).sum()
    }
}
