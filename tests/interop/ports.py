"""Ports for the programs that tests start. As a script, it prints one."""

import contextlib
import random
import socket

# Below those that the system hands out, so that a port is still free when its program comes back.
PORTS = range(10_000, 32_768)
# Runs that share a machine begin far apart.
_first = random.SystemRandom().randrange(len(PORTS))
_unused = iter([*PORTS[_first:], *PORTS[:_first]])


def free_port():
    """Never the same twice: an ORB keeps its connection to a killed program, and the next call fails."""
    for port in _unused:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


if __name__ == "__main__":
    print(free_port())
