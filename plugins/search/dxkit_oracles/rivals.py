"""What oracles that compare models share."""

from collections.abc import Mapping

import torch
from torch import Tensor

import dxkit
from dxkit.protocols import Outputs, Setup


def require_rivals(setup: Setup, oracle: str) -> None:
    if len(setup.sample.outputs) < 2:
        raise dxkit.InputError(
            f"The oracle {oracle} compares models, and there is only one. Add another with -m, or "
            "test it alone with --oracle changed, truth or nan."
        )


def common_width(setup: Setup, oracle: str) -> int:
    """How many values each model gives, once it is known that they can be compared."""
    require_rivals(setup, oracle)
    return one_width({name: one.shape[1] for name, one in setup.sample.outputs.items()}, "outputs")


def one_width(widths: Mapping[str, int], noun: str) -> int:
    if len(set(widths.values())) > 1:
        counts = ", ".join(f"{name} has {width}" for name, width in widths.items())
        raise dxkit.InputError(
            f"The models have different numbers of {noun}: {counts}. "
            f"Compare models that were trained on the same {noun}."
        )
    return min(widths.values())


def stack(outputs: Outputs) -> Tensor:
    """`[inputs, models, values]`."""
    return torch.stack(list(outputs.values()), 1)


def pair_routes(routes: Tensor) -> Tensor:
    """`[inputs, models, models]` as routes, closing those of a model against itself."""
    return routes.masked_fill(torch.eye(routes.shape[1], dtype=torch.bool), -torch.inf).flatten(1)


def best_of_others(values: Tensor, axis: int) -> Tensor:
    """For each place along `axis`, the greatest of the rest; minus infinity if there is none."""
    values = values.movedim(axis, -1)
    itself = torch.eye(values.shape[-1], dtype=torch.bool)
    return values[..., None, :].masked_fill(itself, -torch.inf).amax(-1).movedim(-1, axis)
