"""What worked against TAO, omniNotify, omniEvents or JacORB works under its name. `serve` stays strict."""

import CosLifeCycle
import CosNaming
import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import CosNotifyFilter
import pytest
import TimeBase
from omniORB import CORBA

from clients import (
    ANY,
    MILLISECOND,
    STRUCTURED,
    PullConsumer,
    PushConsumer,
    PushSupplier,
    Skeleton,
    as_dict,
    event,
    eventually,
    is_gone,
    kinds,
    mapping,
    obtain,
    properties,
    pull_consumer,
    push_consumer,
    push_supplier,
    serve,
    to_any,
    utc,
)
from sites import PATIENCE


def new_channel(program, **qos):
    return program.factory.create_channel(properties(**qos), [])[0]


def raising(*exceptions):
    """Raises each in turn, and then no more."""
    left = list(exceptions)

    def before():
        if left:
            raise left.pop(0)

    return before


@pytest.fixture
def tao(site):
    return site.tao("-NoNameSvc")


def test_tao_takes_the_plain_meaning_of_a_property_and_logs_the_rest(site, tao):
    given = {"MaximumBatchSize": "5", "Priority": 3.0, "OrderPolicy": "DeadlineOrder", "StopTimeSupported": 0}
    given |= {"MaxEventsPerConsumer": "lots", "DiscardPolicy": 77}
    qos = [CN.Property(name, to_any(value)) for name, value in given.items()]
    limits = [CN.Property("MaxQueueLength", to_any(True)), CN.Property("RejectNewEvents", to_any(1))]
    channel, _ = tao.factory.create_channel(qos, limits)
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    other = new_channel(tao).default_consumer_admin
    other.set_qos(qos)
    expected = {"MaximumBatchSize": 5, "Priority": 3, "OrderPolicy": 3, "StopTimeSupported": False}
    for holder in [channel, admin, other]:
        assert (expected | {"MaxEventsPerConsumer": 0}).items() <= as_dict(holder.get_qos()).items()
    assert {"MaxQueueLength": 0, "RejectNewEvents": True}.items() <= as_dict(channel.get_admin()).items()
    assert tao.logs("property has no effect", "MaxEventsPerConsumer")
    assert tao.logs("property has no effect", "MaxQueueLength")
    with pytest.raises(CN.UnsupportedQoS):
        site.serve().factory.create_channel(qos, [])


def test_tao_does_not_pretend_to_be_persistent(tao):
    with pytest.raises(CN.UnsupportedQoS):
        new_channel(tao, EventReliability=1, ConnectionReliability=0)


@pytest.mark.parametrize(
    ("qos", "is_kept"),
    [({}, False), ({"EventReliability": 1}, True), ({"ReconnectInterval": 50 * MILLISECOND}, True)],
)
def test_tao_drops_a_consumer_of_best_effort_events_that_has_exited(tao, remote, qos, is_kept):
    channel = new_channel(tao, ConnectionReliability=1, **qos)
    consumer = remote().attach(channel)
    consumer.kill()
    push_supplier(channel).send(1)
    assert tao.logs("peer failed, retrying" if is_kept else "proxy destroyed")
    assert is_gone(consumer.proxy) != is_kept


def test_tao_keeps_a_consumer_that_raises_and_drops_the_event(tao):
    channel = new_channel(tao)
    consumer = push_consumer(channel)
    consumer.before = raising(CORBA.UNKNOWN())
    push_supplier(channel).send(1, 2)
    assert consumer.settle(1) == [2] and tao.logs("event dropped", "rejected")


@pytest.mark.parametrize(("program", "expected"), [("tao", [3]), ("notifd", [3]), ("serve", [1, 2, 3])])
def test_an_admins_queue_limit_reaches_a_proxy_that_it_has_already(site, program, expected):
    channel = new_channel(getattr(site, program)())
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    with_its_own = pull_consumer(admin, MaxEventsPerConsumer=2)
    consumer = PullConsumer()
    consumer.style, (consumer.proxy, _) = STRUCTURED, obtain(admin, "pull", "supplier")
    admin.set_qos(properties(MaxEventsPerConsumer=1))
    consumer.proxy.connect_structured_pull_consumer(None)
    push_supplier(channel).send(1, 2, 3)
    assert (consumer.settle(1), with_its_own.settle(2)) == (expected, [2, 3])


def test_tao_counts_clients_as_they_connect(tao):
    channel, _ = tao.factory.create_channel([], properties(MaxConsumers=1, MaxSuppliers=1))
    spare, _ = obtain(channel.default_supplier_admin, "push", "consumer")
    first, _ = push_consumer(channel), push_supplier(channel)
    with pytest.raises(CORBA.IMP_LIMIT):
        spare.connect_structured_push_supplier(None)
    with pytest.raises(CORBA.IMP_LIMIT):
        pull_consumer(channel)
    first.proxy.disconnect_structured_push_supplier()
    pull_consumer(channel)


