"""The service under the soak, and the gauges that are read from it."""

import collections
import contextlib
import http.client
import io
import json
import os
import re
import time
from pathlib import Path

from child import Child

# For anything that must happen, however busy the machine is.
PATIENCE = 90
CHANNEL = "plant"
CHUNK_PARTS = 16, 17
# Recent teardowns and operators' actions, in rings of rows that take hours to fill.
AFFAIRS = bytes([0, 19])
PROGRAM = os.environ["COSNOTIFY"]


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited {PATIENCE} s for {what}"
        time.sleep(0.1)


class Subject(Child):
    def __init__(self, folder):
        super().__init__(folder / "service.log")
        self.folder, self._data = folder, folder / "data"

    def start(self):
        command = [
            PROGRAM,
            "serve",
            "--config",
            Path(__file__).with_name("soak.toml"),
            "--data-dir",
            self._data,
        ]
        # An idle allocator keeps megabytes of free pages, which would drown a small leak.
        self.spawn(command, env=os.environ | {"MIMALLOC_PURGE_DELAY": "0"})
        self._proc, ready = Path(f"/proc/{self.process.pid}"), self._data / "addresses.json"
        wait_for(lambda: ready.exists() or not self.alive(), "the service to start")
        assert ready.exists(), self.log()
        self.addresses = json.loads(ready.read_text())["services"]
        self.iiop = f"corbaloc::1.2@{self.addresses['iiop']}"
        self.port, self.mqtt = (int(self.addresses[name].split(":")[1]) for name in ("iiop", "mqtt"))
        self._login = {"Authorization": f"Bearer {(self._data / 'admin.token').read_text().strip()}"}

    def request(self, method, path, body=None, service="http"):
        """The status and the body of an answer, from a connection of its own."""
        with contextlib.closing(
            http.client.HTTPConnection(self.addresses[service], timeout=PATIENCE)
        ) as link:
            headers = self._login if service == "admin" else {}
            link.request(method, path, None if body is None else json.dumps(body), headers)
            answer = link.getresponse()
            return answer.status, answer.read()

    def _ask_admin(self, path):
        status, body = self.request("GET", path, service="admin")
        assert status == 200, body
        return body

    def _metrics(self):
        return re.findall(r"^cosnotify_(\w+)(\S*) (\S+)$", self._ask_admin("/metrics").decode(), re.MULTILINE)

    def teardowns(self):
        found = ((labels, value) for name, labels, value in self._metrics() if name == "teardowns_total")
        return collections.Counter({labels.split('"')[1]: int(value) for labels, value in found})

    def gauges(self):
        # The process is read first, so that the request for the metrics is not among its sockets.
        status = dict(re.findall(r"(\w+):\s+(\d+)", (self._proc / "status").read_text()))
        descriptors = list(each_that_stays(os.readlink, (self._proc / "fd").iterdir()))
        files = dict(each_that_stays(lambda file: (file.name, file.stat().st_size), self._data.iterdir()))
        totals = collections.defaultdict(int)
        for name, _, value in self._metrics():
            totals[name] += int(float(value))
        metrics = dict(totals)
        return {
            "resident KiB": int(status["VmRSS"]),
            "heap KiB": int(status["RssAnon"]) + int(status["VmSwap"]),
            "queued KiB": metrics["memory_used_bytes"] >> 10,
            "descriptors": len(descriptors),
            "sockets": sum(target.startswith("socket:") for target in descriptors),
            "threads": int(status["Threads"]),
            "tasks": metrics["tasks"],
            "channels": metrics["channels"],
            "admins": json.loads(self._ask_admin(f"/v1/channels/{CHANNEL}/admins?limit=1"))["total"],
            "proxies": metrics["consumers"] + metrics["suppliers"],
            "backlog": metrics["backlog_events"],
            "disk KiB": sum(files.values()) >> 10,
        }

    def stored(self):
        """What the store holds apart from dead space, going by a backup. See docs/stored-format.md."""
        backup, objects, event_bytes = io.BytesIO(self._ask_admin("/v1/backup")), 0, 0

        def field():
            return backup.read(int.from_bytes(backup.read(4), "little"))

        assert backup.readline() + backup.read(1) == b"cosnotify backup\n\x02"
        while key := field():
            value = field()
            if key[0] == 1 and key[5] in CHUNK_PARTS:
                event_bytes += len(value)
            elif not key.startswith(AFFAIRS):
                objects += 1
        return {"stored objects": objects, "stored KiB": event_bytes >> 10}


def each_that_stays(read, paths):
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            yield read(path)
