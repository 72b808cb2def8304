"""Pages in Chromium: on another site, and behind nginx."""

import os
from pathlib import Path

import pytest

from browser import Browser
from child import Child
from clients import as_dict, event, eventually, pull_consumer, push_supplier
from doors import Doors, WebServer, examples
from ports import free_port

POST = """
const [url, done] = arguments;
fetch(url, {method: "POST", headers: {"Content-Type": "application/json"}, body: '{"n": 1}'})
    .then((answer) => done(answer.status), () => done("blocked"));
"""
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; location / { proxy_pass http://%s; } }
}
"""


@pytest.fixture(scope="module")
def browser():
    running = Browser()
    yield running
    running.driver.quit()


@pytest.fixture
def site():
    with WebServer() as running:
        running.files["/"] = b"<!doctype html><script src='/mqtt.js'></script>"
        running.files["/mqtt.js"] = (Path(os.environ["MQTT_JS"]) / "mqtt.min.js").read_bytes()
        yield running


@pytest.fixture
def nginx(tmp_path):
    proxy = Child(tmp_path / "nginx.log")

    def start(target):
        port = free_port()
        (tmp_path / "nginx.conf").write_text(NGINX % (port, target))
        proxy.spawn(["nginx", "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"])
        assert eventually((tmp_path / "nginx.pid").exists, 20), proxy.log()
        return f"127.0.0.1:{port}"

    yield start
    proxy.kill()


def test_mqtt_js_and_corba_get_each_others_events_across_a_crash(tmp_path, browser, site):
    with Doors(tmp_path, f'allowed_origins = ["{site.url}"]') as service:
        consumer = pull_consumer(service.alarms())
        browser.driver.get(site.url)
        [example] = examples("mqtt.md", "js")
        show = "window.seen = []; const show = (topic, data) => seen.push(data.severity);"
        browser.driver.execute_script(show + service.localize(example))
        browser.until(lambda: browser.driver.execute_script("return seen.includes(4)"))
        consumer.take(1)
        assert as_dict(consumer.events[0].filterable_data) == {"severity": 4}
        service.crash_and_restart()
        push_supplier(service.alarms()).send(event(kind=("Plant", "Alarm"), severity=5))
        browser.until(lambda: browser.driver.execute_script("return seen.includes(5)"))
        assert browser.driver.execute_async_script(POST, f"{service.api}/channels/alarms/events") == 200


def test_a_page_of_a_site_that_is_not_listed_reaches_nothing(service, browser, site):
    browser.driver.get(site.url)
    assert browser.driver.execute_async_script(POST, f"{service.api}/channels/alarms/events") == "blocked"
    open_socket = """
        const socket = new WebSocket(arguments[0], "mqtt");
        socket.onopen = socket.onerror = (event) => arguments[1](event.type);
    """
    assert browser.driver.execute_async_script(open_socket, f"ws://{service.http}/mqtt") == "error"


def test_a_page_publishes_and_streams_behind_nginx(service, browser, nginx):
    browser.driver.get(f"http://{nginx(service.http)}/openapi.json")
    browser.driver.execute_script("""
        window.source = new EventSource("/v1/channels/alarms/stream");
        source.onmessage = (message) => window.last = JSON.parse(message.data).data;
    """)
    browser.until(lambda: browser.driver.execute_script("return source.readyState == 1"))
    assert browser.driver.execute_async_script(POST, "/v1/channels/alarms/events") == 200
    assert browser.until(lambda: browser.driver.execute_script("return window.last")) == {"n": 1}


def test_the_console_logs_in_behind_nginx(service, browser, nginx):
    link = service.run("console").strip()
    address = link.split("/")[2]
    browser.driver.get(link.replace(address, nginx(address)))
    browser.sees("Events per second", "alarms")
