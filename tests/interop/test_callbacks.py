"""The calls that the service makes: to hung peers, through NAT, with large batches, and to remote filters."""

import subprocess
import sys
import threading
from pathlib import Path

import CosNotifyChannelAdmin as Admin
import CosNotifyFilter
import CosNotifyFilter__POA
import pytest
from omniORB import CORBA

from clients import (
    ORB,
    SEQUENCE,
    constraint,
    event,
    eventually,
    kinds,
    pairs,
    pull_consumer,
    push_consumer,
    push_supplier,
    to_any,
)
from service import Service, free_port


def test_hung_consumers_in_one_process_do_not_delay_another_there(channel):
    release = threading.Event()
    for _ in range(700):
        push_consumer(channel).before = release.wait
    healthy = push_consumer(channel)
    try:
        push_supplier(channel).send(*range(20))
        assert healthy.take(20, seconds=20) == list(range(20))
    finally:
        release.set()


@pytest.mark.parametrize("attach", [push_consumer, pull_consumer])
def test_a_batch_stays_under_two_mebibytes(channel, attach):
    consumer = attach(channel, SEQUENCE, MaximumBatchSize=30, PacingInterval=100_000)
    push_supplier(channel, SEQUENCE).send(*["x" * 100_000] * 30)
    if attach is pull_consumer:
        sizes = [len(consumer.proxy.pull_structured_events(30)) for _ in range(2)]
    else:
        consumer.take(30)
        sizes = consumer.batches
    assert sum(sizes) == 30
    assert max(sizes) <= 20


def test_a_consumer_that_cannot_be_reached_is_called_over_its_own_connection(tmp_path):
    service = Service(tmp_path, "--set", "corba.bidirectional=true")
    try:
        service.start()
        channel = ORB.object_to_string(service.channel())
        script = Path(__file__).with_name("hidden_consumer.py")
        command = [sys.executable, script, channel, str(free_port())]
        received = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
        assert received.stdout == "['Zürich', 'Zürich', 'Zürich']\n", received.stderr + service.log()
    finally:
        service.kill()


class OwnFilter(CosNotifyFilter__POA.Filter):
    def __init__(self):
        self.callbacks = []

    def attach_callback(self, callback):
        self.callbacks.append(callback)
        return len(self.callbacks)

    def get_all_constraints(self):
        return [CosNotifyFilter.ConstraintInfo(constraint("", ("Plant", "Alarm")), 1)]


def test_suppliers_learn_the_types_of_a_remote_filter(channel):
    def subscribed():
        return pairs(supplier.proxy.obtain_subscription_types(Admin.ALL_NOW_UPDATES_OFF)) - {("", "%ALL")}

    own, supplier = OwnFilter(), push_supplier(channel)
    consumer = push_consumer(channel, filters=[own._this()])
    assert eventually(lambda: subscribed() == {("Plant", "Alarm")})
    own.callbacks[0].subscription_change(kinds(("Plant", "Trip")), kinds(("Plant", "Alarm")))
    assert subscribed() == {("Plant", "Trip")}
    consumer.proxy.remove_all_filters()
    assert subscribed() == set()


class OwnMapping(CosNotifyFilter__POA.MappingFilter):
    def match_structured(self, received):
        return True, to_any(received.remainder_of_body.value(), CORBA.TC_short)


def test_a_remote_mapping_filter_sets_priorities(channel):
    consumer, mapping = pull_consumer(channel, SEQUENCE), OwnMapping()._this()
    consumer.proxy.priority_filter = mapping
    assert consumer.proxy.priority_filter._is_equivalent(mapping)
    push_supplier(channel).send(event(1), event(9), event(5))
    assert [one.remainder_of_body.value() for one in consumer.proxy.pull_structured_events(3)] == [9, 5, 1]
