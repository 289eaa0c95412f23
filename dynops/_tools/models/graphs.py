"""The places in a meta graph that hold nodes, and which of the nodes each loader can reach."""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core._tf import MetaGraphDef, NodeDef
from dynops._core.check.node import Node, stored_attrs
from dynops._core.schema import kernels, registry
from dynops._core.schema import spec as specs

MAIN_OP, LEGACY_INIT_OP = "saved_model_main_op", "legacy_init_op"
INIT_SIGNATURE, TRAIN_SIGNATURE = "__saved_model_init_op", "__saved_model_train_op"
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
ASSIGNS = ("Assign", "AssignVariableOp")
PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
ENTERS = ("Enter", "RefEnter")
SWITCHES = ("Switch", "RefSwitch")
IDENTITIES = ("Identity", "RefIdentity")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_ONLY = {mode: frozenset({mode}) for mode in (False, True)}  # a set for each node would keep the collector busy
_SMALL = 1024  # elements of a constant
_LONGEST = 10_000  # tensors of a list that are looked at; a damaged attr may ask for any number
_HOPS = 1000  # that are followed back from a tensor; a stored graph may have a cycle


class Body(NamedTuple):
    """A meta graph's top level, or one of its library's functions."""

    function: Any  # a FunctionDef; None at the top level
    nodes: dict[str, Any]

    @property
    def name(self) -> str:
        return self.function.signature.name if self.function else ""


Dims = tuple[int | None, ...] | None  # a shape, of which the rank may be unknown too
Reach = dict[tuple[str, str], frozenset[bool]]
"""By the names of body and node: whether the node is reached under XLA, outside it, or both."""


def bodies(graph: Any) -> dict[str, Body]:
    """By name, which is empty for the top level."""
    found = [(None, graph.node), *((function, function.node_def) for function in graph.library.function)]
    return {body.name: body for body in (Body(f, {node.name: node for node in nodes}) for f, nodes in found)}


def source(tensor: str) -> str:
    """The name of the node that an input comes from."""
    return tensor.lstrip("^").partition(":")[0]


def data_inputs(node: NodeDef) -> list[str]:
    return [tensor for tensor in node.input if not tensor.startswith("^")]


def readers(body: Body, with_controls: bool = False) -> dict[str, list[str]]:
    """For each node that has any, the nodes that read it, or also those that wait for it."""
    found: dict[str, list[str]] = {}
    for name, node in body.nodes.items():
        for tensor in node.input if with_controls else data_inputs(node):
            found.setdefault(source(tensor), []).append(name)
    return found


def position(body: Body, tensor: str) -> int:
    """That of a tensor among its node's flat outputs. In a function, it is named after its output argument."""
    name, *output = tensor.split(":")
    index = int(output[-1]) if output and output[-1].isdecimal() else 0
    node = body.nodes.get(name)
    if len(output) == 2 and node is not None and (spec := registry.known(node.op)) and len(spec.outputs) > 1:
        for arg in itertools.takewhile(lambda arg: arg.name != output[0], spec.outputs):
            with contextlib.suppress(KeyError):  # the lack of an attr is a fault of its own
                index += specs.length(arg, stored_attrs(spec, node.attr))
    return index


def recorded_shape(body: Body, tensor: str) -> Dims:
    name = source(tensor)
    holder = body.nodes.get(name)
    if holder is None and body.function:
        places = (at for at, arg in enumerate(body.function.signature.input_arg) if arg.name == name)
        holder = body.function.arg_attr.get(next(places, 0xFFFFFFFF))
    if holder is None or "_output_shapes" not in holder.attr:
        return None
    shapes = holder.attr["_output_shapes"].list.shape[position(body, tensor) :]
    if not shapes or shapes[0].unknown_rank:
        return None
    return tuple([dim.size if dim.size >= 0 else None for dim in shapes[0].dim])


def valid(node: NodeDef, spec: specs.Spec | None = None) -> Node | None:
    """The node with all its attrs, if it has them and as many inputs as they say."""
    spec = spec or registry.known(node.op)
    attrs = stored_attrs(spec, node.attr) if spec else {}
    if spec is None or attrs.keys() != spec.attrs.keys():
        return None
    return Node(spec, attrs) if len(data_inputs(node)) == sum(specs.length(arg, attrs) for arg in spec.inputs) else None


def flat_args(node: NodeDef, side: str) -> list[tuple[specs.Arg, tf.DType]]:
    """The argument and the dtype of each of a node's "inputs" or "outputs". Empty if that cannot be told."""
    spec = registry.known(node.op)
    with contextlib.suppress(KeyError):
        if spec is not None:
            attrs = stored_attrs(spec, node.attr, [name for name, a in spec.attrs.items() if a.kind in ("int", "type")])
            attrs |= {name: min(value, _LONGEST) for name, value in attrs.items() if type(value) is int}
            return [(arg, dtype) for arg in getattr(spec, side) for dtype in specs.flat_dtypes([arg], attrs)]
    return []


