"""Show the criteria the training data, in one streaming pass."""

import copy
from collections.abc import Callable

from dxkit.protocols.criterion import Criterion
from dxkit.runner.coverage import Coverage, can_be_saved
from dxkit.runner.panel import Panel
from dxkit.runner.seeds import Seeds, batches


def fit_key(spec: str, criterion: Criterion) -> str:
    return getattr(criterion, "fit_key", spec) if can_be_saved(criterion) else spec


def fit(
    coverage: Coverage, panel: Panel, train: Seeds, size: int, advance: Callable[[int], object]
) -> None:
    """Of criteria that share a key, one is fitted, and the rest load its state."""
    fitting = [entry for entry in coverage.each() if hasattr(entry[2], "fit")]
    leaders = {(model, fit_key(spec, one)): (spec, one) for model, spec, one in reversed(fitting)}
    specs = {spec for spec, _ in leaders.values()}
    for indices in batches(train.count, size):
        evaluation = panel.observe(train.read(indices)[1], specs)
        train.require_finite(evaluation.outputs, indices)
        for (model, _), (spec, criterion) in leaders.items():
            activations = evaluation.activations[model][spec]
            criterion.fit(activations, activations.predicted)
        advance(len(indices))
    for model, spec, criterion in fitting:
        if (leader := leaders[model, fit_key(spec, criterion)][1]) is not criterion:
            criterion.load_state_dict(copy.deepcopy(leader.state_dict()))
