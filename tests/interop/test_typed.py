"""Typed channels, with typed and untyped clients on both sides."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import CosEventChannelAdmin
import CosNotifyChannelAdmin as Admin
import CosTypedEventChannelAdmin as TypedEvent
import CosTypedNotifyChannelAdmin as Typed
import CosTypedNotifyComm__POA as Skeleton
import Kitchen
import Kitchen__POA
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    MILLISECOND,
    SEQUENCE,
    as_dict,
    event,
    eventually,
    is_gone,
    new_filter,
    obtain,
    properties,
    push_consumer,
    push_supplier,
    to_any,
)
from operated import Operated
from ovens import (
    OVEN,
    PULL_OVEN,
    Oven,
    PulledOven,
    calling_oven,
    pulling_oven,
    pushed_oven,
    typed_client,
    typed_factory,
)
from sites import located, naming_at, same

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples/typed"
HEATED = "::Kitchen::Oven::heated"
CALL = ("", "%TYPED")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typed")
    (folder / "site.toml").write_text(f'idl.files = ["{HERE / "typed.idl"}", "{EXAMPLE / "Weather.idl"}"]')
    with Operated(folder, "-c", folder / "site.toml") as running:
        yield running


@pytest.fixture
def channel(service):
    created, created.number = typed_factory(service).create_typed_channel([], [])
    return created


def test_the_factory_and_its_channels_have_the_typed_operations(service, channel):
    factory = typed_factory(service)
    assert same(naming_at(service.port).resolve_str("TypedNotificationService"), channel.MyFactory)
    assert channel.number in factory.get_all_typed_channels()
    assert same(factory.get_typed_event_channel(channel.number), channel)
    with pytest.raises(Admin.ChannelNotFound):
        factory.get_typed_event_channel(9999)
    consumers, consumers_id = channel.new_for_typed_notification_consumers(Admin.OR_OP)
    suppliers, suppliers_id = channel.new_for_typed_notification_suppliers(Admin.AND_OP)
    assert (consumers.MyOperator, suppliers.MyOperator) == (Admin.OR_OP, Admin.AND_OP)
    assert same(channel.get_consumeradmin(consumers_id), consumers)
    assert same(channel.get_supplieradmin(suppliers_id), suppliers)
    assert channel.get_all_consumeradmins() == channel.get_all_supplieradmins() == [0, 1]
    channel.set_admin(properties(MaxConsumers=1))
    proxy, number = consumers.obtain_typed_notification_pull_supplier(PULL_OVEN)
    assert proxy.MyType == Admin.PULL_TYPED and same(consumers.get_proxy_supplier(number), proxy)
    with pytest.raises(Admin.AdminLimitExceeded):
        consumers.obtain_typed_notification_push_supplier(OVEN)


def test_calls_of_every_kind_reach_a_consumer_as_they_were_made(channel):
    oven, supplier = pushed_oven(channel), calling_oven(channel)
    menu = [Kitchen.Dish("crème", Kitchen.LOWER)]
    supplier.loaded(menu, Kitchen.Timer(minutes=2.5), [1, 2], to_any("hot"), channel)
    supplier.heated(200, "gas")
    supplier.switched_off()
    (_, dishes, timer, knobs, note, cook), *rest = oven.next(3)
    assert [(dish.name, dish.level) for dish in dishes] == [("crème", Kitchen.LOWER)]
    assert (timer.minutes, knobs, note.value(), same(cook, channel)) == (2.5, [1, 2], "hot", True)
    assert rest == [("heated", 200, "gas"), ("switched_off",)]
    assert oven.proxy.MyType == Admin.PUSH_TYPED and supplier._is_a(Kitchen.Appliance._NP_RepositoryId)
    with pytest.raises(CORBA.BAD_OPERATION):
        supplier._unchecked_narrow(Kitchen.Scale).weigh()


def test_a_constraint_sees_the_arguments_and_a_suspended_consumer_waits(channel):
    oven, supplier = pushed_oven(channel, new_filter(channel, "$degrees > 100")), calling_oven(channel)
    oven.proxy.suspend_connection()
    for degrees in [50, 150, 100, 101]:
        supplier.heated(degrees, "gas")
    assert oven.calls.empty()
    oven.proxy.resume_connection()
    assert oven.next(2) == [("heated", 150, "gas"), ("heated", 101, "gas")]


def test_untyped_consumers_get_calls_as_the_specification_maps_them(service, channel):
    structured, _ = obtain(channel.default_consumer_admin, "pull", "supplier")
    structured.connect_structured_pull_consumer(None)
    anys = pulling_oven(channel).proxy
    calling_oven(channel).heated(180, "gas")
    received = structured.pull_structured_event()
    kind, expected = (
        received.header.fixed_header.event_type,
        {"operation": HEATED, "degrees": 180, "by": "gas"},
    )
    assert (kind.domain_name, kind.type_name) == CALL
    assert list(as_dict(received.filterable_data).items()) == list(expected.items())
    assert received.filterable_data[1].value.typecode().kind() == CORBA.tk_short
    assert list(as_dict(anys.pull().value()).items()) == list(expected.items())


def test_untyped_suppliers_make_calls_and_other_events_are_filtered(service, channel):
    oven, supplier = pushed_oven(channel), push_supplier(channel)
    supplier.send(event(None, CALL, by="coal", operation="heated", degrees=1))
    supplier.send(
        event(operation="heated", degrees=2, by="chance"), event(None, CALL, operation="::Other::heated")
    )
    supplier.send(event(None, CALL, operation="heated", degrees=70000, by="fire"))
    pairs = properties(operation=HEATED, degrees=3, by="wood")
    push_supplier(channel, ANY).send(
        CORBA.Any(CORBA.TypeCode("IDL:omg.org/CosNotification/PropertySeq:1.0"), pairs)
    )
    assert oven.next(2) == [("heated", 1, "coal"), ("heated", 3, "wood")]
    assert eventually(lambda: "degrees: 70000 is not a short" in service.log())


def test_a_json_client_reads_and_makes_calls(service):
    service.run("channel", "create", "kitchen", "HistorySize=1MiB")
    channel = located(service.port, "kitchen", Typed.TypedEventChannel)
    oven = pushed_oven(channel)
    calling_oven(channel).heated(90, "gas")
    assert json.loads(service.run("history", "kitchen"))["data"] == {
        "operation": HEATED,
        "degrees": 90,
        "by": "gas",
    }
    service.run(
        "publish", "kitchen", "--type", "/%TYPED", text='{"operation": "heated", "degrees": 91, "by": "json"}'
    )
    assert oven.next(2) == [("heated", 90, "gas"), ("heated", 91, "json")]


def test_a_parameter_named_operation_comes_back_from_json(service):
    class Mixer(Kitchen__POA.Mixer):
        def began(self, operation):
            calls.append(operation)

    service.run("channel", "create", "mixing", "HistorySize=1MiB")
    channel, calls = located(service.port, "mixing", Typed.TypedEventChannel), []
    key = Kitchen.Mixer._NP_RepositoryId
    proxy, _ = channel.default_consumer_admin.obtain_typed_notification_push_supplier(key)
    proxy.connect_typed_push_consumer(typed_client(Skeleton.TypedPushConsumer, Mixer())._this())
    supplier, _ = channel.default_supplier_admin.obtain_typed_notification_push_consumer(key)
    supplier.connect_typed_push_supplier(None)
    supplier.get_typed_consumer()._narrow(Kitchen.Mixer).began("knead")
    service.run("publish", "mixing", "--envelope", text=service.run("history", "mixing"))
    assert eventually(lambda: calls == ["knead", "knead"])


@pytest.mark.parametrize("key", [PULL_OVEN, OVEN])
def test_each_operation_is_pulled_apart(channel, key):
    oven, supplier = pulling_oven(channel, key), calling_oven(channel)
    assert [oven.try_heated()[0], oven.try_loaded()[0], oven.try_switched_off()] == [False] * 3
    push_supplier(channel).send(1)
    supplier.heated(1, "gas")
    supplier.loaded([], Kitchen.Timer(Kitchen.LOWER, "noon"), [3, 4], to_any(7), None)
    supplier.heated(2, "gas")
    _, timer, knobs, note, _ = oven.pull_loaded()
    assert (timer.until, knobs, note.value()) == ("noon", [3, 4], 7)
    assert [oven.try_heated(), oven.pull_heated()] == [(True, 1, "gas"), (2, "gas")]
    assert not oven.proxy.try_pull()[1]


def test_blocked_pulls_of_two_operations_do_not_hold_each_other_up(channel):
    oven, supplier = pulling_oven(channel), calling_oven(channel)
    with ThreadPoolExecutor() as threads:
        off = threads.submit(oven.pull_switched_off)
        heated = threads.submit(lambda: [oven.pull_heated()[0] for _ in range(50)])
        for degrees in range(50):
            supplier.heated(degrees, "gas")
        assert heated.result(9) == list(range(50)) and not off.done()
        oven.proxy.disconnect_pull_supplier()
        with pytest.raises(CORBA.OBJECT_NOT_EXIST):
            off.result(9)


def test_a_typed_pull_looks_past_only_so_many_events(channel):
    oven, supplier = pulling_oven(channel), push_supplier(channel, SEQUENCE)
    off = event(None, CALL, operation="switched_off")
    supplier.send(*[off] * 1025, event(None, CALL, operation="heated", degrees=5, by="gas"))
    with pytest.raises(CORBA.IMP_LIMIT):
        oven.try_heated()
    assert oven.try_switched_off() and oven.try_heated() == (True, 5, "gas")


def test_a_typed_supplier_is_polled_for_each_operation(channel):
    oven, source = pushed_oven(channel), PulledOven()
    proxy, _ = channel.default_supplier_admin.obtain_typed_notification_pull_consumer(PULL_OVEN)
    proxy.connect_typed_pull_supplier(typed_client(Skeleton.TypedPullSupplier, source)._this())
    proxy.suspend_connection()
    source.degrees, source.offs = [1, 2], 1
    proxy.resume_connection()
    assert sorted(oven.next(3)) == [("heated", 1, "gas"), ("heated", 2, "gas"), ("switched_off",)]
    proxy.disconnect_pull_consumer()
    assert is_gone(proxy)


def test_the_event_services_typed_interfaces_serve_both_flows(service, channel):
    channel = channel._narrow(TypedEvent.TypedEventChannel)
    consumers, suppliers, source = channel.for_consumers(), channel.for_suppliers(), PulledOven()
    oven = Oven()
    client = typed_client(Skeleton.TypedPushConsumer, oven)
    consumers.obtain_typed_push_supplier(OVEN).connect_push_consumer(client._this())
    pulled = consumers.obtain_typed_pull_supplier(PULL_OVEN)
    pulled.connect_pull_consumer(None)
    pushing = suppliers.obtain_typed_push_consumer(OVEN)
    pushing.connect_push_supplier(None)
    pushing.get_typed_consumer()._narrow(Kitchen.Oven).heated(1, "gas")
    source.degrees = [2]
    polled = typed_client(Skeleton.TypedPullSupplier, source)
    suppliers.obtain_typed_pull_consumer(PULL_OVEN).connect_pull_supplier(polled._this())
    assert oven.next(2) == [("heated", 1, "gas"), ("heated", 2, "gas")]
    assert pulled.get_typed_supplier()._narrow(Kitchen.PullOven).pull_heated() == (1, "gas")
    channel.destroy()
    assert eventually(lambda: (client.disconnects, polled.disconnects) == (1, 1))


def test_an_interface_may_inherit_from_a_typed_consumer(channel):
    consumer = push_consumer(channel, ANY)
    proxy = channel.for_suppliers().obtain_typed_push_consumer(Kitchen.Bell._NP_RepositoryId)
    bell = proxy.get_typed_consumer()._narrow(Kitchen.Bell)
    bell.rang(3)
    bell.push(to_any(4))
    rang, pushed = consumer.take(2)
    assert (as_dict(rang), pushed) == ({"operation": "::Kitchen::Bell::rang", "times": 3}, 4)
    bell.disconnect_push_consumer()
    with pytest.raises(CORBA.OBJECT_NOT_EXIST):
        bell.rang(4)


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("IDL:Garden/Hose:1.0", "add the IDL file that declares IDL:Garden/Hose:1.0"),
        ("IDL:Kitchen/Scale:1.0", "Kitchen::Scale::weigh cannot be an event"),
    ],
)
def test_an_interface_that_cannot_be_served_is_refused_with_advice(service, channel, key, advice):
    consumers, suppliers = channel.default_consumer_admin, channel.default_supplier_admin
    for refusal, operation in [
        (TypedEvent.InterfaceNotSupported, suppliers.obtain_typed_notification_push_consumer),
        (TypedEvent.InterfaceNotSupported, consumers.obtain_typed_pull_supplier),
        (TypedEvent.NoSuchImplementation, suppliers.obtain_typed_pull_consumer),
        (TypedEvent.NoSuchImplementation, consumers.obtain_typed_notification_push_supplier),
    ]:
        with pytest.raises(refusal):
            operation(key)
    assert eventually(lambda: advice in service.log())


def test_a_consumer_with_another_interface_cannot_connect(channel):
    proxy, _ = channel.default_consumer_admin.obtain_typed_notification_push_supplier(OVEN)
    with pytest.raises(CosEventChannelAdmin.TypeError):
        proxy.connect_typed_push_consumer(typed_client(Skeleton.TypedPushConsumer, PulledOven())._this())
    with pytest.raises(CosEventChannelAdmin.TypeError):
        channel.for_consumers().obtain_typed_push_supplier(OVEN).connect_push_consumer(
            push_consumer(channel, ANY)._this()
        )


def test_the_manuals_example_works(service):
    service.run("channel", "create", "weather")
    command = [sys.executable, EXAMPLE / "weather.py", f"corbaloc::127.0.0.1:{service.port}/weather"]
    assert subprocess.check_output(command, text=True, timeout=30) == "roof: 104.0 degrees\n"


def test_typed_clients_and_their_events_survive_a_crash(service):
    qos = properties(ConnectionReliability=1, EventReliability=1, PullInterval=10 * MILLISECOND)
    channel, _ = typed_factory(service).create_typed_channel(qos, [])
    pushed, pulled, supplier, source = (
        pushed_oven(channel),
        pulling_oven(channel),
        calling_oven(channel),
        PulledOven(),
    )
    polled, _ = channel.default_supplier_admin.obtain_typed_notification_pull_consumer(PULL_OVEN)
    polled.connect_typed_pull_supplier(typed_client(Skeleton.TypedPullSupplier, source)._this())
    pushed.proxy.suspend_connection()
    supplier.heated(1, "gas")
    service.crash_and_restart()
    supplier.heated(2, "gas")
    source.degrees = [3]
    pushed.proxy.resume_connection()
    assert [degrees for _, degrees, _ in pushed.next(3)] == [1, 2, 3]
    assert [pulled.pull_heated()[0] for _ in range(3)] == [1, 2, 3]
