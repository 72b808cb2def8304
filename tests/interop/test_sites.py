"""What the start scripts and clients of ACS, Tango, REDHAWK, TMF814 and omniORB 3 sites do."""

import time
from concurrent.futures import ThreadPoolExecutor

import CosEventChannelAdmin
import CosEventComm__POA
import CosLifeCycle
import CosNaming
import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import CosNotifyFilterExt
import NotifyExt__POA
import NotifyMonitor
import NotifyMonitoringExt as Sandia
import pytest
import Sites
from omniORB import CORBA

from clients import (
    MILLISECOND,
    SEQUENCE,
    PushConsumer,
    Skeleton,
    as_dict,
    constraint,
    event,
    eventually,
    is_gone,
    kinds,
    new_filter,
    obtain,
    properties,
    pull_consumer,
    push_consumer,
    push_supplier,
    to_any,
    utc,
)
from sites import FACTORY, PATIENCE, located, same

ACS_FACTORY = "AlarmNotifyEventChannelFactory"
ACS_CHANNEL = "fridge@DEFAULTDOMAIN"
ACS_STATISTICS = """ConsumerCount SupplierCount ConsumerNames SupplierNames ConsumerAdminNames
    SupplierAdminNames QueueSize QueueElementCount OldestEvent SlowestConsumers"""


class StructuredConsumer(PushConsumer, Skeleton.StructuredPushConsumer):
    pass


class PlainConsumer(PushConsumer, CosEventComm__POA.PushConsumer):
    pass


class Reconnection(NotifyExt__POA.ReconnectionCallback):
    def __init__(self):
        self.factories = []

    def reconnect(self, factory):
        self.factories.append(factory)

    def is_alive(self):
        return True


def start_acs(site, names, factory):
    site.write(
        f"{factory}.conf",
        'dynamic TAO_MC_Notify_Service Service_Object * MC_Ext:_make () "-AllowReconnect"\n'
        f'dynamic TAO_MonitorAndControl Service_Object * MC:_make () "-o {factory}.mc -NoNameSvc"\n'
        f'dynamic Topology_Factory Service_Object* Persist:_make() "-base_path {factory}"\n',
    )
    flags = f"-ORBInitRef NameService={names.url} -ORBDottedDecimalAddresses 1 -Factory {factory}"
    return site.tao(f"{flags} -ORBSvcConf {factory}.conf -Boot", "Notify_Service")


def test_acs_runs_several_factories_each_with_its_monitor(site, omni_names):
    for factory in ["NotifyEventChannelFactory", ACS_FACTORY]:
        start_acs(site, omni_names, factory)
    for factory in ["NotifyEventChannelFactory", ACS_FACTORY]:
        monitor = site.read_ior(f"{factory}.mc", NotifyMonitor.NotificationServiceMonitorControl)
        assert same(omni_names.root.resolve_str(f"MC_{factory}"), monitor)
        assert f"{factory}/ActiveEventChannelCount" in monitor.get_statistic_names()


def test_acs_uses_a_channels_name_as_a_lock(site, omni_names):
    factory = start_acs(site, omni_names, ACS_FACTORY).factory._narrow(Sandia.EventChannelFactory)

    def wins(_):
        try:
            return bool(factory.create_named_channel([], [], ACS_CHANNEL))
        except Sandia.NameAlreadyUsed:
            return False

    with ThreadPoolExecutor(5) as processes:
        assert sum(processes.map(wins, range(5))) == 1
    with pytest.raises(CN.UnsupportedQoS):
        factory.create_named_channel(properties(EventReliability=1, ConnectionReliability=0), [], "refused")
    factory.create_named_channel([], [], "refused")
    assert len(factory.get_all_channels()) == 2


