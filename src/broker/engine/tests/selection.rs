//! Routes and announced types, which follow each small change, against the same worked out from scratch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::rig::*;
use crate::filter::{Budget, Subject};
use crate::model::{FilterRef, TypeSet};

const TYPES: [&str; 6] = ["Test/Tick", "Test/T*", "Test/Tock", "A/B", "C/D", "*/*"];
const EXPRESSIONS: [&str; 6] = ["", "$n == 1", "$n > 2", "$n >= 2 and $n < 4", "$n % 2 == 0", "FALSE"];

fn some_types(random: &mut fastrand::Rng) -> Vec<EventType> {
    (0..random.usize(..3)).map(|_| EventType::parse(random.choice(TYPES).unwrap())).collect()
}

struct Site {
    rig: Rig,
    filters: BTreeMap<Uid, Arc<Filter>>,
    /// The admin comes first.
    holders: Vec<Uid>,
    operator: Operator,
}

impl Site {
    fn change(&mut self, random: &mut fastrand::Rng) {
        let (holder, uid) = (*random.choice(&self.holders).unwrap(), Uid(random.u64(1..=3)));
        let ids = Vec::from_iter(self.rig.state.rules(holder).unwrap().filters.keys().copied());
        let mut edited = Filter::clone(&self.filters[&uid]);
        let text =
            ConstraintText { types: some_types(random), ..constraint(random.choice(EXPRESSIONS).unwrap()) };
        let clause = random.choice(edited.clauses()).map(|clause| clause.id);
        let (added, removed) = (some_types(random), some_types(random));
        match (random.u32(..9), random.choice(ids), clause) {
            (0, ..) => drop(
                self.rig.act(|state, _| state.add_filter(holder, Held::Local(self.filters[&uid].clone()))),
            ),
            (1 | 2, Some(id), _) => self.rig.act(|state, _| state.remove_filter(holder, id)).unwrap(),
            (3, _, Some(id)) => edited.modify(&[id], Vec::new()).unwrap(),
            (4, _, Some(id)) => edited.modify(&[], vec![(id, text)]).unwrap(),
            (5, ..) => drop(edited.add(vec![text; random.usize(1..3)]).unwrap()),
            _ => self.rig.act(|state, _| state.change_types(holder, &added, &removed)).unwrap(),
        }
        self.filters.insert(uid, Arc::new(edited));
        self.rig.act(|state, _| state.filter_changed(uid, Some(self.filters[&uid].clone())));
    }

    fn filters_of(&self, holder: Uid) -> Vec<&Filter> {
        let local = |reference: &FilterRef| {
            if let FilterRef::Local(uid) = reference { Some(&*self.filters[uid]) } else { None }
        };
        self.rig.state.rules(holder).unwrap().filters.values().filter_map(local).collect()
    }

    fn passes(&self, consumer: Uid, holds: impl Fn(&Filter) -> bool) -> bool {
        let [admin, own] = [self.holders[0], consumer].map(|holder| {
            let filters = self.filters_of(holder);
            filters.is_empty() || filters.into_iter().any(&holds)
        });
        if self.operator == Operator::And { admin && own } else { admin || own }
    }

    fn wants(&self, consumer: Uid, event: &Event) -> bool {
        let types = &self.rig.state.rules(consumer).unwrap().types;
        (*types == TypeSet::Everything || types.listed().any(|one| one.matches("Test", "Tick")))
            && self.passes(consumer, |filter| {
                filter.first_match(&Subject::new(event, Utc::UNIX_EPOCH)).is_some()
            })
    }

    fn subscribed_types(&self) -> BTreeSet<EventType> {
        let mut all = Vec::new();
        for &holder in &self.holders {
            let types = &self.rig.state.rules(holder).unwrap().types;
            all.extend(types.listed().cloned());
            if holder != self.holders[0] && *types == TypeSet::Everything && self.passes(holder, |_| false) {
                all.push(EventType::wildcard());
            }
            for clause in self.filters_of(holder).into_iter().flat_map(Filter::clauses) {
                all.extend_from_slice(clause.constraint.types());
                all.extend(clause.constraint.types().is_empty().then(EventType::wildcard));
            }
        }
        all.into_iter().map(|one| if one.is_wildcard() { EventType::wildcard() } else { one }).collect()
    }
}

#[test]
fn routes_and_announced_types_follow_any_run_of_single_changes() {
    for (seed, operator) in (0..6).zip([Operator::And, Operator::Or].into_iter().cycle()) {
        let (mut rig, mut random) = (Rig::new(&[]), fastrand::Rng::with_seed(seed));
        let request = NewAdmin { operator, ..NewAdmin::default() };
        let admin = rig.act(|state, now| state.create_admin(Side::Consumer, request, now)).unwrap().0;
        let holders =
            vec![admin, rig.attach_to(admin, PUSH_CONSUMER, &[]), rig.attach_to(admin, PUSH_CONSUMER, &[])];
        let filters = (1..=3).map(|uid| (Uid(uid), filter(uid, None, Vec::new()))).collect();
        let mut site = Site { rig, filters, holders, operator };
        for _ in 0..300 {
            site.change(&mut random);
            let announced = site.rig.state.announced_types(Side::Consumer).cloned();
            assert_eq!(BTreeSet::from_iter(announced), site.subscribed_types());
            for &uid in site.filters.keys() {
                let holds = |&holder: &Uid| site.filters_of(holder).iter().any(|one| one.header.uid == uid);
                assert_eq!(site.rig.state.holds_filter(uid), site.holders.iter().any(holds));
            }
            for event in events(1..=4) {
                let routed = site.rig.route(admin, vec![event.clone()]);
                let wanted = site.holders[1..].iter().copied().filter(|&one| site.wants(one, &event));
                assert_eq!(
                    BTreeSet::from_iter(routed.targets.iter().map(|one| one.consumer)),
                    wanted.collect()
                );
            }
        }
    }
}

