"""Clients that use too much of something.

Each function sets one up, and returns a step of its work. Steps repeat while the bystander is measured.
"""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable

from site_under_test import Site

Step = Callable[[], object]
CHANNEL = "busy"


def events(count: int, padding: int) -> str:
    return "".join(f'{{"n": {n}, "pad": "{"x" * padding}"}}\n' for n in range(count))


def flood(site: Site, batch: str, guaranteed: bool, channels: int = 0) -> Step:
    api = site.api()

    def publish() -> None:
        for channel in [f"{CHANNEL}{n}" for n in range(channels)] or [CHANNEL]:
            path = f"channels/{channel}/events?guaranteed={str(guaranteed).lower()}"
            status, answer = api.attempt("POST", path, batch)
            # A refusal for lack of room is the neighbour's due.
            if status not in (200, 503):
                raise RuntimeError(f"{status} {answer}")

    return publish


def hung_subscribers(site: Site) -> Step:
    """20 native subscribers that do not read, on channels that get 17 kB events"""
    for n in range(20):
        hung = site.spawn("subscribe", f"{CHANNEL}{n}", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert hung.stderr
        hung.stderr.readline()
    return flood(site, events(100, 17_000), guaranteed=False, channels=20)


def unread_streams(site: Site) -> Step:
    """1,000 event streams that nobody reads, on a channel that gets 20 kB events"""
    streams = [socket.socket() for _ in range(1000)]
    for stream in streams:
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stream.connect(("127.0.0.1", site.ports["http"]))
        stream.sendall(f"GET /v1/channels/{CHANNEL}/stream HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        assert b" 200 " in stream.recv(1000)
    publish = flood(site, events(100, 20_000), guaranteed=False)
    # The step holds the streams, which keeps them open.
    return lambda: (publish(), streams)


def forgotten_client(site: Site) -> Step:
    """A durable client that never returns, on a channel that stores 20 kB events"""
    site.run("subscribe", CHANNEL, "--client-id=forgotten", "--count=0")
    return flood(site, events(100, 20_000), guaranteed=True)


def long_filter(site: Site) -> Step:
    """Batches of 10,000 events against a filter of 2,000 terms"""
    site.api().open_session(CHANNEL, filter=" or ".join(f"'tag-{n}-' ~ $pad" for n in range(2000)))
    return flood(site, events(10_000, 100), guaranteed=False)


def costly_event(site: Site) -> Step:
    """One event of 1 MB against a filter of 20,000 terms"""
    site.api().open_session(CHANNEL, filter=" or ".join(f"'tag-{n}-' ~ $pad" for n in range(20_000)))
    return flood(site, events(1, 1_000_000), guaranteed=False)


def range_filters(site: Site) -> Step:
    """Batches of 10,000 events against 2,000 consumers with range filters"""
    api = site.api()
    for low in range(0, 10_000, 5):
        api.open_session(CHANNEL, filter=f"$n > {10**6 + low} and $n < {10**6 + low + 5}")
    return flood(site, events(10_000, 0), guaranteed=False)


def filter_churn(site: Site) -> Step:
    """Consumers that come and go with filters of 40,000 terms"""
    api, large = site.api(), " or ".join(f"$n == {n + 1}" for n in range(40_000))

    def visit() -> None:
        session = api.open_session(CHANNEL, filter=large)
        api.request("POST", f"channels/{CHANNEL}/events?guaranteed=false", events(1, 0))
        api.request("DELETE", f"sessions/{session}")

    return visit


def destroy_once(site: Site) -> Step:
    destroyed = False

    def destroy() -> None:
        nonlocal destroyed
        if not destroyed:
            site.run("channel", "destroy", CHANNEL, "--yes")
        destroyed = True
        time.sleep(0.1)

    return destroy


def deep_backlog(site: Site) -> Step:
    """A channel is destroyed with 500,000 stored events for each of 10 clients"""
    for n in range(10):
        site.run("subscribe", CHANNEL, f"--client-id=absent{n}", "--count=0")
    with tempfile.TemporaryFile() as file:
        file.write(events(500_000, 50).encode())
        file.seek(0)
        site.run("publish", CHANNEL, "--guaranteed", stdin=file)
    return destroy_once(site)


def many_clients(site: Site) -> Step:
    """A channel is destroyed with 30,000 clients"""
    api = site.api()
    for _ in range(30_000):
        api.open_session(CHANNEL)
    return destroy_once(site)


def teardowns(site: Site) -> Step:
    """Clients come and go, and nobody reads the log"""
    api = site.api()
    return lambda: api.request("DELETE", f"sessions/{api.open_session(CHANNEL)}")


NEIGHBOURS = {
    "hung-subscribers": hung_subscribers,
    "unread-streams": unread_streams,
    "forgotten-client": forgotten_client,
    "long-filter": long_filter,
    "costly-event": costly_event,
    "range-filters": range_filters,
    "filter-churn": filter_churn,
    "deep-backlog": deep_backlog,
    "many-clients": many_clients,
    "unread-log": teardowns,
}
