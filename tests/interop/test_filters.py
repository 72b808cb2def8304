"""The constraint language, and where filters act."""

import CosNotification as CN
import CosNotifyChannelAdmin as Admin
import CosNotifyFilter as Filter
import Payloads as P
import pytest
from omniORB import CORBA

from clients import (
    ANY,
    SEQUENCE,
    constraint,
    event,
    eventually,
    new_filter,
    numbered,
    properties,
    pull_consumer,
    push_consumer,
    push_supplier,
    to_any,
)
from samples import ALARM

SUBJECT = event(
    CORBA.Any(P._tc_Alarm, ALARM),
    ("Plant", "Alarm"),
    "overheat",
    {"Priority": 4},
    level=7,
    ratio=0.5,
    site="North Yard",
    armed=True,
    quote="it's",
    severity=CORBA.Any(P._tc_Severity, P.MAJOR),
    codes=CORBA.Any(P._tc_Longs, [10, 20, 30]),
)

# Each group is a list of constraints that hold for SUBJECT, then a list that do not.
CASES = {
    "literals": (["TRUE", "", "1 < 2", "not FALSE"], ["FALSE", "2 < 1"]),
    "header": (
        ["$domain_name == 'Plant'", "$type_name == 'Alarm'", "$event_name == 'overheat'", "$Priority == 4"],
        ["$type_name == 'alarm'", "$event_name != 'overheat'"],
    ),
    "full_paths": (
        [
            "$.header.fixed_header.event_type.type_name == 'Alarm'",
            "$.header.variable_header(Priority) == 4",
            "$.filterable_data(level) == 7",
            "$.filterable_data[0].name == 'level'",
        ],
        ["$.filterable_data(level) == 8"],
    ),
    "comparison": (
        [
            "$level == 7",
            "$level >= 7",
            "$level > 6.5",
            "$ratio < 1",
            "$level > -1",
            "$site < 'South'",
            "$armed == TRUE",
        ],
        ["$level != 7", "$level < 7", "$ratio == 1"],
    ),
    "arithmetic": (
        [
            "$level + 1 == 8",
            "2 + 3 * 4 == 14",
            "(2 + 3) * 4 == 20",
            "10 - 3 - 2 == 5",
            "$ratio * 4 == 2",
            "$level < 1.0e1",
        ],
        ["$level * 2 == 15"],
    ),
    "logic": (
        ["$level == 7 and $armed", "$level == 0 or $armed", "TRUE or TRUE and FALSE", "not ($level == 0)"],
        ["$level == 7 and not $armed", "(TRUE or TRUE) and FALSE"],
    ),
    "substring": (["'Yard' ~ $site", "$quote == 'it\\'s'"], ["$site ~ 'Yard'", "'yard' ~ $site"]),
    "exist": (["exist $level", "not exist $absent", "exist $.filterable_data(site)"], ["exist $absent"]),
    "missing_field": (
        ["$level == 7 or $absent == 1"],
        ["$absent == 1", "$absent != 1", "not ($absent == 1)"],
    ),
    "mismatched_types": ([], ["$site > 3", "$site + 1 == 2"]),
    "sequences": (
        ["20 in $codes", "$codes._length == 3", "$codes[1] == 20"],
        ["21 in $codes", "$codes[3] == 0"],
    ),
    "enums": (["$severity == MAJOR", "$severity != MINOR"], ["$severity == CRITICAL"]),
    "structs": (
        [
            "$.remainder_of_body.source == 'pump-7'",
            "$.remainder_of_body.position.azimuth > 180",
            "$.remainder_of_body.2.2 == 12",
            "'wet' in $.remainder_of_body.tags",
            "$.remainder_of_body.extras(shift) == 'night'",
            "$.remainder_of_body.serial > 0",
        ],
        ["$.remainder_of_body.position.antenna == 13"],
    ),
    "unions": (
        ["$.remainder_of_body.reading._d == 2", "$.remainder_of_body.reading.(2) == 'overheated'"],
        ["default $.remainder_of_body.reading._d", "$.remainder_of_body.reading.(1) == 5"],
    ),
    "type_names": (
        [
            "$.remainder_of_body._type_id == 'Alarm'",
            "$.remainder_of_body._repos_id == 'IDL:Payloads/Alarm:1.0'",
        ],
        ["$.remainder_of_body._type_id == 'Position'"],
    ),
}