@pytest.mark.parametrize(("program", "depth"), [("tao", 2), ("notifd", 1)])
def test_an_event_of_the_other_shape_is_always_wrapped(site, program, depth):
    channel = new_channel(getattr(site, program)())
    pushed, pulled, of_anys = push_consumer(channel), pull_consumer(channel), push_consumer(channel, ANY)
    push_supplier(channel, ANY).send(CORBA.Any(CN._tc_StructuredEvent, event(7)))
    push_supplier(channel).send(event(8, kind=("", "%ANY")))
    for consumer in [pushed, pulled]:
        consumer.take(2)
        assert consumer.events[0].header.fixed_header.event_type.type_name == "%ANY"
        body = consumer.events[0].remainder_of_body
        for _ in range(depth):
            body = body.value()
        assert body.remainder_of_body.value() == 7
    of_anys.take(2)
    assert of_anys.events[1].value().remainder_of_body.value() == 8


def test_jacorb_tries_a_best_effort_consumer_three_times(site):
    channel = new_channel(site.ntfy("-Djacorb.notification.consumer.backout_interval=20"))
    recovers, fails = push_consumer(channel), push_consumer(channel)
    recovers.before, fails.before = raising(*[CORBA.UNKNOWN()] * 2), raising(*[CORBA.UNKNOWN()] * 3)
    push_supplier(channel).send(1)
    assert recovers.take(1) == [1] and eventually(lambda: is_gone(fails.proxy)) and len(fails.calls) == 3


def test_jacorb_delivers_whatever_is_subscribed_to(site):
    channel = new_channel(site.ntfy())
    consumer = push_consumer(channel)
    consumer.proxy.subscription_change(kinds(("Plant", "Alarm")), kinds(("*", "*")))
    push_supplier(channel).send(1)
    assert consumer.take(1) == [1]


def test_a_mapping_filter_with_an_empty_default_takes_any_result(channel):
    created = mapping(channel, CORBA.TC_null, None)
    rule = mapping(channel, CORBA.TC_string, "", ("TRUE", "urgent")).get_all_mapping_constraints()[0]
    pair = CosNotifyFilter.MappingConstraintPair(rule.constraint_expression, rule.value)
    created.add_mapping_constraints([pair])
    matched, result = created.match_structured(event())
    assert matched and result.value() == "urgent"


def test_a_supplier_learns_of_a_subscription_made_before_it_connects(channel):
    supplier = serve(PushSupplier, Skeleton.StructuredPushSupplier)
    proxy, _ = obtain(channel.default_supplier_admin, "push", "consumer")
    assert proxy.obtain_subscription_types(Admin.ALL_NOW_UPDATES_ON) == []
    push_consumer(channel).proxy.subscription_change(kinds(("Plant", "Alarm")), kinds(("*", "*")))
    proxy.connect_structured_push_supplier(supplier._this())
    assert eventually(lambda: supplier.told() == {("Plant", "Alarm")}), supplier.changes


def test_a_consumer_learns_of_an_offer_made_before_it_connects(channel):
    consumer = serve(PushConsumer, Skeleton.StructuredPushConsumer)
    proxy, _ = obtain(channel.default_consumer_admin, "push", "supplier")
    assert proxy.obtain_offered_types(Admin.ALL_NOW_UPDATES_ON) == []
    push_supplier(channel).proxy.offer_change(kinds(("Plant", "Alarm")), [])
    proxy.connect_structured_push_consumer(consumer._this())
    assert eventually(lambda: consumer.told() == {("Plant", "Alarm")}), consumer.changes


def test_the_criteria_of_omnievents_are_taken_or_logged(site):
    service = site.serve()
    given = {"PullRetryPeriod_ms": 250, "MaxNumProxies": 9, "MaxEventsPerConsumer": 1, "Colour": "red"}
    given |= {"FilterId": TimeBase._tc_UtcT.id()}
    created = service.factory._narrow(CosLifeCycle.GenericFactory).create_object(
        [CosNaming.NameComponent("EventChannel", "object interface")],
        [CosLifeCycle.NVP(name, to_any(value)) for name, value in given.items()],
    )
    channel = created._narrow(Admin.EventChannel)
    expected = {"PullInterval": 250 * MILLISECOND, "MaxEventsPerConsumer": 0}
    assert expected.items() <= as_dict(channel.get_qos()).items()
    assert service.logs("criterion has no effect", "MaxNumProxies", "count=3")
    consumer = push_consumer(channel, ANY)
    push_supplier(channel, ANY).send(1, CORBA.Any(TimeBase._tc_UtcT, utc(0)))
    assert [type(body) for body in consumer.settle(1)] == [TimeBase.UtcT]


@pytest.mark.parametrize(
    ("exception", "expected"),
    [
        (CORBA.TRANSIENT(0, CORBA.COMPLETED_NO), [1, 2]),
        (CORBA.NO_RESOURCES(0, CORBA.COMPLETED_NO), [1, 2]),
        (CORBA.TRANSIENT(0, CORBA.COMPLETED_MAYBE), [2]),
        (CORBA.MARSHAL(0, CORBA.COMPLETED_NO), [2]),
        (CORBA.BAD_PARAM(0, CORBA.COMPLETED_NO), [2]),
    ],
)
def test_only_a_refusal_of_the_event_counts_towards_its_retries(channel, exception, expected):
    consumer = push_consumer(
        channel, ConnectionReliability=1, ReconnectInterval=MILLISECOND, MaxEventRetries=2
    )
    consumer.before = raising(exception, exception)
    push_supplier(channel).send(1, 2)
    assert consumer.take(len(expected), PATIENCE) == expected
