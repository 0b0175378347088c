"""From sources to targets: which file goes where, in parallel, with no file half written or replaced unasked."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import rewarp
from rewarp.cli import stores
from rewarp.cli.writing import FORMATS

Pair = tuple[Path, Path]

_SUFFIXES = (*FORMATS, *stores.SUFFIXES)
_UNREAD = (".heic", ".heif", ".jxl", ".dng", ".cr2", ".nef", ".arw", ".psd")  # pictures all the same, so never skipped


def pair_up(source: Path, target: str, format: str | None, recursive: bool) -> list[Pair]:
    """`target` is as typed, since a slash at its end asks for a folder."""
    suffix, folder = format and "." + format.lower().lstrip("."), Path(target)
    if suffix and suffix not in _SUFFIXES:
        raise ValueError(f"--format is {format!r}; use one of {_spelled(_SUFFIXES)}")
    if not source.exists():
        raise ValueError(f"{source}: there is no such file or folder")
    if source.is_dir() and not stores.is_zarr(source):
        is_file = folder.is_file() or stores.is_zarr_array(folder)
        if is_file or (not folder.exists() and folder.suffix.lower() in _SUFFIXES):
            raise ValueError(f"{source} is a folder, so the target must be one, but it is {target}")
        found = list(_images_in(source, recursive, folder.resolve()))
        if not found:
            raise ValueError(f"{source} holds no picture, .npy or Zarr array" + "; try --recursive" * (not recursive))
        pairs = [(path, folder / path.relative_to(source)) for path in found]
    elif _names_folder(target):
        pairs = [(source, folder / source.name)]
    elif folder.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"{target} must end in / for a folder, or in one of {_spelled(_SUFFIXES)}")
    elif suffix and FORMATS.get(suffix, suffix) != FORMATS.get(folder.suffix.lower(), folder.suffix.lower()):
        raise ValueError(f"--format is {format!r}, but the target is {target}; leave --format out")
    else:
        return [(source, folder)]
    return [(path, _named(path, result, suffix)) for path, result in pairs]


def _names_folder(target: str) -> bool:
    """A shell completes the name of a Zarr array with a slash too."""
    path = Path(target)
    if stores.is_zarr(path):
        return target.endswith(("/", os.sep)) and not stores.is_zarr_array(path)
    return path.is_dir() or (target.endswith(("/", os.sep)) and path.suffix.lower() != ".zarr")


def _named(source: Path, target: Path, suffix: str | None) -> Path:
    if stores.is_zarr(source) and target.suffix.lower() != ".zarr":
        target = target.with_name(target.name + ".zarr")
    return target.with_suffix(suffix) if suffix else target


def _spelled(suffixes: Iterable[str]) -> str:
    return " ".join(sorted(suffixes))


def _images_in(folder: Path, recursive: bool, target: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(("._", ".rewarp-")):  # macOS's metadata, and our own unfinished work
            continue
        if not path.is_dir():
            if os.path.splitext("_" + path.name)[1].lower() in (*_SUFFIXES, *_UNREAD):
                yield path
        elif stores.is_zarr(path):
            yield path
        elif recursive and not path.is_symlink() and path.resolve() != target:
            yield from _images_in(path, recursive, target)


class Publisher:
    """Has each file written beside its place, and moves it there once it is whole."""

    def __init__(self, overwrite: bool) -> None:
        self._overwrite, self._lock = overwrite, threading.Lock()
        self._written: set[tuple[int, int]] = set()  # not names, of which several can mean one file

    def publish(self, target: Path, write: Callable[[Path], None]) -> None:
        suffix = os.path.splitext("_" + target.name)[1]
        if suffix.lower() not in _SUFFIXES:
            raise ValueError(f"{suffix} files cannot be written; choose another kind with --format")
        self._check(target)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"the folder {target.parent} cannot be made: {reason(error)}") from None
        with tempfile.TemporaryDirectory(prefix=".rewarp-", dir=target.parent) as scratch:
            draft = Path(scratch, "new" + suffix)
            write(draft)
            with self._lock:
                self._check(target)
                if target.exists() and target.is_dir() == draft.is_dir():
                    shutil.copymode(target, draft)  # a private file stays so
                if target.is_dir():
                    target.rename(Path(scratch, "old"))
                draft.replace(target)
                self._written.add(_identity(target))

    def _check(self, target: Path) -> None:
        if not os.path.lexists(target):
            return
        if _identity(target) in self._written:
            raise ValueError(f"another source has just been written to {target}; rename one of the two")
        if target.is_dir() and not stores.is_zarr_array(target):
            raise ValueError(f"{target} is a folder or a Zarr group, which is never replaced")
        if not self._overwrite:
            raise ValueError(f"{target} exists; --overwrite replaces it")


def _identity(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_dev, status.st_ino


def run(pairs: list[Pair], edit: Callable[[Path, Path], None], overwrite: bool, jobs: int | None, quiet: bool) -> int:
    """Report each file that fails, and return their number."""
    publisher, sources = Publisher(overwrite), collections.defaultdict(list)
    for source, target in pairs:
        sources[target].append(source)
    originals = {os.path.realpath(source) for source, _ in pairs} if overwrite else set()

    def convert(source: Path, target: Path) -> None:
        if rivals := [rival for rival in sources[target] if rival != source]:
            raise ValueError(f"{rivals[0]} would be written to {target} too; rename one of the two")
        if originals and os.path.realpath(source) != os.path.realpath(target) in originals:
            raise ValueError(f"{target} is itself among the sources; choose a target folder elsewhere")
        publisher.publish(target, lambda draft: edit(source, draft))

    threads, failures = rewarp.get_threads(), 0
    jobs = min(jobs or threads, len(pairs))
    rewarp.set_threads(max(threads // jobs, 1))
    pool = ThreadPoolExecutor(jobs)
    try:
        with _progress(pairs, quiet) as advance:
            futures = {pool.submit(convert, *pair): pair[0] for pair in pairs}
            for future in as_completed(futures):
                if error := future.exception():  # decoders raise all kinds for a damaged file
                    failures += 1
                    report(f"{futures[future]}: {reason(error)}")
                del futures[future]  # an error holds on to its picture
                advance()
    finally:
        stores.interrupted.set()
        pool.shutdown(cancel_futures=True)
        stores.interrupted.clear()
        rewarp.set_threads(threads)
    if len(pairs) > 1 and not quiet:
        print(f"{len(pairs) - failures} written" + f", {failures} failed" * (failures > 0))
    return failures


def reason(error: BaseException) -> str:
    """With the library's arguments spelled as options."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return re.sub(r"\b(layout|like|border|method|align)='([\w-]+)'", r"--\1 \2", text)


def report(message: str) -> None:
    printable = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in message)
    print(f"rewarp: {printable}", file=sys.stderr)


@contextlib.contextmanager
def _progress(pairs: list[Pair], quiet: bool) -> Iterator[Callable[[], None]]:
    """Shows the files done, and the chunks of each array. It gives what to call after each file."""
    if quiet or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich import console, progress  # as slow to import as twenty photographs are to resize

    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.MofNCompleteColumn()
    screen = console.Console(stderr=True)
    with progress.Progress(*columns, progress.TimeElapsedColumn(), console=screen, transient=True) as bars:
        stores.bars = bars
        try:
            yield functools.partial(bars.advance, bars.add_task("files", total=len(pairs)))
        finally:
            stores.bars = None
