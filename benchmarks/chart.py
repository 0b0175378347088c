"""Draws the speed chart from the benchmark's JSON: python -m benchmarks.chart results.json docs/speed.svg"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import matplotlib
import numpy as np
from matplotlib.figure import Figure

TICKS = [0.5, 1, 2, 3, 5, 10, 20, 50]


def draw(rows: list[dict]) -> Figure:
    """Each family's rows at one thread, and their geometric mean."""
    families = defaultdict(list)
    for row in rows:
        if row["threads"] == 1 and row["family"] not in ("drop-in", "graph"):
            families[row["family"]].append(row["ratio"])
    figure = Figure(figsize=(8, 0.36 * len(families) + 0.9), layout="constrained")
    axes, random = figure.subplots(), np.random.default_rng(0)
    for place, ratios in enumerate(families.values()):
        mean, spread = geometric_mean(ratios), random.uniform(-0.22, 0.22, len(ratios))
        axes.barh(place, mean - 1, 0.7, left=1, color="#9cc3e6")
        axes.scatter(np.clip(ratios, TICKS[0], TICKS[-1]), place + spread, 6, "#17406b", linewidths=0)
        axes.text(TICKS[-1] * 1.2, place, f"{mean:.1f}x", va="center", weight="bold")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(TICKS[0] / 1.1, TICKS[-1] * 1.9))
    axes.set_xlabel("speed over the fastest other library: each benchmark, and the geometric mean")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_yticks(range(len(families)), families)
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    matplotlib.rcParams["svg.fonttype"] = "none"
    draw([row for path in arguments.results for row in json.loads(path.read_text())["rows"]]).savefig(arguments.picture)


if __name__ == "__main__":
    main()
