"""Judges timings against the targets, and words them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from rich.markup import escape

from benchmarks.measure import Timing

NEAR_FLOOR = 1.5


@dataclass(frozen=True)
class Targets:
    mean: float
    row: float
    tiny: float


TARGETS, CAPPED_TARGETS = Targets(mean=2.5, row=1.5, tiny=1.0), Targets(mean=1.5, row=0.9, tiny=0.9)

# Family, rows, the one library they are held against (None: the fastest), and the geometric mean to reach.
COMPARISONS = [
    ("antialiased resize", "like=pillow", "pillow", 12),
    ("volumes", "spline", "scipy", 15),
    ("fused", "imagenet|clip|letterbox", None, 3),
    ("fused", "imagenet|clip|letterbox", "pillow+numpy", 10),
    ("fused", "argmax", "torch", 5),
    ("drop-in", "opencv", "opencv", 2),
    ("drop-in", "torch", "torch", 2),
    ("drop-in", "pillow", "pillow", 6),
    ("drop-in", "scipy", "scipy", 10),
    ("graph", "^node", None, 2.5),
    ("graph", "^resampling model", None, 1.4),
]


@dataclass(frozen=True)
class Result:
    family: str
    name: str
    shapes: str
    threads: int
    timing: Timing

    def ratio(self, library: str | None = None) -> float | None:
        """The best time of one library, or of all, over ours."""
        times = [seconds for name, seconds in self.timing.peers.items() if library in (None, name.split("/")[0])]
        return min(times) / self.timing.ours if times and self.timing.ours else None

    @property
    def floor_multiple(self) -> float | None:
        return self.timing.ours / self.timing.floor if self.timing.ours and self.timing.floor else None

    @property
    def near_floor(self) -> bool:
        return self.floor_multiple is not None and self.floor_multiple <= NEAR_FLOOR

    def verdict(self, targets: Targets) -> str:
        ratio = self.ratio()
        if self.timing.errors or ratio is None:
            return "FAILED"
        if self.family == "graph":
            return "ok" if ratio >= (1.4 if self.name.startswith("resampling model") else 0.97) else "MISS"
        if self.timing.tiny or self.family == "drop-in":  # These only have to keep up.
            return "ok" if ratio >= targets.tiny else "MISS"
        return "ok" if ratio >= targets.row or (self.near_floor and targets is TARGETS) else "MISS"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def multiple(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def flag(verdict: str) -> str:
    return "" if verdict == "ok" else f"  [red]{verdict}[/]"


def columns(width: int, *cells: str) -> str:
    return "{:<{width}} {:>10}  {:<24} {:>10} {:>7} {:>8}".format(*cells, width=width)


def heading(width: int) -> str:
    return f"[dim]{columns(width, 'row', 'rewarp', 'best peer', 'its time', 'ratio', 'of floor')}[/]"


def row_lines(result: Result, targets: Targets, width: int, every_peer: bool) -> Iterator[str]:
    timing = result.timing
    ranked = sorted(timing.peers, key=timing.peers.__getitem__)
    best = ranked[0] if ranked else "-"
    times = (duration(timing.ours), best, duration(timing.peers.get(best)))
    cells = columns(width, result.name, *times, multiple(result.ratio()), multiple(result.floor_multiple))
    reasons = "; ".join(" ".join(error.split())[:160] for error in timing.errors)
    yield f"{cells}{flag(result.verdict(targets))} {escape(reasons)}".rstrip()
    if every_peer:
        peers = (f"{name} {duration(timing.peers[name])} (off {timing.distances[name]:.2f})" for name in ranked)
        yield f"[dim]    floor {duration(timing.floor)}, {', '.join(peers)}[/]"


def means(results: list[Result], targets: Targets) -> dict[str, float]:
    """Geometric means of the rows that ran: raw, with rows near their floor credited, and against single peers."""
    passed = [(result, ratio) for result in results if (ratio := result.ratio()) and not result.timing.errors]
    ratios = {
        "raw": [ratio for _, ratio in passed],
        "floor-credited": [max(ratio, targets.mean) if result.near_floor else ratio for result, ratio in passed],
    }
    for family, rows, library, target in COMPARISONS:
        chosen = [result for result, _ in passed if result.family == family and re.search(rows, result.name)]
        label = f"{rows} against {library or 'the fastest peer'} (target {target}x)"
        ratios[label] = [ratio for result in chosen if (ratio := result.ratio(library))]
    return {label: geometric_mean(values) for label, values in ratios.items() if values}


def summary_lines(results: list[Result], targets: Targets) -> Iterator[str]:
    figures = means(results, targets)
    raw, credited = figures.pop("raw", None), figures.pop("floor-credited", None)
    verdicts = [result.verdict(targets) for result in results]
    reached = (credited if targets is TARGETS else raw) or 0
    yield (
        f"  geometric mean {multiple(raw)} raw, {multiple(credited)} floor-credited (target {targets.mean}x); "
        f"rows: {len(results)}, missed: {verdicts.count('MISS')}, failed: {verdicts.count('FAILED')}"
        f"{flag('ok' if reached >= targets.mean else 'MISS')}"
    )
    for label, value in figures.items():
        yield f"  {multiple(value)} for {label}"
    for result, verdict in zip(results, verdicts, strict=True):
        if verdict == "MISS":
            ratio, of_floor = multiple(result.ratio()), multiple(result.floor_multiple)
            yield f"  {flag(verdict)} {result.name}: {ratio}, {of_floor} of floor"
