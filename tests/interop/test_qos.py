"""What the standard QoS properties do to queues."""

import threading
import time

import CosNotification as CN
import pytest
from omniORB import CORBA

from clients import (
    MILLISECOND,
    SEQUENCE,
    event,
    eventually,
    properties,
    pull_consumer,
    pull_supplier,
    push_consumer,
    push_supplier,
    utc,
)


def backlog(channel, events, **qos):
    """What a consumer gets of the events that piled up while it was suspended."""
    consumer = push_consumer(channel, **qos)
    consumer.proxy.suspend_connection()
    push_supplier(channel).send(*events)
    time.sleep(0.4)
    consumer.proxy.resume_connection()
    return consumer.settle(1)


def prioritised(*priorities):
    return [event(n, header={"Priority": priority}) for n, priority in enumerate(priorities)]


def expiring(*seconds):
    return [event(n, header={"Timeout": int(s * 1000 * MILLISECOND)}) for n, s in enumerate(seconds)]


def test_fifo_order_ignores_priority(channel):
    assert backlog(channel, prioritised(1, 9, 5), OrderPolicy=CN.FifoOrder) == [0, 1, 2]


def test_priority_order_is_stable(channel):
    assert backlog(channel, prioritised(1, 9, -3, 9, 1), OrderPolicy=CN.PriorityOrder) == [1, 3, 0, 4, 2]


def test_deadline_order(channel):
    assert backlog(channel, expiring(90, 30, 60), OrderPolicy=CN.DeadlineOrder) == [1, 2, 0]


@pytest.mark.parametrize(
    ("policy", "events", "kept"),
    [
        (CN.FifoOrder, range(5), [2, 3, 4]),
        (CN.LifoOrder, range(5), [0, 1, 2]),
        (CN.PriorityOrder, prioritised(5, 1, 9, 2, 7), [0, 2, 4]),
        (CN.DeadlineOrder, expiring(90, 20, 70, 30, 80), [0, 2, 4]),
    ],
    ids=["fifo", "lifo", "priority", "deadline"],
)
def test_discard_policy(channel, policy, events, kept):
    assert (
        backlog(channel, events, MaxEventsPerConsumer=3, DiscardPolicy=policy, OrderPolicy=CN.FifoOrder)
        == kept
    )


def test_one_consumers_limit_does_not_touch_another(channel):
    unlimited = pull_consumer(channel)
    assert len(backlog(channel, range(10), MaxEventsPerConsumer=3)) == 3
    assert unlimited.take(10) == list(range(10))


def test_an_event_expires_in_the_queue(channel):
    assert backlog(channel, expiring(0.1, 60)) == [1]


def test_the_timeout_of_the_channel_is_the_default(service):
    channel = service.channel(Timeout=100 * MILLISECOND)
    assert backlog(channel, [event(0), event(1, header={"Timeout": 60_000 * MILLISECOND})]) == [1]


def test_stop_time(service):
    channel = service.channel(StopTimeSupported=True)
    assert backlog(
        channel, [event(0, header={"StopTime": utc(0.1)}), event(1, header={"StopTime": utc(60)})]
    ) == [1]


def test_start_time_holds_back_only_its_own_event(service):
    channel = service.channel(StartTimeSupported=True)
    consumer, started = push_consumer(channel), time.monotonic()
    push_supplier(channel).send(event(0, header={"StartTime": utc(1)}), 1)
    assert consumer.take(2) == [1, 0]
    assert consumer.calls[1] - started >= 0.95


def test_without_pacing_only_full_batches_go(channel):
    consumer = push_consumer(channel, SEQUENCE, MaximumBatchSize=4, PacingInterval=0)
    push_supplier(channel).send(*range(10))
    assert consumer.settle(8) == list(range(8))
    assert consumer.batches == [4, 4]


def test_pacing_sends_a_partial_batch_late_and_a_full_one_at_once(channel):
    consumer = push_consumer(channel, SEQUENCE, MaximumBatchSize=4, PacingInterval=1500 * MILLISECOND)
    started = time.monotonic()
    push_supplier(channel, SEQUENCE).send(*range(6))
    assert consumer.take(6) == list(range(6))
    assert consumer.batches == [4, 2]
    assert consumer.calls[0] - started < 1 < consumer.calls[1] - started


def test_a_sequence_pull_returns_at_most_what_was_asked(channel):
    consumer = pull_consumer(channel, SEQUENCE, MaximumBatchSize=10)
    push_supplier(channel).send(*range(12))
    time.sleep(0.3)
    assert [one.remainder_of_body.value() for one in consumer.proxy.pull_structured_events(5)] == list(
        range(5)
    )


def test_the_default_order_is_by_priority_and_malformed_values_are_ignored(channel):
    junk = event(3, header={"Priority": CORBA.Any(CORBA.TC_string, "high")})
    assert backlog(channel, [*prioritised(-1, 0, 1), junk]) == [2, 1, 3, 0]


def test_the_supplier_side_gives_defaults_that_the_header_overrides_and_never_shows(channel):
    consumer = pull_consumer(channel)
    push_supplier(channel).send(0)
    push_supplier(channel, Priority=5).send(1, event(2, header={"Priority": -1}))
    push_supplier(channel, Timeout=50 * MILLISECOND).send(3)
    time.sleep(0.3)
    assert consumer.take(3) == [1, 0, 2]
    assert consumer.events[0].header.variable_header == []


def test_a_timeout_of_zero_in_the_header_means_never(channel):
    assert backlog(channel, [event(0), event(1, header={"Timeout": 0})], Timeout=50 * MILLISECOND) == [1]


def test_start_and_stop_times_can_be_switched_off(channel):
    timed = [event(0, header={"StartTime": utc(60)}), event(1, header={"StopTime": utc(-60)})]
    assert backlog(channel, timed, StartTimeSupported=False, StopTimeSupported=False) == [0, 1]


