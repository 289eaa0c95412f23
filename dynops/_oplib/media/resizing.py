"""Resizing images."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._oplib.entry import fallback_for, library
from dynops._oplib.gradient_kit import (
    by_op,
    declared_flat,
    decomposition_for,
    flat,
    from_op,
    give,
    gradient_for,
    shape_of,
    unkept,
)
from dynops._oplib.long_sums import SHORT, along, long_sum
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Registered
from dynops._repairs.terms.vocabulary import attr, dim, product, values, when

_KERNEL_TYPES = ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
library("ScaleAndTranslate ScaleAndTranslateGrad").allow("kernel_type", *_KERNEL_TYPES, any_case=True)


library("ResizeBilinearGrad ResizeBicubicGrad ScaleAndTranslateGrad").require(
    *(dim("grads", axis) == dim("original_image", axis) for axis in (0, 3)),
    why="The kernel takes the batch and the channels from 'grads', and a graph from 'original_image'.",
)
library("ResizeNearestNeighborGrad").require(
    when(attr("half_pixel_centers"), attr("align_corners") == 0), why="No resize takes both, so it has no gradient."
)


_SIDES = slice(1, 3)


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


@fallback_for("ResizeNearestNeighborGrad")
def _summed_by_nearest(grads: tf.Tensor, size: tf.Tensor, align_corners: bool, half_pixel_centers: bool) -> tf.Tensor:
    """For XLA, which has no kernel."""
    for axis in (1, 2):
        before, after = size[axis - 1], tf.shape(grads)[axis]
        ends = tf.cast(tf.logical_and(align_corners, after > 1), tf.int32)
        scale = tf.cast(before - ends, tf.float32) / tf.cast(after - ends, tf.float32)
        places = (tf.cast(tf.range(after), tf.float32) + 0.5 * half_pixel_centers) * scale
        nearest = tf.minimum(tf.cast(tf.floor(places + 0.5 * align_corners), tf.int32), before - 1)
        order = [1, 0, 2, 3] if axis == 1 else [2, 1, 0, 3]
        grads = tf.transpose(tf.math.unsorted_segment_sum(tf.transpose(grads, order), nearest, before), order)
    return grads


def _weighted(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Each matrix has a row for each pixel of the result."""
    return tf.einsum("xw,bywc->byxc", columns, tf.einsum("yh,bhwc->bywc", rows, tf.cast(images, rows.dtype)))


def _spread_by_area(upstream: tf.Tensor, axis: int, before: tf.Tensor, align_corners: bool) -> tf.Tensor:
    """Along one axis, to `before` pixels. Each pixel of the result has covered a stretch of those, as in the kernel."""
    after = tf.shape(upstream)[axis]
    ends = tf.cast(tf.logical_and(align_corners, after > 1), tf.int32)
    scale = tf.cast(before - ends, tf.float32) / tf.cast(after - ends, tf.float32)
    edges = tf.cast(tf.range(after + 1), tf.float32)[:, None] * scale
    start, stop = edges[:-1], edges[1:]
    covered = tf.floor(start) + tf.range(tf.math.ceil(scale) + 2)
    weights = tf.math.divide_no_nan(tf.nn.relu(tf.minimum(covered + 1, stop) - tf.maximum(covered, start)), scale)
    order = [1, 0, 2, 3] if axis == 1 else [2, 1, 0, 3]
    shares = tf.transpose(upstream, order)[:, None] * weights[:, :, None, None, None]
    places = tf.minimum(tf.cast(covered, tf.int32), before - 1)
    return tf.transpose(tf.math.unsorted_segment_sum(shares, places, before), order)


@gradient_for("ResizeArea")
def _by_area(call: KernelCall, upstream: tf.Tensor) -> Any:
    """Of the two orders of the axes, that one is taken whose image in between is the smaller."""
    image, sides = call["images"], (*call["images"].shape.with_rank(4)[1:3], *upstream.shape.with_rank(4)[1:3])
    height, width, rows, columns = map(tf.compat.dimension_value, sides)
    is_known = None not in (height, width, rows, columns)
    for axis in (2, 1) if is_known and rows * width < height * columns else (1, 2):
        upstream = _spread_by_area(upstream, axis, tf.shape(image)[axis], call["align_corners"])
    return {"images": tf.cast(upstream, image.dtype)}


def _lanczos(radius: int) -> Callable[[tf.Tensor], tf.Tensor]:
    def kernel(x: tf.Tensor) -> tf.Tensor:
        angle = math.pi * tf.maximum(x, 1e-3)
        return tf.where(x > radius, 0.0, radius * tf.sin(angle) * tf.sin(angle / radius) / tf.square(angle))

    return kernel


def _cubic(inner: list[float], outer: list[float]) -> Callable[[tf.Tensor], tf.Tensor]:
    return lambda x: tf.where(x >= 2, 0.0, tf.where(x >= 1, tf.math.polyval(outer, x), tf.math.polyval(inner, x)))


_KERNELS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {  # by the distance
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "gaussian": lambda x: tf.where(x >= 1.5, 0.0, tf.exp(-2 * tf.square(x))),
    "box": lambda x: (tf.sign(0.5 - x) + 1) / 2,
    "triangle": lambda x: tf.maximum(1 - x, 0.0),
    "keyscubic": _cubic([1.5, -2.5, 0.0, 1.0], [-0.5, 2.5, -4.0, 2.0]),
    "mitchellcubic": _cubic([7 / 6, -2.0, 0.0, 8 / 9], [-7 / 18, 2.0, -10 / 3, 16 / 9]),
}


def _sampling(call: KernelCall, before: tf.Tensor, sides: tf.Tensor, axis: int) -> tf.Tensor:
    """The weights along one axis, from an image to one with this height and width."""
    scale, count = call["scale"][axis - 1], tf.cast(tf.shape(before)[axis], tf.float32)
    centers = (tf.range(tf.cast(sides[axis - 1], tf.float32))[:, None] + 0.5 - call["translation"][axis - 1]) / scale
    width = tf.maximum(1 / scale, 1.0) if call["antialias"] else 1.0
    weights = _KERNELS[call["kernel_type"].lower()](abs(tf.range(count) + 0.5 - centers) / width)
    weights = tf.where((centers >= 0) & (centers <= count), weights, 0.0)
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))


@decomposition_for("ScaleAndTranslate", "scale translation")
def _scaled(call: KernelCall) -> Any:
    return _weighted(call["images"], *(_sampling(call, call["images"], call["size"], axis) for axis in (1, 2)))


@decomposition_for("ScaleAndTranslateGrad")
def _scaled_back(call: KernelCall) -> Any:
    weights = (_sampling(call, call["original_image"], tf.shape(call["grads"])[_SIDES], axis) for axis in (1, 2))
    return _weighted(call["grads"], *map(tf.transpose, weights))


declared_flat("ResizeBilinearGrad")


long_sum("ResizeNearestNeighborGrad", along("grads", [1, 2]) > SHORT * product(values("size")))
