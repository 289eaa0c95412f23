"""Faults of graphs, collections, variables and tables, beside what TensorFlow's loaders do; and their repairs."""

import numpy as np
import pytest
import tensorflow as tf
from tools.models.making import (
    V1,
    V2,
    VECTOR,
    X,
    assert_stops_as_said,
    changed,
    edit,
    nodes,
    outputs,
    save,
    snapshot,
    v1,
)

import dynops
from dynops import ModelError, check_model, upgrade_model


def session_model(folder, function, init=None, later=None):
    """A SavedModel with variables, as TensorFlow 1 wrote it. `later` adds nodes that no session can place."""
    with tf.Graph().as_default(), v1.Session() as session:
        x, weight = v1.placeholder(tf.float32, [None], "x"), v1.Variable([2.0], name="w", use_resource=False)
        y, saver = tf.identity(function(x * weight)), v1.train.Saver()
        session.run(weight.initializer)
        builder = v1.saved_model.Builder(str(folder))
        saver.save(session, str(folder / "variables" / "variables"), write_meta_graph=False, write_state=False)
        builder._has_saved_variables = True
        if later:
            later(y, weight)
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"output_0": y})}
        builder.add_meta_graph(["serve"], signatures, main_op=init and init(), saver=saver)
        builder.save()
    return folder


def in_meta(folder, change):
    return edit(folder, lambda model: change(model.meta_graphs[0]))


def with_variables(folder, change):
    prefix = str(folder / "variables" / "variables")
    reader = tf.train.load_checkpoint(prefix)
    values = {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()}
    tensors = [value if isinstance(value, bytes) else change(value) for value in values.values()]
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=[*values], shape_and_slices=[""] * len(values), tensors=tensors)
    return folder


def weighted(folder):
    weight = tf.Variable([2.0])
    return save(folder, lambda x: x * weight, weight=weight)


def looked_up(x, initializer=None):
    initializer = initializer or tf.lookup.KeyValueTensorInitializer(["1", "3"], tf.constant([7, 8], tf.int64))
    return tf.cast(v1.lookup.StaticHashTable(initializer, 0).lookup(tf.as_string(tf.cast(x, tf.int32))), tf.float32)


def from_file(path):
    def function(x):
        result = looked_up(x, tf.lookup.TextFileInitializer(str(path), tf.string, -2, tf.int64, -1))
        v1.get_default_graph().clear_collection("asset_filepaths")
        return result

    return function


def trained(reduce):
    def later(y, weight):
        optimizer = v1.train.GradientDescentOptimizer(0.1)
        gradient = tf.cond(y[0] > 0, lambda: reduce(weight * 1), lambda: weight * 0)
        v1.summary.scalar("norm", tf.norm(gradient))
        optimizer.apply_gradients([(gradient, weight)])

    def with_v1_branches(y, weight):
        v1.disable_control_flow_v2()
        try:
            later(y, weight)
        finally:
            v1.enable_control_flow_v2()

    return with_v1_branches


def horovod(folder):
    return changed(folder, "Tanh", lambda node: setattr(node, "op", "HorovodAllreduce"))


def with_step(folder):
    weight, reduce = tf.Variable([2.0]), tf.function(tf.tanh, [VECTOR], autograph=False)
    step = tf.function(lambda x: weight.assign_sub(reduce(x)[:1]), [VECTOR], autograph=False)
    return horovod(save(folder, lambda x: x * weight, weight=weight, step=step, bare=step.get_concrete_function()))


def without(op):
    def change(meta_graph):
        (node,) = (node for node in meta_graph.graph_def.node if node.op == op)
        meta_graph.graph_def.node.remove(node)

    return change


def debugged(folder):
    show = tf.function(lambda x: tf.py_function(abs, [x], tf.float32), [VECTOR], autograph=False)
    return save(folder, lambda x: 2 * x, show=show)


