"""What a row of the benchmark is, and the work that it hands to the timer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, ...]
MOST_ROUNDS = 60  # Rows whose sizes never repeat run out of sizes soon after this.


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    torch_compile: str  # On which rows it competes: "none", "marked" or "all"


@dataclass(frozen=True)
class Contender:
    """A call to time, and the untimed step that turns its result into an array in the row's common layout."""

    call: Callable[[], Any]
    to_array: Callable[[Any], Array] = np.asarray


def succession(contenders: Iterable[Contender]) -> Contender:
    """A contender that does the next one's work on each call."""
    listed = list(contenders)
    calls = (contender.call for contender in listed)
    return Contender(lambda: next(calls)(), listed[0].to_array)


@dataclass(frozen=True)
class Work:
    """One row's contenders. Peers are named `library` or `library/variant`; the first gives the expected result."""

    ours: Callable[[], Contender]  # Deferred, so that the peers are still timed if rewarp raises.
    peers: dict[str, Contender]
    needed: Sequence[Array]  # As many bytes as any implementation has to read.
    level: float = 1  # What 1/255 of the data's range is in the result.
    tolerance: float = 2  # How many levels our result may be from the expected one...
    outliers: float = 0  # ...except in this share of it, for ties that float32 peers break either way.
    peer_tolerance: float = 2  # A peer further than this on average applies another kind of filter.
    repeatable: bool = True  # Otherwise each call does new work, and there is one call a round.
    results: int = 1  # How many results like the checked one a call makes.
    tiny: bool = False
    turn: float = 0.006  # Seconds for which a contender repeats its call in a round.


class Row(Protocol):
    @property
    def name(self) -> str: ...

    def redrawn(self, random: np.random.Generator) -> Self:
        """The same kind of work on shapes drawn at random."""

    def work(self, settings: Settings) -> Work: ...


def words(*parts: object) -> str:
    """A row's name from its parts: shapes as 3x4, and without the empty ones."""
    return " ".join("x".join(map(str, part)) if isinstance(part, tuple) else str(part) for part in parts if part)


def redraw(size: Size, random: np.random.Generator, spread: float = 0.25) -> Size:
    return tuple(round(length * random.uniform(1 - spread, 1 + spread)) for length in size)


def redraw_pair(source: Size, size: Size, random: np.random.Generator) -> tuple[Size, Size]:
    """New source and output sizes at a similar ratio, or at the same ratio where that is a whole number."""
    pairs = []
    for before, after in zip(source, size, strict=True):
        unit = min(before, after)
        (drawn,) = redraw((unit,), random)
        pair = (before * drawn // unit, after * drawn // unit)
        pairs.append(pair if max(before, after) % unit == 0 else redraw(pair, random, 0.05))
    new_source, new_size = zip(*pairs, strict=True)
    return new_source, new_size
