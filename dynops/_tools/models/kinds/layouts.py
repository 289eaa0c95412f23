"""Nodes with channels first, which TensorFlow's own CPU kernels do not take."""

from collections.abc import Iterator

from dynops._core.schema import kernels, records
from dynops._oplib import layouts_, trials
from dynops._tools.models import graphs
from dynops._tools.models.faults import PLACEMENT, RUN, Fault, of_trial
from dynops._tools.models.model_graph import ModelGraph


def find(graph: ModelGraph) -> Iterator[Fault]:
    for body, stored in graph.nodes([op for op in graph.by_op if records.of(op).running.layout]):
        node = graphs.valid(stored)
        if (
            node
            and False in graph.modes(body, stored)
            and layouts_.as_repaired(stored.op, node.attrs) is not node.attrs
        ):
            is_placed = kernels.accepts(kernels.on(graph.kernels[stored.op], kernels.local_devices()), node.attrs)
            what = f"It has channels first ({node.attrs['data_format'].decode()})."
            stage, runs = RUN if is_placed else PLACEMENT, trials.takes_layout(node, trials.STORED)
            if fault := of_trial(stored.op, "data format", what, stage, runs, layouts_.Transposing()):
                yield graph.at(fault, body, stored)
