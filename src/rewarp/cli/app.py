"""The commands and their options."""

import contextlib
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from PIL import Image, ImageColor
from typer import Argument, Option

import rewarp
from rewarp import targets
from rewarp.cli import batch, stores
from rewarp.cli.edits import Edit
from rewarp.cli.sizes import Shape, parse_size

MAX_PIXELS = 250_000_000
QUALITY = 90

app = typer.Typer(
    help="Resize, warp and remap pictures, folders of them, .npy files and Zarr arrays.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _file_option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Files", **settings)


def _array_option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Arrays", **settings)


Source = Annotated[Path, Argument(help="A picture, a .npy file, a Zarr array, or a folder of them.")]
Target = Annotated[str, Argument(help="A file, whose extension sets its format, or a folder.")]
Method = Annotated[
    str, Option("--method", "-m", help="nearest, linear, cubic, mitchell, lanczos, area, spline, label.")
]
Border = Annotated[str | None, Option(help="What lies outside: constant, edge, reflect, symmetric or wrap.")]
Fill = Annotated[str | None, Option(help="Of a constant border: a number, one for each channel, or a colour.")]
Antialias = Annotated[bool | None, Option("--antialias/--no-antialias", help="Widen the filter where it shrinks.")]
Alpha = Annotated[bool | None, Option("--alpha/--no-alpha", help="Weight colour by alpha. On if a picture has it.")]
Layout = Annotated[str | None, _array_option(help="The axes, such as DHW or NCHW.")]
Type = Annotated[str | None, _array_option("--dtype", help="The result's type, such as float32. Nothing is rescaled.")]
Format = Annotated[str | None, _file_option(help="The extension to give the files in a target folder, such as png.")]
Quality = Annotated[int, _file_option(min=1, max=100, help="Of JPEG, WebP and AVIF. At 100, WebP is lossless.")]
Overwrite = Annotated[bool, _file_option("--overwrite", help="Replace files that exist.")]
Recursive = Annotated[bool, _file_option("--recursive", "-r", help="Take the folders within a folder too.")]
Jobs = Annotated[int | None, _file_option("--jobs", "-j", min=1, help="Files at once. By default one for each core.")]
Limit = Annotated[int, _file_option("--max-pixels", min=1, help="Refuse a picture or a result with more.")]
Quiet = Annotated[bool, _file_option("--quiet", "-q", help="Show only errors.")]


@app.command()
def resize(
    source: Source,
    target: Target,
    size: Annotated[str, Option("--size", "-s", help="800x600 (width first), 800x, x600, 50% or 64x64x32.")],
    fit: Annotated[bool, Option("--fit", help="Keep the proportions, and fit within the size.")] = False,
    method: Method = "linear",
    like: Annotated[str | None, Option(help="Give the numbers of pillow, opencv, torch, tensorflow or matlab.")] = None,
    antialias: Antialias = None,
    align: Annotated[str | None, Option(help="centers, corners or origin.")] = None,
    border: Border = None,
    fill: Fill = None,
    alpha: Alpha = None,
    draft: Annotated[bool, Option(help="Decode a JPEG at no more than needed: twice the result's size.")] = True,
    layout: Layout = None,
    dtype: Type = None,
    format: Format = None,
    quality: Quality = QUALITY,
    overwrite: Overwrite = False,
    recursive: Recursive = False,
    jobs: Jobs = None,
    limit: Limit = MAX_PIXELS,
    quiet: Quiet = False,
) -> None:
    """Resize to a size or by a percentage."""
    with _usage():
        wanted = parse_size(size)
        if fit and wanted.scale:
            raise ValueError(f"--fit needs a box such as 800x600 to fit within, but --size is {size}")
        if fill and not border:
            raise ValueError("--fill has no effect without --border constant")

        def operation(x: Any, whole: Shape, **options: Any) -> Any:
            if like and wanted.scale:  # each library has its own way to round a length
                return rewarp.resize(x, scale=wanted.scale, **options)
            return rewarp.resize(x, wanted.of(whole, fit), **options)

        options = _given(method, border, fill, antialias, alpha, layout, dtype, like=like and like.lower(), align=align)
        is_smooth = options["method"] not in ("nearest", "label") and antialias is not False
        drafts = draft and is_smooth and not (like or align or border)
        rank = len(wanted.lengths) or None
        edit = Edit(operation, lambda whole: wanted.of(whole, fit), rank, options, limit, quality, drafts)
        _run(edit, batch.pair_up(source, target, format, recursive), overwrite, jobs, quiet)


@app.command()
def warp(
    source: Source,
    target: Target,
    matrix: Annotated[str, Option(help="A file, or numbers such as '1 0 20; 0 1 10'. From source (x, y) to result.")],
    inverse: Annotated[bool, Option("--inverse", help="The matrix goes from the result to the source.")] = False,
    size: Annotated[str, Option("--size", "-s", help="Of the result, typed as for resize.")] = "100%",
    method: Method = "linear",
    antialias: Antialias = None,
    border: Border = None,
    fill: Fill = None,
    alpha: Alpha = None,
    layout: Layout = None,
    dtype: Type = None,
    format: Format = None,
    quality: Quality = QUALITY,
    overwrite: Overwrite = False,
    recursive: Recursive = False,
    jobs: Jobs = None,
    limit: Limit = MAX_PIXELS,
    quiet: Quiet = False,
) -> None:
    """Move the pixels by an affine or perspective matrix."""
    from rewarp.cli.matrices import read_matrix  # start-up is much of a resize's time, so it waits for no other command
    from rewarp.ops import matrices

    with _usage():
        wanted, to_source = parse_size(size), matrices.to_source(read_matrix(matrix), inverse)

        def operation(x: Any, whole: Shape, **options: Any) -> Any:
            return rewarp.warp(x, to_source, wanted.of(whole), inverse=True, **options)

        options = _given(method, border, fill, antialias, alpha, layout, dtype)
        edit = Edit(operation, wanted.of, to_source.shape[-1] - 1, options, limit, quality)
        _run(edit, batch.pair_up(source, target, format, recursive), overwrite, jobs, quiet)


