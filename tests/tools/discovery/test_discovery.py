import dataclasses
import html.parser
import inspect
import json
import pydoc
import re
import rlcompleter
import sys

import pexpect
import pytest
import tensorflow as tf
from helpers import child, command, python

import dynops
from dynops import describe, infer, ops, raw_ops
from dynops._core.schema import markup, prose
from dynops._core.schema import registry as _registry

Spec = tf.TensorSpec


def namespace():
    return {"ops": ops, "builder": ops.MatMul(), "inst": ops.MatMul().build_instance([[1.0]], [[1.0]])}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [("ops.SparseCr", "ops.SparseCrossHashed"), ("builder.", "builder.transpose_a"), ("inst.", "inst.product")],
)
def test_completion_in_the_plain_repl(text, wanted):
    assert wanted in [match.rstrip("()") for match in rlcompleter.Completer(namespace()).attr_matches(text)]


@pytest.mark.parametrize("text", ["ops.MatMul.", "ops.MatMulInst.", "builder.", "inst.", "entry."])
def test_completion_offers_nothing_of_autograph(text):
    offered = rlcompleter.Completer(namespace() | {"entry": dynops.library("Neg")}).attr_matches(text)
    assert offered and [name for name in offered if "autograph" in name] == []


@pytest.mark.parametrize("jedi", [True, False])
def test_completion_in_ipython(jedi, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    import IPython
    from IPython.core.completer import provisionalcompleter

    shell = IPython.InteractiveShell.instance()
    shell.user_ns.update(namespace(), cross=ops.SparseCrossHashed())
    shell.Completer.use_jedi, shell.Completer.jedi_compute_type_timeout = jedi, 0
    cases = {"ops.SparseCr": "SparseCrossHashed", "builder.": "transpose_a", "inst.": "product"}
    if jedi or IPython.version_info >= (8, 20):
        cases |= {"ops.MatMul().transpose_a(True).": "transpose_b", "ops.MatMul.new().": "build"}
        cases |= {"builder.build_instance(1, 1).": "product"}
    for text, wanted in (cases | {"cross.build_instance(": "dense_inputs="}).items():
        with provisionalcompleter():
            found = [c.text.rpartition(".")[2] for c in shell.Completer.completions(text, len(text))]
        assert wanted in found, text


def test_a_real_ipython_completes_and_shows_help(tmp_path, monkeypatch):
    for name, value in {
        "IPYTHONDIR": str(tmp_path),
        "TERM": "xterm",
        "PROMPT_TOOLKIT_NO_CPR": "1",
        "PAGER": "cat",
    }.items():
        monkeypatch.setenv(name, value)
    arguments = [
        "-m",
        "IPython",
        "--no-banner",
        "--colors=nocolor",
        "-i",
        "-c",
        "import preloaded; from dynops import ops; ops.MatMul",
    ]
    terminal = pexpect.spawn(sys.executable, arguments, encoding="utf-8", timeout=120, dimensions=(200, 120))
    try:
        terminal.expect(r"In \[")
        terminal.send("ops.MatMul().transpose_a(True).add_c\t")
        terminal.expect("ontrol_input")
        terminal.sendcontrol("c")
        terminal.send("ops.MatMul?\r")
        terminal.expect("Multiply the matrix")
    finally:
        terminal.close(force=True)


def test_dir_makes_no_class_and_hides_internal_and_test_ops():
    def program():
        from dynops import ops, raw_ops
        from dynops._core.api import factory

        names = set(dir(ops))
        assert not factory._made
        assert {"MatMul", "MatMulInst", "XlaDot"} <= names and "MatMul" in dir(raw_ops)
        hidden = ["_Arg", "TypeListTwice", "None_", "Namespace_TestStringOutput"]
        assert names.isdisjoint(hidden) and all(hasattr(ops, name) for name in hidden)

    child(program)


def test_signatures():
    assert list(inspect.signature(ops.Sum).parameters) == ["keep_dims", "T", "Tidx"]
    assert str(inspect.signature(ops.Sum())) == "(input, axis, *, scope=None, name=None)"
    assert inspect.signature(ops.Sum().build_instance).return_annotation is ops.SumInst
    assert str(inspect.signature(raw_ops.LeakyRelu)) == "(features, alpha=0.2, *, name=None)"


def test_help():
    for documented in (ops.Sum, ops.SumInst, raw_ops.Sum):
        text = " ".join(pydoc.render_doc(documented, renderer=pydoc.plaintext).replace("|", " ").split())
        assert "Computes the sum of elements" in text
        assert "axis (Tidx): The dimensions to reduce." in text
        assert "keep_dims (bool; default False): If true, retain" in text
        assert "Tidx (type; inferred; one of int32, int64)" in text
        assert "input and output have the same dtype (T)" in text
    assert "If true, retain" in ops.Sum.keep_dims.__doc__ and "The tensor to reduce" in ops.SumInst.input.__doc__


@pytest.mark.parametrize(
    ("op", "status", "replacement"),
    [
        ("MatMul", "native", None),
        ("BoostedTreesBucketize", "fallback", None),
        ("XlaSetBound", "XLA only", None),
        ("SegmentSumV2", "fallback", None),
        ("ApplyAdam", "graph only", "ResourceApplyAdam"),
        ("BoostedTreesPredict", "fallback", None),
        ("TPUOrdinalSelector", "no kernel", None),
        ("BatchMatrixInverse", "removed", "MatrixInverse"),
    ],
)
def test_statuses(op, status, replacement):
    found = describe(op)
    assert (found.name, found.status, found.replacement) == (op, status, replacement)
    assert found == describe(getattr(ops, op)) == describe(getattr(ops, op)()) == describe(getattr(raw_ops, op))
    assert status in str(found) and status in found._repr_html_()


def test_facts_and_skeleton():
    found = describe(ops.MatMul(transpose_a=True))
    assert "float32" in found.kernels["CPU"]["T"] and "uint8" not in found.kernels["CPU"]["T"]
    assert found.skeleton == "ops.MatMul(transpose_a=True)(a=..., b=...)"
    assert [describe(op).gradient for op in ("MatMul", "Shape", "SparseCrossHashed")] == [
        "registered",
        "none",
        "absent",
    ]
    assert describe("RandomUniform").stateful and not found.stateful
    with pytest.raises(dynops.Error, match="an op's name"):
        describe(3)


def test_sentences_are_whole():
    found = describe("BoostedTreesPredict")
    assert found.summary.endswith("on input instances and computes the logits.")
    assert found.description.startswith("It is designed")
    assert found.inputs[1].doc == "A list of rank 1 Tensors containing bucket id for each feature."
    assert describe("Digamma").summary.endswith("element-wise.")
    assert describe("FakeQuantWithMinMaxVars").summary.endswith("via global float scalars")  # whole, without a stop


def test_the_skeleton_has_the_attrs_that_its_inputs_need():
    skeleton = describe("ParseSequenceExampleV2").skeleton
    for needed in ("context_sparse_types", "context_dense_shapes", "feature_list_dense_types", "context_dense_keys"):
        assert f"{needed}=..." in skeleton
    assert "Ncontext_sparse" not in skeleton and "split_types" not in skeleton


def test_every_op_is_described_in_its_own_words():
    for name in _registry.listed():
        found = dynops._tools.discovery.description.described(_registry.get(name), {}, [])
        json.dumps(dataclasses.asdict(found))
        compile(found.skeleton, name, "eval")
        assert not [f for f in (*found.inputs, *found.attrs) if f.doc.startswith(("A `Tensor` of type `", "`."))], name


def test_the_purpose_and_the_example_come_first():
    found = describe("Unique")
    for text in (str(found), found._repr_html_(), ops.Unique.__doc__):
        places = [text.index(part) for part in (found.purpose[:40], "inst = ops.Unique", "out_idx", found.summary)]
        assert places == sorted(places)


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        (
            "See [the guide](https://example.org/a_(b)) or [this](../x.md).",
            "See the guide (https://example.org/a_(b)) or this.",
        ),
        (
            "**Note**: it is *not* a*b*c, x * y * z or f(*args, **kwargs).",
            "Note: it is not a*b*c, x * y * z or f(*args, **kwargs).",
        ),
        ('A.\n\n<div style="width:70%">\n<img src="a.png" alt>\n</div>\n\nB <b>c</b>.', "A.\n\nB c."),
        (
            "limits<T>::max() and <tf.Tensor: shape=()>, if a<b and c>d",
            "limits<T>::max() and <tf.Tensor: shape=()>, if a<b and c>d",
        ),
        (
            "So:\n```python\nx = y**2 # *a*\n  <b>\n```\nThen `*z*`.",
            "So:\n\n    x = y**2 # *a*\n      <b>\n\nThen `*z*`.",
        ),
        ("Try:\n>>> f(*a*2)\n<b>\n\nDone.", "Try:\n\n    >>> f(*a*2)\n    <b>\n\nDone."),
        (r"\\(y = \frac{1}{\sqrt{x}}\\) and $$\text{lr} \cdot \beta$$", "y = (1) / (sqrt(x)) and lr * beta"),
        ("convert $src.gif $dst.gif", "convert $src.gif $dst.gif"),
        ("@compatibility(numpy)\nAs np.angle.\n@end_compatibility", "As np.angle."),
    ],
)
def test_markup_is_taken_out_and_nothing_else(marked, plain):
    assert markup.plain(marked) == plain


