"""Builders as values, attrs of every kind, and what an Inst holds."""

import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, aligned, assert_same, child

import dynops
from dynops import Scope, ops, raw_ops

SAMPLE = ROOT / "tests" / "data" / "builders-format-1.pickle"


def stored_builders():
    """What the sample file holds. It must load in every later release."""
    return [
        ops.MatMul(transpose_a=True, T=tf.float32),
        ops.Conv2D(strides=[1, 2, 2, 1], padding="SAME"),
        ops.LeakyRelu(alpha=0.1),
        ops.Placeholder(dtype=tf.int32, shape=[None, 2]),
        ops.EnsureShape(shape=None),
        ops.ParseExampleV2(sparse_types=[tf.string], dense_shapes=[[2], None]),
        ops.Const(value=np.int32([1, 2]), dtype=tf.int32),
        ops.Case(branches=["f", "g"]),
        ops.Squeeze(axis=[0]),
        ops.StringJoin(separator=b"\xff"),
        ops.None_(),
    ]


def test_stored_pickles_load():
    assert pickle.loads(SAMPLE.read_bytes()) == stored_builders()


def test_pickles_name_only_the_op():
    data = pickle.dumps(stored_builders())
    assert pickle.loads(data) == stored_builders()
    assert b"tensorflow" not in data and b"dynops._" not in data
    assert pickle.loads(pickle.dumps(raw_ops.AddV2)) == raw_ops.AddV2


def test_what_cannot_be_pickled_says_why():
    function = tf.function(lambda: 1).get_concrete_function()
    with pytest.raises(pickle.PicklingError, match="a function"):
        pickle.dumps(ops.PartitionedCall(f=function))
    with pytest.raises(pickle.PicklingError, match="a control input"):
        pickle.dumps(ops.NoOp().add_control_input(ops.NoOp().build(scope=Scope())))


def test_builders_are_immutable_values():
    plain = ops.MatMul.new()
    first = plain.transpose_a(True).transpose_b(False)
    assert plain == ops.MatMul() != first
    assert {first} == {ops.MatMul(transpose_b=False, transpose_a=np.True_), copy.copy(first), copy.deepcopy(first)}
    assert first.transpose_a(None).transpose_b(None) == plain
    assert repr(first) == "ops.MatMul(transpose_a=True, transpose_b=False)"
    with pytest.raises(AttributeError):
        first.transpose_a = False


def test_attr_values_are_copied():
    axis = [0]
    builder = ops.Squeeze().axis(axis)
    axis[0] = 1
    assert builder(tf.ones([1, 1, 2])).shape == [1, 2]
    assert builder == ops.Squeeze().squeeze_dims((0,)) != ops.Squeeze().axis(axis)


@pytest.mark.parametrize(
    ("op", "attr", "value"),
    [
        ("AttrBool", "a", 1),
        ("AttrBoolList", "a", [True, 0]),
        ("Attr", "a", True),
        ("Attr", "a", 1.5),
        ("Attr", "a", 2**63),
        ("AttrMin", "a", 4),
        ("AttrListMin", "a", [1]),
        ("AttrFloat", "a", "1"),
        ("AttrEnum", "a", "pears"),
        ("AttrEnumList", "a", ["apples", "pears"]),
        ("StringListAttr", "a", "ab"),
        ("AttrShape", "a", [-2]),
        ("AttrShapeList", "a", [[1], "x"]),
        ("Cast", "DstT", 1.0),
        ("Const", "value", object()),
        ("FuncAttr", "f", 3),
    ],
)
def test_setters_refuse_at_once(op, attr, value):
    with pytest.raises(dynops.AttrError, match=rf"{op}: .*'{attr}'"):
        getattr(getattr(ops, op)(), attr)(value)


def test_none_unsets_an_attr_that_has_no_default():
    assert ops.Attr(a=1).a(None) == ops.Attr()
    with pytest.raises(dynops.AttrError, match=r"Attr: .*'a'"):
        ops.Attr().a(None)()
    with pytest.raises(dynops.AttrError, match=r"Attr: .*'a'"):
        raw_ops.Attr(a=None)


