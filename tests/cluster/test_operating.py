"""An operator sees and changes the whole cluster from any node."""

import concurrent.futures
import hashlib
import itertools
import json
import os
import signal
import socket
import ssl
import subprocess
import time

import pytest

from clients import eventually
from cluster import PATIENCE, cosnotify

NAMES = ["one", "two", "three"]
TOKEN = "cn_" + "a" * 43


def user(*rights, token=TOKEN):
    digest = hashlib.sha256(token.encode()).hexdigest()
    allow = f'[{{ rights = {json.dumps(rights)}, channels = ["at-two"] }}]'
    return f'users.ann = {{ tokens = ["sha256:{digest}"], allow = {allow} }}\n'


def spread(cluster, config=""):
    """Each node gets a channel of its name, with a consumer."""
    first = cluster.start(config)[0]
    for node in cluster.nodes:
        first.operate("channel", "create", f"at-{node.name}")
        first.operate("channel", "move", f"at-{node.name}", node.name)
        first.operate("client", "create", f"at-{node.name}", "reader")
    return cluster.nodes


def publish(node, channel, count):
    events = "".join(f'{{"n": {number}}}\n' for number in range(count))
    cosnotify(
        "publish",
        "--guaranteed",
        "--server",
        f"tcp://127.0.0.1:{node.ports['native']}",
        channel,
        stdin=events,
    )


def column(rows, *fields):
    return [tuple(row.get(field) for field in fields) if fields[1:] else row[fields[0]] for row in rows]


def test_any_node_shows_and_changes_every_channel(cluster):
    one, two, three = spread(cluster)
    for name, count in zip(NAMES, [2, 3, 1], strict=True):
        publish(one, f"at-{name}", count)
    for node in cluster.nodes:
        assert column(node.json("channel", "list"), "node", "backlog") == [
            ("one", 2),
            ("two", 3),
            ("three", 1),
        ]
        assert column(node.json("client", "list"), "node") == NAMES
        assert column(node.json("client", "list", "--sort", "queued"), "node") == ["two", "one", "three"]
        assert column(node.json("client", "list", "at-three"), "node") == ["three"]
        status = node.json("status")
        assert column([status], "node", "channels", "backlog", "unanswered") == [(node.name, 3, 6, [])]
    page = one.request("/v1/clients?start=1&limit=1")[1]
    assert (column(page["items"], "node"), page["total"], page["next"]) == (["two"], 3, 2)
    assert one.request("/v1/status?node=two")[1]["backlog"] == 3
    assert [one.request(f"/v1/clients?{query}")[0] for query in ("node=four", "state=tired")] == [404, 400]
    assert set(column(three.json("service", "list"), "node")) == set(NAMES)

    one.operate("qos", "set", "at-two", "MaxEventsPerConsumer=7")
    assert "7" in three.operate("qos", "get", "at-two").stdout.split("MaxEventsPerConsumer")[1].split("\n")[0]
    one.operate("client", "skip", "at-two", "reader")
    assert len(three.json("dead-letter", "list", "at-two")) == 1
    for name in ["three", "two"]:
        one.operate("client", "destroy", f"at-{name}", "reader", "--yes")
    assert column(one.json("teardown", "list", "--reason", "operator"), "node") == ["two", "three"]
    # A teardown is still found, under its channel's name, when the channel has moved on.
    three.operate("channel", "move", "at-two", "one")
    assert column(three.json("teardown", "list", "at-two"), "channel_name") == ["at-two"] * 2
    two.operate("channel", "destroy", "at-three", "--yes")
    assert "no channel" in one.operate("channel", "show", "at-three", check=False).stderr
    assert column(one.json("teardown", "list", "at-three"), "node") == ["three"] * 2
    assert "no channel" in one.operate("teardown", "list", "at-four", check=False).stderr


