"""Setting, inheriting, validating and refusing QoS and admin properties."""

import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import pytest
from omniORB import CORBA

from clients import MILLISECOND, TIME_T, as_dict, properties, push_consumer, push_supplier, utc

PERSISTENT = {"EventReliability": CN.Persistent, "ConnectionReliability": CN.Persistent}


def bounds(span):
    return span.low_val.value(), span.high_val.value()


def errors(call, **qos):
    """The code and the range of each property that is refused."""
    with pytest.raises(CN.UnsupportedQoS) as refusal:
        call(properties(**qos))
    return {error.name: (error.code, *bounds(error.available_range)) for error in refusal.value.qos_err}


def refusals(target, **qos):
    return {name: code for name, (code, *_) in errors(target.set_qos, **qos).items()}


def ranges(call, **qos):
    return {item.name: bounds(item.range) for item in call(properties(**qos))}


def test_qos_is_inherited_and_can_be_overridden(service):
    channel = service.channel(MaxEventsPerConsumer=40, OrderPolicy=CN.FifoOrder)
    admin, _ = channel.new_for_consumers(Admin.AND_OP)
    admin.set_qos(properties(MaxEventsPerConsumer=30))
    plain, tuned = push_consumer(admin), push_consumer(admin, MaxEventsPerConsumer=20)
    limits = [
        as_dict(one.get_qos())["MaxEventsPerConsumer"] for one in (channel, admin, plain.proxy, tuned.proxy)
    ]
    assert limits == [40, 30, 30, 20]
    assert as_dict(tuned.proxy.get_qos())["OrderPolicy"] == CN.FifoOrder


def test_an_unknown_property_is_refused(channel):
    assert refusals(channel, NoSuchThing=1)["NoSuchThing"] in (CN.BAD_PROPERTY, CN.UNSUPPORTED_PROPERTY)


def test_a_wrong_type_is_refused(channel):
    assert refusals(channel, OrderPolicy=CORBA.Any(CORBA.TC_string, "fifo")) == {"OrderPolicy": CN.BAD_TYPE}


def test_a_wrong_value_is_refused(channel):
    assert refusals(channel, OrderPolicy=17)["OrderPolicy"] in (CN.BAD_VALUE, CN.UNSUPPORTED_VALUE)


def test_a_refused_change_changes_nothing(service):
    channel = service.channel(MaxEventsPerConsumer=40)
    assert "OrderPolicy" in refusals(channel, MaxEventsPerConsumer=5, OrderPolicy=17)
    assert as_dict(channel.get_qos())["MaxEventsPerConsumer"] == 40


def test_validate_qos_checks_without_changing(service):
    channel = service.channel(MaxEventsPerConsumer=40)
    channel.validate_qos(properties(MaxEventsPerConsumer=5))
    with pytest.raises(CN.UnsupportedQoS):
        channel.validate_qos(properties(OrderPolicy=17))
    assert as_dict(channel.get_qos())["MaxEventsPerConsumer"] == 40


def test_create_channel_refuses_bad_properties(service):
    before = service.factory.get_all_channels()
    with pytest.raises(CN.UnsupportedQoS):
        service.channel(OrderPolicy=17)
    with pytest.raises(CN.UnsupportedAdmin):
        service.channel({"MaxConsumers": CORBA.Any(CORBA.TC_string, "many")})
    assert service.factory.get_all_channels() == before


def test_the_standard_defaults_and_their_types(channel):
    listed = {item.name: (item.value.typecode().kind(), item.value.value()) for item in channel.get_qos()}
    short, long, flag, time = CORBA.tk_short, CORBA.tk_long, CORBA.tk_boolean, CORBA.tk_alias
    assert listed.items() >= {
        "EventReliability": (short, 0), "ConnectionReliability": (short, 0), "Priority": (short, 0),
        "OrderPolicy": (short, CN.PriorityOrder), "DiscardPolicy": (short, CN.AnyOrder),
        "Timeout": (time, 0), "PacingInterval": (time, 1000 * MILLISECOND),
        "StartTimeSupported": (flag, True), "StopTimeSupported": (flag, True),
        "MaxEventsPerConsumer": (long, 0), "MaximumBatchSize": (long, 1),
    }.items()  # fmt: skip
    assert next(item for item in channel.get_qos() if item.name == "Timeout").value.typecode().equal(TIME_T)
    limits = {"MaxQueueLength": 0, "MaxConsumers": 0, "MaxSuppliers": 0, "RejectNewEvents": False}
    assert as_dict(channel.get_admin()).items() >= limits.items()


