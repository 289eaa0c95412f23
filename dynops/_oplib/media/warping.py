"""Warping and cropping images."""

from typing import Any

import tensorflow as tf

from dynops._core.schema.records import Docs
from dynops._oplib.builds import ASSUMES_RANK
from dynops._oplib.entry import fallback_for, library
from dynops._oplib.gradient_kit import (
    by_op,
    declared_flat,
    decomposition_for,
    flat,
    gradient_for,
    run,
    shape_of,
    unkept,
    value_of,
)
from dynops._oplib.long_sums import SHORT, beside, long_sum
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import Registered
from dynops._repairs.terms.vocabulary import attr, rank

# On any other value, these kernels only log an error, and return memory that they never wrote.
_TRANSFORMS = library("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
_TRANSFORMS.allow("interpolation", "NEAREST", "BILINEAR").allow("fill_mode", "REFLECT", "WRAP", "CONSTANT", "NEAREST")

library("ExtractGlimpse ExtractGlimpseV2").allow("noise", "uniform", "gaussian", "zero", "")

library("CombinedNonMaxSuppression").require(rank("scores") == 3, why=ASSUMES_RANK)


library("ExtractGlimpse").add(Docs(replacement="ExtractGlimpseV2")).note(
    "Unless both 'centered' and 'normalized' are set, it cuts the glimpse at a shifted place. ExtractGlimpseV2, which "
    "tf.image.extract_glimpse runs, mends that."
)


def _pixels(images: tf.Tensor, owners: tf.Tensor, y: tf.Tensor, x: tf.Tensor, fill: Any) -> tf.Tensor:
    """At whole coordinates, which are floats and may lie outside. `owners` says in which image."""
    batch, height, width, channels = tf.unstack(tf.shape(images), 4)
    is_inside = (y >= 0) & (y < tf.cast(height, y.dtype)) & (x >= 0) & (x < tf.cast(width, x.dtype))
    row, column = (tf.cast(tf.where(is_inside, side, 0.0), tf.int32) for side in (y, x))
    table = tf.reshape(images, [batch * height * width, channels])
    return tf.where(is_inside[..., None], tf.gather(table, (owners * height + row) * width + column), fill)


def _bilinear(images: tf.Tensor, owners: tf.Tensor, y: tf.Tensor, x: tf.Tensor, fill: Any) -> tf.Tensor:
    top, left = tf.floor(y), tf.floor(x)
    down, right = (tf.cast(part[..., None], images.dtype) for part in (y - top, x - left))

    def in_row(row: tf.Tensor) -> tf.Tensor:
        return (1 - right) * _pixels(images, owners, row, left, fill) + right * _pixels(
            images, owners, row, left + 1, fill
        )

    return (1 - down) * in_row(top) + down * in_row(top + 1)


def _mapped(at: tf.Tensor, length: tf.Tensor, fill_mode: str) -> tf.Tensor:
    """A coordinate outside the image, as the kernel brings it back."""
    if fill_mode == "CONSTANT":
        return at
    if fill_mode == "REFLECT":
        period = 2 * length
        below = at + period * tf.floor(-at / period)
        above = at - period * tf.floor(at / period)
        below, above = (
            tf.where(below < -length, below + period, -below - 1),
            tf.where(above >= length, period - above - 1, above),
        )
        at = tf.where(at < 0, below, tf.where(at > length - 1, above, at))
    elif fill_mode == "WRAP":
        turns = tf.floor(abs(at) / tf.maximum(length - 1, 1.0))
        at = tf.where(at < 0, at + length * (turns + 1), tf.where(at > length - 1, at - length * turns, at))
    return tf.clip_by_value(at, 0.0, length - 1)


@fallback_for("ImageProjectiveTransformV3")
def _warped(
    images: tf.Tensor,
    transforms: tf.Tensor,
    output_shape: tf.Tensor,
    fill_value: Any,
    interpolation: str,
    fill_mode: str,
) -> tf.Tensor:
    """For XLA, which has no kernel, and for the gradient."""
    y = tf.cast(tf.range(output_shape[0]), tf.float32)[:, None]
    x = tf.cast(tf.range(output_shape[1]), tf.float32)
    a = [entry[:, None, None] for entry in tf.unstack(transforms, 8, axis=1)]
    depth = a[6] * x + a[7] * y + 1
    is_finite = tf.not_equal(depth, 0)
    depth = tf.where(is_finite, depth, 1.0)
    height, width = (tf.cast(tf.shape(images)[axis], tf.float32) for axis in (1, 2))
    rows = _mapped((a[3] * x + a[4] * y + a[5]) / depth, height, fill_mode)
    columns = _mapped((a[0] * x + a[1] * y + a[2]) / depth, width, fill_mode)
    owners, fill = tf.range(tf.shape(images)[0])[:, None, None], tf.cast(fill_value, images.dtype)
    if interpolation == "NEAREST":
        row, column = (tf.sign(side) * tf.floor(abs(side) + 0.5) for side in (rows, columns))
        return tf.where(is_finite[..., None], _pixels(images, owners, row, column, fill), fill)
    dtype = tf.float64 if images.dtype == tf.float64 else tf.float32
    found = _bilinear(tf.cast(images, dtype), owners, rows, columns, tf.cast(fill, dtype))
    return tf.where(is_finite[..., None], tf.cast(found, images.dtype), fill)


@decomposition_for("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def _warp(call: KernelCall) -> Any:
    fill = call["fill_value"] if "fill_value" in call.node.input_spans else 0.0
    return _warped(
        call["images"], call["transforms"], call["output_shape"], fill, call["interpolation"], call["fill_mode"]
    )


_CROP_SIZE = shape_of("grads", slice(1, 3))


@gradient_for("CropAndResize", "image", registered=Registered.RIGHT)
def _pasted(call: KernelCall, upstream: tf.Tensor) -> Any:
    image = call["image"]
    return {"image": run("CropAndResizeGradImage", call, grads=upstream, image_size=tf.shape(image), T=image.dtype)}


unkept("CropAndResize", "crops")
unkept("ImageProjectiveTransformV2 ImageProjectiveTransformV3", "transformed_images")
by_op("CropAndResizeGradImage", "grads", "CropAndResize", "image", crop_size=_CROP_SIZE)
flat("CropAndResize CropAndResizeGradImage", "boxes", when=attr("method") == b"nearest", registered=Registered.WRONG)
by_op("CropAndResize", "boxes", "CropAndResizeGradBoxes", "grads")
by_op("CropAndResizeGradImage", "boxes", "CropAndResizeGradBoxes", "image", grads=value_of("grads"))


@decomposition_for("CropAndResizeGradBoxes")
def _gradient_of_boxes(call: KernelCall) -> Any:
    image, boxes = tf.cast(call["image"], tf.float32), call["boxes"]
    with tf.GradientTape() as tape:
        tape.watch(boxes)
        places, is_inside = [], True
        for axis in (1, 2):
            count, last = (
                tf.cast(tf.shape(call["grads"])[axis], tf.float32),
                tf.cast(tf.shape(image)[axis] - 1, tf.float32),
            )
            along = tf.where(count > 1, tf.range(count) / tf.maximum(count - 1, 1.0), 0.5)
            start, end = boxes[:, axis - 1, None], boxes[:, axis + 1, None]
            places.append(tf.expand_dims((start + along * (end - start)) * last, 3 - axis))
            is_inside = tf.logical_and(is_inside, (places[-1] >= 0) & (places[-1] <= last))
        crops = _bilinear(image, call["box_ind"][:, None, None], places[0], places[1], 0.0)
        crops = tf.where(tf.expand_dims(is_inside, -1), crops, 0.0)
    return tape.gradient(crops, boxes, call["grads"])


flat("ExtractGlimpse ExtractGlimpseV2", "offsets")


@gradient_for("ExtractGlimpse ExtractGlimpseV2")
def _put_back(call: KernelCall, upstream: tf.Tensor) -> Any:
    """A glimpse of the rows' and columns' numbers tells where each pixel came from. The noise around it is constant."""
    batch, height, width, channels = tf.unstack(tf.shape(call["input"]), 4)
    numbers = tf.cast(tf.stack(tf.meshgrid(tf.range(height), tf.range(width), indexing="ij"), -1) + 1, tf.float32)
    numbers = tf.broadcast_to(numbers, [batch, height, width, 2])
    origins = tf.cast(run(call.node.spec.name, call, input=numbers, uniform_noise=False, noise="zero"), tf.int32) - 1
    places = (tf.range(batch)[:, None, None] * height + origins[..., 0]) * width + origins[..., 1]
    total = tf.math.unsorted_segment_sum(upstream, tf.where(origins[..., 0] < 0, -1, places), batch * height * width)
    return {"input": tf.reshape(total, [batch, height, width, channels])}


declared_flat("ExtractGlimpse")


# Only its result is in half precision.
long_sum("CropAndResizeGradImage", (attr("T") == tf.float16) & (beside("grads", -1) > SHORT), dtypes=())

library("CropAndResizeGradBoxes").flaw("special", "Where a box's samples lie on pixels, its gradient is no derivative.")
