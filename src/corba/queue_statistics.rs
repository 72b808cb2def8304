//! The monitor's statistics below a channel: of a consumer admin's queues, and of one consumer's.

use std::collections::HashMap;

use crate::broker::{ChannelState, Named, ProxyStatus};
use crate::model::{AdminId, DropReason, Now, Side, Uid};

const OVERFLOWS: &str = "QueueOverflows";
/// Both count events, although a channel's QueueSize is in bytes.
const ADMINS_LENGTH: &str = "QueueSize";
const CONSUMERS_LENGTH: &str = "QueueElementCount";

/// Each consumer's count of overflows when it was last cleared.
pub(super) type ClearedOverflows = HashMap<Uid, u64>;

pub(super) struct QueueStatistic {
    owner: Owner,
    counts_overflows: bool,
}

#[derive(Clone, Copy)]
enum Owner {
    Admin(Uid),
    Consumer(Uid),
}

impl QueueStatistic {
    /// `owner` is `ADMIN`, or `ADMIN/PROXY` with the proxy's id.
    pub fn find(state: &ChannelState, owner: &str, statistic: &str) -> Option<Self> {
        let counts_overflows = statistic == OVERFLOWS;
        let admin = || find_admin(state, owner).filter(|_| counts_overflows || statistic == ADMINS_LENGTH);
        let consumer = || {
            let (admin, id) = owner.rsplit_once('/')?;
            let proxy = state.find_proxy(find_admin(state, admin)?, id.parse().ok()?).ok()??;
            (counts_overflows || statistic == CONSUMERS_LENGTH).then_some(Owner::Consumer(proxy.uid))
        };
        Some(Self { owner: admin().map(Owner::Admin).or_else(consumer)?, counts_overflows })
    }

    pub fn read(&self, state: &ChannelState, now: Now, cleared: &ClearedOverflows) -> u64 {
        let figure = |(uid, status): (Uid, ProxyStatus)| match self.counts_overflows {
            true => overflows(&status).saturating_sub(cleared.get(&uid).copied().unwrap_or(0)),
            false => status.queued,
        };
        self.consumers(state, now).map(figure).sum()
    }

    pub fn clear(&self, state: &ChannelState, now: Now, cleared: &mut ClearedOverflows) {
        if !self.counts_overflows {
            return;
        }
        cleared.extend(self.consumers(state, now).map(|(uid, status)| (uid, overflows(&status))));
        // Forgetting the dead is a pass over all, so it waits until they are the majority.
        if cleared.len() as u64 > 2 * state.status(now).proxies[Side::Consumer as usize] {
            cleared.retain(|&uid, _| state.proxy_record(uid).is_ok());
        }
    }

    fn consumers(&self, state: &ChannelState, now: Now) -> impl Iterator<Item = (Uid, ProxyStatus)> {
        let uids = match self.owner {
            Owner::Admin(admin) => state.proxies_of(admin).into_iter().flatten().map(|one| one.uid).collect(),
            Owner::Consumer(uid) => vec![uid],
        };
        uids.into_iter().filter_map(move |uid| Some((uid, state.proxy_status(uid, now).ok()?)))
    }
}

/// Without the channel's path.
pub(super) fn names(state: &ChannelState) -> Vec<String> {
    let mut names = Vec::new();
    for admin in state.listed_admins(Side::Consumer) {
        let path = admin_name(admin.name.as_ref(), admin.id);
        names.extend([OVERFLOWS, ADMINS_LENGTH].map(|name| format!("{path}/{name}")));
        for proxy in state.proxies_of(admin.uid).into_iter().flatten() {
            names.extend([CONSUMERS_LENGTH, OVERFLOWS].map(|name| format!("{path}/{}/{name}", proxy.id)));
        }
    }
    names
}

pub(super) fn admin_name(given: Option<&String>, id: AdminId) -> String {
    given.cloned().unwrap_or_else(|| id.to_string())
}

fn find_admin(state: &ChannelState, name: &str) -> Option<Uid> {
    let by_id = || state.find_admin(Side::Consumer, name.parse().ok()?);
    state.find_named(Named::Admin, Side::Consumer, name).or_else(by_id)
}

fn overflows(status: &ProxyStatus) -> u64 {
    status.counters.dropped(DropReason::Overflow)
}
