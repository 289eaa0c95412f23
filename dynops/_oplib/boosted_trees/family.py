"""Importing this enters all 29 ops."""

from dynops._oplib.boosted_trees import (  # noqa: F401
    aggregate,
    bucketize,
    dense_splits,
    ensemble,
    predict,
    quantiles,
    sparse_aggregate,
    sparse_split,
    training,
)
from dynops._oplib.builds import ASSUMES_RANK
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import rank

# For their shape functions, which run before a fallback can check anything.
library("BoostedTreesAggregateStats").require(rank("node_ids") >= 1, why=ASSUMES_RANK)
library("BoostedTreesPredict BoostedTreesTrainingPredict BoostedTreesExampleDebugOutputs").require(
    rank("bucketized_features") >= 1, why=ASSUMES_RANK
)

library(
    "BoostedTreesCalculateBestFeatureSplit BoostedTreesCalculateBestFeatureSplitV2 BoostedTreesSparseAggregateStats"
).flaw("gradient", "Forward mode raises for it.")
library("BoostedTreesCalculateBestGainsPerFeature").flaw("special", "Where splits tie, its gradient is no derivative.")
