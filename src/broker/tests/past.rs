//! History and current state: keeping them, reading them, and starting a consumer from them.

use super::*;
use crate::broker::{PastRange, Session};
use crate::cdr::StructuredEvent;

const HISTORY: &str = "HistoryDuration=1day";
const STATE: &str = "StateKey=$key; StateClear=$level == 0";
const BOTH: &str = "HistoryDuration=1day; StateKey=$key; StateClear=$level == 0";

fn typed(list: &str) -> Vec<Setting> {
    let pairs = list.split("; ").filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| Setting::parse(name, value).unwrap()).collect()
}

fn alarm_with(number: u64, key: u64, level: u64, header: Vec<Property>) -> Event {
    let data = vec![Property::new("n", number), Property::new("key", key), Property::new("level", level)];
    let (event_type, name) = (EventType::new("Test", "Alarm"), number.to_string());
    StructuredEvent { event_type, name, header, data, body: Any::NULL }.encode().unwrap()
}

fn alarm(number: u64, key: u64, level: u64) -> Event {
    alarm_with(number, key, level, Vec::new())
}

fn volatile(number: u64) -> Event {
    event_with(number, vec![Property::new(EventReliability.name(), 0_i16)])
}

/// A stage whose channel remembers, with a supplier.
struct Site {
    stage: Stage,
    store: Store,
    options: Options,
    supplier: Uid,
}

impl Site {
    async fn new(qos: &str) -> Self {
        Self::with(Options::default(), DURABLE, qos).await
    }

    async fn with(options: Options, reliability: &[(QosName, i128)], qos: &str) -> Self {
        let store = Store::in_memory();
        let stage = Stage::on(store.clone(), options.clone(), reliability).await;
        let supplier = stage.attach("supplier", PUSH_SUPPLIER, &[]).await;
        let site = Self { stage, store, options, supplier };
        site.set(qos).await.unwrap();
        site
    }

    async fn set(&self, qos: &str) -> Result<()> {
        self.stage.channel.administer().set_qos(self.stage.channel.uid(), &typed(qos)).await
    }

    async fn crash(&mut self) {
        self.stage.broker.release();
        self.stage = Stage::on(self.store.clone(), self.options.clone(), &[]).await;
    }

    async fn publish(&self, events: impl IntoIterator<Item = Event>) {
        for batch in Vec::from_iter(events).chunks(100) {
            self.stage.channel.publish(Submission::by(self.supplier), batch.to_vec()).await.unwrap();
        }
    }

    /// A push consumer that is called one event at a time.
    async fn consumer(&self, name: &str, qos: &str) -> Uid {
        let admin = self.stage.channel.inspect(|view| view.find_admin(Side::Consumer, 0)).unwrap();
        let request = NewProxy { qos: typed(qos), ..NewProxy::of(PUSH_CONSUMER) };
        let (uid, _) = self.stage.channel.administer().create_proxy(admin, request).await.unwrap();
        self.stage.channel.change(|state, now| state.connect(uid, Some(peer(name)), now)).await.unwrap();
        uid
    }

    async fn session(&self, name: &str, qos: &str) -> Result<Session> {
        let request = ClientRequest { qos: typed(qos), ..client(Side::Consumer, name, Flow::Push) };
        Ok(self.stage.channel.open_client(request, Group::DURABLE, Some(&all_types())).await?.0)
    }

    fn reader(&self, filter: &str) -> crate::broker::PastReader {
        let wanted = [Subscription { event_type: EventType::wildcard(), expression: filter.into() }];
        self.stage.channel.past_reader(&Group::open("", LifeCycle::DestroyOnDisconnect), &wanted).unwrap()
    }

    /// The events of a range, and whether a part of it is said to be missing.
    async fn read_range(&self, range: PastRange) -> Result<(Vec<Delivery>, bool)> {
        let (reader, mut after, mut all, mut is_incomplete) = (self.reader(""), None, Vec::new(), false);
        loop {
            let batch = reader.read(range, after, 77).await?;
            all.extend(batch.events);
            (after, is_incomplete) = (batch.next, is_incomplete || batch.is_incomplete);
            if after.is_none() {
                return Ok((all, is_incomplete));
            }
        }
    }

    async fn read(&self, from: &str, until: &str) -> (Vec<u64>, bool) {
        let (events, is_incomplete) = self.read_range(range(from, until)).await.unwrap();
        (numbers(&events), is_incomplete)
    }

