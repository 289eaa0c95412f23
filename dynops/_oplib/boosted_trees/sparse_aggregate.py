"""BoostedTreesSparseAggregateStats."""

import tensorflow as tf

from dynops._oplib.boosted_trees import sequences
from dynops._oplib.boosted_trees.checks import MAX_ELEMENTS, ROWS, as_many, elements, fitting, tree_fallback
from dynops._oplib.needs import Assertions, between, laid_out, needs
from dynops._repairs.terms.vocabulary import attr, column, dim, most, size, values

_INDICES, _DIMS = values("feature_indices"), values("feature_shape")[1]


@tree_fallback(
    "BoostedTreesSparseAggregateStats",
    requires=(
        *fitting(attr("max_splits")),
        *fitting(attr("num_buckets") + 1),
        *ROWS,
        *needs(size("node_ids") > 0, why="The old kernel had no summary of no examples."),
        *laid_out("feature_indices", "entry, axis"),
        *laid_out("feature_values", "entry"),
        *needs(size("feature_shape") == 2, dim("feature_indices", 1) == 2, _DIMS >= 0, why="The feature is a matrix."),
        *as_many("feature_values", "feature_indices"),
        *between(column(_INDICES, 0), 0, size("node_ids") - 1, "It has the example of each entry."),
        *between(column(_INDICES, 1), 0, _DIMS - 1, "It has the dim of each entry."),
        # As in the old kernel, one too many is allowed.
        *needs(most(values("node_ids")) <= attr("max_splits"), why="The summary has 'max_splits' nodes."),
        *needs(most(values("feature_values")) <= attr("num_buckets"), why="They are bucket ids."),
    ),
)
def sparse_aggregate_stats(
    node_ids: tf.Tensor,
    gradients: tf.Tensor,
    hessians: tf.Tensor,
    feature_indices: tf.Tensor,
    feature_values: tf.Tensor,
    feature_shape: tf.Tensor,
    max_splits: int,
    num_buckets: int,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    checks = Assertions("BoostedTreesSparseAggregateStats")
    buckets, (_, dims) = feature_values, elements(feature_shape, 2)
    rows, columns = tf.unstack(feature_indices, num=2, axis=1)

    nodes, node_of_row = _sorted_unique(node_ids)
    stats = tf.cast(tf.concat([gradients, hessians], 1), tf.float64)
    count = tf.shape(stats)[1]
    place = sequences.pair(rows, columns)
    checks.require(tf.reduce_all(place[1:] > place[:-1]), "'feature_indices' must ascend strictly by (row, dim)")
    total = tf.reduce_prod(tf.cast([tf.size(nodes), dims, count], tf.float64))
    checks.require(total <= MAX_ELEMENTS, f"'node_ids' and 'feature_shape' give more than {MAX_ELEMENTS:,} entries")
    rows, columns, dims = checks.after(rows, columns, dims)

    # A cell is a dim of a node that has rows. The output has a bucket for each, so none is wasted.
    # Its rows without an entry are what is left of the node's: their stats, and how many they are.
    cells = tf.gather(node_of_row, rows) * dims + columns
    counted = tf.pad(stats, [[0, 0], [0, 1]], constant_values=1)
    entries = tf.gather(counted, rows)
    by_node = tf.math.unsorted_segment_sum(counted, node_of_row, tf.size(nodes))
    left_over = tf.reshape(tf.tile(by_node, [1, dims]), [-1, count + 1])
    left_over -= tf.math.unsorted_segment_sum(entries, cells, tf.size(nodes) * dims)
    with_missing = tf.where(left_over[:, -1] > 0)[:, 0]

    keys = tf.concat([sequences.pair(cells, buckets), sequences.pair(with_missing, num_buckets)], 0)
    keys, slots = _sorted_unique(keys)
    addends = tf.concat([entries, tf.gather(left_over, with_missing)], 0)
    sums = tf.math.unsorted_segment_sum(addends, slots, tf.size(keys))[:, :-1]

    cell, bucket = sequences.unpair(keys)
    where = [tf.gather(nodes, cell // dims), cell % dims, bucket]
    coordinates = [tf.broadcast_to(column[:, tf.newaxis], tf.shape(sums)) for column in where]
    coordinates.append(tf.broadcast_to(tf.range(count), tf.shape(sums)))
    return (
        tf.reshape(tf.stack(coordinates, -1), [-1, 4]),
        tf.reshape(tf.cast(sums, tf.float32), [-1]),
        tf.stack([max_splits, dims, num_buckets + 1, count]),
    )


def _sorted_unique(keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The distinct keys in ascending order, and the position of each key among them."""
    distinct, positions = tf.unique(keys)
    order = sequences.ascending(distinct)
    return tf.gather(distinct, order), tf.gather(tf.math.invert_permutation(order), positions)
