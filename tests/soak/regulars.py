"""The clients that stay: a supplier at each door, and durable consumers that must get all that those send."""

import contextlib
import json
import signal
import subprocess
import threading
import time

import CosNotifyChannelAdmin as Admin
import CosNotifyComm
import CosNotifyFilterExt
import omniORB

import clients
import webhooks
from clients import MILLISECOND, ORB
from doors import Paho
from logbook import Logbook
from past import Past
from ports import free_port
from subject import CHANNEL, PATIENCE, PROGRAM, wait_for
from visitors import script

SOURCES = "corba", "native", "http", "mqtt"
TYPE = "Soak/Tick"
# With 25 events a second, the journal turns over every few minutes.
PADDING = "x" * 4096
# Visitors ask for one lot, to get a share of the events.
LOTS = 5
TEARDOWN_HISTORY = 10_000


class Ledger:
    """What one consumer has got. Repeats are allowed, and nothing may be skipped."""

    def __init__(self):
        self.due, self.repeats, self.gaps = dict.fromkeys(SOURCES, 0), 0, []

    def enter(self, event):
        source, number = event["data"]["source"], event["data"]["number"]
        if number > self.due[source]:
            self.gaps.append(f"{source} {self.due[source]} to {number - 1}")
        self.repeats += number < self.due[source]
        self.due[source] = max(self.due[source], number + 1)


class Printer:
    """A consumer in a process of its own, which prints a line for each event."""

    def __init__(self, log, *command):
        self.ledger, self._log, self._command = Ledger(), log, command
        self._start()

    def _start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, stderr=log)
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout], daemon=True)
        self._reader.start()

    def _read(self, lines):
        with lines:
            for line in lines:
                if line.endswith(b"\n"):
                    self.ledger.enter(json.loads(line))

    def close(self):
        self._process.kill()
        self._process.wait()
        self._reader.join()

    def crash(self, seconds):
        self.close()
        time.sleep(seconds)
        self._start()
        self._await_event()

    def freeze(self, seconds):
        self._process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._process.send_signal(signal.SIGCONT)
        self._await_event()

    def _await_event(self):
        before = dict(self.ledger.due)
        wait_for(lambda: self.ledger.due != before or self._process.poll(), f"an event for {self._command}")
        status = self._process.poll()
        assert not status, f"{self._command} ended with {status}:\n{self._log.read_text()[-2000:]}"


class HttpConsumer:
    def __init__(self, subject):
        self.ledger, self._subject, self._closed = Ledger(), subject, False
        self._away = threading.Lock()
        self._open()
        threading.Thread(target=self._pull, daemon=True).start()

    def _open(self):
        def opened():
            status, body = self._subject.request("POST", f"/v1/channels/{CHANNEL}/sessions", request)
            self._session, self._ack = json.loads(body).get("session"), ""
            return status < 300

        request = {"client_id": "http", "type": TYPE, "lease": "2s"}
        wait_for(opened, "the last HTTP session to lapse")

    def _pull(self):
        with contextlib.suppress(OSError):
            while not self._closed:
                with self._away:
                    path = f"/v1/sessions/{self._session}/events?wait=0s{self._ack}"
                    status, body = self._subject.request("GET", path)
                    if status != 200:
                        self._open()
                    for event in json.loads(body).get("events", []):
                        self.ledger.enter(event)
                        self._ack = f"&ack={event['id']}"
                time.sleep(0.3)

    def crash(self, seconds):
        """Forgets its session, and what it had yet to acknowledge."""
        with self._away:
            time.sleep(seconds)
            self._open()

    def close(self):
        self._closed = True


