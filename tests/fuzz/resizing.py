"""Cases for the functions that resize. Each generator yields a call, and a function that judges its result."""

import functools
import math

import numpy as np

import rewarp as rw
from tests import reference
from tests.fuzz.calls import Call, assert_agree
from tests.fuzz.pixels import (
    METHODS,
    Pixels,
    assert_right,
    budget,
    fitted,
    is_spline,
    length,
    spatial_size,
    within_margins,
)
from tests.support.accuracy import assert_accurate
from tests.support.draw import BORDERS, noise

_LIBRARY_METHODS = ["nearest", "linear", "linear", "cubic", "lanczos", "area"]


def sizes(random, rank, elements):
    """A source's size and a result's, at ratios around those where the kernels change strategy."""
    usual, elements = elements, max(budget(random, elements), 30)
    if elements > 100 * usual:  # any shape, so that windows can be very long and still many
        shares = [random.uniform(0.15, 1) for _ in range(rank)]
        source = tuple(round(elements ** (share / sum(shares))) for share in shares)
    elif elements > 10 * usual:  # several tiles and strips
        source = fitted(random, [random.randint(20, 400) for _ in range(rank - 1)] + [length(random, 9000)], elements)
    else:
        source = spatial_size(random, rank, elements)

    def ratio():
        irregular = random.uniform(0.2, 2.5), random.uniform(1, 9), math.exp(random.uniform(2, 7))
        return random.choice([1, 2, 3, 4, 0.5, 0.25, 1.5, random.randint(1, 40) / 4, *irregular])

    form = random.random()
    if form < 0.25:
        return source, spatial_size(random, rank, elements)
    ratios = [ratio()] * rank if form < 0.6 else [ratio() for _ in range(rank)]
    size = [max(round(side / step), 1) for side, step in zip(source, ratios, strict=True)]
    if random.random() < 0.5:  # so that the ratios are exact
        source = fitted(random, [max(round(side * step), 1) for side, step in zip(size, ratios, strict=True)], elements)
    return source, fitted(random, size, 2 * elements)


def box(random, source):
    """Whole, fractional or narrow."""
    regions = []
    for side in source[::-1]:
        start = random.choice([0, random.randrange(side), random.uniform(0, side - 0.02)])
        widths = [side, random.randint(1, side), random.uniform(0.01, side), random.uniform(0.01, 3)]
        regions.append((start, min(start + random.choice(widths), side)))
    return tuple(edge for edges in zip(*regions, strict=True) for edge in edges)