@pytest.mark.parametrize("group", CASES)
def test_constraint_language(channel, group):
    holding, failing = CASES[group]
    results = {text: new_filter(channel, text).match_structured(SUBJECT) for text in holding + failing}
    assert results == {text: text in holding for text in results}


@pytest.mark.parametrize(
    ("kind", "matches"),
    [
        (("Plant", "Alarm"), True),
        (("*", "*"), True),
        (("", ""), True),
        (("*", "%ALL"), True),
        (("Plant", "*"), True),
        (("Pl*", "*arm"), True),
        (("Plant", "Other"), False),
        (("Other", "*"), False),
    ],
    ids=str,
)
def test_event_types(channel, kind, matches):
    assert new_filter(channel, constraint("TRUE", kind)).match_structured(SUBJECT) == matches


def test_constraints_on_a_plain_any(channel):
    assert new_filter(channel, "$ > 3").match(to_any(4))
    assert not new_filter(channel, "$ > 3").match(to_any(3))
    assert new_filter(channel, "$.position.antenna == 12").match(CORBA.Any(P._tc_Alarm, ALARM))


@pytest.mark.parametrize("grammar", ["EXTENDED_TCL", "ETCL", "TCL"])
def test_grammar_names(channel, grammar):
    created = channel.default_filter_factory.create_filter(grammar)
    created.add_constraints([constraint("$level == 7")])
    assert created.match_structured(SUBJECT)


def test_an_unknown_grammar_is_refused(channel):
    with pytest.raises(Filter.InvalidGrammar):
        channel.default_filter_factory.create_filter("SQL92")


def test_a_bad_constraint_spoils_the_whole_call(channel):
    created = new_filter(channel)
    with pytest.raises(Filter.InvalidConstraint) as refusal:
        created.add_constraints([constraint("TRUE"), constraint("$level == == 7")])
    assert refusal.value.constr.constraint_expr == "$level == == 7"
    assert created.get_all_constraints() == []


def test_constraints_can_be_read_changed_and_removed(channel):
    created = new_filter(channel)
    first, second = created.add_constraints([constraint("$level == 1"), constraint("$level == 2")])
    created.modify_constraints(
        [first.constraint_id], [Filter.ConstraintInfo(constraint("$level == 7"), second.constraint_id)]
    )
    assert [info.constraint_expression.constraint_expr for info in created.get_all_constraints()] == [
        "$level == 7"
    ]
    assert created.match_structured(SUBJECT)
    with pytest.raises(Filter.ConstraintNotFound):
        created.get_constraints([first.constraint_id])
    created.remove_all_constraints()
    assert not created.match_structured(SUBJECT)


def test_a_constraint_that_is_both_deleted_and_modified_is_replaced(channel):
    created = new_filter(channel)
    ids = [info.constraint_id for info in created.add_constraints([constraint("$level == 1")] * 2)]
    created.modify_constraints(ids, [Filter.ConstraintInfo(constraint("$level == 7"), ids[1])])
    (left,) = created.get_all_constraints()
    assert (left.constraint_id, left.constraint_expression.constraint_expr) == (ids[1], "$level == 7")
    assert created.match_structured(SUBJECT)


def test_filters_and_constraints_on_one_object_are_alternatives(channel):
    consumer = push_consumer(
        channel, filters=[new_filter(channel, "$n == 1", "$n == 2"), new_filter(channel, "$n == 4")]
    )
    push_supplier(channel).send(*numbered(6))
    assert consumer.settle(3) == [1, 2, 4]


