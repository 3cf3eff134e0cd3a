"""Run each QuantizeLinear and DequantizeLinear pair, with a ReLU before it, as one operation."""

from collections.abc import Collection, Mapping, Sequence

from torch import Tensor
from torch.nn import functional as F

from dxkit_onnx.standin.node import Node
from dxkit_onnx.standin.operators.quantisation import levels
from dxkit_onnx.standin.registry import operator

# A value this far past the last level still rounds to it, so it is not yet saturated. It is a
# little under a half so that float32 cannot make it a tie, even with 16-bit levels.
_MARGIN = 0.48


@operator("dxkit.FakeQuantize")
def fake_quantize(x: Tensor, *, scale: float, low: float, high: float) -> Tensor:
    # Autograd sees only the clamp. On a CPU this is many times as fast as torch's fake_quantize.
    y = F.hardtanh(x, low, high)
    y.detach().div_(scale).round_().mul_(scale)
    return y


def fused(
    nodes: Sequence[Node], constants: Mapping[str, Tensor], wanted: Collection[str]
) -> list[Node]:
    """The nodes, some reading from further back. Those that are now unread are still there."""
    # A tensor that is asked for must stay on the path, or it would get no gradient.
    makers = {node.outputs[0]: node for node in nodes if node.outputs[0] not in wanted}
    return [_pair(node, makers, constants) or node for node in nodes]


def _pair(node: Node, makers: Mapping[str, Node], constants: Mapping[str, Tensor]) -> Node | None:
    if node.operator != "DequantizeLinear":
        return None
    first = makers.get(node.inputs[0])
    if first is None or first.operator != "QuantizeLinear":
        return None
    grid = _grid(first, constants)
    if grid is None or grid != _grid(node, constants):
        return None
    scale, zero = grid
    zero_point = constants[first.inputs[2]] if len(first.inputs) > 2 else None
    lowest, highest = levels(zero_point, first.attributes.get("output_dtype", 0))
    low, high = (lowest - zero - _MARGIN) * scale, (highest - zero + _MARGIN) * scale
    source = first.inputs[0]
    if source in makers and makers[source].operator == "Relu":
        source, low = makers[source].inputs[0], 0.0
    attributes = {"scale": scale, "low": low, "high": high}
    return Node(node.name, "dxkit.FakeQuantize", (source,), node.outputs, attributes)


def _grid(node: Node, constants: Mapping[str, Tensor]) -> tuple[float, float] | None:
    """The scale and zero point, if they are constant, and the same for the whole tensor."""
    given = [constants.get(name) for name in node.inputs[1:]]
    numbers = [float(one) for one in given if one is not None and one.numel() == 1]
    if not numbers or len(numbers) < len(given) or numbers[0] <= 0:
        return None
    return numbers[0], numbers[1] if len(numbers) > 1 else 0.0
