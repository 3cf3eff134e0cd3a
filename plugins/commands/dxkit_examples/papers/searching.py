"""DeepXplore's experiments on its search: yield, diversity, time to full coverage, and sweeps."""

from statistics import mean

import numpy as np

import dxkit
from dxkit_examples.papers.lab import Lab, searched
from dxkit_examples.papers.results import REPORTED, Claim, Plot, Result, span

PAPER_SEEDS = 2000
DIFFERENCES = {
    "MNIST": (1073, 1968, 827),
    "ImageNet": (1969, 1976, 1996),
    "Driving": (1720, 1866, 1930),
    "PDF": (1103, 789, 1253),
    "Drebin": (2000, 2000, 2000),
}
PHOTOS = 16
SWEEPS = {"s": (0.01, 0.1, 1, 10, 100), "lambda1": (0.5, 1, 2, 3), "lambda2": (0.5, 1, 2, 3)}


def differences(lab: Lab) -> Result:
    """The paper's algorithm with each model in turn as its target, and dxkit's default search."""
    table = [["domain", "target", "paper", "the paper's algorithm", "dxkit's default search"]]
    claims, names = [], []
    series: dict[str, list[float | None]] = {REPORTED: [], "its algorithm, rerun": []}
    for subject in lab.subjects():
        limit = lab.size(PHOTOS if subject.title == "ImageNet" else PAPER_SEEDS, 8)
        settings = {"limit": limit, "steps": lab.size(20, 5)}
        own = lab.search(subject, **settings).summary()
        seeds, shares = max(searched(own), 1), list[float]()
        theirs = [count / PAPER_SEEDS for count in DIFFERENCES[subject.title]]
        for model, share in zip(subject.models, theirs, strict=True):
            found = len(lab.search(subject, preset=subject.preset(target=model), **settings))
            beside = "" if shares else _share(own["findings"], seeds)
            table.append([subject.title, model, f"{share:.0%}", _share(found, seeds), beside])
            shares.append(found / seeds)
            names.append(model)
        series[REPORTED] += [100 * share for share in theirs]
        series["its algorithm, rerun"] += [100 * share for share in shares]
        claim = f"{subject.title}: seeds that give a difference (held if half as many, on average)"
        held = mean(shares) >= mean(theirs) / 2
        claims.append(Claim(claim, span(theirs, ".0%"), span(shares, ".0%"), held))

    limits = [["MNIST, any target", "the paper's algorithm", "as its authors' code has it"]]
    for constraint in (
        "light:max=51",
        lab.mnist.constraint,
        "blackout:size=6,count=1,place=random",
    ):
        limits.append([f"`{constraint}`"])
        for preset in ("deepxplore", "deepxplore:scores=logits,redraw=false"):
            settings = {"limit": lab.size(PAPER_SEEDS, 8), "steps": lab.size(20, 2)}
            run = lab.search(lab.mnist, preset=preset, constraints=constraint, **settings)
            limits[-1].append(_share(len(run), searched(run.summary())))
    title = "Seeds that give a difference"
    return Result(claims, [table, limits], [Plot(title, "", "%", names, series, bars=True)])


def diversity(lab: Lab) -> Result:
    table = [["λ2", "mean L1 distance, in levels", "NC at t=0.25", "findings"]]
    figures = []
    for weight in (0, 1):
        tries = [_diversity(lab, weight, seed) for seed in range(lab.size(3, 1))]
        figures.append(np.mean(tries, 0))
        styles = zip(np.transpose(tries), (",.0f", ".1%", ",.0f"), strict=True)
        table.append([str(weight), *(span(values.tolist(), style) for values, style in styles)])
    claims = [
        Claim(
            f"Raising λ2 from 0 to 1 {effect}",
            paper,
            f"{before:{style}} → {after:{style}}",
            bool(sign * (after - before) > 0),
        )
        for (effect, paper, style, sign), before, after in zip(
            (
                ("moves findings further from their seeds", "237.9 → 283.3", ",.0f", 1),
                ("raises their coverage", "69.4% → 70.6%", ".1%", 1),
                ("lowers their number", "871 → 776", ",.0f", -1),
            ),
            *figures,
            strict=True,
        )
    ]
    return Result(claims, [table])


