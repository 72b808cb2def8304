"""The Telecom Log Service at a site: factories, commands, rights, start lines and restarts."""

import json
import subprocess
import sys
from pathlib import Path

import DsLogAdmin as Ds
import DsLogNotification as News
import DsNotifyLogAdmin
import pytest
from omniORB import CORBA

from clients import (
    event,
    eventually,
    new_filter,
    properties,
    pull_consumer,
    push_supplier,
    to_any,
    utc,
)
from logs import (
    ALL_DAY,
    EXTRA_ARGUMENTS,
    FACTORIES,
    TCL,
    factory_of,
    found,
    infos,
    listen,
    new_log,
    pairs,
    write,
)
from operated import Operated
from ports import free_port
from sites import located, names_in, same


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Operated(tmp_path_factory.mktemp("logs")) as running:
        yield running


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
