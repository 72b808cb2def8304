"""Filter objects that live in the client's process."""

import threading
import time

import CosNotifyChannelAdmin as Admin
import CosNotifyFilter as Filter
import CosNotifyFilter__POA
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    body_of,
    constraint,
    eventually,
    is_gone,
    kinds,
    new_filter,
    numbered,
    pull_consumer,
    push_consumer,
    push_supplier,
)


class Remote(CosNotifyFilter__POA.Filter):
    """Matches the events whose body `decide` accepts."""

    def __init__(self, decide, constraints=()):
        self.decide, self.constraints = decide, constraints
        self.asked, self.callbacks, self.detached = [], [], []

    def match(self, value):
        self.asked.append("match")
        return self.decide(body_of(value))

    def match_structured(self, event):
        self.asked.append("match_structured")
        return self.decide(body_of(event))

    def get_all_constraints(self):
        return [Filter.ConstraintInfo(one, number) for number, one in enumerate(self.constraints)]

    def attach_callback(self, callback):
        self.callbacks.append(callback)
        return len(self.callbacks)

    def detach_callback(self, callback):
        self.detached.append(callback)


def odd(body):
    return body % 2 == 1


@pytest.mark.parametrize("holder", ["consumer", "consumer_admin", "supplier", "supplier_admin"])
def test_a_remote_filter_acts_wherever_it_is_held(channel, holder):
    consumer, supplier = push_consumer(channel), push_supplier(channel)
    proxy = consumer.proxy if holder.startswith("consumer") else supplier.proxy
    target, reference = proxy.MyAdmin if holder.endswith("admin") else proxy, Remote(odd)._this()
    assert target.get_filter(target.add_filter(reference))._is_equivalent(reference)
    supplier.send(*range(20))
    assert consumer.settle(10) == list(range(1, 20, 2))


def test_the_operation_follows_the_form_of_the_event(channel):
    remote = Remote(odd)
    consumer = push_consumer(channel, filters=[remote._this()])
    push_supplier(channel, ANY).send(1)
    push_supplier(channel).send(3)
    assert (consumer.take(2), remote.asked) == ([1, 3], ["match", "match_structured"])


def test_local_and_remote_filters_are_alternatives_and_keep_the_order(channel):
    consumer = push_consumer(channel, filters=[Remote(odd)._this(), new_filter(channel, "$n == 2")])
    push_supplier(channel, "sequence").send(*numbered(6))
    assert consumer.settle(4) == [1, 2, 3, 5]


@pytest.mark.parametrize(("operator", "passed"), [(Admin.AND_OP, [3]), (Admin.OR_OP, [1, 3, 4])], ids=str)
def test_remote_verdicts_combine_by_the_admins_operator(channel, operator, passed):
    admin, _ = channel.new_for_consumers(operator)
    admin.add_filter(Remote(odd)._this())
    consumer = push_consumer(admin, filters=[Remote(lambda body: body > 2)._this()])
    push_supplier(channel).send(*range(5))
    assert consumer.settle(len(passed)) == passed


def test_unsupported_data_is_no_match_and_a_failure_ends_a_best_effort_proxy(channel):
    def fussy(body):
        if body == 0:
            raise Filter.UnsupportedFilterableData()
        if body == 2:
            raise CORBA.TRANSIENT()
        return True

    consumer = push_consumer(channel, filters=[Remote(fussy)._this()])
    supplier = push_supplier(channel)
    supplier.send(0, 1)
    assert (consumer.settle(1), is_gone(consumer.proxy)) == ([1], False)
    supplier.send(2)
    assert eventually(lambda: is_gone(consumer.proxy), 20)


def test_a_slow_filter_delays_only_its_holder(channel):
    release = threading.Event()
    held = push_consumer(channel, filters=[Remote(lambda _: release.wait(20))._this()])
    free = push_consumer(channel)
    try:
        push_supplier(channel).send(*range(5))
        assert (free.take(5), held.events) == (list(range(5)), [])
    finally:
        release.set()
    assert held.take(5) == list(range(5))


def test_the_types_of_a_remote_filter_are_tracked_through_its_callback(channel):
    alarm, status = ("Plant", "Alarm"), ("Plant", "Status")
    supplier, remote = push_supplier(channel), Remote(odd, [constraint("", alarm)])
    consumer = push_consumer(channel, filters=[remote._this()])
    assert eventually(lambda: remote.callbacks and supplier.told() == {alarm})
    remote.callbacks[0].subscription_change(kinds(status), kinds(alarm))
    assert eventually(lambda: supplier.told() == {status})
    consumer.proxy.remove_all_filters()
    assert eventually(lambda: supplier.told() == set())


def test_the_callback_is_detached_when_its_holder_lets_go_or_goes(channel):
    remote, holders = Remote(odd), []
    for count in (1, 2, 3):
        holders.append(push_consumer(channel, filters=[remote._this()]).proxy)
        assert eventually(lambda count=count: len(remote.callbacks) == count)
    holders[1].remove_all_filters()
    assert eventually(lambda: remote.detached == [2], 20)
    holders[2].disconnect_structured_push_supplier()
    assert eventually(lambda: remote.detached == [2, 3], 20)


def test_a_remote_mapping_filter(channel):
    class ByBody(CosNotifyFilter__POA.MappingFilter):
        default_value = CORBA.Any(CORBA.TC_short, 2)

        def match_structured(self, event):
            hit = body_of(event) != 0
            return hit, CORBA.Any(CORBA.TC_short, body_of(event)) if hit else self.default_value

    consumer, remote = pull_consumer(channel), ByBody()._this()
    consumer.proxy.priority_filter = remote
    assert consumer.proxy.priority_filter._is_equivalent(remote)
    push_supplier(channel).send(1, 0, 3)
    time.sleep(1)
    assert consumer.take(3) == [3, 0, 1]
