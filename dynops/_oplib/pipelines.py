"""What the kernels of datasets and iterators take on trust."""

from dynops._oplib.builds import ASSUMES_SIZE, before, scalars
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import attr, length, size, total, values

_LENGTHS = attr("other_arguments_lengths")
library("ChooseFastestBranchDataset").require(
    _LENGTHS >= 0,
    total(_LENGTHS) <= length("other_arguments"),
    why="The kernel deals out 'other_arguments' to the branches by these counts.",
)
library("ChooseFastestDataset ExperimentalChooseFastestDataset").require(
    attr("num_experiments") > 0, why="Without an experiment the kernel chooses no input, and then reads from it."
)
library("ParseExampleDataset ParseExampleDatasetV2 ExperimentalParseExampleDataset").same_length(
    "dense_keys", "dense_defaults", "dense_shapes", spare="dense_shapes"
)
library("RebatchDatasetV2").require(
    values("batch_sizes") >= 0,
    total(values("batch_sizes")) > 0,
    why="The kernel takes the sizes in turn, and slices by them as they come.",
)
scalars("WeightedFlatMapDataset", "weights")
scalars("MultiDeviceIteratorInit", "max_buffer_size")
scalars("MultiDeviceIteratorGetNextFromShard", "shard_num incarnation_id")

_CALLS = values("num_parallel_calls")
_NO_WORKER = "With none, no element ever comes, and a negative number ends the process. -1 leaves it to TensorFlow."
library("ParallelBatchDataset ParallelFilterDataset").require((_CALLS > 0) | (_CALLS == -1), why=_NO_WORKER)
for _side in ("writer", "reader"):
    _THREADS = attr(f"num_{_side}_threads")
    library("SnapshotDataset").require((_THREADS > 0) | (_THREADS == -1), why=_NO_WORKER).require(
        attr(f"{_side}_buffer_size") != 0, why="The kernel waits for room in the buffer."
    )

if before("2.22"):
    library("MatchingFilesDataset ExperimentalMatchingFilesDataset").require(size("patterns") > 0, why=ASSUMES_SIZE)
