"""Every test gets a database and three nodes of its own, which it starts."""

import contextlib

import pytest

from cluster import Cluster
from database import Database


@pytest.fixture
def database(request):
    with contextlib.closing(Database(getattr(request, "param", "debian"))) as server:
        yield server


@pytest.fixture
def cluster(database, tmp_path):
    cluster = Cluster(database, tmp_path)
    yield cluster
    for node in cluster.nodes:
        node.kill()
        print(f"--- {node.name}\n{node.log()}")
    assert not any("hunter2" in node.log() or "panicked" in node.log() for node in cluster.nodes)
