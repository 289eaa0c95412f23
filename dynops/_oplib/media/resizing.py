"""Resizing images."""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import (
    by_op,
    declared_flat,
    flat,
    from_op,
    give,
    shape_of,
    unkept,
)
from dynops._oplib.halves import HALVES, through_float32
from dynops._oplib.long_sums import SHORT, along, long_sum
from dynops._oplib.plain_ops import as_float32, backward, dims, in_plain_ops
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Cause, InPrograms, Registered, Rule
from dynops._repairs.terms.vocabulary import attr, dim, product, size, values, when

Taps = tuple[tf.Tensor, tf.Tensor]
"""For each pixel of the result along one axis, a row of places in the image and a row of their weights."""

library("ResizeBilinearGrad ResizeBicubicGrad ScaleAndTranslateGrad").require(
    *(dim("grads", axis) == dim("original_image", axis) for axis in (0, 3)),
    why="The kernel takes the batch and the channels from 'grads', and a graph from 'original_image'.",
)
library("ResizeNearestNeighborGrad").require(
    when(attr("half_pixel_centers"), attr("align_corners") == 0), why="No resize takes both, so it has no gradient."
)


_SIDES = slice(1, 3)
_FUSED = 4  # taps


def _original(call: KernelCall) -> tf.Tensor:
    """The backward ops read only its shape and dtype, and not all of them take half precision."""
    return call["images"] if call["images"].dtype.size > 2 else tf.cast(call["images"], tf.float32)


give(
    "ResizeBicubic",
    from_op("images", "ResizeBicubicGrad", "grads", original_image=_original),
    when=(attr("T") == tf.float16) | (attr("T") == tf.bfloat16),
)
for _forward in ("ResizeBilinear", "ResizeBicubic"):
    by_op(_forward, "images", f"{_forward}Grad", "grads", original_image=_original)
    by_op(f"{_forward}Grad", "grads", _forward, "images", size=shape_of("grads", _SIDES))
by_op("ResizeNearestNeighbor", "images", "ResizeNearestNeighborGrad", "grads", size=shape_of("images", _SIDES))
by_op("ResizeNearestNeighborGrad", "grads", "ResizeNearestNeighbor", "images", size=shape_of("grads", _SIDES))
_SCALED_BACK = from_op(
    "images", "ScaleAndTranslateGrad", "grads", original_image=lambda call: tf.cast(call["images"], tf.float32)
)
give("ScaleAndTranslate", _SCALED_BACK, "images", when=attr("T") != tf.float32, registered=Registered.RAISES)
give("ScaleAndTranslate", _SCALED_BACK, "images", registered=Registered.RIGHT)
by_op("ScaleAndTranslateGrad", "grads", "ScaleAndTranslate", "images", size=shape_of("grads", _SIDES))
flat("ResizeBilinearGrad ResizeBicubicGrad ScaleAndTranslateGrad", "original_image")
unkept("ResizeBilinear ResizeBicubic ResizeNearestNeighbor ScaleAndTranslate", "resized_images")


@in_plain_ops("ResizeNearestNeighborGrad")
def _summed_by_nearest(call: KernelCall) -> tf.Tensor:
    grads, align_corners, half_pixel_centers = call["grads"], call["align_corners"], call["half_pixel_centers"]
    for axis in (1, 2):
        before, after = call["size"][axis - 1], tf.shape(grads)[axis]
        scale = tf.cast(_scale(before, after, align_corners), tf.float32)
        places = (tf.cast(tf.range(after), tf.float32) + 0.5 * half_pixel_centers) * scale
        nearest = tf.minimum(tf.cast(tf.floor(places + 0.5 * align_corners), tf.int32), before - 1)
        order = [1, 0, 2, 3] if axis == 1 else [2, 1, 0, 3]
        grads = tf.transpose(tf.math.unsorted_segment_sum(tf.transpose(grads, order), nearest, before), order)
    return grads


