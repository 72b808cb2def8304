"""TAO's monitor: statistics that are real, and removal by name."""

import time

import CosNotifyChannelAdmin as Admin
import Monitor
import NotifyMonitoringExt as Named
import pytest
from NotifyMonitor import NotificationServiceMonitorControl as Control

from clients import MILLISECOND, ORB, eventually, is_gone, pull_consumer, push_consumer, push_supplier

FACTORY = "NotifyEventChannelFactory"
ALARMS = f"{FACTORY}/plant/alarms"


@pytest.fixture
def monitor(service):
    return ORB.string_to_object(f"corbaloc::127.0.0.1:{service.port}/TAO_MonitorAndControl")._narrow(Control)


@pytest.fixture
def alarms(service):
    channel, _ = service.factory._narrow(Named.EventChannelFactory).create_named_channel(
        [], [], "plant/alarms"
    )
    return channel._narrow(Named.EventChannel)


def value_of(data):
    return data.data_union.num.last if data.data_union._d == Monitor.DATA_NUMERIC else data.data_union.list


def read(monitor, path, *statistics):
    return [value_of(data) for data in monitor.get_statistics([f"{path}/{name}" for name in statistics])]


def test_every_listed_statistic_can_be_read(monitor, alarms, channel):
    pull_consumer(alarms)
    names = monitor.get_statistic_names()
    assert len(names) == 6 + 2 * (15 + 2) + 2
    assert [data.itemname for data in monitor.get_statistics(names)] == names
    for path in (FACTORY, f"{FACTORY}/1"):
        assert abs(value_of(monitor.get_statistic(f"{path}/CreationTime")) - time.time()) < 30
    assert value_of(monitor.get_statistic("FactoryNames")) == [FACTORY]


def test_channels_with_clients_are_active(monitor, alarms, channel):
    push_supplier(alarms)
    statistics = [
        f"{state}EventChannel{what}" for state in ("Active", "Inactive") for what in ("Count", "Names")
    ]
    assert read(monitor, FACTORY, *statistics) == [1, [ALARMS], 1, [f"{FACTORY}/1"]]


def test_queues_are_measured(monitor, alarms):
    assert read(monitor, ALARMS, "QueueElementCount", "OldestEvent", "SlowestConsumers") == [0, 0, []]
    slow, _ = pull_consumer(alarms), pull_consumer(alarms, MaxEventsPerConsumer=2)
    push_supplier(alarms).send(*["x" * 1000] * 5)
    counts = read(monitor, ALARMS, "ConsumerCount", "SupplierCount", "QueueElementCount", "QueueOverflows")
    assert counts == [2, 1, 5, 3]
    size, oldest, slowest = read(monitor, ALARMS, "QueueSize", "OldestEvent", "SlowestConsumers")
    assert 5_000 < size < 10_000
    assert abs(oldest - time.time()) < 30
    assert slowest == [f"{ALARMS}/0.{slow.id}"]


def test_each_consumer_admin_and_consumer_has_figures_of_its_own(monitor, alarms):
    admin, _ = alarms.named_new_for_consumers(Admin.AND_OP, "hall/7")
    short, longer = (pull_consumer(admin, MaxEventsPerConsumer=limit) for limit in (1, 3))
    pull_consumer(alarms)
    supplier = push_supplier(alarms)
    supplier.send(1, 2, 3, 4, 5)
    (admins,) = read(monitor, ALARMS, "ConsumerAdminNames")
    assert [read(monitor, path, "QueueSize", "QueueOverflows") for path in admins] == [[5, 0], [4, 6]]
    paths = [f"{ALARMS}/hall/7/{consumer.id}" for consumer in (short, longer)]
    assert [read(monitor, path, "QueueElementCount", "QueueOverflows") for path in paths] == [[1, 4], [3, 2]]

    monitor.clear_statistics([f"{paths[0]}/QueueOverflows", f"{paths[1]}/QueueElementCount"])
    supplier.send(6)
    overflows = [read(monitor, path, "QueueOverflows")[0] for path in [*paths, admins[1], ALARMS]]
    assert overflows == [1, 3, 4, 8]
    for wrong in [f"{paths[0]}/QueueSize", f"{admins[1]}/QueueElementCount", f"{admins[1]}/9/QueueOverflows"]:
        with pytest.raises(Control.InvalidName):
            monitor.get_statistic(wrong)


