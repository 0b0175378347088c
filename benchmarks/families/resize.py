"""The antialiased and plain resize families."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

import rewarp as rw
from benchmarks.data import FULL_HD, HD, PHOTO, SMALL, level, part, photograph
from benchmarks.peers import resize as peers
from benchmarks.work import Array, Contender, Settings, Size, Work, redraw_pair, succession, words

TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
IMAGES_PER_CALL = 8


@dataclass(frozen=True)
class Resize:
    antialias: bool
    source: Size
    size: Size
    method: str
    channels: int = 3
    dtype: str = "uint8"
    like: str | None = None
    planar: bool = False
    new_sizes: bool = False

    @property
    def name(self) -> str:
        kind = words(self.method, f"{self.dtype}x{self.channels}", self.planar and "CHW")
        extras = words(self.like and f"like={self.like}", self.new_sizes and f"{IMAGES_PER_CALL} new sizes")
        return words(kind, self.source, "to", self.size, extras)

    def redrawn(self, random: np.random.Generator) -> Self:
        source, size = redraw_pair(self.source, self.size, random)
        return replace(self, source=source, size=size)

    def ours(self, image: Array) -> peers.Resizer:
        options: dict[str, Any] = {"method": self.method}
        if self.like:
            options["like"] = self.like
        elif not self.antialias:
            options["antialias"] = False
            if self.method == "cubic":  # The peers' cubic and edge rule, so that results can be compared.
                options |= {"method": rw.Cubic(-0.75), "border": "edge"}
        if self.planar or self.channels > 4:
            options["layout"] = "CHW" if self.planar else "HWC"
        order = (1, 2, 0) if self.planar else (0, 1, 2)
        source = np.ascontiguousarray(image.transpose(np.argsort(order)))
        return lambda size: Contender(partial(rw.resize, source, size, **options), lambda y: y.transpose(order))

    def resizers(self, image: Array, threads: int) -> dict[str, peers.Resizer]:
        libraries = peers.ANTIALIASED if self.antialias else peers.PLAIN
        found = dict(variant for library in libraries for variant in library(image, self.method, threads))
        if self.antialias and self.size[0] > self.source[0]:
            del found["libvips"]  # It enlarges with other filters, on another pixel grid.
        return {self.like: found[self.like], **found} if self.like else found

    def contender(self, resizers: list[peers.Resizer], rounds: int) -> Contender:
        if not self.new_sizes:
            return resizers[0](self.size)

        def turn(index: int) -> Contender:
            # No image meets an output length twice on either axis, and the mean output size hardly moves.
            offsets = [(index + 8 * image) % 64 - 32 for image in range(IMAGES_PER_CALL)]
            sizes = [(self.size[0] + offset, self.size[1] - offset) for offset in offsets]

            def resize_all() -> tuple[Contender, Any]:
                for resizer, size in zip(resizers, sizes, strict=True):
                    planned = resizer(size)
                    result = planned.call()
                return planned, result

            return Contender(resize_all, lambda last: last[0].to_array(last[1]))

        return succession(turn(index) for index in range(rounds + 1))

    def work(self, settings: Settings) -> Work:
        height, width = self.source
        count = IMAGES_PER_CALL if self.new_sizes else 1
        images = [photograph((height + 3 * i, width - 5 * i), self.channels, self.dtype) for i in range(count)]
        resizers = [self.resizers(image, settings.threads) for image in images]
        rows_read = height if self.antialias or self.method == "area" else TAPS[self.method] * self.size[0]
        exact = self.like == "pillow" or (self.like == "opencv" and self.method in ("nearest", "linear"))
        nearest = self.method == "nearest"
        return Work(
            lambda: self.contender([self.ours(image) for image in images], settings.rounds),
            {name: self.contender([each[name] for each in resizers], settings.rounds) for name in resizers[0]},
            [part(image, rows_read / height) for image in images],
            level=level(self.dtype),
            tolerance=0 if exact and self.dtype == "uint8" else 2,
            outliers=0.05 if nearest and not self.like else 0,
            # Peers pick different nearest neighbours, and pic-scale's linear filter strays from the others'.
            peer_tolerance=32 if nearest else 5 if self.antialias and self.method == "linear" else 2,
            repeatable=not self.new_sizes,
            results=count,
            tiny=max(self.source) <= 48 and self.channels <= 4,
        )


antialiased, plain = partial(Resize, True), partial(Resize, False)

ANTIALIASED = [
    antialiased(SMALL, (224, 224), "linear"),
    antialiased(SMALL, (224, 224), "cubic", 1),
    antialiased(SMALL, (224, 224), "lanczos", 4),
    antialiased(FULL_HD, HD, "linear", 4),
    antialiased(FULL_HD, HD, "cubic"),
    antialiased(FULL_HD, HD, "lanczos", 1),
    antialiased(FULL_HD, (336, 336), "linear", 1),
    antialiased(FULL_HD, (336, 336), "cubic", 4),
    antialiased(FULL_HD, (336, 336), "lanczos"),
    antialiased(PHOTO, (600, 800), "lanczos"),
    antialiased(PHOTO, (600, 800), "cubic", 1),
    antialiased(PHOTO, (120, 160), "linear"),
    antialiased(PHOTO, (120, 160), "cubic", 4),
    antialiased(HD, FULL_HD, "linear", 1),
    antialiased(HD, FULL_HD, "cubic", 4),
    antialiased(HD, FULL_HD, "lanczos"),
    antialiased(SMALL, (224, 224), "cubic", like="pillow"),
    antialiased(FULL_HD, HD, "lanczos", like="pillow"),
    antialiased(FULL_HD, HD, "cubic", 1, like="pillow"),
    antialiased(FULL_HD, (336, 336), "linear", like="pillow"),
    antialiased(PHOTO, (600, 800), "linear", 4, like="pillow"),
    antialiased(PHOTO, (120, 160), "lanczos", 1, like="pillow"),
    antialiased(HD, FULL_HD, "cubic", like="pillow"),
    antialiased(FULL_HD, HD, "lanczos", 1, "uint16"),
    antialiased(FULL_HD, (336, 336), "cubic", 3, "uint16"),
    antialiased(SMALL, (224, 224), "linear", 3, "float32"),
    antialiased(FULL_HD, (336, 336), "lanczos", 4, "float32"),
    antialiased(HD, FULL_HD, "cubic", 1, "float32"),
    antialiased(SMALL, (224, 224), "linear", new_sizes=True),
    antialiased(SMALL, (224, 224), "cubic", like="pillow", new_sizes=True),
    antialiased(HD, (336, 336), "lanczos", new_sizes=True),
    antialiased((32, 32), (20, 20), "cubic"),
]

PLAIN = [
    plain(SMALL, (224, 224), "linear"),
    plain(SMALL, (224, 224), "cubic", 1),
    plain(SMALL, (224, 224), "nearest", 4),
    plain(FULL_HD, HD, "nearest"),
    plain(FULL_HD, HD, "linear", 1),
    plain(FULL_HD, HD, "cubic"),
    plain(FULL_HD, HD, "area", 4),
    plain(FULL_HD, (336, 336), "linear", 4),
    plain(FULL_HD, (336, 336), "area"),
    plain(PHOTO, (600, 800), "linear"),
    plain(PHOTO, (120, 160), "cubic"),
    plain(PHOTO, (120, 160), "area", 1),
    plain(HD, FULL_HD, "linear"),
    plain(HD, FULL_HD, "cubic", 4),
    plain(FULL_HD, (540, 960), "linear"),
    plain(FULL_HD, (540, 960), "area", 1),
    plain(FULL_HD, (360, 640), "area"),
    plain((540, 960), FULL_HD, "linear", 4),
    plain((360, 640), FULL_HD, "nearest", 1),
    plain(SMALL, (224, 224), "linear", like="opencv"),
    plain(FULL_HD, HD, "linear", like="opencv"),
    plain(FULL_HD, (336, 336), "nearest", like="opencv"),
    plain(PHOTO, (600, 800), "area", like="opencv"),
    plain(HD, FULL_HD, "cubic", 1, like="opencv"),
    plain(SMALL, (224, 224), "linear", 3, "float32"),
    plain((256, 256), (512, 512), "cubic", 3, "float32", planar=True),
    plain((128, 128), (200, 200), "linear", 21, "float32", planar=True),
    plain((64, 64), (128, 128), "linear", 64, "float32"),
    plain((128, 128), (80, 80), "cubic", 64, "float32"),
    plain((32, 32), (64, 64), "linear", 256, "float32", planar=True),
    plain((40, 40), (80, 80), "nearest", 256, "float32"),
    plain((40, 40), (120, 120), "nearest", 64, "float32", planar=True),
    plain(SMALL, (224, 224), "linear", new_sizes=True),
    plain(HD, (336, 336), "linear", like="opencv", new_sizes=True),
    plain((32, 32), (24, 24), "linear"),
    plain((32, 32), (64, 64), "nearest", 1),
    plain((32, 32), (48, 48), "cubic", 1, "float32"),
]