def _resampled(images: tf.Tensor, size: tf.Tensor, taps: Callable[[int, Any, Any], Taps]) -> tf.Tensor:
    """`taps` takes an axis, and its length before and after. The axis goes first that leaves the smaller image."""
    _, height, width, _ = before = dims(images, 4)
    known = tf.get_static_value(size)
    rows, columns = (1, 1) if known is None else known
    is_wide = isinstance(height, int) and isinstance(width, int) and rows * width > height * columns
    images = tf.ensure_shape(tf.cast(images, tf.float32), [None] * 4)
    for axis in (2, 1) if is_wide else (1, 2):
        places, weights = taps(axis, before[axis], size[axis - 1])
        places = tf.clip_by_value(tf.cast(places, tf.int32), 0, before[axis] - 1)
        images = _weighted(images, axis, places, tf.cast(weights, tf.float32))
    return images


def _weighted(images: tf.Tensor, axis: int, places: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """XLA fuses a sum that is spelt out, and is many times slower on a reduction. So that gets few terms."""
    filler = [[0, 0], [0, -tf.shape(places)[1] % _FUSED]]
    places = tf.maximum(tf.pad(places, filler), places[:, :1])  # the filler reads no pixel that the others do not
    weights = tf.pad(weights, filler)[(..., *[None] * (3 - axis))]
    terms = (tf.gather(images, places[:, at::_FUSED], axis=axis) * weights[:, at::_FUSED] for at in range(_FUSED))
    return tf.reduce_sum(functools.reduce(tf.add, terms), axis + 1)


def _scale(before: Any, after: Any, align_corners: bool) -> tf.Tensor:
    ends = tf.cast(tf.logical_and(align_corners, after > 1), tf.int32)
    return as_float32(tf.cast(before - ends, tf.float64) / tf.cast(after - ends, tf.float64))


def _counted(count: Any) -> tf.Tensor:
    return tf.cast(tf.range(tf.cast(count, tf.int32)), tf.float64)


@in_plain_ops("ResizeArea", gradient=True, takes_any_size=False)
def _by_area(call: KernelCall) -> tf.Tensor:
    def taps(axis: int, before: Any, after: Any) -> Taps:
        """Each pixel of the result covers a stretch of the image's."""
        scale = _scale(before, after, call["align_corners"])
        edges = as_float32(_counted(after + 1)[:, None] * scale)
        start, stop = edges[:-1], edges[1:]
        covered = tf.floor(start) + _counted(
            (before + after - 1) // tf.maximum(after - int(call["align_corners"]), 1) + 1
        )
        return covered, tf.math.divide_no_nan(
            tf.nn.relu(tf.minimum(covered + 1, stop) - tf.maximum(covered, start)), scale
        )

    return _resampled(call["images"], call["size"], taps)


def _bicubic_taps(call: KernelCall, axis: int, before: Any, after: Any) -> Taps:
    """The kernel reads its weights from a table with 1,024 steps for each pixel."""
    half = 0.5 * call["half_pixel_centers"]
    centers = as_float32(
        as_float32((_counted(after)[:, None] + half) * _scale(before, after, call["align_corners"])) - half
    )
    left, offsets = tf.floor(centers), _counted(4) - 1
    distances = abs(tf.round((centers - left) * 1024) / 1024 - offsets)
    if not half:
        return left + offsets, _cubic([1.25, -2.25, 0.0, 1.0], [-0.75, 3.75, -6.0, 3.0])(distances)
    is_inside = (left + offsets >= 0) & (left + offsets < tf.cast(before, tf.float64))
    return left + offsets, _normalized(_KERNELS["keyscubic"][1](distances), is_inside)


def _normalized(weights: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    weights = tf.where(counts, weights, 0)
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))


@in_plain_ops("ResizeBicubic", takes_any_size=False)
def _bicubic(call: KernelCall) -> tf.Tensor:
    return _resampled(call["images"], call["size"], functools.partial(_bicubic_taps, call))


@in_plain_ops("ResizeBicubicGrad", takes_any_size=False)
def _bicubic_backward(call: KernelCall) -> tf.Tensor:
    return _spread_back(call, _bicubic_taps)


