"""Checks of what typed channels and logs inherit from the Event and the Notification Service.

The facts of an object are its `channel`, and where it has them its `number`, `operator`, `admin`, `kind`
and `factory`. A log factory is one object for all its checks, so they leave it passing every event.
"""

import CosEventChannelAdmin as Event
import CosEventComm__POA
import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import CosNotifyComm
import CosNotifyFilter
import CosTypedEventChannelAdmin as TypedEvent
import CosTypedNotifyChannelAdmin as Typed
import pytest
from omniORB import CORBA

from clients import (
    TIME_T,
    PullSupplier,
    PushConsumer,
    as_dict,
    body_of,
    event,
    eventually,
    kinds,
    mapping,
    new_filter,
    pairs,
    properties,
    pull_consumer,
    pull_supplier,
    push_consumer,
    push_supplier,
    serve,
    to_any,
)
from recording import checks
from sites import same

ALARM, STATUS, ALL = ("Plant", "Alarm"), ("Plant", "Status"), ("*", "*")
NOW = Admin.ALL_NOW_UPDATES_OFF


def receives(consumer, *bodies):
    """A log factory's consumers get its own events in between."""
    return eventually(lambda: all(body in consumer.take(0) for body in bodies), 10)


def plain_consumer(admin):
    consumer = serve(PushConsumer, CosEventComm__POA.PushConsumer)
    admin.obtain_push_supplier().connect_push_consumer(consumer._this())
    return consumer


def plain_supplier(admin):
    proxy = admin.obtain_push_consumer()
    proxy.connect_push_supplier(None)
    return proxy


@checks(CN.QoSAdmin)
def qos(new):
    it = new()
    it.set_qos(properties(Priority=3))
    yield
    assert "Timeout" in [one.name for one in it.validate_qos(properties(Priority=4))]
    with pytest.raises(CN.UnsupportedQoS):
        it.validate_qos(properties(OrderPolicy=9))
    assert as_dict(it.get_qos())["Priority"] == 3
    it.set_qos(properties(Priority=5))
    assert as_dict(it.get_qos())["Priority"] == 5


@checks(CN.AdminPropertiesAdmin)
def admin_properties(new):
    it = new()
    it.set_admin(properties(MaxConsumers=3))
    yield
    it.set_admin(properties(MaxSuppliers=4))
    assert as_dict(it.get_admin()).items() >= {"MaxConsumers": 3, "MaxSuppliers": 4}.items()


@checks(CosNotifyFilter.FilterAdmin)
def filters(new):
    it = new()
    early = new_filter(it.channel, "$n > 1")
    first = it.add_filter(early)
    yield
    assert same(it.get_filter(first), early)
    assert [one.constraint_expression.constraint_expr for one in early.get_all_constraints()] == ["$n > 1"]
    second = it.add_filter(new_filter(it.channel, "TRUE"))
    assert it.get_all_filters() == [first, second]
    it.remove_filter(first)
    assert it.get_all_filters() == [second]
    it.remove_all_filters()
    assert it.get_all_filters() == []


@checks(Admin.ConsumerAdmin, Admin.ProxySupplier)
def mapping_filters(new):
    it = new()
    priority, lifetime = mapping(it.channel, CORBA.TC_short, 1), mapping(it.channel, TIME_T, 0)
    it.priority_filter, it.lifetime_filter = priority, lifetime
    yield
    assert same(it.priority_filter, priority) and same(it.lifetime_filter, lifetime)
    assert (priority.default_value.value(), lifetime.default_value.value()) == (1, 0)
    it.priority_filter = it.lifetime_filter = None
    assert (it.priority_filter, it.lifetime_filter) == (None, None)


def announces(change, seen):
    change(kinds(ALARM), [])
    yield
    assert pairs(seen(NOW)) & {ALARM, STATUS} == {ALARM}
    change(kinds(STATUS), kinds(ALARM))
    assert pairs(seen(NOW)) & {ALARM, STATUS} == {STATUS}


@checks(CosNotifyComm.NotifyPublish)
def offers(new):
    it = new()
    yield from announces(it.offer_change, pull_consumer(it.channel).proxy.obtain_offered_types)


@checks(CosNotifyComm.NotifySubscribe)
def subscriptions(new):
    it = new()
    if isinstance(it.reference, Admin._objref_ConsumerAdmin):
        pull_consumer(it.reference)  # An admin's subscription shows only through its proxies.
    yield from announces(it.subscription_change, push_supplier(it.channel).proxy.obtain_subscription_types)
    it.subscription_change(kinds(ALL), [])


@checks(Admin.ProxySupplier)
def offered_types(new):
    it = new()
    yield from announces(push_supplier(it.channel).proxy.offer_change, it.obtain_offered_types)


