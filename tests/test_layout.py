"""The shape of the package: what may import what, and where TensorFlow's private API and ops' names may stand."""

import ast
import collections
import pickle
import re
import traceback
from pathlib import Path

import pytest
from helpers import ROOT

import dynops
from dynops._core import _errors
from dynops._core.schema import registry

PACKAGE = Path(dynops.__file__).parent
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}
# Each may import only from those before it, and from its own line.
ORDER = [
    "_errors _tf _text _cache _namespace _imports _frames",
    "_terms _examples",
    "_schema",
    "_check _libraries",
    "_dispatch",
    "_api",
    "_oplib _keras",
    "_display _discovery _models _opcheck _programs _cli",
    "__init__ __main__ ops raw_ops terms",
]
LEVELS = {name: level for level, names in enumerate(ORDER) for name in names.split()}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def against_the_order(path, tree):
    inner = (name.split(".")[1] for name in imports(tree) if name.startswith("dynops."))
    return [name for name in inner if LEVELS[name] > LEVELS[path.parts[0].removesuffix(".py")]]


def test_imports_run_one_way():
    assert {path: found for path, tree in TREES.items() if (found := against_the_order(path, tree))} == {}
    assert against_the_order(Path("_check/plan.py"), ast.parse("from dynops._core.api import call")) == ["_api"]


def test_the_tests_mirror_the_folders():
    folders = {path.parts[0].lstrip("_") for path in TREES if len(path.parts) > 1}
    assert [name for name in folders if not list((ROOT / "tests" / name).rglob("test_*.py"))] == []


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
    source = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    uses = collections.Counter(re.findall(r"\w+", source))
    assert [name for name in vars(dynops._core._tf) if not name.startswith("__") and uses[name] < 2] == []


def test_the_machinery_knows_no_single_op():
    """It names only the nodes that it makes itself, and those that TensorFlow's tracing puts between others."""
    made = {"Const", "NoOp", "Placeholder", "VariableV2", "VariableShape", "PartitionedCall", "StatefulPartitionedCall"}
    known = set(registry.listed()) - made - {"Identity"}
    for path, tree in TREES.items():
        if path.parts[0] not in ("_oplib", "_models"):
            assert not {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)} & known, path


@pytest.mark.parametrize("kind", [k for n, k in vars(_errors).items() if n.endswith("Error") and n[0] != "_"])
def test_errors_show_a_public_class_and_pickle_as_their_own(kind):
    (line,) = traceback.format_exception_only(kind("words"))
    module, name = line.partition(":")[0].split(".")
    assert (module, line.endswith(": words\n")) == ("dynops", True) and issubclass(kind, getattr(dynops, name))
    restored = pickle.loads(pickle.dumps(kind("words")))
    assert (type(restored), str(restored)) == (kind, "words")
