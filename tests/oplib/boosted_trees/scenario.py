"""A small training run that calls all 29 BoostedTrees ops, and helpers to write ensembles."""

import itertools

import numpy as np
from google.protobuf import text_format

from dynops import raw_ops
from dynops._core.schema import registry
from dynops._oplib.boosted_trees import messages

PENALTIES = dict.fromkeys(["l1", "l2", "tree_complexity", "min_node_weight"], 0.0)
_names = (f"resource{number}" for number in itertools.count())


def ensemble(text):
    return text_format.Parse(text, messages.class_of("TreeEnsemble")()).SerializeToString()


def split(feature, threshold, left, right, kind="bucketized", dim=0):
    test = "threshold" if kind == "bucketized" else "value"
    fields = f"feature_id: {feature} dimension_id: {dim} {test}: {threshold} left_id: {left} right_id: {right}"
    return f"nodes {{ {kind}_split {{ {fields} }} }}"


def leaves(*values):
    return " ".join(
        f"nodes {{ leaf {{ {f'scalar: {v}' if np.isscalar(v) else f'vector {{ value: {v} }}'} }} }}" for v in values
    )


def new_handle():
    return raw_ops.BoostedTreesEnsembleResourceHandleOp(shared_name=next(_names))


class _Recorder:
    def __init__(self, prepare):
        self.called, self.prepare = set(), prepare

    def __getattr__(self, name):
        op = f"IsBoostedTrees{name[2:]}" if name.startswith("Is") else f"BoostedTrees{name}"
        self.called.add(op)
        return lambda *inputs, **named: getattr(raw_ops, op)(*self.prepare(inputs), **named)


def assert_all_ops_work(run, prepare=tuple):
    """`run` takes the result of a call to its value, or runs it if it is an operation. `prepare` changes the inputs."""
    r = _Recorder(prepare)

    def same(result, want):
        np.testing.assert_allclose(run(result), want, rtol=1e-6)

    values, gradients, hessians = [1.0, 2.0, 3.0, 4.0], [[1.0], [1.0], [-2.0], [-2.0]], [[1.0]] * 4
    streams = r.QuantileStreamResourceHandleOp(shared_name=next(_names))
    assert not run(r.IsQuantileStreamResourceInitialized(streams))
    run(r.CreateQuantileStreamResource(streams, 0.01, 1))
    run(r.QuantileStreamResourceAddSummaries(streams, r.MakeQuantileSummaries([values], [1.0], 0.01)))
    (summary,) = run(r.FlushQuantileSummaries(streams, 1))
    assert np.asarray(summary).tolist() == [[value, 1, value - 1, value] for value in values]
    run(r.QuantileStreamResourceAddSummaries(streams, [summary]))
    run(r.QuantileStreamResourceFlush(streams, 4))
    same(r.QuantileStreamResourceGetBucketBoundaries(streams, 1), [values])
    run(r.QuantileStreamResourceDeserialize(streams, [[2.0, 9.0]]))
    (buckets,) = run(r.Bucketize([values], r.QuantileStreamResourceGetBucketBoundaries(streams, 1)))
    assert np.asarray(buckets).tolist() == [0, 0, 1, 1]

    batch, sizes = ([0] * 4, gradients, hessians), {"max_splits": 1, "num_buckets": 2}
    dense = r.AggregateStats(*batch, np.reshape(buckets, [4, 1]), **sizes)
    sparse = r.SparseAggregateStats(*batch, [[row, 0] for row in range(4)], buckets, [4, 1], **sizes)
    options = {"logits_dimension": 1, **PENALTIES}
    best = r.CalculateBestFeatureSplitV2([0, 1], [dense], ["inequality"], [0], **options)
    each = r.CalculateBestGainsPerFeature(
        [0, 1], [r.MakeStatsSummary(*batch, [buckets], **sizes)[0]], max_splits=1, **PENALTIES
    )
    others = (
        r.CalculateBestFeatureSplit([0, 1], dense, **options),
        r.SparseCalculateBestFeatureSplit([0, 1], *sparse, **options),
    )
    same([best.gains, each.gains_list[0], *(other.gains for other in others)], [[9]] * 4)

    trees = r.EnsembleResourceHandleOp(shared_name=next(_names))
    assert not run(r.IsEnsembleInitialized(trees))
    run(r.CreateEnsemble(trees, 5, ""))
    assert run(r.CenterBias(trees, [[-0.5]], [[1.0]], 0.0, 0.0))
    parts = (best.feature_ids, best.feature_dimensions, best.node_ids, best.gains, best.thresholds)
    parts += (best.left_node_contribs, best.right_node_contribs, best.split_with_default_directions)
    run(r.UpdateEnsembleV2(trees, *([part] for part in parts), 1, 1.0, 0))
    same(r.Predict(trees, [buckets], 1), [[-0.5], [-0.5], [2.5], [2.5]])
    run(r.UpdateEnsemble(trees, [0], *each, 1, 0.5, 0))
    same(r.TrainingPredict(trees, [0] * 4, [1, 1, 2, 2], [buckets], 1).partial_logits, [[-0.5], [-0.5], [1], [1]])
    explained = messages.class_of("DebugOutput").FromString(
        np.asarray(run(r.ExampleDebugOutputs(trees, [buckets], 1)))[3]
    )
    assert (explained.logits_path, explained.leaf_node_ids) == ([0.5, 2.5, 3.5], [2, 2, 0])
    run(r.DeserializeEnsemble(trees, 9, r.SerializeEnsemble(trees)[1]))
    assert [np.asarray(state).tolist() for state in run(r.GetEnsembleStates(trees))] == [9, 3, 2, 2, [0, 1]]
    assert r.called == {op for op in registry.listed() if "BoostedTrees" in op} and len(r.called) == 29
