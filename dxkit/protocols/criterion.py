from typing import Protocol

from dxkit.protocols.activations import Activations


class Criterion(Protocol):
    """What has been exercised? Each model gets its own copy.

    It may add:

    - `layers(layer) -> bool`: which layers it reads; by default, activations and the output.
    - `reduce(maps)`: `[inputs, channels, positions]` → `[inputs, neurons]`; by default, each
      channel's mean. Criteria that share one function share its result.
    - `pick(count, generator) -> Rows` with `target(activations, state) -> [inputs]`: something
      uncovered for each new seed to aim at, and a differentiable score that rises toward it.
    - `unit`: `"fraction"` (the default), `"count"` or `"score"`.
    - `state_dict()` and `load_state_dict(state)`, a dict of tensors: without them, resuming
      runs the stored inputs through the models again.
    """

    def update(self, activations: Activations) -> None:
        """Take in a batch of seeds or confirmed findings, detached."""

    def compute(self) -> float:
        """The coverage so far."""
