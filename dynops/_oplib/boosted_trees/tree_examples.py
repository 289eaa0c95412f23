"""The BoostedTrees ops, on one story: four examples, of which those in bucket 0 and in bucket 1 pull opposite ways."""

from typing import Any

from dynops._oplib.example_kit import NEW_NAME, example, inst, noted, purpose
from dynops._oplib.scripts.source import Local, let, ops


def _example(names: str, *inputs: Any, **keywords: Any) -> None:
    example(" ".join(f"BoostedTrees{name}" for name in names.split()), *inputs, **keywords)


_BATCH = (
    noted([0, 0, 0, 0], "all four examples are at the root"),
    noted([[1.0], [1.0], [-2.0], [-2.0]], "[example, logit]"),
    [[1.0], [1.0], [1.0], [1.0]],
)
_SIZES = {"max_splits": noted(1, "how many nodes"), "num_buckets": 2}
_SUMS = "The sums of the gradients and the hessians, by"
_example("Bucketize", noted([[0.5, 2.0, 99.0]], "one feature"), [[1.0, 2.0, 3.0]])
purpose(
    "BoostedTreesBucketize",
    "Assigns float features to buckets by their boundaries, as input for gradient boosted trees.",
)

_example(
    "AggregateStats",
    *_BATCH,
    noted([[0], [0], [1], [1]], "[example, dimension]: each one's bucket, or -1 if it is missing"),
    **_SIZES,
    remark=f"{_SUMS} [node, dimension, bucket]. A last bucket is added for missing values.",
)
purpose(
    "BoostedTreesAggregateStats BoostedTreesMakeStatsSummary",
    "Sums the gradients and hessians by node and bucket, from which a boosted tree chooses its splits.",
)

_example("MakeStatsSummary", *_BATCH, [[0, 0, 1, 1]], **_SIZES, remark=f"{_SUMS} [feature, node, bucket].")
_example(
    "SparseAggregateStats",
    *_BATCH,
    noted([[0, 0], [1, 0], [2, 0]], "[example, dimension]; example 3 has no value"),
    noted([0, 0, 1], "buckets"),
    [4, 1],
    **_SIZES,
    remark=f"{_SUMS} [node, dimension, bucket], as a sparse tensor.",
)
purpose(
    "BoostedTreesSparseAggregateStats",
    "Sums the gradients and hessians by node and bucket for a sparse feature of a boosted tree.",
)


_ROOT = noted([0, 1], "from node 0 up to node 1: the root")
_PENALTIES = {"l1": 0.0, "l2": 0.0, "tree_complexity": 0.0, "min_node_weight": 0.0, "logits_dimension": 1}
_BEST = "Bucket 0 has the gradient 2 and bucket 1 has -4, so the best split parts them, with leaves of -1 and 2."
_SUMMARY = noted([[[[2.0, 2.0], [-4.0, 2.0], [0.0, 0.0]]]], "from BoostedTreesAggregateStats")
_example("CalculateBestFeatureSplit", _ROOT, _SUMMARY, **_PENALTIES, remark=_BEST)
purpose(
    "BoostedTreesCalculateBestFeatureSplit BoostedTreesCalculateBestFeatureSplitV2",
    "Finds the split with the best gain for each node of a gradient boosted decision tree.",
)

_example("CalculateBestFeatureSplitV2", _ROOT, [_SUMMARY], ["inequality"], [0], **_PENALTIES, remark=_BEST)
_example("CalculateBestGainsPerFeature", _ROOT, [[[[2.0, 2.0], [-4.0, 2.0]]]], max_splits=1, **_PENALTIES, remark=_BEST)
purpose(
    "BoostedTreesCalculateBestGainsPerFeature",
    "Finds each feature's best threshold and its gain, for each node of a boosted tree.",
)

_example(
    "SparseCalculateBestFeatureSplit",
    _ROOT,
    [
        noted([0, 0, 0, 0], "node, dimension, bucket, and 0 for the gradient"),
        noted([0, 0, 0, 1], "or 1 for the hessian"),
        [0, 0, 1, 0],
        [0, 0, 1, 1],
    ],
    [2.0, 2.0, -4.0, 2.0],
    noted([1, 1, 3, 2], "the last bucket is for missing values"),
    **_PENALTIES,
    remark=_BEST,
)
purpose(
    "BoostedTreesSparseCalculateBestFeatureSplit",
    "Finds the best split on a sparse feature for each node of a boosted tree.",
)


