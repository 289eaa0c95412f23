"""A graph call's shape function, tried before anything is added to the graph."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core._cache import Cache
from dynops._core._errors import ShapeError
from dynops._core.check import shapes
from dynops._core.check.plan import Plan
from dynops._core.dispatch.convert import Staged

_MAX_SIZES = 32  # a larger constant is data, not a shape or an axis


def known_value(value: Any) -> Any:
    """The value of an input as an array, if it is known while tracing."""
    value = value if isinstance(value, tf.Tensor) else getattr(value, "tensor", None)  # as an Input has
    if type(value) is _tf.EagerTensor:
        return _tf.array_view(value)
    if type(value) is not _tf.SymbolicTensor:
        return None
    if value.op.type == "Const":
        return tf.make_ndarray(value.op.get_attr("value"))
    # Elsewhere, this would forbid a session to feed the tensor.
    return tf.get_static_value(value) if value.graph.building_function else None


def _may_be_sizes(shape: Any, dtype: tf.DType) -> bool:
    return dtype.is_integer and shape is not None and None not in shape and math.prod(shape) <= _MAX_SIZES


def _handle_data(value: Any) -> Any:
    handle = value if isinstance(value, tf.Tensor) else getattr(value, "handle", getattr(value, "tensor", None))
    return _tf.handle_data(handle) if isinstance(handle, tf.Tensor) else None


class ShapeCheck:
    """Runs a plan's shape function outside the graph, once for each combination of what it reads first."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._handles = [index for index, dtype in enumerate(plan.dtypes) if dtype in (tf.resource, tf.variant)]
        self._integers = [index for index, dtype in enumerate(plan.dtypes) if dtype.is_integer]
        self._passed: Cache[Sequence[shapes.Known]] = Cache()

    def outputs(self, staged: Sequence[Staged]) -> Sequence[shapes.Known]:
        """What is known of the outputs; nothing if only the real graph can tell whether it takes the node.

        Raises:
            ShapeError: the real graph would refuse it.
        """
        dtypes = self._plan.dtypes
        constants = {i: staged[i].proto for i in self._integers if _may_be_sizes(staged[i].shape, dtypes[i])}
        handles = {index: _handle_data(staged[index].value) for index in self._handles}
        messages = (constants | handles).values()
        key = (*(item.shape for item in staged), *(message and message.SerializeToString() for message in messages))
        passed = self._passed.get(key)
        if passed is not None:
            return passed
        try:
            return self._passed.keep(key, self._infer(staged, constants, handles), len(key))
        except ShapeError:
            pass
        # A few shape functions refuse an input whose value they do not know, so give them all that is.
        constants = {at: _constant(item, dtypes[at]) for at, item in enumerate(staged) if at not in handles}
        try:
            return self._infer(staged, constants, handles)
        except ShapeError:
            if any(_may_be_folded(staged[at], dtypes[at]) for at, proto in constants.items() if proto is None):
                return ()
            raise

    def _infer(self, staged: Sequence[Staged], constants: Any, handles: Any) -> list[shapes.Known]:
        known = [shapes.Known(item.shape, constants.get(at), handles.get(at)) for at, item in enumerate(staged)]
        return shapes.infer(self._plan, known)


def _constant(item: Staged, dtype: tf.DType) -> Any:
    """The TensorProto of an input whose value is known, or None."""
    value = None if item.constant else known_value(item.value)
    return item.proto if value is None else tf.make_tensor_proto(value, dtype)


def _may_be_folded(item: Staged, dtype: tf.DType) -> bool:
    """Whether the real graph may know the value of some sizes, by folding constants."""
    is_placeholder = type(item.value) is _tf.SymbolicTensor and item.value.op.type == "Placeholder"
    return _may_be_sizes(item.shape, dtype) and not (is_placeholder or isinstance(item.value, tf.Variable))
