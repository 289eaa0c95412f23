"""Ops on colors."""

from typing import Any

import tensorflow as tf

from dynops._oplib.builds import ASSUMES_RANK
from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import declared_flat, decomposition_for, gradient_for, run
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.vocabulary import rank

library("DrawBoundingBoxes DrawBoundingBoxesV2").require(rank("images") == 4, why=ASSUMES_RANK)


def _pure(hue: tf.Tensor) -> tf.Tensor:
    """The fully saturated color of each hue, which runs from 0 to 6."""
    return tf.clip_by_value(tf.concat([abs(hue - 3) - 1, 2 - abs(hue - 2), 2 - abs(hue - 4)], -1), 0, 1)


@decomposition_for("HSVToRGB")
def _hsv_to_rgb(call: KernelCall) -> Any:
    hue, saturation, value = tf.split(call["images"], 3, -1)
    return value * (1 - saturation + saturation * _pure(6 * hue))


def _extremes(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.reduce_min(images, -1, keepdims=True), tf.reduce_max(images, -1, keepdims=True)


@decomposition_for("AdjustHue")
def _adjust_hue(call: KernelCall) -> Any:
    images = call["images"]
    (red, green, blue), (least, most) = tf.split(images, 3, -1), _extremes(images)
    is_red, is_green = tf.equal(red, most), tf.equal(green, most)
    lead = tf.where(is_red, green - blue, tf.where(is_green, blue - red, red - green))
    start = tf.cast(tf.where(is_red, 0.0, tf.where(is_green, 2.0, 4.0)) + 6 * call["delta"], images.dtype)
    return least + (most - least) * _pure((start + tf.math.divide_no_nan(lead, most - least)) % 6)


@decomposition_for("AdjustSaturation")
def _adjust_saturation(call: KernelCall) -> Any:
    """Each channel's distance from the largest is scaled, until the least is 0."""
    images = call["images"]
    (least, most), scale = _extremes(images), tf.cast(tf.maximum(call["scale"], 0.0), images.dtype)
    ratio = tf.where(scale * (most - least) > most, tf.math.divide_no_nan(most, most - least), scale)
    return most - (most - images) * ratio * tf.cast(most > 0, images.dtype)


@gradient_for("DrawBoundingBoxes DrawBoundingBoxesV2")
def _where_nothing_is_drawn(call: KernelCall, upstream: tf.Tensor) -> Any:
    """Drawn in the colours' numbers, the boxes tell where each colour went."""
    op, blank = call.node.spec.name, tf.zeros_like(upstream, tf.float32)
    found = {
        "images": upstream * tf.cast(run(op, call, images=blank + 1) - run(op, call, images=blank), upstream.dtype)
    }
    if call.wants("colors"):
        count, shape = tf.size(call["colors"]), tf.shape(call["colors"])
        numbers = tf.reshape(tf.cast(tf.range(count) + 1, tf.float32), shape)
        origins = tf.cast(run(op, call, images=blank, colors=numbers), tf.int32) - 1
        origins = tf.where(count > 0, origins, -1)  # without colours, it draws in its own
        found["colors"] = tf.reshape(tf.math.unsorted_segment_sum(tf.cast(upstream, tf.float32), origins, count), shape)
    return found


declared_flat("DrawBoundingBoxes HSVToRGB")

library("RGBToHSV").flaw("special", "Where two channels are equal, its gradient is no derivative.")
