"""The calls that the service makes: to hung peers, through NAT, and with large batches."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

from clients import (
    ORB,
    SEQUENCE,
    pull_consumer,
    push_consumer,
    push_supplier,
)
from ports import free_port
from service import Service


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
    with Service(tmp_path, "--set", "corba.bidirectional=true") as service:
        channel = ORB.object_to_string(service.channel())
        script = Path(__file__).with_name("hidden_consumer.py")
        command = [sys.executable, script, channel, str(free_port())]
        received = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
        assert received.stdout == "['Zürich', 'Zürich', 'Zürich']\n", received.stderr + service.log()
