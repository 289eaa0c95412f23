"""The stateless BoostedTrees fallbacks against direct loops and values worked out on paper."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same

from dynops import raw_ops as r

NO_PENALTY = {"l1": 0.0, "l2": 1.0, "tree_complexity": 0.0, "min_node_weight": 0.0}
NODES, DIMS, BUCKETS = 3, 4, 5


def batch(logits=1, full=False, rows=60, seed=0):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(rows, logits, logits))
    hessians = roots @ roots.swapaxes(1, 2)
    return {
        "node_ids": rng.integers(NODES, size=rows, dtype=np.int32),
        "gradients": np.float32(rng.normal(size=(rows, logits))),
        "hessians": np.float32(hessians.reshape(rows, -1) if full else hessians.diagonal(0, 1, 2)),
        "feature": rng.integers(-1, BUCKETS + 1, size=(rows, DIMS), dtype=np.int32),
        "max_splits": NODES,
        "num_buckets": BUCKETS,
    }


def summed(arguments):
    stats = np.float64(np.concatenate([arguments["gradients"], arguments["hessians"]], 1))
    summary = np.zeros((NODES, DIMS, BUCKETS + 1, stats.shape[1]))
    for dim in range(DIMS):
        np.add.at(summary, (arguments["node_ids"], dim, arguments["feature"][:, dim]), stats)
    return np.float32(summary)


def sparse(summary):
    return {
        "stats_summary_indices": np.int32(list(np.ndindex(summary.shape))),
        "stats_summary_values": summary.ravel(),
        "stats_summary_shape": summary.shape,
    }


def test_bucketize(run):
    values = [[0.5, 1.0, 2.0, 2.5, 99.0, np.nan], [1.0] * 6]
    got = run(lambda: r.BoostedTreesBucketize(values, [[1.0, 2.0, 2.0, 3.0], []]))
    assert_same(got, [np.int32([0, 0, 1, 3, 3, 0]), np.zeros(6, np.int32)])


@pytest.mark.parametrize("rows", [1, 60, 70_000, 140_000])  # the large ones end on a part of a block
def test_aggregate_stats(rows):
    arguments = batch(2, rows=rows)
    np.testing.assert_allclose(r.BoostedTreesAggregateStats(**arguments), summed(arguments), rtol=1e-6)


def test_make_stats_summary(run):
    arguments = batch()
    arguments["feature"] %= BUCKETS
    want = summed(arguments)[:, :, :-1].swapaxes(0, 1)
    arguments["bucketized_features_list"] = list(arguments.pop("feature").T)
    np.testing.assert_allclose(run(lambda: r.BoostedTreesMakeStatsSummary(**arguments)), want, rtol=1e-6)


def test_sparse_aggregate_stats(run):
    arguments = batch(2)
    want, feature = summed(arguments), arguments.pop("feature")
    stored = (feature >= 0) & (feature < BUCKETS)
    arguments |= {
        "feature_indices": np.argwhere(stored),
        "feature_values": feature[stored],
        "feature_shape": [60, DIMS],
    }
    indices, values, shape = run(lambda: r.BoostedTreesSparseAggregateStats(**arguments))
    assert_same([indices, shape], [np.int32(np.argwhere(want)), np.int32(want.shape)])
    np.testing.assert_allclose(values, want[want != 0], rtol=1e-6)


def score(stats, logits):
    gradient, hessian = stats[:logits], stats[logits:]
    matrix = np.diag(hessian) if len(hessian) == logits else hessian.reshape(logits, logits)
    return gradient @ np.linalg.solve(matrix + np.eye(logits), gradient)


@pytest.mark.parametrize(("logits", "full"), [(1, False), (3, False), (2, True)])
def test_the_splitting_ops_find_the_best_candidate(logits, full):
    summary = summed(batch(logits, full, rows=200))
    common = {"node_id_range": [0, NODES], "logits_dimension": logits, **NO_PENALTY}
    dense = r.BoostedTreesCalculateBestFeatureSplit(stats_summary=summary, **common)
    for node, stats in enumerate(np.float64(summary)):
        total, gains = stats[0].sum(0), {}
        for dim, threshold, side in itertools.product(range(DIMS), range(BUCKETS), (b"LEFT", b"RIGHT")):
            left = stats[dim, : threshold + 1].sum(0) + stats[dim, -1] * (side == b"LEFT")
            gain = score(left, logits) + score(total - left, logits) - score(total, logits)
            gains[dim, threshold, b"INEQUALITY_DEFAULT_" + side] = gain
        best = max(gains, key=gains.get)
        assert tuple(dense[field][node].numpy() for field in (2, 3, 6)) == best
        assert dense.gains[node].numpy() == pytest.approx(gains[best], rel=1e-3)

    # Where every bucket is stored and nothing ties, the other ops agree with it by definition.
    entries = r.BoostedTreesSparseCalculateBestFeatureSplit(**sparse(summary), **common)
    lists = {"split_types": ["inequality"] * 2, "candidate_feature_ids": [0, 2]}
    v2 = r.BoostedTreesCalculateBestFeatureSplitV2(stats_summaries_list=np.split(summary, 2, 1), **lists, **common)
    for other in (entries, (*v2[:2], v2.feature_ids + v2.feature_dimensions, *v2[4:])):
        assert_same(other[6], dense[6])
        for got, want in zip(other[:6], dense):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5)


TWO_BUCKETS = np.float32([[[[2, 1], [-2, 1], [0, 0]]]])


def test_ties_and_default_directions(run):
    common = {"node_id_range": [0, 1], "logits_dimension": 1, **NO_PENALTY}
    twice = np.tile(TWO_BUCKETS, (1, 2, 1, 1))
    dense = run(lambda: r.BoostedTreesCalculateBestFeatureSplit(stats_summary=twice, **common))
    entries = run(lambda: r.BoostedTreesSparseCalculateBestFeatureSplit(**sparse(twice), **common))
    want = [np.int32([0]), np.float32([4]), np.int32([0]), np.int32([0]), np.float32([[-1]]), np.float32([[1]])]
    assert_same(dense, [*want, np.array([b"INEQUALITY_DEFAULT_LEFT"])])
    assert_same(entries, [*want, np.array([b"INEQUALITY_DEFAULT_RIGHT"])])


def test_gains_per_feature(run):
    summaries = [TWO_BUCKETS[0, :, :2], TWO_BUCKETS[0, :, :2] / 4]
    penalties = {"l1": 1.0, "l2": 1.0, "tree_complexity": 0.25, "min_node_weight": 1.0}
    got = run(lambda: r.BoostedTreesCalculateBestGainsPerFeature([0, 1], summaries, **penalties, max_splits=1))
    first = [np.int32([0]), np.float32([0.75]), np.int32([0]), np.float32([[-0.5]]), np.float32([[0.5]])]
    assert_same([output[0] for output in got], first)
    assert [len(output[1]) for output in got] == [0] * 5  # too light


def test_the_sparse_split_keeps_large_ids_and_nodes_apart():
    big = 2**30 + 1
    indices = [[node, big, big + step, stat] for node in (0, 1) for step in (2, 0) for stat in (0, 1)]
    values = [np.nan, 1, 1e30, 1, -2, 1, 2, 1]
    got = r.BoostedTreesSparseCalculateBestFeatureSplit(
        [0, 2], indices, values, [2, *[2**31 - 1] * 2, 2], 0, 1, 0, 0, 1
    )
    assert_same(got[:4], [np.int32([1]), np.float32([4]), np.int32([big]), np.int32([big])])


def aggregate(**changes):
    return r.BoostedTreesAggregateStats(**batch(rows=2) | changes)


def split(**changes):
    arguments = {"node_id_range": [0, 1], "stats_summary": TWO_BUCKETS, "logits_dimension": 1, **NO_PENALTY}
    return r.BoostedTreesCalculateBestFeatureSplit(**arguments | changes)


def split_v2(summaries, types):
    return r.BoostedTreesCalculateBestFeatureSplitV2([0, 1], summaries, types, [0, 1], 0, 1, 0, 0, 1)


def sparse_split(**changes):
    arguments = {"node_id_range": [0, 1], **sparse(TWO_BUCKETS), "logits_dimension": 1, **NO_PENALTY}
    return r.BoostedTreesSparseCalculateBestFeatureSplit(**arguments | changes)


@pytest.mark.parametrize(
    ("slip", "name"),
    [
        (lambda: aggregate(node_ids=[0, NODES]), "node_ids"),
        (lambda: aggregate(feature=[[0], [BUCKETS + 1]]), "feature"),
        (lambda: aggregate(feature=[[0]]), "feature"),
        (lambda: aggregate(feature=[0, 0]), "feature"),
        (lambda: aggregate(hessians=[[1.0]]), "hessians"),
        (lambda: aggregate(num_buckets=2**28), "num_buckets"),
        (lambda: aggregate(num_buckets=2**40), "num_buckets"),
        (lambda: r.BoostedTreesMakeStatsSummary([0], [[1]], [[1]], [[-1]], 1, 2), "bucketized_features_list"),
        (lambda: split(node_id_range=[0, 2]), "node_id_range"),
        (lambda: split(stats_summary=np.ones((1, 1, 2, 5)), logits_dimension=2), "stats_summary"),
        (lambda: split_v2([TWO_BUCKETS, TWO_BUCKETS[:, :, :2]], ["equality"] * 2), "stats_summaries_list"),
        (lambda: sparse_split(stats_summary_values=[1.0]), "stats_summary_values"),
        (lambda: sparse_split(**sparse(TWO_BUCKETS[..., :1])), "stats_summary_shape"),
    ],
)
def test_what_the_old_kernels_left_undefined_is_an_error(slip, name):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"^BoostedTrees.*['`]{name}['`]") as error:
        slip()
    assert len(str(error.value)) < 600


@pytest.mark.parametrize(
    ("slip", "name"),
    [
        (lambda: split(stats_summary=np.ones((1, 0, 2, 2))), "stats_summary"),
        (lambda: split(stats_summary=np.ones((1, 1, 2, 3))), "stats_summary"),
        (lambda: sparse_split(stats_summary_indices=[[0, 0]], stats_summary_values=[1.0]), "stats_summary_indices"),
        (
            lambda: r.BoostedTreesCalculateBestGainsPerFeature([0, 1], [TWO_BUCKETS[0]], 0, 1, 0, [0, 0], 1),
            "min_node_weight",
        ),
        (
            lambda: r.BoostedTreesSparseAggregateStats([0], [[1]], [[1]], [[0, 0, 0]], [0], [1, 1], 1, 2),
            "feature_indices",
        ),
    ],
)
def test_wrong_sizes_name_the_argument_in_a_graph_too(run, slip, name):
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"BoostedTrees.*[`']{name}[`'](\[0\])? must"):
        run(slip)


def test_an_unknown_split_type_aborts():
    with pytest.raises(tf.errors.AbortedError, match="split_types_must_be"):
        split_v2([TWO_BUCKETS] * 2, ["equality", "ordinal"])


def test_unsorted_boundaries_are_searched_as_the_old_kernel_did():
    assert_same(r.BoostedTreesBucketize([[1.5]], [[2.0, 1.0, 3.0, 0.0]]), np.int32([2]))
    assert_same(r.BoostedTreesBucketize([[1.5]], [[1.0, 2.0, 0.0, 3.0]]), np.int32([3]))


def test_a_node_whose_weight_is_nan_is_kept():
    summary = np.float32([[[[1, np.nan], [1, 1], [0, 0]], [[2, 1], [-1, 1], [0, 0]]]])
    best = r.BoostedTreesCalculateBestFeatureSplit([0, 1], summary, **NO_PENALTY, logits_dimension=1)
    assert (best.node_ids.numpy().tolist(), best.feature_dimensions.numpy().tolist()) == ([0], [1])
