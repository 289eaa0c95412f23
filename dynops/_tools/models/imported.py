"""A model's graph and functions, built as its loaders build them, to be read and thrown away."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._tools.models import graphs
from dynops._tools.models.graphs import Body

_REFUSALS = (tf.errors.OpError, ValueError, TypeError, KeyError, AttributeError, IndexError, RuntimeError)


def _attempted(build: Callable[[], Any]) -> Any:
    try:
        with tf.Graph().as_default() as graph:
            return build() or graph
    except _REFUSALS as error:
        return _text.clip(getattr(error, "message", None) or f"{error}", 300).rstrip(".")


class Built:
    """Each part is built when it is first asked for. A string in its place is TensorFlow's reason for refusing it."""

    def __init__(self, graph: Any) -> None:
        self._graph = graph

    @functools.cached_property
    def top(self) -> Any:
        """A tf.Graph. Its version is left aside."""
        copy = tf.compat.v1.GraphDef()
        copy.CopyFrom(self._graph)
        copy.versions.min_consumer = 0
        copy.versions.ClearField("bad_consumers")
        return _attempted(lambda: tf.graph_util.import_graph_def(copy, name=""))

    @functools.cached_property
    def functions(self) -> Any:
        """The graph of each function, by name. tf.saved_model.load builds them so, and then makes them callable."""
        holder = tf.compat.v1.GraphDef()
        holder.library.function.extend(self._graph.library.function)
        for node in (node for function in holder.library.function for node in function.node_def):
            node.attr.pop("_gradient_op_type", None)

        def build() -> dict[str, Any]:
            tf.graph_util.import_graph_def(holder, name="")
            return {f.signature.name: _tf.function_def_to_graph(f) for f in holder.library.function}

        return _attempted(build)

    def shape(self, body: Body, tensor: str) -> graphs.Dims:
        whole = self.functions if body.function else self.top
        if isinstance(whole, str):
            return None
        graph = whole[body.name] if body.function else whole
        try:
            return _tf.static_dims(graph.get_tensor_by_name(f"{graphs.source(tensor)}:{graphs.position(body, tensor)}"))
        except (KeyError, ValueError):
            return None
