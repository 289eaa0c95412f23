"""Ops that make datasets. Builders derive `output_types` and `output_shapes`."""

from typing import Any

from dynops._core.schema import registry
from dynops._oplib.data.dataset_ops import UNWRITABLE
from dynops._oplib.data.files_examples import FIXED, LINES, PATTERN, RECORDS, written
from dynops._oplib.data.parsing_examples import FEATURES, RECORD
from dynops._oplib.example_kit import example, inst, int64, new_path, noted, purpose, sparse
from dynops._oplib.scripts.source import builtin, dynops, let, ops, tf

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
purpose("RangeDataset", "Makes a dataset of integers that count from a start to a stop.")

_dataset("RandomDataset RandomDatasetV2", 1, 2, ops.DummySeedGenerator()(), shown=_first)
purpose("RandomDataset RandomDatasetV2", "Makes an endless dataset of pseudorandom integers.")

_dataset("TensorDataset", [[1, 2, 3], "film"], remark="One element, with these parts.")
purpose("TensorDataset", "Makes a dataset that has the given tensors as its only element.")

_dataset("TensorSliceDataset", [[1, 2], ["film", "food"]], remark="One element for each row of the parts.")
purpose(
    "TensorSliceDataset",
    "Makes a dataset from arrays in memory, with one element for each row (torch's TensorDataset).",
)

_dataset("ListDataset", [10, 20, 30])
purpose("ListDataset", "Makes a dataset from a list of elements.")

_dataset(
    "SparseTensorSliceDataset", sparse([[1, 0, 2], [0, 3, 0]]), remark="The indices, values and shape of each row."
)
purpose("SparseTensorSliceDataset", "Makes a dataset with one element for each row of a sparse tensor.")

_dataset(
    "GeneratorDataset",
    [],
    [],
    [],
    init_func=lambda: tf.constant(100),
    next_func=lambda limit: tf.random.uniform([], 0, limit, tf.int32),
    finalize_func=lambda limit: limit,
    shown=_first,
    remark="next_func is called for each element, with what init_func returned, until it raises OutOfRangeError.",
)
purpose(
    "GeneratorDataset",
    "Makes a dataset whose elements come from calling a function again and again, like a Python generator.",
)


_dataset("TextLineDataset", LINES, "", noted(0, "the default"))
purpose("TextLineDataset", "Reads text files line by line, as a dataset.")

_dataset("FixedLengthRecordDataset FixedLengthRecordDatasetV2", FIXED, 0, 3, 0, noted(0, "the default"), "")
purpose(
    "FixedLengthRecordDataset FixedLengthRecordDatasetV2",
    "Reads binary files as a dataset of records that all have the same number of bytes.",
)

_dataset(
    "TFRecordDataset TFRecordDatasetV2",
    [RECORDS],
    "",
    noted(0, "the default"),
    noted([0], "where to begin in each file"),
)
purpose("TFRecordDataset TFRecordDatasetV2", "Reads the records of TFRecord files, as a dataset.")

_dataset("MatchingFilesDataset", PATTERN)
purpose("MatchingFilesDataset", "Lists the file names that match glob patterns, as a dataset.")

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
purpose(
    "CSVDataset CSVDatasetV2",
    "Reads CSV files of comma-separated values, as a dataset of rows with typed columns (pandas.read_csv).",
)

_dataset(
    "SqlDataset",
    "sqlite",
    noted(":memory:", "or the path of a database"),
    "SELECT 29, 'film' UNION SELECT 31, 'food'",
    output_types=[tf.int32, tf.string],
    output_shapes=[[], []],
)
purpose("SqlDataset", "Runs an SQL query on an SQLite database, and gives its rows as a dataset.")


_dataset("TakeDataset SkipDataset", NUMBERS, 2)
purpose("TakeDataset", "Keeps only the first n elements of a dataset, like head or limit.")
purpose("SkipDataset", "Drops the first n elements of a dataset, such as a header.")

