"""The results of `run.py` as a table and as a chart."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from cases import BUILDER, RAW
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

LONGEST = 2
PERCENTILES = "90th percentile", "99th percentile"


def print_tables(results: dict[str, Any]) -> None:
    table = Table("case", "tf.raw_ops, µs", "side", "ratio", "quartiles", box=None)
    for case in results["cases"]:
        labels = [case["name"], f"{case['baseline_us']:,.1f}"]
        for side, found in case["ratios"].items():
            table.add_row(*labels, side, f"{found['ratio']:.2f}", f"{found['low']:.2f}-{found['high']:.2f}")
            labels = ["", ""]
    first_uses = Table("first uses", "ms", box=None)
    for name, value in results["first_uses_ms"].items():
        first_uses.add_row(name, f"{value:,.2f}")
    spread = Table("many calls", "side", *PERCENTILES, "share that lose", "worst", box=None)
    for case in results["cases"]:
        for side, found in case["ratios"].items():
            if "worst" in found:
                worst = ", ".join(f"{op} {ratio:.2f}" for ratio, op in found["worst"][:3])
                percentiles = (f"{found[name]:.2f}" for name in PERCENTILES)
                spread.add_row(case["name"], side, *percentiles, f"{found['share that lose']:.0%}", worst)
    Console(width=140).print(table, "", spread, "", first_uses)


def draw(results: dict[str, Any], path: Path) -> None:
    cases = results["cases"]
    figure = Figure(figsize=(9, 1.2 + 0.42 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for offset, side, colour in ((-0.19, RAW, "#9ecae1"), (0.19, BUILDER, "#2171b5")):
        found = [case["ratios"][side] for case in cases]
        rows = [row + offset for row in range(len(cases))]
        axes.barh(rows, [min(r["ratio"], LONGEST) for r in found], 0.38, color=colour, label=side)
        axes.hlines(rows, *([min(r[end], LONGEST) for r in found] for end in ("low", "high")), color="#333")
        for row, one in zip(rows, found):
            end = min(max(one["ratio"], one["high"]), LONGEST) + 0.012
            axes.text(end, row, f"{one['ratio']:.2f}", va="center", fontsize=8, bbox={"color": "white", "pad": 0})
    axes.axvline(1, color="black", linewidth=1, zorder=0)
    axes.set_yticks(range(len(cases)), [case["name"] for case in cases])
    axes.set_xlim(0, LONGEST + 0.25)
    axes.set_ylim(len(cases) - 0.4, -0.6)
    axes.set_xlabel(f"time over tf.raw_ops (less is faster); whiskers are quartiles; bars are cut at {LONGEST}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)
