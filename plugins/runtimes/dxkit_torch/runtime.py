"""The runtime of torch modules, and of plain functions, which may or may not use torch."""

# Its attributes are worked out on demand, which mypy takes for a change of type.
# mypy: disable-error-code="override"

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from dxkit import Model, tools
from dxkit.protocols import Function, Gradient, Layer, Raw, Runtime, Trial
from dxkit_torch.attention import attention_layers, watching_attention
from dxkit_torch.bfloat16 import guides_well, in_bfloat16, is_quicker
from dxkit_torch.calling import Caller
from dxkit_torch.changing import changed
from dxkit_torch.devices import choose_quantised_engine
from dxkit_torch.fingerprint import fingerprint
from dxkit_torch.folding import with_norms_folded
from dxkit_torch.gradients import NAN_CURE, has_gradient, judge_gradient
from dxkit_torch.layers import Survey, batch_of, survey
from dxkit_torch.precision import is_rounded, traced
from dxkit_torch.reading import LayerReader, Reduce
from dxkit_torch.saturation import SMALLEST_PROBABILITY, Softmaxes, keep_slope, off_the_ends
from dxkit_torch.signatures import looks_up, parameters_of
from dxkit_torch.straight_through import STAND_IN, any_runs
from dxkit_torch.watching import is_scripted, watching

log = logging.getLogger("dxkit")

# A trial of the gradient holds the activations of all its rows, and several copies of its inputs.
GRAPH_BYTES, INPUT_BYTES = 2**30, 2**25
# Looking for NaN makes the CPU wait for another device, so there it is done only so often.
LOOK_EVERY = 8
_LIBRARIES = ("torch.nn.modules.", "torch.ao.nn.", "transformers.")
_EXACT = ("float32", "float64")

choose_quantised_engine()  # Loading a quantised model needs one.


