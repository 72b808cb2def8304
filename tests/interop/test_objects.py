"""The factory, channels, admins and proxies: identity, navigation, limits and life cycle."""

import threading
import time

import CosEventChannelAdmin
import CosEventComm
import CosEventComm__POA
import CosNotifyChannelAdmin as Admin
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    ORB,
    STYLES,
    PushConsumer,
    as_dict,
    event,
    eventually,
    is_gone,
    new_filter,
    obtain,
    properties,
    pull_consumer,
    pull_supplier,
    push_consumer,
    push_supplier,
    serve,
    to_any,
)


def test_the_factory_lists_and_finds_its_channels(service):
    channel, channel_id = service.factory.create_channel([], [])
    assert channel_id in service.factory.get_all_channels()
    assert service.factory.get_event_channel(channel_id)._is_equivalent(channel)
    assert channel.MyFactory.get_all_channels() == service.factory.get_all_channels()
    with pytest.raises(Admin.ChannelNotFound):
        service.factory.get_event_channel(987_654)


def test_channels_do_not_share_events(service):
    first, second = service.channel(), service.channel()
    listener, bystander = push_consumer(first), push_consumer(second)
    push_supplier(first).send(1)
    assert (listener.take(1), bystander.settle()) == ([1], [])


def test_default_admins_have_id_zero(channel):
    assert (channel.default_consumer_admin.MyID, channel.default_supplier_admin.MyID) == (0, 0)
    assert channel.get_consumeradmin(0)._is_equivalent(channel.default_consumer_admin)
    assert 0 in channel.get_all_consumeradmins()
    assert 0 in channel.get_all_supplieradmins()


def test_an_admin_knows_its_place(channel):
    admin, admin_id = channel.new_for_consumers(Admin.OR_OP)
    assert (admin.MyID, admin.MyOperator) == (admin_id, Admin.OR_OP)
    assert admin.MyChannel._is_equivalent(channel)
    admin.destroy()
    with pytest.raises(Admin.AdminNotFound):
        channel.get_consumeradmin(admin_id)


def test_a_proxy_knows_its_place(channel):
    admin = channel.default_consumer_admin
    pushed, pulled = push_consumer(admin), pull_consumer(admin, "sequence")
    assert (pushed.proxy.MyType, pulled.proxy.MyType) == (Admin.PUSH_STRUCTURED, Admin.PULL_SEQUENCE)
    assert (admin.push_suppliers, admin.pull_suppliers) == ([pushed.id], [pulled.id])
    assert admin.get_proxy_supplier(pushed.id)._is_equivalent(pushed.proxy)
    assert pushed.proxy.MyAdmin._is_equivalent(admin)
    with pytest.raises(Admin.ProxyNotFound):
        admin.get_proxy_supplier(987_654)


def test_a_proxy_connects_once(channel):
    consumer, supplier = push_consumer(channel), push_supplier(channel)
    with pytest.raises(CosEventChannelAdmin.AlreadyConnected):
        consumer.proxy.connect_structured_push_consumer(consumer._this())
    with pytest.raises(CosEventChannelAdmin.AlreadyConnected):
        supplier.proxy.connect_structured_push_supplier(None)


def test_a_push_consumer_may_not_be_nil(channel):
    proxy, _ = obtain(channel.default_consumer_admin, "push", "supplier")
    with pytest.raises(CORBA.BAD_PARAM):
        proxy.connect_structured_push_consumer(None)


def test_an_unconnected_proxy_takes_no_events(channel):
    proxy, _ = obtain(channel.default_supplier_admin, "push", "consumer")
    with pytest.raises(CosEventComm.Disconnected):
        proxy.push_structured_event(event())


def test_a_disconnected_proxy_is_gone(channel):
    consumer = push_consumer(channel)
    consumer.proxy.disconnect_structured_push_supplier()
    assert eventually(lambda: is_gone(consumer.proxy))
    assert channel.default_consumer_admin.push_suppliers == []


def test_events_outlive_their_supplier(channel):
    consumer, supplier = pull_consumer(channel), push_supplier(channel)
    supplier.send(1, 2, 3)
    supplier.proxy.disconnect_structured_push_consumer()
    assert consumer.take(3) == [1, 2, 3]


def test_suspend_holds_events_and_resume_delivers_them(channel):
    consumer = push_consumer(channel)
    consumer.proxy.suspend_connection()
    with pytest.raises(Admin.ConnectionAlreadyInactive):
        consumer.proxy.suspend_connection()
    push_supplier(channel).send(1, 2, 3)
    assert consumer.settle() == []
    consumer.proxy.resume_connection()
    assert consumer.take(3) == [1, 2, 3]
    with pytest.raises(Admin.ConnectionAlreadyActive):
        consumer.proxy.resume_connection()


