"""The dense summaries: BoostedTreesAggregateStats and BoostedTreesMakeStatsSummary."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops._oplib.boosted_trees.checks import ROWS, as_many, fitting, tree_fallback
from dynops._oplib.needs import between, laid_out, needs
from dynops._repairs.terms.vocabulary import attr, dim, length, size, values

# Smaller blocks spend their time on loop overhead, and larger ones fall out of the processor's cache.
_ROWS = 1 << 17  # rows taken at a time
_BLOCK = 1 << 18  # bucket ids counted at a time

_SPLITS, _BUCKETS = attr("max_splits"), attr("num_buckets")
_NODES = between(values("node_ids"), 0, _SPLITS - 1, "The summary has 'max_splits' nodes.")


def _histogram(
    slots: tf.Tensor, buckets: Callable[[slice], tf.Tensor], stats: tf.Tensor, dims: Any, size: int
) -> tf.Tensor:
    """Sums `stats` [row, stat] in float64 at `slots` [row] + `buckets(rows)` [dim, row], into [stat, dim, size]."""
    rows, count = tf.shape(stats)[0], tf.shape(stats)[1]
    height = max(_ROWS, size)

    def add(first: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        part = slice(first, first + tf.minimum(height, rows - first))
        return part.stop, sums + _block_sums(slots[part], buckets(part), tf.transpose(stats[part]), size)

    start = (tf.constant(0, tf.int32), tf.zeros([count, dims, size], tf.float64))
    shapes = (tf.TensorShape([]), tf.TensorShape([None] * 3))
    has_sums = (dims > 0) & (count > 0)
    return tf.while_loop(lambda first, _: has_sums & (first < rows), add, start, shapes, parallel_iterations=1)[1]


def _block_sums(slots: tf.Tensor, buckets: tf.Tensor, stats: tf.Tensor, size: int) -> tf.Tensor:
    """The same for a block of rows, with `stats` [stat, row].

    Bincount is the fastest native sum, but it needs a weight for each id. Taking the dims a block at a
    time lets one copy of the weights serve every block.
    """
    count, dims, rows = tf.shape(stats)[0], tf.shape(buckets)[0], tf.shape(buckets)[1]
    width = tf.clip_by_value(_BLOCK // rows, 1, dims)
    weights = tf.tile(tf.cast(stats, tf.float64), [1, width])
    offsets = tf.range(width)[:, tf.newaxis] * size + slots

    def block(first: tf.Tensor) -> tf.Tensor:
        part = buckets[first : first + width]
        ids = tf.reshape(tf.cast(part, tf.int32) + offsets[: tf.shape(part)[0]], [-1])
        return tf.map_fn(
            lambda row: tf.raw_ops.Bincount(arr=ids, size=width * size, weights=row[: tf.size(ids)]),
            weights,
            parallel_iterations=4,
        )

    blocks = tf.map_fn(block, tf.range(0, dims, width), fn_output_signature=tf.float64, parallel_iterations=4)
    return tf.reshape(tf.transpose(blocks, [1, 0, 2]), [count, -1, size])[:, :dims]


@tree_fallback(
    "BoostedTreesAggregateStats",
    has_gradient=False,
    requires=(
        *fitting(_SPLITS, _BUCKETS + 2),
        *ROWS,
        *laid_out("feature", "example, dim"),
        *as_many("node_ids", "feature"),
        *fitting(_SPLITS, _BUCKETS + 2, dim("feature", 1), dim("gradients", 1) + dim("hessians", 1)),
        *_NODES,
        *between(values("feature"), -1, _BUCKETS, "They are bucket ids; -1 and 'num_buckets' stand for missing."),
    ),
)
def aggregate_stats(
    node_ids: tf.Tensor,
    gradients: tf.Tensor,
    hessians: tf.Tensor,
    feature: tf.Tensor,
    max_splits: int,
    num_buckets: int,
) -> tf.Tensor:
    stats = tf.concat([gradients, hessians], 1)
    count, dims = tf.shape(stats)[1], tf.shape(feature)[1]
    slots = num_buckets + 2  # for the ids -1 to num_buckets
    narrow = next(dtype for dtype in (tf.int8, tf.int16, tf.int32) if num_buckets <= dtype.max)

    def by_dim(rows: slice) -> tf.Tensor:
        return tf.transpose(tf.cast(feature[rows], narrow))  # which is three times as fast on narrow ids

    sums = _histogram(node_ids * slots + 1, by_dim, stats, dims, max_splits * slots)
    sums = tf.reshape(sums, [count, dims, max_splits, slots])
    sums = tf.concat([sums[..., 1:-1], sums[..., :1] + sums[..., -1:]], -1)
    return tf.transpose(tf.cast(sums, tf.float32), [2, 1, 3, 0])


@tree_fallback(
    "BoostedTreesMakeStatsSummary",
    has_gradient=False,
    requires=(
        *needs(length("bucketized_features_list") > 0, why="There is nothing else to sum over."),
        *fitting(_SPLITS, _BUCKETS, length("bucketized_features_list"), 2),
        *ROWS,
        *laid_out("bucketized_features_list", "example"),
        *needs(size("bucketized_features_list") == size("node_ids"), why="Their rows belong together."),
        *needs(
            *(size(name) >= size("node_ids") for name in ("gradients", "hessians")), why="Its first column is summed."
        ),
        *_NODES,
        *between(values("bucketized_features_list"), 0, _BUCKETS - 1, "They are bucket ids."),
    ),
)
def make_stats_summary(
    node_ids: tf.Tensor,
    gradients: tf.Tensor,
    hessians: tf.Tensor,
    bucketized_features_list: list[tf.Tensor],
    max_splits: int,
    num_buckets: int,
) -> tf.Tensor:
    buckets = tf.stack(bucketized_features_list)
    features = tf.shape(buckets)[0]
    stats = tf.concat([gradients[:, :1], hessians[:, :1]], 1)
    sums = _histogram(node_ids * num_buckets, lambda rows: buckets[:, rows], stats, features, max_splits * num_buckets)
    return tf.transpose(tf.reshape(tf.cast(sums, tf.float32), [2, -1, max_splits, num_buckets]), [1, 2, 3, 0])
