"""What stands in a stored model for ops that are gone: TensorFlow's removed ones, and some of tf.contrib and Addons."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.schema.spec import Spec, parse
from dynops._repairs.fallbacks import instead
from dynops._repairs.rules import Rule
from dynops._tools.models.rewrite import Renaming

_UNBATCHED = (
    "BatchCholesky BatchCholeskyGrad BatchFFT BatchFFT2D BatchFFT3D BatchIFFT BatchIFFT2D BatchIFFT3D "
    "BatchMatrixBandPart BatchMatrixDeterminant BatchMatrixDiag BatchMatrixDiagPart BatchMatrixInverse "
    "BatchMatrixSetDiag BatchMatrixSolve BatchMatrixSolveLs BatchMatrixTriangularSolve BatchSelfAdjointEigV2 BatchSvd"
)
BY_OP: dict[str, Rule | Renaming] = {op: Renaming(op.removeprefix("Batch")) for op in _UNBATCHED.split()}
BY_OP["PlaceholderV2"] = Renaming("Placeholder")
UNREGISTERED: dict[str, Spec] = {}  # as their libraries last declared them


def _for_removed(*ops: str) -> Callable[[Any], Any]:
    def enter(function: Any) -> Any:
        BY_OP.update({op: instead(op, function) for op in ops})
        return function

    return enter


def _in_place_of(ops: str, inputs: str, outputs: str) -> Callable[[Any], Any]:
    """For unregistered ops. An argument has the type `T`, or the dtype that follows its name and a colon."""

    def declared(names: str) -> list[dict[str, str]]:
        args = (name.partition(":") for name in names.split())
        return [{"name": name} | ({"type": f"DT_{dtype}"} if dtype else {"type_attr": "T"}) for name, _, dtype in args]

    def enter(function: Any) -> Any:
        for op in ops.split():
            sides = {"input_arg": declared(inputs), "output_arg": declared(outputs)}
            UNREGISTERED[op] = parse(_tf.OpDef(name=op, attr=[{"name": "T", "type": "type"}], **sides), None)
            BY_OP[op] = instead(UNREGISTERED[op], function)
        return function

    return enter


@_for_removed("TopK")
def _top_k(input: tf.Tensor, k: int, sorted: bool) -> Any:
    return tf.raw_ops.TopKV2(input=input, k=k, sorted=sorted)


@_for_removed("SelfAdjointEig", "BatchSelfAdjointEig")
def _eigen(input: tf.Tensor) -> tf.Tensor:
    """The first row has the eigenvalues, and the columns below it are the eigenvectors."""
    values, vectors = tf.raw_ops.SelfAdjointEigV2(input=input)
    return tf.concat([tf.expand_dims(values, -2), vectors], -2)


@_for_removed("BatchNormWithGlobalNormalization")
def _normalised(*inputs: tf.Tensor, variance_epsilon: float, scale_after_normalization: bool) -> tf.Tensor:
    x, mean, variance, beta, gamma = inputs
    scale = tf.math.rsqrt(tf.add(variance, tf.constant(variance_epsilon, variance.dtype)))
    return (x - mean) * (scale * gamma if scale_after_normalization else scale) + beta


@_in_place_of("BucketizeWithInputBoundaries", "input boundaries:FLOAT", "output:INT32")
def _bucketize(input: tf.Tensor, boundaries: tf.Tensor) -> tf.Tensor:
    """The kernel of tf.contrib cast the boundaries to the input's dtype, and put a value on one in the bucket above."""
    bounds = tf.cast(tf.reshape(boundaries, [1, -1]), input.dtype)
    is_sorted = tf.logical_not(tf.reduce_any(tf.less(bounds[:, 1:], bounds[:, :-1])))
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_sorted, data=["Expected sorted boundaries"])]):
        found = tf.raw_ops.UpperBound(sorted_inputs=bounds, values=tf.reshape(input, [1, -1]))
    return tf.reshape(found, tf.shape(input))


@_in_place_of("GatherTree Addons>GatherTree", "step_ids parent_ids max_sequence_lengths:INT32 end_token", "beams")
def _gather_tree(step_ids: tf.Tensor, parent_ids: tf.Tensor, max_sequence_lengths: tf.Tensor, end_token: Any) -> Any:
    """The ids are [time, batch, beam]. Each beam is followed back from the last step of its row."""
    step_ids, parent_ids = (tf.ensure_shape(ids, [None] * 3) for ids in (step_ids, parent_ids))
    steps, rows, width = tf.unstack(tf.shape(step_ids))
    is_over = tf.range(steps)[:, None, None] >= tf.reshape(max_sequence_lengths, [1, rows, 1])
    beams = tf.broadcast_to(tf.range(width, dtype=parent_ids.dtype), [rows, width])
    # Past its end a beam is its own parent. The parents of the first step are never followed, and a last step that
    # changes nothing gives the scan something to start from.
    parents = tf.concat([tf.where(is_over, beams, parent_ids)[1:], beams[None]], 0)
    followed = tf.scan(lambda beam, choices: tf.gather(choices, beam, batch_dims=1), parents, beams, reverse=True)
    tokens = tf.where(is_over, end_token, tf.gather(step_ids, followed[:steps], batch_dims=2))
    return tf.where(tf.cumsum(tf.cast(tf.equal(tokens, end_token), tf.int32)) > 0, end_token, tokens)


@_in_place_of("Resampler Addons>Resampler", "data warp", "output")
def _resample(data: tf.Tensor, warp: tf.Tensor) -> tf.Tensor:
    """Bilinear, at points (x, y), with zeros around the image."""
    batch, height, width, channels = tf.unstack(tf.shape(tf.ensure_shape(data, [None] * 4)))
    exact = tf.float64 if warp.dtype == tf.float64 else tf.float32
    points = tf.cast(tf.reshape(warp, [batch, tf.reduce_prod(tf.shape(warp)[1:-1]), 2]), exact)
    is_near = tf.reduce_all((points > -1) & (points < tf.cast([width, height], exact)), -1, keepdims=True)
    points = tf.where(is_near, points, 0)  # not NaN, which no weight of 0 would undo
    corner = tf.floor(points)
    (left, top), shares = tf.unstack(tf.cast(corner, tf.int32) + 1, axis=-1), tf.cast(points - corner, data.dtype)
    pixels = tf.pad(data, [[0, 0], [1, 1], [1, 1], [0, 0]])
    pixels = tf.reshape(pixels, [batch, (height + 2) * (width + 2), channels])

    def mixed(axis: int, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        return first * (1 - shares[..., axis, None]) + second * shares[..., axis, None]

    upper, lower = (
        mixed(0, *(tf.gather(pixels, row * (width + 2) + column, batch_dims=1) for column in (left, left + 1)))
        for row in (top, top + 1)
    )
    found = tf.where(is_near, mixed(1, upper, lower), tf.zeros([], data.dtype))
    return tf.reshape(found, tf.concat([tf.shape(warp)[:-1], [channels]], 0))


@_in_place_of("ResamplerGrad Addons>ResamplerGrad", "data warp grad_output", "grad_data grad_warp")
def _resample_grad(data: tf.Tensor, warp: tf.Tensor, grad_output: tf.Tensor) -> list[tf.Tensor]:
    return [*map(tf.convert_to_tensor, tf.gradients(_resample(data, warp), [data, warp], grad_output))]
