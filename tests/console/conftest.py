"""Every test gets a service of its own, and they share one browser."""

import json
import os
import subprocess

import pytest

from browser import Browser
from service import Service

pytest_plugins = ["harness"]


class Operated(Service):
    def command(self, *arguments):
        return [os.environ["COSNOTIFY"], *arguments, "--data-dir", self.data]

    def run(self, *arguments):
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))


@pytest.fixture
def service(tmp_path, request):
    running = Operated(tmp_path, "--services", "admin")
    request.addfinalizer(running.kill)
    running.start()
    return running


@pytest.fixture(scope="session")
def browser():
    running = Browser()
    yield running
    running.driver.quit()


@pytest.fixture
def console(browser, service):
    browser.driver.get(service.run("console").strip())
    browser.sees("Events per second")
    yield browser
    browser.driver.get("about:blank")
    assert browser.script_errors() == []
