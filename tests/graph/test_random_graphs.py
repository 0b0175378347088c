"""Seeded tangles of resamples, neighbours and other nodes, in which any value may have several readers."""

import numpy as np
import pytest

from rewarp.graph import Session
from tests.graph.models import host_run, model, node

F = np.float32
ROLES = ["resize", "resize", "sample", "affine", "transpose", "scale", "shift", "halves", "sine", "sum", "argmax"]


def tangle(rng):
    shapes = {"x": (2, 3, 4, 5)}
    feed = {"x": rng.random(shapes["x"], F), "theta": F(rng.uniform(-1, 1, (1, 2, 3)))}
    nodes, constants, indices = [], {}, []
    for number in range(rng.integers(3, 12)):
        x = list(shapes)[max(len(shapes) - rng.geometric(0.6), 0)]
        shape, y, given, role = shapes[x], f"v{number}", f"c{number}", rng.choice(ROLES)
        if role == "resize":
            shape = constants[given] = (*shape[:2], *rng.integers(2, 7, 2).tolist())
            nodes.append(node("Resize", f"{x} - - {given}", y, mode=rng.choice(["nearest", "linear", "cubic"])))
        elif role in ("sample", "affine"):
            shape = (*shape[:2], 3, 4)
            constants[given] = F(rng.uniform(-1.3, 1.3, (shape[0], 3, 4, 2)))
            if role == "affine":
                constants |= {given: shape, f"n{number}": (shape[0], 2, 3)}
                nodes.append(node("Expand", f"theta n{number}", f"t{number}"))
                nodes.append(node("AffineGrid", f"t{number} {given}", given := f"g{number}"))
            nodes.append(node("GridSample", f"{x} {given}", y, padding_mode=rng.choice(["zeros", "border"])))
        elif role == "transpose":
            order = rng.permutation(4).tolist()
            shape = tuple(shape[axis] for axis in order)
            nodes.append(node("Transpose", x, y, perm=order))
        elif role in ("scale", "shift"):
            axis = rng.integers(5)
            lengths = (shape[axis], *[1] * (3 - axis)) if axis < 4 else ()
            constants[given] = F(rng.uniform(0.5, 2, lengths) * rng.choice([-1, 1]))
            sides = rng.permutation([x, given]) if role == "shift" else [x, given]
            nodes.append(node(rng.choice(["Mul", "Div"] if role == "scale" else ["Add", "Sub"]), " ".join(sides), y))
        elif role == "halves":
            nodes += [node("Cast", x, given, to=10), node("Cast", given, y, to=1)]
        elif role == "argmax":
            nodes.append(node("ArgMax", x, y, axis=int(rng.integers(-4, 4)), keepdims=int(rng.integers(2))))
            indices.append(y)
            continue
        else:
            other = rng.choice([name for name in shapes if shapes[name] == shape])
            nodes.append(node("Sin", x, y) if role == "sine" else node("Add", f"{x} {other}", y))
        shapes[y] = shape
    read = {name for one in nodes for name in one.input}
    outputs = [name for name in list(shapes)[1:] if name not in read or rng.random() < 0.1]
    return nodes, feed, constants, outputs, indices


@pytest.mark.parametrize("seed", range(40))
def test_a_tangle_gives_the_hosts_results(seed):
    nodes, feed, constants, outputs, indices = tangle(np.random.default_rng(seed))
    proto = model(nodes, feed, constants, " ".join(outputs + indices), is_dynamic=seed % 2)
    results = Session(proto, claim="all").run(None, feed)
    scored = [one for one in nodes if one.op_type == "ArgMax"]
    expected = host_run(model(nodes, feed, constants, " ".join(outputs + indices)), feed)
    assert [(one.shape, one.dtype) for one in results] == [(one.shape, one.dtype) for one in expected]
    tolerance = 1e-2 if any(one.op_type == "Cast" for one in nodes) else 1e-4
    for result, one in zip(results[: len(outputs)], expected, strict=False):
        np.testing.assert_allclose(result, one, tolerance, tolerance)
    for result, argmax in zip(results[len(outputs) :], scored, strict=True):  # scores may tie, so compare those
        (scores,), axis = host_run(model(nodes, feed, constants, argmax.input[0]), feed), argmax.attribute[0].i
        chosen = np.take_along_axis(scores, result if result.ndim == 4 else np.expand_dims(result, axis), axis)
        np.testing.assert_allclose(chosen, scores.max(axis, keepdims=True), tolerance, tolerance)
