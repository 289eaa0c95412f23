"""The eager call: what it leaves to the runtime is refused as if it had been checked, and a kernel runs once."""

import contextlib
import functools
import gc
import itertools
import random
import signal
import weakref

import numpy as np
import pytest
import tensorflow as tf
from helpers import aligned, assert_same, child, under_install
from samples import samples, tensor
from tensorflow.python.framework.op_callbacks import add_op_callback, remove_op_callback

import dynops
from dynops import ops, raw_ops
from dynops._core import _cache
from dynops._core.check import tokens
from dynops._core.schema import kernels

X, LARGE = tf.constant([[1.0, 2.0], [3.0, 4.0]]), 1 << 18


@contextlib.contextmanager
def watching(callback):
    def told(op, *rest, graph=None, **more):
        if graph is None:
            callback(tf.compat.as_str(op))

    add_op_callback(told)
    try:
        yield
    finally:
        remove_op_callback(told)


def outcome(call):
    try:
        return [(t.dtype, t.shape) for t in tf.nest.flatten(call()) if t is not None]
    except tf.errors.OpError as error:
        return type(error), str(error)


def test_a_wrong_dtype_reads_the_same_after_a_valid_call():
    rng, refused = random.Random(0), 0
    for sample in rng.sample([s for s in samples() if s.inputs], 200):
        valid, function = sample.tensors(), getattr(raw_ops, sample.op)
        flat = tf.nest.flatten(valid)
        at = rng.randrange(len(flat))
        # A string fits few ops, so no other kernel than the sample's is likely to run.
        flat[at] = tf.fill(flat[at].shape, 1.0 if flat[at].dtype == tf.string else "1")
        slip = tf.nest.pack_sequence_as(valid, flat)
        _cache.clear()
        first = outcome(lambda: function(**slip, **sample.attrs))  # noqa: B023
        outcome(lambda: function(**valid, **sample.attrs))  # noqa: B023
        assert outcome(lambda: function(**slip, **sample.attrs)) == first, sample  # noqa: B023
        refused += first[:1] == (dynops.DTypeError,)
    assert refused > 150


def test_a_value_of_another_dtype_than_its_variable_never_reaches_the_kernel():
    variable, assign, ran = tf.Variable(1.0), ops.AssignVariableOp(), []
    assign(variable, tf.constant(2.0))
    raw_ops.DestroyResourceOp(variable.handle)  # now the kernel would take any dtype
    with watching(ran.append), pytest.raises(dynops.DTypeError, match="as the variable 'resource' is"):
        assign(variable, tf.constant(3))
    assert ran == []


def test_a_caught_error_holds_no_tensor_until_the_next_collection():
    gc.disable()
    try:
        for other in (tf.ones(3), tf.ones([], tf.int32)):
            raw_ops.AddV2(x=X, y=X)
            tensor = X + 1
            reference = weakref.ref(tensor)
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                raw_ops.AddV2(x=tensor, y=other)
            del tensor
            assert reference() is None
    finally:
        gc.enable()


def test_dtypes_and_floats_that_were_not_looked_at_are_those_of_each_call():
    for dtype, alpha in ((tf.float32, 0.5), (tf.float64, 0.25), (tf.float16, -0.0)):
        x = tf.cast(-X, dtype)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            ours, theirs = (module.LeakyRelu(features=x, alpha=alpha) for module in (raw_ops, tf.raw_ops))
        assert_same([ours, tape.gradient(ours, x)], [theirs, tape.gradient(theirs, x)])
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"Inputs: 'x' {dtype.name}"):
            raw_ops.AddV2(x, tf.ones(3, dtype))


def test_a_list_of_floats_that_the_runtime_declines_is_converted_or_refused():
    for boundaries in ([1.5, 2.5], [2, 3], (np.float32(1), 4), [1.5], []):
        assert_same(*(module.Bucketize(input=X, boundaries=boundaries) for module in (raw_ops, tf.raw_ops)))
    with pytest.raises(dynops.AttrError, match="entry 1 of attr 'boundaries' must be a float"):
        raw_ops.Bucketize(input=X, boundaries=[1.0, "2"])
    raw_ops.FractionalMaxPool(tf.ones([1, 2, 2, 1]), [1.0] * 4)
    with pytest.raises(dynops.AttrError, match="at least 4 entries"):
        raw_ops.FractionalMaxPool(tf.ones([1, 2, 2, 1]), [1.0])


def test_new_floats_take_nothing_from_the_cache():
    raw_ops.LeakyRelu(X, alpha=0.5), raw_ops.Bucketize(X, [0.5])
    spent = _cache._spent
    raw_ops.LeakyRelu(X, alpha=0.75), raw_ops.Bucketize(X, [0.25] * 1000)
    assert _cache._spent == spent


