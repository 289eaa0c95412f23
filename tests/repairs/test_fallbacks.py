"""The fallback mechanism. The ops are among TensorFlow's test ops that have no kernel; each serves one test."""

import threading

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same, child
from tensorflow.python.framework.op_callbacks import add_op_callback, remove_op_callback

import dynops
from dynops import Scope, ops, raw_ops

traces = []


@dynops.fallback("RiscAdd")
def risc_add(x, y, T):
    traces.append((x.shape.as_list(), T))
    return x + 2 * y


def test_it_runs_in_every_mode_after_the_same_checks(run):
    assert_same(run(lambda: ops.RiscAdd()([1.0], [2.0])), np.float32([5]))
    with pytest.raises(dynops.DTypeError):
        run(lambda: ops.RiscAdd()(tf.ones(1), tf.ones(1, tf.float64)))


def test_it_is_traced_once_for_each_signature():
    traces.clear()
    for size in (1, 2, 3):
        x = tf.ones([size, 1], tf.float64)
        raw_ops.RiscAdd(x, x)
        ops.RiscAdd()(x, x.numpy(), scope=Scope())
    assert traces == [([None, None], tf.float64)]


def test_in_a_graph_it_is_one_call_node():
    scope = Scope()
    x, first = ops.Placeholder(dtype=tf.float32, shape=[3])(scope=scope), ops.NoOp().build(scope=scope)
    inst = ops.RiscAdd().add_control_input(first).build_instance(x, x, scope=scope, name="sum")
    assert scope.graph.get_operations() == [x.op, first, inst.op]
    assert (inst.op.type, inst.op.name, inst.op.control_inputs) == ("PartitionedCall", "sum", [first])
    assert inst.y().tensor is x and inst.z() is inst.op.outputs[0] and inst.z().shape == [3]


def test_gradients():
    x = tf.constant([1.0])

    def taped(function):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function()
        return tape.gradient(y, x)

    def call():
        return ops.RiscAdd().build_instance(x, x).z()

    for gradient in (taped(call), taped(tf.function(call)), tf.function(lambda: taped(call))()):
        assert_same(gradient, np.float32([3]))


def test_mistakes_in_registering():
    with pytest.raises(dynops.UnknownOpError, match="RiscAdd"):
        dynops.fallback("RiskAdd")
    with pytest.raises(dynops.ArityError, match=r"takes the inputs \(x, y\)"):
        dynops.fallback("RiscMul")(lambda x: x)
    with pytest.raises(dynops.Error, match="an op's name"):
        dynops.fallback(risc_add)


@pytest.mark.parametrize(
    ("op", "function", "pattern"),
    [
        ("RiscAbs", lambda x: tf.cast(x, tf.int32), "returned int32 for 'y', which must be a tensor of float32"),
        ("RiscCeil", lambda x: (x, x), "must be a tensor"),
        ("RiscCos", lambda x: ops.RiscCos()(x), "calls the op again"),
    ],
)
def test_bad_fallbacks_are_refused(op, function, pattern):
    dynops.fallback(op)(function)
    with pytest.raises(dynops.Error, match=pattern):
        getattr(ops, op)()(1.0)


def test_it_is_chosen_only_where_no_kernel_exists():
    def program():
        import pytest
        import tensorflow as tf

        import dynops
        from dynops import Scope, ops

        small, matmul = tf.constant([[2, 3]], tf.uint8), ops.MatMul(transpose_b=True)
        with pytest.raises(dynops.NoKernelError):
            matmul(small, small)

        @dynops.fallback("MatMul")
        def widened(a, b, transpose_a, transpose_b, T):
            return tf.cast(tf.matmul(tf.cast(a, tf.int32), tf.cast(b, tf.int32), transpose_a, transpose_b), T)

        assert matmul(small, small).numpy().tolist() == [[13]]
        assert matmul.build([[1.0]], [[1.0]], scope=Scope()).type == "MatMul"

    child(program)


def test_what_a_fallback_closes_over():
    scale, offset = tf.Variable(3.0), tf.constant(1.0)
    dynops.fallback("RiscExp")(lambda x: x * scale)
    dynops.fallback("RiscLog")(lambda x: x + offset)

    def step():
        return raw_ops.RiscExp(2.0)

    for call in (step, *[tf.function(step)] * 2):
        with tf.GradientTape() as tape:
            y = call()
        assert tape.gradient(y, scale) == 2
    scope = Scope()
    assert tf.compat.v1.Session(graph=scope.graph).run(ops.RiscLog()(2.0, scope=scope)) == 3
    count = len(scope.graph.get_operations())
    with pytest.raises(dynops.Error, match="eager variable"):
        ops.RiscExp()(2.0, scope=scope)
    assert len(scope.graph.get_operations()) == count


def test_a_first_call_in_a_thread_that_outlives_the_main_one():
    def program():
        import threading

        from dynops import raw_ops

        def work(bucketize=raw_ops.BoostedTreesBucketize):
            threading.main_thread().join()
            print(int(bucketize([[1.5]], [[1.0, 2.0]])[0][0]))

        threading.Thread(target=work).start()

    assert child(program) == "1\n"


