"""Fuzzing, concolic search and fairness: `python -m tests.bench.searches [PART]...`.

It exits with 1 if a target is missed.
"""

import statistics
import time

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import nn

import dxkit
from dxkit_bench import bench, results_of
from dxkit_bench.text import standings_text
from dxkit_repair import train_network
from dxkit_tabular.domain import Table
from dxkit_zoo import data_sets, demos
from dxkit_zoo.loader import load
from dxkit_zoo.mlp import Standardise
from tests import independent
from tests.bench.domains import report, share
from tests.bench.parts import command_of

NAMES = ["lenet1", "lenet4", "lenet5"]
RANDOM_SEEDS = range(3)


def lenets(data):
    mnist = data / "mnist"
    models = [f"zoo:{name},weights={mnist}/{name}.h5" for name in NAMES]
    return models, mnist / "t10k-images-idx3-ubyte.gz", mnist / "train-images-idx3-ubyte.gz"


def guidance(data, scratch):
    """Unguided searches get more steps, so that none makes fewer model calls than the guided."""
    models, digits, training = lenets(data)
    settings = {"criteria": "kmnc:k=1000", "train": training, "train_limit": 6000, "limit": 200}
    settings |= {"constraints": "chain", "keep_coverage": True, "overwrite": True}
    results = {}
    for strategy, steps in (("fuzz", 200), ("fuzz:guide=none", 230), ("random", 230)):
        runs = [
            dxkit.run(
                models[2],
                digits,
                strategy=strategy,
                steps=steps,
                seed=seed,
                out=scratch,
                **settings,
            ).summary()
            for seed in RANDOM_SEEDS
        ]
        covered = [one["coverage"]["lenet5"]["kmnc:k=1000"] for one in runs]
        calls = statistics.median(one["model_calls"] for one in runs)
        results[strategy] = (covered, calls)
        report(strategy, f"{min(covered):.1%} to {max(covered):.1%} in {calls:,} calls", True)
    (guided, spent), *others = results.values()
    ahead = all(min(guided) > max(covered) and spent <= calls for covered, calls in others)
    return report("Guided covers more, in no more calls", str(ahead), ahead)