@app.command()
def remap(
    source: Source,
    target: Target,
    coords: Annotated[list[Path], Option(help="A .npy or Zarr array of shape (H, W, 2); or twice, for x and for y.")],
    relative: Annotated[bool, Option("--relative", help="They are offsets, as in optical flow.")] = False,
    method: Method = "linear",
    antialias: Antialias = None,
    border: Border = None,
    fill: Fill = None,
    alpha: Alpha = None,
    layout: Layout = None,
    dtype: Type = None,
    format: Format = None,
    quality: Quality = QUALITY,
    overwrite: Overwrite = False,
    recursive: Recursive = False,
    jobs: Jobs = None,
    limit: Limit = MAX_PIXELS,
    quiet: Quiet = False,
) -> None:
    """Take each pixel from the position that a map gives."""
    with _usage():
        maps = tuple(map(_open_map, coords))
        shape = maps[0].shape if len(maps) > 1 else maps[0].shape[:-1]
        rank = len(maps) if len(maps) > 1 else 3 if maps[0].shape[-1:] == (3,) else 2

        def operation(x: Any, whole: Shape, **options: Any) -> Any:
            given = tuple(map(np.asarray, maps)) if isinstance(x, Image.Image) else maps
            return rewarp.remap(x, given if len(given) > 1 else given[0], relative=relative, **options)

        options = _given(method, border, fill, antialias, alpha, layout, dtype)
        is_lazy = not all(isinstance(one, np.ndarray) for one in maps)
        edit = Edit(operation, lambda whole: shape[-rank:], rank, options, limit, quality, is_lazy=is_lazy)
        _run(edit, batch.pair_up(source, target, format, recursive), overwrite, jobs, quiet)


@app.command()
def identify(
    source: Annotated[Path, Argument(help="The picture or .npy file that was resized.")],
    result: Annotated[Path, Argument(help="What came out.")],
    difference: Annotated[Path | None, Option(help="Draw where the closest candidate differs, into this file.")] = None,
    top: Annotated[int, Option(min=1, help="How many candidates to list.")] = 8,
    layout: Layout = None,
    overwrite: Overwrite = False,
    limit: Limit = MAX_PIXELS,
) -> None:
    """Tell which library, method and options resized an image. The exit status is 1 if none matches."""
    from rewarp.cli import identifying

    with _usage():
        is_found = identifying.identify(source, result, difference, top, layout, overwrite, limit)
    raise typer.Exit(0 if is_found else 1)


@app.command()
def info() -> None:
    """Show the versions, the instruction set, the threads and the devices."""
    with _usage():
        others = ", ".join(f"{name} {import_module(name).__version__}" for name in ("numpy", "llvmlite", "PIL"))
        print(f"rewarp {import_module('importlib.metadata').version('rewarp')} ({others})")
        print(f"instruction set: {targets.current().name}")
        print(f"threads: {rewarp.get_threads()}")
        print(f"devices: {', '.join(rewarp.devices())}")


@contextlib.contextmanager
def _usage() -> Iterator[None]:
    """A fault of the command, and not of one file, ends it with the status 2."""
    try:
        yield
    except (ValueError, TypeError, OSError, MemoryError) as error:
        batch.report(str(error) if isinstance(error, OSError) else batch.reason(error))
        raise typer.Exit(2) from None


def _run(edit: Edit, pairs: list[batch.Pair], overwrite: bool, jobs: int | None, quiet: bool) -> None:
    edit.check()
    if batch.run(pairs, edit, overwrite, jobs, quiet):
        raise typer.Exit(1)


def _given(
    method: str, border: Any, fill: Any, antialias: Any, alpha: Any, layout: Any, dtype: Any, **others: Any
) -> dict[str, Any]:
    """The library's options, less those that are left to its defaults."""
    if fill and border not in (None, "constant"):
        raise ValueError(f"--fill has no effect with --border {border}; use --border constant")
    method = re.sub("^(bi|tri)(?=linear|cubic)", "", method.lower())
    options = {"method": method, "border": border, "fill": fill and _fill(fill), "antialias": antialias, "alpha": alpha}
    options |= {"layout": layout, "dtype": dtype, **others}
    return {name: value for name, value in options.items() if value is not None}


def _fill(typed: str) -> str | list[float]:
    """A colour stays a name, since its numbers depend on each picture's mode."""
    with contextlib.suppress(ValueError):
        return [float(part) for part in re.split("[, ]+", typed.strip())]
    with contextlib.suppress(ValueError):
        ImageColor.getrgb(typed)
        return typed
    raise ValueError(f"--fill is {typed!r}; use numbers such as 0 or 255,128,0, or a colour such as white or '#ff8000'")


def _open_map(path: Path) -> Any:
    try:
        if not stores.is_store(path):
            raise ValueError("it must be a .npy file or a Zarr array")
        return stores.open_store(path)
    except (ValueError, OSError) as error:
        raise ValueError(f"--coords {path}: {batch.reason(error)}") from None
