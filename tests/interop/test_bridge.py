"""A bridge, with a second process as the other service."""

import CosEventComm
import CosNotifyChannelAdmin as Admin
import CosNotifyChannelAdmin__POA as Skeleton
import CosNotifyComm
import omniORB
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    ORB,
    SEQUENCE,
    as_dict,
    event,
    eventually,
    properties,
    pull_consumer,
    push_consumer,
    push_supplier,
)
from ports import free_port
from sites import PATIENCE, located

# The component TAG_ORB_TYPE's value, little-endian.
OMNIORB_TYPE, TAO_TYPE = "00545441", "004f4154"
BEST_EFFORT = 'channels.old.qos.ConnectionReliability = "BestEffort"'


def start_bridge(site, remote, direction="both", more=""):
    table = f'channel = "new", remote = "{remote}", direction = "{direction}"'
    return site.serve(f"bridges.link = {{ {table} }}\n[channels.new]\n{more}")


class StandardChannel(Skeleton.EventChannel):
    """Shows only the standard interfaces of a channel, as another product would, until it is upgraded."""

    def __init__(self, port):
        self.port, self.is_upgraded = port, False

    def _is_a(self, interface):
        if self.is_upgraded:
            raise omniORB.LOCATION_FORWARD(located(self.port, "old"))
        return False

    def _get_default_consumer_admin(self):
        return located(self.port, "old").default_consumer_admin

    def _get_default_supplier_admin(self):
        return located(self.port, "old").default_supplier_admin


either_kind = pytest.mark.parametrize("foreign", [False, True], ids=["cosnotify", "foreign"])


class Pair:
    """Two services, and a bridge in the one that is `here`."""

    def __init__(self, site, direction="both", there="[channels.old]", here="", foreign=False):
        self.there = site.serve(there)
        remote = f"corbaloc::127.0.0.1:{self.there.port}/old"
        if foreign:
            self.front = StandardChannel(self.there.port)
            remote = ORB.object_to_string(self.front._this())
        self.here = start_bridge(site, remote, direction, here)
        assert self.here.logs("bridge connected")

    @property
    def old(self):
        return located(self.there.port, "old")

    @property
    def new(self):
        return located(self.here.port, "new")

    def is_there(self):
        """The first calls may find this process's connections to the last run."""
        try:
            return not self.old._non_existent()
        except CORBA.COMM_FAILURE:
            return False

    def far_proxies(self):
        old = self.old
        return old.default_consumer_admin.push_suppliers, old.default_supplier_admin.push_consumers


def distinct(bodies):
    return list(dict.fromkeys(bodies))


@either_kind
def test_events_cross_both_ways_once_and_unchanged(site, foreign):
    pair = Pair(site, foreign=foreign)
    consumers = [push_consumer(pair.old), push_consumer(pair.new), push_consumer(pair.old, ANY)]
    sent = []
    for side, channel in [("old", pair.old), ("new", pair.new)]:
        structured = [event(f"{side} {n}", header={"Priority": 0}, place="Zürich") for n in range(50)]
        push_supplier(channel, SEQUENCE).send(*structured)
        push_supplier(channel, ANY).send("twin", "twin")
        sent += [one.remainder_of_body.value() for one in structured] + ["twin", "twin"]
    for consumer in consumers:
        consumer.take(len(sent), PATIENCE)
        received = consumer.settle()
        assert sorted(received) == sorted(sent)
        for side in ["old", "new"]:
            assert [body for body in received if body.startswith(side)] == [f"{side} {n}" for n in range(50)]
    crossed = next(one for one in consumers[0].events if one.remainder_of_body.value() == "new 0")
    assert as_dict(crossed.header.variable_header + crossed.filterable_data) == {
        "Priority": 0,
        "place": "Zürich",
    }


