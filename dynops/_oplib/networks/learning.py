"""Normalization, losses, decoders and solvers."""

from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core.schema.records import Running
from dynops._oplib.builds import ASSUMES_RANK, before
from dynops._oplib.entry import after, fallback_for, library
from dynops._oplib.gradient_kit import (
    by_op,
    declared_flat,
    decomposition_for,
    give,
    gradient_for,
    refuse,
    run,
    summed_to,
    unkept,
    value_of,
)
from dynops._oplib.layouts import Layout
from dynops._oplib.long_sums import FLOAT16, MOST_IN_FLOAT16, SHORT, long_sum
from dynops._oplib.needs import between, laid_out, needs
from dynops._oplib.outputs import without_meaning, zero_unless
from dynops._oplib.trials import channels_first
from dynops._repairs.gradients import Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import InPrograms, Registered
from dynops._repairs.terms.vocabulary import attr, dim, rank, size, values, when

library("NearestNeighbors").require(
    values("k") >= 0, why="It is a dim of the result, and a negative one ends the process."
)

library("FusedBatchNormV3 FusedBatchNormGradV3").require(
    when((attr("data_format") == "NDHWC") | (attr("data_format") == "NCDHW"), rank("x") == 5),
    why="The kernel would take it for another layout.",
)
library("CTCLoss").require(dim("inputs", 2) > 0, why="The kernel reads the last class, which is the blank.")
library("LRNGrad").require(rank("output_image") == 4, why=ASSUMES_RANK)
_SDCA = library("SdcaOptimizer SdcaOptimizerV2").add(Running(writes_to_input=True))  # to `example_state_data`
_SDCA.require(size("sparse_weights") >= size("sparse_indices"), why="The kernel reads a weight for each index.")
_SDCA.require(size("sparse_feature_values") >= size("sparse_feature_indices"), why="It reads a value for each feature.")
_SDCA.require(dim("dense_features", 0) >= size("example_weights"), why="The kernel reads a row for each example.")

if before("2.22"):
    for _one, _none in (("features", "labels"), ("labels", "features")):
        library("SoftmaxCrossEntropyWithLogits").require(
            when((size(_one) > 0) & (rank(_none) > 0) & (dim(_one, -1) == 1), dim(_none, -1) > 0),
            why="A single class is broadcast to none, and then the kernel takes the largest of no logits.",
        )

library("CTCGreedyDecoder CTCBeamSearchDecoder").gives_in_order("decoded_indices decoded_shape")

without_meaning("FusedBatchNormGrad FusedBatchNormGradV2", "reserve_space_3 reserve_space_4")
without_meaning("FusedBatchNormGradV3", "reserve_space_4 reserve_space_5")


@after(
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    (attr("is_training") == 0) | (size("x") == 0),
    in_programs=InPrograms.NEVER,
)
def _reserves(call: KernelCall) -> Any:
    """TensorFlow's own kernel fills them only for a gradient in training. oneDNN's passes on the statistics too."""
    names = [arg.name for arg in call.node.spec.outputs[3:]]
    if call["is_training"]:
        return zero_unless(tf.size(call["x"]) > 0, call, *names)
    return dict(zip(names, (call["mean"], call["variance"], *(run("ZerosLike", x=each) for each in call.outputs[5:]))))


_RESERVES = tuple(f"reserve_space_{number}" for number in (1, 2, 3))
library("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3").rule(
    channels_first(Layout(others=("scale", *_RESERVES), unless="is_training"))
)


@fallback_for(
    "CTCLossV2",
    requires=(
        *laid_out("inputs", "time, batch, class"),
        *needs(dim("inputs", 2) > 0, why="Class 0 is the blank."),
        *between(values("labels_values"), 1, dim("inputs", 2) - 1, why="They are classes, and class 0 is the blank."),
    ),
    compiles=False,
)
def _ctc_loss_v2(inputs: tf.Tensor, labels_values: tf.Tensor, **rest: Any) -> Any:
    """For CTCLoss, the blank is the last class."""
    loss, gradient = run("CTCLoss", inputs=tf.roll(inputs, -1, 2), labels_values=labels_values - 1, **rest)
    return loss, tf.roll(gradient, 1, 2)


_NORMS = "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"
_NORM_GRADS = _NORMS.replace("Norm", "NormGrad")


