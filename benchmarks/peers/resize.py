"""Peers that resize. Each takes an HWC image into its own form, and yields a resizer per variant that applies.

A resizer makes whatever plan the library offers for a size, and returns the call to time.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.work import Array, Contender, Size

Resizer = Callable[[Size], Contender]
Variants = Iterator[tuple[str, Resizer]]
OPENCV_CHANNELS = 128  # The most that one of its arrays can have.
MODES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic", "lanczos": "lanczos"}


def to_pillow(image: Array) -> Image.Image:
    """Four channels become CMYK, so that no time goes on premultiplying alpha."""
    if image.shape[2] == 4:
        return Image.frombytes("CMYK", image.shape[1::-1], image.tobytes())
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def pillow(image: Array, method: str, threads: int) -> Variants:
    resample = Image.Resampling[MODES[method].upper()]
    if image.dtype == np.uint8:
        source = to_pillow(image)
        yield "pillow", lambda size: Contender(partial(source.resize, size[::-1], resample))
    else:  # Its wider types have one channel.
        planes = [Image.fromarray(image[..., channel]) for channel in range(image.shape[2])]
        yield "pillow", lambda size: Contender(lambda: [one.resize(size[::-1], resample) for one in planes], np.dstack)


def pic_scale(image: Array, method: str, threads: int) -> Variants:
    from pic_scale import Plan, Resampling

    if image.dtype == np.uint8 or image.shape[2] == 1:
        source = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        resample = getattr(Resampling, "CATMULL_ROM" if method == "cubic" else MODES[method].upper())

        def resizer(size: Size) -> Contender:
            plan = Plan(source.size, size[::-1], resample, source.mode, premultiply_alpha=False, workers=threads)
            return Contender(partial(plan.resize, source))

        yield "pic-scale", resizer


@cache
def _rayon_pool(threads: int) -> Any:
    from cykooz_resizer import ResizerThreadPool

    return ResizerThreadPool(threads) if threads > 1 else None


def fast_resizer(image: Array, method: str, threads: int, box: tuple[float, ...] | None = None) -> Resizer:
    """fast_image_resize, which writes into a reused image. `box` is (left, top, width, height)."""
    import cykooz_resizer as fast

    height, width, channels = image.shape
    pixel = fast.PixelType[f"{image.dtype.kind.upper()}{8 * image.itemsize}" + f"x{channels}" * (channels > 1)]
    source, engine = fast.ImageData(width, height, pixel, image.tobytes()), fast.Resizer()
    kernel = fast.FilterType[{"linear": "bilinear", "cubic": "catmull_rom", "lanczos": "lanczos3"}[method]]
    crop = fast.CropBox(*box) if box else None
    options = fast.ResizeOptions(fast.ResizeAlg.convolution(kernel), False, crop, thread_pool=_rayon_pool(threads))

    def resizer(size: Size) -> Contender:
        output = fast.ImageData(size[1], size[0], pixel)
        call = partial(engine.resize, source, output, options)
        return Contender(call, lambda _: np.frombuffer(output.get_buffer(), image.dtype).reshape(*size, channels))

    return resizer


def fast_image_resize(image: Array, method: str, threads: int) -> Variants:
    yield "fast_image_resize", fast_resizer(image, method, threads)
    if image.shape[2] == 3 and image.dtype == np.uint8:  # Padded to four bytes a pixel, as Pillow holds RGB.
        padded = fast_resizer(np.dstack([image, image[..., 0]]), method, threads)

        def resizer(size: Size) -> Contender:
            contender = padded(size)
            return Contender(contender.call, lambda result: contender.to_array(result)[..., :3])

        yield "fast_image_resize/rgbx", resizer


def libvips(image: Array, method: str, threads: int) -> Variants:
    import pyvips

    pyvips.cache_set_max(0)  # Or it would return the last result without working.
    source = pyvips.Image.new_from_array(image).copy_memory()
    kernel = "lanczos3" if method == "lanczos" else method

    def resizer(size: Size) -> Contender:
        scales = {"scale": size[1] / source.width, "vscale": size[0] / source.height}
        return Contender(lambda: source.resize(scales["scale"], vscale=scales["vscale"], kernel=kernel).copy_memory())

    yield "libvips", resizer


def torch_layouts(planar: Array) -> dict[str, Any]:
    """An NCHW or NCDHW array as tensors in each of PyTorch's memory formats."""
    import torch

    tensors = {"planar": torch.from_numpy(np.ascontiguousarray(planar))}
    if planar.shape[1] > 1:
        tensors["last"] = torch.from_numpy(np.ascontiguousarray(np.moveaxis(planar, 1, -1))).movedim(-1, 1)
    return tensors