def test_suspend_needs_a_connection(channel):
    proxy, _ = obtain(channel.default_consumer_admin, "push", "supplier")
    with pytest.raises(Admin.NotConnected):
        proxy.suspend_connection()


def test_destroying_a_channel_tells_each_client_once(service):
    channel, channel_id = service.factory.create_channel([], [])
    clients = [push_consumer(channel), push_supplier(channel)]
    channel.destroy()
    assert eventually(lambda: [client.disconnects for client in clients] == [1, 1])
    assert eventually(lambda: all(is_gone(one) for one in [channel, *(client.proxy for client in clients)]))
    assert channel_id not in service.factory.get_all_channels()


def test_destroying_an_admin_leaves_the_others(channel):
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    passing, survivor = push_consumer(admin), push_consumer(channel)
    admin.destroy()
    push_supplier(channel).send(1)
    assert (survivor.take(1), passing.settle()) == ([1], [])
    assert is_gone(passing.proxy)


def test_destroying_a_channel_wakes_a_blocked_pull(channel):
    consumer = pull_consumer(channel)
    destroying = threading.Timer(0.3, channel.destroy)
    destroying.start()
    with pytest.raises((CosEventComm.Disconnected, CORBA.OBJECT_NOT_EXIST)):
        consumer.proxy.pull_structured_event()
    destroying.join()


@pytest.mark.parametrize(
    ("limit", "attach"), [("MaxConsumers", push_consumer), ("MaxSuppliers", push_supplier)]
)
def test_client_limits(service, limit, attach):
    channel = service.channel({limit: 2})
    admin = attach(channel).proxy.MyAdmin
    attach(channel)
    with pytest.raises(Admin.AdminLimitExceeded) as refusal:
        attach(admin)
    assert refusal.value.admin_property_err.name == limit


def test_admin_properties_can_be_changed_and_read(channel):
    channel.set_admin(properties(MaxQueueLength=50, RejectNewEvents=True))
    assert as_dict(channel.get_admin()).items() >= {"MaxQueueLength": 50, "RejectNewEvents": True}.items()


def test_a_full_channel_rejects_new_events_when_asked_to(service):
    channel = service.channel({"MaxQueueLength": 5, "RejectNewEvents": True})
    consumer, supplier = push_consumer(channel), push_supplier(channel)
    consumer.proxy.suspend_connection()
    supplier.send(*range(5))
    with pytest.raises(CORBA.IMP_LIMIT):
        supplier.send(5)
    consumer.proxy.resume_connection()
    assert consumer.settle(5) == list(range(5))


@pytest.mark.parametrize("key", ["NotificationService", "NotifyEventChannelFactory"])
def test_the_factory_has_a_corbaloc_address(service, key):
    reference = ORB.string_to_object(f"corbaloc::127.0.0.1:{service.port}/{key}")
    assert (
        reference._narrow(Admin.EventChannelFactory).get_all_channels() == service.factory.get_all_channels()
    )


def test_ids_count_up_and_are_not_used_again(service, channel):
    admin, first = channel.new_for_consumers(Admin.AND_OP)
    admin.destroy()
    admin, second = channel.new_for_consumers(Admin.AND_OP)
    leaver = push_consumer(admin)
    leaver.proxy.disconnect_structured_push_supplier()
    assert (first, second, leaver.id, push_consumer(admin).id) == (1, 2, 1, 2)
    passing, channel_id = service.factory.create_channel([], [])
    passing.destroy()
    assert service.factory.create_channel([], [])[1] == channel_id + 1


def test_default_admins_use_and_and_cannot_be_destroyed(channel):
    consumer = push_consumer(channel)
    for admin in (channel.default_consumer_admin, channel.default_supplier_admin):
        admin.destroy()
        assert admin.MyOperator == Admin.AND_OP
    push_supplier(channel).send(1)
    assert consumer.take(1) == [1]