def _problems(random, rng, needs="", methods=(*METHODS, "area", "area", "area", "label", "label")):
    """Endless images, sizes and options, of one kind."""
    rank, method = random.choice([2, 2, 2, 2, 3]), random.choice(methods)
    if method != "label" and random.random() < 0.1:
        method = tuple(random.choice([*METHODS, "area"]) for _ in range(rank))
    pixels, has_box = Pixels.draw(random, method, rank, needs), random.random() < 0.25
    border = random.choice([None] * 8 + [*BORDERS, tuple(random.choices([None, *BORDERS], k=rank))])
    antialias = random.random() < 0.6
    while True:
        batch = random.choice([1, 2, 3]) if "N" in pixels.options["layout"] else 1
        elements = 1500 if is_spline(method) or method == "label" else 8000
        source, size = sizes(random, rank, max(elements // pixels.channels // batch, 60))
        source = within_margins(source, batch * pixels.channels) if is_spline(method) else source
        options = pixels.options | {"border": border, "antialias": antialias}
        options |= {"align": random.choice(["centers", "centers", "corners", "origin"])}
        options |= {"fill": pixels.fill(rng)} if "constant" in str(border) else {}
        options |= {"box": box(random, source)} if has_box else {}
        x = pixels.image(rng, source, batch)
        yield x if antialias or "area" in str(method) else pixels.with_holes(rng, x), size, options


def _judge(x, size, options, actual):
    assert_right(actual, functools.partial(reference.resize, size=size), x, options)


def resize(random, rng):
    for x, size, options in _problems(random, rng):
        call, source = Call("resize", (x, size), options), reference.images.spatial_shape(x, options["layout"])
        if "box" not in options and random.random() < 0.1:
            factors = tuple(np.divide(size, source).tolist())
            call = Call("resize", (x,), options | {"scale": factors})
            if options["align"] != "corners" and random.random() < 0.5:
                call = Call("respace", (x, factors, 1.0), options)
        yield call, functools.partial(_judge, x, size, options)


def reductions(random, rng):
    is_argmax = random.random() < 0.6
    for x, size, options in _problems(random, rng, "C" * is_argmax, (*METHODS, "area")):
        options.pop("alpha", None)
        level = random.choice([0, 20.5, -3, float(np.nan_to_num(float(x.flat[0])))])

        def judge(actual, x=x, size=size, options=options, level=level):
            scores = rw.resize(x, size, **options)
            if is_argmax:
                expected = scores.astype(float).argmax(options["layout"].index("C"))
            else:
                expected = scores > (level if scores.dtype.kind in "iu" else scores.dtype.type(level))
            assert_agree(actual, expected.astype(actual.dtype))

        name, arguments = ("resize_argmax", (x, size)) if is_argmax else ("resize_threshold", (x, size, level))
        yield Call(name, arguments, options), judge


def copies(random, rng):
    """`nearest` on types that only it takes."""
    dtype = np.dtype(random.choice(["bool", "int64", "complex64", "complex128", "V3", "V5", "V24"]))
    for x, size, options in _problems(random, rng, methods=["nearest"]):
        kept = {name: options[name] for name in ("layout", "align", "box") if name in options} | {"method": "nearest"}
        x = rng.integers(0, 2 if dtype.kind == "b" else 100, (*x.shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]

        def judge(actual, x=x, size=size, options=kept):
            assert_agree(
                actual, x.ravel()[reference.resize(np.arange(x.size).reshape(x.shape), size, **options).astype(int)]
            )

        yield Call("resize", (x, size), kept), judge


def _like_peer(plane, size, like, method, **options):
    """One uint8 channel as the library itself resizes it, where it is there to ask and the bits must agree."""
    if like == "pillow":
        from PIL import Image

        resample = {"nearest": 0, "lanczos": 1, "linear": 2, "cubic": 3, "area": 4}[method]
        return np.asarray(Image.fromarray(plane).resize(size[::-1], resample, options.get("box")))
    return rw.resize(plane, size, like=like, method=method, **options)


def libraries(random, rng):
    """`like=`: each channel as Pillow gives it, or for other libraries as the product gives it alone."""
    like = random.choice(["pillow"] * 3 + ["opencv"] * 3 + ["pillow-11", "torch", "torch", "tensorflow", "matlab"])
    method, layout = random.choice(_LIBRARY_METHODS), random.choice(["HWC", "HWC", "CHW"])
    dtype = "uint8" if like == "pillow" else random.choice(["uint8", "uint8", "float32", "int16"])
    channels = random.choice([1, 3, 4] if like == "opencv" else [1, 2, 3, 3, 4, 5, 17])  # OpenCV's rule depends on it
    has_box, options = like == "pillow" and random.random() < 0.3, {"like": like, "method": method}
    if like in ("torch", "tensorflow", "matlab"):
        options["antialias"] = method == "lanczos" or random.random() < 0.5
    while True:
        source, size = sizes(random, 2, 12_000 // channels)
        planes, given = (
            noise(rng, (channels, *source), dtype),
            options | ({"box": box(random, source)} if has_box else {}),
        )

        def judge(actual, planes=planes, size=size, given=given):
            expected = np.stack([_like_peer(plane, size, **given) for plane in planes], layout.index("C"))
            assert_agree(actual, expected)

        yield Call("resize", (np.moveaxis(planes, 0, layout.index("C")), size), given | {"layout": layout}), judge


def preprocess(random, rng):
    channels, resizing = random.choice([1, 3, 3, 3, 4]), {"method": random.choice(_LIBRARY_METHODS)}
    resizing["like"] = random.choice([None, None, "pillow", "opencv"])
    mean, std, fill = rng.random(channels), rng.uniform(0.2, 1, channels), noise(rng, channels)
    common = resizing | {"mean": mean.tolist(), "std": std.tolist(), "fill": fill.tolist()}
    common |= {"dtype": random.choice(["float32", "float32", "float16", "bfloat16"])}
    common |= {"out_layout": random.choice(["NCHW", "NHWC"]), "swap_rb": channels == 3 and random.random() < 0.3}

    def framed(image, frame, resize):
        if resize is None:
            resize = [max(round(side * min(np.divide(frame, image.shape[:2]))), 1) for side in image.shape[:2]]
            starts = [(full - part) // 2 for full, part in zip(frame, resize, strict=True)]
        else:
            starts = [-round((part - full) / 2) for full, part in zip(frame, resize, strict=True)]
        resized = rw.resize(image, resize, **resizing)[..., :: -1 if common["swap_rb"] else 1]
        rows, columns = (np.arange(full) - start for full, start in zip(frame, starts, strict=True))
        inside = ((rows >= 0) & (rows < resize[0]))[:, None] & (columns >= 0) & (columns < resize[1])
        return np.where(inside[..., None], resized.take(rows, 0, mode="clip").take(columns, 1, mode="clip"), fill)

    while True:
        source, size = sizes(random, 2, 4000)
        others = [spatial_size(random, 2, 4000) for _ in range(random.choice([0, 0, 1, 3]))]
        images, frame = [noise(rng, (*shape, channels)) for shape in (source, *others)], spatial_size(random, 2, 4000)
        framing = random.choice([{"letterbox": frame}, {"resize": size, "crop": frame}, {"resize": size}])
        frame = size if framing.keys() == {"resize"} else frame

        def judge(actual, images=images, frame=frame, framing=framing):
            batch = (np.stack([framed(image, frame, framing.get("resize")) for image in images]) / 255 - mean) / std
            assert_accurate(actual, reference.images.from_full(batch, common["out_layout"]), 1 / std)

        yield Call("preprocess", (images,), common | framing), judge
