from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from dxkit.protocols.case import Case, Outputs
from dxkit.protocols.shared import Prepares


class Fault(NamedTuple):
    """A kind of wrong behaviour. Findings that show the same one are counted together."""

    model: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.model}: {self.before} -> {self.after}" if self.model else self.after


class Oracle(Protocol):
    """Is this a fault? A seed on which it already fires is set apart, not searched."""

    def judge(self, outputs: Outputs, case: Case) -> Tensor:
        """`[inputs]`, true where the outputs show a fault."""


class MeasuresDistance(Protocol):
    """Can steer a search toward its faults."""

    def distance(self, outputs: Outputs, case: Case) -> Tensor:
        """`[inputs]` or `[inputs, routes]`: differentiable, and negative until the fault.

        Each route is one way to get there; `-inf` closes it for that row. `[inputs, groups,
        routes]` also says which are alike, such as those of one model.
        """


class RoutesByModel(Protocol):
    """Lets a search follow one model at a time."""

    @property
    def routes_by_model(self) -> bool:
        """True if each group of routes is one model's, and that model can get there alone."""


class HasBoundary(Protocol):
    """Has a row that gets past the boundary with no fault led back to it."""

    def boundary(self, outputs: Outputs, case: Case) -> Tensor:
        """`[inputs]`: negative while the models together give the seed's answer.

        It is positive past that.
        """


class WantsConfidence(Protocol):
    """Has near-identical models pulled apart, since at their boundary neither is sure."""

    @property
    def wants_confidence(self) -> bool:
        """True if two models must each be sure of their answers."""

    def log_odds(self, outputs: Outputs) -> Tensor:
        """`[inputs, models, answers]`, differentiable: how sure each model is of each answer.

        `distance` has the same shape, and closes the route to the seed's own answer.
        """


class NamesFaults(Protocol):
    """Has findings counted by the fault that they show."""

    def faults(self, outputs: Outputs, case: Case) -> list[list[Fault]]:
        """What each row shows, asked of rows that fire."""


class NamesRoutes(Protocol):
    """Lets a search aim at a given fault, such as one not yet found."""

    def route_faults(self, case: Case) -> list[list[Fault]]:
        """For each row, where each of its routes leads."""


class JudgesAgreement(Protocol):
    """Tells `--referee` what agreeing is. Without it, `answers` must be equal."""

    def agree(self, outputs: Outputs) -> Tensor:
        """`[inputs]`: whether two models give the same answer."""


class NamesAnswers(Protocol):
    """Has outputs shown in words, rather than as numbers."""

    def answers(self, output: Tensor, model: str) -> list[str]:
        """That model's `[inputs, values]`, as people say them."""


class MarksAnswers(Protocol):
    """Has answers drawn on the input, by a domain that `DrawsMarks`."""

    def marks(self, output: Tensor, model: str) -> list[Any]:
        """For each input, what to draw, as small JSON values. They are stored with the finding."""


class ChoosesSeeds(Protocol):
    """Spends no steps on seeds that it has nothing to say of."""

    def applies(self, case: Case) -> Tensor:
        """`[inputs]`, false for seeds that are not worth searching."""


class HasCompanions(Protocol):
    """Judges an input together with others made from it."""

    def companions(self, inputs: Tensor) -> Mapping[str, Tensor]:
        """Further batches, by name, to run and store beside the inputs.

        They are made from them differentiably. Their outputs come under `"MODEL on NAME"`.
        """


class FreezesColumns(Protocol):
    """Keeps the search off some of a table's columns."""

    @property
    def frozen_columns(self) -> Collection[str]:
        """The names of those that must be left alone."""


class HasCaveat(Protocol):
    """Adds a note to the summary and the report."""

    @property
    def caveat(self) -> str:
        """A sentence on how to read its findings."""


class AllowsNonFinite(Protocol):
    """Is shown NaN and infinite outputs, which are otherwise refused."""

    @property
    def allows_non_finite(self) -> bool:
        """True if those are what it looks for."""


OPTIONAL = (
    Prepares,
    MeasuresDistance,
    RoutesByModel,
    HasBoundary,
    WantsConfidence,
    NamesFaults,
    NamesRoutes,
    JudgesAgreement,
    NamesAnswers,
    MarksAnswers,
    ChoosesSeeds,
    HasCompanions,
    FreezesColumns,
    HasCaveat,
    AllowsNonFinite,
)
