"""What the stages of the sampler hand to each other. Axes are in (x, y, z) order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rewarp import lang
from rewarp.lang import Address, Array, Type, Value, Variable, int64, pointer, uint64
from rewarp.model.grid import Grid, from_x

CACHE_LINE = 64  # bytes
TILE_WIDTH = 64  # a row's pixels have a bit each in a mask
TILE_ROWS = 128
TILE_PIXELS = 1024
PATCH_PIXELS = 64
CELL_BITS = 16  # a cell is the x and then the y of a first tap, in one int32

INSIDE, BLANK, BORDER = 1, 2, 4  # the kinds of pixel
SHIFTED = 8  # in place of those, for a tile that is a rectangle of the source

_MASK_BYTES = 8 * TILE_ROWS
_PLANE_BYTES = 8 * (TILE_PIXELS + PATCH_PIXELS) + 64


class Axis(NamedTuple):
    """One axis of the source."""

    length: int
    origin: int  # of the window in memory
    held: int
    stride: int
    margin: int
    low: float  # positions beyond these two are blank
    high: float
    scale: float  # of a normalised grid
    centre: float


class Strides(NamedTuple):
    x: int
    y: int
    z: int
    channel: int
    batch: int


def strides_of(grid: Grid) -> Strides:
    x, y, z = from_x(grid.strides, 0)
    return Strides(x, y, z, grid.channel_stride, grid.batch_stride if grid.batch > 1 else 0)


class Stages(NamedTuple):
    pack: Address  # 0 if the source is read in place
    locate: Address
    weigh: tuple[Address, Address, Address]  # for each axis; 0 if there is nothing to do
    blend: Address
    blend_rest: Address  # what a `blend` in squares leaves
    blend_patches: Address
    shift: Address  # 0 if no tile can be shifted
    mend: Address  # 0 if no pixel can be on the border
    fill: Address
    transfer: Address  # from a buffer to the result


class Fills(NamedTuple):
    tap: Address  # one pixel, as patches hold it
    tap_step: int  # from a block's first channel to the next block's, for each channel between them
    blank: Address  # a tile's row of blank results
    blank_step: int
    blank_x: int
    blank_channel: int


class Buffers(NamedTuple):
    """Offsets into scratch memory."""

    patches: int
    patch_results: int
    tile: int
    totals: int
    packed: int


class Regions(NamedTuple):
    """How boxes are sampled."""

    scale: float = 0.0
    samples: int = 0
    aligned: bool = False
    boxes: int = 0
    task_boxes: int = 0  # that a task which packs an image looks through
    last_image: int = 0


class Record(NamedTuple):
    stages: Stages
    axes: tuple[Axis, Axis, Axis]
    source: Strides
    source_offset: int  # from its first element to the start of that pixel
    result: Strides
    maps: tuple[Strides, Strides, Strides]  # `channel` is a map's distance from its operand; a matrix has only `batch`
    last_map: int  # among the operands that hold maps
    picks_images: bool
    size: tuple[int, int, int]  # of the result
    origin: tuple[int, int, int]
    channels: int
    blocks: int  # of channels
    tile_height: int
    folds: bool  # whether a tile's rows are consecutive parts of the result's only one
    task_width: int
    task_rows: int
    narrowing_rank: int  # of a matrix that may make tiles narrower and higher, or else 0
    grain: int  # a staged row has a multiple of this many pixels
    is_direct: bool  # whether `blend` can write the result's layout
    is_planar: bool
    is_transparent: bool
    result_size: int  # bytes in an element
    safe_offset: int  # of the window of taps that lies lowest in memory
    last_offset: int  # of the last window that wide loads may read
    slack: int  # pixels that wide loads reach beyond a window
    gain: float
    offset: float
    fills: Fills
    patch_pixels: int
    buffers: Buffers
    regions: Regions


class Tile(NamedTuple):
    x: Value
    y: Value
    z: Value
    width: Value
    rows: Value
    pitch: Value  # staged pixels in a row


class View(NamedTuple):
    """Pixels in memory, and the bytes between them."""

    address: Value
    x: Value
    y: Value
    z: Value
    channel: Value

    @staticmethod
    def dense(address: Value, is_planar: Value, size: Value, channels: Value, pitch: Value, rows: Value) -> View:
        pixel = lang.select(is_planar, size, size * channels)
        return View(address, pixel, pixel * pitch, lang.lift(0), lang.select(is_planar, size * pitch * rows, size))


TILE = (int64,) * 6
VIEW = (pointer, *(int64,) * 4)


class Staging(NamedTuple):
    """The start of scratch memory: masks with an item for each row, and planes with one for each pixel."""

    masks: Value
    planes: Value

    @staticmethod
    def at(scratch: Value) -> Staging:
        return Staging(scratch, scratch + 4 * _MASK_BYTES)

    @staticmethod
    def size(weights: int) -> int:
        return 4 * _MASK_BYTES + (4 + weights) * _PLANE_BYTES

    def for_patches(self) -> Staging:
        """The room behind a tile's own."""
        return Staging(self.masks + 3 * _MASK_BYTES, self.planes + 8 * TILE_PIXELS)

    @property
    def inside(self) -> Array:
        """Pixels whose taps all lie in the source."""
        return Array(self.masks, uint64)

    @property
    def blank(self) -> Array:
        """Pixels that read nothing."""
        return Array(self.masks + _MASK_BYTES, uint64)

    @property
    def border(self) -> Array:
        """The others."""
        return Array(self.masks + 2 * _MASK_BYTES, uint64)

    def offsets(self, type: Type) -> Array:
        """The bytes from the source's first element to an inside pixel's first tap. For others they are just safe."""
        return Array(self.planes, type)

    def first_taps(self, axis: int, type: Type) -> Array:
        """Only for border pixels."""
        return Array(self.planes + (1 + axis) * _PLANE_BYTES, type)

    def weights(self, plane: int | Value, type: Type) -> Array:
        """A plane for each tap of each axis; with fixed-point arithmetic, a fraction for each axis."""
        return Array(self.planes + (4 + plane) * _PLANE_BYTES, type)


def low_bits(count: Value) -> Value:
    """A mask of the first 1 to 64 pixels."""
    return lang.constant(uint64, -1) >> (64 - count).to(uint64)


def each_bit(mask: Value) -> Iterator[Value]:
    rest = Variable(mask)
    with lang.while_(lambda: rest.value != 0):
        yield lang.trailing_zeros(rest.value).to(int64)
        rest.value &= rest.value - 1


def each_run(mask: Value) -> Iterator[tuple[Value, Value]]:
    """The start and length of each run of set bits."""
    rest = Variable(mask)
    with lang.while_(lambda: rest.value != 0):
        start, carried = lang.trailing_zeros(rest.value), rest.value + (rest.value & -rest.value)
        yield start.to(int64), (lang.trailing_zeros(carried) - start).to(int64)
        rest.value &= carried


def every(conditions: Sequence[Value]) -> Value:
    return conditions[0] & every(conditions[1:]) if conditions[1:] else conditions[0]


def some(conditions: Sequence[Value]) -> Value:
    return conditions[0] | some(conditions[1:]) if conditions[1:] else conditions[0]
