"""Sizes as people type them, width first, and as the library takes them, in array order."""

from __future__ import annotations

import re
from typing import NamedTuple

from rewarp.ops.conventions import scaled_length

Shape = tuple[int, ...]


class Size(NamedTuple):
    """Either lengths, of which those left out keep the proportions, or a scale."""

    lengths: tuple[int | None, ...] = ()  # in array order
    scale: float | None = None

    def of(self, source: Shape, fits: bool = False) -> Shape:
        """The result's size. If it `fits`, the lengths are the sides of a box that it must fit into."""
        if not all(source):
            raise ValueError(f"it has the size {spell(source)}, so there are no pixels")
        if self.scale:
            return _scaled(source, self.scale)
        if len(self.lengths) != len(source):
            raise ValueError(f"--size has {len(self.lengths)} lengths, but the image is {spell(source)}")
        pairs = list(zip(self.lengths, source, strict=True))
        kept = _scaled(source, min(wanted / length for wanted, length in pairs if wanted))
        return kept if fits else tuple(wanted or length for wanted, length in zip(self.lengths, kept, strict=True))


def parse_size(text: str) -> Size:
    typed = text.strip().lower()
    if (percent := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*%", typed)) and float(percent[1]):
        return Size(scale=float(percent[1]) / 100)
    parts = [part.strip() for part in re.split("[x*\N{MULTIPLICATION SIGN}]", typed)]
    if len(parts) in (2, 3) and any(parts) and all(part.isdecimal() and int(part) for part in parts if part):
        return Size(tuple(int(part) if part else None for part in reversed(parts)))
    raise ValueError(f"--size is {text!r}; use 800x600 (width first), 800x, x600, 50% or, for a volume, 64x64x32")


def spell(size: Shape) -> str:
    return "x".join(map(str, reversed(size)))


def _scaled(source: Shape, scale: float) -> Shape:
    return tuple(scaled_length(length * scale) for length in source)
