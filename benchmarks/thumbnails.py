"""Resize a folder of JPEGs with the command line and with vipsthumbnail, start-up included.

python -m benchmarks.thumbnails [NUMBERS OF CASES]
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.work import Array

COUNT, ROUNDS, QUALITY = 200, 3, 85
CASES = [((4000, 3000), 800), ((4000, 3000), 256), ((1920, 1080), 800), ((1920, 1080), 256), ((640, 480), 256)]
_PHOTOGRAPHS = ("astronaut.png", "coffee.png", "chelsea.png", "motorcycle_left.png", "rocket.jpg")


def _fill(folder: Path, size: tuple[int, int]) -> None:
    """Real photographs, repeated to fill the size so that they keep their detail."""
    folder.mkdir()
    for number, name in enumerate(_PHOTOGRAPHS):
        with (files("skimage") / "data" / name).open("rb") as file:
            pixels = np.asarray(Image.open(file))[: size[1], : size[0]]
        pixels = np.pad(pixels, [(0, size[1] - pixels.shape[0]), (0, size[0] - pixels.shape[1]), (0, 0)], "symmetric")
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=90)
    for number in range(len(_PHOTOGRAPHS), COUNT):
        os.link(folder / f"{number % len(_PHOTOGRAPHS)}.jpg", folder / f"{number}.jpg")


def _seconds(commands: list[list[str]], cache: Path) -> float:
    """Bytecode is cached, as pip leaves it."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    assert not any([process.wait() for process in processes])  # noqa: C419
    return time.perf_counter() - start


def _decibels(source: Path, results: Path) -> float:
    """The PSNR against Pillow's Lanczos resize of the fully decoded source."""

    def errors(name: str) -> Array:
        with Image.open(source / name) as whole, Image.open(results / name) as result:
            return np.asarray(whole.resize(result.size, Image.Resampling.LANCZOS), float) - np.asarray(result)

    return 10 * math.log10(255**2 / np.mean([np.mean(errors(f"{n}.jpg") ** 2) for n in range(len(_PHOTOGRAPHS))]))


def _compare(folder: Path, size: tuple[int, int], side: int) -> str:
    source, ours, theirs = folder / "in", folder / "rewarp", folder / "vips"
    _fill(source, size)
    theirs.mkdir()
    names, cores = sorted(map(str, source.iterdir())), len(os.sched_getaffinity(0))
    rewarp = [sys.executable, "-m", "rewarp", "resize", str(source), str(ours), "--size", f"{side}x{side}", "--fit"]
    rewarp += ["--method", "lanczos", "--quality", str(QUALITY), "--overwrite", "--quiet"]
    vips = ["vipsthumbnail", "--size", f"{side}x{side}", "-o", f"{theirs}/%s.jpg[Q={QUALITY}]"]
    contenders = [[rewarp], [vips + names], [[*vips, "--vips-concurrency=1", *names[n::cores]] for n in range(cores)]]
    times = np.min([[_seconds(one, folder / "cache") for one in contenders] for _ in range(ROUNDS)], axis=0)
    cells = [f"{size[0]}x{size[1]}", str(side), *(f"{seconds:.2f}" for seconds in times)]
    return " | ".join(["", *cells, f"{_decibels(source, ours):.1f}", f"{_decibels(source, theirs):.1f}", ""]).strip()


if __name__ == "__main__":
    print("| source | long side | rewarp, s | vipsthumbnail | one for each core | rewarp, dB | vipsthumbnail |")
    print("|---" * 7 + "|")
    for case in [CASES[int(number)] for number in sys.argv[1:]] or CASES:
        with tempfile.TemporaryDirectory() as name:
            print(_compare(Path(name), *case), flush=True)