class Torch(Runtime):
    """Finds the layers by watching a forward pass, and tests the gradient by finite differences."""

    def __init__(self, model: Model, /) -> None:
        self._model, self._caller = model, Caller(model)
        self._function, self._compiled = model.function, False
        self._gradients_seen, self._nan_known = 0, False

    @staticmethod
    def runs(function: object) -> bool:
        return True

    def call(self, batch: Tensor, by_position: Sequence[Any], by_name: Mapping[str, Any]) -> Any:
        compiled = self._compiled and not batch.requires_grad
        return self._caller(self._function, batch, by_position, by_name, compiled)

    def changed(self, **options: Any) -> Any:
        return changed(self._model, **options)

    def prepare(self, trial: Trial) -> None:
        self._trial, self._compiled = trial, True
        self._caller.learn_from(trial.model.runtime._caller)

    @cached_property
    def parameters(self) -> Mapping[str, bool]:
        if (names := self._model.facts.input_names) is not None:  # It says itself which it lacks.
            return dict.fromkeys(names, False)
        return parameters_of(self._function) if callable(self._function) else {}

    @property
    def device(self) -> torch.device:
        return self._caller.device

    @cached_property
    def dtype(self) -> torch.dtype | None:
        weights = self._model.module.parameters() if self._model.module is not None else ()
        return next((one.dtype for one in weights if one.is_floating_point()), None)

    @cached_property
    def looks_up(self) -> bool:
        return looks_up(self._model.module)

    @property
    def fingerprint(self) -> str | None:
        module = self._model.module
        return self._model.facts.fingerprint if module is None else fingerprint(module)

    @cached_property
    def layers(self) -> Sequence[Layer]:
        return [call.layer for call in self._survey.calls if call.layer]

    @cached_property
    def attention(self) -> Sequence[Layer]:
        return list(filter(None, self._attention))

    @cached_property
    def unread(self) -> Sequence[str]:
        return self._survey.unread

    @cached_property
    def bytes_per_input(self) -> int:
        return self._survey.bytes_per_input

    @cached_property
    def multiply_adds(self) -> int:
        return self._survey.multiply_adds

    @cached_property
    def precision(self) -> str:
        return self._model.precision or tools.coarsest(self._precisions.values())

    def precision_of(self, name: str) -> str:
        return self._model.precision or self._precisions.get(name, self.precision)

    @cached_property
    def repeats(self) -> bool:
        """It runs no code but libraries' own layers, none of which has a path for each mode.

        Whatever randomness or state those have shows on any input, and so on the first seeds.
        """
        return isinstance(self._function, nn.Module) and all(
            (type(part).__module__.startswith(_LIBRARIES) or Function.of(part).repeats is True)
            and not isinstance(part, nn.MultiheadAttention)
            and not (part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part))
            for part in self._function.modules()
        )

    @cached_property
    def gradient(self) -> Gradient:
        model = self._model
        whole = model.input_dtype and not getattr(torch, model.input_dtype).is_floating_point
        for applies, why in (
            (isinstance(model.facts.black_box, str), model.facts.black_box),
            (model.gradient is False, "its option gradient is false"),
            (whole and self.looks_up, "it looks its inputs up in a table of embeddings"),
            (model.numpy, "it takes NumPy arrays, not tensors"),
        ):
            if applies:
                return Gradient("none", why)
        exact, sample = self.precision in _EXACT, self._trial.sample
        found = judge_gradient(self._steering, sample, exact, bool(model.gradient), self._rows)
        if isinstance(model.facts.black_box, str):  # It has found that out only now.
            return Gradient("none", model.facts.black_box)
        if found.nan_share:
            outcome = (
                "It counts as 0 there, so the search may find less."
                if found.usable
                else "Its gradient is not used."
            )
            log.warning(
                "The model %s has a flaw: %s. %s %s", model.name, found.flaw, outcome, NAN_CURE
            )
        if found.verdict == "none" and self.precision in ("int8", "int4"):
            return Gradient("none", "its int8 layers have no derivative")
        return (
            replace(found, flaw=STAND_IN)
            if self._stood_in and found == Gradient("right")
            else found
        )

    def ending(self, name: str) -> str | None:
        if (endings := self._model.facts.endings) is not None:
            return endings.get(name)
        if self._survey.last is not None:
            return "sigmoid" if self._survey.last == "sigmoid" else "plain"
        hidden = self._model.facts.black_box or self._model.numpy or self._model.gradient is False
        if hidden or not has_gradient(self._trial.main, self._trial.sample[:2]):
            return None
        return "squashed" if self._survey.squashed else "plain"

    def run(
        self,
        forward: Callable[[Tensor], Raw],
        batch: Tensor,
        wanted: Mapping[str, Collection[Reduce]],
    ) -> tuple[Raw, Mapping[tuple[str, Reduce], Tensor]]:
        if batch.ndim == 4 and (
            self._steers_channels_last if batch.requires_grad else self._takes_channels_last
        ):
            batch = _channels_last(batch)
        if not batch.requires_grad:
            return self._watched(forward, batch, wanted)
        forward = partial(self._with_logarithm, forward) if self._underflows else forward
        if self._scripted and wanted and self._survey.fused:
            # Fused kernels give way to other operations when a gradient is wanted.
            with torch.no_grad():
                _, values = self._watched(forward, batch.detach(), wanted)
            raw, _ = self._watched(forward, batch := batch.view_as(batch), {})
        else:
            raw, values = self._watched(forward, batch := batch.view_as(batch), wanted)
        batch.register_hook(
            partial(self._without_nan, raw[self._trial.layout()[0].parts[0]].detach())
        )
        return {**raw, **self._unsaturated(raw)}, values

    def approximating(self) -> AbstractContextManager[Any] | None:
        return in_bfloat16() if self._steers_in_bfloat16 else None

    def _watched(
        self,
        forward: Callable[[Tensor], Raw],
        batch: Tensor,
        wanted: Mapping[str, Collection[Reduce]],
    ) -> tuple[Raw, Mapping[tuple[str, Reduce], Tensor]]:
        """Compiled code hides its layers, and may be compiled again for each size of batch."""
        folded = self._folded if batch.requires_grad and not wanted else None
        self._compiled, self._function = False, self._model.function if folded is None else folded
        try:
            if not wanted:
                return forward(batch), {}
            reader = LayerReader(self._model.name, self._survey.calls, wanted, batch)
            with ExitStack() as stack:
                if reader.asked:
                    self._provide(reader, stack, batch.requires_grad)
                with watching(reader.see, self._scripted):
                    raw = forward(batch)
                reader.finish(lambda: self._answer(raw))
            return raw, reader.values
        finally:
            self._compiled, self._function = True, self._model.function

    def _provide(self, reader: LayerReader, stack: ExitStack, steering: bool) -> None:
        """Have the coming pass compute what criteria ask for, beyond the layers' values."""
        on_path = "gradient" in reader.asked
        # Steering by a gradient takes a second derivative, which fused attention does not have.
        if (reader.asked & {"attention", "mask"} or (on_path and steering)) and self._attention:
            see = reader.attention_in(self._attention)
            stack.enter_context(watching_attention(see, self._caller.modules, on_path))
        if on_path:
            stack.enter_context(torch.enable_grad())

    def _answer(self, raw: Raw) -> Tensor | None:
        """The sum of each input's largest output."""
        output = self._trial.layout()[0].read(raw)
        if not isinstance(output, Tensor):
            return None
        return output.reshape(len(output), -1).float().max(1).values.sum()

    @cached_property
    def _attention(self) -> list[Layer | None]:
        if self._scripted:
            return []
        compiled, self._compiled = self._compiled, False
        try:
            return attention_layers(self._trial, self._caller.modules)
        finally:
            self._compiled = compiled

    @cached_property
    def _underflows(self) -> bool:
        """Whether its softmax is so sure that it does not show which class comes second."""
        if self._trial.layout()[0].form != "probabilities" or self._scripted:
            return False
        with torch.no_grad():
            second = self._trial.main(self._trial.sample).topk(2).values[:, 1]
        return bool((second < SMALLEST_PROBABILITY).any())

    def _steering(self, batch: Tensor) -> Tensor:
        """The outputs whose gradient the search would follow."""
        if self._underflows and len(layout := self._trial.layout()) == 1:
            raw = self._with_logarithm(self._trial.raw, batch)
            if (logs := raw.get(f"log({layout[0].name})")) is not None:
                return logs.flatten(1)
        return self._trial.tested(batch)

    def _with_logarithm(self, forward: Callable[[Tensor], Raw], batch: Tensor) -> Raw:
        with Softmaxes() as softmaxes:
            raw, name = forward(batch), self._trial.layout()[0].name
        logs = softmaxes.logarithm_of(raw[name])
        return raw if logs is None else {**raw, f"log({name})": logs}

    def _unsaturated(self, raw: Raw) -> Raw:
        # In 16 bits, the slope of so small a probability's logarithm would overflow.
        return {
            name: off_the_ends(raw[name])
            for one in self._trial.layout()
            for name in one.parts
            if isinstance(raw[name], Tensor)
            and keep_slope(raw[name])
            and one.form in ("sigmoid", "probabilities")
            and self.precision in _EXACT
        }

    def _without_nan(self, output: Any, gradient: Tensor | None) -> Tensor | None:
        """One model's NaN, as from a root at zero, must not spoil the others' gradients."""
        self._gradients_seen += 1
        if gradient is None:
            return None
        if not gradient.is_cpu and self._gradients_seen % LOOK_EVERY:
            return gradient.nan_to_num(0, 0, 0)
        if gradient.sum().isfinite():
            return None
        # An output that is NaN is told of elsewhere, or is what the search is for.
        sound = output.isfinite().reshape(len(gradient), -1).all(1)
        if not (self._nan_known or self.gradient.nan_share or gradient[sound].isfinite().all()):
            self._nan_known = True
            log.warning(
                "The gradient through the model %s is NaN or infinite at some inputs. It counts "
                "as 0 there, so the search may find less. %s",
                *(self._model.name, NAN_CURE),
            )
        return gradient.nan_to_num(0, 0, 0)

    @cached_property
    def _survey(self) -> Survey:
        return survey(self._trial)

    @cached_property
    def _precisions(self) -> Mapping[str, str]:
        if (stated := self._model.facts.precisions) is not None:
            return stated
        found = traced(self._trial.raw, self._trial.sample[:2].clone())
        return {name: tools.coarsest([one, *self._rounded_to]) for name, one in found.items()}

    @cached_property
    def _rounded_to(self) -> list[str]:
        """A copy's weights may have been saved in 16 bits. The original's are right as they are."""
        own, original = self._model.module, self._trial.original
        if original is None or original.module is None:
            return []
        fits = [one for one in ("bfloat16", "float16") if is_rounded(own, one)][:1]
        return [one for one in fits if not is_rounded(original.module, one)]

    @cached_property
    def _scripted(self) -> bool:
        return is_scripted(self._model)

    @cached_property
    def _rows(self) -> int:
        input_bytes = max(self._trial.sample[0].nbytes, 1)
        return max(min(INPUT_BYTES // input_bytes, GRAPH_BYTES // self.bytes_per_input), 1)

    @cached_property
    def _stood_in(self) -> bool:
        layers, trial = self._caller.dynamic_layers, self._trial
        with torch.no_grad():
            return bool(layers) and any_runs(layers, lambda: trial.main(trial.sample[:2]))

    @cached_property
    def _folded(self) -> nn.Module | None:
        if self.precision != "float32" or self._scripted:
            return None
        return with_norms_folded(self._trial.model, self._trial.sample[:2])

    @cached_property
    def _steers_in_bfloat16(self) -> bool:
        """Only a module: a plain function may leave torch, or hold a model of another library."""
        return (
            isinstance(module := self._model.function, nn.Module)
            and not self._scripted
            and is_quicker(module, self.device)
            and self.precision == "float32"
            and self._trial.layout()[0].form == "logits"
            and guides_well(self._trial.tested, self._trial.sample[:1])
        )

    @cached_property
    def _takes_channels_last(self) -> bool:
        """Convolutions are faster so. Decided by a rule, not by timing, so that runs repeat."""
        model, trial = self._model, self._trial
        # A vision transformer has one convolution, too little to pay for the trial below.
        kernels = sum(one.ndim == 4 for part in self._caller.modules for one in part.parameters())
        if model.fixed_batch or model.channels_last or self._scripted or kernels < 2:
            return False
        # Another layout sums in another order, and int8 can round that to another answer. For
        # large inputs, the copy would cost more than it saves.
        if self._stood_in or self._rows < 2 or trial.resized:
            return False
        # Two rows: with one, a view() can succeed that fails on a batch.
        batch = trial.sample[torch.arange(2) % len(trial.sample)]
        try:
            with torch.no_grad():
                plain, reordered = trial.tested(batch), trial.tested(_channels_last(batch))
        except Exception:  # Usually a view() that needs the plain layout.
            return False
        return not tools.differs(plain, reordered, model.tolerance / 4)

    @cached_property
    def _steers_channels_last(self) -> bool:
        trial = self._trial
        return self._takes_channels_last and has_gradient(
            lambda batch: trial.tested(_channels_last(batch)), batch_of(trial.sample, 2)
        )


def _channels_last(images: Tensor) -> Tensor:
    """Unlike `contiguous`, `to` also re-strides grey images."""
    return images.to(memory_format=torch.channels_last)
