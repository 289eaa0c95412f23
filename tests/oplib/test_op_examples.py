"""The ops' examples."""

import functools
import json
import random
import re

import pytest
import tensorflow as tf
from helpers import child, command, thorough

import dynops
from dynops import ops
from dynops._core.schema import records, registry


def paste():
    import os
    import sys
    import tempfile

    from dynops._core.schema import records
    from dynops._tools.discovery.shown_results import with_results

    os.chdir(folder := tempfile.mkdtemp(dir=sys.argv[1]))
    for op in sys.argv[2:]:
        print(op, file=sys.stderr, flush=True)
        for example in records.docs(op).examples:
            names = {}
            exec(example.script().text(), names)
            assert names["inst"].op.type == op
        assert op in repr(with_results(op))  # that runs the first once more, in the state that it left
        assert os.listdir(folder) == []


@functools.cache
def shown():
    return {op: found[0].script().text() for op in registry.listed() if (found := records.docs(op).examples)}


@pytest.mark.parametrize("part", [0, *map(thorough, range(1, 16))])
def test_examples_can_be_pasted(part, tmp_path):
    """The parts are all of them, in a seeded order."""
    names = list(shown())
    random.Random(0).shuffle(names)
    child(paste, tmp_path, *names[part::16])


def test_nearly_every_op_that_runs_has_a_short_one_in_public_names():
    texts = {op: text for op, text in shown().items() if hasattr(tf.raw_ops, op)}
    assert len(texts) >= (1050 if tf.__version__ >= "2.22" else 1000)
    assert sum(len(text) < 600 for text in texts.values()) > 0.85 * len(texts)
    assert [op for op, text in texts.items() if re.search(r"\w\._|tensorflow\.python", text) or len(text) > 1200] == []


def test_it_is_shown_everywhere():
    found = dynops.describe("Bucketize")
    line = found.example.splitlines()[-1]
    assert line == "inst = ops.Bucketize(boundaries=[0.0, 10.0]).build_instance(input=[-5.0, 3.0, 42.0])"
    for text in (ops.Bucketize.__doc__, repr(found), found._repr_html_(), command("show", "Bucketize").stdout):
        assert line in text
    assert dynops.example(ops.Bucketize).output().numpy().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("op", "results"),
    [
        ("Unique", {"inst.y()": "int32[3] [4 7 1]", "inst.idx()": "int32[6] [0 1 0 2 1 0]"}),
        ("AssignAddVariableOp", {"variable": "float32[3] [11. 22. 33.]"}),
        ("TakeDataset", {"inst.handle()": "a handle (variant)", "dataset": "int64[] 0\nint64[] 1"}),
        ("NoOp", {}),
        ("MatMul", {"inst.product()": "float32[2, 1]\n[[12.]\n [34.]]"}),
        ("TensorListConcatV2", {"inst.tensor()": "float32[5] [1. 2. 0. 0. 0.]", "inst.lengths()": "int64[2] [2 3]"}),
    ],
)
def test_show_runs_it(op, results):
    assert json.loads(command("show", op, "--run", "--json").stdout)["results"] == results
    shown = command("show", op, "--run").stdout
    assert all(name in shown for name in results)
    assert shown.rstrip().endswith([*results.values()][-1].splitlines()[-1] if results else "has no result.")


def test_an_op_without_one():
    assert dynops.describe("TPUReplicateMetadata").example is None
    done = command("show", "TPUReplicateMetadata", "--run")
    assert done.returncode == 2 and "has no example. Its status here is 'no kernel'." in done.stderr
