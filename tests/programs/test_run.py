"""`dynops run` leaves a program all that `python` gives it."""

import pytest
from helpers import ROOT, python

TELLS = """
import os, pickle, sys
class Own: pass
pickle.dumps(Own())
print(__name__, __file__, sys.argv, sys.path[0], "tensorflow" in sys.modules, os.environ.get("TF_CPP_MIN_LOG_LEVEL"))
def fails():
    raise {"error": ValueError("mine"), "exit": SystemExit(5), "interrupt": KeyboardInterrupt()}[sys.argv[-1]]
fails()
"""


@pytest.mark.parametrize("ending", ["error", "exit", "interrupt"])
def test_arguments_path_status_and_traceback(tmp_path, ending):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "script.py").write_text(TELLS)
    given = ("folder/script.py", "--help", "--", "-m", ending)
    want, got = (python(*start, *given, cwd=tmp_path) for start in ((), ("-m", "dynops", "run")))
    assert (got.returncode, got.stdout, got.stderr) == (want.returncode, want.stdout, want.stderr)
    assert [path.name for path in (tmp_path / "folder").iterdir()] == ["script.py"]


def test_a_module_and_a_file_that_is_not_there(tmp_path):
    (tmp_path / "script.py").write_text(TELLS)
    want, got = (python(*start, "-m", "script", "exit", cwd=tmp_path) for start in ((), ("-m", "dynops", "run")))
    assert (got.returncode, got.stdout) == (want.returncode, want.stdout)
    done = python("-m", "dynops", "run", "absent.py", cwd=tmp_path)
    assert done.returncode == 2 and "there is no file 'absent.py'" in done.stderr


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
    summary = (
        f"dynops stood in for 1 op.\n\nSegmentSumV2: This machine has no kernel for it.\n    {tmp_path}/script.py:4\n"
    )
    assert (done.returncode, done.stdout) == (0, "[3]\n") and done.stderr.endswith(summary), done.stderr


@pytest.mark.thorough
def test_the_example_of_training_code_for_a_gpu():
    script = ROOT / "examples" / "gradient_penalty.py"
    plain, ours = (python(*start, script, TF_ENABLE_ONEDNN_OPTS="0") for start in ((), ("-m", "dynops", "run")))
    assert plain.returncode == 1 and ours.returncode == 0, ours.stderr[-2000:]
    first, *_, last = (float(line.split()[-1]) for line in ours.stdout.splitlines())
    assert last < first / 2 and "Conv2D: This CPU's kernel does not take channels first." in ours.stderr
