"""What surrounds every resample: layouts, quantisation, alpha and the label vote."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Quant:
    scale: float
    zero_point: int


def per_axis(option, rank):
    return tuple(option) if isinstance(option, (tuple, list)) else (option,) * rank


def layout_of(x, layout, rank):
    if layout is not None:
        return layout.upper()
    spatial = "DHW"[-rank:]
    assert np.ndim(x) in (rank, rank + 1), "pass layout="
    return spatial if np.ndim(x) == rank else spatial + "C"


def full_layout(layout):
    return "NDHWC" if "D" in layout else "NHWC"


def spatial_shape(x, layout):
    return tuple(np.shape(x)[layout.index(letter)] for letter in full_layout(layout)[1:-1])


def to_full(x, layout):
    """`x` as float64 with the axes (N, [D,] H, W, C)."""
    full = full_layout(layout)
    padded = layout + "".join(letter for letter in full if letter not in layout)
    values = np.asarray(x).astype(np.float64)
    return values.reshape(values.shape + (1,) * (len(full) - len(layout))).transpose([padded.index(a) for a in full])


def from_full(values, layout):
    full = full_layout(layout)
    padded = layout + "".join(letter for letter in full if letter not in layout)
    values = values.transpose([full.index(letter) for letter in padded])
    return values.reshape(values.shape[: len(layout)])


def resample(values, operator, *, fill, label, alpha=None, quant=None, out_quant=None, dtype=None):
    """Apply the linear `operator(values, fill)` to channels-last values. `dtype` has no effect on an exact result."""
    fill = np.broadcast_to(np.asarray(fill, np.float64), values.shape[-1:])
    if quant is not None:
        values, fill = ((stored - quant.zero_point) * quant.scale for stored in (values, fill))
    if label:
        result = vote(values, operator, fill)
    elif alpha:
        result = unpremultiply(operator(premultiply(values), premultiply(fill)))
    else:
        result = operator(values, fill)
    out_quant = out_quant or quant
    return result if out_quant is None else result / out_quant.scale + out_quant.zero_point


def vote(values, operator, fill):
    labels = np.union1d(values, fill)
    totals = np.array([operator(1.0 * (values == label), 1.0 * (fill == label)) for label in labels])
    return labels[np.argmax(totals >= totals.max(0) - 1e-12, axis=0)]


def premultiply(values):
    return np.concatenate([values[..., :-1] * values[..., -1:], values[..., -1:]], -1)


def unpremultiply(values):
    colour, alpha = values[..., :-1], values[..., -1:]
    return np.concatenate([np.divide(colour, alpha, out=np.zeros_like(colour), where=alpha > 0), alpha], -1)
