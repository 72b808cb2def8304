"""Mapping filters change an event's priority or lifetime for one consumer."""

import time

import CosNotifyChannelAdmin as Admin
import CosNotifyFilter as Filter
import pytest
from omniORB import CORBA

from clients import (
    MILLISECOND,
    TIME_T,
    constraint,
    event,
    mapping,
    numbered,
    pull_consumer,
    push_consumer,
    push_supplier,
    to_any,
)

SHORT = CORBA.TC_short


def test_a_priority_filter_reorders_for_its_consumer_alone(channel):
    consumer, other = push_consumer(channel), pull_consumer(channel)
    consumer.proxy.priority_filter = mapping(channel, SHORT, 0, ("$n == 2", 9))
    consumer.proxy.suspend_connection()
    push_supplier(channel).send(*numbered(4))
    consumer.proxy.resume_connection()
    assert (consumer.take(4), other.take(4)) == ([2, 0, 1, 3], [0, 1, 2, 3])
    assert consumer.events[0].header.variable_header == []


def test_a_lifetime_filter_expires_events_for_its_consumer(channel):
    consumer = push_consumer(channel)
    consumer.proxy.lifetime_filter = mapping(
        channel, TIME_T, 60_000 * MILLISECOND, ("$n == 1", 50 * MILLISECOND)
    )
    consumer.proxy.suspend_connection()
    push_supplier(channel).send(*numbered(3))
    time.sleep(0.4)
    consumer.proxy.resume_connection()
    assert consumer.settle(2) == [0, 2]


def test_the_first_constraint_wins_then_the_header_then_the_default(channel):
    consumer = pull_consumer(channel, Priority=100)
    consumer.proxy.priority_filter = mapping(channel, CORBA.TC_long, 5, ("$n == 0", 1), ("$n < 2", 9))
    headers = [{"Priority": 50}, {}, {}, {"Priority": 7}]
    push_supplier(channel).send(*[event(n, header=header, n=n) for n, header in enumerate(headers)])
    assert consumer.take(4) == [1, 3, 2, 0]


def test_the_admins_filter_is_used_instead_of_the_proxys_until_it_is_cleared(channel):
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    consumer, supplier = pull_consumer(admin), push_supplier(channel)
    assert (admin.priority_filter, consumer.proxy.lifetime_filter) == (None, None)
    own = mapping(channel, SHORT, 0, ("$n == 1", 9))
    consumer.proxy.priority_filter, admin.priority_filter = own, mapping(channel, SHORT, 0, ("$n == 2", 1))
    supplier.send(*numbered(3))
    assert consumer.take(3) == [2, 0, 1]
    admin.priority_filter = None
    supplier.send(*numbered(3))
    assert consumer.take(6)[3:] == [1, 0, 2]
    assert consumer.proxy.priority_filter._is_equivalent(own)


def test_matching_gives_the_value_or_the_default(channel):
    created = mapping(channel, SHORT, 5, ("$ == 1", 9), ("$n == 2", 8))
    results = [created.match(to_any(1)), created.match(to_any(2)), created.match_structured(event(n=2))]
    assert [(hit, value.value()) for hit, value in results] == [(True, 9), (False, 5), (True, 8)]
    assert (created.value_type.kind(), created.default_value.value()) == (CORBA.tk_short, 5)


def test_constraints_are_edited_all_or_nothing(channel):
    created = mapping(channel, SHORT, 0, ("$ == 1", 1), ("$ == 2", 2))
    first, second = (info.constraint_id for info in created.get_all_mapping_constraints())
    good, bad = (
        Filter.MappingConstraintPair(constraint("TRUE"), value)
        for value in (CORBA.Any(SHORT, 3), to_any("x"))
    )
    with pytest.raises(Filter.InvalidValue):
        created.add_mapping_constraints([good, bad])
    with pytest.raises(Filter.InvalidValue):
        created.modify_mapping_constraints(
            [first], [Filter.MappingConstraintInfo(constraint(""), second, to_any("x"))]
        )
    with pytest.raises(Filter.ConstraintNotFound):
        created.get_mapping_constraints([999])
    assert [info.value.value() for info in created.get_all_mapping_constraints()] == [1, 2]
    changed = Filter.MappingConstraintInfo(constraint(""), second, CORBA.Any(SHORT, 7))
    created.modify_mapping_constraints([first], [changed])
    assert created.match(to_any(1))[1].value() == 7
    created.remove_all_mapping_constraints()
    assert created.get_all_mapping_constraints() == []
