"""Text that a consumer's native code set cannot hold."""

import socket
import struct
import threading

import CosNotifyComm
from omniORB import CORBA

import giop
from clients import ANY, ORB, eventually, obtain, push_supplier

LATIN_1, LATIN_9, UTF_8, UTF_16 = 0x00010001, 0x0001000F, 0x05010001, 0x00010109
TK_STRING = 18


def encapsulated():
    return giop.Writer(">", 0).put("B", 0)


def code_sets(*ids):
    out = encapsulated()
    for one in ids:
        out.put("I", one)
    return out.data


class Consumer:
    """Its native set is Latin-1. In Java its strings hold any text, and in C++ its ORB must convert them."""

    def __init__(self, converts):
        self.converts = converts
        self.listener, self.texts = socket.create_server(("127.0.0.1", 0)), []
        threading.Thread(target=self._accept, daemon=True).start()

    def reference(self):
        profile = encapsulated().raw(b"\1\2").string("127.0.0.1").put("H", self.listener.getsockname()[1])
        profile.octets(b"key").put("I", 1).put("I", 1).octets(code_sets(LATIN_1, 1, UTF_8, UTF_16, 0))
        ior = encapsulated().string(CORBA.id(CosNotifyComm.PushConsumer)).put("I", 1).put("I", 0)
        return ORB.string_to_object("IOR:" + ior.octets(profile.data).data.hex())

    def _accept(self):
        while True:
            threading.Thread(target=self._serve, args=[self.listener.accept()[0]], daemon=True).start()

    def _serve(self, stream):
        while stream.recv(1, socket.MSG_PEEK):
            _, _, body = giop.Connection(stream).read()
            request_id, _flags, _mode, _key = body.get("I"), body.get("I"), body.get("H"), body.octets()
            operation, _count, _tag = body.octets(), body.get("I"), body.get("I")
            encoding = {LATIN_1: "latin-1", UTF_8: "utf-8"}[giop.encapsulation(body.octets()).get("I")]
            reply = giop.Writer(">").raw(struct.pack(">3I", request_id, giop.NO_EXCEPTION, 0))
            if operation == b"push\0":
                body.align(8)
                assert (body.get("I"), body.get("I")) == (TK_STRING, 0)
                text = body.octets()[:-1].decode(encoding)
                if self.converts and "€" in text:
                    reply = giop.Writer(">").raw(struct.pack(">3I", request_id, giop.SYSTEM_EXCEPTION, 0))
                    reply.string("IDL:omg.org/CORBA/DATA_CONVERSION:1.0").put("I", 0).put("I", 1)
                else:
                    self.texts.append(text)
            stream.sendall(giop.frame(2, giop.REPLY, reply))


def push_in_latin_9(service, proxy, *texts):
    """As JacORB does on a connection that began with a corbaloc URL: in its own code set."""
    with socket.create_connection(("127.0.0.1", service.port)) as stream:
        for text in texts:
            out = giop.Writer(">").put("I", 1).raw(b"\3\0\0\0").put("H", 0)
            out.octets(giop.object_key(ORB.object_to_string(proxy))).string("push")
            out.put("I", 1).put("I", 1).octets(code_sets(LATIN_9, UTF_16)).align(8)
            out.put("I", TK_STRING).put("I", 0).octets(text.encode("iso-8859-15") + b"\0")
            assert giop.Connection(stream).call(giop.frame(2, giop.REQUEST, out)).exception is None


def test_text_beyond_latin_1_reaches_a_consumer_that_can_hold_it_and_drops_no_other(site):
    service = site.serve()
    channel, _ = service.factory.create_channel([], [])
    java, cpp = Consumer(converts=False), Consumer(converts=True)
    for consumer in [java, cpp]:
        proxy, _ = obtain(channel.default_consumer_admin, "push", "supplier", ANY)
        proxy.connect_any_push_consumer(consumer.reference())
    texts = ["café", "5 €", "thé", "6 €", "end"]
    push_in_latin_9(service, push_supplier(channel, ANY).proxy, *texts)
    assert eventually(lambda: java.texts == texts), java.texts
    assert eventually(lambda: cpp.texts == ["café", "thé", "end"]), cpp.texts
    assert service.logs("event dropped", "unencodable")
