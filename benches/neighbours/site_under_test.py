"""A service as a child process on loopback, and its HTTP API."""

import http.client
import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path
from typing import IO, Any

START_SECONDS = 20
REQUEST_SECONDS = 120


class Api:
    """One connection, which is kept open."""

    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=REQUEST_SECONDS)

    def attempt(self, method: str, path: str, body: str = "") -> tuple[int, Any]:
        self.connection.request(method, f"/v1/{path}", body.encode())
        answer = self.connection.getresponse()
        return answer.status, json.loads(answer.read() or "null")

    def request(self, method: str, path: str, body: str = "") -> Any:
        status, answer = self.attempt(method, path, body)
        if status >= 300:
            raise RuntimeError(f"{method} {path}: {status} {answer}")
        return answer

    def open_session(self, channel: str, **settings: str) -> str:
        body = json.dumps({"lease": "10m", **settings})
        return str(self.request("POST", f"channels/{channel}/sessions", body)["session"])


class Site:
    def __init__(self, program: str, folder: Path, log: int) -> None:
        self.program, self.folder = program, folder
        self.children: list[subprocess.Popen[bytes]] = []
        self.ports = free_ports("native", "http", "admin")
        doors = [f"--{door}=127.0.0.1:{port}" for door, port in self.ports.items()]
        self.service = self.spawn("serve", f"--services={','.join(self.ports)}", *doors, stderr=log)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not (self.folder / "addresses.json").exists():
            if self.service.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("the service did not start")
            time.sleep(0.02)

    def api(self) -> Api:
        return Api(self.ports["http"])

    def spawn(
        self,
        *words: str,
        stdin: IO[bytes] | None = None,
        stdout: int = subprocess.DEVNULL,
        stderr: int = subprocess.DEVNULL,
    ) -> subprocess.Popen[bytes]:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("COSNOTIFY")}
        variables["COSNOTIFY_SERVER"] = f"tcp://127.0.0.1:{self.ports['native']}"
        variables["COSNOTIFY_DATA_DIR"] = str(self.folder)
        command = [self.program, *words]
        self.children.append(
            subprocess.Popen(command, env=variables, stdin=stdin, stdout=stdout, stderr=stderr)
        )
        return self.children[-1]

    def run(self, *words: str, stdin: IO[bytes] | None = None) -> None:
        child = self.spawn(*words, stdin=stdin, stderr=subprocess.PIPE)
        _, messages = child.communicate()
        if child.returncode:
            raise RuntimeError(messages.decode())

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.service.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024

    def close(self) -> None:
        for child in self.children:
            child.kill()
            child.wait()


def free_ports(*names: str) -> dict[str, int]:
    probes = {name: socket.create_server(("127.0.0.1", 0)) for name in names}
    ports = {name: probe.getsockname()[1] for name, probe in probes.items()}
    for probe in probes.values():
        probe.close()
    return ports
