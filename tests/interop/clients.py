"""Suppliers and consumers of every style, and the values that they exchange."""

import json
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import CosEventComm
import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import CosNotifyComm
import CosNotifyComm__POA as Skeleton
import CosNotifyFilter
import omniORB
import omniORB.any
import TimeBase
from omniORB import CORBA

ORB = CORBA.ORB_init([
    "interop",
    "-ORBendPoint", "giop:tcp:127.0.0.1:",
    "-ORBclientCallTimeOutPeriod", "10000",
    "-ORBgiopMaxMsgSize", str(64 << 20),
    "-ORBtraceLevel", "0",
])  # fmt: skip
ORB.resolve_initial_references("RootPOA").the_POAManager.activate()

STYLES = ANY, STRUCTURED, SEQUENCE = "any", "structured", "sequence"
CLIENT_TYPE = {ANY: Admin.ANY_EVENT, STRUCTURED: Admin.STRUCTURED_EVENT, SEQUENCE: Admin.SEQUENCE_EVENT}
MILLISECOND = 10_000
GREGORIAN_TO_UNIX = 122_192_928_000_000_000

TIME_T, UTC_T = TimeBase._tc_TimeT, TimeBase._tc_UtcT
PROPERTY_TYPES = {
    CORBA.TC_short: "EventReliability ConnectionReliability Priority OrderPolicy DiscardPolicy",
    CORBA.TC_long: "MaximumBatchSize MaxEventsPerConsumer MaxQueueLength MaxConsumers MaxSuppliers "
    "MaxReconnectAttempts",
    TIME_T: "Timeout PacingInterval MaxInactivityInterval ReconnectInterval DeliveryTimeout PingInterval "
    "MaxReconnectDuration PullInterval BlockingPolicy",
    UTC_T: "StartTime StopTime",
}
TYPE_OF = {name: code for code, names in PROPERTY_TYPES.items() for name in names.split()}


def eventually(condition, seconds=5.0):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def to_any(value, code=None):
    if isinstance(value, CORBA.Any):
        return value
    return CORBA.Any(code, value) if code else omniORB.any.to_any(value)


def properties(**values):
    return [CN.Property(name, to_any(value, TYPE_OF.get(name))) for name, value in values.items()]


def as_dict(sequence):
    return {item.name: item.value.value() for item in sequence}


def utc(seconds_from_now):
    return TimeBase.UtcT(GREGORIAN_TO_UNIX + int((time.time() + seconds_from_now) * 1e7), 0, 0, 0)


def event(body=0, kind=("Test", "Tick"), name="tick", header=None, **fields):
    fixed = CN.FixedEventHeader(CN.EventType(*kind), name)
    return CN.StructuredEvent(
        CN.EventHeader(fixed, properties(**(header or {}))), properties(**fields), to_any(body)
    )


def body_of(received):
    """The body of an event, whichever way it was translated."""
    if isinstance(received, CORBA.Any):
        received = received.value()
    return received.remainder_of_body.value() if isinstance(received, CN.StructuredEvent) else received


def kinds(*pairs):
    return [CN.EventType(*pair) for pair in pairs]


def pairs(event_types):
    return {(kind.domain_name, kind.type_name) for kind in event_types}


def constraint(expression, *event_types):
    return CosNotifyFilter.ConstraintExp(kinds(*(event_types or [("*", "*")])), expression)


def new_filter(channel, *constraints):
    created = channel.default_filter_factory.create_filter("EXTENDED_TCL")
    created.add_constraints([constraint(c) if isinstance(c, str) else c for c in constraints])
    return created


def numbered(count):
    return [event(n, n=n) for n in range(count)]


def mapping(channel, code, default, *rules):
    """A mapping filter. Each rule is an expression and the value that it gives."""
    created = channel.default_filter_factory.create_mapping_filter("EXTENDED_TCL", CORBA.Any(code, default))
    pair = CosNotifyFilter.MappingConstraintPair
    created.add_mapping_constraints([pair(constraint(text), CORBA.Any(code, value)) for text, value in rules])
    return created


def is_gone(reference):
    try:
        reference.get_qos()
    except CORBA.OBJECT_NOT_EXIST:
        return True
    return False


class Client:
    """Records what the service tells a supplier or a consumer."""

    def __init__(self):
        self.disconnects = 0
        self.changes = []

    def _disconnect(self):
        self.disconnects += 1

    def _change(self, added, removed):
        self.changes.append((pairs(added), pairs(removed)))

    disconnect_push_consumer = disconnect_structured_push_consumer = disconnect_sequence_push_consumer = (
        _disconnect
    )
    disconnect_pull_consumer = disconnect_structured_pull_consumer = disconnect_sequence_pull_consumer = (
        _disconnect
    )
    disconnect_push_supplier = disconnect_structured_push_supplier = disconnect_sequence_push_supplier = (
        _disconnect
    )
    disconnect_pull_supplier = disconnect_structured_pull_supplier = disconnect_sequence_pull_supplier = (
        _disconnect
    )
    offer_change = subscription_change = _change

    def told(self):
        """The types in force, going by what the client was told."""
        current = set()
        for added, removed in self.changes:
            current = (current | added) - removed
        return current


class Receiver:
    """Collects events in `self.events`."""

    def take(self, count, seconds=5.0):
        """The bodies received, once there are `count` of them or the time is up."""
        eventually(lambda: self._poll() or len(self.events) >= count, seconds)
        return [body_of(received) for received in list(self.events)]

    def settle(self, count=0, seconds=0.4):
        """Like `take`, then waits on for events that should not come."""
        self.take(count)
        return self.take(sys.maxsize, seconds)

    def _poll(self):
        pass