class Regulars:
    def __init__(self, subject, cleanup):
        self._subject, self.sent = subject, dict.fromkeys(SOURCES, 0)
        omniORB.setClientCallTimeout(PATIENCE * 1000)
        self._channel = self._find(CHANNEL)
        self._server = ["--server", f"tcp://{subject.addresses['native']}?retry_interval=200ms", CHANNEL]
        self._log, self.consumers = subject.folder / "consumers.log", {}
        for name, start in {
            "corba push": self._push_consumer,
            "corba pull": self._pull_consumer,
            "native": lambda: self._native_consumer("returning"),
            "undisturbed native": lambda: self._native_consumer("undisturbed"),
            "http": lambda: HttpConsumer(subject),
            "mqtt": self._mqtt_consumer,
            "webhook": self._webhook,
        }.items():
            self.consumers[name] = cleanup.enter_context(contextlib.closing(start()))
        self._supplier = clients.push_supplier(self._channel)
        publish = [PROGRAM, "publish", "--type", TYPE, "--guaranteed", "--queue", subject.folder / "queue"]
        self._publisher = subprocess.Popen([*publish, *self._server], stdin=subprocess.PIPE, text=True)
        cleanup.callback(self._publisher.kill)
        self._mqtt_publisher = cleanup.enter_context(self._paho("mqtt-publisher"))
        self.past, self.logbook = Past(subject), Logbook(subject)

    def _proxy(self, direction, peer):
        proxy, _ = clients.obtain(self._channel.default_consumer_admin, direction, "supplier")
        getattr(proxy, f"connect_structured_{direction}_consumer")(peer)
        proxy.add_filter(clients.new_filter(self._channel, clients.constraint("TRUE", TYPE.split("/"))))
        return proxy

    def _corba_consumer(self, *arguments):
        return Printer(self._log, *script("durable_consumer.py", *arguments))

    def _push_consumer(self):
        port = free_port()
        reference = ORB.string_to_object(f"corbaloc::1.2@127.0.0.1:{port}/consumer")
        proxy = self._proxy("push", reference._unchecked_narrow(CosNotifyComm.StructuredPushConsumer))
        proxy.set_qos(
            clients.properties(DeliveryTimeout=2000 * MILLISECOND, ReconnectInterval=200 * MILLISECOND)
        )
        return self._corba_consumer("push", str(port))

    def _pull_consumer(self):
        return self._corba_consumer("pull", ORB.object_to_string(self._proxy("pull", None)))

    def _native_consumer(self, name):
        # Shared, so that a return is not refused while the service has yet to notice the crash.
        command = [
            PROGRAM,
            "subscribe",
            "--client-id",
            name,
            "--sharing",
            "by_publisher",
            "--type",
            TYPE,
            *self._server,
        ]
        subprocess.run([*command, "--count", "0"], check=True, capture_output=True)
        return Printer(self._log, *command)

    def _paho(self, name):
        return Paho(self._subject.mqtt, name, login=(f"{CHANNEL}:",))

    def _mqtt_consumer(self):
        with self._paho("mqtt") as client:
            assert client.listen(f"{TYPE}/#") == 1
        return Printer(self._log, *script("durable_subscriber.py", self._subject.mqtt, CHANNEL, "mqtt"))

    def _webhook(self):
        port = free_port()
        webhooks.create(self._subject, "webhook", {"url": f"http://127.0.0.1:{port}", "types": [TYPE]})
        return Printer(self._log, *script("durable_receiver.py", port))

    def fill_teardown_history(self):
        """The history grows up to its limit, which would pass for a leak."""
        channel = self._find("bulk")
        for _ in range(TEARDOWN_HISTORY // 100):
            admin, _ = channel.new_for_consumers(Admin.AND_OP)
            admin.set_qos(clients.properties(ConnectionReliability=0))
            for _ in range(100):
                admin.obtain_notification_pull_supplier(Admin.ANY_EVENT)
            admin.destroy()

    def _find(self, name):
        return ORB.string_to_object(f"{self._subject.iiop}/{name}")._narrow(Admin.EventChannel)

    def count_filters(self):
        """A factory numbers its filters from 1. Looking at one counts as using it, and puts off its end."""
        factory = self._channel.default_filter_factory._narrow(CosNotifyFilterExt.FilterFactory)
        probe = factory.create_filter("EXTENDED_TCL")
        numbers = range(1, factory.get_filterid(probe))
        probe.destroy()
        return sum(factory.get_filter(number) is not None for number in numbers)

    def supply(self):
        """Sends one event through each door, and adds to the past and the log."""
        senders = self._send_corba, self._send_native, self._send_http, self._send_mqtt
        for source, send in zip(SOURCES, senders, strict=True):
            number = self.sent[source]
            send({"source": source, "number": number, "lot": number % LOTS, "padding": PADDING})
            self.sent[source] += 1
        self.past.supply()
        self.logbook.write()
        time.sleep(0.14)

    def _send_corba(self, fields):
        self._supplier.send(clients.event(kind=TYPE.split("/"), **fields))

    def _send_native(self, fields):
        print(json.dumps(fields), file=self._publisher.stdin, flush=True)

    def _send_http(self, fields):
        path = f"/v1/channels/{CHANNEL}/events?type={TYPE}&guaranteed=true&client_id=http"
        status, body = self._subject.request("POST", path, fields)
        assert status == 200, body

    def _send_mqtt(self, fields):
        self._mqtt_publisher.send(TYPE, fields)

    def mishaps(self):
        """Two lanes, since one would make the warm-up longer."""
        plans = [
            # A CORBA pull has no acknowledgement, so that consumer may hang but not crash.
            {"corba push": "crash freeze", "corba pull": "freeze", "native": "crash freeze"},
            {"http": "crash", "mqtt": "crash freeze", "webhook": "crash freeze"},
        ]

        def mishap(act):
            return lambda random: act(random.uniform(0.2, 4))

        return [
            {
                f"{name} regular: {fate}": mishap(getattr(self.consumers[name], fate))
                for name, fates in plan.items()
                for fate in fates.split()
            }
            for plan in plans
        ]

    def await_delivery(self):
        for name, consumer in self.consumers.items():
            ledger = consumer.ledger
            wait_for(
                lambda ledger=ledger: ledger.gaps or ledger.due == self.sent, f"{name} to get {self.sent}"
            )
            assert not ledger.gaps, f"the {name} consumer missed {', '.join(ledger.gaps[:10])}"