    async fn history(&self) -> Vec<u64> {
        self.read("oldest", "now").await.0
    }

    async fn state(&self) -> Vec<u64> {
        self.read("state", "now").await.0
    }
}

fn range(from: &str, until: &str) -> PastRange {
    PastRange { from: from.parse().unwrap(), until: until.parse().unwrap() }
}

/// Takes and acknowledges up to `most` events. Also gives the reasons of the loss notices.
async fn take(session: &Session, most: usize) -> (Vec<u64>, Vec<DropReason>) {
    let (mut batch, mut events, mut losses) = (Batch::default(), Vec::new(), Vec::new());
    while events.len() < most {
        let demand = Demand { events: Some((most - events.len()).min(100)), ..EVERYTHING };
        if !session.try_take(demand, &mut batch).await.unwrap() {
            break;
        }
        events.extend(numbers(&batch.events));
        losses.extend(batch.losses.iter().map(|loss| loss.reason));
        session.acknowledge_all().unwrap();
    }
    (events, losses)
}

fn all(numbers: std::ops::Range<u64>) -> Vec<u64> {
    numbers.collect()
}

#[tokio::test(start_paused = true)]
async fn history_keeps_what_nobody_wanted_with_its_times_and_positions_across_a_crash() {
    let mut site = Site::new(HISTORY).await;
    for first in (0..900).step_by(300) {
        site.publish(events(first..first + 300)).await;
        pass(60_000).await;
    }
    assert_eq!(site.read("150s", "90s").await, (all(300..600), false));
    let stamps = async |site: &Site| {
        let (events, _) = site.read_range(range("oldest", "now")).await.unwrap();
        Vec::from_iter(events.iter().map(|one| (one.position, one.arrival, number_of(&one.event))))
    };
    let before = stamps(&site).await;
    site.crash().await;
    assert_eq!((stamps(&site).await, before.len()), (before.clone(), 900));
    let (first, last) = (before[450].0.to_string(), before[459].0.to_string());
    assert_eq!(site.read(&first, &last).await, (all(450..460), false));
    site.publish(events([900])).await;
    assert!(stamps(&site).await[900].0 > before[899].0);
}

#[tokio::test(start_paused = true)]
async fn history_ends_at_either_bound_and_a_reader_is_told() {
    let site = Site::new("HistoryDuration=10m").await;
    site.publish(events(0..300)).await;
    pass(400_000).await;
    site.publish(events(300..600)).await;
    pass(400_000).await;
    assert_eq!(site.read("oldest", "now").await, (all(300..600), false));
    assert_eq!(site.read("1h", "now").await, (all(300..600), true));
    assert_eq!(site.read("9m", "now").await, (all(300..600), false));
    pass(400_000).await;
    assert_eq!(site.stage.channel.status().usage, Usage::default());

    let size = event_with(1000, Vec::new()).size();
    site.set(&format!("HistorySize={}", 500 * size)).await.unwrap();
    site.publish(events(1000..3000)).await;
    assert_eq!(site.history().await, all(2500..3000));
    site.set("HistoryDuration=0; HistorySize=0").await.unwrap();
    pass(5000).await;
    assert_eq!(site.stage.channel.status().usage, Usage::default());
}

#[tokio::test(start_paused = true)]
async fn asking_a_channel_that_keeps_nothing_names_the_property() {
    let site = Site::new("").await;
    for (from, property) in [("oldest", "HistoryDuration"), ("15m", "HistorySize"), ("state", "StateKey")] {
        let reading = site.read_range(range(from, "now")).await.err().unwrap().to_string();
        let starting = site.session("late", &format!("StartFrom={from}")).await.err().unwrap().to_string();
        assert!(reading.contains(property) && starting.contains(property), "{reading}; {starting}");
    }
    for bad in ["StateKey=$a $b", "StateClear=$a =="] {
        assert!(site.set(bad).await.unwrap_err().to_string().starts_with(&bad[..8]));
    }
}

