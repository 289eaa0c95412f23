"""The quantile stream resource. What a served model needs of it is native; the summaries are made in Python."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._oplib.boosted_trees import handles, summaries
from dynops._oplib.boosted_trees.checks import scalar, single, tree_fallback
from dynops._oplib.boosted_trees.handles import RefusalError, changing_fallback
from dynops._oplib.boosted_trees.summaries import Array
from dynops._oplib.needs import Assertions, between, laid_out, needs
from dynops._repairs.terms.vocabulary import attr, values

MAX_STREAMS = MAX_BUCKETS = 1_000_000
_RESOURCE = "BoostedTreesQuantileStreamResource"
_MATRIX = (tf.float32, 2)
_EPSILON, _IS_SHARE = values("epsilon"), "It is the share of the weight by which a rank may be off."


class Streams(NamedTuple):
    epsilon: Any = (tf.float32, 0)
    max_elements: Any = (tf.int64, 0)
    rows: Any = _MATRIX  # of all summaries, by stream and then by level
    sizes: Any = (tf.int32, 2)  # [stream, level]
    boundaries: Any = (tf.float32, 1)  # of all streams in turn
    counts: Any = (tf.int32, 1)  # of each stream's boundaries


def _read(checks: Assertions, handle: tf.Tensor, count: int, name: str) -> Streams:
    state = handles.read(handle, Streams())
    found = tf.size(state.counts)
    checks.require(tf.equal(found, count), f"'{name}' is for {count} streams, but the resource has", found)
    return Streams(*checks.after(*state))


def _emptied(state: Streams) -> Streams:
    return state._replace(rows=tf.zeros([0, 4]), sizes=tf.zeros([tf.size(state.counts), 0], tf.int32))


@changing_fallback(
    "BoostedTreesCreateQuantileStreamResource",
    requires=(
        *single("epsilon", "num_streams"),
        *needs((_EPSILON > 0) & (_EPSILON < 1), why=_IS_SHARE),
        *between(values("num_streams"), 0, MAX_STREAMS, "Each stream takes memory."),
        *needs(attr("max_elements") > 0, why="The size of a summary follows from it."),
    ),
)
def create(handle: tf.Tensor, epsilon: tf.Tensor, num_streams: tf.Tensor, max_elements: int) -> None:
    epsilon, counts = scalar(epsilon), tf.zeros([scalar(num_streams)], tf.int32)
    state = Streams(epsilon, tf.constant(np.int64(max_elements)), None, None, tf.zeros([0]), counts)
    handles.create(handle, _emptied(state))


# Its shape function wrongly wants a scalar for the first stream.
@changing_fallback(f"{_RESOURCE}Deserialize", infers_shapes=False, requires=laid_out("bucket_boundaries", "boundary"))
def deserialize(handle: tf.Tensor, boundaries: list[tf.Tensor]) -> None:
    checks = Assertions(f"{_RESOURCE}Deserialize")
    state = _read(checks, handle, len(boundaries), "bucket_boundaries")
    counts = tf.concat(tf.shape_n(boundaries), 0)
    handles.write(handle, state._replace(boundaries=tf.concat(boundaries, 0), counts=counts))


@tree_fallback(f"{_RESOURCE}GetBucketBoundaries")
def get_boundaries(handle: tf.Tensor, num_features: int) -> list[tf.Tensor]:
    state = _read(Assertions(f"{_RESOURCE}GetBucketBoundaries"), handle, num_features, "num_features")
    return _split(state.boundaries, state.counts, num_features)


def _split(joined: tf.Tensor, counts: tf.Tensor, number: int) -> list[tf.Tensor]:
    return list(tf.raw_ops.SplitV(value=joined, size_splits=counts, axis=0, num_split=number)) if number else []


def _unpacked(rows: Array, sizes: Array) -> list[list[summaries.Summary]]:
    parts = iter(np.split(rows, np.cumsum(sizes)))
    return [[next(parts) for _ in levels] for levels in sizes]


def _joined(parts: list[Array], empty: Array) -> list[Array]:
    return [np.concatenate([empty, *parts]), np.array([len(part) for part in parts], np.int32)]


def _batch_summaries(weights: Array, epsilon: Array, *features: Array) -> list[Array]:
    found = []
    for position, feature in enumerate(features):
        values = np.ravel(feature)
        if np.size(weights) not in (1, len(values)):
            raise RefusalError(f"example_weights must have 1 weight, or the {len(values)} of float_values[{position}]")
        if np.isnan(values).any():
            raise RefusalError(f"float_values[{position}] has NaN, which has no rank")
        found.append(summaries.of_batch(values, np.broadcast_to(np.ravel(weights), values.shape), float(epsilon)))
    return found


@tree_fallback(
    "BoostedTreesMakeQuantileSummaries",
    has_gradient=False,
    unstorable=handles.IN_PYTHON,
    requires=(*single("epsilon"), *needs((_EPSILON >= 0) & (_EPSILON < 1), why=_IS_SHARE)),
)
def make_summaries(features: list[tf.Tensor], weights: tf.Tensor, epsilon: tf.Tensor) -> list[tf.Tensor]:
    inputs = [weights, scalar(epsilon), *features]
    made = handles.in_python("BoostedTreesMakeQuantileSummaries", _batch_summaries, inputs, [_MATRIX] * len(features))
    return [tf.raw_ops.PreventGradient(input=summary) for summary in made]  # or it would be None, in silence


def _added(epsilon: Array, max_elements: Array, rows: Array, sizes: Array, *given: Array) -> list[Array]:
    streams, size = _unpacked(rows, sizes), summaries.block_size(float(epsilon), int(max_elements))
    for position, (stream, summary) in enumerate(zip(streams, given)):
        if np.shape(summary)[1:] != (4,) or not np.isfinite(summary[:, 1:]).all() or np.isnan(summary).any():
            raise RefusalError(f"summaries[{position}] must be a matrix of 4 columns, with finite weights and ranks")
        summaries.push(stream, summary, size, float(epsilon))
    levels = max(map(len, streams), default=0)
    parts = [part for stream in streams for part in (*stream, *[summaries.EMPTY] * (levels - len(stream)))]
    rows, sizes = _joined(parts, summaries.EMPTY)
    return [rows, sizes.reshape(len(streams), levels)]


@changing_fallback(f"{_RESOURCE}AddSummaries", unstorable=handles.IN_PYTHON)
def add_summaries(handle: tf.Tensor, given: list[tf.Tensor]) -> None:
    checks = Assertions(f"{_RESOURCE}AddSummaries")
    state = _read(checks, handle, len(given), "summaries")
    rows, sizes = handles.in_python(checks.op, _added, [*state[:4], *given], [_MATRIX, (tf.int32, 2)])
    handles.write(handle, state._replace(rows=rows, sizes=sizes))


def _totals(rows: Array, sizes: Array) -> list[Array]:
    return _joined(list(map(summaries.total, _unpacked(rows, sizes))), summaries.EMPTY)


@changing_fallback("BoostedTreesFlushQuantileSummaries", unstorable=handles.IN_PYTHON)
def flush_summaries(handle: tf.Tensor, num_features: int) -> list[tf.Tensor]:
    checks = Assertions("BoostedTreesFlushQuantileSummaries")
    state = _read(checks, handle, num_features, "num_features")
    rows, counts = handles.in_python(checks.op, _totals, [state.rows, state.sizes], [_MATRIX, (tf.int32, 1)])
    with tf.control_dependencies([rows]):
        handles.write(handle, _emptied(state))
    return _split(rows, counts, num_features)


def _boundaries(rows: Array, sizes: Array, count: Array, are_quantiles: Array) -> list[Array]:
    if not 2 <= count <= MAX_BUCKETS:
        raise RefusalError(f"num_buckets must be 2 to {MAX_BUCKETS}, but is {count}")
    choose = summaries.quantiles if are_quantiles else summaries.boundaries
    return _joined([choose(summaries.total(s), int(count)) for s in _unpacked(rows, sizes)], np.zeros(0, np.float32))


@changing_fallback(f"{_RESOURCE}Flush", unstorable=handles.IN_PYTHON, requires=single("num_buckets"))
def flush(handle: tf.Tensor, num_buckets: tf.Tensor, generate_quantiles: bool) -> None:
    checks, state = Assertions(f"{_RESOURCE}Flush"), handles.read(handle, Streams())
    inputs = [state.rows, state.sizes, scalar(num_buckets), tf.constant(generate_quantiles)]
    boundaries, counts = handles.in_python(checks.op, _boundaries, inputs, [(tf.float32, 1), (tf.int32, 1)])
    handles.write(handle, _emptied(state)._replace(boundaries=boundaries, counts=counts))


handles.define(
    "quantiles",
    f"{_RESOURCE}HandleOp",
    "IsBoostedTreesQuantileStreamResourceInitialized",
    "BoostedTreesCreateQuantileStreamResource",
    "BoostedTreesFlushQuantileSummaries",
    *(_RESOURCE + name for name in ("Deserialize", "GetBucketBoundaries", "AddSummaries", "Flush")),
)