def test_each_offender_gets_its_code_and_range(channel):
    assert errors(
        channel.set_qos,
        Priority=-32768,
        OrderPolicy=CN.LifoOrder,
        MaxEventsPerConsumer=-1,
        DiscardPolicy=CORBA.Any(CORBA.TC_double, 1),
        StartTime=utc(0),
        MaxQueueLength=5,
        Unheard=1,
        MaximumBatchSize=5,
    ) == {
        "Priority": (CN.BAD_VALUE, -32767, 32767),
        "OrderPolicy": (CN.BAD_VALUE, 0, 3),
        "MaxEventsPerConsumer": (CN.BAD_VALUE, 0, 2**31 - 1),
        "DiscardPolicy": (CN.BAD_TYPE, None, None),
        "StartTime": (CN.UNSUPPORTED_PROPERTY, None, None),
        "MaxQueueLength": (CN.UNSUPPORTED_PROPERTY, None, None),
        "Unheard": (CN.BAD_PROPERTY, None, None),
    }


def test_a_refused_admin_property_changes_nothing(channel):
    with pytest.raises(CN.UnsupportedAdmin) as refusal:
        channel.set_admin(properties(MaxConsumers=3, MaxSuppliers=-1))
    assert [(error.name, error.code) for error in refusal.value.admin_err] == [("MaxSuppliers", CN.BAD_VALUE)]
    assert as_dict(channel.get_admin())["MaxConsumers"] == 0


def test_values_are_taken_in_any_integer_type_that_fits(channel):
    code = CORBA.ORB_init().create_struct_tc(
        "IDL:TimeT:1.0", "TimeT", [CORBA.StructMember(name, CORBA.TC_ulong, None) for name in ("low", "high")]
    )
    from_omniorb_3 = type("TimeT", (), {"low": 5, "high": 1})()
    channel.set_qos(
        properties(
            Priority=CORBA.Any(CORBA.TC_ulonglong, 7),
            MaximumBatchSize=0,
            Timeout=CORBA.Any(code, from_omniorb_3),
        )
    )
    expected = {"Priority": 7, "MaximumBatchSize": 1, "Timeout": 2**32 + 5}
    assert as_dict(channel.get_qos()).items() >= expected.items()


def test_children_miss_later_changes_but_default_admins_follow(channel):
    made, default = channel.new_for_consumers(Admin.AND_OP)[0], channel.default_consumer_admin
    proxy = push_consumer(default).proxy
    default.set_qos(properties(Priority=1))
    channel.set_qos(properties(Priority=2, MaxEventsPerConsumer=9))
    values = [as_dict(one.get_qos()) for one in (made, default, proxy)]
    assert [(one["Priority"], one["MaxEventsPerConsumer"]) for one in values] == [(0, 0), (1, 9), (0, 0)]


def test_properties_that_do_not_apply_to_a_proxy_are_accepted(channel):
    supplier = push_supplier(channel, MaxEventsPerConsumer=1, OrderPolicy=CN.FifoOrder, MaximumBatchSize=9)
    consumer = push_consumer(channel, MaximumBatchSize=9, PacingInterval=0)
    supplier.send(1, 2)
    assert consumer.take(2) == [1, 2]


def test_persistent_events_need_persistent_connections(channel):
    assert errors(channel.set_qos, EventReliability=1) == {"EventReliability": (CN.UNAVAILABLE_VALUE, 0, 0)}
    channel.set_qos(properties(**PERSISTENT))
    assert as_dict(channel.get_qos()).items() >= PERSISTENT.items()


def test_reliability_freezes_with_the_first_child(channel):
    proxy = push_consumer(channel).proxy
    frozen = {"ConnectionReliability": (CN.UNAVAILABLE_VALUE, 0, 0)}
    assert errors(channel.set_qos, ConnectionReliability=CN.Persistent) == frozen
    channel.set_qos(channel.get_qos())
    proxy.set_qos(channel.get_qos())
    proxy.set_qos(properties(ConnectionReliability=CN.Persistent))
    assert refusals(proxy, EventReliability=CN.Persistent) == {"EventReliability": CN.UNSUPPORTED_PROPERTY}


def test_validate_qos_gives_the_ranges_of_the_other_properties(channel):
    others = ranges(channel.validate_qos, Priority=1)
    assert "Priority" not in others
    assert "StartTime" not in others
    assert (others["DiscardPolicy"], others["EventReliability"]) == ((0, 4), (0, 0))
    assert ranges(channel.validate_qos, ConnectionReliability=CN.Persistent)["EventReliability"] == (0, 1)


@pytest.mark.parametrize("attach", [push_consumer, push_supplier])
def test_validate_event_qos(channel, attach):
    validate = attach(channel, StartTimeSupported=False).proxy.validate_event_qos
    assert set(ranges(validate, Priority=3)) == {"EventReliability", "StopTime", "Timeout"}
    assert errors(validate, StartTime=utc(1), OrderPolicy=CN.FifoOrder, EventReliability=CN.Persistent) == {
        "StartTime": (CN.UNAVAILABLE_PROPERTY, None, None),
        "OrderPolicy": (CN.UNSUPPORTED_PROPERTY, None, None),
        "EventReliability": (CN.UNAVAILABLE_VALUE, 0, 0),
    }
