"""An optimizer's slots. The loader asks the optimizer to make them, but revives one only if Keras 2 is there.

The repair takes the slots away, so it needs `drop_optimizer`. No saved function reads them but those that train.
"""

import functools
import importlib.util
from collections.abc import Iterator
from typing import Any

from dynops._tools.models.faults import DROP_OPTIMIZER, V2, Fault, of_model
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Rewriter

_DETAIL = (
    "Its optimizer has slot variables, on which loading fails with \"no attribute 'add_slot'\". "
    "Serving needs none of them. To train on, install tf_keras."
)


def find(graph: ModelGraph) -> Iterator[Fault]:
    has_keras_2 = importlib.util.find_spec("tf_keras") is not None
    for number, item in enumerate(graph.meta_graph.object_graph_def.nodes if V2 in graph.loaders else ()):
        if item.slot_variables:
            loaders = () if has_keras_2 and item.user_object.identifier == "optimizer" else (V2,)
            repair = functools.partial(_clear, item)
            yield of_model(
                "optimizer slots", _DETAIL, f"object {number}", loaders, repair=repair, option=DROP_OPTIMIZER
            )


def _clear(optimizer: Any, rewriter: Rewriter, fault: Fault) -> None:
    optimizer.ClearField("slot_variables")
