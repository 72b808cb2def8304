"""The binary under the names of TAO's, omniNotify's and JacORB's programs."""

import json
import os
import signal

import CosNotifyChannelAdmin as Admin
import pytest
from omniORB import CORBA

from clients import MILLISECOND, ORB, as_dict, eventually, kinds, properties, push_consumer
from ports import free_port
from sites import FACTORY, PATIENCE, located, names_in, naming_at, same

SECOND = 1000 * MILLISECOND
NO_EFFECT = "option has no effect"


def settings_of(channel):
    return as_dict(channel.get_qos()) | as_dict(channel.get_admin())


@pytest.mark.parametrize("program", ["tao_cosnotification", "tao-cosnotification", "Notify_Service"])
def test_tao_takes_every_documented_flag_in_any_case(site, omni_names, program):
    tao = site.tao(
        "-FACTORY Plant -boot -NameSvc -Channel -ChannelName alarms -channelname site/logs.channel "
        "-RunThreads 2 -Timeout 1500 -UseSeparateDispatchingORB 1 -LoggingInterval 5 "
        "-ORBDottedDecimalAddresses 1 -ORBDebugLevel 0 "
        f"-orbinitref NameService=iioploc://127.0.0.1:{omni_names.port}/NameService -ORBNoDelay 1",
        program,
    )
    root = omni_names.root
    assert names_in(root) == {"Plant", "MC_Plant", "alarms", "site"}
    assert same(root.resolve_str("Plant"), tao.factory)
    assert located(tao.port, "Plant", FACTORY).get_all_channels() == [0, 1]
    settings = settings_of(root.resolve_str("site/logs.channel")._narrow(Admin.EventChannel))
    assert (settings["DeliveryTimeout"], settings["ConnectionReliability"]) == (1500 * MILLISECOND, 0)
    assert [line.split('option="')[1].split()[0] for line in tao.lines(NO_EFFECT)] == [
        "-UseSeparateDispatchingORB",
        "-LoggingInterval",
        "-ORBNoDelay",
    ]
    tao.stop()


@pytest.mark.parametrize("way", ["file", "ior", "default", "variable", "one word"])
def test_tao_finds_the_naming_service_in_each_of_its_ways(site, omni_names, way):
    ior = ORB.object_to_string(omni_names.root)
    flags = {
        "file": f"-ORBInitRef NameService=file://{site.write('names.ior', ior)}",
        "ior": f"-ORBInitRef NameService={ior}",
        "default": f"-ORBDefaultInitRef corbaloc:iiop:127.0.0.1:{omni_names.port}",
        "one word": f"'-ORBInitRef NameService={omni_names.url}'",
    }
    site.tao(f"-Channel {flags.get(way, '')}", **({"NameServiceIOR": ior} if way == "variable" else {}))
    assert {"NotifyEventChannelFactory", "NotifyEventChannel"} < names_in(omni_names.root)


def test_tao_stays_out_of_the_naming_service_if_told_to(site, omni_names):
    site.tao(f"-NoNameSvc -ORBInitRef NameService={omni_names.url}")
    assert names_in(omni_names.root) == set()


def test_tao_without_a_naming_service_says_so_and_serves_its_own(site):
    tao = site.tao("-Channel")
    assert tao.lines(NO_EFFECT, "-NameSvc") and "NotifyEventChannel" in names_in(naming_at(tao.port))


def test_taos_endpoint_can_advertise_another_host(site):
    endpoint = f"iiop://1.2@:{free_port()}/hostname_in_ior=gateway.example"
    tao = site.start(f"Notify_Service -NoNameSvc -ORBListenEndpoints {endpoint} -IORoutput a.ior", "a.ior")
    assert b"gateway.example".hex() in tao.ready_file.read_text()


def test_dotted_decimal_addresses_replace_the_hosts_name(site):
    line = "Notify_Service -ORBEndpoint iiop://localhost: -ORBDottedDecimalAddresses 1 -IORoutput a.ior"
    assert b"127.0.0.1".hex() in site.start(line, "a.ior").ready_file.read_text()


