"""Folders, names, arrays on disk, and what is never lost."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

import rewarp as rw
from rewarp.cli.batch import Publisher


def make(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 20), "red").save(name, "PNG" if name.lower().endswith("png") else "JPEG")


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def test_any_file_name(rewarp):
    names = ["a b.JPG", "[red]x[_].jpeg", "-n.png", "фото 写真.Png", "a.b.c.png", ".png", "two\nlines.png", "%d{0}.png"]
    names += ["n" * 251 + ".png"] + [os.fsdecode(b"caf\xe9.png")] * (sys.platform == "linux")
    make(*(f"in/{name}" for name in names))
    Path("in/notes.txt").write_text("no picture")
    Path("in/._a b.JPG").write_text("nor this")
    assert f"{len(names)} written" in rewarp("resize in out --size 50% --jobs 3")
    assert listing("out") == sorted(names)


def test_bad_files_are_reported_and_the_rest_go_on(rewarp, photo):
    make("in/a.png", "in/z.jpg")
    photo.save("in/cut.jpg")
    Path("in/cut.jpg").write_bytes(Path("in/cut.jpg").read_bytes()[:1500])
    Path("in/[b]empty\n.png").touch()
    Path("in/phone.HEIC").touch()
    Path("in/text.npy").write_text("1 2 3")
    output = rewarp("resize in out --size 50%", status=1)
    for part in ("in/cut.jpg: ", "in/[b]empty\\n.png: ", "in/phone.HEIC: ", "in/text.npy: ", "2 written, 4 failed"):
        assert part in output
    assert sorted(os.listdir("out")) == ["a.png", "z.jpg"]


def test_nothing_is_replaced_unasked(rewarp):
    make("in.png")
    before = Path("in.png").read_bytes()
    assert "--overwrite" in rewarp("resize in.png in.png --size 50%", status=1)
    assert Path("in.png").read_bytes() == before
    rewarp("resize in.png in.png --size 50% --overwrite")
    assert Image.open("in.png").size == (20, 10)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write(draft):
        draft.write_text("half")
        raise OSError("the disk is full")

    (tmp_path / "a.png").write_text("old")
    with pytest.raises(OSError, match="full"):
        Publisher(overwrite=True).publish(tmp_path / "a.png", write)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    def write(draft):
        draft.write_text("ours")
        (tmp_path / "a.png").write_text("theirs")

    with pytest.raises(ValueError, match="exists"):
        Publisher(overwrite=False).publish(tmp_path / "a.png", write)
    assert (tmp_path / "a.png").read_text() == "theirs"


def test_two_sources_never_share_a_target(rewarp):
    make("in/a.png", "in/a.jpg", "in/b.jpg")
    assert rewarp("resize in out --size 50% --format webp --overwrite", status=1).count("rename one of the two") == 2
    assert listing("out") == ["b.webp"]


def test_nor_under_two_names(rewarp):
    make("in/one/a.png", "in/two/a.png")
    Path("out/one").mkdir(parents=True)
    Path("out/two").symlink_to("one")
    assert "rename one of the two" in rewarp("resize in out --size 50% -r --overwrite", status=1)


def test_folders(rewarp):
    make("in/a.png", "in/deep/b.png")
    rewarp("resize in flat --size 50%")
    rewarp("resize in/a.png new/ --size 50% --format jpg")
    for _ in range(2):
        rewarp("resize in in/small --size 50% --recursive --overwrite")
    assert (listing("flat"), listing("new"), listing("in/small")) == (["a.png"], ["a.jpg"], ["a.png", "deep/b.png"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("none.png out.png", "no such file"),
        ("in out.png", "is a folder"),
        ("in/a.png out", "must end in"),
        ("in out --format doc", "--format is 'doc'"),
        ("in out --method best", "'lanczos'"),
        ("in out --like paint", "'opencv'"),
        ("in out --like pillow --method spline", "--like pillow"),
        ("in out --dtype tiny", "'tiny'"),
        ("in out --border constant --fill nocolour", "--fill is 'nocolour'"),
    ],
)
def test_a_wrong_command_is_reported_once(rewarp, line, message):
    make("in/a.png", "in/b.png")
    assert rewarp(f"resize {line} --size 50%", status=2).count(message) == 1
    assert os.listdir() == ["in"]


@pytest.mark.parametrize("source", ["npy", "zarr"])
@pytest.mark.parametrize("target", ["npy", "zarr"])
def test_volumes(rewarp, rng, source, target):
    x = rng.integers(-1000, 3000, (12, 20, 30), np.int16)
    np.save("in.npy", x)
    zarr.create_array("in.zarr", data=x, chunks=(5, 8, 16))
    for size, shape in (("15x9x4", (4, 9, 15)), ("50% --layout DHW", (6, 10, 15))):
        rewarp(f"resize in.{source} out.{target} --overwrite --size {size}")
        result = np.load("out.npy") if target == "npy" else zarr.open_array("out.zarr")[...]
        np.testing.assert_array_equal(result, rw.resize(x, shape), strict=True)
    assert "--layout DHW" in rewarp(f"resize in.{source} no.{target} --size 50%", status=1)


def test_between_pictures_and_arrays(rewarp, photo, rng):
    photo.save("in.png")
    coords = rng.uniform(0, 50, (20, 30, 2)).astype(np.float32)
    zarr.create_array("map.zarr", data=coords, chunks=(8, 8, 2))
    rewarp("resize in.png a.zarr --size 100%")
    rewarp("resize in.png floats.npy --size 50% --dtype float32")
    rewarp("warp a.zarr b.png --matrix '1 0 3.5; 0 1 2'")
    rewarp("remap in.png c.png --coords map.zarr")
    x = np.asarray(photo)
    np.testing.assert_array_equal(np.load("floats.npy"), rw.resize(x, scale=0.5, dtype="float32"))
    np.testing.assert_array_equal(Image.open("b.png"), rw.warp(x, [[1, 0, 3.5], [0, 1, 2]]))
    np.testing.assert_array_equal(Image.open("c.png"), rw.remap(x, coords))
    assert "no picture holds float32" in rewarp("resize floats.npy d.png --size 50%", status=1)


def test_a_zarr_group_is_neither_read_nor_replaced(rewarp):
    zarr.open_group("slide.zarr").create_array("0", data=np.ones((8, 8), np.uint8))
    assert "holds 0" in rewarp("resize slide.zarr out.zarr --size 50%", status=1)
    assert "never replaced" in rewarp("resize slide.zarr/0 slide.zarr --size 50% --overwrite", status=1)
    rewarp("resize slide.zarr/0 out.zarr --size 50%")
    assert zarr.open_array("out.zarr").shape == (4, 4)


def test_info(rewarp):
    output = rewarp("info")
    assert f"threads: {rw.get_threads()}" in output
    assert "devices: cpu" in output


def test_a_terminal_shows_progress(rewarp):
    make("in/a.png", "in/b.png")
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "rewarp", "resize", "in", "out", "--size", "50%"]
    subprocess.run(command, stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"})
    assert b"2/2" in os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)


def test_a_terminated_command_leaves_nothing_behind(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((9, 9), np.uint8))
    script = """
import os, signal, sys
from rewarp.cli import main, stores
def write_store(array, path):
    path.touch()
    os.kill(os.getpid(), signal.SIGTERM)
    stores.interrupted.wait()
    raise InterruptedError
stores.write_store = write_store
sys.argv[1:] = "resize a.npy b.zarr --size 50%".split()
main()
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 130
    assert os.listdir(tmp_path) == ["a.npy"]