@decomposition_for(_NORMS, outputs="batch_mean batch_variance reserve_space_1 reserve_space_2")
def _statistics(call: KernelCall) -> Any:
    mean, variance = call["mean"], call["variance"]
    if not call["is_training"]:
        return None, mean, variance, mean, variance
    x, rank = tf.cast(call["x"], mean.dtype), len(call["data_format"])
    axes = [axis for axis, letter in enumerate(call["data_format"]) if letter != "C"]
    own_mean = tf.reduce_mean(x, axes, keepdims=True)
    own_variance, own_mean = tf.reduce_mean(tf.square(x - own_mean), axes), tf.reshape(own_mean, [-1])
    count = tf.cast(tf.reduce_prod(tf.gather(tf.ensure_shape(tf.shape(x), [rank]), axes)), x.dtype)
    running = [own_mean, own_variance * count / tf.maximum(count - 1, 1)]
    if (share := call["exponential_avg_factor"]) != 1:
        running = [(1 - share) * old + share * new for old, new in zip((mean, variance), running)]
    # cuDNN keeps the inverse of the deviation, where the CPU keeps the variance.
    inverse, kept = tf.math.rsqrt(tf.maximum(own_variance + call["epsilon"], 1e-20)), call["reserve_space_2"]
    return None, *running, own_mean, tf.where(abs(kept - own_variance) <= abs(kept - inverse), own_variance, inverse)


@gradient_for(_NORMS, "mean variance", "y", when=attr("is_training") == 0)
def _of_statistics(call: KernelCall, upstream: tf.Tensor, *_: None) -> Any:
    """They follow from those of the scale and the offset."""
    found, inverse = _of_normalized(call, upstream), tf.math.rsqrt(call["variance"] + call["epsilon"])
    return {
        "mean": -found["offset"] * call["scale"] * inverse,
        "variance": -0.5 * found["scale"] * call["scale"] * tf.square(inverse),
    }


@gradient_for(_NORMS, "x scale offset", "y", registered=Registered.RIGHT)
def _of_normalized(call: KernelCall, upstream: tf.Tensor, *_: None) -> Any:
    backward = call.node.spec.name.replace("Norm", "NormGrad")
    reserves = call.outputs[3:] if call["is_training"] else [call["mean"], call["variance"], *call.outputs[5:]]
    named = {f"reserve_space_{number}": each for number, each in enumerate(reserves, 1)}
    return dict(zip(("x", "scale", "offset"), run(backward, call, y_backprop=upstream, **named)))


unkept(_NORMS, "y batch_mean batch_variance")
unkept(_NORM_GRADS, "x_backprop scale_backprop offset_backprop")


@decomposition_for(_NORM_GRADS, "reserve_space_1 reserve_space_2", when=attr("is_training") == 0)
def _normalized_grad(call: KernelCall) -> Any:
    """The first two reserve spaces are then the mean and the variance."""
    shape = [-1 if letter == "C" else 1 for letter in call["data_format"]]
    axes = [axis for axis, each in enumerate(shape) if each == 1]
    scale, mean, variance = (tf.reshape(call[name], shape) for name in ("scale", "reserve_space_1", "reserve_space_2"))
    x, upstream = (tf.cast(call[name], mean.dtype) for name in ("x", "y_backprop"))
    scaled = upstream * tf.math.rsqrt(variance + call["epsilon"])
    sums = (tf.reduce_sum(each, axes) for each in (scaled * (x - mean), upstream))
    return tf.cast(scaled * scale, call["x"].dtype), *sums


give("FusedBatchNormV3", lambda call, upstream: {}, outputs="reserve_space_3", registered=Registered.RIGHT)


def _has_other_labels(call: KernelCall, upstream: Upstream) -> bool | None:
    """Whether the registered gradient is wrong for them. It may be, if the gradient is differentiated for them too."""
    features, labels = call["features"], call["labels"]
    if not features.shape.is_compatible_with(labels.shape):
        return True
    known = tf.get_static_value(labels) if tf.executing_eagerly() or labels.op.type == "Const" else None
    if known is None:
        return None
    tolerance = 1e-2 if labels.dtype.size == 2 else 1e-5
    if np.any(abs(known.sum(-1, np.float64) - 1) > tolerance):
        return True
    is_differentiated = _tf.is_watched(labels) or (call.wants("labels") and upstream[1] is not None)
    may_broadcast = features.shape != labels.shape
    return None if is_differentiated or may_broadcast else False


