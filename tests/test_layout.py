"""Where TensorFlow's private API and ops' names may stand, and what a first call loads."""

import ast
import collections
import pickle
import re
import traceback
from pathlib import Path

import pytest
from helpers import ROOT, child

import dynops
from dynops._core import _errors, _tf
from dynops._core.schema import registry

PACKAGE = Path(dynops.__file__).parent
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_the_tests_mirror_the_four_parts():
    parts = {path.parts[0].lstrip("_") for path in TREES if len(path.parts) > 1}
    assert parts == {"core", "repairs", "oplib", "tools"}
    assert [name for name in parts if not list((ROOT / "tests" / name).rglob("test_*.py"))] == []


def test_no_two_files_have_one_name():
    names = collections.Counter(path.name for path in TREES if path.name != "__init__.py")
    assert [name for name, count in names.items() if count > 1] == []


def test_modules_that_are_imported_by_name_keep_the_order_too():
    """import-linter sees only import statements."""
    order = ["_core", "_repairs", "_oplib", "_tools"]
    for path, tree in TREES.items():
        texts = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and type(node.value) is str)
        named = {text.split(".")[1] for text in texts if re.fullmatch(r"dynops\._[\w.]+", text)}
        allowed = order[: order.index(path.parts[0]) + 1] if len(path.parts) > 1 else order
        assert named <= set(allowed), path


def load_with_a_first_call():
    import sys

    import tensorflow as tf

    import dynops

    dynops.ops.AddV2()(tf.ones([2]), tf.ones([2]))
    print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("dynops")), sep="\n")


def test_a_first_call_loads_little():
    files = [Path(line) for line in child(load_with_a_first_call).splitlines()]
    assert len(files) <= 60 and sum(len(file.read_text(encoding="utf-8").splitlines()) for file in files) <= 8000


def test_no_two_classes_have_one_name():
    classes = (node.name.lstrip("_") for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in collections.Counter(classes).items() if count > 1] == []


def test_private_tensorflow_is_touched_in_one_file_and_no_code_is_generated():
    others = {path: tree for path, tree in TREES.items() if path.name != "_tf.py"}
    nodes = [node for tree in others.values() for node in ast.walk(tree)]
    ours = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    ours |= {node.target.id for node in nodes if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)}
    stored = (node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    ours |= {node.attr for node in stored if getattr(node.value, "id", "") == "self"}
    ours = ours - {"_as_graph_element"} | {"_fields", "_make", "_replace", "_asdict", "_exit", "_run_module_as_main"}
    for path, tree in others.items():
        # No editor follows `_tf.py` to the names of the ops, so these two import them, for editors only.
        spared = {"tensorflow._api.v2.raw_ops.*"} if str(path) in ("ops.py", "raw_ops.py") else set()
        assert {name for name in imports(tree) if name.startswith("tensorflow.")} == spared, path
        read = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        assert {name for name in read if re.fullmatch(r"_[^_].*", name)} - ours == set(), path
    for path, tree in TREES.items():
        assert not {getattr(node, "id", None) for node in ast.walk(tree)} & {"exec", "eval", "compile"}, path


def test_each_name_in_that_file_is_used():
    (own,) = (tree for path, tree in TREES.items() if path.name == "_tf.py")
    used = {node.id for node in ast.walk(own) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for tree in TREES.values():
        members = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
        used |= {node.attr for node in members if getattr(node.value, "id", "") == "_tf"}
        used |= {name.rpartition(".")[2] for name in imports(tree) if name.startswith("dynops._core._tf.")}
    assert [name for name in vars(_tf) if not name.startswith("__") and name not in used] == []


def test_the_machinery_knows_no_single_op():
    """It names only the nodes that it makes itself, and those that TensorFlow puts between others."""
    made = {"Const", "NoOp", "Placeholder", "VariableV2", "VariableShape", "PartitionedCall", "StatefulPartitionedCall"}
    known = set(registry.listed()) - made - {"Identity", "ReadVariableOp"}
    for path, tree in TREES.items():
        if path.parts[0] != "_oplib" and "models" not in path.parts:
            assert not {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)} & known, path


@pytest.mark.parametrize("kind", [k for n, k in vars(_errors).items() if n.endswith("Error") and n[0] != "_"])
def test_errors_show_a_public_class_and_pickle_as_their_own(kind):
    (line,) = traceback.format_exception_only(kind("words"))
    module, name = line.partition(":")[0].split(".")
    assert (module, line.endswith(": words\n")) == ("dynops", True) and issubclass(kind, getattr(dynops, name))
    restored = pickle.loads(pickle.dumps(kind("words")))
    assert (type(restored), str(restored)) == (kind, "words")
