"""TAO's extension interfaces and REDHAWK's factory, one operation at a time."""

from concurrent.futures import ThreadPoolExecutor

import CosEventChannelAdmin
import CosLifeCycle
import CosNaming
import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import CosNotifyFilterExt
import NotifyExt
import NotifyExt__POA
import NotifyMonitoringExt as Named
import pytest
from omniORB import CORBA

from clients import ORB, as_dict, eventually, is_gone, new_filter, properties, to_any
from service import Service

CHANNEL_KEY = [CosNaming.NameComponent("EventChannel", "object interface")]
SIDES = pytest.mark.parametrize(("side", "role"), [("consumer", "supplier"), ("supplier", "consumer")])


def at(service, key):
    return ORB.string_to_object(f"corbaloc::127.0.0.1:{service.port}/{key}")


def criteria(**values):
    return [CosLifeCycle.NVP(name, to_any(value)) for name, value in values.items()]


@pytest.fixture
def factory(service):
    return service.factory._narrow(Named.EventChannelFactory)


def test_exactly_one_of_several_clients_creates_a_named_channel(service, factory):
    def create(_):
        try:
            return factory.create_named_channel([], [], "CONTROL@DEFAULTDOMAIN")
        except Named.NameAlreadyUsed:
            return None

    with ThreadPoolExecutor(5) as pool:
        ((channel, channel_id),) = filter(None, pool.map(create, range(20)))
    assert factory.get_all_channels() == [channel_id]
    assert at(service, "CONTROL@DEFAULTDOMAIN")._narrow(Named.EventChannel).get_all_consumeradmins() == [0]
    channel.destroy()
    assert create(0)


def test_a_refused_named_channel_leaves_nothing(factory):
    with pytest.raises(Named.NameMapError):
        factory.create_named_channel([], [], "")
    with pytest.raises(CN.UnsupportedQoS):
        factory.create_named_channel(properties(OrderPolicy=17), [], "alarms")
    assert factory.get_all_channels() == []
    assert factory.create_named_channel([], [], "alarms")[0]


@SIDES
def test_admins_and_proxies_have_unique_names(service, channel, side, role):
    new_admin = getattr(channel._narrow(Named.EventChannel), f"named_new_for_{side}s")
    admin, admin_id = new_admin(Admin.OR_OP, "group")
    admin = admin._narrow(getattr(Named, f"{side.title()}Admin"))
    new_proxy = getattr(admin, f"obtain_named_notification_push_{role}")
    proxy, proxy_id = new_proxy(Admin.SEQUENCE_EVENT, "archiver")
    assert (admin.MyOperator, proxy.MyType) == (Admin.OR_OP, Admin.PUSH_SEQUENCE)
    for create, kind, taken in [(new_admin, Admin.OR_OP, "group"), (new_proxy, Admin.ANY_EVENT, "archiver")]:
        with pytest.raises(Named.NameAlreadyUsed):
            create(kind, taken)
        with pytest.raises(Named.NameMapError):
            create(kind, "")
    assert getattr(channel, f"get_all_{side}admins")() == [0, admin_id]
    assert getattr(admin, f"push_{role}s") == [proxy_id]
    admin.destroy()
    assert eventually(lambda: "client=archiver" in service.log())


@SIDES
def test_a_proxy_can_be_obtained_with_its_qos(channel, side, role):
    admin = getattr(channel, f"default_{side}_admin")._narrow(getattr(NotifyExt, f"{side.title()}Admin"))
    obtain = getattr(admin, f"obtain_notification_push_{role}_with_qos")
    with pytest.raises(CN.UnsupportedQoS):
        obtain(Admin.STRUCTURED_EVENT, properties(OrderPolicy=17))
    proxy, proxy_id = obtain(Admin.STRUCTURED_EVENT, properties(Priority=4, ThreadPool="any value"))
    assert as_dict(proxy.get_qos()).items() >= {"Priority": 4, "ThreadPool": "any value"}.items()
    assert getattr(admin, f"push_{role}s") == [proxy_id]


