"""GIOP as other ORBs write it, and as no ORB should, sent over a plain socket."""

import socket
import struct
import time

import pytest

from clients import ORB, push_consumer, push_supplier
from giop import (
    FRAGMENT,
    LOCATE_REPLY,
    LOCATE_REQUEST,
    MESSAGE_ERROR,
    NO_EXCEPTION,
    Connection,
    Writer,
    frame,
    object_key,
    request,
)

DIALECTS = pytest.mark.parametrize(("minor", "order"), [(m, o) for m in (0, 1, 2) for o in "<>"])
TK_NULL, TK_OCTET, TK_DOUBLE, TK_ANY, TK_SEQUENCE = 0, 10, 7, 11, 19


@pytest.fixture
def connection(service):
    with socket.create_connection(("127.0.0.1", service.port), timeout=5) as stream:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield Connection(stream)


@pytest.fixture
def route(channel):
    """The key of a proxy push consumer, and a consumer that gets what is pushed to it."""
    return object_key(ORB.object_to_string(push_supplier(channel).proxy)), push_consumer(channel)


def event_with(write_body, name="wire"):
    def write(out):
        write_body(out.string("Test").string("Tick").string(name).put("I", 0).put("I", 0))

    return write


def double(value):
    return lambda out: out.put("I", TK_DOUBLE).put("d", value)


def push(key, write_body, minor=2, order="<", name="wire", **options):
    return request(key, "push_structured_event", event_with(write_body, name), minor, order, **options)


def assert_still_serving(service, route):
    key, consumer = route
    with socket.create_connection(("127.0.0.1", service.port), timeout=5) as stream:
        assert Connection(stream).call(push(key, double(9.5))).status == NO_EXCEPTION
    assert consumer.take(1)[-1] == 9.5
    assert service.resident_megabytes() < 500


@DIALECTS
def test_a_push_in_each_version_and_byte_order(connection, route, minor, order):
    key, consumer = route
    for length in range(8):
        reply = connection.call(push(key, double(length + 0.25), minor, order, "x" * length))
        assert (reply.minor, reply.status) == (minor, NO_EXCEPTION)
    assert consumer.take(8) == [length + 0.25 for length in range(8)]


@DIALECTS
def test_is_a_knows_the_base_interfaces(connection, route, minor, order):
    def is_a(name):
        reply = connection.call(
            request(route[0], "_is_a", lambda out: out.string(f"IDL:omg.org/{name}:1.0"), minor, order)
        )
        return reply.body.get("?")

    names = [
        "CosNotifyComm/NotifyPublish",
        "CosNotification/QoSAdmin",
        "CORBA/Object",
        "CosNotifyFilter/Filter",
    ]
    assert [is_a(name) for name in names] == [True, True, True, False]


@pytest.mark.parametrize("minor", [0, 2])
def test_locate_request(connection, route, minor):
    def locate(key):
        out = Writer("<").put("I", 5)
        connection.stream.sendall(
            frame(minor, LOCATE_REQUEST, (out.put("H", 0) if minor == 2 else out).octets(key))
        )
        _, kind, body = connection.read()
        return kind, body.get("I"), body.get("I")

    assert (locate(route[0]), locate(b"nothing here")) == ((LOCATE_REPLY, 5, 1), (LOCATE_REPLY, 5, 0))


def test_unknown_operations_and_objects(connection, route):
    assert connection.call(request(route[0], "no_such_operation")).exception == "BAD_OPERATION"
    assert connection.call(request(b"nothing here", "get_qos")).exception == "OBJECT_NOT_EXIST"


def test_a_request_that_arrives_a_byte_at_a_time(connection, route):
    for byte in push(route[0], double(1.5)):
        connection.stream.sendall(bytes([byte]))
        time.sleep(0.001)
    assert (connection.reply().status, route[1].take(1)) == (NO_EXCEPTION, [1.5])


def test_pipelined_requests_keep_their_order(connection, route):
    key, consumer = route
    connection.stream.sendall(
        b"".join(push(key, double(n), request_id=n, reply=n % 2 == 1) for n in range(100))
    )
    assert sorted(connection.reply().request_id for _ in range(50)) == list(range(1, 100, 2))
    assert consumer.take(100) == list(range(100))


def test_interleaved_fragments(connection, route):
    def pieces(request_id, value):
        whole = push(route[0], double(value), request_id=request_id)
        cut = (len(whole) - 24) // 8 * 8
        first = whole[:6] + bytes([whole[6] | 2, whole[7]]) + struct.pack("<I", cut - 12) + whole[12:cut]
        return first, frame(2, FRAGMENT, Writer("<").put("I", request_id).raw(whole[cut:]))

    (a1, a2), (b1, b2) = pieces(1, 1.5), pieces(2, 2.5)
    connection.stream.sendall(a1 + b1 + a2 + b2)
    assert [connection.reply().status, connection.reply().status] == [NO_EXCEPTION] * 2
    assert sorted(route[1].take(2)) == [1.5, 2.5]


@pytest.mark.parametrize(
    "opening",
    [
        b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GIOP\x09\x09\x01\x00\0\0\0\0",
        b"GIOP\x01\x02\x01\x00\xf0\xff\xff\x7f",
    ],
    ids=["http", "unknown_version", "two_gigabytes"],
)
def test_a_bad_header_ends_only_its_connection(service, connection, route, opening):
    connection.stream.sendall(opening)
    try:
        assert connection.read()[1] == MESSAGE_ERROR
    except (EOFError, ConnectionResetError):
        pass
    assert_still_serving(service, route)


def truncated(out):
    out.put("I", TK_DOUBLE)


def overlong_sequence(out):
    element = Writer("<", offset=0).put("B", 1).put("I", TK_OCTET).put("I", 0)
    out.put("I", TK_SEQUENCE).octets(element.data).put("I", 0x7FFF_FFF0)


def deeply_nested(out):
    out.put("I", TK_ANY).raw(struct.pack("<I", TK_ANY) * 100_000).put("I", TK_NULL)


@pytest.mark.parametrize("write_body", [truncated, overlong_sequence, deeply_nested])
def test_a_malformed_event_is_refused(service, connection, route, write_body):
    assert connection.call(push(route[0], write_body)).exception in ("MARSHAL", "IMP_LIMIT")
    assert_still_serving(service, route)


def test_silent_and_half_finished_connections_block_nobody(service, route):
    idlers = [socket.create_connection(("127.0.0.1", service.port), timeout=5) for _ in range(300)]
    for idler in idlers[::2]:
        idler.sendall(b"GIOP\x01\x02\x01\x00" + struct.pack("<I", 1_900_000) + b"\0" * 20)
    assert_still_serving(service, route)
    for idler in idlers:
        idler.close()