@pytest.mark.parametrize(("direction", "in_old", "in_new"), [("in", [1], [1, 2]), ("out", [1, 2], [2])])
@either_kind
def test_a_one_way_bridge_goes_one_way(site, direction, in_old, in_new, foreign):
    pair = Pair(site, direction, foreign=foreign)
    old, new = push_consumer(pair.old), push_consumer(pair.new)
    push_supplier(pair.old).send(1)
    push_supplier(pair.new).send(2)
    assert (sorted(old.settle(len(in_old))), sorted(new.settle(len(in_new)))) == (in_old, in_new)


def test_events_wait_through_a_crash_here_while_the_other_service_is_away(site):
    there = site.serve("[channels.old]")
    consumer = push_consumer(located(there.port, "old"))
    there.stop()
    here = start_bridge(site, f"file://{there.ready_file.with_name('old.ior')}")
    push_supplier(located(here.port, "new")).send(*range(20))
    assert here.logs("bridge is down", "old.ior")
    here.restart()
    there.start()
    site.write("old.ior", f"corbaloc::127.0.0.1:{there.port}/old\r\n")
    assert consumer.take(20, PATIENCE) == list(range(20)) == consumer.settle()


def test_after_a_crash_here_the_bridge_gets_what_was_queued_for_it_and_leaves_no_proxy_behind(site):
    pair = Pair(site, foreign=True)
    consumer, proxies = push_consumer(pair.new), pair.far_proxies()
    pair.here.kill()
    push_supplier(pair.old).send(*range(20))
    pair.here.start()
    assert consumer.take(20, PATIENCE) == list(range(20))
    assert pair.here.logs("bridge connected", times=2) and pair.far_proxies()[0] == proxies[0]
    assert set(proxies[1]) < set(pair.far_proxies()[1]) and len(pair.far_proxies()[1]) == 3


@pytest.mark.parametrize("may_reconnect", [True, False])
def test_at_a_new_address_the_bridge_keeps_its_queue_if_the_other_service_allows(site, may_reconnect):
    there = f"compatibility.allow_reconnect = {str(may_reconnect).lower()}\n[channels.old]"
    pair = Pair(site, there=there, foreign=True)
    consumer, here = push_consumer(pair.new), pair.here
    here.kill()
    push_supplier(pair.old).send(1)
    here.command[here.command.index("--iiop") + 1] = str(free_port())
    assert here.start().logs("bridge connected", times=2)
    push_supplier(pair.old).send(2)
    expected = [1, 2] if may_reconnect else [2]
    assert consumer.take(len(expected), PATIENCE) == expected
    assert len(here.lines("may not have crossed")) == (not may_reconnect)
    assert len(pair.far_proxies()[0]) == 1


@either_kind
def test_a_crash_over_there_in_mid_stream_loses_nothing(site, foreign):
    pair = Pair(site, foreign=foreign)
    consumer = push_consumer(pair.old)
    push_supplier(pair.new, SEQUENCE).send(*range(400))
    consumer.take(20)
    pair.there.restart()
    assert eventually(lambda: 399 in consumer.take(0), 2 * PATIENCE)
    assert distinct(consumer.take(0)) == list(range(400))


def test_the_bridge_attaches_anew_to_a_service_that_forgot_it_and_moved(site, omni_names):
    there = site.serve(BEST_EFFORT, f"--naming {omni_names.url}")
    here = start_bridge(site, f"corbaname::127.0.0.1:{omni_names.port}#old")
    assert here.logs("bridge connected")
    for restart in [
        there.restart,
        lambda: there.kill() or site.serve(BEST_EFFORT, f"--naming {omni_names.url}"),
    ]:
        connections = len(here.lines("bridge connected"))
        old, new = located(restart().port, "old"), located(here.port, "new")
        assert here.logs("bridge connected", times=connections + 1)
        consumers = push_consumer(old), push_consumer(new)
        push_supplier(old).send(1)
        push_supplier(new).send(2)
        assert [sorted(consumer.settle(2)) for consumer in consumers] == [[1, 2], [1, 2]]


