"""Times `dynops.load` on the op of docs/your-own-ops.md, beside the plain g++ line with the same optimisation."""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tensorflow as tf

PAGE = Path(__file__).parent.parent / "docs" / "your-own-ops.md"
# The clock starts after TensorFlow's import, and before that of dynops.
LOAD = """import sys, time, tensorflow
start = time.perf_counter()
import dynops
assert dynops.load(sys.argv[1]) == ["MovingSum"]
print(time.perf_counter() - start)"""


def plain(source: Path) -> float:
    flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
    start = time.perf_counter()
    words = ["g++", "-w", "-O2", "-DNDEBUG", "-shared", "-fPIC", source, "-o", source.with_suffix(".so"), *flags]
    subprocess.run(words, check=True)
    return time.perf_counter() - start


def loaded(source: Path) -> float:
    environment = os.environ | {"XDG_CACHE_HOME": str(source.parent), "CXX": "g++"}
    done = subprocess.run([sys.executable, "-c", LOAD, source], env=environment, capture_output=True, check=True)
    return float(done.stdout)


def one_round() -> tuple[float, float, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "moving_sum.cc")
        source.write_text(re.findall(r"```cpp\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[0])
        baseline, first, kept = plain(source), loaded(source), loaded(source)
    return baseline, first, first / baseline, kept


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = [one_round() for _ in range(parser.parse_args().rounds)]
    for label, values in zip(("g++, s", "first load, s", "first load over g++", "kept load, s"), zip(*rounds)):
        print(f"{label:20} {statistics.median(values):6.2f}   ({min(values):.2f} to {max(values):.2f})")
