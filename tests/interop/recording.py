"""Runs an interface's checks across a crash, and fails unless they then call each of its operations.

A check is a generator. It gets its objects from `new` and sets their state, yields while the service
is killed and started again, and goes on with the same references.
"""

import omniORB

CHECKS = []


def checks(*interfaces):
    """Applies a check to these interfaces, and to all that inherit from one."""

    def register(check):
        CHECKS.append((interfaces, check))
        return check

    return register


def name_of(interface):
    return interface._NP_RepositoryId.split("/", 1)[1].removesuffix(":1.0").replace("/", ".")


def operations_of(interface):
    """By their names on the wire, with attributes and all that is inherited."""
    return set(omniORB.skeletonMapping[interface._NP_RepositoryId]._omni_op_d)


def left_out(tested, *modules):
    """The modules' interfaces that are neither tested nor a base of one that is."""
    named = [vars(module)[name] for module in modules for name in vars(module) if not name.startswith("_")]
    interfaces = [one for one in named if getattr(one, "_NP_RepositoryId", None) in omniORB.skeletonMapping]
    assert interfaces
    return [name_of(one) for one in interfaces if not any(issubclass(other, one) for other in tested)]


class Recorded:
    """A reference that notes each call that returns. `facts` tell the checks what to expect of it."""

    def __init__(self, interface, called, reference, **facts):
        vars(self).update(facts, reference=reference._narrow(interface), _called=called)

    def _call(self, operation, *arguments):
        result = getattr(self.reference, operation)(*arguments)
        self._called.add(operation)
        return result

    def __getattr__(self, name):
        if hasattr(self.reference, f"_get_{name}"):
            return self._call(f"_get_{name}")
        return lambda *arguments: self._call(name, *arguments)

    def __setattr__(self, name, value):
        self._call(f"_set_{name}", value)


def exercise(service, interface, make, survives=True):
    """`make` gives a `reference` and its facts. Only what cannot survive may be made after the restart."""
    called, restarted = set(), False

    def new(**options):
        assert not (restarted and survives), "a check must get its references before the restart"
        return Recorded(interface, called, **make(service, **options))

    running = [check(new) for bases, check in CHECKS if issubclass(interface, bases)]
    for check in running:
        next(check)
    service.crash_and_restart()
    restarted = True
    called.clear()
    for check in running:
        assert list(check) == []
    assert sorted(operations_of(interface) - called) == [], "these were not called after the restart"
