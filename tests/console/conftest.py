"""Every test gets a service of its own, and they share one browser."""

import contextlib
import json
import os
import subprocess
import urllib.request

import pytest

from browser import ENGINES, Browser
from clients import eventually
from cluster import Cluster
from database import Database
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

    def address(self, name):
        return json.loads((self.data / "addresses.json").read_text())["services"][name]

    def fetch(self, name, method, path, text=None, token=None):
        url, headers = (
            f"http://{self.address(name)}/{path}",
            {"Authorization": f"Bearer {token}"} if token else {},
        )
        request = urllib.request.Request(url, text and text.encode(), headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.read().decode()

    def http(self, method, path, text=None):
        return json.loads(self.fetch("http", method, f"v1/{path}", text))

    def publish(self, channel, *data):
        self.http("POST", f"channels/{channel}/events", "".join(map(json.dumps, data)))

    def start(self):
        ready = self.data / "addresses.json"
        ready.unlink(missing_ok=True)
        super().start()
        assert eventually(ready.exists, 20)


@pytest.fixture
def service(tmp_path, request):
    listen = [f"--{name}=127.0.0.1:0" for name in ["native", "http", "mqtt"]]
    running = Operated(tmp_path, "--services", "admin,native,http,mqtt", *listen)
    request.addfinalizer(running.kill)
    running.start()
    return running


@pytest.fixture
def cluster(tmp_path):
    with contextlib.closing(Database()) as database:
        cluster = Cluster(database, tmp_path)
        yield cluster
        for node in cluster.nodes:
            node.kill()


@pytest.fixture(scope="session", params=ENGINES)
def running_browser(request, tmp_path_factory):
    running = Browser(request.param, tmp_path_factory.mktemp("downloads"))
    yield running
    running.driver.quit()


@pytest.fixture
def browser(running_browser):
    yield running_browser
    running_browser.driver.get("about:blank")
    assert running_browser.script_errors() == []


@pytest.fixture
def console(browser, service):
    browser.driver.get(service.run("console").strip())
    browser.sees("Events per second")
    yield browser
    # Before its service goes, since a page that is left open would go on to ask whoever gets the port.
    browser.driver.get("about:blank")
