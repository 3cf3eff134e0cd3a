"""How a model is run. The core itself never looks inside a network."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from dxkit.protocols.activations import Layer
from dxkit.protocols.domain import Domain
from dxkit.protocols.interface import Interface
from dxkit.protocols.outputs import Output, Raw

Reduce = Callable[[Tensor], Tensor]
Precision = Literal["float64", "float32", "float16", "bfloat16", "int8", "int4"]


def coarsest(precisions: Iterable[str]) -> str:
    """The least exact of these number formats; `float32` if there are none."""
    return max(precisions, key=get_args(Precision).index, default="float32")


@dataclass(frozen=True)
class Gradient:
    """What a test of a model's gradient found.

    `flaw` says why the `verdict` is not `right`, or else what casts doubt on it.
    A `usable` one steers the search: it is right, at least where it is finite. `nan_share` is the
    share of the seeds' values at which it is not.
    """

    verdict: Literal["right", "wrong", "zero", "none"]
    flaw: str | None = None
    nan_share: float = 0.0
    partly_right: bool = False

    @property
    def usable(self) -> bool:
        return self.verdict == "right" or self.partly_right


@dataclass(frozen=True)
class Trial:
    """A few real inputs, and the `dxkit.Model` as it runs on any batch that is made from those.

    `tested` gives its tested outputs as `[inputs, values]`, and `main` the first of those alone.
    `raw` gives all that it returns. If `resized`, the real inputs are larger than the sample, and
    the model shrinks them. In a comparison, `original` is the model that it is held against.
    """

    model: Any
    sample: Tensor
    tested: Callable[[Tensor], Tensor]
    main: Callable[[Tensor], Tensor]
    layout: Callable[[], Sequence[Output]]
    raw: Callable[[Tensor], Raw]
    resized: bool = False
    original: Any = None


class Runtime(Interface):
    """How is a model's function called, and what can be seen of it?

    Each `dxkit.Model` gets an object of its own, made as `Runtime(model)`. After `prepare`, work
    each value out when it is first read: a command reads only those that it needs.
    """

    device: torch.device = torch.device("cpu")
    fingerprint: str | None = None
    """A digest of the weights, by which a run notices that they have changed."""
    parameters: Mapping[str, bool] = MappingProxyType({})
    """The function's inputs by name, in their order, each with whether it must be given."""
    dtype: torch.dtype | None = None
    """That in which it takes floats, if it has a preference."""
    looks_up: bool = False
    """True if its inputs may be the ids of a table of embeddings."""
    layers: Sequence[Layer] = ()
    attention: Sequence[Layer] = ()
    """Its attention layers. Each one's values are `[inputs, heads, queries, keys]`."""
    unread: Sequence[str] = ()
    """The names of the parts whose neurons cannot be read."""
    gradient: Gradient = Gradient("none", "its runtime gives none")
    precision: str = "float32"
    bytes_per_input: int = 0
    """The memory that its feature maps take, by which the size of a batch is chosen."""
    multiply_adds: int = 0
    """Those of its convolutions and dense layers, for one input."""
    repeats: bool = False
    """True if reading its layers cannot change its outputs, so findings need no second pass."""

    @abstractmethod
    def call(self, batch: Tensor, by_position: Sequence[Any], by_name: Mapping[str, Any]) -> Any:
        """Whatever the function returns for those arguments, of which `batch` is the main one."""

    @staticmethod
    def runs(function: object) -> bool:
        """Whether it is for this function. Other packages' runtimes are asked before ours."""
        return False

    def prepare(self, trial: Trial) -> None:
        """Is given the inputs on which to try the model."""

    def precision_of(self, name: str) -> str:
        """The coarsest number format on the path to that raw output."""
        return self.precision

    def ending(self, name: str) -> str | None:
        """How that output is made: see `Returned`."""
        return None

    def run(
        self,
        forward: Callable[[Tensor], Raw],
        batch: Tensor,
        wanted: Mapping[str, Collection[Reduce]],
    ) -> tuple[Raw, Mapping[tuple[str, Reduce], Tensor]]:
        """`forward(batch)`, and each wanted layer's `[inputs, channels, positions]`, reduced.

        A reduction that asks for more than those values is a `dxkit.tools.Reduction`.
        """
        return forward(batch), {}

    def approximating(self) -> AbstractContextManager[None] | None:
        """A block in which its passes are quicker and less exact, for steering; if it has one."""
        return None

    def changed(self, **options: Any) -> Any:
        """A copy of the function: with the `weights`, `convert` or `device` that are given."""
        raise ValueError(f"its runtime cannot change its {next(iter(options), 'weights')}")


class Function(Interface):
    """What the function of a `dxkit.Model`, such as one that a loader made, may say of itself."""

    fingerprint: str | None = None
    """A digest of its weights, if it is no `nn.Module`."""
    black_box: str | None = None
    """Why it gives no gradient. If this is `None`, that is tested, and this is then read again."""
    batch_dependent: bool = False
    """True if an input's outputs may depend on the rest of its batch."""
    repeats: bool = False
    """True for a module whose own code keeps no state and draws nothing at random."""
    lacks_neurons: bool = False
    """True for a model such as a tree ensemble, which is then shown no coverage."""
    costly: bool = False
    """True if one input takes seconds. It is then tried on two seeds, rather than eight."""
    input_names: Sequence[str] | None = None
    """The inputs that its signature does not show, in their order. It gets them all by name."""
    endings: Mapping[str, str] | None = None
    """By output, how that is made: see `Returned`."""
    precisions: Mapping[str, str] | None = None
    """By output, the coarsest number format on the path to it, if it computes outside torch."""
    intermediates: Collection[str] = ()
    """Raw outputs that only `compare` reads, and only if both models have them."""
    groups: Any = None
    """A method from a batch to its rows, in groups that need no padding. While layers are read,
    each group runs alone."""

    def adapt(self, model: Any, domain: Domain, sample: Tensor) -> Any:
        """As an `Adapter` does, and before any of those."""
        return model

    def compared(self, model: Any, original: Any) -> Any:
        """The adapted model as `compare` runs it against `original`, which may be itself."""
        return model