def _spread_back(call: KernelCall, taps: Callable[..., Taps]) -> tf.Tensor:
    size = tf.shape(call["grads"])[_SIDES]
    image = tf.zeros_like(call["original_image"])
    return backward(lambda image: _resampled(image, size, functools.partial(taps, call)), image, call["grads"])


def _lanczos(radius: int) -> Callable[[tf.Tensor], tf.Tensor]:
    def kernel(x: tf.Tensor) -> tf.Tensor:
        angle = math.pi * tf.maximum(x, 1e-3)
        return tf.where(x <= radius, radius * tf.sin(angle) * tf.sin(angle / radius) / tf.square(angle), 0)

    return kernel


def _cubic(inner: list[float], outer: list[float]) -> Callable[[tf.Tensor], tf.Tensor]:
    def kernel(x: tf.Tensor) -> tf.Tensor:
        near, far = (tf.math.polyval([tf.constant(each, x.dtype) for each in side], x) for side in (inner, outer))
        return tf.where(x < 2, tf.where(x < 1, near, far), 0)

    return kernel


# Each with its radius, and as a function of the distance.
_KERNELS: dict[str, tuple[float, Callable[[tf.Tensor], tf.Tensor]]] = {
    **{f"lanczos{radius}": (radius, _lanczos(radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: tf.where(x < 1.5, tf.exp(-2 * tf.square(x)), 0)),
    "box": (1, lambda x: (tf.sign(0.5 - x) + 1) / 2),
    "triangle": (1, lambda x: tf.maximum(1 - x, 0)),
    "keyscubic": (2, _cubic([1.5, -2.5, 0.0, 1.0], [-0.5, 2.5, -4.0, 2.0])),
    "mitchellcubic": (2, _cubic([7 / 6, -2.0, 0.0, 8 / 9], [-7 / 18, 2.0, -10 / 3, 16 / 9])),
}
library("ScaleAndTranslate ScaleAndTranslateGrad").allow("kernel_type", *_KERNELS, any_case=True)


def _scaled_taps(call: KernelCall, axis: int, before: Any, after: Any) -> Taps:
    """With `antialias` their number depends on the scale, which XLA must then know while it compiles."""
    radius, kernel = _KERNELS[call["kernel_type"].lower()]
    step, count = as_float32(1 / as_float32(call["scale"][axis - 1])), tf.cast(before, tf.float64)
    shift = as_float32(step * as_float32(call["translation"][axis - 1]))
    centers = as_float32(as_float32((_counted(after)[:, None] + 0.5) * step) - shift)
    width = tf.maximum(step, 1) if call["antialias"] else tf.constant(1, tf.float64)
    span = tf.minimum(2 * tf.math.ceil(radius * width) + 1, count)
    places = tf.clip_by_value(tf.math.ceil(centers - radius * width - 0.5), 0, count - span) + _counted(span)
    distances = abs(as_float32(as_float32(places + 0.5 - centers) * as_float32(1 / width)))
    return places, _normalized(kernel(distances), (centers >= 0) & (centers <= count))


@in_plain_ops("ScaleAndTranslate", gradient="scale translation", takes_any_size=False)
def _scaled(call: KernelCall) -> tf.Tensor:
    return _resampled(call["images"], call["size"], functools.partial(_scaled_taps, call))


@in_plain_ops("ScaleAndTranslateGrad", gradient=True, takes_any_size=False)
def _scaled_backward(call: KernelCall) -> tf.Tensor:
    return _spread_back(call, _scaled_taps)


declared_flat("ResizeBilinearGrad")


long_sum("ResizeNearestNeighborGrad", along("grads", [1, 2]) > SHORT * product(values("size")))

library("ResizeBilinearGrad").rule(
    Rule(
        through_float32,
        cause=Cause("In half precision, XLA's kernel for the CPU gives numbers without a meaning."),
        dtypes=HALVES,
        in_graphs=True,
        on_cpus_only=True,
        under_xla=True,
        only_under_xla=True,
        when=size("grads") > 0,
        in_programs=InPrograms.ON_SUSPICION,
    )
)