TWICE, FOUND = (2 * X).tolist(), [7, 8, 0]
# The model, the kind of its fault, and what it gives once it is repaired.
CASES = {
    "dead summary": (
        lambda f: in_meta(
            session_model(f, abs, later=lambda y, w: v1.summary.histogram("y", y)), without("HistogramSummary")
        ),
        "collection",
        TWICE,
    ),
    "dead saver": (
        lambda f: in_meta(session_model(f, abs), lambda m: setattr(m.saver_def, "restore_op_name", "old/restore_all")),
        "saver",
        TWICE,
    ),
    "no init op": (lambda f: session_model(f, looked_up), "empty table", FOUND),
    "an init op without the table": (lambda f: session_model(f, looked_up, tf.no_op), "empty table", FOUND),
    "a filled table": (lambda f: session_model(f, looked_up, v1.tables_initializer), "", FOUND),
    "Horovod": (lambda f: horovod(session_model(f, abs, later=trained(tf.tanh))), "unknown op", TWICE),
    "TPU": (
        lambda f: session_model(f, abs, later=trained(lambda g: v1.tpu.cross_replica_sum(g, [[0]]))),
        "no kernel",
        TWICE,
    ),
    "Horovod in a function": (with_step, "unknown op", TWICE),
    "Horovod that is served": (lambda f: horovod(session_model(f, tf.tanh)), "unknown op", None),
    "idle Python": (debugged, "Python code", TWICE),
    "lost vocabulary": (
        lambda f: session_model(f, from_file(f / "gone.txt"), v1.tables_initializer),
        "outside file",
        None,
    ),
    "another dtype": (lambda f: with_variables(session_model(f, abs), np.float64), "other variables", None),
    "another shape": (
        lambda f: with_variables(session_model(f, abs), lambda v: np.tile(v, 2)),
        "other variables",
        None,
    ),
    "another shape of an object": (
        lambda f: with_variables(weighted(f), lambda v: np.tile(v, 2)),
        "other variables",
        None,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_and_the_repair(name, tmp_path):
    make, kind, want = CASES[name]
    report = check_model(make(tmp_path / "old"))
    found = (*report.problems, *report.notes)
    assert {problem.kind for problem in found} == {kind} - {""}
    assert_stops_as_said(report, tmp_path / "old")
    if want is None:
        with pytest.raises(ModelError, match=f"cannot repair .*{kind}"):
            upgrade_model(tmp_path / "old", tmp_path / "new", drop_optimizer=True)
        return
    upgrade_model(tmp_path / "old", tmp_path / "new", drop_optimizer=True)
    assert outputs(tmp_path / "new") == {V1: want, V2: want} and check_model(tmp_path / "new").ok


def test_dropping_must_be_asked_for(tmp_path):
    with pytest.raises(ModelError, match=r"Pass --drop-optimizer \(drop_optimizer=True\)"):
        upgrade_model(CASES["Horovod"][0](tmp_path / "old"), tmp_path / "new")


@pytest.mark.parametrize("is_served", [False, True])
def test_where_no_outputs_are_named_only_what_leads_to_updates_is_dropped(is_served, tmp_path):
    folder = horovod(session_model(tmp_path / "model", tf.tanh if is_served else abs, later=trained(tf.tanh)))
    edit(folder, lambda model: (tmp_path / "old.meta").write_bytes(model.meta_graphs[0].SerializeToString()))
    assert all(problem.repairable for problem in check_model(tmp_path / "old.meta").problems) != is_served
    if not is_served:
        upgrade_model(tmp_path / "old.meta", tmp_path / "new.meta", drop_optimizer=True)
        with tf.Graph().as_default() as graph:
            v1.train.import_meta_graph(str(tmp_path / "new.meta"))
        assert graph.get_operation_by_name("Abs") and not graph.get_collection("train_op")


def test_a_vocabulary_that_only_this_machine_has_is_a_note(tmp_path):
    (tmp_path / "words.txt").write_text("1\n3\n")
    report = check_model(session_model(tmp_path / "model", from_file(tmp_path / "words.txt"), v1.tables_initializer))
    assert report.ok and "words.txt" in report.notes[0].detail and len(outputs(tmp_path / "model")) == 2


def test_a_warm_start_is_no_fault(tmp_path):
    tf.raw_ops.SaveV2(prefix=str(tmp_path / "base"), tensor_names=["other"], shape_and_slices=[""], tensors=[[1.0]])
    with tf.Graph().as_default(), v1.Session() as session:
        weight = v1.get_variable("w", [1])
        v1.train.init_from_checkpoint(str(tmp_path / "base"), {"other": weight})
        session.run(weight.initializer)
        v1.train.Saver().save(session, str(tmp_path / "model" / "step"))
    assert check_model(tmp_path / "model").ok


def run_frozen(path, fetches):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.graph_util.import_graph_def(v1.GraphDef.FromString(path.read_bytes()), name="")
        return session.run(fetches)


@pytest.mark.parametrize(
    "update",
    [
        lambda v: v1.assign(v, [5.0, 6.0]),
        lambda v: v1.assign_sub(v1.assign_add(v, [1.0, 1.0]), [0.5, 0.0]),
        lambda v: v1.scatter_add(v, [1, 1], 2.0),
        lambda v: v1.scatter_nd_update(v, [[0]], [9.0]),
        lambda v: v[1:].assign([7.0]),
        lambda v: v1.assign_add(tf.raw_ops.RefSwitch(data=v._ref(), pred=True).output_true, [1.0, 2.0]),
        lambda v: v1.is_variable_initialized(v),
    ],
)
def test_a_frozen_update_gives_what_it_gave_the_first_time(update, tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        variable = v1.Variable([1.0, 2.0], use_resource=False)
        result = tf.identity(update(variable), "y")
        session.run(variable.initializer)
        definition = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        want = session.run(result)
    (tmp_path / "old.pb").write_bytes(definition.SerializeToString())
    assert {problem.kind for problem in check_model(tmp_path / "old.pb").problems} == {"reference input"}
    upgrade_model(tmp_path / "old.pb", tmp_path / "new.pb")
    np.testing.assert_array_equal(run_frozen(tmp_path / "new.pb", "y:0"), want)


def foreign(tmp_path, op, *inputs, outputs=1):
    """What an upgraded node of an op that is not registered gives."""
    with tf.Graph().as_default() as graph:
        tensors = [tf.constant(value) for value in inputs]
    definition = graph.as_graph_def()
    node = definition.node.add(name="y", op=op, input=[tensor.op.name for tensor in tensors])
    node.attr["T"].type = tensors[0].dtype.as_datatype_enum
    folder = tmp_path / str(len(list(tmp_path.iterdir())))
    tf.io.write_graph(definition, str(folder), "old.pb", as_text=False)
    upgrade_model(folder / "old.pb", folder / "new.pb")
    return run_frozen(folder / "new.pb", [f"y:{at}" for at in range(outputs)])


@pytest.mark.parametrize(("op", "steps"), [("GatherTree", 6), ("Addons>GatherTree", 1), ("GatherTree", 0)])
def test_gather_tree(op, steps, tmp_path):
    rng, lengths, end = np.random.default_rng(0), np.int32([6, 3, 0, 9]), 4
    ids, parents = (rng.integers(0, top, (steps, 4, 3), "int32") for top in (9, 3))
    parents[:1] = parents[3:, 1] = -1  # never followed
    want = np.full_like(ids, end)
    for row, beam in np.ndindex(4, 3):
        at = beam
        for step in reversed(range(min(steps, lengths[row]))):
            want[step, row, beam], at = ids[step, row, at], parents[step, row, at]
    want[np.cumsum(want == end, 0) > 0] = end
    np.testing.assert_array_equal(foreign(tmp_path, op, ids, parents, lengths, end)[0], want, strict=True)
    if steps > 1:
        parents[2, 0] = -1
        with pytest.raises(tf.errors.InvalidArgumentError):
            foreign(tmp_path, op, ids, parents, lengths, end)


def test_resampler_and_its_gradient(tmp_path):
    image = np.float64([[[[1], [2]], [[3], [5]]]])
    points = np.float64([[[0.5, 0], [0.25, 0.5], [-0.5, 1], [1.5, 1.5], [-1, 0], [0, 2], [np.nan, 0], [1e30, 0]]])
    (sampled,) = foreign(tmp_path, "Addons>Resampler", image, points)
    assert sampled.shape == (1, 8, 1) and sampled.ravel().tolist() == [1.5, 2.375, 1.5, 1.25, 0, 0, 0, 0]
    by_data, by_warp = foreign(tmp_path, "ResamplerGrad", image, points[:, 1:2], np.ones([1, 1, 1]), outputs=2)
    assert by_data.ravel().tolist() == [0.375, 0.125, 0.375, 0.125] and by_warp.ravel().tolist() == [1.5, 2.25]


def test_many_ops_on_many_workers_make_a_short_report(tmp_path):
    def pin(model):
        for number, node in enumerate(nodes(model)):
            node.device = f"/job:worker/task:{number}"

    report = check_model(edit(session_model(tmp_path / "model", lambda x: tf.tanh(tf.exp(x)) + tf.sin(x)), pin))
    assert len(report.problems) == 1 and report.problems[0].count > 8 and len(str(report).splitlines()) < 30


@pytest.mark.parametrize(
    ("op", "words"), [("WordpieceTokenizeWithOffsetsX", "tensorflow-text"), ("MLCMatMul", "Apple")]
)
def test_describe_names_the_package(op, words):
    with pytest.raises(dynops.UnknownOpError, match=words):
        dynops.describe(op)


def fed_table(x):
    keys = v1.placeholder(tf.string, [None], "keys")
    return looked_up(x, tf.lookup.KeyValueTensorInitializer(keys, tf.range(tf.size(keys, tf.int64))))


@pytest.mark.parametrize("function", [fed_table, lambda x: looked_up(x) + fed_table(x), from_file("absent.txt")])
def test_an_initializer_that_needs_more_than_the_model_is_left_to_the_application(function, tmp_path):
    upgrade_model(session_model(tmp_path / "old", function), tmp_path / "new")
    assert snapshot(tmp_path / "new") == snapshot(tmp_path / "old")


def test_a_vocabulary_that_this_machine_lacks_blocks_no_other_repair(tmp_path):
    source = session_model(tmp_path / "old", from_file(tmp_path / "words.txt"), v1.tables_initializer)
    changed(source, "Mul", lambda node: setattr(node, "device", "/gpu:0"))
    assert [fault.kind for fault in upgrade_model(source, tmp_path / "new", clear_devices=True).remaining] == [
        "outside file"
    ]
    (tmp_path / "words.txt").write_text("1\n3\n")
    assert outputs(tmp_path / "new") == {V1: [0, 1, 0], V2: [0, 1, 0]}


def test_a_saver_that_reads_other_keys_does_not_stand_in(tmp_path):
    source = CASES["dead saver"][0](tmp_path / "old")
    tensors = {"tensor_names": ["w", "w/average"], "shape_and_slices": ["", ""], "tensors": [[1.0], [2.0]]}
    tf.raw_ops.SaveV2(prefix=str(source / "variables" / "variables"), **tensors)
    assert [(problem.kind, problem.repairable) for problem in check_model(source).problems] == [("saver", False)]
