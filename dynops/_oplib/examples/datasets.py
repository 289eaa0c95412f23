"""Ops that make datasets. Builders derive `output_types` and `output_shapes`."""

from typing import Any

from dynops._examples.source import builtin, dynops, let, ops, tf
from dynops._oplib.datasets import UNWRITABLE
from dynops._oplib.examples.files import FIXED, LINES, PATTERN, RECORDS, written
from dynops._oplib.examples.kit import example, inst, int64, new_path, noted, sparse
from dynops._oplib.examples.parsing import FEATURES, RECORD
from dynops._schema import registry

Dataset = tf.data.Dataset
NUMBERS = Dataset.range(6)
INDEXES = {"output_types": [tf.int64], "output_shapes": [[]]}
_OTHERS = Dataset.range(10, 13)
_RAGGED = Dataset.range(1, 4).map(lambda n: tf.range(n))
_AUTO = noted(-1, "tf.data.AUTOTUNE")


def _dataset(names: str, *inputs: Any, shown: Any = lambda dataset: dataset, **keywords: Any) -> None:
    """An op's Experimental version gets the example too."""
    own = names.split()
    # ExperimentalMapDataset runs only on a GPU.
    experimental = [f"Experimental{op}" for op in own if op != "MapDataset" and registry.known(f"Experimental{op}")]
    for op in own + experimental:
        made = dynops.dataset(ops.NonSerializableDataset()(inst.handle()) if op in UNWRITABLE else inst)
        example(op, *inputs, after=(let("dataset", shown(made)),), **keywords)


def _first(dataset: Any) -> Any:
    return dataset.take(3)


_dataset("RangeDataset", 0, 10, 3)
_dataset("RandomDataset RandomDatasetV2", 1, 2, ops.DummySeedGenerator()(), shown=_first)
_dataset("TensorDataset", [[1, 2, 3], "film"], remark="One element, with these parts.")
_dataset("TensorSliceDataset", [[1, 2], ["film", "food"]], remark="One element for each row of the parts.")
_dataset("ListDataset", [10, 20, 30])
_dataset(
    "SparseTensorSliceDataset", sparse([[1, 0, 2], [0, 3, 0]]), remark="The indices, values and shape of each row."
)
_dataset(
    "GeneratorDataset",
    [],
    [],
    [],
    init_func=lambda: tf.constant(7),
    next_func=lambda state: state * 2,
    finalize_func=lambda state: state,
    shown=_first,
    remark="next_func is called for each element, with what init_func returned, until it raises OutOfRangeError.",
)

_dataset("TextLineDataset", LINES, "", noted(0, "the default"))
_dataset("FixedLengthRecordDataset FixedLengthRecordDatasetV2", FIXED, 0, 3, 0, noted(0, "the default"), "")
_dataset(
    "TFRecordDataset TFRecordDatasetV2",
    [RECORDS],
    "",
    noted(0, "the default"),
    noted([0], "where to begin in each file"),
)
_dataset("MatchingFilesDataset", PATTERN)
_dataset(
    "CSVDataset CSVDatasetV2",
    written("people.csv", "age,tag\n29,film\n,food\n"),
    "",
    1024,
    True,
    ",",
    True,
    "",
    noted([], "all"),
    noted([[-1], [""]], "they give each column's dtype too"),
    [],
)
_dataset(
    "SqlDataset",
    "sqlite",
    noted(":memory:", "or the path of a database"),
    "SELECT 29, 'film' UNION SELECT 31, 'food'",
    output_types=[tf.int32, tf.string],
    output_shapes=[[], []],
)

