"""The console, in a real browser."""

import json

from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from browser import DIALOG, MENU, card
from clients import (
    MILLISECOND,
    as_dict,
    constraint,
    event,
    eventually,
    is_gone,
    new_filter,
    obtain,
    push_consumer,
    push_supplier,
)


def test_an_operator_finds_steers_and_drops_an_omniorb_consumer(console, service, channel):
    consumer, bystander, supplier = push_consumer(channel), push_consumer(channel), push_supplier(channel)
    console.click("Clients", MENU)
    console.fill("search", f"c0.{consumer.id}")
    console.until(lambda: console.text("//tbody").count("CORBA") == 1)
    console.sees("CORBA structured push consumer", "127.0.0.1:", "active")
    console.click(f"c0.{consumer.id}")

    console.fill("ReconnectInterval", "500ms")
    console.click("Apply")
    console.sees("5000000 × 100 ns", within=card("QoS"))
    assert as_dict(consumer.proxy.get_qos())["ReconnectInterval"] == 500 * MILLISECOND
    console.fill("PingInterval", "soon")
    console.click("Apply")
    console.sees("PingInterval takes a duration", within=card("QoS"))

    console.click("Suspend")
    console.sees("Resume")
    supplier.proxy.push_structured_event(event("overheated", ("Plant", "Alarm"), serial=2**63 - 1))
    console.click("Plant/Alarm", card("Queue"))
    console.sees('"serial": 9223372036854775807', '"body": "overheated"', within=card("Queue"))

    console.click("Disconnect")
    console.sees("with 1 queued event", within=DIALOG)
    console.click("Cancel", DIALOG)
    assert not is_gone(consumer.proxy)
    console.click("Disconnect")
    console.click("Disconnect", DIALOG)
    console.sees(f"c0.{consumer.id}", "operator", "127.0.0.1:", within="//tbody")
    assert console.text("//h1") == "Teardowns"
    assert is_gone(consumer.proxy)
    assert "user=local-admin" in next(
        line for line in service.log().splitlines() if "disconnect_client" in line
    )

    console.click("Test client", MENU)
    console.fill("filter", "$severity > 2", card("Watch"))
    console.click("Watch", card("Watch"))
    console.sees("Watching.")
    console.fill("data", '{"severity": 3, "text": "from the console"}')
    console.click("Publish", card("Publish"))
    assert eventually(lambda: len(bystander.events) == 2)
    assert as_dict(bystander.events[1].filterable_data) == {"severity": 3, "text": "from the console"}
    console.sees("from the console", within=card("Seen events"))


def test_a_channel_is_drawn_with_a_consumer_that_is_being_retried(console, service, remote):
    channel = service.channel(ConnectionReliability=1)
    remote().attach(channel, MaxReconnectAttempts=1000).kill()
    push_supplier(channel, MaxInactivityInterval=3_600_000 * MILLISECOND).send(1)
    console.sees("retrying", within=card("Needs attention"))
    console.click("Channel 0", card("Channels"))
    console.sees("s0.1", "m ", " left", "c0.1", "retrying · attempt", within=card("Suppliers to consumers"))
    console.click("retrying")
    console.sees("Calls have failed", "TRANSIENT", "of 1000")


def test_explain_shows_the_missing_field(console, channel):
    push_consumer(channel, filters=[new_filter(channel, constraint("$level > 2"))])
    console.go("channels/0/clients/c0.1")
    console.sees("$level > 2", within=card("Subscriptions"))
    console.click("Explain this event")
    console.sees("would not get", "aborted: $level", "exist", within=card("Explain"))


def test_dead_letters_are_replayed(console, service):
    channel = service.channel(ConnectionReliability=1, EventReliability=1)
    consumer = push_consumer(channel, MaxEventsPerConsumer=1)
    consumer.proxy.suspend_connection()
    push_supplier(channel).send("first", "second")
    consumer.proxy.resume_connection()
    console.go("channels/0")
    console.click("Dead letters")
    console.sees("overflow", "first")
    console.click("Replay all")
    console.click("Replay", DIALOG)
    assert consumer.take(2) == ["second", "first"]
    console.sees("None.", within=card("Dead letters"))


def test_names_and_events_stay_text(console, service):
    markup = "<img src=x onerror=\"document.title='taken'\"><b>#?/%"
    console.click("Channels", MENU)
    console.click("New channel")
    console.fill("name", markup + Keys.ENTER, DIALOG)
    console.sees(markup, within="//h1")
    service.run("client", "create", markup, markup, "--type", f"*/{markup}", "--type", "*/*")
    console.go("test-client")
    console.fill("data", json.dumps({"text": markup}))
    console.click("Publish", card("Publish"))
    for page in ["", "channels", "channels/0", "clients", "channels/0/clients/c0.1"]:
        console.go(page)
        console.sees(markup)
        assert console.driver.find_elements(By.CSS_SELECTOR, "main img, main b") == []
    console.sees("<img src=x", within=card("Queue"))


def test_the_keyboard_is_enough(console, channel):
    consumer = push_consumer(channel)
    press, tab_to = console.press, console.tab_to
    tab_to("All clients")
    press(Keys.ENTER)
    console.sees("c0.1")
    press("/", "c0.1")
    tab_to("c0.1")
    press(Keys.ENTER)
    tab_to("Disconnect")
    idle = console.text("//main")
    console.until(lambda: console.text("//main") != idle)
    press(Keys.ENTER)
    console.sees("Cancel", within=DIALOG)
    press(Keys.TAB, Keys.ENTER)
    assert eventually(lambda: is_gone(consumer.proxy))


def test_ten_thousand_clients_are_paged_and_searched(console, channel):
    admin = channel.default_consumer_admin
    for _ in range(10_000):
        admin.obtain_push_supplier()
    obtain(admin, "pull", "supplier")
    console.go("channels/0")
    console.sees("9,989 more")
    console.click("9,989 more")
    console.click("Next")
    console.sees("51–100 of 10,001")
    assert len(console.driver.find_elements(By.CSS_SELECTOR, "tbody tr")) == 50
    console.fill("search", "pull")
    console.sees("c0.10001")


def test_logging_out_and_in(console, service):
    assert "login" not in console.driver.current_url
    token = (service.data / "admin.token").read_text().strip()
    console.click("Log out")
    console.fill("secret", "wrong" + Keys.ENTER)
    console.sees("not accepted")
    console.fill("secret", token + Keys.ENTER)
    console.click("Service", MENU)
    console.sees("iiop", "durable")
    assert token not in console.driver.execute_script("return JSON.stringify(localStorage)")
    service.kill()
    console.sees("does not answer")
