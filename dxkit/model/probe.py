"""A model that has been tried on a few seeds. What else is known of it is worked out on demand."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from dxkit.errors import InputError, one_line
from dxkit.model.devices import OutOfMemoryError, is_out_of_memory
from dxkit.model.failures import BatchSizeError, ModelError
from dxkit.model.layout import described, flat, tested_names
from dxkit.model.model import Model, full_batches
from dxkit.model.reductions import for_batch
from dxkit.model.refusals import as_it_runs, refusal, with_first_row
from dxkit.model.returns import batch_axes, in_rows, joined_rows, named
from dxkit.model.rounding import differs
from dxkit.model.samples import affordable, batch_of
from dxkit.protocols.activations import Activations, Layer
from dxkit.protocols.case import Further, select_further
from dxkit.protocols.outputs import Output, Raw
from dxkit.protocols.ragged import Ragged, tensors_in
from dxkit.protocols.runtime import Reduce, Trial

log = logging.getLogger("dxkit")

# Of a batch size, only so many leading bits may be set.
SIZE_BITS = 3
# A processor does about so many multiply-adds in the time that it fills a byte of a feature map.
MULTIPLY_ADDS_A_BYTE = 10
# As a multiple of the tolerance.
FAR_PAST_ROUNDING = 100
_OF_THE_OUTPUT = ("output", "softmax")

Result = tuple[Tensor, Mapping[str, Activations]]
"""The outputs as oracles see them, and the activations of each reading."""


@dataclass(frozen=True)
class Reading:
    """Some layers, and how `[inputs, channels, positions]` becomes `[inputs, neurons]`."""

    layers: tuple[str, ...]
    reduce: Reduce


class Probe:
    """`outputs` describes all that the model returns, and `layout` those that are tested.

    `dtype` is that of the seeds. In a comparison, `original` is the model that it is held
    against, which may be itself; it then need not choose among its outputs.
    """

    def __init__(
        self,
        model: Model,
        sample: Tensor,
        further: Further | None = None,
        dtype: str | None = None,
        original: Model | None = None,
    ) -> None:
        self.known_good = sample[:1], select_further(further or {}, slice(1))
        self.input_bytes, self._sample = sample[0].nbytes, affordable(model, sample)
        self._trial = as_it_runs(with_first_row(model, further or {}), self._sample[:2], dtype)
        self.model = replace(self._trial, constants=model.constants)
        self.runtime, self.layout = self.model.runtime, list[Output]()
        self._sample = self._sample.to(self._trial.device)
        self._resized = resized = self._sample.shape[1:] != sample.shape[1:]
        with torch.no_grad(), self._refusing():
            raw = self._first_outputs()
            trial = Trial(
                *(self._trial, self._sample, self._tested, self._main, lambda: self.layout),
                raw=partial(self._raw, self._trial, further={}),
                resized=resized,
                original=original,
            )
            self.runtime.prepare(trial)
            self.outputs = described(
                self.model, sample, raw, self._as_returned, self.runtime.ending, bool(original)
            )
            self.layout = [one for one in self.outputs if one.start is not None]
            self._usual = flat(self.layout, raw)
            steady = self._is_close(self._usual, self._flat(self._sample))
        if not steady:
            raise InputError(
                f"The model {model.name} gives different outputs each time for the same input, so "
                "no finding could be confirmed. Turn its randomness off: F.dropout needs "
                "training=self.training, and a module inside a function or an export needs eval()."
            )
        self.width = 0 if isinstance(self._usual, Ragged) else self._usual.shape[1]
        self.form = "values" if self.layout[1:] else self.layout[0].form
        self.class_names = self.layout[0].class_names or None

    @cached_property
    def layers(self) -> list[Layer]:
        own = [Layer("output", "output", max(self.width, 1))]
        if self.width > 1 and self.form in ("logits", "probabilities"):
            own.append(Layer("softmax", "softmax", self.width))
        return [*self.runtime.layers, *own]

    def layers_for(self, asks: Sequence[str]) -> Sequence[Layer]:
        """Those that can be read by a reduction that asks for these."""
        if "attention" in asks:
            return self.runtime.attention
        return self.runtime.layers if {"gradient", "weights"} & set(asks) else self.layers

    @property
    def differentiable(self) -> bool:
        return self.runtime.gradient.usable

    @property
    def flaw(self) -> str | None:
        """Why it is a black box, if it is."""
        return None if self.differentiable else str(self.runtime.gradient.flaw)

    @property
    def lacks_neurons(self) -> bool:
        return self.model.facts.lacks_neurons is True or not (self.width or self.runtime.layers)

    @property
    def bytes_per_input(self) -> int:
        own = max(self.runtime.bytes_per_input, self._sample[0].nbytes)
        return own + self._resized * self.input_bytes

    @property
    def cost(self) -> int:
        """The work of one input, in multiply-adds. It is not timed, so that runs repeat."""
        return self.runtime.multiply_adds + MULTIPLY_ADDS_A_BYTE * self.bytes_per_input

    @cached_property
    def judged_alone(self) -> bool:
        """Whether another batch may give other outputs, if only by rounding, as in 16 bits."""
        return self.runtime.precision in ("float16", "bfloat16") or self._varies_with_the_batch

    @cached_property
    def batch_dependent(self) -> bool:
        """A kernel may round otherwise for another size of batch, but not for other neighbours."""
        sample, usual = self._sample, self._usual
        if not self._varies_with_the_batch:
            return False
        if self.model.facts.batch_dependent is True or (sample == sample[0]).all():
            return True
        if differs(usual, self._alone, FAR_PAST_ROUNDING * self.model.tolerance):
            return True
        with torch.no_grad():
            ends = torch.tensor([0, len(sample) - 1])
            among_copies = [self._flat(sample[at.repeat(len(sample))])[at[None]] for at in ends]
        return not self._is_close(usual[ends], torch.cat(among_copies))

    @cached_property
    def steers_alone(self) -> bool:
        """Whether a batch for the gradient gives an input other outputs than it has alone."""
        with torch.enable_grad():
            together = self._flat(self._sample.clone().requires_grad_()).detach()
        alike = bool((self._sample == self._sample[0]).all())
        return alike or not self._is_close(self._alone, together)

    def run(
        self, inputs: Tensor, readings: Mapping[str, Reading], further: Further | None = None
    ) -> Result:
        further, grouping = further or {}, self.model.groups
        inner = {name for one in readings.values() for name in one.layers}.difference(
            _OF_THE_OUTPUT
        )
        if not (grouping and inner):
            return self._run_sized(inputs, readings, further)
        groups = [torch.tensor(rows) for rows in grouping(inputs.detach())]
        results = [
            self._run_sized(inputs[rows], readings, select_further(further, rows))
            for rows in groups
        ]
        (output, read), order = joined(results), torch.cat(groups).argsort()
        return output[order], {key: one.rows(order) for key, one in read.items()}

    def raw_outputs(self, inputs: Tensor, further: Further) -> dict[str, Any]:
        """All that the model returns, from plain inference, in its own shapes and dtypes."""
        tracked = inputs.requires_grad and self.differentiable
        batch = (inputs if tracked else inputs.detach()).to(self.runtime.device)
        with torch.set_grad_enabled(tracked), self._blaming(batch):
            raw = self._raw(self.model, batch, further)
        return {name: (one if tracked else one.detach()).cpu() for name, one in raw.items()}

    def _run_sized(
        self, inputs: Tensor, readings: Mapping[str, Reading], further: Further
    ) -> Result:
        count = len(inputs)
        if self.model.fixed_batch is None:
            if not (extra := self._padding(inputs)):
                return self._run(inputs, readings, further)
            padded = torch.cat([inputs, inputs[:extra].detach()])
            further = select_further(further, torch.arange(count + extra) % count)
            return joined([self._run(padded, readings, further)], count)
        batches = (rows for rows, _ in full_batches(self.model, count))
        results = [
            self._run(inputs[one], readings, select_further(further, one)) for one in batches
        ]
        return joined(results, count)

    def _padding(self, inputs: Tensor) -> int:
        """Rows that bring a batch up to one of a few sizes.

        Convolution libraries build and keep a kernel for each size that they meet, which over a
        long run would take hundreds of megabytes.
        """
        extra = -len(inputs) % (1 << max(len(inputs).bit_length() - SIZE_BITS, 0))
        return extra if extra and inputs.ndim > 2 and not self.batch_dependent else 0

    def _run(self, inputs: Tensor, readings: Mapping[str, Reading], further: Further) -> Result:
        batch = inputs.to(self.runtime.device)
        batch = batch if batch.requires_grad and self.differentiable else batch.detach()
        wanted: dict[str, set[Reduce]] = {}
        for reading in readings.values():
            for name in reading.layers:
                wanted.setdefault(name, set()).add(for_batch(reading.reduce, name, batch, further))
        inner = {name: some for name, some in wanted.items() if name not in _OF_THE_OUTPUT}
        with torch.set_grad_enabled(batch.requires_grad), self._blaming(batch):
            forward = partial(self._raw, self.model, further=further)
            raw, values = self.runtime.run(forward, batch, inner)
        output = flat(self.layout, raw).cpu()
        output = output if batch.requires_grad else output.detach()
        numbers = output if self.width else torch.zeros(len(inputs), 1)
        values = dict(values)
        for name in wanted.keys() - inner.keys():
            maps = (numbers.softmax(1) if name == "softmax" else numbers)[:, :, None]
            values |= {(name, reduce): reduce(maps) for reduce in wanted[name]}
        return output, {
            key: Activations(
                {name: _neurons(values[name, one.reduce], one, len(inputs)) for name in one.layers},
                numbers,
            )
            for key, one in readings.items()
        }

    def _raw(self, model: Model, inputs: Tensor, further: Further) -> dict[str, Any]:
        pieces = []
        for rows, count in full_batches(model, len(inputs)):
            batch = inputs if isinstance(rows, slice) else inputs[rows]
            raw = named(model.returned(batch, select_further(further, rows)), self._lists_are_rows)
            raw = in_rows(raw, self._axes, len(batch))
            for name in (name for one in self.layout for name in one.parts):
                _require_rows(model, batch, name, raw)
            pieces.append(raw if count == len(batch) else {k: v[:count] for k, v in raw.items()})
        if len(pieces) == 1:
            return pieces[0]
        return {name: joined_rows([one[name] for one in pieces]) for name in pieces[0]}

    def _first_outputs(self) -> Raw:
        """Batches of two sizes show which axis of each output is the batch's."""
        model, sample = self._trial, self._sample
        if size := model.fixed_batch:
            batches = [sample[rows] for rows, _ in full_batches(model, len(sample))]
        else:
            batches = [batch_of(sample, 2 if len(sample) > 2 else 3), sample]
        returned = []
        for batch in batches:
            with self._refusing(batch):
                returned.append(model.returned(batch))
        lists = [len(one) if isinstance(one, list) else None for one in returned]
        self._lists_are_rows = not size and lists == list(map(len, batches))
        raws = [named(one, self._lists_are_rows) for one in returned]
        self._axes = batch_axes(list(zip(map(len, batches), raws, strict=True)))
        self._as_returned, self._main_name = raws[0], tested_names(model, raws[0])[0]
        if self._axes.get(self._main_name, 0) is None and size != 1:
            for batch, raw in zip(batches, raws, strict=True):
                _require_rows(model, batch, self._main_name, raw)
        rows = [in_rows(raw, self._axes, len(one)) for raw, one in zip(raws, batches, strict=True)]
        rows = rows if size else rows[-1:]
        return {name: joined_rows([one[name] for one in rows])[: len(sample)] for name in rows[0]}

    def _flat(self, batch: Tensor) -> Tensor:
        return flat(self.layout, self._raw(self._trial, batch, {}))

    def _tested(self, batch: Tensor) -> Tensor:
        raw = self._raw(self._trial, batch, {})
        return torch.cat([_numbers(one, raw) for one in self.layout], 1).to(batch.device)

    def _main(self, batch: Tensor) -> Tensor:
        raw = self._raw(self._trial, batch, {})
        return _numbers(self.layout[0], raw) if self.layout else _as_floats(raw[self._main_name])

    @cached_property
    def _alone(self) -> Tensor:
        with torch.no_grad(), self._refusing(self._sample[:1]):
            return torch.cat([self._flat(row) for row in self._sample.split(1)])

    @cached_property
    def _varies_with_the_batch(self) -> bool:
        sample = self._sample
        if self.model.facts.batch_dependent is True or not self._is_close(self._usual, self._alone):
            return True
        if not (sample == sample[0]).all():
            return False
        # Seeds that are all alike cannot show it, so one is made up, which the model may refuse.
        pair = torch.cat([sample[:1], sample[:1] / 2])
        with suppress(Exception), torch.no_grad():
            return not self._is_close(
                self._flat(pair), torch.cat(list(map(self._flat, pair.split(1))))
            )
        return False

    def _is_close(self, output: Tensor, other: Tensor) -> bool:
        """Well inside the tolerance, which also has to cover the inputs that were not tried."""
        return not differs(output, other, self.model.tolerance / 4)

    @contextmanager
    def _refusing(self, batch: Tensor | None = None) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise refusal(self._trial, self._sample if batch is None else batch, error) from error

    @contextmanager
    def _blaming(self, batch: Tensor) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise (OutOfMemoryError if is_out_of_memory(error) else ModelError)(
                f"The model {self.model.name} raised {one_line(error)}, on a batch of the shape "
                f"{list(batch.shape)}. Fix the model, or try a smaller --batch-size."
            ) from error