_dataset("RepeatDataset", _OTHERS, 2)
purpose("RepeatDataset", "Loops over a dataset several times or forever, as for many epochs.")

_dataset("ShardDataset", NUMBERS, 3, 1, remark="Every third element, from element 1.")
purpose("ShardDataset", "Keeps every n-th element of a dataset, as to split it among workers or machines.")

_dataset(
    "AutoShardDataset", NUMBERS, 2, 1, remark="Worker 1 of 2. With no files to share out, it gets every other element."
)
purpose("AutoShardDataset", "Gives one worker its share of a dataset, by files if it can and otherwise by elements.")

_dataset("SamplingDataset", Dataset.range(20), 0.25, 1, 2)
purpose("SamplingDataset", "Keeps each element of a dataset with some probability, giving a random subsample.")

_dataset("UniqueDataset", Dataset.from_tensor_slices([4, 7, 4, 1, 7]))
purpose("UniqueDataset", "Drops the elements of a dataset that have appeared before.")

_dataset("IgnoreErrorsDataset", Dataset.from_tensor_slices(["1", "x", "3"]).map(tf.strings.to_number))
purpose("IgnoreErrorsDataset", "Skips the elements of a dataset that raise an error, such as corrupt or bad records.")

_dataset("ConcatenateDataset", NUMBERS, _OTHERS)
purpose("ConcatenateDataset", "Chains two datasets, one after the other (itertools.chain).")

_dataset("ZipDataset", [NUMBERS, _OTHERS], remark="It ends with the shortest.")
purpose("ZipDataset", "Pairs up the elements of several datasets into tuples, such as features with labels (zip).")

_dataset(
    "DirectedInterleaveDataset",
    noted(Dataset.from_tensor_slices(int64([0, 1, 1, 0])), "whose turn"),
    [NUMBERS, _OTHERS],
)
purpose(
    "DirectedInterleaveDataset",
    "Mixes several datasets, with another dataset choosing which one each element is drawn from.",
)

_dataset("WeightedFlatMapDataset", [Dataset.range(3), _OTHERS], noted([0.75, 0.25], "three of the first to one"))
purpose(
    "WeightedFlatMapDataset",
    "Chains several datasets, taking from each a share of the elements that follows its weight.",
)

_dataset(
    "ChooseFastestDataset",
    [NUMBERS, NUMBERS.map(lambda x: x)],
    num_experiments=2,
    remark="Two ways to the same elements.",
)
purpose("ChooseFastestDataset", "Times several datasets that have the same elements, and goes on with the fastest.")

_SEEDS = {"seed": 1, "seed2": 2, "seed_generator": ops.DummySeedGenerator()()}
_dataset("ShuffleDataset ShuffleDatasetV3", NUMBERS, noted(6, "as large as the dataset, for a full shuffle"), **_SEEDS)
purpose(
    "ShuffleDataset ShuffleDatasetV2 ShuffleDatasetV3",
    "Puts the elements of a dataset, such as training examples, in random order through a buffer.",
)

_dataset("ShuffleDatasetV2", NUMBERS, 6, let("seeds", ops.AnonymousSeedGenerator()(1, 2, True)).handle)
_dataset("ShuffleAndRepeatDataset ShuffleAndRepeatDatasetV2", _OTHERS, 3, count=2, **_SEEDS)
purpose("ShuffleAndRepeatDataset ShuffleAndRepeatDatasetV2", "Repeats a dataset, in a new random order for each epoch.")

_dataset(
    "GlobalShuffleDataset", NUMBERS, **_SEEDS, remark="It needs no buffer, but a dataset that can be read in any order."
)
purpose("GlobalShuffleDataset", "Shuffles a whole dataset without a buffer, if it allows random access.")