CALLS = {
    "AddV2": lambda: raw_ops.AddV2(x=X, y=X),
    "Mul": lambda: ops.Mul()(X, 2.0),
    "Pack": lambda: ops.Pack().build_instance([X, X]),
    "Sum": lambda: raw_ops.Sum(X, [0]),
    "Bucketize": lambda: raw_ops.Bucketize(X, [1, 2]),
    "EnsureShape": lambda: raw_ops.EnsureShape(X, None),
    "Neg": lambda: raw_ops.Neg(aligned(LARGE)),
    "SparseReorder": lambda: ops.SparseReorder()(input=tf.SparseTensor([[0]], [1], [1])),
}


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize(
    "error", [TimeoutError(), KeyError(), TypeError(), ValueError(), tf.errors.InvalidArgumentError(None, None, "mine")]
)
def test_an_op_callbacks_error_arrives_as_it_was_raised_after_one_run(op, error):
    runs = []

    def fail(ran):
        if ran == op:
            runs.append(ran)
            raise error

    _cache.clear()
    for count in (1, 2):
        with watching(fail), pytest.raises(type(error)) as caught:
            CALLS[op]()
        assert caught.value is error and len(runs) == count
    assert getattr(error, "message", "mine") == "mine"


def test_a_kernel_that_fails_has_run_once():
    runs = []

    def fail():
        runs.append(1)
        raise ValueError("on purpose")

    function = tf.function(lambda x: tf.numpy_function(fail, [], tf.float32) + x).get_concrete_function(X)
    for count, call in enumerate([ops.StatefulPartitionedCall(f=function), ops.PartitionedCall(f=function)] * 2, 1):
        with pytest.raises(tf.errors.OpError, match="on purpose"):
            call([X])
        assert len(runs) == count


