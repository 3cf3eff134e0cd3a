from collections.abc import Callable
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