def test_history_state_and_actions_are_reached_from_any_node(cluster):
    one, two, three = spread(cluster)
    one.operate("qos", "set", "at-two", "HistoryDuration=1h", "StateKey=$n")
    publish(three, "at-two", 3)

    def remembered(what):
        return [row["data"]["n"] for row in three.request(f"/v1/channels/at-two/{what}")[1]["events"]]

    assert remembered("history") == remembered("state") == [0, 1, 2]
    one.operate("channel", "delete-state", "at-two", "--filter", "$n == 0", "--yes")
    three.operate("channel", "delete-history", "at-two", "--filter", "$n == 1", "--yes")
    one.operate("client", "replay", "at-two", "reader", "--since", "1h")
    two.operate("channel", "move", "at-two", "one")
    assert (remembered("history"), remembered("state")) == ([0, 2], [1, 2])
    three.operate("qos", "set", "at-two", "HistoryDuration=2h")

    # Each is kept by the node that carried it out, also over that node's restart.
    two.stop()
    two.start()
    assert column(three.json("action", "list", "at-two", "--limit", "5"), "node", "action") == [
        ("one", "set_qos"),
        *(("two", action) for action in ["move_channel", "replay_past", "delete_history", "delete_state"]),
    ]


def test_an_operators_name_and_rights_hold_on_the_far_node(cluster):
    one, two, _ = spread(cluster, user("observe", "subscribe"))

    def as_ann(*arguments):
        return one.operate(*arguments, "--json", check=False, COSNOTIFY_TOKEN=TOKEN)

    def configure(text):
        for node in cluster.nodes:
            (node.folder / "cosnotify.toml").write_text(text)
        two.operate("service", "reload")

    assert column(json.loads(as_ann("client", "list").stdout), "node") == ["two"]
    assert json.loads(as_ann("status").stdout)["channels"] == 1
    for refused in [
        "client suspend at-two reader",
        "channel show at-three",
        "node drain two",
        "service reload",
    ]:
        assert "user ann has no right" in as_ann(*refused.split()).stderr
    configure(user("administer"))
    assert as_ann("client", "suspend", "at-two", "reader").returncode == 0
    assert eventually(lambda: any("ann" in line and "suspend" in line for line in two.log().splitlines()))
    assert "no right" in as_ann("channel", "move", "at-two", "one").stderr

    # A stream passes through, and ends with the right to it.
    command = [os.environ["COSNOTIFY"], "channel", "tap", "at-two", "--data-dir", one.folder]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"COSNOTIFY_TOKEN": TOKEN}, **pipes) as tap:
        assert "tapping" in tap.stderr.readline()
        publish(one, "at-two", 1)
        assert '{"n":0}' in tap.stdout.readline()
        configure(user("observe"))
        assert tap.wait(PATIENCE) != 0

    (one.folder / "cosnotify.toml").write_text("nonsense")
    assert 'the node "one" keeps its old rules' in two.operate("service", "reload", check=False).stderr


def test_nodes_call_each_other_through_any_service_and_nobody_else_can(cluster):
    one, two, _ = cluster.nodes
    two.ports = {"iiop": two.ports["iiop"]}
    cluster.start(count=2)
    assert column(one.json("status")["nodes"], "node") == ["one", "two"]
    keyless = ssl.create_default_context()
    keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(("127.0.0.1", two.ports["iiop"]), PATIENCE) as caller:
        caller.sendall(b"\xc7")
        with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
            keyless.wrap_socket(caller).recv(1)


def test_a_console_login_holds_on_every_node(cluster):
    one, two, three = spread(cluster, user("observe"))

    def log_in(node, token):
        return node.request("/v1/console/session", "POST", token)

    def comes_to(node, token, status):
        return eventually(lambda: node.request("/v1/status", token=token)[0] == status, PATIENCE)

    ticket = one.request("/v1/console/ticket", "POST")[1]["token"]
    assert one.request("/v1/status", token=ticket)[0] == 401
    session, anns = log_in(two, ticket)[1]["token"], log_in(two, TOKEN)[1]["token"]
    assert log_in(three, ticket)[0] == 401
    for node, token in itertools.product(cluster.nodes, [anns, session]):
        assert node.request("/v1/status", token=token)[0] == 200
    assert three.request("/v1/channels/at-one", token=anns)[0] == 403
    assert session not in cluster.database.sql("TABLE cosnotify_passes")

    (three.folder / "cosnotify.toml").write_text(user("observe", token="another"))
    three.operate("service", "reload")
    assert comes_to(three, anns, 401)
    two.kill()
    assert three.request("/v1/console/session", "DELETE", session)[0] == 204
    assert comes_to(one, session, 401)
    # It is in an outage that the console is needed.
    cluster.database.control("stop")
    assert comes_to(one, anns, 200) and comes_to(one, log_in(one, TOKEN)[1]["token"], 200)


