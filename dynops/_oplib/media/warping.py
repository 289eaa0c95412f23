"""Warping and cropping images."""

from typing import Any

import tensorflow as tf

from dynops._core.schema.records import Docs
from dynops._oplib.builds import ASSUMES_RANK
from dynops._oplib.entry import library
from dynops._oplib.gradient_kit import (
    by_op,
    declared_flat,
    flat,
    gradient_for,
    run,
    shape_of,
    unkept,
    value_of,
)
from dynops._oplib.long_sums import SHORT, beside, long_sum
from dynops._oplib.plain_ops import as_float32, backward, dims, in_plain_ops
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


@in_plain_ops("ImageProjectiveTransformV2 ImageProjectiveTransformV3", gradient=True)
def _warped(call: KernelCall) -> tf.Tensor:
    images, output_shape, fill_mode = call["images"], call["output_shape"], call["fill_mode"]
    fill_value = call["fill_value"] if "fill_value" in call.node.input_spans else 0.0
    y = tf.cast(tf.range(output_shape[0]), tf.float32)[:, None]
    x = tf.cast(tf.range(output_shape[1]), tf.float32)
    a = [entry[:, None, None] for entry in tf.unstack(call["transforms"], 8, axis=1)]
    depth = a[6] * x + a[7] * y + 1
    is_finite = tf.not_equal(depth, 0)
    depth = tf.where(is_finite, depth, 1.0)
    height, width = (tf.cast(tf.shape(images)[axis], tf.float32) for axis in (1, 2))
    rows = _mapped((a[3] * x + a[4] * y + a[5]) / depth, height, fill_mode)
    columns = _mapped((a[0] * x + a[1] * y + a[2]) / depth, width, fill_mode)
    owners, fill = tf.range(tf.shape(images)[0])[:, None, None], tf.cast(fill_value, images.dtype)
    if call["interpolation"] == "NEAREST":
        row, column = (tf.sign(side) * tf.floor(abs(side) + 0.5) for side in (rows, columns))
        return tf.where(is_finite[..., None], _pixels(images, owners, row, column, fill), fill)
    dtype = tf.float64 if images.dtype == tf.float64 else tf.float32
    found = _bilinear(tf.cast(images, dtype), owners, rows, columns, tf.cast(fill, dtype))
    return tf.where(is_finite[..., None], tf.cast(found, images.dtype), fill)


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


def _sampled_at(boxes: tf.Tensor, axis: int, length: Any, count: Any) -> tf.Tensor:
    """For each box, the coordinates of its `count` samples along one axis of an image with this length."""
    start, end = (as_float32(boxes[:, at, None]) for at in (axis - 1, axis + 1))
    last, steps = tf.cast(length - 1, tf.float64), tf.cast(tf.maximum(count - 1, 1), tf.float64)
    step = as_float32(as_float32(as_float32(end - start) * last) / steps)
    places = as_float32(start * last) + as_float32(tf.cast(tf.range(count), tf.float64) * step)
    return tf.cast(tf.where(count > 1, places, 0.5 * as_float32(start + end) * last), tf.float32)


def _cropped(call: KernelCall, image: tf.Tensor, boxes: tf.Tensor, size: tf.Tensor, fill: float = 0.0) -> tf.Tensor:
    batch, height, width, channels = dims(image, 4)
    y = _sampled_at(boxes, 1, height, size[0])[:, :, None]
    x = _sampled_at(boxes, 2, width, size[1])[:, None, :]
    is_inside = (y >= 0) & (y <= tf.cast(height - 1, y.dtype)) & (x >= 0) & (x <= tf.cast(width - 1, x.dtype))
    table = tf.cast(tf.reshape(image, [batch * height * width, channels]), tf.float32)

    def pixels(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        row = tf.clip_by_value(tf.cast(rows, tf.int32), 0, height - 1)
        column = tf.clip_by_value(tf.cast(columns, tf.int32), 0, width - 1)
        return tf.gather(table, (call["box_ind"][:, None, None] * height + row) * width + column)

    def between(before: tf.Tensor, after: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
        return before + (after - before) * (at - tf.floor(at))[..., None]

    if call["method"] == "nearest":
        crops = pixels(*(tf.floor(tf.cast(side, tf.float64) + 0.5) for side in (y, x)))
    else:
        left, right = tf.floor(x), tf.math.ceil(x)
        top, bottom = (between(pixels(row, left), pixels(row, right), x) for row in (tf.floor(y), tf.math.ceil(y)))
        crops = between(top, bottom, y)
    return tf.where(is_inside[..., None], crops, fill)


@in_plain_ops("CropAndResize")
def _crops(call: KernelCall) -> tf.Tensor:
    return _cropped(call, call["image"], call["boxes"], call["crop_size"], call["extrapolation_value"])


@in_plain_ops("CropAndResizeGradImage")
def _gradient_of_image(call: KernelCall) -> tf.Tensor:
    image = tf.ensure_shape(tf.zeros(call["image_size"], call["T"]), [None] * 4)
    return backward(lambda image: _cropped(call, image, call["boxes"], _CROP_SIZE(call)), image, call["grads"])


@in_plain_ops("CropAndResizeGradBoxes", gradient=True)
def _gradient_of_boxes(call: KernelCall) -> tf.Tensor:
    return backward(lambda boxes: _cropped(call, call["image"], boxes, _CROP_SIZE(call)), call["boxes"], call["grads"])


@in_plain_ops("ExtractGlimpseV2", when=attr("noise") == "zero")
def _glimpses(call: KernelCall) -> tf.Tensor:
    """Random noise has no second form, since the kernel's cannot be drawn again."""
    images, size, offsets = call["input"], call["size"], as_float32(call["offsets"])
    sides = tf.cast(tf.shape(images)[1:3], tf.float64)
    if call["normalized"]:
        offsets = as_float32(offsets * sides)
    if call["centered"] and call["normalized"]:
        offsets = as_float32(as_float32(offsets / 2 + sides / 2) - tf.cast(size, tf.float64) / 2)
    elif call["centered"]:
        offsets = as_float32(offsets + sides / 2)
    corners = tf.cast(tf.cast(offsets, tf.int32), tf.float32)
    y = corners[:, 0, None, None] + tf.cast(tf.range(size[0]), tf.float32)[:, None]
    x = corners[:, 1, None, None] + tf.cast(tf.range(size[1]), tf.float32)
    return _pixels(images, tf.range(tf.shape(images)[0])[:, None, None], y, x, 0.0)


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

library("CropAndResizeGradBoxes").flaw("special boxes", "Where a box's samples lie on pixels, it jumps.")
