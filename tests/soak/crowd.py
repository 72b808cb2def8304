"""A process full of CORBA clients: crowd.py CORBALOC RELIABILITY.

It prints a line once they are connected, and has them disconnect when its input ends.
"""

import contextlib
import itertools
import sys
import threading
import time

import CosEventComm
import CosNotifyChannelAdmin as Admin
import CosNotifyComm__POA
import CosNotifyFilter__POA
from omniORB import CORBA

import clients
from clients import MILLISECOND, ORB, STYLES, new_filter, properties

QOS = properties(
    ConnectionReliability=int(sys.argv[2]),
    DeliveryTimeout=1000 * MILLISECOND,
    MaxInactivityInterval=2000 * MILLISECOND,
    MaxReconnectAttempts=2,
    ReconnectInterval=200 * MILLISECOND,
    PingInterval=500 * MILLISECOND,
    PullInterval=300 * MILLISECOND,
    PacingInterval=100 * MILLISECOND,
    MaximumBatchSize=5,
)
ROLES = list(itertools.product(["push", "pull"], ["consumer", "supplier"]))
# A client that was frozen for long enough, or whose machine is that busy, finds that it has been dropped.
DROPPED = CORBA.OBJECT_NOT_EXIST, CosEventComm.Disconnected


class OwnFilter(CosNotifyFilter__POA.Filter):
    def match(self, _):
        return True

    match_structured = match

    def get_all_constraints(self):
        return []

    def attach_callback(self, _):
        return 1

    def detach_callback(self, _):
        pass


def attach(admins, direction, role, style, filters):
    client = getattr(clients, f"{direction}_{role}")(admins[role], style, filters)
    prefix = "" if style == clients.ANY else f"{style}_"
    other = "supplier" if role == "consumer" else "consumer"
    client.disconnect = getattr(client.proxy, f"disconnect_{prefix}{direction}_{other}")
    return client


def new_admin(channel, role):
    """It gets a client at once, or it would count as abandoned."""
    admin, _ = getattr(channel, f"new_for_{role}s")(Admin.AND_OP)
    admin.set_qos(QOS)
    (clients.push_consumer if role == "consumer" else clients.pull_supplier)(admin)
    return admin


def use_a_channel_of_its_own():
    factory = ORB.string_to_object(f"{sys.argv[1]}/NotificationService")._narrow(Admin.EventChannelFactory)
    own = factory.create_channel(QOS, [])[0]
    try:
        consumer = clients.push_consumer(own, filters=[new_filter(own, "TRUE")])
        clients.push_supplier(own).send(1)
        consumer.take(1)
    finally:
        own.destroy()


def pass_by(channel, admins):
    for (direction, role), style in 2 * list(itertools.product(ROLES, STYLES)):
        with contextlib.suppress(*DROPPED):
            held = new_filter(channel, "$number < 0")
            attach(admins, direction, role, style, [held]).disconnect()
            held.destroy()


def settle_in(channel, admins):
    """A client of each role and style, with filters of each kind, and a proxy that is never connected."""
    watched = new_filter(channel, clients.constraint("$lot == 0", ("Soak", "*")))
    watched.attach_callback(clients.serve(clients.Client, CosNotifyComm__POA.NotifySubscribe)._this())
    watched.add_constraints([clients.constraint("TRUE", ("Visit", "*"))])
    admins["consumer"].add_filter(watched)
    admins["consumer"].priority_filter = clients.mapping(channel, CORBA.TC_short, 0, ("$number > 9", 1))
    clients.obtain(admins["consumer"], "push", "supplier")
    crowd = []
    for (direction, role), style in itertools.product(ROLES, STYLES):
        with contextlib.suppress(*DROPPED):
            held = OwnFilter()._this() if style == clients.STRUCTURED else new_filter(channel, "TRUE")
            client = attach(admins, direction, role, style, [held])
            if role == "supplier":
                client.proxy.offer_change(clients.kinds(("Visit", f"{time.time_ns()}")), [])
                client.send(0)
            crowd.append(client)
            if isinstance(client, clients.PushSupplier | clients.PullConsumer):
                threading.Thread(target=keep_busy, args=[client], daemon=True).start()
    assert len(crowd) > len(ROLES), "too many were dropped"
    return crowd


def keep_busy(client):
    with contextlib.suppress(*DROPPED, CORBA.TIMEOUT, CORBA.COMM_FAILURE):
        while True:
            if isinstance(client, clients.PushSupplier):
                client.send(clients.event(kind=("Visit", "Noise")))
                time.sleep(0.5)
            elif client.style == clients.STRUCTURED:
                client.proxy.pull_structured_event()
            else:
                client.take(sys.maxsize, 0)
                time.sleep(0.5)


def main():
    channel = ORB.string_to_object(f"{sys.argv[1]}/plant")._narrow(Admin.EventChannel)
    use_a_channel_of_its_own()
    admins = {role: new_admin(channel, role) for role in ("consumer", "supplier")}
    pass_by(channel, admins)
    crowd = settle_in(channel, admins)
    print("connected", flush=True)
    sys.stdin.read()
    for leave in [client.disconnect for client in crowd[::2]] + [admin.destroy for admin in admins.values()]:
        with contextlib.suppress(*DROPPED):
            leave()


main()
