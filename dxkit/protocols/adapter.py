from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from torch import Tensor

from dxkit.protocols.domain import Domain

if TYPE_CHECKING:
    from dxkit.model.model import Model


class Adapter(Protocol):
    """How is a model of another library called? Every installed adapter is asked, in turn."""

    def function(self, given: object) -> Callable[[Tensor], Any] | None:
        """For an object that cannot be called: a function from a batch to its outputs, or None."""

    def adapt(self, model: "Model", domain: Domain, sample: Tensor) -> "Model":
        """The model with the options or inputs that it needs for seeds like `sample`; or itself."""


class ConvertsOutputs(Protocol):
    """Puts what a library's models return in a form that an oracle reads."""

    def convert(self, returned: Any, model: "Model", batch: Tensor) -> Mapping[str, Tensor] | None:
        """Tensors by name, each with a row for each input of `batch`; or None, to leave it.

        It is asked about a plain tensor only if the model has an `output_layout`.
        """


OPTIONAL = (ConvertsOutputs,)
