"""Structs, unions, wide text and a large event cross from every ORB to every other, pushed and pulled."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import CosNotifyChannelAdmin as Admin
import Payloads as P
import pytest
from omniORB import CORBA

from clients import ORB, event, push_consumer, push_supplier
from samples import PAYLOADS

OMNIORB = [os.environ["CPP_CLIENT"], "-ORBendPoint", "giop:tcp:127.0.0.1:"]
JAVA = [
    *(
        os.environ["JAVA"],
        "-cp",
        os.environ["JAVA_CLASSES"],
        "-XX:TieredStopAtLevel=1",
        "-Dfile.encoding=UTF-8",
    ),
    *(
        "-Dcom.sun.CORBA.ORBServerHost=127.0.0.1",
        "-Dcom.sun.CORBA.INTERNAL USE ONLY: listen on all interfaces=false",
    ),
]
JAVA_GIOP = "-Dcom.sun.CORBA.giop.ORBGIOPVersion"
ORBS = {
    "omniorb": OMNIORB,
    "jdk": [*JAVA, "Client"],
    "jdk_giop_1_1": [*JAVA, f"{JAVA_GIOP}=1.1", "Client"],
    "combat": [os.environ["TCLSH"], Path(__file__).with_name("client.tcl")],
}
MODELS = ["push", "pull"]
LARGE_SUM = sum(n % 256 for n in range(1, 1_000_001))
EXPECTED = [
    "Zürich | Grüße, 世界 € | 0 181.25 | count 7 | 0 samples, sum 0",
    "Zürich | Grüße, 世界 € | 1 181.25 | level 1 | 1 samples, sum 1",
    f"Zürich | Grüße, 世界 € | 2 181.25 | celsius -0.50 | 1000000 samples, sum {LARGE_SUM}",
]


@pytest.fixture
def spawn():
    with ExitStack() as cleanup:

        def start(*command):
            process = cleanup.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8")
            )
            cleanup.callback(process.kill)
            return process

        yield start


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("orb", ORBS)
def test_a_supplier_reaches_every_kind_of_consumer(service, spawn, orb, model):
    corbaloc = f"corbaloc::127.0.0.1:{service.port}/EventChannel"
    channel = ORB.string_to_object(corbaloc)._narrow(Admin.EventChannel)
    ior = ORB.object_to_string(channel.default_consumer_admin.MyChannel)

    def start(orb, role, model):
        # Combat keeps the connection that it opened for a corbaloc URL, which has no code sets for wide text.
        url = ior if orb == "combat" or model == "push" else corbaloc
        return spawn(*ORBS[orb], url, role, model)

    consumers = {(name, how): start(name, "consumer", how) for name in ORBS for how in MODELS}
    for name, consumer in consumers.items():
        assert consumer.stdout.readline() == "connected\n", name
    assert start(orb, "supplier", model).wait(20) == 0, service.log()
    for name, consumer in consumers.items():
        assert consumer.wait(20) == 0, (name, service.log())
        assert consumer.stdout.read().splitlines() == EXPECTED, name


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_values_survive_being_read_and_written_by_the_jdk(service, spawn, version):
    # It miscounts a negative fixed, drops a leading U+FEFF, and needs a class for each value type.
    beyond_it = {"fixed", "astral_wstring", "valuetype", "value_box"}
    payloads = {name: payload for name, payload in PAYLOADS.items() if name not in beyond_it}
    known_box = ORB.create_value_box_tc(
        "IDL:omg.org/CORBA/WStringValue:1.0", "WStringValue", CORBA.TC_wstring
    )
    payloads["known_box"] = CORBA.Any(known_box, "boxed")
    # These span many of its fragments.
    payloads["doubles"] = CORBA.Any(P._tc_Doubles, [n / 3 for n in range(3000)])
    payloads["wide"] = CORBA.Any(CORBA.TC_wstring, "ab世" * 3000)
    payloads["anys"] = CORBA.Any(
        P._tc_NameValues, [P.NameValue("x" * n, PAYLOADS["struct"]) for n in range(30)]
    )

    there, back = service.channel(), service.channel()
    relay = spawn(*JAVA, f"{JAVA_GIOP}={version}", "Relay", *map(ORB.object_to_string, (there, back)))
    assert relay.stdout.readline() == "connected\n"
    consumer = push_consumer(back)
    push_supplier(there).send(*map(event, payloads.values()))
    received = dict(zip(payloads, map(repr, consumer.take(len(payloads), seconds=20)), strict=False))
    assert received == {name: repr(payload.value()) for name, payload in payloads.items()}
