//! The figures and lists that TAO's monitor gives, taken from the broker when they are asked for.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Corba;
use super::queue_statistics::{self, ClearedOverflows, QueueStatistic, admin_name};
use crate::broker::{Channel, Failure, Inspection, Named};
use crate::model::{AdminId, DropReason, ProxyId, Side, Uid, Utc};

/// The one statistic whose name has no path.
const FACTORY_NAMES: &str = "FactoryNames";
const OF_FACTORY: [&str; 5] = [
    "ActiveEventChannelCount",
    "ActiveEventChannelNames",
    "CreationTime",
    "InactiveEventChannelCount",
    "InactiveEventChannelNames",
];
const OF_CHANNEL: [&str; 15] = [
    "ConsumerAdminCount",
    "ConsumerAdminNames",
    "ConsumerCount",
    "ConsumerNames",
    "CreationTime",
    "OldestEvent",
    "QueueElementCount",
    "QueueOverflows",
    "QueueSize",
    "SlowestConsumers",
    "SupplierAdminCount",
    "SupplierAdminNames",
    "SupplierCount",
    "SupplierNames",
    "TimedoutConsumerNames",
];
/// Of a channel.
const MAX_NAME_BYTES: usize = 1024;
const TICKS_PER_SECOND: f64 = 1e7;

pub(super) enum Reading {
    Number(f64),
    Names(Vec<String>),
}

/// Where clients have cleared the statistics that accumulate, by channel.
#[derive(Default)]
pub(super) struct Baselines(Mutex<HashMap<Uid, Baseline>>);

#[derive(Default)]
struct Baseline {
    overflows: u64,
    consumer_overflows: ClearedOverflows,
    timeouts_since: Utc,
}

