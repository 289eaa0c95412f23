"""The benchmark runs and writes its files. Its times are not judged here."""

import json

import pytest
from helpers import ROOT, python


@pytest.mark.thorough
def test_the_benchmark_runs(tmp_path):
    result = python(ROOT / "benchmarks" / "run.py", "--rounds", 2, "--every", 100, "--output", tmp_path)
    assert result.returncode == 0, result.stderr[-2000:]
    cases = json.loads((tmp_path / "results.json").read_text())["cases"]
    assert {"dynops.raw_ops", "builder", "tf.add", "bare fast path"} <= cases[3]["ratios"].keys()
    assert {"worst", "share that lose", "90th percentile"} <= cases[0]["ratios"]["builder"].keys()
    assert (tmp_path / "ratios.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.thorough
def test_the_compiled_ops_are_timed():
    result = python(ROOT / "benchmarks" / "compiling.py", "--rounds", 1, "--only", "InTopK")
    assert result.returncode == 0 and "InTopK" in result.stdout, result.stderr[-2000:]


@pytest.mark.thorough
def test_a_tape_holds_as_much_under_install():
    result = python(ROOT / "benchmarks" / "programs.py", "--rounds", 2)
    assert result.returncode == 0, result.stderr[-2000:]
    assert [line.split()[-1] for line in result.stdout.splitlines() if "MiB" in line] == ["1.00", "1.00"]
