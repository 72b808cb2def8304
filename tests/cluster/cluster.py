"""A PostgreSQL server and the nodes that share it, as child processes on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import threading
from pathlib import Path

import CosNotifyChannelAdmin

from child import Child
from clients import ORB, eventually
from ports import free_port

PATIENCE = 40
SERVICES = ("iiop", "native", "http", "admin")


def cosnotify(*arguments, check=True):
    done = subprocess.run([os.environ["COSNOTIFY"], *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0 or not check, done.stderr
    return done


class Database:
    def __init__(self, folder):
        self._folder = folder
        self.port = int(self.control("create"))
        self.url = f"postgres://postgres:hunter2@127.0.0.1:{self.port}/postgres"

    def control(self, action):
        return subprocess.check_output([Path(__file__).with_name("postgres"), action, self._folder])


class Relay:
    """Stands between one node and the database. While `passing` is clear, nothing gets through."""

    def __init__(self, database):
        self.passing = threading.Event()
        self.passing.set()
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = database.url.replace(f":{database.port}/", f":{listener.getsockname()[1]}/")
        threading.Thread(target=self._accept, args=(listener, database.port), daemon=True).start()

    def _accept(self, listener, port):
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and self.passing.wait():
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


class Node(Child):
    def __init__(self, name, url, folder):
        super().__init__(folder / f"{name}.log")
        self.name, self.folder = name, folder / name
        self.ports = {service: free_port() for service in SERVICES}
        self.store = ["--store", url, "--node", name]
        self.folder.mkdir()
        (self.folder / "cosnotify.toml").touch()

    def command(self):
        listen = [f"--{service}=127.0.0.1:{port}" for service, port in self.ports.items()]
        files = ["--config", "cosnotify.toml", "--data-dir", "."]
        return [
            os.environ["COSNOTIFY"],
            "serve",
            "--services",
            ",".join(SERVICES),
            *listen,
            *files,
            *self.store,
        ]

    def start(self):
        ready = self.folder / "addresses.json"
        ready.unlink(missing_ok=True)
        self.spawn(self.command(), cwd=self.folder)
        eventually(lambda: ready.exists() or not self.alive(), PATIENCE)
        assert ready.exists(), self.log()

    def resolve(self, key, interface):
        return ORB.string_to_object(f"corbaloc::1.2@127.0.0.1:{self.ports['iiop']}/{key}")._narrow(interface)

    def factory(self):
        return self.resolve("NotificationService", CosNotifyChannelAdmin.EventChannelFactory)


class Cluster:
    def __init__(self, database, folder):
        self.database, self.folder = database, folder
        self.nodes = [Node(name, database.url, folder) for name in ("one", "two", "three")]

    def start(self, config=""):
        for node in self.nodes:
            (node.folder / "cosnotify.toml").write_text(config)
            node.start()
        return self.nodes

    def node_command(self, *arguments, check=True):
        return cosnotify("node", *arguments, "--store", self.database.url, check=check)

    def placement(self):
        """The ids and names of each node's channels."""
        listed = json.loads(self.node_command("list", "--json").stdout)["nodes"]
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
