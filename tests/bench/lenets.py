"""Yield and speed on the DeepXplore authors' LeNets: `python -m tests.bench.lenets`.

It exits with 1 if a target is missed. `docs/benchmarks.md` gives the method and the figures.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import torch

import dxkit
from dxkit_zoo.loader import load
from tests import independent
from tests.bench import peers

NAMES = ["lenet1", "lenet4", "lenet5"]
SEEDS, STEPS, EPS = 2000, 20, 32
TARGETS = {
    "linf:eps=16": 660,
    "linf:eps=32": 1750,
    "occlusion:size=6": 1650,
    "blackout:size=2,count=6": 1450,
    "light:max=51": 165,
}
# How many times each peer's rate dxkit must reach. None: measured, with no target.
PAPER_CODE, PAPER_TEXT = "one at a time, logits", "one at a time, probabilities"
SPEED_TARGETS = {
    "Foolbox PGD, batches of 256": 1,
    "Foolbox PGD, one batch": 1,
    PAPER_CODE: 100,
    PAPER_TEXT: None,
}


class Bench:
    def __init__(self, mnist, scratch):
        self.weights = [mnist / f"{name}.h5" for name in NAMES]
        self.source = mnist / "t10k-images-idx3-ubyte.gz"
        self.digits = independent.read_digits(self.source)[:SEEDS]
        self.scratch = scratch

    def search(self, constraint):
        models = [f"zoo:{path.stem},weights={path}" for path in self.weights]
        settings = {"limit": SEEDS, "steps": STEPS, "constraints": constraint, "overwrite": True}
        return dxkit.run(models, self.source, out=self.scratch / "run", **settings)

    def yields(self):
        networks = [independent.keras_layers(path) for path in self.weights]
        print(f"{'constraint':<26}{'findings':>9}{'real':>7}{'target':>8}{'faults':>8}")
        met = True
        for constraint, target in TARGETS.items():
            run = self.search(constraint)
            folder = dxkit.export(run, self.scratch / "export", overwrite=True)
            real = independent.count_real(folder, networks, self.digits)
            good = real == len(run) >= target
            faults = run.summary()["distinct_faults"]
            print(f"{constraint:<26}{len(run):>9}{real:>7}{target:>8}{faults:>8}  {verdict(good)}")
            met &= good
        print(f"Trying every shift within 51 levels splits {self._light_ceiling()} seeds.")
        return met

    def speed(self, repeats):
        networks, seeds, classes = self._agreed()

        def timed(attack):
            # Only the attack is on the peers' clock: not screening, rounding or checking.
            started = time.perf_counter()
            candidates = attack()
            seconds = time.perf_counter() - started
            return peers.count_splits(networks, candidates), seconds

        def ours():
            summary = self.search(f"linf:eps={EPS}").summary()
            return summary["findings"], summary["seconds"]

        given = (networks, seeds, classes, EPS, STEPS)
        quick = {
            "dxkit": ours,
            "Foolbox PGD, batches of 256": lambda: timed(lambda: peers.foolbox_pgd(*given, 256)),
            "Foolbox PGD, one batch": lambda: timed(lambda: peers.foolbox_pgd(*given, SEEDS)),
        }
        results = {name: [] for name in quick}
        for _ in range(repeats + 1):
            for name, contender in quick.items():
                results[name].append(contender())
        results = {name: runs[1:] for name, runs in results.items()}  # The first warms up.
        results[PAPER_CODE] = [timed(lambda: peers.paper_loop(*given, probabilities=False))]
        results[PAPER_TEXT] = [timed(lambda: peers.paper_loop(*given, probabilities=True))]
        return _report_speed(results)

    def _agreed(self):
        networks = [load(path.stem, path).function.requires_grad_(False) for path in self.weights]
        seeds = torch.tensor(self.digits)[:, None] / 255
        keep, classes = peers.agreed(networks, seeds)
        return networks, seeds[keep], classes[keep]

    def _light_ceiling(self):
        networks, seeds, _ = self._agreed()
        split = np.zeros(len(seeds), bool)
        for shift in range(-51, 52):
            lit = ((seeds * 255).round() + shift).clamp(0, 255) / 255
            split |= ~peers.agreed(networks, lit)[0].numpy()
        return split.sum()


def _report_speed(results):
    rates = {name: [found / took for found, took in runs] for name, runs in results.items()}
    print(f"\n{f'linf:eps={EPS}':<30}{'findings':>9}{'seconds':>9}{'a second':>24}{'dxkit is':>10}")
    met = True
    for name, runs in results.items():
        found, took = (statistics.median(column) for column in zip(*runs, strict=True))
        rate = statistics.median(rates[name])
        ratio = statistics.median(rates["dxkit"]) / rate
        spread = f"{rate:.1f} ({min(rates[name]):.1f}-{max(rates[name]):.1f})"
        line = f"{name:<30}{found:>9.0f}{took:>9.2f}{spread:>24}{ratio:>9.2f}x"
        if target := SPEED_TARGETS.get(name):
            line += f"  target {target}x: {verdict(ratio > target)}"
            met &= ratio > target
        print(line)
    return met


def verdict(good):
    return "met" if good else "MISSED"


@click.command()
@click.option("--data", envvar="DXKIT_DATA", required=True, type=click.Path(True, path_type=Path))
@click.option("--only", type=click.Choice(["yield", "speed"]))
@click.option("--repeats", default=5, show_default=True)
def main(data, only, repeats):
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(data / "mnist", Path(scratch))
        met = [only == "speed" or bench.yields(), only == "yield" or bench.speed(repeats)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
