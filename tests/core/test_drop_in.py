"""Whatever runs on tf.raw_ops runs the same on dynops.raw_ops: in any form, context and mode."""

import array
import collections
import os
import pickle
import random

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same, child, thorough
from samples import Sample, samples

import dynops
from dynops import ops, raw_ops
from dynops._repairs import rules


class Convertible:
    def __init__(self, value):
        self.value = value

    def __tf_tensor__(self, dtype=None, name=None):
        return tf.convert_to_tensor(self.value, dtype, name=name)


class Registered:
    def __init__(self, value):
        self.value = value


class Column:
    """As a pandas Series is."""

    def __init__(self, value):
        self.value = value

    def __array__(self, *args, **kwargs):
        return self.value


tf.register_tensor_conversion_function(Registered, lambda held, dtype, name, as_ref: tf.constant(held.value, dtype))


def _variable(value):
    with tf.init_scope():
        variable = tf.Variable(value)
    return variable


# Each takes an array. Where one does not fit the array, the draw falls back on a tensor.
FORMS = {
    "tensor": tf.constant,
    "variable": _variable,
    "array": lambda a: a,
    "python": lambda a: a.tolist(),
    "tuple": lambda a: tuple(a.tolist()),
    "wide array": lambda a: a.astype({"f": "float64", "i": "int64"}[a.dtype.kind]),
    "numpy items": lambda a: list(a) if a.ndim else a[()],
    "objects": lambda a: a.astype(object),
    "fortran": lambda a: np.asarray(a, order="F"),
    "packed": lambda a: [tf.constant(a[0]), *a[1:].tolist()],
    "deque": lambda a: collections.deque(a.tolist()),
    "array.array": lambda a: array.array({"f": "f", "i": "i"}[a.dtype.kind], a.tolist()),
    "range": lambda a: range(a[0], a[0] + len(a)) if np.all(np.diff(a) == 1) else a,
    "shape": lambda a: tf.TensorShape(a.tolist()) if a.ndim else tf.compat.v1.Dimension(a.item()),
    "convertible": Convertible,
    "registered": Registered,
    "column": Column,
}


def formed(value, names):
    if isinstance(value, list):
        return [formed(item, names) for item in value]
    try:
        return FORMS[next(names)](value)
    except (TypeError, ValueError, KeyError, IndexError):
        return tf.constant(value)


def _taped(call):
    with tf.GradientTape():
        return call()


def _in_cond(call):
    return tf.function(lambda flag: tf.cond(flag, call, call), autograph=False)(tf.constant(True))


def _in_loop(call):
    def looped():
        first = call()
        shapes = [tf.TensorShape([]), *[tf.TensorShape(None)] * len(first)]
        return tf.while_loop(lambda i, *_: i < 1, lambda i, *_: [i + 1, *call()], [0, *first], shapes)[1:]

    return tf.function(looped, autograph=False)()


def _in_session(call):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fetches = call()
        session.run(tf.compat.v1.global_variables_initializer())
        return session.run(fetches)


CONTEXTS = {
    "eager": lambda call: call(),
    "tape": _taped,
    "function": lambda call: tf.function(call, autograph=False)(),
    "cond": _in_cond,
    "while": _in_loop,
    "session": _in_session,
}


def usable(call):
    """Deterministic, with outputs, and made of arrays of ordinary dtypes."""
    spec, values = dynops.describe(call.op), tf.nest.flatten(list(call.inputs.values()))
    # Some leave outputs unwritten, and a wrong dtype makes others abort.
    is_steady = not any(
        word in call.op for word in ("BatchNorm", "uantiz", "Debug", "Svd", "Eig", "Fake", "Sdca", "ImageSummary")
    )
    return values and spec.outputs and not spec.stateful and is_steady and "Tensor" not in call.op[:6]


def outcome(module, call, context, forms):
    kept = []

    def invoke():
        if not kept or context != "function":
            names = iter(forms)
            kept.append({name: formed(value, names) for name, value in call.inputs.items()})
        outputs = tf.nest.flatten(getattr(module, call.op)(**kept[-1], **call.attrs))
        return [tf.shape(output) if output.dtype == tf.variant else output for output in outputs]

    try:
        return CONTEXTS[context](invoke)
    except (TypeError, ValueError, OverflowError, NotImplementedError, tf.errors.OpError) as error:
        return error


def exit_if_refused(call, context, forms):
    os._exit(isinstance(outcome(tf.raw_ops, call, context, forms), Exception))


