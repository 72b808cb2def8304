"""Every operation of the typed channels' interfaces, on references from before a crash."""

from functools import partial
from pathlib import Path

import CosEventChannelAdmin as Event
import CosNotifyChannelAdmin as Admin
import CosTypedEventChannelAdmin as TypedEvent
import CosTypedEventComm
import CosTypedNotifyChannelAdmin as Typed
import CosTypedNotifyComm
import CosTypedNotifyComm__POA as Skeleton
import Kitchen
import pytest

from clients import as_dict, properties, pull_consumer, to_any
from inherited import receives
from ovens import (
    OVEN,
    PULL_OVEN,
    Oven,
    PulledOven,
    calling_oven,
    pulling_oven,
    typed_client,
    typed_factory,
)
from recording import checks, exercise, left_out, name_of
from service import Service
from sites import same

PERSISTENT = properties(ConnectionReliability=1, EventReliability=1)


@pytest.fixture
def service(tmp_path):
    (tmp_path / "site.toml").write_text(f'idl.files = ["{Path(__file__).with_name("typed.idl")}"]')
    with Service(tmp_path, "-c", tmp_path / "site.toml") as running:
        yield running


class Link:
    """A typed proxy with its client. `role` is the proxy's, as in "push_consumer"."""

    def __init__(self, channel, admin, role, notify):
        self.channel, self.role, self.notify = channel, role, notify
        obtain = getattr(admin, f"obtain_typed_{'notification_' if notify else ''}{role}")
        obtained = obtain(OVEN if "push" in role else PULL_OVEN)
        self.proxy = obtained[0] if notify else obtained
        self.oven = Oven() if "push" in role else PulledOven()

    def connect(self, proxy):
        operation, skeleton = {
            "push_consumer": ("push_supplier", None),
            "pull_supplier": ("pull_consumer", None),
            "push_supplier": ("push_consumer", Skeleton.TypedPushConsumer),
            "pull_consumer": ("pull_supplier", Skeleton.TypedPullSupplier),
        }[self.role]
        client = skeleton and typed_client(skeleton, self.oven)._this()
        getattr(proxy, f"connect_{'typed_' if self.notify else ''}{operation}")(client)
        return self

    def carries_a_call(self, proxy):
        """Between the client and a new one at the channel's other end."""
        if self.role.endswith("supplier"):
            calling_oven(self.channel).heated(7, "gas")
            if self.role == "push_supplier":
                return self.oven.next() == [("heated", 7, "gas")]
            return proxy.get_typed_supplier()._narrow(Kitchen.PullOven).pull_heated() == (7, "gas")
        consumer = pulling_oven(self.channel)
        if self.role == "push_consumer":
            proxy.get_typed_consumer()._narrow(Kitchen.Oven).heated(7, "gas")
        else:
            self.oven.degrees.append(7)
        return consumer.pull_heated() == (7, "gas")


def a_factory(service):
    return {"reference": typed_factory(service)}


def a_channel(service):
    channel, _ = typed_factory(service).create_typed_channel(PERSISTENT, [])
    return {"reference": channel, "channel": channel, "factory": service.factory}


def an_admin(side, service):
    channel = a_channel(service)["channel"]
    admin, number = getattr(channel, f"new_for_typed_notification_{side}s")(Admin.OR_OP)
    return {"reference": admin, "channel": channel, "number": number, "operator": Admin.OR_OP, "side": side}


def a_proxy(role, notify, service, connected=True):
    made = an_admin("consumer" if role.endswith("supplier") else "supplier", service)
    channel, admin = made["channel"], made["reference"]
    link = Link(channel, admin, role, notify)
    if connected:
        link.connect(link.proxy)
    kind = Admin.PUSH_TYPED if "push" in role else Admin.PULL_TYPED
    return {"reference": link.proxy, "channel": channel, "admin": admin, "kind": kind, "link": link}


