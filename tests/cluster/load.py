"""Numbered persistent events, from omniORB and native suppliers to omniORB and native consumers."""

import collections
import itertools
import json
import os
import subprocess
import threading
import time

import CosNotifyChannelAdmin
from omniORB import CORBA

from clients import as_dict, event, eventually, push_consumer, push_supplier
from cluster import PATIENCE, cosnotify

CHANNEL = "plant"
CONFIG = f"[channels.{CHANNEL}]\n"
SOURCES = ("corba-1", "corba-2", "native")
# Suppliers keep pace with the omniORB consumer, however busy the machine is.
MOST_AHEAD = 10


class Load:
    """The clients get their references and addresses once, and are never told of a failure."""

    def __init__(self, cluster):
        self.sent = dict.fromkeys(SOURCES, 0)
        self._heard = collections.Counter()
        self._errors = collections.Counter()
        self._stopping = threading.Event()
        self._output = cluster.folder / "received.jsonl"
        channel = cluster.nodes[-1].resolve(CHANNEL, CosNotifyChannelAdmin.EventChannel)
        self._consumer = push_consumer(channel)
        self._consumer.before = self._note_delivery

        server = ["--server", cluster.native_url(), CHANNEL]
        subscribe = ["subscribe", "--client-id", "reader", *server]
        cosnotify(*subscribe, "--count", "0")
        program, queue = os.environ["COSNOTIFY"], cluster.folder / "queue"
        with self._output.open("w") as output:
            self._subscriber = subprocess.Popen([program, *subscribe], stdout=output)
        publish = [program, "publish", "--guaranteed", "--queue", queue, *server]
        self._publisher = subprocess.Popen(publish, stdin=subprocess.PIPE, text=True)

        senders = [self._corba_sender(push_supplier(channel)) for _ in range(2)] + [self._send_native]
        jobs = zip(SOURCES, senders, strict=True)
        self._threads = [threading.Thread(target=self._supply, args=job, daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()

    def _supply(self, source, send):
        while not self._stopping.wait(0.005):
            if self.sent[source] < self._heard[source] + MOST_AHEAD:
                send(source=source, number=self.sent[source])
                self.sent[source] += 1

    def _note_delivery(self):
        for previous in self._consumer.events[-1:]:
            fields = as_dict(previous.filterable_data)
            self._heard[fields["source"]] = fields["number"]

    def _corba_sender(self, supplier):
        def send(**fields):
            while True:
                try:
                    return supplier.send(event(**fields))
                except (CORBA.TRANSIENT, CORBA.COMM_FAILURE, CORBA.PERSIST_STORE, CORBA.TIMEOUT) as error:
                    self._errors[repr(error)] += 1
                    time.sleep(0.1)

        return send

    def _send_native(self, **fields):
        print(json.dumps(fields), file=self._publisher.stdin, flush=True)

    def _received(self):
        """What each consumer has got."""
        lines = self._output.read_text().split("\n")[:-1]
        corba = [as_dict(one.filterable_data) for one in list(self._consumer.events)]
        return corba, [json.loads(line)["data"] for line in lines]

    def _has_arrived(self, counts):
        wanted = {(source, count - 1) for source, count in counts.items()}
        return all(wanted <= {(one["source"], one["number"]) for one in got} for got in self._received())

    def flows(self):
        """Waits until events that are yet to be sent have gone from the suppliers to every consumer."""
        counts = {source: self.sent[source] + 2 * MOST_AHEAD for source in SOURCES}
        assert eventually(lambda: time.sleep(0.2) or self._has_arrived(counts), PATIENCE), (
            f"wanted {counts}, sent {self.sent}, heard {self._heard}, after {self._errors}"
        )

    def finish(self):
        """Checks that nothing is lost or out of order, and returns how many deliveries were repeats."""
        self._stopping.set()
        for thread in self._threads:
            thread.join(PATIENCE)
        assert eventually(lambda: self._has_arrived(self.sent), PATIENCE)
        repeats = 0
        for received, source in itertools.product(self._received(), SOURCES):
            numbers = [one["number"] for one in received if one["source"] == source]
            assert list(dict.fromkeys(numbers)) == list(range(self.sent[source])), source
            repeats += len(numbers) - self.sent[source]
        assert self._consumer.disconnects == 0
        return repeats

    def close(self):
        self._stopping.set()
        for process in (self._publisher, self._subscriber):
            process.kill()
            process.wait()
