//! All that a seed decides: the services, the clients, and what goes wrong when.

use std::time::Duration;

use fastrand::Rng;

use super::actors::{CONSUMERS, PUBLISHERS, Role};

/// By now the first clients have subscribed and the bridge is connected.
const WARM_UP: Duration = Duration::from_secs(2);
/// By then a failed commit has been tried again.
const RETRY: Duration = Duration::from_millis(500);
/// The events are of these colours, and a filter passes all but one.
pub(super) const COLOURS: u8 = 3;
/// A publisher's event with this number clears its key.
pub(super) const CLEARING: usize = 4;

#[derive(Debug)]
pub(super) struct Plan {
    pub seed: u64,
    /// The first declares the bridge, if there are two.
    pub sites: Vec<Site>,
    pub direction: &'static str,
    pub clients: Vec<Client>,
    pub faults: Vec<(Duration, Fault)>,
    pub max_latency_ms: u64,
}

#[derive(Debug)]
pub(super) struct Site {
    pub host: &'static str,
    pub is_persistent: bool,
    /// Its channel keeps history, and state by publisher and colour.
    pub remembers: bool,
}

#[derive(Debug)]
pub(super) struct Client {
    /// Also the name of its host.
    pub name: String,
    pub role: &'static Role,
    pub site: usize,
    pub start: Duration,
    /// It has a client id, or a persistent proxy.
    pub is_durable: bool,
    /// A consumer's StartFrom.
    pub from: Option<&'static str>,
    /// The colour that a consumer does not want.
    pub unwanted: Option<u8>,
    /// Where its filter runs, if its protocol allows a remote one.
    pub filter_host: Option<String>,
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub at: Duration,
    pub colour: u8,
    /// Its publisher opts out of the channel's reliability.
    pub is_volatile: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Fault {
    /// Connections break, and new ones are refused for a time.
    Cut(Between, Duration),
    /// No byte moves for a time.
    Hang(Between, Duration),
    Store(usize, StoreFault, Duration),
    Stop {
        site: usize,
        is_crash: bool,
        downtime: Duration,
    },
    /// An operator empties the queue of the client with this id.
    Purge(usize, String),
    /// An operator ends its sessions.
    Disconnect(usize, String),
}

/// A host, and one other or all others.
#[derive(Clone, Debug)]
pub(super) struct Between(pub String, pub Option<String>);

#[derive(Clone, Copy, Debug)]
pub(super) enum StoreFault {
    FailsToWrite,
    FailsToSync,
    FailsToRead,
    Stalls,
}

pub(super) const BRIDGE_CLIENT: &str = "bridge:link";

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// From a blip to longer than any default timeout.
fn outage(random: &mut Rng) -> Duration {
    let longest = pick(random, &[1, 50, 50, 3_000, 3_000, 15_000, 100_000]);
    Duration::from_millis(random.u64(..longest))
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let hosts = &["near", "far"][..pick(random, &[1, 1, 2])];
        let remembers = random.u8(..3) == 0;
        let mut plan = Self {
            seed,
            sites: hosts
                .iter()
                .map(|&host| Site { host, is_persistent: random.u8(..5) > 0, remembers })
                .collect(),
            direction: pick(random, &["both", "both", "both", "in", "out"]),
            clients: Vec::new(),
            faults: Vec::new(),
            max_latency_ms: pick(random, &[1, 3, 20]),
        };
        // Events and faults crowd around a few moments, so that they meet.
        let moments: Vec<u64> = (0..random.usize(1..4)).map(|_| random.u64(..8_000)).collect();
        let spread = 12 * plan.max_latency_ms;
        let time = |random: &mut Rng| {
            let offset = if random.u8(..5) > 0 { random.u64(..spread) } else { random.u64(..5_000) };
            WARM_UP + Duration::from_millis(pick(random, &moments) + offset)
        };
        for _ in 0..random.usize(1..4) {
            let volatile_share = pick(random, &[0, 0, 3, 10]);
            let event = |random: &mut Rng| Event {
                at: time(random),
                colour: random.u8(..COLOURS),
                is_volatile: random.u8(..10) < volatile_share,
            };
            let mut events: Vec<_> = (0..random.usize(1..12)).map(|_| event(random)).collect();
            events.sort_by_key(|event| event.at);
            let client = plan.new_client(random, PUBLISHERS);
            plan.clients.push(Client { events, ..client });
        }
        for _ in 0..random.usize(1..4) {
            let from =
                pick(random, &[None, Some("oldest"), Some("oldest"), Some("state")]).filter(|_| remembers);
            let start = if from.is_some() || random.u8(..6) == 0 { time(random) } else { Duration::ZERO };
            let unwanted = random.bool().then(|| random.u8(..COLOURS));
            let client = plan.new_client(random, CONSUMERS);
            plan.clients.push(Client { start, from, unwanted, ..client });
        }
        plan.faults = (0..random.usize(..6)).map(|_| (time(random), plan.new_fault(random))).collect();
        plan
    }

