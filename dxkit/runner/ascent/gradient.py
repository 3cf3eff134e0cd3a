"""Which way is up, and how far it seems to be."""

import torch
from torch import Tensor

from dxkit.errors import InputError, one_line
from dxkit.model.devices import OutOfMemoryError, is_out_of_memory
from dxkit.protocols.case import Evaluation
from dxkit.protocols.constraint import Ascent
from dxkit.protocols.shapes import checked
from dxkit.protocols.strategy import Search
from dxkit.runner.ascent.batch import Flight


def uphill(search: Search, flight: Flight, seen: Evaluation, step: float | None) -> Ascent:
    gradient, left = _gradient(search, flight, seen)
    return Ascent(gradient, search.spent(flight.case), search.steps, step, search.generator, left)


def _gradient(search: Search, flight: Flight, seen: Evaluation) -> tuple[Tensor, Tensor]:
    """The objectives' gradient, each row over its root mean square; and how far is left by it."""
    score, left = torch.zeros(()), torch.full((len(flight),), torch.inf)
    for objective, aim in zip(search.objectives, flight.aims, strict=True):
        scores = checked(objective.score(seen, flight.case, aim), [len(flight)], objective, "score")
        score = score + scores.sum()
        if getattr(objective, "zero_at_fault", False):
            left = torch.where(scores < 0, -scores.detach(), left)
    if not score.requires_grad:
        return torch.zeros_like(seen.inputs), left
    try:
        (gradient,) = torch.autograd.grad(score, seen.inputs, materialize_grads=True)
    except Exception as error:
        raise (OutOfMemoryError if is_out_of_memory(error) else InputError)(
            f"Taking the gradient raised {one_line(error)}. Mend the backward pass of the models "
            f"({', '.join(seen.outputs)}) or the objectives, or give a model gradient=false."
        ) from error
    scaled = Ascent.scaled(gradient)
    rms = (gradient * scaled).reshape(len(scaled), -1).mean(1).nan_to_num(0, 0, 0)
    return scaled, left / rms.clamp_min(torch.finfo(rms.dtype).tiny).to(left.device)
