"""Long sums in half precision. Many CPU kernels add up in float16 or bfloat16 itself, and stall or overflow.

One rule serves them all: work in float32, and round once. `tests/long_sums.py` finds the ops that need it.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core.schema import kernels
from dynops._oplib import halves
from dynops._oplib.builds import ONEDNN
from dynops._oplib.entry import library
from dynops._oplib.halves import HALVES
from dynops._repairs import gradients, graph_facts, traces
from dynops._repairs.gradients import Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import LONG_SUM, AroundGradient, Case, Cause, InPrograms, Need, Repairs, Rule
from dynops._repairs.terms import on_arrays
from dynops._repairs.terms.term import SHAPE, Operator, Term
from dynops._repairs.terms.vocabulary import attr, position

SHORT = 16  # terms. So few cost even bfloat16 only about 1%.
IN_BLOCKS = 8192  # terms that are harmless in float16, where a kernel adds blocks of them up in float32
MOST_IN_FLOAT16 = 65504

FLOAT16, BFLOAT16 = (tf.float16,), (tf.bfloat16,)

_ROUNDING = "On a CPU, dynops works its long sums in half precision out in float32. Float32 itself rounds at each term."
_STALLS = Cause("Its kernel works in half precision, in which a long sum or product stalls.", kind=LONG_SUM)
_WITHOUT_ONEDNN = _STALLS._replace(text="It is right here, but without oneDNN its long sums stall in bfloat16.")


def _along(sizes: Sequence[Any], axes: Any) -> int:
    return on_arrays.size([on_arrays.dim(sizes, axis) for axis in np.ravel(axes).tolist()])


def _beside(sizes: Sequence[Any], axis: int) -> int:
    return on_arrays.size([each for at, each in enumerate(sizes) if at != axis % len(sizes)])


along = Operator("the size of '{}' along {}", _along, reads=SHAPE)
beside = Operator("the size of '{}' beside axis {}", _beside, reads=SHAPE)


def per_channel_exceeds(image: str, count: int) -> Term:
    """For an op with a `data_format`."""
    channels = position(attr("data_format"), "C")
    return ((channels == 1) & (beside(image, 1) > count)) | ((channels != 1) & (beside(image, -1) > count))


def long_sum(
    ops: str, is_long: Term, dtypes: tuple[tf.DType, ...] = HALVES, unless_onednn: bool = False, **options: Any
) -> None:
    """`unless_onednn` says that oneDNN's kernel is right. The options are other fields of `Rule`."""
    options = {"in_programs": InPrograms.ON_SUSPICION} | options
    narrow = functools.partial(_as_it_holds, unless_onednn)
    library(ops).note(_ROUNDING).rule(
        Rule(
            halves.through_float32,
            cause=_STALLS,
            dtypes=dtypes,
            on_cpus_only=True,
            when=is_long,
            narrow=narrow,
            **options,
        )
    )


def _as_it_holds(unless_onednn: bool, rule: Rule, case: Case) -> Rule:
    if unless_onednn and _goes_to_onednn(case.node.attrs):
        return dataclasses.replace(rule, need=Need.ELSEWHERE, cause=_WITHOUT_ONEDNN)
    # A function or a model that takes any length is wrong for some that it takes.
    return dataclasses.replace(rule, is_certain=True) if case.site.is_complete else rule


def _goes_to_onednn(attrs: Mapping[str, Any]) -> bool:
    """It takes bfloat16 only on some processors, and no explicit padding in a backprop."""
    is_bfloat16 = attrs["T"] == tf.bfloat16
    return ONEDNN and is_bfloat16 and _tf.onednn_takes(tf.bfloat16) and attrs.get("padding") != b"EXPLICIT"


def gradient_adds_up(ops: str, only_broadcasts: bool = False) -> None:
    """Their gradients add up with TensorFlow's own ops, which only `install` would mend."""
    function = if_broadcast if only_broadcasts else in_float32
    library(ops).add(Repairs(around_gradient=AroundGradient(function, HALVES)))


def if_broadcast(call: KernelCall, upstream: Upstream, inner: Callable[[], Any]) -> Any:
    """For a gradient that adds up only where an input was spread over the result."""
    (result,) = upstream
    total = result.shape.num_elements() if result is not None else 0
    sources = (call.inputs[index] for index in call.wanted)
    sizes = [None if source is None else source.shape.num_elements() for source in sources]
    is_short = total is not None and all(each is not None and each * SHORT >= total for each in sizes)
    return inner() if is_short else in_float32(call, upstream, inner)


def in_float32(call: KernelCall, upstream: Upstream, inner: Callable[[], Any]) -> Any:
    """The gradient that the call would have in float32, rounded once."""
    node = halves.widened(call.node)
    if node.dtypes == call.node.dtypes or not kernels.Placement(node.spec.name, node.attrs).is_cpu(_device(upstream)):
        return inner()
    unwanted = tuple(index for index in range(len(call.inputs)) if index not in call.wanted)
    inputs, outputs = list(map(_cast, call.inputs, node.dtypes)), list(map(_cast, call.outputs, node.output_dtypes))
    operation = gradients.as_operation(node, inputs, outputs, unwanted)
    backward = traces.backward_of(node, is_program=False)
    function = functools.partial(backward.in_place_of, call.registered) if backward else call.registered
    found = function(operation, *map(_cast, upstream, node.output_dtypes))
    found = found if isinstance(found, list | tuple) else [found]
    return [_cast(_summed_by_index(each), dtype) for each, dtype in zip(found, call.node.dtypes)]


def _device(upstream: Upstream) -> str:
    if not tf.executing_eagerly():
        return graph_facts.pinned_device(_tf.get_default_graph())
    given = next(each for each in upstream if each is not None)
    return tf.DeviceSpec.from_string(given.device).device_type or ""


def _cast(tensor: Any, dtype: tf.DType) -> Any:
    if tensor is None or not (tensor.dtype.is_floating and dtype.is_floating):
        return tensor
    return tf.cast(tensor, dtype)


def _summed_by_index(gradient: Any) -> Any:
    """Whoever made IndexedSlices dense would add up their repeated rows in half precision."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    if not tf.executing_eagerly() and _tf.is_compiling(_tf.get_default_graph()):
        return tf.convert_to_tensor(gradient)
    indices, places = tf.unique(gradient.indices)
    sums = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(indices))
    return tf.IndexedSlices(sums, indices, gradient.dense_shape)
