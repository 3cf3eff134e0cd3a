"""Try a model on a few seeds, to learn what can be relied on."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from dxkit.errors import InputError, one_line
from dxkit.model.model import Model


class RefusedInputError(InputError):
    """The model raised on the seeds; another reading of them might suit it."""


@dataclass(frozen=True)
class Traits:
    device: torch.device
    width: int
    probabilities: bool
    differentiable: bool
    batch_dependent: bool
    channels_last: bool


def examine(model: Model, sample: Tensor) -> Traits:
    device = home_device(model)
    sample = sample.to(device)
    with torch.no_grad():
        with _guarding_buffers(model):
            output = _first_call(model, sample)
        if model.outputs == "probabilities" and (output < 0).any():
            raise InputError(
                f"The model {model.name} gives negative outputs, which are no probabilities. "
                "For logits or log-probabilities, use outputs=logits."
            )
        if not _close(model, output, model(sample)):
            raise InputError(
                f"The model {model.name} gives other outputs each time for the same input, so no "
                "finding could be confirmed. Turn its randomness off; F.dropout needs "
                "training=self.training."
            )
        alone = torch.cat([_first_call(model, row) for row in sample.split(1)])
    differentiable = _gives_gradient(model, sample)
    return Traits(
        device=device,
        width=output.shape[1],
        probabilities=model.outputs == "probabilities"
        or (model.outputs == "auto" and _are_probabilities(output)),
        differentiable=differentiable,
        batch_dependent=not _close(model, output, alone),
        channels_last=differentiable and _accepts_channels_last(model, sample, output),
    )


def home_device(model: Model) -> torch.device:
    module = model.module
    tensors = itertools.chain(module.parameters(), module.buffers()) if module is not None else ()
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


def channels_last(images: Tensor) -> Tensor:
    """Convolution and pooling are faster so. Unlike `contiguous`, `to` also re-strides grey."""
    return images.to(memory_format=torch.channels_last)


def _first_call(model: Model, sample: Tensor) -> Tensor:
    try:
        return model(sample)
    except InputError as error:
        raise RefusedInputError(str(error)) from error
    except Exception as error:
        raise RefusedInputError(
            f"The model {model.name} refuses seeds of the shape {list(sample.shape[1:])}, as "
            f"{sample.dtype} in a batch of {len(sample)}: {one_line(error)}. Give it seeds like "
            "those that it was trained on, or convert them inside the model or by the domain's "
            "options (`dxkit list domains`)."
        ) from error


@contextmanager
def _guarding_buffers(model: Model) -> Iterator[None]:
    """Refuse a model that learns from what it is shown, and undo what it has just learnt."""
    buffers = dict(model.module.named_buffers()) if model.module is not None else {}
    before = {
        name: one.clone()
        for name, one in buffers.items()
        if one.layout == torch.strided and not one.is_quantized
    }
    try:
        yield
    finally:
        changed = [
            name
            for name, old in before.items()
            if not torch.equal(old.nan_to_num(), buffers[name].nan_to_num())
        ]
        for name in changed:
            buffers[name].resize_as_(before[name]).copy_(before[name])
    if changed:
        raise InputError(
            f"The model {model.name} changes its own {changed[0]} when it runs, so no finding "
            "could be confirmed. Freeze it first; for quantisation, disable its observers."
        )


def _close(model: Model, output: Tensor, other: Tensor) -> bool:
    """Well inside the tolerance, which also has to cover the inputs that were not tried."""
    output, other = (values.nan_to_num(0, 0, 0) for values in (output, other))
    return bool((output - other).abs().max() <= model.tolerance / 4 * output.abs().max())


def _are_probabilities(output: Tensor) -> bool:
    sums_to_one = (output.sum(1) - 1).abs() < 0.01
    return output.shape[1] > 1 and bool((output >= 0).all() and sums_to_one.all())


def _gives_gradient(model: Model, sample: Tensor) -> bool:
    try:
        with torch.enable_grad():
            inputs = sample.clone().requires_grad_()
            torch.autograd.grad(model(inputs).sum(), inputs)
    except Exception:  # It ran without gradients, so it is a black box rather than broken.
        return False
    return True


def _accepts_channels_last(model: Model, sample: Tensor, output: Tensor) -> bool:
    # Decided by a rule, not by timing, so that one seed always gives the same findings.
    if sample.ndim != 4:
        return False
    # Two rows at least: with one, a view() can succeed that fails on a batch.
    rows = torch.arange(max(len(sample), 2)) % len(sample)
    batch = channels_last(sample[rows])
    try:
        with torch.no_grad():
            same = _close(model, output[rows], model(batch))
    except Exception:  # Usually a view() that needs the plain layout.
        return False
    return same and _gives_gradient(model, batch)
