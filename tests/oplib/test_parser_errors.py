"""A parser that fails says what its records really hold."""

import numpy as np
import pytest
import tensorflow as tf

from dynops import ops, raw_ops

Dense, Steps = tf.io.FixedLenFeature, tf.io.FixedLenSequenceFeature
SECRET = 31415926


def record(tags=(4, 5, SECRET), steps=([1.0, 2.0], [3.0])):
    made = tf.train.SequenceExample()
    made.context.feature["tags"].int64_list.value.extend(tags)
    made.context.feature["Name \x1b"].bytes_list.value.append(str(SECRET).encode())
    for step in steps:
        made.feature_lists.feature_list["scores"].feature.add().float_list.value.extend(step)
    return made.SerializeToString(deterministic=True)


def message(call):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        call()
    text = caught.value.message.partition("\nInputs:")[0]
    assert str(SECRET) not in str(caught.value) and text.isprintable() and len(text) < 400
    return text


EXAMPLE = record(steps=())
SEQUENCES = [
    ({}, {"tags": Steps([], tf.int64)}, record(), "has 'tags' in the context, and not among the feature lists"),
    ({"scores": Dense([], tf.float32)}, {}, record(), "has 'scores' among the feature lists, and not in the context"),
    ({}, {"score": Steps([2], tf.float32)}, record(), "has no feature list 'score'. Did you mean 'scores'?"),
    ({}, {"tag": Steps([], tf.int64)}, record(), "Did you mean 'tags'? That is in the context."),
    ({"name": Dense([], tf.string)}, {}, record(), "Did you mean 'Name \\x1b'?"),
    ({"weight": Dense([], tf.string)}, {}, record(), "It has 'Name \\x1b' and 'tags'."),
    (
        {},
        {"scores": Steps([2], tf.float32)},
        record(),
        "steps of 1 to 2 values for 'scores'. Steps of different lengths",
    ),
    ({}, {"scores": Steps([], tf.float32)}, record(steps=[[1, 2]] * 2), "2 float32 values in each step for 'scores'"),
    (
        {},
        {"scores": tf.io.RaggedFeature(tf.int64)},
        record(),
        "2 float32 values in step 0 for 'scores', which is asked",
    ),
    ({"tags": tf.io.VarLenFeature(tf.string)}, {}, record(), "3 int64 values for 'tags', which is asked for as string"),
    ({}, {"scores": Steps([], tf.float32)}, EXAMPLE, "it may be an Example"),
    ({"tags": Dense([3], tf.int64)}, {}, f"id,{SECRET}".encode(), "is no Example and no SequenceExample"),
    ({"tags": Dense([3], tf.int64)}, {}, record()[:-3], "only a part of one"),
    ({"tags": Dense([3], tf.int64)}, {}, b"", "is empty"),
]


@pytest.mark.parametrize(("context", "lists", "serialized", "words"), SEQUENCES, ids=range(len(SEQUENCES)))
def test_sequence_examples(installed, context, lists, serialized, words):
    alone = message(lambda: tf.io.parse_single_sequence_example(serialized, context, lists))
    in_a_batch = message(lambda: tf.io.parse_sequence_example([serialized], context, lists))
    assert words in alone and words in in_a_batch and "Record 0" in in_a_batch


@pytest.mark.parametrize(
    ("features", "serialized", "words"),
    [
        ({"tags": Dense([2], tf.int64)}, EXAMPLE, "3 int64 values for 'tags', but the shape [2] takes 2"),
        ({"tags": Steps([2], tf.int64, allow_missing=True)}, EXAMPLE, "takes a multiple of 2"),
        ({"Tags": Dense([3], tf.int64)}, EXAMPLE, "has no feature 'Tags'. Did you mean 'tags'?"),
        ({"scores": Dense([2], tf.float32)}, record(), "is a SequenceExample, with 'scores' among the feature lists"),
        ({"tags": Dense([3], tf.int64)}, f'{{"id": {SECRET}}}'.encode(), "is no Example"),
    ],
)
def test_examples(installed, features, serialized, words):
    harmless = {"absent": Dense([], tf.int64, 0), "gone": tf.io.VarLenFeature(tf.int64)}
    assert words in message(lambda: tf.io.parse_single_example(serialized, features | harmless))


def test_the_record_is_found_in_a_large_batch_and_an_optional_list_is_not_blamed():
    records = [record(steps=[[1.0]])] * 5000 + [record()]
    parser = ops.ParseSequenceExampleV2(feature_list_dense_types=[tf.float32] * 2, feature_list_dense_shapes=[[], []])
    keys = {"feature_list_dense_keys": ["s", "scores"], "feature_list_dense_missing_assumed_empty": [True, False]}
    for given in (records, np.array(records, object), tf.constant(records)):
        assert "Record 5000 has steps of 1 to 2" in message(lambda given=given: parser(serialized=given, **keys))


def test_the_older_parsers_too():
    no_default, lists = (
        [tf.constant([], tf.int64)],
        {"feature_list_dense_types": [tf.int64], "feature_list_dense_shapes": [[]]},
    )
    calls = (
        lambda: raw_ops.ParseExample([EXAMPLE], [], [], ["tag"], no_default, [], [[3]]),
        lambda: raw_ops.ParseSingleExample(EXAMPLE, no_default, 0, [], ["tag"], [], [[3]]),
        lambda: ops.ParseSequenceExample(feature_list_dense_keys=["tag"], **lists)(serialized=[record()]),
        lambda: ops.ParseSingleSequenceExample(**lists)(serialized=record(), feature_list_dense_keys=["tag"]),
    )
    for call in calls:
        assert "Did you mean 'tags'?" in message(call)


def test_a_batch_of_a_dataset_that_is_parsed_outside_it(installed):
    for batch in tf.data.Dataset.from_tensors([EXAMPLE]):
        assert "Did you mean" in message(lambda batch=batch: tf.io.parse_example(batch, {"tag": Dense([3], tf.int64)}))