def test_pull_consumers_follow_the_same_policies(channel):
    consumer = pull_consumer(channel, MaxEventsPerConsumer=3, DiscardPolicy=CN.PriorityOrder)
    push_supplier(channel).send(event(9, header={"Priority": 9, "StartTime": utc(60)}), *prioritised(5, 1, 7))
    assert consumer.settle(2) == [2, 0]


def test_an_event_in_flight_does_not_count_against_the_limit(channel):
    consumer, release = push_consumer(channel, MaxEventsPerConsumer=2), threading.Event()
    consumer.before = lambda: release.wait(10)
    supplier = push_supplier(channel)
    supplier.send(0)
    assert eventually(lambda: consumer.calls)
    supplier.send(1, 2, 3)
    release.set()
    assert consumer.settle(3) == [0, 2, 3]


def test_lowering_a_limit_evicts_nothing(channel):
    consumer = pull_consumer(channel)
    push_supplier(channel).send(*range(5))
    consumer.proxy.set_qos(properties(MaxEventsPerConsumer=2))
    channel.set_admin(properties(MaxQueueLength=2))
    assert consumer.take(5) == list(range(5))


def test_a_full_channel_discards_by_its_policy_and_counts_each_event_once(service):
    channel = service.channel({"MaxQueueLength": 3}, DiscardPolicy=CN.FifoOrder)
    consumers = [pull_consumer(channel), pull_consumer(channel)]
    push_supplier(channel).send(*range(5))
    assert [consumer.take(3) for consumer in consumers] == [[2, 3, 4]] * 2


def test_a_batch_is_rejected_whole(service):
    channel = service.channel({"MaxQueueLength": 3, "RejectNewEvents": True})
    consumer, supplier = pull_consumer(channel), push_supplier(channel, SEQUENCE)
    supplier.send(0, 1)
    with pytest.raises(CORBA.IMP_LIMIT):
        supplier.send(2, 3)
    assert consumer.settle(2) == [0, 1]


def test_an_expired_event_makes_room_without_any_consumer_call(service):
    channel = service.channel({"MaxQueueLength": 1, "RejectNewEvents": True})
    consumer, supplier = pull_consumer(channel), push_supplier(channel)
    supplier.send(*expiring(0.05))
    time.sleep(0.5)
    supplier.send(1)
    assert consumer.take(1) == [1]


def test_a_full_channel_that_rejects_pauses_polling(service):
    channel = service.channel({"MaxQueueLength": 2, "RejectNewEvents": True})
    consumer, supplier = pull_consumer(channel), pull_supplier(channel)
    supplier.send(*range(6))
    time.sleep(0.6)
    assert supplier.waiting.qsize() == 4
    assert consumer.take(6) == list(range(6))


def test_a_pull_supplier_is_paused_only_after_an_empty_answer(channel):
    consumer, supplier = push_consumer(channel), pull_supplier(channel, PullInterval=1000 * MILLISECOND)
    assert eventually(lambda: supplier.calls)
    time.sleep(0.1)
    supplier.send(*range(20))
    assert consumer.take(20) == list(range(20))
    assert supplier.calls[1] - supplier.calls[0] > 0.95
    assert supplier.calls[20] - supplier.calls[1] < 3


def test_a_blocking_policy_makes_the_supplier_wait_for_room(channel):
    consumer = pull_consumer(channel, MaxEventsPerConsumer=1, BlockingPolicy=5000 * MILLISECOND)
    sending = threading.Thread(target=push_supplier(channel).send, args=range(3))
    sending.start()
    sending.join(0.4)
    assert sending.is_alive()
    assert consumer.take(3) == [0, 1, 2]


def test_a_partial_batch_goes_after_a_second_by_default(channel):
    consumer, started = push_consumer(channel, SEQUENCE, MaximumBatchSize=10), time.monotonic()
    push_supplier(channel).send(1, 2)
    assert (consumer.take(2), consumer.batches) == ([1, 2], [2])
    assert consumer.calls[0] - started > 0.95


def test_batches_stay_below_omniorbs_message_limit(channel):
    consumer = push_consumer(channel, SEQUENCE, MaximumBatchSize=10, PacingInterval=100 * MILLISECOND)
    push_supplier(channel, SEQUENCE).send(*["x" * 500_000] * 10)
    assert len(consumer.take(10)) == 10
    assert max(consumer.batches) * 500_000 < 2 << 20


@pytest.mark.parametrize(
    ("qos", "asked", "returned"),
    [({}, 5, 5), ({}, 0, 1), ({"MaximumBatchSize": 3}, 5, 3), ({"MaximumBatchSize": 3}, -1, 3)],
)
def test_the_size_of_a_pulled_batch(channel, qos, asked, returned):
    consumer = pull_consumer(channel, SEQUENCE, **qos)
    push_supplier(channel).send(*range(12))
    assert len(consumer.proxy.pull_structured_events(asked)) == returned
    assert len(consumer.proxy.try_pull_structured_events(asked)[0]) == returned


def test_a_sequence_pull_waits_out_the_pacing_interval_but_a_try_does_not(channel):
    consumer = pull_consumer(channel, SEQUENCE, PacingInterval=500 * MILLISECOND)
    supplier, started = push_supplier(channel), time.monotonic()
    supplier.send(1, 2)
    assert len(consumer.proxy.pull_structured_events(5)) == 2
    assert time.monotonic() - started > 0.45
    consumer.proxy.set_qos(properties(PacingInterval=0))
    assert consumer.proxy.try_pull_structured_events(5) == ([], False)
    supplier.send(3)
    assert len(consumer.proxy.try_pull_structured_events(5)[0]) == 1
