"""Ops that make, move, pick, reduce or count the elements of arrays."""

from dynops._oplib.example_kit import example, grid, noted, purpose, ramp
from dynops._oplib.scripts.source import tf

TABLE = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]
_ROWS = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
_MIXED = [[1.0, 9.0, 3.0], [8.0, 2.0, 5.0]]
_CUBE = ramp(2, 3, 4)

example("Const", value=[1, 2, 3], dtype=tf.float32)
purpose("Const", "Makes a constant tensor from fixed values (np.array, torch.tensor).")

example("Fill", [2, 3], 7.0)
purpose(
    "Fill",
    "Makes a tensor of a given shape in which every element has the same value, such as all ones or all zeros "
    "(np.full).",
)

example("Empty", [2, 3], dtype=tf.float32, init=noted(True, "with zeros; else it has whatever was in memory"))
purpose("Empty", "Allocates a tensor of a given shape, uninitialized unless you ask for zeros (np.empty).")

example("OnesLike ZerosLike Rank Shape Size", TABLE)
purpose("OnesLike", "Makes a tensor of ones with the same shape and dtype as another (np.ones_like).")
purpose("ZerosLike", "Makes a tensor of zeros with the same shape and dtype as another (np.zeros_like).")
purpose("Rank", "Tells how many dimensions, or axes, a tensor has (np.ndim).")
purpose("Shape", "Gets the size of each dimension of a tensor at run time (np.shape).")
purpose("Size", "Gives the total number of elements in a tensor: how many it has (np.size, torch.numel).")

example("ShapeN", [TABLE, [7.0]])
purpose("ShapeN", "Gets the shapes of several tensors in one op.")

example("Range", 1, 10, 3)
purpose(
    "Range",
    "Makes a sequence of consecutive numbers in fixed steps from a start up to a limit, such as the integers from 0 "
    "to n (np.arange).",
)

example("Range", 1.0, 9.0, 2.0)
example("LinSpace", 0.0, 1.0, 5)
purpose("LinSpace", "Makes a given number of evenly spaced values between two end points (np.linspace).")

example("OneHot", noted([0, 2, -1], "-1 is no class"), 3, 1.0, 0.0)
purpose("OneHot", "Encodes class labels or category ids as one-hot vectors, also called indicator or dummy variables.")


example("Reshape", TABLE, noted([3, -1], "-1 takes what is left"))
purpose(
    "Reshape",
    "Changes the shape of a tensor and keeps its elements in order, as to flatten it to a vector (np.reshape, torch's"
    " view).",
)

example("ExpandDims", [1.0, 2.0, 3.0], 1)
purpose(
    "ExpandDims", "Adds a new axis of size 1, such as a batch or channel dimension (np.expand_dims, torch.unsqueeze)."
)

example("Squeeze", [[[1.0], [2.0]]], axis=[2])
purpose("Squeeze", "Removes, or drops, dimensions of size 1 from a tensor's shape (np.squeeze).")

example("Transpose", TABLE, [1, 0])
purpose(
    "Transpose",
    "Swaps or reorders the axes of a tensor, such as rows and columns, or channels last to first (np.transpose, "
    "torch.permute).",
)

example("ConjugateTranspose", [[1 + 1j, 2 - 3j]], [1, 0])
purpose(
    "ConjugateTranspose",
    "Transposes a complex tensor and conjugates it, which gives a matrix's adjoint, or Hermitian transpose.",
)

example("Transpose ConjugateTranspose", _CUBE, [2, 0, 1])
example("BroadcastTo", [1.0, 2.0, 3.0], [2, 3])
purpose(
    "BroadcastTo",
    "Stretches a tensor to a larger shape by repeating it along its axes of size 1 (np.broadcast_to, torch's expand).",
)

example("BroadcastArgs", [2, 1], [3, 1, 4], remark="The shape that both broadcast to.")
purpose("BroadcastArgs", "Works out the shape that two shapes broadcast to (np.broadcast_shapes).")

