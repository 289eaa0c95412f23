"""Trains gradient-boosted trees with the BoostedTrees ops, whose kernels TensorFlow has dropped.

The data is the Wisconsin breast cancer set (Wolberg, Street and Mangasarian), which scikit-learn bundles.
"""

from __future__ import annotations

import argparse
import os
from typing import NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from rich.progress import track
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

from dynops import ops

BUCKETS, LEARNING_RATE, L2 = 32, 0.1, 1.0


class Level(NamedTuple):
    """The splits at one depth of a tree. The children of node n are the next level's 2n and 2n + 1."""

    dims: tf.Tensor
    thresholds: tf.Tensor
    weights: tf.Tensor  # of the children


def bucketize(features: np.ndarray, boundaries: np.ndarray) -> tf.Tensor:
    return tf.stack(ops.BoostedTreesBucketize()(list(features.T), list(boundaries.T)), axis=1)


def descend(level: Level, nodes: tf.Tensor, buckets: tf.Tensor) -> tf.Tensor:
    values = tf.gather(buckets, tf.gather(level.dims, nodes), batch_dims=1)
    return 2 * nodes + tf.cast(values > tf.gather(level.thresholds, nodes), tf.int32)


def grow(buckets: tf.Tensor, labels: tf.Tensor, logits: tf.Tensor, depth: int) -> list[Level]:
    """One tree for the logistic loss."""
    predicted = tf.sigmoid(logits)[:, tf.newaxis]
    gradients, hessians = predicted - labels[:, tf.newaxis], predicted * (1 - predicted)
    aggregate = ops.BoostedTreesAggregateStats(max_splits=2 ** (depth - 1), num_buckets=BUCKETS)
    best_split = ops.BoostedTreesCalculateBestFeatureSplit(logits_dimension=1)
    nodes = tf.zeros(len(labels), tf.int32)
    tree = []
    for level in range(depth):
        summary = aggregate(nodes, gradients, hessians, buckets)
        # With no minimum weight every node has a row, and one that is best left whole sends all its rows left.
        split = best_split([0, 2**level], summary, l1=0.0, l2=L2, tree_complexity=0.0, min_node_weight=0.0)
        weights = tf.reshape(tf.concat([split.left_node_contribs, split.right_node_contribs], 1), [-1])
        tree.append(Level(split.feature_dimensions, split.thresholds, weights))
        nodes = descend(tree[-1], nodes, buckets)
    return tree


def predict(tree: list[Level], buckets: tf.Tensor) -> tf.Tensor:
    nodes = tf.zeros(len(buckets), tf.int32)
    for level in tree:
        nodes = descend(level, nodes, buckets)
    return LEARNING_RATE * tf.gather(tree[-1].weights, nodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--depth", type=int, default=3, choices=range(1, 11), metavar="1..10")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    features, labels = load_breast_cancer(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(features, labels, test_size=0.3, random_state=0)
    boundaries = np.quantile(train, np.linspace(0, 1, BUCKETS + 1)[1:], axis=0)
    train_buckets, test_buckets = bucketize(train, boundaries), bucketize(test, boundaries)

    targets = tf.constant(train_labels, tf.float32)
    train_logits, test_logits = tf.zeros(len(train)), tf.zeros(len(test))
    for _ in track(range(options.rounds), "Boosting"):
        tree = grow(train_buckets, targets, train_logits, options.depth)
        train_logits += predict(tree, train_buckets)
        test_logits += predict(tree, test_buckets)

    reference = HistGradientBoostingClassifier(
        max_iter=options.rounds, max_depth=options.depth, learning_rate=LEARNING_RATE, l2_regularization=L2
    ).fit(train, train_labels)
    print(f"Accuracy on {len(test)} held-out rows, after {options.rounds} rounds at depth {options.depth}:")
    print(f"  dynops        {np.mean((test_logits.numpy() > 0) == test_labels):.1%}")
    print(f"  scikit-learn  {reference.score(test, test_labels):.1%}")


if __name__ == "__main__":
    main()
