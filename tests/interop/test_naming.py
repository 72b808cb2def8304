"""The built-in Naming Service. What CosNaming prescribes is asked of omniNames as well."""

import CosNaming
import pytest
from omniORB import CORBA

from clients import ORB, Skeleton
from sites import names_in, naming_at, same

Context = CosNaming.NamingContext
BARE = "naming = { factory = [], monitor = [] }"
SOMETHING, OTHER = (Skeleton.NotifyPublish()._this() for _ in range(2))


@pytest.fixture(params=["cosnotify", "omniNames"])
def root(request, site):
    if request.param == "omniNames":
        return request.getfixturevalue("omni_names").root
    return naming_at(site.serve(BARE).port)


def test_names_are_bound_rebound_and_unbound(root):
    name = root.to_name("plant/a\\/b.kind")
    plant = root.bind_new_context(name[:1])
    root.bind(name, SOMETHING)
    with pytest.raises(Context.AlreadyBound):
        root.bind(name, OTHER)
    with pytest.raises(Context.AlreadyBound):
        root.bind_new_context(name[:1])
    assert same(plant.resolve(name[1:]), SOMETHING)
    root.rebind(name, OTHER)
    assert same(root.resolve_str("plant/a\\/b.kind"), OTHER)
    with pytest.raises(Context.NotEmpty):
        plant.destroy()
    root.unbind(name)
    plant.destroy()
    assert plant._non_existent()


def test_a_failed_lookup_says_where_and_why(root):
    root.bind_context(root.to_name("a"), root.new_context())
    root.bind(root.to_name("a/leaf"), SOMETHING)
    for text, why, rest in [
        ("a/b/c", Context.missing_node, "b/c"),
        ("a/leaf/c", Context.not_context, "leaf/c"),
    ]:
        with pytest.raises(Context.NotFound) as failure:
            root.resolve_str(text)
        assert (failure.value.why, root.to_string(failure.value.rest_of_name)) == (why, rest)
    with pytest.raises(Context.NotFound):
        root.unbind(root.to_name("a/b"))
    with pytest.raises(Context.InvalidName):
        root.resolve([])


def test_an_iterator_gives_the_rest_once(root):
    for number in range(6):
        root.bind(root.to_name(f"n{number}"), SOMETHING)
    root.bind_new_context(root.to_name("z"))
    first, rest = root.list(2)
    bindings = [*first, rest.next_one()[1], *rest.next_n(3)[1], *rest.next_n(3)[1]]
    assert [(one.binding_name[0].id, one.binding_type) for one in bindings] == [
        *((f"n{number}", CosNaming.nobject) for number in range(6)),
        ("z", CosNaming.ncontext),
    ]
    assert not rest.next_one()[0] and rest.next_n(1) == (False, [])
    rest.destroy()
    assert rest._non_existent()


def test_names_convert_to_text_and_urls(root):
    assert [(one.id, one.kind) for one in root.to_name("a.b/./.k")] == [("a", "b"), ("", ""), ("", "k")]
    assert root.to_url(":host:1", "a b/c.d") == "corbaname::host:1#a%20b/c.d"
    with pytest.raises(Context.InvalidName):
        root.to_name("a//b")
    with pytest.raises(CosNaming.NamingContextExt.InvalidAddress):
        root.to_url("", "a")


def test_nameclt_works_and_what_it_binds_survives_a_crash(site):
    service = site.serve("[channels.alarms]")

    def nameclt(command):
        result = site.run(f"nameclt -ORBInitRef NameService=corbaname::127.0.0.1:{service.port} {command}")
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    something = ORB.object_to_string(SOMETHING)
    for command in [
        "bind_new_context plant",
        f"bind plant/pump.device {something}",
        f"bind gone {something}",
    ]:
        nameclt(command)
    nameclt("unbind gone")
    service.restart()
    assert {"alarms", "plant/", "NotifyEventChannelFactory"} <= set(nameclt("list"))
    assert "gone" not in nameclt("list") and nameclt("list plant") == ["pump.device"]
    assert nameclt("resolve plant/pump.device") == [something]
    assert nameclt("resolve alarms") == [ORB.object_to_string(service.factory.get_event_channel(0))]
    nameclt("unbind plant/pump.device")
    nameclt("remove_context plant")
    assert "plant/" not in nameclt("list")


def test_another_servers_context_is_handed_to_the_client(site, omni_names):
    root = naming_at(site.serve(BARE).port)
    omni_names.root.bind(root.to_name("leaf"), SOMETHING)
    root.bind_context(root.to_name("far"), omni_names.root)
    with pytest.raises(Context.CannotProceed) as failure:
        root.resolve_str("far/leaf")
    assert same(failure.value.cxt.resolve(failure.value.rest_of_name), SOMETHING)


def test_only_an_administrator_changes_names(site):
    root = naming_at(site.serve('services.iiop.anonymous = [{ rights = ["publish", "subscribe"] }]').port)
    assert "NotificationService" in names_in(root)
    for change in [lambda: root.rebind(root.to_name("NotificationService"), OTHER), root.new_context]:
        with pytest.raises(CORBA.NO_PERMISSION):
            change()


def test_it_can_be_turned_off(site):
    with pytest.raises(CORBA.OBJECT_NOT_EXIST):
        naming_at(site.serve("naming.serve = false").port)
