"""What the lowering tables share: fitting a primitive of any width to instructions of fixed widths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rewarp import lang
from rewarp.lang import Type, Value

_float16 = Type("float", 16)


def in_registers(sizes: Sequence[int], instruction: Callable[..., Any]) -> Callable[..., Any]:
    """Apply `instruction`, which takes vectors of these sizes in bytes, to as many pieces as the operands need."""

    def lowering(*arguments: Any) -> Any:
        size = arguments[0].type.size
        fitting = [candidate for candidate in sizes if size % candidate == 0]
        if not fitting:
            return NotImplemented
        count = size // max(fitting)
        columns = [lang.split(item, count) if isinstance(item, Value) else [item] * count for item in arguments]
        pieces = [instruction(*operands) for operands in zip(*columns, strict=True)]
        return NotImplemented if pieces[0] is NotImplemented else lang.concatenate(pieces)

    return lowering


# Without hardware support LLVM turns these conversions into calls that a JIT cannot resolve.
HALF_CONVERSIONS: dict[str, Callable[..., Any]] = {
    "widen_half": lambda bits: bits.bitcast(_float16).to(lang.float32),
    "narrow_half": lambda value: value.to(_float16).bitcast(lang.uint16),
}
