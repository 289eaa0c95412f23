"""Datasets and iterators: the elements that each op makes, what its functions are called with, and what it requires.

The function that tells the elements takes a `PendingCall`, and returns their spec.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import AttrError, DTypeError, ShapeError
from dynops._core.api.datasets import SHAPES, TYPES, stated
from dynops._core.api.pending import PendingCall
from dynops._core.schema.records import Builders, Callee, Running
from dynops._oplib.builds import ASSUMES_SIZE, before, scalars
from dynops._oplib.entry import library
from dynops._repairs.terms.vocabulary import attr, length, size, total, values

Rule = Callable[[PendingCall], Any]

_INDEX, _LINE = tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.string)
_each = tf.nest.map_structure


def _makes(names: str, elements: Rule | None, **callees: Callee) -> None:
    """Records what elements these ops make, and how each of their functions is called."""
    library(names).add(Builders(elements=elements, callees=callees))


def _of(name: str) -> Rule:
    return lambda call: call.spec(name)


_input = _of("input_dataset")


def _spread(element: Any) -> tuple[Any, ...]:
    """A tuple's items are a function's arguments, as in `tf.data`."""
    return element if type(element) is tuple else (element,)


def _whole(specs: tuple[Any, ...]) -> Any:
    return specs[0] if len(specs) == 1 else specs


def _on_elements(inputs: str = "other_arguments", **more: Any) -> Callee:
    return Callee(inputs, leading=lambda call: _spread(_input(call)), **more)


def _common(call: PendingCall, elements: Any) -> Any:
    def supertype(first: Any, *others: Any) -> Any:
        if (found := first.most_specific_common_supertype(others)) is None:
            raise TypeError
        return found

    try:
        return _each(supertype, *elements)
    except (TypeError, ValueError):
        raise DTypeError(f"{call.op}: the elements of its datasets differ: {_text.clip(str(elements), 300)}.") from None


def _with_rows(elements: Any, size: int | None = None) -> Any:
    return _each(lambda spec: _tf.batched_spec(spec, size), elements)


def _rows(call: PendingCall, name: str = "input_dataset") -> Any:
    try:
        return _each(_tf.unbatched_spec, call.spec(name))
    except ValueError:
        raise ShapeError(f"{call.op}: '{name}' holds a scalar, which has no rows.") from None


def _size(call: PendingCall, name: str = "batch_size") -> int | None:
    """That of every batch, if the last is not smaller."""
    sizes, drops = np.unique(call.value(name)).tolist(), np.ravel(call.value("drop_remainder")).tolist()
    return sizes[0] if drops == [True] and len(sizes) == 1 and type(sizes[0]) is int and sizes[0] > 0 else None


def _dims(sizes: Any) -> tf.TensorShape:
    return tf.TensorShape(None if sizes is None else [int(size) if size >= 0 else None for size in np.ravel(sizes)])


def _inside(name: str) -> Rule:
    def rule(call: PendingCall) -> Any:
        found = call.spec(name)
        if any(type(spec) is tf.TensorSpec and spec.dtype == tf.variant for spec in _spread(found)):
            raise AttrError(
                f"{call.op}: nothing tells the elements of the handle that '{name}' returns. "
                "Return dynops.dataset(handle), or set output_types and output_shapes."
            )
        if not isinstance(found := _whole(_spread(found)), tf.data.DatasetSpec):
            raise DTypeError(f"{call.op}: '{name}' must return a tf.data.Dataset, not {_text.brief(found)}.")
        return found.element_spec

    return rule


_makes(
    "AssertCardinalityDataset AssertNextDataset ExperimentalAssertNextDataset AssertPrevDataset AutoShardDataset "
    "ExperimentalAutoShardDataset BytesProducedStatsDataset ExperimentalBytesProducedStatsDataset CacheDataset "
    "CacheDatasetV2 FinalizeDataset GlobalShuffleDataset IgnoreErrorsDataset ExperimentalIgnoreErrorsDataset "
    "LatencyStatsDataset ExperimentalLatencyStatsDataset MaxIntraOpParallelismDataset "
    "ExperimentalMaxIntraOpParallelismDataset ModelDataset NonSerializableDataset ExperimentalNonSerializableDataset "
    "OptimizeDataset OptimizeDatasetV2 OptionsDataset PrefetchDataset PrivateThreadPoolDataset "
    "ExperimentalPrivateThreadPoolDataset RepeatDataset RewriteDataset SamplingDataset SetStatsAggregatorDataset "
    "ExperimentalSetStatsAggregatorDataset ShardDataset ShuffleAndRepeatDataset ShuffleAndRepeatDatasetV2 "
    "ShuffleDataset ShuffleDatasetV2 ShuffleDatasetV3 SkipDataset SleepDataset ExperimentalSleepDataset "
    "SnapshotDataset TakeDataset ThreadPoolDataset ExperimentalThreadPoolDataset UniqueDataset "
    "ExperimentalUniqueDataset",
    _input,
)
_makes("RandomDataset ExperimentalRandomDataset RandomDatasetV2", lambda call: _INDEX)
_makes("RangeDataset", lambda call: tf.TensorSpec([], (call.if_set("output_types") or [tf.int64])[0]))
_makes(
    "TextLineDataset TFRecordDataset TFRecordDatasetV2 FixedLengthRecordDataset FixedLengthRecordDatasetV2 "
    "MatchingFilesDataset ExperimentalMatchingFilesDataset ListSnapshotChunksDataset",
    lambda call: _LINE,
)
_makes("TensorDataset", lambda call: _whole(call.spec("components")))
_makes("TensorSliceDataset", lambda call: _whole(_rows(call, "components")))
_makes(
    "CSVDataset ExperimentalCSVDataset CSVDatasetV2",
    lambda call: tuple(tf.TensorSpec([], spec.dtype) for spec in call.spec("record_defaults")),
)
_makes("ZipDataset", _of("input_datasets"))
_makes("ConcatenateDataset", lambda call: _common(call, [_input(call), call.spec("another_dataset")]))
_makes(
    "ChooseFastestDataset ExperimentalChooseFastestDataset WeightedFlatMapDataset",
    lambda call: _common(call, call.spec("input_datasets")),
)
_makes(
    "DirectedInterleaveDataset ExperimentalDirectedInterleaveDataset",
    lambda call: _common(call, call.spec("data_input_datasets")),
)

_makes("BatchDataset BatchDatasetV2 ParallelBatchDataset", lambda call: _with_rows(_input(call), _size(call)))
_makes(
    "SlidingWindowDataset ExperimentalSlidingWindowDataset",
    lambda call: _with_rows(_input(call), _size(call, "window_size")),
)
_makes("UnbatchDataset ExperimentalUnbatchDataset", _rows)
_makes("RebatchDataset ExperimentalRebatchDataset", lambda call: _with_rows(_rows(call)))
_makes("RebatchDatasetV2", lambda call: _with_rows(_rows(call), _size(call, "batch_sizes")))
library("UnbatchDataset ExperimentalUnbatchDataset RebatchDataset ExperimentalRebatchDataset RebatchDatasetV2").add(
    Builders(splits_rows="input_dataset")
)
_makes("WindowDataset", lambda call: _each(tf.data.DatasetSpec, _input(call)))


def _listed(call: PendingCall, name: str) -> Any:
    """Each element takes as many tensors as the attrs have entries."""
    tensors, width = call.spec(name), len(call.if_set("output_types") or call.if_set("output_shapes") or [None])
    return _common(call, [_whole(tensors[start : start + width]) for start in range(0, len(tensors), width)])


def _dense(call: PendingCall, name: str = "input_dataset") -> Any:
    for spec in tf.nest.flatten(call.spec(name)):
        if type(spec) is not tf.TensorSpec:
            kind = type(spec).__name__.removesuffix("Spec")
            raise DTypeError(f"{call.op}: '{name}' holds a {kind}, but the op takes only dense tensors.")
    return call.spec(name)


def _mapped_rows(call: PendingCall) -> Any:
    _dense(call, "map_func")
    return _rows(call, "map_func")


@functools.partial(_makes, "SparseTensorSliceDataset")
def _sparse_slices(call: PendingCall) -> Any:
    values = tf.TensorSpec([None], call.spec("values").dtype)
    return tf.TensorSpec([None, None], tf.int64), values, tf.TensorSpec([None], tf.int64)


@functools.partial(_makes, "PaddedBatchDataset PaddedBatchDatasetV2")
def _padded(call: PendingCall) -> Any:
    flat, shapes = tf.nest.flatten(_dense(call)), call.value("padded_shapes")
    if len(flat) != len(shapes):
        have = _text.count(len(flat), "tensor")
        raise ShapeError(f"{call.op}: an element has {have}, but 'padded_shapes' has {len(shapes)}.")
    specs = [tf.TensorSpec(_dims(sizes), spec.dtype) for spec, sizes in zip(flat, shapes)]
    return _with_rows(tf.nest.pack_sequence_as(_input(call), specs), _size(call))


@functools.partial(_makes, "DenseToSparseBatchDataset ExperimentalDenseToSparseBatchDataset")
def _sparse_batches(call: PendingCall) -> Any:
    return _each(lambda spec: _with_rows(tf.SparseTensorSpec(_dims(call.value("row_shape")), spec.dtype)), _dense(call))


@functools.partial(_makes, "ParseExampleDataset ExperimentalParseExampleDataset ParseExampleDatasetV2")
def _features(call: PendingCall) -> Any:
    """The kernel orders them by key, as a dict is flattened."""
    batch = tf.nest.flatten(_input(call))[0].shape

    def by_key(kind: str, *columns: Any) -> Any:
        return zip(map(bytes.decode, call.value(f"{kind}_keys") or ()), *(column or () for column in columns))

    sparse = by_key("sparse", call.value("sparse_types"))
    dense = by_key("dense", call.value("dense_shapes"), call.spec("dense_defaults"))
    ragged = by_key("ragged", call.value("ragged_value_types"), call.value("ragged_split_types"))
    return (
        {key: tf.SparseTensorSpec(batch.concatenate([None]), dtype) for key, dtype in sparse}
        | {key: tf.TensorSpec(batch.concatenate(shape), default.dtype) for key, shape, default in dense}
        | {key: tf.RaggedTensorSpec(batch.concatenate([None]), dtype, 1, splits) for key, dtype, splits in ragged}
    )


UNWRITABLE = (
    "BatchDataset",
    "PaddedBatchDataset",
    "ParallelFilterDataset",
    "ExperimentalRandomDataset",
    "FixedLengthRecordDataset",
    "TFRecordDatasetV2",
)
library(*UNWRITABLE).note(
    "tf.data fails when it writes this op's graph, as it does before it iterates. Pass the handle through "
    "NonSerializableDataset first."
)

_makes(
    "FilterDataset ParallelFilterDataset TakeWhileDataset ExperimentalTakeWhileDataset",
    _input,
    predicate=_on_elements(),
)
_MAPPED = _on_elements(output_types="output_types")
_makes("MapDataset ExperimentalMapDataset ParallelMapDataset ParallelMapDatasetV2", _of("f"), f=_MAPPED)
_makes(
    "MapAndBatchDataset ExperimentalMapAndBatchDataset", lambda call: _with_rows(call.spec("f"), _size(call)), f=_MAPPED
)
_makes(
    "FlatMapDataset InterleaveDataset ParallelInterleaveDataset ExperimentalParallelInterleaveDataset "
    "ParallelInterleaveDatasetV2 ParallelInterleaveDatasetV3 ParallelInterleaveDatasetV4 "
    "LegacyParallelInterleaveDatasetV2",
    _inside("f"),
    f=_on_elements(),
)
_makes(
    "ChooseFastestBranchDataset",
    _inside("branches"),
    branches=Callee("", leading=lambda call: [tf.data.DatasetSpec(_input(call))]),
)
_makes(
    "IndexFlatMapDataset",
    _mapped_rows,
    map_func=_on_elements("map_func_other_args"),
    index_map_func=Callee("index_map_func_other_args", leading=lambda call: [_INDEX]),
)

# These take the state's tensors and then the element's, and return the next state first.
_STEP = Callee(
    "other_arguments", "output_types", lambda call: call.spec("initial_state") + _spread(_input(call)), "initial_state"
)
_makes(
    "ScanDataset ExperimentalScanDataset",
    lambda call: _whole(_spread(call.spec("f"))[len(call.spec("initial_state")) :]),
    f=_STEP,
)
_makes("ReduceDataset", _of("initial_state"), f=_STEP)

_KEY = _on_elements("key_func_other_arguments", gives=tf.int64)
_makes(
    "GroupByWindowDataset ExperimentalGroupByWindowDataset",
    _inside("reduce_func"),
    key_func=_KEY,
    reduce_func=Callee("reduce_func_other_arguments", leading=lambda call: [_INDEX, tf.data.DatasetSpec(_input(call))]),
    window_size_func=Callee("window_size_func_other_arguments", leading=lambda call: [_INDEX], gives=tf.int64),
)
_makes(
    "GroupByReducerDataset ExperimentalGroupByReducerDataset",
    _of("finalize_func"),
    key_func=_KEY,
    init_func=Callee("init_func_other_arguments", leading=lambda call: [_INDEX]),
    reduce_func=Callee(
        "reduce_func_other_arguments", leading=lambda call: [call.spec("init_func"), _input(call)], feeds="init_func"
    ),
    finalize_func=Callee(
        "finalize_func_other_arguments", "output_types", leading=lambda call: [call.spec("init_func")]
    ),
)
_makes(
    "GeneratorDataset",
    _of("next_func"),
    init_func=Callee("init_func_other_args"),
    next_func=Callee("next_func_other_args", "output_types", leading=lambda call: [call.spec("init_func")]),
    finalize_func=Callee("finalize_func_other_args", leading=lambda call: [call.spec("init_func")]),
)

_SHARD = _on_elements("shard_func_other_args", gives=tf.int64)
_makes("SaveDataset", None, shard_func=_SHARD)
_makes("SaveDatasetV2", _input, shard_func=_SHARD)


def _reader(elements: Rule) -> Callee:
    """It takes a dataset of the shards' datasets."""
    return Callee(
        "reader_func_other_args", leading=lambda call: [tf.data.DatasetSpec(tf.data.DatasetSpec(elements(call)))]
    )


