"""`dynops.find`."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import CheckError
from dynops._core.api.inspection import builder_of, instance
from dynops._core.schema import registry


@_tf.no_autograph
def find(where: Any, op: Any) -> list[Any]:
    """The Insts of an op in a graph or a concrete function, and in every function that it calls.

    Args:
        where: a `tf.Graph` or a concrete function. A function that it calls from several places is read once.
        op: the op to look for, given as `describe` takes it.

    >>> traced = tf.function(tf.nn.relu).get_concrete_function(tf.TensorSpec([3]))
    >>> dynops.find(traced, "Relu")
    [<ReluInst 'Relu' (features: float32[3]) -> (activations: float32[3])>]
    """
    name = builder_of(op)._spec.name
    if getattr(where, "input_signature", None) is not None:
        where = where.get_concrete_function()
    root = where if isinstance(where, tf.Graph) else getattr(where, "graph", None)
    if not isinstance(root, tf.Graph):
        advice = " Call its get_concrete_function first." if hasattr(where, "get_concrete_function") else ""
        raise CheckError(f"find takes a tf.Graph or a concrete function, not {_text.brief(where)}.{advice}")
    found, graphs, seen = [], [root], set()
    for graph in graphs:
        for node in graph.get_operations():
            if node.type == name:
                found.append(instance(node))
            for callee in _callees(node):
                if callee not in seen and (body := _tf.function_graph(callee, graph, root)) is not None:
                    seen.add(callee)
                    graphs.append(body)
    return found


def _callees(node: tf.Operation) -> Iterator[str]:
    spec = registry.find(node.type)
    if spec is None:  # a function, called by its name
        yield node.type
    for attr in spec.attrs.values() if spec else ():
        if attr.kind == "func":
            value = node.get_attr(attr.name)
            yield from (function.name for function in (value if attr.is_list else [value]))
