"""The service stops calling a client whose right has gone, though that client makes no call to be refused."""

import signal
import subprocess
import sys

import CosNotifyFilter__POA
import pytest

from clients import MILLISECOND, eventually, is_gone, pull_supplier, push_consumer, push_supplier
from sites import PATIENCE, located

ANONYMOUS = "services.iiop.anonymous = [{{ rights = {} }}]"
ALICE = 'users.alice = {{ addresses = ["127.0.0.1/32"], allow = [{{ rights = {} }}] }}'
BOTH = ["publish", "subscribe"]
FORBIDDEN = "the access rules forbid calling this client"
QUICKLY = {"ReconnectInterval": 50 * MILLISECOND}


class Plant:
    def __init__(self, site, rules):
        self._site, self._rules = site, rules + "\n[channels.plant]"
        self.service = site.serve(self._rules.format(BOTH))
        self.channel = located(self.service.port, "plant")

    def grant(self, rights, rules=None):
        self._site.write("service-0.toml", (rules or self._rules).format(rights))
        reloads = len(self.service.lines("rules reloaded"))
        self.service.process.send_signal(signal.SIGHUP)
        assert self.service.logs("rules reloaded", times=reloads + 1)


@pytest.fixture(params=[ANONYMOUS, ALICE], ids=["anonymous", "user"])
def plant(site, request):
    return Plant(site, request.param)


def test_a_push_consumer_is_held_back_or_dropped_as_its_reliability_says(plant):
    kept = push_consumer(plant.channel, **QUICKLY)
    dropped = push_consumer(plant.channel, ConnectionReliability=0)
    plant.grant(["publish"])
    push_supplier(plant.channel).send(1)
    assert plant.service.logs(FORBIDDEN, "has no right to")
    assert eventually(lambda: is_gone(dropped.proxy))
    assert plant.service.logs("access_denied") and not plant.service.lines("peer failed")
    plant.service.restart()
    assert kept.settle() == dropped.events == []
    plant.grant(BOTH)
    assert kept.take(1, PATIENCE) == [1]


def test_a_pull_supplier_is_not_polled(plant):
    consumer, supplier = push_consumer(plant.channel), pull_supplier(plant.channel, **QUICKLY)
    plant.grant(["subscribe"])
    assert plant.service.logs(FORBIDDEN, "has no right to")
    supplier.send(1)
    assert consumer.settle() == []
    plant.grant(BOTH)
    assert consumer.take(1, PATIENCE) == [1]


def test_a_consumers_own_filter_is_shown_no_event(plant):
    class Watching(CosNotifyFilter__POA.Filter):
        seen = 0

        def match_structured(self, _):
            self.seen += 1
            return True

    watching = Watching()
    consumer = push_consumer(plant.channel, filters=[watching._this()])
    plant.grant(["publish"])
    push_supplier(plant.channel).send(1)
    assert (consumer.settle(), watching.seen) == ([], 0)
    plant.grant(BOTH)
    assert consumer.take(1, PATIENCE) == [1]


def test_a_user_who_can_no_longer_log_in_has_no_rights(site):
    plant = Plant(site, ALICE)
    pull_supplier(plant.channel)
    plant.grant(BOTH, 'services.iiop.authenticate = ["address"]\nusers.alice.allow = [{{ rights = {} }}]')
    assert plant.service.logs(FORBIDDEN, "has no right to")


def by_address(consumers):
    return (
        'services.iiop.authenticate = ["address"]\n'
        f'users.room = {{{{ addresses = ["{consumers}"], allow = [{{{{ rights = {{}} }}}}] }}}}'
    )


NARROWINGS = {
    "range": by_address("127.0.0.2/32"),
    "allow_from": ANONYMOUS + '\nservices.iiop.allow_from = ["127.0.0.2"]',
}


@pytest.mark.parametrize("narrowing", NARROWINGS)
def test_a_narrowed_range_stops_the_calls_also_after_a_restart(site, narrowing):
    plant = Plant(site, by_address("127.0.0.0/8") if narrowing == "range" else ANONYMOUS)
    consumer, supplier = push_consumer(plant.channel, **QUICKLY), pull_supplier(plant.channel, **QUICKLY)
    plant.grant(BOTH, NARROWINGS[narrowing])
    assert plant.service.logs(FORBIDDEN, "a client from 127.0.0.1 has no right to publish")
    plant.service.kill()
    plant.service.start()
    assert plant.service.logs(FORBIDDEN, "a client from 127.0.0.1 has no right to publish", times=2)
    supplier.send(1)
    assert consumer.settle() == []
    plant.grant(BOTH)
    assert consumer.take(1, PATIENCE) == [1]
    assert plant.service.logs("the access rules allow calling this client again")


def test_turning_on_addresses_keeps_a_consumer_whom_they_cover(site):
    plant = Plant(site, ANONYMOUS)
    consumer = push_consumer(plant.channel, ConnectionReliability=0)
    plant.grant(BOTH, by_address("127.0.0.0/8"))
    # This process's connection was anonymous, and a new one is known by its address.
    supplier = f"""
from clients import push_supplier
from sites import located
push_supplier(located({plant.service.port}, "plant")).send(1)
"""
    subprocess.run([sys.executable, "-c", supplier], check=True)
    assert consumer.take(1, PATIENCE) == [1]
