"""Times dynops beside tf.raw_ops, interleaved in one process, and reports the ratios."""

from __future__ import annotations

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import timeit
from collections import Counter
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import report
import tensorflow as tf
from cases import BASELINE, BUILDER, RAW, Case, eager_cases, graph_cases
from corpus import corpus_cases
from rich.console import Console
from rich.progress import track


def disagreement(case: Case) -> str | None:
    """The first side whose result is not the baseline's. Every side has run once after this."""

    def values(side: str) -> list[Any]:
        with case.context():
            flat = tf.nest.flatten(case.evaluate(case.sides[side]()))
        return [
            (array.dtype, array.shape, repr(array.tolist()) if array.dtype == object else array.tobytes())
            for array in map(np.asarray, flat)
        ]

    expected = values(BASELINE)
    return next((side for side in case.sides if values(side) != expected), None)


def measure(case: Case, rounds: int, seconds: float) -> tuple[float, dict[str, list[float]]]:
    """The baseline's time for a call, and each other side's ratio to it in each round."""

    def batch(side: str, calls: int) -> float:
        with case.context():
            return timeit.timeit(case.sides[side], number=calls) / calls

    calls = max(1, int(seconds / batch(BASELINE, 3)))
    sides = list(case.sides)
    times: dict[str, list[float]] = {side: [] for side in sides}
    for turn in range(rounds):
        start = turn % len(sides)  # so that no side always follows the same one
        for side in sides[start:] + sides[:start]:
            times[side].append(batch(side, calls))
    baseline = times.pop(BASELINE)
    return statistics.median(baseline), {
        side: [t / b for t, b in zip(found, baseline)] for side, found in times.items()
    }


def summary(name: str, baseline: float, ratios: dict[str, list[float]], centre: Any) -> dict[str, Any]:
    def one(values: list[float]) -> dict[str, float]:
        low, _, high = statistics.quantiles(values)
        return {"ratio": centre(values), "low": low, "high": high, "samples": len(values)}

    return {"name": name, "baseline_us": 1e6 * baseline, "ratios": {side: one(v) for side, v in ratios.items()}}


def corpus_summary(path: Path, console: Console) -> dict[str, Any]:
    baselines, left_out = [], []
    ratios: dict[str, list[float]] = {RAW: [], BUILDER: []}
    for case in track(list(corpus_cases(path)), "Recorded calls", console=console, auto_refresh=False):
        if side := disagreement(case):
            left_out.append(f"{case.name} ({side})")
            continue
        baseline, found = measure(case, 9, 0.001)
        baselines.append(baseline)
        for side, values in found.items():
            ratios[side].append(statistics.median(values))
    if left_out:
        counts = ", ".join(f"{count} of {name}" for name, count in Counter(left_out).items())
        console.print(f"Left out, because a repeated call gave another result: {counts}", markup=False)
    name = f"Geometric mean of {len(baselines):,} recorded calls"
    return summary(name, statistics.geometric_mean(baselines), ratios, statistics.geometric_mean)


def first_uses() -> dict[str, float]:
    script = Path(__file__).with_name("discovery.py")
    outputs = (subprocess.check_output([sys.executable, script, part]) for part in ("classes", "search"))
    return {name: value for output in outputs for name, value in json.loads(output).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, help="a calls.jsonl.gz, with its replay.py beside it")
    parser.add_argument("--output", type=Path, default=Path("benchmark-results"), help="a folder for JSON and chart")
    parser.add_argument("--rounds", type=int, default=101)
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("the spread needs at least 2 rounds")
    if options.corpus and not (options.corpus.is_file() and options.corpus.with_name("replay.py").is_file()):
        parser.error(f"{options.corpus} must be a file, with a replay.py beside it")
    options.output.mkdir(parents=True, exist_ok=True)
    tf.get_logger().setLevel("ERROR")
    console = Console(stderr=True)

    cases = []
    for case in track([*eager_cases(), *graph_cases()], "Cases", console=console, auto_refresh=False):
        if side := disagreement(case):
            sys.exit(f"{case.name}: {side} does not give the result of tf.raw_ops.")
        cases.append(summary(case.name, *measure(case, options.rounds, 0.005), statistics.median))
    if options.corpus:
        cases.insert(0, corpus_summary(options.corpus, console))

    machine = {"tensorflow": tf.__version__, "python": platform.python_version(), "cores": os.cpu_count()}
    results = {"machine": machine | {"platform": platform.platform()}, "cases": cases, "first_uses_ms": first_uses()}
    (options.output / "results.json").write_text(json.dumps(results, indent=2))
    report.draw(results, options.output / "ratios.png")
    report.print_tables(results)
    print(f"\nWrote results.json and ratios.png to {options.output}.")


if __name__ == "__main__":
    main()