pub(super) enum Statistic<'a> {
    Factory(&'a str),
    Channel(Channel, &'a str),
    Queues(Channel, QueueStatistic),
}

impl Corba {
    pub(super) fn statistic_names(&self) -> Vec<String> {
        let own = OF_FACTORY.map(|name| format!("{}/{name}", self.settings.factory_name));
        let of_channels = self.broker.channels().into_iter().flat_map(|channel| {
            let (path, of_queues) = (self.path_of(&channel), channel.inspect(queue_statistics::names));
            OF_CHANNEL
                .map(String::from)
                .into_iter()
                .chain(of_queues)
                .map(move |name| format!("{path}/{name}"))
        });
        own.into_iter().chain([FACTORY_NAMES.into()]).chain(of_channels).collect()
    }

    pub(super) fn statistic<'a>(&self, name: &'a str) -> Option<Statistic<'a>> {
        let Some((path, statistic)) = name.rsplit_once('/') else {
            return (name == FACTORY_NAMES).then_some(Statistic::Factory(FACTORY_NAMES));
        };
        if path == self.settings.factory_name {
            return OF_FACTORY.contains(&statistic).then_some(Statistic::Factory(statistic));
        }
        if !OF_CHANNEL.contains(&statistic) {
            return None;
        }
        self.channel_at(path).map(|channel| Statistic::Channel(channel, statistic)).or_else(|| {
            let find = |view: Inspection<'_>, owner: &str| QueueStatistic::find(view, owner, statistic);
            self.find_below_channel(path, find).map(|(channel, found)| Statistic::Queues(channel, found))
        })
    }

    /// The channel that `FACTORY/CHANNEL` names.
    pub(super) fn channel_at(&self, path: &str) -> Option<Channel> {
        self.broker.find_channel(path.strip_prefix(&self.settings.factory_name)?.strip_prefix('/')?).ok()
    }

    /// The admin or proxy that `FACTORY/CHANNEL/NAME` names.
    pub(super) fn member_at(&self, path: &str, kind: Named, side: Side) -> Option<(Channel, Uid)> {
        self.find_below_channel(path, |view, wanted| {
            members(view, kind, side).into_iter().find(|(name, _)| name == wanted).map(|(_, uid)| uid)
        })
    }

    /// Tries each reading of `FACTORY/CHANNEL/REST`, as all three may have slashes of their own.
    fn find_below_channel<T>(
        &self,
        path: &str,
        find: impl Fn(Inspection<'_>, &str) -> Option<T>,
    ) -> Option<(Channel, T)> {
        let last_slash = self.settings.factory_name.len() + 1 + MAX_NAME_BYTES;
        path.match_indices('/').take_while(|&(slash, _)| slash <= last_slash).find_map(|(slash, _)| {
            let channel = self.channel_at(&path[..slash])?;
            let found = channel.inspect(|view| find(view, &path[slash + 1..]))?;
            Some((channel, found))
        })
    }

    pub(super) fn read_statistic(&self, statistic: &Statistic<'_>) -> Reading {
        let (names, name) = match statistic {
            Statistic::Factory(FACTORY_NAMES) => {
                return Reading::Names(vec![self.settings.factory_name.clone()]);
            }
            Statistic::Factory("CreationTime") => return Reading::Number(unix_seconds(self.started.0)),
            Statistic::Factory(name) => {
                let is_active = |channel: &Channel| channel.status().proxies != [0, 0];
                let chosen = self
                    .broker
                    .channels()
                    .into_iter()
                    .filter(|one| is_active(one) == name.starts_with("Active"));
                (chosen.map(|channel| self.path_of(&channel)).collect::<Vec<_>>(), name)
            }
            Statistic::Queues(channel, statistic) => {
                let figure = self.with_baseline(channel, |baseline| {
                    channel.inspect(|view| statistic.read(view, &baseline.consumer_overflows))
                });
                return Reading::Number(figure as f64);
            }
            Statistic::Channel(channel, name) => match self.figure(channel, name) {
                Some(figure) => return Reading::Number(figure),
                None => {
                    let path = self.path_of(channel);
                    (self.list(channel, name).iter().map(|member| format!("{path}/{member}")).collect(), name)
                }
            },
        };
        if name.ends_with("Count") { Reading::Number(names.len() as f64) } else { Reading::Names(names) }
    }

    pub(super) fn clear_statistic(&self, statistic: &Statistic<'_>) {
        match statistic {
            Statistic::Channel(channel, "QueueOverflows") => self.move_baseline(channel, |baseline| {
                baseline.overflows = channel.status().counters.dropped(DropReason::Overflow);
            }),
            Statistic::Channel(channel, "TimedoutConsumerNames") => {
                self.move_baseline(channel, |baseline| baseline.timeouts_since = self.broker.now().utc);
            }
            Statistic::Queues(channel, statistic) => self.move_baseline(channel, |baseline| {
                channel.inspect(|view| statistic.clear(view, &mut baseline.consumer_overflows));
            }),
            _ => {}
        }
    }

    fn move_baseline(&self, channel: &Channel, change: impl FnOnce(&mut Baseline)) {
        let mut baselines = self.baselines.0.lock();
        if !baselines.contains_key(&channel.uid()) {
            let live = self.broker.channels().into_iter().map(|channel| channel.uid());
            *baselines = live.filter_map(|uid| baselines.remove_entry(&uid)).collect();
        }
        change(baselines.entry(channel.uid()).or_default());
    }

    fn path_of(&self, channel: &Channel) -> String {
        format!("{}/{}", self.settings.factory_name, channel.label())
    }

    fn with_baseline<T>(&self, channel: &Channel, read: impl FnOnce(&Baseline) -> T) -> T {
        read(self.baselines.0.lock().get(&channel.uid()).unwrap_or(&Baseline::default()))
    }

    /// `None` for a statistic that is a list, or the length of one.
    fn figure(&self, channel: &Channel, name: &str) -> Option<f64> {
        let (status, created, now) =
            channel.inspect(|view| (view.status(), view.channel().created, view.now.utc));
        Some(match name {
            "CreationTime" => unix_seconds(created.0),
            "OldestEvent" => status.oldest.map_or(0.0, |age| unix_seconds(now.0.saturating_sub(age.0))),
            "QueueElementCount" => status.usage.events as f64,
            "QueueSize" => (status.usage.memory as u64).max(status.usage.disk()) as f64,
            "QueueOverflows" => {
                let cleared = self.with_baseline(channel, |baseline| baseline.overflows);
                status.counters.dropped(DropReason::Overflow).saturating_sub(cleared) as f64
            }
            _ => return None,
        })
    }

    fn list(&self, channel: &Channel, name: &str) -> Vec<String> {
        let side = if name.contains("Consumer") { Side::Consumer } else { Side::Supplier };
        let kind = if name.contains("Admin") { Named::Admin } else { Named::Proxy };
        match name {
            "SlowestConsumers" => channel.inspect(slowest_consumers),
            "TimedoutConsumerNames" => self.timed_out_consumers(channel),
            _ => {
                channel.inspect(|view| members(view, kind, side)).into_iter().map(|(name, _)| name).collect()
            }
        }
    }

    fn timed_out_consumers(&self, channel: &Channel) -> Vec<String> {
        let since = self.with_baseline(channel, |baseline| baseline.timeouts_since);
        let timeout = Some(Failure::timeout().name);
        self.broker.teardowns(|teardowns| {
            let timed_out = teardowns
                .iter()
                .filter(|one| one.is_of(channel) && one.at > since && one.last_error == timeout)
                .map(|one| &one.proxy);
            let own = timed_out.filter(|proxy| proxy.kind.side() == Side::Consumer);
            own.map(|proxy| proxy_name(proxy.name.as_ref(), proxy.admin, proxy.proxy)).collect()
        })
    }
}

fn unix_seconds(ticks: u64) -> f64 {
    ticks.saturating_sub(Utc::UNIX_EPOCH.0) as f64 / TICKS_PER_SECOND
}

fn proxy_name(given: Option<&String>, admin: AdminId, id: ProxyId) -> String {
    given.cloned().unwrap_or_else(|| format!("{admin}.{id}"))
}

fn members(view: Inspection<'_>, kind: Named, side: Side) -> Vec<(String, Uid)> {
    let admins = view.listed_admins(side);
    match kind {
        Named::Admin => admins.map(|one| (admin_name(one.name.as_ref(), one.id), one.uid)).collect(),
        Named::Proxy => {
            let proxies = admins.filter_map(|admin| view.proxies_of(admin.uid).ok()).flatten();
            proxies.map(|one| (proxy_name(one.name.as_ref(), one.admin, one.id), one.uid)).collect()
        }
    }
}

/// Those with the longest queue, unless all queues are empty.
fn slowest_consumers(view: Inspection<'_>) -> Vec<String> {
    let backlog = |uid| view.proxy_status(uid).map_or(0, |status| status.queued);
    let consumers = members(view, Named::Proxy, Side::Consumer).into_iter();
    let backlogs: Vec<_> = consumers.map(|(name, uid)| (name, backlog(uid))).collect();
    let longest = backlogs.iter().map(|(_, backlog)| *backlog).max().filter(|&longest| longest > 0);
    backlogs.into_iter().filter(|(_, backlog)| Some(*backlog) == longest).map(|(name, _)| name).collect()
}
