"""Suppliers without an ORB send the IDL types that omniORB would."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import CosNotification as CN
import Payloads as P
import pytest
from omniORB import CORBA, cdrMarshal

from clients import ANY, ORB, event, eventually, new_filter, push_consumer, push_supplier
from operated import Operated
from samples import PAYLOADS

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "leaving-corba.md").read_text()
EXAMPLE = ROOT / "examples" / "leaving-corba"


@pytest.fixture
def service(tmp_path):
    with Operated(tmp_path) as running:
        running.channel()  # So that the next is 1, as in the guide.
        yield running


def whole(received):
    """The event with all its TypeCodes. Padding is not cleared, so its bytes would not do."""
    if isinstance(received, CORBA.Any):
        code = received.typecode()
        return len(cdrMarshal(CORBA.TC_TypeCode, code)), repr(code), whole(received.value())
    if isinstance(received, list):
        return [whole(element) for element in received]
    if isinstance(received, CN.StructuredEvent | CN.EventHeader | CN.Property) or hasattr(
        received, "additionalInfo"
    ):
        return {name: whole(value) for name, value in vars(received).items()}
    return repr(received)


def received(consumer, count):
    assert eventually(lambda: len(consumer.events) >= count, 20)
    return whole(consumer.events)


@pytest.mark.parametrize("learnt", [False, True])
def test_the_guide_replaces_a_supplier_and_its_consumer_sees_no_difference(
    service, tmp_path, monkeypatch, learnt
):
    channel = service.channel()
    consumer = push_consumer(channel, filters=[new_filter(channel, "$perceivedSeverity == PS_MAJOR")])
    shutil.copy(EXAMPLE / "Telecom.idl", tmp_path)
    standard = Path(shutil.which("omniidl")).parents[1] / "share" / "idl" / "omniORB" / "COS"
    subprocess.run(["omniidl", "-bpython", f"-I{standard}", "Telecom.idl"], cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    __import__("Telecom")
    script = "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL))
    old = [
        sys.executable,
        shutil.copy(EXAMPLE / "corba_supplier.py", tmp_path),
        ORB.object_to_string(channel),
    ]
    if learnt:
        script = re.sub(r"cosnotify type create.*?\n#.*?\n", "", script, flags=re.DOTALL)
        held = push_consumer(channel)
        held.proxy.suspend_connection()
    subprocess.run(old, check=True)
    if learnt:
        service.run("type", "learn", "1", "Telecom/Alarm")

    (tmp_path / "supplier.py").write_text(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1])
    command = ["bash", "-euc", f'cosnotify() {{ "$COSNOTIFY" "$@"; }}\n{script}']
    done = subprocess.run(command, cwd=tmp_path, env=service.environment, capture_output=True, text=True)
    assert done.stdout.splitlines() == re.findall(r"^# (.*)", script, re.MULTILINE), done.stderr
    from_corba, from_python = received(consumer, 2)
    assert from_python == from_corba


@pytest.mark.parametrize("door", ["shell", "http"])
def test_what_subscribe_prints_is_published_again_as_it_was(service, door):
    # JSON keeps no sharing between value types.
    payloads = {name: payload for name, payload in PAYLOADS.items() if name != "valuetype"}
    payloads["nan"] = CORBA.Any(CORBA.TC_float, float("nan"))
    inside = CORBA.Any(P._tc_NameValues, [P.NameValue(name, value) for name, value in payloads.items()])
    fields = {name: value for name, value in payloads.items() if value.typecode().kind() != CORBA.tk_any}
    sent = event(inside, header={"Priority": 3, "Timeout": 10**12, "own": PAYLOADS["struct"]}, **fields)

    there, back = service.channel(ConnectionReliability=1), service.channel()
    first, second = push_consumer(there), push_consumer(back)
    service.run("subscribe", "1", "--client-id", "copy", "--count", "0")
    push_supplier(there).send(sent)
    service.run("type", "learn", "1", "Test/Tick")
    line = service.run("subscribe", "1", "--client-id", "copy", "--count", "1", "--int64", "text")
    if door == "shell":
        service.run("publish", "2", "--envelope", text=line)
    else:
        assert service.post("/channels/2/events?envelope=true", line).get("accepted") == 1
    assert received(second, 1) == received(first, 1)


def test_a_shape_is_learnt_from_the_next_plain_any_and_outlives_the_service(service):
    channel = service.channel(ConnectionReliability=1)
    supplier = push_supplier(channel, ANY)
    with service.begin("type", "learn", "1", "/%ANY", "--as", "Plant/Level") as learning:
        assert eventually(
            lambda: supplier.send(CORBA.Any(CORBA.TC_ushort, 1)) or learning.poll() is not None, 20
        )
        assert "plain any unsigned short" in learning.stdout.read()
    service.run("channel", "name", "1", "plant")
    service.crash_and_restart()

    consumer = push_consumer(service.factory.get_event_channel(1), ANY)
    service.run("publish", "plant", "--envelope", text='{"type": "Plant/Level", "data": 7}')
    assert received(consumer, 1) == whole([CORBA.Any(CORBA.TC_ushort, 7)])
    assert "none came in 1ms" in service.run("type", "learn", "plant", "A/B", "--wait", "1ms", fails=True)


def test_a_channel_is_named_once_and_by_a_name_that_is_free(service):
    service.channel(), service.channel()
    for _ in "ab":
        service.run("channel", "name", "1", "plant")
    assert service.json("channel", "show", "plant")["id"] == 1
    for channel, name, cause in [
        ("2", "plant", "is taken"),
        ("2", "7", "a number"),
        ("1", "b", 'has the name "plant"'),
    ]:
        assert cause in service.run("channel", "name", channel, name, fails=True)


def test_the_configuration_declares_shapes_and_explain_uses_them(tmp_path):
    shutil.copy(ROOT / "examples" / "Plant.idl", tmp_path / "plant.idl")
    (tmp_path / "site.toml").write_text(
        '[idl]\nfiles = ["plant.idl"]\n[types."Plant/Alarm"]\n'
        'fields = { severity = "Plant::Severity", place = "Plant::Position", note = "string" }\n'
    )
    (tmp_path / "elsewhere").mkdir()
    with Operated(tmp_path / "elsewhere", "--config", tmp_path / "site.toml") as service:
        _, channel = service.channel(), service.channel()
        consumer = push_consumer(channel, filters=[new_filter(channel, "$severity == MAJOR")])
        example = service.json("type", "show", "Plant/Alarm")["example"]
        assert list(example) == ["severity", "place", "note"]
        assert json.loads(service.run("type", "show", "Plant/Alarm", "--schema"))["required"] == list(example)

        def explain(**changes):
            client = service.json("client", "list", "1")[0]["id"]
            data = json.dumps(example | changes)
            return service.json("client", "explain", "1", client, "--type", "Plant/Alarm", data)

        assert [explain(severity=label)["passes"] for label in ("MINOR", "MAJOR")] == [False, True]
        assert explain(severity="MAJOR", note="é")["warnings"] == []
        assert "code set cannot carry" in explain(severity="MAJOR", note="世")["warnings"][0]

        good, bad = (
            example | {"severity": "MAJOR", "place": {"antenna": n, "azimuth": 0}} for n in (1, 70000)
        )
        lines, cause = f"{json.dumps(good)}\n{json.dumps(bad)}", "line 2: place.antenna: 70000 is not a short"
        assert service.post("/channels/1/events?type=Plant/Alarm", lines)["message"] == cause
        message = service.run("publish", "1", "--type", "Plant/Alarm", text=lines, fails=True)
        assert "line 2" in message and cause.removeprefix("line 2: ") in message
        assert len(consumer.settle(1)) == 1
