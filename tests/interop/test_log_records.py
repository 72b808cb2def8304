"""A log's records: writing, finding and deleting them, and when a log takes none."""

import time

import DsLogAdmin as Ds
import pytest
from omniORB import CORBA

from clients import (
    as_dict,
    eventually,
    to_any,
    utc,
)
from logs import ALL_DAY, TCL, found, gather, infos, new_log, pairs, size_of_one, write
from operated import Operated


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Operated(tmp_path_factory.mktemp("logs")) as running:
        yield running


@pytest.fixture
def log(service):
    return new_log(service)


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
