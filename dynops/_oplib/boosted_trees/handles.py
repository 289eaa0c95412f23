"""What the two kinds of resource share. Each is a variable that holds all its tensors in one variant.

So a reader sees all of an old state or all of a new one, and a change that fails assigns nothing. Changes take turns.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core._tf import F
from dynops._oplib.boosted_trees.checks import tree_fallback
from dynops._oplib.entry import library
from dynops._oplib.needs import Assertions
from dynops._repairs.rules import Repairs

S = TypeVar("S", bound=tuple[Any, ...])


def changing_fallback(op: str, **options: Any) -> Callable[[F], F]:
    """For an op that changes the resource which is its first input. It holds a lock from its read to its write."""

    def enter(function: F) -> F:
        @functools.wraps(function)
        def locked(handle: tf.Tensor, *inputs: Any, **attrs: Any) -> Any:
            graph = handle.graph
            # The handle comes after all other inputs, so the lock is never held while they wait for another change.
            # A name is an attr, which a handle cannot choose, so all resources of a device share one lock.
            with tf.control_dependencies([handle]), graph.colocate_with(handle):
                lock = tf.raw_ops.MutexLock(mutex=tf.raw_ops.MutexV2(shared_name="dynops/boosted_trees"))
            start = len(graph.get_operations())
            with tf.control_dependencies([lock]):
                result = function(tf.identity(handle), *inputs, **attrs)
            effects = [node for node in graph.get_operations()[start:] if node.op_def.is_stateful]
            # If a node fails, the lock is freed with its tensor.
            with tf.control_dependencies(effects), graph.colocate_with(handle):
                release = tf.raw_ops.ConsumeMutexLock(mutex_lock=lock)
            with tf.control_dependencies([release]):  # or a graph that needs only the result could skip the write
                return None if result is None else tf.nest.map_structure(tf.identity, result)

        tree_fallback(op, **options)(locked)
        return function

    return enter


def define(kind: str, handle_op: str, is_initialized_op: str, *others: str) -> None:
    """Enters the two ops that every resource has, and makes all of its ops one family."""

    @tree_fallback(handle_op)
    def handle(container: str, shared_name: str | bytes) -> tf.Tensor:
        name = tf.compat.as_bytes(shared_name)
        name += b"" if name == _tf.ANONYMOUS_NAME.encode() else f"/{kind}".encode()
        return tf.raw_ops.VarHandleOp(dtype=tf.variant, shape=None, container=container, shared_name=name)

    @tree_fallback(is_initialized_op)
    def is_initialized(resource: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.VarIsInitializedOp(resource=resource)

    family = (handle_op, is_initialized_op, *others)
    library(*family).add(Repairs(shares_resource_with=family))


def _present(handle: tf.Tensor) -> Any:
    """A context that waits for the resource to be found. Reading a variable would raise another class."""
    return tf.control_dependencies([tf.raw_ops.VariableShape(input=handle)])


def read(handle: tf.Tensor, layout: S) -> S:
    """The state, given a named tuple that has each tensor's dtype and rank. Fails with NotFoundError."""
    dtypes, ranks = zip(*layout)
    with _present(handle):
        held = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.variant)
    shapes = [[None] * rank for rank in ranks]
    return type(layout)(*tf.raw_ops.OptionalGetValue(optional=held, output_types=dtypes, output_shapes=shapes))


def _assign(handle: tf.Tensor, held: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=held)]):
        return tf.constant(True)


def write(handle: tf.Tensor, state: Sequence[tf.Tensor]) -> None:
    """Fails with NotFoundError if the resource was never created."""
    with _present(handle):
        _assign(handle, tf.raw_ops.OptionalFromValue(components=list(state)))


def create(handle: tf.Tensor, state: Sequence[tf.Tensor]) -> None:
    """A resource that exists is left as it is."""
    held = tf.raw_ops.OptionalFromValue(components=list(state))
    tf.cond(tf.raw_ops.VarIsInitializedOp(resource=handle), lambda: tf.constant(False), lambda: _assign(handle, held))


class RefusalError(Exception):
    """Raised by a function that runs in Python, for input that it cannot take."""


@functools.cache  # bounded by the functions of this package; TensorFlow holds them only weakly
def _registered(function: Callable[..., Any]) -> tuple[str, Any]:
    def run(enums: Any, *inputs: Any) -> list[Any]:
        try:
            with np.errstate(all="ignore"):
                return [np.array(b"", object), *function(*inputs)]
        except RefusalError as refusal:
            return [np.array(str(refusal).encode(), object), *(np.zeros(0, _numpy_type(enum)) for enum in enums)]

    return _tf.python_token(run), run


def _numpy_type(enum: int) -> Any:
    return tf.as_dtype(int(enum)).as_numpy_dtype


IN_PYTHON = "Its fallback runs in Python, so no SavedModel can serve it."


def in_python(op: str, function: Callable[..., Any], inputs: Sequence[Any], outputs: Sequence[tuple[Any, int]]) -> Any:
    """Calls a function on arrays when the graph runs. `outputs` has the dtype and rank of each that it returns."""
    dtypes = [dtype for dtype, _ in outputs]
    enums = tf.constant([dtype.as_datatype_enum for dtype in dtypes], tf.int32)
    token = _registered(function)[0]
    refusal, *results = tf.raw_ops.PyFunc(input=[enums, *inputs], token=token, Tout=[tf.string, *dtypes])
    checks = Assertions(op)
    checks.require_none(refusal)
    return [tf.ensure_shape(result, [None] * rank) for result, (_, rank) in zip(checks.after(*results), outputs)]
