"""A browser's EventSource, with no other code, reads the HTTP API's streams."""

import contextlib
import json
import socket
import threading
import urllib.request

import pytest

from ports import free_port
from service import Service

LISTEN = """
window.seen = [];
window.losses = [];
window.source = new EventSource(arguments[0]);
source.onmessage = (message) => seen.push(JSON.parse(message.data).data.n);
source.addEventListener("loss", (message) => losses.push(JSON.parse(message.data).reason));
"""


class Relay:
    """Stands between the browser and the service. It can swallow answers, and cut connections."""

    def __init__(self, target):
        self._target, self._links = target, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.swallowing, self.swallowed = False, 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    near.close()
                    continue
                self._links += [near, far]
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, to_browser):
        is_broken = False
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                is_broken |= to_browser and self.swallowing
                if is_broken:
                    self.swallowed += len(data)
                else:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        links, self._links, self.swallowing, self.swallowed = self._links, [], False, 0
        for link in links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            link.close()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()


class Page:
    def __init__(self, browser, service, port):
        self.browser, self.service, self.relay, self._port = browser, service, Relay(port), port
        browser.driver.get(f"http://127.0.0.1:{self.relay.port}/v1/ior")

    def listen(self, path):
        self.browser.driver.execute_script(LISTEN, f"/v1/{path}")
        self.until("source.readyState == EventSource.OPEN")

    def value(self, expression):
        return self.browser.driver.execute_script(f"return {expression}")

    def until(self, expression):
        self.browser.until(lambda: self.value(expression))

    def post(self, path, text):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self._port}/v1/{path}", text.encode()) as answer:
            return json.load(answer)

    def publish(self, numbers, padding=0):
        self.post("channels/plant/events", json.dumps([{"n": n, "pad": "x" * padding} for n in numbers]))

    def lose_on_the_way(self, numbers):
        self.relay.swallowing = True
        self.publish(numbers)
        self.browser.until(lambda: self.relay.swallowed > 1000)


@pytest.fixture
def page(browser, tmp_path):
    port = free_port()
    with Service(tmp_path, "--services", "http", "--http", f"127.0.0.1:{port}") as service:
        opened = Page(browser, service, port)
        yield opened
        browser.driver.get("about:blank")
        opened.relay.close()


def test_a_durable_stream_gets_every_event_once_across_a_cut_a_crash_and_a_stop(page):
    def stop_and_start():
        page.service.process.terminate()
        page.service.process.wait()
        page.service.start()

    page.listen("channels/plant/stream?client_id=screen")
    for turn, mishap in enumerate([lambda: None, page.service.crash_and_restart, stop_and_start]):
        page.publish(range(1000 * turn, 1000 * turn + 500))
        page.until(f"seen.length >= {1000 * turn + 500}")
        page.lose_on_the_way(range(1000 * turn + 500, 1000 * turn + 1000))
        page.relay.cut()
        mishap()
    page.until("seen.at(-1) == 2999")
    assert page.value("seen") == list(range(3000))
    assert "disconnected" not in page.value("losses")


def test_a_stream_without_an_id_resumes_after_a_cut_and_is_told_of_a_restart(page):
    page.listen("channels/plant/stream")
    page.lose_on_the_way(range(500))
    page.relay.cut()
    page.until("seen.length >= 500")
    assert (page.value("seen"), page.value("losses")) == (list(range(500)), [])
    page.service.crash_and_restart()
    page.until("losses.includes('disconnected')")


def test_a_sessions_stream_is_acknowledged_by_reconnecting(page):
    session = page.post("channels/plant/sessions", "{}")["session"]
    page.listen(f"sessions/{session}/stream")
    page.value("(window.opened = 0, source.onopen = () => window.opened++, 0)")
    page.publish(range(200), padding=100_000)
    page.until("seen.length >= 200")
    assert page.value("seen") == list(range(200))
    page.until("window.opened == 1")
