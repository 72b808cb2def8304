"""Every test gets a database and three nodes of its own, which it starts."""

import tempfile

import pytest

from cluster import Cluster, Database


@pytest.fixture
def cluster(tmp_path):
    # Not under tmp_path, which the database's user may be unable to enter.
    with tempfile.TemporaryDirectory() as folder:
        database = Database(folder)
        database.control("start")
        cluster = Cluster(database, tmp_path)
        try:
            yield cluster
        finally:
            for node in cluster.nodes:
                node.kill()
                print(f"--- {node.name}\n{node.log()}")
            database.control("stop")
    assert not any("hunter2" in node.log() or "panicked" in node.log() for node in cluster.nodes)
