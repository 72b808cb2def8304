"""Logs as channels, and the events of their factories."""

import json

import CosEventComm__POA
import CosNotification as CN
import DsLogAdmin as Ds
import DsLogNotification as News
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    SEQUENCE,
    PushConsumer,
    as_dict,
    event,
    eventually,
    new_filter,
    properties,
    pull_consumer,
    push_supplier,
    serve,
    to_any,
)
from logs import ALL_DAY, TCL, factory_of, found, listen, new_log, size_of_one, write
from operated import Operated
from sites import same


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Operated(tmp_path_factory.mktemp("logs")) as running:
        yield running


def test_an_event_log_logs_and_forwards_what_is_pushed(service):
    log, consumer = new_log(service, "Event"), serve(PushConsumer, CosEventComm__POA.PushConsumer)
    supplier = log.for_suppliers().obtain_push_consumer()
    supplier.connect_push_supplier(None)
    log.for_consumers().obtain_push_supplier().connect_push_consumer(consumer._this())
    supplier.push(to_any("both"))
    write(log, "written")
    log.set_forwarding_state(Ds.off)
    supplier.push(to_any("logged"))
    log.set_administrative_state(Ds.locked)
    with pytest.raises(CORBA.NO_PERMISSION):
        supplier.push(to_any("neither"))
    log.set_forwarding_state(Ds.on)
    supplier.push(to_any("forwarded"))
    assert consumer.settle(2) == ["both", "forwarded"] and found(log) == ["both", "written", "logged"]
    assert eventually(lambda: "events are forwarded, and not logged" in service.log())
    assert (
        json.loads(service.run("channel", "show", f"event-log-{log.id()}", "--json"))["unlogged_events"] == 1
    )


def test_a_notify_logs_filter_chooses_what_is_logged(service):
    factory = factory_of(service, "Notify")
    log, _ = factory.create(Ds.halt, 0, [], properties(Priority=3), properties(MaxConsumers=4))
    assert (as_dict(log.get_qos())["Priority"], as_dict(log.get_admin())["MaxConsumers"]) == (3, 4)
    assert log.get_filter() is None
    consumer, supplier, serious = (
        pull_consumer(log),
        push_supplier(log, SEQUENCE),
        new_filter(log, "$level > 1"),
    )
    log.set_filter(serious)
    supplier.send(*[event(n, level=n) for n in range(4)])
    serious.remove_all_constraints()
    supplier.send(event(4, level=4))
    copy, _ = log.copy()
    assert same(copy.get_filter(), serious) and as_dict(copy.get_admin())["MaxConsumers"] == 4
    log.set_filter(None)
    supplier.send(event(5, level=0))
    assert consumer.take(6) == list(range(6))
    assert [one.remainder_of_body.value() for one in found(log)] == [2, 3, 5]
    assert log.match(TCL, "$.info.filterable_data(level) == 3") == 1
    with pytest.raises(CN.UnsupportedQoS):
        factory.create(Ds.wrap, 0, [], properties(OrderPolicy=9), [])


@pytest.mark.parametrize("family", ["Event", "Notify"])
def test_a_factory_tells_its_consumers_what_happens_to_its_logs(service, family):
    one, consumer = size_of_one(service), listen(service, family)
    log = new_log(service, family, Ds.halt)
    log.set_max_size(4 * one + 1)
    log.set_max_size(4 * one + 1)
    log.set_capacity_alarm_thresholds([40, 100])
    with pytest.raises(Ds.LogFull):
        for number in range(5):
            write(log, number)
    supplier = log.for_suppliers().obtain_push_consumer()
    supplier.connect_push_supplier(None)
    with pytest.raises(CORBA.NO_RESOURCES):
        supplier.push(to_any(5))
    log.for_consumers().obtain_pull_supplier().connect_pull_consumer(None)
    supplier.push(to_any(6))
    log.set_forwarding_state(Ds.off)
    number = log.id()
    log.destroy()
    created, size, thresholds, minor, critical, error, state, deleted = consumer.settle(8)
    assert (type(created), type(deleted)) == (News.ObjectCreation, News.ObjectDeletion)
    assert created.id == deleted.id == size.id == number and same(size.logref, log)
    assert (size.type, size.old_value.value(), size.new_value.value()) == (News.maxLogSize, 0, 4 * one + 1)
    assert (thresholds.type, thresholds.new_value.value()) == (News.capacityAlarmThreshold, [40, 100])
    alarms = [
        (alarm.crossed_value, alarm.observed_value, alarm.perceived_severity) for alarm in [minor, critical]
    ]
    assert alarms == [(40, 49, News.minor), (100, 100, News.critical)]
    assert error.error_string.endswith("the log is full")
    assert (state.type, state.new_value.value()) == (News.forwardingState, Ds.off)


def test_a_factory_tells_when_an_operator_disables_a_log_and_enables_it(service):
    factory = factory_of(service, "Notify")
    _, number = factory.create(Ds.wrap, 0, [], [], [])
    consumer = pull_consumer(factory, ANY)
    for size in ["0", "1MiB"]:
        service.run("qos", "set", f"notify-log-{number}", f"HistorySize={size}")
    changes = [one for one in consumer.settle(2) if isinstance(one, News.StateChange)]
    assert [(one.id, one.type, one.new_value.value()) for one in changes] == [
        (number, News.operationalState, Ds.disabled),
        (number, News.operationalState, Ds.enabled),
    ]


def test_a_wrapping_log_raises_its_alarms_in_each_round_and_reports_each_setting(service):
    factory, one = factory_of(service, "Notify"), size_of_one(service)
    consumer = pull_consumer(factory, ANY)
    log, _ = factory.create(Ds.wrap, 4 * one, [50], [], [])
    for number in range(7):
        write(log, number)
    log.set_log_full_action(Ds.halt)
    log.set_interval(Ds.TimeInterval(1, 2))
    log.set_week_mask([Ds.WeekMaskItem(Ds.Monday, [ALL_DAY])])
    log.set_filter(new_filter(log, "TRUE"))
    log.set_max_record_life(5000)
    log.set_log_qos([Ds.QoSFlush])
    log.set_administrative_state(Ds.locked)
    _, first, second, *changes, state = consumer.settle(11)
    assert (first.crossed_value, second.crossed_value) == (50, 50)
    assert [change.type for change in changes] == [1, 3, 4, 5, 6, 7, 8]
    assert (state.type, state.new_value.value()) == (News.administrativeState, Ds.locked)
