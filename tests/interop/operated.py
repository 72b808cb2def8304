"""A service with every door open, and its commands."""

import json
import os
import subprocess
from urllib.error import HTTPError
from urllib.request import urlopen

from ports import free_port
from service import Service


class Operated(Service):
    def __init__(self, folder, *flags):
        native, http, admin = (f"127.0.0.1:{free_port()}" for _ in range(3))
        doors = ["--native", native, "--http", http, "--admin", admin]
        super().__init__(folder, "--services", "native,http,admin", *doors, *flags)
        self.api = f"http://{http}/v1"
        self.environment = os.environ | {
            "COSNOTIFY_SERVER": f"tcp://{native}",
            "COSNOTIFY_DATA_DIR": str(self.data),
            "API": self.api,
        }

    def begin(self, *arguments):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [os.environ["COSNOTIFY"], *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, encoding="utf-8", **pipes)

    def run(self, *arguments, text="", fails=False):
        """What the command prints; or, if it is to fail, its message."""
        with self.begin(*arguments) as process:
            printed, message = process.communicate(text, 40)
        assert bool(process.returncode) == fails, message
        return message if fails else printed

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def post(self, path, text):
        try:
            return json.load(urlopen(self.api + path, text.encode()))
        except HTTPError as refusal:
            return json.load(refusal)
