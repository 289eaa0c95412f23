"""From what people know to the op: `trace`, `find`, and the names of public functions."""

import inspect
import re
import threading

import pytest
import tensorflow as tf
from helpers import assert_same

import dynops
from dynops import ops
from dynops._core import _tf
from dynops._core.schema import records
from dynops._tools.discovery import public


def listeners():
    return len(_tf.op_callbacks(_tf.context)), tf.config.functions_run_eagerly()


@pytest.mark.parametrize(
    ("function", "arguments", "op"),
    [
        (tf.math.cumsum, ([1.0, 2.0], 0, True), "Cumsum"),
        (tf.strings.regex_replace, (["ab"], "a", "c"), "StaticRegexReplace"),
        (tf.nn.max_pool2d, (tf.ones([1, 2, 2, 1]), 2, 1, "SAME"), "MaxPool"),
        (tf.split, (tf.range(4), 2), "Split"),
        (tf.function(lambda x: tf.nn.leaky_relu(x, 0.5)), (tf.constant([-2.0]),), "LeakyRelu"),
    ],
)
def test_a_traced_call_can_be_made_again(function, arguments, op):
    calls = dynops.trace(function, *arguments)
    (inst,) = (inst for inst in calls if inst.op.type == op)
    assert_same(inst.op.outputs, calls.result)
    assert_same(getattr(ops, op)(**dynops.attrs(inst))(*inst.op.inputs), calls.result)


def test_it_prints_as_a_program():
    calls = dynops.trace(lambda a: tf.matmul(a, -a, transpose_b=True), tf.ones([3, 3]))
    place = f"at {__file__}:{inspect.currentframe().f_lineno - 1}"
    assert str(calls).splitlines() == [
        f"t1 = ops.Neg()(x=<float32[3, 3]>)  # float32[3, 3] {place}",
        f"t2 = ops.MatMul(transpose_b=True)(a=<float32[3, 3]>, b=t1)  # float32[3, 3] {place}",
    ]
    assert "&lt;float32" in calls._repr_html_() and str(dynops.trace(int)) == "# No op ran."


def test_only_the_first_value_that_is_not_finite_is_marked():
    lines = str(dynops.trace(lambda x: tf.exp(tf.math.log(x - x)) / 0, tf.ones(2))).splitlines()
    assert ["not finite" in line for line in lines] == ["ops.Log" in line for line in lines]
    assert len(lines) > 3


def test_an_exception_carries_the_trace_so_far():
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        dynops.trace(lambda x: tf.linalg.inv(x - x), tf.ones([2, 2]))
    assert [inst.op.type for inst in caught.value.trace] == ["Sub"]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_nothing_is_left_behind(error):
    def fails():
        assert len(dynops.trace(tf.negative, tf.constant(1))) >= 1
        raise error

    before = listeners()
    with pytest.raises(error):
        dynops.trace(fails)
    assert listeners() == before


def test_other_threads_are_not_heard():
    x = tf.constant(1.0)

    def both():
        thread = threading.Thread(target=tf.exp, args=(x,))
        thread.start()
        thread.join()
        return ops.Neg()(x)

    assert [inst.op.type for inst in dynops.trace(both)] == ["Neg"]


def test_public_functions_and_ops_name_each_other():
    assert "tf.linalg.cholesky" in dynops.describe("Cholesky").public
    assert dynops.describe(tf.linalg.det).name == dynops.describe("tf.linalg.det").name == "MatrixDeterminant"
    assert dynops.search("tf.strings.to_number")[0].name == "StringToNumber"
    with pytest.raises(dynops.Error, match=r"may use .*dynops\.trace\("):
        dynops.describe(tf.linalg.matmul)