def test_svc_conf_in_the_working_directory_sets_the_switches(site):
    site.write(
        "svc.conf",
        "\ufeff# Saved on Windows\r\n"
        'static Resource_Factory "-ORBReactorType tp"\r\n'
        'static TAO_CosNotify_Service "-AllowReconnect -NoUpdates -DispatchingThreads 2 -ValidateClient\r\n'
        '    -ValidateClientInterval 7 -DefaultSupplierAdminFilterOp AND"\r\n',
    )
    tao = site.tao("-NoNameSvc -Channel")
    channel = located(tao.port, "NotifyEventChannel")
    assert settings_of(channel)["PingInterval"] == 7 * SECOND
    operators = channel.default_consumer_admin.MyOperator, channel.default_supplier_admin.MyOperator
    assert operators == (Admin.OR_OP, Admin.AND_OP)
    consumer = push_consumer(channel)
    consumer.proxy.connect_structured_push_consumer(consumer._this())
    channel.default_supplier_admin.offer_change(kinds(("Plant", "Alarm")), [])
    assert not eventually(lambda: consumer.changes, 0.4)
    assert len(tao.lines(NO_EFFECT)) == 2
    assert tao.lines("svc.conf, line 2: Resource_Factory") and tao.lines("line 3: -DispatchingThreads 2")


def test_a_topology_factory_makes_channels_survive_a_restart(site):
    directive = 'dynamic Topology_Factory Service_Object* lib:_make_XML_Topology_Factory() "-base_path plant"'
    tao = site.tao(f"-NoNameSvc -ORBSvcConfDirective '{directive}'")
    channel, _ = tao.factory.create_channel([], [])
    tao.restart()
    assert tao.factory.get_all_channels() == [0] and channel.default_consumer_admin.MyID == 0
    assert (site.folder / "plant.cosnotify").is_dir()


def test_taos_ssl_options_close_the_plain_port(site):
    assert site.run("./cosnotify certificate").returncode == 0
    options = "-SSLCertificate PEM:tls/server.pem -SSLPrivateKey PEM:tls/server.pem"
    site.write("svc.conf", f'dynamic SSLIOP_Factory Service_Object * lib:_make() "{options}"')
    plain, secure = free_port(), free_port()
    line = (
        f"Notify_Service -NoNameSvc -ORBEndpoint iiop://127.0.0.1:{plain}/ssl_port={secure} -IORoutput a.ior"
    )
    assert site.start(line, "a.ior").logs(f"corbaloc:ssliop:127.0.0.1:{secure}/")
    with pytest.raises(CORBA.TRANSIENT):
        located(plain, "NotificationService", FACTORY)


def test_the_configuration_file_overrides_a_programs_defaults_but_not_its_flags(site):
    site.write("more.toml", 'default_qos = { order_policy = "Deadline", DeliveryTimeout = "9s" }')
    tao = site.tao("-NoNameSvc -Channel -Timeout 2000", COSNOTIFY_CONFIG="more.toml")
    settings = settings_of(located(tao.port, "NotifyEventChannel"))
    assert (settings["OrderPolicy"], settings["DeliveryTimeout"]) == (3, 2 * SECOND)


def test_a_daemon_returns_at_once_and_logs_to_its_file(site):
    result = site.run("./tao_cosnotification -NoNameSvc -ORBDaemon -ORBLogFile tao.log -IORoutput a.ior")
    assert eventually(lambda: list(site.folder.rglob("addresses.json")), PATIENCE)
    (addresses,) = site.folder.rglob("addresses.json")
    try:
        assert result.returncode == 0 and site.read_ior("a.ior", FACTORY).get_all_channels() == []
    finally:
        os.kill(json.loads(addresses.read_text())["pid"], signal.SIGTERM)
    assert eventually(lambda: "service stopped" in (site.folder / "tao.log").read_text(), PATIENCE)


def test_several_run_side_by_side_without_any_address(site):
    programs = [site.start(f"Notify_Service -NoNameSvc -IORoutput {n}.ior", f"{n}.ior") for n in range(2)]
    programs[0].factory.create_channel(properties(ConnectionReliability=1), [])
    assert [program.factory.get_all_channels() for program in programs] == [[0], []]


def test_a_home_directory_that_cannot_be_used_does_not_stop_the_start(site):
    tao = site.tao("-NoNameSvc", XDG_STATE_HOME=str(site.write("a-file", "")))
    assert tao.factory.get_all_channels() == [] and tao.lines("no data directory, so Persistent QoS")


