"""Branches."""

from collections.abc import Mapping
from typing import Protocol

from torch import Tensor

from dxkit_onnx.standin.registry import operator


class Branch(Protocol):
    inputs: frozenset[str]
    outputs: tuple[str, ...]

    def run(self, feeds: Mapping[str, Tensor]) -> dict[str, Tensor]: ...


@operator("If", outputs=None)
def branch(
    condition: Tensor,
    *values: Tensor,
    captured: list[str],
    then_branch: Branch,
    else_branch: Branch,
) -> list[Tensor]:
    chosen = then_branch if condition.item() else else_branch
    given = dict(zip(captured, values, strict=True))
    results = chosen.run({name: given[name] for name in chosen.inputs})
    device = (condition, *values)[-1].device
    return [results[name].to(device) for name in chosen.outputs]
