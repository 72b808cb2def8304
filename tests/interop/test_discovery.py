"""corbaloc keys, IOR files, and registering in a real omniNames."""

import CosNotifyChannelAdmin as Admin
import NotifyMonitor
import pytest
from omniORB import CORBA

from clients import ORB, eventually
from sites import FACTORY, PATIENCE, OmniNames, located, names_in, same

MONITOR = NotifyMonitor.NotificationServiceMonitorControl
USUAL_NAMES = {
    "NotifyEventChannelFactory",
    "ChannelFactory.ChannelFactory",
    "EventChannelFactory",
    "NotificationService",
    "TypedNotificationService",
    "MC_NotifyEventChannelFactory",
    "BasicLogFactory",
    "EventLogFactory",
    "NotifyLogFactory",
}


def test_every_listed_key_and_the_configured_ones_lead_to_their_objects(site):
    service = site.serve("""
        corba = { factory_name = "Mine", factory_keys = ["Old"], channel_keys = { Legacy = "alarms" } }
        [channels.alarms]
    """)
    for key in [
        "NotifyEventChannelFactory",
        "NotificationService",
        "ChannelFactory",
        "EventService",
        "Mine",
        "Old",
    ]:
        assert located(service.port, key, FACTORY).get_all_channels() == [0], key
    for key in ["TAO_MonitorAndControl", "MC_Mine"]:
        assert "Mine/alarms/ConsumerCount" in located(service.port, key, MONITOR).get_statistic_names()
    for key in ["alarms", "Legacy"]:
        assert same(
            located(service.port, key).default_consumer_admin.MyChannel, service.factory.get_event_channel(0)
        )
    with pytest.raises(CORBA.OBJECT_NOT_EXIST):
        located(service.port, "Unknown")


def test_the_other_ior_files_are_whole_before_the_factorys_appears(site):
    service = site.serve("""
        corba.monitor_ior_file = "monitor.ior"
        channels."plant.alarms".ior_file = "alarms.ior"
    """)
    assert same(site.read_ior("alarms.ior", Admin.EventChannel), service.factory.get_event_channel(0))
    assert site.read_ior("monitor.ior", MONITOR).get_statistic_names()
    assert not list(site.folder.glob("*.tmp"))


def test_everything_is_registered_by_the_time_the_ior_file_appears(site, omni_names):
    config = """
        [channels.EventChannel]
        [channels.alarms]
        naming = ["plant/north/alarms.channel"]
    """
    service, root = site.serve(config, f"--naming {omni_names.url}"), omni_names.root
    assert names_in(root) == USUAL_NAMES | {"EventChannel", "EventChannel.EventChannel", "plant"}
    assert same(root.resolve_str("ChannelFactory.ChannelFactory"), service.factory)
    assert same(root.resolve_str("plant/north/alarms.channel"), service.factory.get_event_channel(1))
    assert root.resolve_str("MC_NotifyEventChannelFactory")._narrow(MONITOR).get_statistic_names()


def test_registering_waits_for_the_naming_service_and_is_repeated_when_that_forgets(site):
    names = OmniNames(site)
    service = site.serve(flags=f"--naming corbaname::127.0.0.1:{names.port}")
    assert service.logs("cannot reach the Naming Service")
    names.start()
    assert eventually(lambda: names_in(names.root) == USUAL_NAMES, PATIENCE)
    names.kill()
    names.lose_data()
    names.start()
    assert eventually(lambda: names_in(names.root) == USUAL_NAMES, PATIENCE)


def test_a_name_that_is_given_to_another_service_is_left_to_it(site, omni_names):
    first, second = (site.serve(flags=f"--naming {omni_names.url}") for _ in range(2))
    assert first.logs("NotifyEventChannelFactory", "given to another object")
    assert same(omni_names.root.resolve_str("NotifyEventChannelFactory"), second.factory)


@pytest.mark.parametrize("save", [lambda ior: ior + "\n", lambda ior: f"IOR:{ior[4:].upper()}\r\n"])
def test_the_naming_services_ior_file_is_read_once_it_is_there(site, omni_names, save):
    service = site.serve(flags="--naming file://names.ior")
    assert service.logs("cannot read names.ior")
    site.write("names.ior", save(ORB.object_to_string(omni_names.root)))
    assert eventually(lambda: names_in(omni_names.root) == USUAL_NAMES, PATIENCE)


@pytest.mark.parametrize(
    "url", ["names:2809", "corbaloc::names:port/NameService", "IOR:0g", "corbaname::n#a//b"]
)
def test_a_malformed_url_is_named(site, url):
    result = site.run(f"./cosnotify serve --services iiop --iiop 0 --naming {url}")
    assert result.returncode == 2 and f"--naming: bad URL {url}" in result.stderr
