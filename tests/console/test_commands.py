"""The operator's commands, on what only CORBA clients have."""

import os
import pty
import subprocess

import CosNotifyChannelAdmin as Admin
import CosNotifyFilter__POA
import pytest

from clients import (
    MILLISECOND,
    event,
    eventually,
    is_gone,
    new_filter,
    obtain,
    properties,
    push_consumer,
    push_supplier,
)


def explain(service, client, data):
    return service.run("client", "explain", "0", client, data)


def test_a_retry_shows_its_attempt_and_then_its_teardown(service, remote):
    channel = service.channel(ConnectionReliability=1)
    remote().attach(channel, MaxReconnectAttempts=2, ReconnectInterval=3_600_000 * MILLISECOND).kill()
    push_supplier(channel).send(1, 2, 3)
    assert eventually(lambda: "attempt 1 of 2 in 59m" in service.run("client", "list", "--state", "retrying"))
    service.run("qos", "set", "0", "--client", "c0.1", "ReconnectInterval=10ms")
    assert eventually(lambda: service.json("teardown", "list"))
    [teardown] = service.json("teardown", "list")
    told = [teardown[name] for name in ("client", "reason", "attempts", "last_error", "lost")]
    assert told == ["c0.1", "reconnects_exhausted", 2, "TRANSIENT", 3]
    assert teardown["peer"].startswith("127.0.0.1:")


def test_an_idle_supplier_shows_its_time_left(service, channel):
    push_supplier(channel, MaxInactivityInterval=3_600_000 * MILLISECOND)
    assert "s left (inactivity)" in service.run("client", "list")


@pytest.mark.parametrize(
    ("operator", "on_admin", "on_proxy", "expected"),
    [
        (Admin.OR_OP, [], ["$n > 5"], ["would get", "under OR", "the proxy's filters have no effect"]),
        (Admin.OR_OP, ["$n > 5"], [], ["would get", "the admin's filters have no effect"]),
        (Admin.OR_OP, ["$n > 5"], ["$n > 6"], ["would not get", "no filter on its admin or its proxy"]),
        (
            Admin.AND_OP,
            ["$n > 0"],
            ["$n > 5"],
            ["no filter on its proxy matches", "on the admin: match", "AND"],
        ),
        (Admin.AND_OP, [], ["$n > 5", "$n > 0"], ["would get", "are alternatives"]),
        (Admin.AND_OP, [], [None], ["would not get", "has no constraints"]),
    ],
)
def test_explain_agrees_with_delivery_and_warns_of_traps(
    service, channel, operator, on_admin, on_proxy, expected
):
    admin, _ = channel.new_for_consumers(operator)
    for expression in on_admin:
        admin.add_filter(new_filter(channel, expression))
    consumer = push_consumer(admin, filters=[new_filter(channel, *filter(None, [one])) for one in on_proxy])
    report = explain(service, "c1.1", '{"n": 1}')
    assert [words for words in expected if words not in report] == [], report
    push_supplier(channel).proxy.push_structured_event(event(n=1))
    passes = "would get" in report
    assert len(consumer.settle(int(passes))) == int(passes)


def test_explain_asks_a_filter_in_the_clients_process(service, channel):
    class Picky(CosNotifyFilter__POA.Filter):
        def match_structured(self, one):
            return one.filterable_data[0].value.value() == 1

    push_consumer(channel, filters=[Picky()._this()])
    assert ["would get" in explain(service, "c0.1", f'{{"n": {n}}}') for n in (1, 2)] == [True, False]


def test_explain_covers_suppliers_and_proxies_that_are_not_ready(service, channel):
    push_supplier(channel, filters=[new_filter(channel, "$n > 5")])
    assert "would be stopped" in explain(service, "s0.1", '{"n": 1}')
    proxy, _ = obtain(channel.default_consumer_admin, "push", "supplier")
    proxy.set_qos(properties(MaxReconnectAttempts=3))
    report = explain(service, "c0.1", "{}")
    assert "not connected" in report and "limits on reconnection have no effect" in report


@pytest.mark.parametrize(("answer", "status"), [(b"y\n", 0), (b"\n", 1)])
def test_a_terminal_is_asked_before_an_admin_is_destroyed(service, channel, answer, status):
    consumer = push_consumer(channel.new_for_consumers(Admin.AND_OP)[0])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = service.command("admin", "destroy", "0", "c1")
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, check=False)
    os.close(keyboard)
    os.close(terminal)
    assert "This would destroy the admin c1 (clients 1). Go ahead?" in done.stderr
    assert (done.returncode, is_gone(consumer.proxy)) == (status, status == 0)
