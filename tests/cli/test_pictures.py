"""Ordinary pictures come out right."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence, PngImagePlugin

import rewarp as rw

ORIENTATION = ExifTags.Base.Orientation
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def read(name, mode=None):
    with Image.open(name) as image:
        return np.asarray(image.convert(mode) if mode else image)


def mode_of(name):
    with Image.open(name) as image:
        return image.mode


def turned(orientation):
    exif = Image.Exif()
    exif.update({ORIENTATION: orientation, ExifTags.Base.Artist: "someone"})
    return exif


@pytest.mark.parametrize(
    ("typed", "size"),
    [
        ("80x60", (60, 80)),
        ("80X60", (60, 80)),
        ("'80 \N{MULTIPLICATION SIGN} 60'", (60, 80)),
        ("80x", (54, 80)),
        ("x60", (60, 90)),
        ("50%", (51, 76)),
        ("0.1%", (1, 1)),
        ("80x80 --fit", (54, 80)),
    ],
)
def test_sizes(rewarp, photo, typed, size):
    photo.save("in.png")
    rewarp(f"resize in.png out.png --size {typed}")
    np.testing.assert_array_equal(read("out.png"), rw.resize(np.asarray(photo), size))


@pytest.mark.parametrize("typed", ["800", "x", "0x10", "0%", "-5x5", "8x8x8x8", "1.5x2"])
def test_bad_sizes(rewarp, typed):
    assert "800x600 (width first)" in rewarp(f"resize in.png out.png --size={typed}", status=2)


@pytest.mark.x86_peer
def test_like_gives_that_library_s_pixels(rewarp, photo):
    photo.save("in.jpg")
    rewarp("resize in.jpg pillow.png --size 20x15 --like Pillow --method bicubic")
    rewarp("resize in.jpg opencv.png --size 30% --like opencv")
    with Image.open("in.jpg") as decoded:
        np.testing.assert_array_equal(read("pillow.png"), decoded.resize((20, 15), Image.BICUBIC))
    np.testing.assert_array_equal(read("opencv.png"), cv2.resize(read("in.jpg"), None, fx=0.3, fy=0.3))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_jpeg_comes_out_upright_whether_or_not_it_is_drafted(rewarp, orientation):
    """The ramps show a shift of the picture by a fraction of a pixel."""
    y, x = np.indices((65, 97))
    Image.fromarray(np.dstack([2.6 * x, 3.9 * y, 0 * x]).astype(np.uint8)).save(
        "in.jpg", quality=100, subsampling=0, exif=turned(orientation)
    )
    rewarp("resize in.jpg whole.png --size 10x --no-draft")
    rewarp("resize in.jpg drafted.png --size 10x")
    with Image.open("in.jpg") as stored, Image.open("drafted.png") as drafted:
        upright = np.asarray(ImageOps.exif_transpose(stored))
        assert dict(drafted.getexif()) == {ExifTags.Base.Artist: "someone"}
    expected = rw.resize(upright, (7 if orientation < 5 else 15, 10))
    np.testing.assert_array_equal(read("whole.png"), expected)
    assert 0 < abs(read("drafted.png").astype(int) - expected)[1:-1, 1:-1].max() <= 2


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_other_formats_are_turned_once(rewarp, photo, suffix):
    photo.save(f"in.{suffix}", exif=turned(6), lossless=True)
    rewarp(f"resize in.{suffix} out.png --size 100%")
    np.testing.assert_array_equal(read("out.png"), np.rot90(photo, -1))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_the_colour_profile_is_kept(rewarp, photo, suffix):
    photo.save("in.jpg", icc_profile=SRGB)
    rewarp(f"resize in.jpg out.{suffix} --size 50%")
    with Image.open(f"out.{suffix}") as result:
        assert result.info["icc_profile"] == SRGB


def test_a_format_without_profiles_gets_srgb(rewarp):
    red_and_green_swapped = SRGB.replace(b"rXYZ", b"----").replace(b"gXYZ", b"rXYZ").replace(b"----", b"gXYZ")
    Image.new("RGB", (8, 8), (200, 0, 0)).save("in.png", icc_profile=red_and_green_swapped)
    rewarp("resize in.png out.bmp --size 50%")
    np.testing.assert_allclose(read("out.bmp")[0, 0], (0, 200, 0), atol=1)


@pytest.mark.parametrize("source", ["png", "tif"])
@pytest.mark.parametrize("target", ["png", "tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_are_kept(rewarp, rng, source, target, channels):
    x = rng.integers(0, 1 << 16, (21, 30, channels), np.uint16)
    order = [2, 1, 0, 3][:channels] if channels > 1 else [0]
    if source == "png":
        cv2.imwrite("in.png", x[..., order])
    else:
        options = {"photometric": "rgb", "compression": "zlib"} if channels > 1 else {}
        tifffile.imwrite("in.tif", x.squeeze(), byteorder=">", **options)
    rewarp(f"resize in.{source} out.{target} --size 17x9")
    if target == "png":
        result = np.atleast_3d(cv2.imread("out.png", cv2.IMREAD_UNCHANGED))[..., order]
    else:
        result = np.atleast_3d(tifffile.imread("out.tif"))
    np.testing.assert_array_equal(result, rw.resize(x, (9, 17), alpha=channels == 4))


def test_sixteen_bit_grey_with_alpha(rewarp, rng):
    x = rng.integers(1, 1 << 16, (5, 6, 2), np.uint16)
    np.save("in.npy", x)
    rewarp("resize in.npy grey.png --size 100%")
    rewarp("resize grey.png out.npy --size 100%")
    np.testing.assert_array_equal(cv2.imread("grey.png", cv2.IMREAD_UNCHANGED), x[..., [0, 0, 0, 1]])
    np.testing.assert_array_equal(np.load("out.npy"), x[..., [0, 0, 0, 1]])


def test_sixteen_bits_are_scaled_for_a_format_of_eight(rewarp):
    Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)).save("in.png")
    rewarp("resize in.png out.jpg --size 50%")
    assert (read("out.jpg") == 100).all()


def half_clear(mode):
    """Red on the left, and on the right a green that must never show."""
    image = Image.new("P", (8, 2))
    image.putpalette([255, 0, 0, 0, 255, 0])
    image.paste(1, (4, 0, 8, 2))
    if mode == "RGB":
        image = image.convert("RGB")
    image.info["transparency"] = (0, 255, 0) if mode == "RGB" else 1
    return image.convert("RGBA") if mode == "RGBA" else image


@pytest.mark.parametrize(("mode", "suffix"), [("P", "png"), ("P", "gif"), ("RGB", "png"), ("RGBA", "png")])
def test_a_transparent_colour_does_not_bleed(rewarp, mode, suffix):
    half_clear(mode).save(f"in.{suffix}")
    rewarp(f"resize in.{suffix} out.png --size 1x1")
    np.testing.assert_allclose(read("out.png")[0, 0], (255, 0, 0, 127.5), atol=0.5)


def test_nearest_keeps_the_palette_and_its_transparency(rewarp):
    half_clear("P").save("in.png")
    rewarp("resize in.png out.png --size 2x1 --method nearest")
    assert mode_of("out.png") == "P"
    assert read("out.png", "RGBA")[0, :, 3].tolist() == [255, 0]


@pytest.mark.parametrize("method", ["nearest", "area"])
def test_alpha_is_laid_on_white_where_the_format_has_none(rewarp, method):
    half_clear("P").save("in.png")
    rewarp(f"resize in.png out.bmp --size 2x1 --method {method}")
    assert read("out.bmp", "RGB")[0].tolist() == [[255, 0, 0], [255, 255, 255]]


@pytest.mark.parametrize(("suffix", "mode"), [("jpg", "CMYK"), ("tif", "CMYK"), ("png", "RGB")])
def test_cmyk(rewarp, suffix, mode):
    Image.new("CMYK", (32, 32), (0, 255, 255, 0)).save("in.jpg", quality=100)
    rewarp(f"resize in.jpg out.{suffix} --size 8x")
    assert mode_of(f"out.{suffix}") == mode
    np.testing.assert_allclose(read(f"out.{suffix}", "RGB")[4, 4], (255, 0, 0), atol=2)


@pytest.mark.parametrize("suffix", ["JPG", "png", "TIFF", "webp", "gif", "bmp", "ppm", "tga", "jp2"])
def test_every_mode_goes_into_every_format(rewarp, suffix):
    Path("in").mkdir()
    modes = ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")
    for mode in modes:
        Image.new("RGB", (16, 16), "white").convert(mode).save(f"in/{mode}.tif")
    rewarp(f"resize in out --size 50% --format {suffix}")
    for mode in modes:
        assert (read(f"out/{mode}.{suffix.lower()}", "RGB") >= 254).all()


def test_grey_stays_grey(rewarp, photo):
    photo.convert("L").save("IN.JPG")
    rewarp("resize IN.JPG OUT.JPG --size 20x")
    assert mode_of("OUT.JPG") == "L"


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_keeps_its_frames_and_timing(rewarp, suffix):
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    first, *others = (Image.new("RGB", (32, 32), colour) for colour in colours)
    first.save("in.gif", save_all=True, append_images=others, duration=[50, 100, 200], loop=0)
    rewarp(f"resize in.gif out.{suffix} --size 50%")
    with Image.open(f"out.{suffix}") as result:
        frames = [
            (frame.convert("RGB").getpixel((8, 8)), frame.info["duration"]) for frame in ImageSequence.Iterator(result)
        ]
        assert (result.size, result.info["loop"]) == ((16, 16), 0)
    np.testing.assert_allclose([colour for colour, _ in frames], colours, atol=3)
    assert [duration for _, duration in frames] == [50, 100, 200]
    assert "in.gif: it is an animation" in rewarp("resize in.gif out.jpg --size 50%", status=1)


def test_pages_of_different_sizes(rewarp):
    Image.new("L", (20, 10), 7).save("in.tif", save_all=True, append_images=[Image.new("L", (8, 40), 9)])
    rewarp("resize in.tif out.tif --size 50%")
    with Image.open("out.tif") as result:
        pages = [(page.size, page.getpixel((0, 0))) for page in ImageSequence.Iterator(result)]
    assert pages == [((10, 5), 7), ((4, 20), 9)]


def test_a_phone_s_jpeg_with_a_preview_is_one_picture(rewarp, photo):
    photo.save("in.jpg", "MPO", save_all=True, append_images=[photo.reduce(2)])
    rewarp("resize in.jpg out.jpg --size 20x10")
    assert read("out.jpg").shape == (10, 20, 3)


def test_the_pixel_limit_needs_only_the_header(rewarp, photo):
    Path("huge.ppm").write_bytes(b"P6 60000 50000 255\n")
    assert "60000x50000, past the limit of 250,000,000" in rewarp("resize huge.ppm out.png --size 1%", status=1)
    photo.save("in.png")
    assert "the result is 90000x90000" in rewarp("resize in.png out.png --size 90000x90000", status=1)
    assert "--max-pixels" in rewarp("resize in.png out.png --size 9x9 --max-pixels 1000", status=1)


def test_warp(rewarp, photo):
    photo.save("in.png")
    Path("m.csv").write_text("0.9,0.2,5\n-0.2,0.9,20\n")
    rewarp("warp in.png out.png --matrix m.csv --size 120x90 --fill '#ff8000'")
    rewarp("warp in.png back.png --matrix '0.9 0.2 5; -0.2 0.9 20' --inverse --fill 1,2,3")
    x, matrix = np.asarray(photo), [[0.9, 0.2, 5], [-0.2, 0.9, 20]]
    np.testing.assert_array_equal(read("out.png"), rw.warp(x, matrix, (90, 120), fill=(255, 128, 0)))
    np.testing.assert_array_equal(read("back.png"), rw.warp(x, matrix, inverse=True, fill=(1, 2, 3)))
    assert "singular" in rewarp("warp in.png no.png --matrix '1 1 0; 1 1 0'", status=2)


def test_remap(rewarp, photo, rng):
    photo.save("in.png")
    coords = rng.uniform(-5, 120, (30, 40, 2)).astype(np.float32)
    for name, values in {"both": coords, "x": coords[..., 0], "y": coords[..., 1]}.items():
        np.save(name, values)
    rewarp("remap in.png one.png --coords both.npy")
    rewarp("remap in.png two.png --coords x.npy --coords y.npy --relative")
    np.testing.assert_array_equal(read("one.png"), rw.remap(np.asarray(photo), coords))
    np.testing.assert_array_equal(read("two.png"), rw.remap(np.asarray(photo), coords, relative=True))
    assert "last axis" in rewarp("remap in.png no.png --coords x.npy", status=2)
    assert "--coords in.png" in rewarp("remap in.png no.png --coords in.png", status=2)


@pytest.mark.parametrize("kind", ["planar", "premultiplied", "negative", "ppm"])
def test_less_common_files_of_sixteen_bits(rewarp, rng, kind):
    x, name = rng.integers(0, 1 << 15, (6, 7, 3), np.uint16) * 2, "in.ppm" if kind == "ppm" else "in.tif"
    if kind == "planar":
        tifffile.imwrite(name, np.moveaxis(x, -1, 0), photometric="rgb", planarconfig="separate")
    elif kind == "premultiplied":
        x = np.dstack([x // 3 * 3, np.full((6, 7), 0xFFFF // 3, np.uint16)])
        tifffile.imwrite(name, x // np.uint16([3, 3, 3, 1]), photometric="rgb", extrasamples=["assocalpha"])
    elif kind == "negative":
        tifffile.imwrite(name, ~(x := x[..., 0]), photometric="miniswhite")
    else:
        cv2.imwrite("first.ppm", x[..., ::-1])
        rewarp("resize first.ppm in.ppm --size 100%")
    rewarp(f"resize {name} out.npy --size 100%")
    np.testing.assert_array_equal(np.load("out.npy"), x)


def test_planes_that_pillow_misreads_are_refused(rewarp):
    x = np.ones((3, 6, 7), np.uint16)
    tifffile.imwrite("in.tif", x, photometric="rgb", planarconfig="separate", compression="zlib")
    assert "separate planes" in rewarp("resize in.tif out.tif --size 50%", status=1)


def test_a_transparent_grey_of_sixteen_bits(rewarp):
    Image.fromarray(np.uint16([[7, 40000]])).save("in.png", transparency=7)
    rewarp("resize in.png out.png --size 1x1")
    assert cv2.imread("out.png", cv2.IMREAD_UNCHANGED)[0, 0].tolist() == [40000, 40000, 40000, 32768]


@pytest.mark.parametrize(("mode", "compression"), [("1", "group4"), ("RGB", "jpeg")])
def test_a_tiff_s_compression_is_not_taken_over(rewarp, photo, mode, compression):
    photo.convert(mode).save("in.tif", compression=compression)
    rewarp("resize in.tif out.tif --size 60x40")
    np.testing.assert_array_equal(read("out.tif"), rw.resize(read("in.tif", mode.replace("1", "L")), (40, 60)))


def test_a_png_s_gamma_is_kept(rewarp, photo):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (100_000).to_bytes(4))
    chunks.add(b"cHRM", np.arange(10_000, 90_000, 10_000, ">u4").tobytes())
    photo.save("in.png", pnginfo=chunks, icc_profile=None)
    rewarp("resize in.png out.png --size 50%")
    with Image.open("in.png") as source, Image.open("out.png") as result:
        assert (result.info["gamma"], result.info["chromaticity"]) == (1, source.info["chromaticity"])


def test_lossless_webp(rewarp, photo):
    photo.save("in.png")
    rewarp("resize in.png out.webp --size 100% --quality 100")
    np.testing.assert_array_equal(read("out.webp"), photo)