def test_notifd_starts_with_its_channel_its_names_and_its_defaults(site, omni_names):
    site.write(
        "omniORB.cfg", f"InitRef = Other=corbaloc::x/y\n        = NameService={omni_names.url}  # ours\n"
    )
    notifd, root = site.notifd(), omni_names.root
    channel = site.read_ior("channel.ior", Admin.EventChannel)
    assert names_in(root) == {"ChannelFactory.ChannelFactory", "EventChannel.EventChannel"}
    assert same(root.resolve_str("EventChannel.EventChannel"), channel)
    assert located(notifd.port, "ChannelFactory", FACTORY).get_all_channels() == [0]
    expected = {"OrderPolicy": 0, "MaximumBatchSize": 8, "RejectNewEvents": True, "StartTimeSupported": False}
    expected |= {"DeliveryTimeout": 10 * SECOND, "PacingInterval": SECOND, "EventReliability": 0}
    assert expected.items() <= settings_of(channel).items()
    assert len(ORB.object_to_string(channel)) < 512


def test_notifds_flags_override_its_environment_and_that_its_file(site, omni_names):
    site.write(
        "site.cfg",
        "# Our settings\r\rOutgoingTimeout\t2500\r\nPullEventPeriod  40 \r\nPacingInterval 250\r\n"
        "MaxConsumers 1\r\nMaxSuppliers 1\r\nMaxQueueLength 1\r\nDefaultChannelName plant.alarms\r\n"
        "NumPushThreads 4\r\nDebugFilter 0\r\nRejectNewEvents 0\r\n",
    )
    flags = (
        f"-n -c site.cfg -DMaxQueueLength=3 -ORBInitRef NameService={omni_names.url} -ORBscanGranularity 1"
    )
    notifd = site.notifd(flags, MaxSuppliers="2", MaxQueueLength="2")
    expected = {"MaxConsumers": 1, "MaxSuppliers": 2, "MaxQueueLength": 3, "RejectNewEvents": False}
    expected |= {"DeliveryTimeout": 2500 * MILLISECOND, "PullInterval": 40 * MILLISECOND}
    for channel in [located(notifd.port, "EventChannel"), notifd.factory.create_channel([], [])[0]]:
        assert (expected | {"PacingInterval": 250 * MILLISECOND}).items() <= settings_of(channel).items()
    assert notifd.factory.get_all_channels() == [0, 1] and names_in(omni_names.root) == set()
    for option in ["line 10: NumPushThreads", "line 11: DebugFilter", "-ORBscanGranularity"]:
        assert notifd.lines(NO_EFFECT, option)
    assert len(notifd.lines(NO_EFFECT)) == 3


def test_notifd_publishes_the_address_of_a_gateway(site):
    notifd = site.notifd("-n -ORBendPointPublish giop:tcp:gateway.example:4660")
    assert (b"gateway.example\0" + (4660).to_bytes(2, "little")).hex() in notifd.ready_file.read_text()


def test_tao_carries_on_past_what_tao_passed_over(site):
    site.write("odd.conf", 'static TAO_CosNotify_Service "-DefaultSupplierAdminFilterOp XOR"')
    # The packages' init script gives -p, and TAO's own usage text puts a name after -Channel.
    flags = "-p tao.pid -NoNameSvc -Channel NotifyEventChannel -Timeout1500ms -ORBSvcConf odd.conf -Factory"
    tao = site.tao(flags, "tao-cosnotification")
    assert settings_of(located(tao.port, "NotifyEventChannel"))["DeliveryTimeout"] == 1500 * MILLISECOND
    for option in ["-p", "tao.pid", "NotifyEventChannel", "in -Timeout 1500ms", "XOR", "-Factory"]:
        assert tao.lines(NO_EFFECT, option), tao.log()


def test_notifd_carries_on_past_an_unknown_flag(site):
    assert site.notifd("-n -x").lines(NO_EFFECT, "-x")


