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
from collections.abc import Iterable
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import report
import tensorflow as tf
from cases import BASELINE, BUILDER, RAW, Case, changing_cases, eager_cases, graph_cases
from corpus import recorded_cases, sample_cases
from mended import mended_cases
from pipeline import pipeline_cases
from rich.console import Console
from rich.progress import track

UNSTEADY = "unsteady"


def disagreement(case: Case) -> str | None:
    """The first side whose result is not the baseline's, or UNSTEADY if the baseline's own results differ."""

    def values(side: str) -> list[Any]:
        with case.context():
            flat = tf.nest.flatten(case.evaluate(case.sides[side]()))
        return [
            (array.dtype, array.shape, repr(array.tolist()) if array.dtype == object else array.tobytes())
            for array in map(np.asarray, flat)
        ]

    if case.is_mended:
        return None
    expected = values(BASELINE)
    different = next((side for side in case.sides if values(side) != expected), None)
    for filler in range(1, 21) if different else ():
        # Some kernels leave an output unwritten, which shows once the memory that they get has been used.
        litter = [tf.fill([size], np.uint8(filler)) for size in range(1, 300, 4) for _ in range(3)]
        del litter
        if values(BASELINE) != expected:
            return UNSTEADY
    return different


def measure(case: Case, rounds: int, seconds: float) -> tuple[float, dict[str, list[float]]]:
    """The baseline's time for a call, and each other side's ratio to it in each round."""

    def batch(side: str, calls: int) -> float:
        with case.context():
            return timeit.timeit(case.sides[side], number=calls) / calls

    for side in case.sides:  # a first call traces
        batch(side, 1)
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


def corpus_summary(title: str, cases: Iterable[Case], console: Console) -> dict[str, Any]:
    baselines, left_out = [], []
    by_call: dict[str, list[tuple[float, str]]] = {RAW: [], BUILDER: []}
    for case in track(list(cases), title.capitalize(), console=console, auto_refresh=False):
        if (side := disagreement(case)) == UNSTEADY:
            left_out.append(case.name)
            continue
        if side:
            sys.exit(f"{case.name}: {side} does not give the result of tf.raw_ops.")
        baseline, found = measure(case, 9, 0.001)
        baselines.append(baseline)
        for side, values in found.items():
            by_call[side].append((statistics.median(values), case.name))
    if left_out:
        counts = ", ".join(f"{count} of {name}" for name, count in Counter(left_out).items())
        console.print(f"Left out, because tf.raw_ops disagrees with itself: {counts}", markup=False)
    ratios = {side: [ratio for ratio, _ in found] for side, found in by_call.items()}
    name = f"Geometric mean of {len(baselines):,} {title}"
    result = summary(name, statistics.geometric_mean(baselines), ratios, statistics.geometric_mean)
    for side, found in by_call.items():
        result["ratios"][side] |= {
            "90th percentile": statistics.quantiles(ratios[side], n=10)[-1],
            "99th percentile": statistics.quantiles(ratios[side], n=100, method="inclusive")[-1],
            "share that lose": statistics.mean(ratio > 1 for ratio in ratios[side]),
            "worst": sorted(found)[:-6:-1],
        }
    return result


def first_uses() -> dict[str, float]:
    script = Path(__file__).with_name("discovery.py")
    parts = "first_results", "classes", "search", "fallbacks"
    outputs = (subprocess.check_output([sys.executable, script, part]) for part in parts)
    return {name: value for output in outputs for name, value in json.loads(output).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("benchmark-results"), help="a folder for JSON and chart")
    parser.add_argument("--rounds", type=int, default=101)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="time only every Nth sample or recorded call")
    options = parser.parse_args()
    if options.rounds < 2 or not 1 <= options.every <= 100:
        parser.error("the spread needs at least 2 rounds, and --every of 1 to 100")
    options.output.mkdir(parents=True, exist_ok=True)
    tf.get_logger().setLevel("ERROR")
    console = Console(stderr=True)

    cases = []
    for case in track(
        [*eager_cases(), *changing_cases(), *graph_cases(), *pipeline_cases(), *mended_cases()],
        "Cases",
        console=console,
        auto_refresh=False,
    ):
        if side := disagreement(case):
            sys.exit(f"{case.name}: {side} does not give the result of tf.raw_ops.")
        cases.append(summary(case.name, *measure(case, options.rounds, 0.005), statistics.median))
    for title, as_tensors in (("recorded calls", False), ("recorded calls, on tensors", True)):
        cases.insert(0, corpus_summary(title, recorded_cases(options.every, as_tensors), console))
    cases.insert(0, corpus_summary("sample calls", sample_cases(options.every), console))

    machine = {"tensorflow": tf.__version__, "python": platform.python_version(), "cores": os.cpu_count()}
    results = {"machine": machine | {"platform": platform.platform()}, "cases": cases, "first_uses_ms": first_uses()}
    (options.output / "results.json").write_text(json.dumps(results, indent=2))
    report.draw(results, options.output / "ratios.png")
    report.print_tables(results)
    print(f"\nWrote results.json and ratios.png to {options.output}.")


if __name__ == "__main__":
    main()
