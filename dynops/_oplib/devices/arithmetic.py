"""Segment reductions and Fourier transforms whose only kernels are for a GPU or for XLA."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._oplib.entry import fallback_for
from dynops._oplib.gradient_kit import run
from dynops._oplib.long_sums import long_sum
from dynops._oplib.needs import Assertions, between, laid_out, needs
from dynops._oplib.repeats import repeats_often
from dynops._repairs.terms.vocabulary import rank, size, values

_raw = tf.raw_ops


def _by_segments(op: str) -> Any:
    def function(data: tf.Tensor, segment_ids: tf.Tensor, num_segments: tf.Tensor) -> tf.Tensor:
        """As under XLA, rows whose ids are out of range count for nothing."""
        ids = tf.cast(segment_ids, tf.int64)
        ids = tf.where(ids < tf.cast(num_segments, tf.int64), ids, -1)
        return run(op, data=data, segment_ids=ids, num_segments=num_segments)

    return function


_SEGMENTS = needs(rank("num_segments") == 0, values("num_segments") >= 0, why="It is the first dim of the result.")
for _kind in ("Sum", "Prod", "Min", "Max"):
    fallback_for(f"Segment{_kind}V2", requires=_SEGMENTS)(_by_segments(f"UnsortedSegment{_kind}"))
long_sum("SegmentSumV2 SegmentProdV2", repeats_often("segment_ids"), under_xla=True)


def _along(x: tf.Tensor, axis: tf.Tensor, length: tf.Tensor, transform: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Transforms one axis, after it is cut to a length or filled up with zeros."""
    sizes = tf.shape(x)
    before, after = sizes[:axis], sizes[axis + 1 :]
    rows = tf.transpose(tf.reshape(x, [tf.reduce_prod(before), sizes[axis], tf.reduce_prod(after)]), [0, 2, 1])
    rows = transform(tf.pad(rows[:, :, :length], [[0, 0], [0, 0], [0, tf.maximum(length - sizes[axis], 0)]]))
    return tf.reshape(tf.transpose(rows, [0, 2, 1]), tf.concat([before, tf.shape(rows)[2:], after], 0))


def _fourier(op: str) -> Any:
    is_inverse, is_real = op.startswith("I"), "R" in op

    def function(input: tf.Tensor, fft_length: tf.Tensor, axes: tf.Tensor, **dtypes: tf.DType) -> tf.Tensor:
        checks, axes = Assertions(op), axes % tf.maximum(tf.rank(input), 1)
        checks.require(tf.equal(tf.size(tf.unique(axes).y), tf.size(axes)), "'axes' must not have an axis twice.", axes)
        (axes,), x, last = checks.after(axes), input, fft_length[-1:]

        def step(at: tf.Tensor, x: tf.Tensor) -> Any:
            return at + 1, _along(x, axes[at], fft_length[at], tf.signal.ifft if is_inverse else tf.signal.fft)

        if is_real and not is_inverse:
            forward = functools.partial(_raw.RFFT, fft_length=last, Tcomplex=dtypes["Tcomplex"])
            x = _along(x, axes[-1], last[0], lambda rows: forward(input=rows))
        loose = tf.TensorShape([]), tf.TensorShape(None)
        _, x = tf.while_loop(lambda at, x: at < tf.size(axes) - int(is_real), step, (0, x), loose)
        if is_real and is_inverse:
            backward = functools.partial(_raw.IRFFT, fft_length=last, Treal=dtypes["Treal"])
            x = _along(x, axes[-1], last[0] // 2 + 1, lambda rows: backward(input=rows))
        return tf.ensure_shape(x, input.shape.rank and [None] * input.shape.rank)

    return function


_AXES = (
    *laid_out("axes", "axis"),
    *laid_out("fft_length", "axis"),
    *needs(size("axes") >= 1, size("fft_length") == size("axes"), why="Each axis to transform has a length."),
    *between(values("axes"), 0 - rank("input"), rank("input") - 1, why="They are axes of 'input'."),
    *needs(values("fft_length") > 0, why="There is no transform of length 0."),
)
for _op in ("FFTND", "IFFTND", "RFFTND", "IRFFTND"):
    # Their shape function gives the input's shape, whatever the lengths are.
    fallback_for(_op, requires=_AXES, compiles=False, infers_shapes=False)(_fourier(_op))
