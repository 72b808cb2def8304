"""The Telecom Log Service."""

import json
import subprocess
import sys
import time
from pathlib import Path

import CosEventComm__POA
import CosNotification as CN
import DsEventLogAdmin
import DsLogAdmin as Ds
import DsLogNotification as News
import DsNotifyLogAdmin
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
    utc,
)
from operated import Operated
from ports import free_port
from sites import located, names_in, naming_at, same

TCL = "EXTENDED_TCL"
FACTORIES = {
    "Basic": Ds.BasicLogFactory,
    "Event": DsEventLogAdmin.EventLogFactory,
    "Notify": DsNotifyLogAdmin.NotifyLogFactory,
}
EXTRA_ARGUMENTS = {"Basic": [], "Event": [[]], "Notify": [[], [], []]}
ALL_DAY = Ds.Time24Interval(Ds.Time24(0, 0), Ds.Time24(23, 59))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Operated(tmp_path_factory.mktemp("logs")) as running:
        yield running


def factory_of(service, family):
    return naming_at(service.port).resolve_str(f"{family}LogFactory")._narrow(FACTORIES[family])


def new_log(service, family="Basic", action=Ds.wrap, size=0):
    return factory_of(service, family).create(action, size, *EXTRA_ARGUMENTS[family])[0]


@pytest.fixture
def log(service):
    return new_log(service)


def write(log, *values):
    log.write_records([to_any(value) for value in values])


def pairs(**values):
    return [Ds.NVPair(name, to_any(value)) for name, value in values.items()]


def infos(records):
    return [record.info.value() for record in records]


def gather(records, iterator):
    while iterator and (more := iterator.get(len(records), 0)):
        records += more
    return records


def found(log, constraint="TRUE"):
    return infos(gather(*log.query(TCL, constraint)))


def size_of_one(service):
    log = new_log(service)
    write(log, 1)
    return log.get_current_size()


def listen(service, family):
    """A consumer of a factory's own events."""
    consumer = serve(PushConsumer, CosEventComm__POA.PushConsumer)
    factory_of(service, family).obtain_push_supplier().connect_push_consumer(consumer._this())
    return consumer


@pytest.mark.parametrize("family", FACTORIES)
def test_a_factory_creates_finds_lists_and_copies_its_own_logs(service, family):
    factory, extra = factory_of(service, family), EXTRA_ARGUMENTS[family]
    chosen = located(service.port, f"{family}LogFactory", FACTORIES[family]).create_with_id(
        700, Ds.halt, 5000, *extra
    )
    log, number = factory.create(Ds.wrap, 0, *extra)
    assert (number, log.id(), chosen.id()) == (701, 701, 700) and same(log.my_factory(), factory)
    assert same(factory.find_log(700), chosen) and factory.find_log(9999) is None
    assert [one.id() for one in factory.list_logs()] == factory.list_logs_by_id()
    chosen.set_max_record_life(60)
    write(chosen, 1)
    for copy in [chosen.copy()[0], chosen.copy_with_id(3000)]:
        assert (copy.get_max_size(), copy.get_log_full_action()) == (5000, Ds.halt)
        assert (copy.get_max_record_life(), copy.get_n_records()) == (60, 0)
    assert factory.list_logs_by_id()[-4:] == [700, 701, 702, 3000]
    for taken in [lambda: factory.create_with_id(700, Ds.wrap, 0, *extra), lambda: log.copy_with_id(700)]:
        with pytest.raises(Ds.LogIdAlreadyExists):
            taken()
    with pytest.raises(Ds.InvalidLogFullAction):
        factory.create(2, 0, *extra)
    log.destroy()
    assert factory.find_log(701) is None and log._non_existent()


def test_constraints_see_ids_times_infos_and_attributes(log):
    write(log, "first")
    log.write_recordlist([Ds.LogRecord(99, 99, pairs(level=n), to_any(Ds.Time24(n, 0))) for n in range(3)])
    write(log, 7)
    records, iterator = log.query("TCL", "id > 0")
    assert iterator is None and [record.id for record in records] == [1, 2, 3, 4, 5]
    assert abs(records[0].time - utc(0).time) < 60e7 and as_dict(records[2].attr_list) == {"level": 1}
    for constraint, ids in [
        ("id == 2 or $.id == 4", [2, 4]),
        (f"time > {records[0].time} and $time < {records[4].time}", [2, 3, 4]),
        ("info == 'first'", [1]),
        ("$.info.hour >= 1", [3, 4]),
        ("level == 0 or $.attr_list(level) == 2", [2, 4]),
        ("id > 5", []),
    ]:
        assert [record.id for record in log.query(TCL, constraint)[0]] == ids, constraint
        assert log.match(TCL, constraint) == len(ids)
    for operation in [log.query, log.match, log.delete_records]:
        with pytest.raises(Ds.InvalidGrammar):
            operation("SQL", "TRUE")
        with pytest.raises(Ds.InvalidConstraint):
            operation(TCL, "id >")