_BLANK = ops.BoostedTreesEnsembleResourceHandleOp(shared_name=NEW_NAME)()
_EMPTYING = (
    lambda trees: ops.BoostedTreesCreateEnsemble()(trees, 0, ""),
    lambda trees: noted(ops.BoostedTreesDeserializeEnsemble()(trees, 0, ""), "if it was there already"),
)
_SPLIT = {"feature_ids": [0], "node_ids": [[0]], "gains": [[9.0]], "thresholds": [[0]]}
_SPLIT |= {"left_node_contribs": [[[-1.0]]], "right_node_contribs": [[[2.0]]], "max_depth": 1, "learning_rate": 1.0}
_EMPTY = let("trees", _BLANK, *_EMPTYING)
_GROW = ops.BoostedTreesUpdateEnsemble(pruning_mode=0)
_STUMP = let("trees", _BLANK, *_EMPTYING, lambda trees: _GROW(trees, *_SPLIT.values()))
_ONE_SPLIT = "One tree, which gives -1 for bucket 0 and 2 for the others."
_BUCKETS = noted([[0, 1]], "one feature of two examples")
_LOGITS = {"after": (let("logits", ops.BoostedTreesPredict(logits_dimension=1)(Local("trees"), [[0, 1]])),)}
_STATES = {"after": (let("states", ops.BoostedTreesGetEnsembleStates()(Local("trees"))),)}
_example(
    "EnsembleResourceHandleOp", shared_name=NEW_NAME, after=(ops.BoostedTreesCreateEnsemble()(inst.resource(), 0, ""),)
)
purpose(
    "BoostedTreesEnsembleResourceHandleOp",
    "Makes the handle by which the other ops refer to an ensemble of boosted trees.",
)

_example("CreateEnsemble", let("trees", _BLANK), 0, noted("", "a TreeEnsemble without trees"), **_STATES)
purpose(
    "BoostedTreesCreateEnsemble",
    "Creates an ensemble of gradient boosted decision trees, empty or from a serialized one.",
)

example("IsBoostedTreesEnsembleInitialized", _EMPTY)
purpose("IsBoostedTreesEnsembleInitialized", "Tells whether an ensemble of boosted trees has been created.")

_example("GetEnsembleStates SerializeEnsemble", _STUMP, remark=_ONE_SPLIT)
purpose(
    "BoostedTreesGetEnsembleStates",
    "Tells how far an ensemble of boosted trees has grown: its stamp, trees, layers and last nodes.",
)
purpose("BoostedTreesSerializeEnsemble", "Writes an ensemble of boosted trees to a string, to be saved.")

_SAVED = let("saved", ops.BoostedTreesSerializeEnsemble()(_STUMP)).tree_ensemble_serialized
_example("DeserializeEnsemble", _STUMP, 7, _SAVED, **_STATES)
purpose("BoostedTreesDeserializeEnsemble", "Replaces an ensemble of boosted trees with a serialized one.")

_example("Predict", _STUMP, _BUCKETS, logits_dimension=1, remark=_ONE_SPLIT)
purpose(
    "BoostedTreesPredict", "Predicts logits with an ensemble of gradient boosted decision trees (GBDT), for inference."
)

_example(
    "ExampleDebugOutputs",
    _EMPTY,
    _BUCKETS,
    logits_dimension=1,
    before=(ops.BoostedTreesCenterBias()(_EMPTY, [[-0.5]], [[1.0]], 0.0, 0.0), _GROW(_EMPTY, *_SPLIT.values())),
    remark="For each example, a serialized DebugOutput with the features and the logits on its way down.",
)
purpose(
    "BoostedTreesExampleDebugOutputs",
    "Explains a boosted trees prediction by the features and logits on each example's path.",
)

_example("TrainingPredict", _STUMP, [0, 0], noted([-1, -1], "nothing is cached"), _BUCKETS, logits_dimension=1)
purpose("BoostedTreesTrainingPredict", "Brings cached predictions up to date while boosted trees are being trained.")

