"""Reads little-endian TypeCodes into nested lists, which are equal if the types are."""

import struct

STRUCT, UNION, ENUM, STRING, SEQUENCE, ARRAY, ALIAS, EXCEPTION = range(15, 23)
WSTRING, FIXED, VALUE, VALUE_BOX, INDIRECTION = 27, 28, 29, 30, 0xFFFFFFFF
INTERFACE, LOCAL_INTERFACE = 14, 33
ONLY_NAMED = {INTERFACE, 31, 32, LOCAL_INTERFACE}
LABELS = {2: "h", 3: "i", 4: "H", 5: "I", 8: "B", 9: "B", 10: "B", ENUM: "I", 23: "q", 24: "Q"}


def outline(encoded):
    """Each named type is written out once, so it does not matter where a writer used indirections."""
    seen = set()

    def flat(node):
        if not isinstance(node, list):
            return node
        if len(node) > 2 and isinstance(node[1], bytes):
            if node[1] in seen:
                return node[1]
            seen.add(node[1])
        return [flat(part) for part in node]

    return flat(Reader(encoded).type_code())


class Reader:
    def __init__(self, encoded):
        self._bytes, self._at, self._origin, self._nodes = encoded, 0, 0, {}

    def _number(self, code):
        size = struct.calcsize(code)
        self._at += (self._origin - self._at) % size + size
        return struct.unpack_from("<" + code, self._bytes, self._at - size)[0]

    def _text(self):
        length = self._number("I")
        self._at += length
        return self._bytes[self._at - length : self._at - 1]

    def type_code(self):
        kind = self._number("I")
        if kind == INDIRECTION:
            return self._nodes[self._at + self._number("i")]
        node = self._nodes[self._at - 4] = [kind]
        if kind in (STRING, WSTRING):
            node.append(self._number("I"))
        elif kind == FIXED:
            node += [self._number("H"), self._number("h")]
        elif kind > 13 and kind not in range(23, 27):
            length, outer = self._number("I"), self._origin
            self._origin = self._at
            assert self._number("B") == 1
            self._parameters(kind, node)
            self._at, self._origin = self._origin + length, outer
        return node

    def _parameters(self, kind, node):
        if kind in (SEQUENCE, ARRAY):
            node += [self.type_code(), self._number("I")]
            return
        node += [self._text(), self._text()]
        if kind in (ALIAS, VALUE_BOX):
            node.append(self.type_code())
        elif kind == ENUM:
            node += [self._text() for _ in range(self._number("I"))]
        elif kind in (STRUCT, EXCEPTION):
            node += [[self._text(), self.type_code()] for _ in range(self._number("I"))]
        elif kind == VALUE:
            node += [self._number("h"), self.type_code()]
            node += [[self._text(), self.type_code(), self._number("h")] for _ in range(self._number("I"))]
        elif kind == UNION:
            self._cases(node)
        else:
            assert kind in ONLY_NAMED
            # Unlike omniORB for C++, omniORBpy has no local interfaces, and no id for Object.
            node[0] = INTERFACE if kind == LOCAL_INTERFACE else kind
            node[1] = node[1] or b"IDL:omg.org/CORBA/Object:1.0"

    def _cases(self, node):
        discriminator = self.type_code()
        default = self._number("i")
        node += [discriminator, default]
        while discriminator[0] == ALIAS:
            discriminator = discriminator[3]
        for index in range(self._number("I")):
            label = self._number(LABELS[discriminator[0]])
            # The default's label means nothing.
            node.append([[None if index == default else label], [self._text(), self.type_code()]])
