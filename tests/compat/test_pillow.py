"""`compat.pillow` against the installed Pillow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageTransform

import rewarp as rw
from rewarp.compat import pillow
from tests.support.draw import lengths, matrix_to_source, nearby_size, noise, spread

MODES = ["L", "LA", "RGB", "RGBA", "P", "PA", "1", "I", "I;16", "F", "CMYK"]
FILTERS = [member.name for member in Image.Resampling]


def picture(rng, mode, size):
    if mode in ("I", "F"):
        image = Image.fromarray(noise(rng, size, "int16").astype("int32") if mode == "I" else noise(rng, size, "f4"))
    else:
        image = Image.frombytes(mode, size[::-1], noise(rng, size[0] * size[1] * 4).tobytes())
    if mode in ("P", "PA"):
        image.putpalette(noise(rng, 768).tobytes())
        image.info["transparency"] = 3
    image.info["icc_profile"] = b"profile"
    return image


def arrays_of(actual, expected):
    assert (actual.mode, actual.size, actual.info) == (expected.mode, expected.size, expected.info)
    assert actual.getpalette() == expected.getpalette()
    return np.asarray(actual).astype(float), np.asarray(expected).astype(float)


def assert_resized_alike(actual, expected):
    """8-bit modes are the same bits. Pillow sums the others in float64."""
    assert_allclose(*arrays_of(actual, expected), rtol=0, atol={"F": 1e-3, "I": 1, "I;16": 1}.get(actual.mode, 0))


def assert_warped_alike(actual, expected):
    """A sum just short of a whole number may be cut either way, and a small alpha magnifies that."""
    first, second = arrays_of(actual, expected)
    if actual.mode == "F":
        return assert_allclose(first, second, rtol=0, atol=1e-3)
    assert (first != second).sum() <= 1 + 0.002 * first.size
    if actual.mode in ("LA", "RGBA"):
        first, second = (np.asarray(image.convert(image.mode[:-1] + "a"), float) for image in (actual, expected))
    return assert_allclose(first, second, rtol=0, atol=1)


def test_constants_have_pillows_values():
    for ours, theirs in ((pillow.Resampling, Image.Resampling), (pillow.Transform, Image.Transform)):
        assert {member.name: getattr(pillow, member.name) for member in ours} == dict(theirs.__members__)


@spread(40, mode=MODES, resample=FILTERS)
def test_resize(rng, mode, resample):
    for _ in range(10):
        image, box = picture(rng, mode, lengths(rng, longest=120)), None
        size = nearby_size(rng, image.size) if rng.random() < 0.5 else lengths(rng, longest=120)
        if rng.random() < 0.3:
            box = tuple((rng.uniform([0, 0, 0.55, 0.55], [0.45, 0.45, 1, 1]) * (image.size * 2)).tolist())
        given = size, Image.Resampling[resample], box
        assert_resized_alike(pillow.resize(image, *given), image.resize(*given))


@spread(8, mode=["L", "RGB", "RGBA", "F"], resample=["BICUBIC", "BOX", "LANCZOS", "BILINEAR"])
def test_reducing_gap(rng, mode, resample):
    for gap in (1, 1.5, 2, 3):
        image = picture(rng, mode, tuple(rng.integers(60, 200, 2)))
        box = (7.3, 5, 55, 58.5) if gap == 1.5 else None
        given = tuple(rng.integers(8, 40, 2).tolist()), Image.Resampling[resample], box, gap
        assert_resized_alike(pillow.resize(image, *given), image.resize(*given))


@spread(30, mode=MODES, resample=["NEAREST", "BILINEAR", "BICUBIC"])
def test_transform_and_rotate(rng, mode, resample):
    resample = Image.Resampling["NEAREST" if mode == "I;16" else resample]  # Pillow would filter its bytes
    colour = (10, 20, 30, 40)[: len(mode)] if mode in ("LA", "RGB", "RGBA", "CMYK") else 1
    for fillcolor in (None, colour):
        image, size = picture(rng, mode, lengths(rng, longest=90)), lengths(rng, longest=90)
        for method in (Image.Transform.AFFINE, Image.Transform.PERSPECTIVE, Image.Transform.EXTENT):
            data = matrix_to_source(rng, image.size[::-1], size[::-1], True).ravel()[:8].tolist()
            if method == Image.Transform.EXTENT:
                data = rng.uniform(-5, 60, 4).tolist()
            given = size, method, data, resample, 1, fillcolor
            assert_warped_alike(pillow.transform(image, *given), image.transform(*given))
        for angle in (0, 90, 180, -90, 45, rng.uniform(-400, 400)):
            centre, shift = (tuple(rng.integers(0, 20, 2).tolist()) if rng.random() < 0.3 else None for _ in range(2))
            if angle == 45:  # its diagonals are near-ties
                centre = 3.3, 4.1
            given = angle, resample, rng.random() < 0.5, centre, shift, fillcolor
            assert_warped_alike(pillow.rotate(image, *given), image.rotate(*given))


@pytest.mark.parametrize("factors", [(1, 3), (3, 1), (2, 2), (3, 3), (2, 3), (5, 5), (4, 4), (7, 6), (31, 40)])
def test_each_reduction_rounds_as_pillows(rng, factors):
    for rest in ((0, 0), (1, 3), (3, 1)):
        image = picture(rng, "RGB", tuple(np.multiply(factors, 20) + np.mod(rest, factors)))
        given = (20, 20), Image.Resampling.BOX, None, 1
        assert_resized_alike(pillow.resize(image, *given), image.resize(*given))


@spread(12, mode=["L", "RGB", "RGBa", "P", "F"], resample=["NEAREST", "BILINEAR", "BICUBIC"])
def test_quads_and_meshes(rng, mode, resample):
    image, resample = picture(rng, mode, (40, 50)), Image.Resampling[resample]
    quads = (rng.uniform(-12, 12, (7, 8)) + np.array([0, 0, 0, 40, 50, 40, 50, 0])).tolist()
    boxes = [(0, 0, 30, 20), (30, 0, 60, 20), (10, 10, 45, 33), (-7, 25, 9, 50), (55, -4, 80, 9), (9, 9, 3, 3)]
    for fillcolor in (None, "teal" if mode == "RGB" else 3):
        for method, data in ((pillow.QUAD, quads[6]), (pillow.MESH, list(zip(boxes, quads, strict=False)))):
            given = (61, 43), method, data, resample, 1, fillcolor
            assert_warped_alike(pillow.transform(image, *given), image.transform(*given))


@pytest.mark.parametrize("mode", ["P", "PA"])
@pytest.mark.parametrize("fillcolor", [(1, 2, 3), (9, 9, 9), "teal"])
def test_a_fill_colour_enters_the_palette(mode, fillcolor):
    image = Image.new(mode, (9, 9))
    image.putpalette([5, 6, 7, 1, 2, 3])
    assert_warped_alike(pillow.rotate(image, 30, fillcolor=fillcolor), image.rotate(30, fillcolor=fillcolor))
    assert len(image.getpalette()) == 6


def test_every_colour_and_alpha_is_premultiplied_as_pillow_does():
    colour, alpha = np.indices((256, 256), np.uint8)
    image = Image.fromarray(np.dstack([colour, ~colour, colour, alpha]))
    given = image.size, pillow.AFFINE, (1, 0, 0, 0, 1, 0), pillow.BILINEAR
    assert_array_equal(pillow.transform(image, *given), image.transform(*given))
    given = (99, 99), pillow.QUAD, (0, -9, 9, 250, 270, 200, 240, 9), pillow.BICUBIC, 1, (9, 8, 7, 100)
    assert pillow.transform(image, *given) == pillow.transform(image.convert("RGBa"), *given).convert("RGBA")


@pytest.mark.parametrize("resample", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_truncation_leaves_flat_colours_alone(resample):
    for level in range(1, 256, 2):
        image = Image.new("RGBA", (60, 60), (level, level - 1, 255, 255))
        assert_array_equal(pillow.rotate(image, 17, resample), image.rotate(17, resample))


@pytest.mark.parametrize("resample", [Image.Resampling.NEAREST, Image.Resampling.BILINEAR])
@pytest.mark.parametrize("mode", ["L", "I"])
def test_the_near_edges_are_inside_and_the_far_ones_outside(rng, mode, resample):
    image, given = picture(rng, mode, (20, 30)), ((40, 30), pillow.AFFINE, (1, 0, -2.5, 0, 1, -3.5), resample)
    assert_array_equal(pillow.transform(image, *given), image.transform(*given))


def test_named_colours_transform_objects_and_the_other_byte_order(rng):
    image, method = picture(rng, "RGB", (20, 30)), ImageTransform.AffineTransform((1, 0.2, -3, 0.1, 1, 2))
    expected = image.transform((40, 30), *method.getdata(), fillcolor="teal")
    assert_array_equal(pillow.transform(image, (40, 30), method, fillcolor="teal"), expected)
    little = picture(rng, "I;16", (20, 30))
    big = Image.frombytes("I;16B", little.size, np.asarray(little).astype(">u2").tobytes())
    for call in (
        lambda x: pillow.resize(x, (9, 7)),
        lambda x: pillow.resize(x, (4, 3), reducing_gap=2),
        lambda x: pillow.rotate(x, 9, pillow.BILINEAR),
        lambda x: pillow.transform(x, (20, 20), pillow.MESH, [((0, 0, 9, 9), range(8))], fillcolor=513),
    ):
        assert call(big).mode == "I;16B"
        assert_array_equal(call(big), call(little))


def test_plans(rng):
    image, spec = picture(rng, "RGB", (20, 30)), rw.Spec((20, 30, 3), "uint8")
    plan = rw.plan(pillow.resize, spec, (9, 7))
    assert plan.shape == (7, 9, 3)
    assert_array_equal(plan(image), image.resize((9, 7)))
    assert_array_equal(rw.plan(pillow.rotate, spec, 17, expand=True)(image), image.rotate(17, expand=True))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("image", lambda x: pillow.resize(np.asarray(x), (3, 3))),
        ("size", lambda x: pillow.resize(x, (0, 3))),
        ("resample", lambda x: pillow.resize(x, (3, 3), 11)),
        ("box", lambda x: pillow.resize(x, (3, 3), box=(0, 0, 9, 9))),
        ("reducing_gap", lambda x: pillow.resize(x, (3, 3), reducing_gap=0.5)),
        ("resample", lambda x: pillow.rotate(x, 10, pillow.LANCZOS)),
        ("method", lambda x: pillow.transform(x, (3, 3), 7, [0] * 8)),
        ("data", lambda x: pillow.transform(x, (3, 3), pillow.MESH, [((0, 0, 3, 3), [0] * 7)])),
        ("data", lambda x: pillow.transform(x, (3, 3), pillow.QUAD, [np.nan] * 8)),
        ("data", lambda x: pillow.transform(x, (3, 3), pillow.AFFINE, [0] * 5)),
    ],
)
def test_errors_name_the_argument(name, call):
    with pytest.raises((ValueError, TypeError), match=name):
        call(Image.new("L", (5, 5)))
