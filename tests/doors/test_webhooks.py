"""Webhooks, with a web server as the receiver."""

import base64
import hmac
import ssl

import pytest

from clients import event, eventually, push_supplier
from doors import PATIENCE, Doors, WebServer


@pytest.fixture
def receiver():
    with WebServer() as running:
        yield running


def publish(service, *numbers):
    service.run("publish", "alarms", "--type", "Plant/Alarm", text=" ".join(f'{{"n": {n}}}' for n in numbers))


def numbers(receiver, count):
    return [line["data"]["n"] for line in receiver.take(count)]


def test_a_declared_webhook_gets_signed_posts_in_order_across_a_crash_and_shows_no_secret(tmp_path):
    service, key = Doors(tmp_path), b"hunter2 is the key"
    service.run("certificate", tmp_path / "tls")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "tls/server.pem")
    (tmp_path / "headers").write_bytes(b"\xef\xbb\xbf# The pager's\r\nAuthorization: Bearer hunter2\r\n")
    (tmp_path / "secret").write_bytes(b"whsec_" + base64.b64encode(key) + b"\n")
    with WebServer(context) as receiver:
        service.configure(f"""
            tls.ca_file = "tls/ca.pem"
            [webhooks.pager]
            channel = "alarms"
            url = "{receiver.url}/hunter2?to=hunter2"
            filter = "$n > 1"
            headers_file = "headers"
            secret_file = "secret"
        """)
        receiver.answers = [(503, {"Retry-After": "600"})]
        with service:
            push_supplier(service.alarms()).send(*[event(n=n) for n in range(5)])
            receiver.take(1)
            service.crash_and_restart()
            assert numbers(receiver, 4) == [2, 2, 3, 4]
            assert [line.get("redelivered") for line in receiver.take(4)[:2]] == [None, True]
            shown = service.run("webhook", "list") + service.run(
                "client", "show", "alarms", "pager", "--json"
            )
            assert receiver.url in shown
            assert "hunter2" not in shown + service.log()
            service.stop()
            service.configure("")
            service.start()
            assert "pager" not in service.run("webhook", "list")
    first, repeat, *_ = receiver.posts
    assert (first.path, first.headers["Authorization"]) == ("/hunter2?to=hunter2", "Bearer hunter2")
    assert len({post.headers["webhook-id"] for post in receiver.posts}) == 3
    signed = f"{repeat.headers['webhook-id']}.{repeat.headers['webhook-timestamp']}.".encode() + repeat.body
    assert (
        repeat.headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    )


def test_retry_after_is_honoured_and_no_redirect_is_followed(service, receiver):
    service.run("webhook", "create", "alarms", "pager", receiver.url, "ReconnectInterval=10ms")
    receiver.answers = [(429, {"Retry-After": "2"}), (307, {"Location": "/elsewhere"})]
    publish(service, 1, 2)
    assert numbers(receiver, 4) == [1, 1, 1, 2]
    assert receiver.posts[1].time - receiver.posts[0].time >= 2
    assert {post.path for post in receiver.posts} == {"/"}


def test_a_refused_event_becomes_a_dead_letter_and_410_ends_the_webhook(service, receiver):
    service.run(
        "webhook", "create", "alarms", "pager", receiver.url, "ReconnectInterval=10ms", "MaxEventRetries=2"
    )
    receiver.answers = [(400, {}), (500, {}), (200, {}), (410, {})]
    publish(service, 1, 2, 3)
    assert numbers(receiver, 4) == [1, 1, 2, 3]
    assert eventually(lambda: "pager" not in service.run("webhook", "list"), PATIENCE)
    assert len(service.run("dead-letter", "list", "alarms").splitlines()[1:]) == 2


def test_cloud_events_come_in_batches(service, receiver):
    service.run(
        "webhook", "create", "alarms", "feed", receiver.url, "--format", "cloudevents", "--batch", "2"
    )
    service.run("client", "suspend", "alarms", "feed")
    publish(service, 1, 2, 3)
    service.run("client", "resume", "alarms", "feed")
    batches = receiver.take(2)
    assert [[one["data"]["n"] for one in batch] for batch in batches] == [[1, 2], [3]]
    assert receiver.posts[0].headers["Content-Type"] == "application/cloudevents-batch+json"
    service.run("webhook", "destroy", "alarms", "feed", "--yes")
    assert "feed" not in service.run("webhook", "list")


@pytest.mark.parametrize("service", ['allow_callbacks = ["127.0.0.2"]'], indirect=True)
def test_an_address_that_is_not_allowed_is_not_called(service, receiver):
    service.run("webhook", "create", "alarms", "pager", receiver.url)
    publish(service, 1)
    assert eventually(lambda: "allow_callbacks" in service.log(), PATIENCE), service.log()
    assert receiver.posts == []
