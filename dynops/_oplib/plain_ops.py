"""An op that is written in plain ops once serves under XLA, for a dtype without a kernel, and as a gradient."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core._tf import F
from dynops._core.check.node import Node
from dynops._oplib import halves
from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import give
from dynops._repairs import fallbacks, gradients
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Case, FlatFunction, Repairs, Rule, Runs


def in_plain_ops(ops: str, gradient: bool | str = False, **options: Any) -> Callable[[F], F]:
    """The decorated function takes the call, and gives all its outputs. It gets half precision as float32.

    With `gradient`, it is the gradient of the kernel too: for all inputs, or for those that it names. Wherever it runs
    in the kernel's place, a tape differentiates it anyway. The options are other fields of `Rule`.
    """

    def enter(function: F) -> F:
        run = _InFloat32(function)
        rule = Rule(run, Runs.INSTEAD, fallbacks.MISSING, narrow=_unless_widened, **options)
        library(ops).add(Repairs(fallback=rule))
        if gradient:
            give(ops, gradients.through(lambda call: run(call.node, call.inputs)), "" if gradient is True else gradient)
        return function

    return enter


@dataclasses.dataclass(frozen=True)
class _InFloat32:
    function: Callable[[KernelCall], Any]

    def __call__(self, node: Node, inputs: list[tf.Tensor], inner: FlatFunction | None = None) -> list[tf.Tensor]:
        return halves.through_float32(node, inputs, self._flat)

    def _flat(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        return list(tf.nest.flatten(self.function(KernelCall(node, inputs, []))))


def _unless_widened(rule: Rule, case: Case) -> Rule | None:
    """For half precision, the kernel for float32 comes first."""
    node = halves.as_computed(case.node, case.site)
    return fallbacks.if_no_kernel(rule, case._replace(node=node))


def backward(forward: Callable[[tf.Tensor], tf.Tensor], point: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    """What a backward op gives, from its forward op in plain ops."""
    point = tf.identity(point)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(point)
        result = forward(point)
    found = tape.gradient(result, point, tf.cast(upstream, result.dtype), tf.UnconnectedGradients.ZERO)
    return tf.convert_to_tensor(found)


def dims(tensor: tf.Tensor, rank: int) -> list[Any]:
    """Each is an int if it is known while tracing."""
    known = _tf.static_dims(tensor) or [None] * rank
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(known)]


def as_float32(number: Any) -> tf.Tensor:
    """Rounded to float32, and held in float64.

    XLA may fuse a product with a sum, or multiply by a reciprocal. Worked out in float64 and then rounded, each step
    gives what a kernel's does all the same. That matters where the result decides which pixel is taken.
    """
    rounded = tf.maximum(tf.cast(number, tf.float32), tf.float32.min)  # XLA would drop two casts in a row
    return tf.cast(rounded, tf.float64)
