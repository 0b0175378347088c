"""Swap and fuse the resampling nodes of a graph that Dynamo has traced, and then hand it to Inductor."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from rewarp.graph import choice, fusion, partition, registry, report
from rewarp.graph.fusion import Claim
from rewarp.graph.neighbours import Neighbour
from rewarp.graph.nodes import Declined, Node
from rewarp.graph.operations import Fusion, Operation
from rewarp.graph.partition import Part
from rewarp.graph.torch import operators, savings
from rewarp.graph.torch.reading import TorchGraph, likely
from rewarp.ops import arguments
from rewarp.targets import get_threads

_log = logging.getLogger("rewarp.graph")


def compile_graph(
    module: Any, examples: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`torch.compile(model, backend="rewarp")`. The option "claim" is a session's, and the others are Inductor's."""
    from torch import _inductor

    settings = {**_inductor.list_mode_options(mode or "default"), **(options or {})}
    _log.info("%s", rewrite(module, settings.pop("claim", "faster")))
    return _inductor.compile(module, examples, settings)  # type: ignore[no-any-return]


def rewrite(module: Any, claim: str = "faster") -> str:
    """Change a module in place, with its branches and checkpointed regions, and say what was claimed or left."""
    takes_all = arguments.choice("claim", claim, ("faster", "all")) == "all"
    return "\n".join(_rewrite(one, takes_all) for one in module.modules() if isinstance(one, torch.fx.GraphModule))


def _rewrite(module: Any, takes_all: bool) -> str:
    graph = TorchGraph(module.graph)
    outcomes = registry.convert(graph)
    claims = list(_claims(graph, outcomes))
    taken = [claim for claim in claims if takes_all or choice.pays(claim, _shapes(claim, graph), get_threads())]
    steps = partition.needed(graph, taken)
    taken = [step for step in steps if isinstance(step, Claim)]
    replacements = {}
    for claim in taken:
        # Here, rather than at its last neighbour, it runs in the same gradient mode and sees the same values.
        with module.graph.inserting_before(claim.node.original):
            if (claim.fused or not operators.function_of(claim.operation)) and operators.can_fuse(claim, graph):
                replacements[claim.output] = operators.add_fused(claim, graph, module.graph)
            else:
                replacements[claim.output] = operators.add_call(claim, graph, module.graph, _is_deep(claim, graph))
    for name, replacement in replacements.items():
        graph.arguments[name].replace_all_uses_with(replacement, propagate_meta=True)
    replaced = {node for claim in taken for node in (claim.node, *claim.fused)}
    for node in reversed(graph.nodes):
        if node in replaced and not node.original.users:
            module.graph.erase_node(node.original)
    module.recompile()
    left = tuple(step for step in steps if isinstance(step, Node))
    return report.explain("Inductor", outcomes, claims, [*taken, Part(left, (), ())], {})


def _shapes(claim: Claim, graph: TorchGraph) -> choice.Shapes:
    source, result = (tuple(map(likely, graph.example(name).shape)) for name in (claim.inputs[0], claim.output))
    return source, result


def _is_deep(claim: Claim, graph: TorchGraph) -> bool:
    return claim.node.op_type == "interpolate" and savings.is_between_convolutions(claim.node, graph)


def _claims(graph: TorchGraph, outcomes: dict[Node, Any]) -> Iterator[Claim]:
    """For each operation, the claim that fuses the most and is safe. One that has none is declined in `outcomes`."""
    operations = {node: outcome for node, outcome in outcomes.items() if not isinstance(outcome, Neighbour)}
    readers = {node for node, outcome in outcomes.items() if isinstance(outcome, Operation | Neighbour)}

    def is_safe(claim: Claim) -> bool:
        passed = [name for node in claim.fused for name in (*node.inputs, *node.outputs) if name != claim.output]
        return not graph.may_write(passed, claim.fused, claim.node, readers)

    def cuts_gradient(node: Node) -> bool:
        """As a grid does that is made under `no_grad`."""
        return bool(graph.example(node.inputs[0]).requires_grad > graph.example(node.outputs[0]).requires_grad)

    for full, bare in zip(fusion.claims(graph, outcomes), fusion.claims(graph, operations), strict=True):
        node, operation = full.node, outcomes[full.node]
        plain = Claim(node, (), operation, Fusion(), operation.inputs, node.outputs[0])
        if full.fused and operators.can_fuse(full, graph) and is_safe(full) and not _is_deep(full, graph):
            yield full
        elif bare.fused and is_safe(bare) and not any(map(cuts_gradient, bare.fused)):
            yield bare
        elif operators.function_of(operation) or operators.can_fuse(plain, graph):
            yield plain
        else:
            outcomes[node] = Declined("its converter gave no differentiable function")
