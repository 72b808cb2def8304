//! A channel as a log of the Telecom Log Service.

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::*;
use crate::store::{Faults, StoreError};

const ALL_TIMES: RangeInclusive<Utc> = Utc(0)..=Utc(u64::MAX);

async fn log_on(store: Store, edit: impl FnOnce(&mut LogSettings)) -> Stage {
    let stage =
        Stage::on(store, Options::default(), &[DURABLE, &[(HistorySize, u64::MAX.into())]].concat()).await;
    stage.channel.administer().configure_log(edit).await.unwrap();
    stage
}

impl Stage {
    async fn write(&self, count: u64) -> Result<(usize, Option<LogClosed>)> {
        self.channel.write_records(events(0..count)).await
    }

    /// The ids in a reading, and how many pages it took.
    async fn ids(&self, mut cursor: PastCursor) -> (Vec<u64>, usize) {
        let (mut ids, mut pages) = (Vec::new(), 0);
        while !cursor.is_done() {
            ids.extend(self.channel.read_records(&mut cursor).await.unwrap().iter().map(|record| record.id));
            pages += 1;
        }
        (ids, pages)
    }

    async fn all_ids(&self) -> Vec<u64> {
        self.ids(self.channel.find_records(0..=u64::MAX, ALL_TIMES).unwrap()).await.0
    }
}

