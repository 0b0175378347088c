"""Say in words how a model was split."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rewarp.graph.fusion import Claim
from rewarp.graph.nodes import Declined, Node
from rewarp.graph.partition import Part


def explain(
    host: str,
    outcomes: Mapping[Node, Any],
    claims: Sequence[Claim],
    steps: Sequence[Part | Claim],
    refused: Mapping[Claim, str],
) -> str:
    """A line for each step, and under each of the host's one for each resampling node that it keeps."""
    reasons = {node: str(why) for node, why in outcomes.items() if isinstance(why, Declined)}
    for claim in claims:
        reasons[claim.node] = refused.get(claim, "rewarp would not save enough time here; claim='all' takes it")
    lines = []
    for step in steps:
        if isinstance(step, Claim):
            fused = f", fused with {', '.join(map(str, step.fused))}" if step.fused else ""
            lines.append(f"rewarp: claimed {step.node}{fused}")
        else:
            lines.append(f"{host}: {len(step.nodes)} node{'s' * (len(step.nodes) > 1)}")
            lines += [f"  left {node}: {reasons[node]}" for node in step.nodes if node in reasons]
    return "\n".join(lines)
