"""What an OpDef cannot say about lengths: a table by op, and the checks that read it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops import _text
from dynops._errors import ArityError, AttrError, CheckError, ShapeError
from dynops._spec import Spec

Shape = Sequence[int | None] | None


def _groups(*prefixes: str, pattern: str) -> list[str]:
    return [pattern.replace("*", prefix) for prefix in prefixes]


_SEQUENCE_SPARSE = _groups("context", "feature_list", pattern="N*_sparse *_sparse_keys *_sparse_types")
_CONTEXT_DENSE = "context_dense_keys context_dense_defaults context_dense_shapes"
_LIST_DENSE = "Nfeature_list_dense feature_list_dense_keys feature_list_dense_types feature_list_dense_shapes"
_SEQUENCE = [*_SEQUENCE_SPARSE, f"Ncontext_dense {_CONTEXT_DENSE}", _LIST_DENSE]
_DENSE = "dense_keys dense_defaults dense_shapes"
_RAGGED = "*ragged_keys *ragged_value_types *ragged_split_types"

# Each line names things that must have one length: an int attr's value, the length of a list attr or
# list input, or the number of elements in a tensor. In builders, an unset int attr is derived from the
# rest of its line, and so are split types.
_SAME_LENGTH = {
    "ParseExample": ["sparse_keys sparse_types", _DENSE],
    "ParseExampleV2": ["num_sparse sparse_keys sparse_types", _DENSE, *_groups("", pattern=_RAGGED)],
    "ParseSingleExample": ["num_sparse sparse_keys sparse_types", _DENSE],
    "ParseSequenceExample": _SEQUENCE,
    "ParseSingleSequenceExample": _SEQUENCE,
    "ParseSequenceExampleV2": [
        *_SEQUENCE_SPARSE,
        _CONTEXT_DENSE,
        f"{_LIST_DENSE} feature_list_dense_missing_assumed_empty",
        *_groups("context_", "feature_list_", pattern=_RAGGED),
    ],
    "SparseCross": ["indices values"],
    "SparseCrossV2": ["indices values"],
    "SparseCrossHashed": ["indices values"],
    "RaggedTensorToTensor": ["row_partition_tensors row_partition_types"],
    # With a shape too many, their shape functions write past the last output.
    "InfeedDequeueTuple": ["dtypes shapes"],
    "XlaCallModule": ["Tout Sout"],
}
# Tensors with a fixed number of elements. The kernels read them without looking, and crash on empty ones.
_FIXED_SIZE = {"SparseCrossHashed": {"num_buckets": 1, "strong_hash": 1, "salt": 2}, "SparseCrossV2": {"sep": 1}}


class _Side(NamedTuple):
    length: int
    words: str
    is_input: bool


class Size(NamedTuple):
    """The number of elements that one input tensor must have."""

    position: int  # among the op's inputs
    size: int
    source: str  # what demands it, in words; empty if the op itself does


def relations(spec: Spec) -> list[list[str]]:
    """The groups of attrs and inputs that must have one length."""
    return [line.split() for line in _SAME_LENGTH.get(spec.name, ())]


def derivable(spec: Spec) -> set[str]:
    """The attrs that a builder works out from others."""
    attrs = (spec.attrs.get(name) for names in relations(spec) for name in names)
    return {a.name for a in attrs if a and not a.inferred and (a.type == "int" or a.name.endswith("split_types"))}


def _sides(spec: Spec, names: list[str], attrs: Mapping[str, Any], lists: Mapping[str, int]) -> Iterator[_Side]:
    for name in names:
        if name in lists:
            yield _Side(lists[name], f"'{name}' has {_text.count(lists[name], 'tensor')}", True)
        elif name in attrs and spec.attrs[name].is_list:
            yield _Side(len(attrs[name]), f"'{name}' has {_text.count(len(attrs[name]), 'entry')}", False)
        elif name in attrs and not spec.attrs[name].inferred:
            yield _Side(attrs[name], f"'{name}' is {attrs[name]}", False)


def apply(spec: Spec, attrs: dict[str, Any], lists: Mapping[str, int]) -> tuple[Size, ...]:
    """Checks the relations, and adds to `attrs` the derivable ones that it lacks.

    `lists` has the length of each list input. The result is what remains to be checked on each call,
    because it depends on shapes.
    """
    positions = {arg.name: i for i, arg in enumerate(spec.inputs) if not arg.is_list}
    sizes = [Size(positions[name], size, "") for name, size in _FIXED_SIZE.get(spec.name, {}).items()]
    unset = derivable(spec) - attrs.keys()
    for names in relations(spec):
        *others, last = _sides(spec, names, attrs, lists)
        for side in others:
            if side.length != last.length:
                error: type[CheckError] = ArityError if side.is_input or last.is_input else AttrError
                raise error(f"{spec.name}: {side.words} but {last.words}; they must agree.")
        for name in unset.intersection(names):
            attrs[name] = (tf.int64,) * last.length if spec.attrs[name].is_list else last.length
        source = next(s for s in (*others, last) if " has " in s.words)
        sizes += [Size(positions[name], last.length, source.words) for name in names if name in positions]
    return tuple(sizes)


def check_sizes(spec: Spec, sizes: Sequence[Size], shapes: Sequence[Shape]) -> None:
    """Checks the shape found for each of `sizes`, as far as it is known."""
    for (position, size, source), shape in zip(sizes, shapes):
        if shape is None or None in shape or (found := math.prod(shape)) == size:  # type: ignore[arg-type]
            continue
        has = f"{spec.name}: '{spec.inputs[position].keyword}' has {_text.count(found, 'element')}"
        raise (
            ArityError(f"{has} but {source}; they must agree.")
            if source
            else ShapeError(f"{has}; it must have {size}.")
        )
