"""What is refused, how it reads, and that nothing happens first."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same, cross_arguments, parser_call

import dynops
from dynops import ArityError, AttrError, DTypeError, Scope, ShapeError, ops, raw_ops

F32, F64, I32 = tf.ones([2, 2]), tf.ones([2, 2], tf.float64), tf.constant(1)


def parse(module, op, **changes):
    inputs, attrs = parser_call(op, 1)
    return getattr(module, op)(**inputs | attrs | changes)


SLIPS = [
    (lambda: ops.MatMul()(F32), ArityError, "MatMul: 'b' is missing"),
    (lambda: ops.MatMul()(F32, F32, F32), ArityError, "takes 2 arguments"),
    (lambda: ops.MatMul()(F32, F32, a=F32), ArityError, "'a' is given twice"),
    (lambda: ops.MatMul()(F32, F32, transpose_a=True), ArityError, r"\.transpose_a\(value\)"),
    (lambda: ops.MatMul(transpos_a=True), ArityError, "Did you mean 'transpose_a'"),
    (lambda: raw_ops.Sum(input=F32, axes=0), ArityError, "Did you mean 'axis'"),
    (lambda: ops.MatMul()(F32, F64), DTypeError, "'a' is float32 but 'b' is float64; both must have type T"),
    (lambda: ops.MatMul(T=tf.float64)(F32, F32), DTypeError, "must be float64, as attr 'T' is set"),
    (lambda: ops.Sqrt()(I32), DTypeError, "'x' is int32, but T must be"),
    (lambda: ops.Cast()(F32), AttrError, "'DstT'"),
    (lambda: ops.AddV2()(F32, "a"), DTypeError, "'y' holds a Python string"),
    (lambda: ops.AddV2()(I32, 2**40), DTypeError, "beyond 32 bits"),
    (lambda: ops.AddV2()(F32, None), DTypeError, "'y' must be a tensor"),
    (lambda: ops.AddV2()(I32, np.ones(2)), DTypeError, "'y' is float64"),
    (lambda: ops.Pack()(F32), ArityError, "'values' must be a list"),
    (lambda: ops.Pack(N=3)([F32, 1.0]), ArityError, "has 2 tensors but attr 'N' is 3"),
    (lambda: ops.ConcatV2()([F32], 0), ArityError, "at least 2"),
    (lambda: ops.NInPolymorphicTwice()([], []), DTypeError, "cannot be inferred"),
    (lambda: ops.TypeListTwice()([1], [1, 2]), ArityError, "'a' has 1 tensor but 'b' has 2"),
    (lambda: ops.TypeListTwice()([1, F32], [1, F64]), DTypeError, r"'a'\[1\] is float32 but 'b'\[1\] is float64"),
    (lambda: ops.TypeListRestrict()([F32]), DTypeError, "must be string or bool"),
    (lambda: ops.Unpack(num=10**12)(F32), AttrError, "the limit is 1,000,000"),
    (lambda: ops.SparseCrossHashed()(**cross_arguments(shapes=[[2, 2]])), ArityError, "2 tensors but 'shapes' has 1"),
    (lambda: raw_ops.SparseCrossHashed(**cross_arguments(values=[["a"]])), ArityError, "'values' has 1 tensor"),
    (lambda: raw_ops.SparseCrossHashed(**cross_arguments(num_buckets=[1, 2])), ShapeError, "'num_buckets' has 2"),
    (lambda: parse(raw_ops, "ParseSequenceExample", Ncontext_sparse=2), AttrError, "is 2 but .* has 1 entry"),
    (
        lambda: parse(raw_ops, "ParseSequenceExampleV2", context_dense_shapes=[]),
        ArityError,
        "1 tensor but .* 0 entries",
    ),
    (
        lambda: parse(raw_ops, "ParseSequenceExampleV2", context_sparse_keys=["a", "b"]),
        ArityError,
        "'context_sparse_keys' has 2 elements but 'context_sparse_types' has 1 entry",
    ),
    (
        lambda: raw_ops.ParseSingleExample("", [], 1, ["a"], [], [], []),
        AttrError,
        "'num_sparse' is 1 but 'sparse_types' has 0 entries",
    ),
    (lambda: ops.Pack()([F32] * 10_000 + [F64]), DTypeError, r"'values'\[10000\] is float64"),
]


@pytest.mark.parametrize(("slip", "kind", "pattern"), SLIPS, ids=[slip[2] for slip in SLIPS])
def test_a_slip_reads_the_same_eagerly_and_traced(slip, kind, pattern):
    with pytest.raises(kind, match=pattern) as eager:
        slip()
    with pytest.raises(kind) as traced:
        tf.function(slip)()
    error = eager.value
    assert str(traced.value) == str(error) and len(str(error)) < 600
    assert all(
        isinstance(error, base) for base in (dynops.Error, TypeError, ValueError, tf.errors.InvalidArgumentError)
    )
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), str(restored)) == (kind, str(error))


@pytest.mark.parametrize(
    ("inputs", "kind"),
    [
        (([[1.0]], "text"), DTypeError),
        (([[1.0]], [[1.0], [1.0, 2.0]]), ShapeError),
        (([[1.0]], [[1.0], [2.0]]), ShapeError),
        ((F32, [F32, 1.0]), ShapeError),
        ((F32, tf.ones([300, 2])), ShapeError),
        ((F32, F64), DTypeError),
    ],
)
@pytest.mark.parametrize("graph", [tf.Graph, lambda: tf.__internal__.FuncGraph("f")])
def test_a_refused_call_leaves_the_graph_as_it_was(inputs, kind, graph):
    scope = Scope(graph())
    with pytest.raises(kind, match="MatMul"):
        ops.MatMul()(*inputs, scope=scope)
    assert scope.graph.get_operations() == []
    assert ops.MatMul().build(F32, F32, scope=scope).name == "MatMul"


def test_a_kernel_error_keeps_its_class():
    with pytest.raises(tf.errors.InvalidArgumentError) as shapes:
        ops.MatMul()(tf.ones([1, 2]), tf.ones([1, 2]))
    with pytest.raises(tf.errors.NotFoundError) as absent:
        ops.ReadFile()("no such file")
    assert not isinstance(shapes.value, dynops.Error) and not isinstance(absent.value, dynops.Error)


def test_builders_derive_counts_and_split_types(run):
    inputs, attrs = parser_call("ParseSequenceExampleV2", 3)
    want = tf.raw_ops.ParseSequenceExampleV2(**inputs, **attrs)
    few = {name: value for name, value in attrs.items() if name[0] != "N" and "split" not in name}
    inputs["context_dense_defaults"] = [0, 0, 0]
    assert_same(run(lambda: ops.ParseSequenceExampleV2(**few)(**inputs)), want)
    with pytest.raises(AttrError, match="Ncontext_sparse"):
        raw_ops.ParseSequenceExampleV2(**parser_call("ParseSequenceExampleV2", 3)[0], **few)


def test_python_values_take_a_dtype_that_the_op_allows(run):
    got = run(lambda: (ops.Sqrt()(4), ops.AddV2()(1, 2.5), ops.AddV2()(1, F64), ops.AddV2(T=tf.int8)(1, 2)))
    assert_same(got, (np.float32(2), np.float32(3.5), np.full((2, 2), 2.0), np.int8(3)))


U8 = tf.ones([1, 1], tf.uint8)
ADAM = dict.fromkeys(["var", "m", "v", "beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon", "grad"], 1.0)


@pytest.mark.parametrize(
    ("op", "arguments", "advice"),
    [
        ("MatMul", {"a": U8, "b": U8}, "T=uint8. On CPU, T can be float32, float64"),
        ("ApplyAdam", ADAM, "Use ResourceApplyAdam"),
        ("Assign", {"ref": F32, "value": F32}, "Use AssignVariableOp"),
        ("TensorArraySize", {"handle": "a", "flow_in": 0.0}, "Use TensorArraySizeV3"),
        ("QueueSize", {"handle": "a"}, "Use QueueSizeV2"),
        ("BatchMatrixInverse", {"input": F32}, "Use MatrixInverse"),
        ("TopK", {"input": F32, "k": 1}, "Use TopKV2"),
        ("TPUOrdinalSelector", {}, "has no CPU kernel"),
    ],
)
def test_what_cannot_run_says_what_can_and_keeps_its_class(op, arguments, advice):
    with pytest.raises((tf.errors.OpError, RuntimeError)) as theirs:
        getattr(tf.raw_ops, op)(**arguments)
    with pytest.raises(dynops.NoKernelError, match=advice) as ours:
        getattr(raw_ops, op)(**arguments)
    assert isinstance(ours.value, type(theirs.value)) and len(str(ours.value)) < 600
    assert str(pickle.loads(pickle.dumps(ours.value))) == str(ours.value)


def test_an_op_without_a_kernel_can_be_added_to_a_graph():
    assert ops.MatMul().build(U8, U8, scope=Scope()).type == "MatMul"
    compiled = tf.function(lambda x: ops.SegmentSumV2()(x, [0, 0], 1), jit_compile=True)
    assert_same(compiled(F32), np.float32([[2, 2]]))
    with pytest.raises(NotImplementedError, match="MatrixInverse"):
        ops.BatchMatrixInverse()(F32, scope=Scope())


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("Multiply", "Mul"),
        ("Subtract", "Sub"),
        ("sparse_cross_hashed", "SparseCrossHashed"),
        ("Matmul", "MatMul"),
        ("reduce_sum", "Sum"),
        ("MatmulInst", "MatMulInst"),
        ("MultiplyInst", "MulInst"),
    ],
)
def test_unknown_ops_get_suggestions(name, meant):
    with pytest.raises(dynops.UnknownOpError, match=f"Did you mean.* '{meant}'"):
        getattr(ops, name)
    assert not hasattr(raw_ops, name)


def test_misspelt_members_get_suggestions():
    with pytest.raises(dynops.Error, match="Did you mean 'transpose_a'"):
        ops.MatMul().transposeA(True)
    with pytest.raises(AttributeError, match="Did you mean 'product'"):
        ops.MatMul().build_instance(F32, F32).produkt()


def test_an_op_that_only_xla_has_says_so():
    with pytest.raises(dynops.NoKernelError, match=r"tf.function\(jit_compile=True\)"):
        ops.XlaSetBound()(1, 2)