def test_an_acs_subscriber_is_served_watched_and_told_of_a_restart(site, omni_names):
    tao, root = start_acs(site, omni_names, ACS_FACTORY), omni_names.root
    factory = root.resolve_str(ACS_FACTORY)._narrow(Sandia.EventChannelFactory)
    pool = properties(ThreadPool=CORBA.Any(Sites._tc_ThreadPoolParams, Sites.ThreadPoolParams(0, 2, False)))
    root.rebind(
        root.to_name(f"{ACS_CHANNEL}.channels"), factory.create_named_channel(pool, [], ACS_CHANNEL)[0]
    )
    callback = Reconnection()
    factory.register_callback(callback._this())

    channel = root.resolve_str(f"{ACS_CHANNEL}.channels")._narrow(Sandia.EventChannel)
    admin = channel.named_new_for_consumers(Admin.AND_OP, "shared")[0]._narrow(Sandia.ConsumerAdmin)
    marker, _ = admin.obtain_named_notification_push_supplier(Admin.ANY_EVENT, "marker")
    proxy, _ = admin.obtain_named_notification_push_supplier(Admin.STRUCTURED_EVENT, "panel")
    filters = channel.default_filter_factory._narrow(CosNotifyFilterExt.FilterFactory)
    temperatures = new_filter(channel, constraint("", ("*", "Temperature")))
    proxy.add_filter(temperatures)
    consumer = StructuredConsumer()
    proxy._narrow(Admin.StructuredProxyPushSupplier).connect_structured_push_consumer(consumer._this())
    suppliers = channel.named_new_for_suppliers(Admin.AND_OP, "control")[0]._narrow(Sandia.SupplierAdmin)
    entrance, _ = suppliers.obtain_named_notification_push_consumer(Admin.STRUCTURED_EVENT, "sensor")
    entrance = entrance._narrow(Admin.StructuredProxyPushConsumer)
    entrance.connect_structured_push_supplier(None)
    for number, kind in enumerate(["Pressure", "Temperature"]):
        entrance.push_structured_event(event(number, ("ALMA", kind)))
    assert consumer.take(1) == [1] and as_dict(channel.get_qos())["ThreadPool"].static_threads == 2

    monitor = site.read_ior(f"{ACS_FACTORY}.mc", NotifyMonitor.NotificationServiceMonitorControl)
    prefix = f"{ACS_FACTORY}/{ACS_CHANNEL}/"
    found = monitor.get_statistics([prefix + name for name in ACS_STATISTICS.split()])
    found = {one.itemname.removeprefix(prefix): one.data_union for one in found}
    assert found["SupplierCount"].num.last == 1 and prefix + "panel" in found["ConsumerNames"].list

    tao.restart()
    assert eventually(lambda: callback.factories, PATIENCE) and same(callback.factories[0], tao.factory)
    entrance.connect_structured_push_supplier(None)
    entrance.push_structured_event(event(2, ("ALMA", "Temperature")))
    assert consumer.take(2) == [1, 2] and not is_gone(marker)
    assert same(filters.get_filter(filters.get_filterid(temperatures)), temperatures)


def test_tango_filters_on_proxies_of_the_default_admin(site):
    site.notifd("-n -DDeadFilterInterval=300")
    channel, _ = site.read_ior("factory.ior", FACTORY).create_channel([], [])
    device = "tango://db.example:10000/sys/tg_test/1/double_scalar"
    changes = f"$domain_name == '{device}' and $event_name == 'change'"
    changes += " and ($delta_change_abs > 0.5 or $forced_event > 0)"
    heartbeats = constraint("$event_name == 'heartbeat'", ("dserver/test/1", "db.example:10000"))
    consumer = push_consumer(channel, filters=[new_filter(channel, changes), new_filter(channel, heartbeats)])
    push_supplier(channel).send(
        event(1, (device, "db.example:10000"), "change", delta_change_abs=0.1, forced_event=0.0),
        event(2, (device, "db.example:10000"), "change", delta_change_abs=0.9, forced_event=0.0),
        event(3, ("dserver/other/1", "db.example:10000"), "heartbeat"),
        event(4, ("dserver/test/1", "db.example:10000"), "heartbeat"),
    )
    assert consumer.settle(2) == [2, 4]


