"""omniORB's SSL transport, calling the service and called by it; and the limits on whom it calls."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from clients import eventually, push_consumer, push_supplier
from service import Service

CONFIG = """
tls = { certificate_file = "tls/server.pem", ca_file = "tls/ca.pem" }
services.ssliop = { listen = 0, authenticate = ["certificate"] }
users.alice = { certificates = ["alice"], allow = [{ rights = ["administer"] }] }
users.bob = { certificates = ["bob"], allow = [{ rights = ["subscribe"] }] }
"""


def certify(folder, *clients):
    names = [word for name in clients for word in ("--client", name)]
    subprocess.run([os.environ["COSNOTIFY"], "certificate", folder, *names], check=True)


@pytest.fixture(params=["ssliop", "iiop,ssliop"])
def visit(request, tmp_path):
    """Runs the client with a certificate, and returns what it prints."""
    certify(tmp_path / "tls", "alice", "bob", "stranger")
    certify(tmp_path / "elsewhere", "alice")
    (tmp_path / "site.toml").write_text(CONFIG)
    ior = tmp_path / "factory.ior"
    command = [os.environ["COSNOTIFY"], "serve", "--config", "site.toml", "--services", request.param]
    command += ["--iiop", ":0", "--data-dir", "data", "--ior-file", ior]

    def run(identity):
        script = Path(__file__).with_name("tls_client.py")
        client = [sys.executable, script, ior.read_text().strip(), "tls/ca.pem", identity]
        return subprocess.run(client, cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout.strip()

    with subprocess.Popen(command, cwd=tmp_path) as service:
        try:
            assert eventually(ior.exists, 20)
            yield run
        finally:
            service.kill()


def test_events_pass_over_tls_in_both_directions(visit):
    assert visit("tls/alice.pem") == "pushed xxxxxx pulled"


def test_a_certificate_gives_only_its_users_rights(visit):
    assert visit("tls/bob.pem") == "NO_PERMISSION"
    assert visit("tls/stranger.pem") == "NO_PERMISSION"
    assert visit("elsewhere/alice.pem") in ("TRANSIENT", "COMM_FAILURE")


@pytest.mark.parametrize(("allowed", "delivered"), [("127.0.0.0/8", [1]), ("127.0.0.1:1", [])])
def test_only_allowed_addresses_are_called_back(tmp_path, allowed, delivered):
    with Service(tmp_path, "--set", f"allow_callbacks=['{allowed}']") as service:
        channel = service.channel()
        consumer = push_consumer(channel)
        push_supplier(channel).send(1)
        assert eventually(lambda: consumer.events or "not in allow_callbacks" in service.log())
        assert consumer.settle() == delivered