#[tokio::test(start_paused = true)]
async fn state_is_the_newest_event_of_each_key_until_it_is_cleared_or_expires() {
    let mut site = Site::new(STATE).await;
    let short_lived = alarm_with(5, 4, 1, vec![Property::new(Timeout.name(), (5000 * MS) as u64)]);
    site.publish([alarm(0, 1, 1), alarm(1, 2, 1), alarm(2, 3, 1), alarm(3, 1, 2), alarm(4, 2, 0)]).await;
    site.publish([short_lived, event_with(6, Vec::new())]).await;
    let PastStatus { keys, keyless, .. } = site.stage.channel.status().past;
    assert_eq!((site.state().await, keys, keyless), (vec![2, 3, 5], 3, 1));
    pass(6000).await;
    assert_eq!(site.state().await, [2, 3]);
    site.publish([alarm(7, 3, 0), alarm(8, 9, 1)]).await;
    for _ in 0..2 {
        site.crash().await;
        assert_eq!(site.state().await, [3, 8]);
        pass(3000).await;
    }
    site.set("StateKey=$n").await.unwrap();
    assert_eq!(site.state().await, [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_never_changes_pins_only_its_own_event() {
    let site = Site::new(STATE).await;
    site.publish((0..5000).map(|n| alarm(n, if n % 250 == 0 { n + 1 } else { 0 }, 1))).await;
    // The newest page is rewritten once it is complete.
    site.publish((0..120).map(|n| alarm(n, 0, 1))).await;
    pass(5000).await;
    let stored = site.store.check(drop).await.unwrap().0.events;
    assert_eq!((site.state().await.len(), stored), (21, 21));
}

#[tokio::test(start_paused = true)]
async fn a_late_consumer_gets_the_past_and_then_live_events_whatever_its_queue_limit() {
    for qos in ["StartFrom=oldest", "StartFrom=oldest; MaxEventsPerConsumer=3"] {
        let site = Site::new(HISTORY).await;
        site.publish(events(0..1000)).await;
        site.stage.cast.with("late", |script| script.delay = Duration::from_millis(1));
        let consumer = site.consumer("late", qos).await;
        for number in 1000..1600 {
            site.publish(events([number])).await;
            pass(5).await;
        }
        assert_eq!(site.stage.cast.events("late"), all(0..1600), "{qos}");
        let status = site.stage.status(consumer);
        assert_eq!((status.is_catching_up, status.counters.lost()), (false, 0));
        assert_eq!(site.stage.channel.status().usage.events, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_consumer_inherits_its_start_and_may_add_a_filter_after_connecting() {
    let site = Site::new(&format!("{STATE}; StartFrom=state")).await;
    site.publish((0..20).map(|n| alarm(n, n % 10, 1 + n % 2))).await;
    let consumer = site.consumer("screen", "").await;
    pass(100).await;
    let wanted = Held::Local(filter(1, None, vec![constraint("$level == 2")]));
    site.stage.channel.change(|state, _| state.add_filter(consumer, wanted)).await.unwrap();
    site.publish([alarm(20, 1, 2), alarm(21, 2, 1)]).await;
    pass(1000).await;
    assert_eq!(site.stage.cast.events("screen"), [13, 15, 17, 19, 20]);
}

#[tokio::test(start_paused = true)]
async fn the_past_goes_through_a_remote_filter() {
    let site = Site::new(HISTORY).await;
    site.publish(events(0..10)).await;
    let consumer = site.consumer("late", "StartFrom=oldest").await;
    let outage = Failure::new(FailureKind::Unreachable, "TRANSIENT");
    site.stage.cast.with("filter", |script| script.failures = vec![outage; 2].into());
    let remote = Held::Remote(peer("filter"));
    site.stage.channel.change(|state, _| state.add_filter(consumer, remote)).await.unwrap();
    site.publish(events(10..14)).await;
    pass(10_000).await;
    assert_eq!(site.stage.cast.events("late"), [0, 2, 4, 6, 8, 10, 12]);
}

#[tokio::test(start_paused = true)]
async fn a_start_applies_once_and_a_crash_resumes_the_reading() {
    let mut site = Site::new(HISTORY).await;
    site.publish(events(0..1000)).await;
    let session = site.session("late", "StartFrom=oldest").await.unwrap();
    assert_eq!(take(&session, 400).await.0, all(0..400));
    site.publish(events(1000..1100)).await;
    pass(3000).await;
    site.crash().await;
    let session = site.session("late", "StartFrom=oldest").await.unwrap();
    assert_eq!(take(&session, usize::MAX).await, (all(400..1100), vec![]));
    session.close().await.unwrap();
    let session = site.session("late", "StartFrom=oldest").await.unwrap();
    assert_eq!(take(&session, usize::MAX).await.0, [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_the_bound_overtakes_is_told() {
    let size = event_with(1000, Vec::new()).size();
    let site = Site::new(&format!("HistorySize={}", 1000 * size)).await;
    site.publish(events(1000..2000)).await;
    let session = site.session("slow", "StartFrom=oldest").await.unwrap();
    assert_eq!(take(&session, 10).await, (all(1000..1010), vec![]));
    site.publish(events(2000..2600)).await;
    let (rest, losses) = take(&session, usize::MAX).await;
    assert!(rest.is_sorted() && rest.ends_with(&all(1600..2600)) && !rest.contains(&1500));
    assert_eq!(losses, [DropReason::NotKept]);
    assert_eq!(site.stage.status(session.proxy()).counters.lost() + 10 + rest.len() as u64, 1600);
}

#[tokio::test(start_paused = true)]
async fn a_crash_leaves_a_known_gap_where_history_was_volatile() {
    let mut site = Site::new(HISTORY).await;
    site.publish([event_with(0, Vec::new()), volatile(1), event_with(2, Vec::new()), volatile(3)]).await;
    let (before, _) = site.read_range(range("oldest", "now")).await.unwrap();
    site.crash().await;
    site.publish(events([4])).await;
    assert_eq!(site.read(&before[0].position.to_string(), "now").await, (vec![0, 2, 4], true));
    let (after, _) = site.read_range(range("oldest", "now")).await.unwrap();
    assert!(after[2].position > before[3].position);
}

#[tokio::test(start_paused = true)]
async fn history_and_state_may_be_larger_than_memory() {
    let dir = tempfile::tempdir().unwrap();
    for reliability in [DURABLE, &[]] {
        let options =
            Options { max_memory: 512 << 10, spill_dir: Some(dir.path().into()), ..Options::default() };
        let site = Site::with(options, reliability, BOTH).await;
        let pad = || vec![Property::new("pad", "x".repeat(1000))];
        for first in (0..3000).step_by(50) {
            site.publish((first..first + 50).map(|n| alarm_with(n, n % 1500, 1, pad()))).await;
            pass(1).await;
            assert!(site.stage.broker.memory_used() < 600 << 10);
        }
        assert_eq!((site.history().await, site.state().await), (all(0..3000), all(1500..3000)));
        site.consumer("late", "StartFrom=oldest").await;
        while site.stage.cast.events("late").len() < 3000 {
            pass(100).await;
        }
        assert_eq!(site.stage.cast.events("late"), all(0..3000));
    }
}

#[tokio::test(start_paused = true)]
async fn at_the_disk_quota_history_gives_way_to_undelivered_events() {
    let site = Site::new(HISTORY).await;
    let size = event_with(1000, Vec::new()).size() as i128;
    site.stage.limit(&[(DiskQuota, 1000 * size)]);
    site.publish(events(1000..1900)).await;
    let away = site.consumer("away", "").await;
    site.stage.suspend(away, true);
    site.publish(events(1900..2800)).await;
    let history = site.history().await;
    assert!(history.len() <= 1000 && history.ends_with(&all(1900..2800)));
    site.stage.suspend(away, false);
    pass(1000).await;
    assert_eq!(site.stage.cast.events("away"), all(1900..2800));
}

#[tokio::test(start_paused = true)]
async fn what_an_operator_deletes_stays_deleted() {
    let mut site = Site::new(BOTH).await;
    site.publish((0..600).map(|n| alarm(n, n % 3, 1))).await;
    let delete = async |filter, from| {
        site.stage.channel.administer().delete_past(&site.reader(filter), range(from, "now")).await.unwrap()
    };
    assert_eq!((delete("$n >= 100", "oldest").await, delete("$key == 1", "state").await), (500, 1));
    site.crash().await;
    assert_eq!((site.history().await, site.state().await), (all(0..100), vec![597, 599]));
    pass(5000).await;
    assert_eq!(site.store.check(drop).await.unwrap().0.events, 102);
}

#[tokio::test(start_paused = true)]
async fn a_replay_goes_to_one_consumer_and_ahead_of_its_queue() {
    let site = Site::new(HISTORY).await;
    let pager = site.consumer("pager", "").await;
    site.consumer("other", "").await;
    site.publish(events(0..300)).await;
    pass(1000).await;
    site.stage.suspend(pager, true);
    site.publish(events(300..310)).await;
    site.stage.channel.administer().replay_past(pager, range("oldest", "now")).await.unwrap();
    site.stage.suspend(pager, false);
    pass(1000).await;
    assert_eq!(site.stage.cast.events("pager"), [all(0..300), all(0..310)].concat());
    assert_eq!(site.stage.cast.events("other"), all(0..310));
}

#[tokio::test(start_paused = true)]
async fn teardowns_and_counts_of_lost_events_outlast_a_crash() {
    let mut site = Site::new("").await;
    let (kept, gone) =
        (site.consumer("kept", "MaxEventsPerConsumer=1").await, site.consumer("gone", "").await);
    site.stage.suspend(kept, true);
    site.publish(events(0..5)).await;
    site.stage.channel.administer().destroy_proxy(gone, Reason::Operator).await.unwrap();
    pass(3000).await;
    let before = site.stage.broker.teardowns(Clone::clone);
    site.crash().await;
    assert_eq!((site.stage.broker.teardowns(Clone::clone), before.len()), (before, 1));
    assert_eq!(site.stage.status(kept).counters.lost(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_text_property_is_bounded() {
    let (site, most) = (Site::new("").await, crate::stated_limits::stated("Text of StateKey"));
    site.set(&format!("StateKey=${}", "x".repeat(most - 1))).await.unwrap();
    let refusal = site.set(&format!("StateKey=${}", "x".repeat(most))).await.unwrap_err();
    assert!(refusal.to_string().contains("longer than"));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_stored_stays_so_and_survives_a_respelling() {
    let mut site = Site::new(STATE).await;
    let unstored =
        |number, key| alarm_with(number, key, 1, vec![Property::new(EventReliability.name(), 0_i16)]);
    site.publish([alarm(0, 1, 1), alarm(1, 2, 1), unstored(2, 2)]).await;
    site.publish([unstored(3, 1), unstored(4, 3)]).await;
    site.set("StateKey=key").await.unwrap();
    site.crash().await;
    assert_eq!(site.state().await, [2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_is_empty_or_purged_makes_way_for_the_next() {
    let site = Site::new(HISTORY).await;
    site.publish(events(0..600)).await;
    let session = site.session("pager", "").await.unwrap();
    let (operator, pager) = (site.stage.channel.administer(), session.proxy());
    operator.replay_past(pager, range("2h", "1h")).await.unwrap();
    operator.replay_past(pager, range("oldest", "now")).await.unwrap();
    assert_eq!(operator.replay_past(pager, range("5", "6")).await, Err(Error::CatchingUp));
    operator.purge(pager).await.unwrap();
    operator.replay_past(pager, range("5", "6")).await.unwrap();
    assert_eq!(take(&session, usize::MAX).await.0, [5, 6]);
    let beyond = site.read_range(range("oldest", "2300")).await.err().unwrap();
    assert!(beyond.to_string().contains("has not reached"));
}

#[tokio::test(start_paused = true)]
async fn the_first_volatile_event_of_a_history_waits_until_a_crash_could_be_reported() {
    let (store, faults) = Store::in_memory().with_faults();
    let stage = Stage::on(store, Options::default(), DURABLE).await;
    let supplier = stage.attach("supplier", PUSH_SUPPLIER, &[]).await;
    stage.channel.administer().set_qos(stage.channel.uid(), &typed(HISTORY)).await.unwrap();
    let is_accepted_in_a_stall = async |number| {
        faults.send_replace(crate::store::Faults { stalled: true, ..Default::default() });
        let publishing = stage.channel.push(supplier, vec![volatile(number)]);
        let answer = tokio::time::timeout(Duration::from_secs(1), publishing).await;
        faults.send_replace(Default::default());
        pass(1000).await;
        answer.is_ok_and(|answer| answer.is_ok())
    };
    assert_eq!([is_accepted_in_a_stall(1).await, is_accepted_in_a_stall(2).await], [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_starts_from_the_state_gets_no_alarm_whose_clearing_awaits_its_commit() {
    let (store, faults) = Store::in_memory().with_faults();
    let stage = Stage::on(store.clone(), Options::default(), DURABLE).await;
    let supplier = stage.attach("supplier", PUSH_SUPPLIER, &[]).await;
    let site = Site { stage, store, options: Options::default(), supplier };
    site.set(STATE).await.unwrap();
    site.publish([alarm(1, 7, 3), alarm(2, 8, 3)]).await;
    faults.send_modify(|faults| faults.stalled = true);
    let recover = async {
        pass(5000).await;
        faults.send_modify(|faults| faults.stalled = false);
    };
    tokio::join!(biased; site.publish([alarm(3, 7, 0)]), site.consumer("late", "StartFrom=state; ConnectionReliability=BestEffort"), recover);
    pass(1000).await;
    assert_eq!(site.stage.cast.events("late"), [2]);
}
