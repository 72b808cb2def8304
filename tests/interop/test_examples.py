"""The omniORBpy examples work as they stand."""

import signal
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples" / "omniorbpy"


def test_the_consumer_prints_what_the_supplier_sends(service):
    url = f"corbaloc::127.0.0.1:{service.port}/EventChannel"
    command = [sys.executable, EXAMPLES / "consumer.py", url, "-ORBendPoint", "giop:tcp:127.0.0.1:"]
    # A shell's background job ignores SIGINT, and the consumer would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as consumer:
        try:
            assert consumer.stdout.readline() == "waiting for alarms\n"
            subprocess.run([sys.executable, EXAMPLES / "supplier.py", url], check=True)
            assert [consumer.stdout.readline() for _ in "ab"] == [
                "pump-2 {'severity': 2} overheated\n",
                "pump-3 {'severity': 3} overheated\n",
            ]
            consumer.send_signal(signal.SIGINT)
            assert consumer.wait(10) == 0
        finally:
            consumer.kill()
