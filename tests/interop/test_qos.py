"""The standard QoS properties."""

import time

import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import pytest
from omniORB import CORBA

from clients import (
    MILLISECOND,
    SEQUENCE,
    as_dict,
    event,
    properties,
    pull_consumer,
    push_consumer,
    push_supplier,
    utc,
)


def refusals(target, **qos):
    with pytest.raises(CN.UnsupportedQoS) as refusal:
        target.set_qos(properties(**qos))
    return {error.name: error.code for error in refusal.value.qos_err}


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


def test_qos_is_inherited_and_can_be_overridden(service):
    channel = service.channel(MaxEventsPerConsumer=40, OrderPolicy=CN.FifoOrder)
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    admin.set_qos(properties(MaxEventsPerConsumer=30))
    plain, tuned = push_consumer(admin), push_consumer(admin, MaxEventsPerConsumer=20)
    limits = [
        as_dict(one.get_qos())["MaxEventsPerConsumer"] for one in (channel, admin, plain.proxy, tuned.proxy)
    ]
    assert limits == [40, 30, 30, 20]
    assert as_dict(tuned.proxy.get_qos())["OrderPolicy"] == CN.FifoOrder


def test_an_unknown_property_is_refused(channel):
    assert refusals(channel, NoSuchThing=1)["NoSuchThing"] in (CN.BAD_PROPERTY, CN.UNSUPPORTED_PROPERTY)


def test_a_wrong_type_is_refused(channel):
    assert refusals(channel, OrderPolicy=CORBA.Any(CORBA.TC_string, "fifo")) == {"OrderPolicy": CN.BAD_TYPE}


def test_a_wrong_value_is_refused(channel):
    assert refusals(channel, OrderPolicy=17)["OrderPolicy"] in (CN.BAD_VALUE, CN.UNSUPPORTED_VALUE)


def test_a_refused_change_changes_nothing(service):
    channel = service.channel(MaxEventsPerConsumer=40)
    assert "OrderPolicy" in refusals(channel, MaxEventsPerConsumer=5, OrderPolicy=17)
    assert as_dict(channel.get_qos())["MaxEventsPerConsumer"] == 40


def test_validate_qos_checks_without_changing(service):
    channel = service.channel(MaxEventsPerConsumer=40)
    channel.validate_qos(properties(MaxEventsPerConsumer=5))
    with pytest.raises(CN.UnsupportedQoS):
        channel.validate_qos(properties(OrderPolicy=17))
    assert as_dict(channel.get_qos())["MaxEventsPerConsumer"] == 40


def test_create_channel_refuses_bad_properties(service):
    before = service.factory.get_all_channels()
    with pytest.raises(CN.UnsupportedQoS):
        service.channel(OrderPolicy=17)
    with pytest.raises(CN.UnsupportedAdmin):
        service.channel({"MaxConsumers": CORBA.Any(CORBA.TC_string, "many")})
    assert service.factory.get_all_channels() == before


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
