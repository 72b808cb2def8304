"""Whichever node a client asks, it sees the same service."""

import json
import subprocess
import urllib.error
import urllib.request

import CosNotifyChannelAdmin
import CosNotifyFilter
import pytest
from omniORB import CORBA

from clients import ORB, eventually, new_filter, properties, pull_consumer, push_supplier
from cluster import PATIENCE, cosnotify, reconnect

PERSISTENT = properties(ConnectionReliability=1, EventReliability=1)


def test_new_channels_spread_and_are_found_from_every_node(cluster):
    nodes = cluster.start()
    ids = [nodes[0].factory().create_channel([], [])[1] for _ in range(6)]
    assert ids == list(range(6))
    assert eventually(lambda: cluster.loads()[0] > 0)
    for node in nodes:
        assert eventually(lambda node=node: node.factory().get_all_channels() == ids)
    for number in ids:
        consumer = pull_consumer(nodes[1].factory().get_event_channel(number))
        push_supplier(nodes[2].factory().get_event_channel(number)).send(number)
        assert consumer.take(1) == [number]
    nodes[1].factory().get_event_channel(5).destroy()
    with pytest.raises(CosNotifyChannelAdmin.ChannelNotFound):
        nodes[2].factory().get_event_channel(5)
    assert nodes[2].factory().create_channel([], [])[1] == 6


def test_a_joining_node_gets_only_channels_that_lose_nothing_by_moving(cluster):
    first, second, _ = cluster.nodes
    first.start()
    factory = first.factory()
    stored = [factory.create_channel(PERSISTENT, [])[0] for _ in range(2)]
    consumers = [pull_consumer(one, filters=[new_filter(one, "$ > 1")]) for one in stored]
    for _ in range(4):
        factory.create_channel([], [])
    second.start()
    assert eventually(lambda: sorted(cluster.placement()[second.name]) == [0, 1], PATIENCE)
    for channel, consumer in zip(stored, consumers, strict=True):
        push_supplier(channel, "any").send(1, 2)
        assert consumer.take(1) == [2]
        assert len(consumer.proxy.get_filter(consumer.proxy.get_all_filters()[0]).get_all_constraints()) == 1


@pytest.mark.parametrize(
    ("database", "parting"),
    [("oldest", "drain"), ("newest", "kill"), ("pooled", "move")],
    indirect=["database"],
)
def test_channels_that_share_a_filter_stay_together(cluster, parting):
    first, *others = cluster.nodes
    first.start()
    channels = [first.factory().create_channel(PERSISTENT, [])[0] for _ in range(3)]
    # The channel that made it does not even hold it.
    shared = new_filter(channels[0], "$ > 1")
    consumers = [pull_consumer(one, filters=[shared]) for one in channels[1:]]
    for node in others:
        node.start()
    if parting == "kill":
        first.kill()
        first.start()
    else:
        first.operate(*(["node", "drain", "one"] if parting == "drain" else ["channel", "move", "1", "two"]))
    assert eventually(lambda: cluster.loads() == [0, 0, 3], PATIENCE)
    assert parting == "kill" or cluster.owner(0) is not first
    reconnect(shared)
    shared.remove_all_constraints()
    shared.add_constraints([CosNotifyFilter.ConstraintExp([], "$ == 1")])
    for channel, consumer in zip(channels[1:], consumers, strict=True):
        push_supplier(channel, "any").send(2, 1)
        assert consumer.take(1) == [1]


def test_an_orb_that_has_failed_over_follows_the_channel_back(cluster):
    first, _ = cluster.start("[channels.plant]\n", count=2)
    channel = first.resolve("plant", CosNotifyChannelAdmin.EventChannel)
    consumer, supplier = pull_consumer(channel), push_supplier(channel)
    first.stop()
    reconnect(supplier.proxy)
    supplier.send("away")
    first.start()
    first.operate("channel", "move", "plant", first.name)
    supplier.send("back")
    assert consumer.take(2) == ["away", "back"]


def test_a_best_effort_channel_ends_with_its_node_unless_it_is_declared(cluster):
    first, second, _ = cluster.nodes
    cluster.start(
        '[channels.ticks.qos]\nConnectionReliability = "BestEffort"\nEventReliability = "BestEffort"\n'
    )
    channel, number = first.factory().create_channel([], [])
    reference = ORB.object_to_string(channel)
    for owner in {cluster.owner("ticks"), cluster.owner(number)}:
        owner.kill()
        owner.start()
        reconnect(owner.reference("NotificationService"))
    assert eventually(lambda: second.factory().get_all_channels() == [0], PATIENCE)
    assert second.resolve("ticks", CosNotifyChannelAdmin.EventChannel).get_all_consumeradmins() == [0]
    with pytest.raises(CORBA.OBJECT_NOT_EXIST):
        ORB.string_to_object(reference).get_qos()


def test_http_clients_are_redirected(cluster):
    cluster.start("[channels.plant]\n")
    owner = cluster.owner("plant")
    path = "/v1/channels/plant/events?type=Test/Tick"

    def post(url):
        headers = {"Content-Type": "application/json"}
        return urllib.request.urlopen(urllib.request.Request(url, json.dumps({"n": 1}).encode(), headers))

    with pytest.raises(urllib.error.HTTPError) as redirect:
        post(f"http://127.0.0.1:{cluster.others(owner)[0].ports['http']}{path}")
    location = redirect.value.headers["Location"]
    assert (redirect.value.code, location) == (307, f"http://127.0.0.1:{owner.ports['http']}{path}")
    assert post(location).status < 300


def test_a_site_moves_from_the_embedded_store_to_a_cluster_and_back(cluster):
    node, url = cluster.nodes[0], cluster.database.url
    shared, node.store = node.store, []
    node.start()
    channel = node.factory().create_channel(PERSISTENT, [])[0]
    consumer, supplier = pull_consumer(channel), push_supplier(channel)
    supplier.send("embedded")
    node.stop()
    cosnotify("store", "copy", node.folder, url)

    node.store = shared
    node.start()
    reconnect(channel)
    supplier.send("cluster")
    assert (
        "stop these nodes first" in cosnotify("store", "copy", url, cluster.folder / "no", check=False).stderr
    )
    node.stop()
    node.folder, node.store = cluster.folder / "back", []
    cosnotify("store", "copy", url, node.folder)
    (node.folder / "cosnotify.toml").touch()
    node.start()
    reconnect(channel)
    assert consumer.settle(2) == ["embedded", "cluster"]


def test_mistakes_are_named(cluster):
    first, second, _ = cluster.nodes
    (first.folder / "cosnotify.toml").write_text("[channels.plant]\n")
    first.start()
    url = cluster.database.url
    for store, cause in [
        (first.store, "already running"),
        (["--store", url], "--node"),
        (["--node", "two"], "--store"),
        (["--store", url.replace("hunter2", "hunter22"), "--node", "two"], "password authentication failed"),
        (["--store", url.replace("postgres:", "mysql:", 1), "--node", "two"], "postgres://"),
    ]:
        second.store = store
        done = subprocess.run(
            second.command(), cwd=second.folder, capture_output=True, text=True, check=False
        )
        assert done.returncode != 0 and cause in done.stderr and "hunter2" not in done.stderr
    assert "no other node" in cluster.node_command("drain", "one", check=False).stderr
    assert "no node" in cluster.node_command("drain", "four", check=False).stderr
    assert '0 "plant"' in cluster.node_command("list").stdout
