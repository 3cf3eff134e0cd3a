"""Optional protocols that serve several kinds of component."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from dxkit.protocols.setup import Setup


class Prepares(Protocol):
    """Sees the run before it starts, and can refuse it."""

    def prepare(self, setup: "Setup") -> None:
        """Called once, before the search."""


class HasDefaults(Protocol):
    """Spares users the settings that go with it."""

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Arguments of `dxkit.run`, such as `constraints` and `oracle`.

        A strategy's are laid over the domain's.
        """


class WorksOnAnyDevice(Protocol):
    """Lets inputs and gradients stay on the models' device."""

    @property
    def any_device(self) -> bool:
        """True if it takes inputs that are not on the CPU.

        For a domain, that is in `snap`. For a constraint, `start`, `step`, `inputs` and `recipes`
        work on the seeds' device. For an objective, `evaluation.inputs` may be on another device
        than the rest.
        """


class UsesMutators(Protocol):
    """Gives `--mutator` an effect."""

    @property
    def uses_mutators(self) -> bool:
        """True for a constraint that is made of the run's mutators.

        Also for a strategy that applies them under any constraint.
        """


class UsesTraining(Protocol):
    """Is given the inputs of `--train`."""

    @property
    def uses_training(self) -> bool:
        """True if it needs `setup.training`."""
