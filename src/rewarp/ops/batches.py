"""Many separable problems that write into one result, run as one list of jobs so that threads share all of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from rewarp import arrays, targets
from rewarp.arrays import Geometry
from rewarp.kernels.separable.schedule import Schedule
from rewarp.model.separable import Separable
from rewarp.ops import devices
from rewarp.ops.caches import Cache
from rewarp.ops.engine import Recipe
from rewarp.ops.separable import explain

_MOST_JOBS = targets.MAX_OPERANDS // 2
_cache = Cache(16 << 20, 4096)  # for a member: its job, its piece's source, and its bytes of tables


class Piece(NamedTuple):
    problem: Separable
    source: Any = None  # an ndarray to read in place of the member's input


class Member(NamedTuple):
    """A part of the result: `make(*arguments)`, which is called only if its job is not remembered."""

    input: int
    offset: int  # in the result, in bytes
    make: Callable[..., Piece]
    arguments: tuple[Hashable, ...]


def batch_recipe(members: list[Member], result: Geometry) -> Recipe:
    if device := devices.planning.device:
        return devices.recipes().batch(members, result, device)  # type: ignore[no-any-return]
    # With images enough for every thread, cutting each into strips would only repeat work.
    threads = 1 if len({member.input for member in members}) >= 4 * targets.get_threads() else None
    keys = [(member.make, member.arguments, targets.settings.epoch, threads) for member in members]
    known: dict[Hashable, Any] = {key: _cache.get(key) for key in keys}
    pieces = {key: key[0](*key[1]) for key in dict.fromkeys(keys) if not known[key]}
    schedules = [Schedule(piece.problem, threads) for piece in pieces.values()]
    if schedules:
        targets.launcher()(targets.program(*[schedule.preparation for schedule in schedules]).code)
    for (key, piece), schedule in zip(pieces.items(), schedules, strict=True):
        known[key] = schedule.job(), piece.source, schedule.memory
        _cache.keep(key, known[key], schedule.memory)

    entries: list[Any] = [(member, *known[key]) for member, key in zip(members, keys, strict=True)]
    launches = [
        (
            targets.program(*[entry[1] for entry in some]),
            [(member.offset, member.input, source) for member, _, source, _ in some],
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
        first = members[0].make(*members[0].arguments).problem
        return f"{len(entries)} jobs, of which the first is:\n{explain(first, Schedule(first).stages)}"

    return Recipe(result, work, describe, sum([entry[-1] for entry in entries]))