class Counted(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network, self.sizes, self.seconds = network, [], 0

    def forward(self, inputs):
        self.sizes.append(len(inputs))
        started = time.perf_counter()
        outputs = self.network(inputs)
        self.seconds += time.perf_counter() - started
        return outputs

    @torch.no_grad()
    def bare_seconds(self, digits):
        """The same passes with nothing round them, not even the reading of neurons."""
        inputs = torch.tensor(digits)[:, None] / 255
        inputs = inputs.to(memory_format=torch.channels_last)
        started = time.perf_counter()
        for size in self.sizes:
            self.network(inputs[:size])
        return time.perf_counter() - started


def overhead(data, scratch):
    digits = independent.read_digits(lenets(data)[1])[:512]
    networks = {name: load(name, data / f"mnist/{name}.h5").function for name in NAMES}
    met = True
    for names, oracle in ((NAMES, "label"), (NAMES[2:], "changed")):
        for constraint in ("linf:eps=32", "chain"):
            settings = {"constraints": constraint, "oracle": oracle, "strategy": "fuzz", "time": 3}
            shares = []
            for seed in RANDOM_SEEDS:
                models = {name: Counted(networks[name]) for name in names}
                run = dxkit.run(models, digits, seed=seed, out=scratch, overwrite=True, **settings)
                times = [(one.seconds, one.bare_seconds(digits)) for one in models.values()]
                shares.append(np.sum(times, 0) / run.summary()["seconds"])
            inside, bare = np.median(shares, 0)
            figure = f"{inside:.0%}; bare, {bare:.0%}"
            met &= report(f"Time in {', '.join(names)}: {constraint}", figure, inside >= 0.6)
    return met


def concolic(data, scratch):
    models, digits, _ = lenets(data)
    seeds, met = independent.read_digits(digits)[:2000], True
    for spec, name in zip(models[1:], NAMES[1:], strict=True):
        run = dxkit.run(
            spec, seeds, strategy="concolic", constraints="linf:eps=64", out=scratch, overwrite=True
        )
        network = load(name, data / f"mnist/{name}.h5").function
        before = switched_on(network, seeds)
        new = (
            switched_on(network, np.stack([one.input for one in run.kept])) & ~before
            if run.kept
            else before & False
        )
        figure = f"{int(new.sum())} of {int((~before).sum())} in {run.summary()['seconds']:.0f} s"
        met &= report(
            f"{name}: neurons that 2,000 seeds never reach", figure, bool(new.any()) or before.all()
        )
    return met


@torch.no_grad()
def switched_on(network, digits):
    values, on = torch.tensor(digits)[:, None] / 255, []
    for layer in network:
        values = layer(values)
        if isinstance(layer, nn.ReLU):
            on.append((values > 0).transpose(0, 1).flatten(1).any(1))
    return torch.cat(on)


def fairness(data, scratch):
    settings = demos.fairness(data) | {"out": scratch, "overwrite": True}
    met = _by_gradient("the zoo's network", settings)
    met &= _by_gradient("a network on inferred rules", settings | _plain_adult(data))
    adult = data_sets.adult(data)
    boosted = HistGradientBoostingClassifier(random_state=0)
    boosted.fit(adult.inputs[adult.training].numpy(), adult.targets[adult.training].numpy())
    network = load("adult").function
    for title, box in (
        (
            "the network's decisions",
            dxkit.Model(lambda rows: network(rows).argmax(1), outputs="classes"),
        ),
        ("boosted trees", boosted),
    ):
        for strategy in ("tree", "fuzz", "random"):
            run = dxkit.run(**settings | {"models": [box], "strategy": strategy, "steps": 20})
            summary = run.summary()
            figure = f"{len(run):,} in {summary['model_calls']:,} calls, {summary['seconds']:.1f} s"
            report(f"{title}, 20 steps, {strategy}", figure, True)
    return met


def _by_gradient(title, settings):
    run = dxkit.run(**settings)
    found, real = len(run), run.summary()["already_disagree"]
    replayed = dxkit.replay(run, settings["models"]).reproduced
    share(f"Real rows on which {title} discriminates", real, 2000, 0)
    met = share("  pairs found from the others", found, 2000 - real, 0.95)
    met &= share("  replayed", replayed, found, 1)
    chance = len(dxkit.run(**settings, strategy="random"))
    return met & report(
        "  by random", f"{chance:,}: {found / chance:.1f} times", found >= 3 * chance
    )


def _plain_adult(data):
    """All 14 columns, with text as its place among the values, and no schema."""
    training = data_sets.adult_files(data)[0]
    domain = Table(label="column15")
    rows = domain.load(training)
    inputs, targets = (
        domain.to_tensor(rows),
        torch.tensor([">" in one for one in rows.labels]).long(),
    )
    torch.manual_seed(1)
    network = nn.Sequential(
        *(Standardise(14), nn.Linear(14, 100), nn.ReLU(), nn.Linear(100, 50), nn.ReLU()),
        nn.Linear(50, 2),
    )
    network[0].fit(inputs)

    def loss(batch):
        return nn.functional.cross_entropy(network(inputs[batch]), targets[batch])

    train_network(
        network, loss, torch.arange(2000, len(inputs)), epochs=8, batch_size=128, rate=3e-3
    )
    chosen = {"domain": "tabular:label=column15", "oracle": "fairness:protected=column10"}
    return chosen | {"models": [network], "seeds": training}


def choice(data, scratch):
    """Each strategy in equal time, by constraint and by criterion."""
    models, digits, training = lenets(data)
    gradients = ["gradient", "pgd", "fuzz", "random"]
    for constraint in ("linf:eps=32", "occlusion:size=6", "rotation:max=15", "chain"):
        standings = bench(models, digits, strategies=gradients, constraints=constraint, time=3)
        print(f"\n{constraint}\n{standings_text(standings, results_of(standings, 3), 3)}")
    standings = bench(
        models[2],
        digits,
        strategies=["gradient", "fuzz", "random"],
        criteria=["nc:threshold=0.75", "kmnc:k=1000", "snac"],
        limit=300,
        steps=5000,
        time=3,
        constraints="linf:eps=32",
        keep_coverage=True,
        train=training,
        train_limit=6000,
    )
    print(f"\nCoverage of LeNet-5\n{standings_text(standings, results_of(standings, 3), 3)}")
    return True


if __name__ == "__main__":
    command_of(guidance, overhead, concolic, fairness, choice)()