def pytorch(image: Array, method: str, threads: int, antialias: bool = False) -> Variants:
    from torch.nn.functional import interpolate

    def resizer(tensor: Any, size: Size) -> Contender:
        mode = "nearest-exact" if method == "nearest" else MODES[method]
        call = partial(interpolate, tensor, size, mode=mode, antialias=antialias)
        return Contender(call, lambda result: result[0].permute(1, 2, 0).numpy())

    # Its "area" averages whole pixels, which is another filter.
    if image.dtype != np.uint16 and method != "area":
        for layout, tensor in torch_layouts(image.transpose(2, 0, 1)[None]).items():
            yield f"torch/{layout}", partial(resizer, tensor)


def opencv(image: Array, method: str, threads: int) -> Variants:
    import cv2

    flag = getattr(cv2, f"INTER_{method.upper()}")

    def in_groups(channels: int) -> Resizer:
        groups = [np.ascontiguousarray(image[..., at : at + channels]) for at in range(0, image.shape[2], channels)]
        return lambda size: Contender(lambda: [cv2.resize(x, size[::-1], None, 0, 0, flag) for x in groups], np.dstack)

    if image.shape[2] <= OPENCV_CHANNELS:
        yield "opencv", lambda size: Contender(partial(cv2.resize, image, size[::-1], None, 0, 0, flag))
    else:
        yield "opencv/groups", in_groups(OPENCV_CHANNELS)
    if image.shape[2] > 1 and image.dtype == np.float32:
        yield "opencv/planar", in_groups(1)


def kornia(image: Array, method: str, threads: int) -> Variants:
    from kornia_rs import imgproc

    if image.dtype == np.uint8 and image.shape[2] == 3 and method != "area":
        yield "kornia-rs", lambda size: Contender(partial(imgproc.resize, image, size, MODES[method], False))


def onnxruntime(image: Array, method: str, threads: int) -> Variants:
    from benchmarks.peers.onnx import node, session

    if method == "area" or image.dtype == np.uint16 or (method == "cubic" and image.dtype != np.float32):
        return
    resize = node("Resize", ["x", "", "", "sizes"], ["y"], mode=method, nearest_mode="round_prefer_ceil")

    def resizer_for(batch: Array, channel_axis: int) -> Resizer:
        run = session([resize], {"x": batch, "sizes": np.array(batch.shape)}, threads)

        def resizer(size: Size) -> Contender:
            sizes = [1, *size]
            sizes.insert(channel_axis, image.shape[2])
            call = partial(run, {"x": batch, "sizes": np.array(sizes)})
            return Contender(call, lambda result: np.moveaxis(result, channel_axis, -1))

        return resizer

    yield "onnxruntime/planar", resizer_for(np.ascontiguousarray(image.transpose(2, 0, 1))[None], 1)
    if method != "cubic" and image.shape[2] > 1:
        yield "onnxruntime/last", resizer_for(image[None], 3)


ANTIALIASED = [pillow, fast_image_resize, partial(pytorch, antialias=True), pic_scale, libvips]
PLAIN = [pytorch, opencv, onnxruntime, kornia]
