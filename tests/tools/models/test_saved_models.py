import json
import os
import shutil

import keras
import pytest
import tensorflow as tf
from google.protobuf import text_format
from helpers import child, command, command_in_a_child
from tools.models.making import edited, nodes, save, snapshot

import dynops
from dynops import ModelError, check_model, upgrade_model
from dynops._core import _tf

WANTED = {
    "branch": [0, 1, 2],
    "loop": [0, 3, 6],
    "top": [0, 1, 2],
    "gains": [4.0],
    "right": [[1.0]],
    "second": [0, 0, 1],
}


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "words.txt").write_text("a\n")
    boundaries = tf.Variable([1.0, 2.0, 3.0])

    def bucketize(*values):
        return tf.raw_ops.BoostedTreesBucketize(float_values=list(values), bucket_boundaries=[boundaries] * len(values))

    def serve(x):
        with tf.device("/CPU:0"), tf.control_dependencies([tf.no_op("first")]):
            top, second = bucketize(x, x - 1)
        summary = tf.constant([[[[2.0, 1], [-2, 1], [0, 0]]]])
        penalties = {"l1": 0, "l2": 1, "tree_complexity": 0, "min_node_weight": 0}
        split = tf.raw_ops.BoostedTreesCalculateBestFeatureSplit(
            node_id_range=[0, 1], stats_summary=summary, logits_dimension=1, **penalties
        )
        start = [tf.zeros_like(x, tf.int32)]
        return {
            "top": top,
            "second": second,
            "branch": tf.cond(x[0] < 9, lambda: bucketize(x)[0], lambda: start[0]),
            "loop": tf.while_loop(lambda _: True, lambda s: [s + bucketize(x)[0]], start, maximum_iterations=3)[0],
            "gains": split.gains,
            "right": split.right_node_contribs,
        }

    asset = tf.saved_model.Asset(str(folder / "words.txt"))
    return save(folder / "modèle cassé", serve, boundaries=boundaries, asset=asset)


def test_check_groups_by_op(broken):
    report = check_model(broken)
    assert not report.ok
    assert [(p.op, p.kind, p.count, p.repairable) for p in report.problems] == [
        ("BoostedTreesBucketize", "no kernel", 3, True),
        ("BoostedTreesCalculateBestFeatureSplit", "no kernel", 1, True),
    ]
    assert all(word in " ".join(report.problems[0].locations) for word in ("cond_true", "while_body", "serve"))
    assert report == check_model(f"{broken}/") == check_model(broken / "saved_model.pb")


def test_upgraded_models_run_without_dynops(broken, tmp_path):
    text = shutil.copytree(broken, tmp_path / "text")
    model = _tf.SavedModel.FromString((text / "saved_model.pb").read_bytes())
    (text / "saved_model.pb").unlink()
    (text / "saved_model.pbtxt").write_text(text_format.MessageToString(model), "utf-8-sig", newline="\r\n")

    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32)
        (top,) = tf.raw_ops.BoostedTreesBucketize(float_values=[x], bucket_boundaries=[[1.0, 2.0, 3.0]])
        signature = tf.compat.v1.saved_model.predict_signature_def({"x": x}, {"top": top})
        builder = tf.compat.v1.saved_model.Builder(str(tmp_path / "session"))
        for tags in (["serve"], ["other"]):
            builder._has_saved_variables = True  # there are none, and saving them would run the graph
            builder.add_meta_graph(tags, {"serving_default": signature})
        builder.save()

    before = snapshot(broken)
    copies = [tmp_path / "new" / name for name in "abc"]
    for source, copy in zip((broken, text / "saved_model.pbtxt", tmp_path / "session"), copies):
        assert "BoostedTreesBucketize" in str(upgrade_model(source, copy))
        assert check_model(copy).ok
    assert snapshot(broken) == before
    after = snapshot(copies[0])
    assert {name for name in before if before[name] != after.get(name)} == {"saved_model.pb", "fingerprint.pb"}
    assert "fingerprint.pb" not in after

    upgraded = _tf.SavedModel.FromString(after["saved_model.pb"])
    for old, new in zip(nodes(model), nodes(upgraded)):
        assert (old.name, old.device, len(old.input)) == (new.name, new.device, len(new.input))
        assert [name for name in old.input if name[0] == "^"] == [name for name in new.input if name[0] == "^"]

    def on_tensorflow_alone():
        import json
        import sys

        sys.modules["dynops"] = None
        import tensorflow as tf

        x = [0.5, 1.5, 2.5]
        for path in sys.argv[1:]:
            model = tf.saved_model.load(path, ["serve"])
            outputs = model.signatures["serving_default"](x=tf.constant(x))
            print(json.dumps({name: value.numpy().tolist() for name, value in outputs.items()}))
            with tf.Graph().as_default(), tf.compat.v1.Session() as session:
                found = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
                outputs = session.run({k: v.name for k, v in found.outputs.items()}, {found.inputs["x"].name: x})
            print(json.dumps({name: value.tolist() for name, value in outputs.items()}))

    assert (
        list(map(json.loads, child(on_tensorflow_alone, *copies).splitlines()))
        == [WANTED] * 4 + [{"top": WANTED["top"]}] * 2
    )


def test_a_users_fallback_gets_the_ranks_that_the_model_records(tmp_path):
    dynops.fallback("RiscNeg")(lambda x: x * -float(x.shape.rank))
    source = save(tmp_path / "a", lambda x: dynops.raw_ops.Neg(tf.unstack(tf.stack([[x], [x]]))[1]))

    def rename(model):
        next(node for node in nodes(model) if node.op == "Neg").op = "RiscNeg"

    upgrade_model(edited(source, tmp_path / "b", rename), tmp_path / "c")
    model = tf.saved_model.load(str(tmp_path / "c"))
    assert model.serve([1.0]).numpy().tolist() == [[-2]]


