//! The monitor's statistics below a channel: of a consumer admin's queues, and of one consumer's.

use std::collections::HashMap;

use crate::broker::{Inspection, Named, ProxyStatus};
use crate::model::{AdminId, DropReason, Side, Uid};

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
    pub fn find(view: Inspection<'_>, owner: &str, statistic: &str) -> Option<Self> {
        let counts_overflows = statistic == OVERFLOWS;
        let admin = || find_admin(view, owner).filter(|_| counts_overflows || statistic == ADMINS_LENGTH);
        let consumer = || {
            let (admin, id) = owner.rsplit_once('/')?;
            let proxy = view.find_proxy(find_admin(view, admin)?, id.parse().ok()?).ok()??;
            (counts_overflows || statistic == CONSUMERS_LENGTH).then_some(Owner::Consumer(proxy.uid))
        };
        Some(Self { owner: admin().map(Owner::Admin).or_else(consumer)?, counts_overflows })
    }

    pub fn read(&self, view: Inspection<'_>, cleared: &ClearedOverflows) -> u64 {
        let figure = |(uid, status): (Uid, ProxyStatus)| match self.counts_overflows {
            true => overflows(&status).saturating_sub(cleared.get(&uid).copied().unwrap_or(0)),
            false => status.queued,
        };
        self.consumers(view).map(figure).sum()
    }

    pub fn clear(&self, view: Inspection<'_>, cleared: &mut ClearedOverflows) {
        if !self.counts_overflows {
            return;
        }
        cleared.extend(self.consumers(view).map(|(uid, status)| (uid, overflows(&status))));
        // Forgetting the dead is a pass over all, so it waits until they are the majority.
        if cleared.len() as u64 > 2 * view.status().proxies[Side::Consumer as usize] {
            cleared.retain(|&uid, _| view.proxy(uid).is_ok());
        }
    }

    fn consumers(&self, view: Inspection<'_>) -> impl Iterator<Item = (Uid, ProxyStatus)> {
        let uids = match self.owner {
            Owner::Admin(admin) => view.proxies_of(admin).into_iter().flatten().map(|one| one.uid).collect(),
            Owner::Consumer(uid) => vec![uid],
        };
        uids.into_iter().filter_map(move |uid| Some((uid, view.proxy_status(uid).ok()?)))
    }
}

/// Without the channel's path.
pub(super) fn names(view: Inspection<'_>) -> Vec<String> {
    let mut names = Vec::new();
    for admin in view.listed_admins(Side::Consumer) {
        let path = admin_name(admin.name.as_ref(), admin.id);
        names.extend([OVERFLOWS, ADMINS_LENGTH].map(|name| format!("{path}/{name}")));
        for proxy in view.proxies_of(admin.uid).into_iter().flatten() {
            names.extend([CONSUMERS_LENGTH, OVERFLOWS].map(|name| format!("{path}/{}/{name}", proxy.id)));
        }
    }
    names
}

pub(super) fn admin_name(given: Option<&String>, id: AdminId) -> String {
    given.cloned().unwrap_or_else(|| id.to_string())
}

fn find_admin(view: Inspection<'_>, name: &str) -> Option<Uid> {
    let by_id = || view.find_admin(Side::Consumer, name.parse().ok()?);
    view.find_named(Named::Admin, Side::Consumer, name).or_else(by_id)
}

fn overflows(status: &ProxyStatus) -> u64 {
    status.counters.dropped(DropReason::Overflow)
}