def _stated(call: PendingCall) -> Any:
    return stated({name: call.value(name) for name in (SHAPES, TYPES)})


_makes("SnapshotDatasetV2", _input, shard_func=_SHARD, reader_func=_reader(_input))
_makes("LoadDataset", None, reader_func=_reader(_stated))

library("MakeIterator").add(Running(initializes="iterator"))
library("MultiDeviceIteratorInit").add(Running(initializes="multi_device_iterator"))
_makes("DatasetToSingleElement GetElementAtIndex", _of("dataset"))
_makes("ListDataset", lambda call: _listed(call, "tensors"))
_makes("WindowOp", lambda call: _listed(call, "inputs"))
_makes("OneShotIterator", _inside("dataset_factory"), dataset_factory=Callee(""))
_makes("MapDefun", _of("f"), f=Callee("captured_inputs", "output_types", lambda call: _rows(call, "arguments")))
_makes("BatchFunction", None, f=Callee("captured_tensors", "Tout", lambda call: _with_rows(_rows(call, "in_tensors"))))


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

if before("2.22"):
    library("MultiDeviceIteratorGetNextFromShard").flaw(
        "crash shard_num", "A shard that is not there ends the process."
    )
library("MultiDeviceIteratorGetNextFromShard UncompressElement").flaw(
    "shape output_shapes", "A graph trusts output_shapes, and the kernel does not check it."
)
