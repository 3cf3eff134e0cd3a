from typing import Protocol

from dxkit.protocols.activations import Activations


class Criterion(Protocol):
    """What has been exercised? Each model gets its own copy.

    It may add:

    - `layers(layer) -> bool`: which layers it reads; by default, activations and the output.
    - `reduce(maps)`: `[inputs, channels, positions]` → `[inputs, neurons]`; by default, each
      channel's mean. Criteria that share one function share its result.
    - `unit`: `"fraction"` (the default), `"count"` or `"score"`.
    - `fit(activations, labels)`: training inputs, a batch at a time, before any `update`.
      `labels` is `[inputs]`: the class that the model gives each. Nothing marks the last batch, so
      finish the fit on first use, in `state_dict` too.
    - `fit_key`: text that is equal for criteria that can load each other's fitted state. Without
      it, a saved fit is only for the same class, options and `fit` method.
    - `gain(activations) -> [inputs]`: what each row alone would add, without adding it. Without
      it, each row is tried on a copy, which is slow, and the criterion cannot guide a fuzzer.
    - `gain_in_turn(activations) -> [inputs]`: the same, after the rows before it. With it, inputs
      are kept a batch at a time, which is much faster.
    - `pick(count, generator) -> Rows` with `target(activations, state) -> [inputs]`: what each
      new seed is to aim at, and a differentiable score that rises toward it.
    - `by_neuron()`: layer → `[neurons]`, how far each is covered, from 0 to 1.
    - `counts()`: a dict of whole numbers worth showing, such as how many neurons are dead.
    - `state_dict()` and `load_state_dict(state)`, a dict of tensors, with the fit and all that
      was seen. Without them a fit cannot be saved, and resuming runs the stored inputs again.
    - `merge(other)`: take in what a copy has seen.
    - `order_dependent = True`, if the order of the inputs changes its value.
    """

    def update(self, activations: Activations) -> None:
        """Take in a batch of seeds, confirmed findings or kept inputs, detached."""

    def compute(self) -> float:
        """The coverage so far."""
