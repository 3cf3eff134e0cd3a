"""DeepXplore's experiments on neuron coverage: against lines, between classes, over thresholds."""

from collections.abc import Mapping
from statistics import mean
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import dxkit
from dxkit import tools
from dxkit_examples.papers.lab import Lab, Subject
from dxkit_examples.papers.lines import line_coverage
from dxkit_examples.papers.results import REPORTED, Claim, Plot, Result, span

# Each model's neurons, and the share that ten inputs cover.
TEN_INPUTS = {
    "MNIST": ((52, 0.327), (148, 0.331), (268, 0.257)),
    "ImageNet": ((14888, 0.015), (16168, 0.011), (94059, 0.003)),
    "Driving": ((1560, 0.025), (1560, 0.031), (844, 0.039)),
    "PDF": ((402, 0.198), (602, 0.173), (802, 0.173)),
    "Drebin": ((402, 0.168), (102, 0.1), (212, 0.286)),
}
THRESHOLDS = (0, 0.25, 0.5, 0.75)
# FGSM's step: this share of an image's range, or of a column's deviation; a whole flag for apps.
FGSM_STEP = 0.1


def ten_inputs(lab: Lab) -> Result:
    table = [["model", "neurons", "the paper's", "NC", "the paper's", "lines", "lines, one input"]]
    shares, lines, lone, theirs = list[float](), list[float](), list[float](), list[float]()
    for subject in lab.subjects():
        exam = _examined(lab, subject)
        draws = [_drawn(exam, 10, seed) for seed in range(lab.size(5, 1))]
        pairs = zip(exam.models.items(), TEN_INPUTS[subject.title], strict=True)
        for (name, seen), (neurons, share) in pairs:
            covered = torch.stack([(scaled(seen, inputs) > 0.75).any(0) for inputs in draws])
            shares.append(float(covered.double().mean()))
            lines.append(line_coverage(seen.model, draws[0]))
            lone.append(line_coverage(seen.model, draws[0][:1]))
            theirs.append(share)
            counts = (f"{count:,}" for count in (covered.shape[1], neurons))
            figures = (f"{value:.1%}" for value in (shares[-1], share, lines[-1], lone[-1]))
            table.append([name, *counts, *figures])
    whole = sum(share == 1 for share in lines)
    claims = [
        Claim(
            "Ten inputs cover under half of the neurons at t=0.75",
            span(theirs, ".1%"),
            span(shares, ".1%"),
            max(shares) < 0.5,
        ),
        Claim(
            "They cover every line of the models' code",
            "100%",
            f"100% in {whole} of {len(lines)} models; at least {min(lines):.0%}",
            min(lines) == 1,
        ),
    ]
    series: Any = {REPORTED: theirs, "neurons": shares, "lines": lines}
    series = {name: [100 * value for value in values] for name, values in series.items()}
    names = [row[0] for row in table[1:]]
    return Result(claims, [table], [Plot("Covered by ten inputs", "", "%", names, series, True)])


def overlap(lab: Lab) -> Result:
    """Over all pairs of some test digits."""
    digits = lab.test[: lab.size(1000, 100)]
    values = scaled(_examined(lab, lab.mnist).models["lenet5"], digits.tensor())
    labels = torch.tensor(digits.labels)
    same, others = labels[:, None] == labels, ~torch.eye(len(labels), dtype=torch.bool)
    table = [["t", "active, of 268", "shared within a class", "shared between classes"]]
    figures = {}
    for threshold in THRESHOLDS:
        active = (values > threshold).float()
        shared = active @ active.T
        figures[threshold] = float(shared[same & others].mean()), float(shared[~same].mean())
        cells = (active.sum(1).mean(), *figures[threshold])
        table.append([str(threshold), *(f"{cell:.1f}" for cell in cells)])
    claim = Claim(
        "Digits of one class share more of LeNet-5's active neurons",
        "74.2 against 45.9",
        "{:.1f} against {:.1f} at t=0.25".format(*figures[0.25]),
        all(within > between for within, between in figures.values()),
    )
    return Result([claim], [table])


