"""The rows of each family. A new row is one line in its family's list."""

from collections.abc import Sequence

from benchmarks.families import dropin, fused, gradients, graph, grid, resize, volumes, warp
from benchmarks.work import Row

FAMILIES: dict[str, Sequence[Row]] = {
    "antialiased resize": resize.ANTIALIASED,
    "plain resize": resize.PLAIN,
    "warp and remap": warp.ROWS,
    "grid sample": grid.ROWS,
    "volumes": volumes.ROWS,
    "fused": fused.ROWS,
    "gradients": gradients.ROWS,
    "drop-in": dropin.ROWS,
    "graph": graph.ROWS,
}
