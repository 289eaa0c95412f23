"""What `describe` says of an op's gradient is what a tape gives."""

import random

import pytest
import tensorflow as tf
from helpers import thorough

import dynops
from dynops._core.schema import records, registry
from dynops._oplib.scripts import source
from dynops._oplib.scripts.script import Script
from dynops._repairs import gradient_states
from dynops._tools.opcheck import jobs


def is_float(value):
    return tf.is_tensor(value) and (value.dtype.is_floating or value.dtype.is_complex)


def tape_gives(example):
    """Whether a tape gives any gradient. None if the example has no floats on one side, or needs a graph."""
    call = jobs.taken_apart(example)
    names = Script([*call.setup(), source.let("call", source.function([], call.made()))]).run()
    sources = [names[name] for name, _ in call.tensors() if is_float(names[name])]
    if not sources:
        return None
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = [output for output in tf.nest.flatten(names["call"]()) if is_float(output)]
    if not outputs:
        return None
    try:
        return any(gradient is not None for gradient in tape.gradient(outputs, sources))
    except (LookupError, NotImplementedError):
        return False
    except AttributeError:
        assert example.op.startswith("TensorArray")  # whose gradients need a graph
        return None


@pytest.mark.parametrize("part", [0, *map(thorough, range(1, 16))])
def test_over_the_examples(part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    specs = map(registry.get, registry.listed())
    names = [spec.name for spec in specs if spec.outputs and "Dataset" not in spec.name]
    random.Random(0).shuffle(names)
    verdicts = {}
    for op in names[part::16]:
        examples = (example for example in records.docs(op).examples if example.is_built_in and not example.in_graph)
        if found := set(map(tape_gives, examples)) - {None}:
            verdicts[op] = any(found)
    assert set(verdicts.values()) == {True, False}
    assert verdicts == {op: gradient_states.state(registry.get(op)) == "registered" for op in verdicts}


@pytest.mark.parametrize(
    ("state", "names"),
    [
        ("none", "Round Floor FloorDiv ArgMax ArgMin StopGradient PreventGradient"),
        ("absent", "RandomShuffle CTCBeamSearchDecoder BoostedTreesAggregateStats SparseMatrixAdd"),
        ("registered", "Identity Neg SegmentSumV2 FFTND CudnnRNNBackprop SparseDenseCwiseAdd SparseSparseMaximum"),
    ],
)
def test_states(state, names):
    assert {op: dynops.describe(op).gradient for op in names.split()} == dict.fromkeys(names.split(), state)
    op = names.split()[0]
    assert (op in [found.name for found in dynops.search(op, differentiable=True)]) == (state == "registered")


def test_advice_for_a_missing_kernel_keeps_the_values():
    with pytest.raises(dynops.NoKernelError, match=r"T=int64\. It runs under XLA.*may change the values"):
        dynops.ops.RealDiv()(*[tf.ones([1], tf.int64)] * 2)
    with pytest.raises(dynops.NoKernelError, match=r"Cast to u?int\d+ with tf.cast, which loses nothing"):
        dynops.ops.MatMul()(*[tf.ones([1, 1], tf.uint8)] * 2)


def test_advice_names_an_attr_that_would_select_a_kernel():
    with pytest.raises(dynops.NoKernelError, match="set output_dtype to float64"):
        dynops.ops.IsotonicRegression()(tf.ones([1, 2], tf.float64))
