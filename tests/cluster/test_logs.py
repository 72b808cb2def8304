"""Logs are found from every node, and outlive their own."""

import CosEventComm__POA
import DsEventLogAdmin
import DsLogAdmin as Ds
import DsLogNotification as News
from omniORB import CORBA

from clients import PushConsumer, eventually, serve, to_any
from cluster import PATIENCE


def factory_at(node):
    return node.resolve("EventLogFactory", DsEventLogAdmin.EventLogFactory)


def test_logs_on_all_nodes_report_to_one_consumer_and_survive_a_nodes_death(cluster):
    nodes, consumer = cluster.start(), serve(PushConsumer, CosEventComm__POA.PushConsumer)
    factory_at(nodes[0]).obtain_push_supplier().connect_push_consumer(consumer._this())
    ids = [factory_at(node).create(Ds.wrap, 0, [])[1] for node in nodes * 2]
    assert len({cluster.owner(f"event-log-{id}") for id in ids}) > 1
    created = consumer.take(6, PATIENCE)
    assert (
        sorted(one.id for one in created if isinstance(one, News.ObjectCreation)) == ids == [1, 2, 3, 4, 5, 6]
    )

    owner = cluster.owner("event-log-1")
    other = cluster.others(owner)[0]
    assert eventually(lambda: factory_at(other).list_logs_by_id() == ids, PATIENCE)
    log = factory_at(other).find_log(1)
    log.write_records([to_any("kept")])
    log.set_record_attribute(1, [Ds.NVPair("seen", to_any(True))])
    owner.kill()

    def is_there():
        try:
            return factory_at(other).find_log(1).match("EXTENDED_TCL", "seen and info == 'kept'") == 1
        except (CORBA.TRANSIENT, CORBA.COMM_FAILURE):
            return False

    assert eventually(is_there, PATIENCE)
