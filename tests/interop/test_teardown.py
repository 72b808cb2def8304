"""When proxies are cleaned up: inactivity, reliability and reconnection."""

import itertools
import signal
import time

import CosEventComm
import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import pytest
from omniORB import CORBA

from clients import (
    MILLISECOND as MS,
)
from clients import (
    as_dict,
    eventually,
    is_gone,
    obtain,
    properties,
    pull_consumer,
    pull_supplier,
    push_consumer,
    push_supplier,
)


@pytest.fixture
def persistent(service):
    return service.channel(ConnectionReliability=CN.Persistent)


def fail(error, times=None, after=0.0):
    """A `before` hook that takes `after` seconds and raises, the first `times` times or always."""
    count = itertools.count()

    def hook():
        if times is None or next(count) < times:
            time.sleep(after)
            raise error

    return hook


def gaps(calls):
    return [later - earlier for earlier, later in itertools.pairwise(calls)]


def assert_destroyed(service, client, reason, seconds=5.0):
    assert eventually(lambda: is_gone(client.proxy), seconds)

    def lines():
        return [
            line.replace('"', "").split() for line in service.log().splitlines() if "proxy destroyed" in line
        ]

    assert eventually(
        lambda: any({f"proxy={client.id}", f"reason={reason}"} <= set(line) for line in lines()), 1
    ), lines()


def test_defaults(channel):
    expected = {"MaxReconnectAttempts": 0, "ReconnectInterval": 1000 * MS, "MaxInactivityInterval": 0}
    assert as_dict(channel.get_qos()).items() >= {**expected, "ConnectionReliability": CN.BestEffort}.items()


@pytest.mark.parametrize("name", ["MaxInactivityInterval", "ReconnectInterval"])
def test_intervals_below_a_millisecond_are_unsupported(channel, name):
    for ticks in (1, 9_999):
        with pytest.raises(CN.UnsupportedQoS) as refusal:
            channel.set_qos(properties(**{name: ticks}))
        (error,) = refusal.value.qos_err
        assert (error.name, error.code, error.available_range.low_val.value()) == (
            name,
            CN.UNSUPPORTED_VALUE,
            MS,
        )
    for ticks in (0, MS, 2**64 - 1):
        channel.set_qos(properties(**{name: ticks}))
        assert as_dict(channel.get_qos())[name] == ticks


def test_an_interval_may_come_as_any_integer_type(channel):
    channel.set_qos(properties(ReconnectInterval=CORBA.Any(CORBA.TC_long, 5 * MS)))
    assert as_dict(channel.get_qos())["ReconnectInterval"] == 5 * MS


@pytest.mark.parametrize("attach", [push_supplier, pull_consumer])
def test_an_idle_client_is_disconnected(service, channel, attach):
    started = time.monotonic()
    idle, patient = attach(channel, MaxInactivityInterval=500 * MS), attach(channel)
    assert_destroyed(service, idle, "inactivity")
    assert 0.5 <= time.monotonic() - started < 1.5
    assert eventually(lambda: idle.disconnects == 1)
    assert not is_gone(patient.proxy)


def test_each_event_resets_the_inactivity_timer(service):
    channel = service.channel(MaxInactivityInterval=600 * MS)
    supplier, consumer = push_supplier(channel), pull_consumer(channel)
    for n in range(8):
        supplier.send(n)
        assert consumer.take(n + 1)[-1] == n
        time.sleep(0.2)
    assert_destroyed(service, supplier, "inactivity")
    assert_destroyed(service, consumer, "inactivity")


def test_pulling_nothing_is_not_activity(channel):
    consumer = pull_consumer(channel, MaxInactivityInterval=400 * MS)
    with pytest.raises((CORBA.OBJECT_NOT_EXIST, CosEventComm.Disconnected)):
        consumer.take(1, seconds=3)


def test_inactivity_spares_push_consumers_and_pull_suppliers(service):
    channel = service.channel(MaxInactivityInterval=200 * MS)
    spared, reaped = [push_consumer(channel), pull_supplier(channel)], push_supplier(channel)
    time.sleep(1)
    assert [is_gone(client.proxy) for client in [*spared, reaped]] == [False, False, True]


def test_a_proxy_that_never_connects_is_cleaned_up(service):
    channel = service.channel(MaxInactivityInterval=300 * MS)
    proxy, _ = obtain(channel.default_supplier_admin, "push", "consumer")
    assert eventually(lambda: is_gone(proxy))


def test_a_new_interval_applies_to_a_live_proxy(service, channel):
    shortened = push_supplier(channel, MaxInactivityInterval=3_600_000 * MS)
    lifted = push_supplier(channel, MaxInactivityInterval=700 * MS)
    lifted.proxy.set_qos(properties(MaxInactivityInterval=0))
    shortened.proxy.set_qos(properties(MaxInactivityInterval=1000 * MS))
    assert_destroyed(service, shortened, "inactivity")
    assert not is_gone(lifted.proxy)