def test_healthy_models_raise_no_alarm(tmp_path):
    layers = [keras.Input((4, 2)), keras.layers.LSTM(2), keras.layers.BatchNormalization(), keras.layers.Dense(1)]
    keras.Sequential(layers).export(str(tmp_path / "keras"))
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
    inner = tf.function(lambda x: tf.raw_ops.SegmentSumV2(data=x, segment_ids=[0], num_segments=1))
    compiled = tf.function(lambda x: tf.cond(x[0] > 0, lambda: inner(x), lambda: x), jit_compile=True)
    save(tmp_path / "mixed", lambda x: compiled(tf.map_fn(lambda v: table.lookup(tf.as_string(v)), x)), table=table)
    for name in ("keras", "mixed"):
        assert check_model(tmp_path / name).problems == ()
    upgrade_model(tmp_path / "mixed", tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == snapshot(tmp_path / "mixed")
    (problem,) = check_model(save(tmp_path / "plain", lambda x: compiled(x) + inner(x))).problems
    assert (problem.op, problem.count) == ("SegmentSumV2", 1) and problem.repairable


@pytest.fixture(scope="module")
def hopeless(broken):
    def spoil(model):
        graph = model.meta_graphs[0].graph_def
        graph.node.add(name="[red]a\x1b[2J", op="[bold]Custom\x1b]0;")
        graph.node.add(name="b", op="BatchMatrixInverse", input=["d"], attr={"T": _tf.AttrValue(type=1)})
        graph.node.add(name="c", op="MatMul", attr={"T": _tf.AttrValue(type=tf.uint8.as_datatype_enum)})
        graph.node.add(name="d", op="Neg", attr={"T": _tf.AttrValue(type=1), "future": _tf.AttrValue(b=True)})
        graph.node.add(name="e", op="AdjustContrast", attr={"T": _tf.AttrValue(type=1)})
        model.meta_graphs[0].ClearField("object_graph_def")  # so that both loaders import these
        model.meta_graphs[0].signature_def.clear()

    return edited(broken, broken.with_name("hopeless"), spoil)


def test_every_kind_of_problem(hopeless, tmp_path):
    report = check_model(hopeless)
    kinds = {problem.op: problem.kind for problem in report.problems if not problem.repairable}
    assert list(kinds.values()) == ["removed", "no kernel", "unknown op"]
    assert [(note.op, note.kind) for note in report.notes] == [("Neg", "unknown attr")]
    assert r"[bold]Custom\x1b]0;" in str(report) and r"[red]a\x1b[2J" in str(report) and "T=uint8" in str(report)
    with pytest.raises(ModelError, match=r"AdjustContrast.*MatMul.*Custom\\x1b"):
        upgrade_model(hopeless, tmp_path / "new" / "copy")
    assert list(tmp_path.iterdir()) == []


def test_destinations_that_are_refused(broken, tmp_path):
    (tmp_path / "link").symlink_to(broken)
    for destination, cause in (
        (tmp_path, "exists"),
        (broken / "a" / "b", "inside"),
        (tmp_path / "link" / "a", "inside"),
    ):
        with pytest.raises(ModelError, match=cause):
            upgrade_model(broken, destination)


def test_an_interrupt_leaves_nothing(broken, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "copyfileobj", interrupt)
    with pytest.raises(KeyboardInterrupt):
        upgrade_model(broken, tmp_path / "new" / "copy")
    assert list(tmp_path.iterdir()) == []


def test_large_variables_show_progress(broken, tmp_path, capsys):
    source = shutil.copytree(broken, tmp_path / "large")
    os.truncate(next(source.glob("variables/*data*")), 101 << 20)
    upgrade_model(source, tmp_path / "copy")
    assert "100%" in capsys.readouterr().err


def test_unreadable_paths_get_one_line(broken, tmp_path):
    content = (broken / "saved_model.pb").read_bytes()
    files = {
        "serving/7/notes.txt": content,
        "model.keras": b"PK",
        "model.h5": b"HDF",
        "empty/saved_model.pb": b"",
        "cut/saved_model.pb": content[: len(content) // 2],
        "header/saved_model.pb": content[:2],
        "text/saved_model.pbtxt": b"meta_graphs {",
        "wide/saved_model.pbtxt": "meta_graphs {}".encode("utf-16"),
        "huge/saved_model.pb": b"",
        "other/notes.txt": b"",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    os.truncate(tmp_path / "huge/saved_model.pb", 3 << 30)
    causes = {
        "serving": "this version is not a SavedModel",
        "model.keras": "Keras",
        "model.h5": "Keras",
        "empty": "is empty",
    }
    causes |= dict.fromkeys(["cut", "header", "text"], "truncated") | {"wide": "UTF-8", "huge": "limit is 2,048 MiB"}
    for name, cause in (causes | {"other": "has no saved_model.pb", "absent": "no such file"}).items():
        with pytest.raises(ModelError, match=cause) as error:
            check_model(tmp_path / name)
        assert "\n" not in str(error.value)


def test_exit_statuses(broken, hopeless, tmp_path):
    status, printed = command_in_a_child("check", broken, "--json")
    assert status == 1 and json.loads(printed)["problems"][0]["count"] == 3
    assert command("upgrade", hopeless, tmp_path / "copy").returncode == 1
    upgraded = command("upgrade", broken, tmp_path / "copy")
    assert upgraded.returncode == 0 and "replaced 4 nodes" in upgraded.stdout
    assert [command("check", tmp_path / name).returncode for name in ("copy", "absent")] == [0, 2]