def test_redhawk_makes_plain_channels_through_the_generic_factory(site, omni_names):
    service = site.serve(flags=f"--naming {omni_names.url}")
    key = [CosNaming.NameComponent("EventChannel", "object interface")]
    assert located(service.port, "EventService", CosLifeCycle.GenericFactory).supports(key)
    factory = omni_names.root.resolve_str("EventChannelFactory")._narrow(CosLifeCycle.GenericFactory)
    criteria = {"InsName": to_any("REDHAWK_DEV.ODM_Channel"), "CyclePeriod_ns": to_any(10, CORBA.TC_ulong)}
    created = factory.create_object(key, [CosLifeCycle.NameValuePair(*pair) for pair in criteria.items()])

    consumer = PlainConsumer()
    found = located(service.port, "REDHAWK_DEV.ODM_Channel", CosEventChannelAdmin.EventChannel)
    found.for_consumers().obtain_push_supplier().connect_push_consumer(consumer._this())
    entrance = created._narrow(CosEventChannelAdmin.EventChannel).for_suppliers().obtain_push_consumer()
    entrance.connect_push_supplier(None)
    entrance.push(to_any("added"))
    assert consumer.take(1) == ["added"]
    found.destroy()
    assert consumer.disconnects == 1 and created._non_existent()


def test_a_tmf814_manager_takes_alarms_in_batches(site):
    factory = located(site.serve().port, "NotificationService", FACTORY)
    channel, _ = factory.create_channel(properties(StartTimeSupported=False), [])
    serious = constraint(
        "$perceivedSeverity == CRITICAL and $objectName[1].value == 'ne-7'", ("tmf_mtnm", "NT_ALARM")
    )
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    admin.subscription_change(kinds(("tmf_mtnm", "NT_ALARM")), kinds(("*", "*")))
    batches = push_consumer(
        admin, SEQUENCE, [new_filter(channel, serious)], MaximumBatchSize=2, PacingInterval=0
    )
    late = pull_consumer(admin)

    def alarm(number, severity, element, timeout=60_000):
        name = [Sites.NameAndValue("EMS", "ems-1"), Sites.NameAndValue("ManagedElement", element)]
        header = {"Timeout": timeout * MILLISECOND, "StartTime": utc(3600)}
        data = {
            "perceivedSeverity": to_any(severity, Sites._tc_Severity),
            "objectName": to_any(name, Sites._tc_ObjectName),
        }
        return event(number, ("tmf_mtnm", "NT_ALARM"), "", header, **data)

    push_supplier(channel, SEQUENCE).send(
        alarm(1, Sites.CRITICAL, "ne-7"),
        alarm(2, Sites.MINOR, "ne-7", timeout=50),
        alarm(3, Sites.CRITICAL, "ne-8"),
        alarm(4, Sites.CRITICAL, "ne-7"),
    )
    assert batches.take(2) == [1, 4] and batches.batches == [2]
    assert as_dict(batches.events[0].filterable_data)["perceivedSeverity"] == Sites.CRITICAL
    time.sleep(0.2)
    assert late.take(3) == [1, 3, 4]


def test_omniorb_3_gives_times_as_two_halves(channel):
    def halves(ticks):
        return Sites.TimeT(ticks & 0xFFFF_FFFF, ticks >> 32)

    hour = 3_600_000 * MILLISECOND
    proxy, _ = obtain(channel.default_consumer_admin, "push", "supplier", SEQUENCE)
    proxy.set_qos(properties(PacingInterval=CORBA.Any(Sites._tc_TimeT, halves(hour))))
    assert as_dict(proxy.get_qos())["PacingInterval"] == hour

    consumer = pull_consumer(channel)
    headers = [
        {"Timeout": CORBA.Any(Sites._tc_TimeT, halves(MILLISECOND))},
        {"Timeout": CORBA.Any(Sites._tc_TimeT, halves(1 << 32))},
        {"StopTime": CORBA.Any(Sites._tc_UtcT, Sites.UtcT(halves(utc(-5).time), 0, 0, 0))},
        {"StopTime": CORBA.Any(Sites._tc_UtcT, Sites.UtcT(halves(utc(60).time), 0, 0, 0))},
    ]
    push_supplier(channel).send(*(event(number, header=header) for number, header in enumerate(headers)))
    time.sleep(0.1)
    assert consumer.settle(2) == [1, 3]
