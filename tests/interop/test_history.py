"""Unchanged CORBA consumers get a channel's past."""

import json

import CosNotification as CN
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    SEQUENCE,
    STRUCTURED,
    as_dict,
    event,
    new_filter,
    properties,
    pull_consumer,
    push_consumer,
    push_supplier,
    to_any,
)
from operated import Operated

AN_HOUR = to_any(3600 * 10_000_000, CORBA.TC_ulonglong)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Operated(tmp_path_factory.mktemp("history")) as running:
        yield running


@pytest.mark.parametrize("style", [ANY, STRUCTURED, SEQUENCE])
@pytest.mark.parametrize("attach", [push_consumer, pull_consumer])
def test_a_late_consumer_with_a_tiny_queue_gets_the_history_and_then_live_events(service, attach, style):
    channel = service.channel(HistoryDuration=AN_HOUR)
    supplier = push_supplier(channel, SEQUENCE)
    supplier.send(*range(300))
    consumer = attach(channel, style, StartFrom="oldest", MaxEventsPerConsumer=2)
    supplier.send(*range(300, 310))
    assert consumer.take(310, 30) == list(range(310))


def test_an_operator_gives_every_later_consumer_the_active_alarms(service):
    channel, number = service.factory.create_channel([], [])
    service.run("qos", "set", number, "StateKey=$pump", "StateClear=$severity == 0", "StartFrom=state")
    supplier = push_supplier(channel)
    changes = [(1, 3), (2, 1), (3, 4), (1, 5), (3, 0), (4, 4)]
    supplier.send(*[event(n, pump=pump, severity=severity) for n, (pump, severity) in enumerate(changes)])
    screen = pull_consumer(channel)
    screen.proxy.add_filter(new_filter(channel, "$severity > 2"))
    supplier.send(event(6, pump=2, severity=3))
    assert screen.settle(3) == [3, 5, 6]
    assert as_dict(screen.proxy.get_qos())["StartFrom"] == "state"
    assert [json.loads(line)["body"] for line in service.run("state", number).splitlines()] == [3, 5, 6]


@pytest.mark.parametrize(("start", "code"), [("state", CN.UNAVAILABLE_VALUE), ("soon", CN.BAD_VALUE)])
def test_a_start_that_cannot_be_served_is_refused(service, start, code):
    with pytest.raises(CN.UnsupportedQoS) as refusal:
        service.channel().default_consumer_admin.set_qos(properties(StartFrom=start))
    assert [(error.name, error.code) for error in refusal.value.qos_err] == [("StartFrom", code)]
