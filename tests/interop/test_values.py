"""Translation between the forms of an event, value graphs, and text that a consumer cannot take."""

import CosNotification as CN
import Payloads as P
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    SEQUENCE,
    STYLES,
    as_dict,
    event,
    eventually,
    is_gone,
    new_filter,
    push_consumer,
    push_supplier,
)

WIDE = CORBA.Any(CORBA.TC_wstring, "Grüße, 世界")


def at_every_alignment(channel, body):
    """What consumers of each style get of a body that is sent eight times in one batch."""
    consumers = [push_consumer(channel, style, MaximumBatchSize=8) for style in STYLES]
    push_supplier(channel, SEQUENCE).send(*[event(body, name="x" * length) for length in range(8)])
    received = [one for consumer in consumers for one in consumer.take(8)]
    assert len(received) == 24
    return received


def test_an_any_consumer_gets_the_body_of_an_event_of_type_any(channel):
    consumer = push_consumer(channel, ANY)
    push_supplier(channel).send(event(2.5, ("", "%ANY"), extra=1))
    assert (consumer.take(1), consumer.events[0].typecode().kind()) == ([2.5], CORBA.tk_double)


def test_a_structured_consumer_gets_the_event_inside_an_any(channel):
    consumer = push_consumer(channel)
    push_supplier(channel, ANY).send(CORBA.Any(CN._tc_StructuredEvent, event(1, level=2.5)))
    assert (consumer.take(1), as_dict(consumer.events[0].filterable_data)) == ([1], {"level": 2.5})


def test_the_any_around_a_structured_event_has_the_standard_type(channel):
    consumer = push_consumer(channel, ANY)
    push_supplier(channel).send(1)
    assert consumer.take(1) == [1]
    assert consumer.events[0].typecode().equal(CN._tc_StructuredEvent)


def test_shared_and_cyclic_values_keep_their_shape(channel):
    first = P.Node(1, None)
    first.next = P.Node(2, first)
    for one, same, other in at_every_alignment(channel, CORBA.Any(P._tc_Nodes, [first, first, first.next])):
        assert (one.id, other.id, one is same, one.next is other, other.next is one) == (
            1,
            2,
            True,
            True,
            True,
        )


def test_chunked_values_of_any_size(channel):
    outline = [n / 2 for n in range(3000)]
    inner = P.Labelled(2.5, None, "é" * 9000, outline, CORBA.Any(P._tc_Position, P.Position(1, 2.0, 3, 4.0)))
    for shape in at_every_alignment(
        channel, CORBA.Any(P._tc_Labelled, P.Labelled(1.5, inner, "a", [], WIDE))
    ):
        assert (shape.area, shape.extra.value(), shape.inner.label) == (1.5, WIDE.value(), inner.label)
        assert (shape.inner.outline, shape.inner.extra.value().elevation) == (outline, 4.0)


def test_a_derived_value_under_its_bases_type_code(channel):
    derived = P.Labelled(1.5, P.Shape(2.5, None), "label", [1.0], WIDE)
    for shape in at_every_alignment(channel, CORBA.Any(P._tc_Shape, derived)):
        assert (shape.area, shape.inner.area, shape.inner.inner) == (1.5, 2.5, None)


def test_filters_see_into_value_types(channel):
    shape = CORBA.Any(P._tc_Labelled, P.Labelled(1.5, P.Shape(2.5, None), "a", [], WIDE))
    assert new_filter(channel, "$.inner.area == 2.5 and $label == 'a' and 'Grüße' ~ $extra").match(shape)


# omniORB offers code sets only with GIOP 1.2.
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_wide_text_is_dropped_only_for_a_consumer_without_code_sets(service, channel, remote, version):
    old, new = remote("-ORBmaxGIOPVersion", version).attach(channel), push_consumer(channel)
    push_supplier(channel).send(1, WIDE, 3)
    assert (old.take(2), new.take(3), is_gone(old.proxy)) == ([1, 3], [1, WIDE.value(), 3], False)
    assert eventually(lambda: "wide text" in service.log()), service.log()


def test_values_nested_too_deeply_are_refused_with_their_whole_batch(channel):
    chain = None
    for number in range(300):
        chain = P.Node(number, chain)
    consumer, supplier = push_consumer(channel), push_supplier(channel, SEQUENCE)
    with pytest.raises(CORBA.IMP_LIMIT):
        supplier.send(1, CORBA.Any(P._tc_Node, chain))
    supplier.send(2)
    assert consumer.take(1) == [2]
