"""The 29 BoostedTrees ops, whose kernels TensorFlow had up to 2.8. See docs/boosted-trees.md."""

from dynops._oplib.builds import ASSUMES_RANK
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import rank

# For their shape functions, which run before a fallback can check anything.
library("BoostedTreesAggregateStats").require(rank("node_ids") >= 1, why=ASSUMES_RANK)
library("BoostedTreesPredict BoostedTreesTrainingPredict BoostedTreesExampleDebugOutputs").require(
    rank("bucketized_features") >= 1, why=ASSUMES_RANK
)
