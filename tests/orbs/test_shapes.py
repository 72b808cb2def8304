"""Generated stubs of other ORBs extract what a supplier without an ORB sent."""

import json
from pathlib import Path

import pytest

from clients import ORB
from operated import Operated
from test_matrix import EXPECTED, MODELS, ORBS, spawn  # noqa: F401

IDL = Path(__file__).parents[2] / "examples" / "Plant.idl"


def alarm(number):
    return {
        "source": "Zürich",
        "note": "Grüße, 世界",
        "currency": "€",
        "place": {"antenna": number, "azimuth": 181.25},
        "measured": [{"count": 7}, {"level": "MAJOR"}, {"celsius": -0.5}][number],
        "trace": [(index + 1) % 256 for index in range([0, 1, 1_000_000][number])],
    }


@pytest.mark.parametrize("door", ["shell", "http"])
def test_json_reaches_every_kind_of_consumer_in_its_idl_types(tmp_path, spawn, door):  # noqa: F811
    with Operated(tmp_path) as service:
        ior = ORB.object_to_string(service.channel())
        service.run("type", "create", "Plant/Alarm", "--idl", IDL, "--body", "Plant::Alarm")
        consumers = {(name, how): spawn(*ORBS[name], ior, "consumer", how) for name in ORBS for how in MODELS}
        for name, consumer in consumers.items():
            assert consumer.stdout.readline() == "connected\n", name
        lines = "\n".join(json.dumps(alarm(number), separators=",:") for number in range(3))
        if door == "shell":
            service.run("publish", "0", "--type", "Plant/Alarm", text=lines)
        else:
            assert service.post("/channels/0/events?type=Plant/Alarm", lines).get("accepted") == 3
        for name, consumer in consumers.items():
            assert consumer.wait(20) == 0, (name, service.log())
            assert consumer.stdout.read().splitlines() == EXPECTED, name
