"""What is persistent survives `kill -9`, under the references that clients already hold."""

import threading
import time

import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import pytest
from omniORB import CORBA

from clients import (
    MILLISECOND,
    as_dict,
    event,
    eventually,
    is_gone,
    new_filter,
    pull_consumer,
    push_consumer,
    push_supplier,
)


@pytest.fixture
def durable(service):
    return service.channel(ConnectionReliability=CN.Persistent, EventReliability=CN.Persistent)


def restart(service, *references):
    """Crashes the service, and lets the client's ORB notice that its connections broke."""

    def answers(reference):
        try:
            reference._non_existent()
        except (CORBA.COMM_FAILURE, CORBA.TRANSIENT):
            return False
        return True

    service.crash_and_restart()
    for reference in references:
        assert eventually(lambda: answers(reference))  # noqa: B023


def test_channels_proxies_qos_and_filters_come_back(service, durable):
    admin, admin_id = durable.new_for_consumers(Admin.AND_OP)
    consumer = push_consumer(admin, filters=[new_filter(durable, "$n > 1")], MaxEventsPerConsumer=77)
    supplier = push_supplier(durable)
    restart(service, durable, supplier.proxy, consumer.proxy)
    assert durable.get_consumeradmin(admin_id).push_suppliers == [consumer.id]
    assert as_dict(consumer.proxy.get_qos())["MaxEventsPerConsumer"] == 77
    supplier.send(event(1, n=1), event(2, n=2))
    assert consumer.settle(1) == [2]


def test_a_backlog_comes_back_in_order(service, durable):
    consumer = push_consumer(durable)
    consumer.proxy.suspend_connection()
    push_supplier(durable).send(*range(300))
    restart(service, consumer.proxy)
    assert consumer.settle() == []
    consumer.proxy.resume_connection()
    assert consumer.settle(300) == list(range(300))


def test_what_was_delivered_a_while_ago_is_not_delivered_again(service, durable):
    consumer, supplier = push_consumer(durable), push_supplier(durable)
    supplier.send(*range(20))
    assert len(consumer.settle(20, seconds=1.5)) == 20
    restart(service, supplier.proxy)
    supplier.send(20)
    assert consumer.settle(21) == list(range(21))


def test_no_accepted_event_is_lost_in_a_crash_under_load(service, durable):
    consumer, supplier, accepted = push_consumer(durable), push_supplier(durable), []

    def send_until_it_breaks():
        try:
            while True:
                supplier.send(len(accepted))
                accepted.append(len(accepted))
        except CORBA.SystemException:
            pass

    consumer.before = lambda: time.sleep(0.002)
    sender = threading.Thread(target=send_until_it_breaks)
    sender.start()
    assert eventually(lambda: len(accepted) > 200, 20)
    service.kill()
    sender.join()
    consumer.before = lambda: None
    service.start()
    assert eventually(lambda: set(accepted) <= set(consumer.take(0)), 20)
    first_deliveries = list(dict.fromkeys(consumer.take(0)))
    assert first_deliveries == sorted(first_deliveries)


def test_a_pull_consumer_keeps_its_queue(service, durable):
    consumer = pull_consumer(durable)
    push_supplier(durable).send(1, 2, 3)
    restart(service, consumer.proxy)
    assert consumer.take(3) == [1, 2, 3]


def test_a_consumer_that_is_down_across_the_restart_loses_nothing(service, durable, remote):
    consumer = remote().attach(durable)
    consumer.kill()
    push_supplier(durable).send(1, 2, 3)
    restart(service)
    consumer.start()
    assert consumer.take(3, seconds=8) == [1, 2, 3]


def test_an_event_expires_while_the_service_is_down(service, durable):
    consumer = pull_consumer(durable)
    push_supplier(durable).send(event(1, header={"Timeout": 500 * MILLISECOND}), 2)
    service.kill()
    time.sleep(0.7)
    restart(service, consumer.proxy)
    assert consumer.settle(1) == [2]


def test_what_was_destroyed_stays_destroyed(service, durable):
    leaver, stayer = push_consumer(durable), push_consumer(durable)
    leaver.proxy.disconnect_structured_push_supplier()
    restart(service, durable, leaver.proxy)
    assert durable.default_consumer_admin.push_suppliers == [stayer.id]
    assert is_gone(leaver.proxy)


def test_an_old_reference_never_reaches_a_new_object(service):
    old = service.channel()
    restart(service, old)
    for _ in range(3):
        service.channel()
    assert is_gone(old)
