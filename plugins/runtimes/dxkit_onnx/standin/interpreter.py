"""The stand-in's interface."""

from collections.abc import Collection, Mapping

import onnx
import torch
from torch import Tensor

from dxkit_onnx.standin.node import Node
from dxkit_onnx.standin.reading import read
from dxkit_onnx.standin.tensors import NARROW_FLOATS, cast


class StandIn:
    """An ONNX model, run with torch operations so that it has gradients.

    Gradients pass straight through rounding, and are zero where quantisation saturates.
    Quantised activations are float32 tensors of whole numbers, and 16-bit floats are float32 too.

    `model` must have been loaded with its external data, and is neither changed nor kept.
    Raises `UnsupportedError`, which names every operator, attribute and type that is in the way.

    Attributes:
        inputs: The names of the tensors that must be fed, in the file's order.
        outputs: The names of the graph's outputs, in the file's order.
        nodes: The file's nodes by name, with local functions inlined. One that has no name of its
            own is called by its operator and position, as "Conv#3".
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        with torch.inference_mode(False):
            graph = read(model)
        self.inputs: tuple[str, ...] = tuple(graph.inputs)
        self.outputs: tuple[str, ...] = tuple(graph.outputs)
        self.nodes: Mapping[str, Node] = graph.nodes
        self._program = graph.program
        self._tensors = graph.program.tensors.union(self.inputs)
        ends = graph.inputs | graph.outputs
        self._narrow = {name: kind for name, kind in ends.items() if kind in NARROW_FLOATS}

    def run(self, feeds: Mapping[str, Tensor], keep: Collection[str] = ()) -> dict[str, Tensor]:
        """The graph's outputs, and the inner tensors named in `keep`, on the device of `feeds`.

        `feeds` may also name inner tensors and weights, which it then replaces.
        """
        if unknown := {*feeds, *keep} - self._tensors:
            raise ValueError(f"the graph has no tensor named {', '.join(sorted(unknown))}")
        if missing := [name for name in self.inputs if name not in feeds]:
            raise ValueError(f"no value was given for {', '.join(missing)}")
        return self._rounded(self._program.run(self._rounded(feeds), keep))

    def _rounded(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: cast(tensor, self._narrow[name]) if name in self._narrow else tensor
            for name, tensor in tensors.items()
        }