_dataset("TakeDataset SkipDataset", NUMBERS, 2)
_dataset("RepeatDataset", _OTHERS, 2)
_dataset("ShardDataset", NUMBERS, 3, 1, remark="Every third element, from element 1.")
_dataset(
    "AutoShardDataset", NUMBERS, 2, 1, remark="Worker 1 of 2. With no files to share out, it gets every other element."
)
_dataset("SamplingDataset", Dataset.range(20), 0.25, 1, 2)
_dataset("UniqueDataset", Dataset.from_tensor_slices([4, 7, 4, 1, 7]))
_dataset("IgnoreErrorsDataset", Dataset.from_tensor_slices(["1", "x", "3"]).map(tf.strings.to_number))
_dataset("ConcatenateDataset", NUMBERS, _OTHERS)
_dataset("ZipDataset", [NUMBERS, _OTHERS], remark="It ends with the shortest.")
_dataset(
    "DirectedInterleaveDataset",
    noted(Dataset.from_tensor_slices(int64([0, 1, 1, 0])), "whose turn"),
    [NUMBERS, _OTHERS],
)
_dataset("WeightedFlatMapDataset", [Dataset.range(3), _OTHERS], [0.5, 0.5])
_dataset(
    "ChooseFastestDataset",
    [NUMBERS, NUMBERS.map(lambda x: x)],
    num_experiments=2,
    remark="Two ways to the same elements.",
)
_SEEDS = {"seed": 1, "seed2": 2, "seed_generator": ops.DummySeedGenerator()()}
_dataset("ShuffleDataset ShuffleDatasetV3", NUMBERS, noted(6, "as large as the dataset, for a full shuffle"), **_SEEDS)
_dataset("ShuffleDatasetV2", NUMBERS, 6, let("seeds", ops.AnonymousSeedGenerator()(1, 2, True)).handle)
_dataset("ShuffleAndRepeatDataset ShuffleAndRepeatDatasetV2", _OTHERS, 3, count=2, **_SEEDS)
_dataset(
    "GlobalShuffleDataset", NUMBERS, **_SEEDS, remark="It needs no buffer, but a dataset that can be read in any order."
)

_dataset("BatchDataset BatchDatasetV2 ParallelBatchDataset", NUMBERS, 4, num_parallel_calls=2, drop_remainder=False)
_dataset(
    "PaddedBatchDataset PaddedBatchDatasetV2", _RAGGED, 3, noted([[-1]], "as long as the longest"), [int64(-1)], False
)
_dataset("DenseToSparseBatchDataset", _RAGGED, 2, [3])
_dataset("UnbatchDataset", NUMBERS.batch(4))
_dataset("RebatchDataset", NUMBERS.batch(6), 2, remark="Each batch is divided among two replicas.")
_dataset("RebatchDatasetV2", NUMBERS.batch(6), noted([1, 2], "taken in turn"), False)
_dataset("SlidingWindowDataset", NUMBERS, 3, 2, 1)
_dataset("WindowDataset", NUMBERS, 3, 2, 1, True, shown=lambda made: made.flat_map(lambda window: window.batch(3)))
example("WindowOp", [int64(1), int64(2)], after=(let("dataset", dynops.dataset(inst)),), remark="A window of elements.")