example("BroadcastGradientArgs", [2, 1], [3, 1, 4], remark="For each shape, the axes along which it is broadcast.")
purpose(
    "BroadcastGradientArgs", "Finds the axes along which two shapes are broadcast, over which a backward pass must sum."
)

example("Tile", [[1.0, 2.0]], [2, 3])
purpose(
    "Tile", "Repeats a whole tensor several times along each axis, as copies side by side (np.tile, torch's repeat)."
)

example("Reverse", TABLE, [False, True])
purpose("Reverse", "Flips a tensor along the axes that a vector of booleans marks.")

example("ReverseV2", TABLE, [1])
purpose(
    "ReverseV2",
    "Flips the order of elements along axes, as to read a sequence backwards or mirror an image left to right or "
    "upside down (np.flip).",
)

example("ReverseSequence", TABLE, noted([2, 3], "how much of each row is reversed"), seq_dim=1)
purpose(
    "ReverseSequence", "Reverses each sequence in a padded batch up to its own length, and leaves the padding in place."
)

example("Roll", TABLE, [1], [1])
purpose(
    "Roll", "Shifts elements along an axis circularly, so that those at the end wrap around to the start (np.roll)."
)

example("Roll", _CUBE, [1, 2], [0, 1])
example("Pad PadV2", [[1.0, 2.0]], noted([[1, 0], [0, 2]], "before and after, for each axis"), -1.0)
purpose(
    "Pad",
    "Adds a border of zeros around the edges of a tensor, as to extend a sequence or an image to a larger size "
    "(np.pad).",
)
purpose("PadV2", "Adds a border of a constant value of your choice around the edges of a tensor (np.pad).")

example("MirrorPad", [1.0, 2.0, 3.0], [[2, 1]], mode=noted("REFLECT", "SYMMETRIC repeats the edge too"))
purpose(
    "MirrorPad",
    "Pads the border of a tensor or an image with a reflection of its own edge (np.pad with reflect or symmetric).",
)

example("MirrorPad", ramp(3, 4), [[1, 1], [2, 0]], mode="SYMMETRIC")
example(
    "MirrorPadGrad",
    [1.0, 2.0, 3.0, 4.0, 5.0],
    [[1, 1]],
    mode="REFLECT",
    remark="The padding is added to the elements that it mirrors.",
)
purpose("MirrorPadGrad", "The backward pass of MirrorPad.")

example("MirrorPadGrad", ramp(5, 6), [[1, 1], [2, 0]], mode="REFLECT")
example("DataFormatDimMap", [1, 3], src_format="NHWC", dst_format="NCHW", remark="Where the axes H and C go.")
purpose("DataFormatDimMap", "Translates axis numbers from one data format to another, such as NHWC to NCHW.")

example("DataFormatVecPermute", [8, 480, 640, 3], src_format="NHWC", dst_format="NCHW")
purpose(
    "DataFormatVecPermute",
    "Reorders a vector of sizes or strides from one data format to another, such as NHWC to NCHW.",
)

example("DataFormatVecPermute", ramp(4, 2, dtype="int32"))

example("AddN", [[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]])
purpose("AddN", "Adds up a list of many tensors of the same shape, element by element.")

example("Pack", [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], axis=1)
purpose("Pack", "Stacks a list of tensors of the same shape into one, along a new axis (np.stack).")

example("ParallelConcat", [[[1.0, 2.0]], [[3.0, 4.0]]], shape=[2, 2], in_graph=True)
purpose("ParallelConcat", "Joins single rows into one tensor in a graph, copying each as soon as it is ready.")

example("Unpack", TABLE, num=3, axis=1)
purpose(
    "Unpack",
    "Splits a tensor along an axis into a list of its slices, such as the rows or columns of a matrix, which undoes "
    "stacking (torch.unbind).",
)

example("Concat ConcatV2", values=[TABLE, [[7.0], [8.0]]], concat_dim=1, axis=1)
purpose(
    "Concat ConcatV2",
    "Joins tensors together end to end or side by side along an existing axis, as to append rows or columns "
    "(np.concatenate, torch.cat).",
)

