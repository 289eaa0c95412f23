"""Ops that make, move, pick, reduce or count the elements of arrays."""

from dynops._examples.source import tf
from dynops._oplib.examples.kit import example, grid, noted, ramp

TABLE = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]
_ROWS = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
_MIXED = [[1.0, 9.0, 3.0], [8.0, 2.0, 5.0]]
_CUBE = ramp(2, 3, 4)

example("Const", value=[1, 2, 3], dtype=tf.float32)
example("Fill", [2, 3], 7.0)
example("Empty", [2, 3], dtype=tf.float32, init=noted(True, "with zeros; else it has whatever was in memory"))
example("OnesLike ZerosLike Rank Shape Size", TABLE)
example("ShapeN", [TABLE, [7.0]])
example("Range", 1, 10, 3)
example("Range", 1.0, 9.0, 2.0)
example("LinSpace", 0.0, 1.0, 5)
example("OneHot", noted([0, 2, -1], "-1 is no class"), 3, 1.0, 0.0)

example("Reshape", TABLE, noted([3, -1], "-1 takes what is left"))
example("ExpandDims", [1.0, 2.0, 3.0], 1)
example("Squeeze", [[[1.0], [2.0]]], axis=[2])
example("Transpose", TABLE, [1, 0])
example("ConjugateTranspose", [[1 + 1j, 2 - 3j]], [1, 0])
example("Transpose ConjugateTranspose", _CUBE, [2, 0, 1])
example("BroadcastTo", [1.0, 2.0, 3.0], [2, 3])
example("BroadcastArgs", [2, 1], [3, 1, 4], remark="The shape that both broadcast to.")
example("BroadcastGradientArgs", [2, 1], [3, 1, 4], remark="For each shape, the axes along which it is broadcast.")
example("Tile", [[1.0, 2.0]], [2, 3])
example("Reverse", TABLE, [False, True])
example("ReverseV2", TABLE, [1])
example("ReverseSequence", TABLE, noted([2, 3], "how much of each row is reversed"), seq_dim=1)
example("Roll", TABLE, [1], [1])
example("Roll", _CUBE, [1, 2], [0, 1])
example("Pad PadV2", [[1.0, 2.0]], noted([[1, 0], [0, 2]], "before and after, for each axis"), -1.0)
example("MirrorPad", [1.0, 2.0, 3.0], [[2, 1]], mode=noted("REFLECT", "SYMMETRIC repeats the edge too"))
example("MirrorPad", ramp(3, 4), [[1, 1], [2, 0]], mode="SYMMETRIC")
example(
    "MirrorPadGrad",
    [1.0, 2.0, 3.0, 4.0, 5.0],
    [[1, 1]],
    mode="REFLECT",
    remark="The padding is added to the elements that it mirrors.",
)
example("MirrorPadGrad", ramp(5, 6), [[1, 1], [2, 0]], mode="REFLECT")
example("DataFormatDimMap", [1, 3], src_format="NHWC", dst_format="NCHW", remark="Where the axes H and C go.")
example("DataFormatVecPermute", [8, 480, 640, 3], src_format="NHWC", dst_format="NCHW")
example("DataFormatVecPermute", ramp(4, 2, dtype="int32"))

example("AddN", [[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]])
example("Pack", [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], axis=1)
example("ParallelConcat", [[[1.0, 2.0]], [[3.0, 4.0]]], shape=[2, 2], in_graph=True)
example("Unpack", TABLE, num=3, axis=1)
example("Concat ConcatV2", values=[TABLE, [[7.0], [8.0]]], concat_dim=1, axis=1)
example(
    "ConcatOffset", 1, [[2, 3], [2, 4], [2, 1]], remark="Where tensors of these shapes begin in their concatenation."
)
example("Split", 1, grid(2, 4), num_split=2)
example("SplitV", TABLE, noted([1, -1], "-1 takes the rest"), 1, num_split=2)

_IMAGE = grid(1, 2, 4, 1)
example("SpaceToDepth", _IMAGE, block_size=2, remark="Each block of 2 x 2 pixels becomes one pixel with 4 channels.")
example("DepthToSpace", grid(1, 1, 2, 4), block_size=2, remark="Each pixel's 4 channels become a block of 2 x 2.")
example("DepthToSpace SpaceToDepth", ramp(1, 2, 4, 4), block_size=2)
_BLOCKS = {"block_size": 2, "block_shape": [2, 2]}
example(
    "SpaceToBatch SpaceToBatchND",
    _IMAGE,
    [[0, 0], [0, 0]],
    **_BLOCKS,
    remark="Each place in a block of 2 x 2 pixels gives an image of its own.",
)
example(
    "BatchToSpace BatchToSpaceND",
    grid(4, 1, 2, 1),
    noted([[0, 0], [0, 1]], "the last column is cut off"),
    **_BLOCKS,
    remark="Four images are interleaved into one.",
)

