"""The parsers of Examples and SequenceExamples."""

from typing import Any

from dynops._oplib.example_kit import example, inst, int64, noted, purpose
from dynops._oplib.scripts.source import let, tf


def _adding(feature: Any, kind: str, *values: Any) -> Any:
    return getattr(feature, f"{kind}_list").value.extend(list(values))


RECORD = let(
    "record",
    tf.train.Example(),
    lambda record: _adding(record.features.feature["age"], "int64", 29),
    lambda record: _adding(record.features.feature["tags"], "bytes", b"film", b"food"),
).SerializeToString()
FEATURES = {
    "sparse_keys": ["tags"],
    "sparse_types": [tf.string],
    "dense_keys": ["age"],
    "dense_shapes": [[]],
    "dense_defaults": noted([int64(-1)], "it gives the dtype too; an empty one makes the feature required"),
}
example("ParseExample ParseExampleV2", noted([RECORD, b""], "the second record has no features"), **FEATURES)
purpose(
    "ParseExample ParseExampleV2",
    "Parses a batch of serialized tf.train.Example records, as read from TFRecord files, into feature tensors.",
)

example("ParseSingleExample", RECORD, **FEATURES)
purpose(
    "ParseSingleExample",
    "Parses one serialized tf.train.Example record, as read from a TFRecord file, into feature tensors.",
)

_RAGGED = {"ragged_keys": ["scores"], "ragged_value_types": [tf.float32]}
example("ParseExampleV2", RECORD, **FEATURES, **_RAGGED)
example("ParseExampleV2", [RECORD, RECORD], ["a", "b"], **FEATURES, **_RAGGED)
example(
    "DecodeJSONExample",
    ['{"features": {"feature": {"age": {"int64List": {"value": [29]}}}}}'],
    after=(let("record", tf.train.Example.FromString(inst.binary_examples().numpy()[0])),),
)
purpose("DecodeJSONExample", "Converts tf.train.Example records from JSON to their binary form.")


_VISIT = let(
    "record",
    tf.train.SequenceExample(),
    lambda record: _adding(record.context.feature["age"], "int64", 29),
    lambda record: _adding(record.feature_lists.feature_list["clicks"].feature.add(), "int64", 7, 8),
    lambda record: _adding(record.feature_lists.feature_list["clicks"].feature.add(), "int64", 9),
).SerializeToString()
_CONTEXT = {
    "context_dense_keys": ["age"],
    "context_dense_shapes": [[]],
    "context_dense_defaults": noted([int64(-1)], "it gives the dtype too"),
}
_STORY = "A user's age, and two visits with their clicks. Groups that are not used are left out."
example(
    "ParseSequenceExampleV2",
    [_VISIT],
    **_CONTEXT,
    feature_list_ragged_keys=["clicks"],
    feature_list_ragged_value_types=[tf.int64],
    after=(let("clicks", noted(inst.feature_list_ragged()[0], "[record, visit, click]")),),
    remark=_STORY,
)
purpose(
    "ParseSequenceExampleV2 ParseSequenceExample",
    "Parses a batch of serialized tf.train.SequenceExample records into context features and lists of features.",
)

_CLICKS = {"feature_list_sparse_keys": ["clicks"], "feature_list_sparse_types": [tf.int64], **_CONTEXT}
for _op, _serialized, _axes in (
    ("ParseSequenceExample", [_VISIT], "record, "),
    ("ParseSingleSequenceExample", _VISIT, ""),
):
    _shown = noted(tf.sparse.to_dense(inst.feature_list_sparse()[0]), f"[{_axes}visit, click]")
    example(_op, _serialized, **_CLICKS, after=(let("clicks", _shown),), remark=_STORY)
purpose(
    "ParseSingleSequenceExample",
    "Parses one serialized tf.train.SequenceExample record into context features and lists of features.",
)


# One feature of every kind.
_FULL = let(
    "record",
    tf.train.SequenceExample(),
    *(lambda record, key=key: _adding(record.context.feature[key], "int64", 1, 2) for key in "sdr"),
    *(lambda r, key=key: _adding(r.feature_lists.feature_list[key].feature.add(), "int64", 3, 4) for key in "sdrsdr"),
).SerializeToString()
_ALL: dict[str, Any] = {"context_dense_defaults": [int64([0, 0])], "feature_list_dense_types": [tf.int64]}
for _part in ("context", "feature_list"):
    _ALL |= {f"{_part}_{kind}_keys": [kind[0]] for kind in ("sparse", "dense", "ragged")}
    _ALL |= {f"{_part}_{kind}_types": [tf.int64] for kind in ("sparse", "ragged_value")}
    _ALL[f"{_part}_dense_shapes"] = [[2]]
example("ParseSequenceExample ParseSequenceExampleV2", [_FULL, _FULL], ["a", "b"], **_ALL)
example("ParseSingleSequenceExample ParseSequenceExampleV2", _FULL, **_ALL)
