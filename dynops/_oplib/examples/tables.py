"""Lookup tables, lists of tensors and maps of tensors."""

from typing import Any

from dynops._examples.source import Local, let, ops, tf
from dynops._oplib.examples.files import written
from dynops._oplib.examples.kit import NEW_NAME, example, inst, int64, noted, ramp

_TYPES = {"key_dtype": tf.string, "value_dtype": tf.int64}
_KEYS, _IDS, _NONE = ["film", "food"], int64([1, 2]), int64(-1)
_DENSE = {"empty_key": noted("", "two keys that are never stored"), "deleted_key": "$", "initial_num_buckets": 8}
_TABLE = Local("table")


def _found(table: Any, default: Any = _NONE) -> Any:
    return let("found", ops.LookupTableFindV2()(table, ["food", "golf"], default))


def _used(filler: str, values: Any = _IDS, default: Any = _NONE) -> tuple[Any, ...]:
    table = inst.table_handle()
    return getattr(ops, filler)()(table, _KEYS, values), _found(table, default)


example("AnonymousHashTable", **_TYPES, after=_used("InitializeTableV2"))
example("HashTableV2", **_TYPES, shared_name=NEW_NAME, after=_used("InitializeTableV2"))
_INSERTED = _used("LookupTableInsertV2")
example("AnonymousMutableHashTable MutableHashTableV2", **_TYPES, after=_INSERTED)
example("AnonymousMutableDenseHashTable MutableDenseHashTableV2", **_DENSE, value_dtype=tf.int64, after=_INSERTED)
example(
    "AnonymousMutableHashTableOfTensors MutableHashTableOfTensorsV2",
    **_TYPES,
    value_shape=[2],
    after=_used("LookupTableInsertV2", int64([[1, 2], [3, 4]]), int64([0, 0])),
)

_BLANK = let("table", ops.AnonymousHashTable(**_TYPES)())
_FOUND = {"after": (_found(_TABLE),)}
example("InitializeTableV2 LookupTableImportV2", _BLANK, _KEYS, _IDS, **_FOUND)
example("InitializeTableFromDataset", _BLANK, tf.data.Dataset.from_tensor_slices((_KEYS, _IDS)), **_FOUND)
example(
    "InitializeTableFromTextFileV2",
    _BLANK,
    written("words.txt", "film\nfood\n"),
    key_index=noted(-2, "the whole line"),
    value_index=noted(-1, "its number"),
    **_FOUND,
)


def _holding(maker: Any, keys: Any, values: Any) -> Any:
    return let("table", maker, lambda table: ops.LookupTableInsertV2()(table, keys, values))


_FILLED = _holding(ops.AnonymousMutableHashTable(**_TYPES)(), _KEYS, _IDS)
example("LookupTableFindV2", _FILLED, ["food", "golf"], _NONE)
example("LookupTableSizeV2 LookupTableExportV2", _FILLED, Tkeys=tf.string, Tvalues=tf.int64)
example("LookupTableInsertV2", _FILLED, ["golf"], int64([3]), **_FOUND)
example("LookupTableRemoveV2", _FILLED, ["food"], **_FOUND)
example("LookupTableImportV2", _FILLED, _KEYS, _IDS)
_NUMBERS = {"key_dtype": tf.int64, "value_dtype": tf.float32}
_WIDE = _holding(ops.AnonymousMutableHashTableOfTensors(value_shape=[3], **_NUMBERS)(), _IDS, ramp(2, 3))
_MAKE_OPEN = ops.AnonymousMutableDenseHashTable(value_dtype=tf.float32, initial_num_buckets=4)
_OPEN = _holding(_MAKE_OPEN(_NONE, int64(-2)), _IDS, ramp(2))
example("LookupTableInsertV2 LookupTableRemoveV2 LookupTableImportV2", _WIDE, _IDS, ramp(2, 3))
example("LookupTableFindV2", _WIDE, _IDS, ramp(3))
example("LookupTableInsertV2 LookupTableRemoveV2", _OPEN, _IDS, ramp(2))
example("LookupTableFindV2", _OPEN, _IDS, 0.0)
example("LookupTableImportV2", _OPEN, int64([[1], [2], [-1], [-1]]), ramp(4, 1))

_ROWS, _PAIR, _FLOAT = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], [2], {"element_dtype": tf.float32}
_LIST = let("items", ops.TensorListFromTensor()(_ROWS, _PAIR))


def _stacked(handle: Any, shape: Any = _PAIR) -> dict[str, tuple[Any]]:
    return {"after": (let("stacked", ops.TensorListStack(**_FLOAT)(handle, shape)),)}


_RESULT = _stacked(inst.output_handle())
example(
    "EmptyTensorList",
    _PAIR,
    noted(-1, "no limit"),
    **_FLOAT,
    **_stacked(ops.TensorListPushBack()(inst.handle(), [1.0, 2.0])),
)
example(
    "TensorListReserve", _PAIR, 3, **_FLOAT, **_stacked(inst.handle()), remark="Items that are not set read as zeros."
)
example("TensorListFromTensor", _ROWS, _PAIR, after=(let("length", ops.TensorListLength()(inst.output_handle())),))
example("TensorListLength TensorListElementShape", _LIST, shape_type=tf.int32)
example("TensorListStack TensorListPopBack", _LIST, _PAIR, **_FLOAT)
example("TensorListConcat", _LIST, element_shape=_PAIR, **_FLOAT)
example("TensorListConcatV2", _LIST, [-1], [2, 2, 2], **_FLOAT)
example("TensorListGetItem", _LIST, 1, _PAIR, **_FLOAT)
example("TensorListGather", _LIST, [2, 0], _PAIR, **_FLOAT)
example("TensorListPushBack", _LIST, [7.0, 8.0], **_RESULT)
example("TensorListSetItem", _LIST, 1, [7.0, 8.0], **_RESULT)
example("TensorListResize", _LIST, 2, **_RESULT)
example("TensorListScatter TensorListScatterV2", _ROWS, noted([2, 0, 1], "the place of each row"), _PAIR, 4, **_RESULT)
example("TensorListScatterIntoExistingList", _LIST, [[7.0, 8.0]], [1], **_RESULT)
example(
    "TensorListSplit",
    [1.0, 2.0, 3.0],
    [-1],
    [1, 2],
    after=(let("second", ops.TensorListGetItem(**_FLOAT)(inst.output_handle(), 1, [-1])),),
)
_LISTS = let("batch", tf.stack([_LIST, _LIST]))
example("TensorListPushBackBatch", _LISTS, [[7.0, 8.0], [9.0, 0.0]], **_stacked(inst.output_handles()[1]))
example("TensorListConcatLists", _LISTS, _LISTS, **_FLOAT, **_stacked(inst.output()[0]))

_MAP = let("prices", ops.TensorMapInsert()(ops.EmptyTensorMap()(), "tea", 2.5))
_SIZE = {"after": (let("size", ops.TensorMapSize()(inst.output_handle())),)}
example("EmptyTensorMap", after=(let("size", ops.TensorMapSize()(inst.handle())),))
example("TensorMapHasKey TensorMapLookup TensorMapSize", _MAP, "tea", value_dtype=tf.float32)
example("TensorMapStackKeys", _MAP, key_dtype=tf.string)
example("TensorMapInsert", _MAP, "cake", 4.0, **_SIZE, remark="It returns a new map.")
example("TensorMapErase", _MAP, "tea", value_dtype=tf.float32, **_SIZE, remark="It returns a new map.")
