"""The factory, channels, admins and proxies: identity, navigation, limits and life cycle."""

import threading

import CosEventChannelAdmin
import CosEventComm
import CosNotifyChannelAdmin as Admin
import pytest
from omniORB import CORBA

from clients import (
    ORB,
    as_dict,
    event,
    eventually,
    is_gone,
    obtain,
    properties,
    pull_consumer,
    push_consumer,
    push_supplier,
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
    doomed, survivor = push_consumer(admin), push_consumer(channel)
    admin.destroy()
    push_supplier(channel).send(1)
    assert (survivor.take(1), doomed.settle()) == ([1], [])
    assert is_gone(doomed.proxy)


def test_destroying_a_channel_wakes_a_blocked_pull(channel):
    consumer = pull_consumer(channel)
    threading.Timer(0.3, channel.destroy).start()
    with pytest.raises((CosEventComm.Disconnected, CORBA.OBJECT_NOT_EXIST)):
        consumer.proxy.pull_structured_event()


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
