"""All that a run is made of, as objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dxkit.protocols.constraint import Constraint
from dxkit.protocols.criterion import Criterion
from dxkit.protocols.inputs import Inputs
from dxkit.protocols.mutator import Mutator
from dxkit.protocols.objective import Objective
from dxkit.protocols.oracle import Oracle
from dxkit.protocols.strategy import Strategy
from dxkit.runner.coverage import Coverage
from dxkit.runner.models import ModelSet
from dxkit.runner.seeds import Seeds


@dataclass(frozen=True)
class Plan:
    model_set: ModelSet
    seeds: Seeds
    constraints: Mapping[str, Constraint]
    mutators: Mapping[str, Mutator]
    oracle: Oracle
    objectives: Sequence[Objective]
    criteria: Mapping[str, Criterion]
    fitted: Coverage
    keep_coverage: bool
    strategy: Strategy
    steps: int
    time: float | None
    until_coverage: float | None
    seed: int
    batch_size: int
    referee: ModelSet | None
    training: Inputs | None
