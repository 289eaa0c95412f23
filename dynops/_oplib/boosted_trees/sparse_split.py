"""BoostedTreesSparseCalculateBestFeatureSplit.

A *run* is a stretch of entries with one node id, a *group* is one dim of a run, and a *cell* is one
stored bucket of a group. Nothing here has the size of the declared shape.
"""

import tensorflow as tf

from dynops._oplib.boosted_trees import scoring, sequences
from dynops._oplib.boosted_trees.checks import FIRST, LAST, NODE_RANGE, PENALTIES, as_many, elements, tree_fallback
from dynops._oplib.boosted_trees.scoring import LOGITS, STATS, Scorer, is_count_of_stats
from dynops._oplib.needs import between, laid_out, needs
from dynops._repairs.terms.vocabulary import column, dim, size, values, when

_INDICES, _COUNT = values("stats_summary_indices"), values("stats_summary_shape")[3]


@tree_fallback(
    "BoostedTreesSparseCalculateBestFeatureSplit",
    has_gradient=False,
    requires=(
        *PENALTIES,
        *NODE_RANGE,
        *laid_out("stats_summary_indices", "entry, axis"),
        *laid_out("stats_summary_values", "entry"),
        *needs(
            size("stats_summary_shape") == 4,
            dim("stats_summary_indices", 1) == 4,
            why="The summary's axes are [node, dim, bucket, stat].",
        ),
        *as_many("stats_summary_values", "stats_summary_indices"),
        *between(column(_INDICES, 0), FIRST, LAST - 1, "It has the node of each entry."),
        *between(column(_INDICES, 3), 0, _COUNT - 1, "It has the stat of each entry."),
        *needs(when(LOGITS == 1, _COUNT >= 2), when(LOGITS > 1, is_count_of_stats(_COUNT)), why=STATS),
    ),
)
def sparse_best_feature_split(
    node_id_range: tf.Tensor,
    stats_summary_indices: tf.Tensor,
    stats_summary_values: tf.Tensor,
    stats_summary_shape: tf.Tensor,
    *penalties: tf.Tensor,
    logits_dimension: int,
) -> list[tf.Tensor]:
    scorer = Scorer.of(logits_dimension, *penalties)
    *_, slots, count = elements(stats_summary_shape, 4)
    node, dim, bucket, stat = tf.unstack(tf.transpose(stats_summary_indices), 4)
    if logits_dimension == 1:
        count = tf.minimum(count, 2)  # the old kernel ignored any further stats

    run, run_starts = sequences.numbered(sequences.starts(node))
    run, dim, bucket, stats = _cells(run, dim, bucket, stat, stats_summary_values, count)
    group, group_starts = sequences.numbered(sequences.starts(run) | sequences.starts(dim))
    group_ends = tf.concat([group_starts[1:], [tf.size(group)]], 0)[: tf.size(group_starts)] - 1
    position = tf.range(tf.size(group)) - tf.gather(group_starts, group)
    sums = tf.cast(sequences.running_sums(tf.cast(stats, tf.float64), position), tf.float32)

    # The parent is the sum over a run's first group, and it is the total for all its groups.
    first_groups = tf.gather(group, sequences.numbered(sequences.starts(run))[1])
    parent = _columns(sums, tf.gather(group_ends, first_groups))
    total = _columns(parent, run)
    # A group with no missing bucket points past the last cell, at zeros.
    is_missing = tf.equal(bucket, slots - 1)
    missing_cell = tf.math.segment_min(tf.where(is_missing, tf.range(tf.size(group)), tf.size(group)), group)
    missing_cell = tf.gather(missing_cell, group)
    with_missing = sums + _columns(tf.pad(stats, [[0, 0], [0, 1]]), missing_cell)
    is_threshold = tf.range(tf.size(group)) < missing_cell

    sides = [tf.where(is_threshold, scorer.value(left, total), scoring.LOST) for left in (sums, with_missing)]
    runs = tf.size(run_starts)
    best = tf.math.unsorted_segment_max(tf.maximum(*sides), run, runs)
    index = 2 * tf.range(tf.size(run))
    choice = scoring.first_best(
        tf.stack(sides),
        tf.gather(best, run),
        tf.stack([index, index + 1]),
        lambda found: tf.math.unsorted_segment_min(tf.minimum(found[0], found[1]), run, runs),
    )

    survives = (best > tf.float32.min) & scorer.is_heavy(parent, signed=logits_dimension == 1)
    kept = tf.where(survives)[:, 0]
    choice, parent = tf.gather(choice, kept), _columns(parent, kept)
    cell, goes_left = choice // 2, tf.equal(choice % 2, 1)
    left = tf.where(goes_left, _columns(with_missing, cell), _columns(sums, cell))
    gains, *contribs = scorer.outcome(left, parent, parent)
    direction = tf.where(goes_left, scoring.DEFAULT_LEFT, scoring.DEFAULT_RIGHT)
    node_ids = tf.gather(node, tf.gather(run_starts, kept))
    return [node_ids, gains, tf.gather(dim, cell), tf.gather(bucket, cell), *contribs, direction]


def _columns(stats: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    return tf.gather(stats, positions, axis=1)


def _cells(
    run: tf.Tensor, dim: tf.Tensor, bucket: tf.Tensor, stat: tf.Tensor, values: tf.Tensor, count: tf.Tensor
) -> list[tf.Tensor]:
    """The run, dim, bucket and stats [stat, cell] of each cell, in ascending order."""
    columns = [run, dim, bucket, stat, values]

    def in_order() -> list[tf.Tensor]:
        major, minor = sequences.pair(run, dim), sequences.pair(bucket, stat)
        order = sequences.ascending(minor)
        order = tf.gather(order, sequences.ascending(tf.gather(major, order)))
        # Of entries with equal indices, the last counts.
        is_new = sequences.starts(tf.gather(major, order)) | sequences.starts(tf.gather(minor, order))
        order = tf.boolean_mask(order, tf.roll(is_new, -1, 0))
        return [tf.gather(column, order) for column in columns]

    # What SparseAggregateStats returns is in order already, and sorting would cost more than all the rest.
    ascends = stat[1:] > stat[:-1]
    for key in (bucket, dim, run):
        ascends = (key[1:] > key[:-1]) | (ascends & tf.equal(key[1:], key[:-1]))
    run, dim, bucket, stat, values = tf.cond(tf.reduce_all(ascends), lambda: columns, in_order)

    cell, firsts = sequences.numbered(sequences.starts(run) | sequences.starts(dim) | sequences.starts(bucket))
    cells = tf.size(firsts)
    slot = tf.minimum(stat, count) * cells + cell  # Bincount drops what lies past the stats in use
    stats = tf.reshape(tf.raw_ops.Bincount(arr=slot, size=count * cells, weights=values), [count, cells])
    return [*(tf.gather(column, firsts) for column in (run, dim, bucket)), stats]