example(
    "ConcatOffset", 1, [[2, 3], [2, 4], [2, 1]], remark="Where tensors of these shapes begin in their concatenation."
)
purpose("ConcatOffset", "Works out where each of several tensors begins within their concatenation.")

example("Split", 1, grid(2, 4), num_split=2)
purpose("Split", "Cuts a tensor into a number of equal pieces, or chunks, along an axis (np.split, torch.chunk).")

example("SplitV", TABLE, noted([1, -1], "-1 takes the rest"), 1, num_split=2)
purpose("SplitV", "Cuts a tensor into pieces of different, given sizes along an axis (torch.split).")


_IMAGE = grid(1, 2, 4, 1)
example("SpaceToDepth", _IMAGE, block_size=2, remark="Each block of 2 x 2 pixels becomes one pixel with 4 channels.")
purpose(
    "SpaceToDepth",
    "Moves blocks of pixels into the channels, which shrinks an image and loses nothing (torch's pixel_unshuffle).",
)

example("DepthToSpace", grid(1, 1, 2, 4), block_size=2, remark="Each pixel's 4 channels become a block of 2 x 2.")
purpose(
    "DepthToSpace",
    "Moves channels into blocks of pixels, which upsamples an image as in sub-pixel convolution (torch's "
    "pixel_shuffle).",
)

example("DepthToSpace SpaceToDepth", ramp(1, 2, 4, 4), block_size=2)
_BLOCKS = {"block_size": 2, "block_shape": [2, 2]}
example(
    "SpaceToBatch SpaceToBatchND",
    _IMAGE,
    [[0, 0], [0, 0]],
    **_BLOCKS,
    remark="Each place in a block of 2 x 2 pixels gives an image of its own.",
)
purpose(
    "SpaceToBatch SpaceToBatchND",
    "Moves interleaved pixels of an image into the batch axis, as the first step of a dilated convolution.",
)

example(
    "BatchToSpace BatchToSpaceND",
    grid(4, 1, 2, 1),
    noted([[0, 0], [0, 1]], "the last column is cut off"),
    **_BLOCKS,
    remark="Four images are interleaved into one.",
)
purpose(
    "BatchToSpace BatchToSpaceND",
    "Interleaves images from the batch axis into one larger image, which undoes SpaceToBatchND.",
)


example("Slice", TABLE, [0, 1], noted([-1, 2], "-1 is all the rest"))
purpose(
    "Slice",
    "Cuts out a contiguous block of a tensor, given its start and size, as to crop an image or take a range of rows.",
)

_SLICE = [0, 0], [2, 3], [1, 2]
example("StridedSlice", TABLE, *_SLICE, remark="input[0:2, 0:3:2]")
purpose(
    "StridedSlice",
    "Takes part of a tensor with Python's slice notation, x[start:stop:step], such as every other element or the last"
    " row.",
)

example("StridedSlice", _CUBE, [0, 0, 1], [0, 0, 2], [1, 1, 1], ellipsis_mask=1, new_axis_mask=2, shrink_axis_mask=4)
example("StridedSliceGrad", [2, 3], *_SLICE, [[1.0, 2.0], [3.0, 4.0]], remark="Zeros, with dy at [0:2, 0:3:2].")
purpose("StridedSliceGrad", "The backward pass of StridedSlice.")

example("TensorStridedSliceUpdate", TABLE, *_SLICE, [[0.0, 0.0], [0.0, 0.0]], remark="input[0:2, 0:3:2] = value")
purpose(
    "TensorStridedSliceUpdate",
    "Makes a copy of a tensor with a slice replaced, as the assignment x[start:stop:step] = value would.",
)

example("Gather", _ROWS, [2, 0, 2])
purpose("Gather", "Picks rows of a tensor by their indices, as in an embedding lookup (np.take).")

