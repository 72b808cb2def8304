"""Events cross between omniORB and the native client, through filters."""

import json
import os
import subprocess

import CosNotifyChannelAdmin
import Payloads as P
import pytest
from omniORB import CORBA

from clients import ANY, ORB, STRUCTURED, as_dict, event, new_filter, push_consumer, push_supplier, to_any
from ports import free_port
from samples import ALARM
from service import Service


class Site:
    """A service with a channel that a native client made, as both kinds of client reach it."""

    def __init__(self, service, port):
        self._service, self._port = service, port
        self.subscribe("--client-id", "first", "--count", "0")
        reference = ORB.string_to_object(f"corbaloc::127.0.0.1:{service.port}/plant")
        self.channel = reference._narrow(CosNotifyChannelAdmin.EventChannel)

    def _run(self, command, *flags, text=""):
        line = [os.environ["COSNOTIFY"], command, "plant", "--server", f"tcp://127.0.0.1:{self._port}"]
        done = subprocess.run([*line, *flags], input=text, capture_output=True, text=True, timeout=30)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def subscribe(self, *flags):
        return self._run("subscribe", *flags)

    def publish(self, *objects):
        self._run("publish", "--type", "Plant/Alarm", text="\n".join(map(json.dumps, objects)))


@pytest.fixture
def site(tmp_path):
    port = free_port()
    with Service(tmp_path, "--services", "native", "--native", f"127.0.0.1:{port}") as service:
        yield Site(service, port)


@pytest.mark.parametrize("style", [STRUCTURED, ANY])
def test_a_corba_consumer_filters_and_reads_the_fields_of_native_events(site, style):
    wanted = "$type_name == 'Alarm' and $severity > 2 and $place.x == 7 and $labels(unit) == 'kPa'"
    consumer = push_consumer(site.channel, style, filters=[new_filter(site.channel, wanted)])
    alarm = {
        "severity": 4,
        "text": "Größe",
        "place": {"x": 7, "path": [{"y": 1.5}, {"y": 2.5}], "note": None},
        "labels": {"unit": "kPa", "shift 2": True},
        "other": {"z": "a struct of another shape"},
        "mixed": [1, "two"],
    }
    site.publish({**alarm, "severity": 1}, {**alarm, "place": {"x": 8}}, alarm)

    consumer.take(1)
    consumer.settle(1)
    (received,) = consumer.events
    fields = as_dict((received.value() if style == ANY else received).filterable_data)
    assert (fields["severity"], fields["text"], fields["other"].z) == (4, "Größe", alarm["other"]["z"])
    assert [step.y for step in fields["place"].path] == [1.5, 2.5]
    assert fields["place"].note.value() is None
    assert as_dict(fields["labels"]) == alarm["labels"]
    assert [element.value() for element in fields["mixed"]] == [1, "two"]


def test_a_native_consumer_filters_corba_events_and_prints_idl_values_as_json(site):
    site.subscribe("--client-id", "night", "--filter", "$severity == MAJOR or $zone == 'süd'", "--count", "0")
    structured, plain = push_supplier(site.channel), push_supplier(site.channel, ANY)
    minor, major = (CORBA.Any(P._tc_Severity, level) for level in (P.MINOR, P.MAJOR))
    body = CORBA.Any(P._tc_Money, CORBA.fixed("19.99"))
    structured.send(
        event(severity=minor, zone="nord"),
        event(body, header={"Priority": 3}, severity=minor, zone="süd"),
        event(None, severity=major, wide=to_any("Ω", CORBA.TC_wstring)),
    )
    plain.send(CORBA.Any(P._tc_Alarm, ALARM))

    first, second, third = site.subscribe("--client-id", "night", "--count", "3")
    assert first == {
        "type": "Test/Tick",
        "name": "tick",
        "header": {"Priority": 3},
        "data": {"severity": "MINOR", "zone": "süd"},
        "body": 19.99,
        "source": second["source"],
        "sequence": 2,
        "time": first["time"],
        "position": second["position"] - 1,
    }
    assert (second["data"], second["sequence"]) == ({"severity": "MAJOR", "wide": "Ω"}, 3)
    assert (third["type"], third["sequence"]) == ("/%ANY", 1)
    assert third["source"] != first["source"]
    assert third["data"] == {
        "source": "pump-7",
        "severity": "MAJOR",
        "position": {"quality": 3, "azimuth": 181.25, "antenna": 12, "elevation": 44.5},
        "reading": {"_d": 2, "text": "overheated"},
        "codes": [10, 20, 30],
        "tags": ["north", "wet"],
        "extras": {"shift": "night", "retries": 4},
        "serial": 2**63 + 1,
    }