def joined(parts: Sequence[Result], count: int | None = None) -> Result:
    """The first `count` rows of several batches."""
    output, readings = torch.cat([part[0] for part in parts])[:count], {}
    for key, first in parts[0][1].items():
        layers = {name: torch.cat([part[1][key][name] for part in parts])[:count] for name in first}
        numbers = torch.zeros(len(output), 1) if isinstance(output, Ragged) else output
        readings[key] = Activations(layers, numbers)
    return output, readings


def _require_rows(model: Model, batch: Tensor, name: str, raw: Raw) -> None:
    if name not in raw:
        raise InputError(f"The model {model.name} gives no output {name} for some inputs. Fix it.")
    shape = list(raw[name].shape) if isinstance(raw[name], Tensor) else [len(raw[name])]
    if shape[:1] != [len(batch)]:
        raise BatchSizeError(
            f"The model {model.name} returns the shape {shape} for inputs of the shape "
            f"{list(batch.shape)}. It must give one row for each input: check the inputs' size; "
            "if it takes one input at a time, add fixed_batch=1."
        )


def _numbers(output: Output, raw: Raw) -> Tensor:
    """For trials: a tensor as the model gave it, or else what is read from it."""
    values = raw[output.parts[0]]
    return _as_floats(
        values if isinstance(values, Tensor) and not output.parts[1:] else output.read(raw)
    )


def _as_floats(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.reshape(len(values), -1).float()
    sums = (
        sum((one.float().sum().cpu() for one in tensors_in(row)), torch.zeros(())) for row in values
    )
    return torch.stack(list(sums))[:, None]


def _neurons(values: Any, reading: Reading, count: int) -> Tensor:
    if not (isinstance(values, Tensor) and values.ndim == 2 and len(values) == count):
        name = getattr(reading.reduce, "__qualname__", reading.reduce)
        raise InputError(
            f"A criterion's reduce, {name}, must turn [{count}, channels, positions] into "
            f"[{count}, neurons]. Fix it."
        )
    return values.cpu()