def test_a_reference_is_the_same_string_from_every_operation(service):
    channel, channel_id = service.factory.create_channel([], [])
    admin = channel.default_supplier_admin
    supplier = push_supplier(admin)
    for same in (
        [channel, admin.MyChannel, service.factory.get_event_channel(channel_id)],
        [admin, channel.for_suppliers(), channel.get_supplieradmin(0), supplier.proxy.MyAdmin],
        [supplier.proxy, admin.get_proxy_consumer(supplier.id)],
        [service.factory, channel.MyFactory],
    ):
        assert len({ORB.object_to_string(one) for one in same}) == 1
    assert len(ORB.object_to_string(channel)) < 512


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("direction", ["push", "pull"])
@pytest.mark.parametrize("role", ["supplier", "consumer"])
def test_every_proxy_knows_its_type_and_can_be_given_up_unconnected(channel, role, direction, style):
    admin = channel.default_consumer_admin if role == "supplier" else channel.default_supplier_admin
    proxy, proxy_id = obtain(admin, direction, role, style)
    assert proxy.MyType == getattr(Admin, f"{direction}_{style}".upper())
    assert getattr(admin, f"{direction}_{role}s") == [proxy_id]
    getattr(proxy, f"disconnect_{style}_{direction}_{role}".replace("any_", ""))()
    assert is_gone(proxy)
    assert proxy._non_existent()


def test_a_pull_supplier_may_not_be_nil(channel):
    proxy, _ = obtain(channel.default_supplier_admin, "pull", "consumer")
    with pytest.raises(CORBA.BAD_PARAM):
        proxy.connect_structured_pull_supplier(None)


def test_queueing_starts_at_connect(channel):
    proxy, _ = obtain(channel.default_consumer_admin, "pull", "supplier", ANY)
    push_supplier(channel).send(1)
    for call in (proxy.pull, proxy.try_pull):
        with pytest.raises(CosEventComm.Disconnected):
            call()
    proxy.connect_any_pull_consumer(None)
    value, has_event = proxy.try_pull()
    assert (value.value(), has_event) == (None, False)


def test_a_disconnect_that_the_client_asked_for_is_not_echoed(channel):
    consumer, supplier = push_consumer(channel), push_supplier(channel)
    consumer.proxy.disconnect_structured_push_supplier()
    supplier.proxy.disconnect_structured_push_consumer()
    assert not eventually(lambda: consumer.disconnects or supplier.disconnects, 0.4)


def test_destroy_has_told_every_kind_of_client_when_it_returns(channel):
    kinds = (push_consumer, pull_consumer, push_supplier, pull_supplier)
    clients = [attach(channel, style) for attach in kinds for style in STYLES]
    channel.destroy()
    assert [client.disconnects for client in clients] == [1] * 12


def test_destroy_does_not_wait_long_for_clients_that_hang(channel):
    release = threading.Event()
    for _ in range(4):
        push_consumer(channel).disconnect_structured_push_consumer = lambda: release.wait(20)
    started = time.monotonic()
    channel.destroy()
    release.set()
    assert time.monotonic() - started < 3


def test_a_suspended_pull_supplier_is_not_polled(channel):
    consumer, supplier = push_consumer(channel), pull_supplier(channel)
    supplier.proxy.suspend_connection()
    time.sleep(0.2)
    supplier.send(1)
    assert consumer.settle() == []
    supplier.proxy.resume_connection()
    assert consumer.take(1) == [1]


def test_a_client_that_leaves_makes_room_under_the_limit(service):
    channel = service.channel({"MaxConsumers": 1})
    proxy, _ = obtain(channel.default_consumer_admin, "push", "supplier")
    with pytest.raises(Admin.AdminLimitExceeded) as refusal:
        pull_consumer(channel)
    limit = refusal.value.admin_property_err.value
    assert (limit.typecode().kind(), limit.value()) == (CORBA.tk_long, 1)
    with pytest.raises(CORBA.IMP_LIMIT):
        channel.for_consumers().obtain_push_supplier()
    proxy.disconnect_structured_push_supplier()
    channel.for_consumers().obtain_push_supplier()
    with pytest.raises(Admin.AdminLimitExceeded):
        pull_consumer(channel)


def test_an_event_service_proxy_is_unlisted_and_governed_by_its_admin(channel):
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    admin.add_filter(new_filter(channel, "$ > 1"))
    consumer, proxy = serve(PushConsumer, CosEventComm__POA.PushConsumer), admin.obtain_push_supplier()
    proxy.connect_push_consumer(consumer._this())
    supplier = push_supplier(channel, ANY)
    supplier.proxy.offer_change([event().header.fixed_header.event_type], [])
    supplier.send(to_any(1), to_any(2))
    assert (consumer.settle(1), consumer.changes, admin.push_suppliers) == ([2], [], [])
    with pytest.raises(CosEventChannelAdmin.AlreadyConnected):
        proxy.connect_push_consumer(consumer._this())
    admin.destroy()
    assert consumer.disconnects == 1
