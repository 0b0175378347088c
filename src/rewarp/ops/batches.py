"""Many separable problems that write into one result, run as one list of jobs so that threads share all of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from rewarp import arrays, targets
from rewarp.arrays import Geometry
from rewarp.kernels.separable.schedule import Schedule
from rewarp.model.separable import Separable
from rewarp.ops import devices
from rewarp.ops.engine import Recipe
from rewarp.ops.separable import explain
from rewarp.targets import Job

_MOST_JOBS = targets.MAX_OPERANDS // 2
_CACHE_BYTES = 16 << 20


class Piece(NamedTuple):
    problem: Separable
    offset: int  # of its result, in bytes
    source: Any  # an ndarray to read in place of the member's input, or None


class Member(NamedTuple):
    """What becomes of one input: `make(*arguments)`, which is called only if their jobs are not remembered."""

    input: int
    offset: int  # added to those of its pieces
    make: Callable[..., list[Piece]]
    arguments: tuple[Hashable, ...]


class _Cache(dict[Hashable, list[tuple[Job, int, Any, int]]]):
    """For each piece of a member: its job, offset, source, and bytes of tables."""

    memory = 0


_cache = _Cache()


def batch_recipe(members: list[Member], result: Geometry) -> Recipe:
    if device := devices.planning.device:
        return devices.recipes().batch(members, result, device)  # type: ignore[no-any-return]
    # With images enough for every thread, cutting each into strips would only repeat work.
    threads = 1 if len(members) >= 4 * targets.get_threads() else None
    keys = [(member.make, member.arguments, targets.settings.epoch, threads) for member in members]
    known = {key: _cache.get(key) for key in keys}
    new = {
        key: [(Schedule(piece.problem, threads), piece) for piece in key[0](*key[1])]
        for key, jobs in known.items()
        if not jobs
    }
    if new:
        preparations = [schedule.preparation for pieces in new.values() for schedule, _ in pieces]
        targets.launcher()(targets.program(*preparations).code)
    for key, pieces in new.items():
        known[key] = [(schedule.job(), piece.offset, piece.source, schedule.memory) for schedule, piece in pieces]
        if _cache.memory > _CACHE_BYTES:
            _cache.clear()
            _cache.memory = 0
        _cache[key] = known[key] or []
        _cache.memory += sum([schedule.memory + 4096 for schedule, _ in pieces])

    entries = [(member, *entry) for member, key in zip(members, keys, strict=True) for entry in known[key] or ()]
    launches = [
        (
            targets.program(*[entry[1] for entry in some]),
            [(member.offset + offset, member.input, source) for member, _, offset, source, _ in some],
        )
        for some in (entries[start : start + _MOST_JOBS] for start in range(0, len(entries), _MOST_JOBS))
    ]

    def work(target: Any, *inputs: Any) -> None:
        address = arrays.address(target)
        for program, places in launches:
            operands = []
            for offset, number, source in places:
                operands += [address + offset, inputs[number] if source is None else source]
            targets.launcher()(program.code, *operands)

    def describe() -> str:
        first = members[0].make(*members[0].arguments)[0].problem
        return f"{len(entries)} jobs, of which the first is:\n{explain(first, Schedule(first).stages)}"

    return Recipe(result, work, describe, sum([entry[-1] for entry in entries]))
