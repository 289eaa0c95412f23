"""Pools, dilations and patches in plain ops, for XLA and for float64. None holds more than its input and its result."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dynops._oplib import layouts
from dynops._oplib.gradient_kit import decomposition_for
from dynops._oplib.plain_ops import backward, dims, in_plain_ops
from dynops._repairs.gradients import Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Registered


def _starts(length: Any, window: Any, stride: int, padding: str) -> tf.Tensor:
    """Where each window begins along one axis. That is before the axis does, if it is padded."""
    if padding == "VALID":
        return tf.range(tf.maximum((length - window) // stride + 1, 0)) * stride
    count = (length + stride - 1) // stride
    return tf.range(count) * stride - tf.maximum((count - 1) * stride + window - length, 0) // 2


def _windows_along(tensor: tf.Tensor, axis: int, window: int, stride: int, padding: str) -> tuple[tf.Tensor, tf.Tensor]:
    """The axis becomes two: the windows, and the places in each. The second result tells which are no padding."""
    length, rank = tf.shape(tensor)[axis], tensor.shape.rank
    places = _starts(length, window, stride, padding)[:, None] + tf.range(window)
    is_inside = ((places >= 0) & (places < length))[(..., *[None] * (rank - 1 - axis))]
    taken = tf.gather(tensor, tf.clip_by_value(places, 0, length - 1), axis=axis)
    return tf.where(is_inside, taken, tf.zeros([], tensor.dtype)), is_inside


def _lacks_sizes(call: KernelCall, upstream: Upstream) -> bool:
    """TensorFlow's gradient needs them."""
    return not call["input"].shape[1:].is_fully_defined()


@in_plain_ops("ExtractVolumePatches")
@decomposition_for("ExtractVolumePatches", is_needed=_lacks_sizes, registered=Registered.RAISES)
def _patches(call: KernelCall) -> tf.Tensor:
    volume = tf.ensure_shape(call["input"], [None] * 5)
    for axis in (3, 2, 1):
        windows, _ = _windows_along(volume, axis, call["ksizes"][axis], call["strides"][axis], call["padding"])
        windows = tf.transpose(windows, [*range(axis + 1), *range(axis + 2, 5), axis + 1, 5])
        *sides, window, channels = dims(windows, 6)
        volume = tf.reshape(windows, [*sides, window * channels])
    return volume


def _averages(call: KernelCall, volume: tf.Tensor) -> tf.Tensor:
    volume = tf.ensure_shape(volume, [None] * 5)
    for axis in (2, 3, 4) if layouts.is_channels_first(call.node.attrs) else (1, 2, 3):
        windows, is_inside = _windows_along(volume, axis, call["ksize"][axis], call["strides"][axis], call["padding"])
        volume = tf.reduce_sum(windows, axis + 1) / tf.reduce_sum(tf.cast(is_inside, volume.dtype), 1)
    return volume


@in_plain_ops("AvgPool3D")
def _average_pool(call: KernelCall) -> tf.Tensor:
    return _averages(call, call["input"])


@in_plain_ops("AvgPool3DGrad")
def _average_pool_backward(call: KernelCall) -> tf.Tensor:
    volume = tf.zeros(call["orig_input_shape"], call["T"])
    return backward(lambda volume: _averages(call, volume), volume, call["grad"])


@in_plain_ops("MaxPool3DGradGrad")
def _at_the_largest(call: KernelCall) -> tf.Tensor:
    """From the last axis on, so that of equal elements the first in the window is taken."""
    volume, grad = (tf.ensure_shape(call[name], [None] * 5) for name in ("orig_input", "grad"))
    for axis in (4, 3, 2) if layouts.is_channels_first(call.node.attrs) else (3, 2, 1):
        window = axis, call["ksize"][axis], call["strides"][axis], call["padding"]
        (volume, is_inside), (grad, _) = _windows_along(volume, *window), _windows_along(grad, *window)
        volume = tf.where(is_inside, volume, tf.reduce_min(volume))
        is_largest = is_inside & tf.equal(volume, tf.reduce_max(volume, axis + 1, keepdims=True))
        is_first = is_largest & tf.equal(tf.cumsum(tf.cast(is_largest, tf.int32), axis + 1), 1)
        volume, grad = tf.reduce_max(volume, axis + 1), tf.reduce_sum(tf.where(is_first, grad, 0), axis + 1)
    return grad