#[tokio::test(start_paused = true)]
async fn a_search_by_id_or_time_reads_only_its_own_pages() {
    let (stage, mut times) = (log_on(Store::in_memory(), |_| {}).await, Vec::new());
    for _ in 0..100 {
        times.push(stage.broker.now().utc);
        stage.write(100).await.unwrap();
        pass(1000).await;
    }
    let (log, expected) = (&stage.channel, Vec::from_iter(5001..=5100));
    for cursor in [
        log.find_records(5001..=5100, ALL_TIMES).unwrap(),
        log.find_records(0..=u64::MAX, times[50]..=Utc(times[51].0 - 1)).unwrap(),
        log.find_records_before(times[51], 100).await.unwrap(),
    ] {
        assert_eq!(stage.ids(cursor).await, (expected.clone(), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn each_record_ends_with_its_life_and_takes_its_attributes_along() {
    let store = Store::in_memory();
    let stage = log_on(store.clone(), |_| {}).await;
    let (log, life) = (&stage.channel, Setting::new(HistoryDuration, TimeT::from_secs(60).0));
    log.administer().set_qos(log.uid(), &[life]).await.unwrap();
    stage.write(2).await.unwrap();
    log.administer().set_record_attributes(&[1], &Bytes::from_static(b"list")).await.unwrap();
    pass(40_000).await;
    stage.write(1).await.unwrap();
    let attributes = async || store.load_channel(log.id()).await.unwrap().unwrap().attributes.len();
    assert_eq!((stage.all_ids().await, attributes().await), (vec![1, 2, 3], 1));
    pass(21_000).await;
    assert_eq!((stage.all_ids().await, log.count_records().await), (vec![3], Ok(1)));
    pass(41_000).await;
    assert_eq!((log.log_status().unwrap().size, attributes().await), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_log_is_on_duty_within_its_interval() {
    let stage = log_on(Store::in_memory(), |_| {}).await;
    let interval = [10, 20].map(|seconds| stage.broker.now().utc.0 + TimeT::from_secs(seconds).0);
    stage.channel.administer().configure_log(|log| log.interval = interval).await.unwrap();
    for expected in [(0, Some(LogClosed::OffDuty)), (1, None), (0, Some(LogClosed::OffDuty))] {
        assert_eq!(stage.write(1).await, Ok(expected));
        pass(11_000).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_flush_reports_records_that_were_lost_behind_their_writers_back() {
    let (store, faults) = Store::in_memory().with_faults();
    let stage = log_on(store, |_| {}).await;
    faults.send_modify(|faults| faults.write = Some(StoreError::Closed));
    assert!(matches!(stage.write(1).await, Err(Error::Store(_))));
    faults.send(Faults::default()).unwrap();
    stage.channel.administer().configure_log(|log| log.qos = vec![1]).await.unwrap();
    faults.send_modify(|faults| faults.write = Some(StoreError::Closed));
    assert_eq!(stage.write(1).await, Ok((1, None)));
    pass(100).await;
    assert!(matches!(stage.write(1).await, Err(Error::Store(_))));
    faults.send(Faults::default()).unwrap();
    stage.write(1).await.unwrap();
    assert!(matches!(stage.channel.flush_log().await, Err(Error::Store(_))));
    assert_eq!((stage.channel.flush_log().await, stage.all_ids().await), (Ok(()), vec![4]));
}

#[tokio::test(start_paused = true)]
async fn a_writer_waits_once_too_much_is_unflushed() {
    let (store, faults) = Store::in_memory().with_faults();
    let stage = log_on(store, |log| log.qos.clear()).await;
    faults.send_modify(|faults| faults.stalled = true);
    let fitting = (crate::stated_limits::stated("A log's unflushed records") / events([0])[0].size()) as u64;
    let write = |count| {
        tokio::time::timeout(
            Duration::from_secs(1),
            stage.channel.write_records(vec![events([0]).remove(0); count]),
        )
    };
    assert!(write(fitting as usize).await.is_ok() && write(1).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_halting_log_keeps_its_records_when_the_disk_is_short() {
    for halts in [true, false] {
        let stage = log_on(Store::in_memory(), |log| log.halts = halts).await;
        stage.limit(&[(DiskQuota, 200_000)]);
        let mut refusal = None;
        for _ in 0..100 {
            refusal = stage.write(100).await.err();
        }
        assert_eq!((refusal.is_some(), stage.all_ids().await[0] == 1), (halts, halts));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pushed_event_that_is_marked_best_effort_is_logged_for_good() {
    let store = Store::in_memory();
    let stage = log_on(store.clone(), |_| {}).await;
    let supplier = stage.attach("supplier", PUSH_SUPPLIER, &[]).await;
    let volatile = event_with(0, vec![Property::new(EventReliability.name(), 0_i16)]);
    stage.channel.push(supplier, vec![volatile]).await.unwrap();
    stage.broker.release();
    assert_eq!(Stage::on(store, Options::default(), &[]).await.all_ids().await, [1]);
}

#[tokio::test(start_paused = true)]
async fn no_size_setting_deletes_records() {
    let stage = log_on(Store::in_memory(), |_| {}).await;
    stage.write(50).await.unwrap();
    for (size, is_taken) in [(0, false), (400, false), (1 << 20, true)] {
        let set =
            stage.channel.administer().set_qos(stage.channel.uid(), &[Setting::new(HistorySize, size)]).await;
        assert_eq!((set.is_ok(), stage.all_ids().await.len()), (is_taken, 50));
    }
}

#[tokio::test(start_paused = true)]
async fn a_locked_log_counts_what_it_only_forwards_and_written_records_pass_no_consumer_by() {
    let stage = log_on(Store::in_memory(), |_| {}).await;
    let consumer = stage.attach("consumer", PUSH_CONSUMER, &[]).await;
    stage.write(5).await.unwrap();
    stage.channel.administer().configure_log(|settings| settings.locked = true).await.unwrap();
    stage.send(stage.attach("supplier", PUSH_SUPPLIER, &[]).await, 0..3).await.unwrap();
    pass(1).await;
    let (past, counters) = (stage.channel.status().past, stage.status(consumer).counters);
    assert_eq!((past.history_events, past.unlogged), (5, Some(3)));
    assert_eq!((counters.delivered, counters.dropped(DropReason::Filtered)), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn records_that_nobody_waits_for_share_a_commit_soon_after() {
    let stage = log_on(Store::in_memory(), |settings| settings.qos = vec![0]).await;
    let commits = || stage.broker.sync_latency().buckets.iter().sum::<u64>();
    pass(1000).await;
    let before = commits();
    for _ in 0..10 {
        stage.write(1).await.unwrap();
        pass(1).await;
    }
    assert_eq!(commits(), before);
    pass(20).await;
    assert_eq!((commits() - before, stage.channel.status().past.history_events), (1, 10));
}
