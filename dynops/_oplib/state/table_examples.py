"""Lookup tables, lists of tensors and maps of tensors."""

from typing import Any

from dynops._oplib.data.files_examples import written
from dynops._oplib.example_kit import NEW_NAME, example, inst, int64, noted, purpose, ramp
from dynops._oplib.scripts.source import Local, let, ops, tf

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
purpose(
    "AnonymousHashTable", "Makes a lookup table from keys to values that is filled once, and freed with its handle."
)

example("HashTableV2", **_TYPES, shared_name=NEW_NAME, after=_used("InitializeTableV2"))
purpose(
    "HashTableV2",
    "Makes a lookup table from keys to values that is filled once, like a fixed dictionary or a vocabulary from words"
    " to ids.",
)

_INSERTED = _used("LookupTableInsertV2")
example("AnonymousMutableHashTable MutableHashTableV2", **_TYPES, after=_INSERTED)
purpose("AnonymousMutableHashTable", "Makes a lookup table that can be changed, and is freed with its handle.")
purpose(
    "MutableHashTableV2", "Makes a key-value lookup table that can be changed, like a dictionary or a hash map (dict)."
)

example("AnonymousMutableDenseHashTable MutableDenseHashTableV2", **_DENSE, value_dtype=tf.int64, after=_INSERTED)
purpose(
    "AnonymousMutableDenseHashTable",
    "Makes a changeable lookup table with open addressing, which is freed with its handle.",
)
purpose(
    "MutableDenseHashTableV2",
    "Makes a changeable lookup table with open addressing, which is fast but needs two reserved keys.",
)

example(
    "AnonymousMutableHashTableOfTensors MutableHashTableOfTensorsV2",
    **_TYPES,
    value_shape=[2],
    after=_used("LookupTableInsertV2", int64([[1, 2], [3, 4]]), int64([0, 0])),
)
purpose(
    "AnonymousMutableHashTableOfTensors",
    "Makes a changeable lookup table whose values are vectors, which is freed with its handle.",
)
purpose(
    "MutableHashTableOfTensorsV2",
    "Makes a changeable lookup table whose values are vectors, such as embeddings for unbounded ids.",
)


_BLANK = let("table", ops.AnonymousHashTable(**_TYPES)())
_FOUND = {"after": (_found(_TABLE),)}
example("InitializeTableV2 LookupTableImportV2", _BLANK, _KEYS, _IDS, **_FOUND)
purpose("InitializeTableV2", "Fills a fixed lookup table with its keys and values.")
purpose("LookupTableImportV2", "Replaces all the contents of a lookup table with the given keys and values.")

example("InitializeTableFromDataset", _BLANK, tf.data.Dataset.from_tensor_slices((_KEYS, _IDS)), **_FOUND)
purpose("InitializeTableFromDataset", "Fills a fixed lookup table from a dataset of keys and values.")

example(
    "InitializeTableFromTextFileV2",
    _BLANK,
    written("words.txt", "film\nfood\n"),
    key_index=noted(-2, "the whole line"),
    value_index=noted(-1, "its number"),
    **_FOUND,
)
purpose(
    "InitializeTableFromTextFileV2",
    "Fills a fixed lookup table from the lines of a text file, as to load a vocabulary.",
)


def _holding(maker: Any, keys: Any, values: Any) -> Any:
    return let("table", maker, lambda table: ops.LookupTableInsertV2()(table, keys, values))


_FILLED = _holding(ops.AnonymousMutableHashTable(**_TYPES)(), _KEYS, _IDS)
example("LookupTableFindV2", _FILLED, ["food", "golf"], _NONE)
purpose(
    "LookupTableFindV2",
    "Looks up keys in a hash table, with a default for missing ones, as to map words to ids in a vocabulary "
    "(dict.get).",
)

example("LookupTableSizeV2 LookupTableExportV2", _FILLED, Tkeys=tf.string, Tvalues=tf.int64)
purpose("LookupTableSizeV2", "Tells how many keys a lookup table holds.")
purpose("LookupTableExportV2", "Gets all the keys and values of a lookup table (dict.items).")

example("LookupTableInsertV2", _FILLED, ["golf"], int64([3]), **_FOUND)
purpose("LookupTableInsertV2", "Adds keys with their values to a lookup table, or updates those that it has.")

example("LookupTableRemoveV2", _FILLED, ["food"], **_FOUND)
purpose("LookupTableRemoveV2", "Deletes keys from a lookup table.")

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
purpose("EmptyTensorList", "Makes an empty list of tensors that can grow, as to collect the results of a loop.")

example(
    "TensorListReserve", _PAIR, 3, **_FLOAT, **_stacked(inst.handle()), remark="Items that are not set read as zeros."
)
purpose(
    "TensorListReserve",
    "Makes a list of tensors with a given length, whose items are set later, as tf.TensorArray does.",
)

example("TensorListFromTensor", _ROWS, _PAIR, after=(let("length", ops.TensorListLength()(inst.output_handle())),))
purpose("TensorListFromTensor", "Makes a TensorList from the rows of a tensor.")

