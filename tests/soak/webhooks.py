"""Webhooks that are made through the admin API, and the visits of those that do not stay."""

import functools
import socket
import time
import uuid

from doors import WebServer
from subject import CHANNEL, wait_for
from visitors import FILTER


def create(subject, name, webhook, **qos):
    """Returns the webhook's path."""
    qos = {"DeliveryTimeout": "2s", "ReconnectInterval": "200ms"} | qos
    request = {"name": name, "webhook": webhook, "qos": qos}
    status, body = subject.request("POST", f"/v1/channels/{CHANNEL}/webhooks", request, "admin")
    assert status == 201, body
    return f"/v1/channels/{CHANNEL}/clients/{name}"


def visit(subject, url, **qos):
    return create(subject, f"hook-{uuid.uuid4()}", {"url": url, "filter": FILTER}, **qos)


def destroy(subject, path):
    status, body = subject.request("DELETE", path, service="admin")
    assert status < 300, body


def await_end(subject, path):
    wait_for(lambda: subject.request("GET", path, service="admin")[0] == 404, f"{path} to go")


def answered(subject, status, _):
    with WebServer() as receiver:
        receiver.answers = [(status, {})] * 1000
        # A webhook may be destroyed in the middle of a post.
        receiver.handle_error = lambda *_: None
        path = visit(subject, receiver.url)
        wait_for(lambda: receiver.posts, "a post")
        (await_end if status == 410 else destroy)(subject, path)


def unanswered(subject, hangs, random):
    """One that hangs is destroyed while it waits. The service gives up on one that takes no connection."""
    with socket.socket() as receiver:
        receiver.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{receiver.getsockname()[1]}"
        if hangs:
            receiver.listen()
            path = visit(subject, url)
            time.sleep(random.uniform(1, 3))
            destroy(subject, path)
        else:
            await_end(subject, visit(subject, url, MaxReconnectAttempts=2))


def lane(subject):
    return {
        f"webhook: {function.__name__} {variant}": functools.partial(function, subject, variant)
        for function, variants in [(answered, [204, 410, 503]), (unanswered, [False, True])]
        for variant in variants
    }
