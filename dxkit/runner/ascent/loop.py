"""The gradient-ascent loop: Algorithm 1 of DeepXplore, for a batch of seeds at once."""

import logging

from dxkit.errors import InputError
from dxkit.protocols.setup import Setup
from dxkit.protocols.strategy import Search
from dxkit.runner.ascent.climb import Climb
from dxkit.runner.ascent.gradient import uphill

log = logging.getLogger("dxkit")


class GradientAscent:
    """Move each seed up the objectives' gradient, within the constraint, until the oracle fires.

    step: the paper's s, in the constraint's units. Each move is then s times the gradient over
    its root mean square. Without it, the constraint chooses its own moves, which finds more.
    land: when a step takes all the models across the boundary together, go back and find it.
      Without it, near-identical models seldom disagree. It is not done with a fixed step.
    """

    uses_objectives = True

    def __init__(self, step: float | None = None, land: bool = True) -> None:
        if step is not None and step <= 0:
            raise ValueError("step must be above 0")
        self.step, self.land = step, land and step is None

    def prepare(self, setup: Setup) -> None:
        blind = "; ".join(f"{name}: {why}" for name, why in setup.black_boxes.items())
        if not setup.differentiable:
            raise InputError(
                f"Gradient ascent needs gradients, and no model gives any that are right "
                f"({blind}). Choose a --strategy that needs none (`dxkit list strategies`), or add "
                "the model that they were made from, to steer. If they should give gradients, "
                "`dxkit check` finds where those are cut."
            )
        if blind:
            log.info(
                "Some models give no usable gradient (%s). The others steer the search.", blind
            )
        self._setup = setup

    def run(self, search: Search) -> None:
        climb = Climb(search, self._setup, self.land)
        while search.running and (flight := climb.next_seeds()):
            seen = climb.run_models(flight)
            found, refused = climb.submit_faults(flight, seen)
            going = climb.finish_spent(flight, found)
            if going.any():
                ascent = uphill(search, flight, seen, self.step)
                climb.move(flight, going, ascent, seen, refused)