#[test]
fn an_event_costs_the_same_among_ten_times_as_many_range_filters() {
    let steps = |consumers: u64| {
        let mut router = Router::default();
        for n in 0..consumers {
            let held =
                Held::Local(filter(1, None, vec![constraint(&format!("$n > {n} and $n < {}", n + 5))]));
            let selector = Selector { own_filters: [(1, held)].into_iter().collect(), ..Selector::default() };
            router.apply((Uid(n), Some((Side::Consumer, Arc::new(selector)))));
        }
        let (budget, event) = (Budget::new(usize::MAX), event_with(50, Vec::new()));
        let subject = Subject::new(&event, Utc::UNIX_EPOCH).within(&budget);
        assert_eq!(router.route(&subject, &mut Routed::default()).len(), 4);
        budget.spent()
    };
    assert_eq!(steps(100), steps(1000));
}

#[test]
fn an_event_costs_the_same_for_a_consumer_with_ten_times_as_many_filters_constraints_or_types() {
    let wants = |n: u32| constraint(&format!("$n == {n}"));
    let selectors = |count: u32| {
        let filters = (0..count).map(|n| (n, Held::Local(filter(1, None, vec![wants(count - n)]))));
        let constraints = Held::Local(filter(1, None, (1..=count).rev().map(wants).collect()));
        let mut types = Subscriptions::default();
        (0..count).for_each(|n| types.add_type(&EventType::new("A", n.to_string())));
        types.add_type(&EventType::new("Test", "Tick"));
        [
            Selector { own_filters: filters.collect(), ..Selector::default() },
            Selector { admin_filters: [(1, constraints)].into_iter().collect(), ..Selector::default() },
            Selector { subscriptions: Some(types), ..Selector::default() },
        ]
    };
    let steps = |selector| {
        let (mut router, budget, event) =
            (Router::default(), Budget::new(usize::MAX), event_with(1, Vec::new()));
        router.apply((Uid(1), Some((Side::Consumer, Arc::new(selector)))));
        let subject = Subject::new(&event, Utc::UNIX_EPOCH).within(&budget);
        assert_eq!(router.route(&subject, &mut Routed::default()).len(), 1);
        budget.spent()
    };
    assert_eq!(selectors(100).map(steps), selectors(1000).map(steps));
}

#[test]
fn a_peer_that_turned_updates_on_before_it_connected_is_told_what_changed_in_between() {
    for (kind, other_kind) in [(PUSH_SUPPLIER, PUSH_CONSUMER), (PUSH_CONSUMER, PUSH_SUPPLIER)] {
        let mut rig = Rig::new(&[]);
        let other = rig.attach(other_kind, &[]);
        let [asked, declined, silent] =
            [(); 3].map(|()| rig.obtain(rig.default_admin(kind.side()), kind, &[]));
        let [old, new, brief] = ["A/Old", "A/New", "A/Brief"].map(|name| vec![EventType::parse(name)]);
        rig.act(|state, _| state.change_types(other, &old, &[])).unwrap();
        for (proxy, updates) in [(asked, true), (declined, true), (declined, false)] {
            assert_eq!(rig.act(|state, _| state.obtain_types(proxy, updates)).unwrap(), old);
        }
        rig.act(|state, _| state.change_types(other, &brief, &old)).unwrap();
        rig.act(|state, _| state.change_types(other, &new, &brief)).unwrap();
        rig.effects.clear();
        for proxy in [asked, declined, silent] {
            rig.act(|state, now| state.connect(proxy, Some(peer("client")), now)).unwrap();
        }
        assert!(matches!(rig.effects[..], [Effect::Update(proxy)] if proxy == asked));
        let update = rig.state.next_update(asked).unwrap();
        assert_eq!((update.added, update.removed), (new, old));
        assert!(rig.state.next_update(asked).is_none());
    }
}

#[test]
fn a_native_consumer_adds_and_removes_one_subscription_at_a_time() {
    let mut rig = Rig::new(&[]);
    let session = rig.open(client(Side::Consumer, "a", Flow::Pull), LifeCycle::DestroyOnDisconnect);
    let consumer = session.unwrap().key.proxy;
    let wanted = [("Test/Tick", "$n == 1"), ("Test/*", "$n == 2"), ("Test/Tick", "$n == 3")]
        .map(|(name, text)| Subscription { event_type: EventType::parse(name), expression: text.into() });
    for (added, removed) in [(0..1, None), (1..2, Some(0)), (2..3, None), (0..0, Some(1))] {
        let added = Subscriptions::compile(&wanted[added]).unwrap();
        rig.act(|state, _| state.change_subscriptions(consumer, &added, removed)).unwrap();
    }
    let kept = &rig.state.proxy_record(consumer).unwrap().client.as_ref().unwrap().subscriptions;
    assert_eq!(*kept, [wanted[0].clone(), wanted[2].clone()]);
    assert_eq!(Vec::from_iter(rig.state.announced_types(Side::Consumer)), [&wanted[0].event_type]);
    let routed = rig.route(consumer, events(1..=4));
    assert_eq!(Vec::from_iter(routed.events.into_iter().map(|one| one.targets.unwrap().len())), [1, 0, 1, 0]);
}