def test_a_querys_constraint_is_bounded(log):
    assert log.match(TCL, "TRUE".ljust(64 << 10)) == 0
    with pytest.raises(CORBA.IMP_LIMIT):
        log.match(TCL, "TRUE".ljust((64 << 10) + 1))


def test_a_long_answer_comes_through_an_iterator(log):
    write(log, *range(2500))
    records, iterator = log.query(TCL, "$info % 2 == 0")
    write(log, 0)
    assert infos(records) == list(range(0, 2000, 2))
    assert infos(iterator.get(1000, 2)) == infos(iterator.get(1000, 2)) == [2000, 2002]
    assert infos(iterator.get(1248, 0)) == [2496, 2498] and iterator.get(1250, 5) == []
    with pytest.raises(Ds.InvalidParam):
        iterator.get(1000, 1)
    iterator.destroy()
    with pytest.raises(CORBA.OBJECT_NOT_EXIST):
        iterator.get(1250, 1)


def test_a_list_of_large_records_is_cut_short(log):
    write(log, *["x" * (400 << 10)] * 3)
    records, iterator = log.query(TCL, "TRUE")
    assert (len(records), len(iterator.get(2, 0))) == (2, 1)


def test_retrieve_goes_forwards_and_backwards_from_a_time(log):
    write(log, *range(1200))
    write(log, *range(1200, 1500))
    middle = log.query(TCL, "id == 1201")[0][0].time
    for start, count, expected in [
        (middle, 3, range(1200, 1203)),
        (middle, -3, range(1197, 1200)),
        (middle, -1100, range(100, 1200)),
        (middle, -(2**31), range(1200)),
        (0, 1300, range(1300)),
        (2**64 - 1, -2, [1498, 1499]),
        (2**64 - 1, 2, []),
        (0, -2, []),
    ]:
        assert infos(gather(*log.retrieve(start, count))) == list(expected), count


