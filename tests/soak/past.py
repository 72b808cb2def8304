"""A channel with a bounded history and a current state, its supplier, and the visitors that start there."""

import functools
import json
import threading
import time

import clients
from clients import MILLISECOND, SEQUENCE
from sites import located
from subject import PATIENCE, PROGRAM
from visitors import FATES, running

CHANNEL, TYPE = "past", "Soak/Step"
KEYS = 5
# More than soak.toml lets the history hold.
FILL = 1000
# How many of the latest events a visitor must get. The oldest may be dropped before it comes to them, and
# the one that is being sent may have replaced a key.
DEPTH = {"oldest": 50, "state": KEYS - 1}


class Past:
    def __init__(self, subject):
        self._subject, self._sent = subject, 0
        self._channel = located(subject.port, CHANNEL)
        self._supplier = clients.push_supplier(self._channel, SEQUENCE)
        # A history that is still filling up would pass for a leak.
        self.supply(FILL)

    def supply(self, count=1):
        numbers = range(self._sent, self._sent + count)
        self._supplier.send(*(clients.event(kind=TYPE.split("/"), step=n, key=n % KEYS) for n in numbers))
        self._sent += count

    def _follow(self, start, steps):
        """The past must lead into live events, with no gap and no repeat."""
        got = [next(steps)]
        live = self._sent + 1
        while got[-1] < live:
            got.append(next(steps))
        due = list(range(live - 1 - DEPTH[start], live + 1))
        assert got == sorted(set(got)) and got[-len(due) :] == due, f"from {start}, {due} were due in {got}"

    def _native(self, start, fate, _):
        server = ["--server", f"tcp://{self._subject.addresses['native']}", CHANNEL]
        with running([PROGRAM, "subscribe", "--type", TYPE, "--from", start, *server]) as process:
            watchdog = threading.Timer(PATIENCE, process.kill)
            watchdog.start()
            try:
                self._follow(start, (json.loads(line)["data"]["step"] for line in process.stdout))
            finally:
                watchdog.cancel()
            fate(process)

    def _http(self, start, _):
        """Its session is left to lapse."""

        def ask(*request):
            status, body = self._subject.request(*request)
            assert status < 300, body
            return json.loads(body)

        def steps():
            ack = ""
            for _ in patiently():
                for event in ask("GET", f"/v1/sessions/{session}/events?wait=1s{ack}")["events"]:
                    ack = f"&ack={event['id']}"
                    yield event["data"]["step"]

        request = {"type": TYPE, "from": start, "lease": "3s"}
        session = ask("POST", f"/v1/channels/{CHANNEL}/sessions", request)["session"]
        self._follow(start, steps())

    def _corba(self, start, _):
        def steps():
            for _ in patiently():
                while consumer.events:
                    fields = clients.as_dict(consumer.events.pop(0).filterable_data)
                    if "step" in fields:
                        yield fields["step"]

        qos = {"StartFrom": start, "MaximumBatchSize": 100, "PacingInterval": 100 * MILLISECOND}
        consumer = clients.push_consumer(self._channel, SEQUENCE, **qos)
        self._follow(start, steps())
        consumer.proxy.disconnect_sequence_push_supplier()

    def lanes(self):
        return [
            {
                f"native from {start}: {fate.__name__}": functools.partial(self._native, start, fate)
                for fate in FATES
            }
            | {f"HTTP from {start}": functools.partial(self._http, start)}
            | {f"CORBA from {start}": functools.partial(self._corba, start)}
            for start in DEPTH
        ]


def patiently():
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        yield
        time.sleep(0.1)
    raise AssertionError(f"waited {PATIENCE} s for the past to lead into live events")