_example("CenterBias", _EMPTY, [[-0.5]], [[1.0]], 0.0, 0.0, **_LOGITS)
purpose("BoostedTreesCenterBias", "Fits the bias that boosted trees start from, before the first split.")

_example("UpdateEnsemble", _EMPTY, **_SPLIT, pruning_mode=0, **_LOGITS, remark=_ONE_SPLIT)
purpose(
    "BoostedTreesUpdateEnsemble BoostedTreesUpdateEnsembleV2",
    "Grows an ensemble of boosted trees by one layer, with the best splits, as a step of training.",
)

_example(
    "UpdateEnsembleV2",
    _EMPTY,
    **_SPLIT | {"feature_ids": [[0]]},
    dimension_ids=[[0]],
    split_types=[["INEQUALITY_DEFAULT_LEFT"]],
    pruning_mode=0,
    **_LOGITS,
    remark=_ONE_SPLIT,
)

_VALUES = [[1.0, 2.0, 3.0, 4.0]]
_NEW = ops.BoostedTreesQuantileStreamResourceHandleOp(shared_name=NEW_NAME)()
_CREATE, _FLUSH = ops.BoostedTreesCreateQuantileStreamResource(), ops.BoostedTreesQuantileStreamResourceFlush()
_SUMMARIES = ops.BoostedTreesMakeQuantileSummaries()(_VALUES, [1.0], 0.01)
_STREAMS = let("streams", _NEW, lambda streams: _CREATE(streams, 0.01, 1))
_ADDED = ops.BoostedTreesQuantileStreamResourceAddSummaries()(_STREAMS, _SUMMARIES)
_READ = let("boundaries", ops.BoostedTreesQuantileStreamResourceGetBucketBoundaries(num_features=1)(Local("streams")))
_example(
    "MakeQuantileSummaries", _VALUES, [1.0], 0.01, remark="For each value: it, its weight, and its least and most rank."
)
purpose(
    "BoostedTreesMakeQuantileSummaries",
    "Summarizes a batch of weighted values as a sketch, from which approximate quantiles follow.",
)

_example("QuantileStreamResourceHandleOp", shared_name=NEW_NAME, after=(_CREATE(inst.resource(), 0.01, 1),))
purpose(
    "BoostedTreesQuantileStreamResourceHandleOp",
    "Makes the handle by which the other ops refer to a set of quantile streams.",
)

_example("CreateQuantileStreamResource", _NEW, noted(0.01, "the error that a rank may have"), noted(1, "one a feature"))
purpose(
    "BoostedTreesCreateQuantileStreamResource",
    "Creates the streams that estimate each feature's quantiles over many batches.",
)

example("IsBoostedTreesQuantileStreamResourceInitialized", _STREAMS)
purpose("IsBoostedTreesQuantileStreamResourceInitialized", "Tells whether a set of quantile streams has been created.")

_example("QuantileStreamResourceAddSummaries", _STREAMS, _SUMMARIES, after=(_FLUSH(Local("streams"), 2), _READ))
purpose("BoostedTreesQuantileStreamResourceAddSummaries", "Adds the summaries of a batch to the quantile streams.")

_example("FlushQuantileSummaries", _STREAMS, num_features=1, before=(_ADDED,))
purpose("BoostedTreesFlushQuantileSummaries", "Takes the summaries out of the quantile streams, and empties those.")

_example("QuantileStreamResourceFlush", _STREAMS, 2, before=(_ADDED,), after=(_READ,))
purpose("BoostedTreesQuantileStreamResourceFlush", "Turns what the quantile streams have seen into bucket boundaries.")

_example("QuantileStreamResourceGetBucketBoundaries", _STREAMS, num_features=1, before=(_ADDED, _FLUSH(_STREAMS, 2)))
purpose(
    "BoostedTreesQuantileStreamResourceGetBucketBoundaries",
    "Reads each feature's bucket boundaries from the quantile streams.",
)

_example("QuantileStreamResourceDeserialize", _STREAMS, [[2.0, 9.0]], after=(_READ,))
purpose("BoostedTreesQuantileStreamResourceDeserialize", "Restores saved bucket boundaries into the quantile streams.")