@checks(Admin.ProxyConsumer)
def subscribed_types(new):
    it = new()
    yield from announces(pull_consumer(it.channel).proxy.subscription_change, it.obtain_subscription_types)


@checks(Admin.ProxySupplier, Admin.ProxyConsumer)
def proxy(new):
    it = new()
    yield
    assert it.MyType == it.kind and same(it.MyAdmin, it.admin)
    assert "Timeout" in [one.name for one in it.validate_event_qos(properties(Priority=4))]
    with pytest.raises(CN.UnsupportedQoS):
        it.validate_event_qos(properties(OrderPolicy=CN.FifoOrder))


@checks(Event.ConsumerAdmin)
def event_consumer_admin(new):
    it = new()
    early, supplier = plain_consumer(it), push_supplier(it.channel)
    yield
    pushed, pulled = plain_consumer(it), it.obtain_pull_supplier()
    pulled.connect_pull_consumer(None)
    supplier.send("plain")
    assert receives(early, "plain") and receives(pushed, "plain")
    assert eventually(lambda: body_of(pulled.try_pull()[0]) == "plain")


@checks(Event.SupplierAdmin)
def event_supplier_admin(new):
    it = new()
    early, consumer = plain_supplier(it), pull_consumer(it.channel)
    yield
    polled = serve(PullSupplier, CosEventComm__POA.PullSupplier)
    it.obtain_pull_consumer().connect_pull_supplier(polled._this())
    early.push(to_any("early"))
    plain_supplier(it).push(to_any("pushed"))
    polled.send("polled")
    assert receives(consumer, "early", "pushed", "polled")


@checks(Admin.ConsumerAdmin)
def consumer_admin(new):
    it = new()
    supplier, early = push_supplier(it.channel), [push_consumer(it), pull_consumer(it)]
    listed = it.push_suppliers, it.pull_suppliers
    yield
    pushed, pulled = push_consumer(it), pull_consumer(it)
    assert (it.push_suppliers, it.pull_suppliers) == ([*listed[0], pushed.id], [*listed[1], pulled.id])
    supplier.send("notified")
    for consumer in [*early, pushed, pulled]:
        assert same(it.get_proxy_supplier(consumer.id), consumer.proxy) and receives(consumer, "notified")


@checks(Admin.SupplierAdmin)
def supplier_admin(new):
    it = new()
    consumer, early = pull_consumer(it.channel), [push_supplier(it), pull_supplier(it)]
    yield
    pushing, polled = push_supplier(it), pull_supplier(it)
    assert (it.push_consumers, it.pull_consumers) == ([early[0].id, pushing.id], [early[1].id, polled.id])
    for supplier in [*early, pushing, polled]:
        supplier.send(supplier.id)
        assert same(it.get_proxy_consumer(supplier.id), supplier.proxy) and receives(consumer, supplier.id)


@checks(Admin.ConsumerAdmin, Admin.SupplierAdmin)
def admin(new):
    it = new()
    yield
    assert (it.MyID, it.MyOperator) == (it.number, it.operator) and same(it.MyChannel, it.channel)
    it.destroy()
    # A default admin stays, and a log factory is one.
    assert it._non_existent() == (it.number != 0)


@checks(Event.EventChannel, TypedEvent.TypedEventChannel)
def event_channel(new):
    it = new()
    consumers, suppliers = it.for_consumers(), it.for_suppliers()
    consumer = plain_consumer(consumers)
    yield
    assert same(it.for_consumers(), consumers) and same(it.for_suppliers(), suppliers)
    plain_supplier(suppliers).push(to_any("forwarded"))
    assert receives(consumer, "forwarded")
    it.destroy()
    assert it._non_existent() and eventually(lambda: consumer.disconnects == 1)


@checks(Admin.EventChannel, Typed.TypedEventChannel)
def notification_channel(new):
    it = new()
    typed = "typed_notification_" if isinstance(it.reference, Typed._objref_TypedEventChannel) else ""
    create = {side: getattr(it, f"new_for_{typed}{side}s") for side in ["consumer", "supplier"]}
    early = {side: create[side](Admin.OR_OP) for side in create}
    filter_factory = it.default_filter_factory
    yield
    assert same(it.MyFactory, it.factory) and same(it.default_filter_factory, filter_factory)
    assert new_filter(it, "$n > 1").match_structured(event(n=2))
    for side in create:
        default = getattr(it, f"default_{side}_admin"), 0
        admins, numbers = zip(default, early[side], create[side](Admin.AND_OP), strict=True)
        assert getattr(it, f"get_all_{side}admins")() == list(numbers) == [0, 1, 2]
        assert all(map(same, map(getattr(it, f"get_{side}admin"), numbers), admins))
        assert [one.MyOperator for one in admins] == [Admin.AND_OP, Admin.OR_OP, Admin.AND_OP]
