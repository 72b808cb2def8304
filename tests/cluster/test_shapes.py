"""Shapes and the names of channels hold on every node."""

from clients import eventually, properties
from cluster import PATIENCE, cosnotify


def operate(node, *arguments):
    return cosnotify(*arguments, "--data-dir", node.folder, check=False)


def test_a_shape_and_a_name_reach_every_node_and_outlive_their_own(cluster):
    cluster.start()
    _, number = cluster.nodes[0].factory().create_channel(properties(ConnectionReliability=1), [])
    number = str(number)
    owner = next(node for node in cluster.nodes if operate(node, "channel", "show", number).returncode == 0)
    other = cluster.others(owner)[0]

    assert operate(other, "channel", "create", "taken").returncode == 0
    assert "is taken" in operate(owner, "channel", "name", number, "taken").stderr
    assert operate(owner, "channel", "name", number, "plant").returncode == 0
    assert operate(owner, "type", "create", "Plant/Level", "--field", "at=TimeBase::UtcT").returncode == 0
    assert eventually(
        lambda: "at: TimeBase::UtcT" in operate(other, "type", "show", "Plant/Level").stdout, PATIENCE
    )

    owner.kill()

    def is_served():
        return any(
            "plant" in operate(node, "channel", "show", "plant").stdout for node in cluster.others(owner)
        )

    assert eventually(is_served, PATIENCE)
