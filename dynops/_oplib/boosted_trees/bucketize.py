"""BoostedTreesBucketize."""

import tensorflow as tf

from dynops._oplib.boosted_trees.checks import tree_fallback
from dynops._oplib.needs import laid_out, needs
from dynops._repairs.terms.vocabulary import dim, rank, size


@tree_fallback(
    "BoostedTreesBucketize",
    compiles=True,
    requires=(
        *laid_out("bucket_boundaries", "boundary"),
        *needs(
            rank("float_values") >= 1, size("float_values") >= dim("float_values", 0), why="Each row needs a value."
        ),
    ),
)
def bucketize(float_values: list[tf.Tensor], bucket_boundaries: list[tf.Tensor]) -> list[tf.Tensor]:
    buckets = []
    for feature, boundaries in zip(float_values, bucket_boundaries):
        if feature.shape.rank != 1:
            # The old kernel read one value for each row, from the start of the buffer.
            feature = tf.reshape(feature, [-1])[: tf.concat([tf.shape(feature), [0]], 0)[0]]
        found = tf.raw_ops.LowerBound(sorted_inputs=boundaries[tf.newaxis], values=feature[tf.newaxis])
        # The values above the last boundary share the last bucket.
        buckets.append(tf.minimum(tf.reshape(found, [-1]), tf.maximum(tf.size(boundaries) - 1, 0)))
    return buckets