def test_find_reads_each_function_once_and_insts_compare(tmp_path):
    inner = tf.function(lambda x: tf.while_loop(lambda x: x < 9, lambda x: [tf.exp(x)], [x])[0], autograph=False)
    module = tf.Module()
    module.f = tf.function(lambda x: inner(x) + inner(tf.exp(x)), input_signature=[tf.TensorSpec([])], autograph=False)
    found = dynops.find(module.f.get_concrete_function(), ops.Exp)
    assert len(found) == len({*found, *dynops.find(module.f, "Exp")}) == 2 and found[0] != found[1]
    assert found[0] == ops.ExpInst(found[0].op) and dynops.find(module.f, "Log") == []
    tf.saved_model.save(module, str(tmp_path))
    assert len(dynops.find(tf.saved_model.load(str(tmp_path)).signatures["serving_default"], "Exp")) == 2
    with pytest.raises(dynops.Error, match="get_concrete_function"):
        dynops.find(inner, "Exp")


def pasted(calls):
    names = {"tf": tf, "ops": ops}
    exec(str(calls), names)
    return [value for name, value in names.items() if re.fullmatch(r"t\d+", name)]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (tf.strings.lower, ("A",)),
        (tf.strings.join, ([b"\xff'", '"'],)),
        (tf.multiply, (tf.constant(2**20, tf.int64),) * 2),
        (tf.add, (tf.constant([0.1, float("nan")], tf.float64), tf.constant(float("-inf"), tf.float64))),
        (tf.exp, (tf.constant([0.1], tf.bfloat16),)),
        (tf.exp, (tf.constant([1 - 2j], tf.complex64),)),
        (tf.concat, ([tf.zeros([0, 1], tf.uint8), tf.constant([[7]], tf.uint8)], 0)),
        (tf.identity_n, ([tf.constant(1, tf.int8), tf.constant(1.0), tf.constant(True)],)),
        (tf.nn.leaky_relu, (tf.constant(-1.0), float("inf"))),
    ],
)
def test_what_it_prints_gives_the_same_when_pasted(function, arguments):
    calls = dynops.trace(function, *arguments)
    assert_same(pasted(calls), [inst.op.outputs for inst in calls])


@pytest.mark.parametrize("function", [tf.nn.silu, tf.math.reduce_std, tf.nn.crelu, tf.math.log_sigmoid, tf.signal.dct])
def test_a_function_of_several_steps_stands_for_no_op(function):
    with pytest.raises(dynops.Error, match=r"dynops\.trace\("):
        dynops.describe(function)


def test_a_function_that_is_said_to_stand_for_an_op_runs_it():
    """Each is called with what it takes of that op's example."""
    tried, wrong = 0, []
    for function, names in public._exported().items():
        op = function.__code__ not in public._wrappers() and public._stands_for(function)
        if not op or not records.docs(op).examples or "File" in op:
            continue
        inst, parameters = dynops.example(op), inspect.signature(function).parameters
        inputs = [
            tf.nest.map_structure(tf.convert_to_tensor, getattr(inst, f.name)()) for f in dynops.describe(op).inputs
        ]
        attrs = {name: value for name, value in dynops.attrs(inst).items() if name in parameters}
        try:
            calls = dynops.trace(public.named(names[0]), *inputs, **attrs)
        except (TypeError, ValueError, AttributeError, IndexError, tf.errors.OpError):
            continue  # its parameters are not the op's
        tried += 1
        wrong += [] if op in {inst.op.type for inst in calls} else [names[0]]
    assert tried > 80 and wrong == []
    assert dynops.describe(tf.signal.rfft).name == dynops.search("tf.signal.rfft")[0].name == "RFFT"
    assert "tf.nn.silu" not in dynops.describe("Square").public


def test_the_first_nan_is_marked_apart_from_the_first_infinity():
    def masked(x):
        return tf.math.log(tf.nn.softmax(tf.where(x > 0, x, float("-inf"))) - 1)

    marked = [line for line in str(dynops.trace(masked, tf.constant([1.0, -1, 2]))).splitlines() if "<-" in line]
    assert ["Select" in marked[0], "first infinity" in marked[0], "ops.Log(" in marked[1]] == [True] * 3
    assert len(marked) == 2 and marked[1].endswith("<- the first NaN")