example("GatherV2", TABLE, [2, 0], noted(1, "columns"))
purpose(
    "GatherV2",
    "Picks rows, columns or other slices by their indices along an axis, as in an embedding lookup (np.take, "
    "torch.index_select).",
)

example("GatherV2", _CUBE, [[2, 0], [1, 1]], 1, batch_dims=1)
example("GatherNd", TABLE, noted([[0, 2], [1, 0]], "a row and a column for each element"))
purpose(
    "GatherNd",
    "Picks elements or slices at a list of coordinates, such as (row, column) pairs, as NumPy's fancy indexing does.",
)

example("GatherNd", _CUBE, [[1, 2], [0, 0]])
example("ScatterNd", [[0], [3], [0]], [1.0, 2.0, 10.0], [5], remark="Updates at the same place are added.")
purpose(
    "ScatterNd",
    "Makes a tensor of zeros and writes values at the given indices or coordinates, adding those that land on the "
    "same place.",
)

example("ScatterNd", [[0], [2]], ramp(2, 4), [3, 4])
_SCATTERS = "ScatterNdNonAliasingAdd TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax"
_SCATTERS += " TensorScatterMin"
example(_SCATTERS, TABLE, noted([[0, 2], [1, 0]], "a row and a column for each update"), [10.0, -10.0])
purpose(
    "ScatterNdNonAliasingAdd",
    "Adds values to a copy of a tensor at the given coordinates; TensorScatterAdd is the usual op for that.",
)
purpose(
    "TensorScatterUpdate",
    "Makes a copy of a tensor with the elements at some positions set to new values, as the assignment x[indices] = v"
    " would (index_put).",
)
purpose(
    "TensorScatterAdd",
    "Makes a copy of a tensor with values added at the given indices, where repeated ones accumulate (np.add.at, "
    "scatter_add).",
)
purpose("TensorScatterSub", "Makes a copy of a tensor with values subtracted at the given indices.")
purpose(
    "TensorScatterMax",
    "Makes a copy of a tensor that keeps the larger of the old and the new value at the given indices (np.maximum.at).",
)
purpose(
    "TensorScatterMin",
    "Makes a copy of a tensor that keeps the smaller of the old and the new value at the given indices "
    "(np.minimum.at).",
)

example(_SCATTERS, ramp(3, 4), [[0], [2]], ramp(2, 4))
example("InplaceAdd InplaceSub InplaceUpdate", _ROWS, noted([2], "which rows"), [[10.0, 20.0]])
purpose("InplaceAdd", "Adds to some rows of a tensor in place, which overwrites the input's own memory.")
purpose("InplaceSub", "Subtracts from some rows of a tensor in place, which overwrites the input's own memory.")
purpose("InplaceUpdate", "Replaces some rows of a tensor in place, which overwrites the input's own memory.")

example("DynamicPartition", [10.0, 20.0, 30.0, 40.0], noted([0, 1, 1, 0], "the output for each"), num_partitions=2)
purpose(
    "DynamicPartition",
    "Splits the rows of a tensor into separate groups by a label for each row, as to route or filter them by a mask.",
)

example("DynamicPartition", _ROWS, [0, 1, 0], num_partitions=2)
example(
    "DynamicStitch ParallelDynamicStitch",
    [[0, 3], [1, 2]],
    [[10.0, 40.0], [20.0, 30.0]],
    remark="merged[indices[i][j]] = data[i][j]",
)
purpose(
    "DynamicStitch",
    "Merges several tensors into one, putting each row at its given index, which undoes DynamicPartition.",
)
purpose(
    "ParallelDynamicStitch",
    "Merges several tensors into one by the index of each row, in parallel, so no index may appear twice.",
)

example("DynamicStitch ParallelDynamicStitch", [[0, 2], [1]], [ramp(2, 2), ramp(1, 2)])
example("Where", [[True, False], [False, True]], remark="The coordinates of each true element.")
purpose(
    "Where",
    "Finds the indices, or positions, of the true or nonzero elements, as to filter by a boolean mask and keep only "
    "those that meet a condition (np.argwhere, torch.nonzero).",
)

