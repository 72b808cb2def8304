"""Pictures of the console on `cosnotify demo --keep`: screenshots.py OVERVIEW.png [FOLDER]"""

import os
import subprocess
import sys
import time
from pathlib import Path

from browser import Browser, card

WIDTH, HEIGHT = 1440, 900
# The plots have filled, and the demo's archive is in its second outage.
WARM_UP_SECONDS = 54


def tour(browser):
    """Brings each page into a telling state, and yields its name."""
    for page in [
        "",
        "channels",
        "channels/alarms",
        "channels/alarms?tab=history",
        "channels/alarms?tab=state",
        "channels/alarms?tab=qos",
        "channels/alarms?tab=dead-letters",
    ]:
        browser.go(page)
        yield page.replace("/alarms", "-one").replace("?tab=", "-") or "overview"
    for page in ["clients", "teardowns", "types", "service"]:
        browser.go(page)
        yield page
    browser.go("channels/telemetry/clients/trend-plot")
    browser.click("Explain this event")
    yield "client"
    browser.click("Disconnect")
    yield "dialog"
    browser.click("Cancel")
    browser.go("channels/alarms/clients/night-shift")
    browser.click("Plant/Alarm", card("Queue"))
    yield "client-away"
    browser.go("test-client?channel=1")
    browser.click("Watch", card("Watch"))
    time.sleep(1)
    browser.click("Publish", card("Publish"))
    yield "test-client"
    browser.click("Log out")
    yield "login"


def fit_page(browser):
    time.sleep(2)
    browser.until(lambda: "Loading" not in browser.text())
    browser.resize(WIDTH, browser.driver.execute_script("return document.documentElement.scrollHeight"))


def save_in_both_themes(browser, stem):
    fit_page(browser)
    for theme in ["light", "dark"]:
        browser.prefer(theme)
        browser.driver.save_screenshot(f"{stem}-{theme}.png")
    browser.resize(WIDTH, HEIGHT)


def main(overview, folder=None):
    command = [os.environ["COSNOTIFY"], "demo", "--keep"]
    browser = Browser()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as demo:
        try:
            browser.prefer("light")
            browser.driver.get(next(line.split()[-1] for line in demo.stdout if "#login=" in line))
            time.sleep(WARM_UP_SECONDS)
            fit_page(browser)
            browser.driver.save_screenshot(overview)
            browser.resize(WIDTH, HEIGHT)
            for name in tour(browser) if folder else []:
                Path(folder).mkdir(parents=True, exist_ok=True)
                save_in_both_themes(browser, Path(folder, name))
            assert (errors := browser.script_errors()) == [], errors
        finally:
            demo.terminate()
            browser.driver.quit()


if __name__ == "__main__":
    main(*sys.argv[1:])
