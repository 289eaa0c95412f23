"""Scoring leaves and choosing among candidate splits, for all four splitting ops.

Stats are laid out [stat, ...]: the gradients, then the hessians.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from dynops._oplib.boosted_trees.checks import scalar
from dynops._repairs.terms.term import Term
from dynops._repairs.terms.vocabulary import attr

LOGITS = attr("logits_dimension")
STATS = "For each logit there is a gradient, and one hessian or a row of them."
EPSILON = 1e-15
LOST = -math.inf  # the value of a candidate that cannot win
DEFAULT_LEFT, DEFAULT_RIGHT, EQUALITY = "INEQUALITY_DEFAULT_LEFT", "INEQUALITY_DEFAULT_RIGHT", "EQUALITY_DEFAULT_RIGHT"


class Scorer(NamedTuple):
    logits: int
    l1: tf.Tensor
    l2: tf.Tensor
    tree_complexity: tf.Tensor
    min_node_weight: tf.Tensor

    @classmethod
    def of(cls, logits: int, *penalties: tf.Tensor) -> "Scorer":
        return cls(logits, *map(scalar, penalties))

    def leaf(self, stats: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The weights [logit, ...] and the scores [...] of leaves with these stats."""
        logits = self.logits
        gradients, hessians = stats[:logits], stats[logits:]
        if logits == 1:
            l1 = tf.maximum(self.l1, 0.0)
            gradients -= tf.maximum(tf.minimum(gradients, l1), -l1)
            curvature = hessians + self.l2
            weights = tf.where(curvature <= EPSILON, 0.0, -gradients / curvature)
        else:
            weights = tf.cond(
                tf.equal(tf.shape(hessians)[0], logits),
                lambda: tf.math.divide_no_nan(-gradients, hessians + self.l2),
                lambda: self._solve(gradients, hessians),
            )
            weights.set_shape([None] * stats.shape.rank)
        return weights, -tf.reduce_sum(gradients * weights, 0)

    def _solve(self, gradients: tf.Tensor, hessians: tf.Tensor) -> tf.Tensor:
        """Solves for full hessians, which are stored by column and may be singular."""
        logits = self.logits
        matrices = tf.transpose(tf.reshape(hessians, [logits, logits, -1])) + self.l2 * tf.eye(logits)
        targets = tf.transpose(tf.reshape(-gradients, [1, logits, -1]))
        weights = tf.raw_ops.MatrixSolveLs(matrix=matrices, rhs=targets, l2_regularizer=0.0, fast=False)
        return tf.reshape(tf.transpose(weights), tf.shape(gradients))

    def value(self, left: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
        """The values of candidates. NaN never wins."""
        value = self.leaf(left)[1] + self.leaf(total - left)[1]
        return tf.where(tf.math.is_nan(value), LOST, value)

    def outcome(self, left: tf.Tensor, total: tf.Tensor, parent: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The gains [n] and the two children's contribs [n, logit] of chosen splits, from stats [stat, n]."""
        weights, scores = self.leaf(tf.stack([left, total - left, parent], 1))
        gains = scores[0] + scores[1] - scores[2] - self.tree_complexity
        return gains, tf.transpose(weights[:, 0]), tf.transpose(weights[:, 1])

    def is_heavy(self, parent: tf.Tensor, signed: bool) -> tf.Tensor:
        """Whether a node may be split. Its weight is its one hessian if `signed`, else their norm."""
        weight = parent[1] if signed else tf.norm(parent[self.logits :], axis=0)
        # Not a negated <, which Grappler would turn into >= and so lose the nodes whose weight is NaN.
        return (weight >= self.min_node_weight) | tf.math.is_nan(weight - self.min_node_weight)


def is_count_of_stats(count: Term) -> Term:
    return (count == 2 * LOGITS) | (count == LOGITS * (LOGITS + 1))


def first_best(
    values: tf.Tensor, best: tf.Tensor, index: tf.Tensor, least: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """The `least` `index` among the candidates whose values tie with the `best`."""
    ties = tf.equal(values, best) | (best - values < EPSILON)
    return least(tf.where(ties, index, tf.int32.max))
