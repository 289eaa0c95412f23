"""The eight stateless BoostedTrees ops, whose kernels TensorFlow had up to 2.8. See docs/fallbacks.md."""

from dynops._fallbacks.boosted_trees import aggregate, bucketize, dense_splits, sparse_aggregate, sparse_split

__all__ = ["aggregate", "bucketize", "dense_splits", "sparse_aggregate", "sparse_split"]
