"""opcheck on custom ops whose faults are known. They are loaded in child processes only."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from helpers import child, command, python

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")]

RECORDS = Path(__file__).with_name("planted_records.py").read_text(encoding="utf-8")


def check():
    import dataclasses
    import json
    import os
    import sys

    import forks

    import dynops
    from dynops import terms  # noqa: F401  (for the additions)
    from dynops._oplib.builds import ONEDNN
    from dynops._tools.opcheck import child

    folder, op, options, additions = sys.argv[1:]
    os.chdir(folder)
    sys.path.append(".")
    child.SECONDS = 2 if op == "Careless" and not additions else child.SECONDS  # it hangs
    if ONEDNN:  # whose allocator would wait for longer than that
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    else:
        forks.make_opcheck_start_quickly()
    exec(additions)
    try:
        report = dynops.opcheck(op, **{"load": "planted.so", "imports": ["planted_records"]} | json.loads(options))
        print(json.dumps(dataclasses.asdict(report) | {"text": repr(report), "html": report._repr_html_()}))
    except dynops.Error as error:
        print(json.dumps(str(error)))


LOADED = "import tensorflow as tf; tf.load_op_library('./planted.so'); import planted_records\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    assert command("build", Path(__file__).with_name("planted.cc"), "-o", folder / "planted.so").returncode == 0
    (folder / "planted_records.py").write_text(RECORDS)
    return folder


def checked(folder, op, additions="", **options):
    """The report, or the error's message."""
    report = json.loads(child(check, folder, op, json.dumps(options), additions))
    assert {path.name for path in folder.iterdir()} - {"__pycache__"} == {"planted.so", "planted_records.py"}
    return report


def findings(report):
    return {(finding["kind"], finding["argument"]): finding for finding in report["findings"]}


def pasted(finding):
    return child(finding["call"])


def test_a_sound_op_with_a_kink(folder):
    report = checked(folder, "SoundRamp")
    assert (report["ok"], report["findings"], report["unchecked"], report["gradients"]) == (True, [], [], 4)
    assert report["text"] == f"SoundRamp: nothing found in 1 example, {report['slips']} slips and 4 gradients"


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("Ramp", "The gradient of 'y' with respect to 'x' is 3 where the numerical one is 2, when 'moody' is True."),
        ("MuteRamp", "The gradient of 'y' with respect to 'x' is None where the numerical one is 2."),
        ("StiffRamp", "The second gradient of 'y' with respect to 'x' is None where the numerical one is"),
        ("HastyRamp", "The forward derivative of 'y' with respect to 'x' is 0 along a direction in which a tape gives"),
        ("BrittleRamp", "The gradient of 'y' with respect to 'x' is nan along a direction in which the numerical one"),
    ],
)
def test_gradients_that_the_first_at_the_example_does_not_show(folder, op, words):
    (finding,) = checked(folder, op)["findings"]
    assert finding["message"].startswith(words), finding
    if "nan" in words:
        assert finding["message"].endswith("when 'x' has zeros.")
        assert "nan" in python("-c", LOADED + finding["call"], cwd=folder).stdout
    if "forward" in words:
        shown = python("-c", LOADED + finding["call"], cwd=folder).stdout
        assert shown.startswith("forward:\ntf.Tensor([0. 0. 0.]") and "numerical:" in shown


def test_an_output_that_is_not_written(folder):
    (finding,) = checked(folder, "Patchy")["findings"]
    assert (finding["kind"], finding["message"]) == (
        "unwritten",
        "The kernel leaves some of 'y' unwritten, on an example.",
    )
    assert "-391.5" in pasted(finding)


def test_a_far_index_is_a_finding_and_a_large_size_is_none(folder):
    (finding,) = checked(folder, "Marks")["findings"]
    assert finding["message"] == "The process dies of SIGSEGV, when element 0 of 'at' is 100000000."


def test_damage_is_blamed_on_the_call_that_does_it(folder, tmp_path):
    (finding,) = checked(folder, "Spoils")["findings"]
    assert finding["message"] == "The process dies of SIGSEGV as the call is repeated, when 'first' has shape [0]."
    assert python("-c", finding["call"], cwd=tmp_path).returncode == -signal.SIGSEGV


