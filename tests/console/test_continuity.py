"""The console keeps its user's place, and offers only what that user may do."""

import json
import os
import subprocess

import pytest
from selenium.webdriver import Keys

from browser import DIALOG, MENU, card
from clients import push_consumer, push_supplier
from conftest import Operated


def cosnotify(*arguments, **options):
    command = [os.environ["COSNOTIFY"], *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_a_page_outlives_a_restart(console, service):
    service.run("channel", "create", "plant")
    console.go("test-client")
    console.click("Watch", card("Watch"))
    console.sees("Watching.")
    service.publish("plant", {"when": "before"})
    console.sees("before", within=card("Seen events"))
    service.kill()
    console.sees("Not current", "does not answer")
    service.start()
    console.until(lambda: "Watching." in console.text() and "Not current" not in console.text())
    service.publish("plant", {"when": "after"})
    console.sees("after", "interrupted", "before", within=card("Seen events"))

    service.kill()
    console.click("Channels", MENU)
    console.sees("does not answer")
    service.start()
    console.sees("plant", within="//tbody")


def test_back_and_reload_keep_the_page_and_the_test_client(console, service, channel):
    for _ in range(60):
        channel.default_consumer_admin.obtain_push_supplier()
    console.go("clients")
    console.click("Next")
    console.click("c0.55")
    console.sees("Identity")
    for move in [console.driver.back, console.driver.refresh]:
        move()
        console.sees("51–60 of 60")

    console.go("test-client")
    console.fill("filter", "$severity > 2")
    console.click("Watch", card("Watch"))
    console.sees("Watching.")
    console.fill("data", '{"severity": 4, "text": "remember me"}')
    console.click("Publish", card("Publish"))
    console.sees("remember me", within=card("Seen events"))
    console.click("Channels", MENU)
    console.sees("New channel")
    for move in [console.driver.back, console.driver.refresh]:
        move()
        console.sees("Watching.", "Seen events")
        console.sees("remember me", within=card("Seen events"))
        assert console.value("filter") == "$severity > 2" and "remember me" in console.value("data")


def test_rows_stay_under_the_keyboard(console, service):
    for name in ["first", "second"]:
        service.run("channel", "create", name)
        service.run("client", "create", name, f"{name}-reader")
    console.go("clients?sort=queued&role=consumer")
    console.sees("first-reader")
    console.tab_to("first-reader")
    service.publish("second", *[{}] * 77)
    console.sees("77", within="//tbody/tr[2]")
    assert console.driver.switch_to.active_element.text == "first-reader"
    console.press("/")
    console.until(lambda: console.column(1) == ["second-reader", "first-reader"])


def test_a_phone_shows_every_column(console, service, channel):
    push_consumer(channel).proxy.suspend_connection()
    push_consumer(channel)
    service.run("client", "disconnect", "0", "c0.2", "--yes")
    push_supplier(channel).send(1)
    console.resize(375, 700)
    try:
        for page, title in [("", "Backlog"), ("clients", "Backlog"), ("teardowns", "Reason")]:
            console.go(page)
            console.sees("", within=f'//td[@data-label="{title}"]')
            edges = (
                "return [...document.querySelectorAll('td')].map((td) => td.getBoundingClientRect().right)"
            )
            assert max(console.driver.execute_script(edges)) <= 375
    finally:
        console.resize(1440, 900)


def test_bad_names_and_logins_are_explained_and_a_logout_forgets(console, service):
    console.go("channels")
    console.click("New channel")
    console.fill("name", " plant" + Keys.ENTER, DIALOG)
    console.sees("begins or ends with a space", within=DIALOG)
    console.fill("name", "plant" + Keys.ENTER, DIALOG)
    console.sees("plant", within="//h1")
    console.go("test-client")
    console.click("Watch", card("Watch"))
    console.sees("Watching.")
    service.publish("plant", {"text": "confidential"})
    console.sees("confidential")

    def samples():
        return sum(line.get_attribute("d").count(",") for line in console.all('//*[@class="line backlog"]'))

    console.go("")
    console.until(lambda: samples() >= 5)
    console.click("Log out")
    console.fill("secret", "пароль" + Keys.ENTER)
    console.sees("That is no token")
    console.fill("user", "zoë")
    console.fill("secret", "пароль" + Keys.ENTER)
    console.sees("not accepted")
    assert console.driver.execute_script("return sessionStorage.length") == 0
    console.fill("user", "")
    console.fill("secret", (service.data / "admin.token").read_text().strip() + Keys.ENTER)
    assert console.until(samples) < 5


@pytest.fixture
def guarded(tmp_path):
    """A service whose console is behind TLS, with a user who may only observe."""
    cosnotify("certificate", tmp_path / "tls", "--host", "127.0.0.1")
    password = cosnotify("credential", "password", input="pässword\n").strip()
    config = tmp_path / "guarded.toml"
    config.write_text(f"""
        tls = {{ certificate_file = "tls/server.pem", ca_file = "tls/ca.pem" }}
        users."zoë" = {{ password = {json.dumps(password)}, allow = [{{ rights = ["observe"] }}] }}
    """)
    with Operated(tmp_path, "--services", "ssladmin", "--config", config) as running:
        yield running


def test_an_observer_behind_tls_is_offered_nothing_that_would_be_refused(guarded, browser):
    channel = guarded.channel(ConnectionReliability=1, EventReliability=1)
    push_consumer(channel, MaxEventsPerConsumer=1).proxy.suspend_connection()
    push_supplier(channel).send("classified", "classified")
    browser.driver.get(f"https://{guarded.address('ssladmin')}/")
    browser.fill("user", "zoë")
    browser.fill("secret", "pässword" + Keys.ENTER)
    browser.sees("zoë", "Needs attention")
    for page, words in [
        ("channels", "Channel 0"),
        ("channels/0", "Suppliers to consumers"),
        ("channels/0?tab=qos", "MaxQueueLength"),
        ("channels/0?tab=dead-letters", "not shown"),
        ("channels/0?tab=history", "needs the right to subscribe"),
        ("clients", "c0.1"),
        ("channels/0/clients/c0.1", "ReconnectInterval"),
        ("test-client", "needs the right to administer"),
        ("service", "ssladmin"),
    ]:
        browser.go(page)
        browser.sees(words)
        offered = {button.text for button in browser.all("//main//button[not(ancestor::thead)]")}
        assert offered <= {"Explain this event"} and "classified" not in browser.text()
    assert "has no right" not in guarded.log()
    guarded.crash_and_restart()
    browser.driver.refresh()
    browser.sees("zoë", "Connection services")
