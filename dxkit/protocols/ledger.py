"""Where the runner reports to. The store implements it, so that the runner does no I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from dxkit.protocols.constraint import Recipe
from dxkit.protocols.oracle import Fault

CoverageValues = dict[str, dict[str, float]]
"""Model → criterion's spec → value."""


class Standing(IntEnum):
    """What screening made of a seed. The numbers are stored."""

    SEARCHABLE = 0
    ALREADY_AT_FAULT = 1
    OUT_OF_SCOPE = 2


@dataclass(frozen=True)
class StoredFinding:
    """`outputs` and `seed_outputs` are every model's, end to end, as little-endian float32."""

    pass_number: int
    seed_index: int
    seed_name: str
    constraint: str
    steps: int
    seed: bytes
    input: bytes
    recipe: Recipe
    faults: Sequence[Fault]
    seed_answers: Mapping[str, str]
    answers: Mapping[str, str]
    seed_outputs: bytes
    outputs: bytes


@dataclass
class Tally:
    """A run's totals. `steps` and `model_calls` are summed over inputs."""

    steps: int = 0
    model_calls: int = 0
    seconds: float = 0.0
    pass_number: int = 0


class Ledger(Protocol):
    def screened(self, index: int, stored: bytes, standing: Standing) -> None:
        """A seed was seen for the first time. Seeds come in order."""

    def closed(self, pass_number: int, index: int, finding: StoredFinding | None) -> None:
        """A seed is done for this pass. The mark and the finding must be kept together."""

    def checkpoint(self, totals: Callable[[], tuple[Tally, CoverageValues, CoverageValues]]) -> None:
        """A good moment to commit. `totals` gives the tally, the seeds' coverage and the run's."""