def test_source_for_tensorflow_1_with_a_kernel_for_a_gpu(folder):
    def program():
        import sys

        import pytest

        import dynops

        assert "OldStyle" in dynops.load(sys.argv[1])
        old = dynops.ops.OldStyle()
        assert dynops.infer(old, [1.0]).shape == [1]
        with pytest.raises(dynops.ShapeError, match="old and scalar"):
            dynops.infer(old, 1.0)
        with pytest.raises(dynops.NoKernelError, match=r"kernels for GPU. To run it here, give it a dynops.fallback"):
            old([1.0])

    child(program, Path(__file__).with_name("planted.cc"))


def test_crashes_hangs_and_shapes(folder):
    report = checked(folder, "Careless")
    found = findings(report)
    assert list(found)[:3] == [("crash", "times"), ("crash", "room"), ("hang", "pause")]
    assert sorted(list(found)[3:]) == [("shape", "times"), ("shape", "x")]
    assert "SIGABRT (Check failed" in found["crash", "times"]["message"]
    assert "'times' is -1" in found["crash", "times"]["others"]
    assert found["crash", "room"]["message"] == "The process needs more than 4 GiB of memory, when 'room' is 8."
    assert found["hang", "pause"]["message"] == "The process gives no answer in 2 seconds, when 'pause' is -3."
    assert report["unchecked"] == ["the gradient, since none is registered."]
    assert not report["ok"] and "&#x27;pause&#x27; is -3" in report["html"]
    times = int(found["shape", "times"]["message"].rstrip(".").split()[-1])
    assert pasted(found["shape", "times"]) == f"(2,) ({2 * times},)\n"
    with pytest.raises(AssertionError, match="Check failed"):
        pasted(found["crash", "times"])


def test_a_read_out_of_bounds_an_index_in_a_float_and_the_least_value_of_an_attr(folder):
    found = findings(checked(folder, "Trusting"))
    assert {("crash", "row"), ("crash", "taps"), ("read", "bias")} <= found.keys()
    assert "unwritten" not in {kind for kind, _ in found} and "out of bounds" in found["read", "bias"]["message"]


def test_a_module_may_import_tensorflows_keras(tmp_path):
    (tmp_path / "uses_keras.py").write_text("from tensorflow.keras import layers\n")
    done = python("-m", "dynops", "opcheck", "Neg", "--import", "uses_keras", cwd=tmp_path)
    assert done.returncode == 0, done.stderr[-1000:]


def test_a_gradient_and_a_graph_result(folder):
    report = checked(folder, "Ramp", LOADED + "dynops.library(op).example(x=[1.0, 2.0], moody=True)")
    assert [finding["message"] for finding in report["findings"]] == [
        "The gradient of 'y' with respect to 'x' is 3 where the numerical one is 2.",
        "'y' has 2.0 as element 0 eagerly, but 3.0 in a tf.function.",
    ]
    assert "registered:\n[[3. 0.]" in pasted(findings(report)["gradient", "x"])
    assert "[3. 5.]" in pasted(findings(report)["graph", ""])


def test_requirements_of_this_process_end_the_crashes(folder):
    needs = "terms.size('times') == 1, terms.values('times') >= 0, terms.attr('pause') > 0, terms.attr('room') < 8"
    report = checked(folder, "Careless", LOADED + f"dynops.library(op).require({needs}, why='Unsafe.')")
    assert {kind for kind, _ in findings(report)} == {"shape"}


def test_what_cannot_be_checked_is_never_sound(folder):
    assert "has no example" in checked(folder, "Careless", imports=())
    assert "with dynops.load" in checked(folder, "Ramp", LOADED, load=(), imports=())
    assert "registers it in imports=" in checked(folder, "Ramp", LOADED, imports=())


def test_install_reaches_the_wrappers_of_a_custom_library(folder):
    def program():
        import sys

        import pytest
        import tensorflow as tf

        import dynops

        careless = tf.load_op_library(sys.argv[1]).careless
        dynops.install()
        dynops.library("Careless").require(dynops.terms.values("times") >= 0, why="It would abort.")
        for call in (careless, tf.function(careless, autograph=False)):
            assert call([1.0], 1).numpy().tolist() == [1]
            with pytest.raises(tf.errors.InvalidArgumentError, match="would abort"):
                call([1.0], -1)  # which a graph knows while it is traced

    child(program, folder / "planted.so")