def test_clearing_restarts_what_accumulates(monitor, alarms):
    pull_consumer(alarms, MaxEventsPerConsumer=1)
    hung, supplier = push_consumer(alarms, DeliveryTimeout=50 * MILLISECOND), push_supplier(alarms)
    hung.before = lambda: time.sleep(0.5)
    supplier.send(1, 2, 3)
    assert eventually(lambda: is_gone(hung.proxy))
    names = [f"{ALARMS}/{name}" for name in ("QueueOverflows", "TimedoutConsumerNames", "ConsumerCount")]
    assert [value_of(data) for data in monitor.get_and_clear_statistics(names)] == [
        2,
        [f"{ALARMS}/0.{hung.id}"],
        1,
    ]
    supplier.send(4)
    assert [value_of(data) for data in monitor.get_statistics(names)] == [1, [], 1]
    monitor.clear_statistics(names)
    assert value_of(monitor.get_statistic(names[0])) == 0


@pytest.mark.parametrize(("side", "role"), [("consumer", "supplier"), ("supplier", "consumer")])
def test_objects_are_removed_by_the_names_that_are_listed(service, monitor, alarms, side, role):
    admin, _ = getattr(alarms, f"named_new_for_{side}s")(Admin.AND_OP, "group")
    admin = admin._narrow(getattr(Named, f"{side.title()}Admin"))
    proxy, _ = getattr(admin, f"obtain_named_notification_push_{role}")(Admin.ANY_EVENT, "hall/7")
    listed = read(
        monitor, ALARMS, *(f"{side.title()}{what}" for what in ("Names", "AdminNames", "AdminCount"))
    )
    assert listed == [[f"{ALARMS}/hall/7"], [f"{ALARMS}/0", f"{ALARMS}/group"], 2]
    getattr(monitor, f"remove_{side}")(f"{ALARMS}/hall/7")
    assert (is_gone(proxy), is_gone(admin)) == (True, False)
    assert "reason=operator" in service.log()
    getattr(monitor, f"remove_{side}admin")(f"{ALARMS}/group")
    assert (is_gone(admin), is_gone(alarms)) == (True, False)
    monitor.shutdown_event_channel(ALARMS)
    assert is_gone(alarms)


def test_unknown_names_are_given_back(monitor, alarms):
    unknown = [f"{ALARMS}/Colour", f"{FACTORY}/orders/QueueSize"]
    with pytest.raises(Control.InvalidName) as refusal:
        monitor.get_statistics([f"{ALARMS}/QueueSize", *unknown])
    assert refusal.value.names == unknown
    for operation in (monitor.get_statistic, monitor.remove_consumer, monitor.shutdown_event_channel):
        with pytest.raises(Control.InvalidName) as refusal:
            operation(unknown[0])
        assert refusal.value.names == unknown[:1]


def test_a_path_is_searched_only_as_far_as_a_channels_name_can_reach(service, monitor):
    name = "/" * 1024
    channel, _ = service.factory._narrow(Named.EventChannelFactory).create_named_channel([], [], name)
    consumer = pull_consumer(channel)
    with pytest.raises(Control.InvalidName):
        monitor.remove_consumer(FACTORY + "/" * (4 << 20))
    monitor.remove_consumer(f"{FACTORY}/{name}/0.{consumer.id}")
    assert is_gone(consumer.proxy)


def test_shutdown_is_refused_and_logged(service):
    never_forwarded = ORB.string_to_object(f"corbaloc::127.0.0.1:{service.port}/MC_{FACTORY}")
    never_forwarded._unchecked_narrow(Control).shutdown()
    assert eventually(lambda: "corba.allow_shutdown is off" in service.log())
    assert service.factory.get_all_channels() == []
