"""DeepXplore's two uses of findings: retraining, and tracing polluted training data."""

from statistics import mean
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import dxkit_repair
from dxkit_examples.papers.lab import Digits, Lab
from dxkit_examples.papers.results import Claim, Plot, Result
from dxkit_repair import train_network
from dxkit_zoo import untrained

ARMS = {
    "before": "before",
    "findings": "findings",
    "fgsm": "FGSM inputs",
    "random": "random inputs",
    "none": "no extra inputs",
}
# The true class, the label that some of it gets, and that share. The first is the paper's.
POLLUTIONS = ((9, 1, 0.3), (3, 8, 0.05))
SSIM_RECALL = 0.956


def retraining(lab: Lab) -> Result:
    """Findings come from training digits, and get the models' majority vote as their label."""
    training, test = lab.training[: lab.size(None, 100)], lab.test[: lab.size(None, 100)]
    models = lab.mnist.models
    run = lab.search(
        lab.mnist, seeds=training.images, preset="deepxplore", limit=lab.size(2000, 24)
    )
    outcomes = dxkit_repair.retrain(
        run,
        models,
        train=training.images,
        train_labels=training.labels,
        test=test.images,
        test_labels=test.labels,
        vote="finding",
        search_limit=lab.size(500, 4),
        out=run.path,
        device=lab.device,
    ).outcomes
    table = [["trained further with", "extra inputs", *models]]
    for arm, title in ARMS.items():
        right = (f"{share:.2%}" for share in outcomes[arm].accuracy.values())
        table.append([title, f"{outcomes[arm].extra_inputs:,}", *right])
    before = outcomes["before"].accuracy
    gains = {
        title: [100 * (share - before[name]) for name, share in outcomes[arm].accuracy.items()]
        for arm, title in list(ARMS.items())[1:]
    }
    own, *others = (mean(points) for points in gains.values())
    beside = ", ".join(f"{name} {mean(points):+.2f}" for name, points in list(gains.items())[1:])
    claims = [
        Claim("Retraining on findings adds accuracy", "up to 3%", f"{own:+.2f} points", own > 0),
        Claim("It adds more than other inputs do", "yes", beside, own > max(others)),
    ]
    series: dict[str, list[float | None]] = {
        title: [100 * (1 - share) for share in outcomes[arm].accuracy.values()]
        for arm, title in ARMS.items()
    }
    plot = Plot("Test digits wrong after retraining", "", "%", list(models), series, bars=True)
    return Result(claims, [table], [plot])


def pollution(lab: Lab) -> Result:
    table = [["polluted", "findings", "ranked by", "first in the ranking", "recall", "precision"]]
    figures = []
    for old, new, share in POLLUTIONS[: lab.size(None, 1)]:
        own, labels = np.flatnonzero(lab.training.labels == old), lab.training.labels.copy()
        polluted = np.random.default_rng(0).choice(own, round(share * len(own)), replace=False)
        labels[polluted] = new
        wrong = _trained(Digits(lab.training.images, labels))
        models = {"clean": lab.mnist.models["lenet5"], "polluted": wrong}
        seeds = lab.test.images[lab.test.labels == old][: lab.size(None, 30)]
        oracle = f"label:from={old},to={new}"
        run = lab.search(
            lab.mnist, models=models, seeds=seeds, oracle=oracle, constraints="linf:eps=32"
        )
        for title, how in (
            ("SSIM to the findings", {"method": "ssim"}),
            ("both models' logits", {}),
            ("the polluted model's logits", {"logits_of": "polluted"}),
        ):
            settings: Any = {"train": lab.training.images, "train_labels": labels, **how}
            done = dxkit_repair.trace(run, models, from_=old, to=new, device=lab.device, **settings)
            right = np.isin([one.index for one in done.samples], polluted)
            # Recall alone would pass a cut that takes every sample.
            first, hits = right[: len(polluted)].mean(), right[: done.suspects].sum()
            figures.append((first, hits / len(polluted), hits / max(done.suspects, 1)))
            words = f"{share:.0%} of {old}s labelled {new}", f"{len(run):,}", title
            table.append([*words, *(f"{one:.1%}" for one in figures[-1])])
    claim = Claim(
        "SSIM to the findings traces 9s that were labelled 1 (held if within 2 points)",
        f"{SSIM_RECALL:.1%} found",
        f"{figures[0][0]:.1%} found, among as many suspects as there are wrong labels",
        bool(figures[0][0] >= SSIM_RECALL - 0.02),
    )
    return Result([claim], [table])


def _trained(digits: Digits) -> nn.Module:
    inputs, labels = digits.tensor(), torch.tensor(digits.labels).long()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(7)
        network = untrained("lenet5")

        def loss(rows: torch.Tensor) -> torch.Tensor:
            batch = inputs[rows].to(memory_format=torch.channels_last)
            return functional.cross_entropy(network(batch), labels[rows])

        # So few digits need more steps than whole batches of them would give.
        size = min(128, len(labels) // 50)
        train_network(
            network, loss, torch.arange(len(labels)), epochs=3, batch_size=size, rate=4e-3
        )
    return network.requires_grad_(False)
