"""Every test gets a service of its own, with the persistent channel `alarms`."""

import contextlib

import pytest

from doors import Doors, Paho


@pytest.fixture
def service(tmp_path, request):
    with Doors(tmp_path, getattr(request, "param", "")) as running:
        yield running
    assert "panicked" not in running.log()


@pytest.fixture
def paho():
    with contextlib.ExitStack() as started:
        yield lambda *arguments, **options: started.enter_context(Paho(*arguments, **options))
