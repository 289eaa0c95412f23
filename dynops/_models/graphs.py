"""The places in a meta graph that hold nodes, and which of the nodes each loader can reach."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dynops._schema import kernels, records, registry

_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "table_initializer")
_TRAIN_OP = "__saved_model_train_op"


class Body(NamedTuple):
    """A meta graph's top level, or one of its library's functions."""

    function: Any  # a FunctionDef; None at the top level
    nodes: dict[str, Any]

    @property
    def name(self) -> str:
        return self.function.signature.name if self.function else ""


Reach = dict[tuple[str, str], set[bool]]
"""By the names of body and node: whether the node is reached under XLA, outside it, or both."""


def bodies(graph: Any) -> dict[str, Body]:
    """By name, which is empty for the top level."""
    found = [(None, graph.node), *((function, function.node_def) for function in graph.library.function)]
    return {body.name: body for body in (Body(f, {node.name: node for node in nodes}) for f, nodes in found)}


def source(tensor: str) -> str:
    """The name of the node that an input comes from."""
    return tensor.lstrip("^").partition(":")[0]


def called(node: Any) -> Iterator[Any]:
    """The NameAttrLists by which a node's attrs name functions."""
    for value in node.attr.values():
        kind = value.WhichOneof("value")
        if kind == "func":
            yield value.func
        elif kind == "list":
            yield from value.list.func


def _is_compiled(holder: Any) -> bool:
    """Whether a node or a function is marked for XLA."""
    return "_XlaMustCompile" in holder.attr and bool(holder.attr["_XlaMustCompile"].b)


def _mark(function: Any, name: str) -> str:
    return function.attr[name].s.decode(errors="replace") if name in function.attr else ""


def tensor_names(info: Any) -> Iterator[str]:
    """Of a signature's input or output, which may be sparse or composite."""
    sparse = info.coo_sparse
    yield from filter(None, [info.name, sparse.indices_tensor_name, sparse.values_tensor_name])
    yield from filter(None, [sparse.dense_shape_tensor_name])
    for component in info.composite_tensor.components:
        yield from tensor_names(component)


def is_stateful(node: Any) -> bool:
    spec = registry.known(node.op)
    return spec is None or spec.is_stateful


class Walker:
    """Follows inputs and calls through one meta graph. Each walk visits a node at most twice."""

    def __init__(self, meta_graph: Any) -> None:
        self._meta_graph = meta_graph
        self.bodies = bodies(meta_graph.graph_def)
        self._variants = collections.defaultdict(list)
        for body in self.bodies.values():
            if body.function and (api := _mark(body.function, "api_implements")):
                self._variants[api].append(body.function)

    def signatures(self) -> dict[str, tuple[set[str], set[str]]]:
        """The nodes that each fetches, and those that it feeds."""

        def nodes(infos: Any) -> set[str]:
            return {source(name) for info in infos.values() for name in tensor_names(info)}

        found = self._meta_graph.signature_def.items()
        return {key: (nodes(one.outputs), nodes(one.inputs)) for key, one in found if key != _TRAIN_OP}

    def saved_functions(self) -> set[str]:
        objects = self._meta_graph.object_graph_def.nodes
        bare = (item.bare_concrete_function.concrete_function_name for item in objects)
        return {*(name for item in objects for name in item.function.concrete_functions), *filter(None, bare)}

    def set_up(self) -> set[str]:
        """The nodes that a loader runs: the restore op, and the init op where no signature names it."""
        collected = self._meta_graph.collection_def
        lists = (collected[key].node_list.value for key in _INIT_COLLECTIONS if key in collected)
        return set(map(source, [self._meta_graph.saver_def.restore_op_name, *next(lists, ())]))

    def reach(self, nodes: Iterable[str] = (), functions: Iterable[str] = (), fed: Iterable[str] = ()) -> Reach:
        """What running these top-level nodes and these functions takes, short of the nodes that are fed."""
        found: Reach = {}
        entered: set[tuple[str, bool]] = set()
        pending, stops = [("", name, False) for name in nodes], set(fed)

        def enter(name: str, compiled: bool) -> None:
            if name and name in self.bodies:
                body = self.bodies[self._selected(self.bodies[name].function).signature.name]
                compiled = compiled or _is_compiled(body.function)
                if (body.name, compiled) not in entered:
                    entered.add((body.name, compiled))
                    pending.extend((body.name, root, compiled) for root in _roots(body))

        for name in functions:
            enter(name, False)
        while pending:
            owner, name, compiled = pending.pop()
            body = self.bodies[owner]
            if (node := body.nodes.get(name)) is None or (not owner and name in stops):
                continue
            is_compiled = compiled or _is_compiled(node)
            if is_compiled not in (modes := found.setdefault((owner, name), set())):
                modes.add(is_compiled)
                pending.extend((owner, source(tensor), compiled) for tensor in node.input)
                for callee in (node.op, *_callees(body, node)):  # old graphs use a function's name as an op
                    enter(callee, is_compiled)
        return found

    def _selected(self, function: Any) -> Any:
        """Of the functions that implement one thing, the runtime calls the one for the device at hand."""
        variants = self._variants.get(_mark(function, "api_implements"), ())
        # A gradient's functions have the same mark, and other arguments.
        alike = (f for f in variants if len(f.signature.input_arg) == len(function.signature.input_arg))
        if _mark(function, "api_preferred_device") in ("", *kernels.local_devices()):
            return function
        return next((f for f in alike if _mark(f, "api_preferred_device") in kernels.local_devices()), function)


def _roots(body: Body) -> Iterator[str]:
    """What a call runs, whether or not its results are used."""
    yield from map(source, (*body.function.ret.values(), *body.function.control_ret.values()))
    yield from (name for name, node in body.nodes.items() if is_stateful(node))


def _callees(body: Body, node: Any) -> list[str]:
    """The functions that a node may call. Of branches chosen by device, only the one for this machine."""
    names = [function.name for function in called(node)]
    chooser = body.nodes.get(source(node.input[0])) if names and node.input else None
    if chooser is None or not (attr := records.of(chooser.op).models.device_names):
        return names
    devices = [name.decode(errors="replace") for name in chooser.attr[attr].list.s] if attr in chooser.attr else []
    return [name for name, device in zip(names, devices) if device in kernels.local_devices()] or names[-1:]
