"""The three ops that choose splits from dense summaries."""

from typing import Any

import tensorflow as tf

from dynops._oplib.boosted_trees import scoring
from dynops._oplib.boosted_trees.checks import FIRST, LAST, NODE_RANGE, PENALTIES, alike, elements, tree_fallback
from dynops._oplib.boosted_trees.scoring import LOGITS, STATS, Scorer, is_count_of_stats
from dynops._oplib.needs import Needs, laid_out, needs
from dynops._repairs.terms.term import Term, leading
from dynops._repairs.terms.vocabulary import dim, is_nan, length, size, values, when


def _is_penalty(name: str) -> Term:
    return (values(name) >= 0) | is_nan(values(name))  # the old kernel let that through


def _has_nodes(name: str) -> Needs:
    within = when(FIRST < LAST, (FIRST >= 0) & (dim(name, 0) >= LAST))
    return *PENALTIES, *NODE_RANGE, *needs(within, why="The summary has the stats of no other nodes.")


def _is_summary(name: str, is_list: bool = False) -> Needs:
    found = laid_out(name, "node, dim, bucket, stat") + (alike(name) if is_list else ())
    name = leading(name) if is_list else name
    return (
        *found,
        *needs(dim(name, 1) > 0, dim(name, 2) > 0, why="A node's total is that of its first dim."),
        *needs(is_count_of_stats(dim(name, 3)), why=STATS),
        *_has_nodes(name),
        *needs(_is_penalty("l1"), _is_penalty("l2"), why="A negative one would reward large weights."),
        *needs(when(LOGITS > 1, values("l1") == 0), why="L1 is defined only for a single logit."),
    )


