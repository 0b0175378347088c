"""The options that every function has, and images to suit them."""

import math
from typing import NamedTuple

import numpy as np

import rewarp as rw
from tests.fuzz.calls import assert_agree
from tests.reference.axes import MARGIN
from tests.support.accuracy import assert_accurate, assert_wins_vote
from tests.support.draw import INTEGER_TYPES, TYPES, noise, shape_of

METHODS = ["linear"] * 6 + ["nearest", "cubic"] * 3 + ["lanczos", "lanczos", "mitchell", "spline", rw.Cubic(-0.75)]
METHODS += [rw.Lanczos(2), rw.Lanczos(5), rw.Spline(2), rw.Spline(4), rw.Spline(5)]
LABELS = np.array([0, 3, 7, 100])
_CHANNELS = [1, 1, 2, 3, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17, 35, 64, 70, 130, 520]
_LAYOUTS = ["HW", "HWC", "HWC", "HWC", "HWC", "NHWC", "CHW", "NCHW", "NHW"]


def is_spline(method):
    return "spline" in str(method).lower()


def within_margins(size, planes):
    """Shorten the longest sides while a spline's coefficients would be too many: thin axes are padded manyfold."""
    size = list(size)
    while planes * math.prod(side + 2 * MARGIN for side in size) > 3_000_000 and max(size) > 6:
        size[np.argmax(size)] //= 2
    return tuple(size)


def length(random, longest):
    """Short ones, long ones, and those next to a multiple of a vector."""
    if random.random() < 0.2:
        return max(min(random.choice([8, 16, 32, 64]) * random.randint(1, 8) + random.randint(-1, 1), longest), 1)
    return int(math.exp(random.uniform(0, math.log(longest + 1))))


BUDGETS = {0.1: 40, 0.3: 35, 1: 20, 4: 4, 60: 1}
LARGE_BUDGETS = {15: 1, 60: 2, 250: 1}


def budget(random, usual):
    """How many elements a case may have. Most are small, since faults gather at ends and the reference is slow."""
    return usual * random.choices(list(BUDGETS), list(BUDGETS.values()))[0]


def spatial_size(random, rank, pixels):
    size = [length(random, 200) for _ in range(rank)]
    kept = -1 if random.random() < 0.8 else random.randrange(rank)
    if random.random() < 0.2:
        size[kept] = random.randint(300, 4200)
    return fitted(random, size, pixels, kept)


def fitted(random, size, pixels, kept=-1):
    """Halve sides until there are few enough pixels, sparing the one to keep for as long as possible."""
    size, kept = list(size), kept % len(size)
    while (count := math.prod(size)) > max(pixels, 1):
        others = [axis for axis, side in enumerate(size) if side > 1 and axis != kept]
        spares = others and (count > 3 * size[kept] or size[kept] == 1 or random.random() < 0.5)
        axis = random.choice(others) if spares else kept
        size[axis] = (size[axis] + 1) // 2
    return tuple(size)


class Pixels(NamedTuple):
    rank: int
    channels: int
    dtype: str
    options: dict

    @classmethod
    def draw(cls, random, method, rank, needs=""):
        """`needs` holds the letters that the layout must have."""
        layout = random.choice([layout for layout in _LAYOUTS if set(needs) <= set(layout)])
        layout = layout.replace("H", "DH"[-(rank - 1) :])
        if random.random() < 0.1:
            layout = "".join(random.sample(layout, len(layout)))
        channels = random.choice(_CHANNELS[: 9 if rank == 3 and is_spline(method) else None]) if "C" in layout else 1
        dtype = random.choice(["uint8"] * 9 + ["float32"] * 4 + TYPES)
        options = {"method": method, "layout": layout}
        if method == "label":
            return cls(rank, channels, dtype, options)
        if random.random() < 0.15:
            options["dtype"] = random.choice(TYPES if dtype in ("uint8", "float32") else ["float32", "float64"])
        if channels > 1 and random.random() < 0.12:
            options["alpha"] = True
        elif {dtype, options.get("dtype", dtype)} <= set(INTEGER_TYPES) and random.random() < 0.12:
            quants = (rw.Quant(random.uniform(0.5, 1.5), random.randint(0, 100)) for _ in range(2))
            options |= dict(zip(("quant", "out_quant"), quants, strict=True))
        return cls(rank, channels, dtype, options)

    def values(self, rng, shape, axis):
        """With the channels along `axis`."""
        if self.options["method"] == "label":
            return LABELS[rng.integers(len(LABELS), size=shape)].astype(self.dtype)
        x = noise(rng, shape, self.dtype)
        if self.options.get("alpha"):  # far from zero, where the division would magnify every rounding
            top = np.iinfo(x.dtype).max if x.dtype.kind in "iu" else 100
            alpha = np.moveaxis(x, axis, 0)[-1:]
            alpha[...] = rng.uniform(0.7 * top, top, alpha.shape)
        return x

    def image(self, rng, size, batch):
        layout, form = self.options["layout"], rng.random()
        x = self.values(rng, shape_of(layout, size, self.channels, batch), layout.find("C"))
        is_plain = self.options.keys() == {"method", "layout"} and self.options["method"] != "label"
        if form < 0.1 and is_plain and x.dtype.kind in "iu":  # the steps that overshoot most
            return np.where(x > x.flat[0], np.iinfo(x.dtype).max, np.iinfo(x.dtype).min).astype(x.dtype)
        if form > 0.97 and "alpha" not in self.options:
            return np.broadcast_to(x.take([0], rng.integers(x.ndim)), x.shape)
        return x

    def with_holes(self, rng, x):
        """Now and then with NaN in it, which a tap of zero weight must not let through."""
        method, types = self.options["method"], {self.dtype, self.options.get("dtype", self.dtype)}
        if types & set(INTEGER_TYPES) or is_spline(method) or method == "label" or "alpha" in self.options:
            return x
        return np.where(rng.random(x.shape) < 0.02, np.array(np.nan, x.dtype), x) if rng.random() < 0.2 else x

    def fill(self, rng):
        return self.values(rng, (self.channels,), 0).tolist()


def assert_right(actual, oracle, x, options, reach=None, unjudged=False):
    """Against `oracle(x, **options)`, except where `unjudged`."""
    fill, method = options.get("fill", 0), options["method"]
    assert actual.dtype == options.get("dtype", x.dtype)
    if method == "label":

        def total_weight(label):
            changed = {"method": "linear", "fill": np.equal(fill, label)}
            changed |= {"out": options["out"] == label} if "out" in options else {}
            return np.where(unjudged, actual == label, oracle(x == label, **options | changed))

        assert_wins_vote(actual, LABELS, total_weight)
        return
    exact = oracle(x, **options)
    if np.isnan(exact).any():  # a weight that is nearly zero may round to it
        unjudged = unjudged | np.isnan(exact) & (abs(oracle(x != x, **options | {"fill": 0})) < 1e-4)
    exact = np.where(unjudged, actual.astype(float), exact) if np.any(unjudged) else exact
    if method == "nearest" and not options.keys() & {"dtype", "quant", "alpha"}:
        assert_agree(actual.astype(float), exact)
        return
    assert_accurate(actual, exact, x, np.append(fill, options.get("out", 0)).astype(float), reach)
