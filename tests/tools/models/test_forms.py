"""Each form in which people have a model is read, and written back as it was."""

import gzip
import io
import json
import lzma
import os
import pathlib
import shutil
import tarfile
import tempfile
import zipfile

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tools.models.making import V1, V2, X, bucketize, outputs, save, snapshot, v1

from dynops import ModelError, check_model, upgrade_model
from dynops._tools.models import archives

WANT = [0, 1, 2]
needs_filter = pytest.mark.skipif(not hasattr(tarfile, "data_filter"), reason="this Python cannot unpack a tar safely")


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    weight = tf.Variable(1.0)
    return save(tmp_path_factory.mktemp("forms") / "model", lambda x: bucketize(x * weight), weight=weight)


def upgraded(source, destination, form):
    report = check_model(source)
    assert ({problem.op for problem in report.problems}, report.form) == ({"BoostedTreesBucketize"}, form)
    upgrade_model(source, destination)
    assert check_model(destination).ok and check_model(destination).form == form
    return destination


def frozen():
    with tf.Graph().as_default() as graph:
        tf.identity(bucketize(v1.placeholder(tf.float32, [None], "x")), "y")
    return graph.as_graph_def()


@pytest.mark.parametrize(
    ("name", "is_text"),
    [("graph.pb", False), ("graph.pbtxt", True), ("graph", False), ("text.pb", True), ("b.pbtxt", False)],
)
def test_a_frozen_graph(name, is_text, tmp_path):
    (tmp_path / name).write_bytes(text_format.MessageToBytes(frozen()) if is_text else frozen().SerializeToString())
    content = upgraded(tmp_path / name, tmp_path / "new" / name, "GraphDef").read_bytes()
    with tf.Graph().as_default(), v1.Session() as session:
        graph = text_format.Parse(content, v1.GraphDef()) if is_text else v1.GraphDef.FromString(content)
        tf.graph_util.import_graph_def(graph, name="")
        assert session.run("y:0", {"x:0": X}).tolist() == WANT


def test_a_checkpoint(tmp_path):
    with tf.Graph().as_default():
        weight, saver = v1.get_variable("weight", initializer=1.0), v1.train.Saver()
        with v1.Session() as session:
            session.run(weight.initializer)
            prefixes = [saver.save(session, str(tmp_path / "old" / "model"), step) for step in (1, 2)]
        tf.identity(bucketize(v1.placeholder(tf.float32, [None], "x") * weight), "y")
        saver.export_meta_graph(f"{prefixes[1]}.meta")
    assert check_model(tmp_path / "old").problems[0].locations == ("model-2.meta: BoostedTreesBucketize",)
    assert check_model(prefixes[0]).ok
    for number, part in enumerate(["", ".meta", ".index", ".data-00000-of-00001"]):
        upgraded(prefixes[1] + part, tmp_path / str(number) / f"step{part}", "checkpoint")
        assert sorted(snapshot(tmp_path / str(number))) == ["step.data-00000-of-00001", "step.index", "step.meta"]
    with pytest.raises(ModelError, match="exists already"):
        upgrade_model(prefixes[0], tmp_path / "0" / "step")
    upgraded(prefixes[1], "ram://steps/step", "checkpoint")
    assert len(tf.io.gfile.listdir("ram://steps")) == 3
    upgraded(tmp_path / "old", tmp_path / "new", "checkpoint")
    shutil.rmtree(tmp_path / "old")
    with tf.Graph().as_default(), v1.Session() as session:
        latest = tf.train.latest_checkpoint(tmp_path / "new")
        v1.train.import_meta_graph(f"{latest}.meta").restore(session, latest)
        assert session.run("y:0", {"x:0": X}).tolist() == WANT


def test_each_version_of_a_serving_folder(broken, tmp_path):
    shutil.copytree(broken, tmp_path / "old" / "9")
    healthy = snapshot(save(tmp_path / "old" / "10", lambda x: -x))
    assert check_model(tmp_path / "old").problems[0].locations[0].startswith("version 9: ")
    upgraded(tmp_path / "old", tmp_path / "new", "serving folder")
    assert outputs(tmp_path / "new" / "9") == {V1: WANT, V2: WANT} and snapshot(tmp_path / "new" / "10") == healthy


