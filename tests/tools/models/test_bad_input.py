"""What is wrong with a path, an option or a node is named, and an upgrade then writes nothing."""

import os

import pytest
import tensorflow as tf
from tools.models.making import changed, edit, export, save

from dynops import ModelError, check_model, upgrade_model
from dynops._core import _tf


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "model", tf.tanh, weight=tf.Variable(1.0))


@pytest.mark.parametrize(
    ("words", "damage"),
    [
        ("a folder that contains it", lambda model: (model / "loop").symlink_to(model)),
        ("a broken link", lambda model: (model / "link").symlink_to("nowhere")),
        ("binary, so name it", lambda model: (model / "saved_model.pb").rename(model / "saved_model.pbtxt")),
    ],
)
def test_a_folder_that_cannot_be_copied(model, words, damage):
    damage(model)
    with pytest.raises(ModelError, match=words):
        upgrade_model(model, model.with_name("copy"))
    assert [path.name for path in model.parent.iterdir()] == ["model"]


def test_paths_and_options_that_name_no_model(model):
    os.mkfifo(pipe := model.with_name("pipe"))
    (state := model.with_name("checkpoint")).write_text('model_checkpoint_path: "gone"')
    for words, path, options in [
        ("a special file", pipe, {}),
        ("a list of checkpoints", state, {}),
        ("not UTF-8", "ram://\udcff", {}),
        ("for checkpoints and frozen graphs", model, {"outputs": "x"}),
        ("the names of nodes", model, {"outputs": [3]}),
    ]:
        with pytest.raises(ModelError, match=words):
            check_model(path, **options)


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("'T' is no type", lambda node: node.attr["T"].CopyFrom(_tf.AttrValue(i=1))),
        ("a dtype that this TensorFlow does not know", lambda node: node.attr["T"].CopyFrom(_tf.AttrValue(type=99))),
        ("/nonsense", lambda node: setattr(node, "device", "/nonsense:x:y")),
    ],
)
def test_a_damaged_node(tmp_path, words, change):
    report = check_model(changed(export(tmp_path / "old", tf.tanh), "Tanh", change))
    assert not report.ok and any(words in problem.detail for problem in report.problems)


def test_a_signature_that_names_no_node(tmp_path):
    def rename(stored):
        stored.meta_graphs[0].signature_def["serving_default"].outputs["output_0"].name = "gone:0"

    report = check_model(edit(export(tmp_path / "old", tf.tanh), rename))
    assert any("'gone', which the graph lacks" in problem.detail for problem in report.problems)


def test_a_damaged_index(model):
    (model / "variables" / "variables.index").write_bytes(b"damaged")
    assert "The index of its variables" in check_model(model).problems[0].detail
