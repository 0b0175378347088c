from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

import rewarp as rw
from rewarp.ops.conventions import CONVENTIONS
from tests import reference

SIZE = (43, 64)


def by_pillow(resample):
    return lambda x: np.asarray(Image.fromarray(x).resize(SIZE[::-1], resample))


def by_opencv(interpolation):
    return lambda x: cv2.resize(x, SIZE[::-1], interpolation=interpolation)


def by_torch(**options):
    def run(x):
        batch = torch.from_numpy(x.copy()).permute(2, 0, 1)[None]
        size = None if "scale_factor" in options else SIZE
        return torch.nn.functional.interpolate(batch, size, **options)[0].permute(1, 2, 0).numpy()

    return run


@pytest.mark.x86_peer
@pytest.mark.parametrize(
    ("peer", "options"),
    [
        (by_pillow(Image.NEAREST), {"like": "pillow", "method": "nearest"}),
        (by_pillow(Image.BOX), {"like": "pillow", "method": "area"}),
        (by_pillow(Image.BILINEAR), {"like": "pillow", "method": "linear"}),
        (by_pillow(Image.BICUBIC), {"like": "pillow", "method": "cubic"}),
        (by_pillow(Image.LANCZOS), {"like": "pillow", "method": "lanczos"}),
        (by_opencv(cv2.INTER_NEAREST), {"like": "opencv", "method": "nearest"}),
        (by_opencv(cv2.INTER_LINEAR), {"like": "opencv", "method": "linear"}),
        (by_opencv(cv2.INTER_CUBIC), {"like": "opencv", "method": "cubic"}),
        (by_opencv(cv2.INTER_AREA), {"like": "opencv", "method": "area"}),
        (by_opencv(cv2.INTER_LANCZOS4), {"like": "opencv", "method": "lanczos"}),
        (lambda x: cv2.resize(x, None, fx=0.3, fy=0.3), {"like": "opencv", "method": "linear", "scale": 0.3}),
        (by_torch(mode="bilinear"), {"like": "torch", "method": "linear"}),
        (by_torch(mode="bicubic", antialias=True), {"like": "torch", "method": "cubic", "antialias": True}),
        (by_torch(mode="bilinear", align_corners=True), {"like": "torch", "method": "linear", "align": "corners"}),
    ],
)
def test_the_real_libraries_are_named(photo, peer, options):
    x = np.asarray(photo)
    found = rw.identify(x, peer(x))
    (named,) = (match for match in found.matches if match.options == options)
    assert named.largest == found.best.largest
    assert named.mean <= found.best.mean + 0.01


@pytest.mark.parametrize("like", ["pillow", "pillow-12", "pillow-11", "opencv", "torch", "tensorflow", "matlab", None])
def test_every_convention_is_found(photo, like):
    x = np.asarray(photo)
    for method in CONVENTIONS[like].methods:
        options = {"like": like, "method": method, "antialias": CONVENTIONS[like].antialias[-1], "dtype": "uint8"}
        result = rw.resize(x, SIZE, **options)
        best = rw.identify(x, result).matches[0]
        np.testing.assert_array_equal(rw.resize(x, SIZE, **best.options, dtype="uint8"), result)


def test_a_cast_that_truncates(photo):
    x = np.asarray(photo)
    found = rw.identify(x, rw.resize(x, SIZE, like="tensorflow").astype(np.uint8))
    assert "Identical to like='tensorflow', method='linear', then truncated" in str(found)


def test_another_rounding_is_told_from_another_filter(photo):
    x = np.asarray(photo)
    exact = reference.resize(x, SIZE, method="mitchell").round().clip(0, 255).astype(np.uint8)
    assert {match.options["method"] for match in rw.identify(x, exact).matches} == {"mitchell"}
    for unknown in (by_pillow(Image.HAMMING)(x), np.roll(exact, 1, 1), 255 - exact):
        found = rw.identify(x, unknown)
        assert not found.matches
        assert str(found).startswith("No convention matches")


@pytest.mark.x86_peer
def test_tensors_have_their_own_layout(photo):
    x = torch.from_numpy(np.array(photo)).permute(2, 0, 1)[None]
    found = rw.identify(x, torch.nn.functional.interpolate(x, SIZE, mode="bilinear"))
    assert found.best.options == {"like": "torch", "method": "linear"}


def test_shapes_that_no_resize_connects():
    with pytest.raises(ValueError, match="differ only in their spatial lengths"):
        rw.identify(np.zeros((8, 8, 3), np.uint8), np.zeros((4, 4), np.uint8))


def test_the_command_draws_the_difference(rewarp, photo):
    photo.save("in.png")
    result = photo.resize(SIZE[::-1], Image.LANCZOS)
    result.save("out.png")
    assert "Identical to like='pillow', method='lanczos'" in rewarp("identify in.png out.png")
    result.putpixel((5, 7), (255, 255, 255))
    result.save("out.png")
    assert "No convention matches" in rewarp("identify in.png out.png --difference map.png", status=1)
    assert np.argwhere((np.asarray(Image.open("map.png")) != 255).any(-1)).tolist() == [[7, 5]]
    assert "--overwrite" in rewarp("identify in.png out.png --difference map.png", status=2)
    Path("bad.png").touch()
    assert "bad.png: it is damaged" in rewarp("identify in.png bad.png", status=2)


def test_the_command_notices_an_ignored_orientation(rewarp, photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.save("in.png", exif=exif)
    photo.resize(SIZE[::-1]).save("out.png")
    assert "orientation was ignored" in rewarp("identify in.png out.png")