def runs_on_tensorflow(call, context, forms):
    """Asked in a child process, since TensorFlow may die of a call that a requirement refuses."""

    def program():
        import pickle
        import sys

        from core.test_drop_in import exit_if_refused

        exit_if_refused(*pickle.loads(bytes.fromhex(sys.argv[1])))

    try:
        child(program, pickle.dumps((call, context, forms)).hex())
    except AssertionError:
        return False
    return True


def test_that_child_tells_what_tensorflow_runs():
    sound = Sample("AddV2", {"x": np.ones(2), "y": np.ones(2)}, {})
    assert runs_on_tensorflow(sound, "eager", ["tensor"] * 2)
    assert not runs_on_tensorflow(sound._replace(inputs={"x": np.ones(2), "y": np.ones(3)}), "eager", ["tensor"] * 2)


# A longer search: DRAWS=10000 pytest tests/core/test_drop_in.py -k drawn
@pytest.mark.parametrize("seed", [0, 1, *map(thorough, range(2, 8))])
def test_drawn_ops_forms_and_contexts(seed):
    rng, compared, differences = random.Random(seed), 0, []
    draws = int(os.environ.get("DRAWS", 150))  # for each seed
    while compared < draws:
        call = rng.choice(samples())
        if not usable(call):
            continue
        context = rng.choices(list(CONTEXTS), [8, 2, 3, 1, 1, 2])[0]
        choices = [form for form in FORMS if form != "variable" or context in ("eager", "tape", "session")]
        forms = [rng.choice(choices) if rng.random() < 0.6 else "tensor" for _ in tf.nest.flatten(call.inputs)]
        got = outcome(raw_ops, call, context, forms)
        if isinstance(got, dynops.Error) and any(r.why in str(got) for r in rules.of(call.op).requirements):
            if runs_on_tensorflow(call, context, forms):
                differences.append(f"{call.op} {context} {forms}: only dynops refuses: {got}")
            continue
        want = outcome(tf.raw_ops, call, context, forms)
        compared += 1
        try:
            if isinstance(want, Exception):
                # dynops converts a few values that TensorFlow does not: in a graph, for one, it lets a later
                # tensor decide the dtype of an earlier number. A fallback takes further dtypes. Whatever else fails
                # there must fail here.
                converts_more = isinstance(want, TypeError | ValueError) and set(forms) != {"tensor"}
                lacks_kernel = isinstance(want, tf.errors.NotFoundError) and rules.of(call.op).fallback
                assert isinstance(got, Exception) or converts_more or lacks_kernel, want
            else:
                assert not isinstance(got, Exception), got
                assert_same(got, want)
        except AssertionError as error:
            differences.append(f"{call.op} {context} {forms}: {str(error)[:200]!r}")
    assert differences == [], "\n".join(differences)


RARE = [
    2**63,
    -(2**63),
    2**64 - 1,
    10**30,
    [2**63, 1],
    range(0),
    1 + 2j,
    np.matrix([[1.0]]),
    np.str_("a"),
    bytearray(2),
]
RARE += [collections.deque([1.5]), np.array([1, 2], object), np.array([[1.5]], object), [np.float16(1), 2], [True, 1]]


@pytest.mark.parametrize("context", ["eager", "function", "session"])
@pytest.mark.parametrize("other", [None, "float32", "uint64", "complex128"])
def test_rare_values(context, other):
    def result(module, value):
        def call():
            return [module.Identity(input=value) if other is None else module.AddV2(x=tf.ones([], other), y=value)]

        try:
            return CONTEXTS[context](call)
        except (TypeError, ValueError, OverflowError, tf.errors.OpError):
            return None

    fatal = (-(2**63), 10**30) if other == "uint64" else ()  # to tf.raw_ops; test_crashes.py has these
    values = [value for value in RARE if type(value) is not int or value not in fatal]
    wanted = [(value, want) for value in values * 2 if (want := result(tf.raw_ops, value)) is not None]
    assert wanted
    for value, want in wanted:
        got = result(raw_ops, value)
        assert got is not None, value
        assert_same(got, want)