example("TensorListLength TensorListElementShape", _LIST, shape_type=tf.int32)
purpose("TensorListLength", "Tells how many items a TensorList has.")
purpose("TensorListElementShape", "Tells the shape of the items of a TensorList.")

example("TensorListStack TensorListPopBack", _LIST, _PAIR, **_FLOAT)
purpose("TensorListStack", "Stacks the items of a TensorList into one tensor.")
purpose("TensorListPopBack", "Takes the last item off a TensorList (list.pop).")

example("TensorListConcat", _LIST, element_shape=_PAIR, **_FLOAT)
purpose("TensorListConcat", "Joins the items of a TensorList along their first axis.")

_TWO_UNSET = let("unset", ops.TensorListReserve(**_FLOAT)([-1], 2))
example(
    "TensorListConcatV2",
    let("items", noted(ops.TensorListSetItem()(_TWO_UNSET, 0, [1.0, 2.0]), "item 1 is never set")),
    [-1],
    noted([2, 3], "the length of each item; read only for one that was never set"),
    **_FLOAT,
)
example("TensorListConcatV2", _LIST, [-1], [2, 2, 2], **_FLOAT)
purpose(
    "TensorListConcatV2",
    "Joins the items of a TensorList along their first axis, with zeros of given lengths for items that were never "
    "set.",
)

example("TensorListGetItem", _LIST, 1, _PAIR, **_FLOAT)
purpose("TensorListGetItem", "Reads the item at an index of a TensorList.")

example("TensorListGather", _LIST, [2, 0], _PAIR, **_FLOAT)
purpose("TensorListGather", "Stacks the items at given indices of a TensorList.")

example("TensorListPushBack", _LIST, [7.0, 8.0], **_RESULT)
purpose("TensorListPushBack", "Appends a tensor to the end of a TensorList, as to grow a list in a loop (list.append).")

example("TensorListSetItem", _LIST, 1, [7.0, 8.0], **_RESULT)
purpose("TensorListSetItem", "Replaces the item at an index of a TensorList.")

example("TensorListResize", _LIST, 2, **_RESULT)
purpose("TensorListResize", "Cuts a TensorList to a new length, or extends it with items that are not set.")

example("TensorListScatter TensorListScatterV2", _ROWS, noted([2, 0, 1], "the place of each row"), _PAIR, 4, **_RESULT)
purpose("TensorListScatter TensorListScatterV2", "Makes a TensorList that has the rows of a tensor at given indices.")

example("TensorListScatterIntoExistingList", _LIST, [[7.0, 8.0]], [1], **_RESULT)
purpose(
    "TensorListScatterIntoExistingList",
    "Replaces the items at given indices of a TensorList with the rows of a tensor.",
)

example(
    "TensorListSplit",
    [1.0, 2.0, 3.0],
    [-1],
    [1, 2],
    after=(let("second", ops.TensorListGetItem(**_FLOAT)(inst.output_handle(), 1, [-1])),),
)
purpose("TensorListSplit", "Cuts a tensor into pieces of given lengths, as a TensorList.")

_LISTS = let("batch", tf.stack([_LIST, _LIST]))
example("TensorListPushBackBatch", _LISTS, [[7.0, 8.0], [9.0, 0.0]], **_stacked(inst.output_handles()[1]))
purpose("TensorListPushBackBatch", "Appends one row of a tensor to each TensorList of a batch.")

example("TensorListConcatLists", _LISTS, _LISTS, **_FLOAT, **_stacked(inst.output()[0]))
purpose("TensorListConcatLists", "Appends each TensorList of one batch to its partner in another.")


_MAP = let("prices", ops.TensorMapInsert()(ops.EmptyTensorMap()(), "tea", 2.5))
_SIZE = {"after": (let("size", ops.TensorMapSize()(inst.output_handle())),)}
example("EmptyTensorMap", after=(let("size", ops.TensorMapSize()(inst.handle())),))
purpose("EmptyTensorMap", "Makes an empty TensorMap, a dictionary of tensors that gradients can flow through.")

example("TensorMapHasKey TensorMapLookup TensorMapSize", _MAP, "tea", value_dtype=tf.float32)
purpose("TensorMapHasKey", "Tells whether a TensorMap contains a key.")
purpose("TensorMapLookup", "Reads the value under a key in a TensorMap.")
purpose("TensorMapSize", "Tells how many keys a TensorMap has.")

example("TensorMapStackKeys", _MAP, key_dtype=tf.string)
purpose("TensorMapStackKeys", "Gets all the keys of a TensorMap, as one tensor.")

example("TensorMapInsert", _MAP, "cake", 4.0, **_SIZE, remark="It returns a new map.")
purpose("TensorMapInsert", "Makes a copy of a TensorMap with one more key and value.")

example("TensorMapErase", _MAP, "tea", value_dtype=tf.float32, **_SIZE, remark="It returns a new map.")
purpose("TensorMapErase", "Makes a copy of a TensorMap without a key.")