    fn new_client(&self, random: &mut Rng, roles: &'static [Role]) -> Client {
        let site = random.usize(..self.sites.len());
        let possible = roles.iter().filter(|role| self.sites[site].is_persistent || !role.is_webhook);
        let role = pick(random, &Vec::from_iter(possible));
        let name = format!("{}-{}", role.name, self.clients.len());
        Client {
            filter_host: (role.is_corba && random.u8(..3) == 0).then(|| format!("filter-of-{name}")),
            name,
            role,
            site,
            start: Duration::ZERO,
            is_durable: self.sites[site].is_persistent && (role.is_webhook || random.u8(..3) > 0),
            from: None,
            unwanted: None,
            events: Vec::new(),
        }
    }

    fn new_fault(&self, random: &mut Rng) -> Fault {
        use StoreFault::{FailsToRead, FailsToSync, FailsToWrite, Stalls};
        let (site, client) =
            (random.usize(..self.sites.len()), &self.clients[random.usize(..self.clients.len())]);
        let is_on_bridge = self.sites.len() > 1 && random.u8(..3) == 0;
        let between = match random.u8(..4) {
            _ if is_on_bridge => Between(self.sites[0].host.into(), Some(self.sites[1].host.into())),
            0 => Between(self.sites[site].host.into(), None),
            1 => Between(client.name.clone(), None),
            _ => Between(client.filter_host.as_ref().unwrap_or(&client.name).clone(), None),
        };
        let (home, id) = if is_on_bridge { (0, BRIDGE_CLIENT) } else { (client.site, &*client.name) };
        match random.u8(..14) {
            0..3 => Fault::Cut(between, outage(random)),
            3..5 => Fault::Hang(between, outage(random)),
            5..8 => Fault::Store(
                site,
                pick(random, &[FailsToWrite, FailsToSync, FailsToRead, Stalls]),
                outage(random),
            ),
            8..12 => Fault::Stop { site, is_crash: random.u8(..3) > 0, downtime: outage(random) },
            // To disconnect a webhook is to destroy it.
            12 if !client.role.is_webhook => Fault::Disconnect(home, id.into()),
            _ => Fault::Purge(home, id.into()),
        }
    }

    /// Whether the events of one site are meant to reach the other.
    pub fn joins(&self, from: usize, to: usize) -> bool {
        from == to || self.direction != if from == 0 { "in" } else { "out" }
    }

    /// Nothing can then have recorded that a consumer was being sent events.
    pub fn stops_while_unable_to_write(&self, site: usize) -> bool {
        let outages = self.faults.iter().filter_map(|(at, fault)| match *fault {
            Fault::Store(own, StoreFault::FailsToWrite, lasts) if own == site => {
                Some(*at..*at + lasts + RETRY)
            }
            _ => None,
        });
        let stops = self
            .faults
            .iter()
            .filter(|(_, fault)| matches!(fault, Fault::Stop { site: own, .. } if *own == site));
        outages.into_iter().any(|outage| stops.clone().any(|(at, _)| outage.contains(at)))
    }

    pub fn has_fault(&self, is_wanted: impl Fn(&Fault) -> bool) -> bool {
        self.faults.iter().any(|(_, fault)| is_wanted(fault))
    }
}
