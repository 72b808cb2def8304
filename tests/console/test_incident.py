"""The console tells the truth during an incident, and does no harm."""

import contextlib
import os
import resource
import signal
import subprocess

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from browser import DIALOG, card
from clients import constraint, event, eventually, new_filter, push_consumer, push_supplier


@contextlib.contextmanager
def frozen(service):
    service.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        service.process.send_signal(signal.SIGCONT)


def double_click(console, words):
    button = console.until(lambda: console.driver.find_element(By.XPATH, f'//button[.="{words}"]'))
    ActionChains(console.driver).click(button).pause(0.25).click().perform()


def test_a_client_that_does_not_acknowledge_needs_attention(console, service):
    server = f"tcp://{service.address('native')}"
    command = [os.environ["COSNOTIFY"], "subscribe", "sms", "--client-id", "blocked", "--server", server]
    # Nobody reads its output.
    with subprocess.Popen(command, stdout=subprocess.PIPE) as blocked:
        try:
            assert eventually(lambda: service.json("session", "list"), 30)
            service.publish("sms", *[{"text": "x" * 200}] * 600)
            console.sees("blocked", "active", "behind", within=card("Needs attention"))
            shown = service.json("client", "show", "sms", "blocked")
            assert shown["in_flight"] > 0 and shown["backlog"] == 600 - shown["events"]["delivered"]
            console.sees(str(shown["backlog"]), within=card("Needs attention"))
        finally:
            blocked.kill()


def test_the_overview_shows_the_worst_first_and_says_what_it_leaves_out(console, service):
    for number in range(10):
        service.http("POST", f"channels/line-{number}/events", "{}")
        if number >= 4:
            service.run("client", "create", f"line-{number}", f"idle-{number}")
    service.http("POST", "channels/line-9/events", "{}" * 5000)
    console.sees("idle-9", "5,000", "There are more", within=card("Needs attention"))
    console.sees("line-9", "8 of 10", within=card("Channels"))


def test_figures_that_are_not_current_are_marked(console, service, channel):
    with frozen(service):
        console.sees("Not current")
    console.until(lambda: "Not current" not in console.text())

    push_consumer(channel).proxy.suspend_connection()
    push_supplier(channel).proxy.push_structured_event(event("x", ("Plant", "Alarm"), load=7.0))
    console.go("channels/0/clients/c0.1")
    console.click("Plant/Alarm", card("Queue"))
    console.sees('"load": 7.0', "Not current", within=card("Queue"))


def test_explain_gets_numbers_as_they_were_typed(console, channel):
    push_consumer(channel, filters=[new_filter(channel, constraint("$load / 2 > 3"))])
    console.go("channels/0/clients/c0.1")
    for load, verdict in [("7", "would not get"), ("7.0", "would get")]:
        console.fill("data", f'{{"load": {load}}}')
        console.click("Explain this event")
        console.sees(verdict, within=card("Explain"))


def test_apply_sets_what_the_form_shows(console, service, channel):
    def limit(of):
        return next(p.value.value() for p in of.get_qos() if p.name == "MaxEventsPerConsumer")

    proxy = push_consumer(channel).proxy
    console.go("channels/0?tab=qos")
    console.fill("MaxEventsPerConsumer", "5")
    console.fill("DiskQuota", "200GiB")
    console.click("Apply")
    console.sees("Set MaxEventsPerConsumer, DiskQuota")
    assert console.driver.find_element(By.NAME, "DiskQuota").get_attribute("value") == "200GiB"

    service.run("qos", "set", "0", "MaxEventsPerConsumer=9")
    console.click("Apply")
    assert eventually(lambda: limit(channel) == 5) and limit(proxy) != 5
    console.sees("Set MaxEventsPerConsumer.")
    console.driver.find_element(By.NAME, "recursive").send_keys(Keys.SPACE)
    console.click("Apply")
    console.sees("MaxEventsPerConsumer=5", within=DIALOG)
    console.click("Set", DIALOG)
    assert eventually(lambda: limit(proxy) == 5)
    console.until(lambda: not console.all(DIALOG))
    console.driver.find_element(By.NAME, "recursive").send_keys(Keys.SPACE)

    console.fill("PingInterval", "9999999years")
    console.resize(1440, 400)
    try:
        console.press(Keys.ENTER)
        console.sees("PingInterval takes a duration")
        place = "const box = arguments[0].getBoundingClientRect(); return [box.top, innerHeight - box.bottom]"
        assert min(console.driver.execute_script(place, console.all('//*[@role="alert"]')[0])) > -1
    finally:
        console.resize(1440, 900)


