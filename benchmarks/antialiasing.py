"""The figures and the picture of docs/antialiasing.md: `python -m benchmarks.antialiasing [PICTURE]`."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

import rewarp as rw
from benchmarks.data import FULL_HD, photograph
from benchmarks.work import Array, Size

ROUNDS = 9


class Scene(NamedTuple):
    square: int  # pixels along a side of one square of the board
    board: int
    matrix: Array  # output to source
    size: Size
    border: str

    def image(self, channels: int = 1) -> Array:
        rows, columns = np.indices((self.board, self.board)) // self.square
        return np.dstack([(rows + columns) % 2 * 255] * channels).astype(np.uint8).squeeze()

    def warp(self, image: Array, **options: Any) -> Any:
        return rw.warp(image, self.matrix, self.size, inverse=True, border=self.border, **options)

    def supersample(self, image: Array, factor: int) -> Array:
        """With OpenCV: a warp to `factor` times the size, and the mean of each block."""
        finer = np.array([[1, 0, (1 - factor) / 2], [0, 1, (1 - factor) / 2], [0, 0, factor]])
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, getattr(cv2, f"BORDER_{self.border.upper()}")
        height, width = self.size
        fine = cv2.warpPerspective(image, self.matrix @ finer, (width * factor, height * factor), None, flags, border)
        return cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)


def floor(square: int, degrees: float) -> Scene:
    """An endless board whose horizon is 8 rows above the picture."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    camera = np.array([[360, 0, -360 * 320], [0, 0, 360 * 360], [0, 1, 8]])
    return Scene(
        square, 1024, np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]]) @ camera, (360, 640), "wrap"
    )


def slab(square: int, board: int, far_width: float, near_width: float) -> Scene:
    """One board on black, from the top of the picture to its bottom."""
    corners = [
        [256 - far_width / 2, 0],
        [256 + far_width / 2, 0],
        [256 + near_width / 2, 512],
        [256 - near_width / 2, 512],
    ]
    in_board = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * board
    matrix = cv2.getPerspectiveTransform(np.array(corners, np.float32), in_board)
    return Scene(square, board, matrix, (512, 512), "constant")


SCENES = {
    "floor, squares of 32, turned": floor(32, 23),
    "floor, squares of 8": floor(8, 0),
    "2048 board, squares of 16": slab(16, 2048, 77, 768),
    "1024 board, squares of 8": slab(8, 1024, 51, 1024),
}


def best_times(*calls: Callable[[], Any]) -> list[float]:
    """Milliseconds, from interleaved rounds."""
    times = np.zeros((ROUNDS, len(calls)))
    for number, place in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[place]()
        times[number, place] = time.perf_counter() - start
    return list(1000 * times.min(0))


def report_scenes() -> None:
    print(
        "| scene | RMS plain | RMS antialias | RMS 4x4 | grey ms | OpenCV 4x4 | RGB ms | OpenCV 4x4 |\n"
        + "|---" * 8
        + "|"
    )
    for name, scene in SCENES.items():
        grey = scene.image()
        truth = scene.supersample(grey, 32).astype(float)
        results = scene.warp(grey), scene.warp(grey, antialias=True), scene.supersample(grey, 4)
        figures = [np.sqrt(np.mean((result - truth) ** 2)) for result in results]
        for image in (grey, scene.image(3)):
            figures += best_times(partial(scene.warp, image, antialias=True), partial(scene.supersample, image, 4))
        print(f"| {name} |", *(f"{figure:.2f} |" for figure in figures))


def report_overheads() -> None:
    image, turn = photograph(FULL_HD), np.array([[0.8, 0.25, -60], [-0.25, 0.8, 300], [0, 0, 1]])
    tilt = turn + np.array([[0, 0, 0], [0, 0, 0], [2e-5, 5e-5, 0]])
    rows, columns = np.indices(FULL_HD, np.float32)
    calls = {
        "affine, no shrinking": partial(rw.warp, image, turn, inverse=True),
        "perspective, no shrinking": partial(rw.warp, image, tilt, inverse=True),
        "remap, no shrinking": partial(rw.remap, image, (0.9 * columns + 0.1 * rows, 0.9 * rows)),
        "affine, shrinking 1.5x": partial(rw.warp, image, turn[:2] * [1.8, 1.8, 1], (720, 1280), inverse=True),
        "affine, shrinking 8x": partial(rw.warp, image, turn[:2] * [9.6, 9.6, 1], (135, 240), inverse=True),
        "remap, random positions": partial(rw.remap, image, np.random.default_rng(0).uniform(0, 1080, (256, 256, 2))),
    }
    print("\n| 1080p RGB source | plain ms | antialias ms |\n|---|---|---|")
    for name, call in calls.items():
        print(f"| {name} |", *(f"{figure:.2f} |" for figure in best_times(call, partial(call, antialias=True))))


def draw(path: str) -> None:
    scene = next(iter(SCENES.values()))
    image = scene.image()
    panels = {
        "plain": scene.warp(image),
        "antialias=True": scene.warp(image, antialias=True),
        "4x4 supersampling": scene.supersample(image, 4),
        "32x32 supersampling": scene.supersample(image, 32),
    }
    labelled = []
    for label, panel in panels.items():
        framed = np.pad(panel[:200, 120:520], ((26, 4), (4, 4)), constant_values=255)
        labelled.append(cv2.putText(framed, label, (4, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0,), 1, cv2.LINE_AA))
    cv2.imwrite(path, np.block([labelled[:2], labelled[2:]]), [cv2.IMWRITE_PNG_COMPRESSION, 9])


if __name__ == "__main__":
    rw.set_threads(1)
    cv2.setNumThreads(1)
    if sys.argv[1:]:
        draw(sys.argv[1])
    else:
        report_scenes()
        report_overheads()
