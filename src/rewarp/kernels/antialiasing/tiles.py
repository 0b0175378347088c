"""The kernel that takes a task and runs the stages on its tiles."""

from __future__ import annotations

from rewarp import lang
from rewarp.kernels.antialiasing.staging import GRAIN, TILE_ROWS, Footprints, Probed, Record, run_sampler
from rewarp.kernels.sampling import staging as plain
from rewarp.kernels.sampling.staging import TILE_WIDTH, Tile, View, each_bit, low_bits
from rewarp.lang import Array, Fields, Value, Variable, int64, loop, pointer, uint8, uint64, when

TASK_WIDTH = 8 * TILE_WIDTH


def sample(plain_operands: int, record: Value, operands: Value, task: Value, scratch: Value) -> None:
    job, addresses, progress = Fields(record, Record), Array(operands + 8, pointer), lang.load(operands, pointer)
    sampler, bands = Fields(job.plain.record, plain.Record), (job.size[1] - 1) // TILE_ROWS + 1
    columns = (job.size[0] - 1) // TASK_WIDTH + 1
    strip, left = task // columns, task % columns * TASK_WIDTH
    z, y, item = strip % job.size[2], strip // job.size[2] % bands * TILE_ROWS, strip // job.size[2] // bands
    wanted, done = Array(progress, uint8), Array(progress + 1 + strip * ((job.size[0] - 1) // TILE_WIDTH + 1), uint8)
    maps = Array(lang.allocate(24), pointer)
    for axis in range(3):
        steps = sampler.maps[axis]
        maps[axis] = addresses[min(2 + axis, plain_operands - 1)] + steps.channel + item * steps.batch

    for x in loop(left, lang.minimum(left + TASK_WIDTH, job.size[0]), TILE_WIDTH):
        # Threads race for `wanted`, but whatever it ends up as is more than there is, and the next launch asks again.
        with when((wanted[0] == 0) & (done[x // TILE_WIDTH] == 0)):
            width, rows = lang.minimum(TILE_WIDTH, job.size[0] - x), lang.minimum(TILE_ROWS, job.size[1] - y)
            tile = Tile(x, y, z, width, rows, width + GRAIN - 1 & -GRAIN)
            levels = lang.call(job.measure, lang.uint32, record, maps.address, scratch, *tile)
            depth = 32 - lang.leading_zeros(levels).to(int64)
            with when(depth > job.depth):
                wanted[0] = depth.to(uint8)
            with lang.otherwise():
                _render(plain_operands, record, addresses, item, tile, levels != 0, scratch)
                done[x // TILE_WIDTH] = 1


def _render(
    plain_operands: int, record: Value, addresses: Array, item: Value, tile: Tile, shrinks: Value, scratch: Value
) -> None:
    job, staged = Fields(record, Record), Footprints(scratch)
    sampler, strides = Fields(job.plain.record, plain.Record), job.result

    def corner(address: Value, steps: Fields) -> Value:
        offset: Value = item * steps.batch + tile.z * steps.z + tile.y * steps.y + tile.x * steps.x
        return address + offset

    target, marked_rows = corner(addresses[0], strides), lang.select(shrinks, tile.rows, 0)
    marked = Variable(lang.select(shrinks, low_bits(tile.width), 0))
    for row in loop(marked_rows):
        marked.value &= staged.marked[row]
    with when(marked.value != low_bits(tile.width)):
        origin = [sampler.origin[axis] + index for axis, index in enumerate(tile[:3])]
        positions = [corner(addresses[2 + axis], sampler.maps[axis]) for axis in range(plain_operands - 2)]
        source = addresses[1] + item * sampler.source.batch
        run_sampler(job.plain, origin, tile.width, tile.rows, [target, source, *positions], scratch + job.buffers[3])

    for row in loop(marked_rows):
        view = View(target + row * strides.y, strides.x, strides.y, strides.z, strides.channel)
        for level in each_bit(staged.level_sets[row].to(uint64)):
            probed = Fields(job.levels + level * lang.size_of(Probed), Probed)
            image = addresses[plain_operands + level] + item * probed.batch_stride
            lang.run(job.average, record, scratch, row, tile.pitch, level, image, *view)
