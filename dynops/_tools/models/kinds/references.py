"""Nodes that want a reference to a variable and get a value, as when a graph that assigns has been frozen.

The repair does the same arithmetic on values, so each node sees only the writes that lie between the frozen variable
and its own input. That is what the first run of the source gave, unless a value that counts could see another write.
"""

import collections
import functools
from collections.abc import Callable, Iterator

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core.schema import registry
from dynops._repairs.fallbacks import instead
from dynops._tools.models import dropping, graphs
from dynops._tools.models.faults import EXPORT, IMPORT, Fault, Repair, replacing
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Renaming, Rewriter

_WHAT = (
    "It wants a reference to a variable (such as float_ref), but gets a value: the graph was frozen with its updates "
    "in it, as those of batch norm."
)
_FORWARDS = {f"Ref{op}": op for op in ("Switch", "Merge", "Enter", "Exit", "NextIteration", "Identity")}
_ONLY_READS = ("IsVariableInitialized", *_FORWARDS)
# Their results share the memory of their first input, so they show a write that is made in place later.
_VIEWS = {*_FORWARDS.values(), "StopGradient", "Reshape", "Squeeze", "ExpandDims"}


def _assign(rewriter: Rewriter, fault: Fault) -> None:
    """It gives its value. It still waits for the variable, and runs only in the branch that has that."""
    node = fault.node
    (variable, value, *controls), dtype = node.input, node.attr["T"].type
    if fault.body.nodes[graphs.source(variable)].op in graphs.SWITCHES:
        node.input[:] = [value, variable, *controls]
        node.attr["T"].CopyFrom(_tf.AttrValue(list={"type": [dtype, dtype]}))
        rewriter.replace(fault.body, node, Renaming("IdentityN"))
    else:
        node.input[:] = [value, *dict.fromkeys([*controls, f"^{graphs.source(variable)}"])]
        rewriter.replace(fault.body, node, Renaming("Identity"))


