"""Ops that spread an input over their result, so that their gradients add up.

Nearly every program calls one of them, so this family loads nothing more until such a gradient is in half precision.
"""

from typing import Any

import wrapt

from dynops._core.schema.records import Docs, Flaw
from dynops._oplib import store
from dynops._oplib.halves import HALVES
from dynops._repairs.rules import AroundGradient, Repairs

_long_sums = wrapt.lazy_import("dynops._oplib.long_sums")


def _if_broadcast(*arguments: Any) -> Any:
    return _long_sums.if_broadcast(*arguments)


# Each with the tensors that TensorFlow's tape drops.
_UNKEPT = {
    "Add AddV2 Sub Maximum Minimum": ("z",),
    "BiasAdd BiasAddV1": ("value", "bias", "output"),
    "BroadcastTo ClipByValue Fill Tile": ("output",),
    "SelectV2": (),
}
for _ops, _names in _UNKEPT.items():
    for _op in _ops.split():
        store.add(_op, Repairs(around_gradient=AroundGradient(_if_broadcast, HALVES), unkept=_names))


_CROSSED = Flaw(
    "special", None, "Unless 'clip_value_min' is less than 'clip_value_max', its gradient is no derivative."
)
store.add("ClipByValue", Docs(flaws=(_CROSSED,)))
