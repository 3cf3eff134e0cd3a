"""Where two models part, layer by layer."""

import difflib
from dataclasses import dataclass

from torch import Tensor

from dxkit import tools


@dataclass(frozen=True)
class LayerGap:
    """The largest difference in a layer, as a share of the old model's largest value there."""

    old: str
    new: str
    gap: float


def layer_gaps(old: tools.Examined, new: tools.Examined, inputs: Tensor) -> list[LayerGap]:
    """For the activations that correspond: those of the same shape, in the same order.

    It is empty unless most of them do, since two different networks may share a shape by chance.
    """
    layers = [[one for one in side.layers if one.kind == "activation"] for side in (old, new)]
    shapes = [[(one.channels, one.positions) for one in side] for side in layers]
    matcher = difflib.SequenceMatcher(None, shapes[0], shapes[1], autojunk=False)
    pairs = [
        (layers[0][block.a + step].name, layers[1][block.b + step].name)
        for block in matcher.get_matching_blocks()
        for step in range(block.size)
    ]
    if not pairs or matcher.ratio() < 0.75:
        return []
    before = old.read(inputs, [pair[0] for pair in pairs])
    after = new.read(inputs, [pair[1] for pair in pairs])
    return [LayerGap(one, other, _gap(before[one], after[other])) for one, other in pairs]


def _gap(old: Tensor, new: Tensor) -> float:
    size = max(old.abs().max().item(), 1e-30)
    return (new - old).abs().nan_to_num(size).max().item() / size