class PushConsumer(Client, Receiver):
    """`before` runs at each delivery and may sleep or raise; `calls` holds the time of each."""

    def __init__(self):
        super().__init__()
        self.events, self.batches, self.calls = [], [], []
        self.before = lambda: None

    def push_structured_events(self, batch):
        self.calls.append(time.monotonic())
        self.before()
        self.batches.append(len(batch))
        self.events.extend(batch)

    def push(self, one):
        self.push_structured_events([one])

    push_structured_event = push


class PullConsumer(Client, Receiver):
    def __init__(self):
        super().__init__()
        self.events = []

    def _poll(self):
        found = True
        while found:
            if self.style == SEQUENCE:
                batch, found = self.proxy.try_pull_structured_events(1)
            else:
                one, found = (
                    self.proxy.try_pull() if self.style == ANY else self.proxy.try_pull_structured_event()
                )
                batch = [one]
            if found:
                self.events.extend(batch)


class PushSupplier(Client):
    def send(self, *bodies):
        if self.style == ANY:
            for body in bodies:
                self.proxy.push(to_any(body))
            return
        batch = [body if isinstance(body, CN.StructuredEvent) else event(body) for body in bodies]
        if self.style == SEQUENCE:
            self.proxy.push_structured_events(batch)
        else:
            for one in batch:
                self.proxy.push_structured_event(one)


class PullSupplier(Client):
    """`before` runs at each pull and may raise; `calls` holds the time of each."""

    def __init__(self):
        super().__init__()
        self.waiting, self.calls = queue.Queue(), []
        self.before = lambda: None

    def send(self, *bodies):
        for body in bodies:
            self.waiting.put(body)

    def _next(self, wrap, block):
        self.calls.append(time.monotonic())
        self.before()
        try:
            return wrap(self.waiting.get(block, 30)), True
        except queue.Empty:
            if block:
                raise CosEventComm.Disconnected() from None
            return wrap(0), False

    def pull(self):
        return self._next(to_any, True)[0]

    def try_pull(self):
        return self._next(to_any, False)

    def pull_structured_event(self):
        return self._next(event, True)[0]

    def try_pull_structured_event(self):
        return self._next(event, False)

    def pull_structured_events(self, max_number):
        return [self.pull_structured_event()]

    def try_pull_structured_events(self, max_number):
        one, found = self.try_pull_structured_event()
        return [one] if found else [], found


def serve(behaviour, skeleton):
    return type(behaviour.__name__, (behaviour, skeleton), {})()


def obtain(admin, direction, role, style=STRUCTURED):
    """An unconnected proxy and its id: `obtain(admin, "push", "supplier")` gives a proxy push supplier."""
    proxy, proxy_id = getattr(admin, f"obtain_notification_{direction}_{role}")(CLIENT_TYPE[style])
    prefix = "" if style == ANY else style.title()
    return proxy._narrow(getattr(Admin, f"{prefix}Proxy{direction.title()}{role.title()}")), proxy_id


def _attach(behaviour, direction, role, admin, style, qos, filters):
    skeleton = getattr(Skeleton, ("" if style == ANY else style.title()) + behaviour.__name__)
    client = serve(behaviour, skeleton)
    client.style = style
    client.proxy, client.id = obtain(
        admin, direction, "supplier" if role == "consumer" else "consumer", style
    )
    if qos:
        client.proxy.set_qos(properties(**qos))
    for one in filters:
        client.proxy.add_filter(one)
    getattr(client.proxy, f"connect_{style}_{direction}_{role}")(client._this())
    return client


def _consumer_admin(parent):
    return parent.default_consumer_admin if hasattr(type(parent), "default_consumer_admin") else parent


def _supplier_admin(parent):
    return parent.default_supplier_admin if hasattr(type(parent), "default_supplier_admin") else parent


def push_consumer(parent, style=STRUCTURED, filters=(), **qos):
    """A connected client under `parent`, a channel or an admin. So are the next three."""
    return _attach(PushConsumer, "push", "consumer", _consumer_admin(parent), style, qos, filters)


def pull_consumer(parent, style=STRUCTURED, filters=(), **qos):
    return _attach(PullConsumer, "pull", "consumer", _consumer_admin(parent), style, qos, filters)


def push_supplier(parent, style=STRUCTURED, filters=(), **qos):
    return _attach(PushSupplier, "push", "supplier", _supplier_admin(parent), style, qos, filters)


def pull_supplier(parent, style=STRUCTURED, filters=(), **qos):
    return _attach(PullSupplier, "pull", "supplier", _supplier_admin(parent), style, qos, filters)


class RemoteConsumer(Receiver):
    """A structured push consumer in a process of its own, which a test can kill, freeze and restart."""

    def __init__(self, port, orb_options):
        script = Path(__file__).with_name("remote_consumer.py")
        self._command = [sys.executable, script, "-ORBendPoint", f"giop:tcp:127.0.0.1:{port}", *orb_options]
        self.events, self.names = [], []
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        reference = ORB.string_to_object(self.process.stdout.readline().strip())
        self.reference = reference._unchecked_narrow(CosNotifyComm.StructuredPushConsumer)
        threading.Thread(target=self._read, args=[self.process.stdout], daemon=True).start()

    def _read(self, lines):
        for line in lines:
            body, name = json.loads(line)
            self.names.append(name)
            self.events.append(body)

    def attach(self, parent, **qos):
        self.proxy, self.id = obtain(_consumer_admin(parent), "push", "supplier")
        if qos:
            self.proxy.set_qos(properties(**qos))
        self.proxy.connect_structured_push_consumer(self.reference)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
