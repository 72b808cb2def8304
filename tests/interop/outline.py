"""An omniidl back end that prints a line for each thing that a client compiles against."""

from omniidl import idlast, idltype

BASIC = {value: name[3:] for name, value in vars(idltype).items() if name.startswith("tk_")}


def spelled(kind):
    if isinstance(kind, idltype.Sequence):
        return f"sequence<{spelled(kind.seqType())}>"
    return "::".join(kind.scopedName()) if isinstance(kind, idltype.Declared) else BASIC[kind.kind()]


def names(declarations):
    return ", ".join("::".join(one.scopedName()) for one in declarations)


def lines(node):
    match node:
        case idlast.Module():
            for inner in node.definitions():
                yield from lines(inner)
        case idlast.Interface():
            yield f"interface {names([node])} {node.repoId()} ({names(node.inherits())})"
            for inner in node.contents():
                yield from (f"  {line}" for line in lines(inner))
        case idlast.Operation():
            direction = ["in", "out", "inout"]
            given = ", ".join(
                f"{direction[p.direction()]} {spelled(p.paramType())}" for p in node.parameters()
            )
            result = "oneway" if node.oneway() else spelled(node.returnType())
            yield f"{node.identifier()}({given}) -> {result} raises ({names(node.raises())})"
        case idlast.Forward():
            pass
        case idlast.Const():
            yield f"const {names([node])} = {node.value()!r}"
        case idlast.Typedef():
            for alias in node.declarators():
                yield f"typedef {alias.repoId()} = {spelled(node.aliasType())}"
        case idlast.Enum():
            yield f"enum {node.repoId()} ({names(node.enumerators())})"
        case idlast.Struct() | idlast.Exception():
            members = (
                f"{spelled(m.memberType())} {d.identifier()}" for m in node.members() for d in m.declarators()
            )
            yield f"{type(node).__name__.lower()} {node.repoId()} ({', '.join(members)})"
        case idlast.Union():
            arms = (
                f"{names(label.value() for label in arm.labels())}: "
                f"{spelled(arm.caseType())} {arm.declarator().identifier()}"
                for arm in node.cases()
            )
            yield f"union {node.repoId()} ({', '.join(arms)})"
        case _:
            raise NotImplementedError(f"cannot outline {node}")


def run(tree, _):
    for declaration in tree.declarations():
        if declaration.mainFile():
            print(*lines(declaration), sep="\n")