example("UnravelIndex", [5, 1], [2, 3], remark="The rows, then the columns, of these flat positions.")
purpose(
    "UnravelIndex",
    "Converts flat indices into coordinates, such as row and column, for a given shape (np.unravel_index).",
)

example("InvertPermutation", [2, 0, 1])
purpose(
    "InvertPermutation",
    "Finds the permutation that undoes another, as to restore the original order after a sort or a shuffle.",
)


example("Max Mean Min Prod Sum EuclideanNorm", _MIXED, noted([1], "one result for each row"))
purpose("Max", "Finds the largest value along axes, such as the highest in each row or in the whole tensor (np.max).")
purpose("Min", "Finds the smallest value along axes, such as the lowest in each row or in the whole tensor (np.min).")
purpose(
    "Mean",
    "Averages the elements along axes, such as each row, each column or the whole tensor; a variance or standard "
    "deviation starts from it (np.mean).",
)
purpose("Prod", "Multiplies all the elements along axes together, giving their product (np.prod).")
purpose(
    "Sum", "Adds up the elements along axes, giving the total of each row, each column or the whole tensor (np.sum)."
)
purpose(
    "EuclideanNorm",
    "Gives the length, or magnitude, of vectors: the L2 norm along axes, as for a distance, a cosine similarity or to"
    " normalize to unit length (np.linalg.norm).",
)

example("Max Mean Min Prod Sum EuclideanNorm ReverseV2", _CUBE, [0, 2])
example("All Any", [[True, False], [True, True], [False, False]], [1])
purpose("All", "Checks whether every element along axes is true (np.all).")
purpose("Any", "Checks whether at least one element along axes is true (np.any).")

example("ArgMax ArgMin", _MIXED, noted(1, "one position for each row"))
purpose(
    "ArgMax",
    "Finds where the largest value is along an axis, as an index, such as the most likely or predicted class by "
    "highest score (np.argmax).",
)
purpose(
    "ArgMin",
    "Finds where the smallest value is along an axis, as an index, such as the closest by distance (np.argmin).",
)

example("Cumprod Cumsum CumulativeLogsumexp", TABLE, 1)
purpose("Cumprod", "Gives the running, or cumulative, product along an axis (np.cumprod).")
purpose("Cumsum", "Gives the running total along an axis, also called the cumulative sum or prefix sum (np.cumsum).")
purpose(
    "CumulativeLogsumexp",
    "Gives the running log-sum-exp along an axis, which adds up log probabilities stably (torch.logcumsumexp).",
)

example("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum", _ROWS, noted([0, 0, 1], "for each row; sorted"))
purpose("SegmentMax", "Finds the largest value in each group of rows, given sorted group ids.")
purpose("SegmentMean", "Averages the rows of each group, given sorted group ids, like a group-by mean.")
purpose("SegmentMin", "Finds the smallest value in each group of rows, given sorted group ids.")
purpose("SegmentProd", "Multiplies the rows of each group together, given sorted group ids.")
purpose("SegmentSum", "Adds up the rows of each group, given sorted group ids, like a group-by sum (np.add.reduceat).")

example(
    "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum",
    _ROWS,
    noted([1, 0, 1], "the segment of each row"),
    2,
)
purpose("UnsortedSegmentMax", "Finds the largest value in each group of rows that share an id or key, in any order.")
purpose("UnsortedSegmentMin", "Finds the smallest value in each group of rows that share an id or key, in any order.")
purpose("UnsortedSegmentProd", "Multiplies together the rows that share a group id or key, in any order.")
purpose(
    "UnsortedSegmentSum",
    "Adds up the rows that share a group id or key, in any order, to aggregate a total per group (torch's index_add).",
)


example("TopKV2", _MIXED, 2)
purpose(
    "TopKV2",
    "Finds the k largest values, or best scores, and their indices, in descending order; with k as the length it "
    "sorts (torch.topk, argsort).",
)

