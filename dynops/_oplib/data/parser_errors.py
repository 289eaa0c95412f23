"""Why a parser failed, from what its records really hold. Keys are shown, but no value, which may be personal."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from dynops._core import _text
from dynops._core.check.node import Node

_DTYPES = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}
_QUOTED_RECORD = re.compile(r",? value: '.*", re.DOTALL)  # in the kernel's message
_UNDECODED = re.compile("Could not parse|Can't parse|Invalid protocol")
_KEYS_SHOWN = 6
_OF_AN_EXAMPLE, _IN_THE_CONTEXT, _AMONG_THE_LISTS = "", "context_", "feature_list_"  # as the arguments' names begin


class _Feature(NamedTuple):
    key: str
    part: str
    dtype: tf.DType
    shape: Sequence[int | None] | None = None  # of a dense feature, or of each of its steps
    is_required: bool = False


def explain(node: Node, inputs: Sequence[Any], message: str) -> str:
    """The first fault that the kernel's message is about."""
    given = {name: inputs[span] for name, span in node.input_spans.items()} | node.attrs
    parts = (_IN_THE_CONTEXT, _AMONG_THE_LISTS) if "Sequence" in node.spec.name else (_OF_AN_EXAMPLE,)
    wanted = [each for part in parts for each in _wanted(given, part)]
    blamed = [each for each in wanted if each.key in message] or wanted
    records = np.asarray(given["serialized"], object)
    for number, serialized in enumerate(records.flat):
        fault = _fault(tf.compat.as_bytes(serialized), blamed, is_undecoded=bool(_UNDECODED.search(message)))
        if fault:
            return f"{f'Record {number}' if records.ndim else 'The record'} {fault}"
    return _QUOTED_RECORD.sub(".", message)


def _flat(value: Any) -> list[Any]:
    """The items of a tensor, of a list of tensors, or of a list attr."""
    if isinstance(value, list | tuple):
        return [item for each in value for item in _flat(each)]
    return list(np.asarray(value, object).flat)


def _wanted(given: Mapping[str, Any], part: str) -> Iterator[_Feature]:
    def keys(name: str) -> list[str]:
        return [tf.compat.as_bytes(key).decode(errors="backslashreplace") for key in _flat(given.get(name, ()))]

    for kind, types in (("sparse", "sparse_types"), ("ragged", "ragged_value_types")):
        yield from (
            _Feature(key, part, dtype) for key, dtype in zip(keys(f"{part}{kind}_keys"), given.get(part + types, ()))
        )

    dense = keys(f"{part}dense_keys")
    if part != _AMONG_THE_LISTS:
        dtypes, are_required = given[f"T{part}dense"], [not np.size(each) for each in given[f"{part}dense_defaults"]]
    else:
        # Version 2 has a flag for each key, and the others have a list of keys.
        dtypes, may_lack = given["feature_list_dense_types"], _flat(given["feature_list_dense_missing_assumed_empty"])
        are_flags = any(isinstance(each, bool | np.bool_) for each in may_lack)
        optional = (
            {key for key, flag in zip(dense, may_lack) if flag}
            if are_flags
            else set(keys(f"{part}dense_missing_assumed_empty"))
        )
        are_required = [key not in optional for key in dense]
    for key, dtype, shape, is_required in zip(dense, dtypes, given[f"{part}dense_shapes"], are_required):
        yield _Feature(key, part, dtype, shape, is_required)


def _fault(serialized: bytes, wanted: Sequence[_Feature], is_undecoded: bool) -> str:
    """An Example is a SequenceExample without feature lists, as far as its bytes go."""
    try:
        record = tf.train.SequenceExample.FromString(serialized)
    except DecodeError:
        # The kernel skips what it cannot read, and may then only miss a feature. It also takes keys that are no text.
        return _no_record(serialized) if is_undecoded or any(each.is_required for each in wanted) else ""
    faults = (_of_feature(record, each) for each in wanted)
    fault = next(filter(None, faults), "")
    is_blank = not (record.HasField("context") or record.HasField("feature_lists"))
    return _no_record(serialized) if is_blank and (fault or (is_undecoded and serialized)) else fault