def test_a_pager_follows_a_list_that_shrinks(console, service):
    session = service.http("POST", "channels/sms/sessions", '{"client_id": "slow"}')["session"]
    service.http("POST", "channels/sms/events", "{}" * 23)
    console.go("channels/sms/clients/slow")
    for shown in ["1–10 of 23", "11–20 of 23"]:
        console.sees(shown)
        console.click("Next")
    console.sees("21–23 of 23")
    service.http("GET", f"sessions/{session}/events?limit=20")
    console.sees("1–3 of 3")


def test_lists_sort_and_search_by_what_they_show(console, service):
    first, second = service.channel(), service.channel()
    push_consumer(second)
    push_consumer(first)
    service.http("POST", "channels/sms/sessions", "{}")
    assert [client["channel"] for client in service.json("client", "list")] == [1, 0, 2]
    console.go("clients?search=CORBA")
    console.until(
        lambda: console.text("//tbody").count("CORBA") == 2 and "sms" not in console.text("//tbody")
    )
    console.go("clients?search=sms")
    console.until(lambda: console.column(2) == ["sms"])

    service.publish("sms", {}, {})
    for page, first in [("channels", "Channel 0"), ("clients?role=consumer", "c0.1")]:
        console.go(page)
        console.sees(first, within="//tbody[count(tr) = 3]/tr[1]")
        console.click("Backlog", "//thead")
        console.sees("sms", within="//tbody/tr[1]")


def test_a_failing_store_is_shown_on_every_page_until_it_recovers(console, service):
    service.run("channel", "create", "plant")
    service.run("client", "create", "plant", "archive")
    console.go("test-client")
    usual = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    console.click("Publish", card("Publish"))
    console.sees("disk is full", within=card("Publish"))
    for page in ["", "clients"]:
        console.go(page)
        console.sees("Persistent events are being refused")
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, usual)
    console.go("test-client")
    console.click("Publish", card("Publish"))
    console.sees("Published")
    console.until(lambda: "being refused" not in console.text())


def test_watching_a_channel_leaves_no_trace(console, service):
    service.run("channel", "create", "plant", "MaxQueueLength=5", "RejectNewEvents=true")
    console.go("test-client")
    console.click("Watch", card("Watch"))
    console.sees("Watching.")
    for _ in range(3):
        service.publish("plant", *[{"serial": 2**63 - 1, "load": 7.0}] * 4)
    console.sees("9223372036854775807", "7.0", within=card("Seen events"))
    shown = service.json("channel", "show", "plant")
    assert [shown["consumers"], shown["backlog"], shown["dead_letters"], shown["events"]["lost"]] == [0] * 4


def test_a_double_click_acts_once(console, service, channel):
    consumer = push_consumer(channel)
    console.go("test-client")
    double_click(console, "Publish")
    console.sees("Published")
    console.go("channels/0/clients/c0.1")
    double_click(console, "Suspend")
    console.sees("suspended", within="//header")
    assert service.json("client", "show", "0", "c0.1")["state"] == "suspended"
    assert len(consumer.events) == 1


def test_a_dialog_names_its_object_and_goes_with_its_page(console, service, channel):
    push_consumer(channel).proxy.suspend_connection()
    push_supplier(channel).send(1, 2, 3)
    console.go("channels/0/clients/c0.1")
    console.click("Purge")
    console.sees("queue of c0.1", "3 events", within=DIALOG)
    console.driver.back()
    console.until(lambda: not console.driver.find_elements(By.XPATH, DIALOG))

    console.go("channels/0")
    console.click("Destroy")
    with frozen(service):
        console.click("Destroy", DIALOG)
        console.sees("no longer be cancelled", within=DIALOG)
        assert not console.driver.find_element(By.XPATH, '//dialog//button[.="Cancel"]').is_enabled()
    console.sees("The channel is destroyed")
