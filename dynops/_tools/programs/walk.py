"""The nodes that a traced function runs, in the functions that it calls too, each with the line that made it."""

import collections
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _frames, _tf
from dynops._core.schema import records, registry
from dynops._repairs.graph_facts import before_identities
from dynops._tools.models import graphs

# What a tensor depends on, as bits: on anything that is no constant, and on the function's inputs.
VARYING, INPUTS = 1, 2

Layers = Mapping[tuple[tf.Graph, str], str]  # by the graph and the name of a node: the Keras layer that made it


class Blame(NamedTuple):
    """Where in the program a node comes from."""

    line: str = ""
    layer: str = ""
    is_backward: bool = False  # the line is then that of the forward node

    def location(self, node: tf.Operation) -> str:
        parts = self.line, self.layer and f"layer {self.layer}", f"node {node.name}"
        return ", ".join(filter(None, parts))


Blamer = Callable[[tf.Operation], Blame]


def _forward(node: tf.Operation) -> tf.Operation:
    """For a node of a gradient that the function takes itself: its forward node, by their name scope and their ops."""
    _, is_backward, path = node.name.rpartition("gradient_tape/")
    scope = path.rpartition("/")[0]
    if not is_backward:
        return node
    beside = (each for each in node.graph.get_operations() if each.name.rpartition("/")[0] == scope)
    named = [each for each in beside if node.type.startswith(each.type) and not each.name.startswith("gradient_tape/")]
    return max(named, key=lambda each: len(each.type), default=node)


def blamer(layers: Layers, caller: Blame) -> Blamer:
    """For the nodes of one graph. The node that calls it stands in for what they do not tell."""

    def blame(node: tf.Operation) -> Blame:
        node = _forward(node)
        line = _frames.users_line(_frames.of_node(node))
        return Blame(line or caller.line, layers.get((node.graph, node.name), caller.layer))

    return (lambda node: caller) if caller.is_backward else blame


class Visit(NamedTuple):
    node: tf.Operation
    blamer: Blamer
    is_compiled: bool
    depends: int

    @property
    def location(self) -> str:
        return self.blamer(self.node).location(self.node)


class CalledFunction(NamedTuple):
    """A function that a node calls."""

    name: str
    graph: Any
    # The node's input for each of the function's. None unless the function's results are the node's.
    inputs: Sequence[tf.Tensor] | None
    is_loop: bool


def callees(node: tf.Operation, root: tf.Graph) -> Iterator[CalledFunction]:
    spec = registry.find(node.type)
    known = records.of(node.type).builders.callees
    for attr in (attr for attr in spec.attrs.values() if attr.kind == "func") if spec else ():
        how, functions = known.get(attr.name), tf.nest.flatten(node.get_attr(attr.name))
        is_transparent = spec and how and any(arg.type_list_attr == how.output_types != "" for arg in spec.outputs)
        for name in (function.name for function in functions):
            if (graph := _tf.function_graph(name, node.graph, root)) is None:
                continue
            count = len(graph.inputs)
            inputs = list(node.inputs)[len(node.inputs) - count :] if count <= len(node.inputs) else None
            yield CalledFunction(name, graph, inputs if is_transparent else None, bool(how and how.feeds))


def dependencies(
    graph: tf.Graph, seeds: Mapping[Any, int], own: Callable[[tf.Operation, int], int]
) -> dict[tf.Operation, int]:
    """For each node, the bits of the seeds that it depends on. `own` gives a node's from those of its inputs."""
    found: dict[tf.Operation, int] = collections.defaultdict(int)
    for node in graph.get_operations():  # which are in the order of their making
        found[node] = seeds.get(node, 0) | own(node, union(found[tensor.op] for tensor in node.inputs))
    return found


def union(bits: Any) -> int:
    return functools.reduce(operator.or_, bits, 0)


def passed_on(callee: CalledFunction, depends: Mapping[tf.Operation, int], otherwise: int) -> list[int]:
    """The bits of each of a function's inputs. In a loop, any may come to depend on any other."""
    if callee.inputs is None:
        return [otherwise] * len(callee.graph.inputs)
    bits = [depends[tensor.op] for tensor in callee.inputs]
    if not callee.is_loop:
        return bits
    is_kept = (before_identities(y) is x for x, y in zip(callee.graph.inputs, callee.graph.outputs))
    return [own if kept else union(bits) | otherwise for own, kept in zip(bits, is_kept)]


def _with_state(node: tf.Operation, bits: int) -> int:
    return bits | (VARYING if node.op_def.is_stateful else 0)


def visits(
    root: Any, results: Sequence[tf.Tensor], seeds: Mapping[Any, int], blame: Blamer, layers: Layers, compiled: bool
) -> Iterator[Visit]:
    """Of the nodes that the results and the graph's effects need. `compiled` says whether XLA runs it all."""
    effects = (node for node in root.get_operations() if node.op_def.is_stateful)
    needed = [*(tensor.op.name for tensor in results), *(node.name for node in effects)]
    reach = graphs.Walker(_tf.MetaGraphDef(graph_def=root.as_graph_def())).reach(needed)
    pending, seen = collections.deque([(root, "", seeds, blame)]), set()
    while pending:
        graph, name, seeds, blame = pending.popleft()
        depends = dependencies(graph, seeds, _with_state)
        for node in graph.get_operations():
            if not (modes := reach.get((name, node.name))):
                continue
            yield from (Visit(node, blame, mode, depends[node]) for mode in ({True} if compiled else modes))
            for callee in callees(node, root):
                bits = passed_on(callee, depends, VARYING)
                if (callee.name, *bits) not in seen:
                    seen.add((callee.name, *bits))
                    inner = {tensor.op: each for tensor, each in zip(callee.graph.inputs, bits)}
                    pending.append((callee.graph, callee.name, inner, blamer(layers, blame(node))))
