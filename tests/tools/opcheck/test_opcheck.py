"""opcheck on TensorFlow's own ops. The whole survey is tests/survey.py; see docs/how-it-works.md."""

import contextlib
import importlib.util
import json
import os
import random
import select
import signal
import sys
import time

import pytest
from forks import start_opchecks_server
from helpers import ROOT, child, command, python
from survey import new_findings, ops_with_examples

from dynops._core.schema import registry
from dynops._tools.opcheck import child as children
from dynops._tools.opcheck import copies, jobs
from dynops._tools.opcheck.calls import Mode
from dynops._tools.opcheck.checking import OpChecker


def survey(*options, onednn="1"):
    return python(ROOT / "tests" / "survey.py", "--workers", 1, *options, TF_ENABLE_ONEDNN_OPTS=onednn)


@pytest.fixture(scope="module")
def process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(children, "_start_server", start_opchecks_server)
        with children.started(jobs.prepare) as started:
            patch.undo()
            yield started


def test_the_command_and_its_status(monkeypatch):
    monkeypatch.setattr(children, "_start_server", start_opchecks_server)
    done = command("opcheck", "Cholesky", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and [finding["kind"] for finding in report["findings"]] == ["gradient"]
    assert report["slips"] > 10 and not report["ok"]
    done = command("opcheck", "TPUReplicateMetadata")
    assert (done.returncode, done.stdout) == (2, "") and "has no example" in done.stderr
    assert command("opcheck", "Neg", "--import", "no_such_module").returncode == 2


def test_an_example_that_does_not_run_is_an_error():
    def program():
        import forks

        import dynops

        forks.make_opcheck_start_quickly()
        dynops.library("Cholesky").example(input=[1.0])
        try:
            dynops.opcheck("Cholesky")
        except dynops.Error as error:
            print(error)

    printed = child(program)
    assert printed.startswith("Cholesky: an example does not run.")


@pytest.mark.parametrize("op", ["Relu", "Max", "Xlogy", "RandomShuffle", "Log", "TopKV2", "MapDataset"])
def test_kinks_ties_and_chance_are_no_findings(op, process):
    check = OpChecker(process, registry.get(op))
    check.try_examples()
    assert check.report().ok


def test_it_writes_to_copies_of_the_files_that_an_example_names(tmp_path):
    for name in ("log", "log1", "notes"):
        (tmp_path / name).write_text("mine")

    def program():
        import sys

        import forks

        import dynops
        from dynops._core.schema import registry
        from dynops._tools.opcheck import child, jobs
        from dynops._tools.opcheck.calls import Mode
        from dynops._tools.opcheck.checking import OpChecker

        forks.make_opcheck_start_quickly()
        dynops.library("PrintV2").example(input="a line", output_stream=f"file://{sys.argv[1]}/log1")
        dynops.library("WriteFile").example(filename=f"{sys.argv[1]}/notes", contents="theirs")
        dynops.library("ReadFile").example(filename=f"{sys.argv[1]}/log")
        with child.started(jobs.prepare) as process:
            for op in ("PrintV2", "WriteFile", "ReadFile"):
                check = OpChecker(process, registry.get(op))
                check.try_slips(check.slips(), [Mode.EAGER])
            assert check.outcome(check.calls[-1], Mode.EAGER, True).arrays[0] == b"mine"
            with open(f"{process.copies}{sys.argv[1]}/log1") as copy:
                assert copy.read().startswith("minea line")

    child(program, tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(
        ["log", "log1", "notes"], "mine"
    )


def test_what_only_looks_like_a_path_is_left_alone(tmp_path):
    words = ["/", "/device:CPU:0", b"/no such folder/a", "a/b", 3]
    assert copies.on_copies(words, str(tmp_path)) == words and not [*tmp_path.iterdir()]


def test_children_do_not_import_from_the_working_folder(tmp_path, monkeypatch):
    for name in ("tensorflow", "numpy", "sitecustomize", "stray"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), *sys.path])
    with children.started(jobs.prepare) as process:
        assert process.call(importlib.util.find_spec, "stray") is None


def test_a_child_is_replaced_when_it_dies_or_hangs(process):
    first = process.call(os.getpid)
    with pytest.raises(children.DiedError, match="dies of SIGSEGV"):
        process.call(signal.raise_signal, signal.SIGSEGV)
    with pytest.raises(children.DiedError, match="exits with 3"):
        process.call(sys.exit, 3)
    with pytest.raises(children.HungError):
        process.call(time.sleep, 60, seconds=0.1)
    with pytest.raises(MemoryError):
        process.call(bytearray, 5 << 30)
    assert process.call(os.getpid) not in (first, os.getpid())


def test_an_interrupt_leaves_no_process_and_no_folder():
    with pytest.raises(KeyboardInterrupt), children.started(os.getpid) as process:
        pid, folder = process.call(os.getpid), process.call(os.getcwd)
        raise KeyboardInterrupt
    assert not os.path.exists(folder)
    with contextlib.suppress(ProcessLookupError):  # it is gone already
        assert select.select([os.pidfd_open(pid)], [], [], 100)[0]


def test_the_slips_in_functions_are_bounded_by_a_count(process):
    check = OpChecker(process, registry.get("Neg"))
    slips = check.slips()
    check.try_slips(slips, [Mode.EAGER, Mode.KNOWN], limit=2)
    assert check.report().unchecked == (f"{len(slips) - 2} of the slips in a tf.function, where 2 are drawn.",)


def test_a_seeded_sample_of_slips(process):
    draw = random.Random(0)
    for op in draw.sample(ops_with_examples(), 10):
        process.renew()
        check = OpChecker(process, registry.get(op))
        slips = check.slips()
        check.try_slips(draw.sample(slips, min(8, len(slips))), [Mode.EAGER, Mode.KNOWN])
        assert not new_findings(check.report())


@pytest.mark.thorough
@pytest.mark.parametrize(("onednn", "modes"), [("1", ("eager", "known", "ranks")), ("0", ("eager",))])
def test_a_seeded_sample_of_the_survey(onednn, modes):
    quick = "^(?!.*(LSTM|CudnnRNN|BestFeature|BatchNormGrad))"  # the gradients of each of those take minutes
    options = "--only", quick, "--ops", 30, "--slips", 12, "--seed", onednn
    done = survey(*options, *(f"--mode={mode}" for mode in modes), onednn=onednn)
    assert done.returncode == 0 and done.stdout.startswith("30 ops"), done.stdout + done.stderr[-1000:]


@pytest.mark.thorough
def test_the_survey_sees_a_death():
    done = survey("--only", "^LRNGrad$", "--tensorflow", "--only-slips", "--mode", "eager")
    assert done.returncode == 1 and "LRNGrad crash: The process dies" in done.stdout