def test_proxies_that_the_other_service_drops_are_replaced(site):
    pair = Pair(site, foreign=True)
    (receiving,), sending = pair.far_proxies()
    pair.old.default_consumer_admin.get_proxy_supplier(receiving).disconnect_structured_push_supplier()
    pair.old.default_supplier_admin.get_proxy_consumer(sending[1]).disconnect_push_consumer()
    consumers = push_consumer(pair.old), push_consumer(pair.new)
    push_supplier(pair.new, ANY).send(1)
    assert pair.here.logs("bridge connected", times=2)
    push_supplier(pair.old).send(2)
    assert [sorted(consumer.settle(2)) for consumer in consumers] == [[1, 2], [1, 2]]


@pytest.mark.parametrize("direction", ["in", "out"])
@either_kind
def test_a_full_channel_holds_the_bridge_up_and_loses_nothing(site, direction, foreign):
    pair = Pair(site, direction, foreign=foreign)
    source, target = (pair.old, pair.new) if direction == "in" else (pair.new, pair.old)
    target.set_admin(properties(MaxQueueLength=2, RejectNewEvents=True))
    consumer = pull_consumer(target)
    push_supplier(source).send(*range(8))
    assert direction == "in" or pair.here.logs("the other service", "wait here")
    assert consumer.take(8, PATIENCE) == list(range(8))


@either_kind
def test_an_event_that_the_other_service_cannot_take_does_not_block_the_rest(site, foreign):
    pair = Pair(site, there='max_message_size = "64KiB"\n[channels.old]', foreign=foreign)
    consumer = push_consumer(pair.old)
    push_supplier(pair.new).send(1, "x" * 200_000, 2)
    assert consumer.take(2, PATIENCE) == [1, 2]
    assert pair.here.logs("bridge:link", "rejected" if foreign else "unencodable")
    assert foreign or pair.there.logs("did not cross", "count=1")


@either_kind
def test_equal_events_cross_after_the_other_service_has_lost_its_queue(site, foreign):
    pair = Pair(site, there='channels.old.qos.EventReliability = "BestEffort"', foreign=foreign)
    consumer, witness = push_consumer(pair.new), push_consumer(pair.old)
    push_supplier(pair.new).send(*[7] * 50)
    assert witness.take(50, PATIENCE) == [7] * 50
    pair.there.kill()
    assert pair.here.logs("bridge is down")
    pair.there.start()
    assert pair.here.logs("bridge connected", times=2) and eventually(pair.is_there)
    push_supplier(pair.old).send(*[7] * 50, 8)
    assert eventually(lambda: 8 in consumer.take(0), PATIENCE)
    assert consumer.settle().count(7) in (range(100, 151) if foreign else [100])
    assert not foreign or pair.here.logs("may not have crossed")


def test_between_our_services_a_clean_stop_and_a_move_neither_lose_nor_repeat(site):
    pair = Pair(site)
    here, there = push_consumer(pair.new), push_consumer(pair.old)
    push_supplier(pair.new, SEQUENCE).send(*range(400))
    pair.here.stop()
    push_supplier(pair.old).send(400)
    pair.here.command[pair.here.command.index("--iiop") + 1] = str(free_port())
    pair.here.start()
    for consumer in here, there:
        consumer.take(401, PATIENCE)
        assert sorted(consumer.settle()) == list(range(401))


def test_a_bridge_takes_its_old_proxys_queue_along_when_the_other_service_is_upgraded(site):
    pair = Pair(site, foreign=True)
    consumer = push_consumer(pair.new)
    pair.here.stop()
    push_supplier(pair.old).send(*range(20))
    pair.front.is_upgraded = True
    assert pair.here.start().logs("bridge connected", times=2)
    push_supplier(pair.old).send(20)
    assert consumer.take(21, PATIENCE) == list(range(21)) == consumer.settle()
    assert len(pair.there.lines("proxy", "client_request")) == 3


def test_the_other_service_stops_queueing_for_a_retired_bridge(site):
    pair = Pair(site)
    pair.here.stop()
    site.write(pair.here.command[pair.here.command.index("-c") + 1], "[channels.new]")
    pair.here.start()
    assert pair.there.logs("bridge:link@", "client_request", times=2)


