"""Ops on each pixel's color."""

from typing import Any

import tensorflow as tf

from dynops._dispatch.kernel_call import KernelCall
from dynops._oplib.gradients.rules import decomposition_for, gradient_for, run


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


@gradient_for("DrawBoundingBoxes DrawBoundingBoxesV2", "images")
def _where_nothing_is_drawn(call: KernelCall, upstream: tf.Tensor) -> Any:
    ones, zeros = (run(call.node.spec.name, call, images=fill(upstream)) for fill in (tf.ones_like, tf.zeros_like))
    return {"images": upstream * (ones - zeros)}
