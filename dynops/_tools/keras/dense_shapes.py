"""The dense shapes of sparse outputs, which no shape function knows, though a Dense layer after them needs one."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._core import _tf

_MAX_ELEMENTS = 2**62  # of all the inputs' dense shapes; kernels may abort beyond int64


def infer(call: Callable[[Any], Any], inputs: Any, outputs: Any) -> None:
    """Sets the static shapes of what `call` gave for symbolic inputs, whose entries must have no say in those.

    It is made eagerly on inputs without entries, with the least and the greatest size for each that is unknown.
    """
    given, results = tf.nest.flatten(inputs), tf.nest.flatten(outputs)
    if not all(isinstance(item, tf.SparseTensor) for item in given + results):
        return
    if any(item.shape.rank is None for item in given):
        return

    def greatest(sizes: list[int | None]) -> int:
        room = _MAX_ELEMENTS // len(given) // math.prod(filter(None, sizes))
        return int(room ** (1 / max(sizes.count(None), 1)))

    def shapes(unknown: int) -> list[tf.TensorShape]:
        empty = [_empty(item, unknown) for item in given]
        return [result.shape for result in tf.nest.flatten(call(tf.nest.pack_sequence_as(inputs, empty)))]

    if (most := min(greatest(item.shape.as_list()) for item in given)) < 2:
        return
    try:
        with _tf.outside_all_scopes():
            small, large = shapes(1), shapes(most)
    except tf.errors.OpError:
        return  # the op does not take these sizes, so they stay unknown
    for result, one, other in zip(results, small, large):
        result.set_shape(one.most_specific_compatible_shape(other))


def _empty(like: tf.SparseTensor, unknown: int) -> tf.SparseTensor:
    shape = [unknown if size is None else size for size in like.shape.as_list()]
    return tf.SparseTensor(tf.zeros([0, len(shape)], tf.int64), tf.zeros([0], like.dtype), shape)
