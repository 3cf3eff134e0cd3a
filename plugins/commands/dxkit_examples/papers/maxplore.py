"""MaXplore's three questions, on LeNet-1. Its neuron is one element of a feature map."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

import dxkit
from dxkit import tools
from dxkit_examples.papers.lab import Lab, as_tensor
from dxkit_examples.papers.results import Claim, Plot, Result

FIRST, SECOND = LAYERS = ("relu1", "relu2")
# The paper does not limit the change, so its claims are judged under the first.
LIMITS = {"no limit": "linf:eps=255", "within 32 levels": "linf:eps=32"}


class Maxima:
    """Each element's greatest value over the training digits."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.training = lab, lab.training[: lab.size(6000, 200)]
        self.seeds = lab.test.images[: lab.size(300, 12)]
        self.alone = {"lenet1": lab.mnist.models["lenet1"]}
        self._seen = tools.examine(self.alone, self.seeds, device=lab.device).models["lenet1"]
        self._filters = {layer.name: layer.channels for layer in self._seen.layers}
        known = self._seen.read(self.training.tensor(), LAYERS)
        self._high = {name: values.amax(0) for name, values in known.items()}

    def search(self, preset: str, limit: str, **settings: Any) -> list[dxkit.Finding]:
        """All that it stores."""
        own = {"seeds": self.seeds, "preset": preset, "constraints": limit}
        train = None if preset.startswith("deepxplore") else self.training.images
        run = self.lab.search(self.lab.mnist, train=train, **own | settings)
        return [*run, *run.kept]

    def passed(self, records: Any) -> dict[str, Tensor]:
        """Layer → `[inputs, elements]`: true above the maximum, by more than rounding."""
        if not len(records):
            return {name: torch.zeros(0, len(high)).bool() for name, high in self._high.items()}
        values = self._seen.read(as_tensor(np.stack(records)), LAYERS)
        return {name: values[name] > high + 1e-4 for name, high in self._high.items()}

    def by_filter(self, records: Any) -> np.ndarray:
        """Layer-SNAC, for each of the 16 filters."""
        covered = {name: flags.any(0).double() for name, flags in self.passed(records).items()}
        shares = [one.view(self._filters[name], -1).mean(1) for name, one in covered.items()]
        return torch.cat(shares).numpy()


def one_maxplore(lab: Lab) -> Result:
    maxima, figures = Maxima(lab), []
    head = ["elements newly past their maximum", "inputs", "that raise the next layer's SNAC"]
    table = [["change", *head]]
    for title, limit in LIMITS.items():
        kept = maxima.search(f"one-maxplore:layers={FIRST}", limit, models=maxima.alone)
        before, after = maxima.passed(maxima.seeds), maxima.passed([one.input for one in kept])
        new = {name: after[name] & ~before[name].any(0) for name in LAYERS}
        past, later = (
            int(new[FIRST].any(0).sum()),
            int(new[SECOND].any(1).sum()) / max(len(kept), 1),
        )
        figures.append((past, later))
        table.append(
            [title, f"{past:,} of {new[FIRST].shape[1]:,}", f"{len(kept):,}", f"{later:.0%}"]
        )
    past, later = figures[0]
    claims = [
        Claim("Ascent takes first-layer elements past their maximum", "244", f"{past:,}", past > 0),
        Claim("Such inputs raise SNAC in a later layer", "over 93%", f"{later:.0%}", later > 0.93),
    ]
    return Result(claims, [table])


def topk_maxplore(lab: Lab) -> Result:
    maxima = Maxima(lab)
    shares, table, plots = _race(maxima, ("one-maxplore", "topk-maxplore"), models=maxima.alone)
    one, topk = (values.mean() for values in shares)
    measured = f"{topk:.1%} against {one:.1%}"
    claim = Claim("Topk-MaXplore reaches more SNAC than One", "more", measured, bool(topk > one))
    return Result([claim], [table], plots)


def multi_topk_maxplore(lab: Lab) -> Result:
    presets, steps = ("deepxplore", "multi-topk-maxplore"), lab.size(25, 5)
    (old, new), table, plots = _race(Maxima(lab), presets, steps=steps)
    claims = [
        Claim(claim, "higher", f"{of(new):.1%} against {of(old):.1%}", bool(of(new) > of(old)))
        for claim, of in (
            ("Multi-Topk's mean Layer-SNAC is above DeepXplore's", np.mean),
            ("Its deviation between filters is too", np.std),
        )
    ]
    return Result(claims, [table], plots)


def _race(
    maxima: Maxima, presets: Sequence[str], **settings: Any
) -> tuple[list[np.ndarray], list[list[str]], list[Plot]]:
    """Each preset's Layer-SNAC with no limit, a table, and plots. Means of some random seeds."""
    table = [["change", "preset", "inputs stored", "Layer-SNAC: mean ± deviation"]]
    plots, shares = [], []
    for title, limit in LIMITS.items():
        series: dict[str, list[float | None]] = {}
        for preset in presets:
            seeds = range(maxima.lab.size(3, 1))
            runs = [maxima.search(preset, limit, seed=seed, **settings) for seed in seeds]
            own = np.mean([maxima.by_filter([one.input for one in run]) for run in runs], 0)
            count = f"{np.mean(list(map(len, runs))):,.0f}"
            table.append([title, f"`{preset}`", count, f"{own.mean():.1%} ± {100 * own.std():.1f}"])
            series[preset] = (100 * own).tolist()
            shares.append(own)
        filters = [str(number) for number in range(1, len(own) + 1)]
        plots.append(Plot(title.capitalize(), "filter", "Layer-SNAC, %", filters, series, True))
    seeds_own = maxima.by_filter(maxima.seeds)
    cell = f"{seeds_own.mean():.1%} ± {100 * seeds_own.std():.1f}"
    table.append(["none", "the seeds", str(len(maxima.seeds)), cell])
    return shares[: len(presets)], table, plots