def test_any_fallback_can_be_replaced():
    def program():
        import tensorflow as tf

        import dynops

        for number in (7, 8):
            dynops.fallback("BoostedTreesBucketize")(lambda values, boundaries, n=number: [tf.constant([n])])
            assert dynops.ops.BoostedTreesBucketize()([[0.5]], [[1.0]])[0] == [number]
        dynops.fallback("IsBoostedTreesEnsembleInitialized")(lambda handle: tf.constant(True))
        assert dynops.ops.IsBoostedTreesEnsembleInitialized()(dynops.ops.BoostedTreesEnsembleResourceHandleOp()())

    child(program)


def test_a_builder_with_a_tensor_attr_is_traced_once(monkeypatch):
    from dynops._repairs import traces

    jobs, trace = [], traces._trace
    monkeypatch.setattr(traces, "_trace", lambda job: jobs.append(job) or trace(job))
    const = ops.Const(value=[1, 2])
    assert [const().numpy().tolist() for _ in range(3)] == [[1, 2]] * 3 and len(jobs) == 1


def test_it_is_traced_in_the_callers_thread_but_outside_the_callers_scopes():
    local, seen = threading.local(), []
    local.scale = 2.0

    @dynops.fallback("RiscSign")
    def scaled(x):
        seen.append(
            (threading.current_thread(), tf.distribute.has_strategy(), tf.__internal__.get_enclosing_xla_context())
        )
        return x * local.scale

    def callback(op, inputs, attrs, outputs, op_name=None, graph=None):
        return [-outputs[0]] if graph is not None and op == "Mul" else None

    with tf.device("/CPU:0"), tf.distribute.OneDeviceStrategy("/CPU:0").scope(), tf.name_scope("caller"):
        add_op_callback(callback)
        try:
            function = tf.function(raw_ops.RiscSign, jit_compile=True).get_concrete_function(tf.TensorSpec([]))
        finally:
            remove_op_callback(callback)
    assert seen == [(threading.current_thread(), False, None)]
    assert float(raw_ops.RiscSign(3.0)) == 6 and len(seen) == 1
    (body,) = function.graph.as_graph_def().library.function
    assert {(node.device, "caller" in node.name) for node in body.node_def} == {("", False)}


def test_it_may_import_from_the_module_that_is_calling_it(tmp_path):
    (tmp_path / "sums").mkdir()
    (tmp_path / "sums" / "parts.py").write_text("def subtract(x, y):\n    return x - y\n")
    (tmp_path / "sums" / "__init__.py").write_text(
        "import dynops\n"
        "dynops.fallback('RiscSub')(lambda x, y: __import__('sums.parts').parts.subtract(x, y))\n"
        "print(float(dynops.ops.RiscSub()(5.0, 3.0)))\n"
    )
    assert child("import sys; sys.path.append(sys.argv[1]); import sums", tmp_path) == "2.0\n"


def test_a_gradient_leaves_it_fit_for_every_kind_of_graph(tmp_path):
    def program():
        import sys

        import tensorflow as tf

        import dynops

        dynops.fallback("RiscMul")(lambda x, y: tf.sin(x) * y)
        dynops.fallback("RiscMax")(lambda x, y: tf.cond(tf.reduce_sum(x) > 0, lambda: tf.sin(x) * y, lambda: -y))
        x = tf.constant([3.0])
        for op in (dynops.raw_ops.RiscMul, dynops.raw_ops.RiscMax):

            def call(x):
                return op(x, x)  # noqa: B023  (a saved function can have no such default)

            def gradient(function):
                with tf.GradientTape() as tape:
                    tape.watch(x)
                    y = function(x)
                return tape.gradient(y, x)

            def same(got, want=None):
                tf.debugging.assert_near(got, tf.sin(x) * x if want is None else want, atol=1e-5)

            for function in (call, tf.function(call)):
                same(gradient(function), tf.cos(x) * x + tf.sin(x))
            same(tf.function(call, jit_compile=True)(x))
            same(tf.vectorized_map(call, tf.stack([x, x]))[1])
            module = tf.Module()
            module.call = tf.function(call, input_signature=[tf.TensorSpec([None])])
            tf.saved_model.save(module, sys.argv[1])
            loaded = tf.saved_model.load(sys.argv[1])
            same(loaded.call(x))
            same(gradient(loaded.call), tf.cos(x) * x + tf.sin(x))

    child(program, tmp_path)


def test_without_a_gradient_it_runs_under_a_tape_as_a_kernel_would():
    x = tf.constant([[1.0], [2.0]])

    def taped():
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            summed, other = raw_ops.BoostedTreesAggregateStats([0, 0], x, x, [[0], [0]], 1, 1), 2 * x
        with pytest.raises(LookupError, match="BoostedTreesAggregateStats"):
            tape.gradient(summed, x)
        return summed[0, 0, 0], tape.gradient(other, x)

    for call in (taped, taped, tf.function(taped, autograph=False)):
        assert_same(call(), [np.float32([3, 3]), np.float32([[2], [2]])])
