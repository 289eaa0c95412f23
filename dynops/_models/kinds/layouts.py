"""Nodes with channels first, which TensorFlow's own CPU kernels do not take."""

from collections.abc import Iterator

from dynops._dispatch import layouts, probing
from dynops._models import graphs
from dynops._models.faults import PLACEMENT, RUN, Fault, of_trial
from dynops._models.model_graph import ModelGraph
from dynops._schema import kernels, records


def find(graph: ModelGraph) -> Iterator[Fault]:
    for body, stored in graph.nodes([op for op in graph.by_op if records.of(op).running.layout]):
        node = graphs.valid(stored)
        if node and False in graph.modes(body, stored) and layouts.as_repaired(stored.op, node.attrs) is not node.attrs:
            is_placed = kernels.accepts(kernels.on(graph.kernels[stored.op], kernels.local_devices()), node.attrs)
            what = f"It has channels first ({node.attrs['data_format'].decode()})."
            stage, runs = RUN if is_placed else PLACEMENT, probing.takes_layout(node, probing.STORED)
            if fault := of_trial(stored.op, "data format", what, stage, runs, layouts.Transposing()):
                yield graph.at(fault, body, stored)