def test_best_effort_destroys_the_proxy_at_the_first_failure(service, channel):
    consumer = push_consumer(channel)
    consumer.before = fail(CORBA.TRANSIENT(), times=1)
    push_supplier(channel).send(1, 2)
    assert_destroyed(service, consumer, "delivery_failed")
    assert (len(consumer.calls), consumer.events) == (1, [])


def test_best_effort_destroys_the_proxy_of_a_dead_process(service, channel, remote):
    consumer = remote().attach(channel)
    consumer.kill()
    push_supplier(channel).send(1)
    assert_destroyed(service, consumer, "delivery_failed")


def test_a_connection_closed_for_idleness_is_not_a_failure(channel, remote):
    consumer = remote("-ORBscanGranularity", "1", "-ORBinConScanPeriod", "1").attach(channel)
    supplier = push_supplier(channel)
    supplier.send(1)
    time.sleep(3.5)
    supplier.send(2)
    assert consumer.take(2) == [1, 2]


@pytest.mark.parametrize("error", [CORBA.TRANSIENT(), CORBA.COMM_FAILURE(), CORBA.UNKNOWN()], ids=repr)
def test_persistent_retries_and_keeps_the_order(persistent, error):
    consumer = push_consumer(persistent, ReconnectInterval=20 * MS)
    consumer.before = fail(error, times=25)
    push_supplier(persistent).send(1, 2, 3)
    assert consumer.settle(3) == [1, 2, 3]


def test_the_default_reconnect_interval_is_a_second(persistent):
    consumer = push_consumer(persistent)
    consumer.before = fail(CORBA.TRANSIENT(), times=2)
    push_supplier(persistent).send(1)
    assert consumer.take(1) == [1]
    assert all(0.99 <= gap < 1.5 for gap in gaps(consumer.calls)), gaps(consumer.calls)


def test_the_interval_runs_from_when_the_failure_is_known(persistent):
    consumer = push_consumer(persistent, ReconnectInterval=300 * MS)
    consumer.before = fail(CORBA.TRANSIENT(), times=2, after=0.4)
    push_supplier(persistent).send(*range(5))
    assert consumer.take(5) == list(range(5))
    assert all(0.69 <= gap < 1.2 for gap in gaps(consumer.calls[:3])), gaps(consumer.calls)


@pytest.mark.parametrize(
    ("error", "reason"),
    [(CosEventComm.Disconnected(), "peer_disconnected"), (CORBA.OBJECT_NOT_EXIST(), "object_not_exist")],
    ids=["Disconnected", "OBJECT_NOT_EXIST"],
)
def test_persistent_gives_up_on_a_final_answer(service, persistent, error, reason):
    consumer = push_consumer(persistent, ReconnectInterval=20 * MS)
    consumer.before = fail(error)
    push_supplier(persistent).send(1)
    assert_destroyed(service, consumer, reason)
    assert len(consumer.calls) == 1


def test_object_not_exist_can_mean_inactive(persistent):
    consumer = push_consumer(persistent, ReconnectInterval=20 * MS, RetryOnObjectNotExist=True)
    consumer.before = fail(CORBA.OBJECT_NOT_EXIST(), times=3)
    push_supplier(persistent).send(1)
    assert consumer.take(1) == [1]


def test_reconnect_attempts_run_out(service, persistent):
    consumer = push_consumer(persistent, ReconnectInterval=50 * MS, MaxReconnectAttempts=3)
    consumer.before = fail(CORBA.TRANSIENT())
    push_supplier(persistent).send(1, 2)
    assert_destroyed(service, consumer, "reconnects_exhausted")
    assert len(consumer.calls) == 1 + 3
    assert eventually(lambda: consumer.disconnects == 1)


def test_a_success_resets_the_attempts(persistent):
    consumer = push_consumer(persistent, ReconnectInterval=20 * MS, MaxReconnectAttempts=3)
    supplier = push_supplier(persistent)
    for n in range(3):
        consumer.before = fail(CORBA.TRANSIENT(), times=3)
        supplier.send(n)
        assert consumer.take(n + 1) == list(range(n + 1))


def test_a_pull_supplier_is_retried_and_then_given_up(service, persistent):
    consumer = push_consumer(persistent)
    supplier = pull_supplier(persistent, ReconnectInterval=50 * MS, MaxReconnectAttempts=3)
    supplier.before = fail(CORBA.TRANSIENT(), times=2)
    supplier.send(1, 2)
    assert consumer.take(2) == [1, 2]
    supplier.before = fail(CORBA.TRANSIENT())
    supplier.send(3)
    assert_destroyed(service, supplier, "reconnects_exhausted")


def test_reliability_can_be_chosen_per_proxy(service, channel):
    patient = push_consumer(channel, ConnectionReliability=CN.Persistent, ReconnectInterval=20 * MS)
    plain = push_consumer(channel)
    patient.before, plain.before = fail(CORBA.TRANSIENT(), times=1), fail(CORBA.TRANSIENT(), times=1)
    push_supplier(channel).send(1)
    assert patient.take(1) == [1]
    assert_destroyed(service, plain, "delivery_failed")


