"""Ops that read datasets: iterators, optionals, and those that ask a dataset about itself."""

from typing import Any

from dynops._examples.source import Local, dynops, let, ops, tf
from dynops._oplib.examples.datasets import INDEXES, NUMBERS, Dataset
from dynops._oplib.examples.files import WRITER, in_memory
from dynops._oplib.examples.kit import NEW_NAME, example, inst, int64, noted

_TENS = Dataset.range(10, 40, 10)


def _next(iterator: Any) -> Any:
    return let("element", ops.IteratorGetNext(**INDEXES)(iterator))


example("DatasetCardinality ExperimentalDatasetCardinality", NUMBERS.batch(4))
example("ComputeBatchSize", NUMBERS.batch(3))
example("DatasetFingerprint", NUMBERS, remark="A hash of the pipeline, not of its elements.")
example("GetElementAtIndex", _TENS, 2)
example("DatasetToSingleElement", NUMBERS.batch(6))
example("ReduceDataset", NUMBERS, [int64(0)], f=lambda total, x: total + x)
example("GetOptions", ops.OptionsDataset(serialized_options=b"\x08\x01")(NUMBERS))
_FILE = let("path", in_memory("words.tfrecord"))
example(
    "DatasetToTFRecord ExperimentalDatasetToTFRecord",
    Dataset.from_tensor_slices(["film", "food"]),
    _FILE,
    "",
    after=(let("dataset", tf.data.TFRecordDataset(_FILE)),),
)
example("DatasetToGraph DatasetToGraphV2", NUMBERS, remark="A serialized GraphDef, for DatasetFromGraph.")
_AS_DATASET = tf.data.experimental.from_variant
_SPEC = tf.TensorSpec([], tf.int64)
example("DatasetFromGraph", ops.DatasetToGraphV2()(NUMBERS), after=(let("dataset", _AS_DATASET(inst.handle(), _SPEC)),))
example("WrapDatasetVariant", NUMBERS, remark="In this form, a dataset can be copied to another device.")
example(
    "UnwrapDatasetVariant",
    ops.WrapDatasetVariant()(NUMBERS),
    after=(let("dataset", _AS_DATASET(inst.output_handle(), _SPEC)),),
)
example("CompressElement", [tf.zeros([100]), "film"])
example(
    "UncompressElement",
    ops.CompressElement()([[1, 2], "film"]),
    output_types=[tf.int32, tf.string],
    output_shapes=[[2], []],
)

_NAMED = {"shared_name": NEW_NAME, "container": ""}
example(
    "AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3 Iterator IteratorV2",
    **INDEXES,
    **_NAMED,
    after=(ops.MakeIterator()(_TENS, inst.handle()), _next(inst.handle())),
)
example("OneShotIterator", dataset_factory=lambda: _TENS, after=(_next(inst.handle()),))
_BLANK = let("iterator", ops.AnonymousIteratorV3(**INDEXES)())
_ITERATOR = let("iterator", ops.AnonymousIteratorV3(**INDEXES)(), lambda it: ops.MakeIterator()(_TENS, it))
example("MakeIterator", _TENS, _BLANK, after=(_next(Local("iterator")),))
example("IteratorGetNext IteratorGetNextSync IteratorGetDevice ExperimentalIteratorGetDevice", _ITERATOR, **INDEXES)
example(
    "IteratorGetNextAsOptional",
    _ITERATOR,
    **INDEXES,
    after=(let("element", ops.OptionalGetValue(**INDEXES)(inst.optional())),),
    remark="At the end, the optional is empty, where IteratorGetNext raises.",
)
example("SerializeIterator", _ITERATOR, remark="Its place, for DeserializeIterator.")
_PLACE = let("place", ops.SerializeIterator()(_ITERATOR))
example(
    "DeserializeIterator",
    _ITERATOR,
    _PLACE,
    before=(_PLACE, ops.IteratorGetNext(**INDEXES)(_ITERATOR)),
    after=(_next(Local("iterator")),),
    remark="Back to before the first element was taken.",
)
_SHARED = let("iterator", ops.IteratorV2(**INDEXES, **_NAMED)(), lambda it: ops.MakeIterator()(_TENS, it))
example("IteratorToStringHandle", _SHARED, remark="A string that can be fed, to choose among iterators.")
example(
    "IteratorFromStringHandle IteratorFromStringHandleV2",
    ops.IteratorToStringHandle()(_SHARED),
    after=(_next(inst.resource_handle()),),
)
_TUNED = let("iterator", ops.AnonymousIteratorV3(**INDEXES)(), lambda it: ops.MakeIterator()(_TENS.prefetch(-1), it))
example("IteratorGetModelProto", _TUNED, before=(_next(_TUNED),), remark="What the autotuner has measured.")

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
example("MultiDeviceIteratorInit", _TENS, _MANY, 1, remark="It returns the number of this pass.")
example("MultiDeviceIteratorGetNextFromShard", _MANY, noted(0, "which device"), _started(_MANY), **INDEXES)
example("MultiDeviceIteratorToStringHandle", _MANY)
example(
    "MultiDeviceIteratorFromStringHandle",
    ops.MultiDeviceIteratorToStringHandle()(_MANY),
    after=_from_shard(inst.multi_device_iterator()),
)

example("AnonymousSeedGenerator", 1, 2, True, remark="For ShuffleDatasetV2.")
example("AnonymousMemoryCache", remark="For CacheDatasetV2.")
example("DummyMemoryCache DummySeedGenerator DummyIterationCounter", remark="A dataset that gets this makes its own.")
for _op, _maker in (
    ("Iterator", ops.AnonymousIteratorV2(**INDEXES)()),
    ("MultiDeviceIterator", ops.AnonymousMultiDeviceIterator(**_DEVICES)()),
):
    _made = let("made", _maker)
    example(f"Delete{_op}", _made.handle, iterators=[], deleter=_made.deleter)

_SOME = let("optional", ops.OptionalFromValue()([int64(7)]))
example(
    "OptionalFromValue OptionalNone", [int64(7)], after=(let("has_value", ops.OptionalHasValue()(inst.optional())),)
)
example("OptionalHasValue OptionalGetValue", _SOME, **INDEXES)

example(
    "StatsAggregatorHandle StatsAggregatorHandleV2 ExperimentalStatsAggregatorHandle",
    remark="For SetStatsAggregatorDataset.",
)
_STATS = let("stats", ops.StatsAggregatorHandle()())
_MEASURED = ops.SetStatsAggregatorDataset()(ops.BytesProducedStatsDataset()(NUMBERS, "bytes"), _STATS, "", "")
example(
    "StatsAggregatorSummary ExperimentalStatsAggregatorSummary",
    _STATS,
    before=(dynops.dataset(_MEASURED).batch(6).get_single_element(),),
    after=(let("summary", tf.compat.v1.Summary.FromString(inst.summary().numpy())),),
)
example("StatsAggregatorSetSummaryWriter", ops.StatsAggregatorHandleV2()(), WRITER)