def test_ntfy_takes_its_flags_over_its_properties_and_those_over_its_defaults(site, omni_names):
    (site.folder / "etc").mkdir()
    site.write(
        "etc/jacorb.properties",
        "\ufeff! Saved on Windows\r\n"
        f"ORBInitRef.NameService=file:{site.write('names.ior', ORB.object_to_string(omni_names.root))}\r\n"
        "OAPort=1\r\njacorb.retries=5\r\n"
        "jacorb.notification.max_batch_size : 4\r\n"
        "jacorb.notification.order_policy = \\\r\n    FifoOrder \r\n"
        "jacorb.notification.consumer.max_number 7\r\n"
        "jacorb.notification.consumer.error_threshold=5\r\n"
        "jacorb.notification.stop_time_supported=off\r\n"
        "jacorb.notification.filter.thread_pool_size=2\r\n",
    )
    flags = "-Djacorb.home=. -Djacorb.notification.consumer.max_number=9 -Xmx1g"
    ntfy = site.ntfy(f"{flags} org.jacorb.notification.ConsoleMain -channels 2 -registerName Notify.service")
    assert names_in(omni_names.root) == {"Notify.service"}
    assert located(ntfy.port, "NotificationService", FACTORY).get_all_channels() == [0, 1]
    expected = {"MaximumBatchSize": 4, "OrderPolicy": 1, "MaxConsumers": 9, "MaxReconnectAttempts": 4}
    expected |= {"StopTimeSupported": False, "MaxEventsPerConsumer": 100, "ConnectionReliability": 0}
    assert expected.items() <= settings_of(ntfy.factory.get_event_channel(1)).items()
    for option in ["-Xmx1g", "filter.thread_pool_size", "jacorb.retries"]:
        assert ntfy.lines(NO_EFFECT, option)


def test_ntfy_finds_the_properties_of_its_installation_and_prints_what_is_asked(site):
    for folder in ["jacorb/bin", "jacorb/etc"]:
        (site.folder / folder).mkdir(parents=True)
    (site.folder / "jacorb/bin/ntfy").symlink_to(site.folder / "cosnotify")
    port = free_port()
    site.write("jacorb/etc/jacorb.properties", f"OAAddress=iiop://127.0.0.1:{port}\n")
    site.write("jacorb.properties", "jacorb.notification.ior_file=a.ior\n")
    ntfy = site.start("jacorb/bin/ntfy -printIOR -printCorbaloc", "a.ior")
    assert ntfy.logs("service started")
    printed = {ntfy.ready_file.read_text().strip(), f"corbaloc::127.0.0.1:{port}/NotificationService"}
    assert printed < set(ntfy.log().splitlines())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tao_cosnotification -ORBEndpont iiop://:1", "unknown flag -ORBEndpont"),
        ("tao_cosnotification -ORBEndpoint iiop://host:http", '"host:http" is not HOST:PORT'),
        ("tao_cosnotification -ORBInitRef NameService=names:1", "-ORBInitRef: bad URL names:1"),
        ("tao_cosnotification -ORBSvcConf missing.conf", "cannot read missing.conf"),
        ("notifd -ORBendPont x", "unknown flag -ORBendPont"),
        ("ntfy -frobnicate", "unknown flag -frobnicate"),
        ("ntfy org.jacorb.naming.NameServer", "only org.jacorb.notification.ConsoleMain is replaced"),
        ("ntfy -port many", "-port"),
        ("ntfy -Djacorb.notification.order_policy=Random", "-Djacorb.notification.order_policy"),
        ("ntfy -Djacorb.security.support_ssl=on", "set tls.certificate_file"),
        ("notifd -DMaxQueueLenght=1", "-DMaxQueueLenght is not a parameter"),
        ("notifd -DOrderPolicy=9", "-DOrderPolicy"),
        ("notifd -DOrderPolicy", "expected -DNAME=VALUE"),
        ("notifd -c bad.cfg", "bad.cfg, line 2: OutgoingTimeout takes a whole number"),
        ("notifd -ORBendPoint 1234", "expected giop:tcp:HOST:PORT"),
    ],
)
def test_a_mistake_is_named_in_one_line(site, line, cause):
    site.write("bad.cfg", "Priority 1\nOutgoingTimeout long\n")
    result = site.run(f"./{line}")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and cause in result.stderr


@pytest.mark.parametrize(
    ("line", "flag"),
    [("Notify_Service -?", "-IORoutput"), ("notifd -h", "-DNAME"), ("ntfy -help", "-writeIOR")],
)
def test_help_lists_the_programs_flags(site, line, flag):
    assert flag in site.run(f"./{line}").stdout