def test_no_op_shows_raw_markup():
    for name in _registry.listed():
        text = prose.of(_registry.get(name))
        shown = " ".join([text.summary, text.description, *text.notes.values()])
        assert not re.search(r"```|</?(div|img|br?)\b|\]\(\s*http|\$\$|@(end_)?compatibility|\*\*[A-Z]", shown), name
    page = describe("GatherV2")._repr_html_()
    assert "<code>indices</code>" in page and "`" not in page


def test_text_stays_text():
    nasty = "`<script>x</script>` [bold]y[/bold] \x1b[31m"
    texts = dict.fromkeys(["purpose", "summary", "description", "skeleton"], nasty)
    found = dataclasses.replace(describe("Neg"), ties=(nasty,), **texts)
    tags = []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(found._repr_html_())
    assert "table" in tags and "script" not in tags
    assert str(found).count("[bold]y[/bold]") == 5 and "\x1b" not in str(found)


def test_infer():
    assert infer(ops.MatMul(transpose_a=True), Spec([3, None]), b=tf.ones([3, 5])) == Spec([None, 5])
    assert infer(ops.Reshape(), Spec([6], tf.int8), [2, -1]) == Spec([2, 3], tf.int8)
    assert infer(ops.Split(num_split=2), 0, Spec([4])) == (Spec([2]), Spec([2]))
    assert infer(ops.TopKV2(), Spec([9]), tf.constant(2)).indices == Spec([2], tf.int32)
    assert infer(ops.BoostedTreesBucketize(), [Spec([7])], [Spec([2])]) == (Spec([7], tf.int32),)
    assert infer(ops.AssignAdd(), Spec([2]), Spec([2])) == Spec([2])
    variable = tf.Variable(1.0)
    assert infer(ops.AssignAddVariableOp(), variable, 1.0) is None and variable.numpy() == 1
    with pytest.raises(dynops.ShapeError, match=r"MatMul: .* 'a' \[2, 3\], 'b' \[2, 3\]"):
        infer(ops.MatMul(), Spec([2, 3]), Spec([2, 3]))