@needs_filter
@pytest.mark.parametrize(("kind", "inside"), [("gztar", "."), ("gztar", "export/1"), ("zip", "model"), ("tar", ".")])
def test_an_archive(kind, inside, broken, tmp_path):
    shutil.copytree(broken, tmp_path / "files" / inside)
    (tmp_path / "files" / "__MACOSX").mkdir()
    source = shutil.make_archive(tmp_path / "old", kind, tmp_path / "files")
    copy = upgraded(source, source.replace("old.", "new."), "archive")
    shutil.unpack_archive(copy, tmp_path / "unpacked", kind)
    assert outputs(tmp_path / "unpacked" / inside) == {V1: WANT, V2: WANT}


@needs_filter
def test_archives_that_are_refused(broken, tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "escapes.tar.gz", "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../outside"), io.BytesIO())
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as zipped:
        zipped.writestr("notes.txt", "a")
    whole = shutil.make_archive(tmp_path / "whole", "gztar", broken)
    shutil.copy(whole, tmp_path / "cut.tar.gz")
    os.truncate(tmp_path / "cut.tar.gz", 500)
    for name, cause in (
        ("escapes.tar.gz", "not safe"),
        ("notes.zip", "no SavedModel in it"),
        ("cut.tar.gz", "truncated"),
    ):
        with pytest.raises(ModelError, match=f"{name}: .*{cause}"):
            check_model(tmp_path / name)
    monkeypatch.setattr(archives, "MAX_BYTES", 1000)
    for path in (whole, shutil.make_archive(tmp_path / "whole", "zip", broken)):
        with pytest.raises(ModelError, match="too large"):
            upgrade_model(path, tmp_path / "new" / "copy")
    assert not (tmp_path / "new").exists()


def test_paths_as_gfile_takes_them(broken, tmp_path):
    assert check_model(f"file://{broken}") == check_model(os.fsencode(broken)) == check_model(broken)
    upgraded(f"file://{broken}", "ram://first/model", "SavedModel")
    assert check_model("ram://first/model/saved_model.pb").path == "ram://first/model"
    assert tf.saved_model.load("ram://first/model").weight == 1
    upgrade_model(b"ram://first/model/", tmp_path / "back")
    assert outputs(tmp_path / "back") == {V1: WANT, V2: WANT}
    for call, words in (
        (lambda: check_model("ram://absent"), "^ram://absent: no such file"),
        (lambda: check_model("nothing://model"), "^nothing://model: .*scheme"),
        (lambda: upgrade_model(broken, "ram://first/model"), "exists already"),
        (lambda: upgrade_model("ram://first/model", "ram://first/model/copy"), "inside the source"),
        (lambda: check_model(None), "must be a str"),
    ):
        with pytest.raises(ModelError, match=words):
            call()


