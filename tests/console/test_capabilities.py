"""Clients that an operator creates, dead letters, history, state, types and MQTT."""

import http.server
import json
import queue
import socket
import threading
import time

import pytest
from selenium.webdriver import ActionChains, Keys

from browser import DIALOG, MENU, card


def queued(service, channel, client):
    return [one["event"]["data"] for one in service.json("client", "browse", channel, client, "--all")]


@pytest.fixture
def receiver():
    """A URL, and the bodies that are posted to it."""
    bodies = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/alarms", bodies
        server.shutdown()


def test_a_durable_client_and_a_webhook_are_created(console, service, receiver):
    url, bodies = receiver
    service.run("channel", "create", "plant")
    console.go("channels/plant")
    console.click("New durable client")
    console.fill("name", "pager", DIALOG)
    console.fill("filter", "$n > 1" + Keys.ENTER, DIALOG)
    console.sees("pager", "away", within="//header")

    console.go("clients?channel=plant")
    console.click("New webhook")
    console.fill("name", "chat", DIALOG)
    console.fill("url", "nowhere" + Keys.ENTER, DIALOG)
    console.sees("the URL must be", within=DIALOG)
    console.fill("url", url + Keys.ENTER, DIALOG)
    console.sees("chat", "webhook", within="//header")
    service.publish("plant", {"n": 1}, {"n": 2})
    assert bodies.get(timeout=30)["data"] == {"n": 1}
    assert queued(service, "plant", "pager") == [{"n": 2}]


def test_lost_events_lead_to_dead_letters_that_are_replayed_to_another_client(console, service):
    service.run("channel", "create", "plant")
    for name, limit in [("tight", 1), ("roomy", 2)]:
        service.run("client", "create", "plant", name, f"MaxEventsPerConsumer={limit}")
    service.publish("plant", {"n": 1}, {"n": 2}, {"n": 3})
    service.run("client", "create", "plant", "spare")
    console.go("channels/plant/clients/tight")
    console.click("2", '//div[span = "Lost"]')
    console.until(lambda: console.column(3, card("By client")) == ["2", "1"])
    console.until(lambda: console.column(3, card("Dead letters")) == ["tight", "tight"])
    console.fill("reason", "expired")
    console.sees("None.", within=card("Dead letters"))
    console.fill("reason", "overflow")
    console.click("Replay all")
    console.sees("2 dead letters of tight", within=DIALOG)
    console.fill("to", "spare", DIALOG)
    console.click("Replay", DIALOG)
    console.until(lambda: console.column(1, card("By client")) == ["roomy"])
    assert queued(service, "plant", "spare") == [{"n": 1}, {"n": 2}]


def test_a_period_of_the_history_is_brushed_filtered_exported_and_replayed(console, service):
    service.run("channel", "create", "plant", "HistoryDuration=1h")
    service.publish("plant", *[{"n": n} for n in range(60)])
    time.sleep(2)
    late = [{"n": 100, "load": 7.0, "serial": 2**63 - 1}, {"n": 101}]
    service.publish("plant", *late)
    service.run("client", "create", "plant", "auditor")
    console.go("channels/plant?tab=history")
    console.sees("62 events as of", "1–50")

    plot, bar = console.all('//*[@aria-label="Events over time"]')[0], console.all('//*[@class="bar"]')[-1]
    drag = ActionChains(console.driver).move_to_element_with_offset(bar, -20, 0).click_and_hold()
    drag.move_to_element_with_offset(plot, plot.rect["width"] / 2 - 2, 0).release().perform()
    console.until(lambda: len(console.column(1, card("Events"))) == 2)
    console.sees("2 events as of")
    console.click("Replay to")
    console.fill("to", "auditor", DIALOG)
    console.click("Replay", DIALOG)
    console.sees("has begun")
    session = service.http("POST", "channels/plant/sessions", '{"client_id": "auditor"}')["session"]
    assert [
        one["data"] for one in service.http("GET", f"sessions/{session}/events?wait=20s")["events"]
    ] == late

    console.fill("filter", "$n == 100" + Keys.ENTER)
    console.sees("1 event as of")
    console.click("Export")
    file = console.downloads / "plant-history.jsonl"
    [line] = console.until(lambda: file.exists() and file.read_text().splitlines())
    assert json.loads(line)["data"] == late[0] and '"load":7.0' in line
    console.fill("since", "2026-02-30" + Keys.ENTER)
    console.sees("is not a time")
    console.click("All", card("History"))
    console.fill("filter", "$n >" + Keys.ENTER)
    console.until(lambda: console.all(f'{card("Events")}//*[@role="alert"]'))


def test_the_state_is_a_live_table(console, service):
    service.run("channel", "create", "alarms")
    console.go("channels/alarms?tab=state")
    console.sees("keeps no state")
    service.run("qos", "set", "alarms", "StateKey=$site", "StateClear=$severity == 0")
    service.publish("alarms", *[{"site": site, "severity": 1} for site in [10, 9, 8]])
    console.driver.refresh()
    console.until(lambda: console.column(1) == ["8", "9", "10"])
    service.publish("alarms", {"site": 10, "severity": 5}, {"site": 9, "severity": 0})
    console.until(lambda: [console.column(1), console.column(2)] == [["8", "10"], ["1", "5"]])
    console.click("severity", "//thead")
    console.until(lambda: console.column(1) == ["10", "8"])
    console.fill("filter", "$severity < 3")
    console.until(lambda: console.column(1) == ["8"])


def test_the_test_client_starts_from_a_types_example(console, service):
    service.run("channel", "create", "plant")
    service.run("client", "create", "plant", "reader")
    service.run("type", "create", "Plant/Reading", "--field", "antenna=short", "--field", "load=double")
    console.click("Types", MENU)
    console.sees("2 fields")
    console.click("Plant/Reading")
    console.sees("antenna", "short", "double", within=card("Shape"))
    console.click("Try in the test client")
    console.until(lambda: "antenna" in console.value("data"))
    console.click("Publish", card("Publish"))
    console.sees("Published")
    [held] = service.json("client", "browse", "plant", "reader")
    assert held["event"]["type"] == "Plant/Reading" and list(held["event"]["data"]) == ["antenna", "load"]
    console.until(lambda: [one["name"] for one in service.json("client", "list")] == ["reader"])


def test_mqtt_clients_are_told_from_the_others(console, service):
    def packet(kind, body):
        return bytes([kind, len(body)]) + body

    service.http("POST", "channels/mqtt/sessions", '{"client_id": "plain"}')
    host, port = service.address("mqtt").split(":")
    with socket.create_connection((host, int(port))) as device:
        device.sendall(packet(0x10, b"\0\4MQTT\4\2\0\0\0\5meter") + packet(0x82, b"\0\1\0\7plant/#\1"))
        console.go("clients?role=consumer")
        console.sees("meter", "MQTT subscriber", "plain", "native subscriber", within="//tbody")
        console.fill("protocol", "MQTT")
        console.until(lambda: console.column(1) == ["meter"])
        console.click("meter")
        console.sees("mqtt, push", within=card("Sessions"))