def test_each_channel_numbers_its_own_filters(service, channel):
    filters = channel.default_filter_factory._narrow(CosNotifyFilterExt.FilterFactory)
    foreign, first, second = new_filter(service.channel()), new_filter(channel), new_filter(channel)
    assert [filters.get_filterid(first), filters.get_filterid(second)] == [1, 2]
    assert ORB.object_to_string(filters.get_filter(2)) == ORB.object_to_string(second)
    with pytest.raises(CORBA.INTERNAL):
        filters.get_filterid(foreign)
    for one in (first, foreign):
        filters.remove_filter(one)
    assert (first._non_existent(), foreign._non_existent()) == (True, False)
    assert [filters.get_filter(1), filters.get_filter(-1)] == [None, None]


class Callback(NotifyExt__POA.ReconnectionCallback):
    def __init__(self):
        self.channels = []

    def reconnect(self, factory):
        self.channels.append(factory._narrow(Admin.EventChannelFactory).get_all_channels())


def test_reconnection_callbacks_hear_of_each_restart(service, factory):
    service.channel(ConnectionReliability=CN.Persistent)
    kept, dead, withdrawn = Callback(), Callback(), Callback()
    ids = [factory.register_callback(one._this()) for one in (kept, dead, withdrawn)]
    factory.unregister_callback(ids[2])
    factory.save_topology()
    poa = dead._default_POA()
    poa.deactivate_object(poa.servant_to_id(dead))
    for restarts in (1, 2):
        service.crash_and_restart()
        assert eventually(lambda count=restarts: kept.channels == [[0]] * count, 20)
        assert eventually(lambda: service.log().count("reconnection callback dropped") == 1)
    assert withdrawn.channels == []
    assert factory.is_alive()
    ids.append(factory.register_callback(withdrawn._this()))
    assert len(set(ids)) == 4 and min(ids) > 0
    with pytest.raises(CORBA.BAD_PARAM):
        factory.register_callback(None)


def test_a_client_stops_the_service_only_where_that_is_allowed(service, factory, tmp_path_factory):
    with pytest.raises(CORBA.NO_PERMISSION):
        factory.destroy()
    assert factory.is_alive()
    with Service(tmp_path_factory.mktemp("stoppable"), "--set", "corba.allow_shutdown=true") as stoppable:
        stoppable.factory._narrow(NotifyExt.EventChannelFactory).destroy()
        assert eventually(lambda: not stoppable.alive())
        assert "service stopped" in stoppable.log()


def test_the_generic_factory_creates_a_channel_under_a_key(service):
    factory = at(service, "EventService")._narrow(CosLifeCycle.GenericFactory)
    assert factory.supports(CHANNEL_KEY)
    created = factory.create_object(
        CHANNEL_KEY, criteria(InsName="Dev.ODM", CyclePeriod_ns=10, MaxConsumers=3)
    )
    assert as_dict(created._narrow(Admin.EventChannel).get_admin())["MaxConsumers"] == 3
    at(service, "Dev.ODM")._narrow(CosEventChannelAdmin.EventChannel).destroy()
    assert is_gone(created._narrow(Admin.EventChannel))


def test_the_generic_factory_names_what_it_refuses(service):
    factory = service.factory._narrow(CosLifeCycle.GenericFactory)
    other = [CosNaming.NameComponent("Toaster", "object interface")]
    assert not factory.supports(other)
    with pytest.raises(CosLifeCycle.NoFactory) as no_factory:
        factory.create_object(other, [])
    assert no_factory.value.search_key[0].id == "Toaster"
    factory.create_object(CHANNEL_KEY, criteria(InsName="taken"))
    for bad in [
        {"InsName": "taken"},
        {"InsName": "EventService"},
        {"InsName": 5},
        {"PullRetryPeriod_ms": "soon"},
    ]:
        with pytest.raises(CosLifeCycle.InvalidCriteria) as refusal:
            factory.create_object(CHANNEL_KEY, criteria(CyclePeriod_ns=10, **bad))
        assert as_dict(refusal.value.invalid_criteria) == bad
    assert len(service.factory.get_all_channels()) == 1
