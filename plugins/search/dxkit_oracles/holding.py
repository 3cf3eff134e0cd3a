"""Keep one model in its class while another is pushed out of it."""

from torch import Tensor

# A model is held once it is within this many logits of giving way. Until it has, holding weighs
# less than pushing, or two models that move together would never reach the boundary. Once it has,
# holding weighs more, so that the way up leads back between them.
HOLD_WITHIN = 1.0
HOLD_BEFORE, HOLD_AFTER = 0.8, 2.0


def hold_cost(lead: Tensor) -> Tensor:
    """What it costs that a model holds its class by only `lead`."""
    return HOLD_BEFORE * (HOLD_WITHIN - lead).relu() + (HOLD_AFTER - HOLD_BEFORE) * (-lead).relu()