def test_a_node_that_does_not_answer_is_shown_and_a_dead_one_until_it_is_forgotten(cluster):
    one, two, three = spread(cluster)

    def states():
        return dict(column(one.request("/v1/nodes")[1]["items"], "name", "state"))

    two.process.send_signal(signal.SIGSTOP)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        status, clients = pool.submit(one.operate, "status"), pool.submit(one.operate, "client", "list")
        channels = pool.submit(one.request, "/v1/channels")
        # It follows the channel to its next node.
        assert one.json("channel", "show", "at-two")["node"] != "two"
    assert "No answer from  two" in status.result().stdout
    assert 'the node "two" is missing' in clients.result().stderr and "at-three" in clients.result().stdout
    assert (column(channels.result()[1]["unanswered"], "node"), channels.result()[1]["total"]) == (["two"], 3)
    two.kill()
    assert states() == {"one": "serving", "two": "dead", "three": "serving"}
    assert one.json("status")["unanswered"] == [{"node": "two", "cause": "it is dead"}]
    assert [one.metric(f'nodes{{state="{state}"}}') for state in ("serving", "dead")] == [2, 1]
    assert "dead" in cluster.node_command("list").stdout
    for command, cause in [
        ("forget three", "not dead"),
        ("drain two", "is dead"),
        ("resume four", "no node"),
    ]:
        assert cause in one.operate("node", *command.split(), check=False).stderr
    three.operate("node", "forget", "two")
    assert eventually(lambda: "two" not in states(), PATIENCE)

    three.operate("node", "drain", "one")
    assert eventually(lambda: states()["one"] == "draining", PATIENCE)
    assert [len(node["channels"]) for node in one.json("node", "list")["nodes"]] == [0, 3]
    assert "is draining" in one.operate("channel", "move", "at-one", "one", check=False).stderr
    assert one.json("channel", "create", "late")["node"] == "three"
    assert one.metric('moves_total{kind="handed_over"}') >= 1 <= three.metric('moves_total{kind="taken_up"}')
    one.operate("node", "resume", "one")
    assert eventually(lambda: cluster.loads() == [2, 2], PATIENCE)
    three.stop()
    assert eventually(lambda: states() == {"one": "serving"}, PATIENCE)


def test_channels_are_placed_by_load_unless_they_are_pinned(cluster):
    one, _ = cluster.start(count=2)
    placed = {"hot-1": "one", "hot-2": "one", "idle-1": "two", "idle-2": "two"}
    for name, node in placed.items():
        one.operate("channel", "create", name)
        one.operate("channel", "move", name, node)

    def keep_busy():
        for name in ["hot-1", "hot-2"]:
            publish(one, name, 1000)
        time.sleep(0.3)

    assert eventually(lambda: keep_busy() or one.metric('node_load{node="one"}') > 500, PATIENCE)
    assert dict(column(one.json("channel", "list"), "name", "node")) == placed
    one.operate("channel", "unpin", "hot-2")
    assert eventually(lambda: keep_busy() or cluster.owner("hot-2") is not one, PATIENCE)

    node = one.json("channel", "create", "ticks", "ConnectionReliability=BestEffort")["node"]
    move = ["channel", "move", "ticks", "two" if node == "one" else "one"]
    assert "--force" in one.operate(*move, check=False).stderr
    one.operate(*move, "--force")
