"""Ops that read datasets: iterators, optionals, and those that ask a dataset about itself."""

from typing import Any

from dynops._oplib.data.dataset_examples import INDEXES, NUMBERS, Dataset
from dynops._oplib.data.files_examples import WRITER, in_memory
from dynops._oplib.example_kit import NEW_NAME, example, inst, int64, noted, purpose
from dynops._oplib.scripts.source import Local, dynops, let, ops, tf

_TENS = Dataset.range(10, 40, 10)


def _next(iterator: Any) -> Any:
    return let("element", ops.IteratorGetNext(**INDEXES)(iterator))


example("DatasetCardinality ExperimentalDatasetCardinality", NUMBERS.batch(4))
purpose(
    "DatasetCardinality",
    "Tells the length of a dataset, how many elements it has, if that is known without reading it (len).",
)

example("ComputeBatchSize", NUMBERS.batch(3))
purpose("ComputeBatchSize", "Tells the batch size of a dataset, if its pipeline shows that.")

example("DatasetFingerprint", NUMBERS, remark="A hash of the pipeline, not of its elements.")
purpose("DatasetFingerprint", "Hashes the definition of a dataset's pipeline.")

example("GetElementAtIndex", _TENS, 2)
purpose("GetElementAtIndex", "Gets the element of a dataset at an index, by random access.")

example("DatasetToSingleElement", NUMBERS.batch(6))
purpose("DatasetToSingleElement", "Gets the only element of a dataset, as tensors.")

example("ReduceDataset", NUMBERS, [int64(0)], f=lambda total, x: total + x)
purpose(
    "ReduceDataset",
    "Folds all the elements of a dataset into one result, such as a total or a count (functools.reduce).",
)

example("GetOptions", ops.OptionsDataset(serialized_options=b"\x08\x01")(NUMBERS))
purpose("GetOptions", "Gets the serialized tf.data.Options of a dataset.")

_FILE = let("path", in_memory("words.tfrecord"))
example(
    "DatasetToTFRecord ExperimentalDatasetToTFRecord",
    Dataset.from_tensor_slices(["film", "food"]),
    _FILE,
    "",
    after=(let("dataset", tf.data.TFRecordDataset(_FILE)),),
)
purpose("DatasetToTFRecord", "Writes a dataset of strings to a TFRecord file.")

example("DatasetToGraph DatasetToGraphV2", NUMBERS, remark="A serialized GraphDef, for DatasetFromGraph.")
purpose(
    "DatasetToGraph DatasetToGraphV2", "Serializes a dataset's pipeline as a GraphDef, to be sent to another process."
)

_AS_DATASET = tf.data.experimental.from_variant
_SPEC = tf.TensorSpec([], tf.int64)
example("DatasetFromGraph", ops.DatasetToGraphV2()(NUMBERS), after=(let("dataset", _AS_DATASET(inst.handle(), _SPEC)),))
purpose("DatasetFromGraph", "Rebuilds a dataset from a serialized GraphDef.")

example("WrapDatasetVariant", NUMBERS, remark="In this form, a dataset can be copied to another device.")
purpose("WrapDatasetVariant", "Wraps a dataset's handle, so that it can be copied to another device.")

example(
    "UnwrapDatasetVariant",
    ops.WrapDatasetVariant()(NUMBERS),
    after=(let("dataset", _AS_DATASET(inst.output_handle(), _SPEC)),),
)
purpose("UnwrapDatasetVariant", "Gets a dataset's handle back from WrapDatasetVariant.")

example("CompressElement", [tf.zeros([100]), "film"])
purpose("CompressElement", "Compresses the tensors of one dataset element, for the tf.data service to send.")

example(
    "UncompressElement",
    ops.CompressElement()([[1, 2], "film"]),
    output_types=[tf.int32, tf.string],
    output_shapes=[[2], []],
)
purpose("UncompressElement", "Gets back the tensors that CompressElement has packed.")


_NAMED = {"shared_name": NEW_NAME, "container": ""}
example(
    "AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3 Iterator IteratorV2",
    **INDEXES,
    **_NAMED,
    after=(ops.MakeIterator()(_TENS, inst.handle()), _next(inst.handle())),
)
purpose(
    "AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3",
    "Makes an iterator without a name, which MakeIterator then points at a dataset.",
)
purpose(
    "Iterator IteratorV2", "Makes an iterator that can be shared by name, which MakeIterator then points at a dataset."
)