def test_a_restarted_consumer_gets_what_it_missed(persistent, remote):
    consumer, supplier = remote().attach(persistent), push_supplier(persistent)
    supplier.send(1)
    assert consumer.settle(1) == [1]
    consumer.kill()
    supplier.send(2, 3)
    time.sleep(0.5)
    consumer.start()
    assert consumer.take(3) == [1, 2, 3]


def test_a_frozen_consumer_is_cut_off_by_the_delivery_timeout(service, channel, remote):
    consumer = remote().attach(channel, DeliveryTimeout=300 * MS)
    consumer.process.send_signal(signal.SIGSTOP)
    push_supplier(channel).send(1)
    assert_destroyed(service, consumer, "delivery_failed", seconds=2)


def test_slow_failures_do_not_stretch_the_reconnect_duration(service, persistent):
    consumer = push_consumer(
        persistent, ReconnectInterval=10 * MS, MaxReconnectAttempts=100, MaxReconnectDuration=1000 * MS
    )
    consumer.before = fail(CORBA.TRANSIENT(), after=0.4)
    push_supplier(persistent).send(1)
    assert_destroyed(service, consumer, "reconnects_exhausted", seconds=2.5)


def test_a_ping_finds_a_dead_consumer_on_a_quiet_channel(service, channel, remote):
    dead, unwatched = (
        remote().attach(channel, PingInterval=200 * MS),
        remote().attach(channel, PingInterval=0),
    )
    healthy = push_consumer(channel, PingInterval=200 * MS)
    dead.kill()
    unwatched.kill()
    assert_destroyed(service, dead, "ping_failed")
    assert not is_gone(unwatched.proxy)
    assert not is_gone(healthy.proxy)


def test_ordinary_teardowns_are_logged_too(service, channel):
    leaver, stayer = push_consumer(channel), push_consumer(channel)
    leaver.proxy.disconnect_structured_push_supplier()
    assert_destroyed(service, leaver, "client_request")
    channel.destroy()
    assert_destroyed(service, stayer, "channel_destroyed")


def test_a_peer_that_says_it_is_gone_gets_no_disconnect(service, channel):
    consumer = push_consumer(channel)
    consumer.before = fail(CosEventComm.Disconnected())
    push_supplier(channel).send(1)
    assert_destroyed(service, consumer, "peer_disconnected")
    assert not eventually(lambda: consumer.disconnects, 0.3)


def test_a_blocked_pull_is_not_activity(service, channel):
    consumer = pull_consumer(channel, MaxInactivityInterval=300 * MS)
    with pytest.raises(CosEventComm.Disconnected):
        consumer.proxy.pull_structured_event()
    assert_destroyed(service, consumer, "inactivity")


def test_an_outage_is_logged_in_one_line_with_its_figures(service, persistent):
    consumer = push_consumer(persistent, ReconnectInterval=20 * MS, MaxReconnectAttempts=3)
    consumer.before = fail(CORBA.TRANSIENT())
    push_supplier(persistent, "sequence").send(1, 2)
    assert_destroyed(service, consumer, "reconnects_exhausted")
    (line,) = [line for line in service.log().splitlines() if "proxy destroyed" in line]
    expected = [
        "admin=0",
        "kind=structured_push_supplier",
        "attempts=3",
        "last_error=TRANSIENT",
        "discarded=2",
    ]
    assert [part for part in [*expected, "peer=127.0.0.1:"] if part not in line] == [], line
    assert "\x1b" not in service.log()


def test_the_proxies_of_a_destroyed_admin_are_logged(service, channel):
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    consumer = push_consumer(admin)
    admin.destroy()
    assert_destroyed(service, consumer, "admin_destroyed")


def test_a_new_reconnect_interval_shortens_a_wait_in_progress(persistent):
    consumer = push_consumer(persistent, ReconnectInterval=3_600_000 * MS)
    consumer.before = fail(CORBA.TRANSIENT(), times=1)
    push_supplier(persistent).send(1)
    assert consumer.settle() == []
    consumer.proxy.set_qos(properties(ReconnectInterval=0))
    assert consumer.take(1) == [1]


def test_a_silent_peer_passes_its_pings(channel, remote):
    consumer = remote().attach(channel, PingInterval=100 * MS, DeliveryTimeout=200 * MS)
    consumer.process.send_signal(signal.SIGSTOP)
    assert not eventually(lambda: is_gone(consumer.proxy), 1.5)


def test_a_ping_finds_a_supplier_whose_object_is_gone(service, channel):
    supplier = push_supplier(channel, PingInterval=100 * MS)
    poa = supplier._default_POA()
    poa.deactivate_object(poa.servant_to_id(supplier))
    assert eventually(lambda: is_gone(supplier.proxy))


def test_an_event_that_keeps_being_refused_is_set_aside(persistent):
    consumer = push_consumer(persistent, ReconnectInterval=20 * MS, MaxEventRetries=3)
    consumer.before = fail(CORBA.BAD_PARAM(), times=3)
    push_supplier(persistent).send(1, 2)
    assert consumer.settle(1) == [2]
