"""The parsers of Examples and SequenceExamples."""

from typing import Any

import tensorflow as tf

from dynops._core.schema.records import Builders, Repeated, Running
from dynops._oplib.builds import ASSUMES_SIZE, MISSHAPES, before
from dynops._oplib.data import parser_errors
from dynops._oplib.entry import after, library
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import InPrograms
from dynops._repairs.terms.vocabulary import each, length, product, rank, size


def _each(pattern: str, *prefixes: str) -> list[str]:
    return [pattern.replace("*", prefix) for prefix in prefixes]


_PARTS = ("context_", "feature_list_")
_DENSE = "dense_keys dense_defaults dense_shapes"
_RAGGED = "*ragged_keys *ragged_value_types *ragged_split_types"
_SEQUENCE_SPARSE = _each("N*sparse *sparse_keys *sparse_types", *_PARTS)
_CONTEXT_DENSE = "context_dense_keys context_dense_defaults context_dense_shapes"
_LIST_DENSE = "Nfeature_list_dense feature_list_dense_keys feature_list_dense_types feature_list_dense_shapes"
_MISSING = "feature_list_dense_missing_assumed_empty"

for _ops, _relations in (
    ("ParseExample", ["sparse_keys sparse_types", _DENSE]),
    ("ParseExampleV2 ParseSingleExample", ["num_sparse sparse_keys sparse_types", _DENSE]),
    ("ParseExampleV2", _each(_RAGGED, "")),
    ("ParseSequenceExample ParseSingleSequenceExample", [*_SEQUENCE_SPARSE, f"Ncontext_dense {_CONTEXT_DENSE}"]),
    ("ParseSequenceExample", [_LIST_DENSE]),
    (
        "ParseSequenceExampleV2",
        [*_SEQUENCE_SPARSE, _CONTEXT_DENSE, f"{_LIST_DENSE} {_MISSING}", *_each(_RAGGED, *_PARTS)],
    ),
):
    for _names in _relations:
        library(_ops).same_length(*_names.split())
library("ParseSingleSequenceExample").same_length(*_LIST_DENSE.split(), spare="feature_list_dense_shapes")

library("ParseExample").require(size("sparse_keys") == 1, size("dense_keys") == 1, why=ASSUMES_SIZE)
library("ParseSingleSequenceExample").require(size("debug_name") >= 1, why=ASSUMES_SIZE)
if before("2.22"):
    library("ParseSequenceExample ParseSequenceExampleV2").require(
        product(each("feature_list_dense_shapes")) > 0, why="The kernel divides by the size of a step."
    )

# A group that is not used needs no word, and neither do the names for error messages.
_UNUSED = "*sparse_keys *dense_keys *ragged_keys *sparse_types *dense_shapes *ragged_value_types"
library("ParseExample ParseExampleV2 ParseSingleExample").add(
    Builders(
        optional=dict.fromkeys(["names", *_UNUSED.replace("*", "").split()], ()),
        fillers={"ragged_split_types": tf.int64},
        batch="serialized",
    )
)
library("ParseSequenceExample ParseSingleSequenceExample ParseSequenceExampleV2").add(
    Builders(
        optional=dict.fromkeys(["debug_name", _MISSING, *" ".join(_each(_UNUSED, *_PARTS)).split()], ()),
        fillers=dict.fromkeys(_each("*ragged_split_types", *_PARTS), tf.int64),
        batch="serialized",
    )
)
library("ParseSingleSequenceExample").add(Builders(optional={"debug_name": ""}))
library("ParseSequenceExampleV2").add(Builders(optional={_MISSING: Repeated(False, "feature_list_dense_types")}))

library(
    "ParseExample ParseExampleV2 ParseSingleExample",
    "ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample",
).add(Running(explains=parser_errors.explain))

_HAS_RAGGED = length("context_ragged_value_types") + length("feature_list_ragged_value_types") > 0


@after(
    "ParseSequenceExampleV2",
    _HAS_RAGGED & (rank("serialized") == 0),
    cause=MISSHAPES,
    in_programs=InPrograms.WHEN_READ,
    outputs=("context_ragged_row_splits", "feature_list_ragged_outer_splits"),
)
def _splits_of_one_record(call: KernelCall) -> Any:
    """The kernel never writes them. These are those of a batch of one."""

    def one_row(splits: tf.Tensor, items: tf.Tensor, extra: int) -> tf.Tensor:
        return tf.cast(tf.stack([0, tf.size(items, tf.int64) - extra]), splits.dtype)

    context = zip(call["context_ragged_row_splits"], call["context_ragged_values"])
    steps = zip(call["feature_list_ragged_outer_splits"], call["feature_list_ragged_inner_splits"])
    return {
        "context_ragged_row_splits": [one_row(splits, values, 0) for splits, values in context],
        "feature_list_ragged_outer_splits": [one_row(splits, inner, 1) for splits, inner in steps],
    }


library("ParseExample ParseExampleV2 ParseSingleExample").gives_in_order("sparse_indices sparse_shapes")
library("ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample").gives_in_order(
    " ".join(_each("*sparse_indices *sparse_shapes", *_PARTS))
)
