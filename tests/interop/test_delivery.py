"""Events get from every kind of supplier to every kind of consumer, unchanged and in order."""

import threading
import time

import CosEventComm__POA
import CosNotification as CN
import omniORB
import Payloads as P
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    SEQUENCE,
    STYLES,
    PullSupplier,
    PushConsumer,
    as_dict,
    event,
    pull_consumer,
    pull_supplier,
    push_consumer,
    push_supplier,
    serve,
    to_any,
)
from samples import PAYLOADS


@pytest.mark.parametrize("consumer_style", STYLES)
@pytest.mark.parametrize("consume", [push_consumer, pull_consumer])
@pytest.mark.parametrize("supplier_style", STYLES)
@pytest.mark.parametrize("supply", [push_supplier, pull_supplier])
def test_every_pairing(channel, supply, supplier_style, consume, consumer_style):
    consumer = consume(
        channel, consumer_style, **({"MaximumBatchSize": 1} if consumer_style == SEQUENCE else {})
    )
    supply(channel, supplier_style).send(1, 2, 3)
    assert consumer.take(3, seconds=8) == [1, 2, 3]


def test_event_service_push_clients(channel):
    consumer = serve(PushConsumer, CosEventComm__POA.PushConsumer)
    channel.for_consumers().obtain_push_supplier().connect_push_consumer(consumer._this())
    proxy = channel.for_suppliers().obtain_push_consumer()
    proxy.connect_push_supplier(None)
    proxy.push(to_any("hello"))
    assert consumer.take(1) == ["hello"]


def test_event_service_pull_clients(channel):
    proxy = channel.for_consumers().obtain_pull_supplier()
    proxy.connect_pull_consumer(None)
    supplier = serve(PullSupplier, CosEventComm__POA.PullSupplier)
    channel.for_suppliers().obtain_pull_consumer().connect_pull_supplier(supplier._this())
    supplier.send("hello")
    assert proxy.pull().value() == "hello"


def test_an_any_reaches_a_structured_consumer_as_type_any(channel):
    consumer = push_consumer(channel)
    push_supplier(channel, ANY).send(7)
    assert consumer.take(1) == [7]
    assert consumer.events[0].header.fixed_header.event_type.type_name == "%ANY"


def test_a_structured_event_keeps_every_part(channel):
    consumer = push_consumer(channel)
    push_supplier(channel).send(
        event("body", ("Telecom", "Alarm"), "link down", {"Priority": 3, "Own": "x"}, a=1, b=2.5)
    )
    assert consumer.take(1) == ["body"]
    received = consumer.events[0]
    fixed = received.header.fixed_header
    assert (fixed.event_type.domain_name, fixed.event_type.type_name, fixed.event_name) == (
        "Telecom",
        "Alarm",
        "link down",
    )
    assert as_dict(received.header.variable_header) == {"Priority": 3, "Own": "x"}
    assert as_dict(received.filterable_data) == {"a": 1, "b": 2.5}


@pytest.mark.parametrize("name", PAYLOADS)
def test_payloads_arrive_unchanged_at_any_alignment(channel, name):
    def encoded(value):
        return repr(value.value()), value.typecode().kind()

    sent = omniORB.cdrUnmarshal(CORBA.TC_any, omniORB.cdrMarshal(CORBA.TC_any, PAYLOADS[name]))
    structured, wrapped = push_consumer(channel), push_consumer(channel, ANY)
    push_supplier(channel, SEQUENCE).send(*[event(PAYLOADS[name], name="x" * length) for length in range(9)])
    assert len(structured.take(9)) == len(wrapped.take(9)) == 9
    for received in structured.events + [one.value() for one in wrapped.events]:
        assert received.remainder_of_body.typecode().equivalent(sent.typecode())
        if name == "valuetype":
            node = received.remainder_of_body.value()
            assert (node.id, node.next.id, node.next.next) == (1, 2, None)
        else:
            assert encoded(received.remainder_of_body) == encoded(sent)


def test_an_object_reference_in_an_event_can_be_called(service, channel):
    consumer = push_consumer(channel)
    push_supplier(channel).send(CORBA.Any(CORBA.TC_Object, channel))
    (reference,) = consumer.take(1)
    assert reference._narrow(CN.QoSAdmin).get_qos() is not None
    assert reference._is_equivalent(channel)


def test_a_large_event(channel):
    payload = bytes(range(256)) * 6_000
    consumer = push_consumer(channel)
    push_supplier(channel).send(CORBA.Any(P._tc_Bytes, payload))
    assert consumer.take(1) == [payload]


def test_a_blocked_pull_returns_when_an_event_comes(channel):
    consumer, supplier = pull_consumer(channel), push_supplier(channel)
    threading.Timer(0.3, supplier.send, [5]).start()
    assert consumer.proxy.pull_structured_event().remainder_of_body.value() == 5


def test_concurrent_suppliers_each_keep_their_order(channel):
    consumers = [push_consumer(channel) for _ in range(3)]
    threads = [
        threading.Thread(target=push_supplier(channel).send, args=range(first, first + 200))
        for first in range(0, 800, 200)
    ]
    for thread in threads:
        thread.start()
    for consumer in consumers:
        received = consumer.take(800, seconds=20)
        assert sorted(received, key=lambda n: n // 200) == list(range(800))


def test_a_stuck_consumer_delays_nobody_else(channel):
    release = threading.Event()
    for _ in range(8):
        push_consumer(channel).before = lambda: release.wait(20)
    healthy, supplier = push_consumer(channel), push_supplier(channel)
    started = time.monotonic()
    try:
        supplier.send(*range(100))
        assert healthy.take(100) == list(range(100))
        assert time.monotonic() - started < 5
    finally:
        release.set()


def test_a_consumer_may_call_the_service_from_inside_a_delivery(channel):
    consumer, supplier = push_consumer(channel), push_supplier(channel)
    consumer.before = lambda: len(consumer.calls) == 1 and (consumer.proxy.get_qos(), supplier.send("echo"))
    supplier.send("first")
    assert sorted(consumer.take(2)) == ["echo", "first"]


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_a_consumer_is_called_in_its_own_giop_version(channel, remote, version):
    consumer = remote("-ORBmaxGIOPVersion", version).attach(channel)
    push_supplier(channel).send(1.5, "two", 3)
    assert consumer.take(3) == [1.5, "two", 3]


def test_text_is_converted_to_the_code_set_of_the_consumer(channel, remote):
    consumer = remote("-ORBnativeCharCodeSet", "UTF-8").attach(channel)
    push_supplier(channel).send(event("Zürich", name="café"))
    assert (consumer.take(1), consumer.names) == (["Zürich"], ["café"])
