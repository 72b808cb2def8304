"""CORBA consumers that stop reading hold little memory, and lose nothing."""

import socket
import time

import giop
from clients import ANY, ORB, eventually, pull_consumer, push_supplier

EVENT_BYTES = 10_000
PULLS = 1000


def test_blocked_pulls_take_no_events_while_their_replies_are_unread(site):
    service = site.serve()
    channel, _ = service.factory.create_channel([], [])
    consumer = pull_consumer(channel, ANY)
    key = giop.object_key(ORB.object_to_string(consumer.proxy))
    with socket.socket() as stream:
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stream.connect(("127.0.0.1", service.port))
        stream.sendall(b"".join(giop.request(key, "pull", request_id=2 * n) for n in range(PULLS)))
        # Requests start in order, so the pulls are waiting once this one is answered.
        assert giop.Connection(stream).call(giop.request(key, "_non_existent", request_id=1)).request_id == 1
        push_supplier(channel, ANY).send(*[bytes(EVENT_BYTES)] * PULLS)
        time.sleep(0.5)
        # The kernel's buffers take up to 4 MB, and the rest is still there for another connection.
        assert eventually(lambda: len(consumer.take(0)) > PULLS // 2)
        for _ in range(PULLS - len(consumer.events)):
            assert giop.Connection(stream).reply().status == giop.NO_EXCEPTION