def test_a_cached_attr_value_does_not_let_an_equal_one_of_another_type_pass():
    x = tf.ones([2, 2])
    raw_ops.MatMul(a=x, b=x, transpose_a=True)
    with pytest.raises(dynops.AttrError):
        raw_ops.MatMul(a=x, b=x, transpose_a=1)
    assert [raw_ops.Pack(values=[x] * 3, axis=tf.constant(axis)).shape for axis in (0, 2)] == [[3, 2, 2], [2, 2, 3]]


def test_get_attr_is_the_same_eagerly_and_in_a_graph():
    calls = [
        (ops.AvgPool(ksize=[1] * 4, strides=[1] * 4, padding="SAME"), [tf.ones([1, 1, 1, 1])]),
        (ops.LeakyRelu(alpha=0.1), [1.0]),
        (ops.EnsureShape(shape=[None]), [[1]]),
        (ops.IdentityN(), [[1, "a"]]),
        (ops.Const(value=[1, 2], dtype=tf.int32), []),
    ]
    for builder, inputs in calls:
        eager, node = builder.build(*inputs), builder.build(*inputs, scope=Scope())
        assert (eager.type, eager.name, len(eager.inputs)) == (node.type, node.name, len(node.inputs))
        for attr in node.op_def.attr:
            assert eager.get_attr(attr.name) == node.get_attr(attr.name)
    with pytest.raises(AttributeError):
        eager.name = "other"


def test_tensor_attrs_run_in_every_mode(run):
    assert_same(run(lambda: ops.Const(value=tf.make_tensor_proto([1, 2]), dtype=tf.int32)()), np.int32([1, 2]))


def test_names_that_python_cannot_spell():
    assert getattr(ops, "None") is ops.None_
    assert getattr(ops, "Namespace>TestStringOutput") is ops.Namespace_TestStringOutput
    assert ops.DtypeWithDefaultOp().build_instance(in_=1).in_().index == 0
    assert_same(ops.Sum()([1, 2], axis=0), ops.Sum()([1, 2], reduction_indices=0))
    assert ops._Arg(T=tf.int32, index=0).build(scope=Scope()).type == "_Arg"


def test_an_inst_keeps_what_the_op_read():
    array, variable, items = aligned(100), tf.Variable(1.0), [tf.constant(1)]
    add, pack = ops.AddV2().build_instance(array, variable), ops.Pack().build_instance(items)
    same = ops.Identity()(array)
    array[:] = 5
    variable.assign(5.0)
    items.append(items[0])
    assert_same([add.x().tensor, same, add.y().tensor], [np.ones(100, np.float32)] * 2 + [np.float32(1)])
    assert len(pack.values()) == len(pack.op.inputs) == 1
    assert copy.copy(add).z() is add.z()
    assert repr(add) == "<AddV2Inst 'AddV2' (x: float32[100], y: float32[]) -> (z: float32[100])>"


def test_an_input_is_taken_for_a_tensor(run):
    def use():
        x = ops.AddV2().build_instance([1.0, 2.0], 1.0).x()
        doubled = tf.function(lambda value: value * 2)(x)
        return tf.add(x, 1.0), tf.constant(1.0) + x, tf.convert_to_tensor([x, x]), ops.Neg()(x), doubled, tf.size(x)

    want = [np.float32(v) for v in ([2, 3], [2, 3], [[1, 2], [1, 2]], [-1, -2], [2, 4])]
    assert_same(run(use), [*want, np.int32(2)])


def test_the_public_surface():
    child('import sys, dynops; from dynops import ops, raw_ops; assert "tensorflow" not in sys.modules', fresh=True)

    def program():
        import dynops

        assert all(getattr(dynops, name) is not None for name in dynops.__all__)
        for_ipython = {"load_ipython_extension", "unload_ipython_extension"}
        assert {name for name in vars(dynops) if not name.startswith("_")} == {*dynops.__all__, *for_ipython}

    child(program)


def test_a_tape_keeps_what_a_large_array_held():
    array, weight = aligned(1 << 18), tf.Variable(1.0)
    with tf.GradientTape() as tape:
        product = ops.Mul()(array, weight)
    array[:] = 5
    assert tape.gradient(product, weight) == len(array)
