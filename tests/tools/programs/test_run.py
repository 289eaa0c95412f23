"""`dynops run` leaves a program all that `python` gives it."""

import py_compile
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, python

TELLS = Path(__file__).with_name("tells.py").read_text(encoding="utf-8")
NEEDS_HELP = Path(__file__).with_name("needs_help.py").read_text(encoding="utf-8")
STARTS = (), ("-m", "dynops", "run")


@pytest.mark.parametrize("ending", ["error", "exit", "interrupt"])
def test_arguments_path_status_and_traceback(tmp_path, ending):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "script.py").write_text(TELLS)
    given = ("folder/script.py", "--help", "--", "-m", ending)
    want, got = (python(*start, *given, cwd=tmp_path) for start in STARTS)
    assert (got.returncode, got.stdout, got.stderr) == (want.returncode, want.stdout, want.stderr)
    assert [path.name for path in (tmp_path / "folder").iterdir()] == ["script.py"]


@pytest.mark.parametrize("safe", ["", "1"])
@pytest.mark.parametrize(
    "given", ["-m tools.job", "-mtools", "-m absent", "tools/job.py", "job.pyc", "tools", "job.zip"]
)
def test_each_way_to_name_a_program(tmp_path, given, safe):
    (tmp_path / "tools").mkdir()
    for name in ("job.py", "__main__.py"):
        (tmp_path / "tools" / name).write_text(TELLS)
    py_compile.compile(tmp_path / "tools" / "job.py", tmp_path / "job.pyc")
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        archive.writestr("__main__.py", TELLS)
    want, got = (python(*start, *given.split(), "error", cwd=tmp_path, PYTHONSAFEPATH=safe) for start in STARTS)
    assert (got.returncode, got.stdout, got.stderr) == (want.returncode, want.stdout, want.stderr)


def test_the_programs_modules_win_over_those_that_dynops_has_imported(tmp_path):
    (tmp_path / "folder" / "email").mkdir(parents=True)
    for name in ("argparse.py", "calendar.py", "email/__init__.py", "email/utils.py"):
        (tmp_path / "folder" / name).write_text("print(__name__)")
    (tmp_path / "folder" / "script.py").write_text("import argparse, calendar, email.utils")
    done = python("-m", "dynops", "run", "folder/script.py", cwd=tmp_path)
    assert (done.returncode, done.stdout.split()) == (0, ["argparse", "calendar", "email", "email.utils"])


def test_a_file_that_is_not_there(tmp_path):
    done = python("-m", "dynops", "run", "absent.py", cwd=tmp_path)
    assert done.returncode == 2 and "there is no file 'absent.py'" in done.stderr


@pytest.mark.thorough
def test_the_summary_tells_each_thing_once_in_two_groups(tmp_path):
    def line_of(words):
        return next(number for number, line in enumerate(NEEDS_HELP.splitlines(), 1) if words in line)

    (tmp_path / "script.py").write_text(NEEDS_HELP)
    done = python("-m", "dynops", "run", "--skip", "Lgamma", "--skip=Neg", "script.py", "--skip", cwd=tmp_path)
    summary = f"""dynops stood in for 2 ops.

TensorFlow could not have run these:
  SegmentSumV2: This machine has no kernel for it.
    {tmp_path}/script.py:{line_of("SegmentSumV2")}

These may differ from TensorFlow's numbers:
  SoftmaxCrossEntropyWithLogits: TensorFlow's gradient for it is wrong for labels that do not sum to 1.
    {tmp_path}/script.py:{line_of("tape.gradient")}
"""
    assert done.stdout == "skipped ['--skip']\n" and done.stderr.endswith(summary), done.stderr
    assert done.stderr.count("SegmentSumV2") == 1
    done = python("-m", "dynops", "run", "--skip", "Conv2d", "script.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "") and "No op named 'Conv2d'" in done.stderr


@pytest.mark.thorough
@pytest.mark.parametrize("first", ["import keras", "import dynops.terms"])
def test_the_program_may_configure_tensorflow_however_it_imports_it(tmp_path, first):
    lines = [
        first,
        "import tensorflow as tf",
        "tf.config.threading.set_intra_op_parallelism_threads(1)",
        "print(tf.raw_ops.SegmentSumV2(data=[1, 2], segment_ids=[0, 0], num_segments=1).numpy())",
    ]
    (tmp_path / "script.py").write_text("\n".join(lines))
    done = python("-m", "dynops", "run", tmp_path / "script.py")
    summary = f"  SegmentSumV2: This machine has no kernel for it.\n    {tmp_path}/script.py:4\n"
    assert (done.returncode, done.stdout) == (0, "[3]\n") and done.stderr.endswith(summary), done.stderr


@pytest.mark.thorough
def test_the_example_of_training_code_for_a_gpu():
    script = ROOT / "examples" / "gradient_penalty.py"
    plain, ours = (python(*start, script, TF_ENABLE_ONEDNN_OPTS="0") for start in STARTS)
    assert plain.returncode == 1 and ours.returncode == 0, ours.stderr[-2000:]
    first, *_, last = (float(line.split()[-1]) for line in ours.stdout.splitlines())
    assert last < first / 2 and "Conv2D: It has channels first (NCHW)." in ours.stderr
