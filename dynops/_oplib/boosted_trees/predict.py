"""BoostedTreesPredict, of native ops: all trees and rows go down one level at a time."""

from typing import Any

import tensorflow as tf

from dynops._oplib.boosted_trees import ensemble as ensembles
from dynops._oplib.boosted_trees.checks import MAX_ELEMENTS, tree_fallback
from dynops._oplib.boosted_trees.ensemble import Ensemble
from dynops._oplib.needs import Assertions, needs
from dynops._repairs.terms.vocabulary import attr, rank

FEATURES = needs(
    rank("bucketized_features") >= 1, rank("bucketized_features") <= 2, why="Its axes are [example] or [example, dim]."
)


def side_by_side(features: list[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """All features as one matrix [column, row], and the number of columns of each."""
    if all(feature.shape.rank == 1 for feature in features):
        return tf.stack(features), tf.ones([len(features)], tf.int32)

    def matrix(feature: tf.Tensor) -> tf.Tensor:
        if feature.shape.rank is None:
            return tf.reshape(feature, tf.unstack(tf.concat([tf.shape(feature), [1, 1]], 0)[:2], 2))
        return tf.expand_dims(feature, 1) if feature.shape.rank == 1 else feature

    matrices = [matrix(feature) for feature in features]
    return tf.transpose(tf.concat(matrices, 1)), tf.gather(tf.stack(tf.shape_n(matrices)), 1, axis=1)


def used_columns(checks: Assertions, ensemble: Ensemble, counts: tf.Tensor) -> tf.Tensor:
    """Where each column that the ensemble reads is among all. It waits for the checks that prediction needs."""
    feature = tf.clip_by_value(ensemble.features, 0, tf.size(counts) - 1)
    is_there = (
        tf.equal(feature, ensemble.features) & (ensemble.dims >= 0) & (ensemble.dims < tf.gather(counts, feature))
    )
    checks.require_none(ensemble.fault)
    message = "the ensemble splits on a feature or a dim that 'bucketized_features' lacks; their numbers of dims are"
    checks.require(tf.reduce_all(is_there), message, counts)
    return checks.after(tf.gather(tf.cumsum(counts, exclusive=True), feature) + ensemble.dims)[0]


def _leaves(ensemble: Ensemble, buckets: tf.Tensor) -> tf.Tensor:
    """The leaf [tree, row] that each row reaches, from the used columns [column, row]."""
    rows = tf.shape(buckets)[1]
    flat, row = tf.reshape(buckets, [-1]), tf.range(rows)

    def children(nodes: tf.Tensor, found: tf.Tensor) -> tf.Tensor:
        thresholds = tf.gather(ensemble.thresholds, nodes)
        is_above = found > thresholds
        goes_right = tf.cond(
            ensemble.has_equalities,
            lambda: tf.where(tf.gather(ensemble.is_equality, nodes), tf.not_equal(found, thresholds), is_above),
            lambda: is_above,
        )
        return tf.gather(ensemble.children, nodes + tf.cast(goes_right, tf.int32))

    def descend(level: tf.Tensor, nodes: tf.Tensor) -> Any:
        return level + 1, children(nodes, tf.gather(flat, tf.gather(ensemble.columns, nodes) * rows + row))

    # All rows are at a tree's root, so the first level copies whole columns.
    first = children(tf.expand_dims(ensemble.roots, 1), tf.gather(buckets, tf.gather(ensemble.columns, ensemble.roots)))
    start, shapes = (tf.constant(1, tf.int32), first), (tf.TensorShape([]), tf.TensorShape([None, None]))
    return tf.while_loop(lambda level, _: level < ensemble.depth, descend, start, shapes, parallel_iterations=1)[1]


@tree_fallback(
    "BoostedTreesPredict", requires=FEATURES + needs(attr("logits_dimension") >= 0, why="It is a dim of the result.")
)
def predict(handle: tf.Tensor, features: list[tf.Tensor], logits_dimension: int) -> tf.Tensor:
    checks = Assertions("BoostedTreesPredict")
    ensemble = ensembles.read(handle)
    buckets, counts = side_by_side(features)
    checks.require(tf.size(buckets, tf.int64) <= MAX_ELEMENTS, f"'bucketized_features' has over {MAX_ELEMENTS:,} ids")
    used = used_columns(checks, ensemble, counts)
    leaves = _leaves(ensemble._replace(roots=checks.after(ensemble.roots)[0]), tf.gather(buckets, used))
    has_width = tf.cond(
        tf.equal(ensemble.width, logits_dimension),
        lambda: tf.constant(True),
        lambda: tf.reduce_all(tf.equal(tf.gather(ensemble.widths, leaves), logits_dimension)),
    )
    checks.require(has_width, f"a leaf does not have 'logits_dimension' ({logits_dimension}) values")
    sums = tf.reduce_sum(tf.gather(ensemble.values, *checks.after(leaves)), 0)
    return tf.pad(sums, [[0, 0], [0, logits_dimension]])[:, :logits_dimension]