def _in_range(node_id_range: tf.Tensor, summaries: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The first node's id, and the nodes in range: [feature, node, ..., stat] as [stat, node, feature, ...]."""
    first, last = elements(node_id_range, 2)
    last_axis = summaries.shape.rank - 1
    return first, tf.transpose(summaries[:, first : tf.maximum(first, last)], [last_axis, 1, 0, *range(2, last_axis)])


def _choose(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The position and the value of the winner along the last axis."""
    index = tf.range(tf.shape(values)[-1])
    best = tf.reduce_max(values, -1, keepdims=True)
    choice = scoring.first_best(values, best, index, lambda found: tf.reduce_min(found, -1))
    return choice, tf.reduce_max(tf.where(tf.equal(index, choice[..., tf.newaxis]), values, scoring.LOST), -1)


def _at(stats: tf.Tensor, *coordinates: tf.Tensor) -> tf.Tensor:
    """The stats [stat, n] at n positions of the other axes."""
    shape = tf.shape(stats)
    flat = tf.zeros_like(coordinates[0])
    for axis, coordinate in enumerate(coordinates, 1):
        flat = flat * shape[axis] + coordinate
    return tf.gather(tf.reshape(stats, [shape[0], tf.reduce_prod(shape[1:])]), flat, axis=1)


def _best_splits(
    scorer: Scorer, node_id_range: tf.Tensor, summaries: tf.Tensor, equality: tf.Tensor
) -> list[tf.Tensor]:
    """The outputs of CalculateBestFeatureSplitV2, with each winning feature's position for its id."""
    shape = tf.shape(summaries)
    dims, buckets = shape[2], shape[3] - 1
    first, stats = _in_range(node_id_range, summaries)  # [stat, node, feature, dim, bucket]

    sums = tf.cumsum(stats, -1)
    parent = sums[:, :, 0, 0, -1]
    is_equality = equality[:, tf.newaxis, tf.newaxis]
    total = tf.where(is_equality, parent[..., tf.newaxis, tf.newaxis, tf.newaxis], sums[..., -1:])
    without_missing = tf.where(is_equality, stats[..., :-1], sums[..., :-1])
    missing = tf.where(is_equality, 0.0, stats[..., -1:])  # an equality's second candidate repeats its first
    values = tf.stack([scorer.value(without_missing + missing, total), scorer.value(without_missing, total)], -1)

    choices, best = _choose(tf.reshape(values, [tf.shape(stats)[1], shape[0], dims * buckets * 2]))
    survives = (tf.reduce_max(best, 1) > scoring.LOST) & scorer.is_heavy(parent, signed=False)
    node = tf.cast(tf.where(survives)[:, 0], tf.int32)
    best = tf.gather(best, node)
    feature = tf.reduce_min(tf.where(tf.equal(best, tf.reduce_max(best, 1, True)), tf.range(shape[0]), shape[0]), 1)
    choice = tf.gather_nd(choices, tf.stack([node, feature], 1))
    dim, threshold, goes_left = choice // (2 * buckets), choice // 2 % buckets, tf.equal(choice % 2, 0)

    left = _at(without_missing, node, feature, dim, threshold)
    left += tf.where(goes_left, _at(missing[..., 0], node, feature, dim), 0.0)
    gains, *contribs = scorer.outcome(left, _at(total[..., 0], node, feature, dim), _at(parent, node))
    direction = tf.where(goes_left, scoring.DEFAULT_LEFT, scoring.DEFAULT_RIGHT)
    direction = tf.where(tf.gather(equality, feature), scoring.EQUALITY, direction)
    return [node + first, gains, feature, dim, threshold, *contribs, direction]


@tree_fallback("BoostedTreesCalculateBestFeatureSplit", requires=_is_summary("stats_summary"))
def best_feature_split(
    node_id_range: tf.Tensor, stats_summary: tf.Tensor, *penalties: tf.Tensor, logits_dimension: int, split_type: str
) -> list[tf.Tensor]:
    equality = tf.constant([split_type == "equality"])
    outputs = _best_splits(Scorer.of(logits_dimension, *penalties), node_id_range, stats_summary[tf.newaxis], equality)
    del outputs[2]
    return outputs


@tree_fallback(
    "BoostedTreesCalculateBestFeatureSplitV2",
    requires=(
        *_is_summary("stats_summaries_list", is_list=True),
        *laid_out("split_types", "feature"),
        *laid_out("candidate_feature_ids", "feature"),
        *needs(
            *(size(name) == length("stats_summaries_list") for name in ("split_types", "candidate_feature_ids")),
            why="It has an entry for each summary.",
        ),
    ),
)
def best_feature_split_v2(
    node_id_range: tf.Tensor,
    stats_summaries_list: list[tf.Tensor],
    split_types: tf.Tensor,
    candidate_feature_ids: tf.Tensor,
    *penalties: tf.Tensor,
    logits_dimension: int,
) -> list[tf.Tensor]:
    scorer = Scorer.of(logits_dimension, *penalties)
    equality = tf.equal(split_types, "equality")
    is_known = tf.reduce_all(equality | tf.equal(split_types, "inequality"))
    equality = tf.cond(
        is_known, lambda: equality, lambda: _abort("split_types_must_be_equality_or_inequality", equality)
    )
    outputs = _best_splits(scorer, node_id_range, tf.stack(stats_summaries_list), equality)
    outputs[2] = tf.gather(candidate_feature_ids, outputs[2])
    return outputs


def _abort(reason: str, result: tf.Tensor) -> tf.Tensor:
    """Fails with AbortedError, as the old kernel did, at a node named `reason`.

    No op raises that class on request. Exporting a table that was never filled does.
    """
    table = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name=f"dynops_{reason}")
    exported = tf.raw_ops.LookupTableExportV2(table_handle=table, Tkeys=tf.int64, Tvalues=tf.int64, name=reason)
    with tf.control_dependencies(exported):
        return tf.identity(result)


@tree_fallback(
    "BoostedTreesCalculateBestGainsPerFeature",
    requires=(
        *laid_out("stats_summary_list", "node, bucket, stat"),
        *alike("stats_summary_list"),
        *needs(dim(leading("stats_summary_list"), 1) > 0, why="A split is at a bucket."),
        *needs(dim(leading("stats_summary_list"), 2) == 2, why="The stats are a gradient and a hessian."),
        *_has_nodes(leading("stats_summary_list")),
    ),
)
def best_gains_per_feature(
    node_id_range: tf.Tensor, stats_summary_list: list[tf.Tensor], *penalties: tf.Tensor
) -> list[Any]:
    scorer, summaries = Scorer.of(1, *penalties), tf.stack(stats_summary_list)
    first, stats = _in_range(node_id_range, summaries)  # [stat, node, feature, bucket]

    left = tf.cumsum(stats, -1)
    parent = left[..., -1]
    choices, _ = _choose(scorer.value(left, parent[..., tf.newaxis]))
    survives = tf.transpose(scorer.is_heavy(parent, signed=True))
    feature, node = tf.unstack(tf.cast(tf.where(survives), tf.int32), 2, axis=1)
    threshold = tf.gather_nd(choices, tf.stack([node, feature], 1))
    parent = _at(parent, node, feature)
    gains, *contribs = scorer.outcome(_at(left, node, feature, threshold), parent, parent)

    counts = tf.reduce_sum(tf.cast(survives, tf.int32), 1)
    outputs = [node + first, gains, threshold, *contribs]
    return [tf.split(output, counts, num=len(stats_summary_list)) for output in outputs]
