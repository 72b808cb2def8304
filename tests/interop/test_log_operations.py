"""Every operation of the Telecom Log Service's interfaces, on references from before a crash."""

from functools import partial

import CosNotifyChannelAdmin as Admin
import DsEventLogAdmin
import DsLogAdmin as Ds
import DsNotifyLogAdmin
import pytest
from omniORB import CORBA

import inherited  # noqa: F401 (it registers its checks)
from clients import as_dict, event, new_filter, push_supplier, to_any, utc
from logs import ALL_DAY, EXTRA_ARGUMENTS, TCL, factory_of, found, infos, new_log, pairs, write
from recording import checks, exercise, left_out, name_of
from sites import located, same

# Each setting's value before the restart and after it. The first is never the default.
SETTINGS = {
    "log_qos": ([Ds.QoSFlush], [Ds.QoSNone]),
    "max_size": (1 << 20, 2 << 20),
    "max_record_life": (3600, 7200),
    "log_full_action": (Ds.halt, Ds.wrap),
    "capacity_alarm_thresholds": ([10, 90], [50]),
    "administrative_state": (Ds.locked, Ds.unlocked),
    "forwarding_state": (Ds.off, Ds.on),
    "interval": (Ds.TimeInterval(utc(-60).time, 0), Ds.TimeInterval(0, utc(86400).time)),
    "week_mask": ([Ds.WeekMaskItem(Ds.Monday, [ALL_DAY])], [Ds.WeekMaskItem(127, [ALL_DAY])]),
}


def a_log(family, service):
    log, logs = new_log(service, family), factory_of(service, family)
    return {"reference": log, "channel": log, "number": log.id(), "logs": logs, "factory": service.factory}


def a_factory(family, service):
    factory = factory_of(service, family)
    facts = {"reference": factory, "extra": EXTRA_ARGUMENTS[family], "number": 0, "operator": Admin.AND_OP}
    if family != "Basic":
        factory.obtain_pull_supplier().disconnect_pull_supplier()  # Its channel is made on first use.
        by_key = located(service.port, f"{family.lower()}-log-factory")
        facts["channel"] = by_key.default_supplier_admin.MyChannel  # The full reference, for comparing.
    return facts


def an_iterator(service, log=None):
    if log is None:
        log = new_log(service)
        write(log, *range(1003))
    return {"reference": log.query(TCL, "TRUE")[1], "log": log}


MAKERS = {
    Ds.Iterator: an_iterator,
    Ds.BasicLog: partial(a_log, "Basic"),
    DsEventLogAdmin.EventLog: partial(a_log, "Event"),
    DsNotifyLogAdmin.NotifyLog: partial(a_log, "Notify"),
    Ds.BasicLogFactory: partial(a_factory, "Basic"),
    DsEventLogAdmin.EventLogFactory: partial(a_factory, "Event"),
    DsNotifyLogAdmin.NotifyLogFactory: partial(a_factory, "Notify"),
}


@checks(Ds.LogMgr)
def factory(new):
    it = new()
    early = it.create_with_id(700, Ds.halt, 5000, *it.extra)
    it.create_with_id(600, Ds.wrap, 0, *it.extra).destroy()
    yield
    assert same(it.find_log(700), early) and it.find_log(600) is None
    with pytest.raises(Ds.LogIdAlreadyExists):
        it.create_with_id(700, Ds.wrap, 0, *it.extra)
    late, number = it.create(Ds.wrap, 6000, *it.extra)
    logs = [early, late, it.create_with_id(800, Ds.halt, 7000, *it.extra)]
    assert it.list_logs_by_id() == [700, number, 800] == [log.id() for log in it.list_logs()]
    assert [log.get_max_size() for log in logs] == [5000, 6000, 7000]


@checks(Ds.Log)
def identity_and_copies(new):
    it = new()
    it.set_max_record_life(600)
    yield
    assert it.id() == it.number and same(it.my_factory(), it.logs)
    for copy, number in [it.copy(), (it.copy_with_id(700), 700)]:
        assert same(it.logs.find_log(number), copy) and copy.get_max_record_life() == 600


@checks(Ds.Log)
def settings(new):
    it = new()
    for name, (before, _) in SETTINGS.items():
        getattr(it, f"set_{name}")(before)
    yield
    assert it.get_availability_status().off_duty
    for name, (before, after) in SETTINGS.items():
        assert repr(getattr(it, f"get_{name}")()) == repr(before), name
        getattr(it, f"set_{name}")(after)
        assert repr(getattr(it, f"get_{name}")()) == repr(after), name
    status = it.get_availability_status()
    assert (status.off_duty, status.log_full, it.get_operational_state()) == (False, False, Ds.enabled)


@checks(Ds.Log)
def records(new):
    it = new()
    write(it, 0, 1, 2, 3)
    it.delete_records_by_id([1])
    it.set_record_attribute(2, pairs(when="before"))
    size = it.get_current_size()
    yield
    assert (it.get_n_records(), it.get_current_size()) == (3, size)
    assert as_dict(it.get_record_attribute(2)) == {"when": "before"}
    write(it, 4)
    it.write_recordlist([Ds.LogRecord(0, 0, pairs(when="born"), to_any(5))])
    it.flush()
    assert infos(it.retrieve(0, 9)[0]) == [1, 2, 3, 4, 5]
    it.set_record_attribute(3, pairs(when="after"))
    assert it.set_records_attribute(TCL, "info == 3", pairs(when="after")) == 1
    assert (found(it, "when == 'after'"), it.match(TCL, "exist when")) == ([2, 3], 4)
    assert (it.delete_records(TCL, "when == 'after'"), it.delete_records_by_id([1, 2])) == (2, 1)
    assert found(it) == [4, 5]


@checks(Ds.BasicLog)
def destruction(new):
    it = new()
    yield
    it.destroy()
    assert it._non_existent() and it.logs.find_log(it.number) is None


@checks(DsNotifyLogAdmin.NotifyLog)
def log_filter(new):
    it = new()
    serious, supplier = new_filter(it, "$level > 1"), push_supplier(it.channel)
    it.set_filter(serious)
    yield
    assert same(it.get_filter(), serious)
    supplier.send(event(1, level=1), event(2, level=2))
    it.set_filter(None)
    supplier.send(event(3, level=1))
    assert it.get_filter() is None and [one.remainder_of_body.value() for one in found(it)] == [2, 3]


@checks(Ds.Iterator)
def iterator(new):
    early = new()
    yield
    it = new(log=early.log)
    with pytest.raises(CORBA.OBJECT_NOT_EXIST):
        early.get(1000, 1)
    assert infos(it.get(1000, 0)) == [1000, 1001, 1002]
    it.destroy()
    assert it._non_existent()


@pytest.mark.parametrize("interface", MAKERS, ids=name_of)
def test_every_operation_works_after_a_crash(service, interface):
    exercise(service, interface, MAKERS[interface], survives=interface is not Ds.Iterator)


def test_no_interface_is_left_out():
    assert left_out(MAKERS, Ds, DsEventLogAdmin, DsNotifyLogAdmin) == []
