"""The nodes of a cluster, as child processes on loopback."""

import contextlib
import json
import os
import subprocess
import urllib.error
import urllib.request

import CosNotifyChannelAdmin
from omniORB import CORBA

from child import Child
from clients import ORB, eventually
from database import PATIENCE
from ports import free_port

SERVICES = ("iiop", "native", "http", "admin")


def cosnotify(*arguments, check=True, stdin=None, **variables):
    command, variables = [os.environ["COSNOTIFY"], *arguments], os.environ | variables
    done = subprocess.run(command, input=stdin, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0 or not check, done.stderr
    return done


def reconnect(reference):
    """omniORB learns that a connection has closed only by using it, and may hold several."""

    def answers():
        with contextlib.suppress(CORBA.COMM_FAILURE):
            return not reference._non_existent()

    assert eventually(answers, PATIENCE)


class Node(Child):
    def __init__(self, name, url, folder):
        super().__init__(folder / f"{name}.log")
        self.name, self.folder = name, folder / name
        self.ports = {service: free_port() for service in SERVICES}
        self.store = ["--store", url, "--node", name]
        self.program = os.environ["COSNOTIFY"]
        self.folder.mkdir()
        (self.folder / "cosnotify.toml").touch()

    def command(self):
        listen = [f"--{service}=127.0.0.1:{port}" for service, port in self.ports.items()]
        files = ["--config", "cosnotify.toml", "--data-dir", "."]
        return [self.program, "serve", "--services", ",".join(self.ports), *listen, *files, *self.store]

    def start(self):
        ready = self.folder / "addresses.json"
        ready.unlink(missing_ok=True)
        self.spawn(self.command(), cwd=self.folder)
        eventually(lambda: ready.exists() or not self.alive(), PATIENCE)
        assert ready.exists(), self.log()

    def operate(self, *arguments, **options):
        return cosnotify(*arguments, "--data-dir", self.folder, **options)

    def json(self, *arguments):
        return json.loads(self.operate(*arguments, "--json").stdout)

    def request(self, path, method="GET", token=None, body=None, service="admin"):
        """The status, and the body as JSON if it is that. The admin API is given this node's own token."""
        token = token or (service == "admin" and (self.folder / "admin.token").read_text().strip())
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        url, data = f"http://127.0.0.1:{self.ports[service]}{path}", body and json.dumps(body).encode()
        try:
            answer = urllib.request.urlopen(urllib.request.Request(url, data, headers, method=method))
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            text = answer.read().decode()
            return answer.status, json.loads(text) if text.startswith("{") else text

    def metric(self, series):
        lines = self.request("/metrics")[1].splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"cosnotify_{series} "))

    def reference(self, key):
        return ORB.string_to_object(f"corbaloc::1.2@127.0.0.1:{self.ports['iiop']}/{key}")

    def resolve(self, key, interface):
        return self.reference(key)._narrow(interface)

    def factory(self):
        return self.resolve("NotificationService", CosNotifyChannelAdmin.EventChannelFactory)


class Cluster:
    def __init__(self, database, folder):
        self.database, self.folder = database, folder
        self.nodes = [Node(name, database.url, folder) for name in ("one", "two", "three")]

    def use(self, url):
        for node in self.nodes:
            node.store = ["--store", url, "--node", node.name]

    def start(self, config="", count=None):
        del self.nodes[count or len(self.nodes) :]
        for node in self.nodes:
            (node.folder / "cosnotify.toml").write_text(config)
            node.start()
        return self.nodes

    def node_command(self, *arguments, check=True):
        return cosnotify("node", *arguments, "--store", self.database.url, check=check)

    def placement(self):
        """The ids and names of the channels of each node that is not dead."""
        listed = json.loads(self.node_command("list", "--json").stdout)["nodes"]
        listed = [node for node in listed if node["state"] != "dead"]
        return {node["name"]: {one["id"]: one["name"] for one in node["channels"]} for node in listed}

    def loads(self):
        return sorted(len(channels) for channels in self.placement().values())

    def owner(self, channel):
        """The node that owns the channel of this id or name, if any does."""
        owners = [name for name, owned in self.placement().items() if channel in (*owned, *owned.values())]
        return next((node for node in self.nodes if node.name in owners), None)

    def others(self, node):
        return [other for other in self.nodes if other is not node]

    def native_url(self):
        addresses = ",".join(f"tcp://127.0.0.1:{node.ports['native']}" for node in self.nodes)
        return f"{addresses}?retry_interval=200ms&ping_interval=1s&connect_timeout=1s"
