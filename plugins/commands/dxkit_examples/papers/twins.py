"""DeepXplore's near twins: how long it takes to split LeNet-1 from a slightly different one."""

import copy
from collections.abc import Iterator
from itertools import islice, pairwise
from statistics import mean
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from dxkit_examples.papers.lab import Digits, Lab, searched
from dxkit_examples.papers.results import REPORTED, Claim, Plot, Result
from dxkit_zoo import untrained

# For each kind of difference: its amount → the paper's steps.
PAPER = {
    "training samples": {100: 616, 1000: 504, 10000: 257},
    "filters": {1: 70, 2: 54, 3: 33, 4: 19},
    "epochs": {5: 454, 10: 434, 20: 349, 40: 210},
}
BATCH_SIZE = 128


def near_twins(lab: Lab) -> Result:
    digits, epochs = lab.training[: lab.size(30000, 400)], lab.size(5, 2)
    longest = lab.size(max(PAPER["epochs"]), min(PAPER["epochs"]))
    ages = list(islice(_training(digits), epochs + longest))
    control = ages[epochs - 1]

    def twin(kind: str, amount: int) -> nn.Module:
        if kind == "epochs":
            return ages[epochs - 1 + amount]
        changed = (
            _training(digits, fewer=amount) if kind != "filters" else _training(digits, amount)
        )
        return next(islice(changed, epochs - 1, None))

    head = ["the twins differ by", "paper", "the paper's algorithm", "dxkit's default search"]
    steps, *cells = _split(lab, control, copy.deepcopy(control))
    table, plots = [head, ["nothing", "none", *cells]], []
    claims = [Claim("Identical models are never split", "none in 1,000", cells[0], steps is None)]
    for kind, theirs in PAPER.items():
        amounts, ours = list(theirs)[: lab.size(None, 1)], list[float | None]()
        for amount in amounts:
            steps, *cells = _split(lab, control, twin(kind, amount))
            ours.append(steps)
            table.append([f"{kind}: {amount:,}", str(theirs[amount]), *cells])
        known = [steps for steps in ours if steps is not None]
        claims.append(
            Claim(
                f"The more {kind} twins differ by, the fewer steps split them",
                ", ".join(map(str, theirs.values())),
                ", ".join("none" if steps is None else f"{steps:.0f}" for steps in ours),
                len(known) == len(ours) and all(one > other for one, other in pairwise(known)),
            )
        )
        series: Any = {REPORTED: [theirs[one] for one in amounts], "its algorithm, rerun": ours}
        xs = [f"{amount:,}" for amount in amounts]
        plots.append(Plot(kind.capitalize(), "difference", "steps", xs, series))
    return Result(claims, [table], plots)


def _training(digits: Digits, filters: int = 0, fewer: int = 0) -> Iterator[nn.Module]:
    """The network after each epoch. Twins share the digits' order and, if they can, a start."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = untrained("lenet1", extra_filters=filters)
    inputs, labels = digits.tensor(), torch.tensor(digits.labels).long()
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    generator = torch.Generator().manual_seed(0)
    while True:
        for rows in torch.randperm(len(inputs), generator=generator).split(BATCH_SIZE):
            rows = rows[rows >= fewer]
            optimiser.zero_grad()
            outputs = network(inputs[rows].to(memory_format=torch.channels_last))
            functional.cross_entropy(outputs, labels[rows]).backward()
            optimiser.step()
        yield copy.deepcopy(network).eval().requires_grad_(False)


def _split(lab: Lab, control: nn.Module, twin: nn.Module) -> tuple[float | None, str, str]:
    """The paper's algorithm's mean steps, over the seeds that it splits; and both in words."""
    models, means, cells = {"control": control, "twin": twin}, [], []
    settings = {"limit": lab.size(100, 4), "steps": lab.size(1000, 10)}
    for preset in ("deepxplore", None):
        run = lab.search(lab.mnist, models=models, preset=preset, **settings)
        means.append(mean(finding.steps for finding in run) if len(run) else None)
        seeds = f"{len(run)} of {searched(run.summary())} seeds"
        cells.append(f"{means[-1]:.0f} ({seeds})" if len(run) else f"none in {settings['steps']:,}")
    return means[0], cells[0], cells[1]
