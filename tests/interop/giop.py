"""Just enough CDR and GIOP to send what an ORB would not."""

import struct
from dataclasses import dataclass

REQUEST, REPLY, LOCATE_REQUEST, LOCATE_REPLY, MESSAGE_ERROR, FRAGMENT = 0, 1, 3, 4, 6, 7
NO_EXCEPTION, SYSTEM_EXCEPTION = 0, 2
HEADER_SIZE = 12


class Writer:
    """`offset` is where the first byte will lie in its message or encapsulation."""

    def __init__(self, order, offset=HEADER_SIZE):
        self.order, self.offset, self.data = order, offset, bytearray()

    def raw(self, data):
        self.data += data
        return self

    def align(self, size):
        return self.raw(bytes(-(self.offset + len(self.data)) % size))

    def put(self, code, value):
        return self.align(struct.calcsize("<" + code)).raw(struct.pack(self.order + code, value))

    def octets(self, data):
        return self.put("I", len(data)).raw(data)

    def string(self, text):
        return self.octets(text.encode("latin-1") + b"\0")


class Reader:
    def __init__(self, data, order, position):
        self.data, self.order, self.position = data, order, position

    def align(self, size):
        self.position += -self.position % size

    def get(self, code):
        size = struct.calcsize("<" + code)
        self.align(size)
        self.position += size
        return struct.unpack_from(self.order + code, self.data, self.position - size)[0]

    def octets(self):
        length = self.get("I")
        self.position += length
        return self.data[self.position - length : self.position]

    def skip_service_contexts(self):
        for _ in range(self.get("I")):
            self.get("I")
            self.octets()


def encapsulation(data):
    return Reader(data, "<" if data[0] else ">", 1)


def object_key(ior):
    """The object key in the first profile of a stringified reference."""
    reference = encapsulation(bytes.fromhex(ior.removeprefix("IOR:")))
    _type_id, _profiles, _tag = reference.octets(), reference.get("I"), reference.get("I")
    profile = encapsulation(reference.octets())
    _version, _host, _port = (profile.get("B"), profile.get("B")), profile.octets(), profile.get("H")
    return profile.octets()


def frame(minor, kind, out):
    return (
        b"GIOP"
        + bytes([1, minor, out.order == "<", kind])
        + struct.pack(out.order + "I", len(out.data))
        + out.data
    )


def request(key, operation, write_arguments=None, minor=2, order="<", request_id=1, reply=True):
    out = Writer(order)
    if minor < 2:
        out.put("I", 0).put("I", request_id).put("?", reply).octets(key).string(operation).octets(b"")
    else:
        out.put("I", request_id).put("B", 3 if reply else 0).raw(bytes(3)).put("H", 0)
        out.octets(key).string(operation).put("I", 0)
    if write_arguments:
        write_arguments(out.align(8) if minor == 2 else out)
    return frame(minor, REQUEST, out)


@dataclass
class Reply:
    minor: int
    request_id: int
    status: int
    body: Reader

    @property
    def exception(self):
        """The short name of the system exception, if the reply carries one."""
        if self.status != SYSTEM_EXCEPTION:
            return None
        return self.body.octets().decode().split("/")[-1].split(":")[0]


class Connection:
    def __init__(self, stream):
        self.stream = stream

    def _exactly(self, size):
        data = b""
        while len(data) < size:
            if not (more := self.stream.recv(size - len(data))):
                raise EOFError
            data += more
        return data

    def read(self):
        """The minor version, the type and the body of the next message."""
        header = self._exactly(HEADER_SIZE)
        order = "<" if header[6] & 1 else ">"
        body = self._exactly(struct.unpack(order + "I", header[8:])[0])
        return header[5], header[7], Reader(header + body, order, HEADER_SIZE)

    def reply(self):
        minor, kind, body = self.read()
        assert kind == REPLY
        if minor < 2:
            body.skip_service_contexts()
        request_id, status = body.get("I"), body.get("I")
        if minor == 2:
            body.skip_service_contexts()
            body.align(8)
        return Reply(minor, request_id, status, body)

    def call(self, message):
        self.stream.sendall(message)
        return self.reply()
