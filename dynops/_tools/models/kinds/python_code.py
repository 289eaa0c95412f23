"""Nodes that call Python code, which no stored model holds. There is no repair."""

from collections.abc import Iterator

import tensorflow as tf

from dynops._tools.models import graphs
from dynops._tools.models.faults import EXPORT, NEVER, RUN, Fault
from dynops._tools.models.graphs import Reach
from dynops._tools.models.model_graph import ModelGraph

_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_WHAT = "It calls Python code (py_function), which is not saved."


def find(graph: ModelGraph) -> Iterator[Fault]:
    nodes = list(graph.nodes(_OPS))
    needed = graph.served if graph.names_outputs or not nodes else _past_the_input_pipeline(graph)
    for body, node in nodes:
        if (body.name, node.name) in needed:
            fault = Fault(node.op, "Python code", f"{_WHAT} {EXPORT}, with TensorFlow ops for it.", RUN)
        else:
            way = "" if graph.names_outputs else " The model runs if you feed the tensors that come after it."
            fault = Fault(node.op, "Python code", f"{_WHAT} No output needs it.{way}", NEVER)
        yield graph.at(fault, body, node)


def _past_the_input_pipeline(graph: ModelGraph) -> Reach:
    """What the likely outputs need, short of iterators and queues, and of nodes that only read or make the data."""
    iterators = (node.name for body, node in graph.nodes(["OneShotIterator"]))
    reach = graph.walker.reach(graph.likely_outputs, fed=iterators)
    sources = [node.name for body, node in graph.nodes(graphs.VARIABLES) if body is graph.top]
    for _, node in graph.nodes(graphs.PLACEHOLDERS):
        if "dtype" in node.attr and node.attr["dtype"].type != tf.string:  # strings name files
            sources.append(node.name)
    computed = graphs.closure(sources, graphs.readers(graph.top))
    return {key: modes for key, modes in reach.items() if key[0] or key[1] in computed} | graph.loading[
        graph.loaders[0]
    ]
