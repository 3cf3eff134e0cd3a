"""All that a run is made of, as objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`strategies` has one for each constraint, by the constraint's spec."""

    model_set: ModelSet
    seeds: Seeds
    constraints: Mapping[str, Constraint]
    strategies: Mapping[str, Strategy]
    mutators: Mapping[str, Mutator] = field(default_factory=dict)
    oracle: Oracle
    objectives: Sequence[Objective] = ()
    criteria: Mapping[str, Criterion] = field(default_factory=dict)
    fitted: Coverage = field(default_factory=lambda: Coverage({}))
    keep_coverage: bool = False
    steps: int
    time: float | None = None
    until_coverage: float | None = None
    seed: int = 0
    batch_size: int
    referee: ModelSet | None = None
    training: Inputs | None = None
