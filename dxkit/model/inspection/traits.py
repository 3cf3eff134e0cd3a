"""Try a model on a few seeds, to learn what can be relied on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dxkit.errors import InputError
from dxkit.model.inspection.gradients import Judgement, Verdict, has_gradient, judge_gradient
from dxkit.model.inspection.layers import Survey, survey
from dxkit.model.inspection.refusals import RefusedInputError, tried_on
from dxkit.model.inspection.samples import affordable, batch_of, rows_that_fit
from dxkit.model.model import Model, Precision, full_batches, returned_by
from dxkit.model.precision import precision_of
from dxkit.model.returns import chosen_key, parts_of, tensor_among
from dxkit.model.rounding import differs
from dxkit.model.saturation import SMALLEST_PROBABILITY
from dxkit.model.watching import is_scripted
from dxkit.protocols.setup import OutputKind

log = logging.getLogger("dxkit")


@dataclass(frozen=True)
class Traits:
    """`gradient_flaw` says why the gradient is not right, or else what casts doubt on it.

    `nan_share` is the share of the seeds' values at which it is NaN or infinite. A model that
    is `differentiable` steers the search: its gradient is right, at least where it is finite.
    """

    device: torch.device
    width: int
    kind: OutputKind
    precision: Precision
    gradient: Verdict
    batch_dependent: bool
    channels_last: bool
    gradient_flaw: str | None
    nan_share: float
    differentiable: bool

    @property
    def judged_alone(self) -> bool:
        """In 16 bits, another batch may round otherwise, even if the sample did not."""
        return self.batch_dependent or self.precision in ("float16", "bfloat16")


def try_out(model: Model, sample: Tensor) -> tuple[Model, Traits, Survey]:
    """The model as it can be called, and what was learnt of it."""
    device, shape, input_bytes = model.device, sample.shape[1:], sample[0].nbytes
    sample = affordable(model, sample).to(device)
    resized = sample.shape[1:] != shape
    with torch.no_grad():
        with _guarding_buffers(model):
            model, output = _as_it_runs(model, sample)
        if not _close(model, output, model(sample)):
            raise InputError(
                f"The model {model.name} gives other outputs each time for the same input, so no "
                "finding could be confirmed. Turn its randomness off: F.dropout needs "
                "training=self.training, and a module inside a function or an export needs eval()."
            )
        batch_dependent = _depends_on_the_batch(model, sample, output)
        whole_numbers = _gives_whole_numbers(model, sample)
    found = survey(model, sample)
    if resized:
        found = replace(found, bytes_per_input=found.bytes_per_input + input_bytes)
    precision = precision_of(model, found.dtypes)
    judged = _judge(model, sample, precision)
    gradient, differentiable = judged.verdict, judged.verdict == "right" or judged.partly_right
    # For large inputs, the copy into that layout would cost more than it saves.
    may_reorder = differentiable and not resized and rows_that_fit(sample) > 1
    traits = Traits(
        device=device,
        width=output.shape[1],
        kind=_kind(model, output, whole_numbers, found.last, gradient, found.squashed),
        precision=precision,
        gradient=gradient,
        batch_dependent=batch_dependent,
        channels_last=may_reorder and _accepts_channels_last(model, sample, output),
        gradient_flaw=judged.flaw,
        nan_share=judged.nan_share,
        differentiable=differentiable,
    )
    return model, traits, found


def as_scores(output: Tensor, kind: OutputKind) -> Tensor:
    """What components are given."""
    return output.clamp_min(SMALLEST_PROBABILITY).log() if kind == "probabilities" else output


def channels_last(images: Tensor) -> Tensor:
    """Convolution and pooling are faster so. Unlike `contiguous`, `to` also re-strides grey."""
    return images.to(memory_format=torch.channels_last)


def _as_it_runs(model: Model, sample: Tensor) -> tuple[Model, Tensor]:
    """A plain function that refuses a tensor may take an array."""
    try:
        return model, tried_on(model, sample)
    except RefusedInputError as refusal:
        if model.module is None and not model.numpy:
            with suppress(RefusedInputError):
                return _as_it_runs(replace(model, numpy=True), sample)
        raise refusal


def _depends_on_the_batch(model: Model, sample: Tensor, output: Tensor) -> bool:
    def shows(rows: Tensor, together: Tensor) -> bool:
        return not _close(model, together, torch.cat([tried_on(model, r) for r in rows.split(1)]))

    if shows(sample, output):
        return True
    if not all(torch.equal(sample[0], row) for row in sample[1:]):
        return False
    # Seeds that are all alike cannot show it, so one is made up, which the model may refuse.
    pair = torch.cat([sample[:1], sample[:1]])
    pair[1].mul_(0.5)
    with suppress(Exception):
        return shows(pair, model(pair))
    return False


def _judge(model: Model, sample: Tensor, precision: Precision) -> Judgement:
    if isinstance(model._black_box, str):
        return Judgement("none", model._black_box)
    if model.gradient is False:
        return Judgement("none", "its option gradient is false")
    if model.numpy:
        return Judgement("none", "it takes NumPy arrays, not tensors")
    exact = precision in ("float32", "float64")
    judged = judge_gradient(model, sample, exact, bool(model.gradient))
    if judged.verdict == "none" and precision == "int8":
        return Judgement("none", "its int8 layers have no derivative")
    return judged


def _gives_whole_numbers(model: Model, sample: Tensor) -> bool:
    returned = returned_by(model, next(full_batches(model, sample[:2]))[0])
    parts = parts_of(returned) or {}
    others = sum(getattr(part, "ndim", 0) > 1 for part in parts.values()) > 1
    if others and model.output_key is None:
        log.warning(
            "The model %s returns several tensors, and only its output %s is tested. For another, "
            "add output_key=, with one of: %s.",
            *(model.name, chosen_key(parts, None, model.name), ", ".join(map(str, parts))),
        )
    return not tensor_among(returned, model.output_key, model.name).is_floating_point()


def _kind(
    model: Model,
    output: Tensor,
    whole_numbers: bool,
    last: str | None,
    gradient: Verdict,
    squashed: bool,
) -> OutputKind:
    single, shares = output.shape[1] == 1, not ((output < 0) | (output > 1.001)).any()
    if model.outputs in ("probabilities", "sigmoid") and not shares:
        raise InputError(
            f"The model {model.name} gives outputs that are negative or above 1, which are no "
            "probabilities. For logits or log-probabilities, use outputs=logits."
        )
    if model.outputs != "auto":
        return "sigmoid" if model.outputs == "probabilities" and single else model.outputs
    if whole_numbers:
        return "classes" if single else "sigmoid" if shares else "values"
    if last == "sigmoid":
        return "sigmoid"
    if not single and shares and ((output.sum(1) - 1).abs() < 0.02).all():
        return "probabilities"
    # Inside a black box the sigmoid cannot be seen. Elsewhere, a dense layer's output is a logit.
    unseen = last is None and (gradient == "none" or (single and squashed))
    return "sigmoid" if shares and unseen else "logits"


@contextmanager
def _guarding_buffers(model: Model) -> Iterator[None]:
    """Refuse a model that learns from what it is shown, and undo what it has just learnt."""
    parts = model.module.named_modules() if model.module is not None else ()
    held = [
        (f"{path}.{name}".lstrip("."), part, name, one, one.clone())
        for path, part in parts
        for name, one in part.named_buffers(recurse=False)
        if one.layout == torch.strided and not one.is_quantized
    ]
    changed = []
    try:
        yield
    finally:
        for path, part, name, buffer, old in held:
            if not torch.equal(old.nan_to_num(), getattr(part, name).nan_to_num()):
                setattr(part, name, buffer.resize_as_(old).copy_(old))
                changed.append(path)
    if changed:
        raise InputError(
            f"The model {model.name} changes its own {changed[0]} when it runs, so no finding "
            "could be confirmed. Call eval() before exporting it; for quantisation, disable its "
            "observers."
        )


def _close(model: Model, output: Tensor, other: Tensor) -> bool:
    """Well inside the tolerance, which also has to cover the inputs that were not tried."""
    return not differs(output, other, model.tolerance / 4)


def _accepts_channels_last(model: Model, sample: Tensor, output: Tensor) -> bool:
    # Decided by a rule, not by timing, so that one seed always gives the same findings.
    if sample.ndim != 4 or model.fixed_batch or model.channels_last or is_scripted(model):
        return False
    # Two rows at least: with one, a view() can succeed that fails on a batch.
    rows = torch.arange(max(len(sample), 2)) % len(sample)
    batch = channels_last(sample[rows])
    try:
        with torch.no_grad():
            same = _close(model, output[rows], model(batch))
    except Exception:  # Usually a view() that needs the plain layout.
        return False
    return same and has_gradient(lambda x: model(channels_last(x)), batch_of(sample, 2))