example("Slice", TABLE, [0, 1], noted([-1, 2], "-1 is all the rest"))
_SLICE = [0, 0], [2, 3], [1, 2]
example("StridedSlice", TABLE, *_SLICE, remark="input[0:2, 0:3:2]")
example("StridedSlice", _CUBE, [0, 0, 1], [0, 0, 2], [1, 1, 1], ellipsis_mask=1, new_axis_mask=2, shrink_axis_mask=4)
example("StridedSliceGrad", [2, 3], *_SLICE, [[1.0, 2.0], [3.0, 4.0]], remark="Zeros, with dy at [0:2, 0:3:2].")
example("TensorStridedSliceUpdate", TABLE, *_SLICE, [[0.0, 0.0], [0.0, 0.0]], remark="input[0:2, 0:3:2] = value")
example("Gather", _ROWS, [2, 0, 2])
example("GatherV2", TABLE, [2, 0], noted(1, "columns"))
example("GatherV2", _CUBE, [[2, 0], [1, 1]], 1, batch_dims=1)
example("GatherNd", TABLE, noted([[0, 2], [1, 0]], "a row and a column for each element"))
example("GatherNd", _CUBE, [[1, 2], [0, 0]])
example("ScatterNd", [[0], [3], [0]], [1.0, 2.0, 10.0], [5], remark="Updates at the same place are added.")
example("ScatterNd", [[0], [2]], ramp(2, 4), [3, 4])
_SCATTERS = "ScatterNdNonAliasingAdd TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax"
_SCATTERS += " TensorScatterMin"
example(_SCATTERS, TABLE, noted([[0, 2], [1, 0]], "a row and a column for each update"), [10.0, -10.0])
example(_SCATTERS, ramp(3, 4), [[0], [2]], ramp(2, 4))
example("InplaceAdd InplaceSub InplaceUpdate", _ROWS, noted([2], "which rows"), [[10.0, 20.0]])
example("DynamicPartition", [10.0, 20.0, 30.0, 40.0], noted([0, 1, 1, 0], "the output for each"), num_partitions=2)
example("DynamicPartition", _ROWS, [0, 1, 0], num_partitions=2)
example(
    "DynamicStitch ParallelDynamicStitch",
    [[0, 3], [1, 2]],
    [[10.0, 40.0], [20.0, 30.0]],
    remark="merged[indices[i][j]] = data[i][j]",
)
example("DynamicStitch ParallelDynamicStitch", [[0, 2], [1]], [ramp(2, 2), ramp(1, 2)])
example("Where", [[True, False], [False, True]], remark="The coordinates of each true element.")
example("UnravelIndex", [5, 1], [2, 3], remark="The rows, then the columns, of these flat positions.")
example("InvertPermutation", [2, 0, 1])

example("Max Mean Min Prod Sum EuclideanNorm", _MIXED, noted([1], "one result for each row"))
example("Max Mean Min Prod Sum EuclideanNorm ReverseV2", _CUBE, [0, 2])
example("All Any", [[True, False], [True, True], [False, False]], [1])
example("ArgMax ArgMin", _MIXED, noted(1, "one position for each row"))
example("Cumprod Cumsum CumulativeLogsumexp", TABLE, 1)
example("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum", _ROWS, noted([0, 0, 1], "for each row; sorted"))
example(
    "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum",
    _ROWS,
    noted([1, 0, 1], "the segment of each row"),
    2,
)

example("TopKV2", _MIXED, 2)
example("ApproxTopK", _MIXED, k=2)
example("NthElement", _MIXED, noted(1, "from 0, so the second smallest of each row"))
example("InTopK InTopKV2", _MIXED, [2, 1], k=2, remark="Is each row's target among its two highest scores?")
example(
    "LowerBound UpperBound",
    [[1.0, 3.0, 3.0, 7.0]],
    [[0.0, 3.0, 5.0]],
    remark="Where each value would go in its sorted row.",
)
example("Bucketize", [-5.0, 3.0, 42.0], boundaries=[0.0, 10.0])
example("HistogramFixedWidth", [0.5, 1.5, 1.7, 9.0], noted([0.0, 4.0], "what is outside counts in the end bins"), 4)
example("Bincount DenseBincount", [1, 3, 1], 4, noted([0.5, 2.0, 0.25], "or empty, to count"))
example("DenseBincount", [[1, 0, 3], [2, 2, 0]], 4, ramp(2, 3))
example("DenseBincount", [[1, 0, 3], [2, 2, 0]], 4, tf.zeros([0]), binary_output=True)
example(
    "DenseCountSparseOutput",
    [[1, 3, 1], [0, 0, 0]],
    noted([[1.0, 1.0, 0.5], [1.0, 1.0, 1.0]], "or empty, to count"),
    binary_output=False,
)
example("Unique UniqueWithCounts", [4, 7, 4, 1, 7, 4])
example("UniqueV2 UniqueWithCountsV2", [[1, 2], [3, 4], [1, 2]], noted([0], "distinct rows"))
example("ListDiff", [1, 2, 3, 4, 5], [2, 4], remark="What is in x but not in y, and where.")
example("Fingerprint", [[1, 2], [3, 4], [1, 2]], "farmhash64", remark="Eight bytes for each row.")