def _no_record(serialized: bytes) -> str:
    if not serialized:
        return "is empty."
    advice = "Pass the records that a TFRecordDataset yields, or what SerializeToString returns."
    return f"is no Example and no SequenceExample, or its {len(serialized):,} bytes are only a part of one. {advice}"


def _of_feature(record: Any, wanted: _Feature) -> str:
    features, lists = record.context.feature, record.feature_lists.feature_list
    if wanted.part == _AMONG_THE_LISTS:
        if wanted.key in lists:
            return _of_values([*lists[wanted.key].feature], wanted)
    elif wanted.key in features and features[wanted.key].WhichOneof("kind"):
        return _of_values([features[wanted.key]], wanted)
    return _of_absent(features, lists, wanted) if wanted.is_required else ""


def _shown(key: str) -> str:
    """As it is spelt, with any spaces."""
    return repr(key if len(key) <= 80 else key[:77] + "...")


def _of_absent(features: Mapping[str, Any], lists: Mapping[str, Any], wanted: _Feature) -> str:
    key = _shown(wanted.key)
    if wanted.part == _AMONG_THE_LISTS and wanted.key in features:
        kind = "" if lists else " It has no feature lists at all, so it may be an Example."
        return f"has {key} in the context, and not among the feature lists. Ask for it as a context feature.{kind}"
    if wanted.key in lists and wanted.part == _OF_AN_EXAMPLE:
        return f"is a SequenceExample, with {key} among the feature lists. Use a parser for those."
    if wanted.key in lists:
        return f"has {key} among the feature lists, and not in the context. Ask for it as a feature list."
    if wanted.key in features:
        return f"has no values for {key}. Give it a default, if it may be empty."

    is_list = wanted.part == _AMONG_THE_LISTS
    own, other = (lists, features) if is_list else (features, lists)
    other_place = "in the context" if is_list else "among the feature lists"
    start = f"has no {'feature list' if is_list else 'feature'} {key}."
    if near := _text.suggestion(wanted.key, own):
        return f"{start} {_text.clip(near, 300)}"
    if near := _text.suggestion(wanted.key, other):
        return f"{start} {_text.clip(near, 300)} That is {other_place}."
    if is_list and not lists:
        return f"{start} It has no feature lists at all, so it may be an Example."
    return f"{start} It has {_text.listing(map(_shown, sorted(own)), 'and', _KEYS_SHOWN) or 'none'}."


def _of_values(steps: Sequence[Any], wanted: _Feature) -> str:
    key, is_list = _shown(wanted.key), wanted.part == _AMONG_THE_LISTS
    kinds = [step.WhichOneof("kind") for step in steps]
    lengths = [len(getattr(step, kind).value) if kind else 0 for step, kind in zip(steps, kinds)]
    for at, kind in enumerate(kinds):
        if kind and _DTYPES[kind] != wanted.dtype:
            held = _text.count(lengths[at], f"{_DTYPES[kind].name} value") + (f" in step {at}" if is_list else "")
            return f"has {held} for {key}, which is asked for as {wanted.dtype.name}."
    if wanted.shape is None:
        return ""
    size, is_padded = math.prod(each for each in wanted.shape if each is not None), None in wanted.shape
    if all(length == size or (is_padded and size and length % size == 0) for length in lengths):
        return ""
    if len(set(lengths)) > 1:
        return (
            f"has steps of {min(lengths)} to {max(lengths)} values for {key}. "
            "Steps of different lengths need a ragged or a sparse feature."
        )
    held = _text.count(lengths[0], f"{wanted.dtype.name} value") + (" in each step" if is_list else "")
    return (
        f"has {held} for {key}, but the shape {list(wanted.shape)} takes {'a multiple of ' * is_padded}{size}. "
        "If the records differ in that, use a ragged or a sparse feature."
    )