def test_one_iterable_for_a_type_list_and_a_name_in_bytes(run):
    assert run(lambda: raw_ops.Neg(x=1.0, name=b"minus")) == -1
    with tf.Graph().as_default():
        assert raw_ops.Neg(x=1.0, name=b"minus").op.name == "minus"
    for defaults in (np.zeros([2, 0], np.int32), tf.zeros([2, 1]), collections.deque([[1], ["a"]])):
        assert_same(*(m.DecodeCSV(records=["1,2"], record_defaults=defaults) for m in (raw_ops, tf.raw_ops)))


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("RandomUniform", {"shape": [3], "dtype": tf.float32}),
        ("RandomStandardNormal", {"shape": tf.constant([3]), "dtype": tf.float32}),
        ("Multinomial", {"logits": [[0.0] * 9], "num_samples": 9}),
        ("RandomShuffle", {"value": np.arange(9)}),
    ],
)
def test_a_seeded_stream_is_shared_by_every_path(op, arguments):
    def theirs():
        return getattr(tf.raw_ops, op)(**arguments, seed=7)

    def ours():
        return getattr(raw_ops, op)(**arguments, seed=7)

    def built():
        attrs = {"dtype": arguments["dtype"]} if "dtype" in arguments else {}
        inputs = {name: value for name, value in arguments.items() if name not in attrs}
        return getattr(ops, op)(seed=7, **attrs).build_instance(**inputs).op.outputs[0]

    def stream(*calls):
        tf.random.set_seed(1)  # drops the cached kernels
        return [call() for call in calls]

    want = stream(*[theirs] * 6)
    assert_same(stream(ours, lambda: _taped(ours), theirs, built, lambda: _taped(built), ours), want)


def test_shape_functions_see_handle_data_and_folded_constants():
    variable = tf.Variable([[1.0, 2.0], [3.0, 4.0]])

    @tf.function(autograph=False)
    def calls():
        raw_ops.ResourceScatterNdAdd(ref=variable.handle, indices=[[0]], updates=[[1.0, 1.0]])
        matrix = raw_ops.DenseToCSRSparseMatrix(dense_input=tf.eye(2), indices=tf.constant([[0, 0], [1, 1]], tf.int64))
        product = raw_ops.SparseMatrixMatMul(a=matrix, b=[[1.0], [2.0]])
        return product, raw_ops.ResourceGatherNd(resource=variable.handle, indices=[[0]], dtype=tf.float32)

    assert_same(calls(), [np.float32([[1], [2]]), np.float32([[2, 3]])])
    with tf.__internal__.FuncGraph("f").as_default() as graph:
        handle = tf.identity(variable.handle)
        count = len(graph.get_operations())
        with pytest.raises(dynops.ShapeError):
            raw_ops.ResourceScatterNdAdd(ref=handle, indices=[[0]], updates=[[1.0, 1.0, 1.0]])
        assert len(graph.get_operations()) == count


def test_what_tensorflow_ignores_only_builders_refuse():
    splits = tf.constant([0, 1, 3], tf.int64)
    inputs = {
        "shape": splits[:2] * 0 - 1,
        "values": [1, 2, 3],
        "default_value": 0,
        "row_partition_tensors": [splits] * 2,
    }
    assert_same(*(m.RaggedTensorToTensor(**inputs, row_partition_types=["ROW_SPLITS"]) for m in (raw_ops, tf.raw_ops)))
    with pytest.raises(dynops.ArityError):
        ops.RaggedTensorToTensor(row_partition_types=["ROW_SPLITS"])(**inputs)
    spare = {"feature_list_dense_shapes": [[1]], "debug_name": ""}
    assert raw_ops.ParseSingleSequenceExample("", [], [], [], [], [], [], **spare).feature_list_dense_values == []


@pytest.mark.parametrize(
    "mode",
    [
        "tf.compat.v1.disable_v2_behavior()",
        "tf.experimental.numpy.experimental_enable_numpy_behavior(dtype_conversion_mode='all')",
        "tf.experimental.numpy.experimental_enable_numpy_behavior(dtype_conversion_mode='safe')",
    ],
)
@pytest.mark.parametrize("fallbacks", ["one", thorough("all")])
def test_calls_and_fallbacks_in_another_mode(mode, fallbacks):
    def program():
        import sys

        import tensorflow as tf

        exec(sys.argv[1])  # the mode, which must come before all else
        from oplib.boosted_trees.scenario import assert_all_ops_work

        from dynops import ops, raw_ops

        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            assert session.run(raw_ops.AddV2(x=tf.ones([2]), y=1)).tolist() == [2, 2]
            sizes = tf.compat.v1.placeholder(tf.int32, [None])
            spread = ops.AvgPoolGrad(ksize=[1] * 4, strides=[1] * 4, padding="SAME")(sizes, tf.ones([1] * 4))
            assert session.run(spread, {sizes: [1] * 4}).size == 1
            assert session.run(raw_ops.BoostedTreesBucketize([[0.5, 1.5]], [[1.0, 2.0]]))[0].tolist() == [0, 1]
            if sys.argv[2] == "all":
                assert_all_ops_work(session.run)

    child(program, mode, fallbacks)
