"""The clients that come and go. A visit takes a random generator, and a lane is a set of visits."""

import contextlib
import functools
import json
import select
import signal
import socket
import struct
import subprocess
import sys
import time
import uuid
from pathlib import Path

from subject import CHANNEL, PATIENCE, PROGRAM

# Longer than the service bears with a silent client, going by soak.toml and the visitors' scripts.
TOO_LONG = 4
FILTER = "$lot == 0"
# The start of a message that never gets its end.
OPENINGS = {
    "iiop": b"GIOP\x01\x02\x01\x00\x00\x10\x00\x00half",
    "native": b"c",
    "http": b"POST /v1/channels/plant/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4096\r\n\r\n{",
    "admin": b"GET /met",
    "mqtt": b"\x10\x20\x00\x04MQ",
}


def leave(process):
    if process.stdin:
        process.stdin.close()
    else:
        process.terminate()
    process.wait(PATIENCE)


def crash(process):
    process.kill()


def hang(process):
    process.send_signal(signal.SIGSTOP)
    time.sleep(TOO_LONG)


def hang_and_wake(process):
    hang(process)
    process.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    leave(process)


FATES = leave, crash, hang, hang_and_wake


@contextlib.contextmanager
def running(command, **pipes):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def first_line(process):
    assert select.select([process.stdout], [], [], PATIENCE)[0], f"{process.args} printed nothing"
    return process.stdout.readline()


def script(name, *arguments):
    return [sys.executable, Path(__file__).with_name(name), *map(str, arguments)]


def stay(command, fate, random, tries=1):
    """Runs a script that prints a line once it has connected, and that leaves when its input ends."""
    for _ in range(tries):
        with running(command, stdin=subprocess.PIPE) as process:
            if first_line(process):
                time.sleep(random.uniform(0.5, 2))
                return fate(process)
            complaint = process.stderr.read().decode()
    raise AssertionError(complaint)


def corba_crowd(subject, reliability, fate, random):
    # On a machine that is busy enough, the service takes a crowd for abandoned while it is setting up.
    stay(script("crowd.py", subject.iiop, reliability), fate, random, tries=20)


def typed_clients(subject, _, fate, random):
    stay(script("typed_visitor.py", subject.port), fate, random)


def mqtt_client(subject, variant, fate, random):
    transport, persistent = variant
    address = subject.addresses["mqtt" if transport == "tcp" else "http"]
    session = "persistent" if persistent else random.choice(["clean-3.1.1", "clean-5"])
    command = script(
        "mqtt_visitor.py", address, transport, random.choice([CHANNEL, "past"]), uuid.uuid4(), session
    )
    stay(command, fate, random)
    # After a short absence it finds its session, and otherwise that is left to expire.
    if persistent and fate is crash:
        stay(command, leave, random)


def native_address(subject, random):
    door = random.choice(["tcp://{native}", "http://{http}", "{portmapper}"])
    return ["--server", door.format(**subject.addresses), CHANNEL]


def native_consumer(subject, durable, fate, random):
    state = ["--client-id", str(uuid.uuid4()), "--group", "guests"] if durable else []
    command = [PROGRAM, "subscribe", "--filter", FILTER, *state, *native_address(subject, random)]
    with running(command) as process:
        assert first_line(process), process.stderr.read()
        fate(process)


def native_publisher(subject, guaranteed, fate, random):
    flags = ["--type", "Visit/Noise", "--guaranteed" if guaranteed else "--volatile"]
    with running(
        [PROGRAM, "publish", *flags, *native_address(subject, random)], stdin=subprocess.PIPE
    ) as process:
        process.stdin.write(b'{"noise": 1}\n')
        process.stdin.flush()
        time.sleep(random.uniform(0.2, 0.6))
        assert process.poll() is None, process.stderr.read()
        fate(process)


@contextlib.contextmanager
def connected(subject, service, request, reset):
    host, port = subject.addresses[service].split(":")
    with socket.socket() as link:
        link.settimeout(PATIENCE)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        link.connect((host, int(port)))
        link.sendall(request)
        yield link


@contextlib.contextmanager
def streaming(subject, path, reset):
    with connected(
        subject, "http", f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode(), reset
    ) as link:
        answer = link.recv(4096)
        assert answer.startswith(b"HTTP/1.1 200"), answer
        yield link


def http_stream(subject, durable, reset, random):
    state = f"&client_id={uuid.uuid4()}&group=guests" if durable else ""
    with streaming(subject, f"/v1/channels/{CHANNEL}/stream?type=Soak/*&filter=$lot==0{state}", reset):
        time.sleep(random.uniform(0, 0.1))


def http_session(subject, ended, random):
    request = {"filter": FILTER, "lease": "2s"}
    status, body = subject.request("POST", f"/v1/channels/{CHANNEL}/sessions", request)
    assert status < 300, body
    session = f"/v1/sessions/{json.loads(body)['session']}"
    subject.request("GET", f"{session}/events?wait={random.randrange(1, 100)}ms")
    if ended:
        subject.request("DELETE", session)


def http_stream_that_is_never_read(subject, _):
    """It is sent more than the sockets between them hold."""
    with streaming(subject, "/v1/channels/bulk/stream", reset=True):
        for _ in range(80):
            status, body = subject.request(
                "POST", "/v1/channels/bulk/events?client_id=bulk", {"x": "x" * 65536}
            )
            assert status == 200, body
            time.sleep(0.05)
        time.sleep(TOO_LONG)


def half_a_message(subject, service, waits, _):
    with connected(subject, service, OPENINGS[service], reset=not waits) as link:
        while waits and link.recv(4096):
            pass


def lanes(subject):
    """Each lane makes one visit at a time, beside the others."""

    def visit(function, *arguments):
        return functools.partial(function, subject, *arguments)

    def by_fate(name, function, variant):
        return {f"{name}: {fate.__name__}": visit(function, variant, fate) for fate in FATES}

    both = False, True
    return [
        by_fate("best-effort CORBA crowd", corba_crowd, 0),
        by_fate("persistent CORBA crowd", corba_crowd, 1),
        by_fate("typed clients", typed_clients, None),
        *(
            by_fate(f"MQTT: {transport} {persistent=}", mqtt_client, (transport, persistent))
            for transport in ("tcp", "websockets")
            for persistent in both
        ),
        by_fate("native consumer", native_consumer, False),
        by_fate("durable native consumer", native_consumer, True),
        by_fate("volatile publisher", native_publisher, False),
        by_fate("guaranteed publisher", native_publisher, True),
        {
            f"stream: {durable=} {reset=}": visit(http_stream, durable, reset)
            for durable in both
            for reset in both
        }
        | {f"session: {ended=}": visit(http_session, ended) for ended in both},
        {"stream: never read": visit(http_stream_that_is_never_read)},
        {
            f"half a message: {service} {waits=}": visit(half_a_message, service, waits)
            for service in OPENINGS
            for waits in both
        },
    ]
