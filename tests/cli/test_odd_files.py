"""Files as cameras, scanners and editors really save them, and options that meet the wrong kind of file."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageCms

import rewarp as rw

Tag = ExifTags.Base
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def opened(name):
    with Image.open(name) as image:
        image.load()
        return image


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_tag_of_the_wrong_type_costs_only_itself(rewarp, photo, orientation):
    entries = [
        struct.pack("<HHI4s", Tag.Make, 2, 3, b"Me"),
        struct.pack("<HHII", Tag.Orientation, 3, 1, orientation),
        struct.pack("<HHI4s", Tag.XResolution, 2, 3, b"72"),
    ]
    photo.save("a.jpg", exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 3) + b"".join(entries) + bytes(4))
    rewarp("resize a.jpg b.jpg --size 100%")
    assert opened("b.jpg").size == photo.size[:: 1 if orientation == 1 else -1]
    assert dict(opened("b.jpg").getexif()) == {Tag.Make: "Me"}


def test_exif_that_is_damaged_or_too_long_is_dropped(rewarp, photo):
    long = Image.Exif()
    long[Tag.ImageDescription] = "x" * 70_000
    for exif in (long, b"Exif\0\0not tags at all"):
        photo.save("a.png", exif=exif)
        rewarp("resize a.png b.jpg --size 50% --overwrite")
        assert not opened("b.jpg").getexif()


def test_a_camera_s_tags_go_into_a_tiff(rewarp, photo):
    exif = Image.Exif()
    exif.update({Tag.Make: "Me", Tag.Orientation: 6, Tag.SamplesPerPixel: 3, Tag.PlanarConfiguration: 2})
    exif.get_ifd(ExifTags.IFD.Exif)[Tag.DateTimeOriginal] = "2020:01:01 00:00:00"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    photo.convert("L").save("a.jpg", exif=exif, dpi=(300, 150))
    rewarp("resize a.jpg b.tif --size 100%")
    assert_array_equal(tifffile.imread("b.tif"), np.rot90(opened("a.jpg"), -1))
    with Image.open("b.tif") as result:
        assert result.info["dpi"] == (150, 300)
        assert result.getexif().get_ifd(ExifTags.IFD.GPSInfo) == {ExifTags.GPS.GPSLatitudeRef: "N"}


@pytest.mark.parametrize(
    ("mode", "profile"), [("L", SRGB), ("CMYK", SRGB), ("RGB", b"damaged")], ids=lambda one: one[:4]
)
def test_a_profile_that_cannot_apply_is_ignored(rewarp, photo, mode, profile):
    photo.convert(mode).save("a.jpg", icc_profile=profile)
    rewarp("resize a.jpg b.bmp --size 100%")
    assert_array_equal(opened("b.bmp").convert("RGB"), opened("a.jpg").convert("RGB"))


def test_signed_bytes_and_large_unsigned_values(rewarp, rng):
    values = rng.integers(-128, 128, (20, 30)).astype(np.int8)
    tifffile.imwrite("signed.tif", values)
    rewarp("resize signed.tif b.npy --size 50%")
    assert_allclose(np.load("b.npy"), rw.resize(values, scale=0.5), atol=1)
    tifffile.imwrite("large.tif", values.astype(np.uint32))
    assert "unsigned values" in rewarp("resize large.tif c.npy --size 50%", status=1)


def test_a_preview_is_no_page_and_pages_are_never_cropped(rewarp, photo):
    for name, kind in (("preview.tif", 1), ("pages.tif", 0)):
        with tifffile.TiffWriter(name) as file:
            file.write(np.asarray(photo))
            file.write(np.asarray(photo)[::4, ::4], subfiletype=kind)
    rewarp("resize preview.tif a.bmp --size 100%")
    assert_array_equal(opened("a.bmp"), photo)
    assert "differ in size" in rewarp("resize pages.tif b.png --size 50%", status=1)


@pytest.mark.parametrize(("suffix", "magic"), [("pbm", b"P4"), ("pgm", b"P5"), ("ppm", b"P6")])
def test_a_portable_map_is_of_the_kind_that_its_name_says(rewarp, photo, suffix, magic):
    photo.save("a.png")
    rewarp(f"resize a.png b.{suffix} --size 50%")
    assert Path(f"b.{suffix}").read_bytes().startswith(magic)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_alpha_never_takes_a_colour_for_itself(rewarp, photo, mode):
    photo.convert(mode).save("a.tif")
    rewarp("resize a.tif b.tif --size 50% --alpha")
    assert_array_equal(opened("b.tif"), rw.resize(photo.convert(mode), scale=0.5))


def test_a_palette_of_labels_stays_labels_in_another_type(rewarp, photo):
    photo.quantize(5).save("a.png")
    rewarp("resize a.png b.npy --size 50% --method nearest --dtype int32")
    assert_array_equal(np.load("b.npy"), rw.resize(np.asarray(photo.quantize(5)), scale=0.5, method="nearest"))


def test_tensorflow_s_floats_are_kept_by_arrays_and_rounded_for_pictures(rewarp, photo):
    photo.save("a.png")
    for target in ("b.npy", "b.png"):
        rewarp(f"resize a.png {target} --size 400x300 --like tensorflow")
    assert_array_equal(np.load("b.npy"), rw.resize(np.asarray(photo), (300, 400), like="tensorflow"), strict=True)
    assert_allclose(opened("b.png"), np.load("b.npy"), atol=1)


@pytest.mark.parametrize(("layout", "order"), [("CHW", (2, 0, 1)), ("WHC", (1, 0, 2))])
def test_an_array_of_any_layout_gives_the_same_picture(rewarp, photo, layout, order):
    np.save("a.npy", np.transpose(photo, order))
    rewarp(f"resize a.npy b.png --size 3x20 --layout {layout} --method nearest")
    assert_array_equal(opened("b.png"), rw.resize(photo, (20, 3), method="nearest"))


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("resize a.png b.npy --size 50% --dtype float32 --layout CHW", 1, "this picture is HWC"),
        ("resize a.npy b.png --size 9x9x3", 1, "no picture has"),
        ("resize a.npy b.npy --size 4000000x4000000", 1, "its disk has"),
        ("resize a.png a.npy/b.png --size 50%", 1, "a.npy cannot be made"),
        ("resize a.png b.png --size 50% --fit", 2, "--fit needs a box"),
        ("resize a.png b.png --size 50% --fill red", 2, "--border constant"),
        ("warp a.png b.png --matrix 1,0,5,0,1,5 --border edge --fill red", 2, "--border constant"),
    ],
)
def test_what_cannot_be_honoured_is_refused(rewarp, photo, line, status, message):
    photo.save("a.png")
    np.save("a.npy", photo)
    assert message in rewarp(line, status=status)
    assert sorted(path.name for path in Path().iterdir()) == ["a.npy", "a.png"]


def test_no_source_is_replaced_by_another_s_result(rewarp, photo):
    Path("in/in").mkdir(parents=True)
    photo.save("in/a.png")
    photo.rotate(90).save("in/in/a.png")
    assert "among the sources" in rewarp("resize in . --size 50% --recursive --overwrite", status=1)
    assert_array_equal(opened("in/a.png"), photo)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_every_page_is_turned_once(rewarp, rng, dtype):
    pages = rng.integers(0, 256, (2, 20, 30)).astype(dtype)
    with tifffile.TiffWriter("a.tif") as file:
        for page in pages:
            file.write(page, extratags=[(Tag.Orientation, "H", 1, 6)])
    rewarp("resize a.tif b.npy --size 100%")
    assert_array_equal(np.load("b.npy"), np.rot90(pages, -1, (1, 2)))


def test_a_slash_after_a_zarr_array_does_not_write_into_it(rewarp, photo):
    Path("in").mkdir()
    photo.save("in/a.png")
    rewarp("resize in/a.png b.zarr/ --size 9x9")
    rewarp("resize in/a.png b.zarr/ --size 8x7 --overwrite")
    assert "must be one" in rewarp("resize in b.zarr --size 9x9", status=2)
    assert zarr.open("b.zarr").shape == (7, 8, 3) and not list(Path("b.zarr").glob("a.*"))


def test_a_replaced_file_keeps_its_permissions(rewarp, photo):
    photo.save("a.png")
    Path("a.png").chmod(0o600)
    rewarp("resize a.png a.png --size 50% --overwrite")
    assert Path("a.png").stat().st_mode & 0o777 == 0o600


def test_a_png_s_fractional_durations_go_into_avif(rewarp, photo):
    photo.save("a.png", save_all=True, append_images=[photo.rotate(9)], duration=[50, 120])
    rewarp("resize a.png b.avif --size 20%")
    assert opened("b.avif").info["duration"] == 50


@pytest.mark.parametrize("target", ["b.npy", "b.tif"])
def test_pages_of_two_depths_are_not_mixed_up(rewarp, photo, target):
    with tifffile.TiffWriter("a.tif") as file:
        file.write(np.asarray(photo))
        file.write(np.asarray(photo, np.uint16))
    rewarp(f"resize a.tif {target} --size 50%", status=1)