def strings(node: NodeDef) -> list[str]:
    """Those of a constant. A stored tensor leaves out repeats at its end."""
    if "value" not in node.attr or (tensor := node.attr["value"].tensor).dtype != tf.string:
        return []
    found = [text.decode(errors="replace") for text in tensor.string_val] or [""]
    count = min(tensor.tensor_shape.dim[0].size, 1_000_000) if len(tensor.tensor_shape.dim) == 1 else len(found)
    return (found + found[-1:] * (count - len(found)))[:count]


def small_constant(node: NodeDef) -> Any:
    """The array of a constant of a few numbers, or None."""
    if node.op != "Const" or "value" not in node.attr:
        return None
    tensor = node.attr["value"].tensor
    try:
        return tf.make_ndarray(tensor) if math.prod(dim.size for dim in tensor.tensor_shape.dim) <= _SMALL else None
    except (TypeError, ValueError):
        return None


def assets(meta_graph: MetaGraphDef) -> list[Any]:
    found = list(meta_graph.asset_file_def)
    if not found and "saved_model_assets" in meta_graph.collection_def:
        kind = type(tf.compat.v1.MetaGraphDef().asset_file_def.add())
        found = [kind.FromString(item.value) for item in meta_graph.collection_def["saved_model_assets"].any_list.value]
    return found


def closure(names: Iterable[str], next_to: Mapping[str, Iterable[str]], but: Collection[str] = ()) -> set[str]:
    """The names, and all that can be reached from them without passing through those in `but`."""
    found = set(pending := list(names))
    while pending:
        fresh = {name for name in next_to.get(pending.pop(), ()) if name not in found and name not in but}
        found |= fresh
        pending += fresh
    return found


def remove(items: Any, is_unwanted: Callable[[Any], Any]) -> None:
    """From a repeated field."""
    for at in reversed([at for at, item in enumerate(items) if is_unwanted(item)]):
        del items[at]


def called(node: NodeDef) -> Iterator[Any]:
    """The NameAttrLists by which a node's attrs name functions."""
    for value in node.attr.values():
        kind = value.WhichOneof("value")
        if kind == "func":
            yield value.func
        elif kind == "list":
            yield from value.list.func


def calls(node: NodeDef) -> list[str]:
    """The names of all functions that a node may call. Old graphs use one as an op."""
    return [node.op, *(function.name for function in called(node))]


def calls_by_function(library: Any) -> dict[str, set[str]]:
    return {f.signature.name: {name for node in f.node_def for name in calls(node)} for f in library.function}


def is_marked_for_xla(holder: Any) -> bool:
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


def is_stateful(node: NodeDef) -> bool:
    spec = registry.known(node.op)
    return spec is None or spec.is_stateful