PROXIES = {
    TypedEvent.TypedProxyPushConsumer: partial(a_proxy, "push_consumer", False),
    TypedEvent.TypedProxyPullSupplier: partial(a_proxy, "pull_supplier", False),
    Typed.TypedProxyPushConsumer: partial(a_proxy, "push_consumer", True),
    Typed.TypedProxyPullSupplier: partial(a_proxy, "pull_supplier", True),
    Typed.TypedProxyPullConsumer: partial(a_proxy, "pull_consumer", True),
    Typed.TypedProxyPushSupplier: partial(a_proxy, "push_supplier", True),
}
MAKERS = PROXIES | {
    TypedEvent.TypedConsumerAdmin: partial(an_admin, "consumer"),
    TypedEvent.TypedSupplierAdmin: partial(an_admin, "supplier"),
    TypedEvent.TypedEventChannel: a_channel,
    Typed.TypedConsumerAdmin: partial(an_admin, "consumer"),
    Typed.TypedSupplierAdmin: partial(an_admin, "supplier"),
    Typed.TypedEventChannel: a_channel,
    Typed.TypedEventChannelFactory: a_factory,
}


@checks(Typed.TypedEventChannelFactory)
def factory(new):
    it = new()
    early, first = it.create_typed_channel(PERSISTENT, [])
    yield
    late, second = it.create_typed_channel(properties(Priority=3), properties(MaxConsumers=4))
    assert (as_dict(late.get_qos())["Priority"], as_dict(late.get_admin())["MaxConsumers"]) == (3, 4)
    assert it.get_all_typed_channels() == [first, second]
    assert same(it.get_typed_event_channel(first), early)


def obtains_typed_proxies(new, notify):
    for_push, for_pull = new(), new()
    yield
    role = "supplier" if for_push.side == "consumer" else "consumer"
    for it, flow in [(for_push, "push"), (for_pull, "pull")]:
        link = Link(it.channel, it, f"{flow}_{role}", notify)
        assert link.connect(link.proxy).carries_a_call(link.proxy)


@checks(TypedEvent.TypedConsumerAdmin, TypedEvent.TypedSupplierAdmin)
def event_admin(new):
    yield from obtains_typed_proxies(new, notify=False)


@checks(Typed.TypedConsumerAdmin, Typed.TypedSupplierAdmin)
def notification_admin(new):
    yield from obtains_typed_proxies(new, notify=True)


@checks(*PROXIES)
def connection(new):
    early, late = new(), new(connected=False)
    yield
    with pytest.raises(Event.AlreadyConnected):
        early.link.connect(early)
    late.link.connect(late)
    for it in [early, late]:
        assert it.link.carries_a_call(it)
        getattr(it, f"disconnect_{it.link.role}")()
        assert it._non_existent()


@checks(Typed.TypedProxyPullConsumer, Typed.TypedProxyPushSupplier)
def suspension(new):
    it = new()
    it.suspend_connection()
    yield
    with pytest.raises(Admin.ConnectionAlreadyInactive):
        it.suspend_connection()
    it.resume_connection()
    assert it.link.carries_a_call(it)
    it.suspend_connection()
    with pytest.raises(Admin.ConnectionAlreadyInactive):
        it.suspend_connection()


@checks(CosTypedEventComm.TypedPushConsumer)
def untyped_push(new):
    it = new()
    consumer, typed = pull_consumer(it.channel), it.get_typed_consumer()
    yield
    it.push(to_any("untyped"))
    assert receives(consumer, "untyped") and same(it.get_typed_consumer(), typed)


@checks(CosTypedEventComm.TypedPullSupplier)
def untyped_pull(new):
    it = new()
    typed, oven = it.get_typed_supplier(), calling_oven(it.channel)
    oven.heated(1, "gas")
    oven.heated(2, "gas")
    yield
    first, (second, found) = it.pull(), it.try_pull()
    assert found and [as_dict(one.value())["degrees"] for one in [first, second]] == [1, 2]
    assert not it.try_pull()[1] and same(it.get_typed_supplier(), typed)


@pytest.mark.parametrize("interface", MAKERS, ids=name_of)
def test_every_operation_works_after_a_crash(service, interface):
    exercise(service, interface, MAKERS[interface])


def test_no_interface_is_left_out():
    assert left_out(MAKERS, TypedEvent, Typed, CosTypedEventComm, CosTypedNotifyComm) == []
