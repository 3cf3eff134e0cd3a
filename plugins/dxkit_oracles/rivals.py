"""What oracles that compare models share."""

import torch
from torch import Tensor

import dxkit


def common_width(setup: dxkit.Setup, oracle: str, noun: str) -> int:
    """How many values each model gives, once it is known that they can be compared."""
    widths = {name: output.shape[1] for name, output in setup.sample.outputs.items()}
    if len(widths) < 2:
        raise dxkit.InputError(
            f"The oracle {oracle} compares models, and there is only one. Add another with -m."
        )
    if len(set(widths.values())) > 1:
        counts = ", ".join(f"{name} has {width}" for name, width in widths.items())
        raise dxkit.InputError(
            f"The models have different numbers of {noun}: {counts}. "
            f"Compare models that were trained on the same {noun}."
        )
    return min(widths.values())


def stack(outputs: dxkit.Outputs) -> Tensor:
    """`[inputs, models, values]`."""
    return torch.stack(list(outputs.values()), 1)


def pair_routes(routes: Tensor) -> Tensor:
    """`[inputs, models, models]` as routes, closing those of a model against itself."""
    return routes.masked_fill(torch.eye(routes.shape[1], dtype=torch.bool), -torch.inf).flatten(1)