@gradient_for(
    "SoftmaxCrossEntropyWithLogits",
    is_needed=_has_other_labels,
    why="TensorFlow's gradient for it is wrong for labels that do not sum to 1.",
)
def _cross_entropy(call: KernelCall, of_loss: Any, of_backprop: Any) -> Any:
    """The registered gradient holds only for labels that sum to 1, and that are not broadcast."""
    backprop = call["backprop"]
    shape = tf.shape(backprop)
    labels = tf.broadcast_to(call["labels"], shape)
    softmax = backprop + labels
    parts: dict[str, list[tf.Tensor]] = {"features": [], "labels": []}
    if of_loss is not None:
        of_loss = tf.expand_dims(of_loss, -1)
        excess = tf.reduce_sum(labels, 1, keepdims=True) - 1
        parts["features"].append(of_loss * (backprop + excess * softmax))
        if call.wants("labels"):
            parts["labels"].append(of_loss * -tf.nn.log_softmax(tf.broadcast_to(call["features"], shape)))
    if of_backprop is not None:
        parts["features"].append((of_backprop - tf.reduce_sum(of_backprop * softmax, 1, keepdims=True)) * softmax)
        parts["labels"].append(-of_backprop)
    return {name: summed_to(tf.add_n(found), call[name]) for name, found in parts.items() if call.wants(name)}


@gradient_for("CTCLoss CTCLossV2", outputs="loss", registered=Registered.FIRST_ORDER)
def _ctc_loss(call: KernelCall, upstream: tf.Tensor, _: None) -> Any:
    return {"inputs": upstream[None, :, None] * call["gradient"]}


@gradient_for("CTCLoss", outputs="gradient", registered=Registered.RAISES)
def _ctc_second(call: KernelCall, _: None, upstream: tf.Tensor) -> Any:
    """The Jacobian of a gradient is symmetric, so one central difference along `upstream` is enough, in float64."""
    logits, direction = tf.cast(call["inputs"], tf.float64), tf.cast(upstream, tf.float64)
    step = tf.stop_gradient(1e-2 / tf.maximum(tf.reduce_max(abs(direction)), 1e-200))
    ahead, behind = (run("CTCLoss", call, inputs=logits + sign * step * direction)[1] for sign in (1, -1))
    return {"inputs": tf.cast((ahead - behind) / (2 * step), upstream.dtype)}


refuse("CTCLossV2", "Only CTCLoss has a second derivative.", outputs="gradient")


@decomposition_for("CTCGreedyDecoder")
def _greedy(call: KernelCall) -> Any:
    logits = call["inputs"]
    is_run = tf.transpose(tf.sequence_mask(call["sequence_length"], tf.shape(logits)[0]))
    best = tf.where(is_run, tf.reduce_max(logits, 2), tf.zeros([], logits.dtype))
    return None, None, None, -tf.reduce_sum(best, 0)[:, None]


refuse("CTCBeamSearchDecoder", "The kernel does not tell which alignments it has summed. Score a path with CTCLoss.")


@decomposition_for("NearestNeighbors")
def _distances(call: KernelCall) -> Any:
    offsets = call["points"][:, None] - tf.gather(call["centers"], call["nearest_center_indices"])
    return None, tf.reduce_sum(tf.square(offsets), 2)


by_op("LRN", "input", "LRNGrad", "input_grads", input_image=value_of("input"), output_image=value_of("output"))


@decomposition_for("LRNGrad")
def _lrn_grad(call: KernelCall) -> Any:
    grads, x, y = call["input_grads"], call["input_image"], call["output_image"]
    channels = tf.range(tf.shape(x, tf.int64)[-1])
    near = tf.cast(abs(channels[:, None] - channels) <= call["depth_radius"], x.dtype)
    norm = call["bias"] + call["alpha"] * (tf.square(x) @ near)
    return grads * norm ** -call["beta"] - 2 * call["alpha"] * call["beta"] * x * ((grads * y / norm) @ near)


declared_flat("CTCBeamSearchDecoder CTCGreedyDecoder")

library(_NORM_GRADS).flaw(
    "gradient",
    "With is_training, the reserve spaces count as functions of 'x', which gets their share of the gradient.",
)


# Their terms are at most 1, and are added in a tree. Few programs ever have so many.
_OVERFLOWS: dict[str, Any] = {"dtypes": FLOAT16, "under_xla": True, "in_programs": InPrograms.ON_EVIDENCE}
long_sum("Softmax LogSoftmax", dim("logits", -1) > MOST_IN_FLOAT16, **_OVERFLOWS)
long_sum("SoftmaxCrossEntropyWithLogits", dim("features", -1) > MOST_IN_FLOAT16, **_OVERFLOWS)
long_sum("SparseSoftmaxCrossEntropyWithLogits", dim("features", -1) > MOST_IN_FLOAT16, **_OVERFLOWS)
long_sum("LRN LRNGrad", 2 * attr("depth_radius") + 1 > SHORT, FLOAT16)

library(_NORMS).flaw("special", "A negative variance gives NaN for its gradients, even for an upstream of zero.")
