"""Dataset ops: the elements that each makes, and what its functions are called with.

A rule takes the `Outline` of a call (`_api/outline.py`).
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import _text, _tf
from dynops._errors import AttrError, DTypeError, ShapeError
from dynops._oplib.entry import library
from dynops._schema.records import Builders, Callee, Running

Rule = Callable[[Any], Any]

_INDEX, _LINE = tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.string)
_each = tf.nest.map_structure


def _datasets(names: str, elements: Rule | None, **callees: Callee) -> None:
    """`Take:V2` stands for TakeDatasetV2, and `*Take` for TakeDataset and ExperimentalTakeDataset."""
    for name in names.split():
        stem, _, suffix = name.lstrip("*").partition(":")
        op = f"{stem}Dataset{suffix}"
        library(op, *[f"Experimental{op}"] * name.startswith("*")).add(Builders(elements=elements, callees=callees))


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


def _common(call: Any, elements: Any) -> Any:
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


def _rows(call: Any, name: str = "input_dataset") -> Any:
    try:
        return _each(_tf.unbatched_spec, call.spec(name))
    except ValueError:
        raise ShapeError(f"{call.op}: '{name}' holds a scalar, which has no rows.") from None


def _size(call: Any, name: str = "batch_size") -> int | None:
    """That of every batch, if the last is not smaller."""
    sizes, drops = np.unique(call.value(name)).tolist(), np.ravel(call.value("drop_remainder")).tolist()
    return sizes[0] if drops == [True] and len(sizes) == 1 and type(sizes[0]) is int and sizes[0] > 0 else None


def _dims(sizes: Any) -> tf.TensorShape:
    return tf.TensorShape(None if sizes is None else [int(size) if size >= 0 else None for size in np.ravel(sizes)])


def _inside(name: str) -> Rule:
    def rule(call: Any) -> Any:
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


_datasets(
    "AssertCardinality *AssertNext AssertPrev *AutoShard *BytesProducedStats Cache Cache:V2 Finalize GlobalShuffle "
    "*IgnoreErrors *LatencyStats *MaxIntraOpParallelism Model *NonSerializable Optimize Optimize:V2 Options Prefetch "
    "*PrivateThreadPool Repeat Rewrite Sampling *SetStatsAggregator Shard ShuffleAndRepeat ShuffleAndRepeat:V2 Shuffle "
    "Shuffle:V2 Shuffle:V3 Skip *Sleep Snapshot Take *ThreadPool *Unique",
    _input,
)
_datasets("*Random Random:V2", lambda call: _INDEX)
_datasets("Range", lambda call: tf.TensorSpec([], (call.if_set("output_types") or [tf.int64])[0]))
_datasets(
    "TextLine TFRecord TFRecord:V2 FixedLengthRecord FixedLengthRecord:V2 *MatchingFiles ListSnapshotChunks",
    lambda call: _LINE,
)
_datasets("Tensor", lambda call: _whole(call.spec("components")))
_datasets("TensorSlice", lambda call: _whole(_rows(call, "components")))
_datasets("*CSV CSV:V2", lambda call: tuple(tf.TensorSpec([], spec.dtype) for spec in call.spec("record_defaults")))
_datasets("Zip", _of("input_datasets"))
_datasets("Concatenate", lambda call: _common(call, [_input(call), call.spec("another_dataset")]))
_datasets("*ChooseFastest WeightedFlatMap", lambda call: _common(call, call.spec("input_datasets")))
_datasets("*DirectedInterleave", lambda call: _common(call, call.spec("data_input_datasets")))

_datasets("Batch Batch:V2 ParallelBatch", lambda call: _with_rows(_input(call), _size(call)))
_datasets("*SlidingWindow", lambda call: _with_rows(_input(call), _size(call, "window_size")))
_datasets("*Unbatch", _rows)
_datasets("*Rebatch", lambda call: _with_rows(_rows(call)))
_datasets("Rebatch:V2", lambda call: _with_rows(_rows(call), _size(call, "batch_sizes")))
library("UnbatchDataset ExperimentalUnbatchDataset RebatchDataset ExperimentalRebatchDataset RebatchDatasetV2").add(
    Builders(splits_rows="input_dataset")
)
_datasets("Window", lambda call: _each(tf.data.DatasetSpec, _input(call)))


def _listed(call: Any, name: str) -> Any:
    """Each element takes as many tensors as the attrs have entries."""
    tensors, width = call.spec(name), len(call.if_set("output_types") or call.if_set("output_shapes") or [None])
    return _common(call, [_whole(tensors[start : start + width]) for start in range(0, len(tensors), width)])


def _dense(call: Any, name: str = "input_dataset") -> Any:
    for spec in tf.nest.flatten(call.spec(name)):
        if type(spec) is not tf.TensorSpec:
            kind = type(spec).__name__.removesuffix("Spec")
            raise DTypeError(f"{call.op}: '{name}' holds a {kind}, but the op takes only dense tensors.")
    return call.spec(name)


def _mapped_rows(call: Any) -> Any:
    _dense(call, "map_func")
    return _rows(call, "map_func")


@functools.partial(_datasets, "SparseTensorSlice")
def _sparse_slices(call: Any) -> Any:
    values = tf.TensorSpec([None], call.spec("values").dtype)
    return tf.TensorSpec([None, None], tf.int64), values, tf.TensorSpec([None], tf.int64)


@functools.partial(_datasets, "PaddedBatch PaddedBatch:V2")
def _padded(call: Any) -> Any:
    flat, shapes = tf.nest.flatten(_dense(call)), call.value("padded_shapes")
    if len(flat) != len(shapes):
        have = _text.count(len(flat), "tensor")
        raise ShapeError(f"{call.op}: an element has {have}, but 'padded_shapes' has {len(shapes)}.")
    specs = [tf.TensorSpec(_dims(sizes), spec.dtype) for spec, sizes in zip(flat, shapes)]
    return _with_rows(tf.nest.pack_sequence_as(_input(call), specs), _size(call))


@functools.partial(_datasets, "*DenseToSparseBatch")
def _sparse_batches(call: Any) -> Any:
    return _each(lambda spec: _with_rows(tf.SparseTensorSpec(_dims(call.value("row_shape")), spec.dtype)), _dense(call))


@functools.partial(_datasets, "*ParseExample ParseExample:V2")
def _features(call: Any) -> Any:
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

_datasets("Filter ParallelFilter *TakeWhile", _input, predicate=_on_elements())
_MAPPED = _on_elements(output_types="output_types")
_datasets("*Map ParallelMap ParallelMap:V2", _of("f"), f=_MAPPED)
_datasets("*MapAndBatch", lambda call: _with_rows(call.spec("f"), _size(call)), f=_MAPPED)
_datasets(
    "FlatMap Interleave *ParallelInterleave ParallelInterleave:V2 ParallelInterleave:V3 ParallelInterleave:V4 "
    "LegacyParallelInterleave:V2",
    _inside("f"),
    f=_on_elements(),
)
_datasets(
    "ChooseFastestBranch",
    _inside("branches"),
    branches=Callee("", leading=lambda call: [tf.data.DatasetSpec(_input(call))]),
)
_datasets(
    "IndexFlatMap",
    _mapped_rows,
    map_func=_on_elements("map_func_other_args"),
    index_map_func=Callee("index_map_func_other_args", leading=lambda call: [_INDEX]),
)

# These take the state's tensors and then the element's, and return the next state first.
_STEP = Callee(
    "other_arguments", "output_types", lambda call: call.spec("initial_state") + _spread(_input(call)), "initial_state"
)
_datasets("*Scan", lambda call: _whole(_spread(call.spec("f"))[len(call.spec("initial_state")) :]), f=_STEP)
_datasets("Reduce", _of("initial_state"), f=_STEP)

_KEY = _on_elements("key_func_other_arguments", gives=tf.int64)
_datasets(
    "*GroupByWindow",
    _inside("reduce_func"),
    key_func=_KEY,
    reduce_func=Callee("reduce_func_other_arguments", leading=lambda call: [_INDEX, tf.data.DatasetSpec(_input(call))]),
    window_size_func=Callee("window_size_func_other_arguments", leading=lambda call: [_INDEX], gives=tf.int64),
)
_datasets(
    "*GroupByReducer",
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
_datasets(
    "Generator",
    _of("next_func"),
    init_func=Callee("init_func_other_args"),
    next_func=Callee("next_func_other_args", "output_types", leading=lambda call: [call.spec("init_func")]),
    finalize_func=Callee("finalize_func_other_args", leading=lambda call: [call.spec("init_func")]),
)

_SHARD = _on_elements("shard_func_other_args", gives=tf.int64)
_datasets("Save", None, shard_func=_SHARD)
_datasets("Save:V2", _input, shard_func=_SHARD)


def _reader(elements: Rule) -> Callee:
    """It takes a dataset of the shards' datasets."""
    return Callee(
        "reader_func_other_args", leading=lambda call: [tf.data.DatasetSpec(tf.data.DatasetSpec(elements(call)))]
    )


def _stated(call: Any) -> Any:
    return _whole(tuple(map(tf.TensorSpec, call.value("output_shapes"), call.value("output_types"))))


_datasets("Snapshot:V2", _input, shard_func=_SHARD, reader_func=_reader(_input))
_datasets("Load", None, reader_func=_reader(_stated))

library("MakeIterator").add(Running(initializes="iterator"))
library("MultiDeviceIteratorInit").add(Running(initializes="multi_device_iterator"))
library("DatasetToSingleElement GetElementAtIndex").add(Builders(elements=_of("dataset")))
library("ListDataset").add(Builders(elements=lambda call: _listed(call, "tensors")))
library("WindowOp").add(Builders(elements=lambda call: _listed(call, "inputs")))
library("OneShotIterator").add(Builders(elements=_inside("dataset_factory"), callees={"dataset_factory": Callee("")}))
library("MapDefun").add(
    Builders(
        elements=_of("f"),
        callees={"f": Callee("captured_inputs", "output_types", leading=lambda call: _rows(call, "arguments"))},
    )
)
library("BatchFunction").add(
    Builders(callees={"f": Callee("captured_tensors", "Tout", lambda call: _with_rows(_rows(call, "in_tensors")))})
)
