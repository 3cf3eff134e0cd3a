"""Drive the gap between two models as wide as the budget allows."""

import torch
from torch import Tensor

from dxkit.protocols import Ascent, Case, Evaluation, Recipe, Search, Setup
from dxkit_compare.gap import Gap

# A gap below this is rounding, whose gradient leads nowhere.
ROUNDING = 3e-6
# An aim is kept for this many steps that bring no wider gap.
PATIENCE = 4


class Widest:
    """A strategy that spends all of a seed's steps, and then submits the best input that it met.

    It climbs the gap's gradient. Where there is none, as with a black box, it drives the outputs
    far in some direction, drawn at random: faults such as clipping show only at the extremes.

    `gap` is the widest that any input within the constraint gave, and `inputs` holds that one.
    """

    def __init__(self) -> None:
        self.gap = 0.0
        self.inputs: Tensor | None = None

    def prepare(self, setup: Setup) -> None:
        assert isinstance(setup.oracle, Gap)
        self._oracle = setup.oracle
        self._steering = [name for name in setup.sample.outputs if name in setup.differentiable]

    def run(self, search: Search) -> None:
        while search.running and (case := search.take(search.batch_size)):
            widest, inputs, recipes = self._climb(search, case)
            if widest.max() > self.gap:
                self.gap, self.inputs = widest.max().item(), inputs[widest.argmax()][None]
            search.finish(case[~search.submit(inputs, case, recipes)])

    def _climb(self, search: Search, case: Case) -> tuple[Tensor, Tensor, list[Recipe]]:
        constraint, state = search.constraint, search.constraint.start(case.seeds)
        widest, best, kept = (
            torch.zeros(len(case)),
            case.seeds.clone(),
            [Recipe()] * len(case),
        )
        aims = torch.randn(next(iter(case.outputs.values())).shape, generator=search.generator)
        idle = torch.zeros(len(case))
        for step in range(search.steps + 1):
            seen = search.evaluate(constraint.inputs(state), case, gradient=True)
            gaps, inputs = self._oracle.widest(seen.outputs), seen.inputs.detach()
            recipes = (
                constraint.recipes(state) if hasattr(constraint, "recipes") else [{}] * len(case)
            )
            better = (gaps > widest) & constraint.contains(case.seeds, inputs, recipes)
            widest[better], best[better] = gaps.detach()[better], inputs[better]
            kept = [new if up else old for old, new, up in zip(kept, recipes, better, strict=True)]
            if step == search.steps or not search.running:
                break
            idle = (idle + 1) * ~better
            fresh = torch.randn(aims.shape, generator=search.generator)
            aims = torch.where((idle % PATIENCE == PATIENCE - 1)[:, None], fresh, aims)
            way = self._way(seen, gaps, aims, search.generator)
            taken = search.spent(case)
            state = constraint.step(state, Ascent(way, taken, search.steps, None, search.generator))
            search.spend(case)
        return widest, best, kept

    def _way(
        self, seen: Evaluation, gaps: Tensor, aims: Tensor, generator: torch.Generator
    ) -> Tensor:
        rows = torch.zeros_like(seen.inputs).flatten(1)
        if self._steering:
            aimed = (seen.outputs[self._steering[0]] * aims).sum(1)
            score = torch.where((gaps > ROUNDING) & (len(self._steering) == 2), gaps, aimed)
            (gradient,) = torch.autograd.grad(score.sum(), seen.inputs, materialize_grads=True)
            rows = gradient.flatten(1).nan_to_num(0, 0, 0)
        noise = torch.randn(rows.shape, generator=generator)
        rows = torch.where(rows.any(1, keepdim=True), rows, noise).double()
        return (rows / rows.square().mean(1, keepdim=True).sqrt()).float().view(seen.inputs.shape)