example("OneShotIterator", dataset_factory=lambda: _TENS, after=(_next(inst.handle()),))
purpose("OneShotIterator", "Makes a TensorFlow 1 iterator that goes through a dataset once, and needs no initializer.")

_BLANK = let("iterator", ops.AnonymousIteratorV3(**INDEXES)())
_ITERATOR = let("iterator", ops.AnonymousIteratorV3(**INDEXES)(), lambda it: ops.MakeIterator()(_TENS, it))
example("MakeIterator", _TENS, _BLANK, after=(_next(Local("iterator")),))
purpose(
    "MakeIterator", "Starts, or restarts, an iterator at the beginning of a dataset, so as to iterate over it (iter)."
)

example("IteratorGetNext IteratorGetNextSync IteratorGetDevice ExperimentalIteratorGetDevice", _ITERATOR, **INDEXES)
purpose("IteratorGetNext", "Gets the next element, or batch, from a dataset's iterator (next).")
purpose("IteratorGetNextSync", "Gets the next element from a dataset's iterator, on the calling thread.")
purpose("IteratorGetDevice", "Tells which device an iterator is on.")

example(
    "IteratorGetNextAsOptional",
    _ITERATOR,
    **INDEXES,
    after=(let("element", ops.OptionalGetValue(**INDEXES)(inst.optional())),),
    remark="At the end, the optional is empty, where IteratorGetNext raises.",
)
purpose(
    "IteratorGetNextAsOptional",
    "Gets the next element from an iterator as an optional, which is empty at the end of the dataset.",
)

example("SerializeIterator", _ITERATOR, remark="Its place, for DeserializeIterator.")
purpose("SerializeIterator", "Saves the position of an iterator, as to checkpoint an input pipeline.")

_PLACE = let("place", ops.SerializeIterator()(_ITERATOR))
example(
    "DeserializeIterator",
    _ITERATOR,
    _PLACE,
    before=(_PLACE, ops.IteratorGetNext(**INDEXES)(_ITERATOR)),
    after=(_next(Local("iterator")),),
    remark="Back to before the first element was taken.",
)
purpose("DeserializeIterator", "Puts an iterator back to a saved position, as to resume an input pipeline.")

_SHARED = let("iterator", ops.IteratorV2(**INDEXES, **_NAMED)(), lambda it: ops.MakeIterator()(_TENS, it))
example("IteratorToStringHandle", _SHARED, remark="A string that can be fed, to choose among iterators.")
purpose("IteratorToStringHandle", "Turns an iterator into a string that a session can be fed.")

example(
    "IteratorFromStringHandle IteratorFromStringHandleV2",
    ops.IteratorToStringHandle()(_SHARED),
    after=(_next(inst.resource_handle()),),
)
purpose(
    "IteratorFromStringHandle IteratorFromStringHandleV2",
    "Gets the iterator that a string from IteratorToStringHandle stands for.",
)

_TUNED = let("iterator", ops.AnonymousIteratorV3(**INDEXES)(), lambda it: ops.MakeIterator()(_TENS.prefetch(-1), it))
example("IteratorGetModelProto", _TUNED, before=(_next(_TUNED),), remark="What the autotuner has measured.")
purpose("IteratorGetModelProto", "Gets what the autotuner has measured of an iterator's pipeline.")


_DEVICES = {"devices": ["/device:CPU:0"], **INDEXES}
_MANY = let("iterator", ops.MultiDeviceIterator(**_DEVICES, shared_name=NEW_NAME, container="")())


def _started(iterator: Any) -> Any:
    return let("incarnation", ops.MultiDeviceIteratorInit()(_TENS, iterator, 1))


def _from_shard(iterator: Any) -> tuple[Any]:
    return (let("element", ops.MultiDeviceIteratorGetNextFromShard(**INDEXES)(iterator, 0, _started(iterator))),)


example(
    "MultiDeviceIterator AnonymousMultiDeviceIterator AnonymousMultiDeviceIteratorV3",
    **_DEVICES,
    shared_name=NEW_NAME,
    container="",
    after=_from_shard(inst.handle()),
    remark="It deals out the elements to the devices in turn.",
)
purpose(
    "MultiDeviceIterator AnonymousMultiDeviceIterator AnonymousMultiDeviceIteratorV3",
    "Makes an iterator that deals out a dataset's elements to several devices in turn.",
)

