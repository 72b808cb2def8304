"""Typed suppliers and consumers, with the interfaces of typed.idl."""

import queue

import CosTypedNotifyChannelAdmin as Typed
import CosTypedNotifyComm__POA as Skeleton
import Kitchen
import Kitchen__POA

from clients import Client, properties, serve, to_any
from sites import located

OVEN, PULL_OVEN = Kitchen.Oven._NP_RepositoryId, Kitchen.PullOven._NP_RepositoryId


def typed_factory(service):
    return located(service.port, "TypedNotificationService", Typed.TypedEventChannelFactory)


class Oven(Kitchen__POA.Oven):
    def __init__(self):
        self.calls = queue.Queue()

    def heated(self, *arguments):
        self.calls.put(("heated", *arguments))

    def loaded(self, *arguments):
        self.calls.put(("loaded", *arguments))

    def switched_off(self):
        self.calls.put(("switched_off",))

    def next(self, count=1):
        return [self.calls.get(timeout=10) for _ in range(count)]


class PulledOven(Kitchen__POA.PullOven):
    def __init__(self):
        self.degrees, self.offs = [], 0

    def try_heated(self):
        return (True, self.degrees.pop(0), "gas") if self.degrees else (False, 0, "")

    def try_loaded(self):
        return False, [], Kitchen.Timer(minutes=0.0), [0, 0], to_any(None), None

    def try_switched_off(self):
        had, self.offs = self.offs, 0
        return bool(had)


class TypedClient(Client):
    def get_typed_consumer(self):
        return self.typed._this()

    get_typed_supplier = get_typed_consumer


def typed_client(skeleton, typed):
    client = serve(TypedClient, skeleton)
    client.typed = typed
    return client


def pushed_oven(channel, *filters, **qos):
    oven = Oven()
    oven.client = typed_client(Skeleton.TypedPushConsumer, oven)
    oven.proxy, oven.id = channel.default_consumer_admin.obtain_typed_notification_push_supplier(OVEN)
    oven.proxy.set_qos(properties(**qos))
    for one in filters:
        oven.proxy.add_filter(one)
    oven.proxy.connect_typed_push_consumer(oven.client._this())
    return oven


def calling_oven(channel):
    proxy, _ = channel.default_supplier_admin.obtain_typed_notification_push_consumer(OVEN)
    proxy.connect_typed_push_supplier(None)
    return proxy.get_typed_consumer()._narrow(Kitchen.Oven)


def pulling_oven(channel, key=PULL_OVEN):
    proxy, _ = channel.default_consumer_admin.obtain_typed_notification_pull_supplier(key)
    proxy.connect_typed_pull_consumer(None)
    oven = proxy.get_typed_supplier()._narrow(Kitchen.PullOven)
    oven.proxy = proxy
    return oven
