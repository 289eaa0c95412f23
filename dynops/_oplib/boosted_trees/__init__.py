"""The 29 BoostedTrees ops, whose kernels TensorFlow had up to 2.8. See docs/boosted-trees.md."""