example("MultiDeviceIteratorInit", _TENS, _MANY, 1, remark="It returns the number of this pass.")
purpose("MultiDeviceIteratorInit", "Starts a multi-device iterator at the beginning of a dataset.")

example("MultiDeviceIteratorGetNextFromShard", _MANY, noted(0, "which device"), _started(_MANY), **INDEXES)
purpose("MultiDeviceIteratorGetNextFromShard", "Gets one device's next element from a multi-device iterator.")

example("MultiDeviceIteratorToStringHandle", _MANY)
purpose(
    "MultiDeviceIteratorToStringHandle",
    "Turns a multi-device iterator into a string that can be passed to a remote function.",
)

example(
    "MultiDeviceIteratorFromStringHandle",
    ops.MultiDeviceIteratorToStringHandle()(_MANY),
    after=_from_shard(inst.multi_device_iterator()),
)
purpose("MultiDeviceIteratorFromStringHandle", "Gets the multi-device iterator that a string handle stands for.")


example("AnonymousSeedGenerator", 1, 2, True, remark="For ShuffleDatasetV2.")
purpose("AnonymousSeedGenerator", "Makes the source of the seeds with which ShuffleDatasetV2 orders each epoch.")

example("AnonymousMemoryCache", remark="For CacheDatasetV2.")
purpose("AnonymousMemoryCache", "Makes the store in which CacheDatasetV2 keeps its elements.")

example("DummyMemoryCache DummySeedGenerator DummyIterationCounter", remark="A dataset that gets this makes its own.")
purpose("DummyMemoryCache", "Makes a blank handle that tells CacheDatasetV2 to create its own store.")
purpose("DummySeedGenerator", "Makes a blank handle that tells a random dataset to create its own source of seeds.")
purpose("DummyIterationCounter", "Makes a blank handle that tells a tf.data service dataset to count its own epochs.")

for _op, _maker in (
    ("Iterator", ops.AnonymousIteratorV2(**INDEXES)()),
    ("MultiDeviceIterator", ops.AnonymousMultiDeviceIterator(**_DEVICES)()),
):
    _made = let("made", _maker)
    example(f"Delete{_op}", _made.handle, iterators=[], deleter=_made.deleter)
purpose("DeleteIterator", "Frees an iterator that AnonymousIteratorV2 has made.")
purpose("DeleteMultiDeviceIterator", "Frees an iterator that AnonymousMultiDeviceIterator has made.")


_SOME = let("optional", ops.OptionalFromValue()([int64(7)]))
example(
    "OptionalFromValue OptionalNone", [int64(7)], after=(let("has_value", ops.OptionalHasValue()(inst.optional())),)
)
purpose("OptionalFromValue", "Wraps tensors in an optional, a value that may be absent.")
purpose("OptionalNone", "Makes an optional that holds nothing, like None.")

example("OptionalHasValue OptionalGetValue", _SOME, **INDEXES)
purpose("OptionalHasValue", "Tells whether an optional holds a value.")
purpose("OptionalGetValue", "Gets the tensors in an optional, or raises an error if it is empty.")


example(
    "StatsAggregatorHandle StatsAggregatorHandleV2 ExperimentalStatsAggregatorHandle",
    remark="For SetStatsAggregatorDataset.",
)
purpose(
    "StatsAggregatorHandle StatsAggregatorHandleV2",
    "Makes an aggregator that collects the statistics of an input pipeline.",
)

_STATS = let("stats", ops.StatsAggregatorHandle()())
_MEASURED = ops.SetStatsAggregatorDataset()(ops.BytesProducedStatsDataset()(NUMBERS, "bytes"), _STATS, "", "")
example(
    "StatsAggregatorSummary ExperimentalStatsAggregatorSummary",
    _STATS,
    before=(dynops.dataset(_MEASURED).batch(6).get_single_element(),),
    after=(let("summary", tf.compat.v1.Summary.FromString(inst.summary().numpy())),),
)
purpose("StatsAggregatorSummary", "Reports the statistics of an input pipeline as a TensorBoard summary.")

example("StatsAggregatorSetSummaryWriter", ops.StatsAggregatorHandleV2()(), WRITER)
purpose("StatsAggregatorSetSummaryWriter", "Sends the statistics of an input pipeline to a TensorBoard writer.")
