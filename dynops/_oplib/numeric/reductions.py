"""Ops that add or multiply along axes, over segments or at repeated indices."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import gradient_for
from dynops._oplib.long_sums import (
    BFLOAT16,
    FLOAT16,
    SHORT,
    along,
    gradient_adds_up,
    long_sum,
    per_channel_exceeds,
)
from dynops._oplib.repeats import repeats_often
from dynops._repairs import gradients
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Registered
from dynops._repairs.terms.on_arrays import UnknownError
from dynops._repairs.terms.term import SHAPE, STRETCH, Operator
from dynops._repairs.terms.vocabulary import among, attr, length, rank, size, values, when

_MOST_AXES = [*range(8)]  # that a reduction's kernel takes
_AXES, _RANK = values("reduction_indices"), rank("input")
library("All Any Max Mean Min Prod Sum").require(
    when((size("reduction_indices") == _RANK) & (_RANK > 1), among(_AXES % _RANK, STRETCH(_MOST_AXES, None, _RANK))),
    why="A graph takes as many axes as the input has for all of them, where the kernel would refuse.",
    wording="no axis may be in 'axis' twice",
    in_graphs=True,
)


def _keeps_inner_axes(sizes: Sequence[Any], axes: Any) -> bool:
    """Only then does the kernel add one term after the other. Otherwise it adds them in a tree, which is right."""
    reduced = {axis % len(sizes) for axis in np.ravel(axes).tolist()} if sizes else set()
    first = min((axis for axis in reduced if sizes[axis] != 1), default=len(sizes))
    kept = [sizes[axis] for axis in range(first, len(sizes)) if axis not in reduced and sizes[axis] != 1]
    if kept and all(each is None for each in kept):
        raise UnknownError
    return bool(kept)


keeps_inner_axes = Operator("whether '{}' has an axis after those in {}", _keeps_inner_axes, reads=SHAPE)

_REDUCES_MANY = (size("input") > SHORT) & (along("input", _AXES) > SHORT)
long_sum("Sum", _REDUCES_MANY & (keeps_inner_axes("input", _AXES) != 0), FLOAT16)
long_sum("Mean EuclideanNorm", _REDUCES_MANY, FLOAT16)  # in a tree too, their sums overflow where their results do not
long_sum("Prod", _REDUCES_MANY)
long_sum(
    "Cumsum Cumprod CumulativeLogsumexp", (size("x") > SHORT) & (along("x", values("axis")) > SHORT), under_xla=True
)
long_sum("BiasAddGrad", per_channel_exceeds("out_backprop", SHORT), BFLOAT16)
long_sum("AddN", length("inputs") > 8 * SHORT, under_xla=True)  # it adds eight at a time
long_sum("SegmentSum SegmentMean SegmentProd", repeats_often("segment_ids"), under_xla=True)
long_sum("UnsortedSegmentSum UnsortedSegmentProd", repeats_often("segment_ids"), under_xla=True)
gradient_adds_up("Max Min SegmentMax SegmentMin UnsortedSegmentMax UnsortedSegmentMin")  # they count ties


@gradient_for("CumulativeLogsumexp", when=attr("exclusive") != 0, registered=Registered.FIRST_ORDER)
def _without_the_empty_sum(call: KernelCall, upstream: tf.Tensor) -> Any:
    """That is constant, at minus infinity. Differentiated in turn, the registered gradient would give it NaN."""
    is_empty, one = tf.math.is_inf(call["out"]) & (call["out"] < 0), tf.ones([], upstream.dtype)
    finite = dataclasses.replace(call, outputs=[tf.where(is_empty, one, call["out"])])
    return gradients.registered(finite, [tf.where(is_empty, one, upstream)])
