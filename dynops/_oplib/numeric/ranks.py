"""Ops that rank or count values."""

import tensorflow as tf

from dynops._oplib.entry import library
from dynops._oplib.plain_ops import in_plain_ops
from dynops._repairs.kernel_call import KernelCall


@in_plain_ops("NthElement")
def _nth_element(call: KernelCall) -> tf.Tensor:
    values, count = call["input"], tf.shape(call["input"])[-1]
    descending = tf.math.top_k(tf.stop_gradient(values), count).values
    found = tf.gather(descending, call["n"] if call["reverse"] else count - 1 - call["n"], axis=-1)
    if not values.dtype.is_floating:
        return found
    # As for the kernel, equal elements then share the gradient.
    return tf.reduce_max(tf.where(values > found[..., None], tf.constant(float("-inf"), values.dtype), values), -1)


library("NthElement").flaw("special", "Where elements are equal, they share its gradient.")


@in_plain_ops("HistogramFixedWidth")
def _histogram(call: KernelCall) -> tf.Tensor:
    values, (low, high) = tf.reshape(call["values"], [-1]), tf.unstack(call["value_range"], 2)
    above = tf.cast(tf.maximum(values, low), tf.float64) - tf.cast(low, tf.float64)
    # For a constant divisor XLA would multiply by the reciprocal, and so miss the edges of the bins. Hence the selects.
    count = tf.where(high > low, tf.cast(call["nbins"], tf.float64), 1)
    width = tf.cast(high, tf.float64) / count - tf.cast(low, tf.float64) / count
    bins = tf.minimum(above / tf.where(above > 0, width, 1), count - 1)
    return tf.math.unsorted_segment_sum(tf.ones_like(values, call["dtype"]), tf.cast(bins, tf.int32), call["nbins"])


@in_plain_ops("InTopK")
def _in_top_k(call: KernelCall) -> tf.Tensor:
    """A row with a prediction that is not finite gives False, and so does a target that is no class."""
    predictions, targets = call["predictions"], call["targets"]
    is_class = (targets >= 0) & (targets < tf.shape(predictions, targets.dtype)[1])
    own = tf.gather(predictions, tf.where(is_class, targets, 0)[:, None], batch_dims=1)
    # One that is not finite counts for so many that its row fails.
    better = tf.where(tf.math.is_finite(predictions), tf.cast(predictions > own, tf.float32), float("inf"))
    return is_class & (tf.reduce_sum(better, 1) < call["k"])