@pytest.mark.parametrize(
    ("operator", "passed"), [(Admin.AND_OP, [2, 3]), (Admin.OR_OP, [0, 1, 2, 3, 4])], ids=str
)
def test_admin_and_proxy_filters_combine(channel, operator, passed):
    admin, _ = channel.new_for_consumers(operator)
    admin.add_filter(new_filter(channel, "$n < 4"))
    consumer = push_consumer(admin, filters=[new_filter(channel, "$n > 1 and $n < 5")])
    push_supplier(channel).send(*numbered(6))
    assert consumer.settle(len(passed)) == passed


def test_a_supplier_side_filter_acts_for_all_consumers(channel):
    admin, _ = channel.new_for_suppliers(Admin.AND_OP)
    consumer = push_consumer(channel)
    push_supplier(admin, filters=[new_filter(channel, "$n > 3")]).send(*numbered(6))
    assert consumer.settle(2) == [4, 5]


def test_each_event_of_a_batch_is_filtered_alone(channel):
    consumer = push_consumer(channel, SEQUENCE, [new_filter(channel, "$n > 3")], MaximumBatchSize=1)
    push_supplier(channel, SEQUENCE).send(*numbered(6))
    assert consumer.settle(2) == [4, 5]


def test_plain_anys_are_filtered_in_the_channel(channel):
    consumer = push_consumer(channel, ANY, [new_filter(channel, "$ > 3")])
    push_supplier(channel, ANY).send(*range(6))
    assert consumer.settle(2) == [4, 5]


def test_a_change_to_a_filter_acts_at_once(channel):
    shared = new_filter(channel, "$n == 0")
    consumer, supplier = push_consumer(channel, filters=[shared]), push_supplier(channel)
    supplier.send(*numbered(3))
    assert consumer.settle(1) == [0]
    shared.add_constraints([constraint("$n == 2")])
    supplier.send(*numbered(3))
    assert consumer.settle(3) == [0, 0, 2]
    consumer.proxy.remove_all_filters()
    supplier.send(*numbered(3))
    assert consumer.settle(6) == [0, 0, 2, 0, 1, 2]


def test_filters_can_be_listed_and_removed(channel):
    proxy, added = push_consumer(channel).proxy, new_filter(channel, "TRUE")
    filter_id = proxy.add_filter(added)
    assert proxy.get_all_filters() == [filter_id]
    assert proxy.get_filter(filter_id)._is_equivalent(added)
    proxy.remove_filter(filter_id)
    with pytest.raises(Filter.FilterNotFound):
        proxy.get_filter(filter_id)


@pytest.mark.parametrize("filtered", ["admin", "proxy"])
def test_under_or_an_unfiltered_side_lets_everything_through(channel, filtered):
    admin, _ = channel.new_for_consumers(Admin.OR_OP)
    consumer = push_consumer(admin)
    {"admin": admin, "proxy": consumer.proxy}[filtered].add_filter(new_filter(channel, "$n == 1"))
    push_supplier(channel).send(*numbered(3))
    assert consumer.take(3) == [0, 1, 2]


@pytest.mark.parametrize(("operator", "passed"), [(Admin.AND_OP, [2]), (Admin.OR_OP, [1, 2, 3])], ids=str)
def test_the_supplier_side_has_its_own_operator(channel, operator, passed):
    admin, _ = channel.new_for_suppliers(operator)
    admin.add_filter(new_filter(channel, "$n == 1 or $n == 2"))
    consumer = push_consumer(channel)
    push_supplier(admin, filters=[new_filter(channel, "$n == 2 or $n == 3")]).send(*numbered(5))
    assert consumer.settle(len(passed)) == passed


def test_an_empty_filter_passes_nothing_and_an_empty_type_list_everything(channel):
    blocked = push_consumer(channel, filters=[new_filter(channel)])
    served = push_consumer(channel, filters=[new_filter(channel, Filter.ConstraintExp([], ""))])
    push_supplier(channel).send(1)
    assert (served.take(1), blocked.settle()) == ([1], [])


def test_an_aborted_constraint_leaves_the_others_to_match(channel):
    assert new_filter(channel, "$absent == 1", "$level == 7").match_structured(SUBJECT)


