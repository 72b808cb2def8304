"""A rolling upgrade under load. It needs a build of the last release, so it is run only by name:

COSNOTIFY_PREVIOUS=PROGRAM tests/cluster/run upgrade.py
"""

import contextlib
import os

import CosNotifyChannelAdmin
import pytest

from clients import event, new_filter, pull_consumer, push_supplier
from cluster import PATIENCE, cosnotify, reconnect
from load import CHANNEL, CONFIG, Load


@pytest.mark.parametrize("method", ["drain", "stop", "kill"])
def test_each_node_is_upgraded_in_turn(cluster, monkeypatch, method):
    new, old = os.environ["COSNOTIFY"], os.environ["COSNOTIFY_PREVIOUS"]
    # The clients are those of the last release too.
    monkeypatch.setenv("COSNOTIFY", old)
    for node in cluster.nodes:
        node.program = old
    cluster.start(CONFIG)
    with contextlib.closing(Load(cluster)) as load:
        load.flows()
        channel = cluster.owner(CHANNEL).resolve(CHANNEL, CosNotifyChannelAdmin.EventChannel)
        absent = pull_consumer(channel, filters=[new_filter(channel, "$source == 'late'")])
        push_supplier(channel).send(*(event(number, source="late", number=number) for number in range(100)))
        for node in cluster.nodes:
            if method == "drain":
                cluster.node_command("drain", node.name)
            node.kill() if method == "kill" else node.stop()
            node.program = new
            node.start()
            monkeypatch.setenv("COSNOTIFY", new)
            load.flows()
            status = node.json("status")
            assert len(status["nodes"]) + len(status["unanswered"]) == len(cluster.nodes)
        repeats = load.finish()
        print(f"sent {load.sent}, with {repeats} deliveries repeated")
        reconnect(absent.proxy)
        assert absent.take(100, PATIENCE) == list(range(100))
    assert "sound" in cosnotify("store", "check", "--store", cluster.database.url).stdout
