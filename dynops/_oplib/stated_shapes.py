"""Outputs whose shapes are not those that the op's shape function states, on which a graph would rely."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.check import shapes
from dynops._core.schema.records import Cause, InPrograms
from dynops._oplib import layouts_
from dynops._oplib.builds import MISSHAPES, ONEDNN
from dynops._oplib.entry import correction_for
from dynops._oplib.gradients.rules import run
from dynops._repairs import assertions
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr, dim, position, size

# The kernel is right.


def _restate(
    ops: str, names: str, shape: Callable[[KernelCall, str], Any], when: Term | None = None, **options: Any
) -> None:
    """`shape` gives the right static shape of each output."""

    def restated(call: KernelCall, name: str) -> tf.Tensor:
        if call[name].dtype == tf.variant:  # which ExpandDims refuses; these are vectors
            hidden = tf.reshape(call[name], tf.raw_ops.PlaceholderWithDefault(input=[-1], shape=[None]))
        else:
            (hidden,) = assertions.with_hidden_shapes([call[name]])
        hidden.set_shape(shape(call, name))
        return hidden

    @correction_for(ops, when, in_graphs=True, **options)
    def _all_restated(call: KernelCall) -> dict[str, tf.Tensor]:
        return {name: restated(call, name) for name in names.split()}


def _one_longer(call: KernelCall, name: str) -> Any:
    stated = call[name].shape.num_elements()
    return [None if stated is None else stated + 1]


_restate("FractionalAvgPool FractionalMaxPool", "row_pooling_sequence col_pooling_sequence", _one_longer)
_restate("RaggedTensorToVariant", "encoded_ragged", _one_longer, attr("batched_input") & (attr("RAGGED_RANK") == 0))
_restate("DebugNanCount", "output", lambda call, name: [1])
_restate("DebugIdentity DebugIdentityV3", "output", lambda call, name: None, attr("gated_grpc") != 0)
# The shape function gives it rank 4 unless it knows these dims. So this holds for no input, and is left open then.
_UNKNOWN_SIZES = functools.reduce(operator.or_, (dim("input", axis) < 0 for axis in (1, 2, 3)))
_restate(
    "ExtractVolumePatches",
    "patches",
    lambda call, name: [None] * 5,
    _UNKNOWN_SIZES,
    in_programs=InPrograms.ON_SUSPICION,
)

# The shape function is right.


@correction_for(
    "ApproxTopK", when=attr("aggregate_to_topk") == 0, cause=Cause("Its kernel gives fewer candidates than it states.")
)
def _candidates(call: KernelCall) -> Any:
    """The CPU's kernel gives k of them. The best as many as XLA would give serve as well."""
    stated = shapes.infer(call.node, [shapes.Known(shapes.static(call["input"]))])[0].shape
    count = stated and stated[call["reduction_dimension"]]
    return run("ApproxTopK", call, k=count, aggregate_to_topk=True)._asdict() if count else {}


def _dim(tensor: tf.Tensor, axis: int) -> Any:
    known = None if tensor.shape.rank is None else tf.compat.dimension_value(tensor.shape[axis])
    return tf.shape(tensor)[axis] if known is None else known


def _convolved_shape(call: KernelCall) -> list[Any]:
    image, taps, attrs = call["input"], call["filter"], call.node.attrs
    rank = layouts_.rank_of(attrs)
    channels = 1 if layouts_.is_channels_first(attrs) else rank - 1
    dims = [_dim(image, 0)]
    for at, axis in enumerate(axis for axis in range(1, rank) if axis != channels):
        window = 1 if attrs["padding"] == b"SAME" else (_dim(taps, at) - 1) * attrs["dilations"][axis] + 1
        padded = _dim(image, axis) + sum(attrs.get("explicit_paddings", ())[2 * axis : 2 * axis + 2])
        dims.append((padded - window) // attrs["strides"][axis] + 1)
    is_depthwise = call.node.spec.name == "DepthwiseConv2dNative"
    dims.insert(channels, _dim(taps, -1) * (_dim(taps, -2) if is_depthwise else 1))
    # With the input's own batch size, Grappler would find that the reshape changes nothing.
    return [tf.maximum(each, 0) if tf.is_tensor(each) else max(each, 0) for each in dims]


def _empty_result(call: KernelCall) -> Any:
    """Where the result has no elements, oneDNN returns a tensor of the input's shape that it never writes."""
    wrong = call["output"]
    if "CPU" not in wrong.device and tf.config.get_visible_devices("GPU"):
        return {}
    with _tf.stop_recording():
        dims = tf.stack(_convolved_shape(call))
        count = tf.reduce_prod(tf.cast(dims, tf.int64), keepdims=True)
        right = tf.reshape(tf.slice(tf.reshape(wrong, [-1]), tf.zeros([1], tf.int64), count), dims)
        # The backprops want the gradient in the right shape, so it passes by all that.
        if not tf.executing_eagerly():
            right = tf.identity_n([right, wrong])[0]
            right.set_shape(wrong.shape)
            _tf.set_gradient(right.op, lambda op, upstream, _: [None, upstream])
    _tf.record_operation("EmptyConvolution", [right], [wrong], lambda upstream: [upstream])
    return {"output": right}


def _may_be_empty(axes: str) -> Term:
    places = [position(attr("data_format"), axis.encode()) for axis in axes]
    reaches = ((dim("filter", at) - 1) * attr("dilations")[place] for at, place in enumerate(places))
    is_small = functools.reduce(operator.or_, (dim("input", place) <= reach for place, reach in zip(places, reaches)))
    return (attr("T") != tf.float64) & ((size("input") == 0) | ((attr("padding") != b"SAME") & is_small))


if ONEDNN:
    correction_for("Conv2D DepthwiseConv2dNative", _may_be_empty("HW"), cause=MISSHAPES)(_empty_result)
    correction_for("Conv3D", _may_be_empty("DHW"), cause=MISSHAPES)(_empty_result)
    _IS_SMALL = (dim("input", 1) < attr("ksize")[1]) | (dim("input", 2) < attr("ksize")[2])
    _NO_WINDOW = (size("input") == 0) | ((attr("padding") == b"VALID") & _IS_SMALL)
    # With an empty result, the range is empty too. A pool leaves it as it is.
    correction_for("QuantizedAvgPool QuantizedMaxPool", _NO_WINDOW, cause=MISSHAPES)(
        lambda call: {f"{end}_output": tf.reshape(call[f"{end}_input"], []) for end in ("min", "max")}
    )
