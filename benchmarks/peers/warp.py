"""Peers that warp and remap HWC images."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.peers.resize import MODES
from benchmarks.work import Array, Contender

BORDERS = {
    "constant": "CONSTANT",
    "edge": "REPLICATE",
    "reflect": "REFLECT_101",
    "symmetric": "REFLECT",
    "wrap": "WRAP",
    "transparent": "TRANSPARENT",
}


def opencv(
    image: Array, maps: tuple[Array, Array], matrix: Array | None, method: str, border: str
) -> Iterator[tuple[str, Contender]]:
    """Stored maps count as a reused plan, so they compete on the rows that have a matrix too."""
    import cv2

    def contender(function: Callable[..., Any], *arguments: Any, **options: Any) -> Contender:
        options["borderMode"] = getattr(cv2, f"BORDER_{BORDERS[border]}")
        if border == "transparent":
            options["dst"] = np.zeros_like(image)
        if image.dtype != np.float16:
            return Contender(partial(function, image, *arguments, **options))
        import torch  # OpenCV cannot warp float16, and PyTorch converts it fastest.

        halves = torch.from_numpy(image)
        return Contender(lambda: torch.from_numpy(function(halves.float().numpy(), *arguments, **options)).half())

    flag = getattr(cv2, f"INTER_{method.upper()}")
    fixed_maps = cv2.convertMaps(*maps, cv2.CV_16SC2, nninterpolation=method == "nearest")
    yield "opencv/float maps", contender(cv2.remap, *maps, flag)
    yield "opencv/fixed maps", contender(cv2.remap, *fixed_maps, flag)
    approximate = {"hint": cv2.ALGO_HINT_APPROX}
    yield "opencv/maps approx", contender(cv2.remap, *maps, flag, **approximate)
    if matrix is not None:
        warp = cv2.warpAffine if len(matrix) == 2 else cv2.warpPerspective
        yield "opencv/matrix", contender(warp, matrix, image.shape[1::-1], flags=flag)
        yield "opencv/matrix approx", contender(warp, matrix, image.shape[1::-1], flags=flag, **approximate)


def kornia(image: Array, matrix: Array | None, method: str, border: str) -> Iterator[tuple[str, Contender]]:
    from kornia_rs import imgproc

    # On the CPU it warps uint8 linearly, whichever method is asked for.
    if matrix is not None and (image.dtype.name, method, border) == ("uint8", "linear", "constant"):
        warp = imgproc.warp_affine if len(matrix) == 2 else imgproc.warp_perspective
        yield "kornia-rs", Contender(partial(warp, image, matrix.ravel().tolist(), image.shape[:2], MODES[method]))