class Walker:
    """Follows inputs and calls through one meta graph. Each walk visits a node at most twice."""

    def __init__(self, meta_graph: MetaGraphDef) -> None:
        self._meta_graph = meta_graph
        self.bodies = bodies(meta_graph.graph_def)
        self._variants = collections.defaultdict(list)
        self._users: dict[str, dict[str, list[str]]] = {}
        self._has_functions = functools.cache(_has_functions)
        self._places: dict[str, dict[str, int]] = {}
        for body in self.bodies.values():
            if body.function and (api := _mark(body.function, "api_implements")):
                self._variants[api].append(body.function)

    def signatures(self) -> dict[str, tuple[set[str], set[str]]]:
        """The nodes that each fetches, and those that it feeds."""

        def nodes(infos: Any) -> set[str]:
            return {source(name) for info in infos.values() for name in tensor_names(info)}

        found = self._meta_graph.signature_def.items()
        return {key: (nodes(one.outputs), nodes(one.inputs)) for key, one in found if key != TRAIN_SIGNATURE}

    def saved_functions(self) -> set[str]:
        objects = self._meta_graph.object_graph_def.nodes
        bare = (item.bare_concrete_function.concrete_function_name for item in objects)
        return {*(name for item in objects for name in item.function.concrete_functions), *filter(None, bare)}

    def collected(self, key: str) -> set[str]:
        collected = self._meta_graph.collection_def
        return set(map(source, collected[key].node_list.value)) if key in collected else set()

    def restore_op(self) -> set[str]:
        return {source(self._meta_graph.saver_def.restore_op_name)}

    def init_op(self) -> set[str]:
        named = self.signatures().get(INIT_SIGNATURE, (set(),))[0]
        return named or self.collected(MAIN_OP) or self.collected(LEGACY_INIT_OP)

    def table_initializers(self) -> set[str]:
        return self.collected("table_initializer")

    def set_up(self) -> set[str]:
        """The nodes that some loader runs."""
        return self.restore_op() | (self.init_op() or self.table_initializers())

    @functools.cached_property
    def callers(self) -> dict[str, list[tuple[Body, Any]]]:
        """By function: the nodes that call just that one, with its arguments for their inputs."""
        found = collections.defaultdict(list)
        for body in self.bodies.values():
            for node in body.nodes.values():
                if node.op in _CALLS and "f" in node.attr:
                    found[node.attr["f"].func.name].append((body, node))
        return found

    def unchanged(self, body: Body, tensor: str) -> str:
        """The first tensor of a body that has the same value."""
        for _ in range(_HOPS):
            node = body.nodes.get(source(tensor))
            if node is None or not (node.input and node.op in IDENTITIES):
                break
            tensor = node.input[0]
        return tensor

    def origin(self, body: Body, tensor: str) -> tuple[Body, Any]:
        """The node that makes a tensor, or None. An argument is followed to its function's first call."""
        for _ in range(_HOPS):
            name = source(self.unchanged(body, tensor))
            if name in body.nodes or not (body.function and (calls := self.callers.get(body.name))):
                return body, body.nodes.get(name)
            at = self._arguments(body.name).get(name)
            body, call = next((one for one in calls if not one[0].function), calls[0])
            if at is None or at >= len(call.input):
                break
            tensor = call.input[at]
        return body, None

    def _arguments(self, function: str) -> dict[str, int]:
        if function not in self._places:
            arguments = self.bodies[function].function.signature.input_arg
            self._places[function] = {arg.name: at for at, arg in enumerate(arguments)}
        return self._places[function]

    def users(self, body: Body, name: str) -> Iterator[tuple[Body, Any, bool]]:
        """The nodes that read a node's outputs, and whether each is only a call of the function that returns one."""
        if body.name not in self._users:
            self._users[body.name] = readers(body)
        yield from ((body, body.nodes[reader], False) for reader in self._users[body.name].get(name, ()))
        if body.function and name in map(source, body.function.ret.values()):
            yield from ((*call, True) for call in self.callers.get(body.name, ()))

    def read_outputs(self, body: Body, name: str) -> list[str]:
        """Those of a node's outputs that another node reads, or that its function returns."""
        tensors = [tensor for where, user, _ in self.users(body, name) if where is body for tensor in data_inputs(user)]
        tensors += body.function.ret.values() if body.function else []
        return [tensor for tensor in tensors if source(tensor) == name]

    def reach(self, nodes: Iterable[str] = (), functions: Iterable[str] = (), fed: Iterable[str] = ()) -> Reach:
        """What running these top-level nodes and these functions takes, short of the nodes that are fed."""
        found: Reach = {}
        entered: set[tuple[str, bool]] = set()
        pending, stops = [("", name, False) for name in nodes], set(fed)
        has_functions = self._has_functions

        def enter(name: str, compiled: bool) -> None:
            if name and name in self.bodies:
                body = self.bodies[self._selected(self.bodies[name].function).signature.name]
                compiled = compiled or is_marked_for_xla(body.function)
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
            is_compiled = compiled or is_marked_for_xla(node)
            if is_compiled not in (modes := found.get((owner, name), ())):
                found[owner, name] = _ONLY[is_compiled].union(modes) if modes else _ONLY[is_compiled]
                pending.extend((owner, source(t), compiled) for t in node.input)
                if has_functions(node.op):
                    for callee in (node.op, *_callees(body, node)):  # old graphs use a function's name as an op
                        enter(callee, is_compiled)
        return found

    def for_other_devices(self) -> set[str]:
        """The functions that a CPU never calls, since it has its own for the job. Keras 2's RNNs have such pairs."""
        alternatives = {
            function.signature.name
            for variants in self._variants.values()
            if any(_mark(function, "api_preferred_device") == "CPU" for function in variants)
            for function in variants
            if _mark(function, "api_preferred_device") not in ("", "CPU")
        }
        anywhere, on_cpu = {}, {}
        for name, body in self.bodies.items() if len(self.bodies) > 1 else ():
            callers = [node for node in body.nodes.values() if self._has_functions(node.op)]
            anywhere[name] = {callee for node in callers for callee in calls(node)}
            on_cpu[name] = {
                callee for node in callers for callee in (node.op, *_callees(body, node, {"CPU"}))
            } - alternatives
        others = closure(alternatives.union(*(anywhere[name] - on_cpu[name] for name in anywhere)), anywhere)
        return others - closure(self.bodies.keys() - others, on_cpu)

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


def _has_functions(op: str) -> bool:
    """An op that is not known may be a function itself."""
    spec = registry.known(op)
    return spec is None or any(attr.kind == "func" for attr in spec.attrs.values())


def _callees(body: Body, node: NodeDef, present: Collection[str] = ()) -> list[str]:
    """The functions that a node may call. Of branches chosen by device, the one for those present or else here."""
    names = [function.name for function in called(node)]
    chooser = body.nodes.get(source(node.input[0])) if names and node.input else None
    if chooser is None or chooser.op != "DeviceIndex":
        return names
    listed = chooser.attr["device_names"].list.s if "device_names" in chooser.attr else ()
    present = present or kernels.local_devices()
    return [name for name, device in zip(names, listed) if device.decode(errors="replace") in present] or names[-1:]