def _winners(
    call: KernelCall, images: tf.Tensor, window: Sequence[Any], rates: Sequence[int], taps: tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """For each window and channel: the first tap at which the image, plus `taps`, is largest; and that element's place.

    A tap counts through the window's rows, and is -1 if none lies in the image. A place counts through all the images.
    """
    images = tf.stop_gradient(tf.ensure_shape(images, [None] * 4))
    batch, height, width, channels = dims(images, 4)
    tops, lefts = (
        _starts(length, (window[at] - 1) * rates[at] + 1, call["strides"][at + 1], call["padding"])
        for at, length in enumerate((height, width))
    )

    def try_tap(tap: tf.Tensor, best: tf.Tensor, best_tap: tf.Tensor) -> Any:
        y, x = tops + tap // window[1] * rates[0], lefts + tap % window[1] * rates[1]
        is_inside = ((y >= 0) & (y < height))[:, None, None] & ((x >= 0) & (x < width))[:, None]
        rows = tf.gather(images, tf.clip_by_value(y, 0, height - 1), axis=1)
        found = tf.gather(rows, tf.clip_by_value(x, 0, width - 1), axis=2)
        if taps is not None:
            found += tf.gather(tf.reshape(tf.stop_gradient(taps), [-1, channels]), tap)
        wins = is_inside & ((found > best) | (best_tap < 0))
        return tap + 1, *(
            tf.ensure_shape(tf.where(wins, *pair), best.shape) for pair in ((found, best), (tap, best_tap))
        )

    shape = [batch, tf.size(tops), tf.size(lefts), channels]
    count = window[0] * window[1]
    start = tf.constant(0), tf.zeros(shape, images.dtype), tf.fill(shape, -1)
    *_, tap = tf.while_loop(lambda tap, *_: tap < count, try_tap, start, maximum_iterations=count)
    y = tf.clip_by_value(tops[:, None, None] + tap // window[1] * rates[0], 0, height - 1)
    x = tf.clip_by_value(lefts[:, None] + tap % window[1] * rates[1], 0, width - 1)
    return tap, ((tf.range(batch)[:, None, None, None] * height + y) * width + x) * channels + tf.range(channels)


def _elements(tensor: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.reshape(tensor, [-1]), places)


def _image_starts(call: KernelCall) -> Any:
    """What `argmax` lacks of an element's place among all the images."""
    batch, *sides = dims(call["input"], 4)
    return 0 if call["include_batch_in_index"] else tf.range(batch)[:, None, None, None] * tf.reduce_prod(sides)


@in_plain_ops("MaxPoolWithArgmax")
def _max_pool(call: KernelCall) -> Any:
    _, places = _winners(call, call["input"], call["ksize"][1:3], (1, 1))
    return _elements(call["input"], places), tf.cast(places - _image_starts(call), call["Targmax"])


@in_plain_ops("MaxPoolGradWithArgmax")
def _max_pool_backward(call: KernelCall) -> tf.Tensor:
    places = tf.cast(call["argmax"], tf.int32) + _image_starts(call)
    return tf.reshape(
        tf.math.unsorted_segment_sum(call["grad"], places, tf.size(call["input"])), tf.shape(call["input"])
    )


def _dilated(call: KernelCall, images: tf.Tensor, taps: tf.Tensor) -> tf.Tensor:
    *window, channels = dims(taps, 3)
    tap, places = _winners(call, images, window, call["rates"][1:3], taps)
    found = _elements(images, places) + _elements(taps, tf.maximum(tap, 0) * channels + tf.range(channels))
    return tf.where(tap < 0, tf.constant(images.dtype.min, images.dtype), found)


@in_plain_ops("Dilation2D")
def _dilation(call: KernelCall) -> tf.Tensor:
    return _dilated(call, call["input"], call["filter"])


@in_plain_ops("Dilation2DBackpropInput")
def _dilation_backward(call: KernelCall) -> tf.Tensor:
    return backward(lambda images: _dilated(call, images, call["filter"]), call["input"], call["out_backprop"])


@in_plain_ops("Dilation2DBackpropFilter")
def _dilation_by_filter(call: KernelCall) -> tf.Tensor:
    return backward(lambda taps: _dilated(call, call["input"], taps), call["filter"], call["out_backprop"])
