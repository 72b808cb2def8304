"""What an operator sees from one node."""

import json
from urllib.request import Request, urlopen

from clients import eventually
from cluster import PATIENCE, cosnotify


def test_a_node_lists_every_channel_and_names_the_owner_of_anothers(cluster):
    first, *_ = cluster.start()

    def operate(node, *arguments):
        return cosnotify(*arguments, "--data-dir", node.folder, "--json", check=False)

    def owners():
        return {one["name"]: one["node"] for one in json.loads(operate(first, "channel", "list").stdout)}

    for node in cluster.nodes:
        assert operate(node, "channel", "create", f"at-{node.name}").returncode == 0
    assert eventually(lambda: owners() == {f"at-{node.name}": node.name for node in cluster.nodes}, PATIENCE)

    urls = {node.name: f"http://127.0.0.1:{node.ports['admin']}" for node in cluster.nodes}
    refused = operate(first, "qos", "get", "at-two")
    assert refused.returncode == 3 and f"--server {urls['two']} and COSNOTIFY_TOKEN" in refused.stderr
    assert 'only the channels of the node "one"' in operate(first, "client", "list").stderr

    credential = {"Authorization": f"Bearer {(first.folder / 'admin.token').read_text().strip()}"}
    with urlopen(Request(f"{urls['one']}/v1/nodes", headers=credential)) as answer:
        nodes = json.load(answer)["items"]
    listed = {one["name"]: (one["this"], one["channels"], one["admin_url"]) for one in nodes}
    assert listed == {name: (name == "one", 1, url) for name, url in urls.items()}
