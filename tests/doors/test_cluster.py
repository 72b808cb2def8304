"""Any node serves any MQTT connection."""

from clients import eventually
from cluster import Cluster
from database import Database
from doors import PATIENCE
from ports import free_port


def test_clients_of_other_nodes_keep_their_sessions_when_the_owner_is_killed(tmp_path, paho, request):
    database = Database("debian")
    request.addfinalizer(database.close)
    cluster = Cluster(database, tmp_path)
    for node in cluster.nodes:
        node.ports["mqtt"] = free_port()
        request.addfinalizer(node.kill)
    cluster.start("[channels.alarms]")
    assert eventually(lambda: cluster.owner("alarms"), PATIENCE)
    owner = cluster.owner("alarms")
    screen, sender = (paho(node.ports["mqtt"], node.name) for node in cluster.others(owner))
    screen.listen("#", 2)
    sender.send("Plant/Alarm", 1, 2)
    owner.kill()
    sender.publish("Plant/Alarm", "2", 2)
    assert screen.take(2) == [1, 2]
