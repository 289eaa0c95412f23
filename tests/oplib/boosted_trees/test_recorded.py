"""The fallbacks give what the kernels of TensorFlow 2.8.4 gave.

The tests take a seeded third of the recordings. With SHARE=1 in the environment they take all, in six minutes.
"""

import contextlib
import itertools
import os
import random
import uuid

import numpy as np
import pytest
import recorded
import tensorflow as tf
from google.protobuf import json_format

from dynops import NoKernelError, raw_ops
from dynops._oplib.boosted_trees import messages

pytestmark = pytest.mark.thorough


def drawn(name):
    lines = recorded.lines(name)
    return random.Random(0).sample(lines, round(len(lines) * float(os.environ.get("SHARE", 1 / 3))))


def fields(name, data):
    """Each value of a message with its path, and each submessage that is present but empty."""
    found = []

    def walk(item, path):
        if isinstance(item, dict | list) and item:
            for key, inner in item.items() if isinstance(item, dict) else enumerate(item):
                walk(inner, f"{path}/{key}")
        else:
            found.append((path, item))

    walk(
        json_format.MessageToDict(messages.class_of(name).FromString(data), always_print_fields_with_no_presence=True),
        "",
    )
    return dict(found)


def assert_outputs(result, outputs, where):
    got = [tensor for tensor in tf.nest.flatten(result) if isinstance(tensor, tf.Tensor)]
    wanted = [item for output in outputs for item in (output if isinstance(output, list) else [output])]
    for tensor, want in zip(got, wanted, strict=True):
        if "message" in want:
            for ours, theirs in zip(np.array(tensor.numpy(), object).flat, recorded.array(want).flat, strict=True):
                theirs = fields(want["message"], theirs)
                theirs |= {path: pytest.approx(v, 1e-4, 1e-5) for path, v in theirs.items() if type(v) is float}
                assert fields(want["message"], ours) == theirs, where
        elif want["dtype"] == "resource":
            assert tensor.dtype == tf.resource, where
        else:
            recorded.assert_matches(tensor.numpy(), want, where)


@contextlib.contextmanager
def expecting(call, is_traced):
    """The recorded error, if any. What the old kernels called an internal error is a wrong argument too."""
    if "error" not in call:
        yield
        return
    classes = [getattr(tf.errors, call["error"])]
    classes += [tf.errors.InvalidArgumentError] if call["error"] == "InternalError" else []
    with pytest.raises((*classes, ValueError) if is_traced else tuple(classes)) as caught:
        yield
    assert not isinstance(caught.value, NoKernelError) and "No OpKernel" not in str(caught.value)


def tensors_of(call):
    given = call["args"].items()
    return {
        name: recorded.value(v) for name, v in given if isinstance(v, list) or (isinstance(v, dict) and "dtype" in v)
    }


def make(call, known):
    """`known` is what a function knows of the inputs; None for an eager call."""

    def run(tensors):
        return getattr(raw_ops, call["op"])(**call["args"] | tensors)

    def spec(tensor):
        return tf.TensorSpec(tensor.shape if known == "shapes" else [None] * tensor.ndim, tensor.dtype)

    tensors = tensors_of(call)
    function = tf.function(run, [tf.nest.map_structure(spec, tensors)], autograph=False) if known else run
    with expecting(call, bool(known)):
        result = function(tensors)
    if "outputs" in call:
        assert_outputs(result, call["outputs"], f"{call['op']} {call['id']}, {known} known")


def test_calls():
    """The three modes of a call come in a row, so that its fallback is traced once."""
    for call, known in itertools.product(drawn("boosted-trees-calls"), [None, "shapes", "ranks"]):
        make(call, known)


def batches(calls):
    """The calls that can share a function: those in a row that use one handle and do not fail."""
    handle, keys = None, []
    for number, call in enumerate(calls):
        used = [value["use"] for name, value in call["args"].items() if name.endswith("_handle")]
        handle = call["as"] if call["op"].endswith("HandleOp") else next(iter(used), handle)
        keys.append(number if "error" in call else handle)
    return [[call for _, call in batch] for _, batch in itertools.groupby(zip(keys, calls), lambda pair: pair[0])]


def play(scenario, is_traced):
    kept, suffix = {}, uuid.uuid4().hex

    def run(batch, tensors):
        named, results = dict(kept), []
        for call, given in zip(batch, tensors):
            arguments = {
                name: named[v["use"]] if isinstance(v, dict) and "use" in v else v for name, v in call["args"].items()
            }
            arguments |= given
            if "shared_name" in arguments:
                arguments["shared_name"] += suffix
            if is_traced and "bucket_boundaries" in given and "Deserialize" in call["op"]:
                # TensorFlow's shape function wants scalars, so their rank must be unknown, as it is after a restore.
                hidden = [tf.raw_ops.PlaceholderWithDefault(input=x, shape=None) for x in given["bucket_boundaries"]]
                arguments["bucket_boundaries"] = hidden
            result = getattr(raw_ops, call["op"])(**arguments)
            results.append(None if isinstance(result, tf.Operation) else result)
            if "as" in call:
                named[call["as"]] = result[-1] if isinstance(result, tuple) else result
        return results, {name: value for name, value in named.items() if value is not kept.get(name)}

    for batch in batches(scenario["calls"]) if is_traced else ([call] for call in scenario["calls"]):
        function = lambda tensors, batch=batch: run(batch, tensors)  # noqa: E731
        with expecting(batch[0], is_traced):
            results, new = (tf.function(function, autograph=False) if is_traced else function)(
                [*map(tensors_of, batch)]
            )
        if "error" not in batch[0]:
            kept |= new
            for call, result in zip(batch, results):
                assert_outputs(result, call["outputs"], f"{scenario['id']} {call['op']}")


def test_scenarios():
    for scenario, is_traced in itertools.product(drawn("boosted-trees-scenarios"), [False, True]):
        play(scenario, is_traced)
