"""Every model's own copy of every criterion."""

import copy
from collections.abc import Iterable, Iterator, Mapping

from torch import Tensor

from dxkit.protocols.case import Evaluation
from dxkit.protocols.criterion import Criterion
from dxkit.protocols.ledger import CoverageValues

CoverageState = dict[tuple[str, str], dict[str, Tensor]]


class Coverage:
    def __init__(self, models: Iterable[str], criteria: Mapping[str, Criterion]) -> None:
        self.criteria = {model: copy.deepcopy(dict(criteria)) for model in models}

    def update(self, evaluation: Evaluation) -> None:
        for model, spec, criterion in self._each():
            criterion.update(evaluation.activations[model][spec])

    def values(self) -> CoverageValues:
        return {
            model: {spec: float(criterion.compute()) for spec, criterion in criteria.items()}
            for model, criteria in self.criteria.items()
        }

    def reaches(self, share: float) -> bool:
        """Whether every criterion that is a fraction stands at `share`, in every model."""
        # A criterion that averages in float32 must not fall short by its rounding.
        return all(one.compute() >= share - 1e-7 for *_, one in self._each() if is_fraction(one))

    def state(self) -> CoverageState | None:
        """`None` unless every criterion can be saved."""
        state = {}
        for model, spec, criterion in self._each():
            if not (hasattr(criterion, "state_dict") and hasattr(criterion, "load_state_dict")):
                return None
            state[model, spec] = criterion.state_dict()
        return state

    def restore(self, state: CoverageState) -> None:
        for model, spec, criterion in self._each():
            criterion.load_state_dict(state[model, spec])  # type: ignore[attr-defined]

    def _each(self) -> Iterator[tuple[str, str, Criterion]]:
        for model, criteria in self.criteria.items():
            for spec, criterion in criteria.items():
                yield model, spec, criterion


def unit_of(criterion: Criterion) -> str:
    return getattr(criterion, "unit", "fraction")


def is_fraction(criterion: Criterion) -> bool:
    return unit_of(criterion) == "fraction"
