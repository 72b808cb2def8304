"""A service whose data directory is on a disk of 100 MB."""

import contextlib
import json
import os
import shutil
import subprocess
import time

import pytest

from ports import free_port

MB = 10**6


def soon(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return result


class Site:
    def __init__(self, folder):
        self.disk, self.log_file, self.port = folder / "disk", folder / "service.log", free_port()
        self.data, self.process = self.disk / "data", None
        self.variables = os.environ | {
            "COSNOTIFY_SERVER": f"tcp://127.0.0.1:{self.port}",
            "COSNOTIFY_DATA_DIR": str(self.data),
        }

    def start(self, *flags):
        line = ["serve", "--services", "native,admin", "--native", f"127.0.0.1:{self.port}", *flags]
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen([os.environ["COSNOTIFY"], *line], env=self.variables, stderr=log)
        soon(lambda: self.process.poll() is not None or self.attempt("status").returncode == 0)
        assert self.process.poll() is None, self.log_file.read_text()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def attempt(self, line, text=""):
        command = [os.environ["COSNOTIFY"], *line.split()]
        return subprocess.run(
            command, env=self.variables, input=text, capture_output=True, text=True, timeout=90
        )

    def run(self, line, text=""):
        done = self.attempt(line, text)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, line):
        return json.loads(self.run(f"{line} --json"))

    def publish(self, channel, numbers, flags=""):
        """Events of 20 kB."""
        lines = "".join(json.dumps({"n": n, "pad": "x" * 20_000}) + "\n" for n in numbers)
        return self.attempt(f"publish {channel} {flags}", lines)

    def take(self, channel, client, count):
        lines = self.run(f"subscribe {channel} --client-id {client} --count {count}").splitlines()
        return [json.loads(line)["data"]["n"] for line in lines]

    def durable(self, channel, client):
        self.take(channel, client, 0)

    def free(self):
        return shutil.disk_usage(self.disk).free

    def frees(self, megabytes):
        return soon(lambda: self.free() > megabytes * MB)

    def let_another_fill_the_disk(self):
        with contextlib.suppress(OSError), open(self.disk / "other", "ab", buffering=0) as other:
            while True:
                other.write(bytes(4096))
        assert self.free() == 0

    def bystander_goes_on(self, megabytes):
        """More passes through another channel than the disk has room for."""
        self.durable("quiet", "pager")
        for first in range(0, megabytes * 50, 100):
            numbers = list(range(first, first + 100))
            done = self.publish("quiet", numbers)
            assert done.returncode == 0, done.stderr
            assert self.take("quiet", "pager", 100) == numbers


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={100 * MB}", "small", site.disk], check=True)
    yield site
    site.kill()
    print(site.log_file.read_text())
    subprocess.run(["umount", site.disk], check=True)
