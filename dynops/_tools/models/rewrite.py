"""Carrying out the repairs of one meta graph: above all, turning nodes into calls of functions."""

import collections
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import CheckError
from dynops._core._tf import MetaGraphDef, NodeDef
from dynops._core.check.node import Node, stored
from dynops._core.schema import registry
from dynops._core.schema import spec as specs
from dynops._repairs import chains, traces
from dynops._repairs.fallbacks import Adapter
from dynops._repairs.rules import Rule, Runs
from dynops._tools.models import graphs
from dynops._tools.models.faults import Fault
from dynops._tools.models.graphs import Body

# Attrs that choose among the replaced op's kernels and gradients.
_OF_THE_OLD_OP = ("_kernel", "_gradient_op_type")


class Renaming(NamedTuple):
    """Another op in a node's place, with the same inputs."""

    op: str


class Rewriter:
    """Collects repairs, and makes them in `finish`. It adds each function that they need to the library once."""

    def __init__(self, meta_graph: MetaGraphDef) -> None:
        self.meta_graph = meta_graph
        self._library = meta_graph.graph_def.library
        names = [
            *(f.signature.name for f in self._library.function),
            *(node.name for node in meta_graph.graph_def.node),
        ]
        prefixes = (f"dynops{number}_" for number in itertools.count())
        self._prefix = next(prefix for prefix in prefixes if not any(name.startswith(prefix) for name in names))
        self._calls: dict[Any, tuple[Node, str, dict[str, Any]]] = {}
        self._added: dict[str, Any] = {}
        self._wanted: dict[str, tuple[Body, dict[str, Any]]] = {}  # for each body, by node
        self._together: dict[Any, list[Any]] = collections.defaultdict(list)
        self._new_nodes: dict[str, Any] = {}
        self.removed: list[Fault] = []  # what repairs took away, besides their own nodes

    def replace(self, body: Body, node: NodeDef, *replacement: Renaming | Rule) -> None:
        """With another op, or with some rules around the kernel. The node's name, inputs and device stay."""
        self._wanted.setdefault(body.name, (body, {}))[1].setdefault(node.name, replacement)

    def together(self, repair: Callable[["Rewriter", list[Fault]], None], fault: Fault) -> None:
        """For a repair that is made last, and once for all its faults."""
        self._together[repair].append(fault)

    def added(self, name: str, node: NodeDef) -> Any:
        """A new top-level node like this one; or the one that was added under this name before."""
        if name not in self._new_nodes:
            self._new_nodes[name] = self.meta_graph.graph_def.node.add()
            self._new_nodes[name].CopyFrom(node)
            self._new_nodes[name].name = self._prefix + name
        return self._new_nodes[name]

    def finish(self) -> None:
        for body, wanted in self._wanted.values():
            self._rewrite(body, wanted)
        self._library.function.extend(self._added.values())
        for repair, faults in self._together.items():
            repair(self, faults)
        # The meta graph lists the ops that it uses.
        graph, listed = self.meta_graph.graph_def, self.meta_graph.meta_info_def.stripped_op_list.op
        if listed:
            used = {node.op for nodes in (graph.node, *(f.node_def for f in self._library.function)) for node in nodes}
            graphs.remove(listed, lambda op_def: op_def.name not in used)
            new = map(registry.known, sorted(used - {op_def.name for op_def in listed}))
            listed.extend(spec.op_def for spec in new if spec)

    def _rewrite(self, body: Body, wanted: dict[str, Any]) -> None:
        # Inlined into a v1 loop or branch, a function's constants would land outside its frame.
        stays_whole = any(node.op in (*graphs.ENTERS, *graphs.SWITCHES) for node in body.nodes.values())
        shape = functools.cache(functools.partial(graphs.recorded_shape, body))
        calls = []
        for node, replacement in ((body.nodes[name], replacement) for name, replacement in wanted.items()):
            if isinstance(replacement[0], Renaming):
                _rename(node, replacement[0])
                continue
            shapes = tuple(map(shape, graphs.data_inputs(node)))
            if all(rule.runs is not Runs.AFTER for rule in replacement):  # the others serve for any sizes
                shapes = traces.shapes_to_trace(chains.Chain(replacement), shapes)
            try:
                calls.append((node, self._call(node, replacement, shapes, stays_whole)))
            except (CheckError, ValueError) as error:
                raise CheckError(f"{node.op} ({_text.clip(str(error), 400).rstrip('.')})") from error
        moved: dict[str, list[str]] = {}
        for node, (plan, op_type, attrs) in calls:
            for name in list(node.attr):
                if not name.startswith("_") or name in _OF_THE_OLD_OP:
                    del node.attr[name]
            for name, value in attrs.items():
                node.attr[name].CopyFrom(value)
            node.op = op_type
            node.ClearField("experimental_type")
            # Inside a function, a tensor is named after its output argument, and a call has just one.
            outputs = [f"{node.name}:output:{index}" for index in range(len(plan.output_dtypes))]
            for arg, found in zip(plan.spec.outputs, specs.group(plan.outputs, outputs)):
                moved[f"{node.name}:{arg.name}"] = found = found if arg.is_list else [found]
                moved.update((f"{node.name}:{arg.name}:{index}", [name]) for index, name in enumerate(found))
        if body.function is not None:
            for node in body.nodes.values():
                if any(name in moved for name in node.input):
                    node.input[:] = [new for name in node.input for new in moved.get(name, [name])]
            for key, name in list(body.function.ret.items()):
                body.function.ret[key] = moved.get(name, [name])[0]

    def _call(
        self, node: NodeDef, rules: tuple[Rule, ...], shapes: traces.Shapes, stays_whole: bool
    ) -> tuple[Node, str, dict[str, Any]]:
        run = rules[0].run
        plan = stored(run.spec if isinstance(run, Adapter) else registry.get(node.op), node)
        key = (plan.spec, tuple(plan.attrs.items()), rules, shapes, stays_whole)
        if key not in self._calls:
            if len(shapes) != len(plan.dtypes):
                raise CheckError(f"node {_text.brief(node.name)} has the wrong number of inputs")
            concrete = traces.traced(plan, chains.Chain(rules, chains.native), shapes)
            if concrete.captured_inputs:
                raise CheckError("its fallback uses tensors or variables from outside, which no model can hold")
            op_type, call_attrs = traces.call_node(plan, concrete)
            call_attrs["f"].func.name = self._prefix + call_attrs["f"].func.name
            self._take(concrete)
            if stays_whole:
                self._added[call_attrs["f"].func.name].attr["_noinline"].b = True
            self._calls[key] = plan, op_type, call_attrs
        return self._calls[key]

    def _take(self, concrete: Any) -> None:
        """Keeps a function and all that it calls, under names that the model does not use."""
        graph = tf.Graph()
        concrete.add_to_graph(graph)
        for definition in graph.as_graph_def().library.function:
            definition.signature.name = self._prefix + definition.signature.name
            for node in definition.node_def:
                for reference in graphs.called(node):
                    reference.name = self._prefix + reference.name
            self._added.setdefault(definition.signature.name, definition)


def _rename(node: NodeDef, renaming: Renaming) -> None:
    """Functions get no defaults when they are loaded, so those of the new op's further attrs are written out."""
    attrs = registry.get(renaming.op).attrs
    node.op = renaming.op
    for name in [name for name in node.attr if name not in attrs and not name.startswith("_")]:
        del node.attr[name]
    for name, attr in attrs.items():
        if name not in node.attr and attr.default is not None:
            node.attr[name].CopyFrom(attr.default)
