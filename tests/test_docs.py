"""Runs the examples in the README and the docs. `.ci/run` runs the README's two set-up commands."""

import ast
import doctest
import inspect
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from helpers import ROOT, child, command, python

import dynops

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def run_examples(page):
    """In the working folder. A block whose first line is a comment with a file's name is that file."""
    for text in (*blocks(page, "cpp"), *blocks(page, "py")):
        Path(text.split()[1]).write_text(text, encoding="utf-8")
    names = {"__name__": __name__}  # AutoGraph fails on a function of no module
    test = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), names, page.name, str(page), 0)
    assert doctest.DocTestRunner().run(test, out=sys.stderr.write).failed == 0
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("dynops "):
            words = shlex.split(line)[1:]
            # A build tries its library, whose op this process has registered already.
            result = python("-m", "dynops", *words) if words[0] == "build" else command(*words)
            has_effect = Path(words[-1]).exists() if words[0] == "build" else result.stdout
            assert result.returncode == 0 and has_effect, (line, result.stdout, result.stderr)
    if blocks(page, "cpp"):
        run_docstring("load")


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_examples_and_links(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not blocks(page, "python"), "write examples as pycon, so that their output is checked"
    if not blocks(page, "cpp"):
        run_examples(page)
    elif shutil.which("g++"):  # its op must stay out of this process
        call = "os.chdir(sys.argv[1]); test_docs.run_examples(pathlib.Path(sys.argv[2]))"
        child(
            f"import forks; forks.make_opcheck_start_quickly(); import os, pathlib, sys, test_docs; {call}",
            tmp_path,
            page,
        )
    else:
        pytest.skip("needs g++")
    prose = "".join(page.read_text(encoding="utf-8").split("```")[::2])
    for target in re.findall(r"\]\(([^)]+)\)", prose):
        file, _, anchor = target.partition("#")
        linked = page.parent / file if file else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], target


def documented():
    """Each public function, term and class but the errors, and what else has an example."""
    public = {name: getattr(dynops, name) for name in dynops.__all__ if name not in ("ops", "raw_ops")}
    public |= {f"terms.{name}": getattr(dynops.terms, name) for name in dynops.terms.__all__}
    public["Entry.require"] = dynops.library("NoOp").require
    return {name: value for name, value in public.items() if not name.endswith("Error")}


def run_docstring(name):
    names = {"tf": tf, "dynops": dynops, "ops": dynops.ops, "terms": dynops.terms}
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(documented()[name]), names, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(test, out=sys.stderr.write)
    assert tried and not failed, name


def test_the_examples_in_docstrings(tmp_path):
    """In a child, since some add to the records. That of `load` runs with the page that has its source."""

    def program():
        import forks

        forks.make_opcheck_start_quickly()
        import os
        import sys

        import test_docs

        os.chdir(sys.argv[1])
        for name in test_docs.documented():
            if name != "load":
                test_docs.run_docstring(name)

    child(program, tmp_path)


def test_docstrings_name_every_argument():
    for name, function in documented().items():
        if inspect.isroutine(function):
            text = inspect.getdoc(function)
            assert [word for word in inspect.signature(function).parameters if f"    {word}: " not in text] == [], name


def message_of(call):
    with pytest.raises(dynops.Error) as raised:
        call()
    return str(raised.value)


def test_the_messages_to_look_up_are_ours():
    """Each stands in the source as it is, or is put together for one of these calls."""
    ops, unsorted = dynops.ops, tf.SparseTensor([[1], [0]], [1.0, 2.0], [2])
    calls = [
        lambda: ops.MatMul()([[1.0]], [[1.0]], transpose_a=True),
        lambda: tf.function(lambda k: ops.TopK(k=k), autograph=False)(tf.constant(1)),
        lambda: ops.EditDistance()(hypothesis=unsorted, truth=unsorted),
        lambda: ops.SparseAdd()(unsorted, unsorted, 0.0),
        lambda: ops.MatMul()(tf.ones([1, 1], tf.uint8), tf.ones([1, 1], tf.uint8)),
    ]
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    files = (ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "dynops").rglob("*.py"))
    texts = "\n".join(str(node.value) for tree in files for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts += "\n".join(map(message_of, calls))
    pieces = [piece.strip() for message in re.findall(r"^\| `(.*?)` \|", page, re.M) for piece in message.split("...")]
    assert len(pieces) > 20 and [piece for piece in pieces if piece not in texts] == []


def test_the_install_line_has_every_other_dependency():
    (listed,) = re.findall(r"^dependencies = (.*)", (ROOT / "pyproject.toml").read_text(encoding="utf-8"), re.M)
    line = blocks(ROOT / "docs" / "troubleshooting.md", "sh")[0].splitlines()[0]
    assert shlex.split(line)[2:] == [name for name in ast.literal_eval(listed) if not name.startswith("tensorflow")]


def test_the_docs_name_the_whole_public_surface():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in dynops.__all__ if f"`{name}`" not in text] == []


def test_the_changelog_begins_with_this_version():
    assert (
        re.findall("^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)[0]
        == dynops.__version__
    )
