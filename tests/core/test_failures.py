"""What the user reads when the kernel, or XLA, refuses."""

import re

import numpy as np
import pytest
import tensorflow as tf
from helpers import child

import dynops
from dynops import ops, raw_ops


def test_a_kernels_error_keeps_its_class_and_names_the_inputs():
    for params in (tf.ones([3, 2]), tf.Variable(tf.ones([3, 2])), np.ones([3, 2], "f")):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            raw_ops.GatherV2(params=params, indices=[7], axis=0, name="pick")
        assert type(caught.value) is tf.errors.InvalidArgumentError
        assert str(caught.value) == (
            "GatherV2: indices[0] = 7 is not in [0, 3)\n"
            "Inputs: 'params' float32[3, 2], 'indices' int32[1], 'axis' int32[]. name: pick"
        )


def test_text_from_the_data_stays_text():
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        ops.StringToNumber()("\x1b[2J")
    assert "\x1b" not in str(caught.value) and "[2J" in str(caught.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda sizes: raw_ops.MaxPool(tf.ones([1] * 4), sizes, [1] * 4, "VALID"),
        lambda sizes: ops.MaxPool(strides=[1, sizes[1], 1, 1]),
    ],
)
def test_a_tensor_for_an_attr_names_the_op_that_takes_it(call):
    with pytest.raises(dynops.AttrError, match=r"not a tensor\. MaxPoolV2 takes it as an input"):
        tf.function(call)(tf.constant([1] * 4))


@pytest.mark.parametrize(
    ("op", "attr", "words"),
    [
        ("FakeQuantWithMinMaxArgs", "min", "FakeQuantWithMinMaxVars takes it as an input"),
        ("FakeQuantWithMinMaxArgsGradient", "max", "FakeQuantWithMinMaxVarsGradient takes it as an input"),
        ("StaticRegexReplace", "rewrite", r"\. RegexReplace takes it as an input"),
        ("RandomUniform", "seed", "StatelessRandomUniform takes it as an input"),
        ("SpaceToBatch", "block_size", "SpaceToBatchND takes it as the input 'block_shape'"),
        ("FakeQuantWithMinMaxArgs", "num_bits", r"not a tensor\.$"),
    ],
)
def test_that_op_may_have_any_name(op, attr, words):
    with tf.Graph().as_default(), pytest.raises(dynops.AttrError, match=words):
        getattr(ops, op)(**{attr: tf.constant(1)})


def test_a_value_that_refuses_to_convert_says_why():
    def program():
        import pytest
        import tensorflow as tf

        from dynops import DTypeError, ops, raw_ops

        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        values = strategy.run(lambda: tf.random.uniform([]))
        assert len(strategy.run(lambda: raw_ops.Neg(values)).values) == 2
        calls = [raw_ops.Neg, ops.Snapshot(), lambda x: raw_ops.Mul(tf.ones([]), x), lambda x: ops.Pack()([x])]
        for call in calls:
            for mode in (call, lambda x, call=call: tf.function(lambda: call(x), autograph=False)()):
                with pytest.raises(DTypeError, match="PerReplica object while not inside a replica context"):
                    mode(values)
        with pytest.raises(DTypeError, match="PerReplica"):
            ops.Snapshot()([values])

    child(program)


def test_an_op_that_xla_lacks_names_another_version():
    def largest(x):
        return ops.SegmentMax()(x, [0])

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"jit_compile=True\. Use SegmentMaxV2") as caught:
        tf.function(largest, jit_compile=True)(tf.ones(1))
    assert len(str(caught.value)) < 200
    assert tf.function(largest)(tf.ones(1)) == 1


@pytest.mark.parametrize("call", [lambda h: ops.Mul()(h, tf.ones([])), ops.Sqrt(), ops.LogicalNot()])
def test_a_handle_for_a_value(call):
    with pytest.raises(dynops.DTypeError, match="pass the variable itself") as caught:
        call(tf.Variable(1.0).handle)
    assert "Cast" not in str(caught.value)


def test_no_kernel_is_the_same_error_for_a_variable():
    small = tf.Variable(tf.ones([1, 1], tf.uint8))
    with pytest.raises(tf.errors.OpError) as theirs:
        tf.raw_ops.MatMul(a=small, b=small)
    with pytest.raises(dynops.NoKernelError, match="T=uint8") as ours:
        raw_ops.MatMul(small, small)
    assert isinstance(ours.value, type(theirs.value))


@pytest.mark.parametrize("word", ["square", "rectangular", "inhomogeneous", "Shapes "])
def test_the_class_of_a_failed_conversion_does_not_depend_on_the_data(word, run):
    with pytest.raises(dynops.DTypeError):
        run(lambda: ops.Identity()([tf.constant(1.0), word]))
    with pytest.raises(dynops.ShapeError):
        run(lambda: ops.Identity()([[word], [word, word]]))


def test_a_fallbacks_message_is_whole():
    """Of a check that only its function can make."""
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        ops.CudnnRNNParamsSize(T=tf.float32, S=tf.int32)(9, 10**4, 1)
    assert re.match(r"CudnnRNNParamsSize: [^\n]*does not fit[^\n]*\nInputs:", str(caught.value)), caught.value


def test_a_fallbacks_requirement_is_refused_as_a_kernels_is():
    with pytest.raises(dynops.ShapeError, match=r"'float_values'\[0\] has shape \[2, 0\].*Each row needs a value\.$"):
        ops.BoostedTreesBucketize()([tf.zeros([2, 0])], [[1.0, 2.0]])
