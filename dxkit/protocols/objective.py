from typing import Protocol

from torch import Tensor

from dxkit.protocols.case import Case, Evaluation, Rows


class Objective(Protocol):
    """Which way is up? The scores of a run's objectives are summed.

    It may add:

    - `prepare(setup)`.
    - `start(case) -> Rows`: what it keeps for each new seed.
    - `zero_at_fault = True`, if its score rises to 0 at the fault: constraints can then size steps.
    - `pushed(state) -> [inputs]`: the place of the one model whose outputs each row's score now
      follows, or -1. The others may then sit out, and are shown with their outputs for the seed.
    - `any_device = True`, if `evaluation.inputs` may be on another device than the rest.
    - `uses_training = True`, if it needs `setup.training`.
    - `criteria`: the specs of the criteria whose activations it reads.
    """

    def score(self, evaluation: Evaluation, case: Case, state: Rows) -> Tensor:
        """`[inputs]`, differentiable. Called once a step; it may replace values in `state`."""