def test_the_command():
    shown = python("-m", "dynops", "show", "MatMul", "--json", TF_ENABLE_ONEDNN_OPTS="1", TF_CPP_MIN_LOG_LEVEL="0")
    assert (json.loads(shown.stdout)["name"], shown.stderr) == ("MatMul", "")
    found = command("search", "cross", "hash", "--dtype", "string", "--no-differentiable")
    assert found.stdout.splitlines()[1].startswith("SparseCrossHashed") and "\x1b" not in found.stdout
    for arguments, cause in ((["Matmul"], "Did you mean 'MatMul'"), (["Neg", "--load", "absent.so"], "no absent.so")):
        failed = command("show", *arguments)
        assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (2, "", 1) and cause in failed.stderr
    for flag in ("--help", "--version"):
        quick = python("-X", "importtime", "-m", "dynops", flag)
        assert quick.returncode == 0 and "dynops" in quick.stdout and "tensorflow" not in quick.stderr


def test_xla_kernels_are_known_before_any_op_has_run():
    assert child("import dynops; print(dynops.describe('XlaSetBound').status)") == "XLA only\n"


def test_chains_complete_on_classes_that_nothing_has_used(tmp_path):
    def program():
        import os
        import sys

        os.environ["IPYTHONDIR"] = sys.argv[1]
        import IPython
        from IPython.core.completer import provisionalcompleter

        from dynops import ops

        shell = IPython.InteractiveShell.instance(user_ns={"ops": ops})
        for jedi, first, second in ((True, "Cumsum", "Sum"), (False, "Cumprod", "Prod")):
            shell.Completer.use_jedi, shell.Completer.jedi_compute_type_timeout = jedi, 0
            assert "reverse" not in vars(getattr(ops, first)) and "keep_dims" not in vars(getattr(ops, second))
            for text, wanted in ((f"ops.{first}().reverse(True).", "exclusive"), (f"ops.{second}.new().", "keep_dims")):
                with provisionalcompleter():
                    found = [c.text.rpartition(".")[2] for c in shell.Completer.completions(text, len(text))]
                assert wanted in found, text

    child(program, tmp_path)