_PARALLEL = {"num_parallel_calls": 2, "other_arguments": []}
_dataset("MapDataset ParallelMapDataset ParallelMapDatasetV2", NUMBERS, f=lambda x: x * x, **_PARALLEL)
_dataset("MapAndBatchDataset", NUMBERS, f=lambda x: x * x, batch_size=4, drop_remainder=False, **_PARALLEL)
_dataset("FilterDataset ParallelFilterDataset", NUMBERS, predicate=lambda x: x % 2 > 0, **_PARALLEL)
_dataset("TakeWhileDataset", NUMBERS, predicate=lambda x: x < 3)
_dataset("FlatMapDataset", Dataset.range(1, 4), f=lambda n: Dataset.range(n))
_dataset(
    "InterleaveDataset ParallelInterleaveDataset ParallelInterleaveDatasetV2 ParallelInterleaveDatasetV3 "
    "ParallelInterleaveDatasetV4 LegacyParallelInterleaveDatasetV2",
    Dataset.range(1, 4),
    f=lambda n: Dataset.from_tensors(n).repeat(3),
    cycle_length=2,
    block_length=2,
    buffer_output_elements=2,
    prefetch_input_elements=0,
    sloppy=False,
    **_PARALLEL,
    remark="Two elements at a time, from two datasets in turn.",
)
_dataset(
    "ScanDataset",
    NUMBERS,
    [int64(0)],
    f=lambda total, x: (total + x, total + x),
    remark="Running totals. f returns the next state, and then the element.",
)
_dataset(
    "GroupByWindowDataset",
    NUMBERS,
    key_func=lambda x: x % 2,
    reduce_func=lambda key, window: window.batch(3),
    window_size_func=lambda key: 3,
    remark="A batch of the even numbers, and one of the odd ones.",
)
_dataset(
    "GroupByReducerDataset",
    NUMBERS,
    key_func=lambda x: x % 2,
    init_func=lambda key: int64(0),
    reduce_func=lambda total, x: total + x,
    finalize_func=lambda total: total,
    remark="The sum of the even numbers, and that of the odd ones.",
)
_dataset(
    "IndexFlatMapDataset",
    Dataset.from_tensor_slices([[1, 2], [3, 4]]),
    output_cardinality=4,
    map_func=lambda row: row,
    index_map_func=lambda index: (index // 2, index % 2),
    remark="index_map_func tells which element, and which place in it, each index comes from.",
)
_dataset(
    "ChooseFastestBranchDataset",
    NUMBERS,
    1,
    1,
    branches=[lambda part: part.map(lambda x: x * 2), lambda part: part.map(lambda x: x + x)],
    other_arguments_lengths=[0, 0],
    num_elements_per_branch=1,
)
_dataset("ParseExampleDataset ParseExampleDatasetV2", Dataset.from_tensors([RECORD, b""]), 2, **FEATURES)

_SAME = "The elements stay as they are."
_dataset("PrefetchDataset", NUMBERS, _AUTO, remark=f"{_SAME} They are made ahead, on another thread.")
_dataset("CacheDataset CacheDatasetV2", NUMBERS, noted("", "in memory"), ops.DummyMemoryCache()(), remark=_SAME)
_dataset("SleepDataset", NUMBERS, 1000, remark=f"{_SAME} Each comes a millisecond later.")
_dataset("MaxIntraOpParallelismDataset PrivateThreadPoolDataset", NUMBERS, 1, remark=_SAME)
_POOL = {"num_threads": 2, "display_name": "input", "shared_name": "pool"}
_dataset("ThreadPoolDataset", NUMBERS, ops.ThreadPoolHandle(**_POOL)(), remark=_SAME)
example("ThreadPoolHandle ExperimentalThreadPoolHandle", **_POOL, remark="For ThreadPoolDataset.")
_dataset("ModelDataset FinalizeDataset", NUMBERS, remark=f"{_SAME} tf.data adds this op itself, to tune a pipeline.")
_dataset("NonSerializableDataset", NUMBERS, remark=f"{_SAME} They can no longer be saved or rewritten.")
_dataset("OptionsDataset", NUMBERS, serialized_options=noted(b"\x08\x01", "deterministic"), remark=_SAME)
_CHAIN = NUMBERS.map(lambda x: x + 1).batch(3)
_dataset("OptimizeDataset", _CHAIN, ["map_and_batch_fusion"], remark=_SAME)
_dataset("OptimizeDatasetV2", _CHAIN, ["map_and_batch_fusion"], [], [], remark=_SAME)
_dataset("RewriteDataset", _CHAIN, "map_and_batch_fusion", remark=_SAME)
_dataset(
    "AssertCardinalityDataset",
    NUMBERS.filter(lambda x: x < 3),
    3,
    remark="It gives a length, and fails if that is wrong.",
)
_dataset("AssertNextDataset", NUMBERS, ["FiniteTake"], shown=_first, remark="It fails unless these steps follow it.")
_dataset("AssertPrevDataset", NUMBERS, noted(['name: "RangeDataset"'], "a NameAttrList for each step"), remark=_SAME)
_dataset(
    "BytesProducedStatsDataset LatencyStatsDataset",
    NUMBERS,
    "numbers",
    remark=f"{_SAME} An aggregator gets the figures.",
)
_dataset("SetStatsAggregatorDataset", NUMBERS, ops.StatsAggregatorHandle()(), "", "", remark=_SAME)

_FOLDER = let("path", new_path("ram://demo/numbers"))
_ONE_SHARD = {"shard_func": lambda x: 0}
_JOINED = {"reader_func": lambda shards: shards.flat_map(lambda shard: shard)}
_dataset(
    "SnapshotDataset SnapshotDatasetV2",
    NUMBERS,
    _FOLDER,
    **_ONE_SHARD,
    **_JOINED,
    remark="Later passes read what the first wrote.",
)
_dataset("SaveDatasetV2", NUMBERS, _FOLDER, **_ONE_SHARD, remark="The elements are written as they pass.")
example(
    "SaveDataset",
    NUMBERS,
    _FOLDER,
    **_ONE_SHARD,
    after=(let("dataset", Dataset.load(_FOLDER, tf.TensorSpec([], tf.int64))),),
)
_dataset("LoadDataset", _FOLDER, **INDEXES, **_JOINED, before=(NUMBERS.save(_FOLDER),))
_dataset(
    "SnapshotDataset",
    NUMBERS,
    _FOLDER,
    before=(builtin("list")(dynops.dataset(ops.SnapshotDataset()(NUMBERS, _FOLDER))),),
)
