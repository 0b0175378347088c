"""Times one row: interleaved rounds, the check of every result, and the memory floor."""

import gc
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from benchmarks.work import Array, Contender, Row, Settings, Work

OURS = "rewarp"
FLOOR_TURN = 0.003  # Seconds for which the memory floor is timed in a round.
PATIENCE = 0.25  # Seconds. A peer whose call takes longer is timed at most twice.
WARMING = 0.1  # Seconds of untimed calls, at most, before a contender's first turn.
OUTPACED = 3  # A peer this many times slower than the best one sits out too, after a second call.
CHECKED = 1_000_003  # About how many elements of a large result are compared.


@dataclass
class Timing:
    """Seconds per call. `errors` is empty when every contender ran and gave the right result."""

    ours: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    floor: float | None = None
    distances: dict[str, float] = field(default_factory=dict)  # Mean, in levels, from the expected result.
    errors: list[str] = field(default_factory=list)
    tiny: bool = False


@cache
def thread_pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def settle() -> None:
    """Wait until no thread pool spins, so that each contender has the cores to itself and may spin as it likes."""
    nap = 0.005  # Other threads' CPU time is only booked at each scheduler tick.
    for _ in range(100):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


def floors(needed: Sequence[Array], output_bytes: int, threads: int) -> list[Callable[[], object]]:
    """Calls that stream the needed bytes in and the output's out: on one thread, and shared among all."""
    sources = [array.reshape(-1).view(np.uint8) for array in needed]
    output = np.ones(output_bytes, np.uint8)

    def stream(share: Sequence[Array]) -> None:
        for source in share[1:]:
            np.maximum.reduce(source, initial=0)
        share[0].fill(1)

    whole = [output, *sources]
    first, *others = zip(*(np.array_split(array, threads) for array in whole), strict=True)

    def stream_shared() -> None:
        futures = [thread_pool(threads).submit(stream, share) for share in others]
        stream(first)
        for future in futures:
            future.result()

    return [lambda: stream(whole), stream_shared] if others else [lambda: stream(whole)]


def take_turn(call: Callable[[], object], duration: float) -> float:
    """The median time of as many calls as fit in `duration`, and at least one."""
    times = []
    deadline = time.perf_counter() + duration
    while True:
        start = time.perf_counter()
        call()
        end = time.perf_counter()
        times.append(end - start)
        if end >= deadline:
            return statistics.median(times)


def warm_up(call: Callable[[], object]) -> None:
    """The allocator gives the first few large results fresh pages, whose faults can take longer than the work."""
    deadline = time.perf_counter() + WARMING
    for _ in range(5):
        if time.perf_counter() < deadline:
            call()


def first_call(contender: Contender) -> tuple[float, Array]:
    start = time.perf_counter()
    result = contender.call()
    return time.perf_counter() - start, contender.to_array(result)


def distance(result: Array, expected: Array, level: float) -> Array:
    """Differences in levels, at evenly spread elements."""
    if result.size != expected.size or result.squeeze().shape != expected.squeeze().shape:
        raise ValueError(f"the result has shape {result.shape}, not {expected.shape}")
    step = 1 if expected.size < CHECKED // 8 else next(s for s in (11, 101, 1009) if expected.size < s * CHECKED)
    return np.asarray(np.abs(result.flat[::step].astype(float) - expected.flat[::step]) / level)


def check_ours(work: Work, result: Array, expected: Array) -> float:
    differences = distance(result, expected, work.level)
    wrong = np.mean(~(differences <= work.tolerance))
    if wrong > work.outliers:
        raise ValueError(f"{wrong:.2%} of the result is off by over {work.tolerance} (most: {differences.max():.3g})")
    return float(differences.mean())


def measure(row: Row, settings: Settings) -> Timing:
    work = row.work(settings)
    timing = Timing(tiny=work.tiny)
    calls = {name: peer.call for name, peer in work.peers.items()}
    times: dict[str, list[float]] = {}
    expected = None
    for name, peer in work.peers.items():
        seconds, result = first_call(peer)
        times[name] = [seconds]
        expected = result.copy() if expected is None else expected
        timing.distances[name] = float(distance(result, expected, work.level).mean())
        if not timing.distances[name] <= work.peer_tolerance:
            timing.errors.append(f"{name} applies another filter: {timing.distances[name]:.2f} levels off on average")
    assert expected is not None, "a row needs a peer"

    output_bytes = expected.nbytes
    try:
        ours = work.ours()
        _, result = first_call(ours)  # It compiles, so its time does not count.
        output_bytes, calls[OURS], times[OURS] = result.nbytes, ours.call, []
        timing.distances[OURS] = check_ours(work, result, expected)
    except Exception as error:
        timing.errors.append(f"{type(error).__name__}: {error}")
    streams = floors(work.needed, output_bytes * work.results, settings.threads)

    floor = float("inf")
    gc.disable()
    try:
        for number in range(settings.rounds):
            for name, call in calls.items():
                if name == OURS or worth_another_turn(times[name], min(min(times[peer]) for peer in work.peers)):
                    if settings.threads > 1:
                        settle()
                    if work.repeatable and number == 0 and min(times[name], default=0) < WARMING:
                        warm_up(call)
                    times[name].append(take_turn(call, work.turn if work.repeatable else 0))
            floor = min(floor, *(take_turn(stream, FLOOR_TURN) for stream in streams))
    finally:
        gc.enable()

    timing.peers = {name: min(seconds) for name, seconds in times.items()}
    timing.floor = min(floor, *timing.peers.values())
    timing.ours = timing.peers.pop(OURS, None)
    return timing


def worth_another_turn(times: list[float], best_peer: float) -> bool:
    """Whether timing a peer again could matter. First calls are often slow, so only very long ones stand alone."""
    if min(times) > PATIENCE and (len(times) > 1 or min(times) > 1.5 * best_peer or min(times) > 4 * PATIENCE):
        return False
    return len(times) < 2 or min(times) < OUTPACED * best_peer