def _scattering(op: str, scatter: Callable[..., tf.Tensor]) -> Repair | None:
    def function(ref: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
        if "Nd" in op:
            return scatter(ref, indices, updates)
        updates = tf.broadcast_to(updates, tf.concat([tf.shape(indices), tf.shape(ref)[1:]], 0))  # it may be a scalar
        return scatter(ref, indices[..., tf.newaxis], updates)

    return replacing(instead(op, function))


_RENAMED = {"AssignAdd": "AddV2", "AssignSub": "Sub", "CountUpTo": "Identity", **_FORWARDS}
_REPAIRS: dict[str, Repair | None] = {
    **{op: replacing(Renaming(other)) for op, other in _RENAMED.items()},
    "Assign": _assign,
    "StridedSliceAssign": replacing(Renaming("TensorStridedSliceUpdate")),
    "IsVariableInitialized": replacing(instead("IsVariableInitialized", lambda ref: tf.constant(True))),
    **{op: _scattering(op, tf.tensor_scatter_nd_update) for op in ("ScatterUpdate", "ScatterNdUpdate")},
    **{op: _scattering(op, tf.tensor_scatter_nd_add) for op in ("ScatterAdd", "ScatterNdAdd")},
    **{op: _scattering(op, tf.tensor_scatter_nd_sub) for op in ("ScatterSub", "ScatterNdSub")},
    **{op: _scattering(op, tf.tensor_scatter_nd_min) for op in ("ScatterMin", "ScatterNdMin")},
    **{op: _scattering(op, tf.tensor_scatter_nd_max) for op in ("ScatterMax", "ScatterNdMax")},
}


def find(graph: ModelGraph) -> Iterator[Fault]:
    by_variable, order = _faulty_by_variable(graph), _Order(graph)
    doubts = {variable: order.doubt(variable, faulty) for variable, faulty in by_variable.items()}
    reasons: dict[str, str] = {}
    for variable, faulty in by_variable.items():
        reasons |= {name: reasons.get(name) or doubts[variable] for name in faulty}
    for name, doubt in reasons.items():
        node = graph.top.nodes[name]
        repair = None if doubt or graphs.valid(node) is None else _REPAIRS.get(node.op)
        way = "A repair keeps what it returns, and it then updates nothing." if repair else f"{EXPORT}, for inference."
        fault = Fault(node.op, "reference input", " ".join(filter(None, [_WHAT, doubt, way])), IMPORT, repair)
        yield dropping.if_possible(graph, graph.at(fault, graph.top, node))


def _are_refs(node: _tf.NodeDef, side: str) -> list[bool]:
    return [arg.is_ref for arg, _ in graphs.flat_args(node, side)]


def _faulty_by_variable(graph: ModelGraph) -> dict[str, set[str]]:
    """By the node that gives a value in a variable's place: those that take it for a reference, directly or not."""
    top, variables, users = graph.top, set(), collections.defaultdict(list)
    takers = [op for op in graph.by_op if (spec := registry.known(op)) and any(arg.is_ref for arg in spec.inputs)]
    for node in (node for body, node in graph.nodes(takers) if body is top):
        for tensor in (tensor for tensor, is_ref in zip(node.input, _are_refs(node, "inputs")) if is_ref):
            users[name := graphs.source(tensor)].append(node.name)
            given = _are_refs(top.nodes[name], "outputs") if name in top.nodes else []
            if given[graphs.position(top, tensor) :][:1] == [False]:
                variables.add(name)
    return {variable: graphs.closure(users[variable], users) for variable in sorted(variables)}


class _Order:
    """Which nodes of the top level run after which, and whose values count."""

    def __init__(self, graph: ModelGraph) -> None:
        self._graph, self._nodes = graph, graph.top.nodes

    @functools.cached_property
    def _readers(self) -> dict[str, list[str]]:
        return graphs.readers(self._graph.top)

    @functools.cached_property
    def _followers(self) -> dict[str, list[str]]:
        return graphs.readers(self._graph.top, with_controls=True)

    @functools.cached_property
    def _counting(self) -> set[str]:
        """The nodes whose values reach an output or a node with effects. Others are only waited for."""
        ends = (name for name, node in self._nodes.items() if name not in self._followers or graphs.is_stateful(node))
        reads = {name: [*map(graphs.source, graphs.data_inputs(node))] for name, node in self._nodes.items()}
        return graphs.closure([*ends, *self._graph.named_outputs], reads)

    def doubt(self, variable: str, faulty: set[str]) -> str:
        """Why values in place of this variable could change a result, as a sentence; or ""."""
        writes = sorted(name for name in faulty if self._nodes[name].op not in _ONLY_READS)
        if any(("", write) in reach for reach in self._graph.loading.values() for write in writes):
            return f"Loading the model writes to {_text.brief(variable)}, which a constant cannot show."
        shows = self._showing(variable, faulty)
        uses = [
            (source, reader) for source in shows for reader in self._readers.get(source, ()) if reader in self._counting
        ]
        in_loop = graphs.closure([name for name in shows if self._nodes[name].op in graphs.ENTERS], shows)
        for write in writes:
            seeing = graphs.closure([write], shows)
            for source, reader in uses:
                is_blind = source not in seeing and reader != write and write not in graphs.closure([reader], shows)
                is_rival = is_blind and reader in writes and write in self._counting
                is_repeated = write in in_loop and (
                    reader in in_loop or source in in_loop or self._follows(reader, write)
                )
                if is_rival or is_repeated or (is_blind and self._follows(reader, write)):
                    return (
                        f"{_text.brief(reader)} depends on what {_text.brief(write)} writes, which a repair would lose."
                    )
        return ""

    def _showing(self, variable: str, faulty: set[str]) -> dict[str, list[str]]:
        """The nodes whose results are the variable's memory, each with those of them that take it from that node."""
        found: dict[str, list[str]] = {}
        pending = [self._origin(variable)]
        while pending:
            if (name := pending.pop()) not in found:
                readers = (self._nodes[reader] for reader in self._readers.get(name, ()))
                found[name] = [reader.name for reader in readers if self._passes_on(reader, name, faulty)]
                pending += found[name]
        return found

    def _origin(self, variable: str) -> str:
        return graphs.source(self._graph.walker.unchanged(self._graph.top, variable))

    def _passes_on(self, node: _tf.NodeDef, source: str, faulty: set[str]) -> bool:
        if node.op in ("Merge", "RefMerge"):
            return True
        is_first = graphs.source(node.input[0]) == source
        return is_first and (node.op in _VIEWS or (node.name in faulty and any(_are_refs(node, "outputs"))))

    @functools.cached_property
    def _after(self) -> Callable[[str], set[str]]:
        return functools.lru_cache(maxsize=1)(
            lambda name: graphs.closure(self._followers.get(name, ()), self._followers)
        )

    def _follows(self, later: str, earlier: str) -> bool:
        return later in self._after(earlier)