_dataset("BatchDataset BatchDatasetV2 ParallelBatchDataset", NUMBERS, 4, num_parallel_calls=2, drop_remainder=False)
purpose("BatchDataset BatchDatasetV2", "Groups consecutive elements of a dataset into batches, or minibatches.")
purpose("ParallelBatchDataset", "Groups consecutive elements of a dataset into batches, on several threads.")

_dataset(
    "PaddedBatchDataset PaddedBatchDatasetV2", _RAGGED, 3, noted([[-1]], "as long as the longest"), [int64(-1)], False
)
purpose(
    "PaddedBatchDataset PaddedBatchDatasetV2",
    "Batches sequences of different, or variable, lengths in a dataset by padding them to the same length "
    "(pad_sequence).",
)

_dataset("DenseToSparseBatchDataset", _RAGGED, 2, [3])
purpose("DenseToSparseBatchDataset", "Batches elements of different lengths in a dataset as sparse tensors.")

_dataset("UnbatchDataset", NUMBERS.batch(4))
purpose("UnbatchDataset", "Splits each batch of a dataset back into single elements.")

_dataset("RebatchDataset", NUMBERS.batch(6), 2, remark="Each batch is divided among two replicas.")
purpose("RebatchDataset", "Divides each batch of a dataset into smaller ones, one for each replica.")

_dataset("RebatchDatasetV2", NUMBERS.batch(6), noted([1, 2], "taken in turn"), False)
purpose("RebatchDatasetV2", "Changes the batch size of a dataset that is batched already.")

_dataset("SlidingWindowDataset", NUMBERS, 3, 2, 1)
purpose(
    "SlidingWindowDataset",
    "Slides a window over a dataset, and stacks each run of overlapping elements, as for a time series.",
)

_dataset("WindowDataset", NUMBERS, 3, 2, 1, True, shown=lambda made: made.flat_map(lambda window: window.batch(3)))
purpose(
    "WindowDataset",
    "Groups consecutive elements of a dataset into sliding or rolling windows, each a dataset itself, as for a time "
    "series.",
)

example("WindowOp", [int64(1), int64(2)], after=(let("dataset", dynops.dataset(inst)),), remark="A window of elements.")
purpose("WindowOp", "Makes a small dataset from the given elements, in the form of WindowDataset's windows.")


_PARALLEL = {"num_parallel_calls": 2, "other_arguments": []}
_dataset("MapDataset ParallelMapDataset ParallelMapDatasetV2", NUMBERS, f=lambda x: x * x, **_PARALLEL)
purpose("MapDataset", "Applies a function to each element of a dataset, to transform or preprocess it.")
purpose(
    "ParallelMapDataset ParallelMapDatasetV2",
    "Applies a function to each element of a dataset, in parallel on several threads.",
)

_dataset("MapAndBatchDataset", NUMBERS, f=lambda x: x * x, batch_size=4, drop_remainder=False, **_PARALLEL)
purpose("MapAndBatchDataset", "Applies a function to each element of a dataset and batches the results, in one step.")

_dataset("FilterDataset ParallelFilterDataset", NUMBERS, predicate=lambda x: x % 2 > 0, **_PARALLEL)
purpose("FilterDataset", "Keeps only the elements of a dataset that meet a condition, and drops the others.")
purpose(
    "ParallelFilterDataset",
    "Keeps only the elements of a dataset that meet a condition, testing them on several threads.",
)

_dataset("TakeWhileDataset", NUMBERS, predicate=lambda x: x < 3)
purpose("TakeWhileDataset", "Ends a dataset at the first element that fails a condition (itertools.takewhile).")

_dataset("FlatMapDataset", Dataset.range(1, 4), f=lambda n: Dataset.range(n))
purpose("FlatMapDataset", "Turns each element of a dataset into a dataset, and flattens those into one.")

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
purpose(
    "InterleaveDataset",
    "Turns each element into a dataset and takes from those in turn, as to read many files at once.",
)
purpose(
    "ParallelInterleaveDataset ParallelInterleaveDatasetV2 ParallelInterleaveDatasetV3 ParallelInterleaveDatasetV4 "
    "LegacyParallelInterleaveDatasetV2",
    "Turns each element into a dataset and takes from those in turn, as to read many files in parallel.",
)

