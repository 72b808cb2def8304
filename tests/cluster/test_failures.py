"""Nodes and the database fail under load. No accepted persistent event is lost or reordered."""

import contextlib
import os
import signal
import subprocess
import time

import CosNotifyChannelAdmin
import pytest

from clients import event, eventually, new_filter, pull_consumer, push_consumer, push_supplier
from cluster import PATIENCE, cosnotify, reconnect
from database import Relay, url_of
from load import CHANNEL, CONFIG, Load


@pytest.fixture
def load(cluster):
    cluster.start(CONFIG)
    running = Load(cluster)
    try:
        running.flows()
        yield running
    finally:
        running.close()
    assert "sound" in cosnotify("store", "check", "--store", cluster.database.url).stdout


def test_each_owner_is_killed_in_turn(cluster, load):
    for _ in range(3):
        owner = cluster.owner(CHANNEL)
        owner.kill()
        load.flows()
        assert cluster.owner(CHANNEL) in cluster.others(owner)
        owner.start()
    load.finish()


def test_a_killed_owner_is_restarted_at_once(cluster, load):
    owner = cluster.owner(CHANNEL)
    owner.kill()
    owner.start()
    load.flows()
    load.finish()


def test_an_owner_is_frozen_past_its_lease_and_thawed(cluster, load):
    frozen = cluster.owner(CHANNEL)
    frozen.process.send_signal(signal.SIGSTOP)
    assert eventually(lambda: cluster.owner(CHANNEL) in cluster.others(frozen), PATIENCE)
    # The new owner uses the next positions, which the old one would overwrite if it could still commit.
    successor = cluster.owner(CHANNEL)
    channel = successor.resolve(CHANNEL, CosNotifyChannelAdmin.EventChannel)
    late = pull_consumer(channel, filters=[new_filter(channel, "$source == 'late'")])
    push_supplier(channel).send(*(event(number, source="late", number=number) for number in range(100)))
    frozen.process.send_signal(signal.SIGCONT)
    load.flows()
    assert "channel lost to another node" in frozen.log()
    assert eventually(lambda: frozen.name in cluster.placement(), PATIENCE)
    assert cluster.owner(CHANNEL) is successor
    # After a move they can only come from the database.
    cluster.node_command("drain", successor.name)
    assert late.take(100) == list(range(100))
    load.finish()


@pytest.mark.parametrize("away", [0, 5])
def test_the_database_restarts(cluster, load, away):
    owner = cluster.owner(CHANNEL)
    volatile = owner.factory().create_channel([], [])[0]
    consumer = pull_consumer(volatile)
    push_supplier(volatile).send("kept")
    cluster.database.control("stop")
    time.sleep(away)
    cluster.database.control("start")
    load.flows()
    assert cluster.owner(CHANNEL) is owner
    assert consumer.take(1) == ["kept"]
    load.finish()


def test_a_node_without_its_lease_stops_delivering(cluster):
    nodes = cluster.start()
    channel = nodes[0].factory().create_channel([], [])[0]
    consumer = push_consumer(channel)
    consumer.before = lambda: time.sleep(0.05)
    push_supplier(channel).send(*range(200))
    cluster.database.control("stop")
    time.sleep(3.5)
    delivered = len(consumer.events)
    time.sleep(1)
    assert len(consumer.events) == delivered < 200
    consumer.before = lambda: None
    cluster.database.control("start")
    assert consumer.take(200, PATIENCE) == list(range(200))


def test_an_owner_is_cut_off_from_the_database(cluster):
    owner, relay = cluster.nodes[0], Relay(cluster.database)
    owner.store = ["--store", relay.url, "--node", owner.name]
    cluster.start(CONFIG)
    with contextlib.closing(Load(cluster)) as load:
        load.flows()
        assert cluster.owner(CHANNEL) is owner
        # Its commits under way reach the database only after the channel has moved.
        relay.passing.clear()
        assert eventually(lambda: cluster.owner(CHANNEL) in cluster.others(owner), PATIENCE)
        load.flows()
        relay.passing.set()
        load.flows()
        assert "channel lost to another node" in owner.log()
        load.finish()


@pytest.mark.parametrize(
    ("database", "is_alone"),
    [("oldest", True), ("newest", True), ("pooled", True), ("debian", False)],
    indirect=["database"],
)
def test_transient_consumers_are_sent_on_only_by_a_node_that_alone_is_cut_off(cluster, is_alone):
    owner, relay = cluster.nodes[0], Relay(cluster.database)
    cluster.use(cluster.database.url if is_alone else relay.url)
    owner.store = ["--store", relay.url, "--node", owner.name]
    other = cluster.start(f'lease = "2s"\n{CONFIG}', count=2)[1]
    server = ["--server", cluster.native_url(), CHANNEL]
    command = [os.environ["COSNOTIFY"], "subscribe", "--count", "1", *server]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:

            def subscribed_at():
                return [one["node"] for one in other.request("/v1/sessions")[1]["items"]]

            assert eventually(lambda: subscribed_at() == ["one"], PATIENCE)
            relay.passing.clear()
            if is_alone:
                assert eventually(lambda: subscribed_at() == ["two"], PATIENCE)
            else:
                time.sleep(9)
                relay.passing.set()
                assert eventually(lambda: owner.request("/readyz")[0] == 200, PATIENCE)
                assert owner.json("teardown", "list") == []
            cosnotify(
                "publish", "--server", f"tcp://127.0.0.1:{other.ports['native']}", CHANNEL, stdin='{"n":7}'
            )
            assert '"n":7' in subscriber.communicate(timeout=PATIENCE)[0]
        finally:
            subscriber.kill()


@pytest.mark.parametrize("failure", ["killed", "frozen"])
@pytest.mark.parametrize("database", ["oldest", "newest", "pooled"], indirect=True)
def test_a_synchronous_standby_is_promoted(cluster, database, failure):
    standby = database.standby()
    database.configure(synchronous_standby_names="*")
    assert eventually(lambda: database.sql("SELECT sync_state FROM pg_stat_replication") == "sync", PATIENCE)
    cluster.use(url_of(database.entrance, standby.entrance))
    cluster.start(CONFIG, count=2)
    with contextlib.closing(Load(cluster)) as load:
        load.flows()
        owner = cluster.owner(CHANNEL)
        # Its events stay in the database, so that they can only come from the promoted standby.
        channel = owner.resolve(CHANNEL, CosNotifyChannelAdmin.EventChannel)
        absent = pull_consumer(channel, filters=[new_filter(channel, "$source == 'late'")])
        push_supplier(channel).send(*(event(number, source="late", number=number) for number in range(50)))
        database.freeze() if failure == "frozen" else database.control("stop")
        standby.control("promote")
        promoted = time.monotonic()
        load.flows()
        print(f"events flowed {time.monotonic() - promoted:.1f} s after the promotion")
        # A node that starts now finds the second host too.
        owner.kill()
        owner.start()
        load.flows()
        load.finish()
        reconnect(absent.proxy)
        assert absent.take(50, PATIENCE) == list(range(50))
    assert "sound" in cosnotify("store", "check", "--store", standby.url).stdout


def test_a_rolling_restart_repeats_nothing(cluster, load):
    for node in cluster.nodes:
        cluster.node_command("drain", node.name)
        assert cluster.placement()[node.name] == {}
        load.flows()
        node.stop()
        node.start()
    load.flows()
    assert load.finish() == 0
