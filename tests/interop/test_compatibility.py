"""The behaviour of TAO and omniNotify, by start line and by setting, and the idle limits."""

import time

import CosEventChannelAdmin
import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import pytest

from clients import (
    MILLISECOND,
    SEQUENCE,
    as_dict,
    event,
    eventually,
    is_gone,
    new_filter,
    obtain,
    properties,
    pull_consumer,
    push_consumer,
    push_supplier,
    to_any,
)

LIKE_TAO = """
    default_qos.OrderPolicy = "Fifo"
    [compatibility]
    keep_unknown_qos = true
    eager_batches = true
    timeout_expires = false
    disconnect_callbacks = false
"""


def new_channel(program):
    return program.factory.create_channel([], [])[0]


@pytest.fixture(params=["start line", "settings"])
def like_tao(request, site):
    return new_channel(site.tao("-NoNameSvc") if request.param == "start line" else site.serve(LIKE_TAO))


def test_unknown_qos_names_are_kept_even_empty_ones(like_tao):
    like_tao.set_qos([CN.Property("Homemade", to_any(3)), CN.Property("", to_any("x"))])
    assert {"Homemade": 3, "": "x"}.items() <= as_dict(like_tao.get_qos()).items()


def test_the_default_order_is_that_of_arrival(like_tao):
    consumer = pull_consumer(like_tao)
    push_supplier(like_tao).send(*(event(n, header={"Priority": n}) for n in range(3)))
    assert consumer.take(3) == [0, 1, 2]


def test_a_partial_batch_goes_at_once(like_tao):
    consumer = push_consumer(like_tao, SEQUENCE, MaximumBatchSize=10, PacingInterval=0)
    push_supplier(like_tao).send(1)
    assert consumer.take(1) == [1]


def test_a_timeout_orders_but_never_expires(like_tao):
    consumer = pull_consumer(like_tao, OrderPolicy=3)
    push_supplier(like_tao).send(*(event(n, header={"Timeout": n * 100 * MILLISECOND}) for n in [5, 1]))
    time.sleep(0.7)
    assert consumer.take(2) == [1, 5]


def test_no_disconnect_callback_is_made(like_tao):
    consumer = push_consumer(like_tao)
    like_tao.destroy()
    assert not eventually(lambda: consumer.disconnects, 0.4)


def test_default_admins_have_the_operator_of_the_replaced_product(site):
    programs = [site.tao("-NoNameSvc"), site.notifd("-n"), site.ntfy(), site.serve()]
    for program, expected in zip(programs, [Admin.OR_OP] * 2 + [Admin.AND_OP] * 2, strict=True):
        channel = new_channel(program)
        assert (
            channel.default_consumer_admin.MyOperator == channel.default_supplier_admin.MyOperator == expected
        )


def test_unused_default_admins_can_be_left_out_of_lists(site):
    channel = new_channel(site.serve("compatibility.list_unused_default_admins = false"))
    _, own = channel.new_for_consumers(Admin.AND_OP)
    assert (channel.get_all_consumeradmins(), channel.get_all_supplieradmins()) == ([own], [])
    pull_consumer(channel).proxy.disconnect_structured_pull_supplier()
    assert (channel.get_all_consumeradmins(), channel.get_all_supplieradmins()) == ([0, own], [])


def test_a_second_connect_replaces_the_peer_only_if_allowed(site):
    for is_allowed in [True, False]:
        channel = new_channel(site.serve(f"compatibility.allow_reconnect = {str(is_allowed).lower()}"))
        old, new = push_consumer(channel), push_consumer(channel)
        new.proxy.disconnect_structured_push_supplier()
        try:
            old.proxy.connect_structured_push_consumer(new._this())
        except CosEventChannelAdmin.AlreadyConnected:
            assert not is_allowed
        push_supplier(channel).send(1)
        served, unserved = (new, old) if is_allowed else (old, new)
        assert (served.take(1), unserved.events) == ([1], [])


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (lambda site: site.notifd("-n"), [2]),
        (lambda site: site.serve("compatibility.ignore_unfiltered_under_or = true"), [2]),
        (lambda site: site.tao("-NoNameSvc"), [1, 2]),
    ],
)
def test_omninotify_ignores_an_unfiltered_side_under_or(site, start, expected):
    channel = new_channel(start(site))
    admin, _ = channel.new_for_consumers(Admin.OR_OP)
    choosy, easy = push_consumer(admin, filters=[new_filter(channel, "$n == 2")]), push_consumer(admin)
    push_supplier(channel).send(event(1, n=1), event(2, n=2))
    assert (easy.take(2), choosy.settle(1)) == ([1, 2], expected)


@pytest.mark.parametrize(
    "start",
    [
        lambda site: site.serve(
            'cleanup = { unconnected_proxies = "2s", empty_admins = "2s", unattached_filters = "2s" }'
        ),
        lambda site: site.notifd(
            "-n -DDeadOtherProxyInterval=2 -DDeadAdminInterval=2 -DDeadFilterInterval=2"
        ),
    ],
)
def test_what_clients_abandon_is_destroyed_and_logged_and_the_rest_stays(site, start):
    service = start(site)
    channel = new_channel(service)
    held = new_filter(channel, "TRUE")
    consumer = push_consumer(channel.new_for_consumers(Admin.AND_OP)[0], filters=[held])
    unconnected, _ = obtain(channel.default_consumer_admin, "push", "supplier")
    empty, _ = channel.new_for_suppliers(Admin.AND_OP)
    unattached = new_filter(channel, "TRUE")
    for kind in ["proxy", "admin", "filter"]:
        assert service.logs(f"{kind} destroyed", "reason="), service.log()
    assert is_gone(unconnected) and is_gone(empty) and unattached._non_existent()
    assert len(service.lines(" destroyed")) == 3
    push_supplier(channel).send(1)
    assert consumer.take(1) == [1] and len(held.get_all_constraints()) == 1


def test_omninotifys_collector_can_be_turned_off(site):
    notifd = site.notifd("-n -DObjectGCPeriod=0 -DDeadAdminInterval=1")
    admin, _ = new_channel(notifd).new_for_consumers(Admin.AND_OP)
    assert not eventually(lambda: is_gone(admin), 1.5) and notifd.lines("no effect", "-DDeadAdminInterval")


def test_unknown_qos_is_refused_by_default(channel):
    with pytest.raises(CN.UnsupportedQoS):
        channel.set_qos(properties(Homemade=3))
