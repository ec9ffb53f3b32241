"""Plots the speedup per matrix from a JSON file of run.py.

python benchmarks/plot.py benchmark.json headline.png
"""

import argparse
import itertools
import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from report import Results


def plot(results: Results, suite: str) -> Figure:
    records = [r for r in results.records if r.suite == suite and "speedup" in r.figures]
    if not records:
        raise SystemExit(f"no speedups of suite {suite} in the file")
    by_matrix = defaultdict(list)
    for record in records:
        by_matrix[record.matrix].append(record.figures["speedup"])
    matrices = sorted(by_matrix, key=lambda name: statistics.geometric_mean(by_matrix[name]))
    mean = statistics.geometric_mean(record.figures["speedup"] for record in records)

    figure = Figure(figsize=(8, 1.6 + 0.26 * len(matrices)), layout="constrained")
    axes = figure.subplots()
    groups = dict.fromkeys(record.group for record in records)
    for group, marker in zip(groups, itertools.cycle("os^Dv<>P")):
        members = [record for record in records if record.group == group]
        speedups = [record.figures["speedup"] for record in members]
        rows = [matrices.index(record.matrix) for record in members]
        axes.plot(speedups, rows, marker, label=group)
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(mean, color="grey", linestyle="--", label=f"geometric mean {mean:.2f}x")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(range(len(matrices)), matrices)
    axes.set_xlabel("The fastest peer's time over pysparsemm's")
    hardware = results.machine.get("gpu") or f"{results.machine['cores']} CPU cores"
    axes.set_title(f"{suite.capitalize()} suite, {hardware}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("png", type=Path)
    parser.add_argument("--suite", default="headline")
    options = parser.parse_args()
    plot(Results.load(options.json), options.suite).savefig(options.png, dpi=110)


if __name__ == "__main__":
    main()
