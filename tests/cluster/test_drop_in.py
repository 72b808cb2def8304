"""The built-in Naming Service, reconnection callbacks and bridges, where there are several nodes."""

from concurrent.futures import ThreadPoolExecutor

import CosNotifyChannelAdmin
import NotifyExt
import NotifyExt__POA

from clients import eventually, push_consumer, push_supplier
from cluster import PATIENCE
from sites import Site, located, naming_at


def test_every_node_has_the_same_names(cluster):
    roots = [naming_at(node.ports["iiop"]) for node in cluster.start("[channels.alarms]")]
    roots[0].bind_new_context(roots[0].to_name("plant"))
    roots[1].bind(roots[1].to_name("plant/alarms"), roots[1].resolve_str("alarms"))
    for root in roots:
        for name in ["alarms", "plant/alarms"]:
            assert root.resolve_str(name)._narrow(
                CosNotifyChannelAdmin.EventChannel
            ).get_all_consumeradmins() == [0]


def test_callbacks_that_register_at_several_nodes_at_once_get_different_ids(cluster):
    factories = [node.factory()._narrow(NotifyExt.EventChannelFactory) for node in cluster.start()]
    callback = NotifyExt__POA.ReconnectionCallback()._this()
    with ThreadPoolExecutor(len(factories)) as pool:
        ids = set(pool.map(lambda factory: factory.register_callback(callback), factories * 20))
    assert len(ids) == 60


def test_a_bridge_follows_its_channel_to_other_nodes(cluster, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("other"))
    try:
        port = site.serve("[channels.old]").port
        link = f'channel = "new", remote = "corbaloc::127.0.0.1:{port}/old"'
        cluster.start(f"channels.new = {{}}\nbridges.link = {{ {link} }}")
        first = cluster.owner("new")
        assert eventually(lambda: "bridge connected" in first.log(), PATIENCE)
        here = push_consumer(first.resolve("new", CosNotifyChannelAdmin.EventChannel))
        there = push_consumer(located(port, "old"))
        first.kill()
        assert eventually(
            lambda: any("bridge connected" in node.log() for node in cluster.others(first)), PATIENCE
        )

        # By now the other service knows the last node too, so it keeps what it cannot deliver.
        second = cluster.owner("new")
        second.kill()
        push_supplier(located(port, "old")).send(1)
        assert here.take(1, PATIENCE) == [1]
        push_supplier(cluster.owner("new").resolve("new", CosNotifyChannelAdmin.EventChannel)).send(2)
        assert (there.take(2, PATIENCE), here.settle(2)) == ([1, 2], [1, 2])
    finally:
        site.close()
