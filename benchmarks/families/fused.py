"""The fused family: preprocessing, and resizing scores into labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

import rewarp as rw
from benchmarks.data import FULL_HD, HD, SMALL, noise, part, photograph
from benchmarks.peers import preprocess
from benchmarks.peers.preprocess import Recipe
from benchmarks.peers.resize import torch_layouts
from benchmarks.work import Array, Contender, Settings, Size, Work, redraw, succession, words

RECIPES = {
    "imagenet": Recipe(224, 256, "linear", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "clip": Recipe(224, 224, "cubic", (0.4815, 0.4578, 0.4082), (0.2686, 0.2613, 0.2758)),
    "letterbox": Recipe(640, None, "linear"),
}


@dataclass(frozen=True)
class Preprocess:
    recipe: str
    images: int
    around: Size
    dtype: str = "float32"
    like: str | None = None
    new_sizes: bool = False

    @property
    def name(self) -> str:
        extras = words(self.like and f"like={self.like}", self.new_sizes and "new sizes")
        return words(self.recipe, self.images, "around", self.around, "to", self.dtype, extras)

    def redrawn(self, random: np.random.Generator) -> Self:
        return replace(self, around=redraw(self.around, random))

    def batches(self, count: int) -> list[list[Array]]:
        """Batches in which no size repeats, and every third image is turned on its side."""
        recipe, random = RECIPES[self.recipe], np.random.default_rng([*self.around, self.images])
        sizes: dict[Size, None] = {}
        while len(sizes) < count * self.images:
            size = redraw(self.around, random)[:: -1 if len(sizes) % 3 == 2 else 1]
            # Letterbox recipes differ in how they round and split an odd margin, so such sizes are left out.
            if recipe.resize or (recipe.side * min(size) / max(size)) % 2 < 0.4:
                sizes[size] = None
        images = [photograph(size) for size in sizes]
        return [images[start : start + self.images] for start in range(0, len(images), self.images)]

    def work(self, settings: Settings) -> Work:
        recipe, batches = RECIPES[self.recipe], self.batches(settings.rounds + 1 if self.new_sizes else 1)

        def combine(contenders: list[Contender]) -> Contender:
            return succession(contenders) if self.new_sizes else contenders[0]

        def ours() -> Contender:
            options: dict[str, Any] = {"resize": recipe.resize, "crop": recipe.side}
            if not recipe.resize:
                options = {"letterbox": (recipe.side, recipe.side), "fill": preprocess.FILL}
            shared = {"method": recipe.method, "mean": recipe.mean, "std": recipe.std}
            prepare = rw.Preprocess(**options, **shared, like=self.like, dtype=self.dtype)
            return combine([Contender(partial(prepare, batch)) for batch in batches])

        def needed(image: Array) -> Array:
            size = recipe.resized(image.shape[:2])
            return part(image, recipe.side**2 / np.prod(size) if recipe.resize else 2 * size[0] / len(image))

        peers = {
            name: combine([preprocess.chain(steps, recipe, batch, self.dtype, settings.threads) for batch in batches])
            for name, steps in (preprocess.CROP_CHAINS if recipe.resize else preprocess.PAD_CHAINS).items()
        }
        return Work(
            ours,
            peers,
            [needed(image) for image in batches[0]],
            level=1 / (255 * min(recipe.std)),
            tolerance=0.2 if self.like else 2.2,
            peer_tolerance=2 if recipe.resize else 12,  # Pillow always antialiases; it is here only as a yardstick.
            repeatable=not self.new_sizes,
        )


@dataclass(frozen=True)
class Argmax:
    classes: int
    source: Size
    layout: str
    factor: int = 4

    @property
    def name(self) -> str:
        return words("argmax", self.classes, "classes", self.source, self.layout, f"at {self.factor}x")

    def redrawn(self, random: np.random.Generator) -> Self:
        classes, *source = redraw((self.classes, *self.source), random)
        return replace(self, classes=classes, source=tuple(source))

    def peers(self, scores: Array, size: Size, threads: int) -> dict[str, Contender]:
        import cv2
        from torch.nn.functional import interpolate

        from benchmarks.peers.onnx import node, session

        def with_torch(tensor: Any) -> Any:  # max() is several times faster than argmax().
            return interpolate(tensor, size, mode="bilinear" if len(size) == 2 else "trilinear").max(1).indices

        peers = {f"torch/{name}": Contender(partial(with_torch, x)) for name, x in torch_layouts(scores).items()}
        feed = {"x": scores, "sizes": np.array([*scores.shape[:2], *size])}
        nodes = [node("Resize", ["x", "", "", "sizes"], ["y"], mode="linear"), node("ArgMax", ["y"], ["z"], axis=1)]
        peers["onnxruntime"] = Contender(partial(session(nodes, feed, threads), feed))
        if len(size) == 2 and self.classes <= 128:
            last = np.ascontiguousarray(scores[0].transpose(1, 2, 0))
            peers["opencv+numpy"] = Contender(lambda: cv2.resize(last, size[::-1]).argmax(-1))
        return peers

    def work(self, settings: Settings) -> Work:
        scores, size = noise((1, self.classes, *self.source)), tuple(self.factor * length for length in self.source)
        source = scores[0] if self.layout[0] == "C" else np.ascontiguousarray(np.moveaxis(scores[0], 0, -1))

        def ours() -> Contender:
            return Contender(partial(rw.resize_argmax, source, size, layout=self.layout))

        peers = self.peers(scores, size, settings.threads)
        return Work(ours, peers, [scores], tolerance=0, outliers=0.001, peer_tolerance=0.1)


ROWS: list[Preprocess | Argmax] = [
    Preprocess("imagenet", 1, SMALL, like="pillow"),
    Preprocess("imagenet", 32, SMALL, like="pillow"),
    Preprocess("imagenet", 32, SMALL),
    Preprocess("imagenet", 32, SMALL, "float16", like="pillow"),
    Preprocess("imagenet", 8, FULL_HD, like="pillow"),
    Preprocess("imagenet", 16, SMALL, like="pillow", new_sizes=True),
    Preprocess("clip", 1, FULL_HD, like="pillow"),
    Preprocess("clip", 32, SMALL, like="pillow"),
    Preprocess("clip", 8, HD, "float16"),
    Preprocess("clip", 16, SMALL, new_sizes=True),
    Preprocess("letterbox", 1, FULL_HD, like="opencv"),
    Preprocess("letterbox", 8, SMALL, like="opencv"),
    Preprocess("letterbox", 8, HD, "float16", like="opencv"),
    Preprocess("letterbox", 4, (480, 640), like="opencv", new_sizes=True),
    Argmax(21, (128, 128), "CHW"),
    Argmax(21, (128, 128), "HWC"),
    Argmax(21, (180, 320), "CHW"),
    Argmax(59, (120, 120), "CHW"),
    Argmax(80, (64, 64), "HWC"),
    Argmax(150, (128, 128), "CHW"),
    Argmax(150, (96, 96), "HWC"),
    Argmax(21, (24, 32, 32), "CDHW"),
]