def full_coverage(lab: Lab) -> Result:
    """One seed at a time, as the paper goes."""
    table = [["neurons", "ended by", "seconds", "seeds", *lab.mnist.models]]
    claims = []
    for title, layers in (("all neurons", "paper"), ("the feature maps", "maps")):
        summary = lab.search(
            lab.mnist,
            preset="deepxplore",
            criteria=f"nc:threshold=0,layers={layers},aim=random",
            until_coverage=1,
            batch_size=1,
            limit=lab.size(PAPER_SEEDS, 2),
            time=lab.size(60, 1),
        ).summary()
        values = [next(iter(one.values())) for one in summary["coverage"].values()]
        seconds, seeds = f"{summary['seconds']:.2g}", f"{summary['screened']:,}"
        table.append([title, summary["ending"], seconds, seeds, *(f"{v:.1%}" for v in values)])
        claim = f"At t=0, {title} of the LeNets are covered (held if within a minute)"
        measured = f"{span(values, '.1%')} in {seconds} s; seeds: {seeds}"
        claims.append(Claim(claim, "100% in about 7 s, from 9 seeds", measured, min(values) == 1))
    return Result(claims, [table])


def sweeps(lab: Lab) -> Result:
    """The time to a difference is that of all the seeds, one at a time, over the findings."""
    table = [["setting", "findings", "seconds to a difference", "steps to a difference"]]
    claims, plots = [], []
    settings = {"batch_size": 1, "limit": lab.size(100, 2), "steps": lab.size(20, 5)}
    for key, values in SWEEPS.items():
        symbol, times = key.replace("lambda", "λ"), list[float | None]()
        for value in (values := lab.size(values, values[-2:])):
            # At t=0 the seeds leave nothing for λ2 to aim at but neurons that have no gradient.
            run = lab.search(lab.mnist, preset=lab.mnist.preset(t=0.25, **{key: value}), **settings)
            summary, found = run.summary(), len(run)
            times.append(summary["seconds"] / found if found else None)
            costs = [f"{times[-1]:.2f}", f"{summary['steps'] / found:,.0f}"] if found else ["", ""]
            table.append([f"{symbol} = {value}", _share(found, searched(summary)), *costs])
        known = [time for time in times if time is not None]
        lost = [str(value) for value, time in zip(values, times, strict=True) if time is None]
        words = [f"{span(known, '.2f')} s"] if known else []
        words += [f"none at {', '.join(lost)}"] if lost else []
        claim = f"The time to a difference hardly depends on {symbol} (held if within 4 times)"
        held = not lost and max(known) <= 4 * min(known)
        claims.append(Claim(claim, "within 0.17 to 0.65 s", "; ".join(words), held))
        series = {"the paper's algorithm, on MNIST": times}
        plots.append(Plot(symbol, "", "seconds to a difference", list(map(str, values)), series))
    return Result(claims, [table], plots)


def _diversity(lab: Lab, weight: float, seed: int) -> tuple[float, float, float]:
    preset, limit = lab.mnist.preset(lambda2=weight, t=0.25), lab.size(PAPER_SEEDS, 24)
    if not len(run := lab.search(lab.mnist, preset=preset, limit=limit, seed=seed)):
        return 0, 0, 0
    seeds, inputs = (np.stack([getattr(one, key) for one in run]) for key in ("seed", "input"))
    spec = "nc:threshold=0.25,layers=paper"
    reached = dxkit.coverage(
        lab.mnist.models, inputs, spec, noise=False, device=lab.device
    ).coverage
    distance = np.abs(inputs.astype(int) - seeds).sum((1, 2)).mean()
    return float(distance), mean(one[spec] for one in reached.values()), len(run)


def _share(count: int, among: int) -> str:
    return f"{count / max(among, 1):.0%} ({count:,} of {among:,})"