def test_a_file_under_the_wrong_name_is_told_apart(broken, tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(frozen().SerializeToString())
    with pytest.raises(ModelError, match="this is a frozen GraphDef"):
        check_model(tmp_path)
    with pytest.raises(ModelError, match="graph file of a SavedModel"):
        check_model(shutil.copy(broken / "saved_model.pb", tmp_path / "model.pb"))


def steps_with_one_graph(folder):
    folder.mkdir(parents=True)
    with tf.Graph().as_default(), v1.Session() as session:
        weight, saver = v1.get_variable("weight", initializer=1.0), v1.train.Saver()
        session.run(weight.initializer)
        for step in (9, 10):
            saver.save(session, str(folder / "model"), step, write_meta_graph=False)
        bucketize(v1.placeholder(tf.float32, [None]) * weight)
        saver.export_meta_graph(str(folder / "model.meta"), as_text=True)
    return folder


def test_one_text_graph_for_many_steps_among_a_macs_litter(tmp_path):
    (steps_with_one_graph(tmp_path / "old") / "._model.meta").write_bytes(b"\0\5\x16\7" + bytes(50))
    assert (upgraded(tmp_path / "old", tmp_path / "new", "checkpoint") / "model.meta").read_text().startswith("meta_")
    (tmp_path / "old" / "model-10.data-00000-of-00001").unlink()
    assert "model-10.data" in str(check_model(tmp_path / "old"))


def test_an_archive_from_a_model_zoo(broken, tmp_path):
    shutil.copytree(broken, steps_with_one_graph(tmp_path / "zoo" / "net") / "saved_model")
    (tmp_path / "zoo" / "net" / "frozen.pb").write_bytes(frozen().SerializeToString())
    (tmp_path / "zoo" / "net" / "labels.pb").write_bytes(b"\x08\x01")
    source = shutil.make_archive(tmp_path / "old", "zip", tmp_path / "zoo")
    assert sum(problem.count for problem in check_model(source).problems) == 3
    upgraded(source, tmp_path / "new.zip", "archive")


@needs_filter
@pytest.mark.parametrize(("kind", "at"), [("gztar", -6), ("xztar", 900), ("xztar", -30), ("bztar", 900)])
def test_a_damaged_archive_is_never_copied(kind, at, broken, tmp_path):
    source = pathlib.Path(shutil.make_archive(tmp_path / "old", kind, broken))
    content = bytearray(source.read_bytes())
    content[at] ^= 0xFF
    source.write_bytes(content)
    with pytest.raises(ModelError, match="is truncated or corrupt"):
        upgrade_model(source, tmp_path / "new")


def test_a_python_that_cannot_unpack_safely_says_so(broken, tmp_path, monkeypatch):
    source = shutil.make_archive(tmp_path / "old", "tar", broken)
    monkeypatch.delattr(tarfile, "data_filter", raising=False)
    with pytest.raises(ModelError, match="unpack it first"):
        check_model(source)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b"PK\3\4", "zip file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_a_sound_file_of_another_kind_is_named(content, words, tmp_path):
    (tmp_path / "model.bin").write_bytes(content + bytes(99))
    with pytest.raises(ModelError, match=words):
        check_model(tmp_path / "model.bin")


def test_a_part_of_a_saved_model_leads_to_the_whole(broken):
    for name in ("variables", "variables/variables", "variables/variables.index"):
        with pytest.raises(ModelError, match=r"give the folder that has saved_model\.pb"):
            check_model(broken / name)


@pytest.mark.parametrize(
    "named", ["best/model", "{run}/best/model", "/elsewhere/run/best/model", "C:\\run\\best\\model", "../other/model"]
)
def test_the_copy_names_the_checkpoint_that_the_source_did(named, tmp_path):
    for value, prefix in enumerate(["run/model", "run/best/model", "other/model"]):
        with tf.Graph().as_default(), v1.Session() as session:
            session.run(v1.get_variable("w", initializer=value).initializer)
            v1.train.Saver().save(session, str(tmp_path / prefix))
    (tmp_path / "run/checkpoint").write_text(f"model_checkpoint_path: {json.dumps(named.format(run=tmp_path / 'run'))}")
    upgrade_model(tmp_path / "run", tmp_path / "new" / "copy")
    shutil.rmtree(tmp_path / "run")
    assert tf.train.load_variable(str(tmp_path / "new" / "copy"), "w") == (2 if "other" in named else 1)


def test_a_byte_order_mark_is_a_fault_where_a_loader_reads_the_file(tmp_path):
    meta = steps_with_one_graph(tmp_path / "old") / "model.meta"
    meta.write_text(meta.read_text(), "utf-8-sig", newline="\r\n")
    assert "byte order mark" in {problem.kind for problem in check_model(tmp_path / "old").problems}
    upgrade_model(tmp_path / "old", tmp_path / "new")
    with tf.Graph().as_default():
        assert v1.train.import_meta_graph(str(tmp_path / "new" / "model.meta"))


@pytest.mark.parametrize("name", ["run[1]", "back\\slash", os.fsdecode(b"caf\xe9"), "star*", "open["])
def test_a_path_at_which_tensorflow_cannot_read_variables(name, tmp_path):
    weight = tf.Variable(2.0)
    sound = save(tmp_path / "sound", lambda x: x * weight, weight=weight)
    report = check_model(moved := shutil.copytree(sound, tmp_path / name))
    try:
        loads = bool(outputs(moved))
    except TypeError:
        loads = False
    assert [problem.kind for problem in report.problems] == ([] if loads else ["path"]) and str(report)
    assert not upgrade_model(moved, tmp_path / "plain").remaining and len(outputs(tmp_path / "plain")) == 2
    if not loads:
        with pytest.raises(ModelError, match="could not read the copy's variables"):
            upgrade_model(sound, tmp_path / "new" / name)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma)])
def test_a_compressed_graph_is_named(suffix, module, tmp_path):
    (tmp_path / f"frozen.pb.{suffix}").write_bytes(module.compress(frozen().SerializeToString()))
    with pytest.raises(ModelError, match="one compressed file, and no tar archive"):
        check_model(tmp_path / f"frozen.pb.{suffix}")


def test_a_missing_temporary_folder_is_named(broken, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "old", "zip", broken)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert check_model(broken).problems
    with pytest.raises(ModelError, match="gone: no temporary folder can be made"):
        check_model(archive)
