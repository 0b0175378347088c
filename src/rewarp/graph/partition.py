"""Split a graph into rewarp's claims and as few parts for the host as they allow."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from rewarp.graph.fusion import Claim
from rewarp.graph.nodes import Graph, Node


class Part(NamedTuple):
    """Nodes that the host runs as one model. Constants are not among its inputs."""

    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def derived(graph: Graph, steps: Iterable[Node | Claim]) -> tuple[set[Node], set[str]]:
    """The nodes that follow from constants alone, and all the values that never change."""
    nodes, fixed = set(), set(graph.constants)
    for step in steps:
        if isinstance(step, Node) and step.is_pure and fixed.issuperset(filter(None, step.inputs)):
            fixed.update(step.outputs)
            nodes.add(step)
    return nodes, fixed


def needed(graph: Graph, claims: Iterable[Claim]) -> list[Node | Claim]:
    """What must run to give the graph's outputs, in running order."""
    by_output = {claim.output: claim for claim in claims}
    wanted: set[str | None] = set(graph.outputs)
    steps: list[Node | Claim] = []
    for node in reversed(graph.nodes):
        if not wanted.isdisjoint(node.outputs) or not node.is_pure:
            step = by_output.get(node.outputs[0], node) if node.outputs else node
            wanted.update(step.inputs)
            steps.append(step)
    return steps[::-1]


def partition(graph: Graph, claims: Collection[Claim]) -> tuple[list[Part | Claim], dict[Claim, str]]:
    """The steps in running order, and the claims that had to be given up, with the reason for each."""
    refused: dict[Claim, str] = {}
    while True:
        steps = _steps(graph, [claim for claim in claims if claim not in refused])
        if not (obstacle := _obstacle(graph, steps)):
            return steps, refused
        refused.setdefault(*obstacle)


def _steps(graph: Graph, claims: Sequence[Claim]) -> list[Part | Claim]:
    steps = needed(graph, claims)
    # What follows from constants alone is repeated in each part that reads it, for the host to fold.
    repeated, fixed = derived(graph, steps)
    stages = _stages(graph, [step for step in steps if step not in repeated], fixed - graph.constants.keys())

    result: list[Part | Claim] = []
    wanted: set[str | None] = set(graph.outputs)
    for stage in range(max(stages.values(), default=0), -1, -1):
        if stage % 2:
            for step in reversed(steps):
                if isinstance(step, Claim) and stages[step] == stage:
                    wanted.update(step.inputs)
                    result.append(step)
            continue
        # The first part also gives the derived constants that are read outside the host.
        read = wanted & (fixed - graph.constants.keys()) if stage == 0 else set()
        outputs, nodes = set(read), []
        for step in reversed(steps):
            if isinstance(step, Node) and (
                not read.isdisjoint(step.outputs) if step in repeated else stages[step] == stage
            ):
                outputs |= wanted.intersection(step.outputs) - fixed
                read.update(step.inputs)
                nodes.append(step)
        if outputs:
            inputs = read - fixed - {name for node in nodes for name in node.outputs}
            result.append(
                Part(tuple(nodes[::-1]), *(tuple(sorted(filter(None, names))) for names in (inputs, outputs)))
            )
            wanted |= inputs
    return result[::-1]


def _stages(graph: Graph, steps: Sequence[Node | Claim], derived: set[str]) -> dict[Node | Claim, int]:
    """Even stages are the host's and odd ones rewarp's.

    Each claim runs as early as it can. Each host node then runs as late as it can without a further part, which keeps
    it with the nodes that read it, for the host's own fusions.
    """
    stages: dict[Node | Claim, int] = {}
    ready: dict[str | None, int] = dict.fromkeys(derived, 0)
    for step in steps:
        latest = max((ready.get(name, 0) for name in step.inputs), default=0)
        stages[step] = latest | 1 if isinstance(step, Claim) else latest + latest % 2
        ready |= dict.fromkeys([step.output] if isinstance(step, Claim) else step.outputs, stages[step])
    in_use = sorted({stage for stage in stages.values() if stage % 2 == 0})
    due: dict[str | None, int] = {}
    for step in reversed(steps):
        if isinstance(step, Node):
            limit = min((due[name] for name in step.outputs if name in due), default=in_use[-1])
            stages[step] = max(stage for stage in in_use if stage <= limit)
        due |= {name: min(due.get(name, stages[step]), stages[step]) for name in step.inputs}
    return stages


def _obstacle(graph: Graph, steps: Sequence[Part | Claim]) -> tuple[Claim, str] | None:
    """A claim that makes a value leave the host which cannot."""
    for place, step in enumerate(steps):
        for name in filter(None, step.outputs if isinstance(step, Part) else (*step.inputs, step.output)):
            is_read_later = isinstance(step, Claim) or any(name in later.inputs for later in steps[place + 1 :])
            if is_read_later and name not in graph.tensors:
                claim = next(later for later in steps[place:] if isinstance(later, Claim))
                return claim, f"{name!r} would have to leave the host, but is not known to be a tensor of plain numbers"
    return None