def test_the_error_of_a_signal_handler_arrives():
    def expire(*_):
        raise TimeoutError

    x, handler = tf.ones([500, 500]), signal.signal(signal.SIGVTALRM, expire)
    try:
        for _ in range(5):
            with pytest.raises(TimeoutError):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
                for _ in range(20_000):
                    raw_ops.Sin(x=x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def test_the_registry_of_kernels_is_asked_once_and_only_about_a_missing_kernel(monkeypatch):
    asked, of = [], kernels.of
    monkeypatch.setattr(kernels, "of", lambda op: asked.append(op) or of(op))
    for _ in range(3):
        with pytest.raises(tf.errors.InvalidArgumentError):
            raw_ops.GatherV2(X, 7, 0)
        with pytest.raises(tf.errors.NotFoundError):
            raw_ops.ReadFile("no such file")
        with pytest.raises(dynops.NoKernelError):
            raw_ops.MatMul(*[tf.ones([1, 1], tf.uint16)] * 2, transpose_b=True)
    assert asked == ["MatMul"]


class Column:
    def __init__(self, array):
        self.array = array

    def __array__(self, *args, **kwargs):
        return self.array


@pytest.mark.parametrize("op", ["InplaceAdd", "InplaceSub", "InplaceUpdate"])
@pytest.mark.parametrize("size", [64, LARGE])
@pytest.mark.parametrize("form", [np.asarray, np.ma.asarray, memoryview, Column])
def test_no_op_writes_into_the_callers_array(op, size, form):
    array = aligned(size)
    for call in (getattr(raw_ops, op), getattr(ops, op)()) * 2:
        assert call(form(array), [0], [5.0]).numpy()[0] in (6, -4, 5)
    assert array.min() == array.max() == 1


def test_no_sample_call_writes_into_an_array_or_returns_its_memory(monkeypatch):
    monkeypatch.setattr(tokens, "_LARGE", 1)  # so that every array may be borrowed
    written, made = [], 0

    def lent(array):
        if array.dtype.kind not in "biufc":
            return tensor(array)
        copy = np.ndarray(array.shape, array.dtype, aligned(array.nbytes // 4 + 1))
        copy[...] = array
        arrays.append((copy, array))
        return copy

    for sample in samples():
        arrays = []
        with contextlib.suppress(tf.errors.OpError):
            result = getattr(raw_ops, sample.op)(**tf.nest.map_structure(lent, sample.inputs), **sample.attrs)
            views = [
                np.asarray(memoryview(t)) for t in tf.nest.flatten(result) if t is not None and t.dtype.is_floating
            ]
            assert not any(np.shares_memory(view, copy) for view in views for copy, _ in arrays), sample
            made += 1
        written += [sample.op] * any(copy.tobytes() != array.tobytes() for copy, array in arrays)
    _cache.clear()
    assert written == [] and made > 700


@pytest.mark.parametrize(("op", "names"), [("Bitcast", ("input", "type")), ("Cast", ("x", "DstT"))])
def test_a_large_array_can_become_any_dtype(op, names):
    found = (*vars(tf.dtypes).values(), *vars(tf.dtypes.experimental).values())
    compared = 0
    for dtype in {value for value in found if type(value) is tf.DType} - {tf.string, tf.resource, tf.variant}:
        array = aligned(LARGE).view(np.uint8).reshape(-1, max(dtype.size, 1))
        want = outcome(functools.partial(getattr(tf.raw_ops, op), **dict(zip(names, (tf.constant(array), dtype)))))
        if type(want) is list:
            assert outcome(functools.partial(getattr(raw_ops, op), array, dtype)) == want, dtype
            compared += 1
    assert compared > 12


@pytest.mark.parametrize("declared", [None, tf.TensorShape(None)])
def test_a_variable_is_checked_by_the_shape_that_it_has_now(declared):
    variable, other = (tf.Variable(tf.zeros([3, 3]), shape=declared) for _ in range(2))
    updates = {
        "a row of the variable": lambda: raw_ops.ResourceScatterAdd(other.handle, [0], tf.ones([1, 3])),
        "the size of 'accum_update'": lambda: ops.ResourceApplyAdadelta()(
            variable, variable, other, 0.1, 0.1, 0.1, tf.zeros([3, 3])
        ),
    }
    for words, update in updates.items():
        raw_ops.AssignVariableOp(other.handle, tf.zeros([3, 3]))
        update()
        raw_ops.AssignVariableOp(other.handle, tf.zeros([3, 2]))
        with pytest.raises(dynops.ShapeError, match=words):
            update()


def test_under_install_a_variable_is_checked_by_the_shape_that_a_program_has_given_it():
    variable = tf.Variable(tf.zeros([3, 3]))
    with under_install():
        variable.assign(tf.ones([3, 3]))
        variable.scatter_add(tf.IndexedSlices(tf.ones([1, 3]), [0]))
        assert variable[0, 0] == 2
        tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.zeros([3, 2]))
        with pytest.raises(dynops.ShapeError, match="a row of the variable"):
            variable.scatter_add(tf.IndexedSlices(tf.ones([1, 3]), [0]))


def test_a_variable_that_a_requirement_reads_is_watched_and_fails_as_in_tensorflow():
    images = tf.Variable(tf.ones([1, 2, 2, 1]))
    for module in (tf.raw_ops, raw_ops, raw_ops):
        with tf.GradientTape() as tape:
            found = module.Conv2D(input=images, filter=tf.fill([1, 1, 1, 1], 3.0), strides=[1] * 4, padding="SAME")
        assert_same(tape.gradient(found, images), np.full([1, 2, 2, 1], 3, np.float32))
    images._handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=images.shape, shared_name="never_assigned")
    for module in (tf.raw_ops, raw_ops):
        with pytest.raises(tf.errors.FailedPreconditionError):
            module.Conv2D(input=images, filter=tf.ones([1, 1, 1, 1]), strides=[1] * 4, padding="SAME")


def test_a_tensor_is_checked_by_the_values_that_it_has_now():
    sizes, grad = tf.constant([2, 2, 2, 1]), tf.ones([2, 2, 2, 1])
    spread = ops.AvgPoolGrad(ksize=[1] * 4, strides=[1] * 4, padding="SAME")
    spread(sizes, grad)
    tf.raw_ops.InplaceUpdate(x=sizes, i=[0], v=[1])
    with pytest.raises(dynops.ShapeError):
        spread(sizes, grad)


def test_calls_go_on_in_a_new_context():
    def program():
        from tensorflow.python.eager import context

        from dynops import ops, raw_ops

        for _ in range(2):
            assert raw_ops.NoOp() is None and int(raw_ops.Neg(1)) == int(ops.Neg().build_instance([1]).y()[0]) == -1
            context._reset_context()

    child(program)


@pytest.mark.parametrize("op", ["Equal", "Mul", "PadV2"])
def test_a_python_float_fares_alike_after_a_call_with_another_dtype(op):
    def outcome(call, dtype, number, is_first):
        zeros = tf.bitcast(tf.zeros([1], tf.int8), dtype) if dtype.is_quantized else tf.zeros([1], dtype)
        given = (zeros, [[0, 1]], number) if op == "PadV2" else (number, zeros) if is_first else (zeros, number)
        try:
            result = call(*given)
        except dynops.Error as error:
            return str(error)
        return repr(result.op.outputs[0] if isinstance(result, dynops.Inst) else result)

    builder = getattr(ops, op)()
    names = "float32 float64 half bfloat16 complex64 int8 uint8 int32 int64 uint64 bool string qint8"
    for is_first, name, number in itertools.product((False, True), names.split(), (1.0, 0.1, -1e10)):
        case = tf.as_dtype(name), number, is_first
        assert outcome(builder, *case) == outcome(builder.build_instance, *case)
