"""Turning nodes of a SavedModel into calls of their fallbacks."""

import itertools
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from dynops import _text
from dynops._check.node import Node, stored, stored_attrs
from dynops._dispatch import tracing
from dynops._errors import CheckError
from dynops._models import graphs
from dynops._models.graphs import Body
from dynops._schema import records, registry
from dynops._schema import spec as specs

# Attrs that choose among the replaced op's kernels and gradients.
_OF_THE_OLD_OP = ("_kernel", "_gradient_op_type")


class Rewriter:
    """Rewrites the nodes of one meta graph, and adds each function that they need to its library once."""

    def __init__(self, meta_graph: Any) -> None:
        self._meta_graph = meta_graph
        self._library = meta_graph.graph_def.library
        names = [f.signature.name for f in self._library.function]
        prefixes = (f"dynops{number}_" for number in itertools.count())
        self._prefix = next(prefix for prefix in prefixes if not any(name.startswith(prefix) for name in names))
        self._calls: dict[Any, tuple[Node, str, dict[str, Any]]] = {}
        self._added: dict[str, Any] = {}

    def replace(self, body: Body, replacements: Iterable[tuple[Any, Any]]) -> None:
        """Gives nodes of a body another op's name or a substitute. Their names, inputs and devices stay."""
        ranks = _Ranks(body)
        # Inlined into a v1 loop or branch, a function's constants would land outside its frame.
        stays_whole = any(records.of(node.op).models.opens_frame for node in body.nodes.values())
        calls = []
        for node, replacement in replacements:
            if isinstance(replacement, str):
                _rename(node, replacement)
            else:
                calls.append((node, self._call(node, replacement.body, ranks.of_inputs(node), stays_whole)))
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

    def finish(self) -> None:
        """Adds the functions, and brings the meta graph's list of the ops that it uses up to date."""
        self._library.function.extend(self._added.values())
        graph, listed = self._meta_graph.graph_def, self._meta_graph.meta_info_def.stripped_op_list.op
        if listed:
            used = {node.op for nodes in (graph.node, *(f.node_def for f in self._library.function)) for node in nodes}
            for position in reversed([i for i, op_def in enumerate(listed) if op_def.name not in used]):
                del listed[position]
            new = map(registry.known, sorted(used - {op_def.name for op_def in listed}))
            listed.extend(spec.op_def for spec in new if spec)

    def _call(self, node: Any, body: Any, ranks: tracing.Ranks, stays_whole: bool) -> tuple[Node, str, dict[str, Any]]:
        plan = stored(registry.former(node.op), node)
        key = (plan.spec, tuple(plan.attrs.items()), ranks, stays_whole)
        if key not in self._calls:
            if len(ranks) != len(plan.dtypes):
                raise CheckError(f"node {_text.brief(node.name)} has the wrong number of inputs")
            concrete = tracing.traced(plan, body, ranks)
            if concrete.captured_inputs:
                raise CheckError("its fallback uses tensors or variables from outside, which no model can hold")
            op_type, call_attrs = tracing.call_node(plan, concrete)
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


def _rename(node: Any, op: str) -> None:
    """Functions get no defaults when they are loaded, so those of the new op's further attrs are written out."""
    node.op = op
    for name, attr in registry.get(op).attrs.items():
        if name not in node.attr and attr.default is not None:
            node.attr[name].CopyFrom(attr.default)


class _Ranks:
    """The ranks of a body's tensors, where the model records them."""

    def __init__(self, body: Body) -> None:
        self._in_function = body.function is not None
        self._sources = dict(body.nodes)
        if self._in_function:
            arguments, attrs = body.function.signature.input_arg, body.function.arg_attr
            self._sources |= {arg.name: attrs[index] for index, arg in enumerate(arguments) if index in attrs}

    def of_inputs(self, node: Any) -> tracing.Ranks:
        return tuple(self._of(*name.split(":")) for name in node.input if not name.startswith("^"))

    def _of(self, name: str, *output: str) -> int | None:
        source: Any = self._sources.get(name)
        if source is None or "_output_shapes" not in source.attr or not all(map(str.isdecimal, output[-1:])):
            return None
        index = int(output[-1]) if output else 0
        if len(output) == 2 and (spec := registry.known(source.op)):
            earlier = itertools.takewhile(lambda arg: arg.name != output[0], spec.outputs)
            index += sum(specs.length(arg, stored_attrs(spec, source.attr)) for arg in earlier)
        shapes = source.attr["_output_shapes"].list.shape
        return None if index >= len(shapes) or shapes[index].unknown_rank else len(shapes[index].dim)
