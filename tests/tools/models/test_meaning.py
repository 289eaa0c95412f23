"""An upgrade keeps a model's results, variables and collections, or it refuses.

Each test draws a small healthy model, gives it one kind of fault, and runs the healthy one beside the upgraded copy.
"""

import contextlib
import itertools

import numpy as np
import pytest
import tensorflow as tf
from helpers import command, draws, thorough
from hypothesis import example, given
from hypothesis import strategies as st
from tensorflow.python.tools import optimize_for_inference_lib
from tools.models.making import v1

from dynops import ModelError, check_model, upgrade_model

X = np.float32([5, 7])
COUNTS = pytest.mark.parametrize("count", [12, thorough(120)])


@contextlib.contextmanager
def old_graph():
    """With variables on refs, and loops and branches of Switch and Merge."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, v1.variable_scope("", use_resource=False):
            yield graph
    finally:
        v1.enable_control_flow_v2()


@pytest.fixture
def upgraded(tmp_path):
    """From a GraphDef or a MetaGraphDef to that of its copy; or to None, if `check` foretold the refusal."""
    numbers = itertools.count()

    def upgrade(proto, **options):
        suffix = ".pb" if isinstance(proto, v1.GraphDef) else ".meta"
        old, new = (tmp_path / f"{next(numbers)}{suffix}" for _ in range(2))
        old.write_bytes(proto.SerializeToString())
        cut = {name: options[name] for name in ("inputs", "outputs") if name in options}
        if not all(problem.repairable for problem in check_model(old, **cut).problems):
            with pytest.raises(ModelError, match="cannot repair"):
                upgrade_model(old, new, **options)
            return None
        upgrade.result = upgrade_model(old, new, **options)
        assert check_model(new).ok
        return type(proto).FromString(new.read_bytes())

    return upgrade


def result_of(graph_def, feeds=None):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        return session.run("y:0", feeds or {"x:0": X})


WRITES = {
    "assign": lambda variable, value: v1.assign(variable, value + 1),
    "add": v1.assign_add,
    "scatter": lambda variable, value: v1.scatter_sub(variable, [1], value[:1]),
}
STEPS = st.tuples(
    st.sampled_from([*WRITES, "read", "read"]),
    st.sampled_from(["first", "first", "second", "last write"]),
    st.sampled_from(["plain", "plain", "plain", "branch", "loop"]),
    st.booleans(),
)


def run_steps(x, steps):
    """Each step waits for the one before it, so the result is no matter of chance."""
    targets = {name: v1.get_variable(name, initializer=[1.0, 2.0 + len(name)]) for name in ("first", "second")}
    targets["last write"], total = targets["first"], x
    for action, target, place, counts in steps:

        def step(value, action=action, variable=targets[target], place=place):
            result = (
                tf.identity(variable._ref() if hasattr(variable, "_ref") else variable)
                if action == "read"
                else WRITES[action](variable, value)
            )
            if action != "read" and place == "plain":
                targets["last write"] = result
            return result * 2

        with tf.control_dependencies([total]):
            if place == "loop":
                value = tf.while_loop(
                    lambda i, _: i < 2, lambda i, y: (i + 1, step(y)), (0, total), parallel_iterations=1
                )[1]
            else:
                value = step(total) if place == "plain" else tf.cond(x[0] > 0, lambda: step(total), lambda: x)  # noqa: B023
        with tf.control_dependencies([value]):
            total = total + value if counts else total + 1
    return tf.identity(total, "y")


@COUNTS
def test_frozen_writes(count, upgraded):
    outcomes = []

    @draws(count)
    @given(st.lists(STEPS, min_size=1, max_size=3))
    @example([("assign", "first", "plain", False), ("read", "first", "plain", True)])
    @example([("add", "first", "loop", True)])
    def keeps(steps):
        with old_graph() as graph, v1.Session() as session:
            run_steps(v1.placeholder(tf.float32, [2], "x"), steps)
            session.run(v1.global_variables_initializer())
            frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
            want = session.run("y:0", {"x:0": X})
        outcomes.append(copy := upgraded(frozen))
        if copy is not None:
            np.testing.assert_allclose(result_of(copy), want)

    keeps()
    assert 0.05 < outcomes.count(None) / len(outcomes) < 0.6


@COUNTS
def test_control_inputs_that_optimize_for_inference_damaged(count, upgraded):
    repaired = []

    @draws(count // 2)
    @given(st.lists(st.sampled_from(["loop", "branch", "other branch", "wait"]), min_size=1, max_size=3))
    def keeps(parts):
        with old_graph() as graph:
            y = x = v1.placeholder(tf.float32, [2], "x")
            for part in parts:
                if part == "loop":
                    y = tf.while_loop(lambda y: tf.reduce_sum(y) < 40, lambda y: [y + 3], [y])[0]
                elif part == "wait":
                    with tf.control_dependencies([tf.identity(y)]):
                        y = y * 2
                else:
                    y = tf.cond((x[0] > 0) ^ (part != "branch"), lambda: tf.constant(X), lambda: y + 1)  # noqa: B023
            tf.negative(y, "y")
        healthy = graph.as_graph_def()
        damaged = optimize_for_inference_lib.optimize_for_inference(healthy, ["x"], ["y"], tf.float32.as_datatype_enum)
        pivots = {node.name: node.input[0] for node in healthy.node if node.op == "Identity"}
        for node in (node for node in damaged.node if node.op == "Const" and node.input):  # as TensorFlow 1 left them
            node.input[0] = pivots.get(node.input[0].lstrip("^"), node.input[0].lstrip("^"))
        np.testing.assert_allclose(result_of(upgraded(damaged)), result_of(healthy))
        repaired.append(bool(upgraded.result.replaced))

    keeps()
    assert sum(repaired) > len(repaired) / 2


def trained_model(is_resource, waits=False, is_served=False):
    """Each Tanh stands for an allreduce."""
    x = v1.placeholder(tf.float32, [2], "x")
    w, b = (v1.get_variable(name, initializer=X + at, use_resource=is_resource) for at, name in enumerate("wb"))
    with tf.control_dependencies([tf.tanh(x)] if waits else []):
        y = tf.identity(tf.cond(x[0] > 0, lambda: x * w, lambda: x) + (tf.tanh(b) if is_served else b), "y")
    v1.summary.histogram("weights", w)
    v1.train.GradientDescentOptimizer(0.1).apply_gradients([(tf.tanh(w * 2), w)])
    v1.add_to_collection("outputs", y)
    v1.train.Saver()


def behaviour(meta_graph, feeds=None):
    """With values that are assigned, since no checkpoint goes with the graph."""
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(meta_graph)
        variables = v1.global_variables()
        session.run([variable.assign(X * at) for at, variable in enumerate(variables, 1)])
        names = [
            [item.name for item in v1.get_collection(key)] for key in ("variables", "trainable_variables", "outputs")
        ]
        return session.run("y:0", feeds or {"x:0": X}).tolist(), names, np.array(session.run(variables)).tolist()


@COUNTS
def test_a_pruned_graph_keeps_its_variables(count, upgraded):
    @draws(count // 2)
    @given(
        st.booleans(),
        st.sets(st.sampled_from(["w/Assign", "b/Assign", "b/Initializer", "weights", "w/Read"]), min_size=1),
    )
    def keeps(is_resource, pruned):
        with old_graph():
            trained_model(is_resource)
            healthy = v1.train.export_meta_graph()
        damaged = v1.MetaGraphDef.FromString(healthy.SerializeToString())
        kept, gone = [], set()
        for node in damaged.graph_def.node:
            if node.name.startswith(tuple(pruned)) or gone & {name.lstrip("^").split(":")[0] for name in node.input}:
                gone.add(node.name)
            else:
                kept.append(node)
        damaged.graph_def.ClearField("node")
        damaged.graph_def.node.extend(kept)
        assert behaviour(upgraded(damaged)) == behaviour(healthy)

    keeps()


@pytest.mark.parametrize(("is_resource", "waits", "is_served"), [(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 0, 1)])
def test_dropping_takes_no_output_and_lists_what_it_takes(is_resource, waits, is_served, upgraded):
    with old_graph():
        trained_model(bool(is_resource), waits, is_served)
        healthy = v1.train.export_meta_graph()
    damaged = v1.MetaGraphDef.FromString(healthy.SerializeToString())
    for node in (node for node in damaged.graph_def.node if node.op == "Tanh"):
        node.op = "HorovodAllreduce"
    copy = upgraded(damaged, drop_optimizer=True)
    assert (copy is None) == bool(waits or is_served)
    if copy is not None:
        assert behaviour(copy) == behaviour(healthy)
        before, after = ({node.name for node in meta.graph_def.node} for meta in (healthy, copy))
        assert before - after == {location for fault in upgraded.result.removed for location in fault.locations}


def read_from_a_queue():
    """Its reader is to be an unknown op. It has a table, a loop and a function after the queue."""
    queue = tf.queue.FIFOQueue(2, [tf.float32, tf.string], [[2], []])
    queue.enqueue([tf.tanh(X, "read"), "b"])
    x, key = queue.dequeue("batch")
    table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 3.0]), 0.0)
    x = tf.while_loop(lambda x: x[0] < 9, lambda x: [x + 2], [x * v1.get_variable("w", initializer=X)])[0]
    tf.identity(tf.function(lambda x: x * 2)(x) + table.lookup(key), "y")
    tf.function(lambda x: tf.py_function(abs, [x], tf.float32))(x)
    v1.train.Saver()


def test_named_inputs_and_outputs_cut_off_the_rest(upgraded, tmp_path):
    with old_graph():
        read_from_a_queue()
        healthy = v1.train.export_meta_graph()
    damaged = v1.MetaGraphDef.FromString(healthy.SerializeToString())
    next(node for node in damaged.graph_def.node if node.name == "read").op = "InHouseReader"

    def result(meta_graph):
        with tf.Graph().as_default(), v1.Session() as session:
            assert v1.train.import_meta_graph(meta_graph)
            session.run([v1.global_variables_initializer(), v1.tables_initializer()])
            return session.run("y:0", {"batch:0": X, "batch:1": "b"}).tolist()

    assert upgraded(damaged, outputs=["y"]) is None, "the queue would never be filled"
    assert result(upgraded(damaged, inputs="batch", outputs=["y:0"])) == result(healthy)
    assert "read" in upgraded.result.removed[0].locations
    source = tmp_path / "0.meta"
    assert "--input" in command("upgrade", source, tmp_path / "new").stderr
    assert command("check", source, "--input", "batch", "--output", "y").returncode == 0
    for options, words in (
        ({"outputs": ["batc"]}, "no node 'batc'. Did you mean 'batch'"),
        ({"inputs": "y"}, "outputs too"),
    ):
        with pytest.raises(ModelError, match=words):
            check_model(source, **options)


@pytest.mark.parametrize("place", ["dataset", "queue", "file name", "model"])
def test_python_code_is_a_problem_only_past_the_input_pipeline(place, tmp_path):
    with old_graph():
        x = tf.numpy_function(abs, [v1.placeholder(tf.string if place == "file name" else tf.float32)], tf.float32)
        if place == "dataset":
            x = v1.data.make_one_shot_iterator(v1.data.Dataset.from_generator(list, tf.float32)).get_next()
            v1.summary.scalar("unused", v1.get_default_graph().get_tensor_by_name("PyFunc:0"))
        elif place == "queue":
            queue = tf.queue.FIFOQueue(1, tf.float32)
            x = [queue.enqueue(x), queue.dequeue()][1]
        tf.identity(x * v1.get_variable("w", initializer=X), "y")
        v1.train.export_meta_graph(str(tmp_path / "model.meta"))
    report = check_model(tmp_path / "model.meta")
    assert {fault.kind for fault in (*report.problems, *report.notes)} == {"Python code"}
    assert report.ok == (place != "model")


@COUNTS
def test_convolutions_in_loops_and_shared_functions(count, upgraded):
    """The healthy one has a spread filter, and one convolution for each group."""

    @draws(count // 5)
    @given(
        st.tuples(*[st.integers(1, 3)] * 3),
        st.sampled_from([1, 2]),
        st.sampled_from(["top", "loop", "function"]),
        st.booleans(),
    )
    def keeps(rates, groups, place, has_shapes):
        image = np.random.default_rng(0).random([1, 5, 5, 5, 2], np.float32)
        taps = np.random.default_rng(1).random([2, 2, 2, 2 // groups, 2], np.float32)

        def convolved(x):
            y = tf.raw_ops.Conv3D(input=x, filter=taps, strides=[1] * 5, dilations=[1, *rates, 1], padding="VALID")
            return tf.reduce_sum(tf.nn.relu(y) ** 2)

        with old_graph() as graph:
            x, shared = v1.placeholder(tf.float32, image.shape, "x"), tf.function(convolved)
            if place == "loop":
                y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + convolved(x)), (0, 0.0))[1]
            else:
                y = convolved(x) + convolved(x) if place == "top" else shared(x) + shared(x)
            tf.identity(y, "y")
        spread = np.zeros([*(rate + 1 for rate in rates), 2 // groups, 2], np.float32)
        spread[:: rates[0], :: rates[1], :: rates[2]] = taps
        parts = zip(np.split(image, groups, -1), np.split(spread, groups, -1))
        want = 2 * sum(np.sum(tf.nn.conv3d(part, own, [1] * 5, "VALID") ** 2) for part, own in parts)
        copy = upgraded(graph.as_graph_def(add_shapes=has_shapes))
        np.testing.assert_allclose(result_of(copy, {"x:0": image}), want, 1e-4)

    keeps()


@pytest.mark.parametrize("producer", [0, 987, 1395])
def test_dilations_that_an_old_kernel_may_have_ignored(producer, upgraded):
    with tf.Graph().as_default() as graph:
        image, taps = tf.ones([1, 5, 5, 1]), tf.ones([3, 3, 1, 1])
        v1.nn.depthwise_conv2d_native(image, taps, [1] * 4, "SAME", dilations=[1, 2, 2, 1], name="y")
    graph_def = graph.as_graph_def()
    graph_def.versions.producer = producer
    assert (upgraded(graph_def) is None) == (producer < 1395)


def test_another_version_of_an_unregistered_op_is_not_repaired_and_each_cause_is_named(tmp_path):
    graph = v1.GraphDef()
    graph.node.add(name="ids", op="Placeholder").attr["dtype"].type = tf.int32.as_datatype_enum
    graph.node.add(name="old", op="GatherTree", input=["ids"] * 3).attr["T"].type = tf.int32.as_datatype_enum
    graph.node.add(name="other", op="Addons>Mish", input=["ids"])
    (tmp_path / "old.pb").write_bytes(graph.SerializeToString())
    assert not any(problem.repairable for problem in check_model(tmp_path / "old.pb").problems)
    with pytest.raises(ModelError, match=r"Mish \(unknown op\): It is not.*GatherTree \(unknown op\): .*other inputs"):
        upgrade_model(tmp_path / "old.pb", tmp_path / "new.pb")
