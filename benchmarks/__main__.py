"""Times rewarp against the fastest of its peers, row by row, and checks every result."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import zlib
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from benchmarks import report
from benchmarks.families import FAMILIES
from benchmarks.startup import LIMITS, measure_startup
from benchmarks.work import MOST_ROUNDS, Row, Settings
from benchmarks.workers import capped, measure_all

STARTUP = "start-up"
console = Console(soft_wrap=True, highlight=False)


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    names = [*FAMILIES, STARTUP]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-f", "--family", nargs="+", default=[], help=f"any part of the names: {', '.join(names)}")
    add("-k", "--rows", type=re.compile, default="", metavar="REGEX", help="only rows whose name matches")
    add("-t", "--threads", type=int, nargs="+", help=f"default: 1 and {cores}")
    add("-s", "--shapes", choices=["fixed", "random"], nargs="+", help="default: both; never tune on the random set")
    add("--seed", type=int, default=0, help="of the random shapes")
    add("-r", "--rounds", type=int, help="default: 3")
    add("-q", "--quick", action="store_true", help="for tuning: 1 thread, fixed shapes, 2 rounds, no torch.compile")
    add("--torch-compile", choices=["none", "marked", "all"], help="on which grid sample rows; default: marked")
    add("-p", "--every-peer", action="store_true", help="also print each peer's time and distance from the first")
    add("-l", "--list", action="store_true", help="print the rows' names and stop")
    add("--json", type=Path, metavar="PATH", help="write every figure here")
    arguments = parser.parse_args()

    for text in arguments.family:
        if not any(text in name for name in names):
            parser.error(f"no family has {text!r} in its name; choose from: {', '.join(names)}")
    arguments.family = [name for name in names if any(text in name for text in arguments.family or [""])]
    arguments.threads = arguments.threads or ([1] if arguments.quick else sorted({1, cores}))
    arguments.shapes = arguments.shapes or (["fixed"] if arguments.quick else ["fixed", "random"])
    arguments.torch_compile = arguments.torch_compile or ("none" if arguments.quick else "marked")
    if arguments.rounds is None:
        arguments.rounds = 2 if arguments.quick else 3
    if min(arguments.threads) < 1 or not 1 <= arguments.rounds <= MOST_ROUNDS or arguments.seed < 0:
        parser.error(f"--threads must be 1 or more, --rounds from 1 to {MOST_ROUNDS}, and --seed 0 or more")
    return arguments


def select(arguments: argparse.Namespace) -> dict[tuple[str, str], list[Row]]:
    """The chosen rows by family and shape set. A row's random shapes do not depend on which others are chosen."""
    groups = {}
    for family, shapes in product(arguments.family, arguments.shapes):
        rows = FAMILIES.get(family, [])
        if shapes == "random":
            rows = [row.redrawn(np.random.default_rng([arguments.seed, zlib.crc32(row.name.encode())])) for row in rows]
        if chosen := [row for row in rows if arguments.rows.search(row.name)]:
            groups[family, shapes] = chosen
    return groups


def run_rows(
    groups: dict[tuple[str, str], list[Row]], arguments: argparse.Namespace, targets: report.Targets
) -> dict[str, list[report.Result]]:
    tables: dict[str, list[report.Result]] = {}
    everything = [(family, shapes, row) for (family, shapes), rows in groups.items() for row in rows]
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # Redrawn only between rows, so that it takes no time from the contenders.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Timing", total=len(everything) * len(arguments.threads))
        for threads in arguments.threads:
            settings = Settings(threads, arguments.rounds, arguments.torch_compile)
            timings = measure_all((row for *_, row in everything), settings)
            for (family, shapes, row), timing in zip(everything, timings, strict=True):
                title = f"{family}, {shapes} shapes, {threads} thread{'s' * (threads > 1)}"
                width = max(len(row.name) for row in groups[family, shapes])
                if title not in tables:
                    console.print(f"\n[bold]{title}[/]\n{report.heading(width)}")
                result = report.Result(family, row.name, shapes, threads, timing)
                tables.setdefault(title, []).append(result)
                console.print(*report.row_lines(result, targets, width, arguments.every_peer), sep="\n")
                bar.update(task, advance=1, description=title, refresh=True)
    return tables


def run_startup() -> dict[str, float]:
    console.print(f"\n[bold]{STARTUP}[/]")
    try:
        times = measure_startup(rounds=3)
    except subprocess.CalledProcessError:
        console.print(report.flag("FAILED"))
        return {}
    for name, seconds in times.items():
        verdict = "ok" if seconds < LIMITS[name] else "MISS"
        console.print(f"  {name}: {seconds:.3f} s (target: under {LIMITS[name]} s){report.flag(verdict)}")
    return times


def main() -> int:
    arguments = parse_arguments()
    groups = select(arguments)
    with_startup = STARTUP in arguments.family and not arguments.rows.pattern
    if not groups and not with_startup:
        sys.exit(f"No row matches {arguments.rows.pattern!r}; --list prints the names.")
    if arguments.list:
        print(*(f"{family}: {row.name}" for (family, _), rows in groups.items() for row in rows), sep="\n")
        return 0

    targets = report.CAPPED_TARGETS if capped() else report.TARGETS
    tables = run_rows(groups, arguments, targets)
    for title, results in tables.items():
        console.print(f"\n[bold]Summary of {title}[/]", *report.summary_lines(results, targets), sep="\n")
    startup = run_startup() if with_startup else None

    results = [result for table in tables.values() for result in table]
    if arguments.json:
        document: dict[str, Any] = {
            "platform": platform.platform(),
            "isa_cap": os.environ.get("REWARP_ISA"),
            **{name: getattr(arguments, name) for name in ("seed", "rounds", "torch_compile")},
            "startup": startup,
            "means": {title: report.means(table, targets) for title, table in tables.items()},
            "rows": [asdict(row) | {"ratio": row.ratio(), "verdict": row.verdict(targets)} for row in results],
        }
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    return int(startup == {} or any(result.timing.errors for result in results))


if __name__ == "__main__":
    sys.exit(main())