def test_a_filter_outlives_its_holder_and_may_serve_another_channel(service, channel):
    shared, other = new_filter(channel, "$n == 1"), service.channel()
    push_consumer(channel, filters=[shared]).proxy.disconnect_structured_push_supplier()
    consumer = push_consumer(other, filters=[shared])
    channel.destroy()
    push_supplier(other).send(*numbered(3))
    assert consumer.settle(1) == [1]


def test_a_destroyed_filter_matches_nothing(channel):
    passing = new_filter(channel, "TRUE")
    consumer = push_consumer(channel, filters=[passing, new_filter(channel, "$n == 1")])
    passing.destroy()
    push_supplier(channel).send(*numbered(3))
    assert consumer.settle(1) == [1]
    with pytest.raises(CORBA.OBJECT_NOT_EXIST):
        passing.get_all_constraints()


def test_a_nil_filter_is_refused(channel):
    with pytest.raises(CORBA.BAD_PARAM):
        channel.default_consumer_admin.add_filter(None)


def test_constraints_come_back_as_given_and_in_the_order_asked(channel):
    texts = ["  $a==1\n", "$b == 'é'", ""]
    created = new_filter(channel)
    ids = [info.constraint_id for info in created.add_constraints([constraint(text) for text in texts])]

    def listed(infos):
        return [info.constraint_expression.constraint_expr for info in infos]

    assert listed(created.get_all_constraints()) == texts
    assert listed(created.get_constraints(ids[::-1])) == texts[::-1]
    assert created.constraint_grammar == "EXTENDED_TCL"


def test_a_refused_modification_changes_nothing(channel):
    created = new_filter(channel)
    first, second = (info.constraint_id for info in created.add_constraints([constraint("TRUE")] * 2))
    with pytest.raises(Filter.InvalidConstraint):
        created.modify_constraints([first], [Filter.ConstraintInfo(constraint("=="), second)])
    with pytest.raises(Filter.ConstraintNotFound) as refusal:
        created.modify_constraints([first, 999], [])
    assert refusal.value.id == 999
    assert [info.constraint_id for info in created.get_all_constraints()] == [first, second]


def test_a_syntax_error_is_logged_with_its_position(service, channel):
    with pytest.raises(Filter.InvalidConstraint):
        new_filter(channel, "$level == == 7")
    assert eventually(lambda: "at character 11" in service.log()), service.log()


def test_thousands_of_terms_and_hundreds_of_types(channel):
    terms = " or ".join(f"$n == {n}" for n in range(2, 10_000, 2))
    types = [("Test", f"Type{n}") for n in range(500)] + [("Test", "Tick")]
    consumer = push_consumer(channel, filters=[new_filter(channel, constraint(terms, *types))])
    push_supplier(channel).send(*numbered(5), event(9, ("Test", "Other"), n=2))
    assert consumer.settle(2) == [2, 4]


@pytest.mark.parametrize(
    "opening", ["(", "not (", "-", " " * 20], ids=["brackets", "nots", "signs", "length"]
)
def test_an_excessive_constraint_is_invalid(channel, opening):
    with pytest.raises(Filter.InvalidConstraint):
        new_filter(channel, opening * 100_000 + "TRUE" + ")" * (100_000 * opening.count("(")))


def test_match_typed_sees_the_property_list(channel):
    created = new_filter(channel, constraint("$operation == 'alarm' and $(level) > 2", ("", "%TYPED")))
    assert created.match_typed(properties(operation="alarm", level=3))
    assert not created.match_typed(properties(operation="alarm", level=2))


def test_a_structured_event_in_an_any_is_filtered_as_structured(channel):
    consumer = push_consumer(channel, filters=[new_filter(channel, constraint("$n == 1", ("Test", "Tick")))])
    push_supplier(channel, ANY).send(*[CORBA.Any(CN._tc_StructuredEvent, one) for one in numbered(3)])
    assert consumer.settle(1) == [1]


def test_an_edit_does_not_reach_events_that_are_queued(channel):
    edited = new_filter(channel, "TRUE")
    consumer = pull_consumer(channel, filters=[edited])
    push_supplier(channel).send(1)
    edited.remove_all_constraints()
    assert consumer.take(1) == [1]