def thresholds(lab: Lab) -> Result:
    """As many findings, FGSM inputs and real inputs; the mean coverage of the three models."""
    table = [["domain", "t", "inputs", "findings", "FGSM", "random"]]
    plots, wins = [], {"FGSM": 0, "random": 0}
    for subject in lab.subjects(photos=False):
        exam, steps = _examined(lab, subject), lab.size(THRESHOLDS, THRESHOLDS[1::2])
        series: dict[str, list[float | None]] = {"findings": [], "FGSM": [], "random": []}
        for threshold in steps:
            found = _findings(lab, subject, threshold)
            real = _drawn(exam, len(found) or 1, 0)
            made = {"findings": found, "FGSM": _fgsm(exam, subject, real), "random": real}
            shares = {name: _covered(exam.models, one, threshold) for name, one in made.items()}
            for name, share in shares.items():
                series[name].append(100 * share)
            wins = {name: won + (shares["findings"] > shares[name]) for name, won in wins.items()}
            cells = (f"{share:.1%}" for share in shares.values())
            table.append([subject.title, str(threshold), str(len(found)), *cells])
        plots.append(Plot(subject.title, "t", "NC, %", list(map(str, steps)), series))
    claims = [
        Claim(
            f"Findings cover more neurons than as many {name} inputs",
            "at every threshold",
            f"in {won} of {len(table) - 1} cases",
            won == len(table) - 1,
        )
        for name, won in wins.items()
    ]
    return Result(claims, [table], plots)


def scaled(seen: tools.Examined, inputs: Tensor) -> Tensor:
    """`[inputs, neurons]`, as the paper counts and scales them."""
    reduce, rows = tools.make("criterion", "nc").reduce, []
    for some in inputs.split(32):
        maps = seen.read(some, [layer.name for layer in seen.layers])
        layers = (maps[one.name].view(len(some), one.channels, -1) for one in seen.layers)
        rows.append(torch.cat(list(map(reduce, layers)), 1))
    return torch.cat(rows)


def _examined(lab: Lab, subject: Subject) -> tools.Examination:
    settings: Any = {"domain": subject.domain, "limit": 2000, "device": lab.device}
    return tools.examine(subject.models, subject.seeds, **settings)


def _drawn(exam: tools.Examination, count: int, seed: int) -> Tensor:
    order = torch.randperm(exam.count, generator=torch.Generator().manual_seed(seed))
    return exam.seeds(order[:count].tolist())


def _findings(lab: Lab, subject: Subject, threshold: float) -> Tensor:
    """Spread evenly through the run, since neighbouring seeds may be alike."""
    settings = {"limit": lab.size(1000, 16), "steps": lab.size(20, 5)}
    run = lab.search(subject, preset=subject.preset(t=threshold), **settings)
    count = min(len(run), 100)
    records = [run[place * len(run) // count].input for place in range(count)]
    return run.domain.to_tensor(records) if records else torch.empty(0)


def _fgsm(exam: tools.Examination, subject: Subject, real: Tensor) -> Tensor:
    """Against the models in turn, and with no regard for the domain's rules."""
    models: list[dxkit.Model] = list(subject.models.values())
    inputs, loss = real.clone().requires_grad_(), torch.zeros(())
    for turn, model in enumerate(models[: len(real)]):
        outputs = model(inputs[turn :: len(models)])
        if outputs.shape[1] == 1:  # An angle is turned toward the other side.
            loss = loss - outputs.abs().sum()
        else:
            loss = loss + functional.cross_entropy(outputs, outputs.argmax(1), reduction="sum")
    way = torch.autograd.grad(loss, inputs)[0].sign()
    if subject.title == "Drebin":
        return (real + way).clamp(0, 1)
    step = FGSM_STEP * (1 if real.ndim == 4 else real.std(0, correction=0))
    return exam.setup.domain.snap(real + step * way)


def _covered(models: Mapping[str, tools.Examined], inputs: Tensor, threshold: float) -> float:
    if not len(inputs):
        return 0
    covered = ((scaled(seen, inputs) > threshold).any(0) for seen in models.values())
    return mean(float(flags.double().mean()) for flags in covered)
