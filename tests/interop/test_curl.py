"""The commands of docs/http.md print what it says they do."""

import re
import subprocess
from pathlib import Path

from ports import free_port
from service import Service

MANUAL = Path(__file__).parents[2] / "docs" / "http.md"


def test_curl_works_as_the_manual_shows(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    service = Service(tmp_path, "--services", "http", "--http", address)
    script = "".join(re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    expected = re.findall(r"^# (.*)", script, re.MULTILINE)
    try:
        service.start()
        command = ["bash", "-euc", f"API=http://{address}/v1\n{script}"]
        printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    finally:
        service.kill()
    assert len(expected) > 5
    assert printed.replace("\n", "") == "".join(expected)
