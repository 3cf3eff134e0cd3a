"""Which models cannot answer otherwise for an input than they did a moment ago."""

from torch import nn

from dxkit.model.model import Model


def is_pure(model: Model) -> bool:
    """True if it runs no code but torch's own layers, none of which has a path for each mode.

    Whatever randomness or state those have shows on any input, and so on the first seeds.
    """
    return isinstance(model.function, nn.Module) and all(
        type(part).__module__.startswith("torch.nn.modules.")
        and not isinstance(part, nn.MultiheadAttention)
        and not (part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part))
        for part in model.function.modules()
    )