class ExactingService(Skeleton.EventChannel):
    """Like omniNotify it refuses a nil supplier, and its references may claim to be TAO's."""

    def __init__(self, failures=(), is_tao=False):
        self.failures, self.is_tao = list(failures), is_tao
        self.proxies, self.suppliers, self.refused = [], [], []

    @property
    def received(self):
        return [value for proxy in self.proxies for value in proxy.received]

    def _get_default_supplier_admin(self):
        return ExactingAdmin(self)._this()


class ExactingAdmin(Skeleton.SupplierAdmin):
    def __init__(self, service):
        self.service = service

    def obtain_notification_push_consumer(self, client_type):
        style = (
            Skeleton.ProxyPushConsumer
            if client_type == Admin.ANY_EVENT
            else Skeleton.StructuredProxyPushConsumer
        )
        self.service.proxies.append(type("Proxy", (ExactingProxy, style), {})(self.service))
        text = ORB.object_to_string(self.service.proxies[-1]._this())
        return ORB.string_to_object(text.replace(OMNIORB_TYPE, TAO_TYPE) if self.service.is_tao else text), 1


class ExactingProxy:
    def __init__(self, service):
        self.service, self.is_connected, self.qos, self.received = service, False, [], []

    def set_qos(self, qos):
        self.qos = qos

    def get_qos(self):
        return self.qos

    def disconnect_push_consumer(self):
        self.is_connected = False

    def connect_any_push_supplier(self, supplier):
        if supplier is None:
            raise CORBA.BAD_PARAM
        if self.service.failures:
            raise self.service.failures.pop()
        self.service.suppliers.append(supplier)
        self.is_connected = True

    def push(self, value):
        if not self.is_connected:
            self.service.refused.append(value)
            raise CosEventComm.Disconnected
        self.received.append(value.value())

    def push_structured_event(self, structured):
        self.push(structured.remainder_of_body)

    connect_structured_push_supplier = connect_any_push_supplier
    disconnect_structured_push_consumer = disconnect_push_consumer


@pytest.mark.parametrize("failures", [[], [CORBA.NO_RESOURCES]])
def test_a_service_that_refuses_a_nil_supplier_is_given_one(site, failures):
    far = ExactingService(failures)
    here = start_bridge(site, ORB.object_to_string(far._this()), "out")
    push_supplier(located(here.port, "new")).send(1)
    push_supplier(located(here.port, "new"), ANY).send(2)
    assert eventually(lambda: far.received == [1, 2], PATIENCE) and far.refused == []
    structured, plain = far.suppliers
    structured.subscription_change([], [])
    structured.disconnect_structured_push_supplier()
    plain._narrow(CosNotifyComm.PushSupplier).disconnect_push_supplier()


def test_references_that_tao_gives_to_others_after_a_restart_are_left_to_them(site):
    far = ExactingService(is_tao=True)
    here = start_bridge(site, ORB.object_to_string(far._this()), "out")
    assert here.logs("bridge connected")
    strangers = list(far.proxies)
    for proxy in strangers:
        proxy.qos = properties(MaximumBatchSize=1)
    assert eventually(lambda: len(far.suppliers) == 4, PATIENCE)
    push_supplier(located(here.port, "new")).send(1)
    assert eventually(lambda: far.received == [1], PATIENCE)
    assert [(proxy.is_connected, proxy.received) for proxy in strangers] == [(True, [])] * 2


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('channel = "alarm", remote = "corbaloc::h/k"', "did you mean `alarms`"),
        ('channel = "alarms", remote = "h:1/k"', "bad URL h:1/k"),
        ('channel = "alarms", remote = "corbaloc::h/k", direction = "up"', "both, in, out"),
        ('channel = "alarms"', "remote"),
    ],
)
def test_a_mistake_in_a_bridge_is_named_with_its_line(site, table, cause):
    site.write("bad.toml", f"channels.alarms = {{}}\nbridges.link = {{ {table} }}")
    result = site.run(f"./cosnotify serve -c bad.toml --services iiop --iiop {free_port()}")
    assert result.returncode == 2 and "bad.toml, line 2" in result.stderr and cause in result.stderr
