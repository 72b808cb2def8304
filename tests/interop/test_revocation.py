"""The service stops calling a client whose right has gone, though that client makes no call to be refused."""

import signal

import CosNotifyFilter__POA
import pytest

from clients import MILLISECOND, eventually, is_gone, pull_supplier, push_consumer, push_supplier
from sites import PATIENCE, located

ANONYMOUS = "services.iiop.anonymous = [{{ rights = {} }}]"
ALICE = 'users.alice = {{ addresses = ["127.0.0.1/32"], allow = [{{ rights = {} }}] }}'
BOTH = ["publish", "subscribe"]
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
    assert plant.service.logs("peer failed, retrying", "NO_PERMISSION")
    assert eventually(lambda: is_gone(dropped.proxy))
    plant.service.restart()
    assert kept.settle() == dropped.events == []
    plant.grant(BOTH)
    assert kept.take(1, PATIENCE) == [1]


def test_a_pull_supplier_is_not_polled(plant):
    consumer, supplier = push_consumer(plant.channel), pull_supplier(plant.channel, **QUICKLY)
    plant.grant(["subscribe"])
    assert plant.service.logs("peer failed, retrying", "NO_PERMISSION")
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
    plant.grant(BOTH, "users.alice.allow = [{{ rights = {} }}]")
    assert plant.service.logs("peer failed, retrying", "NO_PERMISSION")