def test_records_are_deleted_and_given_attributes(log):
    write(log, *range(10))
    size = log.get_current_size()
    assert (log.delete_records(TCL, "info < 3"), log.delete_records_by_id([1, 4, 5, 99])) == (3, 2)
    assert (log.get_n_records(), log.get_current_size()) == (5, size // 2)
    assert log.set_records_attribute(TCL, "info > 7", pairs(seen=True)) == 2
    log.set_record_attribute(10, pairs(by="Zoë"))
    assert [as_dict(log.get_record_attribute(id)) for id in [8, 9, 10]] == [{}, {"seen": True}, {"by": "Zoë"}]
    assert found(log, "exist seen") == [8]
    for operation in [log.get_record_attribute, lambda id: log.set_record_attribute(id, [])]:
        with pytest.raises(Ds.InvalidRecordId):
            operation(4)
    with pytest.raises(Ds.InvalidAttribute) as refusal:
        log.set_records_attribute(TCL, "TRUE", pairs(time=1))
    assert refusal.value.attr_name == "time"


def test_a_logs_later_attributes_are_bounded(log):
    write(log, *range(32))
    large = pairs(note="x" * (1 << 20))
    with pytest.raises(CORBA.IMP_LIMIT):
        log.set_records_attribute(TCL, "TRUE", large)
    assert log.set_records_attribute(TCL, "id < 32", large) == 31
    log.delete_records_by_id([1])
    log.set_record_attribute(32, large)
    log.destroy()


def test_a_full_log_wraps_or_halts(service):
    one = size_of_one(service)
    log = new_log(service, size=5 * one)
    write(log, *range(8))
    assert found(log) == [3, 4, 5, 6, 7] and not log.get_availability_status().log_full
    with pytest.raises(Ds.LogFull):
        write(log, "x" * 5 * one)
    with pytest.raises(Ds.InvalidParam):
        log.set_max_size(one)
    log.set_log_full_action(Ds.halt)
    log.set_max_size(7 * one + 1)
    with pytest.raises(Ds.LogFull) as refusal:
        write(log, 8, 9, 10)
    assert refusal.value.n_records_written == 2 and log.get_availability_status().log_full
    log.delete_records(TCL, "info == 3")
    assert not log.get_availability_status().log_full
    write(log, 11)
    assert found(log) == [4, 5, 6, 7, 8, 9, 11]


def test_records_end_with_their_life(log):
    write(log, "old")
    time.sleep(2.1)
    write(log, "new")
    log.set_max_record_life(2)
    assert (found(log), log.get_n_records(), log.get_max_record_life()) in [(["new"], 1, 2), ([], 0, 2)]
    assert eventually(lambda: log.get_current_size() == 0, 20)


def test_a_log_that_is_locked_off_duty_or_disabled_takes_nothing(service, log):
    def refuses(exception):
        with pytest.raises(exception):
            write(log, 0)
        assert log.get_availability_status().off_duty

    log.set_administrative_state(Ds.locked)
    refuses(Ds.LogLocked)
    log.set_administrative_state(Ds.unlocked)
    log.set_interval(Ds.TimeInterval(utc(600).time, 0))
    refuses(Ds.LogOffDuty)
    log.set_interval(Ds.TimeInterval(0, utc(600).time))
    in_three_days = 1 << (time.localtime().tm_wday + 4) % 7
    log.set_week_mask([Ds.WeekMaskItem(in_three_days, [ALL_DAY])])
    refuses(Ds.LogOffDuty)
    log.set_week_mask([Ds.WeekMaskItem(127 - in_three_days, [ALL_DAY])])
    write(log, 1)
    assert found(log) == [1] and log.get_operational_state() == Ds.enabled
    disable = ["qos", "set", f"basic-log-{log.id()}", "HistorySize=0"]
    assert "delete them first" in service.run(*disable, fails=True)
    log.delete_records(TCL, "TRUE")
    service.run(*disable)
    refuses(Ds.LogDisabled)
    assert log.get_operational_state() == Ds.disabled


def test_settings_that_make_no_sense_are_refused(log):
    def mask(days, start, stop):
        return [Ds.WeekMaskItem(days, [Ds.Time24Interval(Ds.Time24(*start), Ds.Time24(*stop))])]

    for operation, value, refusal in [
        (log.set_log_full_action, 2, Ds.InvalidLogFullAction),
        (log.set_capacity_alarm_thresholds, [101], Ds.InvalidThreshold),
        (log.set_capacity_alarm_thresholds, [70, 20], Ds.InvalidThreshold),
        (log.set_interval, Ds.TimeInterval(utc(9).time, utc(1).time), Ds.InvalidTimeInterval),
        (log.set_week_mask, mask(128, (1, 0), (2, 0)), Ds.InvalidMask),
        (log.set_week_mask, mask(1, (1, 0), (24, 0)), Ds.InvalidTime),
        (log.set_week_mask, mask(1, (2, 0), (1, 0)), Ds.InvalidTimeInterval),
        (log.set_log_qos, [Ds.QoSFlush, 9], Ds.UnsupportedQoS),
    ]:
        with pytest.raises(refusal):
            operation(value)


def test_a_week_mask_is_bounded(log):
    log.set_week_mask([Ds.WeekMaskItem(1, [ALL_DAY] * 256)])
    with pytest.raises(CORBA.IMP_LIMIT):
        log.set_week_mask([Ds.WeekMaskItem(1, [ALL_DAY] * 256), Ds.WeekMaskItem(2, [])])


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


def test_the_commands_read_a_log_and_publish_to_it(service):
    log = new_log(service, "Notify")
    name = f"notify-log-{log.id()}"
    write(log, "written")
    service.run("publish", name, text='{"pump": 7}')
    assert name in service.run("channel", "show", name) and "HistorySize" in service.run("qos", "get", name)
    lines = [json.loads(line) for line in service.run("history", name).splitlines()]
    assert [line["position"] for line in lines] == [1, 2] and "written" in lines[0].values()
    assert log.match(TCL, "$.info.filterable_data(pump) == 7") == 1
    assert located(service.port, name, DsNotifyLogAdmin.NotifyLog).get_n_records() == 2


def test_the_manuals_example_works(service):
    example = Path(__file__).parents[2] / "examples/omniorbpy/log.py"
    command = [sys.executable, example, f"corbaloc::127.0.0.1:{service.port}/BasicLogFactory"]
    assert subprocess.check_output(command, text=True, timeout=30).endswith("record 2: valve 2 stuck\n")


def test_a_log_that_is_not_stored_promises_nothing(service):
    log, _ = factory_of(service, "Notify").create(Ds.wrap, 0, [], properties(ConnectionReliability=0), [])
    write(log, 1)
    assert (found(log), log.get_log_qos()) == ([1], [Ds.QoSNone])
    for promise in [log.flush, lambda: log.set_log_qos([Ds.QoSReliability])]:
        with pytest.raises(Ds.UnsupportedQoS):
            promise()


def test_rights_apply_as_on_channels(site):
    port = free_port()

    def with_rights(*rights):
        site.close()
        site.write("site.toml", f"services.iiop.anonymous = [{{ rights = {json.dumps(rights)} }}]")
        line = f"cosnotify serve -c site.toml --services iiop --iiop {port} --data-dir data --ior-file f.ior"
        program = site.start(line, "f.ior")
        assert eventually(program._answers)

    def is_allowed(operation):
        try:
            operation()
        except CORBA.NO_PERMISSION:
            return False
        return True

    with_rights("administer")
    factory = located(port, "BasicLogFactory", Ds.BasicLogFactory)
    log, _ = factory.create(Ds.wrap, 0)
    operations = [
        log.get_max_size,
        lambda: write(log, 1),
        lambda: log.query(TCL, "TRUE"),
        lambda: log.delete_records_by_id([1]),
        lambda: log.set_max_record_life(1),
        lambda: factory.create(Ds.wrap, 0),
        log.copy,
        log.destroy,
    ]
    for right, allowed in [("publish", [0, 1]), ("subscribe", [0, 2])]:
        with_rights(right)
        assert [index for index, operation in enumerate(operations) if is_allowed(operation)] == allowed


@pytest.mark.parametrize("family", FACTORIES)
def test_taos_logging_programs_are_replaced_by_links(site, omni_names, family):
    port = free_port()
    line = f"tao_tls_{family.lower()} -ORBEndpoint iiop://127.0.0.1:{port} -ofactory.ior -p pid -t 2 -n Logs"
    program = site.start(f"{line} -ORBInitRef NameService={omni_names.url}", "factory.ior")
    factory = site.read_ior("factory.ior", FACTORIES[family])
    assert names_in(omni_names.root) == {"Logs"} and same(omni_names.root.resolve_str("Logs"), factory)
    assert int((site.folder / "pid").read_text()) == program.process.pid
    write(factory.create(Ds.wrap, 0, *EXTRA_ARGUMENTS[family])[0], "kept")
    program.kill()
    program.start()
    assert found(located(port, f"{family}LogService", Ds.LogMgr).find_log(1)) == ["kept"]


def test_a_sites_own_log_factory_keeps_its_name(site, omni_names):
    root = omni_names.root
    root.bind(root.to_name("BasicLogFactory"), root)
    root.bind(root.to_name("EventLogFactory"), root)
    site.serve(f'naming.url = "{omni_names.url}"\ncorba.log_factories.event.naming = ["EventLogFactory"]')
    ours = [
        root.resolve_str(f"{family}LogFactory")._is_a("IDL:omg.org/DsLogAdmin/LogMgr:1.0")
        for family in FACTORIES
    ]
    assert ours == [False, True, True]


def test_a_log_may_be_larger_than_memory(site):
    factory = located(site.serve('max_memory = "16MiB"').port, "BasicLogFactory", Ds.BasicLogFactory)
    log, _ = factory.create(Ds.halt, 0)
    for number in range(80):
        write(log, f"{number:02}" + "x" * (512 << 10))
    assert [info[:2] for info in found(log)] == [f"{number:02}" for number in range(80)]


def test_logs_survive_a_crash_with_their_records_and_settings(service):
    log, basic = new_log(service, "Notify", Ds.halt, 1 << 20), new_log(service)
    watcher = listen(service, "Notify")
    supplier, consumer = push_supplier(log), pull_consumer(log)
    settings = {
        "log_qos": [Ds.QoSFlush],
        "max_record_life": 3600,
        "max_size": 2 << 20,
        "log_full_action": Ds.halt,
        "capacity_alarm_thresholds": [10, 90],
        "interval": Ds.TimeInterval(utc(-5).time, utc(600).time),
        "week_mask": [Ds.WeekMaskItem(127, [ALL_DAY])],
        "forwarding_state": Ds.on,
    }
    for name, value in settings.items():
        getattr(log, f"set_{name}")(value)
    log.set_filter(new_filter(log, "$level > 1"))
    supplier.send(event(1, level=1))
    log.write_recordlist([Ds.LogRecord(0, 0, pairs(born=n), to_any(n)) for n in range(3)])
    log.delete_records(TCL, "born == 0")
    log.set_records_attribute(TCL, "born == 2", pairs(later=True))
    before = repr(log.query(TCL, "TRUE")[0])
    write(log, "flushed")
    log.flush()
    write(basic, "reliable")
    basic.set_administrative_state(Ds.locked)
    service.crash_and_restart()
    assert {name: repr(getattr(log, f"get_{name}")()) for name in settings} == {
        name: repr(value) for name, value in settings.items()
    }
    records, _ = log.retrieve(0, 9)
    assert repr(records[:2]) == before and infos(records) == [1, 2, "flushed"]
    assert (found(basic), basic.get_administrative_state()) == (["reliable"], Ds.locked)
    assert basic.get_log_qos() == [Ds.QoSReliability] and log.id() in log.my_factory().list_logs_by_id()
    supplier.send(event(2, level=1), event(3, level=3))
    assert consumer.take(3) == [1, 2, 3] and log.match(TCL, f"id > {records[-1].id}") == 1
    assert log.get_n_records() == 4 and found(log, "later") == [2]
    log.destroy()
    assert eventually(lambda: any(isinstance(one, News.ObjectDeletion) for one in watcher.take(1)), 20)