example("ApproxTopK", _MIXED, k=2)
purpose(
    "ApproxTopK",
    "Finds the k largest or smallest values approximately, which is faster on a TPU, as for nearest neighbour search.",
)

example("NthElement", _MIXED, noted(1, "from 0, so the second smallest of each row"))
purpose(
    "NthElement",
    "Finds the n-th smallest value of each row, such as the median or a percentile (torch.kthvalue, np.partition).",
)

example("InTopK InTopKV2", _MIXED, [2, 1], k=2, remark="Is each row's target among its two highest scores?")
purpose(
    "InTopK InTopKV2", "Checks whether the correct label is among the k highest predictions, as for top-5 accuracy."
)

example(
    "LowerBound UpperBound",
    [[1.0, 3.0, 3.0, 7.0]],
    [[0.0, 3.0, 5.0]],
    remark="Where each value would go in its sorted row.",
)
purpose(
    "LowerBound",
    "Finds by binary search the first position at which each value could be inserted in a sorted array "
    "(np.searchsorted).",
)
purpose(
    "UpperBound",
    "Finds by binary search the last position at which each value could be inserted in a sorted array "
    "(np.searchsorted, right).",
)

example("Bucketize", [-5.0, 3.0, 42.0], boundaries=[0.0, 10.0])
purpose(
    "Bucketize",
    "Puts each number into a bin, or range, by a list of boundaries, which discretizes a continuous feature such as "
    "age (np.digitize).",
)

example("HistogramFixedWidth", [0.5, 1.5, 1.7, 9.0], noted([0.0, 4.0], "what is outside counts in the end bins"), 4)
purpose("HistogramFixedWidth", "Counts how many values fall into each of some bins of equal width (np.histogram).")

example("Bincount DenseBincount", [1, 3, 1], 4, noted([0.5, 2.0, 0.25], "or empty, to count"))
purpose(
    "Bincount", "Counts how many times each integer occurs, giving the frequency of each value or label (np.bincount)."
)
purpose(
    "DenseBincount",
    "Counts how many times each integer occurs, in a vector or in each row of a matrix, as for multi-hot encoding "
    "(np.bincount).",
)

example("DenseBincount", [[1, 0, 3], [2, 2, 0]], 4, ramp(2, 3))
example("DenseBincount", [[1, 0, 3], [2, 2, 0]], 4, tf.zeros([0]), binary_output=True)
example(
    "DenseCountSparseOutput",
    [[1, 3, 1], [0, 0, 0]],
    noted([[1.0, 1.0, 0.5], [1.0, 1.0, 1.0]], "or empty, to count"),
    binary_output=False,
)
purpose(
    "DenseCountSparseOutput",
    "Counts how often each integer occurs in each row, and gives the counts as a sparse tensor.",
)

example("Unique UniqueWithCounts", [4, 7, 4, 1, 7, 4])
purpose(
    "Unique",
    "Removes duplicates from a vector, keeping the distinct values in the order of their first appearance (np.unique,"
    " unsorted).",
)
purpose(
    "UniqueWithCounts",
    "Finds the distinct values of a vector, and counts how often each occurs (np.unique with return_counts, "
    "value_counts).",
)

example("UniqueV2 UniqueWithCountsV2", [[1, 2], [3, 4], [1, 2]], noted([0], "distinct rows"))
purpose("UniqueV2", "Removes duplicate, or repeated, rows or other slices along an axis (np.unique with axis).")
purpose(
    "UniqueWithCountsV2", "Finds the distinct rows or other slices along an axis, and counts how often each occurs."
)

example("ListDiff", [1, 2, 3, 4, 5], [2, 4], remark="What is in x but not in y, and where.")
purpose(
    "ListDiff",
    "Finds the values that are in one list but not in another, which is their set difference (np.setdiff1d).",
)

example("Fingerprint", [[1, 2], [3, 4], [1, 2]], "farmhash64", remark="Eight bytes for each row.")
purpose("Fingerprint", "Hashes each row of a tensor of numbers or strings into a stable 64-bit checksum.")