_dataset(
    "ScanDataset",
    NUMBERS,
    [int64(0)],
    f=lambda total, x: (total + x, total + x),
    remark="Running totals. f returns the next state, and then the element.",
)
purpose(
    "ScanDataset",
    "Maps a function over a dataset while carrying a state from one element to the next (itertools.accumulate).",
)

_dataset(
    "GroupByWindowDataset",
    NUMBERS,
    key_func=lambda x: x % 2,
    reduce_func=lambda key, window: window.batch(3),
    window_size_func=lambda key: 3,
    remark="A batch of the even numbers, and one of the odd ones.",
)
purpose(
    "GroupByWindowDataset",
    "Groups the elements of a dataset by a key into windows, as to bucket sequences of similar length.",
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
purpose("GroupByReducerDataset", "Groups the elements of a dataset by a key, and reduces each group to one result.")

_dataset(
    "IndexFlatMapDataset",
    Dataset.from_tensor_slices([[1, 2], [3, 4]]),
    output_cardinality=4,
    map_func=lambda row: row,
    index_map_func=lambda index: (index // 2, index % 2),
    remark="index_map_func tells which element, and which place in it, each index comes from.",
)
purpose(
    "IndexFlatMapDataset", "Flattens each element of a dataset into several, in a way that still allows random access."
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
purpose(
    "ChooseFastestBranchDataset", "Times several equivalent transformations of a dataset, and goes on with the fastest."
)

_dataset("ParseExampleDataset ParseExampleDatasetV2", Dataset.from_tensors([RECORD, b""]), 2, **FEATURES)
purpose(
    "ParseExampleDataset ParseExampleDatasetV2",
    "Parses a dataset of batches of serialized tf.train.Example records into features.",
)


_SAME = "The elements stay as they are."
_dataset("PrefetchDataset", NUMBERS, _AUTO, remark=f"{_SAME} They are made ahead, on another thread.")
purpose(
    "PrefetchDataset",
    "Loads the next elements of a dataset ahead of time in the background, to speed up an input pipeline.",
)

_dataset("CacheDataset CacheDatasetV2", NUMBERS, noted("", "in memory"), ops.DummyMemoryCache()(), remark=_SAME)
purpose(
    "CacheDataset CacheDatasetV2",
    "Keeps the elements of a dataset in memory or in a file, so that later epochs do not compute them again.",
)

_dataset("SleepDataset", NUMBERS, 1000, remark=f"{_SAME} Each comes a millisecond later.")
purpose("SleepDataset", "Delays each element of a dataset, as to test a slow input.")

_dataset("MaxIntraOpParallelismDataset PrivateThreadPoolDataset", NUMBERS, 1, remark=_SAME)
purpose("MaxIntraOpParallelismDataset", "Limits how many threads each op in a dataset's pipeline may use.")
purpose("PrivateThreadPoolDataset", "Runs a dataset's pipeline on a pool of threads of its own.")

_POOL = {"num_threads": 2, "display_name": "input", "shared_name": "pool"}
_dataset("ThreadPoolDataset", NUMBERS, ops.ThreadPoolHandle(**_POOL)(), remark=_SAME)
purpose("ThreadPoolDataset", "Runs a dataset's pipeline on a given pool of threads, which others may share.")

example("ThreadPoolHandle ExperimentalThreadPoolHandle", **_POOL, remark="For ThreadPoolDataset.")
purpose("ThreadPoolHandle", "Makes a pool of threads for ThreadPoolDataset.")

_dataset("ModelDataset FinalizeDataset", NUMBERS, remark=f"{_SAME} tf.data adds this op itself, to tune a pipeline.")
purpose("ModelDataset", "Autotunes the parallelism and the buffer sizes of a dataset's pipeline.")
purpose("FinalizeDataset", "Applies a dataset's options and optimizations before it is read.")

_dataset("NonSerializableDataset", NUMBERS, remark=f"{_SAME} They can no longer be saved or rewritten.")
purpose("NonSerializableDataset", "Marks a dataset so that it cannot be serialized or rewritten.")

_dataset("OptionsDataset", NUMBERS, serialized_options=noted(b"\x08\x01", "deterministic"), remark=_SAME)
purpose("OptionsDataset", "Attaches tf.data.Options, such as determinism, to a dataset.")

_CHAIN = NUMBERS.map(lambda x: x + 1).batch(3)
_dataset("OptimizeDataset", _CHAIN, ["map_and_batch_fusion"], remark=_SAME)
purpose(
    "OptimizeDataset OptimizeDatasetV2",
    "Rewrites a dataset's pipeline with the named optimizations, such as fusing a map with a batch.",
)

_dataset("OptimizeDatasetV2", _CHAIN, ["map_and_batch_fusion"], [], [], remark=_SAME)
_dataset("RewriteDataset", _CHAIN, "map_and_batch_fusion", remark=_SAME)
purpose("RewriteDataset", "Rewrites a dataset's pipeline with one named optimization.")

_dataset(
    "AssertCardinalityDataset",
    NUMBERS.filter(lambda x: x < 3),
    3,
    remark="It gives a length, and fails if that is wrong.",
)
purpose("AssertCardinalityDataset", "States how many elements a dataset has, and fails if that turns out wrong.")

_dataset("AssertNextDataset", NUMBERS, ["FiniteTake"], shown=_first, remark="It fails unless these steps follow it.")
purpose("AssertNextDataset", "Checks which transformations follow in a dataset's pipeline, to test its optimizations.")

_dataset("AssertPrevDataset", NUMBERS, noted(['name: "RangeDataset"'], "a NameAttrList for each step"), remark=_SAME)
purpose(
    "AssertPrevDataset", "Checks which transformations came before in a dataset's pipeline, to test its optimizations."
)

_dataset(
    "BytesProducedStatsDataset LatencyStatsDataset",
    NUMBERS,
    "numbers",
    remark=f"{_SAME} An aggregator gets the figures.",
)
purpose("BytesProducedStatsDataset", "Records the size in bytes of each element of a dataset, for a stats aggregator.")
purpose("LatencyStatsDataset", "Records how long each element of a dataset takes, for a stats aggregator.")

_dataset("SetStatsAggregatorDataset", NUMBERS, ops.StatsAggregatorHandle()(), "", "", remark=_SAME)
purpose("SetStatsAggregatorDataset", "Attaches the aggregator that collects a dataset's statistics.")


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
purpose(
    "SnapshotDataset SnapshotDatasetV2",
    "Stores a dataset on disk during its first pass, so that later runs read it and skip the preprocessing.",
)

_dataset("SaveDatasetV2", NUMBERS, _FOLDER, **_ONE_SHARD, remark="The elements are written as they pass.")
purpose("SaveDatasetV2", "Writes the elements of a dataset to disk as they pass through.")

example(
    "SaveDataset",
    NUMBERS,
    _FOLDER,
    **_ONE_SHARD,
    after=(let("dataset", Dataset.load(_FOLDER, tf.TensorSpec([], tf.int64))),),
)
purpose("SaveDataset", "Saves a whole dataset to a folder on disk.")

_dataset("LoadDataset", _FOLDER, **INDEXES, **_JOINED, before=(NUMBERS.save(_FOLDER),))
purpose("LoadDataset", "Loads a dataset that was saved to a folder on disk.")

_dataset(
    "SnapshotDataset",
    NUMBERS,
    _FOLDER,
    before=(builtin("list")(dynops.dataset(ops.SnapshotDataset()(NUMBERS, _FOLDER))),),
)
